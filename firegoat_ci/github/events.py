"""From an event to the commit to test, its pull request, and whether it may run with secrets."""

import re
from dataclasses import dataclass, replace

from firegoat_ci.errors import UsageError
from firegoat_ci.github.api import Api
from firegoat_ci.github.hosts import Announcement, State
from firegoat_ci.github.job import Job
from firegoat_ci.github.shapes import (
    Account,
    Comment,
    CommitStatus,
    DeploymentStatus,
    GitRef,
    PullRequest,
)

DEPENDABOT = "dependabot[bot]"
_BY_HAND = "To test it, start the workflow by hand."
_COMMAND = re.compile(r"\s*/firegoat[ \t]+run(?!\S)[ \t`]*([^\s`]*)", re.I)
_VERCEL_STATES: dict[str, State] = {
    "success": "ready",
    "ready": "ready",
    "error": "failed",
    "failed": "failed",
}


class NotOurs(Exception):
    """The event asks nothing of the Action, which then writes nothing."""


@dataclass(frozen=True)
class Subject:
    commit: str
    branch: str | None = None
    pull: PullRequest | None = None
    queued: int | None = None  # in a merge queue, the number of the group's last pull request
    trigger: Announcement | None = None  # the deployment or status that started the workflow
    refusal: str | None = None  # why it may not run, in Markdown

    @property
    def proposed(self) -> bool:
        return self.pull is not None or self.queued is not None


def find_subject(job: Job, api: Api, name: str) -> Subject:
    if job.event == "issue_comment":
        return _commanded(job, api)
    subject = _automatic(job, api, name)
    pull = subject.pull
    # A schedule's actor is whoever last edited the workflow.
    actor = job.actor if job.event != "schedule" else None
    if pull and pull.from_fork:
        why = "This pull request comes from a fork, and code from a fork does not run with secrets"
    elif DEPENDABOT in (actor, pull and pull.user and pull.user.login):
        why = (
            "This change comes from Dependabot, and dependencies that nobody has read do not run with secrets"
        )
    else:
        return subject
    return replace(subject, refusal=f"{why}. {_how_to_ask(subject.commit) if pull else _BY_HAND}")


def _how_to_ask(commit: str) -> str:
    return (
        "Someone with write access can read the change, then comment:\n\n"
        f"```\n/firegoat run {commit}\n```\n\n"
        "That needs a workflow on `issue_comment`, such as Firegoat CI's `workflows/comment-command.yml`."
    )


def _automatic(job: Job, api: Api, name: str) -> Subject:
    if payload := job.field("pull_request"):
        return _of_pull(PullRequest.model_validate(payload))
    match job.event:
        case "merge_group":
            number = re.search(r"/pr-(\d+)-[0-9a-f]+$", job.field("merge_group.head_ref"))
            return Subject(job.field("merge_group.head_sha"), queued=int(number[1]) if number else 0)
        case "deployment_status":
            status = DeploymentStatus.model_validate(job.field("deployment_status"))
            trigger = Announcement.of_deployment(job.field("deployment.environment"), status)
            return _announced(job, api, job.field("deployment.sha"), trigger)
        case "status":
            posted = CommitStatus.model_validate({**job.payload, "creator": job.field("sender")})
            if f"{posted.context}/".casefold().startswith(f"{name}/".casefold()):
                raise NotOurs("this status is Firegoat CI's own")
            return _announced(job, api, job.field("sha"), Announcement.of_status(posted))
        case "repository_dispatch":
            return _dispatched(job, api)
        case "workflow_run":
            return _by_commit(job, api, job.field("workflow_run.head_sha"))
    if job.field("deleted") or job.field("action") in ("deleted", "unpublished"):
        raise NotOurs("the branch, tag or release was removed")
    # A status on a pull request's head counts for it, whatever the event, so it gets the same test.
    pulls = _pulls_with(api, job.sha) if job.branch not in (None, job.default_branch) else []
    return Subject(job.sha, job.branch, _own_pull(job, pulls, job.sha))


