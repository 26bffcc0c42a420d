"""Requesting runs, and reading them, their reports and their traces."""

import os
from sqlite3 import Row

from firegoat_ci.definitions.plan import Lane
from firegoat_ci.errors import DefinitionError
from firegoat_ci.records.rollout import Rollout
from firegoat_ci.records.trace import Turn
from firegoat_ci.server import catalog, holdings, queue
from firegoat_ci.server.accounts import FIRST_ORG
from firegoat_ci.server.inputs import EvalRequest, RunRequest
from firegoat_ci.server.jobs import Job, definitions_of, plan_of
from firegoat_ci.server.outputs import Report, ReportSummary, Run, RunStarted, RunStatus, Step, Trace
from firegoat_ci.server.refusals import Refusal, invalid, not_found, of_problems
from firegoat_ci.server.state import Caller
from firegoat_ci.server.targets import refuse_if_private, untrusted
from firegoat_ci.text import clip

_TIMELINE_TEXT = 600
_NEWEST = 1 << 62


def request_run(caller: Caller, prompt_id: str, request: RunRequest) -> RunStarted:
    job, lane = _jobs(catalog.find(caller, prompt_id), request)[0]
    return _started(caller, queue.add(caller, prompt_id, job, lane, 1)[0])


def request_eval(caller: Caller, prompt_id: str, request: EvalRequest) -> list[RunStarted]:
    """Every run of each of its lanes, or none."""
    prompt = catalog.find(caller, prompt_id)
    planned = [(prompt_id, *each) for each in _jobs(prompt, request)]
    for entry in catalog.children(caller, prompt_id) if request.with_sub_prompts else ():
        view = entry.view
        if view.status != "archived" and view.status in ("active", prompt.view.status):
            given = {
                name: v for name, v in (request.template_args or {}).items() if name in view.template_vars
            }
            narrowed = request.model_copy(
                update={"template_args": given} | ({"url_map": {}} if view.url else {})
            )
            planned += [(view.id, *each) for each in _jobs(entry, narrowed)]
    with caller.db.transaction():
        ids = [run for name, job, lane in planned for run in queue.add(caller, name, job, lane, lane.slots)]
    return [_started(caller, run_id) for run_id in ids]


def _jobs(prompt: catalog.Entry, request: RunRequest) -> list[tuple[Job, Lane]]:
    """One for each agent. Whatever can be found wrong beforehand is refused here."""
    job, settings = prompt.job(), prompt.caller.state.settings
    job.url_map = request.url_map or {}
    job.variables = prompt.view.template_defaults | (request.template_args or {})
    if request.harness_model:
        job.harness, job.model = request.harness_model.harness, request.harness_model.model
    try:
        lanes = plan_of(job, definitions_of(job, settings), None).lanes
    except DefinitionError as error:
        raise of_problems(error.problems) from None
    for url, policy in untrusted(job.url_map, settings).items():
        refuse_if_private(url, policy)
    for lane in lanes:
        holdings.require_known_model(prompt.caller, lane.agent.model)
        # The caller's pages would open on this machine, where Chromium cannot confine itself as root.
        if (
            prompt.caller.org != FIRST_ORG
            and os.geteuid() == 0
            and "browser" in (c.kind for c in lane.checks)
        ):
            raise invalid("checks", "A `browser` check needs a server that does not run as root.")
    return [(job.model_copy(update={"agent": index}), lane) for index, lane in enumerate(lanes)]


def _run_url(caller: Caller, run_id: str) -> str:
    return f"{caller.base_url}/run.html?id={run_id}"


def _started(caller: Caller, run_id: str) -> RunStarted:
    status_url = f"{caller.base_url}/api/v1/runs/{run_id}"
    return RunStarted(run_id=run_id, status_url=status_url, run_url=_run_url(caller, run_id))


def row_of(caller: Caller, run_id: str) -> Row:
    if not (row := caller.db.one("SELECT * FROM runs WHERE id = ? AND org = ?", run_id, caller.org)):
        raise not_found("run", run_id)
    return row


