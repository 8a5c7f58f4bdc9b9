"""The compiled passes over the rows: linear predictors, links, the family's kernel, and the chain rule back.

The design lies in one table of shape (blocks, columns, ROWS), whose columns the records below name by their offset
in a block, and the response in another. Nothing here knows the family or the formula, so it is compiled once for all
of them.
"""

import math

from numba import types

from propreg.numerics.block import (
    DATA,
    DIRECT,
    ETA,
    LOG_REGULAR,
    LOG_STRAY,
    LOGP,
    NUDGED,
    ONE_STEP,
    OUTLIER,
    RATE,
    REST,
    ROWS,
    SCORE,
    SCRATCH,
    SIZE,
    SLOPE,
    SPARE,
    STRAY,
    STRIP,
    VALUE,
)
from propreg.numerics.compiled import compiled, inlined
from propreg.numerics.lanes import WIDTH, load, maximum, minimum, spread, store, total, where
from propreg.numerics.memory import DOUBLES, Pointer, Record, at, call, doubles, layout, on_stack, record_reader
from propreg.numerics.special import log_sum

#: `responses` is the address of the response, shaped (blocks, strips, ROWS).
#: `strays` is 0, or the address of LOG_REGULAR and LOG_STRAY for all rows, shaped (blocks, 2, ROWS).
MODEL = layout("table stride rows responses strips weight kernel context slots predictors n_terms terms fixed strays")
#: `column` is the first of `width` columns, whose coefficients begin at theta[start]; `offset` is -1 for none.
#: Beyond `floor` and `ceiling` the linear predictor meets a guard. `step` is for differences, and 0 to take none.
PREDICTOR = layout("link column width start offset constant", "low high floor ceiling step")
#: An indexed term: a column of levels, then `rank` columns whose effects begin at theta[start], level by level.
TERM = layout("slot column rank start")
_model, _predictor, _term = (record_reader(each) for each in (MODEL, PREDICTOR, TERM))

# A row can gain at most 1 for each unit that a log-scale passes its guard, so this stops it within half a unit.
GUARD_STIFFNESS = 2.0
# A row that is regular with less than this probability has no pull, even where its own slopes have overflowed.
_NO_PULL = 1e-250
# The strips that a link fills.
_LINKED = (VALUE, RATE, REST)
_LINKED_ROOM = len(_LINKED) * ROWS
# Two strips of SPARE beyond those of the parameters.
_PRODUCT, _STEPS = SPARE + 6 * STRIP, SPARE + 7 * STRIP


@inlined
def _begin(block: Pointer) -> None:
    block[NUDGED], block[SCRATCH] = 0.0, math.nan
    for i in range(0, ROWS, WIDTH):
        store(block, DIRECT + i, 0.0)
        store(block, OUTLIER + i, 0.0)
        store(block, STRAY + i, 0.0)


@inlined
def _part(model: Record, number: int) -> tuple[Pointer, int]:
    """One block of the table, and how many of its rows to run."""
    rows = min(ROWS, model.rows - number * ROWS)
    return at(doubles(model.table), number * model.stride), (rows + WIDTH - 1) // WIDTH * WIDTH


@inlined
def _dot(left: Pointer, right: Pointer, count: int) -> float:
    lanes = spread(0.0)
    for i in range(0, count, WIDTH):
        lanes += load(left, i) * load(right, i)
    return total(lanes)


@inlined
def _link(model: Record, block: Pointer, slot: int, count: int) -> None:
    """Fill a parameter's strips from its eta. One that is the same in every row is worked out once."""
    predictor, here = _predictor(model.predictors, slot), at(block, slot * STRIP)
    linked = WIDTH if predictor.constant else count
    call(predictor.link, (here, linked, predictor.low, predictor.high))
    for i in range(linked, count, WIDTH):
        for strip in _LINKED:
            store(here, strip + i, load(here, strip))


@inlined
def _load_response(model: Record, number: int, block: Pointer, count: int) -> None:
    """Put one block of the response, and the strays' terms if there are any, where the kernels read them."""
    if model.strays:
        strays = at(doubles(model.strays), number * 2 * ROWS)
        for i in range(0, count, WIDTH):
            store(block, LOG_REGULAR + i, load(strays, i))
            store(block, LOG_STRAY + i, load(strays, ROWS + i))
    responses = at(doubles(model.responses), number * model.strips * ROWS)
    for j in range(model.strips):
        for i in range(0, count, WIDTH):
            store(block, DATA + j * STRIP + i, load(responses, j * ROWS + i))


@inlined
def _gather(levels: Pointer, rank: int, effects: Pointer, eta: Pointer, count: int) -> None:
    """Add each row's effects times its columns, which follow `levels`, to eta. Two columns share a look-up."""
    for k in range(0, rank - 1, 2):
        first, second = at(levels, (k + 1) * ROWS), at(levels, (k + 2) * ROWS)
        for i in range(count):
            own = at(effects, int(levels[i]) * rank + k)
            eta[i] += first[i] * own[0] + second[i] * own[1]
    if rank % 2:
        last = at(levels, rank * ROWS)
        for i in range(count):
            eta[i] += last[i] * effects[int(levels[i]) * rank + rank - 1]


