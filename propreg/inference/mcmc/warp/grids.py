"""Functions of a standard normal z that are known at evenly spaced nodes: interpolating them, and their quantiles."""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy import special

#: The nodes run this many sds either side of 0, which leaves out 3 draws in 100,000 at each end.
REACH = 4.0
# A spline's knots go this much further, so that a trajectory which overshoots the nodes finds no sudden change.
_MARGIN = 3.3
# The sd, in z, over which `Grid.blurring` averages.
_BLUR = 0.2
# A log-density counts as at most this far below its top. Where a cliff lies between two nodes is not known.
_DEEPEST = 25.0
# Beyond an end node the log-density is followed for this much of a further fall.
_TAIL_FALL = 12.0
# There it falls by at least this much over the nodes' own span, even if it was still rising at that end.
_LEAST_FALL = 8.0
# In a table that must increase, no step is under this share of the mean step, or under the second number.
_LEAST_STEP_SHARE, _LEAST_STEP = 0.02, 1e-9


class Grid:
    """Nodes in z, and the knots of a cubic B-spline, which are the nodes and a few more at each end.

    Attributes
    ----------
    smoothing
        The matrix that takes the spline's coefficients at the nodes to its values there.
    blurring
        The matrix that averages values at the nodes over a small distance. It leaves a straight line as it is.
    to_coefficients
        The matrix from values at the nodes to the coefficients, at all the knots, of the spline through them.
    """

    def __init__(self, size: int) -> None:
        self.nodes, self.spacing = np.linspace(-REACH, REACH, size), 2 * REACH / (size - 1)
        further = math.ceil(_MARGIN / self.spacing)
        self.knots = -REACH + self.spacing * np.arange(-further, size + further)
        gaps = np.abs(self.nodes[:, None] - self.knots) / self.spacing
        b_splines = (np.maximum(2 - gaps, 0) ** 3 - 4 * np.maximum(1 - gaps, 0) ** 3) / 6
        # Outer knots continue the slope over the last sd of the nodes. That of the last cell would be too noisy.
        ends = self.knots.clip(-REACH, REACH)
        slopes = self.weights(ends) - self.weights(ends - np.sign(ends))
        to_knots = self.weights(ends) + np.abs(self.knots - ends)[:, None] * slopes
        self.smoothing = b_splines @ to_knots
        # A cubic B-spline has a variance of a third of the spacing squared.
        self.blurring = np.linalg.matrix_power(self.smoothing, round(3 * (_BLUR / self.spacing) ** 2))
        self.to_coefficients = to_knots @ np.linalg.inv(self.smoothing)

    def weights(self, z: np.ndarray) -> np.ndarray:
        """Each node's weight, along a new last axis, in linear interpolation or extrapolation to z."""
        place = (z[..., None] + REACH) / self.spacing
        before, each = np.clip(np.floor(place), 0, len(self.nodes) - 2), np.arange(len(self.nodes))
        return (each == before) * (before + 1 - place) + (each == before + 1) * (place - before)


grid_of = functools.cache(Grid)


class Lines(NamedTuple):
    """Densities of a variable u, one to a row, each with a log that is linear in u from one node to the next.

    A row has a cell between each pair of nodes, and one for each tail.

    Attributes
    ----------
    cumulative
        The probability up to the end of each cell.
    rises
        The log-density's rise across each cell.
    edges
        The z at the ends of the cells.
    """

    log_masses: np.ndarray
    cumulative: np.ndarray
    rises: np.ndarray
    edges: np.ndarray

    @classmethod
    def through(cls, grid: Grid, u: np.ndarray, log_densities: np.ndarray) -> "Lines":
        """From u, which increases along each row, and the log-density, both at the grid's nodes."""
        top = log_densities.max(axis=1, keepdims=True)
        logs, steps = np.maximum(log_densities - top, -_DEEPEST), np.diff(u)
        end_logs, end_steps = logs[:, [0, -1]], steps[:, [0, -1]]
        rates = np.maximum((logs[:, [1, -2]] - end_logs) / end_steps, _LEAST_FALL / (u[:, -1:] - u[:, :1]))
        tails = _TAIL_FALL / rates
        logs, widths = _between(end_logs - _TAIL_FALL, logs), _between(tails, steps)
        ends = (REACH + grid.spacing * tails / end_steps) * [-1, 1]
        edges = _between(ends, np.broadcast_to(grid.nodes, u.shape))
        # The integral of exp(a + r t) for t from 0 to 1 is exp(a) (exp(r) - 1) / r.
        rises = np.diff(logs)
        cumulative = np.cumsum(widths * np.exp(logs[:, :-1]) * special.exprel(rises), axis=1)
        return cls(np.log(cumulative[:, -1]) + top[:, 0], cumulative / cumulative[:, -1:], rises, edges)

    def places(self, grid: Grid) -> np.ndarray:
        """For each row and each node of a grid, the z at which u now has that node's normal quantile."""
        levels, rows = special.ndtr(grid.nodes), np.arange(len(self.edges))[:, None]
        cells = (self.cumulative[:, None, :] < levels[:, None]).sum(axis=2)
        above, rises = self.cumulative[rows, cells], self.rises[rows, cells]
        below = np.where(cells > 0, self.cumulative[rows, cells - 1], 0)
        # The share s of a cell's mass lies before t = log(1 + s (exp(r) - 1)) / r, which is s if the cell is level.
        shares = (levels - below) / (above - below)
        across = np.divide(np.log1p(shares * np.expm1(rises)), rises, out=shares, where=rises != 0)
        return (1 - across) * self.edges[rows, cells] + across * self.edges[rows, cells + 1]


def _between(ends: np.ndarray, middle: np.ndarray) -> np.ndarray:
    return np.concatenate([ends[:, :1], middle, ends[:, 1:]], axis=1)


def increasing(table: np.ndarray) -> np.ndarray:
    """The table, with any row that does not increase made to, outwards from its middle."""
    steps, middle = np.diff(table), table.shape[1] // 2
    least = np.maximum(_LEAST_STEP_SHARE * np.abs(steps).mean(axis=1, keepdims=True), _LEAST_STEP)
    climbed = np.zeros(table.shape)
    np.cumsum(np.maximum(steps, least), axis=1, out=climbed[:, 1:])
    return climbed + (table - climbed)[:, [middle]]
