"""What the runner says about the job."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from firegoat_ci.errors import UsageError


@dataclass(frozen=True)
class Job:
    event: str
    payload: Mapping[str, Any]
    repository: str
    sha: str  # on many events this is not the commit to test
    ref: str
    actor: str
    workspace: Path
    api_url: str
    server_url: str
    url: str  # of this attempt at the workflow's run
    workflow: str = ""  # its file

    @classmethod
    def read(cls, environ: Mapping[str, str]) -> "Job":
        if "GITHUB_EVENT_PATH" not in environ:
            raise UsageError(
                "This is Firegoat CI's GitHub Action. Outside a workflow, use `firegoat-ci run`."
            )
        server, repository = environ["GITHUB_SERVER_URL"], environ["GITHUB_REPOSITORY"]
        attempt = environ.get("GITHUB_RUN_ATTEMPT", "1")
        return cls(
            event=environ["GITHUB_EVENT_NAME"],
            payload=json.loads(Path(environ["GITHUB_EVENT_PATH"]).read_bytes()),
            repository=repository,
            sha=environ["GITHUB_SHA"],
            ref=environ.get("GITHUB_REF", ""),
            actor=environ.get("GITHUB_ACTOR", ""),
            workspace=Path(environ["GITHUB_WORKSPACE"]).resolve(),
            api_url=environ["GITHUB_API_URL"],
            server_url=server,
            url=f"{server}/{repository}/actions/runs/{environ['GITHUB_RUN_ID']}/attempts/{attempt}",
            workflow=environ.get("GITHUB_WORKFLOW_REF", "").partition("@")[0],
        )

    def field(self, path: str) -> Any:
        """The payload's value at a dotted path, or null."""
        value: Any = self.payload
        for key in path.split("."):
            value = value.get(key) if isinstance(value, Mapping) else None
        return value

    @property
    def branch(self) -> str | None:
        return self.ref.removeprefix("refs/heads/") if self.ref.startswith("refs/heads/") else None

    @property
    def default_branch(self) -> str | None:
        # A schedule always runs there, and its payload may not name the repository.
        return self.branch if self.event == "schedule" else self.field("repository.default_branch")
