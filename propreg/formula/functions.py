"""R's functions on numbers: cell by cell, summaries of a column, and vectors of constants."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from propreg.formula import limits
from propreg.formula.calls import Call, function
from propreg.formula.operators import check_lengths, elementwise, sequence
from propreg.formula.table import parse_numbers
from propreg.formula.values import Value, as_factor, coded, constant, name_rows, recode
from propreg.importing import first_use


def _operand(call: Call, name: str) -> Value:
    node = call.argument(name)
    return call.numeric(call.evaluate(node), node.text)


def _special(name: str, x: np.ndarray) -> np.ndarray:
    with first_use:
        import scipy.special

    return getattr(scipy.special, name)(x)


def _add_cellwise(name: str, parameter: str, apply: Callable[[np.ndarray], np.ndarray]) -> None:
    function(name, parameter)(lambda call: elementwise(call, apply, [_operand(call, parameter)]))


for _name in "abs sign sqrt exp expm1 log2 log10 log1p floor trunc sin cos tan sinh cosh tanh".split():  # noqa: SIM905
    _add_cellwise(_name, "x", getattr(np, _name))
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    _add_cellwise("a" + _name, "x", getattr(np, "arc" + _name))
_add_cellwise("ceiling", "x", np.ceil)
_add_cellwise("plogis", "q", partial(_special, "expit"))
_add_cellwise("qlogis", "p", partial(_special, "logit"))
_add_cellwise("pnorm", "q", partial(_special, "ndtr"))
_add_cellwise("qnorm", "p", partial(_special, "ndtri"))


@function("I offset", "x")
def _identity(call: Call) -> Value:
    return call.evaluate(call.argument("x"))


@function("log", "x base")
def _log(call: Call) -> Value:
    if "base" not in call.given:
        return elementwise(call, np.log, [_operand(call, "x")])

    def logarithm(x: np.ndarray, base: np.ndarray) -> np.ndarray:
        # Exact at the powers of these bases, which matters to floor(log(x, 10)).
        return np.where(base == 10, np.log10(x), np.where(base == 2, np.log2(x), np.log(x) / np.log(base)))

    return elementwise(call, logarithm, [_operand(call, "x"), _operand(call, "base")])


@function("round", "x digits")
def _round(call: Call) -> Value:
    digits = call.count("digits", -300, 0)
    unit = 10.0 ** min(digits, 300)

    def nearest(x: np.ndarray) -> np.ndarray:
        # R measures the distance to both neighbours, so 0.15, which is stored a little short, goes down.
        size = np.abs(x)
        steps = np.floor(size * unit)
        low, high = steps / unit, np.ceil(size * unit) / unit
        down = (size - low < high - size) | ((size - low == high - size) & (steps % 2 == 0))
        return np.where(size * unit >= 1e15, x, np.copysign(np.where(down, low, high), x))

    return elementwise(call, nearest if digits else np.rint, [_operand(call, "x")])


@function("pmin pmax", "... na.rm")
def _parallel_extreme(call: Call) -> Value:
    if not call.rest:
        raise call.error("there is nothing to compare.")
    strict, lenient = (np.minimum, np.fmin) if call.node.value == "pmin" else (np.maximum, np.fmax)
    pick = lenient if call.flag("na.rm", False) else strict
    values = (call.numeric(call.evaluate(node), node.text) for node in call.rest)
    return reduce(lambda a, b: elementwise(call, pick, [a, b]), values)


@function("is.na", "x")
def _is_na(call: Call) -> Value:
    value = call.vector("x")
    return Value("logical", value.missing(), per_row=value.per_row)


@function("xor", "x y")
def _xor(call: Call) -> Value:
    operands = [_operand(call, "x"), _operand(call, "y")]
    return elementwise(call, lambda a, b: np.abs(np.abs(np.sign(a)) - np.abs(np.sign(b))), operands, "logical")


@function("as.logical", "x")
def _as_logical(call: Call) -> Value:
    return elementwise(call, lambda x: np.abs(np.sign(x)), [call.numeric(call.vector("x"), "x")], "logical")


@function("as.numeric as.double as.integer", "x")
def _as_numeric(call: Call) -> Value:
    value = call.vector("x")
    if value.kind == "factor":
        if value.gaps and call.scope.fitting:
            raise call.error("some combinations do not occur, so their numbers would not be R's. Add drop = TRUE.")
        codes = call.remember_levels(value).data
        numbers = np.where(codes < 0, np.nan, codes + 1.0)
    elif value.kind == "text":
        numbers = parse_numbers(value)
        if (unread := np.isnan(numbers) & ~value.missing()).any():
            where = f" in {name_rows(call.scope.index, unread)}" if value.per_row else ""
            cell = value.levels[value.data[unread.argmax()]]
            raise call.error(f"text such as {cell!r}{where} is not a number. Correct it, or mark it as missing.")
    else:
        numbers = call.numeric(value, "x").floats
    return Value("number", np.trunc(numbers) if call.node.value == "as.integer" else numbers, per_row=value.per_row)


@function("as.character", "x")
def _as_character(call: Call) -> Value:
    factor = as_factor(call.vector("x"))
    return coded("text", factor.data, factor.levels, factor.per_row)


def _in_common(call: Call, values: Sequence[Value]) -> tuple[str, list[np.ndarray], list[str]]:
    """The kind that holds all the values, their data in that kind, and its labels if it is text."""
    kinds = {value.kind for value in values}
    if kinds & {"factor", "other"}:
        raise call.error(
            "R would use a factor's codes here, not its labels. Wrap it in as.character() or as.numeric()."
        )
    if "text" not in kinds:
        return "logical" if kinds == {"logical"} else "number", [value.floats for value in values], []
    if doubt := next((value.doubt for value in values if value.doubt), ""):
        raise call.error(doubt)
    factors = [as_factor(value) for value in values]
    labels = list(dict.fromkeys(level for factor in factors for level in factor.levels))
    place = dict(zip(labels, range(len(labels)), strict=True))
    return "text", [recode(factor.data, [place[level] for level in factor.levels]) for factor in factors], labels


@function("ifelse", "test yes no")
def _ifelse(call: Call) -> Value:
    test = call.numeric(call.vector("test"), call.given["test"].text)
    in_test = call.undefined
    branches = [call.vector("yes"), call.vector("no")]
    if check_lengths(call, [test, *branches]) != test.per_row:
        raise call.error("the test must have a value for each row.")
    unknown = test.missing()
    chosen = (test.data != 0) & ~unknown
    # A NaN in the branch that a row does not take is harmless, as in ifelse(x > 0, log(x), 0).
    call.undefined = in_test
    for branch, taken in zip(branches, (chosen, test.data == 0), strict=True):
        call.mark_undefined(None if branch.undefined is None else branch.undefined & taken)
    kind, (yes, no), labels = _in_common(call, branches)
    data = np.where(unknown, -1 if kind == "text" else np.nan, np.where(chosen, yes, no))[: len(unknown)]
    return coded(kind, data, labels, test.per_row)


@function("c", "...")
def _concatenate(call: Call) -> Value:
    values = [call.evaluate(node) for node in call.rest]
    if not values or any(value.per_row for value in values):
        raise call.error("c() joins one or more constants. For successes and failures, write cbind().")
    limits.check("constants in one vector", sum(len(value.data) for value in values), call.node.text[:200])
    kind, arrays, labels = _in_common(call, values)
    return coded(kind, np.concatenate(arrays), labels, per_row=False)


@function("seq", "from to by length.out")
def _seq(call: Call) -> Value:
    start = call.number("from")
    if "length.out" not in call.given:
        stop = call.number("to")
        steps = sequence(call, start, stop, call.number("by", 1.0 if stop >= start else -1.0))
        return constant(np.clip(steps.data, min(start, stop), max(start, stop)))
    length = call.count("length.out", 1)
    limits.check("constants in one vector", length, call.node.text[:200])
    if "to" not in call.given:
        return constant(start + call.number("by", 1.0) * np.arange(length))
    if "by" in call.given:
        raise call.error("give by or length.out, not both.")
    return constant(np.linspace(start, call.number("to"), length))


@function("cbind", "...")
def _cbind(call: Call) -> Value:
    call.scope.reserve(len(call.rest), call.node.text)
    values = [call.numeric(call.vector(node), node.text) for node in call.rest]
    if not check_lengths(call, values):
        raise call.error("cbind() needs at least one column of the data.")
    names = [
        tag or (node.value if node.kind == "name" else "") for tag, node in zip(call.node.tags, call.rest, strict=True)
    ]
    matrix = np.array(np.broadcast_arrays(*(value.floats for value in values))).T
    kind = "logical" if all(value.kind == "logical" for value in values) else "number"
    return replace(matrix_value(matrix, names if any(names) else None), kind=kind)


def matrix_value(matrix: np.ndarray, names: Sequence[str] | None = None) -> Value:
    """A matrix, with its columns numbered unless they are named. One column alone is a vector."""
    if matrix.shape[1] == 1:
        return Value("number", matrix[:, 0])
    return Value("number", matrix, columns=tuple(names or map(str, range(1, matrix.shape[1] + 1))))


def quantiles(x: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """R's default quantiles, in R's arithmetic: a break of cut() that falls on a row must fall on the same side."""
    ordered = np.sort(x)
    place = 1 + (len(x) - 1) * probabilities
    share = place - np.floor(place)
    low, high = ordered[np.floor(place).astype(int) - 1], ordered[np.ceil(place).astype(int) - 1]
    return np.where(low == high, low, (1 - share) * low + share * high)


def _mean(x: np.ndarray) -> float:
    """The mean with a second pass, as R takes it, so that x > mean(x) agrees on a row that equals the mean."""
    wide = x.astype(np.longdouble)
    first = wide.mean()
    return float(first + (wide - first).mean())


_SUMMARIES: dict[str, Callable[[np.ndarray], object]] = {
    "mean": _mean,
    "median": np.median,
    "sd": partial(np.std, ddof=1),
    "var": partial(np.var, ddof=1),
    "sum": np.sum,
    "min": np.min,
    "max": np.max,
    "range": lambda x: [x.min(), x.max()],
}


def _present(call: Call) -> np.ndarray:
    """The numbers that a summary is taken over."""
    nodes = [call.argument("x"), *call.rest]
    if call.rest and call.node.value not in ("sum", "min", "max", "range"):
        raise call.error("give one column, and name any other argument.")
    x = np.concatenate([call.numeric(call.evaluate(node), node.text).floats.ravel() for node in nodes])
    if call.undefined is not None:
        raise call.error(f"the argument is not a number (NaN) in {name_rows(call.scope.index, call.undefined)}.")
    present = x[~np.isnan(x)]
    if len(present) < len(x) and not call.flag("na.rm", False):
        raise call.error("the argument has missing values, so the result would be NA. Add na.rm = TRUE.")
    if len(present) < 1 + (call.node.value in ("sd", "var")):
        raise call.error("there are too few values.")
    return present


@function(" ".join(_SUMMARIES), "x ... na.rm")
def _summary(call: Call) -> Value:
    result = call.remember_numbers(lambda: _SUMMARIES[call.node.value](_present(call)))
    if np.isnan(result).any():
        raise call.error("the argument has infinite values, so the result is not a number (NaN).")
    return constant(result)


@function("quantile", "x probs na.rm names")
def _quantile(call: Call) -> Value:
    probabilities = call.numbers("probs") if "probs" in call.given else np.linspace(0, 1, 5)
    if ((probabilities < 0) | (probabilities > 1)).any():
        raise call.error("probs must lie between 0 and 1.")
    return constant(call.remember_numbers(lambda: quantiles(_present(call), probabilities)))


@function("length", "x")
def _length(call: Call) -> Value:
    return constant(call.remember_numbers(lambda: call.evaluate(call.argument("x")).data.size))
