"""The variational form of Laplace's approximation, for rows or group effects whose density is not log-concave.

There the curvature at a mode can be near 0, which sends Laplace's value to infinity, and the mode can jump. This
takes instead the normal law q that maximises E_q[log of the joint density] + the entropy of q. That is a lower bound
on the marginal log-likelihood, and it is exact where Laplace's is. At the maximum the precision of q is again
A' W A + P, with each curvature averaged over q (Opper and Archambeau 2009), so the same sparse system serves. And q
is then stationary, so the gradient in x holds q fixed.
"""

import functools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from propreg.inference.ml.laplace import stacks
from propreg.inference.ml.laplace.approximation import Approximation, Effort, Expansion, Narrowing, NormalIntegral
from propreg.inference.ml.laplace.cholesky import Cholesky
from propreg.inference.ml.laplace.effects import Effects, Loadings
from propreg.inference.ml.laplace.rows import ShiftedRows
from propreg.model.group_laws import GroupLaw

# Gauss-Hermite points along each axis, for a mean over one, two and more dimensions.
_POINTS = (7, 4, 3)
# A row's predictors are spread by at least this many units, so that their curvature is defined at an sd of 0.
_LEAST_SPREAD = 1e-5
_MOST_STEPS, _MOST_HALVINGS = 100, 10
# A level with under this share of the greatest slope is not blamed for a failed step.
_BYSTANDER = 1e-2
# The core's curvature is this quantile of the rows'. A level is wide if its variance is this many times the core's.
_CORE_QUANTILE, _WIDE = 0.75, 2.0
# A step is idle if it gains under this share of what it promised, and the search ends after so many in a row.
_IDLE, _MOST_IDLE = 1e-2, 3
# If it then still promises more than this, it has met a kink and not rounding error.
_KINK_GAIN = 1e-7
# The search may end once it promises under these shares of how far it is above its rival's value, or below it.
_SHARE_OF_LEAD, _SHARE_OF_LAG = 0.01, 0.1
# A few levels can take a hundred steps after all the others have arrived. An impatient search ends when this many
# steps have not halved its promise, or this many halvings have not found a rise.
_FEW_STEPS, _FEW_HALVINGS = 3, 4
# How many earlier steps Anderson's acceleration mixes.
_MEMORY = 12
# Rounding may lower a sum of log-densities by this share of its size.
_ROUNDING = 1e-14


class _Normal(NamedTuple):
    """A law q: its mean, and the W and P of its precision."""

    u: np.ndarray
    weights: np.ndarray
    priors: list[np.ndarray]

    def flat(self) -> np.ndarray:
        return np.concatenate([self.u, self.weights.ravel(), *(each.ravel() for each in self.priors)])

    def like(self, flat: np.ndarray) -> "_Normal":
        """The inverse of `flat`."""
        parts, start = [], 0
        for each in (self.u, self.weights, *self.priors):
            parts.append(flat[start : start + each.size].reshape(each.shape))
            start += each.size
        return _Normal(parts[0], parts[1], parts[2:])


class _Point(NamedTuple):
    """The bound at a law, with the derivatives averaged over that law. See `Loadings` for the covariances."""

    law: _Normal
    value: float
    expansion: Expansion
    precision: Cholesky
    scores: np.ndarray
    curvatures: np.ndarray
    with_predictors: np.ndarray
    among_predictors: np.ndarray
    within_levels: list[np.ndarray]


class _Slope(NamedTuple):
    """The bound's gradient in the mean; and for each factor, by what share its levels' precisions should change."""

    means: np.ndarray
    changes: list[np.ndarray]


