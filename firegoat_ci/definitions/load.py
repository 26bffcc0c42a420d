"""Reads firegoat-ci.yml and the files that it includes. Raises `DefinitionError` with every problem."""

import glob
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from firegoat_ci.definitions import values
from firegoat_ci.definitions.harnesses import is_anthropic
from firegoat_ci.definitions.lane_gates import demands_of, foregone
from firegoat_ci.definitions.model import Definitions, Place, Variant
from firegoat_ci.definitions.overlay import Overlay, env_of, path_of
from firegoat_ci.definitions.plan import Target
from firegoat_ci.definitions.schema import FileKeys, PromptKeys
from firegoat_ci.definitions.selection import MAX_MAPPED_HOSTS, Choices
from firegoat_ci.definitions.variants import variants_of
from firegoat_ci.definitions.yaml_file import Document, in_order, read_bytes
from firegoat_ci.errors import DefinitionError, Problem

__all__ = ["Definitions", "from_mapping", "load", "load_text"]

Read = Callable[[Path], bytes | str | None]


def load(path: Path | str, *, recording: bool = False) -> Definitions:
    """With `recording`, the worlds that it names need not exist yet."""
    path = Path(path)
    if not os.path.lexists(path):
        other = path.parent / "firegoat-ci.yaml"
        advice = f"Rename {other}" if os.path.exists(other) else "Start one with `firegoat-ci init`"
        raise DefinitionError(
            [Problem(f"There is no such file. {advice}, or name yours with --config.", str(path))]
        )
    loader = _Loader(path.parent, read_bytes, on_disk=True, recording=recording)
    return loader.load(Document.parse(read_bytes(path), str(path)))


def load_text(
    text: str, path: Path | str, read: Read = read_bytes, files: Iterable[Path] = ()
) -> Definitions:
    """The definitions of another commit. `read` gives an included file's content there, or `None`.

    `include` finds the files of this checkout, and those among `files`: the ones that it has lost since.
    """
    loader = _Loader(Path(path).parent, read, on_disk=False, more_files=list(files))
    return loader.load(Document.parse(text, str(path)))


def from_mapping(data: Mapping[str, Any], base: Path) -> Definitions:
    """From JSON-like data of the file's shape. Its paths are relative to `base`."""
    copy = json.loads(
        json.dumps(data, default=lambda value: dict(value) if isinstance(value, Mapping) else str(value))
    )
    return _Loader(base, read_bytes, on_disk=True).load(Document(copy))


@dataclass
class _Loader:
    folder: Path  # as the caller wrote it, so that errors name files in the same way
    read: Read
    on_disk: bool
    recording: bool = False
    more_files: list[Path] = field(default_factory=list)
    included: list[Document] = field(default_factory=list)

    def load(self, document: Document) -> Definitions:
        top = Place(document, Path(os.path.abspath(self.folder)))
        keys = document.validate(FileKeys)
        if keys is None:
            raise DefinitionError(in_order(document.problems))
        overlay = Overlay(top.folder, top.folder / (keys.worlds or "worlds"), self.on_disk, self.recording)
        variants = tuple(self._variants(keys, top, overlay))
        if keys.judge and keys.judge.model and not is_anthropic(keys.judge.model):
            (top / "judge" / "model").report(
                "The judge takes Anthropic's full ids, such as claude-sonnet-5-6."
            )
        documents = [document, *self.included]
        definitions = Definitions(
            top=top,
            keys=keys,
            variants=variants,
            url_map=_url_map(keys, top / "url-map", overlay),
            files=tuple(Path(os.path.abspath(each.file)) for each in documents if each.file),
        )
        problems = [problem for each in documents for problem in each.problems]
        if not variants and not problems:
            problems.append(top.problem("There are no prompts. Add one under `prompts`, or `include` some."))
        if not any(each.dropped for each in documents):
            for release in (None, "release") if keys.release else (None,):
                problems += foregone(
                    [demands_of(definitions, v, Choices(release=release)) for v in variants], 1
                )
        if problems:
            raise DefinitionError(in_order(problems))
        return definitions

    def _variants(self, keys: FileKeys, top: Place, overlay: Overlay) -> Iterator[Variant]:
        default_keys = keys.defaults or PromptKeys()
        defaults = overlay.apply(Variant(place=top), default_keys, top / "defaults", merge=True)
        inline = [(name, prompt, top / "prompts" / name) for name, prompt in (keys.prompts or {}).items()]
        taken: dict[str, Problem] = {}
        for name, prompt, place in (*inline, *self._includes(keys.include or [], top / "include")):
            if first := taken.get(name.lower()):
                where = f" at {first.file}:{first.line}" if first.file else ""
                place.report(f"The id {name} is already used{where}, letter case aside. Rename one.")
            taken.setdefault(name.lower(), place.problem(""))
            yield from variants_of(name, prompt, place, (defaults, default_keys), overlay)

    def _includes(self, patterns: list[str], place: Place) -> Iterator[tuple[str, PromptKeys, Place]]:
        paths: dict[Path, None] = {}
        for index, pattern in enumerate(patterns):
            found = [Path(os.path.normpath(self.folder / name)) for name in self._glob(pattern)]
            if not found and self.on_disk:
                (place / index).report(f"No file matches '{pattern}' in {place.folder}.")
            paths |= dict.fromkeys(path for path in found if str(path) != place.document.file)
        for path in paths:
            try:
                if (content := self.read(path)) is None:
                    continue
                document = Document.parse(content, str(path))
            except DefinitionError as error:
                self.included.append(Document(None, problems=error.problems))
                continue
            self.included.append(document)
            here = Place(document, Path(os.path.abspath(path.parent)))
            try:
                values.identifier(path.stem)
            except ValueError as error:
                here.report(f"A file's stem is its prompt's id. {error}")
            if prompt := document.validate(PromptKeys):
                yield path.stem, prompt, here

    def _glob(self, pattern: str) -> list[str]:
        found = glob.glob(pattern, root_dir=self.folder, recursive=True)
        names = {name for name in found if not (self.folder / name).is_dir()}
        if self.more_files:
            from pathspec import GitIgnoreSpec

            spec = GitIgnoreSpec.from_lines([f"/{os.path.normpath(pattern)}"])
            names.update(
                filter(spec.match_file, (os.path.relpath(path, self.folder) for path in self.more_files))
            )
        return sorted(names)


def _url_map(keys: FileKeys, place: Place, overlay: Overlay) -> dict[str, Target]:
    targets: dict[str, Target] = {}
    for name, target in (keys.url_map or {}).items():
        try:
            host = values.hostname(name)
        except ValueError as error:
            (place / name).report(str(error))
            continue
        if host in targets:
            (place / name).report(f"{host} is mapped twice. Keep one.")
        targets[host] = Target(
            url=target.url,
            directory=path_of(target.directory, place) if target.directory else None,
            deployment=target.deployment,
            paths=overlay.patterns(target.paths, place / name / "paths"),
            headers=env_of(target.headers),
        )
    if len(targets) > MAX_MAPPED_HOSTS:
        place.report(f"This maps {len(targets)} hosts, and the most is {MAX_MAPPED_HOSTS}.")
    return targets
