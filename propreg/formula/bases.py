"""scale, poly, ns and bs: columns that depend on the whole sample, and so keep what they learnt for new data."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from propreg.formula import limits
from propreg.formula.calls import Call, function
from propreg.formula.functions import matrix_value, quantiles
from propreg.formula.operators import elementwise
from propreg.formula.syntax import Node
from propreg.formula.values import Value, name_rows
from propreg.importing import first_use


def _present(x: np.ndarray) -> np.ndarray:
    missing = np.isnan(x)
    return x[~missing] if missing.any() else x


def _norm(x: np.ndarray) -> float:
    """The Euclidean length, without overflow in the squares."""
    if 1e-200 < (squares := np.einsum("i,i", x, x)) < 1e200:
        return math.sqrt(squares)
    largest = np.abs(x).max()
    return float(largest * np.sqrt(np.square(x / largest).sum())) if largest else 0.0


def _degree(call: Call, default: int) -> int:
    degree = call.count("degree", 1, default)
    limits.check("degrees of a polynomial or spline", degree, call.node.text[:200], "Use ns() with more knots.")
    return degree


def _basis_value(call: Call, inputs: list[np.ndarray], matrix: np.ndarray, names: list[str] | None = None) -> Value:
    """A basis as a value. An infinite input, or an overflow, leaves NaNs that must not pass for missing cells."""
    value = matrix_value(matrix, names)
    if not value.surely_complete():
        made = value.missing() & ~np.isnan(inputs).any(axis=0)
        call.mark_undefined(made if made.any() else None)
    return value


@function("scale", "x center scale")
def _scale(call: Call) -> Value:
    x = call.sample()

    def option(name: str) -> float | bool:
        is_flag = name not in call.given or call.constants(name).kind == "logical"
        return call.flag(name, True) if is_flag else call.number(name)

    def estimate() -> list[float]:
        present, center, scale = _present(x), option("center"), option("scale")
        if scale is True and center is True and present.min() == present.max():
            raise call.error(f"{call.given['x'].text} is constant, so it cannot be scaled. Drop the term.")
        center = present.mean() if center is True else float(center)
        if isinstance(scale, bool):
            scale = _norm(present - center) / math.sqrt(max(1, len(present) - 1)) if scale else 1.0
        return [center, scale]

    center, scale = call.remember_numbers(estimate)
    return elementwise(call, lambda x: (x - center) / scale, [Value("number", x)])


@function("poly", "x ... degree raw simple")
def _poly(call: Call) -> Value:
    nodes: list[Node] = [call.argument("x"), *call.rest]
    if len(nodes) == 2 and not call.vector(nodes[1]).per_row:
        call.given = call.given | {"degree": nodes.pop()}
    limits.check("variables in one interaction", len(nodes), call.node.text[:200])
    degree = _degree(call, 1)
    call.scope.reserve(math.comb(degree + len(nodes), degree) - 1, call.node.text)
    samples = [call.sample(node) for node in nodes]
    if call.flag("raw", False):
        bases = [np.array([x**power for power in range(1, degree + 1)]).T for x in samples]
    else:
        state = call.remember_numbers(lambda: [_recurrence(call, _present(x), degree) for x in samples])
        bases = [_orthogonal(x, *rest) for x, rest in zip(samples, state.reshape(len(nodes), 2, -1), strict=True)]
    if len(bases) == 1:
        return _basis_value(call, samples, bases[0])
    powers = list(_powers(len(bases), degree))[1:]
    matrix = np.ones((len(samples[0]), len(powers)), order="F")
    for column, each in zip(matrix.T, powers, strict=True):
        for basis, power in zip(bases, each, strict=True):
            if power:
                column *= basis[:, power - 1]
    return _basis_value(call, samples, matrix, [".".join(map(str, each)) for each in powers])


def _powers(count: int, most: int) -> Iterator[tuple[int, ...]]:
    """The powers of `count` variables that sum to at most `most`, with the first varying fastest."""
    if count == 0:
        yield ()
        return
    for last in range(most + 1):
        for leading in _powers(count - 1, most - last):
            yield (*leading, last)


def _recurrence(call: Call, x: np.ndarray, degree: int) -> list[list[float]]:
    """The shifts and norms of the three-term recurrence of the polynomials that are orthonormal on `x`.

    The first shift is the mean, kept apart from the others so that years and other large values lose no digits.
    """
    # The head of the column nearly always settles this, and spares sorting the whole.
    if len(np.unique(x[:1000])) <= degree and len(np.unique(x)) <= degree:
        raise call.error(f"a degree of {degree} needs more than {degree} distinct values. Lower the degree.")
    shifts, norms = [x.mean()], [math.sqrt(len(x))]
    x = x - shifts[0]
    before, current = np.zeros(1), np.broadcast_to(1 / norms[0], len(x))
    for _ in range(degree):
        shifts.append(np.einsum("i,i", x * current, current))
        following = _step(x, shifts[-1], current, norms[-1], before)
        norms.append(_norm(following))
        following /= norms[-1]
        before, current = current, following
    # Rounding builds up in the recurrence, and shows as a last polynomial that no longer sums to zero.
    if not abs(current.sum()) / norms[0] < 1e-9:
        raise call.error(f"a degree of {degree} cannot be computed accurately on these values. Lower it, or use ns().")
    return [shifts, norms]


def _step(x: np.ndarray, shift: float, current: np.ndarray, norm: float, before: np.ndarray) -> np.ndarray:
    """The next polynomial, before it is scaled."""
    following = x - shift
    following *= current
    following -= norm * before
    return following


def _orthogonal(x: np.ndarray, shifts: np.ndarray, norms: np.ndarray) -> np.ndarray:
    basis = np.empty((len(x), len(shifts) - 1), order="F")
    x = x - shifts[0]
    before, current = np.zeros(1), 1 / norms[:1]
    for j in range(1, len(shifts)):
        np.divide(_step(x, shifts[j], current, norms[j - 1], before), norms[j], out=basis[:, j - 1])
        before, current = current, basis[:, j - 1]
    return basis


def _knots(call: Call, x: np.ndarray, without_knots: int) -> np.ndarray:
    """All the knots in order, boundaries included. A basis has `without_knots` columns and one for each knot."""
    x = _present(x)
    ends = np.sort(call.numbers("Boundary.knots")) if "Boundary.knots" in call.given else np.array([x.min(), x.max()])
    if len(ends) != 2 or not -np.inf < ends[0] < ends[1] < np.inf:
        raise call.error("a spline needs two distinct, finite boundary knots, and so a column that is not constant.")
    if "knots" in call.given:
        knots = np.sort(call.numbers("knots"))
    else:
        count = call.count("df", without_knots, without_knots) - without_knots
        limits.check_matrix(len(x), count + without_knots, call.node.text[:200])
        if "Boundary.knots" in call.given:
            x = x[(x >= ends[0]) & (x <= ends[1])]
        if count and not len(x):
            raise call.error("no value lies between the boundary knots.")
        knots = quantiles(x, np.linspace(0, 1, count + 2)[1:-1]) if count else np.empty(0)
        # R moves a quantile that ties with a boundary an eighth of the way to the next knot.
        for end in ends:
            if (tied := knots == end).any() and not tied.all():
                knots[tied] += (knots[~tied][0 if end == ends[0] else -1] - end) / 8
    if ((knots <= ends[0]) | (knots >= ends[1])).any():
        raise call.error(
            f"the knots must lie strictly between the boundary knots, {ends[0]:g} and {ends[1]:g}. "
            "Choose such knots, or set Boundary.knots."
        )
    return np.concatenate([ends[:1], knots, ends[1:]])


def _by_columns(spline: Any, x: np.ndarray) -> np.ndarray:
    """The spline at `x` in Fortran order. scipy fills by rows, so it gets pieces that transpose in the cache."""
    basis = np.empty((len(x), spline.c.shape[1]), order="F")
    for start in range(0, len(x), 4096):
        basis[start : start + 4096] = spline(x[start : start + 4096])
    return basis


@function("bs", "x df knots degree intercept Boundary.knots warn.outside")
@function("ns", "x df knots intercept Boundary.knots")
def _spline(call: Call) -> Value:
    with first_use:
        from scipy.interpolate import BSpline

    natural = call.node.value == "ns"
    x, degree, intercept = call.sample(), _degree(call, 3), call.flag("intercept", False)
    knots = call.remember_numbers(lambda: _knots(call, x, (1 if natural else degree) + intercept))
    count = len(knots) + degree - 1
    call.scope.reserve(count - (not intercept) - 2 * natural, call.node.text)
    limits.check("columns of one spline", count, call.node.text[:200])
    if (infinite := np.isinf(x)).any():
        raise call.error(f"the argument is infinite in {name_rows(call.scope.index, infinite)}. Correct those rows.")
    ends, padded = knots[[0, -1]], np.pad(knots, degree, mode="edge")
    coefficients = np.eye(count)[:, (not intercept) :]
    if not natural:
        return _basis_value(call, [x], _by_columns(BSpline(padded, coefficients, degree), x))
    # The combinations of B-splines with no curvature at either end, continued as straight lines beyond the ends.
    curvature = BSpline(padded, coefficients, degree)(ends, nu=2) + 0.0
    spline = BSpline(padded, coefficients @ np.linalg.qr(curvature.T, mode="complete").Q[:, 2:], degree)
    inside = np.clip(x, *ends)
    basis = _by_columns(spline, inside)
    beyond = np.flatnonzero(np.abs(x - inside) > 0)
    basis[beyond] += (x - inside)[beyond, None] * spline(inside[beyond], nu=1)
    return _basis_value(call, [x], basis)
