"""A job as the runner sets it up: its folders, its variables, and what it reads back."""

import io
import json
import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

import pytest
import yaml
from standins.github import HEAD, REPOSITORY, TOKEN, GitHub
from support import ROOT

from firegoat_ci.cache import cache_root
from firegoat_ci.github.action import main
from firegoat_ci.github.api import Api
from firegoat_ci.github.cancel import Cancel

SECOND = 0.002
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
MOUNTS = {
    "temp": "/github/runner_temp",
    "home": "/github/home",
    "workflow": "/github/workflow",
    "commands": "/github/file_commands",
    "workspace": "/github/workspace",
}


@pytest.fixture
def github():
    with GitHub(second=SECOND) as server:
        yield server


@pytest.fixture
def cancel():
    return Cancel()


@pytest.fixture
def api(github, cancel):
    return Api(github.url, REPOSITORY, TOKEN, cancel, SECOND)


@pytest.fixture
def job(tmp_path, github):
    return RunnerJob(tmp_path, github)


@pytest.fixture
def site():
    """A dev server as most are: on 127.0.0.1 alone."""

    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(401 if "login" in self.path else 200)
            self.send_header("WWW-Authenticate", "Basic")
            self.end_headers()
            self.wfile.write(f"the preview, with {self.headers['x-bypass']}".encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Page) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://localhost:{server.server_port}"
        server.shutdown()


@dataclass
class Step:
    code: int
    log: str
    outputs: dict
    summary: str

    def commands(self, name=None):
        """Those that the runner would obey."""
        found, resume = [], None
        for line in re.split("[\r\n]", self.log):
            command = re.match(r"\s*::([^: ]+)(.*?)::(.*)", line) or re.search(
                r"##\[([^\] ]+)(.*?)\](.*)", line
            )
            if command and resume:
                resume = None if command[1] == resume else resume
            elif command and command[1] == "stop-commands":
                resume = command[3]
            elif command:
                found.append(command.groups())
        return [command for command in found if name in (None, command[0])]


