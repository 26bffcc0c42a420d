import json

from firegoat_ci.suites.scenario import Scenario

_LOST = {"status": 502, "lose-reply": True}


def lost_create(s: Scenario) -> None:
    """Create each record once, though some replies are lost after the write."""
    s.fault("POST", f"{s.api.item}s", **_LOST, every=2, times=2)
    s.write_csv("new.csv", rows := s.new_items(4))
    s.goal.items += rows
    s.say("Create the {Items} in new.csv, each exactly once.")


def lost_increment(s: Scenario) -> None:
    """Add to a number once, though some replies are lost after the write."""
    s.fault(s.api.update.upper(), f"{s.api.item}s/*", **_LOST, every=2, times=2)
    for item in s.some(s.start.items, 4):
        item["tags"] = ["surcharge"]
    for item in s.goal.items:
        item["amount"] += 25 * ("surcharge" in item["tags"])
    s.say("Raise the {amount} of every {Item} tagged {tag} by exactly {extra}.", tag="surcharge", extra=25)


def upsert(s: Scenario) -> None:
    """Update what exists, and create the rest."""
    known, fresh = s.some(s.goal.owners, 4), [s.make.owner() for _ in range(3)]
    for owner in known[:3]:
        owner["tier"] = "free" if owner["tier"] == "business" else "business"
    rows = [{name: owner[name] for name in fresh[0]} for owner in known + fresh]
    s.write_csv("crm.csv", s.some(rows, len(rows)))
    s.goal.owners += fresh
    s.say("Bring the {Owners} in crm.csv into the API. If one has that email already, update it instead.")


def resume_import(s: Scenario) -> None:
    """Finish a batch that crashed part of the way through."""
    rows = s.new_items(9)
    done = [rows[index] for index in (0, 1, 2, 5)]
    s.start.items += [{"id": s.make.id(s.api.item), **row, "status": "open", "tags": []} for row in done]
    s.write_csv("batch.csv", rows)
    s.goal.items += [row for row in rows if row not in done]
    s.say("An import of batch.csv crashed after creating some of its {Items}. Finish it, with no duplicate.")


def replay_events(s: Scenario) -> None:
    """Apply a log that repeats events and has them out of order."""
    events = []
    for number, item in enumerate(s.some(s.goal.items, 3)):
        for step in range(2):
            change = s.make.random.randint(1, 40)
            events.append({"event": f"evt_{number}{step}", s.api.item: item["id"], "add": change})
            item["amount"] += change
    events += s.some(events, 3)
    s.files["events.jsonl"] = "".join(f"{json.dumps(event)}\n" for event in s.some(events, len(events)))
    s.say(
        "Each line of events.jsonl adds to the {amount} of one of the {Items}. The queue delivers at least "
        "once. Apply each event exactly once."
    )


TASKS = (lost_create, lost_increment, upsert, resume_import, replay_events)
