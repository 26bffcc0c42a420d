"""Commit statuses: `<name>` for the run, and `<name>/<lane>` for each gated lane."""

import re
from collections.abc import Iterator

from firegoat_ci.github.api import Api
from firegoat_ci.github.author import Author, NameTaken
from firegoat_ci.github.outcome import Outcome, Status
from firegoat_ci.github.shapes import CommitStatus
from firegoat_ci.text import one_line


class Statuses:
    """Only the run's status is ever pending, so one request makes everything final."""

    def __init__(self, api: Api, author: Author) -> None:
        self._api = api
        self._author = author
        self._claim = f"Running ({author.run_id})"
        self._latest: dict[str, CommitStatus] = {}
        self._superseded = False

    def begin(self) -> None:
        posted = self._post(self._author.name, Status(state="pending", description=self._claim))
        self._author.login = posted.creator.login if posted.creator else None
        for claim in self._claims():
            if claim.target_url == self._author.job_url and claim.description != self._claim:
                raise NameTaken(self._author.name)

    def finish(self, outcome: Outcome) -> None:
        claims = [claim.description for claim in self._claims()]
        if self._author.started_ms:
            self._superseded = self._claim in claims and claims[0] != self._claim
        else:
            self._superseded = self._author.name.casefold() in self._latest
        self._set(self._author.name, outcome.status)

    def finish_lanes(self, outcome: Outcome) -> None:
        """Those that block go first. Contexts ignore case, so of two alike only the worse is kept."""
        done = set()
        for lane, status in sorted(outcome.lanes.items(), key=lambda item: item[1].state == "success"):
            if lane.casefold() not in done:
                done.add(lane.casefold())
                self._set(f"{self._author.name}/{lane}", status)

    def _claims(self) -> Iterator[CommitStatus]:
        """The pending statuses of runs under this name, newest first."""
        self._latest = {}
        for status in self._api.each(CommitStatus, f"commits/{self._author.commit}/statuses"):
            self._latest.setdefault(status.context.casefold(), status)
            if status.state == "pending" and status.context.casefold() == self._author.name.casefold():
                yield status

    def _set(self, context: str, status: Status) -> None:
        known = self._latest.get(context.casefold())
        wanted = (status.state, _fit(status.description), self._author.job_url)
        if not self._superseded and not (
            known and (known.state, known.description, known.target_url) == wanted
        ):
            self._post(context, status)

    def _post(self, context: str, status: Status) -> CommitStatus:
        body = {
            "state": status.state,
            "context": context,
            "description": _fit(status.description),
            "target_url": self._author.job_url,
        }
        return CommitStatus.model_validate_json(
            self._api.write("POST", f"statuses/{self._author.commit}", body)
        )


def _fit(description: str) -> str:
    """GitHub refuses more than 140 characters, and any that takes four bytes."""
    return one_line(re.sub("[\U00010000-\U0010ffff]", "", description), 140)
