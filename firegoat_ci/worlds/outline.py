"""A world in a few lines, and how two differ."""

from collections import Counter
from typing import Any

from firegoat_ci.definitions.world_ref import world_version
from firegoat_ci.text import count, one_line
from firegoat_ci.worlds.recording import Recording, dump_json
from firegoat_ci.worlds.world import World


def outline(world: World) -> dict[str, Any]:
    spec = world.spec
    return {
        "name": world.folder.resolve().name,
        "version": world_version(world.folder),
        "description": spec.description,
        "hosts": sorted(world.hosts),
        "exchanges": len(world.recordings),
        "endpoints": {
            name: dict(sorted(Counter(str(one["response"]["status"]) for one in recordings).items()))
            for name, recordings in sorted(
                world.replay.by_endpoint.items(), key=lambda it: it[0].split()[::-1]
            )
        },
        "collections": {name: len(collection.items) for name, collection in spec.collections.items()},
        "routes": [route.request for route in spec.routes],
        "faults": [f"{fault.status} on {fault.request}" for fault in spec.faults],
        "pages": list(spec.pages),
        "tools": list(spec.tools),
        "states": list(spec.states),
    }


def lines(facts: dict[str, Any]) -> list[str]:
    shown = [
        f"{facts['name']}@{facts['version']}",
        facts["description"],
        f"Hosts: {', '.join(facts['hosts'])}",
    ]
    if facts["exchanges"]:
        shown.append(f"Recorded: {count(facts['exchanges'], 'exchange')}")
    for name, statuses in facts["endpoints"].items():
        shown.append(f"  {one_line(name)}  {', '.join(f'{status} × {n}' for status, n in statuses.items())}")
    facts = facts | {"collections": [f"{name} ({n})" for name, n in facts["collections"].items()]}
    for part in ("collections", "routes", "faults", "pages", "tools", "states"):
        if facts[part]:
            shown.append(f"{part.title()}: {', '.join(facts[part])}")
    return [line for line in shown if line]


def differences(old: World, new: World) -> list[str]:
    """A line each: `+` for what only the new world has, `-` for what only the old has, `~` for a change."""
    found = []
    before, after = _by_request(old), _by_request(new)
    for key in sorted(before.keys() | after.keys(), key=lambda key: key[0].split()[::-1]):
        if key not in before or key not in after:
            found.append(f"{'+' if key in after else '-'} {key[0]}")
        else:
            found += [f"~ {key[0]}: {change}" for change in _changes(before[key], after[key], "")[:10]]
    specs = [world.spec.model_dump(by_alias=True, exclude_defaults=True) for world in (old, new)]
    found += [f"~ world.yml: {change}" for change in _changes(specs[0], specs[1], "")]
    files = [_own_files(world) for world in (old, new)]
    for name in sorted(files[0].keys() | files[1].keys()):
        if files[0].get(name) != files[1].get(name):
            found.append(f"{'+' if name not in files[0] else '-' if name not in files[1] else '~'} {name}")
    return [one_line(line, 400) for line in found]


def _by_request(world: World) -> dict[tuple[str, str], Any]:
    grouped: dict[tuple[str, str], list[Recording]] = {}
    for recording in world.recordings:
        call = recording["request"]
        body = dump_json({key: value for key, value in call.items() if key not in ("method", "url")})
        grouped.setdefault((f"{call['method']} {call['url']}", body), []).append(recording)
    return {
        key: {f"reply {n}": one["response"] for n, one in enumerate(all, 1)} for key, all in grouped.items()
    }


def _own_files(world: World) -> dict[str, bytes]:
    paths = {path.relative_to(world.folder): path for path in world.folder.rglob("*") if path.is_file()}
    return {
        name.as_posix(): path.read_bytes()
        for name, path in paths.items()
        if name.parts[0] not in ("recordings", "world.yml", "world.yaml") and not name.name.startswith(".")
    }


def _changes(old: Any, new: Any, place: str) -> list[str]:
    if isinstance(old, list) and isinstance(new, list):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if not (isinstance(old, dict) and isinstance(new, dict)):
        same = dump_json(old) == dump_json(new)
        return (
            [] if same else [f"{place} was {one_line(dump_json(old), 80)}, is {one_line(dump_json(new), 80)}"]
        )
    found = []
    for key in old | new:
        inner = f"{place}.{key}" if place else str(key)
        if key in old and key in new:
            found += _changes(old[key], new[key], inner)
        else:
            found.append(f"{inner} is {'new' if key in new else 'gone'}")
    return found
