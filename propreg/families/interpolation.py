"""A dear, smooth function of three parameters at very many points, from its values on a small grid.

A posterior's draws for a set of rows are millions of points in one small box. A product of Chebyshev series through
about a thousand points of that box gives them all, as accurately as the function itself is known.
"""

from collections.abc import Callable

import numpy as np
from numba import types

from propreg.numerics.arrays import Numbers
from propreg.numerics.compiled import compiled, inlined
from propreg.numerics.lanes import WIDTH, Lanes, load, spread, store
from propreg.numerics.memory import DOUBLES, Pointer, at, on_stack

# A series is long enough once its last two terms are under this.
_TOLERANCE = 2e-11
# The terms along each axis at first and at most. A series that is too short grows by half.
_FIRST_TERMS, _MOST_TERMS = (24, 8, 8), 128
# A grid must have this many times fewer points than are asked for, to be worth a try.
_LEAST_SAVING = 8
_BASIS = _MOST_TERMS * WIDTH


def interpolated(function: Callable[..., Numbers], first: Numbers, second: Numbers, third: Numbers) -> Numbers:
    """`function(first, second, third)` to about 1e-10. The arguments broadcast, and the first may vary the most."""
    arguments, points = (first, second, third), np.broadcast(first, second, third)
    ends = np.array([[np.min(each, initial=np.inf), np.max(each, initial=-np.inf)] for each in arguments])
    if not np.isfinite(ends).all() or (coefficients := _series(function, ends, points.size)) is None:
        return function(*arguments)
    columns = np.zeros((3, -(-points.size // WIDTH) * WIDTH))
    for column, values, (low, high) in zip(columns, arguments, ends, strict=True):
        column[: points.size].reshape(points.shape)[...] = (2 * values - (low + high)) / (high - low or 1.0)
    _sum_series(coefficients, *coefficients.shape, columns, columns.shape[1])
    return columns[0, : points.size].reshape(points.shape)


def _series(function: Callable[..., Numbers], ends: np.ndarray, n_points: int) -> np.ndarray | None:
    """The coefficients of the series in the box with these ends; or None if it would save too little."""
    varies = ends[:, 0] < ends[:, 1]
    counts = np.where(varies, _FIRST_TERMS, 1)
    while counts.max() <= _MOST_TERMS and _LEAST_SAVING * counts.prod() <= n_points:
        angles = [np.pi * (np.arange(count) + 0.5) / count for count in counts]
        axes = [(low + high + (high - low) * np.cos(own)) / 2 for (low, high), own in zip(ends, angles, strict=True)]
        series = np.broadcast_to(function(*np.ix_(*axes)), counts)
        for own in angles:
            # c_j = (2 / n) sum_k f_k cos(j t_k), with c_0 halved. Each product moves the leading axis to the end.
            degrees = np.arange(len(own))
            series = np.tensordot(series, np.cos(np.outer(own, degrees)) * np.where(degrees, 2, 1) / len(own), (0, 0))
        large = np.nonzero(~(np.abs(series) < _TOLERANCE))
        needed = np.array([degrees.max(initial=0) + 1 for degrees in large])
        if not (short := varies & (needed > counts - 2)).any():
            return np.ascontiguousarray(series[: needed[0], : needed[1], : needed[2]])
        counts = counts + short * counts // 2
    return None


@inlined
def _chebyshev(x: Lanes, count: int, basis: Pointer) -> None:
    """T_0(x) to T_(count - 1)(x), by T_(j+1) = 2 x T_j - T_(j-1)."""
    before, now = x, spread(1.0)
    for j in range(count):
        store(basis, j * WIDTH, now)
        before, now = now, 2.0 * x * now - before


@compiled(types.float64(DOUBLES, types.int64, types.int64, types.int64, DOUBLES, types.int64))
def _sum_series(coefficients: Pointer, n_first: int, n_second: int, n_third: int, columns: Pointer, n: int) -> float:
    """Overwrite the first of three columns of n arguments, each between -1 and 1, with the series' sum."""
    first, second, third = on_stack(_BASIS), on_stack(_BASIS), on_stack(_BASIS)
    for row in range(0, n, WIDTH):
        _chebyshev(load(columns, row), n_first, first)
        _chebyshev(load(columns, n + row), n_second, second)
        _chebyshev(load(columns, 2 * n + row), n_third, third)
        whole = spread(0.0)
        for i in range(n_first):
            plane = spread(0.0)
            for j in range(n_second):
                own, line = at(coefficients, (i * n_second + j) * n_third), spread(0.0)
                for k in range(n_third):
                    line = line + own[k] * load(third, k * WIDTH)
                plane = plane + line * load(second, j * WIDTH)
            whole = whole + plane * load(first, i * WIDTH)
        store(columns, row, whole)
    return 0.0
