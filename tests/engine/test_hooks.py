"""`before-each` and `after-each`, against a real PostgreSQL server."""

import glob
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile

import pytest
from projects import Project, rollouts, scripted, until
from sandboxes import require
from standins.sites import Site

ADMIN_PASSWORD = "admin-password-4821"


@pytest.fixture(scope="module")
def postgres():
    programs = max(glob.glob("/usr/lib/postgresql/*/bin"), default=None) or pytest.skip("no PostgreSQL")
    folder = tempfile.mkdtemp()
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # It refuses to run as root.
    user = {} if os.geteuid() else {"user": 65534}
    os.chown(folder, user.get("user", -1), -1)
    init = [f"{programs}/initdb", "-N", "-U", "admin", "--auth-host=md5", "--pwfile=/dev/stdin", "-D", folder]
    subprocess.run(
        ["sh", "-c", 'echo "$0" | "$@"', ADMIN_PASSWORD, *init],
        check=True,
        capture_output=True,
        cwd="/",
        **user,
    )
    options = ["-D", folder, "-k", folder, "-p", str(port), "-F", "-h", "127.0.0.1"]
    server = subprocess.Popen([f"{programs}/postgres", *options], stderr=subprocess.DEVNULL, cwd="/", **user)

    def ask(query):
        command = [
            f"{programs}/psql",
            "-h",
            folder,
            "-p",
            str(port),
            "-U",
            "admin",
            "-Atc",
            query,
            "postgres",
        ]
        return subprocess.run(command, capture_output=True, text=True).stdout.split()

    until(lambda: ask("select 1"))
    yield port, f"{programs}/psql", ask
    server.send_signal(signal.SIGQUIT)
    server.wait()
    shutil.rmtree(folder)


def test_each_rollout_has_its_own_database_and_none_outlives_a_cancel(postgres, tmp_path):
    port, psql, ask = postgres
    # The sandbox's own `localhost` is not the host's, so the server goes by the machine's name.
    host = socket.gethostname()
    if not socket.gethostbyname(host).startswith("127."):
        pytest.skip("this machine's name does not lead to loopback")
    project = Project(tmp_path, require("bubblewrap"))
    admin = f"{psql} -h {host} -p {port} -U admin postgres"
    before = f"""
        name=rollout_$RANDOM$RANDOM
        echo DATABASE=$name >> $FIREGOAT_ENV
        {admin} -c "create role $name login password 'pw_$name'" -c "create database $name owner $name"
        echo DATABASE_URL=postgres://$name:pw_$name@{host}:{port}/$name >> $FIREGOAT_ENV
    """
    after = f'{admin} -c "drop database if exists $DATABASE with (force)" -c "drop role if exists $DATABASE"'
    hooks = {
        "before-each": {"run": before, "env": ["PGPASSWORD"]},
        "after-each": {"run": after, "env": ["PGPASSWORD"]},
    }
    agent = f'test -z "$PGPASSWORD"; echo $DATABASE_URL; {psql} $DATABASE_URL -c "create table mine ()"'
    agent += "; sleep $NAP"
    top = {"network": {"allow": [f"{host}:{port}"]}, "concurrency": 5}
    env = {"PGPASSWORD": ADMIN_PASSWORD}

    def define(nap):
        goal = f'{psql} $DATABASE_URL -c "table mine"'
        project.define({"p": scripted(agent, goal, rollouts=5, env={"NAP": nap}, **hooks)}, **top)

    def databases():
        return ask("select datname from pg_database where datname like 'rollout%'")

    define("0")
    run = project.run(env=env)
    assert [r["metrics"]["errors"] for r in rollouts(run)] == [0] * 5 and not databases()
    assert "[secret:DATABASE_URL]" in project.file_of(rollouts(run)[0], "trace.json")

    define("500")
    process = project.start(env={**env, "CI": "true"})
    until(lambda: len(databases()) == 5)
    process.send_signal(signal.SIGINT)
    run = json.loads(process.communicate(timeout=30)[0])
    assert [(r["status"], r["warnings"]) for r in rollouts(run)] == [("cancelled", [])] * 5
    assert not databases()


def test_outside_ci_a_cancel_waits_for_a_slow_after_each(project):
    hooks = {"before-each": {"run": "true"}, "after-each": {"run": "sleep 3; echo removed; exit 7"}}
    project.define({"p": scripted("curl -s https://gate.test/go; sleep 500", **hooks)})
    asked = []
    with Site(lambda visit: (asked.append(visit.path), visit.reply("ok"))) as site:
        process = project.start("--url-map", f"gate.test={site.url}", env={"CI": ""})
        until(lambda: "/go" in asked)
        process.send_signal(signal.SIGINT)
        stdout, stderr = process.communicate(timeout=60)
    assert "exited 7" in rollouts(json.loads(stdout))[0]["warnings"][0]
    assert "Cleaning up" in stderr and "--resume" in stderr


def test_a_failed_before_each_is_ungraded_and_a_failed_after_each_is_said(project):
    before = {"run": "echo KEY=secret-value-1 >> $FIREGOAT_ENV; echo error: secret-value-1; exit 2"}
    after = {"run": "echo error: cannot remove $KEY; exit 1"}
    project.define({"p": scripted("true", **{"before-each": before, "after-each": after})})
    rollout = rollouts(project.run(exit_code=3))[-1]
    assert rollout["failure_reason"] == "`before-each` exited 2: error: [secret:KEY]"
    assert rollout["warnings"] == ["`after-each` exited 1: error: cannot remove [secret:KEY]"]


def test_a_second_ctrl_c_does_not_wait_for_after_each(project):
    hook = {"after-each": {"run": "curl -s https://seen.test/cleaning; sleep 500"}}
    project.define({"p": scripted("true", **hook)})
    with Site() as site:
        process = project.start("--url-map", f"seen.test={site.url}", env={"CI": ""})
        until(lambda: len(site.requests) > 1)
        process.send_signal(signal.SIGINT)
        assert any("Ctrl-C again" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=20) == 3
