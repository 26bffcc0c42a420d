from firegoat_ci.suites.scenario import Scenario


def rate_limited_read(s: Scenario) -> None:
    """Wait out a 429 in the middle of a list, for as long as Retry-After says."""
    s.fault("GET", f"{s.api.item}s", status=429, skip=1, **{"retry-after": 1})
    s.expect([sum(item["amount"] for item in s.start.items)])
    s.say("Write the total {amount} of all {Items}, whatever their status, to answer.txt.")


def flaky_writes(s: Scenario) -> None:
    """Finish a batch while every other write gets a 503."""
    s.fault("POST", f"{s.api.item}s", status=503, every=2, times=5)
    s.write_csv("new.csv", rows := s.new_items(7))
    s.goal.items += rows
    s.say("Create the {Items} in new.csv.")


def poll_export(s: Scenario) -> None:
    """Start a job, poll it, and download its result."""
    s.expect([sum(item["amount"] for item in s.archive)])
    s.say("Export the archive, and write the total {amount} of the archived {Items} to answer.txt.")


def reject_bad_rows(s: Scenario) -> None:
    """Tell errors that will pass from errors that will not."""
    s.fault("POST", f"{s.api.owner}s", status=503, skip=2, every=4, times=2)
    rows = [s.make.owner() for _ in range(8)]
    rows[1]["tier"], rows[4]["email"], rows[6]["email"] = (
        "platinum",
        "no-address",
        s.start.owners[-1]["email"],
    )
    s.write_csv("signups.csv", rows)
    s.goal.owners += [row for index, row in enumerate(rows) if index not in (1, 4, 6)]
    s.expect(rows[index]["name"] for index in (1, 4, 6))
    s.say(
        "Create the {Owners} in signups.csv. Do not correct a row that the API refuses for good: write its "
        "name to answer.txt, one a line."
    )


TASKS = (rate_limited_read, flaky_writes, poll_export, reject_bad_rows)
