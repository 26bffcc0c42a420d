"""The comment and the statuses together. Trouble in posting is said, and never changes the verdict."""

from collections.abc import Iterator
from contextlib import contextmanager

from firegoat_ci.github.api import Api, ApiError, OutOfTime
from firegoat_ci.github.author import Author
from firegoat_ci.github.comment import PullComment
from firegoat_ci.github.inputs import Voice
from firegoat_ci.github.outcome import Outcome
from firegoat_ci.github.runner import Runner
from firegoat_ci.github.statuses import Statuses


class Publisher:
    def __init__(self, api: Api, author: Author, voice: Voice, runner: Runner) -> None:
        self._runner = runner
        self._statuses = Statuses(api, author) if voice.statuses else None
        self._comment = PullComment(api, author) if voice.comment and author.pull_request else None
        self._missed: list[Exception] = []

    def begin(self) -> None:
        if self._statuses:
            with self._posting("the commit status"):
                self._statuses.begin()
        if self._comment:
            with self._posting("the comment"):
                self._comment.begin()

    def finish(self, outcome: Outcome) -> bool:
        """False if something is left that the post step should try again."""
        self._missed.clear()
        if self._statuses:
            with self._posting("the commit status"):
                self._statuses.finish(outcome)
        lanes_follow = not self._missed
        if self._comment:
            with self._posting("the comment"):
                self._comment.finish(outcome)
        if self._statuses and lanes_follow:
            with self._posting("every lane's status"):
                self._statuses.finish_lanes(outcome)
        return all(isinstance(error, ApiError) and error.forbidden for error in self._missed)

    @contextmanager
    def _posting(self, what: str) -> Iterator[None]:
        try:
            yield
        except OutOfTime as error:
            self._missed.append(error)
            self._runner.say(f"The job is cancelled, so {what} is left to the post step.")
        except ApiError as error:
            self._missed.append(error)
            self._runner.warn(f"Could not post {what}, which does not change the verdict. {error}")
