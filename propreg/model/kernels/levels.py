"""The compiled pass that sums the rows by the levels of a large factor, which is the model's only indexed term."""

from numba import types

from propreg.model.kernels.rows import _begin, _curve, _fill, _model, _part, _predictor, _score, _term
from propreg.numerics.block import LOGP, ROWS, SCORE, SIZE, SPARE, STRIP
from propreg.numerics.compiled import compiled
from propreg.numerics.memory import DOUBLES, Pointer, at, on_stack

#: A level's sums: of its rows' log-likelihoods, their scores in its effect, the squares of those, and from CROSS on
#: the derivative of the score in each fixed coefficient. The first is the intercept, so it gives the level's curvature.
VALUE, GRADIENT, SQUARES, CROSS = range(4)


@compiled(types.float64(types.int64, DOUBLES, types.int64, DOUBLES))
def add_by_level(address: int, theta: Pointer, blocks: int, out: Pointer) -> float:
    """Add each row to its level's sums. `out` is shaped (level, CROSS + fixed coefficients)."""
    model, block = _model(address, 0), on_stack(SIZE)
    _begin(block)
    for number in range(blocks):
        table, count = _part(model, number)
        weight, levels = at(table, model.weight), at(table, _term(model.terms, 0).column)
        _fill(model, theta, number, block, number == 0)
        _score(model, block, weight, count, SCORE)
        for i in range(count):
            sums, score = at(out, int(levels[i]) * (CROSS + model.fixed)), block[SCORE + i]
            sums[VALUE] += weight[i] * block[LOGP + i]
            sums[GRADIENT] += score
            # The score holds the weight already. The padding has neither.
            sums[SQUARES] += score * score / weight[i] if weight[i] else 0.0
        _curve(model, block, weight, count, 0)
        for slot in range(model.slots):
            predictor, curvature = _predictor(model.predictors, slot), at(block, SPARE + slot * STRIP)
            for i in range(count):
                sums = at(out, int(levels[i]) * (CROSS + model.fixed) + CROSS + predictor.start)
                for j in range(predictor.width):
                    sums[j] += curvature[i] * table[predictor.column + j * ROWS + i]
    return 0.0
