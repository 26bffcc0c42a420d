"""The job's workspace, which holds someone else's files, of a commit that may not be the one under test."""

import os
import subprocess
from pathlib import Path

from firegoat_ci.definitions.plan import Plan
from firegoat_ci.definitions.values import is_loopback
from firegoat_ci.errors import UsageError
from firegoat_ci.github.hosts import host_of
from firegoat_ci.github.job import Job

RESULTS = "firegoat-results"


def results_root(job: Job) -> Path:
    """A run's id is random, so the checkout can have planted nothing below this."""
    root = job.workspace / RESULTS
    if root.is_symlink() or root.is_file():
        raise UsageError(f"{RESULTS} is a link or a file in this checkout, but results go there. Remove it.")
    return root


def hand_back(job: Job, folder: Path) -> None:
    """The container is root, and a runner that is not could neither change nor clean up its files."""
    if os.geteuid() == 0 and folder.is_dir() and not folder.parent.is_symlink():
        owner = job.workspace.stat()
        inner = (Path(parent, name) for parent, folders, files in os.walk(folder) for name in folders + files)
        for path in (folder.parent, folder, *inner):
            os.lchown(path, owner.st_uid, owner.st_gid)


def holds(job: Job, path: Path, commit: str) -> bool:
    """Whether the path lies in a checkout of the commit, or of GitHub's test merge of it."""
    right = (
        {commit, job.sha} if job.event.startswith("pull_request") and job.ref.endswith("/merge") else {commit}
    )
    # Where the runner has no git, actions/checkout unpacks an archive, by default of GITHUB_SHA.
    return (_head(checkout_of(job, path)) or job.sha) in right


def checkout_of(job: Job, path: Path) -> Path:
    """A submodule's `.git` is a file, so it counts as part of its superproject."""
    path = path.resolve()
    around = (folder for folder in (path, *path.parents) if folder.is_relative_to(job.workspace))
    return next((folder for folder in around if (folder / ".git").is_dir()), job.workspace)


def _head(checkout: Path) -> str:
    # Naming the folder outright also spares git's objection to another user's repository.
    command = ["git", f"--git-dir={checkout / '.git'}", "rev-parse", "HEAD"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def require_builds_of(commit: str, plan: Plan, config: Path, job: Job) -> None:
    builds = {path.name: path for path in plan.packages}
    for host, target in plan.url_map.items():
        if target.directory or is_loopback(host_of(target.url)):
            builds[host] = target.directory or config
    if foreign := [name for name, path in builds.items() if not holds(job, path, commit)]:
        raise wrong_checkout(job, commit, ", ".join(foreign))


def wrong_checkout(job: Job, commit: str, what: str) -> UsageError:
    return UsageError(
        f"This job is to test {commit}, but {what} would come from a checkout of another commit. "
        f"On `{job.event}`, give actions/checkout that commit as its `ref`."
    )
