"""Brings a sandbox to where the agent starts. Where a snapshot can hold it, `setup` runs once a lane."""

import asyncio

from firegoat_ci.engine.attempt import Attempt
from firegoat_ci.errors import Fault
from firegoat_ci.judge.cause import error_line
from firegoat_ci.records.trace import ToolCall
from firegoat_ci.sandbox.output import Output
from firegoat_ci.sandbox.protocol import SandboxDied
from firegoat_ci.sandbox.supervised import SupervisedSandbox

SCRIPT_TIMEOUT_S = 900
_TRIES = 3


class LaneSetup:
    def __init__(self) -> None:
        self.snapshot: str | None = None
        self._first = asyncio.Lock()
        self._in_every_rollout = False
        self._call: ToolCall | None = None  # of the run that the snapshot holds, or of the last failure
        self._failures: list[Fault] = []

    async def sandbox(self, attempt: Attempt) -> SupervisedSandbox:
        lane = attempt.lane
        if lane.setup and lane.snapshot:
            async with self._first:
                if not (self.snapshot or self._in_every_rollout or len(self._failures) >= _TRIES):
                    return await self._set_up_first(attempt)
        if self._in_every_rollout or not self._call:
            return await _set_up(attempt)
        attempt.trace.add("system", "Set-up, as it ran once for the lane", calls=[self._call], phase="setup")
        if not self.snapshot:
            raise Fault("setup", self._failures[-1].reason, passing=False)
        return await attempt.start_sandbox(self.snapshot)

    async def another(self, attempt: Attempt) -> SupervisedSandbox:
        """One more sandbox, as the agent found its own."""
        return await (attempt.start_sandbox(self.snapshot) if self.snapshot else _set_up(attempt))

    async def _set_up_first(self, attempt: Attempt) -> SupervisedSandbox:
        try:
            sandbox = await _set_up(attempt)
        except Fault as fault:
            if fault.kind == "setup" and attempt.trace.turns:
                self._failures.append(fault)
                self._call = attempt.trace.turns[-1].calls[0]
            raise
        # A snapshot holds neither a running process nor what set-up did to this rollout's world.
        # Even a GET can use up an injected fault, or the first of several replies.
        changed_world = any(exchange.route == "world" for exchange in attempt.session.log)
        if attempt.lane.slots > 1 and not changed_world and not await sandbox.busy():
            self.snapshot = await attempt.resources.backend.snapshot(sandbox)
        self._in_every_rollout = not self.snapshot
        self._call = attempt.trace.turns[-1].calls[0]
        return sandbox


async def _set_up(attempt: Attempt) -> SupervisedSandbox:
    sandbox = await attempt.start_sandbox()
    await copy_scaffold(attempt, sandbox)
    if script := attempt.lane.setup:
        call = await run_script(attempt, sandbox, "setup", script, {})
        attempt.trace.add("system", "Set-up", calls=[call], phase="setup")
        if call.is_error:
            raise Fault("setup", failure_of(attempt, call), passing=True)
    return sandbox


async def copy_scaffold(attempt: Attempt, sandbox: SupervisedSandbox) -> None:
    if attempt.lane.scaffold:
        try:
            await sandbox.copy_in(attempt.lane.scaffold, sandbox.workdir)
        except OSError as error:
            raise Fault("setup", f"The scaffold could not be copied in: {error}", passing=False) from error


async def run_script(
    attempt: Attempt, sandbox: SupervisedSandbox, name: str, script: str, env: dict[str, str]
) -> ToolCall:
    """One of the user's own scripts, as a call whose output ends with how it failed, if it did."""
    output = Output(lambda text: attempt.redactor.text(text))
    timeout_s = max(SCRIPT_TIMEOUT_S, attempt.lane.timeout_s)
    try:
        done = await sandbox.run(script, timeout_s=timeout_s, env=env, output=output)
        failure = f"exited {done.exit_code}" if done.exit_code else ""
        failure = f"timed out at {timeout_s:g} s" if done.timed_out else failure
    except SandboxDied:
        await attempt.rule_out_engine(sandbox)
        failure = "ended its sandbox"
    text = f"{output.text().rstrip()}\n[{failure}]".lstrip("\n") if failure else output.text()
    return ToolCall(id=name, name=name, arguments={"command": script}, output=text, is_error=bool(failure))


def failure_of(attempt: Attempt, call: ToolCall) -> str:
    output, _, failure = attempt.redactor.text(call.output).rpartition("\n")
    error = error_line(output)
    return f"`{call.name}` {failure.strip('[]')}{f': {error}' if error else '.'}"
