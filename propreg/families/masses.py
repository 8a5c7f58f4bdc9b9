"""Masses at 0 and at 1, added to any family on the open unit interval.

The parameters `zero` and `one` are the log-odds of each bound against the interior: a multinomial logit.
"""

import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from propreg.families.base import Default, Family, Parameter, Pilot, Values
from propreg.families.kernel_tools import data, value
from propreg.families.laws import Law, Mixture, Point
from propreg.families.supports import END, Proportion
from propreg.numerics.block import KERNEL, LOGP, OUTLIER, SLOPE, STRIP
from propreg.numerics.compiled import compiled, inlined
from propreg.numerics.lanes import WIDTH, any_lane, load, maximum, spread, store, where
from propreg.numerics.memory import Pointer, call, integers
from propreg.numerics.special import exp, log

ENDS = ("zero", "one")
#: A fit starts as though a bound had at least this share of the rows.
RAREST = 1e-3


def end_context(interior: Family, ends: tuple[str, ...]) -> np.ndarray:
    """For a kernel that adds a parameter for each of `ends`: its place among the parameters, or 0 if it has none."""
    places = [len(interior.names) + ends.index(end) if end in ends else 0 for end in ENDS]
    own = np.array([interior.kernel.address, len(interior.names), *places], dtype=np.int64)
    return np.concatenate([own, interior.context().ravel().view(np.int64)])


@inlined
def run_interior(block: Pointer, count: int, context: int) -> tuple[int, int]:
    """Run the interior family's kernel, and clear its answers in the rows on a bound. Gives `end_context`'s places."""
    own = integers(context)
    call(own[0], (block, count, context + 4 * 8))
    for i in range(0, count, WIDTH):
        end = data(block, i, END)
        if any_lane(end != 0.0):
            for strip in (LOGP, OUTLIER):
                store(block, strip + i, where(end == 0.0, load(block, strip + i), 0.0))
            for j in range(own[1]):
                store(block, SLOPE + j * STRIP + i, where(end == 0.0, load(block, SLOPE + j * STRIP + i), 0.0))
    return own[2], own[3]


@compiled(KERNEL)
def kernel(block: Pointer, count: int, context: int) -> float:
    at_zero, at_one = run_interior(block, count, context)
    for i in range(0, count, WIDTH):
        end = data(block, i, END)
        zero = value(block, i, at_zero) if at_zero else spread(-math.inf)
        one = value(block, i, at_one) if at_one else spread(-math.inf)
        top = maximum(maximum(zero, one), 0.0)
        odds_zero, odds_one = exp(zero - top), exp(one - top)
        odds = odds_zero + odds_one + exp(-top)
        own = where(end == 0.0, load(block, LOGP + i), where(end < 0.0, zero, one))
        store(block, LOGP + i, own - top - log(odds))
        over_odds = 1.0 / odds
        if at_zero:
            store(block, SLOPE + at_zero * STRIP + i, where(end < 0.0, 1.0, 0.0) - odds_zero * over_odds)
        if at_one:
            store(block, SLOPE + at_one * STRIP + i, where(end > 0.0, 1.0, 0.0) - odds_one * over_odds)
    return 0.0


class Inflated(Mixture):
    """A law on the open interval with the probabilities `zero` and `one` at its ends."""

    def __init__(self, interior: Law, zero: Any, between: Any, one: Any) -> None:
        super().__init__((zero, one, between), (Point(0.0), Point(1.0), interior))

    @property
    def zero(self) -> Any:
        return self.weights[0]

    @property
    def one(self) -> Any:
        return self.weights[1]

    def ppf(self, q: Any) -> Any:
        zero, one, between = self.weights
        inside = self.parts[2].ppf(np.clip((q - zero) / np.maximum(between, 1e-300), 0, 1))
        return np.where(q <= zero, 0.0, np.where(q > 1 - one, 1.0, inside))


@functools.cache
def with_masses(inner: Family, masses: tuple[str, ...]) -> Family:
    """The family with masses at the named ends, "zero" before "one"."""

    def law(values: Values) -> Inflated:
        zero, one = (values[end] if end in masses else -np.inf for end in ("zero", "one"))
        log_odds = np.logaddexp(np.logaddexp(zero, one), 0)
        return Inflated(inner.law(values), np.exp(zero - log_odds), np.exp(-log_odds), np.exp(one - log_odds))

    def starts(pilot: Pilot) -> list[dict[str, float]]:
        shares = dict(zip(("zero", "one"), pilot.ends, strict=True))
        ends = {end: math.log(max(shares[end], RAREST) / (1 - sum(pilot.ends))) for end in masses}
        return [start | ends for start in inner.starts(pilot)]

    return replace(
        inner,
        title=f"{inner.title} with {'masses' if len(masses) > 1 else 'a mass'} at {' and '.join(masses)}",
        parameters=inner.parameters + tuple(Parameter(end, -math.inf, math.inf) for end in masses),
        support=Proportion("zero" in masses, "one" in masses),
        kernel=kernel,
        law=law,
        defaults=lambda pilot: inner.defaults(pilot) | dict.fromkeys(masses, Default(0.0, 2.5)),
        starts=starts,
        context=lambda: end_context(inner, masses),
        masses=masses,
        interior=inner,
        information=None,
    )
