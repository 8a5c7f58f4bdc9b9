"""Data files as frames, whose rows are numbered from 1."""

import csv
import datetime
import io
import re
import sys
import warnings
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from propreg.cli.cells import Cells
from propreg.errors import PropregError, listed, unknown

_SEPARATORS = ",;\t|"
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|mean|average):?", re.IGNORECASE)
#: A line's number in its file, and its cells.
Line = tuple[int, list[str]]


@dataclass(frozen=True)
class Source:
    """A file, and the options of the command that say how to read it."""

    path: str
    sep: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    skip: int = 0
    skip_footer: int = 0
    na: Collection[str] | None = None

    def read(self, is_typed: Callable[[str], bool], labels: Collection[str] = ()) -> pd.DataFrame:
        """The table. Where a file has no types, the columns that `is_typed` picks get theirs, and the rest are text.

        `labels` are the columns that serve only to tell groups apart.
        """
        if self.decimal not in (None, ".", ",") or min(self.skip, self.skip_footer) < 0:
            raise PropregError("--decimal must be . or , and neither --skip nor --skip-footer can be negative.")
        ending = Path(self.path).suffix.lower()
        if ending in (".xls", ".ods", ".rda", ".rdata", ".sav", ".dta", ".json", ".gz", ".zip", ".propreg"):
            raise PropregError(f"{self.path} is a {ending} file. Save the data as CSV, .xlsx, .parquet or .rds.")
        try:
            content = sys.stdin.buffer.read() if self.path == "-" else Path(self.path).read_bytes()
        except OSError as error:
            raise PropregError(f"Cannot read {self.path}: {error.strerror}.") from error
        if ending in (".parquet", ".pq", ".rds"):
            if self != Source(self.path):
                raise PropregError(f"{self.path} has its own types and gaps. Leave out the options for reading text.")
            frame = self._by_library(_rds if ending == ".rds" else _parquet, content)
        elif ending in (".xlsx", ".xlsm"):
            frame = self._table(
                self._by_library(lambda file: self._sheet(file, is_typed), content), ".", is_typed, labels
            )
        else:
            lines, sep = self._text(content)
            frame = self._table(lines, None if sep == ";" else ".", is_typed, labels)
        return frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="row"))

    def _by_library(self, read: Callable[[io.BytesIO], Any], content: bytes) -> Any:
        try:
            # Their warnings are of styles and of R's classes, neither of which is a value.
            with warnings.catch_warnings(action="ignore"):
                return read(io.BytesIO(content))
        except PropregError:
            raise
        except Exception as error:  # Each library has many errors for a bad file.
            raise PropregError(
                f"{self.path} cannot be read as a {Path(self.path).suffix} table ({str(error)[:200]}). "
                "Save it again, or as CSV."
            ) from error

    def _sheet(self, file: io.BytesIO, is_wanted: Callable[[str], bool]) -> list[Line]:
        import openpyxl

        book = openpyxl.load_workbook(file, data_only=True)
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        if self.sheet is not None and self.sheet not in sheets:
            raise unknown("sheet", self.sheet, sheets)
        names = [self.sheet] if self.sheet else [name for name, sheet in sheets.items() if sheet.max_row > 1]
        # A sheet of notes names none of the model's columns.
        names = [name for name in names if any(map(is_wanted, _top_cells(sheets[name])))] or names
        if len(names) > 1:
            raise PropregError(f"{self.path} has the sheets {listed(map(repr, names), 20)}. Choose one with --sheet.")
        if not names:
            return []
        sheet = sheets[names[0]]
        rows = [list(map(_cell_text, row)) for row in sheet.iter_rows(values_only=True)]
        # A merged cell shows its value in every row that it covers, and holds it in the first.
        for merged in sheet.merged_cells.ranges:
            for row in rows[merged.min_row : merged.max_row]:
                row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
        return list(enumerate(rows, 1))[self.skip :]

    def _text(self, content: bytes) -> tuple[list[Line], str]:
        try:
            text = content.decode(self.encoding).removeprefix("\ufeff")
            if "\0" in text:
                raise UnicodeError("it holds zero bytes")
        except (UnicodeError, LookupError) as error:
            raise PropregError(
                f"{self.path} is not text in the encoding {self.encoding} ({error}). "
                "Name its encoding, such as --encoding cp1252 or --encoding utf-16."
            ) from error
        lines = list(io.StringIO(text, newline=""))[self.skip :]
        sep = "\t" if self.sep in ("tab", r"\t") else self.sep or _separator(lines)
        if len(sep) != 1 or sep in '"\r\n':
            raise PropregError(f"--sep must be one character, or the word tab; not {sep!r}.")
        reader = csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=True)
        found: list[Line] = []
        try:
            found.extend((self.skip + reader.line_num, cells) for cells in reader)
        except csv.Error as error:
            line = found[-1][0] + 1 if found else self.skip + 1
            raise PropregError(f"Line {line} of {self.path} is not CSV ({error}). Check its quotes.") from error
        return found, sep

    def _table(
        self, lines: Iterable[Line], usual_mark: str | None, is_typed: Callable[[str], bool], labels: Collection[str]
    ) -> pd.DataFrame:
        filled = [line for line in lines if "".join(line[1]).strip()]
        filled = filled[: max(len(filled) - self.skip_footer, 0)]
        if len(filled) < 2:
            raise PropregError(f"{self.path} has no rows of data under a header.")
        names = [name.strip() for name in filled[0][1]]
        self._check_shape(filled, names)
        columns = zip(*(cells for _, cells in filled[1:]), strict=False)
        texts = [pd.Series(cells, dtype="string[pyarrow]").str.strip() for cells in islice(columns, len(names))]
        cells = Cells(texts, [number for number, _ in filled[1:]], self.decimal, usual_mark, self.na)
        named = [(name, text) for name, text in zip(names, texts, strict=False) if name]
        values = [
            cells.typed(name, text, name in labels) if is_typed(name) else cells.text(text) for name, text in named
        ]
        return pd.concat(values, axis=1, keys=[name for name, _ in named])

    def _check_shape(self, lines: list[Line], names: list[str]) -> None:
        """Refuse what would put a value under the wrong name, or pass a title or a total off as a row."""
        (top, header), (bottom, last) = lines[0], lines[-1]
        width = max(i + 1 for i, name in enumerate(names) if name)
        if sum(map(bool, names)) == 1 and any(sum(map(bool, cells)) > 2 for _, cells in lines[:20]):
            raise PropregError(
                f"Line {top} of {self.path} has the single cell {names[width - 1][:80]!r}, and so is not the header. "
                "Pass over the lines above the header with --skip N."
            )
        for number, cells in lines[1:]:
            if len(cells) < width or "".join(cells[len(names) :]).strip():
                raise PropregError(
                    f"Line {number} of {self.path} has {len(cells)} cells, but the header on line {top} has {width}. "
                    "Put quotes around a value that holds the separator; or use --sep, or --skip N for lines above "
                    "the header, or --skip-footer N for notes below the data."
                )
            if cells == header:
                raise PropregError(f"Line {number} of {self.path} repeats the header. Remove that line.")
        place, label = next((i, cell.strip()) for i, cell in enumerate(last) if cell.strip())
        if _TOTAL.fullmatch(label) and all(cells[place : place + 1] != [last[place]] for _, cells in lines[1:-1]):
            raise PropregError(
                f"Line {bottom} of {self.path} starts with {label!r}, and looks like a sum of the other rows. "
                "Pass over it with --skip-footer 1, or give it another label if it is data."
            )


