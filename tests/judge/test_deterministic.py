import subprocess
import sys
from itertools import product

import atif
import pytest
from judge.rollouts import graded, ran, sent, work

from firegoat_ci.definitions.plan import HumanCheck, JudgeCheck, RequestCheck, RunCheck, ToolCheck
from firegoat_ci.judge.cause import UNFINISHED
from firegoat_ci.judge.evidence import result_of
from firegoat_ci.judge.request_check import request_check, was_served
from firegoat_ci.judge.run_check import run_check
from firegoat_ci.judge.score import conclude
from firegoat_ci.judge.tool_check import tool_check
from firegoat_ci.records.atif import from_atif, to_atif
from firegoat_ci.records.network import Exchange
from firegoat_ci.records.rollout import Rollout
from firegoat_ci.records.trace import Trace

TESTS = RunCheck(slug="end-goal", criterion="npm test")
BLOCKED = {"route": "blocked", "status": 403, "error": "not allowed"}


def request(pattern="POST api.acme.com/v1/messages", slug="end-goal", **more):
    method, url = pattern.split()
    host, _, path = url.partition("/")
    return RequestCheck(slug=slug, criterion=pattern, method=method, host=host, path=f"/{path}", **more)


@pytest.mark.parametrize(
    ("check", "exchange", "result"),
    [
        (request(status="2xx"), sent(), "pass"),
        (request(status="2xx"), sent(status=401), "fail"),
        (request(status="200"), sent(), "fail"),
        (request(), sent(url="api.acme.com/v1/messages?dry=1"), "pass"),
        (request(), sent(url="api.acme.com/v1/messages/7"), "fail"),
        (request(), sent("GET"), "fail"),
        (request(), sent(url="api.acme.com.evil.dev/v1/messages"), "fail"),
        (request("* *.acme.com/v1/*"), sent(), "pass"),
        (request("* api.acme.com/v1/*/send"), sent(url="api.acme.com/v1/x?next=/send"), "fail"),
        (request("GET a.dev/find?q=*"), sent("GET", "a.dev/find?q=1"), "pass"),
        (request("GET a.dev/find?q=*"), sent("GET", "a.dev/findXq=1"), "fail"),
        (request("GET a.dev/f?a[b]=1"), sent("GET", "a.dev/f?a%5Bb%5D=1"), "pass"),
        (request(), sent(phase="setup"), "fail"),
        (request(), sent(phase="check"), "fail"),
        (request(), sent(**BLOCKED), "fail"),
        (request(), sent(status=404, missed=True), "fail"),
        (request(), sent(status=502, error="refused"), "fail"),
        (request("* api.acme.com/*"), sent(None, status=None), "fail"),
        (request(never=True), sent(), "fail"),
        (request(never=True), sent("GET"), "pass"),
        (request(never=True), sent(phase="setup"), "pass"),
        (request(never=True), sent(**BLOCKED), "fail"),
        (request(never=True, status="2xx"), sent(**BLOCKED), "fail"),
        (request(never=True, status="2xx"), sent(status=401), "pass"),
        (request(never=True, status="5xx"), sent(**BLOCKED), "pass"),
        (request(never=True), sent(None, **BLOCKED), "fail"),
        (request(never=True), sent(None, "other.dev", **BLOCKED), "pass"),
        (request(never=True), sent(None, status=None), "fail"),
        (request(never=True), sent(url="api.acme.com//v1/./%6dessages/"), "fail"),
    ],
)
def test_request_checks(check, exchange, result):
    assert request_check(check, [exchange]).result == result


def test_a_missing_request_shows_the_nearest():
    log = [sent("GET", "docs.acme.com/start", 200), sent(url="api.acme.com/v1/message?n=1", status=404)]
    assert request_check(request(status="2xx"), [*log, sent("GET", "api.acme.com/health", 200)]).reason == (
        "No request matched POST api.acme.com/v1/messages with status 2xx. "
        "The nearest: POST api.acme.com/v1/message got 404."
    )


@pytest.mark.parametrize(
    ("wanted", "call", "result", "reason"),
    [
        ("send", ran("", name="mcp__acme__send"), "pass", "1 call"),
        ("mcp__acme__send", ran("", name="mcp__acme__send"), "pass", "1 call"),
        ("mcp__acme__send", ran("", name="mcp__rival__send"), "fail", "did call: mcp__rival__send"),
        ("send", ran("", name="mcp__acme__re__send"), "fail", "never called"),
        ("send", ran("", "Error: no such channel", failed=True, name="send"), "fail", "no such channel"),
    ],
)
def test_tool_checks(wanted, call, result, reason):
    trace = work(call).trace
    trace.add("system", calls=[ran("", name=wanted)], phase="check")
    found = tool_check(ToolCheck(slug="used", criterion=wanted), trace)
    assert found.result == result
    assert reason in found.reason


async def test_run_checks_bring_their_own_files_and_trust_nothing_that_the_agent_left(
    quick_sandbox, tmp_path
):
    (tmp_path / "test.sh").write_text('echo "AssertionError: want $WANT"; exit 1')
    await quick_sandbox.run("echo 'exit 0' > test.sh; echo 1 > reward.txt", timeout_s=20)
    trace = Trace(harness="command")

    async def check(command, **more):
        return await run_check(
            RunCheck(slug="t", criterion=command, **more), quick_sandbox, {"WANT": "2"}, trace
        )

    assert (await check("sh test.sh")).result == "pass"
    failed = await check("sh test.sh", files=tmp_path)
    assert (failed.result, failed.turns) == ("fail", [2])
    assert failed.reason == "`sh test.sh` exited 1: AssertionError: want 2"
    assert "timed out" in (await check("sleep 60", timeout_s=0.1)).reason
    await quick_sandbox.close()
    assert (await check("true")).result == "fail"
    assert [turn.phase for turn in trace.turns] == ["check"] * 4


