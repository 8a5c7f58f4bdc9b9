"""Keeping users' text as text in a terminal, a spreadsheet and LaTeX."""

import re

_NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
# Spreadsheets skip leading blanks, and some also take the full-width forms of the four signs.
_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f\ufeff]*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "#$%&_{}"}
    # After a line's \\, a bare bracket or star would be read as its argument.
    | {sign: f"{{{sign}}}" for sign in "[]*`"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def csv_safe(text: str) -> str:
    """The text, behind an apostrophe if a spreadsheet would run it as a formula. A plain number stays as it is.

    Quoting is left to the CSV writer.
    """
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def latex_safe(text: str) -> str:
    """LaTeX that typesets the text."""
    return re.sub(r"-(?=-)", "-{}", text.translate(_LATEX))


def one_line(text: str) -> str:
    """The text with line breaks and other control characters spelt out, as in `repr`."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
