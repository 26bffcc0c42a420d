"""Commit statuses: `<name>` for the run, and `<name>/<lane>` for each gated lane."""

import re
from collections.abc import Iterator

from firegoat_ci.github.api import Api
from firegoat_ci.github.author import Author, NameTaken
from firegoat_ci.github.outcome import Outcome, Status
from firegoat_ci.github.shapes import CommitStatus
from firegoat_ci.text import one_line

_CLAIM = re.compile(r"Running \(\S+ (?P<workflow>\w*)/(?P<lanes>\w*)\)")


class Statuses:
    """Only the run's status is ever pending, so one request makes everything final."""

    def __init__(self, api: Api, author: Author) -> None:
        self._api = api
        self._author = author
        self._claim = f"Running ({author.run_id} {author.workflow}/{author.lanes})"
        self._latest: dict[str, CommitStatus] = {}
        self._superseded = False

    def begin(self) -> None:
        posted = self._post(self._author.name, Status(state="pending", description=self._claim))
        self._author.login = posted.creator.login if posted.creator else None
        for claim in self._claims():
            if claim.description != self._claim and self._is_rival(claim):
                raise NameTaken(self._author.name, str(claim.target_url))

    def finish(self, outcome: Outcome) -> None:
        claims = [claim.description for claim in self._claims()]
        if self._author.started_ms:
            self._superseded = self._claim in claims and claims[0] != self._claim
        else:
            self._superseded = self._author.name.casefold() in self._latest
        self._set(self._author.name, self._left_failing(outcome) or outcome.status)

    def finish_lanes(self, outcome: Outcome) -> None:
        """Those that block go first. Contexts ignore case, so of two alike only the worse is kept."""
        done = set()
        for lane, status in sorted(outcome.lanes.items(), key=lambda item: item[1].state == "success"):
            if lane.casefold() not in done:
                done.add(lane.casefold())
                self._set(f"{self._author.name}/{lane}", status)

    def _is_rival(self, claim: CommitStatus) -> bool:
        """A later run may repeat an earlier one's test, but must not take the place of another test."""
        author, other = self._author, _CLAIM.fullmatch(claim.description or "")
        return claim.target_url == author.job_url or bool(
            other and other["workflow"] != author.workflow and other["lanes"] != author.lanes
        )

    def _left_failing(self, outcome: Outcome) -> Status | None:
        """Passing some of the lanes, as with `prompts` or `due`, does not clear one that was left out."""
        prefix = f"{self._author.name}/".casefold()
        decided = {prefix + lane.casefold() for lane in outcome.lanes}
        for context, known in self._latest.items() if outcome.status.state == "success" else ():
            if context.startswith(prefix) and context not in decided and known.state != "success":
                return Status(
                    state="failure" if known.state == "failure" else "error",
                    description=f"{known.context} has not passed on this commit, and this run left it out.",
                )
        return None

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
