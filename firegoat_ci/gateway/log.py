"""A session's network log, and the bounds on it."""

from collections import Counter
from collections.abc import AsyncIterator

from multidict import CIMultiDict

from firegoat_ci.gateway.codings import INFLATABLE, coding_of, inflate
from firegoat_ci.gateway.handler import Body, TooLarge
from firegoat_ci.gateway.wire import Broken
from firegoat_ci.records.network import Exchange, Message, Route
from firegoat_ci.records.trace import Phase

MAX_ENTRIES = 20_000  # in each phase, so that set-up cannot use up the agent's
MAX_BODY_BYTES = 256 << 10
MAX_KEPT_BYTES = 8 << 20  # of headers and bodies, in each phase
_USUAL_TARGET = 400  # a longer one counts as several entries
FULL = f"the network log is full ({MAX_ENTRIES:,} entries), so all further requests are refused"


def _storable(text: str) -> str:
    return text if text.isascii() else text.encode(errors="surrogateescape").decode(errors="replace")


class Log:
    def __init__(self) -> None:
        self.entries: list[Exchange] = []
        self.phase: Phase = "setup"
        self._used: Counter[Phase] = Counter()
        self._kept: Counter[Phase] = Counter()
        self._refused_names: set[tuple[Phase, str]] = set()

    def add(
        self,
        route: Route,
        host: str,
        port: int,
        *,
        scheme: str | None = None,
        method: str | None = None,
        target: str | None = None,
        error: str | None = None,
    ) -> Exchange | None:
        """None if the log is full. The traffic must then be refused: checks rely on a whole log."""
        phase = self.phase
        if self._used[phase] >= MAX_ENTRIES:
            if self.entries[-1].error != FULL:
                self.entries.append(Exchange(phase=phase, route="blocked", host=host, port=port, error=FULL))
            return None
        self._used[phase] += 1 + len(target or "") // _USUAL_TARGET
        entry = Exchange(
            phase=phase,
            route=route,
            host=host,
            port=port,
            scheme=scheme,
            method=method and _storable(method),
            target=target and _storable(target),
            error=error,
        )
        self.entries.append(entry)
        return entry

    def withdraw(self, entry: Exchange) -> None:
        self.entries[:] = [other for other in self.entries if other is not entry]

    def refuse_name(self, name: str, reason: str) -> None:
        if (self.phase, name) not in self._refused_names:
            self._refused_names.add((self.phase, name))
            self.add("blocked", name, 53, scheme="dns", error=reason)

    def make_room(self, phase: Phase, size: int) -> bool:
        if self._kept[phase] + size > MAX_KEPT_BYTES:
            return False
        self._kept[phase] += size
        return True


class Tap:
    """Watches one message go by, and keeps what fits."""

    def __init__(self, log: Log, phase: Phase, headers: CIMultiDict[str]) -> None:
        self._log = log
        self._phase = phase
        self._headers = headers.copy()
        self._parts: list[bytes] = []
        self._size = 0
        self._whole = False
        self._message: Message | None = None

    def watch(self, body: Body) -> Body:
        if not isinstance(body, bytes):
            return self._watch(body)
        self._parts, self._size, self._whole = [body], len(body), True
        return body

    async def _watch(self, body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        length = self._headers.get("Content-Length")
        async for data in body:
            self._size += len(data)
            if self._size <= MAX_BODY_BYTES:
                self._parts.append(data)
            if self._message:
                self._message.size = self._size
            # The client is done at the last byte, so the record must be whole before that is sent.
            if str(self._size) == length:
                self._finish()
            yield data
        self._finish()

    def _finish(self) -> None:
        if not self._whole and self._message:
            self._message.body = self._text()
        self._whole = True

    def keep(self) -> Message:
        """The record, which fills in as the rest of the body passes."""
        headers = [(_storable(name), _storable(value)) for name, value in self._headers.items()]
        # Each pair's objects weigh more than its text.
        fits = self._log.make_room(self._phase, sum(len(name) + len(value) + 100 for name, value in headers))
        body = self._text() if self._whole else None
        self._message = Message(headers=headers if fits else [], body=body, size=self._size)
        return self._message

    def _text(self) -> str | None:
        coding = coding_of(self._headers)
        if self._size > MAX_BODY_BYTES or (coding and coding not in INFLATABLE):
            return None
        data = b"".join(self._parts)
        try:
            text = (inflate(data, MAX_BODY_BYTES) if coding else data).decode()
        except (Broken, TooLarge, UnicodeDecodeError):
            return None
        return text if "\0" not in text and self._log.make_room(self._phase, len(text)) else None
