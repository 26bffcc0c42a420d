"""The network log: what a sandbox sent, as the gateway saw it."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from firegoat_ci.records.base import Record, now
from firegoat_ci.records.trace import Phase

Route = Literal["preview", "package", "world", "model", "internet", "blocked"]


class Message(Record):
    """One side of an HTTP exchange, as the sandbox saw it."""

    headers: list[tuple[str, str]] = Field(default_factory=list)
    # Decoded text. Null for a binary body, or one too large to keep; never a part of one.
    body: str | None = None
    size: int = 0


class Exchange(Record):
    """One HTTP exchange or, where `method` is null, one connection or look-up that was not read."""

    phase: Phase
    route: Route
    host: str
    port: int
    at: datetime = Field(default_factory=now)
    scheme: str | None = None
    method: str | None = None
    target: str | None = None  # path and query
    status: int | None = None
    request: Message | None = None
    response: Message | None = None
    duration_ms: float | None = None
    # Why it was blocked or broke off, a failed TLS handshake included.
    error: str | None = None
    # The mapped host, or the package of the pull request, that answered: evidence for `must-reach`.
    reached: str | None = None
    # A world had no answer for it.
    missed: bool = False
