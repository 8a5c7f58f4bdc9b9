"""The compiled log-posterior, on a space without limits.

A point u becomes the prior's coordinates by mapping each into its range. Group effects are then placed given all
that comes before them, and a sparse matrix gives theta. The gradient runs back the same way.
"""

import math

import numpy as np
from numba import types

from propreg.numerics.compiled import compiled, inlined
from propreg.numerics.memory import (
    DOUBLES,
    Pointer,
    Record,
    at,
    call,
    doubles,
    integers,
    layout,
    on_stack,
    record_reader,
    start_of,
)

POSTERIOR = layout(
    "size reported coordinates n_factors factors weights to_theta n_terms terms most_rank coupling pull precision "
    "add_rows model blocks shear sheared read n_read",
    "mean",
)
SPARSE = layout("starts columns values")
#: `link` takes a constant from its natural scale, which ends at `bottom` and `top`, to theta.
COORDINATE = layout("link", "low high bottom top")
FACTOR = layout("kind", "a b c")
TERM = layout("hyper rank correlated start levels")
LINKS = ("identity", "log", "logit")
KINDS = ("Normal", "StudentT", "LogNormal", "Gamma", "Beta", "Correlation")
_posterior, _sparse, _coordinate, _factor, _term = (
    record_reader(each) for each in (POSTERIOR, SPARSE, COORDINATE, FACTOR, TERM)
)


@inlined
def _row_dot(address: int, row: int, vector: Pointer) -> float:
    matrix, result = _sparse(address, 0), 0.0
    starts, columns, values = integers(matrix.starts), integers(matrix.columns), doubles(matrix.values)
    for i in range(starts[row], starts[row + 1]):
        result += values[i] * vector[columns[i]]
    return result


@inlined
def _add_row(address: int, row: int, times: float, vector: Pointer) -> None:
    matrix = _sparse(address, 0)
    starts, columns, values = integers(matrix.starts), integers(matrix.columns), doubles(matrix.values)
    for i in range(starts[row], starts[row + 1]):
        vector[columns[i]] += values[i] * times


@inlined
def _into_range(coordinate: Record, u: float) -> tuple[float, float, float, float, float]:
    """The value, its distance from `top`, its derivative, and the log of that derivative with its own."""
    low, high = coordinate.low, coordinate.high
    if low == -math.inf:
        return u, 0.0, 1.0, 0.0, 0.0
    if high == math.inf:
        rate = math.exp(u)
        return low + rate, 0.0, rate, u, 1.0
    odds = math.exp(-abs(u))
    most = 1.0 / (1.0 + odds)
    share, rest = (odds * most, most) if u < 0 else (most, odds * most)
    width, both = high - low, odds * most * most
    return low + width * share, coordinate.top - high + width * rest, width * both, math.log(both), rest - share


@inlined
def _log_prior(factor: Record, x: float) -> tuple[float, float]:
    """Up to a constant, with its derivative. The cases are in the order of KINDS."""
    kind, a, b, c = factor.kind, factor.a, factor.b, factor.c
    if kind == 0:
        z = (x - a) / b
        return -0.5 * z * z, -z / b
    if kind == 1:
        z = (x - b) / c
        return -0.5 * (a + 1) * math.log1p(z * z / a), -(a + 1) * z / (c * (a + z * z))
    if kind == 2:
        z = (math.log(x) - a) / b
        return -0.5 * z * z - math.log(x), -(z / b + 1) / x
    if kind == 3:
        return (a - 1) * math.log(x) - b * x, (a - 1) / x - b
    if kind == 4:
        return (a - 1) * math.log(x) + (b - 1) * math.log1p(-x), (a - 1) / x - (b - 1) / (1 - x)
    return (a - 1) * math.log1p(-x * x), -2 * (a - 1) * x / (1 - x * x)


