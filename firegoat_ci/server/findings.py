"""Insights and benchmarks, from the history, and the review queue."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from firegoat_ci.errors import UsageError
from firegoat_ci.evals import review
from firegoat_ci.report.dashboard.benchmark import benchmark_page
from firegoat_ci.report.dashboard.lanes import LaneCard, Rate, lane_cards
from firegoat_ci.server import catalog, inputs, queue, runs
from firegoat_ci.server.apart import apart
from firegoat_ci.server.outputs import Benchmark, Comment, Insight, Question, Run
from firegoat_ci.server.refusals import invalid, not_found
from firegoat_ci.server.results import sum_up
from firegoat_ci.server.site import site_of
from firegoat_ci.server.state import Caller
from firegoat_ci.store import insights
from firegoat_ci.store.history_records import CardStatus, PastRun
from firegoat_ci.store.history_series import timelines

_MOST_EVALS = 50  # whose folders are read for one look at the queue


@contextmanager
def _as_invalid_input() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise invalid("", str(error)) from None


def _cards(caller: Caller) -> list[insights.Card]:
    sum_up(caller)
    return insights.cards(caller.history)


def _card(caller: Caller, card_id: str) -> insights.Card:
    if not (card := next((card for card in _cards(caller) if card.id == card_id), None)):
        raise not_found("insight", card_id)
    return card


def _insight(card: insights.Card) -> Insight:
    return Insight(
        **vars(card) | {"comments": list(map(Comment.model_validate, card.comments))},
        runs=card.rollouts,
        run_ids=[item.rollout for item in card.evidence],
        prompt_ids=sorted(set(map(catalog.prompt_id, card.lanes))),
    )


@apart
def list_insights(
    caller: Caller, prompt_id: str | None = None, status: CardStatus | None = None, limit: int = 100
) -> list[Insight]:
    wanted = {prompt_id}
    if prompt_id:
        wanted |= {each.view.id for each in catalog.children(caller, catalog.find(caller, prompt_id).view.id)}
    found = (_insight(card) for card in _cards(caller) if status in (None, card.status))
    return [each for each in found if not prompt_id or wanted.intersection(each.prompt_ids)][:limit]


@apart
def create_insight(caller: Caller, given: inputs.InsightCreate) -> Insight:
    with _as_invalid_input():
        edit = insights.new_card(caller.name, given.title, given.detail, given.assignee)
    caller.history.add_edit(edit)
    return _insight(_card(caller, edit.card))


@apart
def update_insight(caller: Caller, card_id: str, given: inputs.InsightUpdate) -> Insight:
    card = _card(caller, card_id)
    with _as_invalid_input():
        edit = card.edit(caller.name, status=given.status, assignee=given.assignee, comment=given.comment)
    caller.history.add_edit(edit)
    return _insight(_card(caller, card_id))


@apart
def get_benchmarks(caller: Caller, prompt_id: str | None = None) -> list[Benchmark]:
    """Of a prompt with its scenarios and competitors, or of every prompt."""
    view = catalog.find(caller, prompt_id).view if prompt_id else None
    # A request can choose another agent, and the lane's id stays the same. An eval has one lane.
    by_agent: defaultdict[object, list[PastRun]] = defaultdict(list)
    for run in site_of(caller).runs:
        for lane in run.lanes[:1]:
            if not view or lane.prompt == (view.parent_prompt_id or view.id):
                by_agent[lane.harness, lane.model].append(run)
    found = (mark for past in by_agent.values() for mark in _benchmarks(lane_cards(timelines(past))))
    return sorted(found, key=lambda mark: mark.prompt_id)


def _benchmarks(cards: list[LaneCard]) -> Iterator[Benchmark]:
    contests = benchmark_page(cards).competitors
    said = {entrant.card.id: entrant.statement for contest in contests for entrant in contest.entrants}
    for card in cards:
        goal, statement = Rate(card.recent_goal.passed, card.recent_goal.graded), said.get(card.id)
        yield Benchmark(
            **card.latest.lane.model_dump(include={"scenario", "competitor", "harness", "model"}),
            prompt_id=catalog.prompt_id(card.id),
            title=card.latest.lane.name,
            graded=card.rate.graded,
            passed=card.rate.passed,
            pass_rate=card.rate.value,
            interval=list(card.rate.bounds) if card.rate.bounds else None,
            end_goal_graded=goal.graded,
            end_goal_met=goal.passed,
            end_goal_rate=goal.value,
            end_goal_interval=list(goal.bounds) if goal.bounds else None,
            mean_time_s=card.recent.mean("time_s"),
            mean_cost_usd=card.recent.mean("cost_usd"),
            comparison=f"By the end goal alone (`endGoalRate`): {statement}" if statement else None,
            last_run_on=card.latest.run.started_at.date(),
        )


@apart
def list_questions(caller: Caller, sample: int = 0) -> list[Question]:
    """The checks that wait for a person, then `sample` of the judge's verdicts in the latest evals."""
    query = "SELECT DISTINCT eval FROM runs INDEXED BY runs_waiting WHERE waiting = 1 AND org = ? LIMIT ?"
    evals = [row["eval"] for row in caller.db.all(query, caller.org, _MOST_EVALS)]
    if sample:
        evals += [run.eval_id for run in runs.list_runs(caller, limit=_MOST_EVALS, status="completed")]
    found = [each for name in dict.fromkeys(evals) for each in review.queue(caller.folder(name), sample)]
    waiting = [each for each in found if each.kind == "human"]
    return [
        Question(**dict(each), run_id=each.rollout, prompt_id=catalog.prompt_id(each.lane))
        for each in waiting + [each for each in found if each.kind != "human"][:sample]
    ]


@apart
def review_run(caller: Caller, run_id: str, given: inputs.ReviewCreate) -> Run:
    row = runs.row_of(caller, run_id)
    folder = caller.folder(row["eval"])
    if not folder.rollout_path(run_id).exists():
        raise invalid("", "This run was not graded, so it has nothing to review.")
    with _as_invalid_input():
        review.decide(folder, run_id, given.slug, given.result, given.reviewer or caller.name, given.note)
    # Read inside the transaction, so that of two reviews at once the later record is the one kept.
    with caller.db.transaction():
        reviewed = next(rollout for rollout in folder.rollouts() if rollout.id == run_id)
        queue.settle(caller.db, reviewed, row["unreached"].split())
    return runs.get_run(caller, run_id)
