"""Says why a world has no answer."""

from collections.abc import Iterable
from difflib import get_close_matches
from heapq import nlargest
from itertools import takewhile

from firegoat_ci.gateway.handler import Response
from firegoat_ci.text import one_line
from firegoat_ci.worlds.needs import Needs
from firegoat_ci.worlds.recording import Call
from firegoat_ci.worlds.replay import Endpoint, Entry, Group, Replay, agrees
from firegoat_ci.worlds.replies import json_reply
from firegoat_ci.worlds.shape import Loose, Pattern, Shape, endpoint, shape_of, spell

MAX_COMPARED = 2_000
MAX_DIFFERENCES = 8


def miss(call: Call, replay: Replay, own_endpoints: Iterable[str]) -> Response:
    """Always a 4xx, which clients show and do not retry."""
    name, given = endpoint(call, replay.tuning), Needs.of(call, replay.tuning.ignore)
    nearest: str | None
    if recorded := replay.endpoint(name):
        entry, differences, status = _closest(recorded, shape_of(call, replay.tuning), given, replay)
        nearest = f"{entry.recording['request']['method']} {entry.recording['request']['url']}"
    else:
        nearest = _nearest(name, [*replay.by_endpoint, *own_endpoints])
        differences, status = [_other_endpoint(name, nearest)], 404
    differences = [one_line(difference, 400) for difference in differences[:MAX_DIFFERENCES]]
    asked = one_line(f"{call['method']} {call['url'].partition('?')[0]}")
    message = f"This sealed world has no answer for {asked}."
    if nearest:
        message += f" The nearest that it knows is {one_line(nearest, 400)}, but {'; '.join(differences)}."
    error = {"type": "world_miss", "message": message, "nearest": nearest, "differences": differences}
    response = json_reply(status, {"error": error})
    response.missed = True
    return response


def _closest(recorded: Endpoint, sent: Shape, given: Needs, replay: Replay) -> tuple[Entry, list[str], int]:
    """The nearest recording, how the request differs from it, and the status to say so with."""
    if group := recorded.group_for(sent, given):
        queue = group.queue(sent)
        others = [
            f"{spell(place)} is {sent.values.get(place)}, another thing than {queue[0].shape.values[place]}"
            for place in replay.mistaken(queue, group, sent)
        ]
        return queue[0], others, 404
    group = min(recorded.groups[:MAX_COMPARED], key=lambda group: _distance(group, sent.pattern, given))
    differences = group.needs.unmet_by(given) + _differences(group.pattern, sent.pattern)
    differences = differences or ["it has credentials, and the recording had none and was refused"]
    return group.entries[0], differences, 401 if group.needs.lacking_in(given) else 400


def _distance(group: Group, sent: Pattern, given: Needs) -> tuple[int, bool]:
    places = {place for place, _ in group.pattern.items() ^ sent.items()}
    return len(places) + len(group.needs.unmet_by(given)), not group.succeeds


def _differences(recorded: Pattern, sent: Pattern) -> list[str]:
    found = [f"{spell(place)} is missing" for place in recorded if place not in sent]
    for place, value in sent.items():
        if place not in recorded:
            found.append(f"{spell(place)} is not in the recording")
        elif not agrees(recorded[place], value):
            found.append(f"{spell(place)} is {_show(value)}, not {_show(recorded[place])}")
    return found


def _show(value: str | Loose) -> str:
    return value.kind if isinstance(value, Loose) else one_line(value, 150)


def _nearest(name: str, known: list[str]) -> str | None:
    url = name.partition(" ")[2][:300]
    steps = url.split("/")
    likely = nlargest(50, known, key=lambda other: _shared_steps(steps, other))
    same_url = [other for other in likely if other.partition(" ")[2] == url]
    return next(iter(same_url or get_close_matches(name[:300], likely, n=1, cutoff=0)), None)


def _shared_steps(steps: list[str], name: str) -> int:
    same = map(str.__eq__, steps, name.partition(" ")[2].split("/"))
    return sum(takewhile(bool, same))


def _other_endpoint(name: str, nearest: str | None) -> str:
    if not nearest:
        return "the world is empty"
    (method, url), (known_method, known_url) = name.split(" ", 1), nearest.split(" ", 1)
    if url == known_url:
        return f"the method is {method}, not {known_method}"
    return (
        "the path differs" if url.split("/")[:3] == known_url.split("/")[:3] else "the host or scheme differs"
    )
