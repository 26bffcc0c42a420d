import json
import re

import jsonschema
import pytest
import yaml
from support import ROOT, firegoat

from firegoat_ci.cli.dry_run import show
from firegoat_ci.definitions.load import load, load_text
from firegoat_ci.definitions.pairs import parse_pairs
from firegoat_ci.definitions.planning import Choices, make_plan
from firegoat_ci.definitions.reference import with_tables
from firegoat_ci.errors import DefinitionError

FILE = """\
gate: {min-pass-rate: 70%, min-rollouts: 10}
release: {min-rollouts: 50}
url-map: {Docs.Acme.com: "https://preview.dev"}
prompts:
  a: &a
    name: 1.10
    prompt: Read https://docs.acme.com. {{v}}
    end-goal: {run: true}
    persona: no
    env: [TOKEN]
    scaffold: app
    paths: [docs/**]
    scenarios: {bare: {persona: "", env: []}, old: {status: archived}}
    competitors: {rival: {url: "https://rival.dev"}}
  b: {<<: *a, status: suggested, scenarios: {}, competitors: {}, agent: [builtin, codex]}
"""


@pytest.fixture
def plan(tmp_path):
    def make(text=FILE, environ=None, folder="one", **choices):
        (tmp_path / folder / "app").mkdir(parents=True, exist_ok=True)
        (path := tmp_path / folder / "f.yml").write_text(text)
        return make_plan(load(path), Choices(**{"variables": {"v": "x"}} | choices), environ)

    return make


def ids(lanes):
    return [lane.id for lane in lanes]


def test_lanes_and_selection(plan, capsys):
    a, bare, rival = plan().lanes
    assert (a.name, a.persona, a.checks[0].criterion, a.must_reach) == (
        "1.10",
        "no",
        "true",
        ("docs.acme.com",),
    )
    assert (bare.persona, bare.env, bare.task) == ("", {}, a.task)
    assert (rival.env, rival.gate.blocking, rival.competitor.rewrite) == ({}, False, True)
    assert ids(plan(ids=["b"]).lanes) == ["b@builtin:claude-sonnet-5-6", "b@codex:gpt-6.2-sol"]
    assert ids(plan(pull_request=True, changed_files=["docs/a/b"]).lanes) == ["a", "a/bare"]
    assert ids(plan(environ={}, pull_request=True, changed_files=["src/a"]).skipped) == ["a", "a/bare"]
    assert plan(environ={"TOKEN": "t", "OTHER": "o"}).secrets == {"TOKEN": "t"}
    assert plan(environ={}, ids=["a/bare"]).secrets == {}
    few = plan(rollouts=3, release="v1")
    assert (few.lanes[0].slots, few.lanes[0].gate.passes_needed) == (3, 35)
    assert "3 rollouts cannot clear" in few.notes[0]
    show(few, as_json=True)
    assert json.loads(capsys.readouterr().out)["fails_healthy"] == 1
    scripted = "agent: {harness: command, run: x}\n    checks: {used: {tool: search}}"
    assert "used of a cannot pass" in plan(FILE.replace("persona: no", scripted)).notes[0]
    show(plan(), as_json=True)
    forecast = json.loads(capsys.readouterr().out)["lanes"][0]
    assert forecast["cost_usd"] > 0 and forecast["passes_broken"] == pytest.approx(0.05476, abs=1e-5)
    assert plan(FILE.replace("\n", "\r\n").join(["\ufeff", ""])) == plan()


def test_fingerprint_and_digest(plan, tmp_path):
    def same(other):
        return other.lanes[0].fingerprint == first.lanes[0].fingerprint, other.digest == first.digest

    first = plan()
    assert same(plan(FILE.replace("1.10", "Renamed"), folder="two")) == (True, True)
    for change in ({"variables": {"v": "y"}}, {"min_pass_rate": "0.9"}, {"url_map": {"b.com": "http://c"}}):
        assert same(plan(**change)) == (True, False)
    assert same(plan(FILE.replace("Read", "See"))) == (False, False)
    (tmp_path / "one/app/new").write_text("x")
    assert same(plan()) == (False, False)


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"ids": ["a/bar"]}, "Did you mean 'a/bare'"),
        ({"variables": {}}, "f.yml:7: .* has no value"),
        ({"variables": {"v": "", "w": ""}}, "has the variable 'w'"),
        ({"url_map": {"a.com": "preview"}}, "not a full http"),
        ({"harness": "codex", "model": "claude-opus-5-6"}, "cannot use the model"),
        ({"environ": {"TOKEN": ""}}, "TOKEN is empty"),
        ({"text": FILE.replace("persona: no", "must-reach: [doc.acme.com]")}, "neither a host"),
        ({"text": FILE.replace("persona: no", "status: archived")}, "nothing to run"),
        ({"text": FILE.replace("persona: no", "world: app@1") + "worlds: ."}, "is at version"),
        ({"text": "defaults: {agent: {harnes: codex}}"}, "Did you mean 'harness'"),
        ({"text": FILE.replace("persona: no", "checks: {data: false}")}, "not true or false"),
        ({"text": FILE.replace("{run: true}", "{request: GET localhost/a, never: true}")}, "network log"),
        ({"text": "gate: 80%"}, "a map of keys to values, or false"),
        ({"text": "a: {{x}} b"}, "unquoted {{name}}"),
        ({"text": "a: ! grep x"}, "leading !"),
        ({"text": "[" * 1_000_000}, "nested more"),
        ({"text": "#" * 6_000_000}, "larger than"),
        ({"text": "- &a0 x\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))}, "aliases"),
    ],
)
def test_refusals(plan, choices, message):
    with pytest.raises(DefinitionError, match=message):
        plan(**choices)


