"""Lay out the columns of a right side as R does, and write them into one matrix."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from propreg.errors import PropregError
from propreg.formula import algebra, limits
from propreg.formula.plan import Side, label
from propreg.formula.syntax import Node
from propreg.formula.values import Contrast, Value


@dataclass(frozen=True, eq=False)
class GroupTerm:
    """One group effect, such as (1 + x | g).

    Attributes
    ----------
    name : str
        The grouping: "g", or "a:b".
    columns, r_columns : tuple of str
        What varies by group, in our names and in R's.
    values : ndarray of shape (n, r)
        Those columns, in Fortran order.
    index : ndarray of shape (n,)
        Each row's position in `levels`.
    levels : tuple of str
        The groups that occur. For new data, those that the fit has not seen follow the fitted ones.
    correlated : bool
        False for a double bar.
    """

    name: str
    columns: tuple[str, ...]
    r_columns: tuple[str, ...]
    values: np.ndarray
    index: np.ndarray
    levels: tuple[str, ...]
    correlated: bool


@dataclass(frozen=True, eq=False)
class SmoothTerm:
    """One smooth, or its curve for one level of `by`.

    Attributes
    ----------
    name : str
        As in mgcv: "s(x)", "s(x):gb", "te(x,z)".
    call : str
        The call as written, under which the encoder keeps its basis.
    variables : tuple of str
        What it is a function of.
    sizes : tuple of int
        The k of each variable.
    free, penalised : slice
        Its columns in the design: those that no penalty touches, and the others.
    functions : ndarray
        Which function of the basis each of those columns holds.
    penalties : ndarray of shape (variable, penalised column)
        Penalised coefficient j is normal about 0, with the precision sum_m penalties[m, j] / sd[m]^2.
    covariates : ndarray of shape (n, variable)
    multiplier : ndarray of shape (n,) or None
        A numeric `by`, or the indicator of a level.
    """

    name: str
    call: str
    variables: tuple[str, ...]
    sizes: tuple[int, ...]
    free: slice
    penalised: slice
    functions: np.ndarray
    penalties: np.ndarray
    covariates: np.ndarray
    multiplier: np.ndarray | None

    @property
    def columns(self) -> np.ndarray:
        return np.r_[self.free, self.penalised]

    @property
    def rows(self) -> np.ndarray:
        """The positions of the rows in which `by` is not 0."""
        return np.arange(len(self.covariates)) if self.multiplier is None else np.flatnonzero(self.multiplier)


@dataclass(frozen=True, eq=False)
class Design:
    """The right side of one parameter's formula.

    Attributes
    ----------
    matrix : ndarray of shape (n, q)
        The fixed columns, in Fortran order.
    names, r_names : tuple of str
        Their names as in statsmodels, and as in R.
    terms : dict of str to slice
        The columns of each term, "Intercept" included.
    offset : ndarray of shape (n,) or None
        The sum of the offsets.
    groups : tuple of GroupTerm
        The group effects.
    smooths : tuple of SmoothTerm
        The smooths. Their columns end `matrix`, and belong to none of `terms`.
    levels : ndarray of shape (n,) or None
        Each row's level of a large factor, which has no columns: see `propreg.formula.large_factor`.
    """

    matrix: np.ndarray
    names: tuple[str, ...]
    r_names: tuple[str, ...]
    terms: dict[str, slice]
    offset: np.ndarray | None = None
    groups: tuple[GroupTerm, ...] = ()
    smooths: tuple[SmoothTerm, ...] = ()
    levels: np.ndarray | None = None

    @property
    def n_penalised(self) -> int:
        """How many of the last columns are penalised."""
        return sum(smooth.penalties.shape[1] for smooth in self.smooths)

    @property
    def n_smooth_columns(self) -> int:
        """How many of the last columns belong to smooths."""
        return sum(len(smooth.functions) for smooth in self.smooths)


class Coding(NamedTuple):
    """How a categorical variable became columns in the fit."""

    levels: tuple[str, ...]
    contrast: Contrast
    logical: bool


class _Part(NamedTuple):
    """One variable's share in a term."""

    text: str
    names: Sequence[str]
    r_names: Sequence[str]
    slots: np.ndarray | None = None  # for indicators: the column that each level sets, or -1
    table: np.ndarray | None = None  # for other contrasts: a row for each level


