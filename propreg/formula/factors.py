"""R's functions that make factors and choose their contrasts."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np

from propreg.errors import listed
from propreg.formula import limits
from propreg.formula.calls import Call, bind, function, match_arguments
from propreg.formula.syntax import Node
from propreg.formula.values import Contrast, Value, as_factor, coded, combine, drop_unused, with_levels

_CONTRASTS = ("treatment", "SAS", "sum", "helmert", "poly")
# Functions whose result has one level for each value of their first argument.
_RELABELLING = {"factor": "x", "ordered": "x", "as.factor": "x", "as.ordered": "x", "droplevels": "x"}
_RELABELLING |= {"relevel": "x", "as.character": "x", "C": "object"}


def relabelled(node: Node) -> Node | None:
    """The argument that a call only turns into a factor, if it is such a call."""
    if node.kind == "call" and node.value in _RELABELLING:
        return bind(node)[0].get(_RELABELLING[node.value])
    return None


def _texts(call: Call, name: str) -> list[str]:
    """Constants as labels, in the order given."""
    factor = as_factor(call.constants(name))
    if factor.missing().any():
        raise call.error(f"{name} must not be NA.")
    return [factor.levels[code] for code in factor.data.tolist()]


@function("ordered", "x levels labels")
@function("factor", "x levels labels ... ordered")
def _factor(call: Call) -> Value:
    if call.rest:
        raise call.error("only x, levels and labels can be given by position.")
    factor = drop_unused(as_factor(call.vector("x")))
    ordered = call.node.value == "ordered" or call.flag("ordered", factor.ordered)
    if "levels" in call.given:
        levels = _texts(call, "levels")
        if len(set(levels)) < len(levels):
            raise call.error("a level is repeated.")
        factor = with_levels(factor, levels)
    elif "labels" in call.given:
        factor = call.remember_levels(factor)
    labels = _texts(call, "labels") if "labels" in call.given else list(factor.levels)
    if len(labels) != len(factor.levels):
        if len(labels) != 1:
            raise call.error(f"there are {len(labels)} labels for {len(factor.levels)} levels.")
        labels = [f"{labels[0]}{i + 1}" for i in range(len(factor.levels))]
    return coded("factor", factor.data, labels, factor.per_row, ordered)


@function("as.factor", "x")
def _as_factor(call: Call) -> Value:
    return as_factor(call.vector("x"))


@function("as.ordered droplevels", "x")
def _without_unused(call: Call) -> Value:
    factor = as_factor(call.vector("x"))
    if call.node.value == "as.ordered" and factor.ordered:
        return factor
    ordered = factor.ordered or call.node.value == "as.ordered"
    return replace(drop_unused(factor), ordered=ordered, contrast=None, gaps=False)


def _level(call: Call, name: str, factor: Value) -> str:
    """The level that an argument picks, by its label or its position."""
    wanted = call.constants(name)
    if len(wanted.data) == 1 and not wanted.missing().any():
        if wanted.kind == "text" and wanted.levels[wanted.data[0]] in factor.levels:
            return wanted.levels[wanted.data[0]]
        if wanted.is_numeric and not factor.gaps and 1 <= wanted.data[0] <= len(factor.levels):
            return factor.levels[int(wanted.data[0]) - 1]
    raise call.error(
        f"{name} must be one of the levels, in quotes, or its position. The levels are "
        f"{listed(map(repr, factor.levels), 20)}."
    )


@function("relevel", "x ref")
def _relevel(call: Call) -> Value:
    value = call.vector("x")
    if value.is_numeric or value.ordered:
        raise call.error(
            "relevel() needs an unordered factor. Wrap its first argument in factor(..., ordered = FALSE)."
        )
    factor = as_factor(value)
    if not call.scope.fitting:  # new data are matched to the fit by label, and need not hold the reference level
        return factor
    first = _level(call, "ref", factor)
    return replace(with_levels(factor, list(dict.fromkeys([first, *factor.levels]))), contrast=None)


def contrast_arguments(node: Node) -> dict[str, Node]:
    """The arguments of a contrast that is written as a call, as in contr.treatment(3, base = 2)."""
    if node.kind != "call" or not node.value.startswith("contr."):
        return {}
    return match_arguments(node, ("n", "base") if node.value == "contr.treatment" else ("n",))[0]


@function("C", "object contr how.many ... base")
def _contrasts(call: Call) -> Value:
    factor = as_factor(call.vector("object"))
    if not call.scope.fitting:
        return factor
    name, count = "poly" if factor.ordered else "treatment", len(factor.levels)
    spelling = call.given.get("contr")
    if spelling is not None and spelling.kind == "call" and spelling.value == "cbind":
        return replace(factor, contrast=_given_matrix(call, spelling, count))
    if spelling is not None:
        name = str(spelling.value).removeprefix("contr.")
    if name not in _CONTRASTS or call.rest:
        raise call.error(f"write C(factor, contrast), with one of {', '.join('contr.' + each for each in _CONTRASTS)}.")
    numbered = spelling is not None and spelling.kind == "call"
    options = call
    if spelling is not None and numbered:
        options = Call(call.node, call.scope, contrast_arguments(spelling))
        if options.count("n", 2) != count or "base" in call.given:
            raise call.error(f"the factor has {count} levels, so write {spelling.value}({count}, ...).")
    base = factor.levels[-1] if name == "SAS" and count else None
    if "base" in options.given:
        if name != "treatment":
            raise call.error("only contr.treatment takes a base.")
        base = _level(options, "base", factor)
    width = call.count("how.many", 1) if "how.many" in call.given else None
    return replace(factor, contrast=Contrast("treatment" if name == "SAS" else name, base, width, numbered))


def _given_matrix(call: Call, matrix: Node, count: int) -> Contrast:
    """Contrasts that are written out, as in C(g, cbind(ab = c(1, -1, 0), c = c(1, 1, -2)))."""
    columns = []
    for place, (tag, node) in enumerate(zip(matrix.tags, matrix.children, strict=True), 1):
        values = Call(call.node, call.scope, {"a contrast": node}).numbers("a contrast")
        if len(values) != count or not np.isfinite(values).all():
            raise call.error(f"each contrast needs a finite number for each of the {count} levels.")
        columns.append((tag or str(place), tuple(values.tolist())))
    width = call.count("how.many", 1, count - 1)
    if call.rest or "base" in call.given or len(columns) != width or width >= count:
        raise call.error(f"give {count - 1} contrasts for {count} levels, or fewer with how.many = their number.")
    return Contrast("matrix", columns=tuple(columns))


@function("interaction", "... drop sep lex.order")
def _interaction(call: Call) -> Value:
    factors = [as_factor(call.vector(node)) for node in call.rest]
    if not factors or not all(factor.per_row for factor in factors):
        raise call.error("interaction() crosses one or more columns.")
    limits.check("variables in one interaction", len(factors), call.node.text[:200])
    separator = _texts(call, "sep")[0] if "sep" in call.given else "."
    step = 1 if call.flag("lex.order", False) else -1
    codes, labels = combine(factors[::step])
    crossed = coded("factor", codes, [separator.join(each[::step]) for each in labels])
    crossed.gaps = not call.flag("drop", False) and len(labels) < math.prod(len(each.levels) for each in factors)
    return crossed


@function("cut", "x breaks labels include.lowest right dig.lab ordered_result")
def _cut(call: Call) -> Value:
    value = call.numeric(call.vector("x"), call.given["x"].text)
    breaks = call.remember_numbers(lambda: _breaks(call))
    right, closed = call.flag("right", True), call.flag("include.lowest", False)
    codes = np.searchsorted(breaks, value.floats, side="left" if right else "right") - 1
    if closed:
        codes[value.floats == breaks[0 if right else -1]] = 0 if right else len(breaks) - 2
    codes[codes == len(breaks) - 1] = -1
    if "labels" not in call.given:
        labels = _interval_labels(breaks, min(call.count("dig.lab", 1, 3), 22), right, closed)
    elif call.constants("labels").kind == "logical" and call.constants("labels").data.tolist() == [0]:
        return Value("number", np.where(codes < 0, np.nan, codes + 1.0), per_row=value.per_row)
    elif len(labels := _texts(call, "labels")) != len(breaks) - 1:
        raise call.error(f"there are {len(labels)} labels for {len(breaks) - 1} intervals.")
    return coded("factor", codes, labels, value.per_row, call.flag("ordered_result", False))


def _breaks(call: Call) -> np.ndarray:
    breaks = np.sort(call.numbers("breaks"))
    if len(breaks) == 1:
        count = call.count("breaks", 2)
        limits.check("constants in one vector", count, call.node.text[:200])
        x = call.sample()
        low, high = np.nanmin(x), np.nanmax(x)
        breaks = np.linspace(low, high, count + 1)
        breaks[[0, -1]] = low - (high - low) / 1000, high + (high - low) / 1000
    if not (breaks[1:] > breaks[:-1]).all():
        raise call.error(f"the breaks are not distinct: {listed(breaks.tolist(), 12)}.")
    return breaks


def _interval_labels(breaks: np.ndarray, least_digits: int, right: bool, closed: bool) -> list[str]:
    """Labels such as (0,3], with as many digits as it takes to tell the breaks apart."""
    infinities = {-math.inf: "-Inf", math.inf: " Inf" if breaks[0] == -math.inf else "Inf"}  # R pads them alike
    for digits in range(least_digits, max(12, least_digits) + 1):
        ends = [infinities.get(end) or f"{end + 0.0:.{digits}g}" for end in breaks.tolist()]
        if all(low != high for low, high in pairwise(ends)):
            labels = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairwise(ends)]
            if closed:
                outer = 0 if right else -1
                labels[outer] = f"[{labels[outer][1:-1]}]"
            return labels
    return [f"Range_{i}" for i in range(1, len(breaks))]
