"""A warp as a table of points at the nodes of a grid, and the round that moves them towards the right quantiles."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from propreg.inference.mcmc.warp.grids import REACH, Grid, Lines, increasing
from propreg.inference.mcmc.warp.profile import Profile
from propreg.model.warped_posterior import Warp


class Table(NamedTuple):
    """`points` has a dimension for each of `axes`, whose nodes are those of its grid, and then holds each u."""

    axes: tuple[int, ...]
    grids: tuple[Grid, ...]
    points: np.ndarray

    @property
    def nodes(self) -> np.ndarray:
        """Shaped like `points`: the z of each axis."""
        return np.stack(np.meshgrid(*(grid.nodes for grid in self.grids), indexing="ij"), axis=-1)

    def lines(self, depth: int) -> np.ndarray:
        """One axis's u, which does not depend on the later axes, with a row for each node of the earlier ones."""
        own = self.points[..., self.axes[depth]]
        return own.reshape(-1, own.shape[depth], np.prod(own.shape[depth + 1 :], dtype=int))[..., 0]

    def mixed(self, weights: Sequence[np.ndarray]) -> "Table":
        """Weighted sums along each axis from the last, kept in increasing order. A line may have its own weights."""
        points = self.points
        for depth in reversed(range(len(self.axes))):
            before, after = points.shape[:depth], points.shape[depth + 1 :]
            points = (weights[depth] @ points.reshape(-1, points.shape[depth], np.prod(after))).reshape(
                *before, -1, *after
            )
        table = self._replace(points=points)
        for depth, axis in enumerate(self.axes):
            later = (1,) * (len(self.axes) - depth - 1)
            points[..., axis] = increasing(table.lines(depth)).reshape(*points.shape[: depth + 1], *later)
        return table

    def z_of(self, u: np.ndarray) -> np.ndarray:
        """Roughly the z that the warp takes to these parameters, if their axes lie within the nodes."""
        points, places = self.points, []
        for axis, grid in zip(self.axes, self.grids, strict=True):
            places.append(np.interp(u[axis], points[..., axis].reshape(len(grid.nodes), -1)[:, 0], grid.nodes))
            points = np.tensordot(grid.weights(places[-1]), points, axes=1)
        z = u - points
        z[list(self.axes)] = places
        return z

    def warp(self, profile: Profile) -> Warp:
        """A spline through the axes' points could turn back, so it has them as its coefficients instead."""
        smooth = self.mixed([grid.smoothing for grid in self.grids])
        smooth = smooth._replace(points=profile.settled(smooth.points)[0])
        coefficients = smooth.mixed([grid.to_coefficients for grid in self.grids]).points
        return Warp(self.axes, tuple(grid.knots for grid in self.grids), coefficients)


class Survey:
    """A table with the other parameters at their best, and the density of each axis that it shows."""

    def __init__(self, profile: Profile, table: Table) -> None:
        points, log_densities = profile.settled(table.points)
        self.table, self.profile = table._replace(points=points), profile
        # The mass of each line of an axis is the density at a node of the axis before it.
        self._later_places: list[np.ndarray] = []
        for depth in range(len(table.axes) - 1, 0, -1):
            grid = table.grids[depth]
            lines = Lines.through(grid, table.lines(depth), log_densities.reshape(-1, len(grid.nodes)))
            self._later_places.insert(0, lines.places(grid))
            log_densities = lines.log_masses
        self._first = Lines.through(table.grids[0], table.lines(0), log_densities[None])

    def _first_places(self, grid: Grid) -> np.ndarray:
        """The z at which the first axis now has its quantiles for a grid's nodes, after some blurring.

        The exact quantiles leap across a valley between two modes, and no spline could follow the ridge there.
        """
        now, (line,) = self.table.grids[0], self.table.lines(0)
        quantiles = grid.blurring @ now.weights(self._first.places(grid)[0]) @ line
        cells = (line.searchsorted(quantiles) - 1).clip(0, len(line) - 2)
        return now.nodes[cells] + now.spacing * (quantiles - line[cells]) / np.diff(line)[cells]

    @functools.cached_property
    def misplacement(self) -> float:
        """The most sds by which an axis is from its quantile, at the points within the nodes' reach of the origin."""
        nodes, worst = self.table.nodes, 0.0
        near = np.square(nodes).sum(axis=-1) < REACH**2
        for depth, places in enumerate([self._first_places(self.table.grids[0]), *self._later_places]):
            moves = np.abs(places - self.table.grids[depth].nodes).ravel()
            worst = max(worst, moves[near.reshape(len(moves), -1).any(axis=1)].max())
        return worst

    def moved(self, finer: Grid | None = None) -> Table:
        """The table at the quantiles that were found, perhaps with a finer grid for its first axis."""
        grids = (finer or self.table.grids[0], *self.table.grids[1:])
        places = [self._first_places(grids[0]), *self._later_places]
        weights = [grid.weights(each) for grid, each in zip(self.table.grids, places, strict=True)]
        return self.table.mixed(weights)._replace(grids=grids)
