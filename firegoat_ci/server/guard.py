"""What every request passes first: who is asking, from where, and with how large a body."""

import hmac
from collections.abc import Iterator
from urllib.parse import quote, urlsplit

import orjson
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from firegoat_ci.gateway.hosts import as_address, host_of
from firegoat_ci.server import accounts
from firegoat_ci.server.refusals import Refusal, invalid
from firegoat_ci.server.state import Caller, State

MOST_BODY_BYTES = 2 << 20
_MOST_FORM_BYTES = 4096
_OPEN_PAGES = ("/sign-in.html", "/style.css", "/live.css", "/live.js", "/icon.svg")
_OPEN_API = ("/api/openapi", "/api/health")
_READS = ("GET", "HEAD")
_HEADERS = (
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
    (b"referrer-policy", b"same-origin"),
)


def refused(refusal: Refusal) -> Response:
    headers = {"WWW-Authenticate": "Bearer"} if refusal.status == 401 else None
    return Response(refusal.json(), refusal.status, headers, "application/json")


def caller_of(request: Request) -> Caller:
    caller: Caller = request.scope["caller"]
    return caller


def cookie_name(state: State) -> str:
    """Browsers share a host's cookies among its ports, and two servers must not sign each other out."""
    return f"firegoat_session_{state.settings.port}"


class Guard:
    def __init__(self, app: ASGIApp, state: State) -> None:
        self._app = app
        self._state = state
        public = urlsplit(state.settings.public_url or "")
        self._public_origin = f"{public.scheme}://{public.netloc}" if public.netloc else None
        self._names = {"localhost", state.settings.host.lower(), public.hostname}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        if scope["path"].startswith("/api/"):
            scope["path"] = scope["path"].removesuffix("/")
        request, app = Request(scope, receive), self._app
        try:
            app = self._admit(request) or app
            if request.method not in _READS and app is self._app:
                receive = _replaying(await self._body(request), receive)
        except Refusal as refusal:
            app = refused(refusal)
        except ClientDisconnect:
            return None
        return await app(scope, receive, send_with_headers)

    def _admit(self, request: Request) -> Response | None:
        """Notes the caller in the request's scope, or sends a browser to sign in."""
        path, host = request.scope["path"], request.headers.get("host", "")
        if not host_of(host):
            raise Refusal(400, "The Host header names no host.")
        origin = f"{request.scope['scheme']}://{host}"
        if request.method not in _READS and request.headers.get("origin", origin) not in (
            origin,
            self._public_origin,
        ):
            raise Refusal(403, "This request came from another site. Behind a proxy, set `--public-url`.")
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        key = accounts.key_of(self._state.db, token.strip()) if scheme.lower() == "bearer" else None
        if (
            not key
            and not (scheme.lower() == "bearer" and path.startswith("/api/"))
            and path not in _OPEN_API
        ):
            key = self._session_key(request, path)
        if key:
            base_url = self._state.settings.public_url or origin
            request.scope["caller"] = Caller(self._state, key.org, key.name, base_url)
        elif path.startswith("/api/") and path not in _OPEN_API:
            raise Refusal(401, "Send a valid API key, as `Authorization: Bearer $EVALS_API_KEY`.")
        elif path not in (*_OPEN_PAGES, *_OPEN_API):
            page = f"{path[1:]}?{request.scope['query_string'].decode('latin-1')}".rstrip("?")
            return RedirectResponse(
                f"{self._state.settings.public_url or ''}/sign-in.html?next={quote(page)}", 303
            )
        return None

    def _session_key(self, request: Request, path: str) -> accounts.Key | None:
        # A site whose name was pointed at this server is its own origin, so only the name gives it away.
        name = host_of(request.headers["host"]) or ""
        if name not in self._names and not as_address(name):
            if path.startswith("/api/"):
                return None
            raise Refusal(421, "The dashboard does not answer to this name. Set `--public-url` to use it.")
        session = request.cookies.get(cookie_name(self._state), "")
        key = accounts.key_of_session(self._state.db, session) if session else None
        if key:
            expected = request.scope["csrf"] = accounts.csrf_token(session)
            given = request.headers.get("x-csrf-token", "")
            changes = request.method not in _READS and path not in _OPEN_PAGES
            if changes and not hmac.compare_digest(given.encode(), expected.encode()):
                raise Refusal(403, "This page is out of date. Load it again.")
        return key

    async def _body(self, request: Request) -> bytes:
        scope, body = request.scope, bytearray()
        limit = MOST_BODY_BYTES if "caller" in scope else _MOST_FORM_BYTES
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise Refusal(413, f"The body is larger than {limit:,} bytes.")
        if not scope["path"].startswith("/api/v1/"):
            return bytes(body)
        # Whatever its type says, since `curl -d` calls everything a form.
        scope["headers"] = list(_as_json(scope["headers"]))
        document = bytes(body).removeprefix(b"\xef\xbb\xbf").strip() or b"{}"
        try:
            # Stricter than the framework's parser, which lets NaN and half characters through.
            if not isinstance(orjson.loads(document), dict):
                raise invalid("", "The body must be a JSON object.")
        except orjson.JSONDecodeError as error:
            raise invalid("", f"The body is not JSON: {error}.") from None
        return document


def _as_json(headers: list[tuple[bytes, bytes]]) -> Iterator[tuple[bytes, bytes]]:
    yield from (header for header in headers if header[0] not in (b"content-type", b"content-length"))
    yield b"content-type", b"application/json"


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
