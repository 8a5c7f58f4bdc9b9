"""The compiled log-posterior, on a space without limits.

A point u becomes the prior's coordinates v: each parameter is mapped into its range, and the latent effects are then
placed given all that comes before them. A sparse matrix, and the links of the constants, take v to theta. The priors
read v and the likelihood reads theta. The gradient runs back the same way.

A name that begins with `d_` is the derivative of the log-posterior in what follows.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from propreg.model.kernels.coordinates import COORDINATE, PRIOR, add_row, into_range, linked, log_prior, row_dot
from propreg.model.kernels.placement import APPROXIMATION, TERM, Placement, place, place_adjoint
from propreg.numerics.compiled import compiled, inlined
from propreg.numerics.memory import DOUBLES, Pointer, Record, at, call, layout, record_reader, start_of

#: Counts, and the addresses of what they count: a COORDINATE for each parameter; a PRIOR and a row of the sparse
#: `weights` for each prior; and the latent TERMs, in the order in which they are placed. `add_rows` is the likelihood's
#: pass, and `model` and `blocks` are its arguments.
POSTERIOR = layout(
    "size n_parameters coordinates n_priors priors weights to_theta n_terms terms most_rank approximation "
    "add_rows model blocks"
)
_posterior, _coordinate, _prior, _term, _approximation = (
    record_reader(each) for each in (POSTERIOR, COORDINATE, PRIOR, TERM, APPROXIMATION)
)

#: What `log_density` writes. Only with the gradient does it return the log-density.
THETA, GRADIENT, COORDINATES = range(3)


class _Work(NamedTuple):
    """The arrays of one evaluation, beside those of placing. The middle three are fields of `InRange`."""

    placement: Placement
    theta: Pointer
    d_theta: Pointer
    headroom: Pointer
    rate: Pointer
    log_jacobian_slope: Pointer
    link_rate: Pointer


# The number of arrays that `_work` lays out.
_ARRAYS = 13


@inlined
def _work(memory: np.ndarray, u: Pointer, d_u: Pointer) -> _Work:
    """Name the rows of `memory`."""
    first, length = start_of(memory), memory.shape[1]
    placement = Placement(
        u=u,
        d_u=d_u,
        v=first,
        d_v=at(first, length),
        standard=at(first, 2 * length),
        residual_pull=at(first, 3 * length),
        spread=at(first, 4 * length),
        root=at(first, 5 * length),
        d_root=at(first, 6 * length),
    )
    return _Work(
        placement=placement,
        theta=at(first, 7 * length),
        d_theta=at(first, 8 * length),
        headroom=at(first, 9 * length),
        rate=at(first, 10 * length),
        log_jacobian_slope=at(first, 11 * length),
        link_rate=at(first, 12 * length),
    )


@inlined
def _set_coordinates(posterior: Record, work: _Work) -> float:
    """Write v. Returns the log-Jacobian, plus the log-density of the group effects under their law."""
    result = 0.0
    for j in range(posterior.n_parameters):
        mapped = into_range(_coordinate(posterior.coordinates, j), work.placement.u[j])
        work.placement.v[j], work.headroom[j] = mapped.value, mapped.headroom
        work.rate[j], work.log_jacobian_slope[j] = mapped.rate, mapped.log_jacobian_slope
        result += mapped.log_jacobian
    for t in range(posterior.n_terms):
        result += place(_term(posterior.terms, t), _approximation(posterior.approximation, 0), work.placement)
    return result


@inlined
def _set_theta(posterior: Record, work: _Work) -> None:
    v = work.placement.v
    for j in range(posterior.size):
        work.theta[j] = row_dot(posterior.to_theta, j, v)
    for j in range(posterior.n_parameters):
        coordinate, work.link_rate[j] = _coordinate(posterior.coordinates, j), 1.0
        if coordinate.bottom > -math.inf:
            work.theta[j], work.link_rate[j] = linked(coordinate, v[j], work.headroom[j])


@inlined
def _add_priors(posterior: Record, work: _Work) -> float:
    """Returns the sum of the log-priors, and adds their gradient to d_v."""
    result = 0.0
    for i in range(posterior.n_priors):
        value, slope = log_prior(_prior(posterior.priors, i), row_dot(posterior.weights, i, work.placement.v))
        result += value
        add_row(posterior.weights, i, slope, work.placement.d_v)
    return result


@inlined
def _pull_back(posterior: Record, work: _Work) -> None:
    """The adjoints of `_set_theta` and of `_set_coordinates`: from d_theta, through d_v, to d_u."""
    d_u, d_v = work.placement.d_u, work.placement.d_v
    for j in range(posterior.n_parameters):
        work.d_theta[j] *= work.link_rate[j]
    for j in range(posterior.size):
        add_row(posterior.to_theta, j, work.d_theta[j], d_v)
    for t in range(posterior.n_terms - 1, -1, -1):
        place_adjoint(_term(posterior.terms, t), _approximation(posterior.approximation, 0), work.placement)
    for j in range(posterior.n_parameters):
        d_u[j] = d_v[j] * work.rate[j] + work.log_jacobian_slope[j]


@inlined
def _evaluate(posterior: Record, u: Pointer, out: Pointer, wanted: int, memory: np.ndarray) -> float:
    work = _work(memory, u, out)
    result = _set_coordinates(posterior, work)
    _set_theta(posterior, work)
    if wanted != GRADIENT:
        source = work.theta if wanted == THETA else work.placement.v
        for j in range(posterior.size):
            out[j] = source[j]
        return 0.0
    result += _add_priors(posterior, work)
    result += call(posterior.add_rows, (posterior.model, work.theta, 0, posterior.blocks, work.d_theta))
    _pull_back(posterior, work)
    return result


@compiled(types.float64(types.int64, DOUBLES, DOUBLES, types.int64))
def log_density(address: int, u: Pointer, out: Pointer, wanted: int) -> float:
    """The log-posterior at u, up to a constant. `out` receives THETA, the GRADIENT in u, or the COORDINATES v."""
    posterior = _posterior(address, 0)
    # numba frees an array after its last use by name. As an argument it lasts for the call, and so do pointers into it.
    memory = np.zeros((_ARRAYS, max(posterior.size, posterior.most_rank**2)))
    return _evaluate(posterior, u, out, wanted, memory)


@compiled(types.float64(types.int64, types.int64, DOUBLES, types.int64, DOUBLES, DOUBLES, types.int64))
def at_points(density: int, address: int, points: Pointer, n: int, values: Pointer, out: Pointer, wanted: int) -> float:
    """Call `log_density`, whose address is `density`, at each of n points."""
    size = _posterior(address, 0).size
    for i in range(n):
        values[i] = call(density, (address, at(points, i * size), at(out, i * size), wanted))
    return 0.0
