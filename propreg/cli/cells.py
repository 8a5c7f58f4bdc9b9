"""Columns of text as numbers, truth values or labels."""

from collections.abc import Collection, Sequence
from decimal import Decimal

import numpy as np
import pandas as pd

from propreg.cli import labels
from propreg.cli.messages import say
from propreg.errors import PropregError

#: Among labels these are labels. Among numbers they can only be gaps, unlike "None", which may mean 0.
GAPS_AMONG_NUMBERS = ("na", "nan", "n/a", "#n/a", "null", "<na>", ".")
_EXACT_DIGITS = 15
_OTHER_MARK = {".": ",", ",": "."}
# The minus sign, no-break spaces, Swiss apostrophes and full-width forms, in ASCII.
_PLAIN = str.maketrans("\u2212\xa0\u202f\u2009\u2019", "-   '") | {code + 0xFEE0: code for code in range(33, 127)}


def _number(mark: str) -> str:
    return rf"[-+]?(?:(?:[0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?|[Ii]nf)"


def _grouped(mark: str, separators: str) -> str:
    return rf"[-+]?[1-9][0-9]{{0,2}}(?:[{separators}][0-9]{{3}})+(?:[{mark}][0-9]*)?"


def _shows(cells: pd.Series, mark: str) -> bool:
    """Whether some number has this decimal mark, where it could not separate thousands as in 1,234."""
    cells = cells.str.rstrip("% ")
    marked = cells[cells.str.contains(mark, regex=False) & cells.str.fullmatch(_number(mark))]
    return not marked.str.fullmatch(_grouped(_OTHER_MARK[mark], mark)).all()


def _shows_thousands(cells: pd.Series, mark: str) -> bool:
    """Whether the other mark separates thousands in some number, where it could do nothing else, as in 1,234.5."""
    other = _OTHER_MARK[mark]
    return bool((cells.str.fullmatch(_grouped(mark, other)) & ~cells.str.fullmatch(_number(other))).any())


class Cells:
    """The rules for one file, whose columns are indexed by line. `usual_mark` is the decimal mark to assume, if any."""

    def __init__(
        self, columns: Sequence[pd.Series], decimal: str | None, usual_mark: str | None, na: Collection[str] | None
    ) -> None:
        self.decimal, self.gaps = decimal, ["", *(["NA"] if na is None else na)]
        tops = [column.iloc[:1000] for column in columns]
        self.grouped = decimal or [mark for mark in ".," if any(_shows_thousands(top, mark) for top in tops)]
        shown = [mark for mark in ".," if mark in self.grouped or any(_shows(top, mark) for top in tops)]
        self.mark = shown[0] if len(shown) == 1 else usual_mark

    def text(self, cells: pd.Series) -> pd.Series:
        return cells.mask(cells.isin(self.gaps))

    def typed(self, name: str, cells: pd.Series, is_label: bool, in_points: bool) -> pd.Series:
        """See `Needs`. In a column that `is_label`, 1.1 and 1.10 must not become one number."""
        lower = cells.str.lower()
        present = cells[~(cells.isin(self.gaps) | lower.isin(GAPS_AMONG_NUMBERS))]
        if len(present) and lower[present.index].isin(["true", "false"]).all():
            return (lower[present.index] == "true").astype("boolean").reindex(cells.index)
        present = present.str.translate(_PLAIN) if present.str.contains("[^ -~]").any() else present
        signed = present.str.endswith("%")
        is_percentage = signed.any() and (signed | (present == "0")).all()
        plain = present.str.removesuffix("%").str.rstrip() if is_percentage else present
        # Long identifiers stay text, since a float would merge neighbours.
        is_identifier = len(plain) and plain.str.fullmatch(rf"[0-9]{{{_EXACT_DIGITS + 1},}}").all()
        if is_identifier or (spelt := self._with_points(name, plain)) is None:
            return labels.unified(name, self.text(cells))
        numbers = spelt.to_numpy(dtype=object).astype(np.float64)
        if is_percentage and not in_points:
            numbers = np.array([float(Decimal(each).scaleb(-2)) for each in spelt])
            say("note", f"Column {name!r} holds percentages: {present.iloc[0]} is read as {numbers[0]:.15g}.")
        if is_label and labels.has_twins(name, present, numbers):
            return present.reindex(cells.index)
        return pd.Series(numbers, present.index).reindex(cells.index)

    def _with_points(self, name: str, cells: pd.Series) -> pd.Series | None:
        """The numbers as Python spells them, or None if some cell is not a number."""
        for mark in self.decimal or sorted(".,", key=lambda each: each != self.mark):
            separators = " '" + _OTHER_MARK[mark] * (mark in self.grouped and mark in (self.decimal, self.mark))
            if cells.str.fullmatch(f"(?:{_number(mark)}|{_grouped(mark, separators)})").all():
                self._check_mark(name, cells, mark)
                return cells.str.replace(f"[{separators}]", "", regex=True).str.replace(",", ".")
        return None

    def _check_mark(self, name: str, numbers: pd.Series, mark: str) -> None:
        marked = numbers[numbers.str.contains(mark, regex=False)]
        if len(marked) and mark not in (self.decimal, self.mark) and not _shows(marked, mark):
            raise PropregError(
                f"Column {name!r} has {marked.iloc[0]!r} on line {marked.index[0]}, where {mark!r} could mark decimals "
                f"or thousands. For decimals add --decimal '{mark}', and for thousands --decimal '{_OTHER_MARK[mark]}'."
            )
