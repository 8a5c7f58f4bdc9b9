"""The spline spaces of smooth terms, in one variable.

Each is a space of cubic splines, penalised by the integral of the squared second derivative. Its basis is chosen
(as by Demmler and Reinsch, 1975) so that the functions are orthonormal over a set of points and the penalty is
diagonal: the constant, then the straight line unless the space is cyclic, then ever more wiggly curves.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from propreg.importing import first_use

if TYPE_CHECKING:
    from scipy.interpolate import CubicSpline

#: A thin plate spline is computed on this many knots, and on no fewer than `_KNOTS_A_FUNCTION` for each basis function.
_THIN_PLATE_KNOTS = 60
_KNOTS_A_FUNCTION = 4
#: Gauss's two nodes on (0, 1). They integrate a cubic spline's squared second derivative exactly.
_GAUSS_NODES = 0.5 + np.array([-0.5, 0.5]) / np.sqrt(3)


@dataclass(frozen=True)
class Spline:
    """A basis of splines, each given by its values at the knots.

    Attributes
    ----------
    low, high
        The values of the variable that the first and last knots stand for.
    knots : ndarray
        Increasing from 0 to 1.
    values : ndarray of shape (knot, function)
    roughness : ndarray of shape (function,)
        Each function's penalty. The penalty of a combination has no cross terms.
    cyclic : bool
        Whether the functions repeat beyond the knots. If not, they go on as straight lines.
    """

    low: float
    high: float
    knots: np.ndarray
    values: np.ndarray
    roughness: np.ndarray
    cyclic: bool

    @cached_property
    def _curves(self) -> "CubicSpline":
        return _through(self.knots, self.values, self.cyclic)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """The functions at `x`, shaped (len(x), function)."""
        place = (x - self.low) / (self.high - self.low)
        if self.cyclic:
            return np.asarray(self._curves(place))
        inside = np.clip(place, 0.0, 1.0)
        basis = np.asarray(self._curves(inside))
        if (beyond := np.flatnonzero(place != inside)).size:
            basis[beyond] += (place - inside)[beyond, None] * self._curves(inside[beyond], nu=1)
        return basis


def _through(knots: np.ndarray, values: np.ndarray, cyclic: bool) -> "CubicSpline":
    with first_use:
        from scipy.interpolate import CubicSpline

    return CubicSpline(knots, values, bc_type="periodic" if cyclic else "natural")


def _quantile_knots(distinct: np.ndarray, count: int) -> np.ndarray:
    """Knots with equally many of the sorted values between them."""
    return np.interp(np.linspace(0, len(distinct) - 1, count), np.arange(len(distinct)), distinct)


def _cubic(distinct: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every natural cubic spline on k knots."""
    knots = _quantile_knots(distinct, k)
    return knots, np.eye(k), knots


def _cyclic(distinct: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every periodic cubic spline on k knots, of which the last is the first again."""
    knots = _quantile_knots(distinct, k)
    return knots, np.eye(k - 1)[np.arange(k) % (k - 1)], knots[:-1]


def _thin_plate(distinct: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The thin plate regression spline of Wood (2003).

    The full spline is a + b x + sum_i d_i |x - x_i|^3 over the distinct values, with sum d_i = sum d_i x_i = 0. Rank
    k keeps d in the span of the k leading eigenvectors of E_ij = |x_i - x_j|^3. To make the cost independent of the
    rows, each value is shared between its two neighbours on a fine grid, and the eigenvectors are those of
    sqrt(W) E sqrt(W), where W holds the grid's shares.
    """
    count = max(_THIN_PLATE_KNOTS, _KNOTS_A_FUNCTION * k)
    # Half by rank and half by distance, so that the grid resolves both a crowd and a long tail.
    progress = (np.linspace(0, 1, len(distinct)) + distinct) / 2
    knots = np.interp(np.linspace(0, 1, count), progress, distinct)
    position = np.interp(distinct, knots, np.arange(count))
    left = np.minimum(position.astype(np.int64), count - 2)
    shares = np.bincount(left, left + 1 - position, count) + np.bincount(left + 1, position - left, count)

    kernel, root = np.abs(knots - knots[:, None]) ** 3, np.sqrt(shares)[:, None]
    eigenvalues, vectors = np.linalg.eigh(root * kernel * root.T)
    leading = root * vectors[:, np.argsort(-np.abs(eigenvalues))[:k]]
    line = np.column_stack([np.ones(count), knots])
    allowed = leading @ np.linalg.qr(leading.T @ line, mode="complete").Q[:, 2:]
    return knots, np.linalg.qr(np.hstack([line, kernel @ allowed])).Q, np.linspace(0, 1, k)


@dataclass(frozen=True)
class Space:
    """One value of `bs`.

    Attributes
    ----------
    build
        From the sorted distinct values, scaled to run from 0 to 1, and k: the knots, the values at them of functions
        that span the space, and the points at which a tensor product measures this margin's size.
    """

    build: Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray, np.ndarray]]
    least_k: int
    cyclic: bool = False


SPACES = {"tp": Space(_thin_plate, 3), "cr": Space(_cubic, 3), "cc": Space(_cyclic, 4, cyclic=True)}


def make_spline(space: Space, distinct: np.ndarray, k: int, is_margin: bool) -> Spline:
    """The basis of a space for these sorted, distinct values.

    Which points the functions are orthonormal over changes the penalty of a tensor product, but not that of a
    spline alone, which takes all its knots as the steadier choice.
    """
    low, high = float(distinct[0]), float(distinct[-1])
    knots, spanning, points = space.build((distinct - low) / (high - low), k)
    curves = _through(knots, spanning, space.cyclic)
    points = points if is_margin or space.cyclic else knots
    at_points = curves(points) / np.sqrt(len(points))

    # Columns of `flat` give the constant and the line, and those of `rest` what is orthogonal to them.
    n_flat = 1 if space.cyclic else 2
    polynomials = np.vander(points, n_flat, increasing=True) / np.sqrt(len(points))
    orthonormal, triangle = np.linalg.qr(at_points)
    turn, sizes = np.linalg.qr(orthonormal.T @ polynomials, mode="complete")
    turn[:, :n_flat] *= np.sign(np.diag(sizes))
    flat, rest = np.split(np.linalg.solve(triangle, turn), [n_flat], axis=1)

    # The penalty is |root @ coefficients|^2. The SVD of the root keeps twice the digits of the penalty's eigenvalues.
    widths = np.diff(knots)[:, None]
    root = curves(knots[:-1, None] + widths * _GAUSS_NODES, nu=2) * np.sqrt(widths / 2)[:, :, None]
    _, singular, rotation = np.linalg.svd(root.reshape(-1, root.shape[-1]) @ rest, full_matrices=False)
    values = spanning @ np.hstack([flat, rest @ rotation[::-1].T])
    values *= np.where(values[0] > 0, -1.0, 1.0)
    values[:, 0] = 1.0
    if space.cyclic:
        values[-1] = values[0]
    # On evenly spread values the roughness grows as a beam's modes do. Scaled to match those, it makes coefficients of
    # variance sd^2 / roughness give wiggles of about the size sd. The median keeps a long tail from setting the scale.
    roughness, evenly = singular[::-1] ** 2, (1 + np.arange(len(singular)) / 1.5) ** 4
    roughness /= np.median(roughness / evenly)
    return Spline(low, high, knots, values, np.r_[np.zeros(n_flat), roughness], space.cyclic)
