"""Penalised likelihood, with the smoothness chosen by restricted marginal likelihood (REML).

Any objective will do: a likelihood, a quasi-likelihood, or one with group effects integrated out. Two steps
alternate. Newton's method maximises the objective less the penalty. Then the objective is replaced by its quadratic
approximation there, in which the coefficients integrate out exactly, and the smooths' sds maximise that integral.
The second step does not read the rows. It leaves out how the curvature changes with the sds, as do Wood, Goude and
Shaw (2015), which also keeps it steady where a robust family's rows are not log-concave.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from propreg.inference.optimise import Box, Objective, Optimum, inverse_root, maximise
from propreg.model.model import Model
from propreg.model.penalties import Quadratic

#: `maximise`, or a search with its arguments.
Newton = Callable[[Objective, np.ndarray, Box, float], Optimum]

_MOST_ROUNDS = 60
#: The rounds end once the effective degrees of freedom of all coefficients together change by less than this.
_SETTLED_EDF = 5e-3
#: Until then the coefficients need only be this near their optimum, in squared standard errors.
_ROUGH_TOLERANCE = 1e-3
#: The effective degrees of freedom that a penalty leaves when its sd is at its floor, which stands for 0.
_LEAST_EDF = 1e-4
#: At an sd's ceiling, even the roughest coefficient has a prior sd of this many of its predictor's units.
_MOST_SD = 1e3
#: No penalty is more than this many times a coefficient's information.
_PINNING = 1e7
#: How far a log sd may fall and rise in one round, since the quadratic approximation holds only nearby.
_MOST_FALL, _MOST_RISE = 3.0, 1.5
#: A move has overshot if the next undoes more than this share of it.
_OVERSHOT = 0.25
#: In their predictor's units, the sds start at 1 for the mean and at the first of these for other parameters. A search
#: starts again at the second if it is lost, or if there are fewer rows than the third for each penalised coefficient.
_OTHER_START, _STIFF_SD, _ROWS_A_COEFFICIENT = 0.3, 0.03, 6
#: A round has failed if it ends more than this far from an optimum, in squared standard errors.
_LOST, _MOST_FAILURES = 1.0, 3
#: The step, in the link of the dispersion, over which the information's change is measured.
_DISPERSION_STEP = 0.01


def evidence(quadratic: Quadratic, roughness: np.ndarray) -> Objective:
    """The log of the marginal likelihood, up to a constant, as a function of the log sds.

    It is (z' (H + S)^-1 z - log|I + H / S|) / 2, where S is diagonal with S_j = sum_m roughness[m, j] / sd_m^2.
    In t_j = log S_j, with the mean a and covariance C of `conditional`, its gradient is (1 - C_jj - a_j^2) / 2,
    and its Hessian is C_jk^2 / 2 + a_j a_k C_jk, less (C_jj + a_j^2) / 2 on the diagonal.
    """

    def evaluate(log_sds: np.ndarray, hessian: bool) -> tuple:
        parts = roughness * np.exp(-2 * log_sds)[:, None]
        precision = parts.sum(axis=0)
        mean, covariance, log_determinant = quadratic.conditional(precision)
        value = (mean @ (quadratic.pull / np.sqrt(precision)) - log_determinant) / 2
        # dt_j / d log sd_m = -2 shares[m, j].
        shares, slopes = parts / precision, (1 - np.diag(covariance) - mean**2) / 2
        gradient = -2 * shares @ slopes
        if not hessian:
            return value, gradient, None
        curvature = covariance * (covariance / 2 + np.outer(mean, mean)) - np.eye(len(mean)) / 2
        return value, gradient, 4 * shares @ curvature @ shares.T - 2 * np.diag(gradient)

    return evaluate


@dataclass(frozen=True)
class SmoothedOptimum(Optimum):
    """An optimum whose `value` is the marginal likelihood, and whose `hessian` holds the penalty's.

    Attributes
    ----------
    precision
        For each entry of x, twice the weight of its square in the penalty.
    sds, quadratic
        The smooths' sds, and the approximation that chose them.
    edf
        The effective degrees of freedom of each entry of x.
    rate
        See `_Smoothing._information_rate`.
    settled
        Whether the sds have stopped changing.
    """

    precision: np.ndarray
    sds: np.ndarray
    quadratic: Quadratic
    edf: np.ndarray
    rate: np.ndarray
    settled: bool


def penalised(objective: Objective, precision: np.ndarray, tilt: np.ndarray | float = 0.0) -> Objective:
    """The objective, less `sum(precision * x**2) / 2` and plus `sum(tilt * x)`."""

    def evaluate(x: np.ndarray, hessian: bool) -> tuple:
        value, gradient, curvature = objective(x, hessian)
        curvature = curvature - np.diag(precision) if hessian else None
        return value + x @ (tilt - precision * x / 2), gradient + tilt - precision * x, curvature

    return evaluate


def maximise_smoothly(
    model: Model,
    objective: Objective,
    start: np.ndarray,
    box: Box,
    tolerance: float,
    newton: Newton = maximise,
    earlier: Optimum | None = None,
    theta_at: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> Optimum:
    """As `maximise`, of an objective whose x starts with theta's fixed part, but with the model's smooths penalised.

    `newton` finds the coefficients at a given smoothness. `earlier` is an optimum of nearly the same objective, whose
    smoothness the search starts from. `theta_at` completes an x, if the objective has left out a large factor.
    """
    if not model.penalty.smooths:
        return newton(objective, start, box, tolerance)
    search = _Smoothing(model, _remembering(objective), box, tolerance, newton, theta_at)
    known = earlier if isinstance(earlier, SmoothedOptimum) else None
    optimum = search.run(start, known.sds if known else search.flexible_sds(start), known)
    few_rows = model.nobs < _ROWS_A_COEFFICIENT * len(model.penalty.positions)
    if optimum.gain < _LOST and (known or not few_rows):
        return optimum
    # Flexible curves can pass near to a few rows, which makes a lesser optimum; or through them, which makes none.
    stiff = search.run(start, _STIFF_SD * search.units, None)
    return max(optimum, stiff, key=lambda each: (each.gain < _LOST, each.value))


def _remembering(objective: Objective) -> Objective:
    """The objective with its last Hessian kept, since each round starts where the one before ended."""
    last: dict[bytes, tuple] = {}

    def evaluate(x: np.ndarray, hessian: bool) -> tuple:
        if x.tobytes() in last:
            return last[x.tobytes()]
        result = objective(x, hessian)
        if hessian:
            last.clear()
            last[x.tobytes()] = result
        return result

    return evaluate


@dataclass(frozen=True)
class _Smoothing:
    """The search for the sds and the coefficients, from one start."""

    model: Model
    objective: Objective
    box: Box
    tolerance: float
    newton: Newton
    theta_at: Callable[[np.ndarray], np.ndarray]

    @cached_property
    def units(self) -> np.ndarray:
        """For each sd, a large change in its predictor."""
        return np.array([self.model.units[owner.slot] for owner in self.model.penalty.owners])

    def flexible_sds(self, x: np.ndarray) -> np.ndarray:
        """Too wiggly rather than too smooth: a robust family would discount the rows that a stiff curve misses."""
        penalty = self.model.penalty
        shown = np.sqrt(penalty.roughness @ x[penalty.positions] ** 2 / (penalty.roughness > 0).sum(axis=1))
        return np.maximum(shown, self.units * [_OTHER_START if owner.slot else 1.0 for owner in penalty.owners])

    # A search that runs away overflows. Its value is then not finite, and it is passed over.
    @np.errstate(over="ignore", invalid="ignore")
    def run(self, x: np.ndarray, sds: np.ndarray, earlier: SmoothedOptimum | None) -> Optimum:
        penalty = self.model.penalty
        edf, rate = (earlier.edf.copy(), earlier.rate) if earlier else (np.ones(len(x)), None)
        precision, tilt = np.zeros(len(x)), np.zeros(len(x)) if rate is None else self._tilt(edf, rate)
        precision[penalty.positions] = penalty.precision(sds) * self._dispersion(x, edf)
        pace, last_move, failures, settled = np.ones(len(sds)), np.zeros(len(sds)), 0, False
        for _ in range(_MOST_ROUNDS):
            optimum = self._maximise(x, precision, tilt, max(self.tolerance, _ROUGH_TOLERANCE))
            if not np.isfinite(optimum.value):
                return optimum
            x, dispersion = optimum.x, self._dispersion(optimum.x, edf)
            quadratic = self._quadratic(x, precision, dispersion)
            move = self._best_log_sds(quadratic, np.log(sds)) - np.log(sds)
            # An sd that turns back has overshot. Halving its pace each time ends any cycle.
            pace = np.where(move * last_move < -_OVERSHOT * last_move**2, pace / 2, pace)
            sds, last_move, previous = sds * np.exp(pace * move), move, edf.copy()
            prior = np.minimum(penalty.precision(sds), self._greatest_precision(quadratic))
            precision[penalty.positions], edf[penalty.positions] = prior * dispersion, quadratic.edf(prior)
            rate = self._information_rate(x) if rate is None else rate
            tilt = self._tilt(edf, rate)
            failures += optimum.gain > _LOST
            settled = bool(np.abs(edf - previous).sum() < max(self.tolerance, _SETTLED_EDF))
            if settled or failures == _MOST_FAILURES:
                break
        optimum = self._maximise(x, precision, tilt, self.tolerance)
        # Laplace's approximation: the penalised likelihood, less log|I + H / S| / 2.
        value = optimum.value - tilt @ optimum.x - dispersion * quadratic.conditional(prior)[2] / 2
        assert rate is not None
        return SmoothedOptimum(
            optimum.x, value, optimum.hessian, optimum.gain, precision, sds, quadratic, edf, rate, settled
        )

    def _tilt(self, edf: np.ndarray, rate: np.ndarray) -> np.ndarray:
        """See `_information_rate`."""
        return -(edf[self.model.predictors[0].span].sum() + self.model.layout.n_absorbed) / 2 * rate

    def _maximise(self, x: np.ndarray, precision: np.ndarray, tilt: np.ndarray, tolerance: float) -> Optimum:
        # A curve that bridges a wide gap in the data has huge coefficients, so no move within its prior is large.
        prior_sds = np.where(precision > 0, precision, np.inf) ** -0.5
        box = replace(self.box, units=np.maximum(self.box.units, prior_sds))
        return self.newton(penalised(self.objective, precision, tilt), x, box, tolerance)

    def _dispersion(self, x: np.ndarray, edf: np.ndarray) -> float:
        """How many times the variance of the mean's score exceeds its information: 1, for a true likelihood."""
        model = self.model
        if model.family.density and not model.frame.sampling:
            return 1.0
        theta = self.theta_at(x)
        score, curvature = (model.likelihood.each_row(theta, what)[0] for what in ("score", "curvature"))
        residual_share = max(1 - (edf.sum() + model.layout.n_absorbed) / model.total_weight, 0.1)
        variance = (model.row_weights**2 if model.frame.sampling else model.row_weights) @ score**2
        return max(float(variance / abs(model.row_weights @ curvature) / residual_share), 1e-12)

    def _quadratic(self, x: np.ndarray, precision: np.ndarray, dispersion: float) -> Quadratic:
        """The approximation at x, which maximises the objective under these precisions."""
        _, gradient, hessian = self.objective(x, True)
        positions, inside = self.model.penalty.positions, (self.box.low < x) & (x < self.box.high)
        integrated = np.zeros(len(x), dtype=bool)
        for smooth in self.model.penalty.smooths:
            integrated[smooth.predictor.span] = True
        others = np.flatnonzero(integrated & inside & (precision == 0))
        information, gradient = -hessian[np.ix_(positions, positions)], gradient[positions]
        if others.size:
            explained = hessian[np.ix_(positions, others)] @ inverse_root(-hessian[np.ix_(others, others)])
            information -= explained @ explained.T
        # A coefficient that the box pins has nothing to learn.
        information *= np.outer(inside[positions], inside[positions])
        if lapack.dpotrf(information)[1]:
            # Where the rows curve the wrong way they are taken to say nothing, and so must not pull either.
            values, vectors = np.linalg.eigh(information)
            informed = values > 1e-12 * np.abs(values).max()
            values, vectors = values[informed], vectors[:, informed]
            information, gradient = (vectors * values) @ vectors.T, vectors @ (gradient @ vectors)
        return Quadratic(information / dispersion, (gradient + information @ x[positions]) / dispersion)

    def _greatest_precision(self, quadratic: Quadratic) -> np.ndarray:
        """A penalty that pins each coefficient, and still leaves digits for the rest of the Hessian."""
        model = self.model
        units = np.concatenate([np.full(len(each.penalised), model.units[each.slot]) for each in model.penalty.smooths])
        return _PINNING * np.maximum(quadratic.information.diagonal(), model.total_weight / units**2)

    def _best_log_sds(self, quadratic: Quadratic, log_sds: np.ndarray) -> np.ndarray:
        roughness = self.model.penalty.roughness
        ceiling = np.log(_MOST_SD * self.units * np.sqrt(roughness.max(axis=1)))
        floor = np.log(quadratic.visible_sds(roughness, self.units) * np.sqrt(_LEAST_EDF))
        nearby = np.clip([log_sds - _MOST_FALL, log_sds + _MOST_RISE], floor, ceiling)
        return maximise(evidence(quadratic, roughness), log_sds, Box(np.ones(len(log_sds)), *nearby), 1e-6).x

    def _information_rate(self, x: np.ndarray) -> np.ndarray:
        """The gradient in x of the log of the mean's information, along the average of the family's second parameter.

        REML integrates out the mean's coefficients, which adds -log|H + S| / 2 to what the dispersion maximises. As
        H scales with the dispersion, that term's gradient is this rate times -edf / 2. For a normal response it
        turns the divisor n of the variance into n - edf.
        """
        mean, *others = self.model.predictors
        direction = np.zeros(len(x))
        if not others or not mean.width:
            return direction
        direction[others[0].span] = others[0].basis.level
        here, there = (
            -self.objective(x + step * direction, True)[2].diagonal()[mean.span].sum() for step in (0, _DISPERSION_STEP)
        )
        # No family's information changes faster than a normal's does with its log sd.
        return direction * (np.clip(np.log(there / here) / _DISPERSION_STEP, -2, 2) if min(here, there) > 0 else 0.0)
