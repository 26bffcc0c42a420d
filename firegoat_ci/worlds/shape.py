"""Splits a request into what must be the same as in a recording, and what may differ."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from firegoat_ci.worlds import names
from firegoat_ci.worlds.needs import is_given
from firegoat_ci.worlds.recording import Call, dump_json, parse_json, parse_query, path_of, split_url

_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
# `cus_9s6XKzkNRiz8i3` and `PROJ-12` keep their prefix: it says what the id is of.
_GENERATED = (
    rf"(?P<uuid>{_UUID})|(?P<number>\d+)|(?P<hex>(?=[a-f]*\d)[0-9a-f]{{12,64}})"
    r"|(?P<prefix>[A-Za-z]{2,12}(?:_|-(?=\d{3})|(?<=[A-Z])-))(?:\d+|(?![vV]\d|[a-z]+\d\d?\b)(?=[A-Za-z]*\d)[A-Za-z0-9]{3,}"
    r"|(?=[a-z]*[A-Z])(?=[A-Z]*[a-z])[A-Za-z]{14,})"
    r"|(?P<opaque>(?=[A-Za-z]*\d)(?:[A-Z0-9]{9,}|[A-Za-z0-9]{16,}))"
)
_ID = re.compile(_GENERATED)
# After these, a number chooses the answer, and is no id.
_ID_IN_PATH = re.compile(
    rf"/(?<!/api/)(?<!/v/)(?<!/page/)(?<!/status/)(?<!/version/)(?:{_GENERATED})(?=/|$|\.json$)"
)
_TIME = re.compile(
    r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])"
    r"(?P<clock>[T ][0-2]\d:[0-5]\d(:\d\d([.,]\d+)?)?(Z|[+ -]\d\d(:?\d\d)?)?)?"
)
_EPOCH = re.compile(r"[12]\d{9}(?P<finer>(\d{3})*)(\.\d+)?")
_PROSE = re.compile(r"(?!(?i:select|insert|update|delete|drop|show) )[\w'’,.!?-]+( [\w'’,.!?-]+){3,}")
_GRAPHQL = re.compile(r"\s*(#.*\n\s*)*(query|mutation|subscription|fragment|\{\s*\w+\s*[{(\w}])")
_GRAPHQL_TOKEN = re.compile(r'#.*|"""[\s\S]*?"""|"(?:[^"\\]|\\.)*+"|[\w.-]+|[^\s,]')

Place = tuple[str | int, ...]  # `path`, `query` or `body`, then the way to a value


@dataclass(frozen=True)
class Tuning:
    """Names of fields, in lower case, for which the world's author overrides the rules."""

    ignore: frozenset[str] = frozenset()
    exact: frozenset[str] = frozenset()
    any: frozenset[str] = frozenset()


class Loose(NamedTuple):
    """A value that may differ, so long as it is of this kind."""

    kind: str


SECRET = Loose("a secret")
Pattern = dict[Place, str | Loose]  # an exact value is in JSON


@dataclass(frozen=True)
class Shape:
    pattern: Pattern
    values: dict[Place, Any]  # of the loose places
    rpc_ids: list[Any]  # they match anything, and the reply must repeat them


def endpoint(call: Call, tuning: Tuning) -> str:
    """The method and URL, with no query and with each id in the path replaced by its kind."""
    origin, path = split_url(call["url"])[0], path_of(call["url"])
    if "path" not in tuning.exact:
        path = _ID_IN_PATH.sub(lambda found: f"/{{{_id_kind(found)}}}", path)
    return f"{call['method']} {origin}{path}"


def _id_kind(found: re.Match[str]) -> str:
    return f"{found['prefix']}id" if found["prefix"] else str(found.lastgroup)


def shape_of(call: Call, tuning: Tuning) -> Shape:
    shape = Shape({}, {}, [])
    query = call["url"].partition("?")[2]
    for index, found in enumerate(_ID_IN_PATH.finditer(path_of(call["url"]))):
        shape.values["path", index] = found[0][1:]
    reader = _Reader(shape, tuning)
    for name, value in parse_query(query).items() if query else ():
        if name or value:
            reader.field(("query", name), name, value, typed=False)
    if "json" in call:
        reader.value(("body",), "body", _without_rpc_ids(call["json"], shape.rpc_ids))
    elif "form" in call:
        for name, value in call["form"].items():
            reader.field(("form", name), name, value, typed=False)
    elif "body" not in tuning.ignore and (content := call.get("text") or call.get("sha256")):
        text = re.sub(r">\s+<", "><", content.strip())
        shape.pattern["body",] = Loose("a value") if "body" in tuning.any else dump_json(text)
    return shape


def _without_rpc_ids(body: Any, ids: list[Any]) -> Any:
    if isinstance(body, list):
        return [_without_rpc_ids(message, ids) if isinstance(message, dict) else message for message in body]
    if not isinstance(body, dict) or "jsonrpc" not in body:
        return body
    message = dict(body)
    if isinstance(message.get("id"), str | int):
        ids.append(message["id"])
        message["id"] = "(any)"
    if isinstance(params := message.get("params"), dict):
        # These describe the client, not what it asks for.
        own = (
            ("clientInfo", "capabilities", "protocolVersion") if message.get("method") == "initialize" else ()
        )
        message["params"] = {
            key: f"({_type(value)})" if key in own else value
            for key, value in params.items()
            if key != "_meta"
        }
    if message.get("params") in ({}, []):
        del message["params"]
    return message


