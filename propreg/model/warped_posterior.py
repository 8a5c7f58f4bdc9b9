"""A posterior in warped coordinates, laid out for `propreg.model.kernels.warp_density`."""

import copy
import math
from typing import NamedTuple

import numpy as np

from propreg.model.kernels import density, warp_density
from propreg.model.posterior import at_points
from propreg.model.smoothed_posterior import AnyPosterior
from propreg.numerics.memory import Arena, record

# In log-density for each sd of an axis: see `WarpedPosterior.steadied`.
_MOST_RIPPLE = 1.2


class Warp(NamedTuple):
    """A smooth one-to-one map from z to a posterior's u, which bends with two or three of the parameters.

    Attributes
    ----------
    axes, knots
        The places of those parameters, and for each some values of its z, evenly spaced about 0.
    coefficients
        Of a cubic B-spline in those z, with a last axis for the parameters. It gives the u of those that are axes, and
        what each other adds to its z. Those of an axis must increase along it, and be level along any later one.
    """

    axes: tuple[int, ...]
    knots: tuple[np.ndarray, ...]
    coefficients: np.ndarray


class WarpedPosterior:
    """The log-posterior over z. The attributes are those of `Posterior`, and a draw's theta is the same under both."""

    def __init__(self, plain: AnyPosterior, warp: Warp) -> None:
        self._plain, self._arena, self.axes = plain, Arena(), warp.axes
        self.size, self.n_parameters = plain.size, plain.n_parameters
        shifts, axes = warp.coefficients.copy(), np.zeros(3, warp_density.AXIS)
        axes["knots"] = 1
        for depth, (entry, knots) in enumerate(zip(warp.axes, warp.knots, strict=True)):
            # A B-spline whose coefficients are its knots is z itself, so this leaves the coefficients of u - z.
            np.moveaxis(shifts[..., entry], depth, -1)[:] -= knots
            stride, spacing = shifts.strides[depth] // shifts.itemsize, knots[1] - knots[0]
            axes[depth] = record(warp_density.AXIS, entry=entry, knots=len(knots), stride=stride, spacing=spacing)
        self.density = warp_density.log_density.address
        self._fields = {
            "size": self.size,
            "wrapped": plain.address,
            "density": plain.density,
            "n_parameters": self.n_parameters,
            "axes": self._arena.address(axes, warp_density.AXIS),
            "shifts": self._arena.address(shifts),
        }
        self.address = self._arena.record(warp_density.WARPED, most_ripple=math.inf, **self._fields)

    def steadied(self) -> "WarpedPosterior":
        """The same density, with a derivative along each axis that stays near a standard normal's.

        Between its knots the spline misses the quantiles a little, which leaves low but steep ripples. A long
        step that lands on one is thrown far off. The leapfrog is reversible and keeps volume under any force, and the
        draws are weighted by the true density, so steering by a gentler force leaves them exact. But smaller steps
        then no longer remove all of the error in energy, so it does not suit a high target for acceptance.
        """
        steadied = copy.copy(self)
        steadied.address = self._arena.record(warp_density.WARPED, most_ripple=_MOST_RIPPLE, **self._fields)
        return steadied

    def evaluate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return at_points(self.density, self.address, points, density.GRADIENT)


#: What a chain can move in.
Target = AnyPosterior | WarpedPosterior
