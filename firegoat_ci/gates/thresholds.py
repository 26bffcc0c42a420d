"""From a pass rate and a rule to a whole number of passes, in exact arithmetic."""

from fractions import Fraction
from itertools import accumulate
from math import ceil

from firegoat_ci.errors import UsageError
from firegoat_ci.gates.statistics import Z_95, binomial_weights
from firegoat_ci.records.run import Gate, Rule
from firegoat_ci.text import count

FALSE_ALARMS = Fraction(5, 100)  # of the `tolerant` rule, over all lanes


def gate_for(
    rate: Fraction | float,
    min_rollouts: int,
    slots: int,
    rule: Rule = "observed",
    lanes: int = 1,
    blocking: bool = True,
) -> Gate:
    """`lanes` counts the run's gated lanes. Raises `UsageError` for a gate whose verdict is foregone."""
    exact = Fraction(str(rate))  # a float means what it prints as: 0.7 is seven tenths
    needed = ceil(exact * slots)
    if rule == "strict":
        needed = _strict(exact, slots)
    elif rule == "tolerant":
        needed = min(needed, _tolerant(exact, slots, FALSE_ALARMS / max(lanes, 1)))
    if blocking and needed > slots:
        fewest = "" if exact == 1 else f"Use at least {ceil(Z_95**2 * exact / (1 - exact)):,} rollouts, or "
        raise UsageError(
            f"No result can clear this gate: under the strict rule even {slots} of {slots} does not prove "
            f"{percent(exact)}. {fewest}{'lower' if fewest else 'Lower'} min-pass-rate."
        )
    if blocking and exact and not needed:
        raise UsageError(
            "No result can fail this gate: under the tolerant rule even 0 of "
            f"{count(slots, 'rollout')} is not "
            f"significantly below {percent(exact)}. Use more rollouts, or `rule: observed`."
        )
    return Gate(
        min_pass_rate=float(exact),
        min_rollouts=min_rollouts,
        rule=rule,
        passes_needed=min(needed, slots),
        blocking=blocking,
    )


def percent(rate: Fraction | float) -> str:
    return f"{float(rate) * 100:g}%"


def _strict(rate: Fraction, slots: int) -> int:
    """The fewest passes whose Wilson interval lies at or above the rate; more than `slots` if none does."""
    if rate == 1:
        return slots + 1
    expected = rate * slots
    margin_squared = Fraction(Z_95) ** 2 * expected * (1 - rate)
    enough = (n for n in range(ceil(expected), slots + 1) if (n - expected) ** 2 >= margin_squared)
    return next(enough, slots + 1)


def _tolerant(rate: Fraction, slots: int, false_alarms: Fraction) -> int:
    """The fewest passes that a one-sided binomial test does not find significantly below the rate."""
    rare = rate.denominator**slots * false_alarms.numerator // false_alarms.denominator
    return next(n for n, at_most in enumerate(accumulate(binomial_weights(slots, rate))) if at_most > rare)