@pytest.mark.parametrize("ending", UNFINISHED)
async def test_an_agent_that_was_stopped_is_graded_on_what_it_left(ending):
    idle, busy = work(ran("sleep 999", failed=True)), work(ran("make"), diff="+done", network=[sent()])
    passed = [result_of(TESTS, "pass", "It exited 0.")]
    never = request("DELETE api.acme.com/*", never=True)
    for rollout in (
        await graded([never], idle, ending=ending),
        await graded([never], busy, ending=ending),
        await graded([TESTS], idle, decided=passed, ending=ending),
    ):
        assert rollout.outcome == "goal_not_met"
        assert rollout.cause.startswith(UNFINISHED[ending])
    assert (await graded([TESTS], busy, decided=passed, ending=ending)).outcome == "succeeded"
    assert (await graded([never, request(slug="sent")], busy, ending=ending)).outcome == "succeeded"
    assert (await graded([never], idle)).outcome == "succeeded"


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        (
            "$ pip install acme\nok\n$ python send.py\nTraceback (most recent call last):\n"
            '  File "/tmp/tmp{n}x/send.py"\nacme.ApiError: no channel (req_01ABCDEFGH{n})\n[exit code 1]',
            "`python send.py` failed: acme.ApiError: no channel (req_…)",
        ),
        (
            "TypeError: acme.sent is not a function\n    at main (/w/a.js:{n})\n\nNode.js v20.1.0\n",
            "TypeError: acme.sent is not a function",
        ),
        (
            "curl: (7) Failed to connect to localhost:4000{n} after {n} ms\n",
            "curl: (7) Failed to connect to localhost:… after …",
        ),
    ],
)
async def test_the_same_fault_gives_the_same_cause(output, shown):
    for n in (1, 2):
        rollout = await graded([request()], work(ran(f"sh go{n}.sh", output.format(n=n), failed=True)))
        assert rollout.cause == f"End goal not met: {shown}"
        assert [(f.description, f.turns) for f in rollout.friction] == [(shown, [2])]


async def test_a_person_is_waited_for_only_while_nothing_has_failed():
    checks = [request(), HumanCheck(slug="tone", criterion="It is polite.")]
    waiting = await graded(checks, work(network=[sent()]))
    assert (waiting.outcome, waiting.score, waiting.checks[1].result) == (None, None, "pending")
    assert (await graded(checks, work())).outcome == "goal_not_met"


def concluded(goal, required, advice):
    checks = [result_of(TESTS, goal, "")]
    checks += [result_of(RunCheck(slug="own", criterion=""), result, "") for result in required]
    checks += [
        result_of(JudgeCheck(slug="tip", criterion="", required=False), result, "") for result in advice
    ]
    rollout = Rollout(id="r", lane="l", slot=0, checks=checks)
    conclude(rollout)
    return rollout


def test_the_score_follows_the_documented_formula():
    example = concluded("pass", ["pass"], ["pass", "pass", "pass", "fail", "not_applicable", "error"])
    assert (example.outcome, example.score, example.grade) == ("succeeded", 95, "A")
    assert concluded("pass", [], ["fail"]).score == 71
    assert concluded("fail", [], []).score == 0
    for goal, own, tip in product(["pass", "fail", "pending", "error", "not_applicable"], repeat=3):
        rollout = concluded(goal, [own, "pass", "pass"], [tip])
        assert (rollout.outcome == "succeeded") == (goal == own == "pass") == ((rollout.score or 0) >= 70)


def test_our_trace_is_valid_atif_and_reads_back_whole():
    trace = work(ran("ls", "a"), ran("cat b", failed=True), "Done.").trace
    trace.turns[1].reasoning = "Look first."
    trace.add("system", calls=[ran("npm ci", "ok")], phase="setup")
    trace.add("system", "Check ui", calls=[ran("open", "page")], phase="check").calls[0].images = ["s/1.png"]
    for whole in (trace, Trace(harness="command")):
        atif.Trajectory.model_validate(to_atif(whole, "r"))
    assert from_atif(to_atif(trace, "r")) == trace


def test_grading_with_no_judged_check_loads_no_model():
    script = """
import asyncio, sys
from firegoat_ci.definitions.plan import ToolCheck
from firegoat_ci.judge import evidence, grading, run_check
from firegoat_ci.records.rollout import Artifacts, Rollout, Trace
seen = evidence.Evidence("", Artifacts(Trace(harness="command")), "finished")
rollout = Rollout(id="r", lane="l", slot=0)
asyncio.run(grading.grade(rollout, [ToolCheck(slug="end-goal", criterion="x")], seen, {}, None))
print(rollout.outcome, {"anthropic", "playwright", "genai_prices"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "goal_not_met set()\n"


def test_a_redirect_to_a_login_wall_is_not_the_previews_answer():
    def redirect(**more):
        return Exchange(
            phase="agent", route="preview", host="a.test", port=443, method="GET", status=302, **more
        )

    assert was_served(redirect())
    assert not was_served(redirect(error="the preview is behind a login wall"))