@inlined
def _partial(term: Record, v: Pointer, k: int, j: int) -> float:
    return v[term.hyper + term.rank + k * (k - 1) // 2 + j] if term.correlated else 0.0


@inlined
def _cholesky(term: Record, v: Pointer, root: Pointer) -> None:
    """The lower factor of one level's covariance, from its sds and partial correlations."""
    for k in range(term.rank):
        left = v[term.hyper + k]
        for j in range(k):
            partial = _partial(term, v, k, j)
            root[k * term.rank + j] = left * partial
            left *= math.sqrt(1 - partial * partial)
        root[k * term.rank + k] = left


@inlined
def _cholesky_back(term: Record, v: Pointer, root: Pointer, by_root: Pointer, by_v: Pointer) -> None:
    for k in range(term.rank):
        row, left = k * term.rank, root[k * term.rank + k]
        later = by_root[row + k] * left
        for j in range(k - 1, -1, -1):
            partial = _partial(term, v, k, j)
            left /= math.sqrt(1 - partial * partial)
            if term.correlated:
                slope = by_root[row + j] * left - later * partial / (1 - partial * partial)
                by_v[term.hyper + term.rank + k * (k - 1) // 2 + j] += slope
            later += by_root[row + j] * root[row + j]
        by_v[term.hyper + k] += later / v[term.hyper + k]


@inlined
def _place_effects(
    posterior: Record, u: Pointer, v: Pointer, standard: Pointer, pulls: Pointer, root: Pointer
) -> float:
    """Put each effect u sds from its mean under a normal approximation to its likelihood, times its prior.

    With little data on a level this is the non-centred form and with much the centred one, so u is near a standard
    normal in both. Returns the effects' log-prior and the log-Jacobian.
    """
    pull, precision, result, shrinkage = doubles(posterior.pull), doubles(posterior.precision), 0.0, 1.0
    for t in range(posterior.n_terms):
        term = _term(posterior.terms, t)
        _cholesky(term, v, root)
        for first in range(term.start, term.start + term.levels * term.rank, term.rank):
            for k in range(term.rank):
                e, sd, mean = first + k, root[k * term.rank + k], 0.0
                for j in range(k):
                    mean += root[k * term.rank + j] * standard[first + j]
                pulls[e] = pull[e] - _row_dot(posterior.coupling, e, v) - precision[e] * mean
                shrink = 1 / math.sqrt(1 + sd * sd * precision[e])
                standard[e] = shrink * (u[e] + shrink * sd * pulls[e])
                v[e] = mean + sd * standard[e]
                result, shrinkage = result - 0.5 * standard[e] ** 2, shrinkage * shrink
                if shrinkage < 1e-150:
                    result, shrinkage = result + math.log(shrinkage), 1.0
    return result + math.log(shrinkage)


@inlined
def _place_effects_back(
    posterior: Record,
    u: Pointer,
    v: Pointer,
    standard: Pointer,
    pulls: Pointer,
    root: Pointer,
    by_v: Pointer,
    by_u: Pointer,
) -> None:
    precision = doubles(posterior.precision)
    for t in range(posterior.n_terms - 1, -1, -1):
        term = _term(posterior.terms, t)
        rank = term.rank
        by_root = at(root, rank * rank)
        _cholesky(term, v, root)
        for i in range(rank * rank):
            by_root[i] = 0.0
        for first in range(term.start + (term.levels - 1) * rank, term.start - 1, -rank):
            for k in range(rank):
                by_u[first + k] = -standard[first + k]
            for k in range(rank - 1, -1, -1):
                e, sd = first + k, root[k * rank + k]
                kept = 1 / (1 + sd * sd * precision[e])
                shrink, by_standard = math.sqrt(kept), by_u[e] + sd * by_v[e]
                by_pull, by_u[e] = by_standard * sd * kept, by_standard * shrink
                moved = kept * (pulls[e] * (2 * kept - 1) - u[e] * sd * precision[e] * shrink)
                by_root[k * rank + k] += standard[e] * by_v[e] + by_standard * moved - sd * precision[e] * kept
                by_mean = by_v[e] - precision[e] * by_pull
                _add_row(posterior.coupling, e, -by_pull, by_v)
                for j in range(k):
                    by_root[k * rank + j] += by_mean * standard[first + j]
                    by_u[first + j] += by_mean * root[k * rank + j]
        _cholesky_back(term, v, root, by_root, by_v)


#: The last argument is 1 to write the gradient to the pointer before it, or 0 to write theta there and stop.
DENSITY = types.float64(types.int64, DOUBLES, DOUBLES, types.int64)


@compiled(DENSITY)
def log_density(address: int, u: Pointer, out: Pointer, whole: int) -> float:
    posterior = _posterior(address, 0)
    size, reported = posterior.size, posterior.reported
    room = np.zeros(6 * size + 3 * reported + 2 * posterior.most_rank**2)
    v = start_of(room)
    by_v, standard, pulls = at(v, size), at(v, 2 * size), at(v, 3 * size)
    theta, by_theta = at(v, 4 * size) if whole else out, at(v, 5 * size)
    by_natural, rate, link_rate = at(v, 6 * size), at(v, 6 * size + reported), at(v, 6 * size + 2 * reported)
    root, result = at(link_rate, reported), 0.0

    for j in range(reported):
        v[j], standard[j], rate[j], log_rate, pulls[j] = _into_range(_coordinate(posterior.coordinates, j), u[j])
        result += log_rate
    sheared, read, shear_slopes = posterior.sheared, posterior.read, on_stack(2)
    if posterior.shear:
        # A shear has a unit Jacobian, so only the moved entry's own term changes.
        j, coordinate = sheared, _coordinate(posterior.coordinates, sheared)
        moved = u[j] + call(posterior.shear, (at(v, read), posterior.mean, shear_slopes))
        result -= _into_range(coordinate, u[j])[3]
        v[j], standard[j], rate[j], log_rate, pulls[j] = _into_range(coordinate, moved)
        result += log_rate
    for i in range(posterior.n_factors if whole else 0):
        value, slope = _log_prior(_factor(posterior.factors, i), _row_dot(posterior.weights, i, v))
        result += value
        _add_row(posterior.weights, i, slope, by_natural)
    for j in range(reported):
        coordinate, link_rate[j] = _coordinate(posterior.coordinates, j), 1.0
        if coordinate.link == 1:
            v[j], link_rate[j] = math.log(v[j]), 1 / v[j]
        elif coordinate.link == 2:
            below, above = v[j] - coordinate.bottom, standard[j]
            v[j], link_rate[j] = math.log(below / above), 1 / below + 1 / above
    if posterior.n_terms:
        result += _place_effects(posterior, u, v, standard, pulls, root)
    for j in range(size):
        theta[j] = _row_dot(posterior.to_theta, j, v)

    if whole:
        result += call(posterior.add_rows, (posterior.model, theta, 0, posterior.blocks, by_theta))
        for j in range(size):
            _add_row(posterior.to_theta, j, by_theta[j], by_v)
        _place_effects_back(posterior, u, v, standard, pulls, root, by_v, out)
        for j in range(reported):
            out[j] = (by_v[j] * link_rate[j] + by_natural[j]) * rate[j] + pulls[j]
        for j in range(posterior.n_read):
            out[read + j] += out[sheared] * shear_slopes[j] * rate[read + j]
    room[0] = result
    return room[0]


@compiled(types.float64(types.int64, types.int64, DOUBLES, types.int64, DOUBLES, DOUBLES, types.int64))
def at_points(density: int, address: int, points: Pointer, n: int, values: Pointer, out: Pointer, whole: int) -> float:
    size = _posterior(address, 0).size
    for i in range(n):
        values[i] = call(density, (address, at(points, i * size), at(out, i * size), whole))
    return 0.0
