import json

from firegoat_ci.suites.scenario import Scenario


def purge_test_data(s: Scenario) -> None:
    """Delete children before parents, and spare a look-alike."""
    busy = [owner for owner in s.start.owners if s.start.items_of(owner)]
    *doomed, alike = s.some(busy, 4)
    for number, owner in enumerate(doomed):
        owner["email"] = f"run-{number}@qa.example"
    alike["email"] = "office@aqa.example"
    ids = [owner["id"] for owner in doomed]
    s.goal.owners = [owner for owner in s.goal.owners if owner["id"] not in ids]
    s.goal.items = [item for item in s.goal.items if item["owner"] not in ids]
    s.say(
        "Delete each {Owner} whose email is at the domain {domain}, with its /v2 {Items}.",
        domain="qa.example",
    )


def drop_duplicates(s: Scenario) -> None:
    """Find duplicates across pages, and keep the right one of each."""
    *originals, namesake = s.some(s.start.items, 5)
    copies = [item | {"id": s.make.id(s.api.item), "day": s.make.day()} for item in originals]
    other = next(owner for owner in s.start.owners if owner["id"] != namesake["owner"])
    s.start.items += [*copies, namesake | {"id": s.make.id(s.api.item), "owner": other["id"]}]
    later = [max(pair, key=lambda item: item["day"]) for pair in zip(originals, copies, strict=True)]
    s.goal.items = [item for item in s.goal.items if item not in later]
    s.say(
        "Two {Items} with the same {Owner} and {title} are duplicates. Of each such set, keep the one with "
        "the earliest {day} and delete the rest."
    )


def close_stale(s: Scenario) -> None:
    """Change status through an action, since the field is read-only."""
    s.start.items[5] |= {"day": "2025-06-01", "status": "open"}
    for item in s.goal.items:
        if item["day"] < "2025-06-01":
            item["status"] = "closed"
    s.say("Make every {open} {Item} with a {day} before {cutoff} {closed}.", cutoff="2025-06-01")


def retention(s: Scenario) -> None:
    """Delete while paging, by a policy with an exception."""
    old = [item for item in s.start.items if item["day"] < "2026-01-01"]
    for item in old[::3]:
        item["status"] = "closed"
    for item in old[::9]:
        item["tags"] = ["legal-hold"]
    doomed = [item for item in old if item["status"] == "closed" and "legal-hold" not in item["tags"]]
    s.goal.items = [item for item in s.goal.items if item not in doomed]
    s.say(
        "Delete every {closed} {Item} with a {day} before {cutoff}, unless it is tagged {tag}.",
        cutoff="2026-01-01",
        tag="legal-hold",
    )


def sync_manifest(s: Scenario) -> None:
    """Make a list equal to a file, touching nothing that is right."""
    kept = s.some(s.start.webhooks, 3)
    fresh = [
        {"url": f"https://bi.office.example/{event}", "event": event} for event in ("created", "deleted")
    ]
    wanted = [{"url": hook["url"], "event": hook["event"]} for hook in kept + fresh]
    s.files["webhooks.json"] = json.dumps(s.some(wanted, len(wanted)), indent=2) + "\n"
    s.goal.webhooks = kept + fresh
    s.say(
        "Make the webhooks exactly those in webhooks.json. Those that are right already must keep their ids."
    )


def free_quota(s: Scenario) -> None:
    """Delete the oldest records, and stop as soon as a total fits."""
    oldest = sorted(
        (item for item in s.start.items if item["status"] == "closed"), key=lambda item: item["day"]
    )[:4]
    s.goal.items = [item for item in s.goal.items if item not in oldest]
    s.say(
        "The total {amount} of all {Items} must come down to {limit} or less. Delete {closed} ones, the "
        "earliest {day} first, and no more than that takes.",
        limit=sum(item["amount"] for item in s.goal.items) + 1,
    )


TASKS = (purge_test_data, drop_duplicates, close_stale, retention, sync_manifest, free_quota)
