"""Tells the preview's own answers from those of what stands in front of it."""

import re
from collections.abc import Collection
from urllib.parse import SplitResult, urlsplit

from firegoat_ci.gateway.handler import Response

SUBJECT = "the preview "  # how each such error starts in the network log
_NO_SERVER = (502, 503, 504, *range(520, 531))  # the last are Cloudflare's
_LOGIN_HOST = re.compile(r"(?:log-?in|sign-?in|sso|auth|accounts)\.")
_LOGIN_PATH = re.compile(
    r"/(?:log[-_]?in|sign[-_]?in|sso(?:-api)?|saml2?|oauth2?/(?:\w+/)*(?:authorize|auth|start)|authorize"
    r"|edge-access|cdn-cgi/access|pf-signin|pages/auth)(?:[/.]|$)",
    re.IGNORECASE,
)


def is_page(response: Response) -> bool:
    return "html" in response.headers.get("Content-Type", "")


def is_data(response: Response) -> bool:
    return not is_page(response) and bool(re.search("json|xml", response.headers.get("Content-Type", "")))


def redirects(response: Response) -> bool:
    return 300 <= response.status < 400 and "Location" in response.headers


def is_login(url: SplitResult, mapped: Collection[str]) -> bool:
    host = url.hostname or ""
    return bool(_LOGIN_PATH.search(url.path) or (host not in mapped and _LOGIN_HOST.match(host)))


def symptom(response: Response, host: str, mapped: Collection[str]) -> str | None:
    """What kept the agent from the preview. Links in the response must be mapped back already."""
    status, headers = response.status, response.headers
    if status < 300:
        return None
    if headers.get("x-vercel-error", "").startswith("DEPLOYMENT_"):
        return f"is down: Vercel says {headers['x-vercel-error']}"
    if status in _NO_SERVER and not is_data(response):
        return f"is down: it answers {status}"
    if "cf-mitigated" in headers or "x-vercel-mitigated" in headers:
        return f"is behind a login wall (it answers {status})"
    return _detour(headers["Location"], host, mapped) if redirects(response) else None


def _detour(location: str, host: str, mapped: Collection[str]) -> str | None:
    try:
        url = urlsplit(location)
    except ValueError:
        return None
    if not url.hostname or url.hostname in mapped:
        return None
    if is_login(url, mapped):
        return f"redirects to a login page ({url.hostname}{url.path})"
    if url.hostname.split(".")[-2:] == host.split(".")[-2:]:
        return f"redirects to {url.hostname}, which is not in the url-map"
    return None


def is_doubtful(response: Response) -> bool:
    """It may be the product's own refusal, but a wall or a load balancer would say the same."""
    return response.status in _NO_SERVER or (response.status in (401, 403) and is_page(response))
