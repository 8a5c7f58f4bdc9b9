"""Compiled pieces of the log-posterior for single numbers: ranges, priors, and sparse linear maps between them."""

import math
from typing import NamedTuple

from propreg.numerics.compiled import inlined
from propreg.numerics.memory import Pointer, Record, doubles, integers, layout, record_reader

#: The addresses of a matrix's arrays in compressed sparse row form.
SPARSE = layout("starts columns values")
#: A coordinate lies between `low` and `high`. If it is a constant, its link maps (`bottom`, `top`) onto the line.
COORDINATE = layout("", "low high bottom top")
#: A prior: its kind, and the fields of its class in `propreg.priors`, in order.
PRIOR = layout("kind", "first second third")
NORMAL, STUDENT_T, LOG_NORMAL, GAMMA, BETA, CORRELATION, UNIFORM = range(7)
_sparse = record_reader(SPARSE)


@inlined
def row_dot(address: int, row: int, vector: Pointer) -> float:
    """One entry of the sparse matrix times the vector."""
    matrix, result = _sparse(address, 0), 0.0
    starts, columns, values = integers(matrix.starts), integers(matrix.columns), doubles(matrix.values)
    for i in range(starts[row], starts[row + 1]):
        result += values[i] * vector[columns[i]]
    return result


@inlined
def add_row(address: int, row: int, times: float, vector: Pointer) -> None:
    """Add a multiple of one row of the sparse matrix to the vector. It is the adjoint of `row_dot`."""
    matrix = _sparse(address, 0)
    starts, columns, values = integers(matrix.starts), integers(matrix.columns), doubles(matrix.values)
    for i in range(starts[row], starts[row + 1]):
        vector[columns[i]] += values[i] * times


class InRange(NamedTuple):
    """A coordinate v as a function of an unbounded u.

    Attributes
    ----------
    value, headroom
        v, and `top - v` with all its digits.
    rate, log_jacobian, log_jacobian_slope
        dv/du, its log up to a constant, and the derivative of that log in u.
    """

    value: float
    headroom: float
    rate: float
    log_jacobian: float
    log_jacobian_slope: float


@inlined
def into_range(coordinate: Record, u: float) -> InRange:
    """v = u without limits, v = low + exp(u) above one, and v = low + (high - low) expit(u) between two."""
    low, high = coordinate.low, coordinate.high
    if low == -math.inf:
        return InRange(u, math.inf, 1.0, 0.0, 0.0)
    if high == math.inf:
        rate = math.exp(u)
        return InRange(low + rate, math.inf, rate, u, 1.0)
    odds = math.exp(-abs(u))
    larger = 1.0 / (1.0 + odds)
    share, rest = (odds * larger, larger) if u < 0 else (larger, odds * larger)
    width, product = high - low, odds * larger * larger
    headroom = coordinate.top - high + width * rest
    return InRange(low + width * share, headroom, width * product, math.log(product), rest - share)


@inlined
def linked(coordinate: Record, value: float, headroom: float) -> tuple[float, float]:
    """A constant on its link's scale, log(v - bottom) - log(top - v) less any infinite end, with its derivative."""
    above = value - coordinate.bottom
    if coordinate.top == math.inf:
        return math.log(above), 1 / above
    return math.log(above / headroom), 1 / above + 1 / headroom


@inlined
def log_prior(prior: Record, x: float) -> tuple[float, float]:
    """A prior's log-density up to a constant, and its derivative."""
    if prior.kind == NORMAL:
        mean, sd = prior.first, prior.second
        z = (x - mean) / sd
        return -0.5 * z * z, -z / sd
    if prior.kind == STUDENT_T:
        df, mean, sd = prior.first, prior.second, prior.third
        z = (x - mean) / sd
        return -0.5 * (df + 1) * math.log1p(z * z / df), -(df + 1) * z / (sd * (df + z * z))
    if prior.kind == LOG_NORMAL:
        mean, sd = prior.first, prior.second
        z = (math.log(x) - mean) / sd
        return -0.5 * z * z - math.log(x), -(z / sd + 1) / x
    if prior.kind == GAMMA:
        shape, rate = prior.first, prior.second
        return (shape - 1) * math.log(x) - rate * x, (shape - 1) / x - rate
    if prior.kind == BETA:
        a, b = prior.first, prior.second
        return (a - 1) * math.log(x) + (b - 1) * math.log1p(-x), (a - 1) / x - (b - 1) / (1 - x)
    if prior.kind == CORRELATION:
        shape = prior.first
        return (shape - 1) * math.log1p(-x * x), -2 * (shape - 1) * x / (1 - x * x)
    # A uniform prior is all in its coordinate's range.
    return 0.0, 0.0
