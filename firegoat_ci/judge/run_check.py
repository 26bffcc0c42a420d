"""`run` checks: a command in the sandbox, after the agent has ended."""

from collections.abc import Mapping

from firegoat_ci.definitions.plan import RunCheck
from firegoat_ci.judge.cause import error_line
from firegoat_ci.judge.evidence import result_of
from firegoat_ci.records.rollout import CheckResult
from firegoat_ci.records.trace import ToolCall, Trace
from firegoat_ci.sandbox.protocol import Sandbox, SandboxDied
from firegoat_ci.text import one_line


async def run_check(check: RunCheck, sandbox: Sandbox, env: Mapping[str, str], trace: Trace) -> CheckResult:
    passed, happened, output = await _run(check, sandbox, env)
    call = ToolCall(
        id=f"check-{len(trace.turns) + 1}",
        name="run",
        arguments={"command": check.criterion},
        output=f"{output.rstrip()}\n[{happened}]".lstrip("\n"),
        is_error=not passed,
    )
    turn = trace.add("system", f"Check {check.slug}", calls=[call], phase="check")
    error = "" if passed else error_line(output)
    # A command is shown whole or not at all: cutting could split a secret before it is redacted.
    command = f"`{line}`" if len(line := one_line(check.criterion)) <= 70 else "Its command"
    reason = f"{command} {happened}{f': {error}' if error else '.'}"
    return result_of(check, "pass" if passed else "fail", reason, [turn.number])


async def _run(check: RunCheck, sandbox: Sandbox, env: Mapping[str, str]) -> tuple[bool, str, str]:
    """Whether it passed, what happened, and its output. A sandbox unfit to run it is the agent's doing."""
    try:
        if check.files:
            await sandbox.copy_in(check.files, sandbox.workdir)
        done = await sandbox.run(check.criterion, timeout_s=check.timeout_s, env=env)
    except SandboxDied:
        return False, "could not run, because the sandbox had died", ""
    except OSError as error:
        return False, "could not run in the workspace as the agent left it", str(error)
    if done.timed_out:
        return False, f"timed out at {check.timeout_s:g} s", done.output
    return done.exit_code == 0, f"exited {done.exit_code}", done.output
