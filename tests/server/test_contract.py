"""FIREGOAT_API_EXAMPLES=200 makes the Schemathesis run a long one."""

import os
import re
import subprocess
from pathlib import Path

import httpx
from server.servers import scripted
from support import FIREGOAT


def test_no_key_gives_401_and_another_organisations_id_404(server, api):
    document = httpx.get(f"{server.url}/api/openapi", trust_env=False).json()
    assert document["openapi"].startswith("3.1") and document["security"] == [{"bearerAuth": []}]
    assert {"Prompt", "Run", "RunRequest"} <= document["components"]["schemas"].keys()
    prompt = api.create(scripted(checks={"nice": {"human": "It reads well."}}))
    run = api.ended(prompt["runs"][0])
    ids = {
        "prompts": prompt["id"],
        "runs": run["id"],
        "reports": run["reportSlug"],
        "competitors": api.create({"parentPromptId": prompt["id"], "status": "archived"})["id"],
        "credentials": api.ok("POST", "/credentials", {"name": "a", "value": "b"})["id"],
        "sandboxes": api.ok("POST", "/sandboxes", {"name": "a", "files": {"a": ""}})["id"],
        "insights": api.ok("POST", "/insights", {"title": "Ours"})["id"],
    }
    api.ok("POST", "/feedback", {"message": "Ours"})
    bodies = {
        "add_competitor": {"name": "r", "url": "https://rival.dev", "text": "Do it."},
        "review_run": {"slug": "nice", "result": "pass"},
    }
    other = server.new_org()
    for template, operations in document["paths"].items():
        url = server.url + re.sub(r"\{\w+\}", ids.get(template.split("/")[3], ""), template)
        for method, operation in operations.items():
            body = bodies.get(operation["operationId"])
            for header in ("", "Bearer wrong", f"Basic {api.key}"):
                refused = other.request(method, url, headers={"Authorization": header})
                assert (refused.status_code, refused.json()["code"]) == (401, "UNAUTHORIZED")
            if "{" in template:
                other.refusal(404, method, url, body)
                assert api.request(method, url, json=body).status_code in (200, 201, 409)
            elif method == "get" and not template.endswith("organization"):
                assert other.ok(method, url) == []
            if any(each["name"] == "promptId" for each in operation.get("parameters", ())):
                other.refusal(404, method, f"{url}?promptId={prompt['id']}")
    other.refusal(404, "POST", "/prompts", {"parentPromptId": prompt["id"]})
    assert other.post(f"{server.url}/api/mcp", headers={"Authorization": ""}).status_code == 401
    for page, name in (("run", run["id"]), ("prompt", prompt["id"]), ("report", run["evalId"])):
        url = f"{server.url}/{page}.html?id={name}"
        assert (other.get(url).status_code, api.get(url).status_code) == (404, 200)
        assert other.get(url, headers={"Authorization": ""}).status_code == 303


def test_schemathesis_finds_no_5xx_and_no_reply_outside_the_schema(paused, tmp_path):
    """On a server that runs nothing, so no made-up URL is dialled and no made-up script is run."""
    api = paused.new_org()
    prompt = api.create(scripted())
    known = {"prompts": prompt["id"], "runs": prompt["runs"][0]["runId"]}
    known["insights"] = api.ok("POST", "/insights", {"title": "A card"})["id"]
    known["competitors"] = api.create({"parentPromptId": prompt["id"]})["id"]
    config = '[[operations]]\ninclude-path-regex = "^/api/v1/{}/"\nparameters = {{ id = "{}" }}\n'
    (tmp_path / "schemathesis.toml").write_text("".join(config.format(*each) for each in known.items()))
    examples = os.environ.get("FIREGOAT_API_EXAMPLES")
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [
        Path(FIREGOAT).with_name("schemathesis"),
        "run",
        f"{paused.url}/api/openapi",
        "--checks",
        checks,
    ]
    command += [
        "--header",
        f"Authorization: Bearer {api.key}",
        "--seed",
        "1",
        "--max-examples",
        examples or "2",
    ]
    command += [] if examples else ["--phases", "fuzzing", "--mode", "positive"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    print(done.stdout)
    assert done.returncode == 0, done.stderr
