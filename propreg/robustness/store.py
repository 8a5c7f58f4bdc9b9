"""A study's results on disk. SQLite's transactions keep them whole if the process is killed while it writes."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from typing import Any

from propreg.errors import PropregError
from propreg.io.paths import checked_path
from propreg.robustness.settings import Settings
from propreg.version import __version__

FILE = "study.sqlite"
_TABLES = """
CREATE TABLE IF NOT EXISTS settings (id INTEGER PRIMARY KEY, json TEXT);
CREATE TABLE IF NOT EXISTS units (replicate INTEGER, family TEXT, seconds REAL, json TEXT, UNIQUE (replicate, family));
"""


class Store:
    """The finished units of work. A unit is all the fits of one replicate under one family."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def finished(self) -> set[tuple[int, str]]:
        return set(self._connection.execute("SELECT replicate, family FROM units"))

    def add(self, replicate: int, family: str, seconds: float, records: list[dict[str, Any]]) -> None:
        """`seconds` is the time by the clock since the last unit was added."""
        unit = (replicate, family, seconds, json.dumps(records))
        self._connection.execute("INSERT OR IGNORE INTO units VALUES (?, ?, ?, ?)", unit)

    def elapsed(self) -> float:
        return self._connection.execute("SELECT TOTAL(seconds) FROM units").fetchone()[0]

    def records(self) -> list[dict[str, Any]]:
        units = self._connection.execute("SELECT json FROM units ORDER BY replicate, family")
        return [record for (text,) in units for record in json.loads(text)]


@contextmanager
def opened(folder: str | os.PathLike[str] | None, settings: Settings) -> Iterator[Store]:
    """The store in this folder, which is made if need be; or one in memory."""
    path = None if folder is None else checked_path(folder, "folder") / FILE
    try:
        if path is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PropregError(f"The study's folder cannot be made: {error}. Choose another `folder`.") from None
    try:
        with closing(sqlite3.connect(path or ":memory:", timeout=60, isolation_level=None)) as connection:
            connection.executescript(_TABLES)
            _claim(connection, settings, folder)
            yield Store(connection)
    except sqlite3.Error as error:
        raise PropregError(f"The study cannot use {path}: {error}. Mend that, or choose another `folder`.") from None


def _claim(connection: sqlite3.Connection, settings: Settings, folder: object) -> None:
    text = json.dumps(asdict(settings) | {"propreg version": __version__})
    connection.execute("INSERT OR IGNORE INTO settings VALUES (0, ?)", (text,))
    ours, theirs = json.loads(text), json.loads(connection.execute("SELECT json FROM settings").fetchone()[0])
    if changed := [f"{key} is {theirs.get(key)}, not {ours[key]}" for key in ours if theirs.get(key) != ours[key]]:
        raise PropregError(
            f"The folder {folder} holds a study with other settings: its {'; its '.join(changed)}. "
            "Give the same settings to resume it, or choose another `folder`."
        )