class RunnerJob:
    def __init__(self, root, github):
        self.root, self.github, self.workspace = root, github, root / "workspace"
        for name in MOUNTS:
            (root / name).mkdir()
        self.sha, self.number, self.variables = HEAD, 0, {}

    def git(self, *arguments, cwd=None):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *map(str, arguments)]
        return subprocess.check_output(command, cwd=cwd or self.workspace, text=True).strip()

    def check_out(self, files):
        for name, text in files.items():
            (self.workspace / name).parent.mkdir(parents=True, exist_ok=True)
            (self.workspace / name).write_text(text if isinstance(text, str) else yaml.safe_dump(text))
        self.git("init", "--quiet", "--initial-branch=master")
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message=Test")
        self.sha = self.git("rev-parse", "HEAD")

    @staticmethod
    def definitions(script="true", *, url_map=None, top=(), **prompt):
        hello = {"prompt": "Say hello.", "agent": {"harness": "command", "run": script}, "rollouts": 1}
        hello |= {"end-goal": {"run": "test ! -e failed"}, "default-checks": False, **prompt}
        return {"prompts": {"hello": hello}, **({"url-map": url_map} if url_map else {}), **dict(top)}

    def define(self, *arguments, **options):
        self.check_out(
            {"firegoat-ci.yml": self.definitions(*arguments, **options), "site/index.html": "Hello"}
        )

    def host_repository(self):
        """Where GITHUB_SERVER_URL leads git, with no network."""
        remote = self.root / "temp" / f"{REPOSITORY}.git"
        self.git("clone", "--quiet", "--bare", self.workspace, remote)
        return remote

    def prepare(self, event="pull_request", payload=None, *, env=None, ref=None, inside=False, **inputs):
        """`inside` gives the paths that a container sees."""
        if payload is None:
            pull = self.github.pulls.get(2) or self.github.open_pull()
            payload = {"action": "opened", "pull_request": pull} if event == "pull_request" else {}
        repository = {"full_name": REPOSITORY, "default_branch": "master"}
        (self.root / "workflow/event.json").write_text(json.dumps({"repository": repository, **payload}))
        at = MOUNTS if inside else {name: str(self.root / name) for name in MOUNTS}
        for name in ("OUTPUT", "STATE", "STEP_SUMMARY"):
            (self.root / "commands" / name).write_text("")
        given = {name.replace("_", "-"): str(value) for name, value in inputs.items()}
        assert given.keys() <= ACTION["inputs"].keys()
        values = {name: spec.get("default", "") for name, spec in ACTION["inputs"].items()}
        values |= {"github-token": TOKEN, "history": "false", **given}
        self.number += 1
        self.variables = {
            **{f"INPUT_{name.upper()}": value for name, value in values.items()},
            **{f"GITHUB_{name}": f"{at['commands']}/{name}" for name in ("OUTPUT", "STATE", "STEP_SUMMARY")},
            "HOME": at["home"],
            "RUNNER_TEMP": at["temp"],
            "GITHUB_WORKSPACE": at["workspace"],
            "GITHUB_EVENT_PATH": f"{at['workflow']}/event.json",
            "GITHUB_EVENT_NAME": event,
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_SHA": self.sha,
            "GITHUB_REF": ref or ("refs/pull/2/merge" if event == "pull_request" else "refs/heads/master"),
            "GITHUB_WORKFLOW_REF": f"{REPOSITORY}/.github/workflows/ci.yml@refs/heads/master",
            "GITHUB_ACTOR": "Codertocat",
            "GITHUB_RUN_ID": str(self.number),
            "GITHUB_RUN_ATTEMPT": "1",
            "GITHUB_API_URL": self.github.url,
            "GITHUB_SERVER_URL": f"file://{at['temp']}",
            "GITHUB_ACTIONS": "true",
            "CI": "true",
            "ACTIONS_RUNTIME_TOKEN": "runtime-token-0123456789",
            "FIREGOAT_RETRY_SECONDS": str(SECOND),
            **({} if inside else {"FIREGOAT_CACHE": str(cache_root())}),
            **(env or {}),
        }

    def start(self, *, post=False):
        script = ROOT / ACTION["runs"]["post-entrypoint" if post else "entrypoint"].lstrip("/")
        return self._spawn([sys.executable, "-Iu", script], post, os.environ)

    def start_container(self, image, *, post=False, network=None, lent=()):
        variables = [*self.variables, *(self._state() if post else ())]
        command = ["docker", "run", "--name", f"firegoat-test-{os.urandom(3).hex()}", "--label", "a1b2c3"]
        command += ["--workdir", "/github/workspace", "--rm", *(f"-e={name}" for name in variables)]
        command += ["--entrypoint", ACTION["runs"]["post-entrypoint" if post else "entrypoint"]]
        command += ["--network", network] if network else []
        command += ["-v=/var/run/docker.sock:/var/run/docker.sock"]
        command += [f"-v={self.root / name}:{inside}" for name, inside in MOUNTS.items()]
        command += [f"-v={folder}:/var/cache/firegoat-ci/{folder.name}:ro" for folder in lent]
        return self._spawn([*command, image], post, {"PATH": os.environ["PATH"]})

    def finish(self, process):
        log = process.communicate(timeout=200)[0]
        return self._step(process.returncode, log)

    def run(self, *arguments, **options):
        """The main step in this process, which spares it a second of imports."""
        self.prepare(*arguments, **options)
        log = io.StringIO()
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            with (
                mock.patch.dict(os.environ, self.variables),
                chdir(self.workspace),
                redirect_stdout(log),
                redirect_stderr(log),
            ):
                return self._step(main(), log.getvalue())
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)

    def _step(self, code, log):
        summary = (self.root / "commands/STEP_SUMMARY").read_text()
        return Step(code, log, self._file_commands("OUTPUT"), summary)

    def _spawn(self, command, post, environ):
        env = {**environ, **self.variables, **(self._state() if post else {})}
        return subprocess.Popen(
            command, cwd=self.workspace, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def _state(self):
        return {f"STATE_{name}": value for name, value in self._file_commands("STATE").items()}

    def _file_commands(self, name):
        text = (self.root / "commands" / name).read_text()
        return {key: value for key, _, value in re.findall(r"^(.+?)<<(\S+)\n(.*?)\n\2$", text, re.M | re.S)}
