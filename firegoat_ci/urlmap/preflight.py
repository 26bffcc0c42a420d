"""Stops a run whose preview is down or behind a login, before anything is spent."""

import asyncio
import re
from dataclasses import dataclass
from urllib.parse import urljoin, urlsplit

from multidict import CIMultiDict

from firegoat_ci.errors import FiregoatError
from firegoat_ci.gateway.chain import Chain, Passage
from firegoat_ci.gateway.gateway import Gateway
from firegoat_ci.gateway.handler import Request, Response, TooLarge, explain
from firegoat_ci.gateway.http1 import chunks_of
from firegoat_ci.gateway.wire import describe
from firegoat_ci.text import one_line
from firegoat_ci.urlmap.handler import UrlMap
from firegoat_ci.urlmap.static import StaticSite
from firegoat_ci.urlmap.symptoms import SUBJECT, is_data, is_login, is_page, redirects

_MAX_REDIRECTS = 10
_PAGE_BYTES = 64 << 10
_RETRY_DELAYS_S = (0.5, 1.5)  # a preview that has just been started may not be listening yet
_PASSWORD_FIELD = re.compile(rb"<input[^<>]{0,500}type=[\"']?password", re.IGNORECASE)
_LOGIN_WORDS = re.compile(rb"\b(?:log|sign) ?in\b|authentication required", re.IGNORECASE)
_LOGIN_TITLE = re.compile(
    rb"<title[^<>]{0,100}>[^<]{0,200}\b(?:(?:log|sign) ?in|password|protected)\b", re.IGNORECASE
)
_PROTECTION = re.compile(
    rb"Vercel Authentication|Protected deployment|vercel\.com/sso|x-vercel-protection-bypass"
    rb"|app\.netlify\.com/edge-access|Cloudflare Access|Invalid IAP credentials",
    re.IGNORECASE,
)
_LOGIN_ADVICE = (
    "Put the credentials that get past it in that host's `headers` (on Vercel, "
    "`x-vercel-protection-bypass: {env: NAME}`), or check that they are still valid."
)
_DOWN_ADVICE = "Check that it is deployed and running, and that its URL in the url-map is right."


@dataclass(frozen=True)
class _Trouble:
    what: str
    advice: str = _DOWN_ADVICE
    passing: bool = False


async def preflight(url_map: UrlMap, gateway: Gateway, *, patience_s: float = 30) -> None:
    """Raises one `FiregoatError` that names every preview at fault."""
    session = gateway.session([url_map], sealed=True)
    try:
        found = await asyncio.gather(
            *(_check(url_map, host, session.chain, patience_s) for host in url_map.sites)
        )
    finally:
        await session.close()
    if problems := [problem for problem in found if problem]:
        raise FiregoatError("\n".join(problems))


async def _check(url_map: UrlMap, host: str, chain: Chain, patience_s: float) -> str | None:
    site = url_map.sites[host]
    if isinstance(site, StaticSite):
        if site.folder.is_dir() and any(site.folder.iterdir()):
            return None
        return f"The folder for {host}, {site.folder}, is missing or empty. Build the site before this run."
    try:
        async with asyncio.timeout(patience_s):
            trouble = await _visit(chain, host)
            for delay in _RETRY_DELAYS_S:
                if trouble and trouble.passing:
                    await asyncio.sleep(delay)
                    trouble = await _visit(chain, host)
    except TimeoutError:
        trouble = _Trouble(f"is down: it gave no answer in {patience_s:g} s")
    where = site.preview.origin + site.preview.prefix
    if not trouble:
        return None
    return f"The preview of {host}, {where}, {one_line(trouble.what, 300)}. {trouble.advice}"


async def _visit(chain: Chain, host: str) -> _Trouble | None:
    """Follows the root's redirects as an agent would, while they stay on that host."""
    url = urlsplit(f"https://{host}/")
    cookies: dict[str, str] = {}
    for _ in range(_MAX_REDIRECTS):
        headers = CIMultiDict({"Accept": "*/*", "User-Agent": "firegoat-ci"})
        if cookies:
            headers["Cookie"] = "; ".join(cookies.values())
        target = (url.path or "/") + (f"?{url.query}" if url.query else "")
        response, page = await _fetch(chain, Request("GET", "https", host, 443, target, headers=headers))
        if response.error and response.status >= 500 and await _speaks_grpc(chain, host):
            return None
        if not redirects(response):
            return _judge(response, page)
        for cookie in response.headers.getall("Set-Cookie", []):
            cookies[cookie.partition("=")[0]] = cookie.partition(";")[0]
        try:
            url = urlsplit(urljoin(url.geturl(), response.headers["Location"].replace(" ", "%20")))
        except ValueError:
            return _Trouble("redirects to something that is not a URL")
        if is_login(url, [host]):
            return _Trouble(f"redirects to a login page ({url.hostname}{url.path})", _LOGIN_ADVICE)
        if url.hostname != host:
            return None
    return _Trouble(
        "redirects in a loop", "If it redirects to the production name, turn that off for previews."
    )


async def _fetch(chain: Chain, request: Request) -> tuple[Response, bytes]:
    with Passage(chain) as passage:
        response, page = await passage(request), b""
        try:
            if is_page(response) or response.status in (
                401,
                403,
            ):  # anything else may be a stream without end
                async for data in chunks_of(response.body):
                    page += data
                    if len(page) > _PAGE_BYTES:
                        break
        except (OSError, TooLarge) as error:
            return explain(502, f"is down: its answer broke off: {describe(error)}"), b""
        return response, page


async def _speaks_grpc(chain: Chain, host: str) -> bool:
    """A gRPC server may speak nothing else. Any answer shows that it is up."""
    headers = CIMultiDict({"Content-Type": "application/grpc", "TE": "trailers"})
    request = Request(
        "POST", "https", host, 443, "/grpc.health.v1.Health/Check", headers=headers, body=bytes(5)
    )
    response, _ = await _fetch(chain, request)
    return response.headers.get("Content-Type", "").startswith("application/grpc")


def _judge(response: Response, page: bytes) -> _Trouble | None:
    status = response.status
    if response.error:
        what = response.error.removeprefix(SUBJECT)
        return _Trouble(what, _LOGIN_ADVICE if "login" in what else _DOWN_ADVICE, passing=status >= 500)
    if status >= 500 and status != 501:  # 501 is a live server that has no GET
        return _Trouble(f"is down: it answers {status}", passing=True)
    if _is_wall(response, page):
        return _Trouble(f"is behind a login wall (it answers {status})", _LOGIN_ADVICE)
    return None


def _is_wall(response: Response, page: bytes) -> bool:
    """An API's own refusal is part of the product. A wall is made for browsers, or names its maker."""
    if response.status not in (401, 403):
        # Docs may have a field for an API key, or a page about signing in, but rarely both at their root.
        return bool(_PASSWORD_FIELD.search(page) and _LOGIN_TITLE.search(page))
    asks_for_password = response.headers.get("WWW-Authenticate", "").lower().startswith("basic")
    return bool(
        _PROTECTION.search(page)
        or (is_page(response) and (_PASSWORD_FIELD.search(page) or _LOGIN_WORDS.search(page)))
        or (asks_for_password and not is_data(response))
    )
