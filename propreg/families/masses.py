"""Masses at the lower and the upper bound, added to any family of proportions or of counts.

The parameters `zero` and `one` are the log-odds of each mass against the interior family: a multinomial logit. The
interior family of counts reaches the bounds too, so there the masses are the extra rows.
"""

import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from propreg.families.base import Default, Family, Parameter, Pilot, Values
from propreg.families.kernel_tools import Kernel, Routine, value
from propreg.families.laws import Law, Mixture, Point, search_quantile
from propreg.numerics.arrays import Numbers
from propreg.numerics.block import END, KERNEL, LOGP, OUTLIER, SLOPE, STRIP
from propreg.numerics.compiled import compiled, inlined
from propreg.numerics.lanes import WIDTH, Lanes, any_lane, load, maximum, spread, store, where
from propreg.numerics.memory import Pointer, call, integers
from propreg.numerics.special import exp, log, log_sum

ENDS = ("zero", "one")
#: A fit starts as though a bound had at least this share of the rows.
RAREST = 1e-3
# Counts do not show which of the rows on a bound are extra, so a fit starts from these log-odds.
_COUNTS_START = -2.0
# The entries of a context from `added_to`: the interior routine's two addresses, and its number of parameters; the
# places of the parameters added for each end, or 0; and whether the interior family reaches the bounds.
_KERNEL, _CONTEXT, _PARAMETERS, _AT_ZERO, _AT_ONE, _REACHES = range(6)


def added_to(
    interior: Family, ends: tuple[str, ...], parameters: tuple[Parameter, ...], kernel: Kernel, **rest: Any
) -> Family:
    """The family with a parameter for each of `ends`, whose kernel begins with `run_interior`."""
    count = len(interior.names)
    places = [count + ends.index(end) if end in ends else 0 for end in ENDS]

    def context(inner: Routine) -> np.ndarray:
        return np.array([*inner.addresses, count, *places, interior.support.counts], dtype=np.int64)

    return replace(
        interior,
        parameters=interior.parameters + parameters,
        support=interior.support.with_masses(ends),
        kernel=kernel,
        context=lambda: context(interior.routine),
        interval=lambda: Routine(kernel, context(interior.interval_routine)),
        masses=ends,
        interior=interior,
        information=None,
        **rest,
    )


@inlined
def run_interior(block: Pointer, count: int, context: int) -> tuple[int, int]:
    """Run the interior family's kernel, and give the places of the added parameters.

    Unless that family reaches the bounds, its answers in the rows on them are set to 0.
    """
    own = integers(context)
    call(own[_KERNEL], (block, count, own[_CONTEXT]))
    for i in range(0, 0 if own[_REACHES] else count, WIDTH):
        end = load(block, END + i)
        if any_lane(end != 0.0):
            store(block, LOGP + i, where(end == 0.0, load(block, LOGP + i), 0.0))
            _scale_interior(block, i, own[_PARAMETERS], where(end == 0.0, 1.0, 0.0))
    return own[_AT_ZERO], own[_AT_ONE]


@inlined
def _scale_interior(block: Pointer, i: int, parameters: int, share: Lanes) -> None:
    """Scale the interior family's slopes and outlier probability by its share of each row's likelihood."""
    store(block, OUTLIER + i, where(share > 0.0, share * load(block, OUTLIER + i), 0.0))
    for j in range(parameters):
        store(block, SLOPE + j * STRIP + i, where(share > 0.0, share * load(block, SLOPE + j * STRIP + i), 0.0))


