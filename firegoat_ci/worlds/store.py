"""A world's recordings on disk: a JSON file a host, and large or binary bodies beside them."""

import hashlib
import json
import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from firegoat_ci.errors import DefinitionError, Problem, UsageError
from firegoat_ci.worlds.capture import Batch, body_id
from firegoat_ci.worlds.recording import Recording, host_of, in_bulk

FORMAT_VERSION = 1
# Git must not change the line ends of a body that a client checks against a hash.
_ATTRIBUTES = "* -text\n"


@dataclass(frozen=True)
class Saved:
    added: int
    known: int  # were there already
    removed: int


def inside(folder: Path, name: str) -> Path:
    """A file of the world. A pull request must not serve the runner's own files to an agent."""
    path = (folder / name).resolve()
    if not path.is_relative_to(folder.resolve()) or not path.is_file():
        raise DefinitionError([Problem(f"'{name}' is not a file inside this world.", str(folder))])
    return path


def read_recordings(folder: Path) -> dict[str, list[Recording]]:
    """By file name."""
    paths = sorted(folder.glob("recordings/*.json"))
    return {path.name: _read(inside(folder, f"recordings/{path.name}")) for path in paths}


@cache
def _validator() -> TypeAdapter[list[Recording]]:
    return TypeAdapter(list[Recording])


def _read(path: Path) -> list[Recording]:
    def refuse(message: str, line: int | None = None) -> DefinitionError:
        return DefinitionError([Problem(message, str(path), line)])

    try:
        document = json.loads(path.read_bytes())
    except json.JSONDecodeError as error:
        raise refuse(f"This is not JSON: {error.msg}.", error.lineno) from error
    except (OSError, ValueError, RecursionError) as error:
        raise refuse(f"Cannot read this file: {error}.") from error
    if not isinstance(document, dict) or not isinstance(document.get("format_version"), int):
        raise refuse("This has no format_version. If it is a HAR file, use `firegoat-ci world import`.")
    if document["format_version"] > FORMAT_VERSION:
        raise refuse("This is from a newer Firegoat CI. Upgrade to read it.")
    if unknown := document.keys() - {"format_version", "exchanges"}:
        raise refuse(f"Unknown key '{min(unknown)}'. Keep notes elsewhere: an import rewrites this file.")
    try:
        return _validator().validate_python(document.get("exchanges"))
    except ValidationError as error:
        first = error.errors()[0]
        raise refuse(f"{'.'.join(map(str, ('exchanges', *first['loc'])))}: {first['msg']}.") from error


def content_id(recording: Recording) -> str:
    content = json.dumps([recording["request"], recording["response"]], sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()[:12]


def _is_untouched(recording: Recording, folder: Path) -> bool:
    """Whether it, and the body beside it, are still as an import wrote them."""
    name = recording["response"].get("file")
    return recording.get("id") == content_id(recording) and (
        name is None
        or not (folder / name).is_file()
        or body_id((folder / name).read_bytes()) == Path(name).stem
    )


@in_bulk()
def save(folder: Path, batch: Batch, *, replace: bool = False) -> Saved:
    """Adds what is new. `replace` first drops earlier imports, but never an exchange that someone edited."""
    from firegoat_ci.store.results import write_atomically

    before = read_recordings(folder)
    files = {
        name: [old for old in recordings if not (replace and _is_untouched(old, folder))]
        for name, recordings in before.items()
    }
    # Counted, since a request that got the same reply three times must get it three times again.
    present = Counter(old.get("id") for recordings in files.values() for old in recordings)
    removed = sum(map(len, before.values())) - present.total()
    added = 0
    for recording in batch.recordings:
        identity = content_id(recording)
        present[identity] -= 1
        if present[identity] < 0:
            name = re.sub(r"[^\w.-]", "_", host_of(recording["request"]["url"])) + ".json"
            files.setdefault(name, []).append({"id": identity, **recording})
            added += 1
    used = {recording["response"].get("file") for recordings in files.values() for recording in recordings}
    try:
        for name, body in batch.files.items():
            if name in used and not (folder / name).exists():
                write_atomically(folder / name, body)
        if batch.files and not (folder / "bodies/.gitattributes").exists():
            write_atomically(folder / "bodies/.gitattributes", _ATTRIBUTES)
        for name, recordings in files.items():
            if recordings and recordings != before.get(name):
                write_atomically(folder / "recordings" / name, _render(recordings))
            elif before.get(name) and not recordings:
                (folder / "recordings" / name).unlink()
        unused = {old["response"].get("file") for recordings in before.values() for old in recordings} - used
        rules = b"".join(path.read_bytes() for path in folder.glob("world.y*ml"))
        for path in folder.glob("bodies/*"):
            if f"bodies/{path.name}" in unused and path.name.encode() not in rules:
                path.unlink()
    except OSError as error:
        raise UsageError(f"Cannot write {error.filename}: {error.strerror}.") from error
    return Saved(added, len(batch.recordings) - added, removed)


def _render(recordings: list[Recording]) -> bytes:
    document = {"format_version": FORMAT_VERSION, "exchanges": recordings}
    return TypeAdapter(dict[str, Any]).dump_json(document, indent=2) + b"\n"  # `json` indents slowly
