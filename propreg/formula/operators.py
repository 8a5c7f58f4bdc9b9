"""R's arithmetic, comparison and logic."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from propreg.formula import limits
from propreg.formula.calls import Call
from propreg.formula.text import sort_key
from propreg.formula.values import Value, any_in_row, as_factor, coded, combine, constant, positions, recode


def _and(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.where((a == 0) | (b == 0), 0.0, np.where(np.isnan(a) | np.isnan(b), np.nan, 1.0))


def _not(a: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(a), np.nan, a == 0)


def _or(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _not(_and(_not(a), _not(b)))


_ARITHMETIC: dict[str, Callable[..., np.ndarray]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": lambda a, b: np.square(a) if b.shape == (1,) and b[0] == 2 else np.power(a, b),
    "%%": np.mod,
    "%/%": np.floor_divide,
}
_LOGIC = {"&": _and, "|": _or}
_COMPARISONS = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}


def check_lengths(call: Call, values: Sequence[Value]) -> bool:
    """Whether the result has a value for each row. R's recycling of short vectors is refused: it is a mistake here."""
    per_row = any(value.per_row for value in values)
    lengths = {len(value.data) for value in values if not value.per_row} - {1}
    if len(lengths) + per_row > 1 or len({len(value.columns) for value in values} - {0}) > 1:
        raise call.error("the operands differ in length. To test for one of several values, use %in%.")
    return per_row


def elementwise(call: Call, apply: Callable[..., np.ndarray], values: Sequence[Value], kind: str = "number") -> Value:
    """Apply a function cell by cell, noting the rows where it makes a NaN out of numbers."""
    per_row = check_lengths(call, values)
    columns = next((value.columns for value in values if value.columns), ())
    arrays = [value.floats[:, None] if columns and not value.columns else value.floats for value in values]
    result = Value(kind, np.asarray(apply(*arrays), dtype=np.float64), per_row=per_row, columns=columns)
    if not result.surely_complete():
        made = any_in_row(np.isnan(result.data) & ~reduce(np.logical_or, map(np.isnan, arrays)))
        if made.any():
            if not per_row:
                raise call.error("the result is not a number (NaN).")
            call.mark_undefined(made)
    return result


def unary(call: Call) -> Value:
    """The value of a sign or of `!`."""
    (operand,) = call.node.children
    if call.node.value == "~":
        raise call.error("a formula has one ~, between the response and the terms.")
    value = call.numeric(call.evaluate(operand), operand.text)
    if call.node.value == "!":
        return elementwise(call, _not, [value], "logical")
    return elementwise(call, np.negative if call.node.value == "-" else np.positive, [value])


def chain(call: Call) -> Value:
    """The value of a run of binary operators."""
    first, *others = call.node.children
    left = call.evaluate(first)
    for sign, node in zip(call.node.tags, others, strict=True):
        right = call.evaluate(node)
        if sign in _ARITHMETIC or sign in _LOGIC:
            operands = [call.numeric(left, first.text), call.numeric(right, node.text)]
            left = elementwise(call, (_ARITHMETIC | _LOGIC)[sign], operands, "logical" if sign in _LOGIC else "number")
        elif sign in _COMPARISONS:
            left = _compare(call, sign, left, right)
        elif sign == "%in%":
            left = _among(call, left, right)
        elif sign == ":":
            left = _colon(call, left, right)
        elif sign == "~":
            raise call.error("a formula has one ~, between the response and the terms.")
        else:
            raise call.error(f"{sign} works on single values. For columns, write {sign[0]}.")
    return left


def _labels(call: Call, value: Value) -> Value:
    if value.columns:
        raise call.error("a matrix cannot be matched with labels.")
    return as_factor(value)


def _compare(call: Call, sign: str, left: Value, right: Value) -> Value:
    if not (left.is_numeric and right.is_numeric):
        left, right = _ranks(call, sign, left, right)
    elif left.data.dtype.kind in "iu" and right.data.dtype.kind in "iu":
        return Value("logical", _COMPARISONS[sign](left.data, right.data))
    return elementwise(
        call,
        lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.nan, _COMPARISONS[sign](a, b)),
        [left, right],
        "logical",
    )


def _ranks(call: Call, sign: str, left: Value, right: Value) -> list[Value]:
    """Numbers that compare as the labels of the two sides do."""
    sides = [_labels(call, left), _labels(call, right)]
    order = list({*sides[0].levels, *sides[1].levels})
    if (left.is_numeric or right.is_numeric) and (left.doubt or right.doubt):
        raise call.error(left.doubt or right.doubt)
    if sign not in ("==", "!="):
        if left.ordered or right.ordered:
            order = list(call.remember_levels(left if left.ordered else right).levels)
            if not {*sides[0].levels, *sides[1].levels} <= set(order) and call.scope.fitting:
                raise call.error(f"both sides must be among the ordered levels {', '.join(order[:20])}.")
        elif left.kind == right.kind == "text" and not (left.doubt or right.doubt):
            order.sort(key=sort_key)
        else:
            raise call.error(
                left.doubt or right.doubt or f"{sign} needs numbers, text or an ordered factor on both sides."
            )
    codes = [recode(side.data, positions(side.levels, order)) for side in sides]
    return [
        Value("number", np.where(code < 0, np.nan, code), per_row=side.per_row)
        for code, side in zip(codes, sides, strict=True)
    ]


def _among(call: Call, left: Value, right: Value) -> Value:
    if right.per_row or left.columns:
        raise call.error(
            'inside a call, %in% takes a column on its left and constants, as in c("a", "b"), on its right.'
        )
    if left.is_numeric and right.is_numeric:
        found = np.isin(left.floats, right.floats)
    else:
        labels = as_factor(left)
        found = recode(labels.data, positions(labels.levels, as_factor(right).levels)) >= 0
    if right.missing().any():
        found |= left.missing()
    return Value("logical", found, per_row=left.per_row)


def _colon(call: Call, left: Value, right: Value) -> Value:
    if left.per_row and right.per_row and not (left.is_numeric or right.is_numeric):
        codes, labels = combine([left, right])
        crossed = coded("factor", codes, [":".join(each) for each in labels])
        crossed.gaps = len(labels) < len(left.levels) * len(right.levels)
        return crossed
    if not all(end.is_numeric and not end.per_row and len(end.data) == 1 for end in (left, right)):
        raise call.error("inside a call, : joins two numbers into a sequence, or crosses two factors.")
    start, stop = float(left.data[0]), float(right.data[0])
    return sequence(call, start, stop, 1.0 if stop >= start else -1.0)


def sequence(call: Call, start: float, stop: float, step: float) -> Value:
    """Constants from `start` to at most `stop`."""
    steps = 0.0 if start == stop else np.divide(stop - start, step)
    if not 0 <= steps < np.inf:
        raise call.error("the sequence never reaches its end.")
    limits.check("constants in one vector", steps + 1, call.node.text[:200])
    return constant(start + step * np.arange(int(steps + 1e-10) + 1))
