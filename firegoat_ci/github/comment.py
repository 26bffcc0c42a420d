"""The one comment that a `name` keeps on a pull request."""

import re
from dataclasses import dataclass

from firegoat_ci.github.api import Api
from firegoat_ci.github.author import Author, NameTaken
from firegoat_ci.github.outcome import Outcome, heading
from firegoat_ci.github.shapes import Account, Comment, PullRequest

_MARKER = re.compile(r"<!-- firegoat-ci name=(\S+) run=(\S+) commit=(\S+) started=(\d{1,15}) job=(\S+) -->")


@dataclass(frozen=True)
class Posted:
    id: int
    body: str
    run_id: str
    commit: str
    started_ms: int
    job_url: str


class PullComment:
    def __init__(self, api: Api, author: Author) -> None:
        self._api = api
        self._author = author
        self._name = author.name.casefold().replace(" ", "+")
        self._path = f"issues/{author.pull_request}/comments"

    def begin(self) -> None:
        author = self._author
        posted = self._find()
        self._write(heading("⏳ Running", author.commit, author.job_url), posted)
        if any(one.job_url == author.job_url and one.run_id != author.run_id for one in posted):
            raise NameTaken(author.name, author.job_url)

    def finish(self, outcome: Outcome) -> None:
        self._write(outcome.comment, self._find())

    def _write(self, markdown: str, posted: list[Posted]) -> None:
        author = self._author
        body = (
            f"<!-- firegoat-ci name={self._name} run={author.run_id} commit={author.commit} "
            f"started={author.started_ms} job={author.job_url} -->\n{markdown}"
        )
        if [one.body for one in posted] == [body] or not self._has_the_word(posted):
            return
        if not posted:
            self._api.write("POST", self._path, {"body": body}, landed=lambda: bool(self._find()))
            return
        self._api.write("PATCH", f"issues/comments/{posted[0].id}", {"body": body})
        # Two runs that start together each find none, and each make one.
        for extra in posted[1:]:
            self._api.write("DELETE", f"issues/comments/{extra.id}", None)

    def _has_the_word(self, posted: list[Posted]) -> bool:
        author = self._author
        # Even after a new push, since no run may come to replace its "Running".
        if {one.run_id for one in posted} == {author.run_id}:
            return True
        if any(one.commit == author.commit and one.started_ms > author.started_ms for one in posted):
            return False
        return self._api.get(PullRequest, f"pulls/{author.pull_request}").head.sha == author.commit

    def _find(self) -> list[Posted]:
        found = []
        for comment in self._api.each(Comment, self._path):
            marker = _MARKER.match(comment.body)
            if marker and marker[1] == self._name and self._is_ours(comment.user):
                found.append(
                    Posted(comment.id, comment.body, marker[2], marker[3], int(marker[4]), marker[5])
                )
        return found

    def _is_ours(self, account: Account | None) -> bool:
        """Anyone can copy the marker. A workflow's token cannot ask who it is, so that may be unknown."""
        if account and self._author.login:
            return account.login == self._author.login
        return account is not None and (account.type == "Bot" or self._api.has_write_access(account))