@dataclass(frozen=True)
class _Reader:
    shape: Shape
    tuning: Tuning

    def field(
        self, place: Place, name: str, value: Any, *, typed: bool = True, literal: bool = False
    ) -> None:
        lower = name.lower()
        if lower in self.tuning.ignore or (
            name in ("variables", "operationName", "extensions") and not value
        ):
            return
        if lower in self.tuning.exact:
            self.shape.pattern[place] = dump_json(value)
        elif lower in self.tuning.any:
            self._loose(place, f"any {_type(value)}", value)
        elif not typed and isinstance(value, list):
            for index, one in enumerate(sorted(value)):
                self.field((*place, index), name, one, typed=False)
        elif not typed and value[:1] in ("{", "[") and isinstance(nested := parse_json(value), dict | list):
            self.value(place, name, nested)
        else:
            self.value(place, name, value, typed=typed, literal=literal)

    def value(
        self, place: Place, name: str, value: Any, *, typed: bool = True, literal: bool = False
    ) -> None:
        """`literal`: inside a query or filter, where words choose the answer."""
        literal = literal or names.meaning(name) == "expression"
        if value and isinstance(value, dict):
            for key, item in value.items():
                # Beside arguments or a value, a name is that of a tool or a field.
                chooses = key == "name" and (
                    place[-1] == "params" or not value.keys().isdisjoint(("arguments", "value"))
                )
                self.field((*place, key), key, item, literal=literal or chooses)
        elif value and isinstance(value, list):
            for index, item in enumerate(value):
                self.value((*place, index), name if len(place) > 1 else "item", item, literal=literal)
        elif kind := _kind(name, value, typed=typed, literal=literal, in_url=place[0] == "query"):
            self._loose(place, kind, value)
        elif name == "query" and isinstance(value, str) and _GRAPHQL.match(value):
            self.shape.pattern[place] = dump_json(" ".join(_graphql_tokens(value)))
        else:
            whole = isinstance(value, float) and value.is_integer()
            self.shape.pattern[place] = dump_json(int(value) if whole else value)

    def _loose(self, place: Place, kind: str, value: Any) -> None:
        self.shape.pattern[place] = Loose(kind)
        if kind != SECRET.kind and not isinstance(value, dict | list):
            self.shape.values[place] = value


def _graphql_tokens(document: str) -> Iterator[str]:
    tokens = [token for token in _GRAPHQL_TOKEN.findall(document) if not token.startswith("#")]
    yield from tokens[1:] if tokens[:2] == ["query", "{"] else tokens


def _type(value: Any) -> str:
    return "number" if type(value) in (int, float) else type(value).__name__.replace("str", "text")


def _kind(name: str, value: Any, *, typed: bool, literal: bool, in_url: bool) -> str | None:
    """What sort of value this is, if any other of its sort would do."""
    if type(value) not in (str, int, float) or not (text := str(value)).strip():
        return None
    meaning, is_text = names.meaning(name), isinstance(value, str)
    if text in (names.PLACEHOLDER, names.JWT_PLACEHOLDER) or (is_text and names.is_secret(name, text)):
        return SECRET.kind if is_given(text) else None
    if meaning == "exact":
        return None
    if meaning == "time" and (epoch := _EPOCH.fullmatch(text)):
        return f"a timestamp of {10 + len(epoch['finer'])} digits{' in quotes' if is_text and typed else ''}"
    if not is_text:
        return f"a number ({meaning.removeprefix('own ')})" if meaning in ("id", "own id", "secret") else None
    if (time := _TIME.fullmatch(text)) and (time["clock"] or meaning == "time"):
        return "a date and time" if time["clock"] else "a date"
    if meaning == "own id" and typed:
        return "an id"
    if meaning == "expression":
        return None
    if not literal and (meaning == "text" or (meaning == "name" and not in_url)):
        return "an email address" if name.lower().endswith("email") and "@" in text else "free text"
    found = _ID.fullmatch(text)
    # Under any other name, only a value that no one would type counts as an id.
    if found and (
        meaning in ("id", "own id") or found["uuid"] or (found["prefix"] and names.looks_random(text))
    ):
        return f"an id ({_id_kind(found)})"
    if meaning == "own id" and name.lower() != "id":
        return "an id"
    return "free text" if not literal and not in_url and _PROSE.fullmatch(text) else None


def is_subject(place: Place, pattern: Pattern) -> bool:
    """Whether a loose value says which thing is asked about: in the URL, or as a GraphQL or RPC argument."""
    if place[0] == "path":
        return True
    if place[0] != "query" and place[1:2] not in (("variables",), ("params",)):
        return False
    loose, name = pattern[place], [step for step in place if isinstance(step, str)][-1]
    kind = loose.kind if isinstance(loose, Loose) else ""
    named = name.lower() in ("id", "uuid", "guid") or names.meaning(name) == "id"
    return "_id" in kind or ("id" in kind and named)


def spell(place: Place) -> str:
    if place[0] == "path":
        return "the id in the path"
    steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place[1:])
    where = {"query": "the query parameter", "form": "the form field"}.get(str(place[0]), "the field")
    return f"{where} {steps.removeprefix('.')}" if steps else "the body"
