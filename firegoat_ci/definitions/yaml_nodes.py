"""YAML text to a bounded tree that keeps lines and the text as typed.

The tree is built from the parser's events, because libyaml's own composer recurses in C without a limit.
"""

import json
import re
from dataclasses import dataclass, field
from math import isfinite
from typing import Any, NoReturn

import yaml

from firegoat_ci.errors import DefinitionError, Problem
from firegoat_ci.text import one_line

MAX_BYTES = 5_000_000
MAX_DEPTH = 64
MAX_VALUES = 150_000  # with aliases written out; 50 characters of text count as one more

_WORDS = {
    spelling: value
    for word, value in {"true": True, "false": False, "null": None, "~": None, "": None}.items()
    for spelling in (word, word.title(), word.upper())
}
_NUMBER = r"-?(?:0|[1-9][0-9]{0,39})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"
_QUOTE = "Put the text in quotes, or in a `|` block."
_HINTS = {
    "mapping values are not allowed": f"Check the indentation. If `: ` is part of the text: {_QUOTE}",
    "cannot start any token": (
        f"Indent with spaces, not tabs. If text starts with @, % or a backtick: {_QUOTE}"
    ),
    "alphabetic or numeric": f"YAML reads a leading * or & as an alias or anchor. {_QUOTE}",
    "nesting depth": f"It is nested more than {MAX_DEPTH} levels deep. Flatten it.",
    "tab character": "Indent with spaces, not tabs.",
    "did not find expected key": f"Check the indentation. If the text only starts with a quote: {_QUOTE}",
    "expected ',' or": f"Close the bracket. If it is part of the text: {_QUOTE}",
    "unknown escape": "Use single quotes, in which a backslash is plain text.",
}


@dataclass(slots=True)
class Node:
    line: int
    text: str = ""
    plain: bool = False  # unquoted, so it may be a number, a boolean or null
    children: "dict[str, Node] | list[Node] | None" = None
    key_lines: dict[str, int] | None = None
    size: int = 1
    height: int = 0

    def data(self) -> Any:
        """Only what JSON also reads as a number or a boolean becomes one: `no` and `007` are text."""
        if isinstance(self.children, dict):
            return {key: child.data() for key, child in self.children.items()}
        if self.children is not None:
            return [child.data() for child in self.children]
        if self.plain and self.text in _WORDS:
            return _WORDS[self.text]
        if self.plain and re.fullmatch(_NUMBER, self.text) and isfinite(number := json.loads(self.text)):
            return number
        return self.text


@dataclass(slots=True)
class _Open:
    node: Node
    anchor: str | None
    key: Node | None = None
    merged: list[Node] = field(default_factory=list)


def parse(source: bytes | str, file: str | None) -> tuple[Node, list[Problem]]:
    """The tree, and the problems that did not stop the reading. Others raise `DefinitionError`."""
    builder = _Builder(file)
    content = source.encode(errors="surrogatepass") if isinstance(source, str) else source
    if len(content) > MAX_BYTES:
        builder.stop(f"This is larger than {MAX_BYTES // 10**6} MB. Split it into several files.", None)
    try:
        for event in yaml.parse(content, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            builder.take(event)
    except yaml.MarkedYAMLError as error:
        hint = next((hint for sign, hint in _HINTS.items() if sign in str(error.problem)), "")
        unclosed = "end of stream" in str(error.problem) or "expected ':'" in str(error.problem)
        mark = error.context_mark if unclosed else error.problem_mark
        cause = " ".join(filter(None, [error.problem, error.context]))
        builder.stop(f"This is not valid YAML: {cause}. {hint}".strip(), mark.line + 1 if mark else None)
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        builder.stop(f"This is not plain text: {error.reason}. Save it as UTF-8.", line)
    return builder.root or Node(1, plain=True), builder.problems


class _Builder:
    def __init__(self, file: str | None) -> None:
        self.file = file
        self.root: Node | None = None
        self.problems: list[Problem] = []
        self.open: list[_Open] = []
        self.anchors: dict[str, Node] = {}
        self.values = 0

    def stop(self, message: str, line: int | None) -> NoReturn:
        raise DefinitionError([*self.problems[:100], Problem(message, self.file, line)])

    def take(self, event: Any) -> None:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.ScalarEvent):
            if event.tag not in (None, "tag:yaml.org,2002:str"):
                self._refuse_tag(line)
            node = Node(line, event.value, not event.style and not event.tag, size=1 + len(event.value) // 50)
            self._count(node, line)
            self._place(node, event.anchor)
        elif isinstance(event, yaml.CollectionStartEvent):
            if event.tag:
                self._refuse_tag(line)
            is_map = isinstance(event, yaml.MappingStartEvent)
            node = Node(line, children={} if is_map else [], key_lines={})
            self._count(node, line)
            self.open.append(_Open(node, event.anchor))
        elif isinstance(event, yaml.CollectionEndEvent):
            closed = self.open.pop()
            self._merge(closed)
            self._place(closed.node, closed.anchor)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                self.stop(f"No anchor &{event.anchor} ends before this alias. If it is text: {_QUOTE}", line)
            self._count(self.anchors[event.anchor], line)
            self._place(self.anchors[event.anchor], None)

    def _refuse_tag(self, line: int) -> NoReturn:
        # Left alone, `run: ! grep x` would lose its `!` and mean the opposite.
        self.stop(f"YAML reads a leading ! as a tag, and tags are not supported. {_QUOTE}", line)

    def _count(self, node: Node, line: int) -> None:
        self.values += node.size
        if self.values > MAX_VALUES:
            self.stop(f"This holds over {MAX_VALUES:,} values, with its aliases written out. Split it.", line)
        if len(self.open) + node.height > MAX_DEPTH:
            self.stop(f"This is nested more than {MAX_DEPTH} levels deep. Flatten it.", line)

    def _place(self, node: Node, anchor: str | None) -> None:
        if anchor:
            self.anchors[anchor] = node
        if not self.open:
            if not node.plain or node.text:  # a stray `---` leaves an empty document
                if self.root:
                    self.stop("A second YAML document starts here. Remove the `---`.", node.line)
                self.root = node
            return
        parent = self.open[-1]
        parent.node.size += node.size
        parent.node.height = max(parent.node.height, node.height + 1)
        if isinstance(parent.node.children, list):
            parent.node.children.append(node)
        elif parent.key:
            self._set(parent, parent.key, node)
            parent.key = None
        elif node.children is None:
            parent.key = node
        else:
            self.stop(f"YAML reads an unquoted {{{{name}}}} as a map inside a map. {_QUOTE}", node.line)

    def _set(self, parent: _Open, key: Node, value: Node) -> None:
        entries, lines = parent.node.children, parent.node.key_lines
        assert isinstance(entries, dict) and lines is not None
        if key.plain and key.text == "<<":
            parent.merged += value.children if isinstance(value.children, list) else [value]
        elif key.text in entries:
            message = f"The key '{one_line(key.text, 80)}' is already on line {lines[key.text]}. Keep one."
            self.problems.append(Problem(message, self.file, key.line))
        else:
            entries[key.text], lines[key.text] = value, key.line

    def _merge(self, closed: _Open) -> None:
        entries, lines = closed.node.children, closed.node.key_lines
        for source in closed.merged:
            if not isinstance(source.children, dict) or source.key_lines is None:
                self.stop("`<<` takes a map, or a list of maps.", closed.node.line)
            assert isinstance(entries, dict) and lines is not None
            for key, value in source.children.items():
                if key not in entries:
                    entries[key], lines[key] = value, source.key_lines[key]
