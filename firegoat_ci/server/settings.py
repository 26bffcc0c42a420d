"""What the operator chose. The worker gets the same, as JSON."""

from pathlib import Path

from firegoat_ci.engine.options import SandboxChoice
from firegoat_ci.records.base import Record


class Settings(Record):
    data: Path
    config: Path | None = None  # its prompts belong to the first organisation
    host: str = "127.0.0.1"
    port: int
    public_url: str | None = None
    sandbox: SandboxChoice = "auto"
    concurrency: int = 4
    run_budget: float | None
    daily_budget: float | None
    allow_target: tuple[str, ...] = ()
    allow_image: tuple[str, ...] = ()
