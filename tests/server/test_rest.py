import json
import os
import subprocess

import pytest
from projects import until
from server.servers import EVALS, scripted

JUDGED = {"title": "Send a message", "text": "Send a message.", "endGoal": "A message was sent."}


def test_with_only_curl(server, api, preview):
    def curl(url, body=None):
        data = [] if body is None else ["-d", json.dumps(body)]
        command = ["curl", "-sSf", "--noproxy", "*", "-H", f"Authorization: Bearer {api.key}", *data, url]
        return subprocess.check_output(command, text=True)

    body = scripted("curl -sf https://docs.acme.com/start > page", "grep preview page", status="archived")
    body["text"] = "Read https://docs.acme.com/{{page}}."
    prompt = json.loads(curl(f"{server.url}/api/v1/prompts", body))
    assert (prompt["templateVars"], prompt["runs"]) == (["page"], [])
    request = {"urlMap": {"docs.acme.com": preview.target}, "templateArgs": {"page": "start"}}
    started = json.loads(curl(f"{server.url}/api/v1/prompts/{prompt['id']}/run", request))
    assert set(started) == {"runId", "statusUrl", "runUrl"}
    run = until(lambda: (now := json.loads(curl(started["statusUrl"])))["finishedAt"] and now)
    assert (run["status"], run["outcome"], run["failureReason"]) == ("completed", "succeeded", None)
    report = json.loads(curl(f"{server.url}/api/v1/reports/{run['reportSlug']}"))
    assert [(check["slug"], check["result"]) for check in report["dimensions"]] == [("end-goal", "pass")]
    assert report["reached"] == ["docs.acme.com"] and report["metrics"]["timeS"] > 0
    assert report["timeline"][0]["text"] == "Read https://docs.acme.com/start."
    assert "Succeeded" in curl(started["runUrl"])


def test_a_judged_family_gives_benchmarks_insights_and_costs(api):
    family = {
        "scenarios": [{"title": "No help", "loginHints": ""}],
        "runsPerEval": 2,
        "loginHints": "Free plan.",
    }
    family["scenarios"][0]["checks"] = {}
    family |= {"checks": {"own": {"run": "false"}}, "competitors": [{"url": "https://rival.dev"}]}
    prompt = api.create(JUDGED | family)
    path = f"/prompts/{prompt['id']}"
    assert [api.ended(run)["outcome"] for run in prompt["runs"]] == ["check_failed"] * 2 + ["succeeded"] * 4
    scenario, rival = api.ok("GET", f"{path}/sub-prompts")
    assert (scenario["text"], scenario["loginHints"], rival["kind"]) == (JUDGED["text"], "", "competitor")
    theirs = api.ok("GET", "/runs", promptId=rival["id"], limit=1)[0]
    assert api.ok("GET", f"/runs/{theirs['id']}/trace")["turns"][0]["text"] == "Send a message with Rival."

    marks = {each["promptId"]: each for each in api.ok("GET", f"{path}/benchmarks")}
    assert [
        [marks[each["id"]][name] for name in ("graded", "passRate", "endGoalRate")]
        for each in (prompt, scenario, rival)
    ] == [[2, 0, 1], [2, 1, 1], [2, 1, 1]]
    assert marks[rival["id"]]["comparison"].startswith("By the end goal alone (`endGoalRate`): No difference")
    (card,) = api.ok("GET", "/insights", promptId=prompt["id"])
    assert card["runs"] == 4
    assert api.ok("PATCH", f"/insights/{card['id']}", {"comment": "On it."})["comments"][0]["by"] == "Tester"
    assert api.ok("GET", "/organization")["spentTodayUsd"] > 0

    assert "locked" in api.refusal(409, "PATCH", path, {"text": "Another task."})
    changed = api.ok("PATCH", path, {"title": "Send", "endGoal": "It was sent.", "text": JUDGED["text"]})
    assert (changed["title"], changed["endGoal"], changed["runsPerEval"]) == ("Send", "It was sent.", 2)
    assert api.ok("PATCH", f"/competitors/{rival['id']}")["status"] == "archived"
    assert len(api.ok("GET", f"{path}/benchmarks")) == 3
    api.refusal(404, "PATCH", f"/competitors/{prompt['id']}")


