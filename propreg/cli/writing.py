"""Results as text, CSV or JSON."""

import argparse
import json
import math
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from propreg.cli.messages import standard_output
from propreg.errors import PropregError
from propreg.io.paths import checked_path, replacing
from propreg.report.escaping import csv_safe, one_line


def check_targets(targets: Iterable[str | None], inputs: Iterable[str | None]) -> None:
    """Before any work is done: each target can be a file, and is neither an input nor another target."""
    taken = [checked_path("/dev/stdin" if path == "-" else path) for path in inputs if path is not None]
    for name in (each for each in targets if each is not None):
        path = checked_path(name)
        if os.path.isdir(path) or not os.path.isdir(path.parent):
            raise PropregError(f"Cannot write {name}: give a file's name, in a folder that exists.")
        if any(_same(path, other) for other in taken):
            raise PropregError(f"Writing {name} would replace another file of this command. Choose another name.")
        taken.append(path)


def _same(first: Path, second: Path) -> bool:
    both_exist = os.path.exists(first) and os.path.exists(second)
    return first.samefile(second) if both_exist else os.path.realpath(first) == os.path.realpath(second)


def chosen_format(arguments: argparse.Namespace) -> str:
    ending = Path(arguments.output or "").suffix.lower()[1:]
    if arguments.format is None and ending in ("xlsx", "xls", "parquet", "rds"):
        raise PropregError(f"propreg writes text, CSV and JSON, not .{ending}. End --output in .txt, .csv or .json.")
    return arguments.format or {"csv": "csv", "json": "json", "txt": "text"}.get(ending, arguments.usual_format)


def _escaped(table: pd.DataFrame, escape: Any) -> pd.DataFrame:
    table = table.rename(columns=lambda name: escape(str(name)))
    for place, dtype in enumerate(table.dtypes):
        if dtype.kind not in "biuf":
            cells = table.iloc[:, place].astype(object)
            table.isetitem(place, cells.map(lambda cell: escape(str(cell)), na_action="ignore"))
    return table


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """The rows for strict JSON, in which a missing or infinite number is null."""
    return [{name: plain(cell) for name, cell in row.items()} for row in table.to_dict("records")]


def plain(cell: Any) -> Any:
    return None if pd.isna(cell) is True or (isinstance(cell, float) and math.isinf(cell)) else cell


def as_json(content: Any) -> str:
    return json.dumps(content, indent=2, allow_nan=False, default=str) + "\n"


def rendered(table: pd.DataFrame, form: str) -> str:
    if form == "json":
        return as_json(records(table))
    if form == "csv":
        # With this line end the writer also quotes a lone carriage return, which would otherwise start a row.
        return _escaped(table, csv_safe).to_csv(index=False, lineterminator="\r\n")
    return _escaped(table, one_line).to_string(index=False, na_rep="", float_format="{:.6g}".format) + "\n"


def emit(text: str, output: str | None) -> None:
    content = memoryview(text.encode(errors="backslashreplace"))
    if output is None:
        with standard_output():
            # Under `python -u` the stream has no buffer, and takes only as much as there is room for.
            while content:
                content = content[sys.stdout.buffer.write(content) :]
        return
    with replacing(output) as file:
        file.write(content)
