"""Weighted quantiles, reweighted least squares and least trimmed squares, each for a stack of responses.

A response's columns lie one after another, shaped (width, rows).
"""

import math

from numba import types

from propreg.numerics.block import ETA, ROWS, SIZE, VALUE
from propreg.numerics.compiled import compiled, inlined
from propreg.numerics.lanes import WIDTH, load, minimum, spread, store, total, where
from propreg.numerics.memory import (
    DOUBLES,
    Pointer,
    Record,
    at,
    call,
    doubles,
    integers,
    integers_at,
    layout,
    on_stack,
    record_reader,
)

#: The weight that is left to a row that is let go, so that a level with no other rows is still fitted.
TRACE = 1e-4
SD_PER_MAD = 1.4826
# With these constants each kind of weight keeps 95% of least squares' efficiency on normal errors.
_CAUCHY, _TUKEY = 2.4, 4.7
# Reweighting stops when no fitted value moves by more than this many residual sds.
_SETTLED, _MOST_ITERATIONS = 0.05, 25
_REFITS = 3
# The golden section of 1024.
_GOLDEN = 633
# Leaves a coefficient where it was if a subset says nothing of it, as when it has no row of some level.
_RIDGE = 1e-6
_UPPER, _TRANSPOSED = map(ord, "UT")

#: `tools` holds the addresses of BLAS's dsyrk, `quantiles` and `least_squares`; `spare` is `room` for them all.
_COMMON = "count rows width columns target weights coefficients levels tools spare"
#: The target is fitted with `weights` times the weights on the residuals of `y`, which are Cauchy's, or Tukey's if the
#: fit is to go on from the `coefficients` given. The residuals' scale is their quantile at `levels` under `untied`.
REWEIGHTING = layout(f"{_COMMON} tukey y offset untied ridge origin link bounded least_scale residuals scales")
#: `subsets` and `judges` are uniform numbers, which draw rows by their weights. The judges are padded to whole lanes,
#: with `votes` of 0 for the added. `levels` are the shares of the votes that are `kept`, and `units` the mean weights.
TRIMMING = layout(f"{_COMMON} subsets n_subsets judges votes n_judges kept coverages units")
_reweighting, _trimming = record_reader(REWEIGHTING), record_reader(TRIMMING)


def room(rows: int, width: int) -> int:
    """How many doubles of `spare` serve for this many rows or judges."""
    return (2 * width + 10) * rows + 2 * (width + 3) ** 2 + 2 * WIDTH


@inlined
def _weights_at(pivot: float, values: Pointer, weights: Pointer, rows: int) -> tuple[float, float]:
    """The weight below the pivot, and that on it. The rows are padded with NaN, which is neither."""
    below = equal = spread(0.0)
    store(values, rows, math.nan)
    for i in range(0, rows, WIDTH):
        below += where(load(values, i) < pivot, load(weights, i), 0.0)
        equal += where(load(values, i) == pivot, load(weights, i), 0.0)
    return total(below), total(equal)


