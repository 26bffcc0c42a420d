"""Whether a run speaks for the default branch. Only those are baselines, trends and a cadence's runs."""

import os
import subprocess

from firegoat_ci.records.run import Run, Source

_USUAL_DEFAULTS = ("main", "master", "trunk")


def set_aside(run: Run, *, overridden: bool | None = None, default_branch: str | None = None) -> str | None:
    """Why the run does not speak for the default branch, to follow the words "the run".

    `overridden`: the caller changed the file's url-map for this run. If that is not known, any preview's
    URL outside CI counts as one. `default_branch` is asked of the working directory's clone if not given.
    """
    if run.regraded_from:
        return "was a regrade"
    if run.shard and run.shard[1] > 1:
        return "was one shard"
    if overridden is None:
        mapped = any("://" in (preview.target or "") for preview in run.previews)
        # A workflow's url-map is how that repository tests every commit, so it is no override.
        overridden = mapped and not run.source.event
    if elsewhere := _off_default_branch(run, default_branch):
        return elsewhere
    if overridden:
        return "overrode the url-map"
    return "tested uncommitted changes" if _has_uncommitted_changes(run.source) else None


def belongs_on_branch(run: Run, default_branch: str | None) -> bool:
    """A release of an older line is listed there too, though it is no baseline."""
    if _is_proposed(run.source):
        return False
    return bool(run.release) or not _off_default_branch(run, default_branch)


def _is_proposed(source: Source) -> bool:
    return bool(source.pull_request) or source.event in ("pull_request", "pull_request_target", "merge_group")


def _has_uncommitted_changes(source: Source) -> bool:
    """To tracked files, as for `git describe --dirty`. What a CI job's steps change is part of its build."""
    if source.event or not source.commit or os.environ.get("CI"):
        return False
    lines = ask_git("--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno").splitlines()
    return f"# branch.oid {source.commit}" in lines and not lines[-1].startswith("#")


def _off_default_branch(run: Run, default_branch: str | None) -> str | None:
    source = run.source
    if _is_proposed(source):
        return "tested a pull request"
    if source.event in ("schedule", "release"):
        return None
    if not source.branch:
        # With no commit either, there is no repository, and so no other branch.
        return "tested a commit on no branch" if source.commit and not run.release else None
    default_branch = default_branch or _default_branch()
    if source.branch in ([default_branch] if default_branch else _USUAL_DEFAULTS):
        return None
    return f"tested the branch {source.branch}"


def _default_branch() -> str:
    return ask_git("symbolic-ref", "refs/remotes/origin/HEAD").removeprefix("refs/remotes/origin/")


def ask_git(*arguments: str) -> str:
    """The answer of the working directory's clone, or nothing."""
    try:
        done = subprocess.run(["git", *arguments], capture_output=True, text=True, errors="replace")
    except OSError:
        return ""
    return done.stdout.strip() if done.returncode == 0 else ""
