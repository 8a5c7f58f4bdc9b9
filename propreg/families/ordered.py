"""Ordered families: P(0) = logistic(cut0 - eta), P(1) = logistic(eta - cut1), and an interior family between.

One linear predictor, eta, drives the zeros, the ones and the interior mean mu. With the beta between the bounds this
is the ordered beta of Kubinec (2023).

Where cutpoints with formulas cross, P(0) + P(1) would pass 1. There the two are scaled to add up to 1.
"""

import functools
import math

import numpy as np
from scipy import special

from propreg.families.base import Default, Family, Parameter, Pilot, Values
from propreg.families.kernel_tools import value
from propreg.families.masses import ENDS, RAREST, Inflated, added_to, run_interior
from propreg.numerics.block import DIRECT, END, ETA, KERNEL, LOGP, SLOPE, STRIP
from propreg.numerics.compiled import compiled
from propreg.numerics.lanes import WIDTH, any_lane, load, spread, store, where
from propreg.numerics.memory import Pointer
from propreg.numerics.special import exp_pair, log, log_sum

CUTPOINTS = {"zero": "cut0", "one": "cut1"}
# The default prior centres each cutpoint this far from the typical eta, which puts an eighth of the rows on its bound.
_PRIOR_DISTANCE = {"zero": -2.0, "one": 2.0}
_SLOPE_SD = 2.5


@compiled(KERNEL)
def kernel(block: Pointer, count: int, context: int) -> float:
    at_zero, at_one = run_interior(block, count, context)
    none = spread(0.0)
    # log(1 - exp(cut0 - cut1)) and its derivative are kept for as long as the cutpoints stay the same.
    known_gap, log_apart, apart_slope = spread(math.nan), none, none
    for i in range(0, count, WIDTH):
        eta, end = load(block, ETA + i), load(block, END + i)
        logp, by_cut0, by_cut1 = load(block, LOGP + i), none, none
        # P(interior) = (1 - P(0)) (1 - P(1)) (1 - exp(cut0 - cut1)). Each step below gives one factor.
        log_zero, log_one, not_zero, not_one = none, none, none, none
        if at_zero:
            gap = value(block, i, at_zero) - eta
            log_odds, zero, not_zero = log_sum(gap, none)
            log_zero = gap - log_odds
            logp += where(end == 0.0, -log_odds, where(end < 0.0, log_zero, 0.0))
            by_cut0 = where(end == 0.0, -zero, where(end < 0.0, not_zero, 0.0))
        if at_one:
            gap = eta - value(block, i, at_one)
            log_odds, one, not_one = log_sum(gap, none)
            log_one = gap - log_odds
            logp += where(end == 0.0, -log_odds, where(end > 0.0, log_one, 0.0))
            by_cut1 = where(end == 0.0, one, where(end > 0.0, -not_one, 0.0))
        if at_zero and at_one:
            gap = value(block, i, at_zero) - value(block, i, at_one)
            if any_lane(gap != known_gap):
                known_gap, (overlap, less_one) = gap, exp_pair(gap)
                log_apart, apart_slope = where(gap < 0.0, log(-less_one), -math.inf), overlap / less_one
            logp += where(end == 0.0, log_apart, 0.0)
            by_gap = where(end == 0.0, apart_slope, 0.0)
            by_cut0, by_cut1 = by_cut0 + by_gap, by_cut1 - by_gap
            if any_lane(gap > 0.0):
                log_both, zero, one = log_sum(log_zero, log_one)
                logp -= where(gap > 0.0, log_both, 0.0)
                by_cut0 -= where(gap > 0.0, zero * not_zero, 0.0)
                by_cut1 += where(gap > 0.0, one * not_one, 0.0)
        store(block, LOGP + i, logp)
        if at_zero:
            store(block, SLOPE + at_zero * STRIP + i, by_cut0)
        if at_one:
            store(block, SLOPE + at_one * STRIP + i, by_cut1)
        # Moving eta is moving both cutpoints the other way.
        store(block, DIRECT + i, -by_cut0 - by_cut1)
    return 0.0


@functools.cache
def ordered(interior: Family, name: str, title: str, ends: tuple[str, ...] = ENDS) -> Family:
    """The ordered family round one on the open unit interval, with a cutpoint for each of `ends`."""
    cutpoints = {end: CUTPOINTS[end] for end in ends}

    def law(values: Values) -> Inflated:
        eta = values["eta"]
        cut0, cut1 = values["cut0"] if "zero" in ends else -np.inf, values["cut1"] if "one" in ends else np.inf
        zero, one = special.expit(cut0 - eta), special.expit(eta - cut1)
        between = special.expit(eta - cut0) * special.expit(cut1 - eta) * -np.expm1(np.minimum(cut0 - cut1, 0))
        total = np.where(cut0 > cut1, zero + one, 1.0)
        return Inflated(interior.law(values), zero / total, between, one / total)

    def defaults(pilot: Pilot) -> dict[str, Default]:
        sd = 3 * max(1.0, pilot.extent)
        own = {cut: Default(pilot.centre + _PRIOR_DISTANCE[end], sd, _SLOPE_SD) for end, cut in cutpoints.items()}
        return interior.defaults(pilot) | own

    def starts(pilot: Pilot) -> list[dict[str, float]]:
        zero, one = (special.logit(max(share, RAREST * (1 - sum(pilot.ends)))) for share in pilot.ends)
        own = {"cut0": pilot.centre + zero, "cut1": pilot.centre - one}
        return [start | {cut: own[cut] for cut in cutpoints.values()} for start in interior.starts(pilot)]

    parameters = tuple(Parameter(cut, -math.inf, math.inf) for cut in cutpoints.values())
    return added_to(
        interior, ends, parameters, kernel, name=name, title=title, law=law, defaults=defaults, starts=starts
    )


def is_ordered(family: Family) -> bool:
    return family.kernel is kernel
