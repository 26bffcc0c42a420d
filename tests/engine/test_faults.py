"""Whatever goes wrong, no result is lost and no verdict bends."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

from projects import Project, lanes, rollouts, scripted, until
from sandboxes import require
from standins.anthropic import UNAUTHORIZED, Failure, ModelServer, bash, flaky, steps
from standins.judge import judging, seeing
from standins.sites import Site
from support import FIREGOAT

from firegoat_ci.definitions.plan import DEFAULT_MODEL
from firegoat_ci.sandbox.sweep import labels_for, sweep

JUDGED = {"prompt": "Print the word.", "end-goal": "The word was printed.", "rollouts": 6}


def containers(run_id):
    asked = ["docker", "ps", "-aq", "--filter", f"label=firegoat-ci.run={run_id}"]
    return subprocess.check_output(asked).split()


def gatekeeper(let_through):
    """Answers `go` to the first few visits, and makes the rest wait."""
    visits = []

    def answer(visit):
        if visit.path != "/":
            visits.append(visit.path)
        visit.reply("go" if len(visits) <= let_through[0] else "wait")

    return Site(answer), visits


WAITER = scripted("curl -s https://gate.test/may-i | grep go || sleep 500", rollouts=6)


def test_after_kill_9_a_resume_runs_only_what_is_missing(project_on_each):
    project, let_through = project_on_each, [3]
    project.define({"p": WAITER}, concurrency=1)
    site, visits = gatekeeper(let_through)
    with site:
        mapped = ("--url-map", f"gate.test={site.url}")
        process = project.start(*mapped)
        until(lambda: len(visits) == 4)
        process.kill()
        process.communicate()
        kept = {folder.name for folder in project.stored()}
        run_id = project.stored()[0].parent.parent.name
        if project.sandbox == "docker":
            until(lambda: not containers(run_id))
        let_through[0] = 100
        assert project.command(*mapped, "--resume", run_id, "--min-pass-rate", "10%").returncode == 2
        run = project.run(*mapped, "--resume", run_id)
    assert len(kept) == 3 and kept < {rollout["id"] for rollout in rollouts(run)}
    assert (run["id"], run["lanes"][0]["passed"], run["interrupted"], len(visits)) == (run_id, 6, None, 7)


def test_ctrl_c_leaves_a_partial_report_and_nothing_running(project_on_each):
    project = project_on_each
    project.define({"p": WAITER}, concurrency=3)
    site, visits = gatekeeper([1])
    with site:
        process = project.start("--url-map", f"gate.test={site.url}")
        until(lambda: len(visits) == 4)
        process.send_signal(signal.SIGINT)
        run = json.loads(process.communicate(timeout=30)[0])
    assert (process.returncode, run["verdict"], run["interrupted"]) == (
        3,
        "insufficient",
        "It was cancelled.",
    )
    assert sorted(r["status"] for r in rollouts(run)) in (
        ["cancelled"] * 3 + ["completed"],
        ["cancelled"] * 3,
    )
    assert (project.path / "firegoat-results" / run["id"] / "report.html").exists()
    assert project.sandbox != "docker" or not containers(run["id"])


def test_a_sandbox_killed_from_outside_is_retried_and_one_that_the_agent_wrecks_is_graded(project_on_each):
    project, let_through = project_on_each, [0]
    # With no descriptor to be had, the supervisor falls over.
    wrecker = scripted("prlimit --pid 1 --nofile=0:0; sleep 500", "false")
    project.define({"p": {**WAITER, "rollouts": 1}, "wrecker": wrecker}, concurrency=1)
    site, visits = gatekeeper(let_through)
    with site:
        process = project.start("--url-map", f"gate.test={site.url}")
        until(lambda: visits)
        let_through[0] = 100
        if project.sandbox == "docker":
            (folder,) = (project.path / "firegoat-results").iterdir()
            subprocess.run(["docker", "kill", *containers(folder.name)], check=True, capture_output=True)
        else:
            os.kill(int(subprocess.check_output(["pgrep", "-P", str(process.pid), "bwrap"])), signal.SIGKILL)
        run = json.loads(process.communicate(timeout=60)[0])
    assert [(r["fault"], r["outcome"]) for r in rollouts(run, "p")] == [("engine", None), (None, "succeeded")]
    assert [(r["ending"], r["outcome"]) for r in rollouts(run, "wrecker")] == [
        ("sandbox_wrecked", "goal_not_met")
    ]


def test_ctrl_c_is_heard_while_the_engine_does_not_answer(tmp_path):
    project = Project(tmp_path, "docker")
    project.define({"p": scripted("true")})
    with socket.create_server(("127.0.0.1", 0)) as engine:
        process = project.start(env={"DOCKER_HOST": f"tcp://127.0.0.1:{engine.getsockname()[1]}"})
        with engine.accept()[0]:
            process.send_signal(signal.SIGINT)
            assert json.loads(process.communicate(timeout=15)[0])["interrupted"] == "It was cancelled."


def test_a_resume_takes_no_other_commit_or_shard(project):
    def commit():
        author = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
        subprocess.run(["git", *author, "commit", "-qm.", "--allow-empty"], cwd=project.path, check=True)

    project.define({"p": scripted("true", rollouts=2)})
    subprocess.run(["git", "init", "-q"], cwd=project.path, check=True)
    commit()
    run = project.run("--shard", "1/2", exit_code=3)
    draft = project.path / "firegoat-results" / run["id"] / "rollouts/.p-2-abcdef"
    draft.mkdir()
    assert rollouts(project.run("--resume", "latest", exit_code=3)) == rollouts(run) and not draft.exists()
    assert "not shard 2/2" in project.command("--resume", "latest", "--shard", "2/2").stderr
    commit()
    assert "tested the commit" in project.command("--resume", "latest").stderr


def test_a_resume_takes_no_other_build_and_a_shard_stays_out_of_the_history(project):
    project.write("site/index.html", "one")
    prompts = {"p": scripted("true", rollouts=2), "q": scripted("true", "false", rollouts=2, gate=False)}
    project.define(prompts, **{"url-map": {"docs.test": {"directory": "site"}}})
    run = project.run("--shard", "1/2", exit_code=3)
    assert "firegoat-ci merge" in project.stderr and not (project.path / ".firegoat").exists()
    assert not any(lane["stopped_early"] for lane in run["lanes"])
    project.write("site/index.html", "two")
    assert "url-map have changed" in project.command("--resume", "latest").stderr


def test_a_sweep_takes_what_a_dead_run_left_and_spares_a_live_run():
    require("docker")
    script = "import json; from firegoat_ci.sandbox.sweep import labels_for as f; print(json.dumps(f('%s')))"
    dead, live = f"dead-{time.time_ns()}", f"live-{time.time_ns()}"
    for labels in (
        json.loads(subprocess.check_output([sys.executable, "-c", script % dead])),
        labels_for(live),
    ):
        flags = [f"--label={key}={value}" for key, value in labels.items()]
        subprocess.run(["docker", "create", *flags, "firegoat-base", "true"], check=True, capture_output=True)
    sweep()
    assert (len(containers(dead)), len(containers(live))) == (0, 1)
    sweep(live)
    assert not containers(live)


def test_a_wild_agent_is_graded_and_harms_no_other_rollout(project_on_each):
    project = project_on_each
    project.write("outside.txt", "the host's own")
    litter = f"""
        ln -s {project.path}/outside.txt link; ln -s / root; mkfifo pipe; mkdir many; cd many
        seq 200000 | head -n $FILES | xargs touch
    """
    wild = {
        "forks": "f() { f | f & }; f; while :; do :; done",
        "memory": "tail /dev/zero",
        "disk": "for i in $(seq 1000); do head -c 16000000 /dev/zero > $i; sleep 0.02; done",
        "prints": "yes | head -c 1000000000",
        "kills": "kill -9 -1; kill -9 1; kill -9 $$",
        "erases": "rm -rf /workspace /bin/sh /bin/bash /etc /tmp 2>/dev/null; exit 1",
        "litters": litter,
    }
    limits = {"memory": "256MB", "disk": "64MB", "processes": 64}
    # Docker's storage can be slow to make files, and the count is not what differs between back ends.
    files = {"FILES": "200000" if project.sandbox == "bubblewrap" else "6000"}
    prompts = {
        name: scripted(script, "test -f done", limits=limits, env=files) for name, script in wild.items()
    }
    prompts["litters"]["limits"] = {}
    project.define({**prompts, "calm": scripted("sleep 1; touch done", "test -f done", rollouts=2)})
    run = project.run(exit_code=1)
    for name in wild:
        assert [(r["status"], r["outcome"]) for r in rollouts(run, name)] == [
            ("completed", "goal_not_met")
        ], name
    assert lanes(run)["calm"]["passed"] == 2
    assert "processes" in rollouts(run, "forks")[0]["warnings"][0]
    stored = [path for path in (project.path / "firegoat-results").rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in stored) < 8 << 20
    assert not any("the host's own" in path.read_text() for path in stored)


def test_a_flaky_model_api_gives_the_verdict_of_a_healthy_one(project):
    project.define({"p": JUDGED})
    healthy = judging(seeing("xyzzy"), agent=steps(bash("echo xyz''zy"), "Done."))
    with ModelServer(flaky(healthy, rate=0.3)) as server:
        run = project.run(env=server.env)
    assert (run["lanes"][0]["passed"], run["lanes"][0]["ungraded"], server.rejected) == (6, 0, [])
    assert len(rollouts(run)[0]["checks"]) == 9 and run["cost_usd"] > 0


def test_a_model_that_refuses_every_request_gives_no_verdict(project):
    project.define({"p": {**JUDGED, "rollouts": 30}})
    with ModelServer(lambda body: UNAUTHORIZED) as server:
        run = project.run(exit_code=3, env=server.env)
    assert run["lanes"][0]["graded"] == 0 and "401" in run["lanes"][0]["reason"]
    assert {r["fault"] for r in rollouts(run)} == {"model"}
    assert "given up" in run["notes"][-1]


def test_an_agent_that_gives_up_during_an_outage_is_not_failed_for_it(project):
    script = """
        me=$RANDOM$RANDOM
        printf '{"model": "%s", "max_tokens": 99, "messages": [{"role": "user", "content": "%s"}]}' \\
            $FIREGOAT_MODEL $me | curl -sf $ANTHROPIC_BASE_URL/v1/messages -d @- -o said \\
            -H "x-api-key: $ANTHROPIC_API_KEY" -H 'anthropic-version: 2023-06-01' &
        until curl -s https://tries.test/$me | grep -q retried; do sleep 0.02; done
    """
    prompt = scripted(script, "test -s said")
    prompt["agent"]["model"] = DEFAULT_MODEL
    project.define({"p": prompt})

    def answer(visit):
        tries = [body for body in server.requests if body["messages"][0]["content"] == visit.path[1:]]
        visit.reply("retried" if len(tries) > 1 else "wait")

    with ModelServer(lambda body: Failure(500, "Down")) as server, Site(answer) as site:
        env = {**server.env, "FIREGOAT_RETRY_SECONDS": "0.1"}
        run = project.run("--url-map", f"tries.test={site.url}", exit_code=3, env=env)
    assert ["gave up" in r["failure_reason"] for r in rollouts(run)] == [True] * 3


def test_a_low_limit_on_open_files_fails_no_rollout(project):
    project.define({"p": scripted("sleep 0.2", rollouts=16)}, concurrency=16)
    command = ["prlimit", "--nofile=24:", FIREGOAT, "run", "--json", "--sandbox", require("bubblewrap")]
    run = json.loads(subprocess.run(command, cwd=project.path, capture_output=True).stdout)
    assert [r["outcome"] for r in rollouts(run)] == ["succeeded"] * 16


def test_a_spent_budget_leaves_slots_open_and_max_cost_is_the_agents_doing(project):
    endless = judging(seeing("never"), agent=bash("true"))
    project.define({"p": JUDGED})
    with ModelServer(endless) as server:
        run = project.run("--budget", "0.02", exit_code=3, env=server.env)
        assert "budget" in run["interrupted"] and 0.02 <= run["cost_usd"] < 0.04
        assert {r["status"] for r in rollouts(run)} == {"cancelled"}
        project.define({"p": {**JUDGED, "max-cost": 0.005, "rollouts": 1}})
        assert rollouts(project.run(exit_code=1, env=server.env))[0]["ending"] == "max_cost"
