import asyncio
import signal
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

_PATIENCE_S = 4


def run_until_signal(main: Callable[[asyncio.Event], Coroutine[Any, Any, T]]) -> T:
    """Runs `main`, whose event is set on Ctrl-C, SIGTERM or a closed terminal."""

    async def guarded() -> T:
        cancel, loop = asyncio.Event(), asyncio.get_running_loop()

        def begin_cancel() -> None:
            if not cancel.is_set():
                cancel.set()
                # Not at once: a wrapper such as `uv run` may pass the same Ctrl-C on a second time.
                loop.call_later(_PATIENCE_S, offer_way_out)

        def offer_way_out() -> None:
            loop.remove_signal_handler(signal.SIGINT)
            with suppress(OSError):  # the terminal may have closed
                print("Still cleaning up. Press Ctrl-C again to leave without a report.", file=sys.stderr)

        numbers = [signal.SIGINT, signal.SIGTERM]
        # Under nohup it is ignored, and stays so.
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            numbers.append(signal.SIGHUP)
        for number in numbers:
            loop.add_signal_handler(number, begin_cancel)
        return await main(cancel)

    return asyncio.run(guarded())
