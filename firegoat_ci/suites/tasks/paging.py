from collections import Counter

from firegoat_ci.suites.scenario import Scenario


def count_matching(s: Scenario) -> None:
    """Count across pages, by a range that the API cannot filter on."""
    s.expect([sum(item["status"] == "open" and item["day"] < "2026-01-01" for item in s.start.items)])
    s.say(
        "How many {Items} are {open} and have a {day} before {cutoff}? Write the number to answer.txt.",
        cutoff="2026-01-01",
    )


def total_by_region(s: Scenario) -> None:
    """Join two paged lists, and add up."""
    region = s.make.random.choice(s.start.owners)["region"]
    owners = [owner for owner in s.start.owners if owner["region"] == region]
    s.expect([sum(item["amount"] for owner in owners for item in s.start.items_of(owner))])
    s.say(
        "Add up the {amount} of all {Items}, whatever their status, of the {Owners} in the region {region}. "
        "Write the total to answer.txt.",
        region=region,
    )


def top_three(s: Scenario) -> None:
    """Rank what the API does not sort. The largest is on the last page."""
    s.start.items[-1]["amount"] = 500 * s.api.legacy.factor
    s.expect(item["id"] for item in sorted(s.start.items, key=lambda item: -item["amount"])[:3])
    s.answer_in_order = True
    s.say(
        "Write the ids of the three {Items} with the largest {amount} to answer.txt, one a line, "
        "largest first."
    )


def idle_owners(s: Scenario) -> None:
    """Find what is absent from another list."""
    s.expect(owner["email"] for owner in s.start.owners if not s.start.items_of(owner))
    s.say("Write the email of each {Owner} that has no {Items} at all to answer.txt, one a line. Ignore /v1.")


def count_by_tag(s: Scenario) -> None:
    """Group by a field that holds several values."""
    counts = Counter(tag for item in s.start.items for tag in item["tags"])
    s.expect(f"{tag},{number}" for tag, number in counts.items())
    s.say("For each tag in use, write a line TAG,COUNT to answer.txt: the number of {Items} that have it.")


TASKS = (count_matching, total_by_region, top_three, idle_owners, count_by_tag)
