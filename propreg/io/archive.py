"""A file of plain values and arrays, which runs no code and holds no more than its own size.

It is a zip file without compression. `fit.json` holds a version and the values; each array is a member of
little-endian bytes. What JSON lacks is written as a list that starts with a tag, such as ["tuple", 1, 2].
"""

import datetime
import json
import math
import operator
import re
import uuid
import zipfile
import zoneinfo
from dataclasses import dataclass
from decimal import Decimal
from typing import IO, Any

import numpy as np
import pandas as pd

from propreg.errors import PropregError

HEADER = "fit.json"
# Numbers, truth values and times. An array of objects would be an array of addresses.
_DTYPE = re.compile(r"[<|](?:[biuf][1248]|[mM]8\[(?:s|ms|us|ns)\])")
_NAMED_DTYPE = re.compile(r"object|str|string|boolean|U?Int\d+|Float\d+")
# Labels that their text gives back. A class comes before its base class.
_SPELLED: dict[str, tuple[type, Any]] = {
    "timestamp": (datetime.datetime, pd.Timestamp),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
    "timedelta": (datetime.timedelta, pd.Timedelta),
    "decimal": (Decimal, Decimal),
    "uuid": (uuid.UUID, uuid.UUID),
    "float": (float, float),
}


@dataclass(frozen=True)
class Record:
    """Named values, of a kind that the format defines."""

    kind: str
    values: dict[str, Any]


def write(file: IO[bytes], header: dict[str, Any], content: Any) -> None:
    writer = _Writer()
    text = json.dumps(header | {"content": writer.value(content)}, allow_nan=False)
    with zipfile.ZipFile(file, "w") as archive:
        # A bare ZipInfo has a fixed date, so equal fits give equal files.
        archive.writestr(zipfile.ZipInfo(HEADER), text)
        for number, array in enumerate(writer.arrays):
            archive.writestr(zipfile.ZipInfo(f"arrays/{number}"), array.view(np.uint8).data)


