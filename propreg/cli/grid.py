"""Finding the table among the lines of a text file or a sheet: its header, its rows, and what is only a note."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from propreg.cli.cells import GAPS_AMONG_NUMBERS
from propreg.cli.messages import say
from propreg.cli.needs import Needs
from propreg.errors import PropregError, listed

#: How far down the header is looked for.
TOP_LINES = 200
_VALUE = re.compile(r"\s*([-+\u2212]?[.,]?\d[\d.,\s]*([eE][-+]?\d+)?%?|true|false)\s*", re.IGNORECASE)


class Line(NamedTuple):
    """A line's number in its file, and its cells."""

    number: int
    cells: list[str]

    @property
    def values(self) -> list[bool]:
        """Which cells hold a number or a truth value."""
        return [_VALUE.fullmatch(cell) is not None for cell in self.cells]


class Header(NamedTuple):
    """A line that may be the header. The likelier of two compares greater."""

    names_found: int
    rows_that_fit: int
    is_divided: bool
    line: int


def filled(lines: Sequence[Line]) -> list[Line]:
    return [line for line in lines if "".join(line.cells).strip()]


def find_header(lines: Sequence[Line], needs: Needs) -> Header:
    """The line that names most of the model's columns; of several, the last with the most rows of data below it."""
    top = filled(lines[:TOP_LINES])
    rows = [line for line in top if any(line.values)]

    def judged(line: Line) -> Header:
        width = len(line.cells)
        fitting = sum(row.number > line.number and min(2, width) <= len(row.cells) <= width + 1 for row in rows)
        return Header(needs.count_in(line.cells), fitting, width > 1, line.number)

    return max(map(judged, top), default=Header(0, 0, False, 0))


def tidied(lines: Sequence[Line], header: int, path: str) -> tuple[list[str], list[Line]]:
    """The names on the line numbered `header`, and the rows of data, each with a cell for every name."""
    above, table = [each for each in lines if each.number < header], [each for each in lines if each.number >= header]
    if len(table) < 2:
        raise PropregError(f"{path} has no rows of data under a header.")
    names, (rows, notes) = [name.strip() for name in table[0].cells], _without_notes(table[1:])
    for line in above:
        if sum(line.values) > 1 and line.values == rows[0].values:
            raise PropregError(
                f"Line {line.number} of {path} looks like data, but is above the header on line {header}. Move the "
                f"header to the top, or pass over what is above it with --skip {header - 1}."
            )
    if names[0] == "#" and all(len(row.cells) == len(names) - 1 for row in rows):
        names = names[1:]
    elif _has_row_names(rows, len(names)):
        names = ["", *names]
        say("note", f"The header of {path} is one name short, so its first column is taken for R's row names.")
    for number, cells in rows:
        if "".join(cells[len(names) :]).strip():
            raise PropregError(
                f"Line {number} of {path} has {len(cells)} cells, but the header on line {header} has {len(names)}. "
                "Put quotes around a value that holds the separator, or name the separator with --sep."
            )
        if cells == table[0].cells:
            raise PropregError(f"Line {number} of {path} repeats the header. Remove that line.")
    if short := [row.number for row in rows if any(names[len(row.cells) :])]:
        say("note", f"Cells missing at the end of a line of {path} are taken as empty: {_lines(short)}.")
    for _, cells in rows:
        cells.extend([""] * (len(names) - len(cells)))
    if passed := [line.number for line in (*above, *notes)]:
        say("note", f"Passed over as titles or notes in {path}: {_lines(passed)}.")
    return names, rows


def _lines(numbers: list[int]) -> str:
    return f"line{'s' * (len(numbers) > 1)} {listed(numbers)}"


def _without_notes(lines: list[Line]) -> tuple[list[Line], list[Line]]:
    """The rows, and apart from them: comments, units under the header, and notes under the data."""
    if (usual := next((line.values for line in lines if any(line.values)), None)) is None:
        return lines, []

    def is_note(line: Line) -> bool:
        words = [cell.strip().lower() not in ("", *GAPS_AMONG_NUMBERS) for cell in line.cells]
        stands_alone = words[0] and len(words) == 1 < len(usual)
        among_numbers = [cell for cell, word, value in zip(line.cells, words, usual, strict=False) if word and value]
        # "<0.01" or "12 kg" is a number badly written, which deserves an error.
        is_prose = bool(among_numbers) and not any(re.match(r"[^\w#]{0,2}\d", cell) for cell in among_numbers)
        return not any(line.values) and (stands_alone or is_prose)

    comments = [line for line in lines if line.cells[0].startswith("#") and is_note(line)]
    notes = {each.number: each for each in (*takewhile(is_note, lines), *comments, *takewhile(is_note, lines[::-1]))}
    return [line for line in lines if line.number not in notes], sorted(notes.values())


def _has_row_names(rows: list[Line], width: int) -> bool:
    """R's write.table leaves the row names without a heading. They are distinct, and are not fractions."""
    if not all(len(row.cells) == width + 1 for row in rows) or not any(row.cells[-1].strip() for row in rows):
        return False
    first = {row.cells[0] for row in rows}
    # Where every number is whole, the extra cell may be the second half of a number with a decimal comma.
    has_fractions = any(re.fullmatch(r"-?\d*[.,]\d+", cell) for row in rows[:TOP_LINES] for cell in row.cells[1:])
    are_numbers = all(_VALUE.fullmatch(name) for name in first)
    return len(first) == len(rows) and (not are_numbers or (has_fractions and all(map(str.isdigit, first))))
