"""Past results: a folder of small files, each written whole, so that writers need no lock.

runs/MONTH/TIME_RUN.json      a run's lanes
advice/MONTH/TIME_RUN.json    its recommendations
insights/MONTH/TIME_ID.json   one edit of a card
remote/                       a copy of the `firegoat-history` branch, read together with the rest
"""

import hashlib
import os
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import quote

from pydantic import ValidationError

from firegoat_ci.errors import FiregoatError
from firegoat_ci.records.base import now
from firegoat_ci.records.run import Baseline, Run
from firegoat_ci.store import baseline, cadence
from firegoat_ci.store.baseline_standing import set_aside
from firegoat_ci.store.history_records import (
    HISTORY_VERSION,
    INTERRUPTED,
    Advice,
    CardEdit,
    PastRun,
    Stored,
    stamp,
)
from firegoat_ci.store.results import write_atomically

if TYPE_CHECKING:
    from firegoat_ci.definitions.plan import Plan

Kind = TypeVar("Kind", bound=Stored)

REMOTE = "remote"
REMOTE_FILES = "files"
# A file that starts so needs no parsing for its version.
_AS_WRITTEN = b'{"format_version":%d,' % HISTORY_VERSION


class History:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # Files that were passed over, and why. One bad file must not cost all the others.
        self.unreadable: dict[str, str] = {}

    def record(self, run: Run, *, overridden: bool | None = None, default_branch: str | None = None) -> None:
        """Keeps the run, in place of any with its id. See `set_aside` for the options."""
        key = quote(run.id, safe="")
        path = self._files("runs").get(key)
        earlier = next(self._read(PastRun, [path]), None) if path else None
        # A review knows neither the options nor the checkout of then, and a resume keeps those rollouts.
        if earlier and not earlier.tested_default:
            aside = earlier.aside
        elif earlier and overridden is None:
            aside = None
        else:
            aside = set_aside(run, overridden=overridden, default_branch=default_branch)
        aside = aside or (INTERRUPTED if run.interrupted else None)
        # The run comes last: once it shows, all of it is there.
        advice = Advice.of(run, aside)
        self._write("advice", run.started_at, key, advice if advice.sightings else None)
        self._write("runs", run.started_at, key, PastRun.of(run, aside))

    def revision(self) -> tuple[int, ...]:
        """Cheap, and changes with any write, so that what was worked out can be kept until then."""
        roots = (self.folder, self.folder / REMOTE / REMOTE_FILES)
        kinds = (root / kind for root in roots for kind in ("runs", "advice", "insights"))
        return tuple(month.stat().st_mtime_ns for kind in kinds for month in sorted(kind.glob("*")))

    def baselines(self, run: Run) -> dict[str, Baseline]:
        """For each of the run's lanes: its baseline and what changed, or why it has none."""
        search = baseline.Search(run)
        for path in self._newest_first("runs", since=run.started_at - baseline.OLDEST):
            if search.done:
                break
            content = self._bytes(path)
            if search.may_use(content) and (past := self._parse(PastRun, path, content)):
                search.offer(past)
        found = search.results()
        for each in found.values():
            if each.missing_because and self.unreadable:
                each.missing_because += " Some of the history is unreadable: see `firegoat-ci history`."
        return found

    def due(self, plan: "Plan", at: datetime | None = None) -> "Plan":
        """The plan with only the lanes whose cadence asks for a run. The others are skipped."""
        at = at or now()
        return cadence.due(plan, self.runs(since=at - cadence.LONGEST_PERIOD), at)

    def runs(self, since: datetime | None = None) -> Iterator[PastRun]:
        """The newest first."""
        return self._read(PastRun, self._newest_first("runs", since))

    def releases(self) -> list[PastRun]:
        """The newest first."""
        return [run for run in self.runs() if run.release]

    def advice(self) -> Iterator[Advice]:
        """The oldest first."""
        return self._read(Advice, self._newest_first("advice")[::-1])

    def edits(self) -> list[CardEdit]:
        """The oldest first."""
        return sorted(self._read(CardEdit, self._newest_first("insights")), key=lambda edit: edit.at)

    def add_edit(self, edit: CardEdit) -> None:
        # Named by its content, so that a push which is tried again adds no second comment.
        digest = hashlib.sha256(edit.model_dump_json().encode()).hexdigest()[:12]
        self._write("insights", edit.at, f"{edit.card}-{digest}", edit)

    def _write(self, kind: str, at: datetime, key: str, record: Stored | None) -> None:
        time = stamp(at)
        path = self.folder / kind / time[:7] / f"{time}_{key}.json"
        stale = {Path(old) for old_key, old in _listing(self.folder / kind) if old_key == key}
        try:
            if record:
                write_atomically(path, record.model_dump_json(exclude_none=True) + "\n")
                stale.discard(path)
            for old in stale:
                old.unlink(missing_ok=True)
        except OSError as error:
            raise FiregoatError(f"Cannot write the history in {self.folder}: {error.strerror}.") from error

    def _files(self, kind: str) -> dict[str, str]:
        """Paths by key. Where the branch has a run too, its copy counts."""
        return dict([*_listing(self.folder / kind), *_listing(self.folder / REMOTE / REMOTE_FILES / kind)])

    def _newest_first(self, kind: str, since: datetime | None = None) -> list[str]:
        named = sorted((path.rpartition(os.sep)[2], path) for path in self._files(kind).values())
        oldest = stamp(since) if since else ""
        return [path for name, path in reversed(named) if name >= oldest]

    def _read(self, kind: type[Kind], paths: list[str]) -> Iterator[Kind]:
        return (record for path in paths if (record := self._parse(kind, path, self._bytes(path))))

    def _bytes(self, path: str) -> bytes:
        try:
            with open(path, "rb", buffering=0) as file:
                return file.read().removeprefix(b"\xef\xbb\xbf")
        except OSError as error:
            self.unreadable[path] = f"{error.strerror}."
            return b""

    def _parse(self, kind: type[Kind], path: str, content: bytes) -> Kind | None:
        try:
            if content.startswith(_AS_WRITTEN) or _version(content) <= HISTORY_VERSION:
                return kind.model_validate_json(content)
            why = "It is from a newer Firegoat CI. Upgrade to read it."
        except ValidationError as error:
            first = error.errors()[0]
            problem = f"{'.'.join(map(str, first['loc']))} {first['msg']}".strip()
            why = f"It is damaged ({problem}). Restore or delete it."
        self.unreadable.setdefault(path, why)
        return None


def _version(content: bytes) -> int:
    """Read apart from the rest, which a newer format may shape in any way."""
    return Stored.model_validate_json(content).format_version


def _listing(folder: Path) -> Iterator[tuple[str, str]]:
    """Keys and paths, as strings: there may be tens of thousands."""
    for parent, _, names in os.walk(folder):
        for name in names:
            if name.endswith(".json") and not name.startswith("."):
                yield name[:-5].partition("_")[2] or name, f"{parent}{os.sep}{name}"