def test_secrets_are_write_only_encrypted_and_redacted(server, api):
    own, shared, key = "own-canary-7f3a9c1e", "shared-canary-20b8d4", "product-canary-key-99"
    credential = api.ok("POST", "/credentials", {"name": "acme", "value": shared})
    box = api.ok("POST", "/sandboxes", {"name": "app", "files": {"src/hello.txt": "hello"}})
    env = {"OWN": own, "SHARED": {"credential": "acme"}, "ANTHROPIC_API_KEY": key}
    script = "env; echo $OWN | base64; echo $SHARED > leak"
    goal = 'test ${#OWN} = 19 -a ${#SHARED} = 20 -a -z "$BYPASS$EVALS_API_KEY" && grep hello src/hello.txt'
    prompt = api.create(scripted(script, goal, env=env, scaffold=box["id"]))
    run = api.ended(prompt["runs"][0])
    assert run["outcome"] == "succeeded" and prompt["env"] == list(env)
    paths = ("/prompts", "/credentials", "/runs", f"/runs/{run['id']}/trace", f"/reports/{run['reportSlug']}")
    said = "".join(api.get(path).text for path in paths)
    assert "OWN=[secret:OWN]" in said and "SHARED=[secret:SHARED]" in said
    assert api.get(f"{server.url}/report.html", params={"id": run["evalId"]}).is_success
    stored = server.stored_bytes(run["evalId"])
    for secret in (own, shared, key, api.key, server.api.key, server.env["ANTHROPIC_API_KEY"]):
        assert secret not in said and secret.encode() not in stored

    path = f"/prompts/{prompt['id']}"
    assert api.ok("PATCH", path, {"env": {"OWN": None, "NEW": "x"}})["env"] == [*list(env)[1:], "NEW"]
    api.ok("PATCH", f"/credentials/{credential['id']}/remove")
    assert "no credential 'acme'" in api.refusal(400, "POST", f"{path}/run")
    assert api.ok("PATCH", path, {"env": {}})["env"] == []
    if server.options[1] == "bubblewrap":
        assert "no image" in api.refusal(400, "POST", "/sandboxes", {"name": "box", "image": "python"})
    api.ok("PATCH", f"/sandboxes/{box['id']}/remove")
    assert "registered sandbox" in api.refusal(400, "POST", f"{path}/run")


def test_the_files_prompts_are_served_and_keep_their_headers(server, api, preview):
    first = server.api
    assert first.ok("GET", "/prompts/docs")["source"] == "file"
    assert [each["id"] for each in first.ok("GET", "/prompts/docs/sub-prompts")] == ["docs:bare"]
    assert "Edit it there" in first.refusal(409, "PATCH", "/prompts/docs", {"title": "x"})
    first.refusal(409, "POST", "/prompts", {"parentPromptId": "docs"})
    assert api.ok("GET", "/prompts") == []
    api.refusal(404, "POST", "/prompts/docs/run")

    for url_map, has_header in (({"DOCS.acme.com.": f"{preview.target}/theirs"}, False), ({}, True)):
        preview.headers.clear()
        run = first.ended(first.ok("POST", "/prompts/docs:bare/run", {"urlMap": url_map}))
        assert "app.acme.com had no preview, so production was tested" in run["report"]["warnings"][0]
        assert {"bypass-canary" in headers for headers in preview.headers} == {has_header}
    # One rollout of two is no verdict, and the one against the caller's preview does not count.
    assert [(mark["passed"], mark["graded"]) for mark in first.ok("GET", "/benchmarks")] == [(1, 1)]
    verdicts = {
        json.loads(path.read_text())["verdict"] for path in server.data.glob("orgs/1/results/*/run.json")
    }
    assert verdicts == {"insufficient"}

    file = server.folder / "firegoat-ci.yml"
    file.write_text(file.read_text().replace("Do the task.", "Do the new task."))
    assert first.ok("GET", "/prompts/docs")["text"] == "Do the new task."


