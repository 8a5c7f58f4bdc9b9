"""The compiled log-posterior of a model with smooths, which wraps that of `density`.

That density leaves the penalised coefficients flat and untransformed. Here a point x is its point u with two changes:
the smooths' sds stand between the parameters and the latent effects, and each penalised coefficient is placed as a
group effect is. Given those before it, coefficient b has a log-likelihood near r b - h b^2 / 2 and a prior precision
s, so with a = h + s,

    b = r / a + x / sqrt(a),

and x is near a standard normal whatever the sds are. A name that begins with `d_` is a derivative of the log-posterior.
"""

import math

import numpy as np
from numba import types

from propreg.model.kernels.coordinates import COORDINATE, PRIOR, add_row, into_range, log_prior, row_dot
from propreg.model.kernels.density import GRADIENT
from propreg.numerics.compiled import compiled, inlined
from propreg.numerics.memory import DOUBLES, Pointer, Record, at, call, layout, record_reader, start_of

#: `size` is the length of x, and comes first as in the wrapped record, `inner`, which the function `density` reads.
#: Each sd has a COORDINATE and a PRIOR. Each COEFFICIENT has a row of two sparse matrices: its `roughness` under each
#: sd, and its `coupling` with the entries of u, by which r = pull - coupling @ u.
SMOOTHED = layout("size inner density first_sd n_sds coordinates priors n_coefficients coefficients roughness coupling")
COEFFICIENT = layout("position", "pull information")
_smoothed, _coordinate, _prior, _coefficient = (
    record_reader(each) for each in (SMOOTHED, COORDINATE, PRIOR, COEFFICIENT)
)
# The rows of an evaluation's memory. A smoothing parameter, lambda, is 1 / sd^2.
_U, _D_U, _LAMBDA, _D_LAMBDA, _PULL, _ARRAYS = range(6)


@inlined
def _place(smoothed: Record, x: Pointer, u: Pointer, lambdas: Pointer, pulls: Pointer) -> float:
    """Write the penalised coefficients in u. Returns their log-prior and the log-Jacobian."""
    result = 0.0
    for j in range(smoothed.n_coefficients):
        coefficient, prior = _coefficient(smoothed.coefficients, j), row_dot(smoothed.roughness, j, lambdas)
        precision = coefficient.information + prior
        pulls[j] = coefficient.pull - row_dot(smoothed.coupling, j, u)
        u[coefficient.position] = b = pulls[j] / precision + x[coefficient.position] / math.sqrt(precision)
        result += 0.5 * (math.log(prior / precision) - prior * b * b)
    return result


@inlined
def _place_adjoint(
    smoothed: Record, x: Pointer, u: Pointer, lambdas: Pointer, pulls: Pointer, d_u: Pointer, d_lambdas: Pointer
) -> None:
    """Turn each penalised coefficient's entry of d_u into the derivative in its x, and add to d_lambdas."""
    for j in range(smoothed.n_coefficients - 1, -1, -1):
        coefficient, prior = _coefficient(smoothed.coefficients, j), row_dot(smoothed.roughness, j, lambdas)
        position, variance = coefficient.position, 1 / (coefficient.information + prior)
        b, sd = u[position], math.sqrt(variance)
        d_b = d_u[position] - prior * b
        # db/ds = -(r / a + x / (2 sqrt(a))) / a.
        b_rate = -variance * (pulls[j] * variance + 0.5 * x[position] * sd)
        add_row(smoothed.roughness, j, 0.5 * (1 / prior - variance - b * b) + d_b * b_rate, d_lambdas)
        add_row(smoothed.coupling, j, -d_b * variance, d_u)
        d_u[position] = d_b * sd


@inlined
def _evaluate(smoothed: Record, x: Pointer, out: Pointer, wanted: int, memory: np.ndarray) -> float:
    start, size, first, n_sds = start_of(memory), smoothed.size, smoothed.first_sd, smoothed.n_sds
    u, d_u, pulls = at(start, _U * size), at(start, _D_U * size), at(start, _PULL * size)
    lambdas, d_lambdas = at(start, _LAMBDA * size), at(start, _D_LAMBDA * size)
    for j in range(size - n_sds):
        u[j] = x[j if j < first else j + n_sds]
    for m in range(n_sds):
        lambdas[m] = into_range(_coordinate(smoothed.coordinates, m), x[first + m]).value ** -2.0
    result = _place(smoothed, x, u, lambdas, pulls)
    if wanted != GRADIENT:
        call(smoothed.density, (smoothed.inner, u, out, wanted))
        for m in range(n_sds):
            out[size - n_sds + m] = lambdas[m] ** -0.5
        return 0.0

    result += call(smoothed.density, (smoothed.inner, u, d_u, wanted))
    _place_adjoint(smoothed, x, u, lambdas, pulls, d_u, d_lambdas)
    for j in range(size - n_sds):
        out[j if j < first else j + n_sds] = d_u[j]
    for m in range(n_sds):
        sd = into_range(_coordinate(smoothed.coordinates, m), x[first + m])
        value, slope = log_prior(_prior(smoothed.priors, m), sd.value)
        result += value + sd.log_jacobian
        out[first + m] = (slope - 2 * lambdas[m] / sd.value * d_lambdas[m]) * sd.rate + sd.log_jacobian_slope
    return result


@compiled(types.float64(types.int64, DOUBLES, DOUBLES, types.int64))
def log_density(address: int, x: Pointer, out: Pointer, wanted: int) -> float:
    """As `density.log_density`. In theta and in the coordinates, the sds come last."""
    smoothed = _smoothed(address, 0)
    return _evaluate(smoothed, x, out, wanted, np.zeros((_ARRAYS, smoothed.size)))
