"""The data's columns as a model sees them: which it uses, which are factors, and the arguments that name them."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from propreg.arguments import At, Names, by_label, several
from propreg.errors import PropregError, unknown
from propreg.formula import Design
from propreg.model.model import Model

# A number with more values than this is never taken for a code.
_MOST_CODES = 20


def covariates(model: Model, offsets: bool = False) -> list[str]:
    """The columns in the terms of any formula, the mean's first, and if asked those in offsets; not the groupings."""
    encoder = model.frame.encoder
    names = dict.fromkeys(itertools.chain(*encoder.variables.values()))
    return [name for name in names if offsets or name not in encoder.offset_variables]


def checked_column(model: Model, name: Any, argument: str) -> str:
    """The name, if it is that of a column on a formula's right side."""
    valid = list(dict.fromkeys([*covariates(model, offsets=True), *model.frame.encoder.grouping_variables]))
    if not isinstance(name, str) or name not in valid:
        raise unknown(f"variable of the model (in `{argument}`)", name, valid)
    return name


def levels_of(model: Model, name: str) -> tuple[Any, ...] | None:
    """The values of a factor, or of a number that some term makes a factor of; None for any other number."""
    encoder = model.frame.encoder
    if name in encoder.levels and (name not in encoder.grouping_variables or encoder.kinds[name] != "number"):
        return encoder.levels[name]
    if name not in encoder.levels and name not in encoder.transformed_variables:
        return None
    column = model.frame.data[name]
    try:
        between = column.min() + (column.max() - column.min()) / math.pi
        encoder.encode(with_columns(model.frame.data.iloc[:1], {name: between}), groups=False)
        if not _is_code(model, name):
            return None
    except PropregError:
        pass
    return encoder.levels.get(name) or tuple(np.unique(column.dropna()).tolist())


def _is_code(model: Model, name: str) -> bool:
    """Whether a term singles out one of a number's few values, as I(dose == 2) does. No slope would see that."""
    data = model.frame.data
    if not 2 < data[name].nunique() <= _MOST_CODES:
        return False
    data = data.dropna(subset=[name]).drop_duplicates([name])
    x = data[name].to_numpy(float)
    step = np.diff(np.sort(x)).min() / 1000
    # Unequal steps tell a spike from the vertex of a parabola.
    versions = [np.clip(x + move, x.min(), x.max()) for move in (-step, 0, 2 * step)]
    encoded = [model.frame.encoder.encode(with_columns(data, {name: each}), groups=False) for each in versions]
    if min(len(each.rows) for each in encoded) < len(x):
        return False
    low, at, high = (_side_by_side(each.designs.values()) for each in encoded)
    return bool(((low == high) & ~np.isclose(low, at, atol=0)).any())


def _side_by_side(designs: Iterable[Design]) -> np.ndarray:
    """All their columns, and each row's level of a large factor."""
    return np.column_stack([part for design in designs for part in (design.matrix, design.levels) if part is not None])


def level_text(level: Any) -> str:
    """A level as a coefficient's name has it, where the number 2 is "2"."""
    return f"{level:.15g}" if isinstance(level, float) else str(level)


def with_columns(data: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """Like `DataFrame.assign`, which cannot take a column called "self"."""
    return pd.DataFrame({**{name: data[name].array for name in data}, **columns}, data.index, copy=False)


def checked_columns(model: Model, names: Names | None, argument: str) -> list[str]:
    """The names as a list, if each is that of a column on a formula's right side."""
    return (
        [] if names is None else list(dict.fromkeys(checked_column(model, name, argument) for name in several(names)))
    )


def checked_values(name: str, given: object, argument: str) -> list[Any]:
    """The distinct values that an argument gives a variable."""
    values = several(given)
    if not values or not all(pd.api.types.is_scalar(value) and not pd.isna(value) for value in values):
        raise PropregError(f"`{argument}` must give {name} a value or a list of values, none missing, not {values!r}.")
    return list(dict.fromkeys(values))


def checked_at(model: Model, at: At | None) -> dict[str, list[Any]]:
    """The values of each variable in `at`."""
    if at is not None and not isinstance(at, Mapping):
        raise PropregError(f"`at` must be a dict from variables to values, such as {{'x': [1, 2]}}, not {at!r}.")
    return {checked_column(model, name, "at"): checked_values(name, given, "at") for name, given in (at or {}).items()}


def reference_values(model: Model, name: str) -> list[Any]:
    """A variable's values on the grid: its levels, the two values of a number that has no more, or its mean."""
    if (levels := levels_of(model, name)) is not None:
        # A reference level is a matter of coding, on which no table depends.
        relevelled = name in model.frame.encoder.relevelled_variables
        return _plain(model.frame.data[name].dropna().drop_duplicates().sort_values() if relevelled else levels)
    x = model.frame.data[name].to_numpy(float)
    known = ~np.isnan(x)
    x, weights = x[known], model.row_weights[known]
    if name not in covariates(model, offsets=True):
        return _plain(np.unique(x).tolist())
    low, high = float(x.min()), float(x.max())
    if name in covariates(model) and ((x == low) | (x == high)).all():
        return _plain(sorted({low, high}))
    return [float(np.clip(x @ weights / weights.sum(), low, high))]


def _plain(levels: Iterable[Any]) -> list[Any]:
    """The levels, with whole numbers as a person would write them: 2, not 2.0."""
    return [
        int(each) if isinstance(each, float) and each.is_integer() and abs(each) < 1e15 else each for each in levels
    ]


def grouping_columns(model: Model, by: Names | pd.Series | None) -> pd.DataFrame:
    """The values of `by` in the fitted rows."""
    frame = model.frame
    if not isinstance(by, pd.Series):
        names = [] if by is None else several(by)
        if outside := [name for name in names if not isinstance(name, str) or name not in frame.data]:
            raise PropregError(
                f"`by` names {outside[0]!r}, which is not among the model's columns ({', '.join(frame.data)}). "
                "To group by another column, pass it as a pandas Series on the data's index: by=data['site']."
            )
        return frame.data[list(dict.fromkeys(names))]
    column = by if by.index.equals(frame.index) else by_label(by, frame.index)
    if not column.index.equals(frame.index):
        raise PropregError("A Series given as `by` must have one value for each label of the rows used.")
    return column.to_frame("by" if by.name is None else by.name)
