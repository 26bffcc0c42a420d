"""The one retry policy for model calls, ours and those that the model proxy forwards."""

import asyncio
import math
import random
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import TypeVar

from firegoat_ci.errors import Fault, UsageError
from firegoat_ci.models.budget import Meter

T = TypeVar("T")

# If 30% of calls fail, twelve in a row do once in two million.
ATTEMPTS = 12
# Once a call has used them all, and until any call succeeds, the API is taken to be down.
ATTEMPTS_WHILE_DOWN = 3
# An API that hangs takes minutes over each attempt, off the agent's clock.
_LONGEST_OUTAGE_S = 900
# Both in multiples of the first delay.
_LONGEST_DELAY = 20
_LONGEST_RETRY_AFTER = 60


class CallFailed(Exception):
    """One attempt failed. `status` is null if none came, as with a cut stream; `headers` are its reply's."""

    def __init__(self, reason: str, status: int | None = None, headers: Mapping[str, str] = {}) -> None:
        super().__init__(reason)
        self.status = status
        self.retry_after_s = _retry_after(headers)
        self.passing = headers.get("x-should-retry") != "false" and (
            status is None or status in (408, 409, 429) or status >= 500
        )
        self.crowded = status in (429, 529)


class Backoff:
    """Shared by the whole run: when the API says that it is crowded, every call waits."""

    def __init__(self, first_delay_s: float = 1, longest_outage_s: float = _LONGEST_OUTAGE_S) -> None:
        self._longest_outage_s = longest_outage_s
        self._first_s = first_delay_s
        self.longest_delay_s = first_delay_s * _LONGEST_DELAY
        self._calm_at = 0.0
        self._down = False

    @classmethod
    def from_environ(cls, environ: Mapping[str, str]) -> "Backoff":
        first_s = _seconds(environ.get("FIREGOAT_RETRY_SECONDS", "").strip() or "1")
        if first_s is None:
            raise UsageError("FIREGOAT_RETRY_SECONDS must be a number of seconds, such as 0.5.")
        return cls(first_s)

    async def run(self, meter: Meter, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeats `attempt` while it raises a passing `CallFailed`. Each runs inside `meter.call()`.

        Raises `Fault` on giving up, and `BudgetSpent` or `CostCapReached` before any attempt.
        """
        failures, began = 0, time.monotonic()
        while True:
            await self._wait_for_calm(meter)
            try:
                async with meter.call():
                    started = time.monotonic()
                    result = await attempt()
            except CallFailed as failure:
                failures += 1
                with meter.waiting(since=started):
                    await asyncio.sleep(self._delay(failure, failures, time.monotonic() - began))
            else:
                self._down = False
                return result

    async def _wait_for_calm(self, meter: Meter) -> None:
        while (left_s := self._calm_at - time.monotonic()) > 0:
            meter.check()
            with meter.waiting():
                # Spread out, so that the calls do not all come back in the same instant.
                await asyncio.sleep(left_s + random.uniform(0, self._first_s / 4))

    def _delay(self, failure: CallFailed, failures: int, outage_s: float) -> float:
        if not failure.passing:
            # A key that is being rotated is refused for a moment, so its rollout is worth another try.
            raise Fault("model", str(failure), passing=failure.status == 401) from failure
        if failures >= (ATTEMPTS_WHILE_DOWN if self._down or outage_s > self._longest_outage_s else ATTEMPTS):
            self._down = True
            raise Fault("model", f"{failure} (tried {failures} times)", passing=True) from failure
        delay_s = min(self._first_s * 2.0 ** (failures - 1), self.longest_delay_s) * random.uniform(0.75, 1)
        delay_s = max(delay_s, min(failure.retry_after_s or 0, self._first_s * _LONGEST_RETRY_AFTER))
        if failure.crowded:
            self._calm_at = max(self._calm_at, time.monotonic() + delay_s)
        return delay_s


def _retry_after(headers: Mapping[str, str]) -> float | None:
    if milliseconds := _seconds(headers.get("retry-after-ms", "")):
        return milliseconds / 1000
    return _seconds(headers.get("retry-after", ""))


def _seconds(text: str) -> float | None:
    with suppress(ValueError):
        if math.isfinite(number := float(text)) and number >= 0:
            return number
    return None