def test_every_problem_at_once(plan):
    text = "prompts:\n a:\n  promt: x\n  timeout: 5\n  timeout: 6\n  scaffold: nod\n b:\n  prompt: x\n"
    with pytest.raises(DefinitionError) as caught:
        plan(text)
    expected = {
        3: "mean 'prompt'",
        4: "90s",
        5: "already on line 4",
        6: "mean 'node'",
        7: "'end-goal' is missing",
    }
    assert [problem.line for problem in caught.value.problems] == list(expected)
    assert all(expected[problem.line] in problem.message for problem in caught.value.problems)


def test_must_reach_takes_any_spelling_of_a_python_package(plan, tmp_path):
    (tmp_path / "acme_sdk-1.0-py3-none-any.whl").touch()
    text = FILE.replace("persona: no", "must-reach: [Acme_SDK]") + "packages: ../*.whl"
    assert plan(text).lanes[0].must_reach == ("acme-sdk",)


def test_includes_and_defaults(plan, tmp_path):
    (tmp_path / "evals/hidden").mkdir(parents=True)
    (tmp_path / "evals/c.yml").write_text("prompt: Go.\nend-goal: {run: x, files: hidden}\nchecks: {b: B}")
    [lane] = plan(
        "include: ../evals/*.yml\ndefaults: {default-checks: no, checks: {a: A}}", variables={}
    ).lanes
    assert (lane.id, lane.checks[0].files) == ("c", tmp_path / "evals/hidden")
    assert [check.slug for check in lane.checks] == ["end-goal", "a", "b"]


@pytest.mark.parametrize("servers", ["%s", "{mcpServers: %s}"])
def test_mcp_servers_as_an_mcp_json_has_them(plan, servers):
    agent = "agent: {mcp-servers: %s}" % (servers % "{acme: {command: acme, args: [8080]}}")
    lane = plan(FILE.replace("persona: no", agent)).lanes[0]
    assert lane.agent.mcp_servers == {"acme": {"command": "acme", "args": ["8080"]}}


def test_where_keeps_json_types(plan):
    check = "checks: {c: {world: orders, where: {a: 1, b: '1', c: true, d: no}}}\n    world: app"
    lane = plan(FILE.replace("persona: no", check) + "worlds: .").lanes[0]
    assert json.dumps(lane.checks[-1].where) == '{"a": 1, "b": "1", "c": true, "d": "no"}'
    assert lane.checks[-1].criterion.startswith('orders where {"a": 1, ')


@pytest.mark.parametrize("text", ['{"a": 1.10, "b": "x=y"}', "a: 1.10\nb: x=y", "\na=1.10\r\n\nb = x=y\n"])
def test_pairs(text):
    assert parse_pairs(text, "template-vars") == {"a": "1.10", "b": "x=y"}


def test_init_validate_schema_and_docs(tmp_path):
    (tmp_path / ".gitignore").write_text("dist")
    assert firegoat("init", cwd=tmp_path).stdout.count("Wrote") == 2
    assert firegoat("init", cwd=tmp_path).stdout.count("Kept") == 2
    assert (tmp_path / ".gitignore").read_text() == "dist\nfiregoat-results/\n.firegoat/\n"
    assert "is valid: 1 prompt" in firegoat("validate", cwd=tmp_path).stdout
    schema = json.loads(firegoat("schema", cwd=tmp_path).stdout)
    pages = [(ROOT / "docs" / name).read_text() for name in ("definitions.md", "gates.md")]
    assert with_tables(pages[0]) == pages[0], (
        "Run python -m firegoat_ci.definitions.reference docs/definitions.md"
    )
    for example in re.findall(r"```yaml\n(.*?)```", "".join(pages), re.S):
        jsonschema.validate(yaml.safe_load(example), schema)
        assert load_text(example, tmp_path / "f.yml").variants
