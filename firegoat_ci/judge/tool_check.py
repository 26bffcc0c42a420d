"""`tool` checks: the agent called a tool and got no error."""

from difflib import get_close_matches

from firegoat_ci.definitions.plan import ToolCheck
from firegoat_ci.judge.cause import error_line
from firegoat_ci.judge.evidence import result_of
from firegoat_ci.records.rollout import CheckResult
from firegoat_ci.records.trace import Trace
from firegoat_ci.text import count, one_line


def tool_check(check: ToolCheck, trace: Trace) -> CheckResult:
    wanted = check.criterion.strip()
    calls = trace.agent_calls()
    matching = [(turn, call) for turn, call in calls if _is_named(call.name, wanted)]
    if worked := [turn.number for turn, call in matching if not call.is_error]:
        return result_of(check, "pass", f"{wanted} answered {count(len(worked), 'call')}.", worked[:10])
    if matching:
        turn, call = matching[-1]
        reason = f"Every call of {wanted} got an error: {error_line(call.output) or 'it gave no message'}"
        return result_of(check, "fail", reason, [turn.number])
    nearest = get_close_matches(wanted, sorted({one_line(call.name, 80) for _, call in calls}), cutoff=0)
    instead = f"The nearest that it did call: {', '.join(nearest)}." if nearest else "It called no tool."
    return result_of(check, "fail", f"The agent never called {wanted}.\n{instead}")


def _is_named(name: str, wanted: str) -> bool:
    return name == wanted or (name.startswith("mcp__") and name.split("__", 2)[2:] == [wanted])
