"""Other natural ways to write a field, each brought to the one that the OpenAPI document gives.

Whatever is not recognised passes through unchanged, for the field's own type to refuse.
"""

import re
from collections.abc import Mapping
from typing import Any

# What a prompt shows, and no update changes.
_READ_ONLY = ("id", "kind", "source", "parentPromptId", "url", "createdAt", "runs", "notStartedBecause")


def renamed(given: Any, others: Mapping[str, tuple[str, ...]]) -> Any:
    """`others` has the other names of each field. The first that is there stands in for it."""
    if not isinstance(given, dict):
        return given
    names: dict[str, str] = {}
    for name, aliases in others.items():
        if name not in given and (alias := next((each for each in aliases if each in given), None)):
            names[alias] = name
    return {names.get(key, key): value for key, value in given.items()}


def slug_of(title: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", title.lower())[:40].strip("-") or "untitled"


def digits(given: Any) -> Any:
    """Only whole numbers: JSON has already turned the version 1.10 into 1.1."""
    return str(given) if type(given) is int else given


def word(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    return given.strip().lower().replace("_", "-").replace("biweekly", "bi-weekly")


def lines(given: Any) -> Any:
    if isinstance(given, dict) and all(isinstance(digits(value), str) for value in given.values()):
        given = [f"{key}: {value}" for key, value in given.items()]
    return "\n".join(given) if _is_list_of(str, given) else given


def secrets(given: Any) -> Any:
    """`[{key, value}]`."""
    if not _is_list_of(dict, given):
        return given
    rows = [renamed(row, {"name": ("key",)}) for row in given]
    return _by_name(
        [(row.pop("name", None), row["value"] if row.keys() == {"value"} else row) for row in rows]
    )


def variables(given: Any) -> Any:
    """`[{name, default}]`. The names that have no default are known from the text."""
    if not (given and _is_list_of(dict, given)):
        return given
    rows = [renamed(row, {"name": ("key",), "default": ("defaultValue", "value")}) for row in given]
    return _by_name([(row.get("name"), row.get("default")) for row in rows])


def checks(given: Any) -> Any:
    """A list, whose checks may have a `slug` or a `name`."""
    if not isinstance(given, list):
        return given
    named = []
    for number, check in enumerate(given, 1):
        check = renamed(check, {"slug": ("id",), "name": ("title",)})
        slug = None
        if isinstance(check, dict):
            name = check.pop("name", None)
            slug = check.pop("slug", None) or (name and slug_of(str(name)))
        named.append((slug or f"check-{number}", check))
    return _by_name(named)


def read_back(given: Any) -> Any:
    """A prompt as `GET` gave it, sent again with changes."""
    if not (isinstance(given, dict) and given.keys() >= {"id", "source"}):
        return given
    fields = {key: value for key, value in given.items() if key not in _READ_ONLY}
    if _is_list_of(str, fields.get("env")):
        del fields["env"]
    if "templateDefaults" in fields:
        defaults = fields.pop("templateDefaults")
        if not isinstance(fields.get("templateVars"), dict):
            fields["templateVars"] = defaults
    return fields


def _is_list_of(kind: type, given: Any) -> bool:
    return isinstance(given, list) and all(isinstance(each, kind) for each in given)


def _by_name(pairs: list[tuple[Any, Any]]) -> dict[str, Any]:
    if not all(isinstance(name, str) for name, _ in pairs):
        raise ValueError("Each entry needs a `name`.")
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("Two entries have the same name. Keep one.")
    return found
