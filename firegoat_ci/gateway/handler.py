"""How the url-map, packages, worlds and the model proxy plug into the gateway."""

from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from multidict import CIMultiDict

from firegoat_ci.gateway.wire import describe
from firegoat_ci.records.network import Route

Body = bytes | AsyncIterator[bytes]
NO_ANSWER = " gave no answer: "


class TooLarge(Exception):
    """A body went past the limit given to `read`. The gateway answers 413 or 502 if it gets this."""


@dataclass
class _Message:
    # End-to-end headers only. The gateway sets Host and, for a body in bytes, Content-Length.
    headers: CIMultiDict[str] = field(default_factory=CIMultiDict, kw_only=True)
    body: Body = field(default=b"", kw_only=True)  # as sent, so still under any Content-Encoding
    # Filled in by the time that the body ends. A handler that changes a streamed body drops Content-Length.
    trailers: CIMultiDict[str] = field(default_factory=CIMultiDict, kw_only=True)

    async def read(self, limit: int) -> bytes:
        """The whole body, which is kept so that the message can still be passed on."""
        if not isinstance(self.body, bytes):
            whole = bytearray()
            async for chunk in self.body:
                whole += chunk
                if len(whole) > limit:
                    raise TooLarge(f"the body is larger than {limit} bytes")
            self.body = bytes(whole)
        return self.body


@dataclass
class Request(_Message):
    method: str
    scheme: str
    host: str  # lower case
    port: int
    target: str  # path and query, as sent
    http2: bool = False
    # Set if it asks for a WebSocket: the client's raw frames, which start after a 101 response.
    # That response's body is the server's raw frames, so it must be passed on and never `read`.
    websocket: AsyncIterator[bytes] | None = None


@dataclass
class Response(_Message):
    status: int
    # For the network log: see `Exchange`.
    route: Route = "internet"
    reached: str | None = None
    missed: bool = False
    error: str | None = None


class Onward(Protocol):
    async def __call__(self, request: Request) -> Response:
        """Asks the next handler that claims the host or, after the last, the real host.

        The egress policy applies. A refusal or a failure comes back as a response with `error` set.
        """

    async def send(self, request: Request, url: str) -> Response:
        """Sends the request to this whole URL, which the user configured, so no egress policy applies.

        Redirects are not followed. A failure comes back as a 502 or 504 with `error` set.
        """


class Handler(Protocol):
    """Handlers form a chain: a request goes to the first that claims its host."""

    def claims(self, host: str) -> bool:
        """Whether the gateway should resolve this name, end TLS for it and bring its requests here."""

    async def handle(self, request: Request, onward: Onward) -> Response: ...


@runtime_checkable
class Forwarder(Protocol):
    """A handler that passes requests on to a server, so that clients are offered what that server speaks."""

    @property
    def hosts(self) -> Collection[str]:
        """The names that it takes over. Their real servers must get no request."""

    def forwards_to(self, host: str) -> str | None:
        """The server's URL."""


def explain(status: int, reason: str, route: Route = "internet") -> Response:
    """The gateway's own answer to a request that it refused or could not deliver."""
    headers = CIMultiDict({"Content-Type": "text/plain; charset=utf-8"})
    body = f"Firegoat CI: {reason}\n".encode(errors="replace")
    return Response(status, route=route, error=reason, headers=headers, body=body)


def no_answer(host: str, error: Exception) -> Response:
    return explain(504 if isinstance(error, TimeoutError) else 502, host + NO_ANSWER + describe(error))
