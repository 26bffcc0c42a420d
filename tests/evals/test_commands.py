"""`score`, `regrade`, `review` and `calibrate`, as users call them."""

import json

import atif
import pytest
from click.testing import CliRunner
from standins.anthropic import ModelServer
from standins.judge import failing, passing, seeing
from support import SHARED, firegoat, needs_shared

from firegoat_ci.cli.main import main
from firegoat_ci.store.history import History
from firegoat_ci.store.results import RunFolder
from firegoat_ci.store.reviews import load_reviews

SECRET = "canary-7f3a9c1e5b"
PROMPT = """
prompts:
  send:
    prompt: Send a message with {{package}}.
    end-goal: A message was sent.
    env: [ACME_TOKEN]
    default-checks: false
"""


@pytest.fixture
def model():
    with ModelServer(passing()) as server:
        yield server
    assert server.rejected == []


@pytest.fixture
def cli(tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "firegoat-ci.yml").write_text(PROMPT)
    for name, output in {
        "good": f"sent msg_42 as {SECRET[:9]}\x1b[0m{SECRET[9:]}",
        "bad": "401 Unauthorized",
    }.items():
        use = {"type": "tool_use", "id": "1", "name": "mcp__acme__send", "input": {"text": "hello"}}
        result = {"type": "tool_result", "tool_use_id": "1", "content": output, "is_error": name == "bad"}
        contents = [("user", "Send hello"), ("assistant", [use]), ("user", [result])]
        lines = [json.dumps({"type": role, "message": {"content": content}}) for role, content in contents]
        (tmp_path / f"{name}.jsonl").write_text("\n".join(lines))

    def invoke(command, code, stdin=None, env=model.env):
        done = CliRunner().invoke(main, command, stdin, {**env, "ACME_TOKEN": SECRET}, catch_exceptions=False)
        assert done.exit_code == code, done.output
        return json.loads(done.stdout) if "--json" in command else done.output

    return invoke


def rollouts_of(run):
    return [rollout for lane in run["lanes"] for rollout in lane["rollouts"]]


def results_of(run):
    return [{check["slug"]: check["result"] for check in rollout["checks"]} for rollout in rollouts_of(run)]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@needs_shared
def test_every_real_trace_is_scored(cli, tmp_path):
    files = sorted(map(str, (SHARED / "data" / "traces").iterdir()))
    run = cli(["score", *files, "--json"], 0)
    assert [rollout["outcome"] for rollout in rollouts_of(run)] == ["succeeded"] * len(files)
    stored = list(tmp_path.glob("firegoat-results/*/rollouts/*/trace.json"))
    assert len([atif.Trajectory.model_validate_json(path.read_text()) for path in stored]) == len(files)


def test_score_redacts_gates_and_never_passes_what_a_trace_cannot_show(cli, model, tmp_path):
    checks = "    checks: {used: {tool: send}, safe: {request: DELETE api.acme.com/*, never: true}}\n"
    (tmp_path / "firegoat-ci.yml").write_text(PROMPT + checks)
    model.script = seeing("msg_42")
    run = cli("score good.jsonl bad.jsonl --min-pass-rate 50% --json", 3)
    assert results_of(run) == [
        {"end-goal": "pass", "used": "pass", "safe": "error"},
        {"end-goal": "fail", "used": "fail", "safe": "error"},
    ]
    assert [rollout["outcome"] for rollout in rollouts_of(run)] == [None, "goal_not_met"]
    assert "cannot be applied to a trace" in rollouts_of(run)[0]["failure_reason"]
    assert cli("regrade latest --json", 3)["lanes"][0]["passed"] == 0
    assert "Left out: safe" in cli(f"regrade {run['id']} --skip safe", 0)
    assert "Left out: safe" in cli("score good.jsonl --skip safe", 0)
    assert "bad.jsonl" in cli("score good.jsonl bad.jsonl --skip safe", 1)
    assert (
        cli("score good.jsonl good.jsonl --skip safe --min-rollouts 2 --json", 3)["lanes"][0]["graded"] == 1
    )
    assert "[secret:ACME_TOKEN]" in json.dumps(model.requests)
    assert SECRET not in json.dumps(model.requests) + str(contents(tmp_path / "firegoat-results"))


