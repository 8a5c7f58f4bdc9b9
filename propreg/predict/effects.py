"""Average slopes and contrasts, for each variable of the data."""

import itertools
import numbers
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from propreg.arguments import At, Names, on_rows_used, several
from propreg.checks import probability
from propreg.errors import PropregError, unknown
from propreg.inference.estimated import Estimated
from propreg.model.model import Model
from propreg.predict.averages import FittedRows, Groups, Measure, check_cells
from propreg.predict.comparisons import PAIRINGS, pair_label
from propreg.predict.rows import Rows, warn_if_no_groups
from propreg.predict.tabulation import labels_index, tabulated
from propreg.predict.variables import checked_at, checked_values, covariates, grouping_columns, level_text, levels_of

# Of a slope's difference, in sds of the variable.
_STEP = 1e-5


def marginal_effects(
    fit: Estimated,
    variables: Names | Mapping[str, Any] | None,
    by: Names | pd.Series | None,
    at: At | None,
    level: float,
    population: bool | str = False,
    kind: str | None = None,
    weights: Any = None,
    q: float | None = None,
) -> pd.DataFrame:
    """See `Fit.marginal_effects`."""
    model, level = fit.model, probability("level", level)
    changes, settings = _changes(model, variables), checked_at(model, at)
    groups = Groups.of(grouping_columns(model, by), _row_weights(model, weights))
    check_cells(len(groups.keys), *map(len, settings.values()))
    warn_if_no_groups(fit.model, population)
    measure = Measure.of(fit, kind, q, population)
    found: dict[str, dict[tuple, np.ndarray]] = {}
    for setting in itertools.product(*settings.values()):
        rows = FittedRows(measure, groups, dict(zip(settings, setting, strict=True)))
        for name, change in changes.items():
            for label, values in _usual_effects(rows, name) if change is None else _given_effects(rows, name, change):
                lines = zip(groups.keys, values.T, strict=True)
                found.setdefault(label, {}).update({(*setting, *key): line for key, line in lines})
    labels = [(label, *key) for label, lines in found.items() for key in lines]
    columns = [line for lines in found.values() for line in lines.values()]
    effects = fit.theta.uncertain(np.column_stack(columns) if columns else measure.probes(fit.nobs)[:, :0])
    return tabulated(effects, labels_index(labels, ["effect", *settings, *groups.names]), level)


def _changes(model: Model, given: Names | Mapping[str, Any] | None) -> dict[str, Any]:
    """How each variable is to change, where None stands for the usual way."""
    if given is None:
        return dict.fromkeys(covariates(model))
    valid = covariates(model, offsets=True)
    for name in (names := several(given)):
        if not isinstance(name, str) or name not in valid:
            raise unknown("variable of the model (in `variables`)", name, valid)
    return dict(given) if isinstance(given, Mapping) else dict.fromkeys(names)


def _row_weights(model: Model, given: Any) -> np.ndarray:
    if given is None:
        return model.row_weights
    frame, trials = model.frame, model.response.trials
    if isinstance(given, str):
        if given == "trials" and given not in frame.data and trials is not None:
            return trials * model.row_weights
        if given not in frame.data:
            raise PropregError(
                f"`weights` names {given!r}, which is not among the model's columns ({', '.join(frame.data)}). Pass "
                f"the column itself, weights=data[{given!r}], or for counts weights='trials'."
            )
        given = frame.data[given].to_numpy()
    weights = on_rows_used(frame, "weights", given, "values")
    if not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise PropregError("`weights` must be finite and not negative in each row used, and above 0 in some.")
    return weights


def _usual_effects(rows: FittedRows, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """The label and the averages of a number's slope, or of each level's contrast with the first."""
    levels = levels_of(rows.model, name)
    if levels is None and not rows.model.frame.data[name].isin([0, 1]).all():
        yield _slope(rows, name)
        return
    base, *others = levels or (0, 1)
    reference = rows.average_at({name: base})
    for level in others:
        yield f"{name}[T.{level_text(level)}]" if levels else name, rows.average_at({name: level}) - reference


def _given_effects(rows: FittedRows, name: str, change: Any) -> Iterator[tuple[str, np.ndarray]]:
    """The label and the averages of each change that the dict form of `variables` asks for."""
    levels, pairing = levels_of(rows.model, name), "pairwise"
    if levels is None and isinstance(change, numbers.Real) and not isinstance(change, bool):
        moved = rows.data[name].to_numpy(float) + float(change)
        yield f"{name}: {float(change):+g}", rows.average_at({name: moved}) - rows.average_at({})
        return
    if levels is None and rows.model.frame.data[name].isin([0, 1]).all():
        levels = (0, 1)
    if levels is not None and isinstance(change, str) and change in PAIRINGS:
        values, pairing = list(levels), change
    elif len(values := checked_values(name, change, "variables")) < 2:
        forms = "a step such as 1" if levels is None else f"one of {', '.join(map(repr, PAIRINGS))}"
        raise PropregError(f"`variables` must give {name} two or more values to compare, or {forms}; not {change!r}.")
    check_cells(len(values) * (len(values) - 1) // 2 if pairing == "pairwise" else len(values), len(rows.groups.keys))
    averages = [rows.average_at({name: value}) for value in values]
    for later, earlier in PAIRINGS[pairing](len(values)):
        label = pair_label(level_text(values[later]), level_text(values[earlier]), "-")
        yield f"{name}: {label}", averages[later] - averages[earlier]


def _slope(rows: FittedRows, name: str) -> tuple[str, np.ndarray]:
    x, fitted = rows.data[name].to_numpy(float), rows.model.frame.data[name].to_numpy(float)
    least, most = np.nanmin(fitted), np.nanmax(fitted)
    sd = np.nanstd(fitted) or abs(most) or 1.0

    def moved(step: np.ndarray | float) -> tuple[Rows, Rows, np.ndarray]:
        # Within the fitted range a difference stays within it, where splines, logs and roots are defined.
        inside = (x >= least) & (x <= most) & (least < most)
        low, high = (np.where(inside, np.clip(x + side * step, least, most), x + side * step) for side in (-1, 1))
        return rows.changed({name: low}), rows.changed({name: high}), high - low

    # A positive variable may be under a log, which bends on the scale of the value itself.
    step = np.maximum(_STEP * (np.clip(x, 1e-6 * sd, sd) if least > 0 else sd), 16 * np.spacing(np.abs(x)))
    narrow, wide = moved(step), moved(sd / 2)
    stepped = _has_steps(narrow, moved(step / 2), wide)
    low, high, width = wide if stepped else narrow
    # A row whose value is missing, as is.na(x) allows, does not move.
    width = np.where(np.isnan(width), np.inf, width)
    return f"{name} (over 1 sd)" if stepped else name, rows.average(high, 1 / width) - rows.average(low, 1 / width)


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
