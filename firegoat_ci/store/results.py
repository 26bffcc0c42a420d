"""A run's folder. Each rollout's files are written once and are the only truth; `run.json` sums them up."""

import os
import secrets
import shutil
from pathlib import Path
from typing import TypeVar

import orjson
from pydantic import ValidationError

from firegoat_ci.errors import UsageError
from firegoat_ci.records.atif import from_atif, to_atif
from firegoat_ci.records.base import FORMAT_VERSION, now
from firegoat_ci.records.network import Exchange
from firegoat_ci.records.rollout import Artifacts, Rollout
from firegoat_ci.records.run import Run

Stored = TypeVar("Stored", Run, Rollout)


def new_run_id() -> str:
    at = now()
    return f"{at:%Y%m%d-%H%M%S}-{at.microsecond // 1000:03x}{secrets.token_hex(3)}"


def write_atomically(path: Path, content: bytes | str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    draft.write_bytes(content.encode() if isinstance(content, str) else content)
    os.replace(draft, path)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def find(cls, name: str | Path, out: Path) -> "RunFolder":
        """By a run's folder, its `run.json`, its id under `out`, or `latest`."""
        if str(name) == "latest" and (runs := cls.all_under(out)):
            return runs[-1]
        for path in (Path(name), out / name):
            folder = path.parent if path.name == "run.json" else path
            if (folder / "run.json").is_file():
                return cls(folder)
        newest = ", ".join(run.path.name for run in cls.all_under(out)[:-4:-1])
        advice = (
            f"Give `latest` or an id; the newest are {newest}" if newest else "Name the results with --out"
        )
        raise UsageError(f"There is no run '{name}', as a folder or under {out}. {advice}.")

    @classmethod
    def all_under(cls, folder: Path) -> list["RunFolder"]:
        """Every run at or below the folder, oldest first."""
        found = []
        for parent, folders, files in os.walk(folder):
            if "run.json" in files:
                found.append(cls(Path(parent)))
                folders.clear()
        return sorted(found, key=lambda run: (run.path.name, run.path))

    def save(self, run: Run) -> None:
        write_atomically(self.path / "run.json", run.model_dump_json(indent=2) + "\n")

    def load(self) -> Run:
        """As last summed up. After a hard kill, `rollouts` holds more than this does."""
        return _read(Run, self.path / "run.json")

    def rollout_path(self, rollout_id: str) -> Path:
        if Path(rollout_id).name != rollout_id or rollout_id.startswith("."):
            raise UsageError(f"{rollout_id!r} is not a rollout's id.")
        return self.path / "rollouts" / rollout_id

    def add(self, rollout: Rollout, artifacts: Artifacts) -> None:
        """The rollout's folder appears whole or not at all."""
        files = {
            "rollout.json": rollout.model_dump_json(indent=2).encode(),
            "trace.json": orjson.dumps(to_atif(artifacts.trace, rollout.id), option=orjson.OPT_INDENT_2),
            "network.jsonl": "".join(f"{e.model_dump_json()}\n" for e in artifacts.network).encode(),
            "workspace.diff": artifacts.diff.encode(),
            **artifacts.images,
        }
        draft = self.path / "rollouts" / f".{rollout.id}"
        for name, content in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(content)
        draft.rename(self.rollout_path(rollout.id))

    def remove_drafts(self) -> None:
        """Of rollouts that were being written when the run was killed."""
        for draft in self.path.glob("rollouts/.*"):
            shutil.rmtree(draft, ignore_errors=True)

    def amend(self, rollout: Rollout) -> None:
        """Replaces the record alone, when a person decides a check that was pending."""
        write_atomically(self.rollout_path(rollout.id) / "rollout.json", rollout.model_dump_json(indent=2))

    def copy_from(self, other: "RunFolder", rollout_id: str) -> None:
        # Links stay links: a shard's folder came from another machine.
        shutil.copytree(other.rollout_path(rollout_id), self.rollout_path(rollout_id), symlinks=True)

    def rollout(self, rollout_id: str) -> Rollout:
        return _read(Rollout, self.rollout_path(rollout_id) / "rollout.json")

    def rollouts(self) -> list[Rollout]:
        found = [_read(Rollout, path) for path in self.path.glob("rollouts/[!.]*/rollout.json")]
        return sorted(found, key=lambda rollout: (rollout.lane, rollout.slot, rollout.attempt))

    def artifacts(self, rollout_id: str) -> Artifacts:
        folder = self.rollout_path(rollout_id)
        try:
            return Artifacts(
                trace=from_atif(orjson.loads((folder / "trace.json").read_bytes())),
                network=[
                    Exchange.model_validate_json(line)
                    for line in (folder / "network.jsonl").read_bytes().splitlines()
                ],
                diff=(folder / "workspace.diff").read_bytes().decode(),
                images={
                    path.relative_to(folder).as_posix(): path.read_bytes()
                    for path in folder.rglob("*.png")
                    if not path.is_symlink()
                },
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UsageError(f"{folder} is not a whole rollout: {error}") from error


def _read(kind: type[Stored], path: Path) -> Stored:
    try:
        record = kind.model_validate_json(path.read_bytes())
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise UsageError(f"{path} is not a Firegoat CI result: {place} {first['msg']}.") from error
    if record.format_version > FORMAT_VERSION:
        raise UsageError(f"{path} is from a newer Firegoat CI. Upgrade to read it.")
    return record
