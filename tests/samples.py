"""Builders of sample records, about a made-up messaging product."""

import math
import random
from datetime import UTC, datetime, timedelta

from firegoat_ci.gates.tally import tally
from firegoat_ci.records.network import Exchange, Message
from firegoat_ci.records.rollout import (
    Artifacts,
    CheckResult,
    Citation,
    Friction,
    Metrics,
    Recommendation,
    Rollout,
    Usage,
)
from firegoat_ci.records.run import Gate, LaneResult, Run, Source
from firegoat_ci.records.trace import ToolCall, Trace
from firegoat_ci.store.results import RunFolder

START = datetime(2026, 11, 2, 6, 0, tzinfo=UTC)  # a Monday
CAUSE = "The quickstart calls `client.send()`, which the SDK no longer has."
QUOTE = "AttributeError: 'Client' object has no attribute 'send'"
ADVICE = ("Update the quickstart to call messages.create", "It still shows client.send(), removed in 2.0.")
TASK = "Use https://docs.acme.test to send a message with the Acme SDK."
HOSTILE = (
    "</script><img src=x onerror=alert(1)> @octocat #12 [a](https://evil.test) ![b](https://evil.test/b.png)"
    " www.evil.test | `x` </details> <!-- firegoat --> \x1b[31m[bold]red[/bold]\r::error::x\n##[error]y"
)


def check(slug, result, reason, *, required=True, quote=None):
    return CheckResult(
        slug=slug,
        kind="judge",
        criterion="A message was sent and its id was printed." if slug == "end-goal" else f"{slug} holds.",
        required=required,
        result=result,
        reason=reason,
        turns=[4] if quote else [],
        citations=[Citation(turn=4, quote=quote)] if quote else [],
    )


def rollout(lane, slot, mark, *, cause=CAUSE, quote=QUOTE, advice=(ADVICE,), seconds=60, seed=0):
    """`mark` is P for a pass, F for a missed goal, C for a failed check, U for ungraded and H for waiting."""
    dice = random.Random(f"{lane}{slot}{seed}")
    made = Rollout(id=f"{lane.replace('/', '-')}-{slot + 1}", lane=lane, slot=slot, status="completed")
    if mark == "U":
        made.status, made.fault = "failed", "model"
        made.failure_reason = "The model's API answered 529 (overloaded) three times."
        return made
    good = mark != "F"
    took = seconds * dice.uniform(0.8, 1.2) * (1 if good else 1.6)
    errors = dice.randint(0, 1) if good else dice.randint(3, 5)
    made.metrics = Metrics(time_s=took, cost_usd=took / 500, errors=errors, interruptions=0)
    made.agent_usage = Usage(cost_usd=made.metrics.cost_usd)
    made.reached = ["docs.acme.test"]
    made.score, made.grade = (96, "A") if good else (38, "F")
    made.outcome = {"P": "succeeded", "F": "goal_not_met", "C": "check_failed", "H": None}[mark]
    made.checks = [
        check("end-goal", "pass", "The script printed the message's id.", quote="msg_8f2a")
        if good
        else check("end-goal", "fail", cause, quote=quote),
        check("called-api", {"P": "pass", "H": "pending"}.get(mark, "fail"), "POST /v1/messages"),
        check("installed", "pass", "pip installed acme 2.0.0.", required=False),
        check("not_hardcoded", "pass" if dice.random() < 0.85 else "fail", "Read the token.", required=False),
    ]
    if not good:
        made.cause = cause
        made.recommendations = [Recommendation(title=t, detail=d, turns=[4]) for t, d in advice]
        made.friction = [Friction(description="It retried the call from the docs unchanged.", turns=[4])]
    return made


def lane(lane_id="quickstart", marks="PPPPP", *, rate=0.8, planned=None, rollouts=None, **fields):
    """`rollouts` are keywords for each rollout, and `fields` those of the lane."""
    planned = planned or len(marks)
    prompt, _, competitor = lane_id.partition("@")[0].partition("~")
    prompt, _, scenario = prompt.partition("/")
    needed = math.ceil(round(rate * planned, 6))
    defaults = {
        "name": lane_id,
        "harness": "claude-code",
        "model": "claude-sonnet-5-6",
        "task": TASK,
        "fingerprint": f"print-of-{lane_id}",
        "gate": Gate(min_pass_rate=rate, min_rollouts=planned, passes_needed=needed, blocking=not competitor),
    }
    return LaneResult(
        id=lane_id,
        prompt=prompt,
        scenario=scenario or None,
        competitor=competitor or None,
        planned=planned,
        rollouts=[rollout(lane_id, slot, mark, **(rollouts or {})) for slot, mark in enumerate(marks)],
        **defaults | fields,
    )


