"""Passes over the rows at several shifts of their linear predictors, from which group effects are integrated out.

At node k, row i's a-th shifted predictor gains the sum over d of scales[a, d, i] nodes[level of i, k, d]. Arrays by
row are padded to whole blocks.
"""

from numba import types

from propreg.model.kernels.rows import _begin, _fill, _link, _model, _part, _predictor, _score
from propreg.numerics.block import ETA, LOGP, MOST_PARAMETERS, NUDGED, ROWS, SCORE, SIZE, STENCIL, STRIP
from propreg.numerics.compiled import compiled, inlined
from propreg.numerics.lanes import WIDTH, load, store
from propreg.numerics.memory import DOUBLES, Pointer, Record, at, doubles, integers, layout, on_stack, record_reader

#: `slots` lists the `n_shifted` predictors. `levels` is 0 if all rows share one set of nodes and coefficients.
#: With `differences`, every row stays on the side of a kink that it has at the first node. The predictor `raised`,
#: unless that is -1, gains `rise` at every node.
SHIFTS = layout("n_shifted slots padded rank scales n_nodes nodes levels differences raised", "rise")
_shifts = record_reader(SHIFTS)
_CENTRES = MOST_PARAMETERS * ROWS


@inlined
def _start(model: Record, shifts: Record, theta: Pointer, number: int, block: Pointer, centres: Pointer) -> None:
    """Fill the block at theta, and keep the predictors that will be shifted."""
    count = _part(model, number)[1]
    _fill(model, theta, number, block, number == 0)
    if shifts.raised >= 0 and (number == 0 or not _predictor(model.predictors, shifts.raised).constant):
        eta = at(block, ETA + shifts.raised * STRIP)
        for i in range(0, count, WIDTH):
            store(eta, i, load(eta, i) + shifts.rise)
        _link(model, block, shifts.raised, count)
    for a in range(shifts.n_shifted):
        for i in range(0, count, WIDTH):
            store(centres, a * ROWS + i, load(block, ETA + integers(shifts.slots)[a] * STRIP + i))


@inlined
def _gather(shifts: Record, number: int, count: int, source: Pointer, stride: int, strip: Pointer) -> None:
    """Give each row its level's entry of `source`."""
    if shifts.levels:
        levels = at(integers(shifts.levels), number * ROWS)
        for i in range(count):
            strip[i] = source[levels[i] * stride]
    else:
        for i in range(0, count, WIDTH):
            store(strip, i, source[0])


@inlined
def _run_node(
    model: Record, shifts: Record, number: int, node: int, block: Pointer, centres: Pointer, strip: Pointer
) -> None:
    """Leave each row's weighted log-likelihood at this node in LOGP, and its weighted scores in SCORE."""
    (table, count), slots, rank = _part(model, number), integers(shifts.slots), shifts.rank
    for d in range(rank):
        _gather(shifts, number, count, at(doubles(shifts.nodes), node * rank + d), shifts.n_nodes * rank, strip)
        for a in range(shifts.n_shifted):
            eta = at(block, ETA + slots[a] * STRIP)
            before = eta if d else at(centres, a * ROWS)
            scales = at(doubles(shifts.scales), (a * rank + d) * shifts.padded + number * ROWS)
            for i in range(0, count, WIDTH):
                store(eta, i, load(before, i) + load(scales, i) * load(strip, i))
    for a in range(shifts.n_shifted):
        _link(model, block, slots[a], count)
    block[NUDGED] = STENCIL if shifts.differences and node else 0.0
    weight = at(table, model.weight)
    _score(model, block, weight, count, SCORE)
    for i in range(0, count, WIDTH):
        store(block, LOGP + i, load(block, LOGP + i) * load(weight, i))


@compiled(types.float64(types.int64, types.int64, DOUBLES, DOUBLES, types.int64, DOUBLES))
def sum_over_nodes(address: int, plan: int, theta: Pointer, coefficients: Pointer, sums: int, out: Pointer) -> float:
    """For each row, sums over the nodes of its log-likelihood and of each of its scores.

    `coefficients` is shaped (level, node, sum) and `out` (sum, 1 + slot, padded row), with the log-likelihood first.
    """
    model, shifts = _model(address, 0), _shifts(plan, 0)
    block, centres, strip = on_stack(SIZE), on_stack(_CENTRES), on_stack(ROWS)
    _begin(block)
    for number in range(shifts.padded // ROWS):
        count = _part(model, number)[1]
        _start(model, shifts, theta, number, block, centres)
        for node in range(shifts.n_nodes):
            _run_node(model, shifts, number, node, block, centres, strip)
            for j in range(sums):
                _gather(shifts, number, count, at(coefficients, node * sums + j), shifts.n_nodes * sums, strip)
                for line in range(1 + model.slots):
                    source = at(block, SCORE + (line - 1) * STRIP if line else LOGP)
                    target = at(out, (j * (1 + model.slots) + line) * shifts.padded + number * ROWS)
                    for i in range(0, count, WIDTH):
                        part = load(strip, i) * load(source, i)
                        store(target, i, part + load(target, i) if node else part)
    return 0.0


@compiled(types.float64(types.int64, types.int64, DOUBLES, DOUBLES))
def sum_over_levels(address: int, plan: int, theta: Pointer, out: Pointer) -> float:
    """Add each row's log-likelihood at each node to `out`, which is shaped (level, node)."""
    model, shifts = _model(address, 0), _shifts(plan, 0)
    block, centres, strip = on_stack(SIZE), on_stack(_CENTRES), on_stack(ROWS)
    _begin(block)
    for number in range(shifts.padded // ROWS):
        levels = at(integers(shifts.levels), number * ROWS)
        _start(model, shifts, theta, number, block, centres)
        for node in range(shifts.n_nodes):
            _run_node(model, shifts, number, node, block, centres, strip)
            for i in range(min(ROWS, model.rows - number * ROWS)):
                out[levels[i] * shifts.n_nodes + node] += block[LOGP + i]
    return 0.0
