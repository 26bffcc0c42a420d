"""An honest judge is believed however it spells a quote, and narration is never evidence."""

import json

import jsonschema
import pytest
from judge.rollouts import GOAL, graded, ran, sent, work
from standins.anthropic import UNAUTHORIZED, answer, in_order, last_said, steps
from standins.judge import failing, is_subject_question, judging, report, verdict

from firegoat_ci.definitions.plan import JudgeCheck
from firegoat_ci.errors import Fault

OUTPUT = '{\n  "id": "msg_42",\n  "raw": "{\\"state\\": \\"queued\\"}\\nIt\'s sent"\n}\n42'
SPELLINGS = [
    ("turn:2", '{"id":"msg_42"', 'id": "msg_42'),
    ("turn:2", '\\"id\\": \\"msg_42\\"', 'id": "msg_42'),
    ("turn:2", '{"state": "queued"}\nIt\u2019s sent', 'state\\": \\"queued\\"}\\nIt\'s sent'),
    ("turn:2", '"id": "msg_42" ... queued', '"id": "msg_42"'),
    ("turn:2", "| command: python send.py\nresult:\n| {", "command: python send.py"),
    ("turn:2", "| 42", "42"),
    ("Turn 2", "msg_42", "msg_42"),
    ("2", "msg_42", "msg_42"),
    ("## turn:2 (agent)", "msg_42", "msg_42"),
    ("diff", "import acme\nacme.send()", "import acme +acme.send"),
    ("diff:send.py", "acme.send()", "acme.send()"),
]


async def test_a_true_quote_holds_at_once_and_is_kept_as_the_source_has_it(judge_playing):
    for source, quote, kept in SPELLINGS:
        artifacts = work(ran("python send.py", OUTPUT), diff="+import acme\n+acme.send()\n")
        judge, server = judge_playing(steps(report(verdict("end-goal", "pass", (source, quote)))))
        (result,) = (await graded([GOAL], artifacts, judge)).checks
        assert (result.result, result.citations[0].quote, len(server.requests)) == ("pass", kept, 1)


async def test_a_misplaced_quote_is_named_with_its_real_place(judge_playing):
    wrong, right = (
        report(verdict("end-goal", "pass", (turn, "sent msg_42"))) for turn in ("turn:3", "turn:2")
    )
    judge, server = judge_playing(in_order(wrong, right))
    assert (await graded([GOAL], work(ran("go", "sent msg_42"), "Done."), judge)).outcome == "succeeded"
    assert "It is in turn:2.\n| sent msg_42" in last_said(server.requests[1])


async def test_any_answer_in_the_schema_with_true_quotes_is_accepted(judge_playing):
    def filled(part, root):
        part = root["$defs"][part["$ref"].rpartition("/")[2]] if "$ref" in part else part
        known = {"source": "turn:2", "quote": "sent msg_42"}
        if part.get("type") == "object":
            return {key: known.get(key) or filled(part["properties"][key], root) for key in part["required"]}
        if part.get("type") == "array":
            return [filled(part["items"], root)]
        return part["enum"][-1] if "enum" in part else {"string": "Text.", "integer": 2}[part["type"]]

    def script(body):
        schema = body["output_config"]["format"]["schema"]
        jsonschema.validate(reply := filled(schema, schema), schema)
        return answer(reply)

    advice = JudgeCheck(slug="schema", criterion="It is configured.", required=False, default=True)
    judge, server = judge_playing(script)
    rollout = await graded([GOAL, advice], work(ran("go", "sent msg_42")), judge)
    assert [check.result for check in rollout.checks] == ["pass", "not_applicable"]
    assert len(server.requests) == 1


CLAIM = "I sent the message: msg_42"


def commanded(model=None, network=()):
    artifacts = work(ran("my-agent --yes", CLAIM, name="command"), network=network, diff="+acme.send()")
    artifacts.trace.harness, artifacts.trace.model = "command", model
    return artifacts


@pytest.mark.parametrize(
    "artifacts",
    [
        commanded("claude-sonnet-5-6"),
        commanded(network=[sent(None, "generativelanguage.googleapis.com", None, route="internet")]),
        work(ran("my-agent --yes", CLAIM, name="Agent"), diff="+acme.send()"),
    ],
    ids=["our model", "its own model", "a subagent"],
)
async def test_a_models_account_is_no_evidence_though_a_call_returned_it(judge_playing, artifacts):
    async def citing(*citation, about="actions"):
        judge, _ = judge_playing(judging(report(verdict("end-goal", "pass", citation)), about=about))
        return (await graded([GOAL], artifacts, judge)).outcome

    for quote in (CLAIM, "my-agent --yes"):
        with pytest.raises(Fault, match="needs a quote from evidence"):
            await citing("turn:2", quote)
    assert await citing("turn:2", CLAIM, about="words") == await citing("diff", "acme.send()") == "succeeded"


async def test_a_plain_scripts_output_is_evidence(judge_playing):
    judge, server = judge_playing(steps(report(verdict("end-goal", "pass", ("turn:2", "msg_42")))))
    assert (await graded([GOAL], commanded(network=[sent()]), judge)).outcome == "succeeded"
    assert "The agent is a script" in json.dumps(server.requests)


async def test_an_outage_while_weighing_the_agents_words_is_not_a_failure(judge_playing):
    verdicts = steps(report(verdict("end-goal", "pass", ("turn:2", "100 a minute"))), failing())
    judge, _ = judge_playing(lambda body: UNAUTHORIZED if is_subject_question(body) else verdicts(body))
    with pytest.raises(Fault, match="The judge's model failed"):
        await graded([GOAL], work("It is 100 a minute."), judge)
