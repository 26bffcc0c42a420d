"""Watches live rollouts, and reads past ones."""

from collections import Counter
from collections.abc import AsyncIterator, Iterable

from firegoat_ci.gateway.handler import Onward, Request, Response
from firegoat_ci.records.network import Exchange
from firegoat_ci.worlds.recording import MAX_BODY, MAX_REQUEST_BODY, Captured, decoded, origin


class Recorder:
    """A handler that passes everything on, and keeps what it saw in memory, secrets and all."""

    def __init__(self) -> None:
        self.exchanges: list[Captured] = []

    def claims(self, host: str) -> bool:
        return True

    async def handle(self, request: Request, onward: Onward) -> Response:
        if "upgrade" in request.headers or "grpc" in request.headers.get("content-type", ""):
            return await onward(request)
        # A whole, plain reply serves any later client, whatever it has cached or can decompress.
        for name in ("If-None-Match", "If-Modified-Since") if request.method == "GET" else ():
            request.headers.popall(name, None)
        request.headers["Accept-Encoding"] = "identity"
        body = await request.read(MAX_BODY)
        exchange = Captured(
            method=request.method,
            url=origin(request.scheme, request.host, request.port) + request.target,
            request_headers=list(request.headers.items()),
            request_body=decoded(body, request.headers.get("content-encoding", ""), MAX_REQUEST_BODY) or body,
            status=0,
            response_body=None,
        )
        response = await onward(request)
        if response.error or response.missed or response.route == "model":
            return response
        exchange.status, exchange.response_headers = response.status, list(response.headers.items())
        self.exchanges.append(exchange)
        encoding = response.headers.get("content-encoding", "")
        if isinstance(response.body, bytes):
            exchange.response_body = decoded(response.body, encoding)
        else:
            response.body = _copying(response.body, exchange, encoding)
        return response


async def _copying(chunks: AsyncIterator[bytes], exchange: Captured, encoding: str) -> AsyncIterator[bytes]:
    """Streams stay streams. One that breaks off or is too long is recorded without its body."""
    whole = bytearray()
    async for chunk in chunks:
        if len(whole) <= MAX_BODY:
            whole += chunk
        yield chunk
    if len(whole) <= MAX_BODY:
        exchange.response_body = decoded(bytes(whole), encoding)


def from_log(log: Iterable[Exchange], skipped: Counter[str]) -> list[Captured]:
    """What a past rollout's network log holds whole."""
    exchanges = []
    for entry in log:
        request, response = entry.request, entry.response
        if entry.route in ("model", "blocked", "package"):
            continue
        if not (entry.method and entry.status and request and response):
            skipped["a connection that was not read"] += 1
        elif entry.missed or entry.error or entry.status in (101, 304):
            skipped["no reply"] += 1
        elif any(message.body is None and message.size for message in (request, response)):
            skipped["a binary or large body, which logs do not keep"] += 1
        else:
            exchanges.append(
                Captured(
                    method=entry.method,
                    url=origin(entry.scheme or "https", entry.host, entry.port) + (entry.target or "/"),
                    request_headers=request.headers,
                    request_body=(request.body or "").encode(),
                    status=entry.status,
                    response_headers=response.headers,
                    response_body=(response.body or "").encode(),
                )
            )
    return exchanges
