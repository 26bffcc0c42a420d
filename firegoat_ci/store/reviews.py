"""People's verdicts on checks. They are kept in each rollout's folder, so they travel with it."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pydantic import Field, ValidationError

from firegoat_ci.errors import UsageError
from firegoat_ci.records.base import FORMAT_VERSION, Record, now
from firegoat_ci.records.rollout import Result
from firegoat_ci.store.results import RunFolder, write_atomically

Decision = Literal["pass", "fail"]


class Review(Record):
    slug: str
    criterion: str
    result: Decision
    reviewer: str
    note: str = ""
    at: datetime = Field(default_factory=now)
    # What the judge had said. Null for a `human` check.
    judged: Result | None = None
    judge_reason: str | None = None


class _File(Record):
    format_version: int = FORMAT_VERSION
    reviews: list[Review]


def load_reviews(folder: RunFolder, rollout_id: str) -> list[Review]:
    """Oldest first. Of several on one check, the last stands."""
    path = folder.rollout_path(rollout_id) / "reviews.json"
    try:
        stored = _File.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return []
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    except ValidationError as error:
        raise UsageError(f"{path} is not a list of reviews: {error.errors()[0]['msg']}.") from error
    if stored.format_version > FORMAT_VERSION:
        raise UsageError(f"{path} is from a newer Firegoat CI. Upgrade to read it.")
    return stored.reviews


def save_reviews(folder: RunFolder, rollout_id: str, reviews: Sequence[Review]) -> None:
    path = folder.rollout_path(rollout_id) / "reviews.json"
    write_atomically(path, _File(reviews=list(reviews)).model_dump_json(indent=2) + "\n")
