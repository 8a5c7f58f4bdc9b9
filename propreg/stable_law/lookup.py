"""Reading a table from compiled code.

A piece's polynomial in (alpha, beta, u) is collapsed to one in u when a row first needs it, and is kept in the scratch
area until alpha or beta changes. Its U_TERMS coefficients fill one set of lanes.
"""

import math

from propreg.numerics.compiled import inlined
from propreg.numerics.lanes import WIDTH, Lanes, Mask, load, maximum, minimum, polynomial, spread, store, total, where
from propreg.numerics.memory import Pointer, at, on_stack
from propreg.numerics.special import log
from propreg.stable_law.table import (
    ALPHA_EDGES,
    BETA_CELLS,
    BETA_EDGES,
    DIRECTORY_SIZE,
    FINDER,
    MOST_PIECES,
    NORMAL_POWER,
    PIECE_SIZE,
    SHAPE_TERMS,
    SHIFTS,
    SPANS,
    STEPS,
    U_TAIL,
    U_TERMS,
    WIDTHS,
)

assert U_TERMS == WIDTH

# The scratch area: the shape for which it is filled, that shape's directory, the set of collapsed pieces as bits,
# the shape's coordinates in its cell and their rates, and then four polynomials for each piece.
_ALPHA, _BETA, _DIRECTORY, _READY, _A, _A_RATE, _B, _B_RATE = range(8)
_COLLAPSED = 16
SCRATCH_SIZE = _COLLAPSED + 4 * WIDTH * MOST_PIECES

_SHIFT_RATES = tuple((SHIFTS[k + 1] - SHIFTS[k]) / (ALPHA_EDGES[k + 1] - ALPHA_EDGES[k]) for k in range(len(WIDTHS)))
_SHRINK = 2.0**-10  # Keeps the largest doubles within the reach of `log`.
_LOG_WIDTHS = tuple(math.log(width * _SHRINK) for width in WIDTHS)
_GEOMETRIC = (1.0,) * NORMAL_POWER
_POWER_RULE = (0.0,) * (NORMAL_POWER - 1) + (float(NORMAL_POWER),)


@inlined
def heavy_weight(alpha: Lanes, gap: Lanes) -> tuple[Lanes, Lanes]:
    """1 - w, with all the digits of gap = 2 - alpha, and the derivative of w in alpha."""
    base = maximum(alpha - 1.0, 0.0)
    return minimum(minimum(gap, 1.0) * polynomial(base, _GEOMETRIC), 1.0), polynomial(base, _POWER_RULE)


@inlined
def _locate(edges: tuple[float, ...], value: float) -> tuple[int, float, float]:
    """The interval that holds a value, its coordinate there (-1 to 1, or NaN outside them all), and that one's rate."""
    index, low, high = 0, edges[0], edges[1]
    for k in range(1, len(edges) - 1):
        if value >= edges[k]:
            index, low, high = k, edges[k], edges[k + 1]
    rate = 2.0 / (high - low) if low <= value <= high else math.nan
    return index, (value - low) * rate - 1.0, rate


@inlined
def _enter(scratch: Pointer, alpha: float, beta: float) -> None:
    row, scratch[_A], scratch[_A_RATE] = _locate(ALPHA_EDGES, alpha)
    column, scratch[_B], scratch[_B_RATE] = _locate(BETA_EDGES, beta)
    scratch[_ALPHA], scratch[_BETA] = alpha, beta
    scratch[_DIRECTORY], scratch[_READY] = (row * BETA_CELLS + column) * DIRECTORY_SIZE, 0.0


@inlined
def _orders() -> Lanes:
    """1, 2, and so on, with 0 in the last lane."""
    room = on_stack(WIDTH)
    for k in range(WIDTH):
        room[k] = (k + 1) % WIDTH
    return load(room, 0)


@inlined
def _bit(j: int) -> Mask:
    """The lanes whose number has bit j set."""
    room = on_stack(WIDTH)
    for k in range(WIDTH):
        room[k] = (k >> j) & 1
    return load(room, 0) > 0.0


