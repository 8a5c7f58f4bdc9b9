"""Delimited or aligned text as lines of cells."""

import contextlib
import csv
import io
import re
from collections.abc import Iterator

import chardet
import pandas as pd

from propreg.cli.grid import TOP_LINES, Header, Line, find_header
from propreg.cli.messages import say
from propreg.cli.needs import Needs
from propreg.errors import PropregError

# Other code pages are left to --encoding: on a table's few words, guessing among them garbles Western ones too.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# In a tie the earlier wins: a comma is also a decimal mark, and a space may be part of a label.
_SEPARATORS = ";\t|, "
_NAMED_SEPARATORS = {"tab": "\t", r"\t": "\t", "space": " "}


def decoded(content: bytes, encoding: str | None, path: str) -> str:
    found = encoding or chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)["encoding"]
    try:
        text = content.decode(found or "utf-8").removeprefix("\ufeff")
        # Exports of fixed width pad a text with zero bytes. Anywhere else they mean that this is not text.
        if "\0" in (text := re.sub(r'(?<=[^\0]{2})\0+(?=[,;|"\s]|$)', "", text) if "\0" in text else text):
            raise UnicodeError("it holds zero bytes")
    except (UnicodeError, LookupError) as error:
        raise PropregError(
            f"{path} is not text in the encoding {found or 'utf-8'} ({error}). Name its encoding, such as "
            "--encoding cp1251 or --encoding cp932; or, if it is not a text file, give it its usual ending."
        ) from error
    if encoding is None and "1252" in str(found) and (word := re.search(r"\w{0,20}[^\0-\x7f]\w{0,20}", text)):
        say("note", f"{path} is read as Western Windows text, with {word[0]!r}. If that is garbled, give --encoding.")
    return text


def split(text: str, sep: str | None, skip: int, needs: Needs, path: str) -> tuple[list[Line], Header, str]:
    """The lines, the header, and the separator: as given, or else the one that best reveals a header."""
    lines = list(io.StringIO(text, newline=""))
    if sep is not None and (len(sep := _NAMED_SEPARATORS.get(sep, sep)) != 1 or sep in '"\r\n'):
        raise PropregError(f"--sep must be one character, or the word tab or space; not {sep!r}.")
    told_to_excel = re.match(r'"?sep=([^"\r\n])', text)
    tops: dict[str, list[Line]] = {each: [] for each in sep or (told_to_excel and told_to_excel[1]) or _SEPARATORS}
    for each, top in tops.items():
        with contextlib.suppress(csv.Error):
            top.extend(_cells(lines[skip : skip + TOP_LINES], skip, each, strict=False))
    headers = {each: find_header(top, needs) for each, top in tops.items()}
    sep = max(headers, key=lambda each: headers[each]._replace(line=0))
    header = headers[sep]
    found = [line for line in tops[sep] if line.number < header.line]
    start = max(header.line - 1, skip)
    try:
        found.extend(_cells(lines[start:], start, sep, strict=True))
    except csv.Error as error:
        line = found[-1].number + 1 if found else start + 1
        raise PropregError(f"Line {line} of {path} is not CSV ({error}). Check its quotes.") from error
    if sep == " ":
        found = _aligned(found, lines, header, needs, path)
    return found, header, sep


def _cells(lines: list[str], before: int, sep: str, strict: bool) -> Iterator[Line]:
    """Each record, numbered by the line on which it starts, where `before` lines of the file come before these."""
    # R's write.table puts a backslash before a quote inside a text.
    escape = "\\" if sep == " " and any('\\"' in line for line in lines) else None
    lines = [line.expandtabs().strip() + "\n" for line in lines] if sep == " " else lines
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=strict, escapechar=escape)
    start = 1
    for cells in reader:
        yield Line(before + start, cells)
        start = reader.line_num + 1


def _aligned(found: list[Line], lines: list[str], header: Header, needs: Needs, path: str) -> list[Line]:
    """Spaces cannot show an empty cell or a label of two words. If the rows are uneven, their columns must line up."""
    table = [each for each in found if each.number == header.line or (each.number > header.line and any(each.values))]
    uneven = [line for line in table[1:] if len(line.cells) != len(table[1].cells)]
    if not uneven and all(len(line.cells) == len(table[0].cells) for line in table[1:2]):
        return found
    text = "".join(lines[line.number - 1].expandtabs().rstrip() + "\n" for line in table)
    grid = pd.read_fwf(io.StringIO(text), header=None, dtype=str, na_filter=False, infer_nrows=len(table))
    columns = dict(zip((line.number for line in table), grid.to_numpy().tolist(), strict=True))
    names = columns[header.line]
    if '"' not in text and len(names) > 1 and all(names[1:]) and needs.count_in(names) >= header.names_found:
        return [Line(number, columns.get(number, cells)) for number, cells in found]
    if uneven or len(table[1].cells) < len(table[0].cells) - (table[0].cells[0] == "#"):
        first, second = (uneven[0], table[1]) if uneven else table[:2]
        raise PropregError(
            f"Line {first.number} of {path} has {len(first.cells)} cells between its spaces and line {second.number} "
            f"has {len(second.cells)}, and the columns do not line up. Write NA in each empty cell, and put quotes "
            "around a name or a value that holds a space."
        )
    return found
