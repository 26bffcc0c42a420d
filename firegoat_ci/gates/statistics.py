"""The little statistics that gates and comparisons need."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import islice
from math import comb, sqrt

Z_95 = 1.959963984540054


def wilson(passed: int, graded: int) -> tuple[float, float]:
    """The 95% Wilson interval of a pass rate. With nothing graded, the rate may be anything."""
    if not graded:
        return 0.0, 1.0
    centre = passed + Z_95**2 / 2
    spread = Z_95 * sqrt(passed * (graded - passed) / graded + Z_95**2 / 4)
    low, high = ((centre + side) / (graded + Z_95**2) for side in (-spread, spread))
    return (low if passed else 0.0), (high if passed < graded else 1.0)


def fisher_p(passed_a: int, graded_a: int, passed_b: int, graded_b: int) -> float:
    """Fisher's exact test, two-sided: how often equal products would give results this far apart."""
    passed = passed_a + passed_b
    seen = comb(graded_a, passed_a) * comb(graded_b, passed_b)
    fewest = max(0, passed - graded_b)
    ways, as_rare = comb(graded_a, fewest) * comb(graded_b, passed - fewest), 0
    for in_a in range(fewest, min(graded_a, passed) + 1):
        as_rare += ways if ways <= seen else 0
        ways = ways * (graded_a - in_a) * (passed - in_a) // ((in_a + 1) * (graded_b - passed + in_a + 1))
    return as_rare / comb(graded_a + graded_b, passed)


def binomial_weights(slots: int, rate: Fraction) -> Iterator[int]:
    """The chances of 0, 1, ... `slots` passes, each times `rate.denominator ** slots`."""
    passing, failing = rate.numerator, rate.denominator - rate.numerator
    if not failing:
        yield from [0] * slots + [1]
        return
    weight = failing**slots
    for passes in range(slots + 1):
        yield weight
        weight = weight * (slots - passes) * passing // ((passes + 1) * failing)


def chance_of_fewer(needed: int, slots: int, rate: Fraction) -> float:
    """The chance that a product with this true pass rate gets fewer than `needed` passes."""
    outcomes: int = rate.denominator**slots
    return sum(islice(binomial_weights(slots, rate), needed)) / outcomes
