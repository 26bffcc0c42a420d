"""`METHOD host/path`, as a world's rules name requests."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from firegoat_ci.worlds.recording import Call, Fields, host_of, parse_query, path_of, split_url

_FORM = re.compile(r"(?:([A-Za-z]+|\*) +)?(?:https?://)?([A-Za-z0-9._-]*)(/[^\s?]*)")
_PLACEHOLDER = re.compile(r"\{([\w.-]+)\}")


@dataclass(frozen=True)
class Incoming:
    """A request, with the parts that rules look at."""

    call: Call

    @cached_property
    def host(self) -> str:
        return host_of(self.call["url"])

    @cached_property
    def path(self) -> str:
        return path_of(self.call["url"])

    @cached_property
    def query(self) -> Fields:
        return parse_query(split_url(self.call["url"])[2])

    @property
    def method(self) -> str:
        return self.call["method"]

    def header(self, name: str) -> str:
        value = self.call.get("headers", {}).get(name.lower(), "")
        return value if isinstance(value, str) else "; ".join(value)


@dataclass(frozen=True)
class Pattern:
    method: str  # or `*`
    host: str  # empty for any
    path: str  # `{name}` is one segment, and `*` is anything

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        literals = _PLACEHOLDER.split(self.path.rstrip("/"))[::2]
        return re.compile("([^/]+)".join(re.escape(part).replace(r"\*", ".*") for part in literals) + "/?")

    @cached_property
    def names(self) -> list[str]:
        return _PLACEHOLDER.findall(self.path)

    def match(self, request: Incoming) -> dict[str, str] | None:
        """The values in the path."""
        if self.method not in ("*", request.method) or self.host not in ("", request.host):
            return None
        found = self._regex.fullmatch(request.path)
        return dict(zip(self.names, map(unquote, found.groups()), strict=True)) if found else None

    def __str__(self) -> str:
        return f"{self.method.replace('*', 'GET')} https://{self.host}{self.path}"


def parse_pattern(text: str, default_host: str | None) -> Pattern:
    if not (found := _FORM.fullmatch(text.strip())):
        raise ValueError("Write this as /path, host/path or METHOD host/path, with no port or query.")
    return Pattern((found[1] or "*").upper(), (found[2] or default_host or "").lower(), found[3])


def fill(template: Any, values: dict[str, Any]) -> Any:
    """Puts values in the place of each `{name}` that has one. Alone in a string, a value keeps its type."""
    if isinstance(template, dict):
        return {key: fill(item, values) for key, item in template.items()}
    if isinstance(template, list):
        return [fill(item, values) for item in template]
    if not isinstance(template, str):
        return template
    if whole := _PLACEHOLDER.fullmatch(template):
        return values.get(whole[1], template)
    return _PLACEHOLDER.sub(lambda found: str(values.get(found[1], found[0])), template)
