"""The live dashboard's pages: the static one's, with more around them. Their forms call the REST API."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import get_args

from firegoat_ci.definitions.harnesses import DEFAULT_MODELS
from firegoat_ci.records.run import Cadence
from firegoat_ci.server import catalog, findings, holdings, prompts, runs
from firegoat_ci.server.apart import apart
from firegoat_ci.server.refusals import Refusal, not_found
from firegoat_ci.server.results import sum_up
from firegoat_ci.server.site import plain_site, site_of
from firegoat_ci.server.state import Caller
from firegoat_ci.store.insights import STATUSES

_RUNS_A_PAGE = 50
_QUESTIONS_A_PAGE = 20
Context = dict[str, object]
Asked = Mapping[str, str]


def render(caller: Caller, name: str, asked: Asked, csrf: str) -> tuple[str, int]:
    """The page, or one that says why not, and its status."""
    shared: Context = {
        "organization": holdings.get_organization(caller),
        "csrf": csrf,
        "harnesses": DEFAULT_MODELS,
        "cadences": get_args(Cadence),
        "statuses": STATUSES,
        "prompt_id": catalog.prompt_id,
    }
    try:
        if make := _WITHOUT_HISTORY.get(name):
            return plain_site().template(name, **{"here": name, **shared, **make(caller, asked)}), 200
        return _with_history(caller, name, asked, shared), 200
    except Refusal as refusal:
        return plain_site().template("refused.html", here="", reason=str(refusal), **shared), refusal.status


@apart
def _with_history(caller: Caller, name: str, asked: Asked, shared: Context) -> str:
    site = site_of(caller)
    if name == "prompt.html":
        cards = [card for _, card in site.lanes.values()]
        return site.template(name, cards=cards, **shared, **_prompt(caller, asked))
    if name == "index.html":
        shared["prompts"] = [
            (each, runs.list_runs(caller, each.id, 1)) for each in prompts.list_prompts(caller)
        ]
    if (text := site.render(name, **shared)) is None:
        raise not_found("page", name)
    return text


@apart
def report_of(caller: Caller, eval_id: str) -> Path:
    if caller.db.one("SELECT 1 FROM evals WHERE id = ? AND org = ?", eval_id, caller.org):
        sum_up(caller)
        if (path := caller.folder(eval_id).path / "report.html").exists():
            return path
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
        "is_locked": prompts.is_locked(caller, prompt.id),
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


_WITHOUT_HISTORY: Mapping[str, Callable[[Caller, Asked], Context]] = {
    "new.html": lambda caller, asked: _holdings(caller, asked) | {"here": "index.html"},
    "run.html": _run,
    "runs.html": _runs,
    "review.html": _review,
    "setup.html": _holdings,
}
