"""Theta as a maximum of the likelihood, with the uncertainty of a large factor's effects beside the coefficients'."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from propreg.errors import PropregError
from propreg.formula.limits import LIMITS
from propreg.inference.conditional import spanning_normals
from propreg.inference.estimates import Maximum
from propreg.inference.ml.absorbed.surface import HOPELESS
from propreg.inference.uncertain import Linearised
from propreg.inference.wald import STEP, WaldEstimate
from propreg.model.model import Model
from propreg.model.predictors import Designs, Predictor
from propreg.model.terms import RowIndex


class AbsorbedEstimate(WaldEstimate):
    """The coefficients have the covariance V, and `LevelErrors` holds S, C and K.

    For a function with the gradients g in the coefficients and h in the effects, let G = g + S' h. Its variance is
    then G' V G + 2 G' C' h + h' K K' h.
    """

    def __init__(self, model: Model, maximum: Maximum) -> None:
        super().__init__(model, maximum)
        assert maximum.levels is not None and model.factor is not None
        self._factor, self._slopes, self._cross = model.factor, maximum.levels.slopes, maximum.levels.cross
        self._root, self._estimated = maximum.levels.root(), maximum.levels.estimated

    @cached_property
    def _own_variances(self) -> np.ndarray:
        return (self._root * self._root).sum(axis=1)

    def _variances(self, total: np.ndarray, crossed: np.ndarray, own: np.ndarray) -> np.ndarray:
        """Of several functions, given G and C' h as rows, and h' K K' h."""
        return np.maximum(((total @ self._maximum.covariance + 2 * crossed) * total).sum(axis=1) + own, 0)

    def covariance_with(self, levels: np.ndarray) -> np.ndarray:
        covariance, slopes, cross, root = (
            self._maximum.covariance,
            self._slopes[levels],
            self._cross[levels],
            self._root,
        )
        between = slopes @ covariance + cross
        own = between @ slopes.T + slopes @ cross.T + (root[levels] @ root[levels].T).toarray()
        return np.block([[covariance, between.T], [between, own]])

    def eta_variances(self, predictor: Predictor, designs: Designs, rows: RowIndex) -> np.ndarray:
        if predictor.factor is None:
            return super().eta_variances(predictor, designs, rows)
        levels = self._factor.levels(designs[predictor.name])[rows]
        total = self._slopes[levels]
        total[:, predictor.span] += predictor.matrix(designs, rows)
        return self._variances(total, self._cross[levels], self._own_variances[levels])

    def _latent_draws(self, moves: np.ndarray) -> np.ndarray:
        standard = np.random.default_rng(1).standard_normal((self._root.shape[1], len(moves)))
        return moves @ self._slopes.T + (self._root @ standard).T

    def _moves(self, rows: int, cost: int) -> np.ndarray:
        """After the coefficients' moves, one along C for each, and then those that span K K'."""
        coefficients, latent = super()._moves(rows, cost), self.model.layout.latent
        coefficients[:, latent] = coefficients[:, : latent.start] @ self._slopes.T
        free, count = np.flatnonzero(self._steps), self._n_directions(rows, cost)
        crossed = (self._cross[:, free] / np.sqrt(self._maximum.covariance.diagonal()[free])).T
        own = (self._root @ spanning_normals(self._root.shape[1], count).T).T
        if not (estimated := self._estimated).all():
            # What depends on an effect that is not estimated gets a huge error, as under any other separation.
            signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(own), np.count_nonzero(~estimated)))
            own[:, ~estimated] = signs * HOPELESS * self.model.units[0] / np.sqrt(len(own))
        return np.vstack([coefficients, np.pad(STEP * np.vstack([crossed, own]), [(0, 0), (latent.start, 0)])])

    def uncertain(self, values: np.ndarray) -> Linearised:
        plain, free = super().uncertain(values), np.flatnonzero(self._steps)
        # The moves along C have no variance of their own, and each goes with its coefficient's.
        covariance, own = plain.theta_covariance, np.arange(len(free))
        crossed = own + len(free) + len(self._undetermined)
        covariance[crossed, crossed] = 0.0
        covariance[own, crossed] = covariance[crossed, own] = np.sqrt(self._maximum.covariance.diagonal()[free])
        return replace(plain, theta_covariance=covariance)

    @cached_property
    def _loadings(self) -> tuple[np.ndarray, np.ndarray]:
        """G and C' h for each of the model's names."""
        own = self._to_linked.T
        return self._factor.reported(own, self._slopes.T).T, self._factor.reported(0 * own, self._cross.T).T

    def _linked_values(self) -> np.ndarray:
        return self._factor.reported(super()._linked_values(), self.point[self._factor.span])

    def _linked_variances(self) -> np.ndarray:
        own, others, base = self._own_variances, np.zeros(len(self._to_linked)), self._factor.coding["base"]
        if base is not None:
            # The intercept has the base level's effect, and each other level's coefficient the difference from that.
            with_base = (self._root @ self._root[[base]].T).toarray()[:, 0]
            own, others[0] = np.delete(own + own[base] - 2 * with_base, base), own[base]
        return self._variances(*self._loadings, self._factor.interleaved(others, own))

    def _linked_covariance(self) -> np.ndarray:
        if (count := len(self.model.names)) > LIMITS["columns"]:
            raise PropregError(
                f"The covariance of {count:,} parameters would take {8e-9 * count**2:,.1f} GB, and the limit is "
                f"{LIMITS['columns']:,} parameters. Use `bse`, `t_test` or `contrasts`, which need only a part of it."
            )
        (total, crossed), own = self._loadings, (self._root @ self._root.T).toarray()
        for _ in range(2):
            own = self._factor.reported(np.zeros((len(own), len(self._to_linked))), own).T
        return own + (total @ self._maximum.covariance + crossed) @ total.T + total @ crossed.T

    def equal_levels(self) -> float:
        """The Wald statistic for the hypothesis that all levels have one effect, or NaN if there is none.

        The effects' covariance is D + U M U', with D = K K', U = [S C] and M = [[V, I], [I, 0]]. If D is diagonal,
        Woodbury's identity inverts that. The statistic is the least over c of the squared distance of b from c 1.
        """
        own, covariance = self._own_variances, self._maximum.covariance
        if self.model.frame.clusters is not None or not own.all():
            return np.nan
        wide, identity = np.hstack([self._slopes, self._cross]), np.eye(len(covariance))
        middle = np.block([[covariance, identity], [identity, 0 * identity]])
        vectors = np.column_stack([self.point[self._factor.span], np.ones(len(own))])
        projected = (wide.T / own) @ vectors
        solved = np.linalg.solve(np.eye(len(middle)) + middle @ (wide.T / own) @ wide, middle @ projected)
        (effects, mixed), (_, ones) = (vectors.T / own) @ vectors - projected.T @ solved
        return float(effects - mixed**2 / ones)