@inlined
def _collapse(piece: Pointer, scratch: Pointer, u_rate: float, out: Pointer) -> None:
    """Write the coefficients in u of the value and of its derivatives in u, alpha and beta."""
    a, b = scratch[_A], scratch[_B]
    value = by_a = by_b = spread(0.0)
    for i in range(SHAPE_TERMS - 1, -1, -1):
        row = at(piece, i * SHAPE_TERMS * WIDTH)
        inner_by_b = load(row, (SHAPE_TERMS - 1) * WIDTH)
        inner = inner_by_b * b + load(row, (SHAPE_TERMS - 2) * WIDTH)
        for j in range(SHAPE_TERMS - 3, -1, -1):
            inner, inner_by_b = inner * b + load(row, j * WIDTH), inner_by_b * b + inner
        value, by_a, by_b = value * a + inner, by_a * a + value, by_b * a + inner_by_b
    store(out, 0, value)
    out[WIDTH] = 0.0
    store(out, WIDTH, load(out, 1) * _orders() * u_rate)
    store(out, 2 * WIDTH, by_a * scratch[_A_RATE])
    store(out, 3 * WIDTH, by_b * scratch[_B_RATE])


@inlined
def _read(table: Pointer, scratch: Pointer, u: Lanes, alpha: Lanes, beta: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The tabulated value at beta >= 0, and its derivatives in u, alpha and beta."""
    rows, out = on_stack(64), on_stack(64)
    store(rows, 0, u)
    store(rows, WIDTH, alpha)
    store(rows, 2 * WIDTH, beta)
    # This `where` also turns a NaN into a step that exists.
    store(rows, 3 * WIDTH, (where(u < U_TAIL, maximum(u, -U_TAIL - 0.5), U_TAIL) + (U_TAIL + 1)) * STEPS)
    bits = _bit(0), _bit(1), _bit(2), _bit(3)
    for i in range(WIDTH):
        if rows[WIDTH + i] != scratch[_ALPHA] or rows[2 * WIDTH + i] != scratch[_BETA]:
            _enter(scratch, rows[WIDTH + i], rows[2 * WIDTH + i])
        directory, ready = at(table, int(scratch[_DIRECTORY])), int(scratch[_READY])
        piece = int(directory[FINDER + int(rows[3 * WIDTH + i])])
        middle, rate = directory[SPANS + 2 * piece], directory[SPANS + 2 * piece + 1]
        collapsed = at(scratch, _COLLAPSED + 4 * WIDTH * piece)
        if not (ready >> piece) & 1:
            _collapse(at(table, int(directory[0]) + piece * PIECE_SIZE), scratch, rate, collapsed)
            scratch[_READY] = ready | (1 << piece)
        t = (rows[i] - middle) * rate
        t2 = t * t
        t4 = t2 * t2
        powers = where(bits[0], t, 1.0) * where(bits[1], t2, 1.0) * where(bits[2], t4, 1.0)
        powers *= where(bits[3], t4 * t4, 1.0)
        for j in range(4):
            out[j * WIDTH + i] = total(powers * load(collapsed, j * WIDTH))
    return load(out, 0), load(out, WIDTH), load(out, 2 * WIDTH), load(out, 3 * WIDTH)


@inlined
def look_up(table: Pointer, scratch: Pointer, x: Lanes, alpha: Lanes, beta: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The tabulated value at beta >= 0, and its derivatives in x, alpha and beta. They are NaN outside the table."""
    start, shift, shift_rate = spread(ALPHA_EDGES[0]), spread(SHIFTS[0]), spread(_SHIFT_RATES[0])
    width, log_width = spread(WIDTHS[0]), spread(_LOG_WIDTHS[0])
    for k in range(1, len(WIDTHS)):
        here = alpha >= ALPHA_EDGES[k]
        start, shift = where(here, ALPHA_EDGES[k], start), where(here, SHIFTS[k], shift)
        shift_rate = where(here, _SHIFT_RATES[k], shift_rate)
        width, log_width = where(here, WIDTHS[k], width), where(here, _LOG_WIDTHS[k], log_width)
    shift += (alpha - start) * shift_rate
    y = x + beta * shift
    reach = minimum(abs(y) + width, 1.7976931348623157e308)
    size = log(reach * _SHRINK) - log_width
    value, by_u, by_alpha, by_beta = _read(table, scratch, where(y < 0.0, -size, size), alpha, beta)
    by_x = by_u / reach
    return value, by_x, by_alpha + by_x * beta * shift_rate, by_beta + by_x * shift
