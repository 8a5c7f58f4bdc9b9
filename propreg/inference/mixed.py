"""Theta as a maximum of the marginal likelihood, with the group effects' uncertainty beside the parameters'."""

from functools import cached_property

import numpy as np

from propreg.inference.estimates import Maximum
from propreg.inference.uncertain import t_quantile
from propreg.inference.wald import STEP, WaldEstimate
from propreg.model.model import Model
from propreg.numerics.frozen import frozen

# They give each effect's sd to within 3%.
_EFFECT_DRAWS = 1000


class MixedEstimate(WaldEstimate):
    """The effects follow the parameters along `Conditional.slopes`, and vary about that by their conditional law."""

    def __init__(self, model: Model, maximum: Maximum) -> None:
        super().__init__(model, maximum)
        assert maximum.conditional is not None
        self._conditional = maximum.conditional

    def _latent_draws(self, moves: np.ndarray) -> np.ndarray:
        standard = np.random.default_rng(1).standard_normal((len(moves), len(self._conditional.variances)))
        return moves @ self._conditional.slopes.T + self._conditional.deviations(standard)

    @cached_property
    def points_with_effects(self) -> np.ndarray:
        still = np.zeros((min(self._n_draws, _EFFECT_DRAWS) // 2, self.model.layout.latent.start))
        half = np.hstack([still, self._latent_draws(still)])
        return frozen(self.point + np.vstack([half, -half]))

    def _confine(self, draws: np.ndarray) -> None:
        """The likelihood is even in an sd, so a draw below 0 is reflected."""
        super()._confine(draws)
        for grouping in self.model.groupings:
            sds, correlations = np.split(draws[:, grouping.hyper], [grouping.rank], axis=1)
            np.abs(sds, out=sds)
            np.clip(correlations, -1, 1, out=correlations)

    def _moves(self, rows: int, cost: int) -> np.ndarray:
        parameters, latent = super()._moves(rows, cost).copy(), self.model.layout.latent
        parameters[:, latent] = parameters[:, : latent.start] @ self._conditional.slopes.T
        most = self._n_directions(rows, cost)
        effects = np.pad(STEP * self._conditional.directions(most), [(0, 0), (latent.start, 0)])
        return np.vstack([parameters, effects])

    def probes_without_groups(self, rows: int = 1, cost: int = 1) -> np.ndarray:
        moves = super()._moves(rows, cost)
        return self.point + np.vstack([np.zeros(self.model.size), moves, -moves])

    def effect_intervals(self, tail: float) -> np.ndarray:
        estimates = self.point[self.model.layout.latent]
        sds = self._conditional.sds(self._maximum.covariance)
        half = -t_quantile(self.df, tail) * sds
        return np.array([estimates, sds, estimates - half, estimates + half])

    def reported_interval(self, tail: float) -> np.ndarray:
        """Wald intervals for the log of each sd and the inverse hyperbolic tangent of each correlation."""
        ends, reach = (
            super().reported_interval(tail),
            np.outer(self.reported_se(), t_quantile(self.df, tail) * np.array([1, -1])),
        )
        for grouping in self.model.groupings:
            place = self.model.layout.places(grouping.hyper)
            sds, correlations = np.split(self.reported[0, place, None], [grouping.rank])
            of_sds, of_correlations = np.split(reach[place], [grouping.rank])
            with np.errstate(all="ignore"):
                stretched = np.arctanh(correlations) + of_correlations / (1 - correlations**2)
                ends[place] = np.vstack([sds * np.exp(of_sds / sds), np.tanh(stretched)])
        return ends
