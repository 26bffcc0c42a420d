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
    return explained(result_of(check, "pass" if passed else "fail", "", [turn.number]), trace)


def explained(result: CheckResult, trace: Trace) -> CheckResult:
    """With its reason drawn from its turn. Redone after redaction: a cut can split a secret."""
    calls = [call for turn in trace.turns if turn.number in result.turns for call in turn.calls]
    if result.kind != "run" or [call.name for call in calls] != ["run"]:
        return result
    if calls[0].is_error != (result.result == "fail"):
        return result
    output, _, happened = calls[0].output.rpartition("\n")
    error = error_line(output) if calls[0].is_error else ""
    command = one_line(str(calls[0].arguments["command"]), 70)
    reason = f"`{command}` {happened.strip('[]')}{f': {error}' if error else '.'}"
    return result.model_copy(update={"reason": reason})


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
