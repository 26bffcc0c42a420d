"""The run's budget, and the meters that spend from it."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager

from firegoat_ci.errors import BudgetSpent, CostCapReached
from firegoat_ci.models.prices import cost
from firegoat_ci.records.rollout import Usage


class Budget:
    """A call's cost is known only once it ends, so each call in flight counts as the dearest so far.

    Near the limit calls therefore go one by one, and the run overshoots by about one call.
    """

    def __init__(self, limit_usd: float | None, spent_usd: float = 0) -> None:
        self.limit_usd = limit_usd
        self.spent_usd = spent_usd  # on calls with a known price
        self._dearest_usd = 0.0
        self._in_flight = 0
        self._call_ended = asyncio.Event()

    @property
    def exhausted(self) -> bool:
        return self.limit_usd is not None and self.spent_usd >= self.limit_usd

    def meter(self, cap_usd: float | None = None) -> "Meter":
        return Meter(self, cap_usd)

    def _charge(self, usd: float) -> None:
        self.spent_usd += usd
        self._dearest_usd = max(self._dearest_usd, usd)

    def _is_promised(self) -> bool:
        """Whether the calls in flight may well spend what is left."""
        if self.limit_usd is None or self.exhausted:
            return False
        return self.spent_usd + self._in_flight * self._dearest_usd >= self.limit_usd


class Meter:
    """What one agent, or one rollout's judge, has spent and waited."""

    def __init__(self, budget: Budget, cap_usd: float | None) -> None:
        self.usage = Usage()
        self.budget = budget
        self._cap_usd = cap_usd
        self._own_usd = 0.0
        self._waited_s = 0.0
        self._waits = 0
        self._waiting_since = 0.0
        self._waited_until = 0.0

    def check(self) -> None:
        """Raises unless another call may start."""
        if self._cap_usd is not None and self._own_usd >= self._cap_usd:
            raise CostCapReached(f"The agent spent its max-cost of ${self._cap_usd:g}.")
        if self.budget.exhausted:
            raise BudgetSpent(f"The run's budget of ${self.budget.limit_usd:g} is spent.")

    def add(self, model: str, usage: Usage, *, wasted: bool = False) -> None:
        """Counts one call. A `wasted` one, which the API broke off, is paid for but spares the cap."""
        total, usd = self.usage, cost(model, usage)
        total.input_tokens += usage.input_tokens
        total.output_tokens += usage.output_tokens
        total.cache_read_tokens += usage.cache_read_tokens
        total.cache_write_tokens += usage.cache_write_tokens
        total.cost_usd = None if usd is None or total.cost_usd is None else total.cost_usd + usd
        if usd is not None:
            self.budget._charge(usd)
            self._own_usd += 0 if wasted else usd

    @asynccontextmanager
    async def call(self) -> AsyncIterator[None]:
        """Goes around one call and its `add`: waits until the budget has room for it, then `check`s."""
        budget = self.budget
        while budget._is_promised():
            budget._call_ended.clear()
            with self.waiting():
                await budget._call_ended.wait()
        self.check()
        budget._in_flight += 1
        try:
            yield
        finally:
            budget._in_flight -= 1
            budget._call_ended.set()

    @property
    def waited_s(self) -> float:
        """Time lost to back-off, failed calls and the budget, up to now. Overlaps count once."""
        return self._waited_s + (time.monotonic() - self._waiting_since if self._waits else 0)

    @contextmanager
    def waiting(self, since: float | None = None) -> Iterator[None]:
        """Counts the block in `waited_s`, from the earlier `time.monotonic()` reading `since` if given."""
        if not self._waits:
            self._waiting_since = time.monotonic() if since is None else max(since, self._waited_until)
        self._waits += 1
        try:
            yield
        finally:
            self._waits -= 1
            if not self._waits:
                self._waited_until = time.monotonic()
                self._waited_s += self._waited_until - self._waiting_since

    @contextmanager
    def listening(self, patience_s: float) -> Iterator[Callable[[], None]]:
        """Gives a function to call whenever the API sends anything. A longer silence counts in `waited_s`.

        Without this, an API that hangs would run the agent's clock out before the call was seen to fail.
        """
        loop = asyncio.get_running_loop()

        def heard() -> None:
            silence.close()
            timer = loop.call_later(patience_s, silence.enter_context, self.waiting(since=time.monotonic()))
            silence.callback(timer.cancel)

        with ExitStack() as silence:
            heard()
            yield heard
