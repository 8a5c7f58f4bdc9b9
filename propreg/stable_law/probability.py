"""The cdf and its inverse. The upper tail is the lower one of the mirrored law: sf(x; beta) = cdf(-x; -beta)."""

import math
from typing import Any

import numpy as np
from numba import types

from propreg.numerics.compiled import Compiled, compiled, inlined
from propreg.numerics.lanes import WIDTH, Lanes, any_lane, load, maximum, minimum, spread, store, where
from propreg.numerics.memory import DOUBLES, Pointer, at, on_stack
from propreg.numerics.special import HALF_LOG_2PI, exp, exp_pair, log, normal_tail
from propreg.stable_law import table
from propreg.stable_law.lookup import SCRATCH_SIZE, heavy_weight, look_up

_ELEMENTWISE = types.float64(DOUBLES, DOUBLES, DOUBLES, DOUBLES, DOUBLES, types.int64)
_ROOT_HALF = math.sqrt(0.5)
_LOG_LARGEST = 709.78
_LIFT = 2.0**60


def cdf(x: Any, alpha: Any, beta: Any) -> Any:
    """P(X <= x), with its relative accuracy kept in the lower tail. The arguments broadcast."""
    return _apply(_cdf, x, alpha, beta)


def ppf(q: Any, alpha: Any, beta: Any) -> Any:
    """The inverse of `cdf`. The arguments broadcast."""
    return _apply(_ppf, q, alpha, beta)


def _apply(function: Compiled, x: Any, alpha: Any, beta: Any) -> Any:
    arrays = np.broadcast_arrays(*(np.asarray(each, dtype=float) for each in (x, alpha, beta)))
    out = np.empty(arrays[0].shape)
    # The axes along which alpha and beta are constant go innermost, so that each collapsed table serves a long run.
    axes = sorted(range(out.ndim), key=lambda axis: arrays[1].strides[axis] == arrays[2].strides[axis] == 0)
    flags: Any = [["readonly", "contig", "aligned"]] * 3 + [["writeonly", "contig"]]
    operands = [each.transpose(axes) for each in (*arrays, out)]
    with np.nditer(operands, ["external_loop", "buffered", "zerosize_ok"], flags, order="C", buffersize=16384) as runs:
        for run in runs:
            function(table.load("cdf"), *run, len(run[0]))
    return out[()]


@inlined
def _take(column: Pointer, left: int) -> Lanes:
    """The next lanes of a column that has `left` items; the last one is repeated if they are too few."""
    if left >= WIDTH:
        return load(column, 0)
    room = on_stack(WIDTH)
    for k in range(WIDTH):
        room[k] = column[min(k, left - 1)]
    return load(room, 0)


@inlined
def _give(column: Pointer, left: int, values: Lanes) -> None:
    room = on_stack(WIDTH)
    store(room, 0, values)
    for k in range(min(left, WIDTH)):
        column[k] = room[k]


@inlined
def _wide_exp(x: Lanes) -> Lanes:
    """exp(x) over the whole range of doubles."""
    root = exp(0.5 * x)
    return root * root


@inlined
def _wide_log(x: Lanes) -> Lanes:
    """log(x) for x up to 1, subnormal numbers included. It is finite at 0."""
    return log(maximum(x * _LIFT, 1e-307)) - math.log(_LIFT)