class Columns:
    """The columns of a right side: which they are and what they are called. It depends on the fit, not on the rows."""

    def __init__(self, side: Side, codings: Mapping[str, Coding], values: Mapping[str, Value], rows: int) -> None:
        self.intercept = side.intercept
        self.parts: list[list[_Part]] = []
        names, r_names = ["Intercept"] * side.intercept, ["(Intercept)"] * side.intercept
        self.terms = {"Intercept": slice(0, 1)} if side.intercept else {}
        for term, reduced in zip(side.terms, _reduced(side, codings), strict=True):
            parts = [
                _factor_part(node, codings[node.text], node.text in reduced)
                if node.text in codings
                else _numeric_part(node, values[node.text].columns)
                for node in term
            ]
            name, start = ":".join(map(label, term)), len(names)
            limits.check_matrix(
                rows,
                start + math.prod(len(part.names) for part in parts),
                f"With {name[:200]}, the design",
                "Use a smaller model, or a group effect such as (1 | g) for a factor with many levels.",
            )
            names += _crossed([part.names for part in parts])
            r_names += _crossed([part.r_names for part in parts])
            self.terms[name] = slice(start, len(names))
            self.parts.append(parts)
        if len(set(names)) < len(names) or len(self.terms) < len(self.parts) + side.intercept:
            repeated = Counter(names + [":".join(map(label, term)) for term in side.terms]).most_common(1)[0][0]
            raise PropregError(f"Two columns of the design would be called {repeated!r}. Rename a column or a level.")
        self.names, self.r_names = tuple(names), tuple(r_names)

    def matrix(
        self, values: Mapping[str, Value], codes: Mapping[str, np.ndarray], rows: np.ndarray | None, n: int
    ) -> np.ndarray:
        """The matrix on `rows` (None for all) of numeric `values`. Factors come as `codes`, already on those rows."""
        limits.check_matrix(n, len(self.names), "The design")
        matrix = (np.zeros if any(map(_scatters, self.parts)) else np.empty)((n, len(self.names)), order="F")
        if self.intercept:
            matrix[:, 0] = 1.0
        for parts, (name, columns) in zip(self.parts, list(self.terms.items())[self.intercept :], strict=True):
            data = [codes[part.text] if part.text in codes else values[part.text].take(rows).data for part in parts]
            block = matrix[:, columns]
            _fill(block, parts, data)
            if sum(part.slots is None for part in parts) > 1 and not np.isfinite(block).all():
                raise PropregError(f"The product {name[:200]} overflows to infinite values. Rescale its columns.")
        return matrix


def _reduced(side: Side, codings: Mapping[str, Coding]) -> list[set[str]]:
    """For each term, the factors that are coded by contrasts. The others get a column for every level.

    R's rule: a factor takes contrasts if the rest of its term is empty or lies within an earlier term. With no
    intercept, the very first factor does not.
    """
    result = []
    holders: dict[str, set[int]] = {}
    owes_intercept = not side.intercept
    for position, term in enumerate(side.terms):
        reduced = set()
        for node in term:
            if node.text in codings:
                rest = [holders.get(other.text, set()) for other in term if other is not node]
                if not owes_intercept and (not rest or set.intersection(*rest)):
                    reduced.add(node.text)
                owes_intercept = False
        result.append(reduced)
        for node in term:
            holders.setdefault(node.text, set()).add(position)
    return result


def _crossed(names: list[Sequence[str]]) -> Sequence[str]:
    """Names of a product's columns, with the first part varying fastest."""
    return names[0] if len(names) == 1 else [":".join(each[::-1]) for each in itertools.product(*names[::-1])]