@inlined
def _scatter(levels: Pointer, rank: int, score: Pointer, gradient: Pointer, count: int) -> None:
    """The adjoint of `_gather`: add each row's score times its columns to its level's part of the gradient."""
    for k in range(0, rank - 1, 2):
        first, second = at(levels, (k + 1) * ROWS), at(levels, (k + 2) * ROWS)
        for i in range(count):
            own = at(gradient, int(levels[i]) * rank + k)
            own[0], own[1] = own[0] + first[i] * score[i], own[1] + second[i] * score[i]
    if rank % 2:
        last = at(levels, rank * ROWS)
        for i in range(count):
            gradient[int(levels[i]) * rank + rank - 1] += last[i] * score[i]


@inlined
def _fill(model: Record, theta: Pointer, number: int, block: Pointer, fresh: bool) -> None:
    """Put the response and the parameters in the block. A constant is there already unless the block is fresh."""
    table, count = _part(model, number)
    _load_response(model, number, block, count)
    for slot in range(model.slots):
        predictor, eta = _predictor(model.predictors, slot), at(block, ETA + slot * STRIP)
        if predictor.constant and not fresh:
            continue
        columns, coefficients, offset = at(table, predictor.column), at(theta, predictor.start), predictor.offset
        for i in range(0, count, WIDTH):
            lanes = load(table, offset + i) if offset >= 0 else spread(0.0)
            for j in range(predictor.width):
                lanes += coefficients[j] * load(columns, j * ROWS + i)
            store(eta, i, lanes)
        for t in range(model.n_terms):
            term = _term(model.terms, t)
            if term.slot == slot:
                _gather(at(table, term.column), term.rank, at(theta, term.start), eta, count)
        _link(model, block, slot, count)


@inlined
def _run_kernel(model: Record, block: Pointer, count: int) -> None:
    """Run the family's kernel, and mix in the strays.

    With L = (1 - e) f + e g, and g free of the parameters, d log L = r d log f, where r = (1 - e) f / L is the
    probability that the row is regular.
    """
    call(model.kernel, (block, count, model.context))
    if not model.strays:
        return
    for i in range(0, count, WIDTH):
        log_regular = load(block, LOG_REGULAR + i) + load(block, LOGP + i)
        logp, regular, stray = log_sum(log_regular, load(block, LOG_STRAY + i))
        store(block, LOGP + i, logp)
        store(block, STRAY + i, stray)
        pulls = regular > _NO_PULL
        store(block, DIRECT + i, where(pulls, regular * load(block, DIRECT + i), 0.0))
        for slot in range(model.slots):
            place = SLOPE + slot * STRIP + i
            store(block, place, where(pulls, regular * load(block, place), 0.0))


@inlined
def _score(model: Record, block: Pointer, weight: Pointer, count: int, into: int) -> float:
    """Run the kernel, take the guards' penalty from LOGP, and write each row's weighted derivative in each eta.

    Returns the rows' weighted sum.
    """
    _run_kernel(model, block, count)
    for slot in range(model.slots):
        predictor, here = _predictor(model.predictors, slot), at(block, slot * STRIP)
        floor, ceiling = predictor.floor, predictor.ceiling
        for i in range(0, count, WIDTH):
            score = load(here, SLOPE + i) * load(here, RATE + i)
            if slot == 0:
                score += load(block, DIRECT + i)
            if floor > -math.inf or ceiling < math.inf:
                eta = load(here, ETA + i)
                past = eta - minimum(maximum(eta, floor), ceiling)
                score -= GUARD_STIFFNESS * past
                store(block, LOGP + i, load(block, LOGP + i) - 0.5 * GUARD_STIFFNESS * past * past)
            store(here, into + i, score * load(weight, i))
    return _dot(weight, at(block, LOGP), count)


@inlined
def _curve(model: Record, block: Pointer, weight: Pointer, count: int, slot: int) -> None:
    """Write to SPARE the derivative of each eta's score in one eta, by a forward difference."""
    own, step, kept = at(block, slot * STRIP), _predictor(model.predictors, slot).step, on_stack(_LINKED_ROOM)
    eta = at(own, ETA)
    for i in range(0, count, WIDTH):
        for j in range(3):
            store(kept, j * ROWS + i, load(own, _LINKED[j] + i))
        before = load(eta, i)
        # Away from 0, so that no row steps over a link's or a table's seam there.
        size = maximum(abs(before) * 1e-15, step)
        after = before + where(before < 0.0, -size, size)
        store(block, _PRODUCT + i, before)
        store(block, _STEPS + i, after - before)
        store(eta, i, after)
    _link(model, block, slot, count)
    block[NUDGED] = ONE_STEP
    _score(model, block, weight, count, SPARE)
    block[NUDGED] = 0.0
    for i in range(0, count, WIDTH):
        store(eta, i, load(block, _PRODUCT + i))
        for j in range(3):
            store(own, _LINKED[j] + i, load(kept, j * ROWS + i))
        per_step = 1.0 / load(block, _STEPS + i)
        for other in range(model.slots):
            here = at(block, other * STRIP + i)
            store(here, SPARE, (load(here, SPARE) - load(here, SCORE)) * per_step)


