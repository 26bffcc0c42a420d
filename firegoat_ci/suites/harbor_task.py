"""One Harbor task's folder: finding it, reading it, and staging the files that go into its sandbox."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from pathspec import GitIgnoreSpec

from firegoat_ci.cache import cached_folder
from firegoat_ci.definitions.hashing import content_hash, data_hash
from firegoat_ci.definitions.plan import Dockerfile
from firegoat_ci.definitions.yaml_file import did_you_mean
from firegoat_ci.errors import UsageError
from firegoat_ci.suites.harbor_toml import TaskToml, Verifier, read_text, read_toml, refusal

_LEADS_OUT = "This link leads out of the task. Put a copy in its place."
_IGNORE_FILE = ".harborignore"
# Benchmarks mark their files, to be found if they leak into training data. Agents never see the mark.
_CANARY = re.compile(r"<!--.*canary.*-->|#.*canary.*", re.IGNORECASE)
_FILES_NOT_SUPPORTED = {
    "environment/docker-compose.yaml": "Docker Compose",
    "trajectory.json": "an earlier conversation to continue",
}


@dataclass(frozen=True)
class Task:
    folder: Path
    config: TaskToml
    instruction: str
    image: str | Dockerfile
    scaffold: Path | None
    verifier_image: str | Dockerfile | None  # of a separate verifier that has the tests built in


def find_tasks(folder: Path, patterns: Sequence[str]) -> dict[str, Path]:
    """By lane id: the folder itself if it is a task, else the tasks right under it."""
    try:
        found = [folder] if _is_task(folder) else sorted(filter(_is_task, folder.iterdir()))
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename}: {error.strerror}.") from error
    if not found:
        raise UsageError(f"{folder} is not a Harbor task, and holds none: there is no task.toml in it.")
    tasks: dict[str, Path] = {}
    for path in found:
        words = re.findall(r"[\w-]+(?:\.[\w-]+)*", path.resolve().name, re.ASCII)
        lane_id = "-".join(words).lstrip("-")[:64].rstrip(".") or "task"
        if tasks.setdefault(lane_id, path) != path:
            raise UsageError(f"{tasks[lane_id]} and {path} would both be the lane {lane_id}. Rename one.")
    for pattern in patterns:
        if not any(fnmatchcase(lane_id, pattern) for lane_id in tasks):
            raise UsageError(f"{folder} has no task '{pattern}'.{did_you_mean(pattern, tasks)}")
    return {id: path for id, path in tasks.items() if any(fnmatchcase(id, p) for p in patterns or ["*"])}


def _is_task(folder: Path) -> bool:
    # Either will do, so that a task that lacks the other is refused, not passed over.
    return (folder / "task.toml").exists() or (folder / "instruction.md").exists()


def read_task(folder: Path) -> Task:
    config = read_toml(folder / "task.toml")
    files = [f"{what} ({name})" for name, what in _FILES_NOT_SUPPORTED.items() if (folder / name).exists()]
    if needs := [*config.unsupported(), *files]:
        raise unsupported(folder, *needs)
    environment = (folder / "environment").resolve()
    has_dockerfile = (environment / "Dockerfile").is_file()
    if not (has_dockerfile or config.environment.docker_image):
        raise refusal(folder, "It has no image. Add environment/Dockerfile, or `docker_image` to task.toml.")
    if not environment.is_relative_to(folder.resolve()):
        raise refusal(folder / "environment", _LEADS_OUT)
    return Task(
        folder=folder,
        config=config,
        instruction=_instruction(folder / "instruction.md"),
        image=config.environment.docker_image or Dockerfile(environment / "Dockerfile"),
        scaffold=environment if environment.is_dir() and not has_dockerfile else None,
        verifier_image=_verifier_image(folder, config.verifier),
    )


def _verifier_image(folder: Path, verifier: Verifier) -> str | Dockerfile | None:
    if not verifier.separate:
        return None
    if verifier.environment and verifier.environment.docker_image:
        return verifier.environment.docker_image
    tests = (folder / "tests").resolve()
    if (tests / "docker-compose.yaml").exists():
        raise unsupported(folder, "Docker Compose (tests/docker-compose.yaml)")
    if not tests.is_relative_to(folder.resolve()):
        raise refusal(folder / "tests", _LEADS_OUT)
    return Dockerfile(tests / "Dockerfile") if (tests / "Dockerfile").is_file() else None


def unsupported(folder: Path, *needs: str) -> UsageError:
    return refusal(folder, *(f"This task needs {what}, which Firegoat CI cannot give it." for what in needs))


def _instruction(path: Path) -> str:
    if not path.resolve().is_relative_to(path.parent.resolve()):
        raise refusal(path, _LEADS_OUT)
    lines = read_text(path).split("\n")
    start = next((i for i, line in enumerate(lines) if not _CANARY.fullmatch(line.strip())), len(lines))
    return "\n".join(lines[start:]).strip("\n")


def stage(task: Task, part: str, script: str | None, beside: Mapping[str, str]) -> Path:
    """A folder that holds one folder, of its own name, with the task's `part` and the files `beside` it.

    With no `script`, the part stays empty. The name is a hash of all that, so an agent that has
    not seen the tests cannot put files there first.
    """
    source = task.folder / part
    try:
        entries = _entries_with(source, script, task.folder) if script else {}
        listing = {
            str(n): p.is_dir() or (content_hash(p), p.stat().st_mode & 0o100) for n, p in entries.items()
        }
        name = f"harbor-{data_hash([part, listing, beside])[:20]}"

        def fill(draft: Path) -> None:
            (draft / name / part).mkdir(parents=True)
            for relative, path in entries.items():
                copy = draft / name / part / relative
                if path.is_dir():
                    copy.mkdir()
                else:
                    shutil.copy(path, copy)
            for file, text in beside.items():
                (draft / name / file).write_text(text, encoding="utf-8")

        return cached_folder(name, fill)
    except OSError as error:
        raise refusal(source, f"It cannot be copied: {error}") from error


def _entries_with(source: Path, script: str, task: Path) -> dict[Path, Path]:
    entries = {path.relative_to(source): path for path in _entries(source, task.resolve(), [])}
    if Path(script) not in entries:
        raise refusal(task, f"It has no {source.name}/{script}.")
    if re.match(rb"#!.*\r\n|\xef\xbb\xbf#!", (source / script).read_bytes()):
        message = "Linux cannot run a script with a BOM or Windows line ends. Save it without them."
        raise refusal(source / script, message)
    return entries


def _entries(folder: Path, task: Path, rules: list[tuple[Path, GitIgnoreSpec]]) -> Iterator[Path]:
    """Follows links within the task. A deeper ignore file overrides those above it."""
    if not folder.is_dir():
        return
    if folder.resolve() in (above.resolve() for above, _ in rules):
        raise refusal(folder, "This link leads to a folder that holds it. Remove it.")
    patterns = read_text(folder / _IGNORE_FILE) if (folder / _IGNORE_FILE).is_file() else ""
    rules = [*rules, (folder, GitIgnoreSpec.from_lines(patterns.splitlines()))]
    for path in sorted(folder.iterdir()):
        slash = "/" if path.is_dir() else ""
        said = (spec.check_file(f"{path.relative_to(above)}{slash}").include for above, spec in rules[::-1])
        if path.name == _IGNORE_FILE or next((ignored for ignored in said if ignored is not None), False):
            continue
        if not Path(os.path.realpath(path)).is_relative_to(task):
            raise refusal(path, _LEADS_OUT)
        if not (slash or path.is_file()):
            raise refusal(path, "This is neither a file nor a folder. Remove it.")
        yield path
        yield from _entries(path, task, rules)
