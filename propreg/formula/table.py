"""Read the columns of the user's frame, whatever library made it."""

import datetime
import numbers
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from propreg.errors import PropregError, listed, unknown
from propreg.formula.syntax import name_node
from propreg.formula.text import number_label
from propreg.formula.values import Value, as_factor, coded, drop_unused, name_rows
from propreg.importing import first_use

_NUMBER = re.compile(r"\s*[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?\s*", re.ASCII)
_DRESSED_NUMBER = re.compile(
    r"[-+\u2212<>~($€£¥\s]{0,4}[.,]?\d[\d.,'\s]{0,30}(?:[eE][-+]?\d+)?(?:[%‰$€£)]|(?<=\s)[^\W\d]{1,3})?\s*"
)
_BLANKS = {"", "-", "--", ".", "?", "na", "n/a", "n.a.", "#n/a", "nan", "null", "<na>", "missing", "nd", "n.d."}
# Up to this many distinct numbers written as text, each of them repeated, are taken for the labels of a factor.
_MOST_NUMERIC_LABELS = 12
_EXACT_IN_FLOAT = 2**53
#: The key in a pandas frame's `attrs` under which a factor read from an R file keeps its own `Contrast`.
CONTRASTS = "propreg.contrasts"


class Table:
    """A pandas or polars frame, an Arrow table or a dict of arrays, read one column at a time."""

    def __init__(self, data: Any, argument: str = "data") -> None:
        self.argument = argument
        self.index: pd.Index
        if isinstance(data, pd.DataFrame):
            keys, self.index, self._fetch = data.columns.tolist(), data.index, lambda key: data[key].array
        elif isinstance(data, Mapping):
            keys, self._fetch = list(data), lambda key: _array(data[key], f"Column {key!r}")
            self.index = pd.RangeIndex(_common_length(data, argument))
            _check_order(data, argument)
        else:
            frame = _eager_frame(data, argument)
            keys, self.index, self._fetch = frame.columns, pd.RangeIndex(len(frame)), lambda key: _arrow(frame[key])
        self._contrasts = data.attrs.get(CONTRASTS, {}) if isinstance(data, pd.DataFrame) else {}
        self.keys = {str(key): key for key in keys}
        self._repeated = Counter(map(str, keys)) if len(self.keys) < len(keys) else {}

    def array(self, name: str) -> Any:
        """A column as a pandas array."""
        if name not in self.keys:
            raise unknown(f"column of {self.argument}", name, self.keys)
        if self._repeated.get(name, 1) > 1:
            raise PropregError(
                f"{self.argument} has {self._repeated[name]} columns named {name!r}. Drop or rename the duplicates."
            )
        return self._fetch(self.keys[name])

    def column(self, name: str) -> Value:
        """A column as R would hold it."""
        value = _read(self.array(name))
        value.contrast = self._contrasts.get(name)
        if value.kind == "other":
            value.doubt = (
                f"Column {name!r} holds values such as {value.levels[0]!r}, which a formula cannot use as numbers. "
                f"Convert it to numbers (days since a start, for a date), or write factor({name_node(name).text})."
            )
        elif value.kind == "text":
            value.doubt = self._numbers_as_text(name, value)
        return value

    def column_as(self, name: str, kind: str) -> Value:
        """A column of new data, as the kind that it had in the fit."""
        if name not in self.keys:
            raise PropregError(
                f"{self.argument} lacks the column {name!r}, which the model uses. Add it, or rename one of those it "
                f"has: {listed(self.keys, 30) or 'none'}."
            )
        value = _read(self.array(name))
        if value.kind == kind:
            return value
        if kind not in ("number", "logical"):
            value = as_factor(value)
            if kind == "text":
                return coded(kind, value.data, value.levels)
            return replace(value, kind=kind.replace("ordered", "factor"), ordered=kind == "ordered")
        converted = value.floats if value.is_numeric else parse_numbers(value)
        wrong = ~value.missing()
        if value.kind != "text":
            wrong &= (converted != 0) & (converted != 1) if kind == "logical" else np.isnan(converted)
        if wrong.any():
            found = converted[wrong.argmax()].item() if value.is_numeric else value.levels[value.data[wrong.argmax()]]
            wanted = "numbers" if kind == "number" else "True or False"
            raise PropregError(
                f"Column {name!r} held {wanted} in the fit, but {self.argument} has values such as {found!r} in "
                f"{name_rows(self.index, wrong)}. Convert it to {wanted}."
            )
        return Value(kind, converted)

    def beside(self, given: Any, argument: str) -> Value:
        """An argument that is either a column's name or one value for each row."""
        if isinstance(given, str):
            return self.column(given)
        array = _array(given, argument)
        if len(array) != len(self.index):
            raise PropregError(
                f"{argument} has {len(array):,} values, but the data have {len(self.index):,} rows. "
                "Give one for each row, or a column's name."
            )
        if isinstance(given, pd.Series) and _reordered(given.index, self.index):
            raise PropregError(
                f"{argument} has the data's row labels in another order. Match by label with .reindex(data.index), "
                "or by position with .to_numpy()."
            )
        return _read(array)

    def _numbers_as_text(self, name: str, text: Value) -> str:
        """What to tell the user if a text column looks like numbers that were read badly; otherwise nothing."""
        numeric = np.array([_DRESSED_NUMBER.fullmatch(level) is not None for level in text.levels], dtype=bool)
        if not numeric.any():
            return ""
        blank = np.array([level.strip().lower() in _BLANKS for level in text.levels])
        counts = np.bincount(text.data[text.data >= 0], minlength=len(text.levels))
        distinct, cells = numeric.sum(), counts[numeric].sum()
        mostly_numbers = 2 * cells > counts[~blank].sum() or distinct > max(_MOST_NUMERIC_LABELS, (~numeric).sum())
        strays = blank.any() or 0 < counts[~numeric].sum() <= cells / 20
        unlike_labels = distinct > _MOST_NUMERIC_LABELS or (distinct > 2 and (2 * distinct > cells or strays))
        if not (mostly_numbers and unlike_labels):
            return ""
        culprits = np.isnan(parse_numbers(text)) & (text.data >= 0)
        row = (culprits if culprits.any() else text.data >= 0).argmax()
        return (
            f"Column {name!r} is text, but looks like numbers: row {self.index[row]} holds "
            f"{text.levels[text.data[row]]!r}. As it stands it would be a factor of {len(text.levels):,} levels. "
            f"Convert it to numbers, or write factor({name_node(name).text}) if these are categories."
        )


