"""The live dashboard: the static one's pages, with more around them. Its forms call the REST API."""

import mimetypes
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import get_args
from urllib.parse import parse_qs

from jinja2 import FileSystemLoader
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, RedirectResponse, Response
from starlette.routing import Route

from firegoat_ci.definitions.harnesses import DEFAULT_MODELS
from firegoat_ci.records.run import Cadence
from firegoat_ci.report.dashboard.site import NAV, POLICY, Link, Site
from firegoat_ci.server import accounts, catalog, findings, holdings, prompts, runs
from firegoat_ci.server.guard import caller_of, cookie_name
from firegoat_ci.server.refusals import Refusal, not_found
from firegoat_ci.server.results import sum_up
from firegoat_ci.server.state import Caller, State
from firegoat_ci.store.history import History
from firegoat_ci.store.insights import STATUSES

_HERE = Path(__file__).parent
_POLICY = f"{POLICY}; script-src 'self'; connect-src 'self'; frame-ancestors 'none'"
# A report carries its own policy. This also takes our origin from it, and so our session.
_REPORT_POLICY = "sandbox allow-scripts; frame-ancestors 'none'"
_NAV = (
    NAV[0],
    Link("Runs", "runs.html"),
    *(link for link in NAV[1:] if link.label != "Releases"),
    Link("Review", "review.html"),
    Link("Setup", "setup.html"),
)
_RUNS_A_PAGE = 50
_QUESTIONS_A_PAGE = 20
Context = dict[str, object]
Asked = Mapping[str, str]


class _EveryReport(Mapping[str, str]):
    """Each eval in the history has its report here."""

    def __getitem__(self, eval_id: str) -> str:
        return f"report.html?id={eval_id}"

    def __iter__(self) -> Iterator[str]:
        return iter(())

    def __len__(self) -> int:
        return 1


def _site(history: History) -> Site:
    return Site(history, reports=_EveryReport(), nav=_NAV, templates=FileSystemLoader(_HERE / "templates"))


def _reply(name: str, text: str, status: int = 200) -> Response:
    return Response(text, status, {"Content-Security-Policy": _POLICY}, mimetypes.guess_type(name)[0])


class Dashboard:
    def __init__(self, state: State) -> None:
        self._state = state
        self._plain = _site(History(state.settings.data))  # for the pages that read no history
        self._sites: dict[int, tuple[object, Site]] = {}
        self._lock = threading.Lock()

    def routes(self) -> list[Route]:
        return [
            Route("/sign-in.html", self._sign_in, methods=["GET", "POST"]),
            Route("/sign-out", self._sign_out, methods=["POST"]),
            Route("/report.html", _report),
            Route("/", self._page),
            Route("/{name}", self._page),
        ]

    def _page(self, request: Request) -> Response:
        name = request.path_params.get("name", "index.html")
        if name in ("live.css", "live.js"):
            return _reply(name, (_HERE / "assets" / name).read_text(encoding="utf-8"))
        if name in ("style.css", "icon.svg"):
            return _reply(name, self._plain.render(name) or "")
        caller = caller_of(request)
        shared: Context = {
            "organization": holdings.get_organization(caller),
            "csrf": request.scope.get("csrf", ""),
            "harnesses": DEFAULT_MODELS,
            "cadences": get_args(Cadence),
            "statuses": STATUSES,
            "prompt_id": catalog.prompt_id,
        }
        try:
            return _reply(name, self._render(name, caller, request.query_params, shared))
        except Refusal as refusal:
            page = self._plain.template("refused.html", here="", reason=str(refusal), **shared)
            return _reply("refused.html", page, refusal.status)

    def _render(self, name: str, caller: Caller, asked: Asked, shared: Context) -> str:
        if make := _PAGES.get(name):
            if name == "prompt.html":
                shared["cards"] = [card for _, card in self._site_of(caller).lanes.values()]
            return self._plain.template(name, **{"here": name, **shared, **make(caller, asked)})
        if name == "index.html":
            listed = prompts.list_prompts(caller)
            shared["prompts"] = [(each, runs.list_runs(caller, each.id, 1)) for each in listed]
        if (text := self._site_of(caller).render(name, **shared)) is None:
            raise not_found("page", name)
        return text

    def _site_of(self, caller: Caller) -> Site:
        sum_up(caller)
        with self._lock:
            revision = caller.history.revision()
            if caller.org not in self._sites or self._sites[caller.org][0] != revision:
                self._sites[caller.org] = revision, _site(caller.history)
            return self._sites[caller.org][1]

    async def _sign_in(self, request: Request) -> Response:
        form = parse_qs((await request.body()).decode(errors="replace")) if request.method == "POST" else None
        key = accounts.key_of(self._state.db, form.get("key", [""])[0].strip()) if form else None
        if not key:
            nav, wrong = [Link("Sign in", "sign-in.html")], form is not None
            page = self._plain.template("sign-in.html", nav=nav, here="", organization=None, wrong=wrong)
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


