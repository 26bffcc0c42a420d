"""Who is writing to GitHub, so that two writers can tell whose turn it is."""

from firegoat_ci.errors import UsageError
from firegoat_ci.records.base import Record


class Author(Record):
    name: str
    run_id: str
    started_ms: int  # 0 for a refusal, which gives way to any real run
    job_url: str
    commit: str
    pull_request: int | None
    login: str | None = None  # the token's account, once a reply has named it


class NameTaken(UsageError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"Two steps of this workflow run both report as '{name}', so one would hide the other's verdict. "
            "Give each its own `name`, such as one that holds the matrix's value."
        )