@inlined
def _tails(memory: Pointer, scratch: Pointer, x: Lanes, alpha: Lanes, beta: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The cdf, the sf, and the density times 1 + |x|, which underflows no sooner than they do."""
    flip = where(beta < 0.0, -1.0, 1.0)
    logit, logit_slope, _, _ = look_up(memory, scratch, flip * x, alpha, abs(beta))
    odds = where(abs(x) == math.inf, 0.0 * logit, _wide_exp(-abs(logit)))
    most, right = 1.0 / (1.0 + odds), flip * logit > 0.0
    least = odds * most

    # The ratio of the normal's tail to its density holds even where `normal_tail` has reached its floor.
    tail, density = normal_tail(abs(x) * _ROOT_HALF)
    bell = _wide_exp(-0.25 * x * x - HALF_LOG_2PI)
    tail = tail / density * bell

    heavy = heavy_weight(alpha, 2.0 - alpha)[0]
    normal, stretch = 1.0 - heavy, 1.0 + abs(x)
    return (
        heavy * where(right, most, least) + normal * where(x > 0.0, 1.0 - tail, tail),
        heavy * where(right, least, most) + normal * where(x > 0.0, tail, 1.0 - tail),
        heavy * most * least * (logit_slope * stretch) + normal * bell * _ROOT_HALF * stretch,
    )


@compiled(_ELEMENTWISE)
def _cdf(memory: Pointer, xs: Pointer, alphas: Pointer, betas: Pointer, out: Pointer, n: int) -> float:
    scratch = on_stack(SCRATCH_SIZE)
    scratch[0] = math.nan
    for i in range(0, n, WIDTH):
        x, alpha, beta = _take(at(xs, i), n - i), _take(at(alphas, i), n - i), _take(at(betas, i), n - i)
        _give(at(out, i), n - i, minimum(_tails(memory, scratch, x, alpha, beta)[0], 1.0))
    return 0.0


@inlined
def _expand(v: Lanes) -> Lanes:
    """The inverse of v = sign(x) log(1 + |x|)."""
    root, less_one = exp_pair(0.5 * abs(v))
    return where(v < 0.0, -less_one, less_one) * (root + 1.0)


@inlined
def _solve(memory: Pointer, scratch: Pointer, target: Lanes, alpha: Lanes, beta: Lanes) -> Lanes:
    """The x whose cdf has the logit `target`: Newton's method in v, in which power tails are straight lines."""
    size = abs(target)
    by_normal = log(1.0 + 0.9 * size / (1.0 + size / (10.0 + 0.05 * size)))
    by_power = (size + log(maximum(2.0 - alpha, 1e-300) / math.pi)) / alpha
    v = minimum(where(alpha == 2.0, by_normal, maximum(by_normal, by_power)), _LOG_LARGEST)
    v = where(target < 0.0, -v, v)
    # The bracket reaches past the largest double, so that a quantile out there becomes infinite.
    low, high = spread(-_LOG_LARGEST - 1.0), spread(_LOG_LARGEST + 1.0)
    last = before_last = spread(math.inf)
    for _ in range(200):
        below, above, slope = _tails(memory, scratch, _expand(v), alpha, beta)
        miss = _wide_log(below) - _wide_log(above) - target
        low, high = where(miss < 0.0, v, low), where(miss > 0.0, v, high)
        step = where(below * above > 0.0, miss * (below * above / slope), math.inf)
        # Bisect unless Newton's step stays within the bracket and the steps shrink. A missing shape stays NaN.
        room = minimum(where(miss < 0.0, high - v, v - low), 0.7 * before_last)
        step = where(abs(step) <= maximum(room, 1e-9), step, v - 0.5 * (low + high) + 0.0 * miss)
        step = where(last <= 1e-9, 0.0, step)
        v, last, before_last = v - step, abs(step), last
        if not any_lane(last > 1e-9):
            break
    return where(abs(v) > _LOG_LARGEST, v * math.inf, _expand(v))


@compiled(_ELEMENTWISE)
def _ppf(memory: Pointer, qs: Pointer, alphas: Pointer, betas: Pointer, out: Pointer, n: int) -> float:
    scratch = on_stack(SCRATCH_SIZE)
    scratch[0] = math.nan
    for i in range(0, n, WIDTH):
        q, alpha, beta = _take(at(qs, i), n - i), _take(at(alphas, i), n - i), _take(at(betas, i), n - i)
        least = minimum(q, 1.0 - q)
        inside = where(least > 0.0, q, 0.5)
        x = _solve(memory, scratch, _wide_log(inside) - _wide_log(1.0 - inside), alpha, beta)
        at_end = where(least == 0.0, x + (q - 0.5) * math.inf, math.nan)
        _give(at(out, i), n - i, where(least > 0.0, x, at_end))
    return 0.0