def test_a_lone_failure_counts_in_the_benchmarks_and_each_agent_has_its_own(api):
    prompt = api.create(scripted(goal="test -e yes", setupCommand="touch {{name}}", runsPerEval=2))
    path, other = f"/prompts/{prompt['id']}", {"harness": "command", "model": "claude-haiku-5-5"}
    for name, agent in (("yes", None), ("no", None), ("yes", other)):
        api.ended(api.ok("POST", f"{path}/run", {"templateArgs": {"name": name}, "harnessModel": agent}))
    marks = {mark["model"]: (mark["passed"], mark["graded"]) for mark in api.ok("GET", f"{path}/benchmarks")}
    assert marks == {None: (1, 2), other["model"]: (1, 1)}


def test_a_scenarios_report_locks_the_text_that_it_inherits(api):
    parent = api.create(scripted(status="archived"))["id"]
    api.ended(api.ok("POST", f"/prompts/{api.create({'parentPromptId': parent})['id']}/run"))
    assert "locked" in api.refusal(409, "PATCH", f"/prompts/{parent}", {"text": "Another task."})


def test_a_failed_set_up_is_ungraded_and_each_retry_is_a_run(api):
    runs = [api.ended(api.create(scripted(setupCommand="echo no such package; exit 3"))["runs"][0])]
    while runs[-1]["retriedAs"]:
        runs.append(api.ended(runs[-1]["retriedAs"]))
    assert [(run["status"], run["report"]) for run in runs] == [("failed", None)] * 3
    assert "no such package" in api.get(f"/runs/{runs[0]['id']}/trace").text
    page = api.ok("GET", "/runs", limit=2)
    assert [run["id"] for run in page + api.ok("GET", "/runs", before=page[-1]["id"])][::-1] == [
        run["id"] for run in runs
    ]


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"text": None}, "text: This is required."),
        ({"titel": "x"}, "titel: Unknown field."),
        ({"scaffold": "/etc"}, "scaffold: '/etc' is not"),
        ({"scaffold": "../scaffolds/node"}, "scaffold:"),
        ({"checks": {"a": {"run": "true", "files": "/etc"}}}, "checks.a.files: Unknown field."),
        ({"checks": {"a": {"run": "true", "env": ["HOME"]}}}, "checks.a.env: Unknown field."),
        ({"checks": {"a": {"request": "FETCH a b"}}}, "checks.a: 'FETCH a b' is not `METHOD host/path`"),
        ({"checks": {"a b": "Fine."}}, "checks.a b: 'a b' cannot be an id."),
        ({"env": ["HOME"]}, "env:"),
        ({"env": {"A": " "}}, "env.A: This is blank"),
        ({"env": [{"key": "A", "value": "x"}, {"name": "A", "value": "y"}]}, "env: Two entries"),
        ({"env": [{"value": "x"}]}, "env: Each entry needs a `name`."),
        ({"env": {"A": {"env": "HOME"}}}, "env.A.env: Unknown field."),
        ({"harnessModel": {"harness": "builtin", "skills": ["/etc"]}}, "harnessModel.skills: Unknown field."),
        (
            {"harnessModel": {"harness": "codex", "model": "claude-sonnet-5-6"}},
            "harnessModel: The harness codex",
        ),
        ({"image": {"dockerfile": "/x"}, "world": "w"}, "image: Unknown field. world: Unknown field."),
        ({"templateVars": {"nope": "x"}}, "has {{nope}}"),
        ({"scenarios": [{"text": "Use {{x}}."}]}, "text: A scenario's own text may hold no variables."),
        ({"competitors": [{"name": "r", "url": "rival"}]}, "url: This is not a full http(s) URL"),
    ],
)
def test_a_bad_prompt_is_refused_whole(paused, fields, said):
    with paused.new_org() as api:
        error = api.refusal(400, "POST", "/prompts", scripted() | fields)
        assert said in error and "prompts." not in error
        assert api.ok("GET", "/prompts") == api.ok("GET", "/runs") == []