def parse_numbers(text: Value) -> np.ndarray:
    """The numbers that the labels spell, and NaN for the rest."""
    return np.array([*(float(each) if _NUMBER.fullmatch(each) else np.nan for each in text.levels), np.nan])[text.data]


def stored(value: Value) -> Any:
    """A copy of a column in a type that Arrow keeps and that reads back as the same value."""
    if not value.is_numeric:
        value = drop_unused(value)
        dtype = pd.CategoricalDtype(pd.Index(value.levels, dtype=str), value.ordered)
        return pd.Categorical.from_codes(value.data.copy(), dtype=dtype, validate=False)
    if value.kind == "logical":
        missing = value.missing()
        return pd.arrays.BooleanArray(value.data == 1, missing) if missing.any() else value.data == 1
    return value.data.copy() if too_long_for_float(value.data) else value.data.astype(np.float64)


def too_long_for_float(array: np.ndarray) -> bool:
    """Whether these are integers, such as identifiers, that a float would confuse with their neighbours."""
    return array.dtype.kind in "iu" and max(int(array.max(initial=0)), -int(array.min(initial=0))) > _EXACT_IN_FLOAT


def _eager_frame(data: Any, argument: str) -> Any:
    with first_use:
        import narwhals as nw

    try:
        return nw.from_native(data, eager_only=True)
    except nw.exceptions.DuplicateError as error:
        raise PropregError(f"{argument} has duplicate column names. Drop or rename them. {error}") from None
    except TypeError:
        raise PropregError(
            f"{argument} must be a pandas or polars frame (collected, if lazy), an Arrow table or a dict of arrays, "
            f"not {type(data).__name__}."
        ) from None


def _arrow(series: Any) -> Any:
    """A narwhals series as a pandas array."""
    with first_use:
        import narwhals as nw

    if series.dtype == nw.Object:
        return _array(series.to_list(), f"Column {series.name!r}")
    array = pd.arrays.ArrowExtensionArray(series.to_arrow())
    if series.dtype == nw.Enum:
        # Arrow calls it ordered, but it is R's plain factor: levels in a chosen order, with no ranking implied.
        return _categorical(array).as_unordered()
    if series.dtype == nw.Categorical and series.implementation.is_polars():
        # Polars sorts these by their text, but hands them to Arrow in the order of the rows.
        categorical = _categorical(array)
        return categorical.reorder_categories(sorted(categorical.categories))
    return array


def _categorical(array: Any) -> pd.Categorical:
    """An Arrow dictionary as a pandas categorical."""
    with first_use:
        import pyarrow as pa

    whole = pa.chunked_array(array.__arrow_array__()).unify_dictionaries().combine_chunks()
    codes, categories = pd.factorize(whole.dictionary.to_pandas())
    indices = whole.indices.cast(pa.int64()).fill_null(-1).to_numpy()
    return pd.Categorical.from_codes(np.append(codes, -1)[indices], categories, whole.type.ordered)


