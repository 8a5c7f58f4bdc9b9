"""R's kinds of vector, and the conversions between them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from propreg.errors import PropregError, listed
from propreg.formula.text import number_label, sort_key


class Contrast(NamedTuple):
    """A way to code a factor: treatment, sum, helmert, poly, or a matrix that is given."""

    name: str = "treatment"
    base: str | None = None  # the reference level, if not the first
    width: int | None = None  # how many columns to keep, if not all
    numbered: bool = False  # R numbers the columns of contr.treatment(3), which does not know the levels
    columns: Sequence[tuple[str, Sequence[float]]] = ()  # of a matrix: each one's name, and its value by level


@dataclass(slots=True, eq=False)
class Value:
    """The value of an expression: one for each row, or a vector of constants.

    The kinds "number" and "logical" hold numbers, with NaN for missing. The kinds "text", "factor" and "other" (dates
    and the like) hold positions in `levels`, with -1 for missing. `data` may be the user's memory: never write to it.
    """

    kind: str
    data: np.ndarray
    levels: tuple[str, ...] = ()
    per_row: bool = True
    ordered: bool = False
    columns: tuple[str, ...] = ()  # names, if `data` is a matrix
    contrast: Contrast | None = None
    undefined: np.ndarray | None = None  # the rows that are missing because arithmetic made a NaN
    doubt: str = ""  # why it should not serve as a factor unless the user says so
    gaps: bool = False  # R would hold further levels between these, so their positions are not R's

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("number", "logical")

    @property
    def floats(self) -> np.ndarray:
        return self.data.astype(np.float64, copy=False)

    def missing(self) -> np.ndarray:
        return any_in_row(np.isnan(self.data)) if self.is_numeric else self.data < 0

    def surely_complete(self) -> bool:
        """Whether one quick pass shows that nothing is missing or infinite."""
        if self.is_numeric:
            return self.data.dtype.kind != "f" or math.isfinite(self.data.sum())
        return self.data.min(initial=0) >= 0

    def take(self, rows: np.ndarray | None) -> "Value":
        """The value on `rows`, or on all of them if that is None."""
        return self if rows is None else replace(self, data=self.data[rows], undefined=None)


def any_in_row(flags: np.ndarray) -> np.ndarray:
    return flags if flags.ndim == 1 else np.asarray(flags.any(axis=1))


def constant(numbers: float | Sequence[float] | np.ndarray, kind: str = "number") -> Value:
    return Value(kind, np.array(numbers, dtype=np.float64, ndmin=1), per_row=False)


def recode(codes: np.ndarray, table: Sequence[int] | np.ndarray) -> np.ndarray:
    """`table[codes]`, with -1 staying -1."""
    extended = np.full(len(table) + 1, -1, dtype=np.int64)
    extended[:-1] = table
    return extended[codes]


def positions(labels: Iterable[object], levels: Iterable[object]) -> list[int]:
    """Where each label is among `levels`, or -1."""
    place = {level: i for i, level in enumerate(levels)}
    return [place.get(label, -1) for label in labels]


def coded(kind: str, codes: np.ndarray, labels: Sequence[str], per_row: bool = True, ordered: bool = False) -> Value:
    """A value from codes into labels. Equal labels become one level, and the levels of text are sorted."""
    distinct = dict.fromkeys(labels)
    levels = tuple(sorted(distinct, key=sort_key) if kind == "text" else distinct)
    if levels != tuple(labels):
        codes = recode(codes, positions(labels, levels))
    return Value(kind, codes, levels, per_row, ordered)


def as_factor(value: Value) -> Value:
    """R's as.factor()."""
    if not value.is_numeric:
        return value if value.kind == "factor" and not value.doubt else replace(value, kind="factor", doubt="")
    if value.kind == "logical":
        codes = np.where(value.missing(), -1, value.data == 1)
        return drop_unused(Value("factor", codes, ("FALSE", "TRUE"), value.per_row))
    codes, distinct = pd.factorize(value.data, sort=True)
    return coded("factor", codes, [number_label(each) for each in distinct.tolist()], value.per_row)


def used_levels(factor: Value) -> np.ndarray:
    """The positions of the levels that occur."""
    seen = np.zeros(len(factor.levels) + 1, dtype=bool)
    seen[factor.data] = True
    return np.flatnonzero(seen[:-1])


def drop_unused(factor: Value) -> Value:
    used = used_levels(factor)
    if len(used) == len(factor.levels):
        return factor
    return with_levels(factor, [factor.levels[i] for i in used.tolist()])


def with_levels(factor: Value, levels: Sequence[str]) -> Value:
    """The same labels under other levels. A label that is not among them becomes missing."""
    if tuple(levels) == factor.levels:
        return factor
    return replace(factor, data=recode(factor.data, positions(factor.levels, levels)), levels=tuple(levels))


def with_fitted_levels(factor: Value, levels: Sequence[str], name: str, index: pd.Index) -> Value:
    """The same labels under the levels of the fit, which must hold them all."""
    result = with_levels(factor, levels)
    if result is not factor and (unseen := (result.data < 0) & (factor.data >= 0)).any():
        found = [repr(factor.levels[i]) for i in np.unique(factor.data[unseen])]
        raise PropregError(
            f"{name} has a level that the fit has not seen: {listed(found)}, in {name_rows(index, unseen)}. "
            f"The fitted levels are {listed(map(repr, levels), 20)}. Correct or drop those rows."
        )
    return result


def combine(factors: Sequence[Value]) -> tuple[np.ndarray, list[tuple[str, ...]]]:
    """Codes and labels of the combinations that occur, sorted with the first factor varying slowest."""
    codes: np.ndarray | int = 0
    labels: list[tuple[str, ...]] = [()]
    for factor in factors:
        count = len(factor.levels)
        pairs = np.where((codes < 0) | (factor.data < 0), -1, codes * count + factor.data.astype(np.int64))
        codes, distinct = pd.factorize(pairs, sort=True)
        if len(distinct) and distinct[0] < 0:
            codes, distinct = codes - 1, distinct[1:]
        labels = [(*labels[pair // count], factor.levels[pair % count]) for pair in distinct.tolist()]
    return np.asarray(codes, dtype=np.int64), labels


def name_rows(index: pd.Index, flags: np.ndarray) -> str:
    """The flagged rows by their labels, for a message."""
    rows = np.flatnonzero(flags)
    rest = f" and {len(rows) - 5:,} more" if len(rows) > 5 else ""
    return f"{'row' if len(rows) == 1 else 'rows'} {listed(index[rows[:5]])}{rest}"
