"""Checks on the state in which a rollout left its world."""

from collections.abc import Mapping
from typing import Any

from firegoat_ci.definitions.plan import WorldCheck
from firegoat_ci.definitions.yaml_file import did_you_mean
from firegoat_ci.records.rollout import CheckResult, Result
from firegoat_ci.text import count, one_line
from firegoat_ci.worlds.recording import dump_json
from firegoat_ci.worlds.spec import Item, Spec
from firegoat_ci.worlds.table import Table


def fits(value: Any, wanted: Any) -> bool:
    """An object may hold more than is wanted of it. `null` wants a field to be null or absent."""
    if isinstance(wanted, Mapping):
        return isinstance(value, Mapping) and all(fits(_at(value, name), it) for name, it in wanted.items())
    if isinstance(wanted, list):
        return isinstance(value, list) and len(value) == len(wanted) and all(map(fits, value, wanted))
    return bool(value == wanted) and isinstance(value, bool) == isinstance(wanted, bool)


def _at(item: Mapping[str, Any], name: str) -> Any:
    outer, dot, inner = name.partition(".")
    if name not in item and dot and isinstance(item.get(outer), Mapping):
        return _at(item[outer], inner)
    return item.get(name)


def problem_with(check: WorldCheck, spec: Spec) -> str | None:
    """Why the check could never be decided in this world."""
    if check.collection in spec.states:
        return (
            f"'{check.collection}' is a state, which takes no where or count."
            if check.where or check.count is not None
            else None
        )
    if check.collection not in spec.collections:
        hint = did_you_mean(check.collection, [*spec.collections, *spec.states])
        return f"The world has no collection or state '{check.collection}'.{hint}"
    collection = spec.collections[check.collection]
    schema = collection.schema_ or {}
    described = collection.items or "properties" in schema
    # With `count: 0`, a misspelt field would always pass.
    if schema.get("additionalProperties") is False or (check.count == 0 and described):
        changes = [action.set_ for action in collection.actions.values()]
        known = {"id", *schema.get("properties", {}), *collection.defaults, *collection.references}.union(
            *collection.items, *changes
        )
        for name in check.where:
            if known.isdisjoint((name, name.partition(".")[0])) and f"{{{name}}}" not in collection.path:
                return f"The {check.collection} have no field '{name}'.{did_you_mean(name, known)}"
    return None


def decide(check: WorldCheck, spec: Spec, tables: Mapping[str, Table]) -> CheckResult:
    def result(outcome: Result, reason: str) -> CheckResult:
        return CheckResult(
            slug=check.slug,
            kind="world",
            criterion=check.criterion,
            required=check.required,
            result=outcome,
            reason=reason,
        )

    if problem := problem_with(check, spec):
        return result("error", problem)
    if check.collection in spec.states:
        faults = [
            fault
            for name, wanted in spec.states[check.collection].items()
            for fault in _faults(tables[name], None if wanted == "unchanged" else wanted)
        ]
        more = f"\n... and {len(faults) - 10} more." if len(faults) > 10 else ""
        if faults:
            return result("fail", "\n".join(faults[:10]) + more)
        return result("pass", f"The world is in the state '{check.collection}'.")
    table = tables[check.collection]
    found = sum(fits(item, table.tidy(dict(check.where))) for item in table.items.values())
    condition = f" with {_show(check.where)}" if check.where else ""
    held = f"{check.collection} holds {count(found, 'item')}{condition}"
    if found == check.count or (check.count is None and found):
        return result("pass", f"{held}.")
    return result("fail", f"{held}, not {'at least 1' if check.count is None else check.count}.")


def _faults(table: Table, wanted: list[Item] | None) -> list[str]:
    """What keeps the items from pairing off with the wanted ones or, if none are given, the first ones."""
    items = list(table.items.values())
    if wanted is None:
        first = {str(item["id"]): table.tidy(item) for item in table.spec.items}
        lacking = [item for id, item in first.items() if table.items.get(id) != item]
        extra = [item for id, item in table.items.items() if id not in first]
    else:
        wanted = [table.tidy(item) for item in wanted]
        options = [[index for index, item in enumerate(items) if fits(item, one)] for one in wanted]
        partners: dict[int, int] = {}
        lacking = [one for index, one in enumerate(wanted) if not _pair(index, options, partners, set())]
        extra = [item for index, item in enumerate(items) if index not in partners]
    return [f"{table.name} lacks {_show(item)}." for item in lacking] + [
        f"{table.name} should not hold {_show(item)}." for item in extra
    ]


def _pair(wanted: int, options: list[list[int]], partners: dict[int, int], tried: set[int]) -> bool:
    """Finds an item for the wanted one, moving others to their second choice if need be."""
    for item in sorted(options[wanted], key=partners.__contains__):
        if item not in tried:
            tried.add(item)
            if item not in partners or _pair(partners[item], options, partners, tried):
                partners[item] = wanted
                return True
    return False


def _show(item: Mapping[str, Any]) -> str:
    return one_line(dump_json(dict(item)), 400)
