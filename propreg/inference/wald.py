"""Theta as a maximum of the likelihood, with the normal approximation around it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from propreg.inference.estimates import Maximum
from propreg.inference.theta import ThetaEstimate, draw_count
from propreg.inference.uncertain import Linearised, t_quantile, two_sided_pvalue
from propreg.model.model import Model
from propreg.model.predictors import Designs, Predictor
from propreg.model.terms import RowIndex
from propreg.numerics.frozen import frozen
from propreg.numerics.matrices import block_diagonal

NORMAL_DRAWS = 4000
# The delta method's step, in standard errors. Its error goes as the square of this, and rounding as the inverse.
STEP = 1e-3
# The variance along a direction that separation leaves undetermined. What depends on it gets a huge error and a
# p-value of 1, as in R's glm, while a mean that has reached its bound no longer moves and spoils nothing.
_UNDETERMINED_VARIANCE = 1e8
# Draws and probes each hold at most this many numbers (160 MB), but are never fewer than the second number.
_MOST_NUMBERS, _FEWEST = 20_000_000, 100
# The delta method follows the effects in at most this many directions, which leaves an error of 3% where it has one.
_MOST_DIRECTIONS = 512


class OnLinkScale(NamedTuple):
    """A model's reported parameters where they are nearest to normal. The arrays may have a first axis for fits.

    Attributes
    ----------
    limits
        The lower and the upper limits of theta along a first axis of their own, or None.
    """

    model: Model
    values: np.ndarray
    errors: np.ndarray
    limits: np.ndarray | None

    @property
    def rates(self) -> np.ndarray:
        """The derivative of `params` in each."""
        rates = np.ones(self.values.shape)
        for constant, place in self._constants():
            rates[..., place] = constant.link.rate(self.values[..., place])
        return rates

    @property
    def se(self) -> np.ndarray:
        return self.errors * self.rates

    def interval(self, df: float, tail: float) -> np.ndarray:
        """Wald's, taken to the natural scale. The two ends lie along a last axis."""
        ends = self.values[..., None] + self.errors[..., None] * (t_quantile(df, tail) * np.array([1, -1]))
        for constant, place in self._constants():
            ends[..., place, :] = constant.link.inverse(_within(self.limits, constant, ends[..., place, :]))
        return ends

    def _constants(self) -> list[tuple[Predictor, int]]:
        return [(each, self.model.layout.places(each.span).item()) for each in self.model.predictors if each.constant]


def _within(limits: np.ndarray | None, constant: Predictor, etas: np.ndarray) -> np.ndarray:
    return etas if limits is None else np.clip(etas, *limits[..., constant.span])


