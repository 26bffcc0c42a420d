"""The routes under /api/v1. Each is one call of a service function. A plain `def` runs in a thread."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from firegoat_ci.definitions.schema import PromptStatus
from firegoat_ci.server import findings, holdings, inputs, outputs, prompts, runs
from firegoat_ci.server.guard import caller_of
from firegoat_ci.server.state import Caller
from firegoat_ci.store.history_records import CardStatus

router = APIRouter(prefix="/api/v1", generate_unique_id_function=lambda route: route.name)


async def _caller(request: Request) -> Caller:
    return caller_of(request)


Who = Annotated[Caller, Depends(_caller)]
PromptId = Annotated[str | None, Query(alias="promptId")]
Limit = Annotated[int, Query(ge=1, le=200)]


@router.get("/runs/{id}")
async def get_run(request: Request, id: str) -> outputs.Run:
    """Poll until `status` is `completed` or `failed`. If `retriedAs` is set, go on with that run."""
    return runs.get_run(caller_of(request), id)


async def poll(request: Request) -> Response:
    """Answers for `get_run`, which documents it. One look-up needs no thread and no framework."""
    run = await get_run(request, request.path_params["id"])
    return Response(run.model_dump_json(), media_type="application/json")


@router.get("/runs")
def list_runs(
    caller: Who,
    prompt_id: PromptId = None,
    limit: Limit = 20,
    status: outputs.RunStatus | None = None,
    before: str | None = None,
) -> list[outputs.Run]:
    """The newest first. For the next page, give the last id as `before`."""
    return runs.list_runs(caller, prompt_id, limit, status, before)


@router.post("/runs/{id}/cancel")
def cancel_run(caller: Who, id: str) -> outputs.Run:
    """Works until the run starts. It then reads as `failed`."""
    return runs.cancel_run(caller, id)


@router.get("/runs/{id}/trace")
def get_trace(caller: Who, id: str) -> outputs.Trace:
    return runs.get_trace(caller, id)


@router.post("/runs/{id}/reviews")
def review_run(caller: Who, id: str, body: inputs.ReviewCreate) -> outputs.Run:
    """Decides a human check, or overrules the judge."""
    return findings.review_run(caller, id, body)


@router.get("/reviews")
def list_questions(caller: Who, sample: Annotated[int, Query(ge=0, le=50)] = 0) -> list[outputs.Question]:
    """The checks that wait for a person, and `sample` of the judge's verdicts."""
    return findings.list_questions(caller, sample)


@router.get("/reports")
def list_reports(caller: Who, prompt_id: PromptId = None, limit: Limit = 20) -> list[outputs.ReportSummary]:
    return runs.list_reports(caller, prompt_id, limit)


@router.get("/reports/{slug}")
def get_report(caller: Who, slug: str) -> outputs.Report:
    return runs.get_report(caller, slug)


@router.get("/prompts")
def list_prompts(
    caller: Who,
    status: PromptStatus | None = None,
    parent: Annotated[str | None, Query(alias="parentPromptId")] = None,
) -> list[outputs.Prompt]:
    """Without their scenarios and competitors, or with `parentPromptId` only those of one prompt."""
    return prompts.list_prompts(caller, status, parent)


@router.post("/prompts", status_code=201)
def create_prompt(caller: Who, body: inputs.PromptCreate) -> outputs.CreatedPrompt:
    """Also requests its first eval."""
    return prompts.create_prompt(caller, body)


@router.get("/prompts/{id}")
def get_prompt(caller: Who, id: str) -> outputs.Prompt:
    return prompts.get_prompt(caller, id)


@router.patch("/prompts/{id}")
def update_prompt(caller: Who, id: str, body: inputs.PromptUpdate) -> outputs.Prompt:
    """Once it has a report, its `text` is locked."""
    return prompts.update_prompt(caller, id, body)


@router.post("/prompts/{id}/run")
def request_run(caller: Who, id: str, body: inputs.RunRequest) -> outputs.RunStarted:
    """Starts one rollout."""
    return runs.request_run(caller, id, body)


@router.post("/prompts/{id}/eval")
def request_eval(caller: Who, id: str, body: inputs.EvalRequest) -> list[outputs.RunStarted]:
    """Starts `runsPerEval` rollouts."""
    return runs.request_eval(caller, id, body)


@router.get("/prompts/{id}/sub-prompts")
def list_sub_prompts(caller: Who, id: str) -> list[outputs.Prompt]:
    """Its scenarios and competitors."""
    return prompts.list_sub_prompts(caller, id)


@router.post("/prompts/{id}/competitors", status_code=201)
def add_competitor(caller: Who, id: str, body: inputs.CompetitorCreate) -> outputs.CreatedPrompt:
    return prompts.add_competitor(caller, id, body)


@router.get("/prompts/{id}/benchmarks")
def get_prompt_benchmarks(caller: Who, id: str) -> list[outputs.Benchmark]:
    return findings.get_benchmarks(caller, id)


@router.get("/benchmarks")
def list_benchmarks(caller: Who) -> list[outputs.Benchmark]:
    return findings.get_benchmarks(caller)


@router.patch("/competitors/{id}")
def update_competitor(caller: Who, id: str, body: inputs.CompetitorUpdate) -> outputs.Prompt:
    """Archives a competitor or a scenario. Its history is kept."""
    return prompts.update_competitor(caller, id, body)


@router.get("/credentials")
def list_credentials(caller: Who) -> list[outputs.Credential]:
    return holdings.list_credentials(caller)


@router.post("/credentials", status_code=201)
def create_credential(caller: Who, body: inputs.CredentialCreate) -> outputs.Credential:
    return holdings.create_credential(caller, body)


@router.patch("/credentials/{id}/remove")
def remove_credential(caller: Who, id: str) -> outputs.Credential:
    return holdings.remove_credential(caller, id)


@router.get("/sandboxes")
def list_sandboxes(caller: Who) -> list[outputs.Sandbox]:
    return holdings.list_sandboxes(caller)


@router.post("/sandboxes", status_code=201)
def create_sandbox(caller: Who, body: inputs.SandboxCreate) -> outputs.Sandbox:
    """Registers files, an image or both, for prompts to name as their `scaffold`."""
    return holdings.create_sandbox(caller, body)


@router.patch("/sandboxes/{id}/remove")
def remove_sandbox(caller: Who, id: str) -> outputs.Sandbox:
    return holdings.remove_sandbox(caller, id)


@router.get("/insights")
def list_insights(
    caller: Who, prompt_id: PromptId = None, status: CardStatus | None = None, limit: Limit = 100
) -> list[outputs.Insight]:
    return findings.list_insights(caller, prompt_id, status, limit)


@router.post("/insights", status_code=201)
def create_insight(caller: Who, body: inputs.InsightCreate) -> outputs.Insight:
    return findings.create_insight(caller, body)


@router.patch("/insights/{id}")
def update_insight(caller: Who, id: str, body: inputs.InsightUpdate) -> outputs.Insight:
    return findings.update_insight(caller, id, body)


@router.get("/feedback")
def list_feedback(caller: Who) -> list[outputs.Feedback]:
    return holdings.list_feedback(caller)


@router.post("/feedback", status_code=201)
def send_feedback(caller: Who, body: inputs.FeedbackCreate) -> outputs.Feedback:
    """It stays on this server."""
    return holdings.send_feedback(caller, body)


@router.get("/organization")
def get_organization(caller: Who) -> outputs.Organization:
    return holdings.get_organization(caller)


@router.patch("/organization")
def update_organization(caller: Who, body: inputs.OrganizationUpdate) -> outputs.Organization:
    return holdings.update_organization(caller, body)
