"""A collection's items in one rollout, and the rules that keep them sound."""

import hashlib
import uuid
from collections.abc import Mapping
from typing import Any

from firegoat_ci.text import one_line
from firegoat_ci.worlds.pattern import fill
from firegoat_ci.worlds.recording import dump_json
from firegoat_ci.worlds.replies import Refusal
from firegoat_ci.worlds.spec import Collection, Item

# An agent must not be able to fill the runner's memory.
MAX_WRITTEN = 32 << 20


class Table:
    """Items are replaced, never changed in place, so rollouts can share those that they start with."""

    def __init__(self, name: str, spec: Collection, tables: Mapping[str, "Table"]) -> None:
        self.name = name
        self.spec = spec
        self.items = {str(item["id"]): self.tidy(item) for item in spec.items}
        self.ranks = {id: rank for rank, id in enumerate(self.items)}  # deleted ones too
        self.versions: dict[str, int] = {}
        self._tables = tables
        self._made = len(self.items)
        self._written = 0

    def tidy(self, item: Item) -> Item:
        sets = {name: item[name] for name in self.spec.sets if isinstance(item.get(name), list)}
        return item | {
            name: sorted({dump_json(v): v for v in values}.values(), key=dump_json)
            for name, values in sets.items()
        }

    def holds(self, field: str, value: Any) -> bool:
        if field == "id":
            return str(value) in self.items
        return any(item.get(field) == value for item in self.items.values())

    def create(self, given: Item) -> Item:
        while True:
            self._made += 1
            digest = hashlib.sha256(f"{self.name}/{self._made}".encode()).digest()
            made = {
                "n": self._made,
                "random": digest.hex()[:24],
                "uuid": str(uuid.UUID(bytes=digest[:16], version=4)),
            }
            if str(id := fill(self.spec.id, made)) not in self.ranks:
                break
        id = given.get("id", id)
        if type(id) not in (str, int) or id == "":
            raise Refusal(422, "invalid_request", "An id is text or a whole number.")
        if str(id) in self.items:
            raise Refusal(409, "conflict", f"The id {one_line(str(id))} is taken.")
        return self.put({"id": id, **fill(self.spec.defaults, made), **given})

    def put(self, item: Item) -> Item:
        id, before = str(item["id"]), self.items.get(str(item["id"]), {})
        changed = {name for name, value in item.items() if value is not None and value != before.get(name)}
        for name in changed.intersection(self.spec.unique):
            if self.holds(name, item[name]):
                raise Refusal(409, "conflict", f"One of the {self.name} has this {name} already.")
        for name in changed.intersection(self.spec.references):
            target, _, field = self.spec.references[name].partition(".")
            if not self._tables[target].holds(field or "id", item[name]):
                raise Refusal(
                    422, "invalid_request", f"{name}: none of the {target} has this {field or 'id'}."
                )
        self._written += len(dump_json(item)) + 500
        if self._written > MAX_WRITTEN:
            raise Refusal(413, "quota_exceeded", f"No more can be written to {self.name}.")
        self.items[id] = self.tidy(item)
        self.ranks.setdefault(id, len(self.ranks))
        self.versions[id] = self.versions.get(id, 1) + bool(before)
        return self.items[id]

    def delete(self, id: str) -> None:
        for table in self._tables.values():
            for name, target in table.spec.references.items():
                if target == self.name and any(str(item.get(name)) == id for item in table.items.values()):
                    raise Refusal(
                        409, "conflict", f"Some {table.name} still refer to this. Move or delete them first."
                    )
        del self.items[id]
