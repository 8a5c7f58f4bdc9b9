"""A Bayesian fit in the form that ArviZ reads."""

import importlib.metadata
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from propreg.errors import DataWarning, PropregError, warn
from propreg.inference.estimated import Estimated
from propreg.model.model import Model
from propreg.symbolic import import_arviz
from propreg.version import __version__

#: Of chains x draws x rows: 2 GB.
MOST_LOG_LIKELIHOODS = 250_000_000
_SAMPLE = ("chain", "draw")


class _Names:
    """Hands out distinct names that xarray accepts. It reads a slash as a path, so a division slash stands in."""

    def __init__(self, *reserved: str) -> None:
        self._taken = set(reserved)

    def __call__(self, wanted: str) -> str:
        name = wanted.replace("/", "\N{DIVISION SLASH}")
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name


def to_arviz(fit: Estimated, log_likelihood: bool = True) -> Any:
    """See `Fit.to_arviz`."""
    samples, model = fit.theta.samples("`to_arviz`"), fit.model
    shape = samples.thetas.shape[:2]
    copies = _copies(model, len(fit.theta.draws)) if log_likelihood else None
    rows = np.arange(model.nobs) if copies is None else np.repeat(np.arange(model.nobs), copies)
    by_sample = {name: np.arange(length) for name, length in zip(_SAMPLE, shape, strict=True)}
    by_row, response = _row_coordinates(model, rows), _Names(*_SAMPLE, "row", "position")(model.endog_names)

    observed = model.response.y if model.family.support.counts else model.endog
    constants = {"trials": model.response.trials, "weights": model.weights if copies is None else None}
    groups = {
        "posterior": _posterior(fit, shape).assign_coords(by_sample),
        "sample_stats": xr.Dataset(
            {key: (_SAMPLE, each.copy()) for key, each in samples.statistics.items()}, by_sample
        ),
        "observed_data": xr.Dataset({response: ("row", observed[rows])}, by_row),
    }
    if known := {name: ("row", each[rows]) for name, each in constants.items() if each is not None}:
        groups["constant_data"] = xr.Dataset(known, by_row)
    if log_likelihood:
        values = _log_likelihood(fit, rows, 1.0 if copies is not None or model.weights is None else model.weights)
        groups["log_likelihood"] = xr.Dataset(
            {response: ((*_SAMPLE, "row"), values.reshape(*shape, -1))}, by_sample | by_row
        )
    for group in groups.values():
        group.attrs.update(inference_library="propreg", inference_library_version=__version__)
    return _container(groups)


def _container(groups: dict[str, xr.Dataset]) -> Any:
    """A DataTree, unless the installed ArviZ is from before 1.0, as on Python 3.11, and cannot read one."""
    if not any(each.version.startswith("0.") for each in importlib.metadata.distributions(name="arviz")):
        return xr.DataTree.from_dict(groups)
    return import_arviz().InferenceData(**groups)


def _posterior(fit: Estimated, shape: tuple[int, ...]) -> xr.Dataset:
    name, reported = _Names(*_SAMPLE), fit.model.report(fit.theta.draws).reshape(*shape, -1)
    variables: dict[str, Any] = {name(each): (_SAMPLE, reported[..., j]) for j, each in enumerate(fit.model.names)}
    if (sds := fit.theta.samples().smooth_sds) is not None:
        variables |= {name(each): (_SAMPLE, sds[..., m].copy()) for m, each in enumerate(fit.model.penalty.sd_names)}
    levels = {grouping.term.name: list(grouping.term.levels) for grouping in fit.model.groupings}
    dimensions = {each: name(f"{each}_level") for each in levels}
    for grouping in fit.model.groupings:
        effects, term = grouping.by_level(fit.theta.draws), grouping.term
        for k, column in enumerate(grouping.columns):
            values = effects[:, :, k].reshape(*shape, -1).copy()
            variables[name(f"{column}|{term.name}")] = (*_SAMPLE, dimensions[term.name]), values
    return xr.Dataset(variables, {dimensions[each]: levels[each] for each in levels})


def _copies(model: Model, draws: int) -> np.ndarray | None:
    """How often each row is repeated, if there are weights and all are whole."""
    weights = model.weights
    whole = weights is not None and not (weights % 1).any()
    count = model.total_weight if whole else model.nobs
    if draws * count > MOST_LOG_LIKELIHOODS:
        raise PropregError(
            f"The log-likelihood of {draws:,} draws by {count:,.0f} rows{', counting weights,' * whole} would take "
            f"{draws * count * 8 / 1e9:,.1f} GB, past the limit of {MOST_LOG_LIKELIHOODS * 8 / 1e9:g} GB. Pass "
            "log_likelihood=False, and use the fit's own `loo()` and `waic()`, which hold a few rows at a time."
        )
    if weights is not None and not whole:
        warn(
            "ArviZ has no weights, and fractional ones cannot be written as repeated rows. Each row's log-likelihood "
            "is multiplied by its weight, so arviz.loo leaves out a whole row where the fit's `loo()` leaves out one "
            "copy of it.",
            DataWarning,
        )
    return weights.astype(np.int64) if weights is not None and whole else None


def _row_coordinates(model: Model, rows: np.ndarray) -> dict[str, Any]:
    """The rows' own labels if they are plain and distinct, else a count; and their positions in the data."""
    labels = model.frame.index[rows]
    plain = labels.is_unique and not isinstance(labels, pd.MultiIndex)
    return {"row": labels.to_numpy() if plain else np.arange(len(rows)), "position": ("row", model.frame.rows[rows])}


def _log_likelihood(fit: Estimated, rows: np.ndarray, factors: Any) -> np.ndarray:
    """Shaped (draw, row), on the scale of the response as given. `rows` is sorted."""
    model, values = fit.model, np.empty((len(fit.theta.draws), len(rows)))
    for chunk in model.likelihood.chunks(len(values)):
        start, stop = np.searchsorted(rows, [chunk.start, chunk.stop])
        logp = model.likelihood.each_row(fit.theta.draws, "logp", chunk)
        # Repeated rows can make a chunk nearly the whole, so it is copied a few draws at a time.
        for first in range(0, len(values), 256):
            values[first : first + 256, start:stop] = logp[first : first + 256, rows[start:stop] - chunk.start]
    values += np.broadcast_to(model.log_jacobian, model.nobs)[rows]
    values *= factors
    return values