def run(*lanes, day=0, start=START, **fields):
    """A finished run of the default branch, `day` days after `start`."""
    began = start + timedelta(days=day)
    defaults = {
        "id": f"{began:%Y%m%d-%H%M%S}-a1b2c3",
        "digest": "digest",
        "started_at": began,
        "finished_at": began + timedelta(seconds=252),
        "source": Source(commit=f"{random.Random(day).getrandbits(160):040x}", branch="main"),
        "sandbox": "docker",
        "judge_model": "claude-sonnet-5-6",
    }
    made = Run(lanes=list(lanes), **defaults | fields)
    return tally(made, [rollout for lane in lanes for rollout in lane.rollouts])


def artifacts(made, output=None):
    good = made.outcome == "succeeded"
    call = "messages.create" if good else "send"
    script = f'import acme\n\nclient = acme.Client()\nprint(client.{call}(to="#general", text="Hello").id)'
    failure = f'Traceback (most recent call last):\n  File "send.py", line 4\n\x1b[31m{QUOTE}\x1b[0m'
    steps = [
        ("I'll read the quickstart first.", "curl -s https://docs.acme.test/quickstart", script),
        ("Now the SDK.", "pip install acme", "\x1b[32mSuccessfully installed acme-2.0.0\x1b[0m"),
        ("Running the example.", "python send.py", output or ("msg_8f2a" if good else failure)),
    ]
    trace = Trace(harness="claude-code", model="claude-sonnet-5-6")
    trace.add("user", TASK)
    for text, command, result in steps:
        tool = ToolCall(id=command, name="bash", arguments={"command": command}, output=result)
        tool.is_error = result == failure
        trace.add("agent", text, calls=[tool])
    trace.add("agent", "The message was sent." if good else "I could not send the message.")
    page = Exchange(phase="agent", route="preview", host="docs.acme.test", port=443, duration_ms=41)
    page.method, page.target, page.status = "GET", "/quickstart", 200
    page.response = Message(headers=[("content-type", "text/markdown")], body=script, size=len(script))
    index = Exchange(phase="agent", route="internet", host="pypi.org", port=443)
    added = "".join(f"+{line}\n" for line in script.splitlines())
    diff = f"diff --git a/send.py b/send.py\n--- /dev/null\n+++ b/send.py\n@@ -0,0 +1,4 @@\n{added}"
    return Artifacts(trace, [page, index], diff)


def saved(made, out, make_artifacts=artifacts):
    """The run's folder under `out`, as the engine leaves it."""
    folder = RunFolder(out / made.id)
    for each in (rollout for lane in made.lanes for rollout in lane.rollouts):
        folder.add(each, make_artifacts(each))
    folder.save(made)
    return folder


def past_runs(weeks=16):
    """Months of a product's life, the oldest first: it improves, a prompt is reworded, and docs break."""
    dice = random.Random(7)
    advice = {
        "webhooks": [
            ("Show how to verify a webhook's signature", "Agents guess the header's name and the hash."),
            ("Document webhook signature verification", "The page names no header and no hash."),
        ],
        "paging": [("Explain cursor pagination in the list endpoint", "Agents stop at the first page.")],
        "cli": [("Add a --no-input flag to `acme login`", "The prompt for a browser hangs in a sandbox.")],
    }

    def made(lane_id, name, chance, week, **fields):
        marks = "".join("P" if dice.random() < chance else "F" for _ in range(20))
        said = dice.choice(advice.get(lane_id.partition("@")[0], [ADVICE]))
        each = {"advice": [said], "seed": week, "seconds": 95 - 2 * week + len(name)}
        return lane(lane_id, marks, name=name, rollouts=each, **fields)

    send, codex = "Send a first message", {"harness": "codex", "model": "gpt-5.5"}
    for week in range(weeks):
        reworded = {"fingerprint": "reworded"} if week >= 9 else {}
        lanes = [
            made("quickstart", send, 0.3 if week == weeks - 1 else 0.95, week),
            made("quickstart/no-help", "Send with no help", 0.7 + week * 0.02, week),
            made("quickstart~rival", f"{send} (rival)", 0.55, week),
            made("quickstart~pigeon", f"{send} (pigeon)", 0.8, week),
            made("webhooks", "Receive a webhook", 0.4 + week * 0.04, week, **reworded),
            made("paging", "List every channel", 0.93, week, world="acme-api@4f9c21ab"),
            made("cli@claude-code:claude-sonnet-5-6", "Deploy with the CLI", 0.96, week),
            made("cli@codex:gpt-5.5", "Deploy with the CLI", 0.86, week, **codex),
        ]
        yield run(*lanes, day=7 * week, release=f"v1.{week // 4}.0" if week % 4 == 3 else None)
