"""A production host that leads to a preview's URL."""

import asyncio
import re
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from urllib.parse import unquote

from multidict import CIMultiDict

from firegoat_ci.gateway.codings import INFLATABLE, Inflater, coding_of
from firegoat_ci.gateway.handler import NO_ANSWER, Body, Onward, Request, Response, TooLarge, explain
from firegoat_ci.gateway.http1 import chunks_of, decode, encode, has_body
from firegoat_ci.gateway.wire import Broken
from firegoat_ci.urlmap.edits import Edit
from firegoat_ci.urlmap.framed import grpc_messages, websocket_messages
from firegoat_ci.urlmap.links import Preview, cookie_for, link_edits
from firegoat_ci.urlmap.masking import mask_for
from firegoat_ci.urlmap.ranges import narrow
from firegoat_ci.urlmap.symptoms import SUBJECT, is_doubtful, redirects, symptom

MAX_INFLATED_BYTES = 256 << 20
_TEXT = re.compile(r"text/|application/(?!grpc|connect)[\w.+-]*(?:json|xml|javascript|yaml)\s*(?:;|$)")
_GRPC = re.compile(r"application/(?:grpc(?:-web)?(?:[+;]|$)|connect\+)")
_CLIMBS = re.compile(r"[/\\]\.\.(?:[/\\;]|$)")
# They would steer clients past the gateway, or they describe bytes that may have changed.
_DROPPED = ("Alt-Svc", "Content-MD5", "Content-Digest", "Repr-Digest", "Digest")


