"""Each lane's slots and gate, from the file's layers and the caller's options."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from firegoat_ci.definitions import values
from firegoat_ci.definitions.model import Definitions, Place, Variant
from firegoat_ci.definitions.schema import GateKeys
from firegoat_ci.definitions.selection import Choices
from firegoat_ci.errors import Problem, UsageError
from firegoat_ci.gates.thresholds import gate_for
from firegoat_ci.records.run import Gate, Rule
from firegoat_ci.text import count

DEFAULT_ROLLOUTS = 5


@dataclass
class Demands:
    place: Place  # of the last gate that applied
    rate: Fraction = Fraction(4, 5)
    rule: Rule = "observed"
    blocking: bool = True
    rollouts: int = DEFAULT_ROLLOUTS
    min_rollouts: int = 0

    @property
    def slots(self) -> int:
        return max(self.rollouts, self.min_rollouts)

    def gate(self, lanes: int) -> Gate:
        """Raises `UsageError` if its verdict is foregone."""
        return gate_for(self.rate, self.min_rollouts, self.slots, self.rule, lanes, self.blocking)


def demands_of(definitions: Definitions, variant: Variant, choices: Choices) -> Demands:
    keys, top = definitions.keys, definitions.top
    layers = [
        (keys.gate, top / "gate"),
        (keys.defaults.gate if keys.defaults else None, top / "defaults" / "gate"),
        (keys.release if choices.release else None, top / "release"),
        (variant.gate, variant.at("gate")),
    ]
    demands = Demands(variant.place)
    for layer, place in layers:
        if layer is not None:
            demands.blocking, demands.place = layer is not False, place
        if isinstance(layer, GateKeys):
            demands.rate = demands.rate if layer.min_pass_rate is None else layer.min_pass_rate
            demands.min_rollouts = layer.min_rollouts or demands.min_rollouts
            demands.rule = layer.rule or demands.rule
    if choices.min_pass_rate is not None:
        demands.rate = values.rate(choices.min_pass_rate)
    asked = choices.min_rollouts or demands.min_rollouts
    demands.rollouts = choices.rollouts or variant.rollouts or asked or DEFAULT_ROLLOUTS
    demands.min_rollouts = asked or demands.rollouts
    demands.blocking &= variant.competitor is None
    return demands


def foregone(demands: Sequence[Demands], lanes: int) -> list[Problem]:
    """A problem for each gate that no result can clear, or that none can fail."""
    problems = []
    for each in demands:
        try:
            each.gate(lanes)
        except UsageError as error:
            problems.append(each.place.problem(str(error)))
    return problems


def too_few_notes(demands: dict[str, Demands]) -> list[str]:
    short: dict[tuple[int, int], list[str]] = {}
    for lane, each in demands.items():
        if each.blocking and each.rollouts < each.slots:
            short.setdefault((each.rollouts, each.slots), []).append(lane)
    return [
        f"{count(given, 'rollout')} cannot clear a gate whose min-rollouts is {slots:,}, so "
        f"{lanes[0] if len(lanes) == 1 else f'{len(lanes)} lanes'} cannot pass. "
        "Raise `rollouts`, or lower `min-rollouts`."
        for (given, slots), lanes in short.items()
    ]
