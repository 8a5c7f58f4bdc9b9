"""Columns on their way from R and back. They cross as doubles, so that every NA is a NaN."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict

import numpy as np
import pandas as pd

from propreg.formula.text import sort_key


class Column(TypedDict):
    """`kind` is number, logical, text, factor or ordered. The last three hold positions in `levels`, from 1."""

    kind: str
    values: np.ndarray
    levels: NotRequired[Sequence[str]]


class Table(TypedDict):
    """`rows` holds the rows' numbers if it is `numbered`, and otherwise their names."""

    names: Sequence[str]
    columns: Sequence[Column]
    numbered: bool
    rows: np.ndarray | Sequence[str]


def _unpacked(column: Column) -> np.ndarray | pd.api.extensions.ExtensionArray:
    values, kind = np.array(column["values"], dtype=np.float64), column["kind"]
    if kind == "number":
        return values
    if kind == "logical":
        return pd.arrays.BooleanArray(values == 1, np.isnan(values))
    levels = list(column["levels"])
    factor = pd.Categorical.from_codes(np.nan_to_num(values).astype(int) - 1, levels, kind == "ordered")
    # Text is checked for numbers that were read badly. But R sorts it by its locale, and only a factor keeps an order.
    return np.asarray(factor, dtype=object) if kind == "text" and levels == sorted(levels, key=sort_key) else factor


def unpack(table: Table) -> pd.DataFrame:
    """R's data frame."""
    columns = {name: _unpacked(column) for name, column in zip(table["names"], table["columns"], strict=True)}
    return pd.DataFrame(columns, pd.Index(np.array(table["rows"]) if table["numbered"] else table["rows"]), copy=False)


def _packed(column: pd.Series) -> Column:
    column = column.infer_objects()
    if column.dtype.kind in "biuf":
        kind = "logical" if column.dtype.kind == "b" else "number"
        return {"kind": kind, "values": column.to_numpy(np.float64, na_value=np.nan, copy=True)}
    codes, levels = pd.factorize(column)
    return {"kind": "text", "values": np.where(codes < 0, np.nan, codes + 1.0), "levels": list(map(str, levels))}


def pack(frame: pd.DataFrame) -> dict[str, object]:
    """A frame's columns for R, without its index."""
    return {"names": list(map(str, frame)), "columns": [_packed(each) for _, each in frame.items()], "size": len(frame)}
