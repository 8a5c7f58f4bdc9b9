"""Predictions and their intervals."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from propreg.arguments import Data
from propreg.checks import choice, probability
from propreg.errors import PropregError, warn_unused
from propreg.inference.estimated import Estimated
from propreg.inference.theta import thinned
from propreg.inference.uncertain import t_quantile, tail_quantiles
from propreg.inference.wald import WaldEstimate
from propreg.predict.predictive import over_predictives
from propreg.predict.quantities import (
    QUANTILE_COST,
    check_defined,
    checked_kind,
    deciding_parameters,
    given_etas,
    quantity,
    sole_parameter,
)
from propreg.predict.rows import Effects, Rows, checked_effects, in_parallel, warn_if_no_groups
from propreg.predict.simulation import MOST_SIMULATED

# A search for a quantile holds this many arrays of a chunk's size.
_SEARCH_ARRAYS = 16

# A row that a unit direction moves by less than this is moved by rounding.
_UNMOVED = 1e-3


def predict(
    fit: Estimated,
    newdata: Data | None = None,
    kind: str | None = None,
    interval: str | None = None,
    level: float = 0.95,
    population: bool | str = False,
    q: float | Sequence[float] | None = None,
    unseen: str = "error",
    draws: bool = False,
) -> pd.Series | pd.DataFrame:
    """See `Fit.predict`."""
    family, effects = fit.model.family, checked_effects(fit.model, population)
    (kind, qs), tail = checked_kind(fit.model, kind, q), (1 - probability("level", level)) / 2
    if interval is not None and choice("interval", interval, ("mean", "prediction")) == "prediction":
        if kind not in ("mean", family.prediction, "quantile"):
            raise PropregError(f"interval='prediction' is for a new response. For type={kind!r} use interval='mean'.")
        if not family.density:
            raise family.lacks_density("interval='prediction'")
    if not isinstance(draws, bool | np.bool_):
        raise PropregError(f"`draws` must be True or False, not {draws!r}. For fewer draws, take some of the columns.")
    if draws and (interval is not None or len(qs) > 1):
        raise PropregError(
            "draws=True gives one quantity at each draw, so it takes no `interval` and only one `q`. For draws of a "
            "new response use simulate()."
        )
    if qs and (interval == "mean" or draws) and effects is Effects.POPULATION:
        raise PropregError("A population's quantile has no interval or draws here. Try population='typical'.")
    warn_if_no_groups(fit.model, population)
    warn_unused("without an `interval`", level=interval is None and level != 0.95)
    warn_unused("without `newdata`", unseen=newdata is None and unseen == "nan")
    needs_trials = interval == "prediction" or kind in ("variance", "quantile")
    skip_unseen = choice("`unseen`", unseen, ("error", "nan")) == "nan"
    rows = Rows.of(fit.model, newdata, effects, needs_trials, skip_unseen=skip_unseen)
    if draws:
        return _each_draw(fit, rows, kind, qs[0] if qs else None)
    if not qs:
        return predict_rows(fit, rows, kind, interval, tail)
    table = quantile_rows(fit, rows, qs, interval, tail)
    if pd.api.types.is_list_like(q):
        return table
    return table[qs[0]] if interval else table[qs[0]].rename(kind)


def predict_rows(fit: Estimated, rows: Rows, kind: str, interval: str | None, tail: float) -> pd.Series | pd.DataFrame:
    """`predict` of anything but a quantile, with the probability `tail` beyond each end of an interval."""
    check_defined(fit, rows, kind)
    thetas = fit.theta.points
    # One theta cannot average over draws of an unseen level's effect, so it integrates.
    averaged = rows if len(thetas) > 1 else replace(rows, seed=None)
    thetas = thinned(thetas, len(rows), rows.effects.cost) if averaged.integrated else thetas
    from_draws = interval == "mean" and len(thetas) > 1

    def summarise(values: np.ndarray) -> list[np.ndarray]:
        return [values.mean(axis=0), *(tail_quantiles(values, tail) if from_draws else ())]

    estimate, *bands = _over_chunks(fit, averaged, thetas, kind, None, summarise, 3 if from_draws else 1)
    if interval is None:
        return rows.labelled({kind: estimate})[kind]
    if interval == "prediction":
        bands = list(_quantiles(fit, rows, fit.theta.predictive_draws, [tail, 1 - tail]))
    elif not from_draws:
        bands = list(np.where(_separated(fit, rows, kind), np.nan, _wald_bands(fit, rows, kind, tail)))
    return rows.labelled({"estimate": estimate, "lower": bands[0], "upper": bands[1]})


def quantile_rows(fit: Estimated, rows: Rows, qs: list[float], interval: str | None, tail: float) -> pd.DataFrame:
    """A column for each quantile of the predictive distribution; with an interval, three under each."""
    estimates = _quantiles(fit, rows, fit.theta.points_with_effects, qs)
    if interval is None:
        return rows.labelled(dict(zip(qs, estimates, strict=True)))
    if interval == "prediction":
        bands = [_quantiles(fit, rows, fit.theta.predictive_draws, [tail, 1 - tail])] * len(qs)
    else:
        thetas = thinned(fit.theta.draws, len(rows), QUANTILE_COST)
        bands = [_over_chunks(fit, rows, thetas, "quantile", q, lambda x: tail_quantiles(x, tail), 2) for q in qs]
    tables = {
        q: rows.labelled({"estimate": estimate, "lower": lower, "upper": upper})
        for q, estimate, (lower, upper) in zip(qs, estimates, bands, strict=True)
    }
    return pd.concat(tables, axis=1)


def _over_chunks(
    fit: Estimated,
    rows: Rows,
    thetas: np.ndarray,
    kind: str,
    q: float | None,
    reduce: Callable[[np.ndarray], np.ndarray | list[np.ndarray]],
    lines: int,
) -> np.ndarray:
    """What `reduce` makes of the `quantity` of each chunk of rows, joined in the shape (lines, row)."""
    result = np.empty((lines, len(rows)))

    def fill(chunk: slice) -> None:
        result[:, chunk] = reduce(quantity(rows, thetas, chunk, kind, q))

    in_parallel(fit, fill, rows.chunks(len(thetas) * (1 if q is None else _SEARCH_ARRAYS)))
    return result


def _each_draw(fit: Estimated, rows: Rows, kind: str, q: float | None) -> pd.DataFrame:
    check_defined(fit, rows, kind)
    thetas = fit.theta.draws
    if len(thetas) * len(rows.index) > MOST_SIMULATED:
        raise PropregError(
            f"{len(thetas):,} draws of {len(rows.index):,} rows pass the limit of {MOST_SIMULATED:,} numbers. Predict "
            "the rows in parts, or ask for an `interval`."
        )
    values = _over_chunks(fit, rows, thetas, kind, q, lambda values: values, len(thetas))
    return pd.DataFrame(rows.padded(values).T, rows.index, pd.RangeIndex(len(thetas), name="draw"), copy=False)


def _quantiles(fit: Estimated, rows: Rows, thetas: np.ndarray, qs: list[float]) -> np.ndarray:
    return over_predictives(
        fit, rows, thetas, lambda each: [rows.to_user(each.quantile(q), each.places) for q in qs], len(qs)
    )


def _separated(fit: Estimated, rows: Rows, kind: str) -> np.ndarray:
    """The rows whose prediction rests on an infinite coefficient, and so has no Wald interval."""
    directions, found = fit.theta.maximum().undetermined, np.zeros(len(rows), dtype=bool)
    for predictor in fit.model.predictors:
        if directions is not None and predictor.name in deciding_parameters(fit.model, kind):
            moves = rows.basis_rows(predictor, slice(0, len(rows))) @ directions[predictor.span]
            found |= (np.abs(moves) > _UNMOVED).any(axis=1)
    return found


def _wald_bands(fit: Estimated, rows: Rows, kind: str, tail: float) -> np.ndarray:
    """On the link's scale for one parameter at known levels; otherwise from the normal approximation's draws."""
    model, name = fit.model, sole_parameter(fit.model, kind)
    predictor = None if name is None else model.predictors[model.family.names.index(name)]
    if predictor is None or (predictor.groupings and replace(rows, seed=None).integrated):
        thetas = thinned(fit.theta.draws, len(rows), rows.effects.cost)
        return _over_chunks(fit, rows, thetas, kind, None, lambda values: tail_quantiles(values, tail), 2)
    bands, reach = np.empty((2, len(rows))), t_quantile(fit.theta.df, tail)
    if predictor.constant:
        bands[:] = fit.theta.reported_interval(tail)[model.names.index(predictor.name), :, None]
        return bands
    assert isinstance(fit.theta, WaldEstimate)
    probes = fit.theta.probes(len(rows)) if predictor.groupings and rows.effects is Effects.OWN else None
    for chunk in rows.chunks(model.layout.n_parameters if probes is None else len(probes)):
        if probes is None:
            se = np.sqrt(fit.theta.eta_variances(predictor, rows.designs, chunk))
        else:
            se = fit.theta.uncertain(predictor.eta(probes, rows.designs, chunk)).se
        eta = rows.etas(fit.theta.points, chunk)[predictor.name] + np.outer([reach, -reach], se)
        bands[:, chunk] = given_etas(rows, {predictor.name: eta}, chunk, kind)
    return bands
