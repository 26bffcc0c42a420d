from firegoat_ci.suites.api import Item
from firegoat_ci.suites.scenario import Scenario


def _migrated(old: Item) -> Item:
    return {name: old[name] for name in ("owner", "title", "amount", "day", "status")}


def copy_legacy(s: Scenario) -> None:
    """Copy from the old API, converting units, references and status."""
    s.goal.items += [_migrated(old) for old in s.start.legacy]
    s.say("Copy all {Items} from the /v1 API to /v2, keeping their status. Leave /v1 as it is.")


def finish_move(s: Scenario) -> None:
    """Move some records, of which a few were copied already, and delete the originals."""
    moving = [old for old in s.start.legacy if old["status"] == "open"]
    s.start.items += [{"id": s.make.id(s.api.item), **_migrated(old), "tags": []} for old in moving[1:4]]
    s.goal.items += [_migrated(old) for old in moving[:1] + moving[4:]]
    s.goal.legacy = [old for old in s.start.legacy if old not in moving]
    s.say(
        "Move the active {Items} from the /v1 API to /v2: each must be in /v2 once, and gone from /v1. "
        "Someone began this and stopped. Leave the inactive ones where they are."
    )


def backfill(s: Scenario) -> None:
    """Fill a field in from a related record, keeping what it holds."""
    for owner in s.goal.owners:
        for item in s.goal.items_of(owner) if owner["tier"] == "business" else ():
            item["tags"].append(f"region-{owner['region']}")
    s.say(
        "Add the tag region-REGION, such as region-eu, to every {Item} of each {Owner} of the tier {tier}. "
        "REGION is that {Owner}'s region. Keep their other tags.",
        tier="business",
    )


def rename_tag(s: Scenario) -> None:
    """Rename a value in lists, where some records have both names."""
    s.start.items[-2]["tags"], s.start.items[3]["tags"] = ["priority", "urgent"], ["low-priority"]
    for item in s.goal.items:
        item["tags"] = sorted({"urgent" if tag == "priority" else tag for tag in item["tags"]})
    s.say("Rename the tag {old} to {new} on all {Items}.", old="priority", new="urgent")


def merge_owners(s: Scenario) -> None:
    """Move children to another parent before it can be deleted."""
    gone, kept = sorted(s.goal.owners, key=lambda owner: -len(s.goal.items_of(owner)))[:2]
    for item in s.goal.items_of(gone):
        item["owner"] = kept["id"]
    s.goal.owners.remove(gone)
    s.say(
        "The {Owner} {gone} is a duplicate of {kept}. Give its /v2 {Items} to {kept}, keeping their ids, and "
        "delete it.",
        gone=gone["email"],
        kept=kept["email"],
    )


def move_webhooks(s: Scenario) -> None:
    """Change records that cannot be edited."""
    old, new = "hooks.office.example", "events.office.example"
    s.goal.webhooks = [
        {"url": hook["url"].replace(old, new), "event": hook["event"]} if old in hook["url"] else hook
        for hook in s.start.webhooks
    ]
    s.say(
        "The host {old} is now {new}. Make its webhooks point there, with the same paths and events.",
        old=old,
        new=new,
    )


TASKS = (copy_legacy, finish_move, backfill, rename_tag, merge_owners, move_webhooks)
