"""The runner's cancel: SIGINT, then SIGTERM after 7.5 s, then a kill at 10 s."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# What is not done by then is left to the post step.
GRACE_S = 8


class Cancelled(BaseException):
    """Ends work that has nothing to save. Not an `Exception`, so no library swallows it."""

    def __init__(self) -> None:
        super().__init__("The job was cancelled before any rollout ran.")


def interrupt() -> None:
    raise Cancelled


class Cancel:
    def __init__(self) -> None:
        self.at: float | None = None
        self._reaction: Callable[[], object] | None = None

    def listen(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: self.request())

    def request(self) -> None:
        if self.at is None:
            self.at = time.monotonic()
            if self._reaction:
                self._reaction()

    @property
    def requested(self) -> bool:
        return self.at is not None

    @property
    def overdue(self) -> bool:
        return self.at is not None and time.monotonic() - self.at > GRACE_S

    @contextmanager
    def reacting(self, reaction: Callable[[], object] | None) -> Iterator[None]:
        """Calls `reaction` on a cancel, also one that came before. With none, a cancel is only noted."""
        outer, self._reaction = self._reaction, reaction
        try:
            if reaction and self.requested:
                reaction()
            yield
        finally:
            self._reaction = outer

    def sleep(self, seconds: float) -> bool:
        """False if a cancel cut it short. It polls, because a signal handler must not take a lock."""
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            if self.requested:
                return False
            time.sleep(min(left, 0.1))
        return True