def _separator(lines: list[str]) -> str:
    """The sign that divides the first lines alike, and into the most cells."""
    sample = list(islice((line for line in lines if line.strip(_SEPARATORS + " \r\n")), 20))

    def merit(sep: str) -> tuple[bool, int]:
        counts = [re.sub(r'"[^"]*"', "", line).count(sep) for line in sample] or [0]
        return counts[0] > 0 and len(set(counts)) == 1, counts[0]

    # In a tie the comma loses: it is also a decimal mark.
    return max(";\t|,", key=merit) if any(merit(sep)[1] for sep in _SEPARATORS) else ","


def _top_cells(sheet: Any) -> list[str]:
    rows = sheet.iter_rows(max_row=min(sheet.max_row, 100), values_only=True)
    return [cell.strip() for row in rows for cell in row if isinstance(cell, str) and cell.strip()]


def _cell_text(cell: Any) -> str:
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return "" if cell is None else str(cell)


def _parquet(file: io.BytesIO) -> pd.DataFrame:
    frame = pd.read_parquet(file)
    # pandas keeps a named index as a column of the file, and other programs show it as one.
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(named) if named else frame


def _rds(file: io.BytesIO) -> pd.DataFrame:
    import rdata

    frame = rdata.read_rds(file)
    if not isinstance(frame, pd.DataFrame):
        raise TypeError("it holds no data frame")
    return frame.rename(columns=str)