def _common_length(data: Mapping[Any, Any], argument: str) -> int:
    lengths = {_length(column, f"Column {key!r}"): key for key, column in data.items()}
    if len(lengths) > 1:
        found = ", ".join(f"{key!r} has {length:,}" for length, key in lengths.items())
        raise PropregError(f"The columns of {argument} must have the same number of rows, but {found}.")
    return next(iter(lengths), 0)


def _reordered(labels: pd.Index, others: pd.Index) -> bool:
    return not labels.equals(others) and set(labels) == set(others)


def _check_order(data: Mapping[Any, Any], argument: str) -> None:
    """pandas would match such Series by label, so matching them by position is unlikely to be meant."""
    labelled = [(key, column.index) for key, column in data.items() if isinstance(column, pd.Series)]
    for key, labels in labelled[1:]:
        if _reordered(labels, labelled[0][1]):
            raise PropregError(
                f"The Series {labelled[0][0]!r} and {key!r} of {argument} have the same row labels in different "
                f"orders. Match by label with pd.DataFrame({argument}), or by position with .to_numpy()."
            )


def _length(column: Any, what: str) -> int:
    is_sequence = hasattr(column, "__len__") and not isinstance(column, str | bytes | Mapping | set | frozenset)
    if not is_sequence or len(getattr(column, "shape", (0,))) != 1:
        found = f"an array of shape {column.shape}" if hasattr(column, "shape") else type(column).__name__
        raise PropregError(f"{what} must be a list or a one-dimensional array with a value for each row, not {found}.")
    return len(column)


def _array(column: Any, what: str) -> Any:
    """Any sequence as a pandas array."""
    _length(column, what)
    if type(column) is np.ndarray and column.dtype.kind in "fiub":
        return column
    if isinstance(column, list | tuple):
        return np.fromiter(column, dtype=object, count=len(column))
    if type(column).__module__.partition(".")[0] in ("numpy", "pandas", "builtins"):
        return pd.Series(column, copy=False).array
    with first_use:
        import narwhals as nw
        import pyarrow as pa

    series = nw.from_native(
        pa.chunked_array([column]) if isinstance(column, pa.Array) else column, allow_series=True, pass_through=True
    )
    return _arrow(series) if isinstance(series, nw.Series) else np.asarray(column)


def _read(array: Any) -> Value:
    if isinstance(array.dtype, pd.ArrowDtype):
        if array.dtype.name.startswith("dictionary"):
            array = _categorical(array)
        elif array.dtype.name.startswith("string_view"):  # which pandas cannot factorize
            array = pd.arrays.ArrowExtensionArray(array.__arrow_array__().cast("large_string"))
    if isinstance(array, pd.Categorical):
        return coded("factor", array.codes, [_label(each) for each in array.categories.tolist()], True, array.ordered)
    if array.dtype.kind not in "fiub":
        return _read_objects(array)
    kind = "logical" if array.dtype.kind == "b" else "number"
    if not isinstance(array, np.ndarray | pd.arrays.NumpyExtensionArray) and (missing := pd.isna(array)).any():
        if too_long_for_float(np.asarray(array[~missing])):
            return _read_objects(array)
        return Value(kind, array.to_numpy(dtype=np.float64, na_value=np.nan))
    plain = np.asarray(array)
    if not plain.dtype.isnative or plain.dtype.char in "eg":
        plain = plain.astype(np.float64)
    return Value(kind, plain)


def _read_objects(array: Any) -> Value:
    """Read text, dates and Python objects by looking at the distinct values."""
    try:
        codes, found = pd.factorize(array) if isinstance(array, np.ndarray) else array.factorize()
    except (TypeError, NotImplementedError):  # cells that cannot be hashed, such as lists
        codes, found = pd.factorize(pd.Series([str(each) for each in array]).mask(pd.isna(array)))
        return coded("other", codes, found.tolist()) if len(found) else Value("number", np.full(len(codes), np.nan))
    distinct = found.tolist()
    types = set(map(type, distinct))
    if any(issubclass(each, str) for each in types):
        return coded("text", codes, distinct if types == {str} else [_label(each) for each in distinct])
    if all(issubclass(each, numbers.Real | Decimal | np.bool_) for each in types):
        if not any(isinstance(each, numbers.Integral) and abs(int(each)) > _EXACT_IN_FLOAT for each in distinct):
            kind = "logical" if types and types <= {bool, np.bool_} else "number"
            return Value(kind, np.array([*distinct, np.nan], dtype=np.float64)[codes])
        if codes.min() >= 0 and (whole := np.array(distinct)).dtype.kind in "iu":
            return Value("number", whole[codes])
    return replace(coded("text", codes, [_label(each) for each in distinct]), kind="other")


def _label(cell: Any) -> str:
    if isinstance(cell, bool | np.bool_):
        return "TRUE" if cell else "FALSE"
    if isinstance(cell, float | np.floating):
        return number_label(float(cell))
    return str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime.datetime) else str(cell)
