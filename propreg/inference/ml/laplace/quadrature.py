"""Adaptive Gauss-Hermite quadrature, for a model with one grouping: each level's integral is then a small one.

The nodes are placed once, by each level's conditional mean and covariance. As x moves they ride on a normal reference
law that is a closed function of x, u = m(x) + R(x) w with w fixed. So the value is smooth in x, its gradient is exact,
and a level that the data fix tightly keeps its nodes around it.
"""

import functools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from propreg.inference.ml.laplace import stacks
from propreg.inference.ml.laplace.approximation import Integral
from propreg.inference.ml.laplace.cholesky import Cholesky
from propreg.inference.ml.laplace.effects import Factor, Loadings
from propreg.inference.ml.laplace.rows import ShiftedRows
from propreg.model.group_laws import NORMAL, GroupLaw

# For each number of effects that a level may have, ever finer Gauss-Hermite rules: the points along each axis.
_POINTS = {1: (15, 31), 2: (7, 11, 17, 27), 3: (5, 7, 11)}
# The finest rule for one effect: its number of nodes, the sds within which they are even, and the sds that they reach.
_WIDE_NODES, _WIDE_CORE, _WIDE_REACH = 151, 3.0, 60.0
# A node with less than this share of its level's integral is left out of the gradient.
_NO_SHARE = 1e-16
# In |z|^2 / df. Nodes beyond it, 30,000 sds out, have no weight and must only stay finite.
_FARTHEST = 20.0
_MOST_PLACINGS = 8
# Nodes are well placed once no level's mean, or its variance, would move by this share of its sd, or its variance.
_WELL_PLACED = 0.2
# A placing keeps this share of the earlier covariance, so that nodes cannot collapse onto the best of them.
_KEPT = 0.03


class Rule(NamedTuple):
    """Nodes, shaped (node, rank), and log-weights, for the integral of a function near a standard normal density."""

    nodes: np.ndarray
    log_weights: np.ndarray


@functools.cache
def rules(rank: int) -> tuple[Rule, ...]:
    """Ever finer rules for so many effects a level; none if they are too many.

    A level with two rows that disagree has a second mode far from the first, which only a wide rule can find. That is
    the trapezoid rule in t, with nodes at c sinh(t / c).
    """
    found = []
    for nodes, weights in (stacks.hermite_rule(rank, points) for points in _POINTS.get(rank, ())):
        found.append(Rule(nodes, np.log(weights) - NORMAL.log_density((nodes * nodes).sum(axis=1), rank)))
    if rank == 1:
        t = np.linspace(-1, 1, _WIDE_NODES) * math.asinh(_WIDE_REACH / _WIDE_CORE)
        found.append(Rule(_WIDE_CORE * np.sinh(t)[:, None], np.log(_WIDE_CORE * np.cosh(t) * (t[1] - t[0]))))
    return tuple(found)


class _Reference(NamedTuple):
    """The reference law at one x: its mean u and, for each level, its covariance and that matrix's root."""

    loadings: Loadings
    u: np.ndarray
    covariances: np.ndarray
    roots: np.ndarray
    precision: Cholesky


