"""Data files as frames, whose rows are numbered from 1."""

import io
import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from itertools import islice
from pathlib import Path

import pandas as pd
from pandas.io.common import get_handle

from propreg.cli import grid, packages, sheets, summaries, text
from propreg.cli.cells import Cells
from propreg.cli.needs import Needs
from propreg.errors import PropregError, listed, unknown
from propreg.importing import without_collection

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zip": "zip"}
_WORKBOOKS = (".xlsx", ".xlsm")
_NOT_READ = (".xls", ".xlsb", ".ods", ".json", ".propreg")


@dataclass(frozen=True)
class Source:
    """A file, and the options of the command that say how to read it."""

    path: str
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    skip: int = 0
    skip_footer: int = 0
    na: Collection[str] | None = None

    # A file's lines are millions of small lists, and the garbage collector's passes would double the time.
    @without_collection()
    def read(self, needs: Needs) -> pd.DataFrame:
        """The table. Where a file has no types, the columns that `needs` picks get theirs, and the rest are text."""
        if self.decimal not in (None, ".", ",") or min(self.skip, self.skip_footer) < 0:
            raise PropregError("--decimal must be . or , and neither --skip nor --skip-footer can be negative.")
        content, ending = self._content()
        if ending in packages.READERS:
            self._refuse_options(ending, "sep", "decimal", "encoding", "skip", "skip_footer")
            return self._stored(content, ending, needs)
        if ending in _WORKBOOKS:
            self._refuse_options(ending, "sep", "encoding")
            with self._by_library(ending):
                lines, header = sheets.read(content, self.sheet, self.skip, needs, self.path)
            return self._table(lines, header, ".", needs)
        self._refuse_options("text", "sheet")
        decoded = text.decoded(content, self.encoding, self.path)
        lines, header, sep = text.split(decoded, self.sep, self.skip, needs, self.path)
        return self._table(lines, header, None if sep == ";" and header.is_divided else ".", needs)

    def _content(self) -> tuple[bytes, str]:
        """The bytes and the ending, both without any compression."""
        name = Path(self.path.lower())
        compression = _COMPRESSIONS.get(name.suffix)
        ending = Path(name.stem).suffix if compression else name.suffix
        if ending in _NOT_READ:
            raise PropregError(f"{self.path} is a {ending} file. Save the data as CSV or .xlsx.")
        try:
            content = sys.stdin.buffer.read() if self.path == "-" else Path(self.path).read_bytes()
        except OSError as error:
            raise PropregError(f"Cannot read {self.path}: {error.strerror}.") from error
        file = io.BytesIO(content)
        with self._by_library(name.suffix), get_handle(file, "rb", compression=compression, is_text=False) as opened:
            return opened.handle.read(), ending

    def _refuse_options(self, kind: str, *names: str) -> None:
        for option in fields(self):
            if option.name in names and getattr(self, option.name) != option.default:
                flag = f"--{option.name.replace('_', '-')}"
                raise PropregError(f"{flag} has no meaning for a {kind} file such as {self.path}. Leave it out.")

    @contextmanager
    def _by_library(self, ending: str) -> Iterator[None]:
        try:
            # Their warnings are of styles and of R's classes, neither of which is a value.
            with warnings.catch_warnings(action="ignore"):
                yield
        except (PropregError, MemoryError):
            raise
        except Exception as error:  # Each library has many errors for a bad file.
            raise PropregError(
                f"{self.path} cannot be read as a {ending} file ({str(error)[:200]}). Save it again, or as CSV."
            ) from error

    def _stored(self, content: bytes, ending: str, needs: Needs) -> pd.DataFrame:
        """A file that has its own types. Of several tables, the one that names most of the model's columns."""
        with self._by_library(ending):
            tables = packages.READERS[ending](io.BytesIO(content), Path(self.path))
        if "" in tables:
            self._refuse_options(ending, "sheet")
        elif self.sheet is not None and self.sheet not in tables:
            raise unknown("data frame", self.sheet, tables)
        found = {name: needs.count_in(list(map(str, each.frame.columns))) for name, each in tables.items()}
        names = [self.sheet] if self.sheet else [name for name in found if found[name] == max(found.values())]
        if len(names) > 1:
            raise PropregError(f"{self.path} has the data frames {listed(names, 20)}. Choose one with --sheet.")
        stored = tables[names[0]]
        if self.na is not None:
            codes = pd.to_numeric(pd.Series(list(self.na)), errors="coerce").dropna()
            stored.frame = stored.frame.mask(stored.frame.isin([*self.na, *codes]))
        table = stored.table(needs)
        table.index = pd.RangeIndex(1, len(table) + 1, name="row")
        if needs.fitting:
            table = summaries.without_summaries(table, "row", self.path)
            summaries.check_last_row(table, "row", self.path)
        return table

    def _table(self, lines: list[grid.Line], header: grid.Header, usual_mark: str | None, needs: Needs) -> pd.DataFrame:
        """A file that has only text."""
        lines = grid.filled(lines)
        names, rows = grid.tidied(lines[: max(len(lines) - self.skip_footer, 0)], header.line, self.path)
        numbers = pd.Index([row.number for row in rows])
        columns = islice(zip(*(row.cells for row in rows), strict=False), len(names))
        texts = [pd.Series(cells, numbers, dtype="string[pyarrow]").str.strip() for cells in columns]
        if needs.fitting:
            kept = summaries.without_summaries(pd.concat(texts, axis=1), "line", self.path)
            texts = [column for _, column in kept.items()]
        cells = Cells(texts, self.decimal, usual_mark, self.na)
        named = [(name, column) for name, column in zip(needs.spelled(names), texts, strict=True) if name]
        table = pd.concat([self._column(name, column, cells, needs).rename(name) for name, column in named], axis=1)
        if needs.fitting:
            summaries.check_last_row(table, "line", self.path)
        return table.set_axis(pd.Index(numbers.get_indexer(table.index) + 1, name="row"))

    def _column(self, name: str, column: pd.Series, cells: Cells, needs: Needs) -> pd.Series:
        if (needs.every or name in needs.names) and len(empty := column.index[column == sheets.NOT_CALCULATED]):
            raise PropregError(
                f"Column {name!r} has a formula with no stored value in row {empty[0]} of {self.path}. Open the "
                "workbook in a spreadsheet program and save it again, which calculates its formulas."
            )
        if not needs.is_typed(name):
            return cells.text(column)
        return cells.typed(name, column, name in needs.labels, name in needs.in_points)