class Variational(Approximation):
    name, step = "variational Laplace", 2e-2

    def __init__(self, effects: Effects, rows: ShiftedRows) -> None:
        super().__init__(effects, rows)
        self._nodes, weights = _rule(len(effects.slots))
        self._coefficients = weights[:, None] * np.column_stack([np.ones(len(weights)), self._nodes])
        self._floor = np.diag((_LEAST_SPREAD * np.array(effects.model.units)[effects.slots]) ** 2)[:, :, None]

    def _at(
        self, loadings: Loadings, law: _Normal, narrowing: Narrowing, precision: Cholesky | None = None
    ) -> _Point | None:
        effects = self.effects
        precision = precision or effects.precision(loadings.values, law.weights, law.priors)
        if precision is None:
            return None
        inverse = precision.inverse()
        crossed = loadings.with_predictors(effects.row_covariances(inverse))
        variances, blocks = loadings.among_predictors(crossed), effects.level_covariances(inverse)
        roots = stacks.cholesky(variances + self._floor)
        sums = self.rows.over_nodes(loadings.theta(law.u), roots, self._nodes, self._coefficients)
        # For a standard normal z, E[score z'] = E[d score / d eta] R, which is the gradient in the root R.
        scores, by_root = sums[0, 1:], sums[1:, 1:].swapaxes(0, 1)
        curvatures = -stacks.product(by_root, stacks.inverse_lower(roots))
        weights = -2 * stacks.covariance_gradient(roots, by_root[effects.slots])

        value = sums[0, 0].sum() + 0.5 * (effects.size * math.log(2 * math.pi * math.e) - precision.log_determinant)
        if isinstance(narrowing.weights, np.ndarray):
            value += narrowing.refund - 0.5 * stacks.trace_of_product(variances, narrowing.weights).sum()
            weights += narrowing.weights
            curvatures[effects.slots] += narrowing.weights
        pull, priors = np.empty(effects.size), [np.zeros_like(block) for block in blocks]
        for factor, block, prior in zip(effects.factors, blocks, priors, strict=True):
            for member in factor.members:
                own = factor.within(member)
                mean = _mean_log_density(member.grouping.law, factor.by_level(law.u)[own], block[own, own])
                value += mean.value
                factor.by_level(pull)[own], prior[own, own] = mean.pull, mean.precision
        if not np.isfinite(value + weights.sum()):
            return None
        expansion = Expansion(loadings, law.u, scores[effects.slots], weights, pull, priors, narrowing)
        return _Point(law, value, expansion, precision, scores, curvatures, crossed, variances, blocks)

    def _slope(self, point: _Point) -> _Slope:
        effects, law, averaged = self.effects, point.law, point.expansion
        means, finest = averaged.loadings.pull_back(averaged.scores) + averaged.pull, effects.factors[0]
        changes = [
            stacks.trace_of_product(block, new - old)
            for block, old, new in zip(point.within_levels, law.priors, averaged.priors, strict=True)
        ]
        by_row = stacks.trace_of_product(point.among_predictors, averaged.weights - law.weights)
        changes[0] += np.bincount(finest.index, by_row)
        return _Slope(means, changes)

    def _target(self, point: _Point, slope: _Slope) -> tuple[_Normal, float]:
        """The law that the averaged derivatives call for, and about twice what the bound would gain there.

        That is a step of natural gradient ascent. Where it would lower a level's precision by the share d, it is
        shortened by 1 + d, which keeps the precision positive.
        """
        effects, law, averaged = self.effects, point.law, point.expansion
        lengths = [1 / (1 - np.minimum(change, 0)) for change in slope.changes]
        weights = law.weights + (averaged.weights - law.weights) * lengths[0].take(effects.factors[0].index)
        priors = [old + (new - old) * own for old, new, own in zip(law.priors, averaged.priors, lengths, strict=True)]
        step = (effects.precision(averaged.loadings.values, weights, priors) or point.precision).solve(slope.means)
        gain = slope.means @ step + 0.5 * sum(change @ change for change in slope.changes)
        return _Normal(law.u + step, weights, priors), gain

    def integrate(self, x: np.ndarray, near: Expansion, effort: Effort) -> NormalIntegral | None:
        loadings = Loadings(self.effects, x)
        start = near.mode_at(loadings) or (near := near.concave()).mode_at(loadings)
        point = start and self._at(loadings, _Normal(start[0], near.weights, near.priors), near.narrowing, start[1])
        if not point:
            return None
        mixer, highest, idle, stalled = _Anderson(_metric(point)), point.value, 0, False
        gains: list[float] = []
        for _ in range(_MOST_STEPS):
            slope = self._slope(point)
            target, gain = self._target(point, slope)
            gains.append(gain)
            if gain < _tolerance(effort, highest):
                break
            if stalled := not effort.patient and _is_slow(gains):
                break
            reached = self._ascend(point, slope, target, mixer, _MOST_HALVINGS if effort.patient else _FEW_HALVINGS)
            idle = idle + 1 if reached and 0 <= reached.value - point.value < _IDLE * gain else 0
            if reached is None or idle == _MOST_IDLE:
                stalled = True
                break
            point, highest = reached, max(highest, reached.value)
        # An impatient search also stalls on smooth ground. So that counts only in a family that is known for kinks,
        # which come from keeping a component with a mean of its own within the bounds.
        kinked = stalled and gain > _KINK_GAIN and (effort.patient or self.effects.model.family.outliers_move_mean)
        # A narrowing lowers the bound at a stroke. That is given back, or the search in x would meet a cliff.
        narrowing = point.expansion.narrowing
        narrowing = narrowing._replace(refund=narrowing.refund + highest - point.value)
        point = point._replace(value=highest, expansion=replace(point.expansion, narrowing=narrowing))
        return replace(self._integral(point), kinked=kinked)

    def _ascend(
        self, point: _Point, slope: _Slope, target: _Normal, mixer: "_Anderson", most_halvings: int
    ) -> _Point | None:
        """The next law on the way to the target, if there is one.

        It is the first of these that does not lower the bound: the accelerated step, the plain one, and its halves.
        But if the plain step fails through levels on rough ground, those are narrowed instead.
        """
        loadings, narrowing = point.expansion.loadings, point.expansion.narrowing
        here, there = point.law.flat(), target.flat()
        enough = point.value - _ROUNDING * (abs(point.value) + self.effects.model.total_weight)
        if (mixed := mixer.mix(here, there)) is not None:
            if (reached := self._at(loadings, target.like(mixed), narrowing)) and reached.value >= enough:
                return reached
            mixer.forget(keep=1)
        for halvings in range(most_halvings):
            reached = self._at(loadings, target.like(here + (there - here) / 2**halvings), narrowing)
            if reached and reached.value >= enough:
                return reached
            if reached and halvings and (narrowed := self._narrowed(point, slope, self._slope(reached))):
                mixer.forget(keep=0)
                return narrowed
        return None

    def _narrowed(self, point: _Point, before: _Slope, after: _Slope) -> _Point | None:
        """The point with those of the finest levels narrowed that are on rough ground, if there are any.

        A level whose rows are all taken for outliers has a wide law. The family's core is then a spike between its
        nodes, and its slope turns and grows over the shortest step. A penalty on its rows' variances makes it about as
        narrow as the core, from where it climbs smoothly to one of its rows.
        """
        finest, narrowing = self.effects.factors[0], point.expansion.narrowing
        old, new = (finest.by_level(each.means) for each in (before, after))
        direction, change = stacks.times(point.within_levels[0], old), before.changes[0]
        rises = (direction * old).sum(axis=0) + 0.5 * change * change
        turned = (direction * new).sum(axis=0) + 0.5 * change * after.changes[0] < -rises
        core = np.maximum(np.quantile(point.law.weights, _CORE_QUANTILE, axis=2), 0)[:, :, None]
        core, counts = core * stacks.identity(len(core)), np.bincount(finest.index)
        widths = np.bincount(finest.index, stacks.trace_of_product(point.among_predictors, core)) / counts
        rough = turned & (rises > _BYSTANDER * rises.max()) & (widths > _WIDE)
        if not rough.any():
            return None
        added = core * (rough / (_WIDE * counts)).take(finest.index)
        law = point.law._replace(weights=point.law.weights + added)
        return self._at(point.expansion.loadings, law, narrowing._replace(weights=narrowing.weights + added))

    def _integral(self, point: _Point) -> NormalIntegral:
        effects, averaged = self.effects, point.expansion
        by_loading = averaged.scores[effects.owner] * averaged.u.take(effects.touched)
        by_loading -= np.einsum("kbi,bki->ki", averaged.weights[effects.owner], point.with_predictors)
        gradient = averaged.loadings.gradient(point.scores, by_loading)
        # With q's own mode and precision, a search at the same x goes on from q itself, and so cannot end lower.
        pull = -averaged.loadings.pull_back(averaged.scores)
        expansion = replace(averaged, weights=point.law.weights, priors=point.law.priors, pull=pull)
        return NormalIntegral(point.value, gradient, expansion, point.precision, point.scores, point.curvatures)

    def raised_scores(self, integral: NormalIntegral, slot: int, rise: float) -> np.ndarray:
        loadings, covariances = integral.expansion.loadings, self.effects.row_covariances(integral.precision.inverse())
        roots = stacks.cholesky(loadings.among_predictors(loadings.with_predictors(covariances)) + self._floor)
        theta, weights = loadings.theta(integral.expansion.u), self._coefficients[:, :1]
        return self.rows.over_nodes(theta, roots, self._nodes, weights, raised=(slot, rise))[0, 1:]