@inlined
def _add_gradient(model: Record, table: Pointer, block: Pointer, count: int, gradient: Pointer) -> None:
    for slot in range(model.slots):
        predictor, score = _predictor(model.predictors, slot), at(block, SCORE + slot * STRIP)
        for j in range(predictor.width):
            gradient[predictor.start + j] += _dot(score, at(table, predictor.column + j * ROWS), count)


@inlined
def _add_latent_gradient(model: Record, table: Pointer, block: Pointer, count: int, gradient: Pointer) -> None:
    for t in range(model.n_terms):
        term = _term(model.terms, t)
        score = at(block, SCORE + term.slot * STRIP)
        _scatter(at(table, term.column), term.rank, score, at(gradient, term.start), count)


SUM = types.float64(types.int64, DOUBLES, types.int64, types.int64, DOUBLES)


@compiled(SUM)
def add_rows(address: int, theta: Pointer, first: int, last: int, gradient: Pointer) -> float:
    """The log-likelihood of blocks `first` to `last`, less the guards' penalty. Its gradient is added in."""
    model, block, result = _model(address, 0), on_stack(SIZE), 0.0
    _begin(block)
    for number in range(first, last):
        table, count = _part(model, number)
        _fill(model, theta, number, block, number == first)
        result += _score(model, block, at(table, model.weight), count, SCORE)
        _add_gradient(model, table, block, count, gradient)
        _add_latent_gradient(model, table, block, count, gradient)
    return result


@compiled(SUM)
def add_rows_twice(address: int, theta: Pointer, first: int, last: int, out: Pointer) -> float:
    """As `add_rows`, in the fixed coefficients. `out` is the gradient, then the Hessian's upper triangle by rows."""
    model, block, result = _model(address, 0), on_stack(SIZE), 0.0
    _begin(block)
    for number in range(first, last):
        table, count = _part(model, number)
        weight, product = at(table, model.weight), at(block, _PRODUCT)
        _fill(model, theta, number, block, number == first)
        result += _score(model, block, weight, count, SCORE)
        _add_gradient(model, table, block, count, out)
        for slot in range(model.slots):
            own = _predictor(model.predictors, slot)
            if not own.step:
                continue
            _curve(model, block, weight, count, slot)
            for other in range(slot, model.slots):
                partner, curvature = _predictor(model.predictors, other), at(block, SPARE + other * STRIP)
                for j in range(own.width):
                    for i in range(0, count, WIDTH):
                        store(product, i, load(curvature, i) * load(table, own.column + j * ROWS + i))
                    row = at(out, (own.start + j + 1) * model.fixed + partner.start)
                    for k in range(j if other == slot else 0, partner.width):
                        row[k] += _dot(product, at(table, partner.column + k * ROWS), count)
    return result


@compiled(types.float64(types.int64, DOUBLES, types.int64, types.int64, types.int64, types.int64, types.int64, DOUBLES))
def each_row(
    address: int, thetas: Pointer, draws: int, size: int, first: int, last: int, strip: int, out: Pointer
) -> float:
    """Copy one strip of the block, unweighted, for each draw and each row of blocks `first` to `last`.

    SPARE + j STRIP stands for the second derivative in the j-th eta.
    """
    model, block, ones = _model(address, 0), on_stack(SIZE), on_stack(ROWS)
    rows = min(last * ROWS, model.rows) - first * ROWS
    for i in range(ROWS):
        ones[i] = 1.0
    for draw in range(draws):
        _begin(block)
        for number in range(first, last):
            count = _part(model, number)[1]
            _fill(model, at(thetas, draw * size), number, block, number == first)
            if strip >= SCORE:
                _score(model, block, ones, count, SCORE)
            elif strip >= LOGP:
                _run_kernel(model, block, count)
            if strip >= SPARE:
                _curve(model, block, ones, count, (strip - SPARE) // STRIP)
            done = (number - first) * ROWS
            target, source = at(out, draw * rows + done), at(block, strip)
            for i in range(min(count, rows - done)):
                target[i] = source[i]
    return 0.0


@compiled(types.float64(types.int64, types.CPointer(types.int64), DOUBLES, *[types.int64] * 4, DOUBLES))
def each_model(
    each_row: int, models: Pointer, thetas: Pointer, count: int, size: int, rows: int, strip: int, out: Pointer
) -> float:
    """Call `each_row` on all the rows of each of `count` models, at a theta of its own."""
    for i in range(count):
        one, first, last = types.int64(1), types.int64(0), -(-rows // ROWS)
        call(each_row, (models[i], at(thetas, i * size), one, size, first, last, strip, at(out, i * rows)))
    return 0.0
