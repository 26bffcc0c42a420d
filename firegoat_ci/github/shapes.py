"""The parts of GitHub's objects that the Action reads, in event payloads and API replies alike."""

from pydantic import Field

from firegoat_ci.records.base import Record


class Account(Record):
    login: str
    type: str = "User"


class Repository(Record):
    full_name: str


class Side(Record):
    sha: str
    ref: str
    repo: Repository | None = None  # null once a fork is deleted


class PullRequest(Record):
    number: int
    state: str
    user: Account | None = None
    head: Side
    base: Side
    merged_at: str | None = None
    merge_commit_sha: str | None = None  # before the merge, of GitHub's test merge

    @property
    def from_fork(self) -> bool:
        return not (
            self.head.repo and self.base.repo and self.head.repo.full_name == self.base.repo.full_name
        )


class ChangedFile(Record):
    filename: str
    previous_filename: str | None = None


class Comment(Record):
    id: int
    body: str = ""
    user: Account | None = None


class CommitStatus(Record):
    state: str
    context: str
    description: str | None = None
    target_url: str | None = None
    creator: Account | None = None


class Deployment(Record):
    id: int
    environment: str


class DeploymentStatus(Record):
    state: str
    creator: Account | None = None
    environment_url: str | None = None
    target_url: str | None = None


class App(Record):
    slug: str = ""


class CheckOutput(Record):
    summary: str | None = None


class CheckRun(Record):
    name: str
    conclusion: str | None = None
    app: App | None = None
    output: CheckOutput = Field(default_factory=CheckOutput)


class GitObject(Record):
    sha: str
    path: str = ""  # in a tree


class GitRef(Record):
    ref: str
    object: GitObject


class Tree(Record):
    tree: list[GitObject]
    truncated: bool = False


class Blob(Record):
    content: str  # base64


class Permission(Record):
    permission: str
