"""A matrix of responses: reading it, and giving each column the call that would fit it alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from propreg.errors import PropregError, listed
from propreg.formula.table import Table
from propreg.many.single import Job
from propreg.workers import seed_for

_SHAPE = "a frame or a matrix with a row for each row of `data` and a column for each response"


@dataclass(frozen=True, eq=False)
class Responses:
    """Named columns of numbers, shaped (row, response). They share the user's memory wherever they can."""

    names: pd.Index
    values: np.ndarray
    trials: np.ndarray | None

    def on_rows(self, rows: np.ndarray) -> "Responses":
        return Responses(self.names, self.values[rows], None if self.trials is None else self.trials[rows])

    def chosen(self, columns: np.ndarray) -> "Responses":
        """A copy of these columns, in double precision."""

        def cut(matrix: np.ndarray) -> np.ndarray:
            return matrix.T[columns].astype(float, copy=False).T

        return Responses(self.names[columns], cut(self.values), None if self.trials is None else cut(self.trials))

    def observed(self, columns: slice = slice(None)) -> np.ndarray:
        """Which cells are neither missing nor without trials."""
        values = self.values[:, columns]
        if self.trials is None:
            return ~np.isnan(values)
        trials = self.trials[:, columns]
        return ~(np.isnan(values) | np.isnan(trials) | ((trials == 0) & (values == 0)))

    def runs(self, cells: int) -> Iterator[slice]:
        """Runs of columns that hold about this many cells each."""
        length = max(cells // max(len(self.values), 1), 1)
        return (slice(first, first + length) for first in range(0, len(self.names), length))


class Screen(NamedTuple):
    """One model for many responses. The job's formula has no left side, and `key` tells it from other screens."""

    job: Job
    responses: Responses
    key: tuple
    seed: int | None

    def chosen(self, columns: np.ndarray) -> "Screen":
        return self._replace(responses=self.responses.chosen(columns))

    def job_of(self, column: int) -> Job:
        responses = self.responses
        trials = None if responses.trials is None else responses.trials[:, column]
        seed = None if self.seed is None else seed_for(self.seed, *self.key, responses.names[column])
        job = self.job_with(responses.values[:, column], trials)
        return job._replace(options=job.options | {"seed": seed})

    def job_with(self, values: np.ndarray, trials: np.ndarray | None) -> Job:
        """The job with this response as its formula's left side."""
        data = self.job.data
        response, total = (_unused(name, data.columns) for name in ("response", "trials"))
        added = {response: values} if trials is None else {response: values, total: trials}
        left = response if trials is None else f"prop({response}, {total})"
        return self.job._replace(formula=f"{left} {self.job.formula.lstrip()}", data=data.assign(**added))


def _unused(name: str, taken: pd.Index) -> str:
    return _unused(f"{name}_", taken) if name in taken else name


def as_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    table = Table(data)
    return pd.DataFrame({name: table.array(name) for name in table.keys})


def check_one_sided(formula: object) -> None:
    if not (isinstance(formula, str) and formula.lstrip().startswith("~")):
        raise PropregError(
            f"With `responses` the formula has no left side, since each response takes that place. Write it as "
            f"'~ case + age', not {formula!r:.200}."
        )


def read_responses(responses: Any, trials: Any, data: pd.DataFrame) -> tuple[Responses, pd.DataFrame]:
    """The checked responses; and the data, less any columns that `responses` and `trials` list by name."""
    named = [name for each in (responses, trials) if _lists_names(each) for name in each]
    if absent := [name for name in named if name not in data.columns]:
        raise PropregError(f"`responses` or `trials` names {listed(map(repr, absent))}, which `data` lacks.")
    names, values = _matrix(responses, "responses", data)
    if names is None:
        names = pd.RangeIndex(values.shape[1])
    if not names.is_unique:
        raise PropregError(
            f"`responses` has several columns called {listed(map(repr, names[names.duplicated()].unique()))}. "
            "Give each a name of its own."
        )
    totals = None if trials is None else _trials(trials, names, data)
    return Responses(names.to_flat_index(), values, totals), data.drop(columns=named)


def _trials(given: Any, names: pd.Index, data: pd.DataFrame) -> np.ndarray:
    shape = (len(data), len(names))
    if isinstance(given, str):
        given = Table(data).array(given)
    if not _lists_names(given) and not isinstance(given, dict) and np.ndim(given) < 2:
        column = given if np.ndim(given) else [given] * len(data)
        return np.broadcast_to(_matrix(column, "trials", data)[1], shape)
    own, values = _matrix(given, "trials", data)
    if values.shape != shape:
        raise PropregError(
            f"`trials` has {values.shape[1]:,} columns, and `responses` has {len(names):,}. Give a column for each "
            "response, or one number for each row."
        )
    if own is not None and _reordered(own, names):
        raise PropregError("`trials` has the columns of `responses` in another order. Pass trials[responses.columns].")
    return values


def _lists_names(given: Any) -> bool:
    return isinstance(given, list | tuple | pd.Index) and len(given) > 0 and all(isinstance(x, str) for x in given)


def _reordered(labels: pd.Index, others: pd.Index) -> bool:
    return not labels.equals(others) and bool(labels.isin(others).all())


def _matrix(given: Any, argument: str, data: pd.DataFrame) -> tuple[pd.Index | None, np.ndarray]:
    """The columns' names, if they have any, and the numbers, with NaN for the missing."""
    if _lists_names(given):
        given = data[list(given)]
    elif isinstance(given, pd.Series):
        given = given.to_frame()
    elif isinstance(given, dict) or hasattr(given, "schema"):
        given = as_frame(given)
        given.index = data.index if len(given) == len(data) else given.index
    elif hasattr(given, "toarray"):
        given = given.toarray()
    elif np.ma.isMaskedArray(given):
        given = np.ma.filled(given.astype(float), np.nan)
    try:
        frame = given if isinstance(given, pd.DataFrame) else pd.DataFrame(np.asarray(given), copy=False)
    except ValueError:
        raise PropregError(f"`{argument}` must be {_SHAPE}, not {given!r:.100}.") from None
    if len(frame) != len(data) or frame.empty:
        turned = " It may need transposing." if frame.shape[1] == len(data) else ""
        raise PropregError(
            f"`{argument}` has {len(frame):,} rows and {frame.shape[1]:,} columns, and `data` has {len(data):,} rows. "
            f"It must be {_SHAPE}.{turned}"
        )
    if frame is given and _reordered(frame.index, data.index):
        raise PropregError(
            f"`{argument}` has the data's row labels in another order. Match by label with .reindex(data.index), or "
            "by position with .to_numpy()."
        )
    return (frame.columns if frame is given else None), _numbers(frame, argument)


def _numbers(frame: pd.DataFrame, argument: str) -> np.ndarray:
    kinds = set(frame.dtypes)
    if all(isinstance(kind, np.dtype) and kind.kind in "fiu" for kind in kinds):
        return frame.to_numpy()
    frame = frame.convert_dtypes()
    if wrong := [name for name, kind in frame.dtypes.items() if kind.kind not in "fiub" and frame[name].notna().any()]:
        raise PropregError(
            f"`{argument}` must hold only numbers, but has others in the columns {listed(map(repr, wrong))}. Leave "
            "those out, or convert them."
        )
    return frame.astype("Float64").to_numpy(float, na_value=np.nan)
