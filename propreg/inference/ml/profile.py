"""Profile-likelihood intervals: the values of a coefficient that a likelihood-ratio test does not reject."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from propreg.inference.estimates import Maximum
from propreg.inference.ml.smoothing import penalised
from propreg.inference.optimise import Box, Objective, maximise
from propreg.model.model import Model
from propreg.model.predictors import EDGE

# A coefficient is held by a quadratic penalty this many times as curved as its profile. Unlike a change of
# coordinates that leaves the box as it is, and wherever the coefficient comes to rest is exactly on the profile.
_STIFFNESS = 1e5
# Of each maximisation, as a squared distance; and of the ends, both in standard errors.
_MAXIMUM_TOLERANCE, _END_TOLERANCE = 1e-9, 1e-5
_MOST_STEPS = 60
# While the end has not been passed, a step goes at most this many times as far as all those before it.
_GROWTH = 3.0


class _Point(NamedTuple):
    """The best theta for one value of the coefficient.

    The penalty aims at `target`, and the coefficient comes to rest a little short, at `value`.
    `root` is the square root of the likelihood-ratio statistic there, and `rate` its derivative in the value.
    """

    target: float
    value: float
    theta: np.ndarray
    root: float
    rate: float


@dataclass(frozen=True)
class _Profile:
    """Of the coefficient `weights @ theta`.

    Attributes
    ----------
    highest
        The objective's maximum.
    scale, trace
        A change in the coefficient of about one standard error; and how theta follows a unit change, near the maximum.
    """

    objective: Objective
    box: Box
    highest: float
    weights: np.ndarray
    scale: float
    trace: np.ndarray

    def at(self, target: float, near: _Point) -> _Point:
        weights, stiffness = self.weights, _STIFFNESS / self.scale**2

        def held(theta: np.ndarray, with_hessian: bool) -> tuple:
            value, gradient, hessian = self.objective(theta, with_hessian)
            gap = weights @ theta - target
            hessian = hessian - stiffness * np.outer(weights, weights) if with_hessian else None
            return value - stiffness * gap**2 / 2, gradient - stiffness * gap * weights, hessian

        # Far from the maximum the trace may lead astray, so a move of the coefficient alone is tried too.
        moves = (self.trace, weights / (weights @ weights))
        starts = [np.clip(near.theta + (target - near.value) * move, self.box.low, self.box.high) for move in moves]
        start = max(starts, key=lambda theta: np.nan_to_num(held(theta, False)[0], nan=-np.inf))
        theta = maximise(held, start, self.box, _MAXIMUM_TOLERANCE).x
        value, drop = float(weights @ theta), self.highest - self.objective(theta, False)[0]
        root = float(np.sqrt(2 * max(drop, 0))) if np.isfinite(drop) else np.inf
        # The penalty's pull balances the profile's slope, and root^2 / 2 is the drop.
        return _Point(target, value, theta, root, stiffness * (target - value) / max(root, _END_TOLERANCE))

    def end(self, theta: np.ndarray, side: int, critical: float, limit: float) -> float:
        """Where the root reaches the critical value, on one side of theta; or the coefficient's limit if it never does.

        Newton's method on the root, which is nearly a straight line, with bisection where a step leaves the bracket.
        """
        origin, outside = float(self.weights @ theta), None
        inside = last = _Point(origin, origin, theta, 0.0, side / self.scale)
        for _ in range(_MOST_STEPS):
            rising = side * last.rate > 0 and np.isfinite(last.root)
            target = last.target + (critical - last.root) / last.rate if rising else side * np.inf
            if outside is None:
                reach = _GROWTH * max(abs(inside.target - origin), self.scale)
                target = side * min(side * target, side * inside.target + reach, side * limit)
            elif not side * inside.target < side * target < side * outside.target:
                target = (inside.target + outside.target) / 2
            last = self.at(target, inside)
            if abs(last.root - critical) < _END_TOLERANCE:
                return last.value
            if last.root > critical:
                outside = last
            elif target == limit:
                return limit
            else:
                inside = last
        # With a bracket, the profile jumps there from one mode to another.
        return limit if outside is None else inside.value


def profile_intervals(model: Model, maximum: Maximum, tail: float, threads: int) -> np.ndarray:
    """Of `model.names`, shaped (name, 2), with the probability `tail` beyond each end. NaN on a boundary."""
    theta, critical = maximum.theta, -float(special.ndtri(tail))
    low, high = np.outer([-np.inf, np.inf], np.ones(len(theta))) if maximum.limits is None else maximum.limits
    at_edge, units = np.abs(theta) == EDGE, np.repeat(model.units, [each.width for each in model.predictors])
    box = Box(units, np.where(at_edge, theta, low), np.where(at_edge, theta, high))
    infinite = np.zeros(len(model.names)) if maximum.infinite is None else maximum.infinite
    ends = np.full((len(model.names), 2), np.nan)
    with ThreadPoolExecutor(threads) as pool:
        guards = {name: default.guard for name, default in model.defaults.items()}
        objective = model.likelihood.objective(model.likelihood.guarded(guards), pool)
        if maximum.penalty is not None:
            # The smoothness is held. The dispersion's estimate allows for the smooths' degrees of freedom, so the
            # penalised likelihood still slopes there; the tilt takes that slope away.
            slope = penalised(objective, maximum.penalty)(theta, False)[1]
            objective = penalised(objective, maximum.penalty, -slope * ((box.low < theta) & (theta < box.high)))
        highest = objective(theta, False)[0]
        coefficients = [(each, row) for each in model.predictors for row in each.basis.inverse[: len(each.names)]]
        for j, (predictor, row) in enumerate(coefficients):
            if not maximum.regular[j] and infinite[j] == 0:
                continue
            weights = np.zeros(len(theta))
            weights[predictor.span] = row
            # An infinite coefficient has no standard error, so its steps go by the spread of its column.
            covariance = maximum.covariance @ weights if maximum.regular[j] else weights
            variance = float(weights @ covariance)
            profile = _Profile(objective, box, highest, weights, np.sqrt(variance), covariance / variance)
            first = predictor.span.start
            limits = np.clip([low[first], high[first]], -EDGE, EDGE) if predictor.constant else [-np.inf, np.inf]
            for k, (side, limit) in enumerate(zip((-1, 1), limits, strict=True)):
                end = limit if infinite[j] == side * np.inf else profile.end(theta, side, critical, limit)
                ends[j, k] = predictor.scale.inverse(
                    side * np.inf if predictor.constant and end == side * EDGE else end
                )
    return ends