class ProxiedSite:
    def __init__(
        self,
        host: str,
        mapped: Collection[str],
        previews: Mapping[str, Preview],
        headers: Mapping[str, str],
        secrets: Sequence[str],
    ) -> None:
        self.preview = previews[host]
        self._host = host
        self._mapped_hosts = mapped
        self._previews = previews
        self._headers = headers
        self._mask = mask_for(secrets)

    @cached_property
    def _links(self) -> list[Edit]:
        return link_edits(self._host, self._previews)

    async def answer(self, request: Request, onward: Onward) -> Response:
        if self.preview.prefix and _CLIMBS.search(unquote(unquote(request.target.partition("?")[0]))):
            return explain(400, "a path with `..` in it could leave the preview", "blocked")
        response = await self._fetch(replace(request, headers=self._request_headers(request)), onward)
        if response.error:
            response.error = f"{SUBJECT}is down: {response.error.rpartition(NO_ANSWER)[2]}"
            return response
        coding = coding_of(response.headers)
        if self._mask and coding and coding not in INFLATABLE and has_body(request.method, response.status):
            return explain(502, f"{SUBJECT}sent a compression that was not asked for")
        response.headers = self._response_headers(response.headers)
        if trouble := symptom(response, self._host, self._mapped_hosts):
            response.error = SUBJECT + trouble
        elif not is_doubtful(response):
            response.reached = self._host
        if response.status == 101 or has_body(request.method, response.status):
            self._edit_body(response, coding)
        self._edit_trailers(response)
        if self._mask:
            narrow(request, response)
        return response

    async def _fetch(self, request: Request, onward: Onward) -> Response:
        preview = self.preview
        response = await onward.send(request, preview.url_for(request.target))
        # Next.js sends /docs/ to /docs. Both are the production root, so the client would go round for ever.
        if preview.prefix and redirects(response) and request.target.partition("?")[0] == "/":
            path = response.headers["Location"].partition("?")[0].removeprefix(preview.origin)
            if path == preview.prefix and isinstance(request.body, bytes):
                return await onward.send(request, preview.url_for(request.target[1:]))
        return response

    def _request_headers(self, request: Request) -> CIMultiDict[str]:
        headers, preview = request.headers.copy(), self.preview
        headers["Accept-Encoding"] = "identity"
        if request.websocket:
            headers.popall("Sec-WebSocket-Extensions", None)
        if self._mask:
            headers.popall("grpc-accept-encoding", None)
            if "TE" in headers:  # it too can ask for compression
                headers["TE"] = "trailers"
            # An echo that is fetched in parts could not be masked, so parts are cut here instead.
            if "bytes" in headers.get("Range", "").lower() and request.method in ("GET", "HEAD"):
                del headers["Range"]
        # A preview's guard against cross-site requests knows only its own name.
        production = f"{request.scheme}://{self._host}"
        if headers.get("Origin") == production:
            headers["Origin"] = preview.origin
        if (referer := headers.get("Referer", "")).startswith(f"{production}/"):
            headers["Referer"] = preview.origin + preview.prefix + referer.removeprefix(production)
        for name, value in self._headers.items():
            theirs = headers.getall(name, []) if name.lower() == "cookie" else []
            headers[name] = "; ".join([*theirs, value])
        return headers

    def _masked(self, data: bytes) -> bytes:
        return self._mask.apply(data) if self._mask else data

    def _mapped(self, data: bytes) -> bytes:
        # Links come first, since a password may also be a word in the preview's name.
        for links in self._links:
            data = links.apply(data)
        return self._masked(data)

    def _response_headers(self, received: CIMultiDict[str]) -> CIMultiDict[str]:
        headers: CIMultiDict[str] = CIMultiDict()
        for name, value in received.items():
            kind = name.lower()
            if kind == "content-length":  # a short secret may be among its digits
                headers.add(name, value)
                continue
            if kind == "set-cookie":
                value = cookie_for(self._host, self.preview, value)
            elif kind in ("location", "content-location"):
                value = self.preview.without_prefix(value)
            elif kind in ("link", "refresh") and self.preview.prefix:
                value = re.sub(rf"(?i:(<|url=)){re.escape(self.preview.prefix)}/", r"\1/", value)
            elif kind == "access-control-allow-origin" and value == self.preview.origin:
                value = f"https://{self._host}"
            headers.add(decode(self._masked(encode(name))), decode(self._mapped(encode(value))))
        for name in _DROPPED:
            headers.popall(name, None)
        return headers

    def _edit_body(self, response: Response, coding: str) -> None:
        headers = response.headers
        content_type = headers.get("Content-Type", "").lower()
        is_text = response.status != 206 and _TEXT.match(content_type) is not None
        if response.status == 101:
            response.body = websocket_messages(response.body, self._mapped, self._masked)
            return
        if response.body == b"" or not (is_text or self._mask) or (coding and coding not in INFLATABLE):
            return
        if coding:
            response.body = _inflated(response.body)
            del headers["Content-Encoding"]
        for links in self._links if is_text else ():
            response.body = links.on(response.body)
        if self._mask and _GRPC.match(content_type):
            response.body = grpc_messages(response.body, self._masked)
        elif self._mask:
            response.body = self._mask.on(response.body)
        if coding or is_text or _GRPC.match(content_type):
            headers.popall("Content-Length", None)

    def _edit_trailers(self, response: Response) -> None:
        body, received = response.body, response.trailers
        if isinstance(body, bytes):
            response.trailers = self._response_headers(received) if received else received
            return
        response.trailers = CIMultiDict()

        async def then_trailers() -> AsyncIterator[bytes]:
            async for data in body:
                yield data
            response.trailers.extend(self._response_headers(received))

        response.body = then_trailers()


async def _inflated(body: Body) -> AsyncIterator[bytes]:
    inflater, size = Inflater(), 0
    async for data in chunks_of(body):
        for piece in inflater.feed(data):
            size += len(piece)
            if size > MAX_INFLATED_BYTES:
                raise TooLarge(f"the compressed body holds more than {MAX_INFLATED_BYTES >> 20} MB")
            yield piece
            await asyncio.sleep(0)  # a little input can keep this loop busy for long
    if size and not inflater.complete:
        raise Broken("the compressed body is cut short")
