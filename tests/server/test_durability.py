import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from projects import until
from sandboxes import require
from server.servers import Api, Server, scripted
from standins.anthropic import ModelServer, bash, steps
from standins.judge import judging, passing
from support import firegoat

SAMPLE = Path(__file__).with_name("sample_v1.sql")


def test_no_run_is_lost_however_the_server_ends(tmp_path, quick_backend_name, preview):
    preview.open.clear()
    options = ("--sandbox", quick_backend_name, "--allow-target", preview.address)
    with Server(tmp_path, *options) as server:
        # The secret is changed once they are queued: each must have the value of its request.
        goal, env = 'test "$TOKEN" = before-canary', {"TOKEN": "before-canary"}
        body = scripted(
            "curl -s https://docs.acme.com/hold", goal, env=env, runsPerEval=50, status="archived"
        )
        path = f"/prompts/{server.api.create(body)['id']}"
        started = server.api.ok("POST", f"{path}/eval", {"urlMap": {"docs.acme.com": preview.target}})
        server.api.ok("PATCH", path, {"env": {"TOKEN": "after-canary"}})
        interrupted = set()

        def four_are_running():
            running = {run["id"] for run in server.api.ok("GET", "/runs", status="running")} - interrupted
            return len(running) == 4 and running

        interrupted |= until(four_are_running)
        assert "already started" in server.api.refusal(409, "POST", f"/runs/{min(interrupted)}/cancel")
        server.kill(with_worker=True)
        server.start()
        interrupted |= until(four_are_running)
        server.kill(with_worker=False)
        server.start()
        interrupted |= until(four_are_running)
        assert server.stop() == 0
        server.start()
        interrupted |= until(four_are_running)
        os.kill(server.worker, signal.SIGKILL)
        until(four_are_running)
        preview.open.set()

        for each in started:
            run = server.api.ended(each)
            if run["id"] in interrupted:
                assert run["status"] == "failed" and "server stopped" in run["failureReason"]
                run = server.api.ended(run["retriedAs"])
            assert run["outcome"] == "succeeded"
        assert len(server.api.ok("GET", "/runs", limit=200)) == 50 + 16
        assert server.api.get(f"{server.url}/report.html", params={"id": run["evalId"]}).is_success
        whole = json.loads((server.data / "orgs/1/results" / run["evalId"] / "run.json").read_text())
        assert (whole["verdict"], whole["lanes"][0]["passed"]) == ("passed", 50)
    assert server.process.returncode == 0


def test_a_fresh_folder_keys_cadence_and_budget(tmp_path, quick_backend_name):
    def sql(statement):
        with closing(sqlite3.connect(server.data / "server.db")) as db, db:
            return db.execute(statement).fetchall()

    with ModelServer(judging(passing(), steps(bash("ls"), "Done."))) as model:
        server = Server(tmp_path, "--sandbox", quick_backend_name, env={**model.env, "EVALS_API_KEY": ""})
        with server:
            key = until(lambda: re.search(r"export EVALS_API_KEY=(\S+)", server.log))[1]
            api = Api(server.url, key)
            weekly, never = (api.create(scripted(frequency=each)) for each in ("weekly", "none"))
            assert [api.ended(each["runs"][0])["outcome"] for each in (weekly, never)] == ["succeeded"] * 2
            second = firegoat("serve", "--port", 0, cwd=tmp_path)
            assert second.returncode == 3 and "Another server is using" in second.stderr

            made = json.loads(firegoat("keys", "create", "--org", "acme", "--json", cwd=tmp_path).stdout)
            assert Api(server.url, made["key"]).ok("GET", "/prompts") == []
            assert firegoat("keys", "revoke", made["id"], cwd=tmp_path).returncode == 0
            Api(server.url, made["key"]).refusal(401, "GET", "/prompts")
            listed = firegoat("keys", "list", cwd=tmp_path).stdout
            assert made["id"] in listed and made["key"] not in listed
        assert server.data.stat().st_mode & 0o077 == 0

        sql("REPLACE INTO schedule SELECT org, id, '2020-01-01T00:00:00+00:00' FROM prompts")
        server.options += ("--daily-budget", "0.0001")
        with server:
            api = Api(server.url, key)
            assert key not in server.log
            scheduled = until(lambda: api.ok("GET", "/runs")[:-2])
            assert [api.ended(run["id"])["promptId"] for run in scheduled] == [weekly["id"]]
            prompt = api.create({"text": "List the files.", "endGoal": "They were listed."})
            assert "budget" in api.ended(prompt["runs"][0])["failureReason"]
            assert "--daily-budget" in api.refusal(429, "POST", f"/prompts/{prompt['id']}/run")
    assert sql("SELECT count(*) FROM evals WHERE sealed NOT NULL") == [(0,)]


