"""An Excel workbook as lines of cells, each spelt as in a text file."""

import datetime
import io
import re
from collections.abc import Sequence
from decimal import Decimal

import openpyxl
from openpyxl.cell import Cell
from openpyxl.worksheet.worksheet import Worksheet

from propreg.cli.grid import TOP_LINES, Header, Line, find_header
from propreg.cli.needs import Needs
from propreg.errors import PropregError, listed, unknown

#: Stands for a formula that was saved without its value. No cell's own text can hold a zero byte.
NOT_CALCULATED = "=\0"
# In a number format, a percent sign that is quoted or escaped is only decoration.
_LITERAL = re.compile(r'"[^"]*"|\\.')


def read(content: bytes, name: str | None, skip: int, needs: Needs, path: str) -> tuple[list[Line], Header]:
    """The lines and header of the named sheet, or else of the one that names most of the model's columns."""
    sheets = {each.title: each for each in openpyxl.load_workbook(io.BytesIO(content), data_only=True).worksheets}
    if name is not None and name not in sheets:
        raise unknown("sheet", name, sheets)
    titles = [name] if name is not None else [title for title in sheets if sheets[title].max_row > 1] or [*sheets][:1]
    headers = {title: find_header(_lines(sheets[title], skip + TOP_LINES)[skip:], needs) for title in titles}
    merits = {title: (header.names_found, header.rows_that_fit > 0) for title, header in headers.items()}
    if len(titles := [title for title in titles if merits[title] == max(merits.values())]) > 1:
        raise PropregError(f"{path} has the sheets {listed(map(repr, titles), 20)}. Choose one with --sheet.")
    sheet = sheets[titles[0]]
    lines = _lines(sheet, sheet.max_row)
    # openpyxl gives either the values or the formulas. A formula whose value is an empty text has the type "str".
    if empty := [cell for row in sheet.iter_rows() for cell in row if cell.value is None and cell.data_type == "n"]:
        formulas = openpyxl.load_workbook(io.BytesIO(content))[sheet.title]
        for cell in empty:
            if formulas.cell(cell.row, cell.column).data_type == "f":
                lines[cell.row - 1].cells[cell.column - 1] = NOT_CALCULATED
    # A merged cell shows its value in every row that it covers, and holds it in the first.
    for merged in sheet.merged_cells.ranges:
        for line in lines[merged.min_row : merged.max_row]:
            line.cells[merged.min_col - 1] = lines[merged.min_row - 1].cells[merged.min_col - 1]
    return lines[skip:], headers[sheet.title]


def _lines(sheet: Worksheet, most: int) -> list[Line]:
    columns = map(_column_text, sheet.iter_cols(max_row=min(sheet.max_row, most)))
    return [Line(number, list(cells)) for number, cells in enumerate(zip(*columns, strict=True), 1)]


def _column_text(cells: Sequence[Cell]) -> list[str]:
    """If most of a column's numbers show as percentages, all are spelt as such."""
    formats = [cell.number_format for cell in cells if type(cell.value) in (int, float)]
    percentages = sum("%" in each and "%" in _LITERAL.sub("", each) for each in formats)
    return [_text(cell.value, 2 * percentages > len(formats)) for cell in cells]


def _text(value: object, as_percentage: bool) -> str:
    if as_percentage and type(value) in (int, float):
        return f"{Decimal(repr(value)).scaleb(2):f}%"
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)
