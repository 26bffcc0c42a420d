"""Finds the recording that answers a request."""

import asyncio
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from firegoat_ci.worlds.names import PLACEHOLDER
from firegoat_ci.worlds.needs import Needs, is_given
from firegoat_ci.worlds.recording import Call, Recording, dump_json, in_bulk
from firegoat_ci.worlds.shape import (
    SECRET,
    Loose,
    Pattern,
    Place,
    Shape,
    Tuning,
    endpoint,
    is_subject,
    shape_of,
)
from firegoat_ci.worlds.store import inside

Value = tuple[Place, Any]

_MANY = 1_000  # recordings of one endpoint
# In compact JSON: a number under the name of an id, or any string's first word.
_POSSIBLE_ID = re.compile(r"""(?:[iI][dD]":|number":|[:\[,]")([\w-]+)""")


@dataclass(frozen=True, eq=False)
class Entry:
    recording: Recording
    shape: Shape


@dataclass
class Progress:
    """How far one rollout has got through the replies."""

    used: set[Entry] = field(default_factory=set)
    positions: dict[int, int] = field(default_factory=dict)  # by the `id` of a queue

    def next_of(self, queue: list[Entry]) -> Entry:
        """The first reply that is still unused, and then the last one for ever."""
        position = self.positions.get(id(queue), 0)
        while position < len(queue) - 1 and queue[position] in self.used:
            position += 1
        self.positions[id(queue)] = position
        self.used.add(queue[position])
        return queue[position]


@dataclass
class Group:
    """Recordings that differ only in what may differ."""

    pattern: Pattern
    needs: Needs
    entries: list[Entry] = field(default_factory=list)
    holders: dict[Value, set[int]] = field(default_factory=dict)  # the entries that have each value
    _queues: dict[tuple[Value, ...], list[Entry]] = field(default_factory=dict)

    def add(self, entry: Entry) -> None:
        for value in entry.shape.values.items():
            self.holders.setdefault(value, set()).add(len(self.entries))
        self.entries.append(entry)

    @cached_property
    def subject(self) -> list[Place]:
        return [place for place in self.entries[0].shape.values if is_subject(place, self.pattern)]

    @cached_property
    def succeeds(self) -> bool:
        return any(entry.recording["response"]["status"] < 400 for entry in self.entries)

    @cached_property
    def refuses(self) -> bool:
        return all(entry.recording["response"]["status"] in (401, 403) for entry in self.entries)

    def shared(self, shape: Shape) -> tuple[Value, ...]:
        """The request's values that some recording has too: ids in the path first, then the rarest."""
        values = [value for value in shape.values.items() if value in self.holders]
        return tuple(sorted(values, key=lambda v: (v[0][0] != "path", len(self.holders[v]), str(v[0]))))

    def queue(self, shape: Shape) -> list[Entry]:
        """The closest recordings, in their order."""
        shared = self.shared(shape)
        if shared not in self._queues:
            closest: set[int] | None = None
            for value in shared:
                closest = self.holders[value] if closest is None else closest & self.holders[value] or closest
            entries = self.entries if closest is None else [self.entries[index] for index in sorted(closest)]
            self._queues[shared] = self._one_story(entries, shared)
        return self._queues[shared]

    def _one_story(self, entries: list[Entry], shared: tuple[Value, ...]) -> list[Entry]:
        """Of equally close recordings, those about one thing, so that asking twice gives no other thing."""
        # The secrets are gone, so nothing tells a request that was refused for its key from the rest.
        entries = [e for e in entries if e.recording["response"]["status"] != 401] or entries
        entries = [e for e in entries if not e.recording["response"].get("body_missing")] or entries
        # A complaint about other values is not about this request.
        entries = [
            e
            for e in entries
            if e.recording["response"]["status"] not in (400, 404, 409, 422)
            or all(value in shared or "time" in self._kind(value[0]) for value in e.shape.values.items())
        ] or entries
        first = next((e for e in entries if e.recording["response"]["status"] < 400), entries[0]).shape.values
        return [e for e in entries if all(e.shape.values[place] == first[place] for place in self.subject)]

    def _kind(self, place: Place) -> str:
        loose = self.pattern.get(place)
        return loose.kind if isinstance(loose, Loose) else ""


class Endpoint:
    """The recordings of one method and path, indexed when it is first asked for."""

    def __init__(self, recordings: list[Recording], tuning: Tuning) -> None:
        self._by_pattern: dict[frozenset[Any], dict[Needs, Group]] = {}
        self.groups: list[Group] = []
        needs_by_headers: dict[str, Needs] = {}
        for recording in recordings:
            call = recording["request"]
            shape = shape_of(call, tuning)
            key = f"{'json' in call}{call.get('headers')}"
            needs = needs_by_headers.get(key) or needs_by_headers.setdefault(
                key, Needs.of(call, tuning.ignore)
            )
            groups = self._by_pattern.setdefault(frozenset(shape.pattern.items()), {})
            if needs not in groups:
                groups[needs] = Group(shape.pattern, needs)
                self.groups.append(groups[needs])
            groups[needs].add(Entry(recording, shape))
        self._with_secrets = [
            group
            for group in self.groups
            if any(value == SECRET or PLACEHOLDER in value for value in group.pattern.values())
        ]

    def group_for(self, shape: Shape, given: Needs) -> Group | None:
        alike: Iterable[Group] = self._by_pattern.get(frozenset(shape.pattern.items()), {}).values() or [
            group
            for group in self._with_secrets
            if group.pattern.keys() == shape.pattern.keys()
            and all(agrees(recorded, shape.pattern[place]) for place, recorded in group.pattern.items())
        ]
        fitting = [
            group
            for group in alike
            if not group.needs.unmet_by(given)
            # What a server said to a stranger is not what it says to a caller with a key.
            and not (group.refuses and given.credentials - group.needs.credentials)
        ]
        return max(fitting, default=None, key=lambda group: _closeness(group, shape, given))