def test_the_natural_shapes_of_a_field_work(paused):
    api = paused.new_org()
    api.ok("POST", "/credentials", {"key": "acme", "value": "x"})
    box = api.ok("POST", "/sandboxes/", {"name": "Our app", "scaffold": "node", "files": {"a.txt": ""}})
    assert sorted(box["files"]) == ["a.txt", "index.js", "package.json"]
    assert api.ok("POST", "/feedback", {"text": "Hi"})["message"] == "Hi"
    natural = {
        "text": "Test {{pr}} of {{sdk}}.",
        "end_goal": "It works.",
        "checks": [
            "Tidy.",
            {"slug": "sent", "description": "Sent."},
            {"name": "Is OK", "request": "GET a.dev/", "status": 200},
        ],
        "templateVars": [{"name": "pr"}, {"name": "sdk", "default": "acme"}],
        "env": [{"key": "PORT", "value": 3000}, {"name": "TOKEN", "credential": "acme"}],
        "loginHints": {"plan": "free", "team": 42},
        "frequency": "BIWEEKLY",
        "status": "Active",
        "scaffold": "Our app",
    }
    path = f"/prompts/{api.create(natural)['id']}"
    prompt = api.ok("GET", path)
    assert (
        list(prompt["checks"]) == ["check-1", "sent", "is-ok"]
        and prompt["checks"]["sent"]["judge"] == "Sent."
    )
    assert (prompt["templateVars"], prompt["templateDefaults"]) == (["pr", "sdk"], {"sdk": "acme"})
    assert (prompt["env"], prompt["loginHints"]) == (["PORT", "TOKEN"], "plan: free\nteam: 42")
    assert (prompt["frequency"], prompt["status"]) == ("bi-weekly", "active")
    assert api.ok("POST", f"{path}/run", {"templateArgs": {"pr": 42}})["runId"]

    # Read, changed and sent back whole, it keeps its secrets and defaults, and a scenario goes on inheriting.
    api.create({"parentPromptId": prompt["id"]})
    (scenario,) = api.ok("GET", "/prompts", parentPromptId=prompt["id"])
    for each in (prompt, scenario):
        changed = each | {"title": "Renamed"}
        assert api.ok("PATCH", f"/prompts/{each['id']}", changed) == changed
    api.ok("PATCH", path, {"loginHints": ["a", "b"]})
    for archived, status in ((True, "archived"), (False, "active")):
        now = api.ok("PATCH", f"/competitors/{scenario['id']}", {"archived": archived})
        assert (now["status"], now["loginHints"]) == (status, "a\nb")


def test_a_strangers_page_never_opens_in_an_unconfined_browser(paused):
    goal = {"browser": "It greets.", "url": "http://localhost:3000"}
    refused = paused.new_org().create(scripted(endGoal=goal))["notStartedBecause"]
    assert ("root" in (refused or "")) == (os.geteuid() == 0)