def get_run(caller: Caller, run_id: str) -> Run:
    return _run(caller, row_of(caller, run_id))


def list_runs(
    caller: Caller,
    prompt_id: str | None = None,
    limit: int = 20,
    status: RunStatus | None = None,
    before: str | None = None,
) -> list[Run]:
    """The newest first. `before` is the last run of the page before."""
    filters = {"org": caller.org, "prompt": prompt_id, "status": status}
    used = {column: value for column, value in filters.items() if value}
    rows = caller.db.all(
        f"SELECT * FROM runs WHERE {' AND '.join(f'{column} = ?' for column in used)}"
        " AND number < ? ORDER BY number DESC LIMIT ?",
        *used.values(),
        row_of(caller, before)["number"] if before else _NEWEST,
        limit,
    )
    if prompt_id and not rows:
        catalog.find(caller, prompt_id)
    return [_run(caller, row) for row in rows]


def cancel_run(caller: Caller, run_id: str) -> Run:
    with caller.db.transaction():
        row = row_of(caller, run_id)
        if row["status"] != "pending":
            state = "already started" if row["status"] == "running" else "ended"
            raise Refusal(409, f"This run has {state}. Only a pending run can be cancelled.")
        queue.fail(caller.db, run_id, "The run was cancelled before it started.")
    return get_run(caller, run_id)


def list_reports(caller: Caller, prompt_id: str | None = None, limit: int = 20) -> list[ReportSummary]:
    return [run.report for run in list_runs(caller, prompt_id, limit, "completed") if run.report]


def get_report(caller: Caller, slug: str) -> Report:
    run_id = slug.replace("report_", "run_", 1)
    row = caller.db.one(
        "SELECT * FROM runs WHERE id = ? AND org = ? AND rollout NOT NULL", run_id, caller.org
    )
    if not row or row["status"] != "completed":
        raise not_found("report", slug)
    return Report(
        **dict(_summary(row)), timeline=[_step(turn, _TIMELINE_TEXT) for turn in _turns(caller, row)]
    )


def get_trace(
    caller: Caller, run_id: str, start: int = 1, limit: int | None = None, longest: int | None = None
) -> Trace:
    """Empty until the run ends. A failed set-up leaves one too."""
    turns = _turns(caller, row_of(caller, run_id))
    wanted = turns[start - 1 :][:limit]
    return Trace(run_id=run_id, total_turns=len(turns), turns=[_step(turn, longest) for turn in wanted])


def _turns(caller: Caller, row: Row) -> list[Turn]:
    folder = caller.folder(row["eval"])
    return folder.artifacts(row["id"]).trace.turns if folder.rollout_path(row["id"]).exists() else []


def _step(turn: Turn, longest: int | None) -> Step:
    step = Step.model_validate(turn)
    if longest:
        step.text = clip(step.text, longest)
        for call in step.calls:
            call.output = clip(call.output, longest)
            call.arguments = {
                k: clip(v, longest) if isinstance(v, str) else v for k, v in call.arguments.items()
            }
    return step


def _summary(row: Row) -> ReportSummary:
    rollout = Rollout.model_validate_json(row["rollout"])
    own = {"slug": row["id"].replace("run_", "report_", 1), "run_id": row["id"], "prompt_id": row["prompt"]}
    renamed = {
        "dimensions": rollout.checks,
        "created_at": rollout.finished_at,
        "unreached": row["unreached"].split(),
    }
    return ReportSummary.model_validate(vars(rollout) | own | renamed)


def _run(caller: Caller, row: Row) -> Run:
    report = _summary(row) if row["status"] == "completed" else None
    return Run(
        **row,
        prompt_id=row["prompt"],
        eval_id=row["eval"],
        outcome=report.outcome if report else None,
        report_slug=report.slug if report else None,
        report=report,
        run_url=_run_url(caller, row["id"]),
    )