def _closeness(group: Group, shape: Shape, given: Needs) -> tuple[int, ...]:
    needs = group.needs
    return (
        len(needs.credentials),
        len(needs.cookies & given.cookies),
        len(group.shared(shape)),
        needs.sends_json == given.sends_json,
        needs.versions == given.versions,
        needs.accept == given.accept,
        ("json" in needs.accept) == ("json" in given.accept),
        group.succeeds,
    )


def agrees(recorded: str | Loose, sent: str | Loose) -> bool:
    if recorded == sent:
        return True
    if recorded == SECRET:  # one that was known by its value, under a name that says nothing
        if isinstance(sent, Loose):
            return sent.kind.startswith("an id") or sent.kind == "free text"
        return re.fullmatch(r'"\S+"', sent) is not None and is_given(sent[1:-1])
    return isinstance(recorded, str) and isinstance(sent, str) and _fills_secrets(recorded, sent)


def _fills_secrets(recorded: str, sent: str) -> bool:
    """Whether `sent` is `recorded` with something in the place of each secret."""
    if PLACEHOLDER not in recorded:
        return False
    return (
        re.fullmatch(r"""[^\s/&<>"]{1,4096}""".join(map(re.escape, recorded.split(PLACEHOLDER))), sent)
        is not None
    )


class Replay:
    """All of a world's recordings. It holds no rollout's state."""

    def __init__(self, recordings: list[Recording], tuning: Tuning, folder: Path) -> None:
        self.tuning = tuning
        self._recordings = recordings
        self._folder = folder
        self.by_endpoint: dict[str, list[Recording]] = {}
        for recording in recordings:
            self.by_endpoint.setdefault(endpoint(recording["request"], tuning), []).append(recording)
        self._secret_paths = [name for name in self.by_endpoint if PLACEHOLDER in name]
        self._indexed: dict[str, Endpoint] = {}
        self._indexing = {name: asyncio.Lock() for name, it in self.by_endpoint.items() if len(it) > _MANY}

    async def index_for(self, call: Call) -> None:
        """Indexes a large endpoint aside, so that other rollouts go on meanwhile."""
        if self._indexing and (name := endpoint(call, self.tuning)) in self._indexing:
            async with self._indexing[name]:
                if name not in self._indexed:
                    await asyncio.to_thread(self.endpoint, name)

    def endpoint(self, name: str) -> Endpoint | None:
        if name not in self.by_endpoint:
            name = next((known for known in self._secret_paths if _fills_secrets(known, name)), "")
        if name and name not in self._indexed:
            with in_bulk():
                self._indexed.setdefault(name, Endpoint(self.by_endpoint[name], self.tuning))
        return self._indexed.get(name)

    def find(self, call: Call, progress: Progress) -> tuple[Entry, Shape] | None:
        """The recording, and the shape of the request that it now answers."""
        if not (recorded := self.endpoint(endpoint(call, self.tuning))):
            return None
        shape = shape_of(call, self.tuning)
        group = recorded.group_for(shape, Needs.of(call, self.tuning.ignore))
        if not group or self.mistaken(queue := group.queue(shape), group, shape):
            return None
        return progress.next_of(queue), shape

    def mistaken(self, queue: list[Entry], group: Group, shape: Shape) -> list[Place]:
        """The places where the request names one thing, and the queue's replies would describe another.

        A recording stands in for an id that the world has never seen, since its reply can repeat that id.
        """
        call, reply = queue[0].recording["request"], queue[0].recording["response"]
        if call["method"] != "GET" and reply.keys().isdisjoint(("json", "text", "file")):
            return []
        return [
            place
            for place in group.subject
            if (sent := shape.values.get(place)) != queue[0].shape.values[place]
            and place[0] not in self.tuning.any
            and ("file" in reply or (place, sent) in group.holders or str(sent) in self._known_ids)
        ]

    @cached_property
    def _known_ids(self) -> set[str]:
        replies = [recording["response"] for recording in self._recordings]
        files = {reply["file"] for reply in replies if reply.get("file", "").endswith(".json")}
        texts = [inside(self._folder, name).read_text("utf-8", "replace") for name in files]
        texts.append(dump_json([reply.get("json") for reply in replies]))
        return {found for text in texts for found in _POSSIBLE_ID.findall(text)}
