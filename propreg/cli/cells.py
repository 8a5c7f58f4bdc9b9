"""Columns of text as numbers, truth values or labels."""

import unicodedata
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from propreg.errors import DataWarning, PropregError, warn

# Among labels these are labels. Among numbers they can only be gaps, unlike "None", which may mean 0.
_GAPS_AMONG_NUMBERS = ("na", "nan", "n/a", "#n/a", "null", "<na>", ".")
_EXACT_DIGITS = 15


def _number(mark: str) -> str:
    return rf"[-+]?(?:(?:[0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?|[Ii]nf)"


def _shows(cells: pd.Series, mark: str) -> bool:
    """Whether some number has this decimal mark, where it could not separate thousands as in 1,234."""
    marked = cells[cells.str.contains(mark, regex=False) & cells.str.fullmatch(_number(mark))]
    return not marked.str.fullmatch(rf"[-+]?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}").all()


def _labels(name: str, cells: pd.Series) -> pd.Series:
    """Labels that print alike take their commonest spelling. Those that nearly do stay apart, with a warning."""
    spellings: dict[str, str] = {}
    chosen = {
        label: spellings.setdefault(unicodedata.normalize("NFC", label).replace("\xa0", " "), label)
        for label in cells.value_counts().index
    }
    near: dict[str, str] = {}
    for label in spellings.values():
        other = near.setdefault(" ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip("."), label)
        if other != label:
            _announce_twins(name, other, label)
            break
    return cells if len(spellings) == len(chosen) else cells.map(chosen)


def _has_twins(name: str, cells: pd.Series, numbers: np.ndarray) -> bool:
    """Whether one number is spelt in two ways, which draws a warning."""
    spellings = pd.Series(numbers, cells)[~cells.duplicated().to_numpy()]
    if len(twins := spellings[spellings.duplicated(keep=False)].sort_values(kind="stable")):
        _announce_twins(name, *twins.index[:2])
    return bool(len(twins))


def _announce_twins(name: str, first: str, second: str) -> None:
    found = f"Column {name!r} has both {first!r} and {second!r}"
    warn(f"{found}, which count as two levels. If they are one, spell them alike.", DataWarning)


class Cells:
    """The rules for one file.

    `usual_mark` is the decimal mark to assume when no number in the file settles it, if one can be assumed.
    """

    def __init__(
        self,
        columns: Sequence[pd.Series],
        lines: Sequence[int],
        decimal: str | None,
        usual_mark: str | None,
        na: Collection[str] | None,
    ) -> None:
        self.lines, self.decimal = lines, decimal
        self.gaps = ["", *(["NA"] if na is None else na)]
        shown = [mark for mark in ".," if any(_shows(column[:1000], mark) for column in columns)]
        self.mark = shown[0] if len(shown) == 1 else usual_mark

    def text(self, cells: pd.Series) -> pd.Series:
        return cells.mask(cells.isin(self.gaps))

    def typed(self, name: str, cells: pd.Series, is_label: bool) -> pd.Series:
        """A column that `is_label` serves only to tell groups apart, so 1.1 and 1.10 must not become one number."""
        lower = cells.str.lower()
        present = cells[~(cells.isin(self.gaps) | lower.isin(_GAPS_AMONG_NUMBERS))].str.replace("\u2212", "-")
        if len(present) and lower[present.index].isin(["true", "false"]).all():
            return (lower[present.index] == "true").astype("boolean").reindex(cells.index)
        # Long identifiers stay text, since a float would merge neighbours.
        if not present.str.fullmatch(rf"[0-9]{{{_EXACT_DIGITS + 1},}}").all() or not len(present):
            for mark in self.decimal or ".,":
                if present.str.fullmatch(_number(mark)).all():
                    self._check_mark(name, present, mark)
                    numbers = present.str.replace(",", ".").to_numpy(dtype=object).astype(np.float64)
                    if is_label and _has_twins(name, present, numbers):
                        return present.reindex(cells.index)
                    return pd.Series(numbers, present.index).reindex(cells.index)
        return _labels(name, self.text(cells))

    def _check_mark(self, name: str, numbers: pd.Series, mark: str) -> None:
        marked = numbers[numbers.str.contains(mark, regex=False)]
        if len(marked) and mark not in (self.decimal, self.mark) and not _shows(marked, mark):
            raise PropregError(
                f"Column {name!r} has {marked.iloc[0]!r} on line {self.lines[marked.index[0]]}, where {mark!r} could "
                f"mark decimals or thousands. For decimals add --decimal '{mark}'; for thousands, save the file "
                "without that separator."
            )