def test_bad_usage_is_refused_before_anything_is_spent(cli, model, tmp_path):
    assert "Cannot read gone.json" in cli("score good.jsonl gone.json", 2)
    assert "is a folder" in cli("score .", 2)
    assert "Did you mean 'score'?" in cli("socre good.jsonl", 2)
    assert "no check 'tests'" in cli("score good.jsonl --skip tests", 2)
    assert "no required check" in cli("score good.jsonl --skip end-goal", 2)
    assert "no prompt or lane 'sent'" in cli("score good.jsonl --prompt sent", 2)
    assert "no known price" in cli("score good.jsonl --judge-model claude-unheard-of", 2)
    assert "ANTHROPIC_API_KEY" in cli("score good.jsonl", 2, env={})
    assert "no run" in cli("regrade latest", 2) + cli("review", 2)
    assert "review --sample" in cli("calibrate", 3)
    assert (model.requests, (tmp_path / "firegoat-results").exists()) == ([], False)


def test_a_spent_budget_leaves_traces_ungraded(cli):
    run = cli("score good.jsonl bad.jsonl --budget 0.00001 --concurrency 1 --json", 3)
    assert [rollout["status"] for rollout in rollouts_of(run)] == ["completed", "cancelled"]
    assert "budget" in run["interrupted"]


def test_spot_checks_overrule_the_judge_and_measure_each_model(cli, model, tmp_path):
    first = cli("score good.jsonl bad.jsonl --json", 0)["id"]
    assert cli("review --list --json", 0) == []
    asked = [question["rollout"] for question in cli("review --list --sample 9 --json", 0)]
    answers = {"trace-1": "y\n", "trace-2": "n\nIt got a 401.\n"}
    shown = cli("review --sample 9 --reviewer sam", 1, "".join(answers[name] for name in asked))
    assert shown.index("Is it true?") < shown.index("The judge had said pass")
    folder = RunFolder.find(first, tmp_path / "firegoat-results")
    assert (folder.load().verdict, folder.rollouts()[1].checks[0].reason) == ("failed", "It got a 401.")
    assert cli("review --list --sample 9 --json", 0) == []

    model.script = seeing("msg_42")
    for _ in range(2):
        cli(f"regrade {first} --judge-model claude-opus-5-6", 1)
    better, lenient = cli("calibrate --json", 0)["judges"]
    assert (better["model"], better["agreement"]["count"], better["agreement"]["of"]) == (
        "claude-opus-5-6",
        2,
        2,
    )
    assert (lenient["agreement"]["rate"], lenient["false_passes"]["rate"]) == (0.5, 1)
    assert lenient["agreement"]["interval"] == pytest.approx([0.0945, 0.9055], abs=1e-4)
    assert "False passes" in cli("calibrate", 0)


def test_regrade_and_review_grade_what_a_broken_judge_left(cli, model, tmp_path):
    model.script = lambda _: "nonsense"
    broken = cli("score good.jsonl --json", 3)["id"]
    (tmp_path / "firegoat-ci.yml").unlink()
    model.script = failing()
    (rollout,) = rollouts_of(cli(f"regrade {broken} --json", 1))
    assert (rollout["status"], rollout["failure_reason"]) == ("completed", None)
    cli(f"review {broken} --rollout trace-1 --check end-goal --result pass", 0)


LIVE = """
prompts:
  send:
    prompt: Send a message.
    agent: {harness: command, run: "echo sent msg_42 | tee out.txt"}
    end-goal: {run: grep -q msg_ out.txt}
    default-checks: false
    rollouts: 2
    checks:
      tone: {human: It is polite.}
"""


