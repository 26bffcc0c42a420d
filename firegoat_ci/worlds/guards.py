"""What stands between a request and its answer: authentication, and injected faults."""

import base64
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from firegoat_ci.worlds.names import cookies_of
from firegoat_ci.worlds.needs import is_given
from firegoat_ci.worlds.pattern import Incoming, Pattern
from firegoat_ci.worlds.replies import Refusal
from firegoat_ci.worlds.spec import Auth, Fault
from firegoat_ci.worlds.table import Table


@dataclass
class Lock:
    rule: Auth
    covers: Pattern
    exempts: list[Pattern]
    _uses: Counter[str] = field(default_factory=Counter)

    def check(self, request: Incoming, tables: Mapping[str, Table]) -> None:
        """Raises `Refusal`."""
        if self.covers.match(request) is None or any(p.match(request) is not None for p in self.exempts):
            return
        rule, key = self.rule, self._key(request)
        if not is_given(key):
            place = rule.header and f"the header {rule.header}"
            place = (
                place or (rule.query and f"the query parameter {rule.query}") or f"the cookie {rule.cookie}"
            )
            raise self._refusal(
                "unauthorized", f"Send {f'{rule.scheme} ' if rule.scheme else ''}credentials in {place}."
            )
        collection, _, name = (rule.keys_from or "").partition(".")
        listed = key in rule.keys or (collection and tables[collection].holds(name or "id", key))
        if (rule.keys or collection) and not listed:
            raise self._refusal("unauthorized", "These credentials are not valid.")
        if rule.uses:
            self._uses[key] += 1
            if self._uses[key] > rule.uses:
                raise self._refusal("expired", "These credentials have expired.")

    def _key(self, request: Incoming) -> str:
        rule = self.rule
        if rule.query:
            return str(request.query.get(rule.query, ""))
        if rule.cookie:
            return cookies_of(request.header("cookie")).get(rule.cookie, "")
        value = request.header(rule.header or "").strip()
        if not rule.scheme:
            return value
        scheme, _, key = value.partition(" ")
        if scheme.lower() != rule.scheme.lower():
            return ""
        try:
            # With an empty password the key is the user name, as many APIs have it.
            return (
                base64.b64decode(key).decode().removesuffix(":") if scheme.lower() == "basic" else key.strip()
            )
        except ValueError:
            return ""

    def _refusal(self, kind: str, message: str) -> Refusal:
        challenge = {"WWW-Authenticate": f'{self.rule.scheme} realm="api"'} if self.rule.scheme else {}
        return Refusal(self.rule.status, kind, message, challenge)


@dataclass
class Trap:
    rule: Fault
    covers: Pattern
    _seen: int = 0
    _sprung: int = 0
    _closed_until: float = 0

    def springs(self, request: Incoming) -> bool:
        if self.covers.match(request) is None:
            return False
        if time.monotonic() < self._closed_until:
            return True
        rule, self._seen = self.rule, self._seen + 1
        if self._seen <= rule.skip or (self._seen - rule.skip - 1) % rule.every or self._sprung == rule.times:
            return False
        self._sprung += 1
        if rule.retry_after:
            self._closed_until = time.monotonic() + rule.retry_after - 0.05  # timers may fire a little early
        return True