def test_the_days_budget_counts_runs_in_progress_and_killed_ones(tmp_path, quick_backend_name):
    """Nothing calls the model, so the server must go by what a run may spend."""
    env = {"ANTHROPIC_API_KEY": "unused", "ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}
    with Server(tmp_path, "--sandbox", quick_backend_name, "--daily-budget", 14, env=env) as server:
        api = server.api
        keyless = api.create(scripted(harnessModel={"harness": "codex"}))
        assert api.ended(keyless["runs"][0])["failureReason"] == (
            "OPENAI_API_KEY is not set, and this run needs a model. The server's operator must set it."
        )
        api.create(scripted("sleep 600", endGoal="It slept.", runsPerEval=4))
        for at_once, spent in ((2, 0), (1, 10)):
            until(lambda: api.ok("GET", "/organization")["spentTodayUsd"] == spent)  # noqa: B023
            until(lambda: api.ok("GET", "/runs", status="running"))
            assert until(lambda: len(api.ok("GET", "/runs", status="running")) == at_once)  # noqa: B023
            if not spent:
                os.kill(server.worker, signal.SIGKILL)


def test_a_registered_image_and_scaffold_run_on_docker(tmp_path):
    with Server(tmp_path, "--sandbox", require("docker"), "--allow-image", "firegoat-base") as server:
        box = {"name": "app", "image": "firegoat-base", "scaffold": "node", "files": {"src/a.txt": "hello"}}
        server.api.ok("POST", "/sandboxes", box)
        goal = "test -e /.dockerenv -a -e package.json && grep hello copy"
        prompt = server.api.create(scripted("cp src/a.txt copy", goal, scaffold="app"))
        assert server.api.ended(prompt["runs"][0])["outcome"] == "succeeded"


def test_a_database_of_the_first_version_opens(tmp_path, quick_backend_name):
    secret = {"FIREGOAT_SERVER_SECRET": "the-secret-of-the-sample-database"}
    server = Server(tmp_path, "--sandbox", quick_backend_name, env=secret)
    server.data.mkdir(parents=True)
    with closing(sqlite3.connect(server.data / "server.db")) as db:
        db.executescript(SAMPLE.read_text())
    assert "another secret" in firegoat("serve", "--port", 0, cwd=tmp_path).stderr
    with server:
        (prompt,) = server.api.ok("GET", "/prompts")
        assert (prompt["title"], prompt["env"]) == ("Sample", ["OWN", "SHARED"])
        queued, done = server.api.ok("GET", "/runs")
        assert done["report"]["dimensions"][0]["result"] == "pass"
        fresh = server.api.ok("POST", f"/prompts/{prompt['id']}/run")
        assert [server.api.ended(run)["outcome"] for run in (queued["id"], fresh)] == ["succeeded"] * 2

    shutil.copytree(server.data, tmp_path / "newer")
    with closing(sqlite3.connect(tmp_path / "newer/server.db")) as db:
        db.execute("PRAGMA user_version = 1000")
    assert "newer Firegoat CI" in firegoat("keys", "list", "--data", "newer", cwd=tmp_path).stderr


def test_without_the_extra_it_says_what_to_install(tmp_path):
    code = "import sys; sys.modules['fastapi'] = None; from firegoat_ci.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "serve"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 3 and "pip install 'firegoat-ci[server]'" in done.stderr
