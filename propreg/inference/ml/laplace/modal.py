"""Laplace's approximation, for normal group effects: the normal law at their conditional mode.

With h(u) = sum of the rows' log-likelihoods - u'u / 2 and H = A' W A + I, the marginal log-likelihood is
h - log det(H) / 2 at the mode. It is what glmmTMB and lme4 maximise.
"""

import itertools
from typing import NamedTuple

import numpy as np

from propreg.inference.ml.laplace import stacks
from propreg.inference.ml.laplace.approximation import Approximation, Effort, Expansion, NormalIntegral
from propreg.inference.ml.laplace.cholesky import Cholesky
from propreg.inference.ml.laplace.effects import Effects, Loadings
from propreg.inference.ml.laplace.rows import ShiftedRows

# The step of the central differences of the scores, in units. The first then keeps 7 digits, and the second 8.
_DIFFERENCE = 5e-4
_MOST_STEPS, _MOST_HALVINGS = 100, 30
# Rounding may lower a sum of log-densities by this share of its size.
_ROUNDING = 1e-12


class _Point(NamedTuple):
    """At u: h, each slot's score, and that score's first and second derivatives in the predictors with effects."""

    u: np.ndarray
    value: float
    scores: np.ndarray
    curvatures: np.ndarray
    seconds: np.ndarray


class Laplace(Approximation):
    name, step = "Laplace", 1e-3

    def __init__(self, effects: Effects, rows: ShiftedRows) -> None:
        super().__init__(effects, rows)
        self._pairs = list(itertools.combinations_with_replacement(range(len(effects.slots)), 2))
        steps = _DIFFERENCE * np.array(effects.model.units)[effects.slots]
        self._scales = np.diag(steps)[:, :, None]
        self._nodes, self._coefficients = _differences(steps, self._pairs)
        self._priors = [stacks.identity(factor.rank) for factor in effects.factors]

    def _at(self, loadings: Loadings, u: np.ndarray) -> _Point:
        sums = self.rows.over_nodes(loadings.theta(u), self._scales, self._nodes, self._coefficients, differences=True)
        first = 1 + len(self._scales)
        value = sums[0, 0].sum() - 0.5 * u @ u
        return _Point(u, value, sums[0, 1:], sums[1:first, 1:].swapaxes(0, 1), sums[first:, 1:])

    def _expansion(self, loadings: Loadings, point: _Point) -> Expansion:
        slots = self.effects.slots
        return Expansion(loadings, point.u, point.scores[slots], point.curvatures[slots], -point.u, self._priors)

    def integrate(self, x: np.ndarray, near: Expansion, effort: Effort) -> NormalIntegral | None:
        effects, loadings = self.effects, Loadings(self.effects, x)
        start = near.mode_at(loadings) or near.concave().mode_at(loadings)
        if start is None:
            return None
        point = self._at(loadings, start[0])
        for _ in range(_MOST_STEPS):
            expansion = self._expansion(loadings, point)
            exact = effects.precision(loadings.values, expansion.weights, self._priors)
            precision = exact or effects.precision(loadings.values, expansion.concave().weights, self._priors)
            if precision is None or not np.isfinite(point.value):
                return None
            slope = loadings.pull_back(expansion.scores) - point.u
            step = precision.solve(slope)
            if slope @ step < effort.tolerance:
                return self._integral(point, expansion, exact, slope, step) if exact else None
            for halvings in range(_MOST_HALVINGS):
                reached = self._at(loadings, point.u + step / 2**halvings)
                if reached.value >= point.value - _ROUNDING * (abs(point.value) + effects.model.total_weight):
                    break
            point = reached
        return None

    def _integral(
        self, point: _Point, expansion: Expansion, precision: Cholesky, slope: np.ndarray, step: np.ndarray
    ) -> NormalIntegral:
        """The value and the gradient, to first order in the Newton step that is left.

        With S a row's covariance of its predictors, -log det(H) / 2 has the derivative t = -tr(S dW / d eta) / 2 in
        each linear predictor. The mode moves with x, which adds the derivative of A' scores along v = H^-1 A' t.
        """
        effects, loadings = self.effects, expansion.loadings
        crossed = loadings.with_predictors(effects.row_covariances(precision.inverse()))
        variances = loadings.among_predictors(crossed)
        tilts = sum(
            second * (variances[a, b] * (0.5 if a == b else 1.0))
            for second, (a, b) in zip(point.seconds, self._pairs, strict=True)
        )
        tilt = loadings.pull_back(np.asarray(tilts)[effects.slots])
        value = point.value - 0.5 * precision.log_determinant + (0.5 * slope + tilt) @ step
        v = precision.solve(tilt) + step
        scores = point.scores + tilts - stacks.times(point.curvatures, loadings.times(v))
        by_loading = scores[effects.slots[effects.owner]] * point.u.take(effects.touched)
        by_loading += expansion.scores[effects.owner] * v.take(effects.touched)
        by_loading -= np.einsum("kbi,bki->ki", expansion.weights[effects.owner], crossed)
        gradient = loadings.gradient(scores, by_loading)
        return NormalIntegral(value, gradient, expansion, precision, point.scores, point.curvatures)

    def raised_scores(self, integral: NormalIntegral, slot: int, rise: float) -> np.ndarray:
        theta = integral.theta
        return self.rows.over_nodes(theta, self._scales, self._nodes[:1], np.ones((1, 1)), raised=(slot, rise))[0, 1:]


def _differences(steps: np.ndarray, pairs: list[tuple[int, int]]) -> tuple[np.ndarray, np.ndarray]:
    """Nodes, and the coefficients that give a function's value, minus its first derivatives, and its second ones.

    The nodes are 0 and a step each way along e_a and e_a + e_b. The second difference along the latter holds those
    along e_a and e_b, and twice the mixed one.
    """
    rank = len(steps)
    nodes, coefficients = np.zeros((1 + 2 * len(pairs), rank)), np.zeros((1 + 2 * len(pairs), 1 + rank + len(pairs)))
    coefficients[0, 0] = 1.0
    seconds = np.zeros((len(nodes), len(pairs)))
    for j, (a, b) in enumerate(pairs):
        nodes[2 * j + 1, [a, b]], nodes[2 * j + 2, [a, b]] = 1.0, -1.0
        seconds[[0, 2 * j + 1, 2 * j + 2], j] = -2.0, 1.0, 1.0
    for j, (a, b) in enumerate(pairs):
        second = seconds[:, j]
        if a == b:
            coefficients[[2 * j + 1, 2 * j + 2], 1 + a] = -0.5 / steps[a], 0.5 / steps[a]
        else:
            second = (second - seconds[:, pairs.index((a, a))] - seconds[:, pairs.index((b, b))]) / 2
        coefficients[:, 1 + rank + j] = second / (steps[a] * steps[b])
    return nodes, coefficients
