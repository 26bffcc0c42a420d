"""Watches live rollouts, and reads past ones."""

import re
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Mapping

from firegoat_ci.gateway.handler import Onward, Request, Response
from firegoat_ci.records.network import Exchange
from firegoat_ci.worlds.recording import (
    MAX_BODY,
    STATUSES,
    Captured,
    decoded,
    header,
    origin,
    read_request,
    storable,
)

_OWN_ROUTES = ("model", "blocked", "package")  # answered by Firegoat CI, not by an outside system


class Recorder:
    """A handler that passes everything on, and keeps what it saw in memory, secrets and all."""

    def __init__(self) -> None:
        self.exchanges: list[Captured] = []
        self.secrets: dict[str, str] = {}  # of single rollouts, to be taken out before storage

    def hide(self, secrets: Mapping[str, str]) -> None:
        for name, value in secrets.items():
            self.secrets[f"{name}_{len(self.secrets) + 1}"] = value

    def claims(self, host: str) -> bool:
        return True

    async def handle(self, request: Request, onward: Onward) -> Response:
        if request.websocket or request.headers.get("content-type", "").startswith("application/grpc"):
            return await onward(request)
        # A whole, plain reply serves any later client, whatever it has cached or can decompress.
        for name in ("If-None-Match", "If-Modified-Since") if request.method == "GET" else ():
            request.headers.popall(name, None)
        request.headers["Accept-Encoding"] = "identity"
        url, headers, body = await read_request(request, MAX_BODY)
        response = await onward(request)
        if response.error or response.route in _OWN_ROUTES or response.status not in STATUSES:
            return response
        exchange = Captured(
            method=request.method,
            url=url,
            request_headers=headers,
            request_body=body,
            status=response.status,
            response_headers=[(name, storable(value)) for name, value in response.headers.items()],
            response_body=None,
        )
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
    try:
        async for chunk in chunks:
            if len(whole) <= MAX_BODY:
                whole += chunk
            yield chunk
        if len(whole) <= MAX_BODY:
            exchange.response_body = decoded(bytes(whole), encoding)
    finally:
        # Server-sent events often end only when the client leaves. Those that came whole are kept.
        events = "event-stream" in header(exchange.response_headers, "content-type")
        if events and not encoding and exchange.response_body is None and len(whole) <= MAX_BODY:
            finished = re.match(rb"(?s).*\n\r?\n", whole)
            exchange.response_body = bytes(finished[0]) if finished else None


def from_log(log: Iterable[Exchange], skipped: Counter[str]) -> list[Captured]:
    """What a past rollout's network log holds whole."""
    exchanges = []
    for entry in log:
        request, response = entry.request, entry.response
        if entry.route in _OWN_ROUTES:
            continue
        if not (entry.method and entry.status and request and response):
            skipped["a connection that was not read"] += 1
        elif entry.missed or entry.error or entry.status not in STATUSES or entry.status == 304:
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
