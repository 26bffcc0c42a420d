import base64
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from samples import lane, run
from support import firegoat

from firegoat_ci.records.run import Source
from firegoat_ci.store.history import History
from firegoat_ci.store.history_branch import HistoryBranch, HistoryError
from firegoat_ci.store.insights import cards


def git(*arguments, cwd):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.test"]
    return subprocess.check_output(["git", *identity, *map(str, arguments)], cwd=cwd, text=True)


@pytest.fixture
def remote(tmp_path):
    """A bare repository whose default branch is `develop`, with a clone beside it."""
    git("init", "-q", "-b", "develop", "clone", cwd=tmp_path)
    git("commit", "-q", "--allow-empty", "-m", "Start", cwd=tmp_path / "clone")
    git("clone", "-q", "--bare", "clone", "remote.git", cwd=tmp_path)
    git("remote", "add", "origin", tmp_path / "remote.git", cwd=tmp_path / "clone")
    return str(tmp_path / "remote.git")


def publish(remote, day, branch="develop"):
    with HistoryBranch(remote) as history:
        return history.publish(run(lane("a", "PPPPF"), day=day, source=Source(branch=branch, event="push")))


def test_eight_writers_at_once_lose_no_run(remote):
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(partial(publish, remote), range(8)))
    assert publish(remote, 0) and not publish(remote, 9, branch="main")
    with HistoryBranch(remote) as branch:
        history = branch.fetch()
        assert len(list(history.runs())) == 8
        assert history.baselines(run(lane("a"), day=20))["a"].series.graded == 40
    assert git("rev-list", "--count", "firegoat-history", cwd=remote) == "8\n"


def test_a_release_of_an_older_line_is_listed(remote):
    with HistoryBranch(remote) as branch:
        assert branch.publish(run(lane("a"), release="v1.9", source=Source(branch="1.x", event="push")))
        assert [(past.release, past.aside) for past in branch.fetch().releases()] == [
            ("v1.9", "tested the branch 1.x")
        ]


def test_uncommitted_changes_do_not_speak_for_the_default_branch(tmp_path, monkeypatch):
    def recorded(day, **options):
        history.record(run(lane("a"), day=day, source=source), **options)
        return next(history.runs()).aside

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CI", raising=False)
    (tmp_path / "docs.md").write_text("Right")
    for arguments in (("init", "-q", "-b", "main"), ("add", "."), ("commit", "-qm", "Start")):
        git(*arguments, cwd=tmp_path)
    history = History(tmp_path / "untracked")
    source = Source(branch="main", commit=git("rev-parse", "HEAD", cwd=tmp_path).strip())
    assert recorded(0, overridden=False) is None
    (tmp_path / "docs.md").write_text("Wrong")
    assert recorded(0) is None  # a review of the clean run
    assert recorded(1, overridden=False) == "tested uncommitted changes"
    (tmp_path / "docs.md").write_text("Right")
    assert recorded(1, overridden=False) == "tested uncommitted changes"  # a resume
    assert recorded(2, overridden=False) is None


def test_eight_writers_share_a_folder(tmp_path):
    runs = [run(lane("a", "F"), day=day) for day in range(8)] * 2
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(partial(History(tmp_path).record, default_branch="main"), runs))
    assert len(list(History(tmp_path).runs())) == cards(History(tmp_path))[0].rollouts == 8


def test_a_refused_push_says_what_is_needed(remote, tmp_path):
    hook = tmp_path / "remote.git/hooks/pre-receive"
    hook.write_text("#!/bin/sh\necho read-only >&2\nexit 1\n")
    hook.chmod(0o755)
    with pytest.raises(HistoryError, match=r"read-only.*contents: write"):
        publish(remote, 0)


def test_the_token_travels_only_in_a_header(tmp_path):
    token, heard = "made-up-token", []

    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append((self.path, self.headers["Authorization"]))
            self.send_response(403)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(f"Denied {token} {self.headers['Authorization']}".encode())

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/acme/sdk.git"
        with HistoryBranch(url, token, folder=tmp_path) as branch, pytest.raises(HistoryError) as raised:
            branch.fetch()
    encoded = base64.b64encode(f"x-access-token:{token}".encode()).decode()
    assert heard == [("/acme/sdk.git/info/refs?service=git-upload-pack", f"Basic {encoded}")]
    kept = str(raised.value) + "".join(path.read_text() for path in tmp_path.rglob("*") if path.is_file())
    assert "Denied" in kept and token not in kept and encoded not in kept


def test_a_clone_reads_and_edits_the_branch_and_stays_as_it_was(remote, tmp_path):
    clone = tmp_path / "clone"
    publish(remote, 0)
    refs = git("for-each-ref", cwd=clone)
    card = firegoat("insights", cwd=clone).stdout.splitlines()[1].split()[0]
    assert "on the branch" in firegoat("insights", "edit", card, "--status", "dismissed", cwd=clone).stdout
    with HistoryBranch(remote) as branch:
        assert [each.status for each in cards(branch.fetch())] == ["dismissed"]
    assert git("status", "--porcelain", cwd=clone) == "" and git("for-each-ref", cwd=clone) == refs
    assert History(clone / ".firegoat/history").baselines(run(lane("a"), day=1))["a"].series

    (tmp_path / "remote.git").rename(tmp_path / "unreachable")
    offline = firegoat("history", cwd=clone)
    assert "4/5" in offline.stdout and "Reading what is on this machine" in offline.stderr