class WaldEstimate(ThetaEstimate):
    """The maximum's covariance is that of theta's leading entries. Any later ones are latent effects."""

    def __init__(self, model: Model, maximum: Maximum) -> None:
        self.model, self._maximum = model, maximum

    def maximum(self, what: str = "This") -> Maximum:
        return self._maximum

    @property
    def df(self) -> float:
        """The degrees of freedom of every Wald interval and test, which are normal when it is infinite."""
        return self._maximum.df

    @property
    def point(self) -> np.ndarray:
        return self._maximum.theta

    @property
    def points(self) -> np.ndarray:
        return self.point[None]

    @property
    def _n_draws(self) -> int:
        return min(NORMAL_DRAWS, max(_MOST_NUMBERS // self.model.size, _FEWEST))

    def _n_directions(self, rows: int, cost: int) -> int:
        """In how many directions the delta method may follow any latent effects."""
        return min(max(min(draw_count(rows, cost), self._n_draws), _FEWEST) // 2, _MOST_DIRECTIONS)

    def covariance_with(self, levels: np.ndarray) -> np.ndarray:
        """Of the parameters, and after them the effects of these levels of a large factor."""
        return self._maximum.covariance

    def eta_variances(self, predictor: Predictor, designs: Designs, rows: RowIndex) -> np.ndarray:
        """Of these rows' linear predictor, without any group effects."""
        matrix, covariance = predictor.matrix(designs, rows), self._maximum.covariance[predictor.span, predictor.span]
        return np.maximum(((matrix @ covariance) * matrix).sum(axis=1), 0)

    @cached_property
    def draws(self) -> np.ndarray:
        covariance = self._maximum.covariance
        sds = np.sqrt(np.diag(covariance))
        values, vectors = np.linalg.eigh(covariance / np.outer(*[np.where(sds > 0, sds, 1)] * 2))
        # The symmetric root does not depend on the signs that the library gives the eigenvectors.
        root = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T * sds
        rng = np.random.default_rng(0)
        half = rng.standard_normal((self._n_draws // 2, len(root))) @ root
        if np.isfinite(self.df):
            half *= np.sqrt(self.df / rng.chisquare(self.df, (len(half), 1)))
        half = np.hstack([half, self._latent_draws(half)])
        draws = self.point + np.vstack([half, -half])
        self._confine(draws)
        return frozen(draws)

    def _confine(self, draws: np.ndarray) -> None:
        """Bring each draw inside the parameters' ranges."""
        for predictor in (each for each in self.model.predictors if each.constant):
            draws[:, predictor.span] = _within(self._maximum.limits, predictor, draws[:, predictor.span])

    def _latent_draws(self, moves: np.ndarray) -> np.ndarray:
        """How far the latent effects lie from their estimates, for each of these moves of the leading entries."""
        return np.zeros((len(moves), self.model.size - moves.shape[1]))

    @cached_property
    def predictive_draws(self) -> np.ndarray:
        """The normal approximation's, given the estimates of the parameters that shape the tails.

        Those are often barely identified, and their normal draws would reach values that the data rule out.
        """
        held = [each.span for each in self.model.predictors if each.parameter.reduced is not None]
        if not held:
            return self.draws
        moves = self.draws - self.point
        shapes = np.hstack([moves[:, span] for span in held])
        return frozen(self.draws - shapes @ np.linalg.lstsq(shapes, moves)[0])

    @cached_property
    def _steps(self) -> np.ndarray:
        """For each leading entry, a small part of its standard error, or of its unit where that error is huge."""
        sds = np.sqrt(np.diag(self._maximum.covariance))
        units = np.full(len(sds), self.model.units[0])
        for predictor, unit in zip(self.model.predictors, self.model.units, strict=True):
            units[predictor.span] = unit
        return STEP * np.minimum(sds, units)

    def _moves(self, rows: int, cost: int) -> np.ndarray:
        """The delta method's steps. Any that a subclass adds are STEP times independent parts of theta's error."""
        free = np.flatnonzero(self._steps)
        moves = np.zeros((len(free), self.model.size))
        moves[np.arange(len(free)), free] = self._steps[free]
        return np.vstack([moves, STEP * self._undetermined])

    def probes(self, rows: int = 1, cost: int = 1) -> np.ndarray:
        moves = self._moves(rows, cost)
        return self.point + np.vstack([np.zeros(self.model.size), moves, -moves])

    @cached_property
    def _undetermined(self) -> np.ndarray:
        """The directions that separation leaves undetermined, shaped (direction, model.size)."""
        columns = self._maximum.undetermined
        if columns is None:
            return np.zeros((0, self.model.size))
        return np.pad(columns.T, [(0, 0), (0, self.model.size - len(columns))])

    def uncertain(self, values: np.ndarray) -> Linearised:
        free = np.flatnonzero(self._steps)
        count, known = len(self._undetermined), self._maximum.covariance[np.ix_(free, free)]
        added = len(values) // 2 - len(free) - count
        covariance = block_diagonal([known, _UNDETERMINED_VARIANCE * np.eye(count), np.eye(added)])
        return Linearised(values, np.r_[self._steps[free], np.full(count + added, STEP)], covariance, self.df)

    @cached_property
    def reported(self) -> np.ndarray:
        values, infinite = self.model.report(self.points), self._maximum.infinite
        return frozen(values if infinite is None else np.where(infinite == 0, values, infinite))

    @cached_property
    def _to_linked(self) -> np.ndarray:
        """The matrix from theta's parameters to the predictors' named coefficients and the variance parameters."""
        layout, predictors = self.model.layout, self.model.predictors
        variances = np.eye(layout.n_parameters - layout.fixed.stop)
        return block_diagonal([*(each.basis.inverse[: len(each.names)] for each in predictors), variances])

    def _linked_values(self) -> np.ndarray:
        return self._to_linked @ self.point[: self.model.layout.n_parameters]

    def _linked_covariance(self) -> np.ndarray:
        return self._to_linked @ self._maximum.covariance @ self._to_linked.T

    def _linked_variances(self) -> np.ndarray:
        return self._linked_covariance().diagonal()

    @cached_property
    def _on_link_scale(self) -> OnLinkScale:
        errors = np.sqrt(np.where(self._maximum.regular, self._linked_variances(), np.nan))
        return OnLinkScale(self.model, self._linked_values(), errors, self._maximum.limits)

    def reported_covariance(self) -> np.ndarray:
        rates = np.where(self._maximum.regular, self._on_link_scale.rates, np.nan)
        return self._linked_covariance() * rates * rates[:, None]

    def reported_se(self) -> np.ndarray:
        return self._on_link_scale.se

    def reported_interval(self, tail: float) -> np.ndarray:
        return self._on_link_scale.interval(self.df, tail)

    def effect_intervals(self, tail: float) -> np.ndarray:
        return np.zeros((4, 0))

    def pvalues(self, statistics: np.ndarray) -> np.ndarray:
        return two_sided_pvalue(self.df, statistics)

    @property
    def advice(self) -> str:
        return "Try fewer terms for the parameters other than the mean, a simpler family, or method='nuts'."
