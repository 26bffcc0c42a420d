"""The one YAML reader: bounded, with text as typed, and every error at its file and line."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from firegoat_ci.definitions.yaml_nodes import MAX_BYTES, Node, parse
from firegoat_ci.errors import DefinitionError, Problem
from firegoat_ci.text import one_line

Model = TypeVar("Model", bound=BaseModel)
Keys = tuple[str | int, ...]  # the way from a document's top to one of its values

MAX_PROBLEMS = 100
_EXPECTED = {
    "string_type": "text",
    "model_type": "a map of keys to values",
    "dict_type": "a map of keys to values",
    "list_type": "a list, such as [a, b]",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
}


def read_model(path: Path, model: type[Model]) -> Model:
    """Raises `DefinitionError`. A `str` field gets the text as typed; an `Any` field gets JSON's types."""
    document = Document.parse(read_bytes(path), str(path))
    result = document.validate(model)
    if result is None or document.problems:
        raise DefinitionError(in_order(document.problems))
    return result


def read_bytes(path: Path) -> bytes:
    """No more than it takes to know that the file is too large."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise DefinitionError([Problem(f"Cannot read this file: {error.strerror}.", str(path))]) from error


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence with a leading space, or nothing."""
    from difflib import get_close_matches

    by_lower_case = {name.lower(): name for name in known}
    close = get_close_matches(word[:200].lower(), by_lower_case, n=1)
    return f" Did you mean '{by_lower_case[close[0]]}'?" if close else ""


def in_order(problems: Iterable[Problem]) -> list[Problem]:
    ordered = sorted(dict.fromkeys(problems), key=lambda problem: (problem.file or "", problem.line or 0))
    if len(ordered) > MAX_PROBLEMS:
        return [*ordered[:MAX_PROBLEMS], Problem("There are more problems. Mend these first.")]
    return ordered