def _of_pull(pull: PullRequest) -> Subject:
    if pull.state != "open":
        raise NotOurs(f"pull request #{pull.number} is closed")
    return Subject(pull.head.sha, pull.head.ref, pull)


def _commanded(job: Job, api: Api) -> Subject:
    comment = Comment.model_validate(job.field("comment"))
    command = _COMMAND.match(comment.body)
    # Others can edit a comment, so only a new one speaks for its author.
    if not command or job.field("action") != "created" or job.field("issue.pull_request") is None:
        raise NotOurs("this is not a new `/firegoat run` comment on a pull request")
    if not api.has_write_access(comment.user):
        raise NotOurs("only someone with write access can ask for a run")
    subject = _of_pull(api.get(PullRequest, f"pulls/{job.field('issue.number')}"))
    asked = command[1].lower()
    if asked == subject.commit:
        return subject
    if re.fullmatch("[0-9a-f]{40}", asked):
        why = f"The command names {asked}, which is not the head of this pull request."
    else:
        why = "The command needs all 40 digits of the commit, because another commit can share a short SHA."
    return replace(subject, refusal=f"{why} {_how_to_ask(subject.commit)}")


def _dispatched(job: Job, api: Api) -> Subject:
    keys = ("git.sha", "sha", "head_sha", "commit")
    commit = next(filter(None, (job.field(f"client_payload.{key}") for key in keys)), None)
    kind, _, state = str(job.field("action")).rpartition(".")
    if kind == "vercel.deployment":
        name = f"{job.field('client_payload.environment')} - {job.field('client_payload.project.name')}"
        sender = Account.model_validate(job.field("sender"))
        url = job.field("client_payload.url")
        if not commit:
            raise NotOurs("this deployment was not made from a commit")
        return _announced(
            job, api, commit, Announcement(name, _VERCEL_STATES.get(state, "pending"), url, sender)
        )
    return _by_commit(job, api, commit) if commit else Subject(job.sha, job.branch)


def _announced(job: Job, api: Api, commit: str, trigger: Announcement) -> Subject:
    if trigger.state not in ("ready", "failed"):
        raise NotOurs(f"'{trigger.name}' has not finished")
    subject = _by_commit(job, api, commit)
    if subject.refusal:  # a push has overtaken the build, and its own build will follow
        raise NotOurs(f"{commit} is not the head of a branch or of an open pull request")
    return replace(subject, trigger=trigger)


def _by_commit(job: Job, api: Api, named: object) -> Subject:
    commit = str(named).lower()
    if not re.fullmatch("[0-9a-f]{40}", commit):
        raise UsageError(f"The event names the commit {named!r}. Send all 40 digits of its SHA.")
    pulls = _pulls_with(api, commit)
    if pull := _own_pull(job, pulls, commit):
        return _of_pull(pull)
    tips = [ref.ref for ref in api.whole(GitRef, "git/matching-refs/heads/") if ref.object.sha == commit]
    if branches := [ref.removeprefix("refs/heads/") for ref in tips]:
        return Subject(commit, job.default_branch if job.default_branch in branches else branches[0])
    if any(pull.merged_at and pull.merge_commit_sha == commit for pull in pulls):
        return Subject(commit)
    # GitHub lists no pull request for a fork's commit.
    if pull := next((p for p in api.each(PullRequest, "pulls", state="open") if p.head.sha == commit), None):
        return _of_pull(pull)
    why = (
        f"{commit} is not the head of a branch or of an open pull request, nor the merge of one. "
        "So it may be a fork's, and code from a fork does not run with secrets"
    )
    return Subject(commit, refusal=f"{why}. {_BY_HAND}")


def _pulls_with(api: Api, commit: str) -> list[PullRequest]:
    return list(api.each(PullRequest, f"commits/{commit}/pulls"))


def _own_pull(job: Job, pulls: list[PullRequest], commit: str) -> PullRequest | None:
    heads = [
        pull for pull in pulls if pull.state == "open" and pull.head.sha == commit and not pull.from_fork
    ]
    return min(heads, key=lambda pull: (pull.base.ref != job.default_branch, pull.number), default=None)
