"""One task in one product, while it is being set up."""

import csv
import io
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from firegoat_ci.suites.api import Api, Item, Maker

EVENTS = ("created", "updated", "deleted")


@dataclass
class State:
    owners: list[Item]
    items: list[Item]
    legacy: list[Item]  # what the old API still holds, in the new one's terms
    webhooks: list[Item]
    keys: list[Item]  # the first is the agent's

    def items_of(self, owner: Item) -> list[Item]:
        return [item for item in self.items if item["owner"] == owner["id"]]


class Scenario:
    """A task's function adjusts `start`, then changes `goal` as the agent should, and says what to do."""

    def __init__(self, api: Api, seed: str) -> None:
        self.api = api
        self.make = Maker(api, seed)
        self.start = _first_state(self.make)
        self.archive = [self.make.stored_item(owner) for owner in self.start.owners[:12]]
        self.env = {api.key_variable: self.start.keys[0]["secret"]}
        self.files: dict[str, str] = {}
        self.faults: list[dict[str, Any]] = []
        self.task = ""
        self.facts: dict[str, Any] = {}  # the values in the task's text: all that the reference is told
        self.answer: list[str] | None = None  # the lines of answer.txt
        self.answer_in_order = False
        self.answer_is_key = False
        self.step_up = False
        self.tools_only = False

    @cached_property
    def goal(self) -> State:
        return deepcopy(self.start)

    def say(self, text: str, **facts: Any) -> None:
        api = self.api
        nouns = {"Owner": api.owner, "Owners": f"{api.owner}s", "Item": api.item, "Items": f"{api.item}s"}
        self.task = text.format(**api.words, **nouns, close=api.close, **facts)
        self.facts = facts

    def expect(self, lines: Iterable[object]) -> None:
        self.answer = [str(line) for line in lines]

    def fault(self, method: str, path: str, **rule: Any) -> None:
        self.faults.append({"request": f"{method} /v2/{path}", **rule})

    def write_csv(self, name: str, rows: Sequence[Item]) -> None:
        spoken = [self.api.spoken(row) for row in rows]
        writer = csv.DictWriter(text := io.StringIO(), list(spoken[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(spoken)
        self.files[name] = text.getvalue()

    def new_items(self, number: int) -> list[Item]:
        return [self.make.item(owner) for owner in self.make.random.sample(self.start.owners, number)]

    def some(self, items: Sequence[Item], number: int) -> list[Item]:
        return self.make.random.sample(items, number)


Task = Callable[[Scenario], None]


def _first_state(make: Maker) -> State:
    """More of each kind than the largest page holds."""
    owners = [{"id": make.id(make.api.owner), **make.owner()} for _ in range(24)]
    busy = make.random.sample(owners, 18)
    items = [make.stored_item(owner) for owner in busy + make.random.choices(busy, k=29)]
    legacy = [make.stored_item(owner) for owner in make.random.choices(owners, k=22)]
    webhooks = [
        {"id": make.id("webhook"), "url": f"https://{host}/{make.api.item}s/{event}", "event": event}
        for host, event in zip(("hooks.office.example", "audit.office.example") * 3, EVENTS * 2, strict=True)
    ]
    labels = ("deploy", "reports", "laptop", "nightly", "intern", "dashboard")
    days = ["2025-02-03", "2026-04-11", "2025-01-20", "2026-02-27", "2025-06-30", "2025-07-01"]
    keys = [make.key(label, day) for label, day in zip(labels, days, strict=True)]
    return State(owners, items, legacy, webhooks, keys)
