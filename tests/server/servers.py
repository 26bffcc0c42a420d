"""A real `firegoat-ci serve` in a folder, and clients of it."""

import os
import re
import secrets
import signal
import subprocess
from pathlib import Path

import httpx
from projects import until
from support import FIREGOAT

from firegoat_ci.server import accounts
from firegoat_ci.server.database import Database

KEY = "first-key-0123456789abcdefghij"
EVALS = str(Path(FIREGOAT).with_name("evals"))


def scripted(script="echo done", goal="true", **fields):
    """A prompt that needs no model."""
    return {
        "text": "Do the task.",
        "endGoal": {"run": goal},
        "harnessModel": {"harness": "command", "run": script},
        "defaultChecks": False,
        **fields,
    }


class Api(httpx.Client):
    def __init__(self, url, key):
        headers = {"Authorization": f"Bearer {key}"}
        super().__init__(base_url=f"{url}/api/v1", headers=headers, timeout=60, trust_env=False, verify=False)
        self.key = key

    def ok(self, method, path, body=None, **params):
        response = self.request(method, path, json=body, params=params or None)
        assert response.is_success, response.text
        return response.json()

    def refusal(self, status, method, path, body=None):
        response = self.request(method, path, json=body)
        assert response.status_code == status, response.text
        assert set(response.json()) == {"error", "message", "code", *(["issues"] if status == 400 else [])}
        return response.json()["error"]

    def create(self, prompt):
        return self.ok("POST", "/prompts", prompt)

    def ended(self, started):
        path = f"/runs/{started if isinstance(started, str) else started['runId']}"
        return until(lambda: (run := self.ok("GET", path))["finishedAt"] and run, 120)


class Server:
    def __init__(self, folder, *options, env=None):
        self.folder, self.options = folder, options
        self.env = {**os.environ, "EVALS_API_KEY": KEY, **(env or {})}
        self.data = folder / ".firegoat" / "server"

    def start(self, *more):
        log = self.folder / "serve.log"
        with log.open("w") as file:
            command = [FIREGOAT, "serve", "--port", "0", *map(str, (*self.options, *more))]
            self.process = subprocess.Popen(command, cwd=self.folder, env=self.env, stdout=file, stderr=file)
        until(lambda: "  Data" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        self.url = re.search(r"is at (\S+)", self.log)[1]
        self.api = Api(self.url, KEY)
        assert self.api.get(f"{self.url}/api/health").is_success
        return self

    @property
    def log(self):
        return (self.folder / "serve.log").read_text()

    @property
    def worker(self):
        tasks = Path(f"/proc/{self.process.pid}/task")

        def workers():
            children = (pid for file in tasks.glob("*/children") for pid in file.read_text().split())
            return [pid for pid in children if "server.worker" in Path(f"/proc/{pid}/cmdline").read_text()]

        (pid,) = until(workers)
        return int(pid)

    def kill(self, *, with_worker):
        worker = self.worker
        if with_worker:
            os.kill(worker, signal.SIGSTOP)
        self.process.kill()
        self.process.wait()
        if with_worker:
            os.kill(worker, signal.SIGKILL)

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        assert "Traceback" not in self.log, self.log

    def new_org(self):
        return Api(
            self.url, accounts.create_key(Database(self.data), f"org-{secrets.token_hex(4)}", "Tester")[1]
        )

    def stored_bytes(self, eval_id):
        files = [*self.data.glob("server.db*"), *self.data.glob(f"orgs/*/results/{eval_id}/**/[!.]*.*")]
        assert any(path.name == "workspace.diff" for path in files)
        return b"".join(path.read_bytes() for path in files)