def test_limits_of_a_request(paused):
    """Nothing runs here, so no address is ever looked up or dialled."""
    api = paused.new_org()
    prompt = api.create(JUDGED | {"text": "Install {{package}}."})
    assert "{{package}} has no value. Give it in `templateArgs`." in prompt["notStartedBecause"]
    path, given = f"/prompts/{prompt['id']}", {"templateArgs": {"package": "x" * 2000}}
    hosts = {f"h{n}.acme.com": "https://preview.example" for n in range(101)}
    private = (
        "127.0.0.1",
        "localhost",
        "a.localhost.",
        "127.1",
        "0x7f000001",
        "[::ffff:127.0.0.1]",
        "0.0.0.0",
    )
    for bad in (
        {"templateArgs": {}},
        {"templateArgs": {"package": "x" * 2001}},
        {"templateArgs": {"package": "x", "other": "y"}},
        {"urlMap": hosts},
        {"urlMap": {"https://docs.acme.com": "https://preview.example"}},
        {"urlMap": {"docs.acme.com": "file:///etc"}},
        {"urlMap": {"docs.acme.com": {"directory": "/etc"}}},
        *({"urlMap": {"docs.acme.com": f"http://{host}"}} for host in (*private, "preview.example:8080")),
        {"harnessModel": {"harness": "claude-code", "model": "gpt-6.2-sol"}},
        {"harnessModel": {"harness": "builtin", "model": "claude-unheard-of"}},
        {"harnessModel": {"harness": "command"}},
    ):
        api.refusal(400, "POST", f"{path}/run", given | bad)
    hosts.popitem()
    run = api.ok("POST", f"{path}/run", given | {"urlMap": hosts})
    cancelled = api.ok("POST", f"/runs/{run['runId']}/cancel")
    assert cancelled["status"] == "failed" and "cancelled" in cancelled["failureReason"]
    api.refusal(409, "POST", f"/runs/{run['runId']}/cancel")

    for body in (b"{", b"[]", b'{"title": "\\ud800"}', b"[" * 100_000, b"\xff"):
        assert api.patch(path, content=body).json()["code"] == "BAD_REQUEST"
    assert api.patch(path, content=b'\xef\xbb\xbf{"title": "Saved"}\r\n').json()["title"] == "Saved"
    assert api.patch(path, content=iter([b" " * (1 << 20)] * 3)).status_code == 413
    for sandbox in ({"files": {"../x": ""}}, {"files": {"/x": ""}}, {"files": {"a": "", "a/b": ""}}):
        api.refusal(400, "POST", "/sandboxes", {"name": "box", **sandbox})
    for image in ("firegoat-base", "python:5000/private"):
        assert "--allow-image" in api.refusal(400, "POST", "/sandboxes", {"name": "box", "image": image})
    assert api.ok("POST", "/sandboxes", {"name": "box", "image": "python:3.13"})["image"] == "python:3.13"

    api.ok("PATCH", path, {"runsPerEval": 100})
    assert [len(api.ok("POST", f"{path}/eval", given)) for _ in range(10)] == [100] * 10
    assert "At most 1,000" in api.refusal(429, "POST", f"{path}/run", given)


def test_the_harness_comes_from_the_request_prompt_parent_organisation_then_default(paused):
    api = paused.new_org()
    parent = api.create(JUDGED)["id"]
    scenario = api.create({"parentPromptId": parent})["id"]

    def used(**request):
        return api.ok("GET", api.ok("POST", f"/prompts/{scenario}/run", request)["statusUrl"])["harness"]

    assert used() == "builtin"
    layers = {"/organization": "codex", f"/prompts/{parent}": "claude-code", f"/prompts/{scenario}": "codex"}
    for path, harness in layers.items():
        api.ok("PATCH", path, {"harnessModel": {"harness": harness}})
        assert used() == harness
    assert used(harnessModel={"harness": "builtin", "model": "claude-haiku-5-5"}) == "builtin"


def test_the_evals_command(server, api, preview, tmp_path):
    def evals(*args, code=0, **env):
        env = {**os.environ, "EVALS_API_KEY": api.key, "EVALS_BASE_URL": f"{server.url}/api/v1/", **env}
        done = subprocess.run([EVALS, *args], env=env, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return json.loads(done.stdout) if "--json" in args else done.stdout + done.stderr

    (file := tmp_path / "prompt.json").write_text(json.dumps(scripted("echo $TOKEN", "false")), "utf-8-sig")
    options = ("--file", file, "--title", "By hand", "--runs-per-eval", "1", "--env", "TOKEN", "--json")
    prompt = evals("prompts", "create", *options, TOKEN="token-canary")
    assert "By hand" in evals("prompts", "list")
    run = evals("runs", "request", "--prompt-id", prompt["id"], "--wait", "--json", code=1)
    assert "end-goal  fail" in evals("runs", "get", run["id"])
    assert "goal_not_met" in evals("runs", "list", "--prompt-id", prompt["id"])
    assert "[secret:TOKEN]" in evals("runs", "get-trace", "--run-id", run["id"])
    idle = api.create(scripted(text="Read https://docs.acme.com.", status="archived"))["id"]
    request = ("--prompt-id", idle, "--url-map", f"docs.acme.com={preview.target}", "--wait")
    assert "never reached docs.acme.com" in evals("runs", "request", *request, code=3)
    assert "Preview not reached" in api.get(f"{server.url}/runs.html").text
    assert evals("runs", "get", "nope", code=2) == "There is no run 'nope'.\n"
    assert "Set EVALS_API_KEY" in evals("runs", "list", code=2, EVALS_API_KEY="")
