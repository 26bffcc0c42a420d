"""One repository's REST API: a request at a time, paced and retried within GitHub's limits."""

import json
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any, TypeVar
from urllib.parse import quote

import requests
from github import Auth, Github
from pydantic import BaseModel

from firegoat_ci.errors import FiregoatError
from firegoat_ci.github.cancel import Cancel
from firegoat_ci.github.inputs import Voice
from firegoat_ci.github.job import Job
from firegoat_ci.github.shapes import Account, Permission
from firegoat_ci.text import one_line

Shape = TypeVar("Shape", bound=BaseModel)

ATTEMPTS = 4
LONGEST_WAIT_S = 180
# This many writes at once and then one a second stay under GitHub's 80 a minute.
BURST = 18
# The permission that a path needs, by the first of these words that it holds.
_SCOPES = {
    "deployments": "deployments",
    "statuses": "statuses",
    "check-runs": "checks",
    "pulls": "pull-requests",
    "issues": "pull-requests",
}


class ApiError(FiregoatError):
    def __init__(self, message: str, reply: "Reply") -> None:
        super().__init__(message)
        self.status = reply.status
        self.forbidden = reply.status == 403 and not reply.rate_limited


class OutOfTime(Exception):
    """The job was cancelled, and this request would have to wait."""


@dataclass(frozen=True)
class Reply:
    status: int | None  # null if there was no answer
    headers: Mapping[str, str]
    text: str

    @property
    def rate_limited(self) -> bool:
        return self.status == 429 or (
            self.status == 403 and ("retry-after" in self.headers or "rate limit" in self.text.lower())
        )


class Api:
    def __init__(self, url: str, repository: str, token: str, cancel: Cancel, second: float = 1) -> None:
        """`second` scales every wait."""
        # PyGithub's own retry repeats a POST blindly, and its own waits ignore a cancel.
        self._requester = Github(
            auth=Auth.Token(token) if token else None,
            base_url=url.rstrip("/"),
            user_agent="firegoat-ci",
            timeout=15,
            retry=None,
            seconds_between_requests=None,
            seconds_between_writes=None,
        ).requester
        self._root = f"/repos/{repository}/"
        self._cancel = cancel
        self.second = second
        self._seen: dict[str, Reply] = {}
        self._write_due = 0.0
        self._access: dict[str, bool] = {}

    @classmethod
    def of(cls, job: Job, voice: Voice, cancel: Cancel) -> "Api":
        scale = os.environ.get("FIREGOAT_RETRY_SECONDS", "").strip()
        second = float(scale) if re.fullmatch(r"[0-9]*\.?[0-9]+", scale) else 1
        return cls(job.api_url, job.repository, voice.token, cancel, second)

    def get(self, shape: type[Shape], path: str, **query: str | int) -> Shape:
        return shape.model_validate_json(self._read(path, query).text)

    def each(self, shape: type[Shape], path: str, *, under: str = "", **query: str | int) -> Iterator[Shape]:
        """Reads the next page only when it is needed."""
        for page in count(1):
            reply = self._read(path, {**query, "per_page": 100, "page": page})
            data = json.loads(reply.text)
            items = data[under] if under else data
            yield from map(shape.model_validate, items)
            # A full page may have gained a successor since its `link` was cached.
            if len(items) < 100 and 'rel="next"' not in reply.headers.get("link", ""):
                return

    def whole(self, shape: type[Shape], path: str) -> list[Shape]:
        """A list that has no pages."""
        return [shape.model_validate(item) for item in json.loads(self._read(path, {}).text)]

    def write(
        self, verb: str, path: str, body: Mapping[str, str] | None, landed: Callable[[], bool] = bool
    ) -> str:
        """A write that got a 502 may have happened, so `landed` is asked before it is repeated."""
        return self._send(verb, path, body=body, landed=landed).text

    def has_write_access(self, account: Account | None) -> bool:
        if account is None or account.type == "Bot":
            return False
        if account.login not in self._access:
            try:
                level = self.get(Permission, f"collaborators/{quote(account.login)}/permission").permission
            except ApiError as error:
                if error.status != 404:
                    raise
                level = "none"
            self._access[account.login] = level in ("admin", "write")
        return self._access[account.login]

    def pause(self, seconds: float) -> None:
        self._sleep(seconds * self.second)

    def _read(self, path: str, query: Mapping[str, str | int]) -> Reply:
        """Conditional, because a 304 does not count against the rate limit."""
        key = f"{path} {query}"
        etag = self._seen[key].headers.get("etag") if key in self._seen else None
        reply = self._send("GET", path, query=dict(query), headers={"If-None-Match": etag} if etag else {})
        if reply.status != 304:
            self._seen[key] = reply
        return self._seen[key]

    def _send(
        self,
        verb: str,
        path: str,
        *,
        query: dict[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        body: Mapping[str, str] | None = None,
        landed: Callable[[], bool] = bool,
    ) -> Reply:
        for attempt in range(ATTEMPTS):
            if self._cancel.overdue:
                raise OutOfTime
            if verb != "GET":
                self._pace()
            try:
                reply = Reply(
                    *self._requester.requestJson(verb, self._root + path, query, dict(headers or {}), body)
                )
            except requests.RequestException as error:
                reply = Reply(None, {}, str(error))
            if reply.status and reply.status < 400:
                return reply
            wait = _wait_after(reply, attempt)
            if wait is None or wait > LONGEST_WAIT_S or attempt == ATTEMPTS - 1:
                break
            self.pause(wait)
            if landed():
                return Reply(reply.status, {}, "")
        raise ApiError(_explain(verb, path, reply), reply)

    def _pace(self) -> None:
        now = time.monotonic()
        self._write_due = max(self._write_due, now) + self.second
        self._sleep(self._write_due - now - BURST * self.second)

    def _sleep(self, seconds: float) -> None:
        if not self._cancel.sleep(seconds):
            raise OutOfTime


def _wait_after(reply: Reply, attempt: int) -> float | None:
    """Null if trying again would not help."""
    if not reply.rate_limited:
        return 2**attempt if reply.status is None or reply.status >= 500 else None
    if reply.headers.get("retry-after", "").isdecimal():
        return int(reply.headers["retry-after"])
    if reply.headers.get("x-ratelimit-remaining") == "0":
        return max(int(reply.headers["x-ratelimit-reset"]) - time.time(), 0) + 1
    return 60 * (attempt + 1)


def _explain(verb: str, path: str, reply: Reply) -> str:
    request = f"{verb} {path}"
    if reply.status is None:
        return f"GitHub did not answer {request}: {one_line(reply.text)}"
    if reply.rate_limited:
        return f"GitHub's rate limit stopped {request}. Run the job again later."
    if reply.status == 401:
        return "GitHub refused `github-token`. Check that it has not expired."
    if reply.status == 403:
        scope = next((scope for word, scope in _SCOPES.items() if word in path), "contents")
        needed = f"{scope}: {'read' if verb == 'GET' else 'write'}"
        return f"GitHub refused {request}. Add `{needed}` to the job's `permissions`."
    return f"GitHub answered {reply.status} to {request}: {one_line(reply.text)}"
