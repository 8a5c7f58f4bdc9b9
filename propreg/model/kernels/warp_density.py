"""The compiled log-posterior in warped coordinates, which wraps another density.

A point z becomes that density's point by u = z + S(z_a, z_b), where a and b are the `outer` and the `inner` entry. S is
a cubic B-spline in both, with a value for each parameter. S_a depends on z_a alone, so the Jacobian is triangular, with
the determinant (1 + dS_a/dz_a) (1 + dS_b/dz_b). Beyond its last knots S stays as it is.
"""

import math

import numpy as np
from numba import types

from propreg.model.kernels.density import GRADIENT
from propreg.numerics.compiled import compiled, inlined
from propreg.numerics.memory import DOUBLES, Pointer, Record, at, call, doubles, layout, record_reader, start_of

#: `size` is the length of z, and comes first as in the wrapped record, `wrapped`, which the function `density` reads.
#: `shifts` holds the spline's coefficients, shaped (rows, columns, parameter). The knots are evenly spaced about 0.
WARPED = layout("size wrapped density n_parameters outer inner rows columns shifts", "row_spacing column_spacing")
_warped = record_reader(WARPED)

Four = tuple[float, float, float, float]


@inlined
def _basis(z: float, knots: int, spacing: float) -> tuple[int, Four, Four, Four]:
    """The first of the four knots that reach z; and their B-splines' values, slopes and curvatures there."""
    place = 0.0 if math.isnan(z) else min(max(z / spacing + (knots - 1) / 2, -2.0), knots + 1.0)
    cell, rate = math.floor(place), 1 / spacing
    t = place - cell
    s = 1 - t
    values = (s * s * s / 6, t * t * (t / 2 - 1) + 2 / 3, s * s * (s / 2 - 1) + 2 / 3, t * t * t / 6)
    slopes = (-s * s / 2 * rate, t * (1.5 * t - 2) * rate, s * (2 - 1.5 * s) * rate, t * t / 2 * rate)
    square = rate * rate
    return cell - 1, values, slopes, (s * square, (3 * t - 2) * square, (3 * s - 2) * square, t * square)


@inlined
def _shift(warped: Record, row: int, column: int) -> Pointer:
    """The coefficients at a pair of knots, or at the nearest pair that there is."""
    knot = min(max(row, 0), warped.rows - 1) * warped.columns + min(max(column, 0), warped.columns - 1)
    return at(doubles(warped.shifts), knot * warped.n_parameters)


@inlined
def _evaluate(warped: Record, z: Pointer, out: Pointer, wanted: int, memory: np.ndarray) -> float:
    u, a, b = start_of(memory), warped.outer, warped.inner
    row, of_a, slope_a, curve_a = _basis(z[a], warped.rows, warped.row_spacing)
    column, of_b, slope_b, curve_b = _basis(z[b], warped.columns, warped.column_spacing)
    for k in range(warped.size):
        u[k] = z[k]
    for i in range(4):
        for j in range(4):
            shift, weight = _shift(warped, row + i, column + j), of_a[i] * of_b[j]
            for k in range(warped.n_parameters):
                u[k] += weight * shift[k]
    result = call(warped.density, (warped.wrapped, u, out, wanted))
    if wanted != GRADIENT:
        return result

    # The two factors of the determinant, their derivatives, and what z_a and z_b gain through S.
    stretch_a, stretch_b, a_by_a, b_by_a, b_by_b, d_a, d_b = 1.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0
    for i in range(4):
        for j in range(4):
            shift, pull = _shift(warped, row + i, column + j), 0.0
            for k in range(warped.n_parameters):
                pull += out[k] * shift[k]
            by_a, by_b = slope_a[i] * of_b[j], of_a[i] * slope_b[j]
            d_a, d_b = d_a + by_a * pull, d_b + by_b * pull
            stretch_a, stretch_b = stretch_a + by_a * shift[a], stretch_b + by_b * shift[b]
            a_by_a += curve_a[i] * of_b[j] * shift[a]
            b_by_a += slope_a[i] * slope_b[j] * shift[b]
            b_by_b += of_a[i] * curve_b[j] * shift[b]
    out[a] += d_a + a_by_a / stretch_a + b_by_a / stretch_b
    out[b] += d_b + b_by_b / stretch_b
    return result + math.log(stretch_a * stretch_b)


@compiled(types.float64(types.int64, DOUBLES, DOUBLES, types.int64))
def log_density(address: int, z: Pointer, out: Pointer, wanted: int) -> float:
    """As `density.log_density`, at z."""
    warped = _warped(address, 0)
    return _evaluate(warped, z, out, wanted, np.empty(warped.size))
