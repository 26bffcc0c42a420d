"""Reads `world.yml`, and checks that its parts fit together."""

from collections.abc import Iterator
from pathlib import Path

from firegoat_ci.definitions.yaml_file import Document, Keys, did_you_mean, in_order, read_bytes
from firegoat_ci.errors import DefinitionError, Problem
from firegoat_ci.worlds.pattern import parse_pattern
from firegoat_ci.worlds.spec import Answer, Spec
from firegoat_ci.worlds.store import inside


def read_spec(folder: Path) -> Spec:
    """Raises `DefinitionError`. A world of recordings alone needs no file."""
    found = [name for name in ("world.yml", "world.yaml") if (folder / name).exists()]
    if not found:
        return Spec()
    if len(found) > 1:
        raise DefinitionError([Problem("There is both a world.yml and a world.yaml. Keep one.", str(folder))])
    document = Document.parse(read_bytes(inside(folder, found[0])), str(folder / found[0]))
    spec = document.validate(Spec)
    if spec and not document.problems:
        document.problems += [document.problem(keys, message) for keys, message in _misfits(spec, folder)]
    if spec is None or document.problems:
        raise DefinitionError(in_order(document.problems))
    return spec


def served(spec: Spec) -> Iterator[tuple[Keys, str]]:
    """The patterns that the world answers itself."""
    yield from ((("collections", name, "path"), it.path) for name, it in spec.collections.items())
    yield from (
        (("routes", n, "request"), it.request) for n, it in enumerate(spec.routes) if it.reply or it.replies
    )
    yield from ((("pages", address), address) for address in spec.pages)


def _misfits(spec: Spec, folder: Path) -> Iterator[tuple[Keys, str]]:
    calls = [(("tools", name, "request"), tool.request) for name, tool in spec.tools.items() if tool.request]
    for keys, text in [*served(spec), *calls]:
        if not parse_pattern(text, spec.host).host:
            yield keys, "This names no host. Write host/path, or set `host` at the top."
    if spec.host and not spec.host.replace(".", "").replace("-", "").replace("_", "").isalnum():
        yield ("host",), "Give the name alone, such as api.acme.com."
    for keys, name in _collections_named(spec):
        if name not in spec.collections:
            yield keys, f"There is no collection '{name}'.{did_you_mean(name, spec.collections)}"
    for name in spec.states.keys() & spec.collections.keys():
        yield ("states", name), "A collection has this name. Give the state another."
    for name in [name for name, state in spec.states.items() if not state]:
        yield ("states", name), "Name at least one collection."
    for keys, name in _files_named(spec):
        try:
            inside(folder, name)
        except DefinitionError as error:
            yield keys, error.problems[0].message


def _collections_named(spec: Spec) -> Iterator[tuple[Keys, str]]:
    for index, rule in enumerate(spec.auth):
        if rule.keys_from:
            yield ("auth", index, "keys-from"), rule.keys_from.partition(".")[0]
    for name, collection in spec.collections.items():
        for field, target in collection.references.items():
            yield ("collections", name, "references", field), target.partition(".")[0]
    for name, state in spec.states.items():
        yield from ((("states", name, target), target) for target in state)


def _files_named(spec: Spec) -> Iterator[tuple[Keys, str]]:
    yield from ((("pages", address), name) for address, name in spec.pages.items())
    if spec.openapi:
        yield ("openapi",), spec.openapi
    answers: list[tuple[Keys, Answer | None]] = [
        (("faults", n), fault) for n, fault in enumerate(spec.faults)
    ]
    answers += [
        (("routes", n), one) for n, route in enumerate(spec.routes) for one in (route.reply, *route.replies)
    ]
    yield from ((keys, answer.file) for keys, answer in answers if answer and answer.file)
