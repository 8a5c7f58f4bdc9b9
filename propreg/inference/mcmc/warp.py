"""Finding coordinates in which the posterior of a mixture's tails is near a standard normal.

Where the data show few outliers or none, the two parameters of a mixture's tails lie in a thin, bent region with a
cliff on one side, and the other parameters follow them along a curve. No linear scaling suits that. So the outer of
the two is given the quantiles of its marginal posterior, the inner those of its posterior given the outer, and every
other parameter is measured from its best value given both. This is the Knothe-Rosenblatt map of the profile posterior.

The map is kept as a table of points, shaped (outer node, inner node, parameter). Each round takes the density at those
points, and moves them to the quantiles that it implies. The sampler uses the map's exact Jacobian, so a poor map costs
speed and not accuracy.
"""

import functools
from typing import NamedTuple

import numpy as np

from propreg.inference.mcmc.grids import REACH, Grid, Lines, grid_of, increasing
from propreg.inference.mcmc.modes import Mode, averaged, stand_in_effects
from propreg.model.model import Model
from propreg.model.smoothed_posterior import AnyPosterior
from propreg.model.warped_posterior import Warp, WarpedPosterior

# The outer parameter's nodes, from the first grid to the finest, each with the most rounds that it is given.
_OUTER_NODES_AND_ROUNDS = ((13, 6), (25, 2), (49, 2))
_INNER_NODES = 13
# By `_Survey.misplacement`, in sds: a normal approximation that needs no warp, and a table that needs no more rounds.
_NORMAL_ENOUGH, _SETTLED = 0.5, 0.3
# A point takes up to this many steps towards the other parameters' best values, while it is over one sd from them.
_MOST_STEPS = 3
# A step is at most this many times Newton's, and after one that went downhill it shrinks by at least the second number.
_MOST_STRETCH, _SHRINKAGE = 4.0, 3.0
# Stands for the log of a density that is 0 or not finite.
_NOWHERE = -1e30


class Tails(NamedTuple):
    """The places in u of the outer and the inner parameter."""

    outer: int
    inner: int

    @classmethod
    def of(cls, model: Model) -> "Tails | None":
        """The last two of the constants that take a mixture away from the plain family inside it, if it has any.

        A mixture's weight comes first, and so is the outer: given it, the other has a single mode. If there is only
        one constant, the first coefficient stands in for the outer.
        """
        own = [each for each in model.predictors[1:] if each.constant and each.parameter.reduced is not None]
        places = sorted({0, *(each.span.start for each in own)})
        return cls(*places[-2:]) if model.family.mixture and len(places) > 1 else None


class Warped(NamedTuple):
    """A posterior in new coordinates z, and its normal approximation there."""

    posterior: WarpedPosterior
    whitening: Mode
    tails: Tails