class Quadrature:
    """A rule with its nodes placed at the x of an integral found before.

    Nodes are shaped (rank, node, level) here, and their weights (node, level).
    """

    #: As in `Approximation`.
    name, step = "adaptive quadrature", 1e-3

    def __init__(self, rows: ShiftedRows, around: Integral, rule: Rule) -> None:
        self.effects, self.rows, loadings = around.expansion.loadings.effects, rows, around.expansion.loadings
        (self._factor,) = self.effects.factors
        self.rule = rule
        concave, unit = around.expansion.concave(), [stacks.identity(self._factor.rank)]
        #: The reference law's log-density. Its mode is at the given effects for as long as x is the given one.
        self._expansion = replace(concave, pull=-loadings.pull_back(concave.scores), priors=unit)
        reference = self._reference(loadings.x)
        assert reference is not None
        (covariances,) = self.effects.level_covariances(around.precision.inverse())
        #: The integral at that x.
        self.placed_value, deviations, log_weights = self._place(reference, covariances)
        self._nodes = stacks.times(stacks.inverse_lower(reference.roots)[:, :, None], deviations)
        self._log_weights = log_weights - stacks.log_determinant(reference.roots)

    def _reference(self, x: np.ndarray) -> _Reference | None:
        loadings = Loadings(self.effects, x)
        if (mode := self._expansion.mode_at(loadings)) is None:
            return None
        (covariances,) = self.effects.level_covariances(mode[1].inverse())
        return _Reference(loadings, mode[0], covariances, stacks.cholesky(covariances), mode[1])

    def _scales(self, loadings: Loadings) -> np.ndarray:
        """The rows of A, shaped (predictor, rank, row)."""
        return self.effects.by_predictor(loadings.values[:, None] * stacks.identity(self._factor.rank))

    def _posterior(
        self, reference: _Reference, deviations: np.ndarray, log_weights: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """The sum of the levels' log-integrals, each node's share of its level's, and the law's gradient there."""
        loadings, factor = reference.loadings, self._factor
        terms = self.rows.over_levels(loadings.theta(reference.u), self._scales(loadings), deviations.T).T + log_weights
        u = factor.by_level(reference.u)[:, None] + deviations
        for member in factor.members:
            own, law = u[factor.within(member)], member.grouping.law
            squares = (own * own).sum(axis=0)
            terms += law.log_density(squares, len(own))
            own *= -law.weight(squares, len(own))
        # Far out, where a node has no weight, a family's arithmetic may overflow.
        terms[np.isnan(terms)] = -np.inf
        highest = terms.max(axis=0)
        shares = np.exp(terms - highest)
        sums = shares.sum(axis=0)
        return float((highest + np.log(sums)).sum()), shares / sums, u

    def _place(self, reference: _Reference, covariances: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The integral; its nodes, as deviations from the reference's mean; and their log-weights over u.

        They are placed in coordinates z in which the effects' law is nearly normal, so that they reach its tails.
        """
        factor, (nodes, plain) = self._factor, self.rule
        centres = factor.by_level(reference.u)
        means, rates = _to_normal(factor, centres)
        covariances = stacks.product(stacks.product(rates, covariances), rates)
        for _ in range(_MOST_PLACINGS):
            roots = stacks.cholesky(covariances)
            u, log_jacobians = _from_normal(factor, means[:, None] + nodes @ roots)
            placed = u - centres[:, None], plain[:, None] + stacks.log_determinant(roots) + log_jacobians
            value, shares, _ = self._posterior(reference, *placed)
            shift, spread = _moments(nodes.T[:, :, None], shares)
            spread = (1 - _KEPT) * spread + _KEPT * stacks.identity(factor.rank)
            if not max(np.abs(shift).max(), np.abs(spread - stacks.identity(factor.rank)).max()) > _WELL_PLACED:
                break
            means = means + stacks.times(roots, shift)
            covariances = stacks.product(stacks.product(roots, spread), roots.swapaxes(0, 1))
        return value, *placed

    def _deviations(self, reference: _Reference) -> tuple[np.ndarray, np.ndarray]:
        deviations = stacks.times(reference.roots[:, :, None], self._nodes)
        return deviations, self._log_weights + stacks.log_determinant(reference.roots)

    def integrate(self, x: np.ndarray) -> Integral | None:
        """The integral at x, or None if it is not finite. Its expansion is around the conditional means.

        The gradient is the conditional mean of the joint log-density's, plus what the nodes' own motion adds. With g
        the gradient in u, that is E[g] through m, and E[g w'] + R^-T through R. Both would be 0 for an exact integral.
        """
        effects, factor, reference = self.effects, self._factor, self._reference(x)
        if reference is None:
            return None
        loadings, (deviations, log_weights) = reference.loadings, self._deviations(reference)
        value, shares, pulls = self._posterior(reference, deviations, log_weights)
        if not np.isfinite(value):
            return None
        deviations *= shares > _NO_SHARE
        coefficients = np.concatenate([shares[None], shares * deviations])
        sums = self.rows.over_nodes(loadings.theta(reference.u), self._scales(loadings), deviations.T, coefficients.T)
        scores, own = sums[0, 1:], sums[:, 1 + effects.slots[effects.owner]].swapaxes(0, 1)
        # Shaped (rank, 1 + rank, level): E[g], and beside it E[g (u - m)'].
        moments = factor.level_sums(loadings.values[:, None] * own) + np.einsum("jkl,dkl->jdl", pulls, coefficients)
        by_root = stacks.product(
            moments[:, 1:] + stacks.identity(factor.rank), stacks.inverse_lower(reference.roots).swapaxes(0, 1)
        )
        by_covariance = stacks.covariance_gradient(reference.roots, by_root)
        by_precision = -stacks.product(stacks.product(reference.covariances, by_covariance), reference.covariances)

        # m solves A' (scores - W (eta - eta0)) + pull = m - u0, so its motion acts through v = H^-1 E[g].
        v, fixed = reference.precision.solve(moments[:, 0].T.ravel()), self._expansion
        moves = loadings.moved_from(fixed.loadings, fixed.u) + loadings.times(reference.u - fixed.u)
        linear = fixed.scores - stacks.times(fixed.weights, moves)
        scores[effects.slots] -= stacks.times(fixed.weights, loadings.times(v))
        by_loading = scores[effects.slots[effects.owner]] * reference.u.take(effects.touched)
        by_loading += own[:, 1:].diagonal().T + linear[effects.owner] * v.take(effects.touched)
        crossed = loadings.with_predictors(by_precision.take(factor.index, axis=2))
        by_loading += 2 * np.einsum("kbi,bki->ki", fixed.weights[effects.owner], crossed)

        shift, covariances = _moments(deviations, shares)
        # Far from where they were placed, one node may take all of a level's weight.
        precisions = [stacks.inverse(covariances + 1e-9 * reference.covariances)]
        precision = effects.precision(loadings.values, np.zeros_like(fixed.weights), precisions)
        expansion = replace(fixed, loadings=loadings, u=reference.u + shift.T.ravel(), scores=linear)
        return Integral(value, loadings.gradient(scores, by_loading), expansion, precision) if precision else None


def _moments(nodes: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each level's mean and covariance."""
    means = (nodes * shares).sum(axis=1)
    centred = nodes - means[:, None]
    return means, np.einsum("ikl,jkl->ijl", centred * shares, centred)


def _from_normal(factor: Factor, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The effects u at z, and the log of the map's Jacobian.

    For Student's law it stretches the radius by 1 + |u|^2 / (df - 2) = exp(|z|^2 / df), which makes z exactly normal
    for two effects, and nearly so for others.
    """
    u, log_jacobians = z.copy(), np.zeros(z.shape[1:])
    for member in factor.members:
        own, law = u[factor.within(member)], member.grouping.law
        if not law.normal:
            stretch, radial = _stretches(law, (own * own).sum(axis=0) / law.df)
            own *= stretch
            log_jacobians += len(own) * np.log(stretch) + np.log(radial)
    return u, log_jacobians


def _to_normal(factor: Factor, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverse of `_from_normal` at one point a level, and its symmetric derivative."""
    z, rates = u.copy(), np.zeros((factor.rank, factor.rank, factor.n_levels)) + stacks.identity(factor.rank)
    for member in factor.members:
        place, law = factor.within(member), member.grouping.law
        if not law.normal:
            own = u[place]
            squares = (own * own).sum(axis=0) + np.finfo(float).tiny
            stretch, radial = _stretches(law, np.log1p(squares / (law.df - 2)))
            z[place] /= stretch
            rates[place, place] = (rates[place, place] + (1 / radial - 1) * own[:, None] * own / squares) / stretch
    return z, rates


def _stretches(law: GroupLaw, a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At a = |z|^2 / df: |u| / |z|, and how many times that the derivative along the radius is."""
    a = np.clip(a, 1e-300, _FARTHEST)
    growth = np.expm1(a) / a
    return np.sqrt((law.df - 2) / law.df * growth), np.exp(a) / growth
