"""Who is writing to GitHub, so that two writers can tell whose turn it is."""

import hashlib

from firegoat_ci.errors import UsageError
from firegoat_ci.records.base import Record


class Author(Record):
    name: str
    run_id: str
    started_ms: int  # 0 for a refusal, which gives way to any real run
    job_url: str
    commit: str
    pull_request: int | None
    # Short hashes of the workflow's file, and of the inputs that choose the lanes.
    workflow: str = ""
    lanes: str = ""
    login: str | None = None  # the token's account, once a reply has named it


class NameTaken(UsageError):
    def __init__(self, name: str, other_job: str) -> None:
        super().__init__(
            f"Another step, in {other_job}, also reports on this commit as '{name}', so one would hide the "
            "other's verdict. Give each workflow and each job of a matrix its own `name`."
        )


def short_hash(*parts: str | None) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:6]
