"""Profile-likelihood intervals: the values of a parameter that a likelihood-ratio test does not reject."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from propreg.inference.estimates import Maximum
from propreg.inference.ml.absorbed.surface import ProfileSurface
from propreg.inference.ml.laplace.effects import Effects, Loadings
from propreg.inference.ml.laplace.marginal import Curvature
from propreg.inference.ml.laplace.surface import MarginalSurface
from propreg.inference.ml.laplace.variances import variances
from propreg.inference.ml.optima import best_on
from propreg.inference.ml.smoothing import penalised
from propreg.inference.optimise import Box, Objective, maximise
from propreg.model.model import Model
from propreg.model.predictors import EDGE
from propreg.numerics.links import Link

# A parameter is held by a quadratic penalty this many times as curved as its profile. Unlike a change of coordinates
# that leaves the box as it is, and wherever the parameter comes to rest is exactly on the profile.
_STIFFNESS = 1e5
# Of each maximisation, as a squared distance; and of the ends, both in standard errors.
_MAXIMUM_TOLERANCE, _END_TOLERANCE = 1e-7, 1e-5
_MOST_STEPS = 60
# While the end has not been passed, a step goes at most this many times as far as all those before it.
_GROWTH = 3.0
# The likelihood is even in an sd, so a search could not leave one at 0. It starts this many units beside it.
_BESIDE_ZERO = 1e-3
# For a parameter with no standard error, the first step moves x by this many units.
_FIRST_STEP = 0.3


class _Parameter(NamedTuple):
    """What is profiled.

    Attributes
    ----------
    place
        Among the model's names.
    measure
        Its value at x and its gradient there, on the scale of `link`.
    limits
        Of that value.
    error
        Its standard error on that scale; 0 if it has none.
    """

    place: int
    measure: Callable[[np.ndarray], tuple[float, np.ndarray]]
    limits: tuple[float, float]
    error: float
    link: Link = Link("identity")


class _Point(NamedTuple):
    """The best x for one value of the parameter.

    The penalty aims at `target`, and the parameter comes to rest a little short, at `value`. `root` is the square root
    of the likelihood-ratio statistic there, and `rate` is its derivative in the value.
    """

    target: float
    value: float
    x: np.ndarray
    root: float
    rate: float


@dataclass(frozen=True)
class _Profile:
    """Of one parameter, about the maximum `x` of the objective, whose height is `highest`."""

    objective: Objective
    box: Box
    x: np.ndarray
    highest: float
    covariance: np.ndarray
    parameter: _Parameter

    @property
    def scale(self) -> float:
        """A change in the parameter of about one standard error."""
        return self.parameter.error or _FIRST_STEP * float(
            np.linalg.norm(self.parameter.measure(self.x)[1] * self.box.units)
        )

    def at(self, target: float, near: _Point) -> _Point:
        measure, stiffness = self.parameter.measure, _STIFFNESS / self.scale**2

        def held(x: np.ndarray, with_hessian: bool) -> tuple:
            (height, gradient, hessian), (value, rates) = self.objective(x, with_hessian), measure(x)
            gap = value - target
            hessian = hessian - stiffness * np.outer(rates, rates) if with_hessian else None
            return height - stiffness * gap**2 / 2, gradient - stiffness * gap * rates, hessian

        # Near the maximum the others follow by their regression on the parameter. Far from it that may lead astray.
        rates = measure(near.x)[1]
        moves = [move / (move @ rates) for move in (rates, self.covariance @ rates) if move @ rates > 0]
        starts = [np.clip(near.x + (target - near.value) * move, self.box.low, self.box.high) for move in moves]
        start = max([near.x, *starts], key=lambda x: np.nan_to_num(held(x, False)[0], nan=-np.inf))
        x = maximise(held, start, self.box, _MAXIMUM_TOLERANCE).x
        value, drop = measure(x)[0], self.highest - self.objective(x, False)[0]
        root = float(np.sqrt(2 * max(drop, 0))) if np.isfinite(drop) else np.inf
        # The penalty's pull balances the profile's slope, and root^2 / 2 is the drop. Where the profile is as high as
        # the maximum, as on another mode, the root has no slope to steer by.
        return _Point(target, value, x, root, stiffness * (target - value) / root if root > _END_TOLERANCE else 0.0)

    def end(self, side: int, critical: float) -> float:
        """Where the root reaches the critical value, below (-1) or above (1); or the limit, if it never does.

        Newton's method on the root, which is nearly a straight line, with bisection where a step leaves the bracket.
        """
        origin, limit, outside = self.parameter.measure(self.x)[0], self.parameter.limits[side > 0], None
        inside = last = _Point(origin, origin, self.x, 0.0, side / self.scale)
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
            if outside is not None and abs(outside.target - inside.target) < _END_TOLERANCE * self.scale:
                break
        # With a bracket, the profile jumps there from one mode to another.
        return limit if outside is None else inside.value


# A trial step may overflow. Its value is then not finite, and the search turns it down.
@np.errstate(all="ignore")
def profile_intervals(model: Model, maximum: Maximum, tail: float, threads: int) -> np.ndarray:
    """Of `model.names`, shaped (name, 2), with the probability `tail` beyond each end. NaN on most boundaries."""
    ends, critical = np.full((len(model.names), 2), np.nan), -float(special.ndtri(tail))
    infinite = np.zeros(len(model.names)) if maximum.infinite is None else maximum.infinite
    with ThreadPoolExecutor(threads) as pool:
        objective, box, x, effects = _marginal(model) if model.groupings else _direct(model, maximum, pool)
        at_edge = np.abs(maximum.theta[: len(x)]) == EDGE
        x = np.where(at_edge, maximum.theta[: len(x)], x)
        box = replace(box, low=np.where(at_edge, x, box.low), high=np.where(at_edge, x, box.high))
        if maximum.penalty is not None:
            # The smoothness is held. The dispersion's estimate allows for the smooths' degrees of freedom, so the
            # penalised likelihood still slopes there; the tilt takes that slope away.
            penalty = np.pad(maximum.penalty, (0, len(x) - len(maximum.penalty)))
            slope = penalised(objective, penalty)(x, False)[1]
            objective = penalised(objective, penalty, -slope * ((box.low < x) & (x < box.high)))
        # Only the coefficients are the same in x as in theta.
        fixed, covariance = model.layout.fixed, np.zeros((len(x), len(x)))
        covariance[fixed, fixed] = maximum.covariance[fixed, fixed]
        profile_of = partial(_Profile, objective, box, x, objective(x, False)[0], covariance)
        for parameter in (*_coefficients(model, maximum, box), *(_variances(effects, maximum) if effects else ())):
            # An sd cannot move if its parameter is pinned, as p is in a mixture that has reduced to the plain family.
            for side in (-1, 1) if parameter.measure(x)[1].any() else ():
                unending = infinite[parameter.place] == side * np.inf
                end = side * np.inf if unending else profile_of(parameter).end(side, critical)
                ends[parameter.place, int(side > 0)] = parameter.link.inverse(
                    side * np.inf if end == side * EDGE else end
                )
    return ends


def _direct(model: Model, maximum: Maximum, pool: ThreadPoolExecutor) -> tuple[Objective, Box, np.ndarray, None]:
    """The likelihood of a model without group effects, its box and its maximum."""
    guards = {name: default.guard for name, default in model.defaults.items()}
    low, high = np.outer([-np.inf, np.inf], np.ones(model.size)) if maximum.limits is None else maximum.limits
    box = Box(np.repeat(model.units, [each.width for each in model.predictors]), low, high)
    if model.factor is not None:
        return ProfileSurface(model, pool).objective, box, maximum.theta[model.layout.fixed], None
    return model.likelihood.objective(model.likelihood.guarded(guards), pool), box, maximum.theta, None


def _marginal(model: Model) -> tuple[Objective, Box, np.ndarray, Effects]:
    """The marginal likelihood, its box and its maximum. A fit does not keep the integral, so it is found again."""
    surface = MarginalSurface(model)
    choice = best_on(surface, model)
    optimum = surface.polished(choice.optimum, choice.box)[0]
    marginal, box, x = surface.marginal(optimum), surface.widened(choice.box), optimum.x.copy()
    marginal.curvature, diagonal = Curvature.SECANT, surface.effects.diagonal
    x[diagonal] = np.where(x[diagonal] == 0, _BESIDE_ZERO * box.units[diagonal], x[diagonal])
    return marginal, replace(box, steep=True), np.clip(x, box.low, box.high), surface.effects


def _coefficients(model: Model, maximum: Maximum, box: Box) -> Iterator[_Parameter]:
    """Each coefficient or constant that has a standard error, or that separation has left without one.

    A large factor's are left out, and with them the intercept, which is its base level's.
    """
    for predictor in model.predictors:
        first, limits = predictor.span.start, (-np.inf, np.inf)
        if predictor.constant:
            limits = max(np.asarray(box.low)[first], -EDGE), min(np.asarray(box.high)[first], EDGE)
        skipped = int(predictor.factor is not None)
        places = model.layout.places(slice(first + skipped, predictor.span.stop))
        for place, row in zip(places, predictor.basis.inverse[skipped:], strict=False):
            if maximum.regular[place] or (maximum.infinite is not None and maximum.infinite[place] != 0):
                weights = np.zeros(len(box.units))
                weights[predictor.span] = row
                error = float(np.sqrt(weights @ maximum.covariance @ weights)) * maximum.regular[place]
                yield _Parameter(place, partial(_linear, weights), limits, error, predictor.scale)


def _linear(weights: np.ndarray, x: np.ndarray) -> tuple[float, np.ndarray]:
    return float(weights @ x), weights


def _variances(effects: Effects, maximum: Maximum) -> Iterator[_Parameter]:
    """Each sd of a group effect, even if it is 0; and each correlation inside its range."""
    model = effects.model
    for grouping in model.groupings:
        for j, place in enumerate(model.layout.places(grouping.hyper)):
            entry, is_sd = grouping.hyper.start + j, j < grouping.rank
            if maximum.regular[place] or is_sd:
                error = float(np.sqrt(maximum.covariance[entry, entry]))
                limits = (0.0, np.inf) if is_sd else (-1.0, 1.0)
                yield _Parameter(place, partial(_variance, effects, entry - effects.n_fixed), limits, error)


def _variance(effects: Effects, entry: int, x: np.ndarray) -> tuple[float, np.ndarray]:
    found = variances(Loadings(effects, x))
    return float(found.values[entry]), np.pad(found.rates[entry], (effects.n_fixed, 0))
