"""The live dashboard's routes, and signing in to it."""

import mimetypes
import re
from pathlib import Path
from urllib.parse import parse_qs

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, RedirectResponse, Response
from starlette.routing import Route

from firegoat_ci.report.dashboard.site import POLICY, Link
from firegoat_ci.server import accounts, pages
from firegoat_ci.server.guard import caller_of, cookie_name
from firegoat_ci.server.site import plain_site
from firegoat_ci.server.state import State

_POLICY = f"{POLICY}; script-src 'self'; connect-src 'self'; frame-ancestors 'none'"
# A report carries its own policy. This also takes our origin from it, and so our session.
_REPORT_POLICY = "sandbox allow-scripts; frame-ancestors 'none'"


def _reply(name: str, text: str, status: int = 200) -> Response:
    return Response(text, status, {"Content-Security-Policy": _POLICY}, mimetypes.guess_type(name)[0])


class Dashboard:
    def __init__(self, state: State) -> None:
        self._state = state

    def routes(self) -> list[Route]:
        return [
            Route("/sign-in.html", self._sign_in, methods=["GET", "POST"]),
            Route("/sign-out", self._sign_out, methods=["POST"]),
            Route("/report.html", _report),
            Route("/", _page),
            Route("/{name}", _page),
        ]

    async def _sign_in(self, request: Request) -> Response:
        form = parse_qs((await request.body()).decode(errors="replace")) if request.method == "POST" else None
        key = accounts.key_of(self._state.db, form.get("key", [""])[0].strip()) if form else None
        if not key:
            nav, wrong = [Link("Sign in", "sign-in.html")], form is not None
            page = plain_site().template("sign-in.html", nav=nav, here="", organization=None, wrong=wrong)
            return _reply("sign-in.html", page, 401 if wrong else 200)
        wanted = request.query_params.get("next", "")
        # One of our own pages, and so never another site.
        response = RedirectResponse(
            wanted if re.fullmatch(r"[\w-]+\.html(\?.*)?", wanted) else "index.html", 303
        )
        response.set_cookie(
            cookie_name(self._state),
            await run_in_threadpool(accounts.open_session, self._state.db, key),
            max_age=int(accounts.SESSION_LIFE.total_seconds()),
            httponly=True,
            samesite="lax",
            secure=(self._state.settings.public_url or request.url.scheme).startswith("https"),
        )
        return response

    def _sign_out(self, request: Request) -> Response:
        accounts.close_session(self._state.db, request.cookies.get(cookie_name(self._state), ""))
        response = Response("{}", media_type="application/json")
        response.delete_cookie(cookie_name(self._state))
        return response


def _page(request: Request) -> Response:
    name = request.path_params.get("name", "index.html")
    if name in ("live.css", "live.js"):
        return _reply(name, (Path(__file__).with_name("assets") / name).read_text(encoding="utf-8"))
    if name in ("style.css", "icon.svg"):
        return _reply(name, plain_site().render(name) or "")
    asked, csrf = dict(request.query_params), request.scope.get("csrf", "")
    text, status = pages.render(caller_of(request), name, asked, csrf)
    return _reply(name if status == 200 else "refused.html", text, status)


def _report(request: Request) -> Response:
    path = pages.report_of(caller_of(request), request.query_params.get("id", ""))
    return FileResponse(path, headers={"Content-Security-Policy": _REPORT_POLICY})
