"""Whole runs of the real binaries, through the installed command."""

import itertools
import json

import pytest
from harnesses.scenario import Scenario
from harnesses.vendors import CODEX, list_price
from standins import anthropic, openai
from support import firegoat

PASSING = {
    "claude-code": (
        anthropic.rate_limited(),
        anthropic.OVERLOADED,
        anthropic.CUT_STREAM,
        anthropic.ERROR_EVENT,
    ),
    "codex": (
        openai.Failure(429, "rate_limit_exceeded"),
        openai.Failure(529),
        openai.Cut(),
        openai.Failure(200),
    ),
}
REFUSED = {"claude-code": (anthropic.UNAUTHORIZED,), "codex": (openai.Failure(401, "invalid_api_key"),)}


def test_both_binaries_read_the_docs_ask_and_finish(tmp_path, backend_name):
    with Scenario(tmp_path) as scenario:
        result = firegoat("run", "--sandbox", backend_name, cwd=tmp_path, env=scenario.env)
        assert result.returncode == 0, result.stdout + result.stderr
        scenario.verify(tmp_path / "firegoat-results")
        assert not scenario.servers[next(iter(scenario.servers))].rejected


def test_an_api_that_fails_a_third_of_its_calls_changes_nothing(tmp_path, quick_backend_name):
    def flaky(vendor, script):
        arrivals, failures = itertools.count(), itertools.cycle(PASSING[vendor.harness])
        return lambda body: script(body) if next(arrivals) % 3 else next(failures)

    with Scenario(tmp_path, flaky) as scenario:
        firegoat("run", "--sandbox", quick_backend_name, cwd=tmp_path, env=scenario.env)
        scenario.verify(tmp_path / "firegoat-results")


@pytest.mark.parametrize("failures", [PASSING, REFUSED], ids=["down", "bad key"])
def test_an_api_that_keeps_failing_leaves_rollouts_ungraded(tmp_path, backend_name, failures):
    def fails_after_one_answer(vendor, script):
        failing = itertools.cycle(failures[vendor.harness])
        return vendor.plays(script, lambda body: next(failing))

    with Scenario(tmp_path, fails_after_one_answer) as scenario:
        result = firegoat("run", "--json", "--sandbox", backend_name, cwd=tmp_path, env=scenario.env)
    run = json.loads(result.stdout)
    assert (result.returncode, run["verdict"]) == (3, "insufficient")
    for lane in run["lanes"]:
        assert (lane["graded"], lane["ungraded"]) == (0, 1)
        assert [(one["status"], one["fault"]) for one in lane["rollouts"]] == [("failed", "model")] * 3


def test_any_other_agent_can_use_the_proxy(tmp_path, quick_backend_name):
    (tmp_path / "firegoat-ci.yml").write_text(f"""\
prompts:
  greet:
    prompt: Say hello.
    rollouts: 1
    default-checks: false
    end-goal: {{run: grep -q Hello reply.txt}}
    agent:
      harness: command
      model: {CODEX.model}
      run: |
        curl -fsS "$OPENAI_BASE_URL/chat/completions" -H "Authorization: Bearer $OPENAI_API_KEY" \\
          -o reply.txt \\
          -d '{{"model": "{CODEX.model}", "stream": true, "messages": [{{"role": "user", "content": "Hi"}}]}}'
""")
    with openai.OpenAIServer(lambda body: "Hello") as server:
        result = firegoat("run", "--json", "--sandbox", quick_backend_name, cwd=tmp_path, env=server.env)
    run = json.loads(result.stdout)
    assert run["verdict"] == "passed"
    assert run["cost_usd"] == pytest.approx(list_price(server, CODEX.model), abs=1e-6)
