"""The profile likelihood: a function of the other coefficients, with each level's effect at its best for them.

Given the coefficients x, the levels are independent, so all their effects b are found together by one-dimensional
Newton steps. With g their scores, d their information and B their mixed derivatives with x, the best b moves with x
along the slopes S = B / d. The profile then has the gradient g_x + S' g and the Hessian H_xx + B' S.

Every level has an effect, so the intercept is redundant. It stays where it started, and its row of the Hessian is cut
off from the rest. Its slope is -1 in every level, so nothing that the data determine depends on it.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from propreg.inference.ml.smoothing import maximise_smoothly
from propreg.inference.optimise import Box, Optimum
from propreg.model.kernels.levels import CROSS, GRADIENT, SQUARES, VALUE, add_by_level
from propreg.model.level_medians import level_medians
from propreg.model.likelihood import Evaluation
from propreg.model.model import Model

# A level is done when it is this near its optimum, as a squared distance in standard errors. One more step is then
# taken without a look. A separated level, whose optimum is infinite, gets there in some twenty steps.
_LEVEL_GAIN, _MOST_STEPS = 1e-8, 60
# A level's step is at most this many units, or its own size, and is divided by the second number when it fails.
_LONGEST_STEP, _BACKTRACK = 2.0, 4.0
# A level whose steps have been shortened to this share sits on a kink.
_STUCK = 1e-4
# Rounding may lower a level's log-likelihood by this share of its size plus 1.
_ROUNDING = 1e-13
#: A level whose effect has a standard error of this many units is not estimated at all.
HOPELESS = 300.0


class Levels(NamedTuple):
    """How the levels' effects stand to the other coefficients.

    Attributes
    ----------
    information, cross
        d and B. They are 0 for a level that is not estimated.
    """

    information: np.ndarray
    cross: np.ndarray

    @classmethod
    def of(cls, model: Model, cross: np.ndarray) -> "Levels":
        """From B, whose first column, the intercept's, is -d."""
        estimated = -cross[:, 0] * (HOPELESS * model.units[0]) ** 2 > 1
        cross = np.where(estimated[:, None], cross, 0.0)
        return cls(-cross[:, 0], cross)

    @property
    def variances(self) -> np.ndarray:
        """1 / d, or 0 for a level that is not estimated."""
        return np.divide(1.0, self.information, out=np.zeros(len(self.cross)), where=self.information > 0)

    @property
    def slopes(self) -> np.ndarray:
        slopes = self.cross * self.variances[:, None]
        slopes[:, 0] = -1.0
        return slopes

    def profiled(self, hessian: np.ndarray) -> np.ndarray:
        """The profile's Hessian, from that with the effects held fixed."""
        result = hessian + self.cross.T @ self.slopes
        result[0, :] = result[:, 0] = 0.0
        result[0, 0] = -max(self.information.sum(), np.finfo(float).tiny)
        return result


class _Solution(NamedTuple):
    """Theta with the best effects for its coefficients, the log-likelihood there, and the effects' last scores."""

    theta: np.ndarray
    value: float
    scores: np.ndarray
    levels: Levels


class ProfileSurface:
    """A `propreg.inference.ml.optima.Surface`. Its optima's x are the fixed coefficients."""

    def __init__(self, model: Model, pool: ThreadPoolExecutor) -> None:
        self._model, self._fixed, self._latent = model, model.layout.fixed, model.layout.latent
        self._address = model.likelihood.guarded({name: default.guard for name, default in model.defaults.items()})
        self._direct = model.likelihood.objective(self._address, pool)
        # The highest solution of the current search. Each trial's effects start from it, whatever came between.
        self._best: _Solution | None = None
        self._found: dict[bytes, _Solution] = {}

    def maximise(self, start: np.ndarray, box: Box, tolerance: float) -> Optimum:
        self._best = None
        optimum = maximise_smoothly(
            self._model, self.objective, start[self._fixed], box, tolerance, theta_at=lambda x: self._solve(x).theta
        )
        self._found[optimum.x.tobytes()] = self._solve(optimum.x)
        return optimum

    def theta(self, optimum: Optimum) -> np.ndarray:
        solution = self._found[optimum.x.tobytes()]
        theta = solution.theta.copy()
        theta[self._latent] += self._last_steps(solution)
        return theta

    def levels(self, optimum: Optimum) -> Levels:
        return self._found[optimum.x.tobytes()].levels

    def objective(self, x: np.ndarray, hessian: bool) -> Evaluation:
        """The profile likelihood, with each level's last step taken on its quadratic."""
        solution = self._solve(x)
        if self._best is None or solution.value > self._best.value:
            self._best = solution
        direct, steps = self._direct(solution.theta, hessian), self._last_steps(solution)
        gradient = direct.gradient + steps @ solution.levels.cross
        gradient[0] = 0.0
        profiled = None if direct.hessian is None else solution.levels.profiled(direct.hessian)
        return Evaluation(direct.value + steps @ solution.scores / 2, gradient, profiled)

    @staticmethod
    def _last_steps(solution: _Solution) -> np.ndarray:
        steps = solution.scores * solution.levels.variances
        return np.where(steps * solution.scores <= _LEVEL_GAIN, steps, 0.0)

    def _first_theta(self, x: np.ndarray) -> np.ndarray:
        theta = np.zeros(self._model.size)
        theta[self._fixed] = x
        if self._best is None:
            return level_medians(self._model, theta)
        before = self._best.theta
        theta[self._latent] = before[self._latent] + self._best.levels.slopes @ (x - before[self._fixed])
        return theta

    def _sums(self, theta: np.ndarray) -> np.ndarray:
        sums = np.zeros((self._latent.stop - self._latent.start, CROSS + self._fixed.stop))
        add_by_level(self._address, theta, self._model.likelihood.blocks, sums)
        return sums

    # A trial step may overflow. Its value is then not finite, and it is turned down.
    @np.errstate(all="ignore")
    def _solve(self, x: np.ndarray) -> _Solution:
        """Each level takes Newton's steps, and has a line search of its own."""
        theta, unit = self._first_theta(x), self._model.units[0]
        sums, effects = self._sums(theta), theta[self._latent]
        lengths = np.ones(len(effects))
        for _ in range(_MOST_STEPS):
            scores, information = sums[:, GRADIENT], -sums[:, CROSS]
            # Where a level curves upwards, its squared scores stand in for its information.
            steps = scores / np.where(information > 0, information, sums[:, SQUARES])
            moving = (steps * scores > _LEVEL_GAIN) & (lengths > _STUCK)
            if not moving.any():
                break
            longest, trial = np.maximum(_LONGEST_STEP * unit, np.abs(effects)), theta.copy()
            trial[self._latent] += np.where(moving, lengths * np.clip(steps, -longest, longest), 0.0)
            reached = self._sums(trial)
            kept = reached[:, VALUE] >= sums[:, VALUE] - _ROUNDING * (np.abs(sums[:, VALUE]) + 1)
            np.copyto(effects, trial[self._latent], where=kept)
            np.copyto(sums, reached, where=kept[:, None])
            lengths = np.where(kept, np.minimum(2 * lengths, 1.0), lengths / _BACKTRACK)
        return _Solution(theta, sums[:, VALUE].sum(), sums[:, GRADIENT], Levels.of(self._model, sums[:, CROSS:]))
