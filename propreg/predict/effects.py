"""Average slopes and contrasts on the response's scale, for each variable of the data."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from propreg.arguments import several
from propreg.checks import probability
from propreg.errors import PropregError, unknown
from propreg.inference.estimated import Estimated
from propreg.model.model import Model
from propreg.predict.prediction import quantity
from propreg.predict.rows import Rows, in_parallel

#: Of the combinations in `at` times the groups in `by`.
MOST_CELLS = 10_000
_STEP, _MOST_CODES = 1e-5, 20


def marginal_effects(
    fit: Estimated, variables: Any, by: Any, at: Any, level: float, population: bool = False
) -> pd.DataFrame:
    """See `Fit.marginal_effects`."""
    model, level = fit.model, probability("level", level)
    names, grid, groups = _variables(model, variables), _grid(model, at), _groups(model, by)
    grouped = groups.groupby(list(groups), observed=True, dropna=False) if groups.shape[1] else None
    codes = np.zeros(model.nobs, int) if grouped is None else grouped.ngroup().to_numpy()
    keys = [tuple(row) for row in groups.iloc[np.unique(codes, return_index=True)[1]].to_numpy(object)]
    if (cells := len(keys) * math.prod(map(len, grid.values()))) > MOST_CELLS:
        raise PropregError(
            f"`by` and `at` ask for {cells:,} averages of each effect, and the limit is {MOST_CELLS:,}. Group by a "
            "factor, or choose a few values of a number with `at`."
        )
    averager = _Averager(fit, codes, bool(population and model.groupings))
    found: dict[str, dict[tuple, np.ndarray]] = {}
    for setting in itertools.product(*grid.values()):
        data = with_columns(model.frame.data, dict(zip(grid, setting, strict=True)))
        averager.base = Rows.of(model, data if grid else None, averager.population)
        for name in names:
            for label, values in _effects(averager, data, name):
                lines = zip(keys, _summarised(fit, values, level).T, strict=True)
                found.setdefault(label, {}).update({(*setting, *key): line for key, line in lines})
    labels = [(label, *key) for label, lines in found.items() for key in lines]
    levels = ["effect", *grid, *groups]
    index = pd.MultiIndex.from_frame(pd.DataFrame(labels, columns=range(len(levels))), names=levels)
    table = np.reshape([line for lines in found.values() for line in lines.values()], (-1, 3))
    return pd.DataFrame(table, index if len(levels) > 1 else index.get_level_values(0), ["estimate", "lower", "upper"])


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
    low, at, high = (np.hstack([design.matrix for design in each.designs.values()]) for each in encoded)
    return bool(((low == high) & ~np.isclose(low, at, atol=0)).any())


def level_text(level: Any) -> str:
    """A level as a coefficient's name has it, where the number 2 is "2"."""
    return f"{level:.15g}" if isinstance(level, float) else str(level)


