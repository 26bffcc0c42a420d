"""`before-each` and `after-each`: in a sandbox of their own, so the agent never meets their credentials."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Coroutine
from typing import Any

from firegoat_ci.definitions.plan import Hook
from firegoat_ci.engine.attempt import Attempt
from firegoat_ci.engine.setup import copy_scaffold, failure_of, run_script
from firegoat_ci.errors import Fault
from firegoat_ci.records.trace import ToolCall
from firegoat_ci.sandbox.protocol import SandboxDied
from firegoat_ci.sandbox.supervised import SupervisedSandbox

_ENV_FILE = "/.firegoat/env"
_ASSIGNMENT = re.compile(r"\s*(?:export\s+)?([A-Za-z_]\w*)=([^\0]*)", re.ASCII)
# After a hurried cancel, everything must be down within five seconds.
_BEFORE_GRACE_S = 1.2
_AFTER_GRACE_S = 2.8
_UNHURRIED = 10  # times as long


@contextlib.asynccontextmanager
async def hooks(attempt: Attempt) -> AsyncIterator[None]:
    lane = attempt.lane
    if not (lane.before_each or lane.after_each):
        yield
        return
    # It stays up for the whole rollout, so that a cancel does not have to wait for another.
    sandbox = await attempt.start_sandbox(session=attempt.open_session())
    await copy_scaffold(attempt, sandbox)
    exported: dict[str, str] = {}
    times = 1 if attempt.resources.hurried else _UNHURRIED
    try:
        if lane.before_each:
            await _with_grace(_before(attempt, sandbox, lane.before_each, exported), _BEFORE_GRACE_S * times)
        yield
    finally:
        if lane.after_each:
            await _with_grace(_after(attempt, sandbox, lane.after_each, exported), _AFTER_GRACE_S * times)


async def _before(attempt: Attempt, sandbox: SupervisedSandbox, hook: Hook, exported: dict[str, str]) -> None:
    await sandbox.write(_ENV_FILE, b"")
    try:
        call = await _run(attempt, sandbox, "before-each", hook, {})
    finally:
        # Also after a failure: `after-each` needs to know what was made.
        malformed = await _read_exports(sandbox, exported)
        attempt.add_secrets(exported)
    if call.is_error:
        attempt.trace.add("system", "before-each", calls=[call], phase="setup")
        raise Fault("setup", failure_of(attempt, call), passing=True)
    if malformed:
        reason = f"Line {malformed[0]} that `before-each` wrote to $FIREGOAT_ENV is not KEY=VALUE."
        raise Fault("setup", reason, passing=False)


async def _read_exports(sandbox: SupervisedSandbox, exported: dict[str, str]) -> list[int]:
    """Returns the numbers of the lines that are malformed."""
    try:
        lines = (await sandbox.read(_ENV_FILE)).decode("utf-8-sig", errors="replace").splitlines()
    except (OSError, SandboxDied):
        return [1]
    malformed = []
    for number, line in enumerate(lines, 1):
        if found := _ASSIGNMENT.fullmatch(line):
            exported[found[1]] = found[2]
        elif line.strip() and not line.lstrip().startswith("#"):
            malformed.append(number)
    return malformed


async def _after(attempt: Attempt, sandbox: SupervisedSandbox, hook: Hook, exported: dict[str, str]) -> None:
    """Its failure is said, and changes no grade."""
    warning = "`after-each` did not finish, so what `before-each` made may be left."
    try:
        call = await _run(attempt, sandbox, "after-each", hook, exported)
        warning = failure_of(attempt, call) if call.is_error else ""
    except Fault:
        return
    finally:
        attempt.rollout.warnings[:0] = [warning] if warning else []


async def _run(
    attempt: Attempt, sandbox: SupervisedSandbox, name: str, hook: Hook, exported: dict[str, str]
) -> ToolCall:
    env = {"FIREGOAT_ENV": _ENV_FILE, "FIREGOAT_ROLLOUT_ID": attempt.rollout.id}
    env |= attempt.resources.plan.values(hook.env) | exported
    return await run_script(attempt, sandbox, name, hook.run, env)


async def _with_grace(work: Coroutine[Any, Any, None], grace_s: float) -> None:
    """A cancel, past or to come, leaves `work` this long to finish."""
    task, current = asyncio.create_task(work), asyncio.current_task()
    try:
        if not (current and current.cancelling()):
            await asyncio.shield(task)
    finally:
        if not task.done():
            await asyncio.wait([task], timeout=grace_s)
            task.cancel()
            await asyncio.wait([task], timeout=0.3)
            if task.done() and not task.cancelled():
                task.exception()