class _Profile:
    """The log-posterior at given tails, with the other parameters at their best.

    Attributes
    ----------
    root
        A root of the mode's covariance. Its first column moves the outer parameter, its second the inner, and the
        rest, which are `others`, move neither.
    """

    def __init__(self, posterior: AnyPosterior, mode: Mode, tails: Tails) -> None:
        self._posterior, self._effects = posterior, stand_in_effects(posterior)
        self.order = [*tails, *(j for j in range(posterior.n_parameters) if j not in tails)]
        self.root = np.empty_like(mode.scale)
        self.root[self.order] = np.linalg.qr(mode.scale[self.order].T).R.T
        self.root *= np.sign(self.root[self.order].diagonal())
        self.others = self.root[:, len(tails) :]

    def _at(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-density, and its gradient in sds of the others, which is also Newton's step in them."""
        values, gradients = averaged(self._posterior, self._effects, points)
        pulls = gradients @ self.others
        lost = ~np.isfinite(values + np.square(pulls).sum(axis=1))
        values[lost], pulls[lost] = _NOWHERE, 0.0
        return values, pulls

    @np.errstate(all="ignore")
    def settled(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The table with the others moved towards their best, and the log-density at its points."""
        points = table.reshape(-1, table.shape[-1]).copy()
        (values, pulls), stretches = self._at(points), np.ones(len(points))
        for _ in range(_MOST_STEPS):
            if not len(far := np.flatnonzero(np.square(pulls).sum(axis=1) > 1)):
                break
            steps = stretches[far, None] * pulls[far]
            steps /= np.abs(steps @ self.others.T / self._posterior.units).max(axis=1, keepdims=True).clip(min=1)
            tried = points[far] + steps @ self.others.T
            new_values, new_pulls = self._at(tried)
            better = new_values > values[far]
            # The secant rule: the next step is divided by the curvature that this one met.
            curvatures = ((pulls[far] - new_pulls) * steps).sum(axis=1) / np.square(steps).sum(axis=1)
            most = np.where(better, _MOST_STRETCH, stretches[far] / _SHRINKAGE)
            stretches[far] = 1 / np.fmax(curvatures, 1 / most)
            moved = far[better]
            points[moved], values[moved], pulls[moved] = tried[better], new_values[better], new_pulls[better]
        # A last step of under one sd needs no check, and gains half its product with the gradient.
        steps = pulls * ((np.square(pulls).sum(axis=1) <= 1) * stretches.clip(max=1))[:, None]
        points, values = points + steps @ self.others.T, values + (steps * pulls).sum(axis=1) / 2
        return points.reshape(table.shape), values.reshape(table.shape[:2])


class _Table(NamedTuple):
    """The map's points at the nodes of two grids."""

    tails: Tails
    outer: Grid
    inner: Grid
    points: np.ndarray

    def mixed(self, of_outer: np.ndarray, of_inner: np.ndarray) -> np.ndarray:
        """Weighted sums of the points, first along each inner line and then across them, kept in increasing order."""
        points = np.tensordot(of_outer, of_inner @ self.points, axes=1)
        points[..., self.tails.outer] = increasing(points[None, :, 0, self.tails.outer]).T
        points[..., self.tails.inner] = increasing(points[..., self.tails.inner])
        return points

    def z_of(self, u: np.ndarray) -> np.ndarray:
        """Roughly the z that the map takes to these parameters, if their tails lie within the nodes."""
        outer = np.interp(u[self.tails.outer], self.points[:, 0, self.tails.outer], self.outer.nodes)
        line = np.tensordot(self.outer.weights(outer), self.points, axes=1)
        inner = np.interp(u[self.tails.inner], line[:, self.tails.inner], self.inner.nodes)
        z = u - self.inner.weights(inner) @ line
        z[list(self.tails)] = outer, inner
        return z


class _Survey:
    """A table with the others at their best, and the densities of the tails that it shows."""

    def __init__(self, profile: _Profile, table: _Table) -> None:
        points, log_densities = profile.settled(table.points)
        self.table, tails = table._replace(points=points), table.tails
        inner = Lines.through(table.inner, points[..., tails.inner], log_densities)
        self._outer = Lines.through(table.outer, points[None, :, 0, tails.outer], inner.log_masses[None])
        self._inner_places = inner.places(table.inner)

    def _outer_places(self, grid: Grid) -> np.ndarray:
        """The z at which the outer parameter now has its quantiles for a grid's nodes, after some blurring.

        The exact quantiles leap across a valley between two modes, and no spline could follow the ridge there.
        """
        now, line = self.table.outer, self.table.points[:, 0, self.table.tails.outer]
        quantiles = grid.blurring @ now.weights(self._outer.places(grid)[0]) @ line
        cells = (line.searchsorted(quantiles) - 1).clip(0, len(line) - 2)
        return now.nodes[cells] + now.spacing * (quantiles - line[cells]) / np.diff(line)[cells]

    @functools.cached_property
    def misplacement(self) -> float:
        """The most sds by which a point is from its quantiles, of those within the nodes' reach of the origin."""
        outer, inner = self.table.outer, self.table.inner
        moves = np.hypot(self._outer_places(outer)[:, None] - outer.nodes[:, None], self._inner_places - inner.nodes)
        return float(moves[np.hypot(outer.nodes[:, None], inner.nodes) < REACH].max())

    def moved(self, outer: Grid) -> _Table:
        """The table at the quantiles that were found, on this grid of the outer parameter."""
        table = self.table
        points = table.mixed(table.outer.weights(self._outer_places(outer)), table.inner.weights(self._inner_places))
        return table._replace(outer=outer, points=points)


def _fitted_table(profile: _Profile, mode: Mode, tails: Tails) -> _Table | None:
    """From the normal approximation, unless that will do, on finer outer grids until one shows nothing new."""
    first, inner = grid_of(_OUTER_NODES_AND_ROUNDS[0][0]), grid_of(_INNER_NODES)
    points = mode.centre + first.nodes[:, None, None] * profile.root[:, 0] + inner.nodes[:, None] * profile.root[:, 1]
    survey = _Survey(profile, _Table(tails, first, inner, points))
    if survey.misplacement < _NORMAL_ENOUGH:
        return None
    for nodes, most_rounds in _OUTER_NODES_AND_ROUNDS:
        survey = _Survey(profile, survey.moved(grid_of(nodes)))
        if survey.misplacement < _SETTLED and grid_of(nodes) is not first:
            break
        for _ in range(most_rounds - 1):
            if survey.misplacement >= _SETTLED:
                survey = _Survey(profile, survey.moved(grid_of(nodes)))
    return survey.table


def warped(posterior: AnyPosterior, modes: list[Mode]) -> Warped | None:
    """The posterior in coordinates that spread out from its first mode, if it needs them and they take in every mode.

    A mode that they miss lies beyond a deep valley, and must have chains of its own.
    """
    if (tails := Tails.of(posterior.model)) is None:
        return None
    profile = _Profile(posterior, modes[0], tails)
    if (table := _fitted_table(profile, modes[0], tails)) is None:
        return None
    outer, inner = table.outer, table.inner
    # A spline through the tails' points could turn back, and one that has them as its coefficients cannot.
    table = table._replace(points=profile.settled(table.mixed(outer.smoothing, inner.smoothing))[0])
    warp = Warp(*tails, outer.knots, inner.knots, table.mixed(outer.to_coefficients, inner.to_coefficients))
    scale = np.eye(posterior.n_parameters)
    scale[:, profile.order[len(tails) :]] = profile.others
    whitening = Mode(np.zeros(posterior.n_parameters), scale)
    if whitening.distances(np.array([table.z_of(each.centre) for each in modes])).max() >= REACH:
        return None
    return Warped(WarpedPosterior(posterior, warp), whitening, tails)
