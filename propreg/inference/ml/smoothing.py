"""Penalised likelihood, with the smoothness chosen by restricted marginal likelihood (REML).

Any objective will do: a likelihood, a quasi-likelihood, or one with group effects integrated out. Two steps
alternate. Newton's method maximises the objective less the penalty. Then the objective is replaced by its quadratic
approximation there, in which the coefficients integrate out exactly, and the smooths' sds maximise that integral.
The second step does not read the rows. It leaves out how the curvature changes with the sds, as do Wood, Goude and
Shaw (2015), which also keeps it steady where a robust family's rows are not log-concave.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from propreg.inference.optimise import Box, Objective, Optimum, inverse_root, maximise
from propreg.model.model import Model
from propreg.model.penalties import Quadratic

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
#: How far a log sd may move in one round, since the quadratic approximation holds only nearby.
_MOST_MOVE = 3.0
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
    objective_value
        The objective at `x`, without the penalty.
    precision
        For each entry of x, twice the weight of its square in the penalty.
    dispersion
        What a quasi-likelihood was divided by to weigh it against the penalty; 1 for a likelihood.
    settled
        Whether the sds have stopped changing.
    """

    objective_value: float
    precision: np.ndarray
    sds: np.ndarray
    dispersion: float
    quadratic: Quadratic
    edf: np.ndarray
    settled: bool


def penalised(objective: Objective, precision: np.ndarray, tilt: np.ndarray | float = 0.0) -> Objective:
    """The objective, less `sum(precision * x**2) / 2` and plus `sum(tilt * x)`."""

    def evaluate(x: np.ndarray, hessian: bool) -> tuple:
        value, gradient, curvature = objective(x, hessian)
        curvature = curvature - np.diag(precision) if hessian else None
        return value + x @ (tilt - precision * x / 2), gradient + tilt - precision * x, curvature

    return evaluate


def maximise_smoothly(
    model: Model, objective: Objective, start: np.ndarray, box: Box, tolerance: float, most_steps: int = 200
) -> Optimum:
    """As `maximise`, of an objective whose x starts with theta's fixed part, but with the model's smooths penalised."""
    if not model.penalty.smooths:
        return maximise(objective, start, box, tolerance, most_steps)
    return _Smoothing(model, _remembering(objective), box, most_steps).run(start, tolerance)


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
    most_steps: int

    @cached_property
    def units(self) -> np.ndarray:
        """For each sd, a large change in its predictor."""
        return np.array([self.model.units[owner.slot] for owner in self.model.penalty.owners])

    def run(self, x: np.ndarray, tolerance: float) -> Optimum:
        penalty = self.model.penalty
        roughness, positions = penalty.roughness, penalty.positions
        # Start too wiggly rather than too smooth: a robust family would discount the rows that a stiff curve misses.
        log_sds = np.log(np.maximum(np.sqrt(roughness @ x[positions] ** 2 / (roughness > 0).sum(axis=1)), self.units))
        precision, edf, tilt = np.zeros(len(x)), np.ones(len(x)), np.zeros(len(x))
        precision[positions] = penalty.precision(np.exp(log_sds)) * self._dispersion(x, edf)
        rate, pace, last_move, settled = None, np.ones(len(log_sds)), np.zeros(len(log_sds)), False
        rough = max(tolerance, _ROUGH_TOLERANCE)
        for _ in range(_MOST_ROUNDS):
            optimum = maximise(penalised(self.objective, precision, tilt), x, self.box, rough, self.most_steps)
            if not np.isfinite(optimum.value):
                return optimum
            x, dispersion = optimum.x, self._dispersion(optimum.x, edf)
            quadratic = self._quadratic(x, precision, dispersion)
            move = self._best_log_sds(quadratic, log_sds) - log_sds
            # An sd that turns back has overshot. Halving its pace each time ends any cycle.
            pace = np.where(move * last_move < -0.25 * last_move**2, pace / 2, pace)
            log_sds, last_move = log_sds + pace * move, move
            prior = np.minimum(penalty.precision(np.exp(log_sds)), self._greatest_precision(quadratic))
            precision[positions], previous = prior * dispersion, edf.copy()
            edf[positions] = quadratic.edf(prior)
            rate = self._information_rate(x) if rate is None else rate
            tilt = -edf[self.model.predictors[0].span].sum() / 2 * rate
            if settled := np.abs(edf - previous).sum() < max(tolerance, _SETTLED_EDF):
                break
        optimum = maximise(penalised(self.objective, precision, tilt), x, self.box, tolerance, self.most_steps)
        x = optimum.x
        less_penalty = optimum.value - tilt @ x
        return SmoothedOptimum(
            x=x,
            value=less_penalty - dispersion * quadratic.conditional(prior)[2] / 2,
            hessian=optimum.hessian,
            gain=optimum.gain,
            objective_value=less_penalty + precision @ x**2 / 2,
            precision=precision,
            sds=np.exp(log_sds),
            dispersion=dispersion,
            quadratic=quadratic,
            edf=edf,
            settled=bool(settled),
        )

    def _dispersion(self, x: np.ndarray, edf: np.ndarray) -> float:
        """How many times the variance of a quasi-likelihood's score exceeds its information."""
        model = self.model
        if model.family.density:
            return 1.0
        score, curvature = (model.likelihood.each_row(x, what)[0] for what in ("score", "curvature"))
        residual_share = max(1 - edf.sum() / model.total_weight, 0.1)
        return max(float(model.copies @ score**2 / abs(model.copies @ curvature) / residual_share), 1e-12)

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
        nearby = np.clip([log_sds - _MOST_MOVE, log_sds + _MOST_MOVE], floor, ceiling)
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
