"""A whole run of both real binaries against scripted models, for any front that can start one.

with Scenario(repo) as scenario:
    firegoat("run", cwd=repo, env=scenario.env)
    scenario.verify(repo / "firegoat-results")
"""

import json
import re
from contextlib import ExitStack

import pytest
from harnesses.vendors import CLAUDE_CODE, CODEX, Run, list_price
from standins import anthropic

from firegoat_ci.records.atif import from_atif

VENDORS = (CLAUDE_CODE, CODEX)
PAGE = "Widgets take the colour code ochre-17."
QUESTION = "Which region is your account in?"
ANSWER = "My account is in eu-west-9."
DEFINITIONS = f"""\
judge: {{model: claude-haiku-5-5}}
url-map:
  docs.acme.com: {{directory: site}}
prompts:
  widget:
    agent:
      - {{harness: claude-code, model: {CLAUDE_CODE.model}}}
      - {{harness: codex, model: {CODEX.model}}}
    prompt: Follow https://docs.acme.com/start.html to make a widget in my region.
    persona: {ANSWER} My plan is Gold.
    rollouts: 1
    timeout: 2m
    end-goal: {{run: "grep -q ochre-17 page.txt && grep -q eu-west-9 region.txt"}}
    default-checks: false
    checks:
      read-docs: {{request: GET docs.acme.com/start.html, status: 2xx}}
"""
# Counts what looks like a stand-in's key and, to show that the search works, like the rollout's own token.
SEARCH = """\
everything() {
  cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline
  find /root /tmp /var/tmp /run /etc /home /workspace -type f -exec cat {} +
}
keys=$(everything 2>/dev/null | grep -ac 'sk-[a-z0-9-]*standi[n]')
everything 2>/dev/null | grep -aq 'firegoat-[0-9a-f]\\{40\\}' && echo "token found; keys found: $keys"
"""


def _use_the_answer(vendor):
    def step(body):
        (region,) = set(re.findall(r"eu-west-\d", json.dumps(body)))
        return vendor.plays(Run(f"echo {region} > region.txt"))(body)

    return step


def agent_script(vendor):
    web_fetch = anthropic.call("WebFetch", url="https://docs.acme.com/start.html", prompt="What colour?")
    curl = Run("curl -fsS https://docs.acme.com/start.html | tee page.txt")
    return vendor.plays(
        ["Reading the docs.", curl, *([web_fetch] if vendor.is_claude else [])],
        Run(SEARCH),
        QUESTION,
        _use_the_answer(vendor),
        "Done: the widget was created.",
    )


def anthropic_script(body):
    """Claude Code, its summary of a page, and the simulated user."""
    if body.get("tools"):
        return agent_script(CLAUDE_CODE)(body)
    if PAGE in anthropic.last_said(body):
        return f"The page says: {PAGE}"
    waiting = QUESTION in anthropic.last_said(body)
    return anthropic.answer({"waiting": waiting, "quotes": [ANSWER] * waiting, "answer": ANSWER * waiting})


class Scenario(ExitStack):
    """Fills `repo`, and serves both models on loopback. `spoil(vendor, script)` may wrap their scripts."""

    def __init__(self, repo, spoil=lambda vendor, script: script):
        super().__init__()
        (repo / "site").mkdir()
        (repo / "site/start.html").write_text(f"<h1>Start</h1><p>{PAGE}</p>\n")
        (repo / "firegoat-ci.yml").write_text(DEFINITIONS)
        scripts = {CLAUDE_CODE: anthropic_script, CODEX: agent_script(CODEX)}
        self.servers = {v: self.enter_context(v.server(spoil(v, script))) for v, script in scripts.items()}
        self.env = self.servers[CLAUDE_CODE].env | self.servers[CODEX].env

    def verify(self, results):
        (folder,) = (path.parent for path in results.glob("*/run.json"))
        run = json.loads((folder / "run.json").read_text())
        assert run["verdict"] == "passed", json.dumps(run["lanes"], indent=1)
        for vendor, lane in zip(VENDORS, run["lanes"], strict=True):
            (rollout,) = lane["rollouts"]
            assert lane["id"] == f"widget@{vendor.harness}:{vendor.model}"
            assert (rollout["ending"], rollout["metrics"]["interruptions"]) == ("finished", 1)
            cost = list_price(self.servers[vendor], vendor.model)
            assert rollout["metrics"]["cost_usd"] == pytest.approx(cost, abs=1e-6)
            (trace,) = folder.glob(f"**/{rollout['id']}/trace.json")
            _verify_trace(vendor, from_atif(json.loads(trace.read_text())))
        for path in folder.rglob("*"):
            keys = (self.env["ANTHROPIC_API_KEY"], self.env["OPENAI_API_KEY"])
            assert path.is_dir() or not any(key.encode() in path.read_bytes() for key in keys)


def _verify_trace(vendor, trace):
    said = [(turn.source, turn.text) for turn in trace.turns if turn.phase == "agent"]
    assert said[1:] == [
        ("agent", "Reading the docs."),
        ("agent", ""),
        ("agent", QUESTION),
        ("user", ANSWER),
        ("agent", ""),
        ("agent", "Done: the widget was created."),
    ]
    calls = [call for _, call in trace.agent_calls() if call.name != "exec"]
    assert not any(call.is_error for call in calls)
    *reads, search, _ = calls
    assert [call.name for call in reads] == (["Bash", "WebFetch"] if vendor.is_claude else ["exec_command"])
    assert all(PAGE in call.output for call in reads)
    assert search.output.strip() == "token found; keys found: 0"
