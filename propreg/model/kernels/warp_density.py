"""The compiled log-posterior in warped coordinates, which wraps another density.

A point z becomes that density's point by u = z + S(z_a, z_b, z_c), where a, b and c are three of the parameters. S is a
cubic B-spline in each, with a value for every parameter, and beyond its last knots it stays as it is. S_a depends on
z_a alone, and S_b on z_a and z_b. So the Jacobian is triangular, and its determinant is the product of the three
stretches, such as 1 + dS_b/dz_b.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from propreg.model.kernels.density import GRADIENT
from propreg.numerics.compiled import compiled, inlined
from propreg.numerics.memory import DOUBLES, Pointer, Record, at, call, doubles, layout, record_reader, start_of

#: `size` is the length of z, and comes first as in the wrapped record, `wrapped`, which the function `density` reads.
#: `axes` is the address of three AXIS records, and `shifts` that of S's coefficients, shaped (a, b, c, parameter).
#: The derivative in each axis is kept within `most_ripple` of a standard normal's. It is exact if that is infinite.
WARPED = layout("size wrapped density n_parameters axes shifts", "most_ripple")
#: The knots of one `entry` of z, evenly spaced about 0 and `stride` apart in `shifts`. With one knot, S ignores it.
AXIS = layout("entry knots stride", "spacing")
_warped, _axis = record_reader(WARPED), record_reader(AXIS)

_Four = tuple[float, float, float, float]


class _Splines(NamedTuple):
    """The B-splines of one axis that are not 0 at a z, of which there are `reach` from the `first` knot on."""

    first: int
    reach: int
    values: _Four
    slopes: _Four
    curvatures: _Four


@inlined
def _splines(axis: Record, z: float) -> _Splines:
    if axis.knots == 1 or math.isnan(z):
        return _Splines(0, 1, (1.0, 0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 0.0))
    rate = 1 / axis.spacing
    place = min(max(z * rate + (axis.knots - 1) / 2, -2.0), axis.knots + 1.0)
    cell = math.floor(place)
    t, s, square = place - cell, cell + 1 - place, rate * rate
    return _Splines(
        cell - 1,
        4,
        (s * s * s / 6, t * t * (t / 2 - 1) + 2 / 3, s * s * (s / 2 - 1) + 2 / 3, t * t * t / 6),
        (-s * s / 2 * rate, t * (1.5 * t - 2) * rate, s * (2 - 1.5 * s) * rate, t * t / 2 * rate),
        (s * square, (3 * t - 2) * square, (3 * s - 2) * square, t * square),
    )


@inlined
def _along(shifts: Pointer, axis: Record, knot: int) -> Pointer:
    """The coefficients at a knot, or at the nearest that there is."""
    return at(shifts, min(max(knot, 0), axis.knots - 1) * axis.stride)


@inlined
def _evaluate(warped: Record, z: Pointer, out: Pointer, wanted: int, memory: np.ndarray) -> float:
    u, shifts = start_of(memory), doubles(warped.shifts)
    axis_a, axis_b, axis_c = _axis(warped.axes, 0), _axis(warped.axes, 1), _axis(warped.axes, 2)
    a, b, c = _splines(axis_a, z[axis_a.entry]), _splines(axis_b, z[axis_b.entry]), _splines(axis_c, z[axis_c.entry])
    for m in range(warped.size):
        u[m] = z[m]
    for i in range(a.reach):
        for j in range(b.reach):
            line = _along(_along(shifts, axis_a, a.first + i), axis_b, b.first + j)
            for k in range(c.reach):
                shift, weight = _along(line, axis_c, c.first + k), a.values[i] * b.values[j] * c.values[k]
                for m in range(warped.n_parameters):
                    u[m] += weight * shift[m]
    result = call(warped.density, (warped.wrapped, u, out, wanted))
    if wanted != GRADIENT:
        return result

    # The stretches; their derivatives, where b_by_a is that of b's in z_a; and what each z gains through S.
    stretch_a = stretch_b = stretch_c = 1.0
    a_by_a = b_by_a = b_by_b = c_by_a = c_by_b = c_by_c = d_a = d_b = d_c = 0.0
    for i in range(a.reach):
        for j in range(b.reach):
            line = _along(_along(shifts, axis_a, a.first + i), axis_b, b.first + j)
            weight, by_a, by_b = a.values[i] * b.values[j], a.slopes[i] * b.values[j], a.values[i] * b.slopes[j]
            own_a, own_b = line[axis_a.entry], line[axis_b.entry]
            stretch_a, stretch_b = stretch_a + by_a * own_a, stretch_b + by_b * own_b
            a_by_a += a.curvatures[i] * b.values[j] * own_a
            b_by_a += a.slopes[i] * b.slopes[j] * own_b
            b_by_b += a.values[i] * b.curvatures[j] * own_b
            for k in range(c.reach):
                shift, pull = _along(line, axis_c, c.first + k), 0.0
                for m in range(warped.n_parameters):
                    pull += out[m] * shift[m]
                d_a, d_b = d_a + by_a * c.values[k] * pull, d_b + by_b * c.values[k] * pull
                d_c += weight * c.slopes[k] * pull
                own_slope = c.slopes[k] * shift[axis_c.entry]
                stretch_c += weight * own_slope
                c_by_a, c_by_b = c_by_a + by_a * own_slope, c_by_b + by_b * own_slope
                c_by_c += weight * c.curvatures[k] * shift[axis_c.entry]
    out[axis_a.entry] += d_a + a_by_a / stretch_a + b_by_a / stretch_b + c_by_a / stretch_c
    out[axis_b.entry] += d_b + b_by_b / stretch_b + c_by_b / stretch_c
    out[axis_c.entry] += d_c + c_by_c / stretch_c
    for depth in range(3):
        axis = _axis(warped.axes, depth)
        if axis.knots > 1:
            ripple = out[axis.entry] + z[axis.entry]
            out[axis.entry] += min(max(ripple, -warped.most_ripple), warped.most_ripple) - ripple
    return result + math.log(stretch_a * stretch_b * stretch_c)


@compiled(types.float64(types.int64, DOUBLES, DOUBLES, types.int64))
def log_density(address: int, z: Pointer, out: Pointer, wanted: int) -> float:
    """As `density.log_density`, at z."""
    warped = _warped(address, 0)
    return _evaluate(warped, z, out, wanted, np.empty(warped.size))
