"""Names and values as people give them to the Action: a JSON object, a YAML map or `KEY=VALUE` lines."""

import json
import re
from contextlib import suppress

from firegoat_ci.definitions.yaml_nodes import parse
from firegoat_ci.errors import DefinitionError, UsageError

_FORMS = "Give a JSON object, a YAML map or KEY=VALUE lines."


def parse_pairs(text: str, what: str) -> dict[str, str]:
    """Values stay as typed. `what` names the input in errors, which never repeat a value."""
    text = text.removeprefix("\ufeff")
    lines = [
        (n, line.strip()) for n, line in enumerate(text.split("\n"), 1) if line.strip()[:1] not in ("", "#")
    ]
    if not lines:
        return {}
    pairs = _lines(lines, what) if re.match(r"[^\s=:{]+\s*=", lines[0][1]) else _map(text, what)
    result: dict[str, str] = {}
    for key, value in pairs:
        if not isinstance(value, str):
            raise UsageError(f"{what}: the value of '{key}' must be text. Put it in quotes.")
        if key in result:
            raise UsageError(f"{what}: '{key}' is given twice. Keep one.")
        result[key] = value
    return result


def _lines(lines: list[tuple[int, str]], what: str) -> list[tuple[str, object]]:
    pairs: list[tuple[str, object]] = []
    for number, line in lines:
        key, equals, value = line.partition("=")
        if not equals or not key:
            raise UsageError(
                f"{what}: line {number} is not KEY=VALUE. For a value of several lines, use JSON."
            )
        pairs.append((key.strip(), value.strip()))
    return pairs


def _map(text: str, what: str) -> list[tuple[str, object]]:
    if text.lstrip().startswith("{"):
        # Not all JSON is YAML: libyaml refuses the surrogate pairs that JSON spells emoji with.
        with suppress(ValueError, RecursionError):
            pairs = json.loads(text, object_pairs_hook=list, parse_int=str, parse_float=str)
            return [(k, json.dumps(v) if isinstance(v, bool) else "" if v is None else v) for k, v in pairs]
    root, problems = parse(text, what)
    if problems:
        raise DefinitionError(problems)
    if not isinstance(root.children, dict):
        raise UsageError(f"{what}: {_FORMS}")
    return [(key, node.text if node.children is None else None) for key, node in root.children.items()]
