"""What the main step leaves for the post step, in case it cannot finish."""

from pathlib import Path

from firegoat_ci.github.author import Author
from firegoat_ci.github.outcome import Outcome
from firegoat_ci.records.base import Record
from firegoat_ci.store.results import write_atomically

STATE = "handover"


class Handover(Record):
    """Kept in HOME, which both steps share and no checkout touches. Removed once all is posted."""

    author: Author
    container: str | None = None
    outcome: Outcome | None = None

    @property
    def path(self) -> Path:
        return Path.home() / f".firegoat-{self.author.run_id}.json"

    def save(self) -> None:
        write_atomically(self.path, self.model_dump_json())