def _report(request: Request) -> Response:
    caller, eval_id = caller_of(request), request.query_params.get("id", "")
    if caller.db.one("SELECT 1 FROM evals WHERE id = ? AND org = ?", eval_id, caller.org):
        sum_up(caller)
        if (path := caller.folder(eval_id).path / "report.html").exists():
            return FileResponse(path, headers={"Content-Security-Policy": _REPORT_POLICY})
    raise not_found("report", eval_id)


def _prompt(caller: Caller, asked: Asked) -> Context:
    prompt = prompts.get_prompt(caller, asked.get("id", ""))
    family = prompts.list_sub_prompts(caller, prompt.id)
    enough = {each.id: _RUNS_A_PAGE + each.runs_per_eval for each in (prompt, *family)}
    recent = [run for name, limit in enough.items() for run in runs.list_runs(caller, name, limit)]
    recent.sort(key=lambda run: run.created_at, reverse=True)
    under_way = {run.eval_id for run in recent if not run.finished_at}
    return {
        "here": "index.html",
        "prompt": prompt,
        "family": family,
        "runs": recent[:_RUNS_A_PAGE],
        "batch": [run for run in recent if run.eval_id in under_way and not run.retried_as],
        "is_locked": runs.has_report(caller, prompt.id),
    }


def _run(caller: Caller, asked: Asked) -> Context:
    run = runs.get_run(caller, asked.get("id", ""))
    return {"here": "runs.html", "run": run, "trace": runs.get_trace(caller, run.id, limit=60, longest=1200)}


def _runs(caller: Caller, asked: Asked) -> Context:
    found = runs.list_runs(caller, limit=_RUNS_A_PAGE + 1, before=asked.get("before"))
    return {"runs": found[:_RUNS_A_PAGE], "has_older": len(found) > _RUNS_A_PAGE}


def _review(caller: Caller, asked: Asked) -> Context:
    questions = findings.list_questions(caller, sample=5 if "sample" in asked else 0)
    shown = [
        (each, runs.get_trace(caller, each.run_id, longest=1200)) for each in questions[:_QUESTIONS_A_PAGE]
    ]
    return {"questions": shown, "total": len(questions), "sampling": "sample" in asked}


def _holdings(caller: Caller, asked: Asked) -> Context:
    return {
        "base_url": caller.base_url,
        "credentials": holdings.list_credentials(caller),
        "sandboxes": holdings.list_sandboxes(caller),
        "scaffolds": holdings.BUILT_IN_SCAFFOLDS,
    }


_PAGES: Mapping[str, Callable[[Caller, Asked], Context]] = {
    "new.html": lambda caller, asked: _holdings(caller, asked) | {"here": "index.html"},
    "prompt.html": _prompt,
    "run.html": _run,
    "runs.html": _runs,
    "review.html": _review,
    "setup.html": _holdings,
}