def _tolerance(effort: Effort, value: float) -> float:
    lead = 0.0 if effort.rival is None else value - effort.rival
    return max(effort.tolerance, _SHARE_OF_LEAD * lead, -_SHARE_OF_LAG * lead)


def _is_slow(gains: list[float]) -> bool:
    return len(gains) > _FEW_STEPS and min(gains[-_FEW_STEPS:]) > min(gains[:-_FEW_STEPS]) / 2


def _metric(point: _Point) -> np.ndarray:
    """For each entry of a flat law, about how much a unit change alters the law."""

    def squared_sds(covariances: np.ndarray) -> np.ndarray:
        sds = np.sqrt(np.abs(covariances.diagonal().T))
        return (sds[:, None] * sds).ravel()

    means = [np.abs(block.diagonal()).ravel() ** -0.5 for block in point.within_levels]
    return np.concatenate([*means, *map(squared_sds, [point.among_predictors, *point.within_levels])])


class _Anderson:
    """Acceleration of a fixed-point iteration: the mix of its last few steps whose residual is least."""

    def __init__(self, metric: np.ndarray) -> None:
        self._metric = metric
        self._targets: list[np.ndarray] = []
        self._residuals: list[np.ndarray] = []

    def forget(self, keep: int) -> None:
        del self._targets[: len(self._targets) - keep], self._residuals[: len(self._residuals) - keep]

    def mix(self, here: np.ndarray, target: np.ndarray) -> np.ndarray | None:
        """Note a step, and give the next point if there is an earlier step to mix it with."""
        self._targets = [*self._targets[-_MEMORY:], target]
        self._residuals = [*self._residuals[-_MEMORY:], (target - here) * self._metric]
        if len(self._targets) == 1:
            return None
        last = self._residuals[-1]
        changes = np.array(self._residuals[:-1]) - last
        shares = np.linalg.lstsq(changes @ changes.T, -(changes @ last), rcond=1e-10)[0]
        return target + shares @ (np.array(self._targets[:-1]) - target)


