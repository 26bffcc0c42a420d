"""Small rollouts to grade."""

from firegoat_ci.definitions.plan import JudgeCheck
from firegoat_ci.judge.evidence import Evidence
from firegoat_ci.judge.grading import grade
from firegoat_ci.records.network import Exchange
from firegoat_ci.records.rollout import Artifacts, Rollout
from firegoat_ci.records.trace import ToolCall, Trace

TASK = "Send a message with Acme and print its id."
GOAL = JudgeCheck(slug="end-goal", criterion="A message was sent and its id was printed.")


def ran(command, output="", *, failed=False, name="bash"):
    return ToolCall(
        id=f"id-{command}", name=name, arguments={"command": command}, output=output, is_error=failed
    )


def work(*steps, network=(), diff=""):
    """The task is turn 1. Each step, a call or the agent's words, is a turn after it."""
    trace = Trace(harness="builtin")
    trace.add("user", TASK)
    for step in steps:
        trace.add("agent", step) if isinstance(step, str) else trace.add("agent", calls=[step])
    return Artifacts(trace, list(network), diff)


def sent(method="POST", url="api.acme.com/v1/messages", status=201, **more):
    host, _, path = url.partition("/")
    fields = {"phase": "agent", "route": "preview", "port": 443, "target": method and f"/{path}", **more}
    return Exchange(host=host, method=method, status=status, **fields)


async def graded(checks, artifacts, judge=None, *, decided=(), ending="finished", sandbox=None):
    rollout = Rollout(id="r", lane="quickstart", slot=0)
    evidence = Evidence(TASK, artifacts, ending, sandbox)
    await grade(rollout, checks, evidence, {result.slug: result for result in decided}, judge)
    return rollout
