"""A posterior in warped coordinates, laid out for `propreg.model.kernels.warp_density`."""

from typing import NamedTuple

import numpy as np

from propreg.model.kernels import density, warp_density
from propreg.model.posterior import at_points
from propreg.model.smoothed_posterior import AnyPosterior
from propreg.numerics.memory import Arena


class Warp(NamedTuple):
    """A smooth one-to-one map from z to a posterior's u, which bends with two of the parameters.

    Attributes
    ----------
    outer, inner
        The places of those two.
    outer_knots, inner_knots
        Values of their z, evenly spaced about 0.
    coefficients
        Of a cubic B-spline in both, shaped (outer knot, inner knot, parameter). It gives the u of those two, and what
        each other parameter adds to its z. The outer's must increase down the first axis and be level along the
        second, and the inner's must increase along the second.
    """

    outer: int
    inner: int
    outer_knots: np.ndarray
    inner_knots: np.ndarray
    coefficients: np.ndarray


class WarpedPosterior:
    """The log-posterior over z. The attributes are those of `Posterior`, and a draw's theta is the same under both."""

    def __init__(self, plain: AnyPosterior, warp: Warp) -> None:
        self._plain, self._arena = plain, Arena()
        self.size, self.n_parameters = plain.size, plain.n_parameters
        # A B-spline whose coefficients are its knots is z itself, so this leaves the coefficients of u - z.
        shifts = warp.coefficients.copy()
        shifts[..., warp.outer] -= warp.outer_knots[:, None]
        shifts[..., warp.inner] -= warp.inner_knots
        self.density = warp_density.log_density.address
        self.address = self._arena.record(
            warp_density.WARPED,
            size=self.size,
            wrapped=plain.address,
            density=plain.density,
            n_parameters=self.n_parameters,
            outer=warp.outer,
            inner=warp.inner,
            rows=len(warp.outer_knots),
            columns=len(warp.inner_knots),
            shifts=self._arena.address(shifts),
            row_spacing=warp.outer_knots[1] - warp.outer_knots[0],
            column_spacing=warp.inner_knots[1] - warp.inner_knots[0],
        )

    def evaluate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return at_points(self.density, self.address, points, density.GRADIENT)


#: What a chain can move in.
Target = AnyPosterior | WarpedPosterior