def _rule(rank: int) -> tuple[np.ndarray, np.ndarray]:
    return stacks.hermite_rule(rank, _POINTS[min(rank, len(_POINTS)) - 1])


class _Mean(NamedTuple):
    """A mean log-density, summed over the levels; its gradient in their means; and -2 times that in covariances."""

    value: float
    pull: np.ndarray
    precision: np.ndarray


def _mean_log_density(law: GroupLaw, means: np.ndarray, covariances: np.ndarray) -> _Mean:
    """Of a term's standard effects, when each level's are normal with these moments.

    No normal law equals Student's, so the bound falls short by a known amount for a level that the data say nothing
    of, and by nothing for one that they fix. Left alone, that would count against every small variance. So it is
    added back, in a share that goes smoothly from 1 to 0 as the level's variance v falls from the v0 of the former.
    """
    rank = len(means)
    if law.normal:
        squares = (means * means).sum(axis=0) + covariances.trace()
        return _Mean(law.log_density(squares, rank).sum(), -means, stacks.identity(rank))
    nodes, weights = _rule(rank)
    roots = stacks.cholesky(covariances)
    points = means[:, None] + nodes @ roots
    squares = (points * points).sum(axis=0)
    pulls = points * (law.weight(squares, rank) * -weights[:, None])
    precision = -2 * stacks.covariance_gradient(roots, nodes.T @ pulls)

    shortfall, widest = _shortfall(law, rank)
    ratio = covariances.trace() / (rank * widest)
    added = shortfall * ratio**2 * np.exp(2 * (1 - ratio))
    precision -= stacks.identity(rank) * (4 * added * (1 / ratio - 1) / (rank * widest))
    return _Mean((weights @ law.log_density(squares, rank) + added).sum(), pulls.sum(axis=1), precision)


@functools.cache
def _shortfall(law: GroupLaw, rank: int) -> tuple[float, float]:
    """The least divergence of a normal law from this one, and that normal law's variance."""
    nodes, weights = _rule(rank)
    squares, variance = (nodes * nodes).sum(axis=1), 1.0
    for _ in range(_MOST_STEPS):
        variance = rank / (weights @ (squares * law.weight(variance * squares, rank)))
    entropy = 0.5 * rank * math.log(2 * math.pi * math.e * variance)
    return -float(weights @ law.log_density(variance * squares, rank) + entropy), variance