@compiled(types.float64(DOUBLES, DOUBLES, types.int64, types.int64, types.float64, DOUBLES, DOUBLES))
def quantiles(
    values: Pointer, weights: Pointer, count: int, rows: int, level: float, spare: Pointer, out: Pointer
) -> float:
    """The weighted quantile of each of `count` runs of rows, by Hoare's selection. Its loops have no branch to miss.

    `spare` holds the values and their weights, each with room to be padded to whole lanes.
    """
    kept, masses = spare, at(spare, rows + WIDTH)
    for number in range(count):
        wanted, left, pivot, turn = 0.0, rows, math.nan, 0
        for i in range(rows):
            kept[i], masses[i] = values[number * rows + i], weights[number * rows + i]
            wanted += masses[i]
        wanted *= level
        while left:
            # The pivot's place jumps about, since a fixed one would be slow on some orders, such as a V.
            turn = (turn + _GOLDEN) % 1024
            pivot, side, passed = kept[left * turn // 1024], -1.0, 0
            below, equal = _weights_at(pivot, kept, masses, left)
            if below < wanted:
                if below + equal >= wanted:
                    break
                side, wanted = 1.0, wanted - below - equal
            for i in range(left):
                value = kept[i]
                kept[passed], masses[passed] = value, masses[i]
                passed += side * value > side * pivot
            left = passed
        out[number] = pivot
    return 0.0


@inlined
def _solve(gram: Pointer, width: int) -> None:
    """Solve A b = c by Cholesky's method. Rows of `width` + 1 hold A's lower triangle, then c, which becomes b."""
    right = at(gram, width * (width + 1))
    for i in range(width + 1):
        row = at(gram, i * (width + 1))
        for j in range(min(i + 1, width)):
            rest, other = row[j], at(gram, j * (width + 1))
            for k in range(j):
                rest -= row[k] * other[k]
            # A pivot that rounding has left without a size takes its coefficient out of the fit.
            row[j] = rest * other[j] if j < i else 1 / math.sqrt(rest) if rest > 0 else 0.0
    for i in range(width - 1, -1, -1):
        right[i] *= gram[i * (width + 2)]
        for k in range(i):
            right[k] -= gram[i * (width + 1) + k] * right[i]


@compiled(types.float64(types.int64, DOUBLES, DOUBLES, DOUBLES, types.int64, types.int64, DOUBLES, DOUBLES))
def least_squares(
    dsyrk: int, columns: Pointer, target: Pointer, weights: Pointer, rows: int, width: int, spare: Pointer, out: Pointer
) -> float:
    """Put (X' W X + D)^-1 X' W y in `out`, which holds the diagonal of D."""
    # Fortran takes everything by address, and reads a letter or a 32-bit integer from the low end of each of these.
    given, factors, gram = integers_at(on_stack(4)), on_stack(2), at(spare, (width + 1) * rows)
    given[0], given[1], given[2], given[3], factors[0], factors[1] = _UPPER, _TRANSPOSED, width + 1, rows, 1.0, 0.0
    roots = at(spare, width * rows)
    for i in range(rows):
        roots[i] = math.sqrt(weights[i])
    for j in range(width + 1):
        source, scaled = at(columns, j * rows) if j < width else target, at(spare, j * rows)
        for i in range(rows):
            scaled[i] = source[i] * roots[i]
    order, length = at(given, 2), at(given, 3)
    call(dsyrk, (given, at(given, 1), order, length, factors, spare, length, at(factors, 1), gram, order))
    for j in range(width):
        gram[j * (width + 2)] += out[j]
    _solve(gram, width)
    for j in range(width):
        out[j] = gram[width * (width + 1) + j]
    return 0.0


@inlined
def _combine(
    start: Pointer, sign: float, columns: Pointer, stride: int, b: Pointer, width: int, rows: int, out: Pointer
) -> None:
    """start + sign X b."""
    for i in range(rows):
        out[i] = start[i]
    for j in range(width):
        factor, column = sign * b[j], at(columns, j * stride)
        for i in range(rows):
            out[i] += factor * column[i]


@inlined
def _quantile(tools: Pointer, values: Pointer, weights: Pointer, rows: int, level: float, spare: Pointer) -> float:
    out = on_stack(1)
    call(tools[1], (values, weights, 1, rows, level, spare, out))
    return out[0]


@inlined
def _residuals(fit: Record, number: int, block: Pointer, out: Pointer) -> None:
    """(y - mu) / unit_sd(mu)."""
    rows, width = fit.rows, fit.width
    columns, coefficients = (
        at(doubles(fit.columns), number * width * rows),
        at(doubles(fit.coefficients), number * width),
    )
    for first in range(0, rows, ROWS):
        count, place = min(ROWS, rows - first), number * rows + first
        store(block, ETA + (count - 1) // WIDTH * WIDTH, 0.0)
        _combine(
            at(doubles(fit.offset), place), 1.0, at(columns, first), rows, coefficients, width, count, at(block, ETA)
        )
        call(fit.link, (block, (count + WIDTH - 1) // WIDTH * WIDTH, 0.0, 1.0))
        y = at(doubles(fit.y), place)
        for i in range(count):
            mu = min(max(block[VALUE + i], 1e-100), 1 - 1e-16)
            out[first + i] = (y[i] - mu) / math.sqrt(mu * (1 - mu)) if fit.bounded else y[i] - block[VALUE + i]


@compiled(types.float64(types.int64))
def reweight(address: int) -> float:
    """Run the fits of a REWEIGHTING record."""
    fit, block = _reweighting(address, 0), on_stack(SIZE)
    rows, width, tools = fit.rows, fit.width, integers(fit.tools)
    trust, fresh, sizes, spare = (
        doubles(fit.spare),
        at(doubles(fit.spare), rows),
        at(doubles(fit.spare), 2 * rows),
        at(doubles(fit.spare), 3 * rows),
    )
    for number in range(fit.count):
        place, scale = number * rows, 0.0
        columns, coefficients = at(doubles(fit.columns), place * width), at(doubles(fit.coefficients), number * width)
        weights, residuals = at(doubles(fit.weights), place), at(doubles(fit.residuals), place)
        for i in range(rows):
            trust[i], residuals[i] = weights[i], math.inf
        for iteration in range(-fit.tukey, _MOST_ITERATIONS):
            if iteration >= 0:
                mass = 0.0
                for i in range(rows):
                    mass += trust[i]
                for j in range(width):
                    coefficients[j] = mass * (1e-12 + doubles(fit.ridge)[j])
                target = at(doubles(fit.target), place)
                call(tools[2], (tools[0], columns, target, trust, rows, width, spare, coefficients))
                for j in range(width):
                    coefficients[j] += doubles(fit.origin)[number * width + j]
            _residuals(fit, number, block, fresh)
            for i in range(rows):
                sizes[i] = abs(fresh[i])
            spread_out = _quantile(
                tools, sizes, at(doubles(fit.untied), place), rows, doubles(fit.levels)[number], spare
            )
            scale, settled = max(SD_PER_MAD * spread_out, doubles(fit.least_scale)[number]), 0
            for i in range(rows):
                settled += abs(fresh[i] - residuals[i]) < _SETTLED * max(scale, sizes[i])
                residuals[i], z = fresh[i] if iteration >= 0 else math.inf, fresh[i] / scale
                cauchy, inside = 1 / (1 + z * z * _CAUCHY**-2), max(1 - z * z * _TUKEY**-2, 0.0)
                # Tukey's weights let go of the far rows, and so do not undo a trimmed fit.
                trust[i] = weights[i] * (inside * inside + TRACE * cauchy if fit.tukey else cauchy)
            if settled == rows:
                break
        doubles(fit.scales)[number] = scale
    return 0.0


@inlined
def _drawn(running: Pointer, rows: int, uniform: float) -> int:
    """The first row at which the running sum of the weights reaches this share of the whole, by bisection."""
    wanted, first = running[rows - 1] * uniform, 0
    while rows > 1:
        half = rows // 2
        first, rows = first + half * (running[first + half - 1] < wanted), rows - half
    return first


@inlined
def _through(fit: Record, columns: Pointer, target: Pointer, subset: Pointer, gram: Pointer, out: Pointer) -> None:
    """The shortest b with X b = y on a subset of the rows, which is X' (X X')^-1 y."""
    rows, width = fit.rows, fit.width
    duals = at(gram, width * (width + 1))
    for i in range(width):
        for j in range(i + 1):
            product = 0.0
            for k in range(width):
                product += columns[k * rows + subset[i]] * columns[k * rows + subset[j]]
            # The ridge follows each row's size, so that a remote row drawn twice leaves no singular system.
            gram[i * (width + 1) + j] = product + _RIDGE * (1 + product) if i == j else product
        duals[i] = target[subset[i]]
    _solve(gram, width)
    for k in range(width):
        out[k] = 0.0
        for i in range(width):
            out[k] += columns[k * rows + subset[i]] * duals[i]


@inlined
def _squared_misses(judged: Pointer, judges: int, candidate: Pointer, width: int, out: Pointer) -> None:
    """(y - X b)^2, where y follows the columns of X."""
    for i in range(0, judges, WIDTH):
        lanes = load(judged, width * judges + i)
        for j in range(width):
            lanes -= candidate[j] * load(judged, j * judges + i)
        store(out, i, lanes * lanes)


@inlined
def _least_sum(squares: Pointer, votes: Pointer, judges: int, kept: float, cap: float) -> float:
    """A lower bound on the sum of the `kept` least squares, which is exact if the cap is the last of them."""
    lanes = spread(0.0)
    for i in range(0, judges, WIDTH):
        lanes += load(votes, i) * (minimum(load(squares, i), cap) - cap)
    return total(lanes) + kept * cap


@inlined
def _draw_judges(fit: Record, running: Pointer, tally: Pointer, chosen: Pointer, votes: Pointer) -> int:
    """List the rows that are drawn, each with a vote for each time. Returns their number, padded to whole lanes."""
    for i in range(fit.rows):
        tally[i] = 0.0
    for i in range(fit.n_judges):
        tally[_drawn(running, fit.rows, doubles(fit.judges)[i])] += doubles(fit.votes)[i]
    count = 0
    for i in range(fit.rows):
        if tally[i]:
            chosen[count], votes[count] = i, tally[i]
            count += 1
    while count % WIDTH:
        chosen[count], votes[count] = chosen[0], 0.0
        count += 1
    return count


@compiled(types.float64(types.int64))
def trim(address: int) -> float:
    """Run the fits of a TRIMMING record."""
    fit = _trimming(address, 0)
    rows, width, most, tools = fit.rows, fit.width, fit.n_judges, integers(fit.tools)
    candidate, drawn = doubles(fit.spare), integers_at(at(doubles(fit.spare), width))
    running = at(candidate, 2 * width)
    misses = at(running, rows)
    votes = at(misses, max(rows, most))
    judged = at(votes, most)
    spare = at(judged, (width + 1) * most)
    for number in range(fit.count):
        columns, target = at(doubles(fit.columns), number * width * rows), at(doubles(fit.target), number * rows)
        best, least, cap = at(doubles(fit.coefficients), number * width), math.inf, 0.0
        weights, kept, mass = at(doubles(fit.weights), number * rows), doubles(fit.kept)[number], 0.0
        for i in range(rows):
            running[i] = mass = mass + weights[i]
        judges = _draw_judges(fit, running, misses, integers_at(spare), votes)
        for i in range(judges):
            row = integers_at(spare)[i]
            for j in range(width):
                judged[j * judges + i] = columns[j * rows + row]
            judged[width * judges + i] = target[row]
        # The other fit itself, b = 0, is the first candidate.
        for j in range(width):
            candidate[j] = best[j] = 0.0
        for subset in range(-1, fit.n_subsets):
            if subset >= 0:
                for j in range(width):
                    drawn[j] = _drawn(running, rows, doubles(fit.subsets)[subset * width + j])
                _through(fit, columns, target, drawn, spare, candidate)
            _squared_misses(judged, judges, candidate, width, misses)
            # The best one's cap rules out most of the others, which spares them the search for their own.
            if _least_sum(misses, votes, judges, kept, cap) < least:
                own = _quantile(tools, misses, votes, judges, doubles(fit.levels)[number], spare)
                trimmed = _least_sum(misses, votes, judges, kept, own)
                if trimmed < least:
                    least, cap = trimmed, own
                    for j in range(width):
                        best[j] = candidate[j]
        for _ in range(_REFITS):
            _combine(target, -1.0, columns, rows, best, width, rows, misses)
            for i in range(rows):
                misses[i] = abs(misses[i])
            reach = _quantile(tools, misses, weights, rows, doubles(fit.coverages)[number], spare)
            for i in range(rows):
                misses[i] = weights[i] / doubles(fit.units)[number] * (misses[i] <= reach)
            for j in range(width):
                best[j] = _RIDGE
            call(tools[2], (tools[0], columns, target, misses, rows, width, spare, best))
    return 0.0
