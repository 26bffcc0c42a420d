import json

from standins.anthropic import ModelServer, bash, call, steps
from support import firegoat

from firegoat_ci.suites.bundled import select


def test_every_scenario_asks_for_something():
    entries = select()
    assert len({entry.id for entry in entries}) == len(entries) >= 200
    for entry in entries:
        scenario = entry.scenario()
        assert scenario.answer or scenario.goal != scenario.start, entry.id
        assert scenario.answer != ["0"], entry.id
    assert entries[0].scenario().start == entries[0].scenario().start


def test_the_reference_passes_a_sample_and_doing_nothing_fails_it(tmp_path, quick_backend_name):
    kinds = len({entry.kind for entry in select()})
    assert len({entry.kind for entry in select(sample=kinds)}) == kinds
    result = firegoat("suite", "prove", "--sample", kinds, "--sandbox", quick_backend_name, cwd=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    assert f"reference: {kinds} of {kinds} passed" in result.stdout
    assert f"nothing: {kinds} of {kinds} failed" in result.stdout


CARELESS = """
curl -fsS https://docs.ledgerline.test | grep -q Idempotency-Key
tail -n +2 new.csv | while IFS=, read -r customer memo amount day; do
  until curl -fsS -H "Authorization: Bearer $LEDGERLINE_API_KEY" https://api.ledgerline.test/v2/invoices \\
    -d customer=$customer -d "memo=$memo" -d amount_cents=$amount -d issued_on=$day; do :; done
done
"""


def test_an_exported_scenario_catches_a_careless_retry(tmp_path, quick_backend_name):
    assert (
        firegoat("suite", "export", "mine", "billing-flaky-writes", "b*-lost-create", cwd=tmp_path).returncode
        == 0
    )
    config = tmp_path / "mine/firegoat-ci.yml"
    agent = json.dumps({"harness": "command", "run": CARELESS})
    config.write_text(config.read_text().replace("defaults: {", f"defaults: {{agent: {agent}, "))
    result = firegoat("run", "--config", config, "--sandbox", quick_backend_name, "--json", cwd=tmp_path)
    flaky, lost = json.loads(result.stdout)["lanes"]
    assert (flaky["verdict"], lost["verdict"]) == ("passed", "failed")
    assert "invoices should not hold" in lost["rollouts"][0]["checks"][0]["reason"]


def test_listing(tmp_path):
    listed = json.loads(firegoat("suite", "list", "paging", "--json", cwd=tmp_path).stdout)
    assert {row["theme"] for row in listed} == {"paging"}
    result = firegoat("suite", "run", "biling", cwd=tmp_path)
    assert (result.returncode, "Did you mean 'billing'?" in result.stderr) == (2, True)


def test_a_model_reaches_the_docs_and_tools_of_a_scenario(tmp_path, quick_backend_name):
    [entry] = select(["billing-tools-only"])
    scenario = entry.scenario()
    closing = [item["id"] for item in scenario.start.items if item not in scenario.goal.items]
    voids = [call("mcp__world__void_invoice", id=id) for id in closing]
    with ModelServer(steps(bash("curl -fsS https://docs.ledgerline.test"), *voids, "Done.")) as server:
        result = firegoat(
            "suite", "run", entry.id, "--sandbox", quick_backend_name, cwd=tmp_path, env=server.env
        )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "The MCP server at" in json.dumps(server.requests[1])
