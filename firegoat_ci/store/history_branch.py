"""The history on a git branch. All work happens in a repository of its own, never in the user's checkout."""

import base64
import os
import random
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from firegoat_ci.errors import FiregoatError
from firegoat_ci.records.run import Run
from firegoat_ci.store.baseline_standing import belongs_on_branch
from firegoat_ci.store.history import REMOTE_FILES, History
from firegoat_ci.text import one_line

BRANCH = "firegoat-history"
MOST_PUSHES = 30

_REF = f"refs/heads/{BRANCH}"
_FIRST_FILES = {
    "README.md": "Firegoat CI keeps past results on this branch. Read them with `firegoat-ci view`.\n",
    # Vercel would try to deploy every push to this branch.
    "vercel.json": '{"git": {"deploymentEnabled": false}}\n',
}
_SETTINGS = {
    "user.name": "Firegoat CI",
    "user.email": "firegoat-ci@users.noreply.github.com",
    "commit.gpgSign": "false",
    "core.hooksPath": os.devnull,
    "core.excludesFile": os.devnull,
    "core.autocrlf": "false",
    "core.fsmonitor": "false",
    # A link on the branch must not lead a read or a write out of the folder.
    "core.symlinks": "false",
    "gc.autoDetach": "false",
    "maintenance.autoDetach": "false",
}
# Set inside git's hooks, where they name the user's own repository.
_OTHER_REPOSITORY = ("GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_NAMESPACE")


class HistoryError(FiregoatError):
    """The branch could not be read or written."""


class HistoryBranch:
    def __init__(
        self, remote_url: str, token: str | None = None, *, folder: Path | None = None, timeout_s: float = 120
    ) -> None:
        """With a `folder`, the copy is kept there, for next time and for working offline."""
        self._url = os.path.abspath(remote_url) if os.path.exists(remote_url) else remote_url
        self._token = token
        self._kept = folder
        self._timeout_s = timeout_s
        self._exits = ExitStack()
        self._default_branch: str | None = None
        self.exists = False  # as of the last fetch

    def __enter__(self) -> Self:
        if self._kept:
            from filelock import FileLock

            self._root = self._kept.absolute()
            self._root.mkdir(parents=True, exist_ok=True)
            (self._root / ".gitignore").write_text("*\n")
            self._exits.enter_context(FileLock(self._root / "lock"))
        else:
            self._root = Path(self._exits.enter_context(tempfile.TemporaryDirectory(prefix="firegoat-")))
        self._files = self._root / REMOTE_FILES
        self._files.mkdir(exist_ok=True)
        return self

    def __exit__(self, *exception: object) -> None:
        self._exits.close()

    def fetch(self) -> History:
        """The branch as it is now, or an empty history if there is none yet. Valid until the block ends."""
        self._git("init", "--quiet", "--template=")
        refs = self._git("ls-remote", "--symref", "origin", "HEAD", _REF)
        if default := re.search(r"^ref: refs/heads/(\S+)\tHEAD$", refs, re.MULTILINE):
            self._default_branch = default[1]
        self.exists = f"\t{_REF}\n" in refs
        if self.exists:
            self._git("fetch", "--quiet", "--no-tags", "--depth=1", "origin", _REF)
            self._git("reset", "--quiet", "--hard", "FETCH_HEAD")
            self._git("clean", "-qfdx")
        else:
            for folder in (self._root / "git", self._files):
                shutil.rmtree(folder)
            self._files.mkdir()
            self._git("init", "--quiet", "--template=")
        return History(self._files)

    def publish(self, run: Run) -> bool:
        """Adds a run of the default branch, a schedule or a release. Any other is left out: False."""
        self.fetch()
        if not belongs_on_branch(run, self._default_branch):
            return False
        self._push(
            lambda history: history.record(run, default_branch=self._default_branch), f"Record {run.id}"
        )
        return True

    def update(self, change: Callable[[History], None], message: str) -> None:
        """Applies the change to the newest history and pushes it. It may be applied more than once."""
        self.fetch()
        self._push(change, message)

    def _push(self, change: Callable[[History], None], message: str) -> None:
        for attempt in range(MOST_PUSHES):
            base = self._head()
            if not self.exists:
                for name, content in _FIRST_FILES.items():
                    (self._files / name).write_text(content)
            change(History(self._files))
            self._git("add", "--all")
            if not self._git("status", "--porcelain"):
                return
            self._git("commit", "--quiet", "--message", f"{message} [skip ci]")
            try:
                self._git("push", "--quiet", "origin", f"HEAD:{_REF}")
                return
            except HistoryError as error:
                time.sleep(random.uniform(0, min(0.1 * 2**attempt, 3)))
                self.fetch()
                # If nobody else pushed, the remote itself refused, and it gets one more try.
                if attempt and self._head() == base:
                    raise HistoryError(
                        f"{error} Writing {BRANCH} needs push access (in a workflow, `contents: write`)."
                    ) from None
        raise HistoryError(f"Others kept writing the branch {BRANCH}: gave up after {MOST_PUSHES} tries.")

    def _head(self) -> str | None:
        return self._git("rev-parse", "HEAD") if self.exists else None

    def _git(self, *arguments: str) -> str:
        try:
            done = subprocess.run(
                ["git", *arguments],
                cwd=self._files,
                env=self._environment(),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=self._timeout_s,
            )
        except FileNotFoundError:
            raise HistoryError(f"The branch {BRANCH} needs git, which is not installed.") from None
        except subprocess.TimeoutExpired:
            raise HistoryError(f"git {arguments[0]} of {BRANCH} took over {self._timeout_s:g} s.") from None
        if done.returncode:
            said = re.sub(r"(?<=://)[^/\s]*@", "", done.stderr)
            for secret in (self._token, self._credentials()) if self._token else ():
                said = said.replace(secret, "[token]")
            raise HistoryError(f"git {arguments[0]} of {BRANCH} failed: {one_line(said, 400).rstrip('.')}.")
        return done.stdout

    def _credentials(self) -> str:
        return base64.b64encode(f"x-access-token:{self._token}".encode()).decode()

    def _environment(self) -> dict[str, str]:
        """Settings travel here, so that the token is in no argument, URL or file."""
        settings = [*_SETTINGS.items(), ("remote.origin.url", self._url)]
        if self._token:
            header = f"http.{self._url}.extraHeader" if "://" in self._url else "http.extraHeader"
            # An empty value drops what the user's own settings hold.
            settings += [("credential.helper", ""), (header, "")]
            settings += [(header, f"Authorization: Basic {self._credentials()}")]
        env = {name: value for name, value in os.environ.items() if name not in _OTHER_REPOSITORY}
        first = int(env.get("GIT_CONFIG_COUNT") or 0)
        for index, (key, value) in enumerate(settings, first):
            env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        return env | {
            "GIT_CONFIG_COUNT": str(first + len(settings)),
            "GIT_DIR": str(self._root / "git"),
            "GIT_WORK_TREE": str(self._files),
            "GIT_TERMINAL_PROMPT": "0",
        }