def with_columns(data: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """Like `DataFrame.assign`, which cannot take a column called "self"."""
    return pd.DataFrame({**{name: data[name].array for name in data}, **columns}, data.index, copy=False)


def _variables(model: Model, given: Any) -> list[str]:
    if given is None:
        return covariates(model)
    valid = covariates(model, offsets=True)
    for name in (names := several(given)):
        if not isinstance(name, str) or name not in valid:
            raise unknown("variable of the model (in `variables`)", name, valid)
    return names


def _grid(model: Model, at: Any) -> dict[str, list[Any]]:
    if at is not None and not isinstance(at, Mapping):
        raise PropregError(f"`at` must be a dict from variables to values, such as {{'x': [1, 2]}}, not {at!r}.")
    grid = {checked_column(model, name, "at"): several(values) for name, values in (at or {}).items()}
    for name, values in grid.items():
        if not values or not all(pd.api.types.is_scalar(value) and not pd.isna(value) for value in values):
            raise PropregError(f"`at` must give {name} a value or a list of values, none missing, not {values!r}.")
    return grid


def _groups(model: Model, by: Any) -> pd.DataFrame:
    frame = model.frame
    if not isinstance(by, pd.Series):
        names = [] if by is None else several(by)
        if outside := [name for name in names if not isinstance(name, str) or name not in frame.data]:
            raise PropregError(
                f"`by` names {outside[0]!r}, which is not among the model's columns ({', '.join(frame.data)}). "
                "To group by another column, pass it as a pandas Series on the data's index: by=data['site']."
            )
        return frame.data[list(dict.fromkeys(names))]
    if not by.index.equals(frame.index):
        if not by.index.is_unique or not frame.index.isin(by.index).all():
            raise PropregError("A Series given as `by` must have one value for each label of the rows used.")
        by = by.loc[frame.index]
    return by.to_frame("by" if by.name is None else by.name)


class _Averager:
    """Averages the predictions for a version of the data within groups of rows, for each theta that is needed."""

    def __init__(self, fit: Estimated, codes: np.ndarray, population: bool) -> None:
        self.fit, self.population, self.base = fit, population, Rows.of(fit.model)
        weights = fit.model.copies
        self.shares = sparse.csc_array((weights / np.bincount(codes, weights)[codes], (codes, np.arange(fit.nobs))))
        self.thetas = fit.theta.probes(fit.nobs, 2 if population else 1)

    def rows(self, data: pd.DataFrame, name: str, values: Any) -> Rows:
        """The rows with one variable changed. Each stays in its groups, even where that variable also names them."""
        rows = Rows.of(self.fit.model, with_columns(data, {name: values}), population=True)
        if min(len(rows), len(self.base)) < len(data):
            raise PropregError(
                f"With {name} changed, the formulas have no value in some rows. Keep `at` within "
                "the range that their terms allow, or leave that variable out with `variables`."
            )
        designs = {}
        for parameter, design in rows.designs.items():
            pairs = zip(self.base.designs[parameter].groups, design.groups, strict=True)
            designs[parameter] = replace(design, groups=tuple(replace(old, values=new.values) for old, new in pairs))
        return replace(self.base, designs=designs)

    def mean(self, rows: Rows, factors: np.ndarray | None = None) -> np.ndarray:
        """Shaped (theta, group), with each row's prediction multiplied by its factor."""
        shares = self.shares if factors is None else self.shares @ sparse.diags_array(factors, format="csc")
        kind = self.fit.model.family.prediction

        def part(chunk: slice) -> np.ndarray:
            return shares[:, chunk] @ quantity(rows, self.thetas, chunk, kind).T

        # A few chunks at a time, since each result is as large as the total.
        chunks = list(rows.chunks(len(self.thetas)))
        return np.transpose(sum(sum(in_parallel(self.fit, part, chunks[i : i + 8])) for i in range(0, len(chunks), 8)))


def _summarised(fit: Estimated, values: np.ndarray, level: float) -> np.ndarray:
    effects = fit.theta.uncertain(values)
    return np.vstack([effects.estimate, effects.interval(level)])


def _effects(averager: _Averager, data: pd.DataFrame, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """The label and the averages of each effect of one variable."""
    frame = averager.fit.model.frame
    levels, fitted = levels_of(averager.fit.model, name), frame.data[name]
    if levels is None and not fitted.isin([0, 1]).all():
        yield _slope(averager, data, name, fitted.to_numpy(float))
        return
    base, *others = levels or (0, 1)
    reference = averager.mean(averager.rows(data, name, base))
    for level in others:
        label = f"{name}[T.{level_text(level)}]" if levels else name
        yield label, averager.mean(averager.rows(data, name, level)) - reference


def _slope(averager: _Averager, data: pd.DataFrame, name: str, fitted: np.ndarray) -> tuple[str, np.ndarray]:
    x, (least, most), sd = data[name].to_numpy(float), (np.nanmin(fitted), np.nanmax(fitted)), np.nanstd(fitted)
    sd = sd or abs(most) or 1.0

    def moved(step: np.ndarray | float) -> tuple[Rows, Rows, np.ndarray]:
        # Within the fitted range a difference stays within it, where splines, logs and roots are defined.
        inside = (x >= least) & (x <= most) & (least < most)
        low, high = (np.where(inside, np.clip(x + side * step, least, most), x + side * step) for side in (-1, 1))
        return averager.rows(data, name, low), averager.rows(data, name, high), high - low

    # A positive variable may be under a log, which bends on the scale of the value itself.
    step = np.maximum(_STEP * (np.clip(x, 1e-6 * sd, sd) if least > 0 else sd), 16 * np.spacing(np.abs(x)))
    narrow, wide = moved(step), moved(sd / 2)
    stepped = _has_steps(narrow, moved(step / 2), wide)
    low, high, width = wide if stepped else narrow
    # A row whose value is missing, as is.na(x) allows, does not move.
    width = np.where(np.isnan(width), np.inf, width)
    return f"{name} (over 1 sd)" if stepped else name, averager.mean(high, 1 / width) - averager.mean(low, 1 / width)


def _has_steps(*differences: tuple[Rows, Rows, np.ndarray]) -> bool:
    """Whether a column, such as that of I(x > 3), follows a wide move, but alike for a narrow one and for its half."""
    for name, design in differences[0][0].designs.items():
        for j in range(design.matrix.shape[1]):
            narrow, half, wide = (
                high.designs[name].matrix[:, j] - low.designs[name].matrix[:, j] for low, high, _ in differences
            )
            if wide.any() and np.array_equal(narrow, half):
                return True
    return False