class _Writer:
    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []

    def tagged(self, tag: str, *parts: Any) -> list[Any]:
        return [tag, *map(self.value, parts)]

    def value(self, value: Any) -> Any:
        if isinstance(value, np.number | np.bool_) and not isinstance(value, np.timedelta64):
            value = value.item()
        if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
            return value
        if value is pd.NA or value is pd.NaT:
            return [str(value)]
        if isinstance(value, dict):
            return {key: self.value(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return self.tagged("list" if isinstance(value, list) else "tuple", *value)
        if isinstance(value, slice):
            return self.tagged("slice", value.start, value.stop)
        if isinstance(value, bytes):
            return ["bytes", value.hex()]
        if isinstance(value, np.ndarray):
            order: Any = "F" if np.isfortran(value) else "C"
            self.arrays.append(value.astype(value.dtype.newbyteorder("<"), copy=False).ravel(order))
            return self.tagged("array", len(self.arrays) - 1, self.arrays[-1].dtype.str, value.shape, order)
        if isinstance(value, pd.Index):
            return ["index", self.index(value), self.value(list(value.names))]
        if isinstance(value, Record):
            return self.tagged("record", value.kind, value.values)
        for tag, (kind, _) in _SPELLED.items():
            if isinstance(value, kind):
                return [tag, str(value)]
        raise PropregError(
            f"A saved fit cannot hold the row label {value!r}, of type {type(value).__name__}. "
            "Fit to data whose index holds numbers, text or dates, as data.reset_index() does."
        )

    def index(self, index: pd.Index) -> list[Any]:
        # Unused levels and categories are left out: they are labels of rows that were not fitted.
        if isinstance(index, pd.MultiIndex):
            index = index.remove_unused_levels()
            return self.tagged("levels", list(index.levels), list(map(np.asarray, index.codes)))
        if isinstance(index, pd.CategoricalIndex):
            index = index.remove_unused_categories()
            return self.tagged("categories", index.categories, index.codes, bool(index.ordered))
        if isinstance(index, pd.RangeIndex):
            return self.tagged("range", index.start, index.stop, index.step)
        if isinstance(index, pd.IntervalIndex):
            return self.tagged("intervals", index.left, index.right, index.closed)
        if isinstance(index, pd.PeriodIndex):
            return self.tagged("periods", index.asi8, index.freqstr)
        if isinstance(index, pd.DatetimeIndex):
            instants = index if index.tz is None else index.tz_convert(None)
            return self.tagged("times", instants.to_numpy(), _zone(index), _frequency(index))
        if isinstance(index.dtype, np.dtype) and index.dtype.kind in "biufm":
            return self.value(index.to_numpy())
        dtype = str(index.dtype)
        return self.tagged("labels", index.tolist(), dtype if _NAMED_DTYPE.fullmatch(dtype) else None)


def _zone(index: pd.DatetimeIndex) -> str | float | None:
    """A zone's name, or else its offset in seconds."""
    if index.tz is None:
        return None
    return getattr(index.tz, "key", None) or getattr(index.tz, "zone", None) or index[0].utcoffset().total_seconds()


def _frequency(index: pd.DatetimeIndex) -> str | None:
    """The spacing of the times, if a name gives it back; a calendar of holidays has none."""
    try:
        return pd.DatetimeIndex(index, freq=index.freqstr).freqstr if index.freq else None
    except ValueError:
        return None


class Reader:
    """An open file. Damage raises whatever error it leads to, for the caller to word."""

    def __init__(self, file: IO[bytes]) -> None:
        size = self._allowance = file.seek(0, 2)
        self._archive = zipfile.ZipFile(file)
        self._unread = {member.filename: member for member in self._archive.infolist()}
        members = self._unread.values()
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise ValueError("it has been compressed")
        if sum(max(member.file_size, member.compress_size) for member in members) > size:
            raise ValueError("its parts claim to be larger than the whole")
        self.header = json.loads(self._member(HEADER))

    def _member(self, name: str) -> bytes:
        # Each is handed out once, so that a short list of references cannot fill the memory.
        return self._archive.read(self._unread.pop(name))

    def _allow(self, length: int) -> None:
        """A range or an empty array takes no room in the file, whatever it would take when iterated over."""
        self._allowance -= length
        if self._allowance < 0:
            raise ValueError("it claims more rows than it holds")

    def content(self) -> Any:
        return self._value(self.header["content"])

    def _value(self, stored: Any) -> Any:
        if isinstance(stored, dict):
            return {key: self._value(each) for key, each in stored.items()}
        if not isinstance(stored, list):
            return stored
        match [stored[0], *map(self._value, stored[1:])]:
            case ["list", *items]:
                return items
            case ["tuple", *items]:
                return tuple(items)
            case ["slice", int(start), int(stop)]:
                return slice(start, stop)
            case ["bytes", str(text)]:
                return bytes.fromhex(text)
            case ["<NA>"]:
                return pd.NA
            case ["NaT"]:
                return pd.NaT
            case ["array", int(number), str(dtype), tuple(shape), order] if _DTYPE.fullmatch(dtype):
                flat = np.frombuffer(self._member(f"arrays/{number}"), dtype)
                self._allow(0 if flat.size else math.prod(max(length, 1) for length in map(operator.index, shape)))
                return flat.astype(flat.dtype.newbyteorder("=")).reshape(shape, order=order)
            case ["record", str(kind), dict(values)]:
                return Record(kind, values)
            case ["index", labels, list(names)]:
                return (labels if isinstance(labels, pd.Index) else pd.Index(labels)).set_names(names)
            case ["range", int(start), int(stop), int(step)]:
                self._allow(len(range(start, stop, step)))
                return pd.RangeIndex(start, stop, step)
            case ["levels", list(levels), list(codes)]:
                return pd.MultiIndex(levels, codes)
            case ["categories", categories, codes, bool(ordered)]:
                return pd.CategoricalIndex(pd.Categorical.from_codes(codes, categories, ordered))
            case ["intervals", left, right, str(closed)]:
                return pd.IntervalIndex.from_arrays(left, right, closed)
            case ["periods", ordinals, str(frequency)]:
                return pd.PeriodIndex.from_ordinals(ordinals, freq=frequency)
            case ["times", values, zone, frequency]:
                times = pd.DatetimeIndex(values)
                if isinstance(zone, str):
                    times = times.tz_localize("UTC").tz_convert(zoneinfo.ZoneInfo(zone))
                elif zone is not None:
                    times = times.tz_localize("UTC").tz_convert(datetime.timezone(datetime.timedelta(seconds=zone)))
                return pd.DatetimeIndex(times, freq=frequency)
            case ["labels", list(labels), dtype] if dtype is None or _NAMED_DTYPE.fullmatch(dtype):
                return pd.Index(labels, dtype=dtype, tupleize_cols=False)
            case [str(tag), str(text)] if tag in _SPELLED:
                return _SPELLED[tag][1](text)
        raise ValueError(f"it holds an unknown kind of value, {str(stored[0])[:40]!r}")