def _numeric_part(node: Node, columns: tuple[str, ...]) -> _Part:
    if not columns:
        return _Part(node.text, [label(node)], [node.text])
    names = [f"{label(node)}[{column or i + 1}]" for i, column in enumerate(columns)]
    return _Part(node.text, names, [node.text + column for column in columns])


def _factor_part(node: Node, coding: Coding, reduced: bool) -> _Part:
    levels, contrast, name = coding.levels, coding.contrast, label(node)
    shown = ("False", "True") if coding.logical else levels
    if not reduced:
        names = [f"{name}[{level}]" for level in shown]
        return _Part(node.text, names, [node.text + level for level in levels], slots=np.arange(len(levels)))
    if contrast.columns:
        labels, values = zip(*contrast.columns, strict=True)
        if len(values[0]) != len(levels):
            raise PropregError(f"{name[:200]} has a level in none of the rows used. Give contrasts for the others.")
        names = [f"{name}[{each}]" for each in labels]
        return _Part(node.text, names, [node.text + each for each in labels], table=np.array(values).T)
    base = 0 if contrast.base is None else levels.index(contrast.base)
    fields, pattern = algebra.contrast_columns(contrast.name, len(levels), base)
    fields = fields[: contrast.width]
    names = [pattern.format(name=name, field=shown[each] if isinstance(each, int) else each) for each in fields]
    if contrast.name == "treatment":
        slots = np.full(len(levels), -1)
        slots[fields] = np.arange(len(fields))
        r_names = [node.text + (str(each + 1) if contrast.numbered else levels[each]) for each in fields]
        return _Part(node.text, names, r_names, slots=slots)
    r_names = [node.text + (each if contrast.name == "poly" else str(i + 1)) for i, each in enumerate(fields)]
    return _Part(node.text, names, r_names, table=algebra.contrast_matrix(contrast.name, len(levels)))


def indicator_names(node: Node, coding: Coding, reduced: bool) -> tuple[list[str], list[str], int | None]:
    """Our names and R's for a factor's indicators, and the level that has none if the coding is `reduced`."""
    part = _factor_part(node, coding, reduced)
    assert part.slots is not None
    return list(part.names), list(part.r_names), int(part.slots.argmin()) if reduced else None


def _scatters(parts: list[_Part]) -> bool:
    """Whether a term has so many indicators that one write for each row beats one pass for each column."""
    return math.prod(len(part.names) for part in parts if part.slots is not None) > 16


def _column(part: _Part, data: np.ndarray, j: int) -> np.ndarray:
    if part.slots is not None:
        return data == int(np.argmax(part.slots == j))
    if part.table is not None:
        return part.table[:, j][data]
    return data if data.ndim == 1 else data[:, j]


def _fill(block: np.ndarray, parts: list[_Part], data: list[np.ndarray]) -> None:
    """Write one term. If it scatters, `block` must hold zeros."""
    n, stride, scatters = len(block), 1, _scatters(parts)
    passes: list[tuple[_Part, np.ndarray, int]] = []
    slots: list[tuple[np.ndarray, int]] = []
    for part, array in zip(parts, data, strict=True):
        if scatters and part.slots is not None:
            slots.append((part.slots[array], stride))
        else:
            passes.append((part, array, stride))
        stride *= len(part.names)
    if scatters:
        active = np.flatnonzero(np.logical_and.reduce([slot >= 0 for slot, _ in slots]))
        cells = active + sum(slot[active] * (step * n) for slot, step in slots)
        passes = [(part, array[active], step) for part, array, step in passes]
    for choice in itertools.product(*(range(len(part.names)) for part, _, _ in passes)):
        first = sum(j * step for j, (_, _, step) in zip(choice, passes, strict=True))
        columns = [_column(part, array, j) for j, (part, array, _) in zip(choice, passes, strict=True)]
        product = np.empty(len(active)) if scatters else block[:, first]
        product[:] = columns[0] if columns else 1.0
        for column in columns[1:]:
            product *= column
        if scatters:
            block.reshape(-1, order="F")[first * n :][cells] = product
