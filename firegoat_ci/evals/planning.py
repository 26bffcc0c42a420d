"""Plans for grading alone. No agent runs, so they need no secrets and no template variables."""

from dataclasses import replace

from firegoat_ci.definitions import values
from firegoat_ci.definitions.model import Definitions
from firegoat_ci.definitions.plan import DEFAULT_MODEL, Plan
from firegoat_ci.definitions.planning import Choices, make_plan
from firegoat_ci.definitions.selection import check_choices
from firegoat_ci.errors import DefinitionError, UsageError
from firegoat_ci.records.run import Run
from firegoat_ci.text import one_line


def variant_id(lane_id: str) -> str:
    """Less the agent, which has no bearing on the checks."""
    return lane_id.partition("@")[0]


def plan_for_traces(definitions: Definitions, prompt: str | None, traces: int, choices: Choices) -> Plan:
    """`prompt` is a prompt's or a scenario's id, and may be left out where there is one prompt."""
    prompts = sorted({variant.prompt for variant in definitions.variants})
    if prompt is None and len(prompts) != 1:
        raise UsageError(f"Say whose checks to apply, with --prompt: {one_line(', '.join(prompts), 300)}")
    return _plan(definitions, [prompt or prompts[0]], replace(choices, rollouts=traces))


def plan_for_run(definitions: Definitions | None, run: Run, choices: Choices) -> Plan:
    """It has those of the run's lanes that are still defined, if any."""
    defined = {variant.id for variant in definitions.variants} if definitions else set()
    if definitions and (ids := sorted({variant_id(lane.id) for lane in run.lanes} & defined)):
        return _plan(definitions, ids, choices)
    if problems := check_choices(choices):
        raise DefinitionError(problems)
    return Plan(
        lanes=(),
        judge_model=run.judge_model or DEFAULT_MODEL,
        concurrency=choices.concurrency or Plan.concurrency,
        budget_usd=Plan.budget_usd if choices.budget is None else values.budget(choices.budget),
        digest="",
    )


def _plan(definitions: Definitions, ids: list[str], choices: Choices) -> Plan:
    # A prompt's bare id would bring its scenarios and competitors along.
    prompts = {variant.prompt for variant in definitions.variants}
    choices = replace(choices, ids=[f"{name}/" if name in prompts else name for name in ids])
    # What an agent must reach, and its world's pin, have no bearing on what is already recorded.
    variants = tuple(replace(variant, must_reach=(), world_pin=None) for variant in definitions.variants)
    return make_plan(replace(definitions, variants=variants), choices, None, placeholders=True)