@compiled(KERNEL)
def kernel(block: Pointer, count: int, context: int) -> float:
    """The likelihood is (f + exp(the row's own bound's log-odds)) / (1 + exp(zero) + exp(one))."""
    at_zero, at_one = run_interior(block, count, context)
    own = integers(context)
    for i in range(0, count, WIDTH):
        end, logp = load(block, END + i), load(block, LOGP + i)
        zero = value(block, i, at_zero) if at_zero else spread(-math.inf)
        one = value(block, i, at_one) if at_one else spread(-math.inf)
        log_mass, extra = where(end < 0.0, zero, where(end > 0.0, one, -math.inf)), abs(end)
        if own[_REACHES]:
            logp, regular, extra = log_sum(logp, log_mass)
            _scale_interior(block, i, own[_PARAMETERS], regular)
        else:
            logp = where(end == 0.0, logp, log_mass)
        top = maximum(maximum(zero, one), 0.0)
        odds_zero, odds_one = exp(zero - top), exp(one - top)
        odds = odds_zero + odds_one + exp(-top)
        store(block, LOGP + i, logp - top - log(odds))
        over_odds = 1.0 / odds
        if at_zero:
            store(block, SLOPE + at_zero * STRIP + i, where(end < 0.0, extra, 0.0) - odds_zero * over_odds)
        if at_one:
            store(block, SLOPE + at_one * STRIP + i, where(end > 0.0, extra, 0.0) - odds_one * over_odds)
    return 0.0


class Inflated(Mixture):
    """An interior law, with the probabilities `zero` at 0 and `one` at `top`, which for counts is the trials."""

    def __init__(self, interior: Law, zero: Numbers, between: Numbers, one: Numbers, top: Numbers = 1.0) -> None:
        super().__init__((zero, one, between), (Point(0.0), Point(top), interior))

    @property
    def zero(self) -> Numbers:
        return self.weights[0]

    @property
    def one(self) -> Numbers:
        return self.weights[1]

    @property
    def interior(self) -> Law:
        return self.parts[2]

    def ppf(self, q: Numbers) -> np.ndarray:
        if self.discrete:
            return search_quantile(self.cdf, q, 0 * self.mean(), self.parts[1].mean(), discrete=True)
        zero, one, between = self.weights
        inside = self.interior.ppf(np.clip((q - zero) / np.maximum(between, 1e-300), 0, 1))
        return np.where(q <= zero, 0.0, np.where(q > 1 - one, 1.0, inside))


@functools.cache
def with_masses(interior: Family, ends: tuple[str, ...]) -> Family:
    """The family with masses at the named ends, "zero" before "one"."""
    counts = interior.support.counts

    def law(values: Values) -> Inflated:
        """The values may hold the masses' "probabilities", as from `mass_values`, which then stay exact."""
        if (probabilities := values.get("probabilities")) is None:
            zero, one = (values[end] if end in ends else -np.inf for end in ENDS)
            log_odds = np.logaddexp(np.logaddexp(zero, one), 0)
            probabilities = np.exp(zero - log_odds), np.exp(-log_odds), np.exp(one - log_odds)
        zero, between, one = probabilities
        return Inflated(interior.law(values), zero, between, one, values["trials"] if counts else 1.0)

    def starts(pilot: Pilot) -> list[dict[str, float]]:
        shares = dict(zip(ENDS, pilot.ends, strict=True))
        odds = {end: math.log(max(shares[end], RAREST) / (1 - sum(pilot.ends))) for end in ends}
        return [start | (dict.fromkeys(ends, _COUNTS_START) if counts else odds) for start in interior.starts(pilot)]

    return added_to(
        interior,
        ends,
        tuple(Parameter(end, -math.inf, math.inf) for end in ends),
        kernel,
        title=f"{interior.title} with {'masses' if len(ends) > 1 else 'a mass'} at {' and '.join(ends)}",
        law=law,
        defaults=lambda pilot: interior.defaults(pilot) | dict.fromkeys(ends, Default(0.0, 2.5)),
        starts=starts,
    )


def mass_values(zero: Numbers, one: Numbers) -> dict[str, Any]:
    """The parameters' values that give the masses these probabilities. An interior with none gets the least double."""
    between = np.maximum(1 - (zero + one), 0)
    with np.errstate(divide="ignore"):
        odds = [np.log(each) - np.log(np.maximum(between, math.ulp(0.0))) for each in (zero, one)]
    return dict(zip(ENDS, odds, strict=True)) | {"probabilities": (zero, between, one)}
