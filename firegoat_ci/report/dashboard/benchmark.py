"""What the Benchmark page shows: us against competitors, and agents against each other."""

from collections import defaultdict
from dataclasses import dataclass, replace

from firegoat_ci.report.comparing import statement
from firegoat_ci.report.dashboard.lanes import LaneCard, Rate
from firegoat_ci.store.baseline import Subject, subject


@dataclass(frozen=True)
class Entrant:
    name: str
    card: LaneCard
    statement: str  # against the contest's reference; empty for the reference itself


@dataclass(frozen=True)
class Contest:
    title: str
    setting: str  # what the entrants share
    entrants: list[Entrant]  # the highest pass rate first


@dataclass(frozen=True)
class BenchmarkPage:
    competitors: list[Contest]
    agents: list[Contest]


def agent_of(card: LaneCard) -> str:
    return " · ".join(filter(None, (card.latest.lane.harness, card.latest.lane.model)))


def benchmark_page(cards: list[LaneCard]) -> BenchmarkPage:
    by_agent: defaultdict[tuple[str, str], list[LaneCard]] = defaultdict(list)
    by_task: defaultdict[tuple[Subject, str], list[LaneCard]] = defaultdict(list)
    for card in _current(cards):
        lane = card.latest.lane
        if not lane.scenario:
            by_agent[lane.prompt, agent_of(card)].append(_by_end_goal(card))
        if not lane.competitor:
            by_task[subject(lane), lane.task].append(card)
    page = BenchmarkPage([], [])
    for (_, agent), group in by_agent.items():
        ours = [("Your product", card) for card in group if not card.latest.lane.competitor]
        theirs = [(name, card) for card in group if (name := card.latest.lane.competitor)]
        if ours and theirs:
            page.competitors.append(_contest(f"end goal · {agent}", ours[0], theirs))
    for group in by_task.values():
        if len(group) > 1:
            best, *rest = ((agent_of(card), card) for card in sorted(group, key=_rank))
            page.agents.append(_contest(group[0].id.partition("@")[0], best, rest))
    return page


def _current(cards: list[LaneCard]) -> list[LaneCard]:
    """A prompt that gains an agent leaves a lane behind under its old id, and only the newer counts."""
    newest = {
        (subject(card.latest.lane), agent_of(card)): card.id
        for card in sorted(cards, key=lambda card: card.latest.run.started_at)
        if card.rate.graded and not card.retired
    }
    kept = set(newest.values())
    return [card for card in cards if card.id in kept]


def _by_end_goal(card: LaneCard) -> LaneCard:
    return replace(card, recent=card.recent_goal, rate=Rate(card.recent_goal.passed, card.recent_goal.graded))


def _rank(card: LaneCard) -> float:
    return -(card.rate.value or 0)


def _contest(setting: str, reference: tuple[str, LaneCard], others: list[tuple[str, LaneCard]]) -> Contest:
    name, card = reference
    entrants = [Entrant(name, card, "")]
    entrants += [Entrant(who, x, statement(name, card.recent, who, x.recent)) for who, x in others]
    return Contest(card.latest.lane.name, setting, sorted(entrants, key=lambda entrant: _rank(entrant.card)))