@dataclass
class Document:
    data: Any
    file: str | None = None
    root: Node | None = None  # absent for data that did not come from YAML
    problems: list[Problem] = field(default_factory=list)
    dropped: list[Keys] = field(default_factory=list)  # what `validate` left out

    @classmethod
    def parse(cls, source: bytes | str, file: str | None) -> "Document":
        root, problems = parse(source, file)
        data = root.data()
        return cls({} if data is None else data, file, root, problems)

    def problem(self, keys: Keys, message: str) -> Problem:
        place = "".join(f"[{key}]" if isinstance(key, int) else f".{one_line(key, 80)}" for key in keys)
        message = f"{place.removeprefix('.')}: {message}" if place else message
        return Problem(message, self.file, self._find(keys)[1])

    def validate(self, model: type[Model]) -> Model | None:
        """Adds to `problems`, and returns what is valid of the rest, so that it can be checked further."""
        for _ in range(20):
            try:
                return model.model_validate(self.data)
            except ValidationError as failure:
                errors = [(self._keys(error), error) for error in failure.errors(include_url=False)]
            if [keys for keys, error in errors if self._restore_text(keys, error)]:
                continue
            if not self.dropped:  # later errors only follow from what was dropped
                for keys, error in errors[: MAX_PROBLEMS + 1]:
                    self.problems.append(self._explain(model, keys, error))
            if len(errors) > MAX_PROBLEMS or not all(self._drop(keys) for keys, _ in errors):
                break
        if not self.problems:
            self.problems.append(self.problem((), "This does not have the expected form."))
        return None

    def _find(self, keys: Keys) -> tuple[Node | None, int | None]:
        """The node, and its line or else that of the nearest thing around it."""
        node, line = self.root, self.root.line if self.root else None
        for key in keys:
            children = node.children if node else None
            lines = (node.key_lines if node else None) or {}
            if isinstance(children, dict) and str(key) in children:
                node, line = children[str(key)], lines[str(key)]
            elif isinstance(children, list) and isinstance(key, int) and key < len(children):
                node, line = children[key], children[key].line
            else:
                return None, line
        return node, line

    def _keys(self, error: ErrorDetails) -> Keys:
        """Pydantic's location, less the names that it adds for the branches of unions."""
        keys, value = [], self.data
        for key in error["loc"]:
            in_list = isinstance(value, list) and isinstance(key, int) and key < len(value)
            if in_list or (isinstance(value, Mapping) and key in value):
                keys.append(key)
                value = value[key]
        return tuple(keys)

    def _at(self, keys: Keys) -> Any:
        value = self.data
        for key in keys:
            value = value[key]
        return value

    def _restore_text(self, keys: Keys, error: ErrorDetails) -> bool:
        """Where text is wanted, `1.10` and `true` are that text."""
        if not keys or error["type"] not in ("string_type", "path_type"):
            return False
        value, node = self._at(keys), self._find(keys)[0]
        if not isinstance(value, int | float | None):
            return False
        self._at(keys[:-1])[keys[-1]] = node.text if node else "" if value is None else json.dumps(value)
        return True

    def _drop(self, keys: Keys) -> bool:
        while keys and isinstance(keys[-1], int):  # a whole list goes, so that no index shifts
            keys = keys[:-1]
        if keys and not any(keys[: len(gone)] == gone for gone in self.dropped):
            del self._at(keys[:-1])[keys[-1]]
            self.dropped.append(keys)
        return bool(keys)

    def _explain(self, model: type[BaseModel], keys: Keys, error: ErrorDetails) -> Problem:
        kind, given, context = error["type"], error["input"], error.get("ctx", {})
        if kind == "extra_forbidden":
            key, siblings = str(keys[-1]), self._at(keys[:-1])
            forms = [names for names in _keys_at(model, keys[:-1]) if key not in names]
            known = max(forms, key=lambda names: len(siblings.keys() & names), default=[])
            hint = did_you_mean(key, known) or (f" The keys here are: {', '.join(known)}." if known else "")
            return self.problem(keys, f"Unknown key.{hint}")
        if kind == "missing":
            return self.problem(keys, f"The key '{error['loc'][-1]}' is missing.")
        if kind == "value_error":
            return self.problem(keys, str(context["error"]))
        if kind == "literal_error":
            hint = did_you_mean(str(given), context["expected"].split("'")[1::2])
            return self.problem(keys, f"Expected {context['expected']}, not {_describe(given)}.{hint}")
        if kind.startswith("bool") and error["loc"][-1] == "<other>":
            return self.problem(keys, f"Expected a map of keys to values, or false, not {_describe(given)}.")
        if kind in _EXPECTED:
            hint = " If it is text, put it in quotes." if kind == "string_type" else ""
            return self.problem(keys, f"Expected {_EXPECTED[kind]}, not {_describe(given)}.{hint}")
        return self.problem(keys, f"{error['msg'].replace('Input should', 'This must').rstrip('.')}.")


def _describe(value: Any) -> str:
    if isinstance(value, Mapping | list):
        return "a list" if isinstance(value, list) else "a map"
    return "nothing" if value is None else f"'{one_line(str(value), 60)}'"


def _keys_at(annotation: Any, keys: Keys) -> Iterator[list[str]]:
    """The keys of each model that could stand at this place."""
    if get_origin(annotation) is list and not (keys and isinstance(keys[0], int)):
        yield from _keys_at(get_args(annotation)[0], keys)  # one item, written in place of its list
    elif get_origin(annotation) in (dict, list):
        if keys:
            yield from _keys_at(get_args(annotation)[-1], keys[1:])
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = {info.alias or name: info for name, info in annotation.model_fields.items()}
        if not keys:
            yield list(fields)
        elif keys[0] in fields:
            yield from _keys_at(fields[str(keys[0])].annotation, keys[1:])
    else:
        for branch in get_args(annotation):
            yield from _keys_at(branch, keys)