def test_a_real_run_waits_for_people_and_is_regraded_by_new_checks(cli, tmp_path, quick_backend_name):
    config = tmp_path / "firegoat-ci.yml"
    config.write_text(LIVE)
    done = firegoat("run", "--sandbox", quick_backend_name, "--json", cwd=tmp_path)
    assert done.returncode == 3, done.stderr
    old = json.loads(done.stdout)
    folder = tmp_path / "firegoat-results" / old["id"]
    one, _ = cli("review --list --json", 0)
    assert "It has: tone" in cli(f"review --rollout {one['rollout']} --check end-goal --result fail", 2)
    cli(f"review --rollout {one['rollout']} --check tone --result PASS", 3)
    assert "+sent msg_42" in cli("review", 3, "")
    summary = (folder / "summary.md").read_text()
    cli("review", 0, "y\n")
    assert (folder / "summary.md").read_text() != summary
    (past,) = History(tmp_path / ".firegoat" / "history").runs()
    assert (past.verdict, past.lanes[0].waiting, past.aside) == ("passed", 0, None)
    before = contents(folder)

    # That host would be mapped by `run --url-map`, which a regrade has no use for.
    config.write_text(LIVE + "      printed: The id was printed.\n    must-reach: [docs.acme.com]\n")
    new = cli(f"regrade {old['id']} --json", 0)
    assert results_of(new) == [{"end-goal": "pass", "tone": "pass", "printed": "pass"}] * 2
    assert new["regraded_from"] == old["id"] != new["id"]
    assert new["lanes"][0]["fingerprint"] != old["lanes"][0]["fingerprint"]
    config.write_text(LIVE.replace("-q msg_", "-q other").replace("polite", "brief"))
    assert results_of(cli(f"regrade {old['id']} --json", 3)) == [{"end-goal": "error", "tone": "pending"}] * 2
    assert contents(folder) == before


def test_regrade_keeps_each_result_of_two_checks_with_one_command(cli, tmp_path, quick_backend_name):
    again = "again: {run: grep -q msg_ out.txt, files: other}"
    (tmp_path / "firegoat-ci.yml").write_text(LIVE.replace("tone: {human: It is polite.}", again))
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "out.txt").write_text("nothing")
    assert firegoat("run", "--sandbox", quick_backend_name, cwd=tmp_path).returncode == 1
    assert results_of(cli("regrade latest --json", 1)) == [{"end-goal": "pass", "again": "fail"}] * 2
    first = min((tmp_path / "firegoat-results").iterdir()).name
    assert "2 rollouts, graded twice: no outcome changed" in cli(f"compare {first} latest", 0)
    assert f"the newest are {cli('regrade latest --json', 1)['id']}" in cli("compare nope", 2)
    assert "is a regrade" in firegoat("run", "--resume", "latest", cwd=tmp_path).stderr

    (tmp_path / "other" / "out.txt").write_text("msg_1")
    assert results_of(cli(f"regrade {first} --json", 3)) == [{"end-goal": "pass", "again": "error"}] * 2
    assert "(check_failed → ungraded)" in cli(f"compare {first} latest", 0)


def test_reviews_of_the_first_format_still_open(tmp_path):
    path = tmp_path / "rollouts" / "r" / "reviews.json"
    path.parent.mkdir(parents=True)
    path.write_text(
        '{"format_version": 1, "reviews": [{"slug": "end-goal", "criterion": "Sent.", "result": "fail", '
        '"reviewer": "sam", "note": "No.", "at": "2027-01-04T12:00:00Z", '
        '"judged": "pass", "judge_reason": "Yes."}]}'
    )
    (review,) = load_reviews(RunFolder(tmp_path), "r")
    assert (review.result, review.judged, review.note, review.judge_reason) == ("fail", "pass", "No.", "Yes.")
