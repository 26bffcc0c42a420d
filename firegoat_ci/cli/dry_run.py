"""`run --dry-run`: the lanes, what they would likely cost, and how often each gate would be wrong."""

import json
from dataclasses import asdict, dataclass
from fractions import Fraction

import click

from firegoat_ci.definitions.plan import Lane, Plan
from firegoat_ci.gates.statistics import chance_of_fewer
from firegoat_ci.gates.tally import gate_slots
from firegoat_ci.gates.thresholds import percent
from firegoat_ci.models.prices import cost
from firegoat_ci.records.rollout import Usage
from firegoat_ci.text import count, plain

# Assumed, not measured: calls, and the average tokens of each as read from cache, new, and written.
AGENT_WORK = (25, 30_000, 2_000, 500)
JUDGE_WORK = (2, 10_000, 15_000, 1_500)
COST_BASIS = (
    "The cost assumes list prices and no early stop or retry. In each rollout it assumes "
    "{} agent calls ({:,} cached, {:,} new and {:,} output tokens each) and, where a model judges, "
    "{} judge calls ({:,}, {:,} and {:,}). Real tasks vary severalfold."
)
ODDS_BASIS = (
    "A healthy product fails a quarter as often as its gate allows, and a broken one passes 30 points "
    "below the gate (half its rate, if that is more): 95% and 50% for a gate of 80%."
)


@dataclass(frozen=True)
class Forecast:
    id: str
    harness: str
    model: str | None
    planned: int
    slots: int
    passes_needed: int
    min_pass_rate: float
    gated: bool
    cost_usd: float | None
    fails_healthy: float
    passes_broken: float


def show(plan: Plan, as_json: bool) -> None:
    lanes = [_forecast(lane, plan.judge_model) for lane in plan.lanes]
    costs = [lane.cost_usd for lane in lanes]
    total = None if None in costs else sum(filter(None, costs), 0.0)
    none_fails = 1.0
    for lane in lanes:
        none_fails *= 1 - lane.fails_healthy * lane.gated
    notes = [*plan.notes, *filter(None, [over_budget(plan)])]
    basis = [COST_BASIS.format(*AGENT_WORK, *JUDGE_WORK), ODDS_BASIS]
    if as_json:
        summary = {"cost_usd": total, "budget_usd": plan.budget_usd, "fails_healthy": 1 - none_fails}
        skipped = [lane.model_dump() for lane in plan.skipped]
        listed = {"lanes": list(map(asdict, lanes)), "skipped": skipped, "notes": notes, "basis": basis}
        click.echo(json.dumps({"dry_run": True} | summary | listed, indent=2))
        return
    budget = "no budget" if plan.budget_usd is None else f"a budget of {_dollars(plan.budget_usd)}"
    rollouts = count(sum(lane.planned for lane in lanes), "rollout")
    lines = [
        *_table(lanes),
        *(f"Skipped {lane.id}: {lane.reason}" for lane in plan.skipped),
        "",
        f"{count(len(lanes), 'lane')}, {rollouts}. Likely cost: {_dollars(total)}, with {budget}.",
        f"Odds that some gate fails a healthy product: {_odds(1 - none_fails)}.",
        *(f"Note: {note}" for note in notes),
        "",
        *basis,
        "Nothing was run.",
    ]
    click.echo(plain("\n".join(lines)))


def over_budget(plan: Plan) -> str | None:
    if plan.budget_usd is None:
        return None
    total = sum(_likely_cost(lane, plan.judge_model) or 0 for lane in plan.lanes)
    if total <= plan.budget_usd:
        return None
    return (
        f"The likely cost is over the budget ({_dollars(total)} against {_dollars(plan.budget_usd)}), "
        "so the run may end with no verdict. Raise `budget`."
    )


def _forecast(lane: Lane, judge_model: str) -> Forecast:
    gate, rate = lane.gate, Fraction(str(lane.gate.min_pass_rate))
    healthy, broken = 1 - (1 - rate) / 4, max(rate - Fraction(3, 10), rate / 2)
    # With too few rollouts, no number of passes is enough.
    needed = gate.passes_needed if lane.slots >= gate.min_rollouts else lane.slots + 1
    return Forecast(
        id=lane.id,
        harness=lane.agent.harness,
        model=lane.agent.model,
        planned=lane.slots,
        slots=gate_slots(gate, lane.slots),
        passes_needed=gate.passes_needed,
        min_pass_rate=gate.min_pass_rate,
        gated=gate.blocking,
        cost_usd=_likely_cost(lane, judge_model),
        fails_healthy=chance_of_fewer(needed, lane.slots, healthy),
        passes_broken=1 - chance_of_fewer(needed, lane.slots, broken),
    )


def _likely_cost(lane: Lane, judge_model: str) -> float | None:
    agent = _price(lane.agent.model, AGENT_WORK)
    if agent and lane.max_cost_usd is not None:
        agent = min(agent, lane.max_cost_usd)
    judged = any(check.kind in ("judge", "browser") for check in lane.checks)
    judge = _price(judge_model if judged else None, JUDGE_WORK)
    return None if agent is None or judge is None else (agent + judge) * lane.slots


def _price(model: str | None, work: tuple[int, int, int, int]) -> float | None:
    if model is None:
        return 0.0
    calls, cached, new, output = work
    each = cost(model, Usage(cache_read_tokens=cached, cache_write_tokens=new, output_tokens=output))
    return None if each is None else each * calls


def _table(lanes: list[Forecast]) -> list[str]:
    rows = [["Lane", "Agent", "Rollouts", "Cost", "Gate", "Fails healthy", "Passes broken"]]
    for lane in lanes:
        gate = f"{lane.passes_needed} of {lane.slots} ({percent(lane.min_pass_rate)})"
        odds = (
            [gate, _odds(lane.fails_healthy), _odds(lane.passes_broken)] if lane.gated else ["none", "", ""]
        )
        agent = f"{lane.harness} {lane.model or ''}"
        rows.append([lane.id, agent, str(lane.planned), _dollars(lane.cost_usd), *odds])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _dollars(amount: float | None) -> str:
    return "unknown" if amount is None else f"${amount:,.2f}"


def _odds(chance: float) -> str:
    return "under 0.1%" if chance < 0.001 else f"{chance:.1%}"
