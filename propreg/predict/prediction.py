"""Predictions, their intervals, and simulated responses."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from propreg.checks import checked_seed, choice, probability, whole_number
from propreg.errors import PropregError
from propreg.inference.estimated import Estimated
from propreg.inference.theta import thinned
from propreg.inference.uncertain import t_quantile, tail_quantiles
from propreg.predict.predictive import Predictive, over_predictives
from propreg.predict.rows import Etas, Rows, in_parallel

MOST_SIMULATED = 1_000_000_000
# An interval's ends need some 200 draws whatever the rows, which is what `thinned` leaves at this cost.
_BAND_COST = 2
# Of replicates times unknowns, held at once: a few rows of a large model can ask for very many.
_SIMULATION_CELLS = 2**22


def predict(
    fit: Estimated, newdata: Any, kind: str | None, interval: str | None, level: float, population: bool, q: Any
) -> pd.Series | pd.DataFrame:
    """See `Fit.predict`."""
    family = fit.model.family
    kinds = tuple(dict.fromkeys(("mean", "link", "variance", "quantile", *family.names, *family.masses)))
    kind = family.prediction if kind is None else choice("type of prediction", kind, kinds)
    if interval is not None:
        choice("interval", interval, ("mean", "prediction"))
    if interval == "prediction" and kind not in ("mean", family.prediction, "quantile"):
        raise PropregError(f"interval='prediction' is for a new response. For type={kind!r} use interval='mean'.")
    if (kind == "quantile") != (q is not None):
        raise PropregError("type='quantile' and `q` go together: predict(type='quantile', q=0.9).")
    q, tail = None if q is None else probability("q", q), (1 - probability("level", level)) / 2
    needs_trials = interval == "prediction" or kind in ("variance", "quantile")
    rows = Rows.of(fit.model, newdata, bool(population and fit.model.groupings), needs_trials)
    if kind == "quantile" and interval == "mean" and rows.population:
        raise PropregError("A population's quantile has no interval here. Leave out `interval` or `population`.")
    return predict_rows(fit, rows, kind, interval, tail, q)


def predict_rows(fit: Estimated, rows: Rows, kind: str, interval: str | None, tail: float, q: Any = None) -> Any:
    """`predict` for checked arguments, with the probability `tail` beyond each end of an interval."""
    if kind == "quantile":
        estimate = _quantiles(fit, rows, fit.theta.points, [q])[0]
    else:
        _check_defined(fit, rows, kind)
        estimate, *bands = _summarised(fit, rows, kind, tail if interval == "mean" and fit.bayesian else None)
    if interval is None:
        return rows.labelled({kind: estimate})[kind]
    if interval == "prediction":
        bands = list(_quantiles(fit, rows, fit.theta.predictive_draws, [tail, 1 - tail]))
    elif kind == "quantile":
        bands = list(_quantile_bands(fit, rows, q, tail))
    elif not fit.bayesian:
        bands = list(_wald_bands(fit, rows, kind, tail))
    return rows.labelled({"estimate": estimate, "lower": bands[0], "upper": bands[1]})


def _summarised(fit: Estimated, rows: Rows, kind: str, tail: float | None) -> np.ndarray:
    """The mean over the draws and, given a tail, the two quantiles."""
    thetas, result = fit.theta.points, np.empty((1 if tail is None else 3, len(rows)))
    if rows.population:
        thetas = thinned(thetas, len(rows), rows.cost)

    def fill(chunk: slice) -> None:
        draws = quantity(rows, thetas, chunk, kind)
        result[0, chunk] = draws.mean(axis=0)
        if tail is not None:
            result[1:, chunk] = tail_quantiles(draws, tail)

    in_parallel(fit, fill, rows.chunks(len(thetas)))
    return result


def _quantiles(fit: Estimated, rows: Rows, thetas: np.ndarray, qs: list[Any]) -> np.ndarray:
    return over_predictives(
        fit, rows, thetas, lambda each: [rows.to_user(each.quantile(q), each.places) for q in qs], len(qs)
    )


def _sole_parameter(rows: Rows, kind: str) -> str | None:
    """The parameter whose value this kind of prediction is, if there is one."""
    family = rows.model.family
    if kind == "mean" and family.prediction == "mean" and not family.masses:
        return "mu"
    return kind if kind in family.names and kind not in family.masses else None


def _deciding(rows: Rows, kind: str) -> tuple[str, ...]:
    """The parameters on which this kind of prediction depends. The fewer they are, the finer the integral over them."""
    family = rows.model.family
    if (name := "mu" if kind == "link" else _sole_parameter(rows, kind)) is not None:
        return (name,)
    return ("mu", *family.masses) if kind != "variance" and family.prediction == "mean" else tuple(family.names)


def _given_levels(rows: Rows, etas: Etas, chunk: slice, kind: str) -> np.ndarray:
    model, name = rows.model, _sole_parameter(rows, kind)
    if kind == "link":
        return etas["mu"]
    if name is not None:
        value = model.predictors[model.family.names.index(name)].link.inverse(etas[name])
        return value if name != "mu" or model.bounds is None else rows.to_user(value, chunk)
    law = model.family.law(rows.values(etas, chunk))
    if kind == "variance":
        return law.var() * rows.to_user(np.ones(1), chunk, shift=False) ** 2
    return rows.to_user(law.mean(), chunk) if kind == "mean" else getattr(law, kind)


def quantity(rows: Rows, thetas: np.ndarray, chunk: slice, kind: str) -> np.ndarray:
    """A kind of prediction other than a quantile, shaped (draw, row), on the user's scale."""
    result: Any
    if not rows.population:
        result = _given_levels(rows, rows.etas(thetas, chunk), chunk, kind)
    else:
        nodes = rows.nodes(thetas, chunk, _deciding(rows, kind))
        result = sum(weight * _given_levels(rows, etas, chunk, kind) for weight, etas in nodes)
        if kind == "variance" and np.isfinite(result).all():
            mean = quantity(rows, thetas, chunk, "mean")
            for weight, etas in rows.nodes(thetas, chunk, _deciding(rows, "mean")):
                result = result + weight * (_given_levels(rows, etas, chunk, "mean") - mean) ** 2
    return np.broadcast_to(result, (len(thetas), chunk.stop - chunk.start))


def _check_defined(fit: Estimated, rows: Rows, kind: str) -> None:
    if kind != "mean" or fit.model.family.prediction == "mean":
        return
    # One such draw leaves a posterior mean undefined; under maximum likelihood the 95% interval decides.
    for chunk in rows.chunks(len(fit.theta.draws)):
        share = np.isnan(quantity(rows, fit.theta.draws, chunk, kind)).mean(axis=0).max()
        if share > (0 if fit.bayesian else 0.025):
            raise PropregError(
                f"The mean may not exist: with probability {share:.2g} the tails are too heavy for it (alpha is 1 or "
                f"less). Predict the location with type={fit.model.family.prediction!r}, or a median with "
                "type='quantile', q=0.5."
            )


def _wald_bands(fit: Estimated, rows: Rows, kind: str, tail: float) -> np.ndarray:
    """Exact on the link's scale for one parameter; for a function of several, from their normal approximation."""
    bands, name = np.empty((2, len(rows))), "mu" if kind == "link" else _sole_parameter(rows, kind)
    if name is None:
        thetas = thinned(fit.theta.draws, len(rows))

        def fill(chunk: slice) -> None:
            bands[:, chunk] = tail_quantiles(quantity(rows, thetas, chunk, kind), tail)

        in_parallel(fit, fill, rows.chunks(len(thetas)))
        return bands
    predictor = fit.model.predictors[fit.model.family.names.index(name)]
    if predictor.design is None and not fit.theta.maximum().regular[predictor.span].all():
        return np.full_like(bands, np.nan)
    covariance = fit.theta.maximum().covariance[predictor.span, predictor.span]
    for chunk in rows.chunks(fit.model.size):
        design = rows.basis_rows(predictor, chunk)
        se = np.sqrt(np.maximum(((design @ covariance) * design).sum(axis=1), 0))
        eta = rows.etas(fit.theta.points, chunk)[name] + np.outer([1, -1], t_quantile(fit.theta.df, tail) * se)
        bands[:, chunk] = _given_levels(rows, {name: eta}, chunk, kind)
    return bands


def _quantile_bands(fit: Estimated, rows: Rows, q: float, tail: float) -> np.ndarray:
    """The spread of the quantile over a subset of the draws, each taken as the truth."""
    thetas, bands = thinned(fit.theta.draws, len(rows), _BAND_COST), np.empty((2, len(rows)))

    def fill(chunk: slice) -> None:
        etas = rows.etas(thetas, chunk)
        shape = etas["mu"].shape
        flat = {name: np.broadcast_to(eta, shape).reshape(1, -1) for name, eta in etas.items()}
        cells = Predictive(rows, np.tile(np.arange(chunk.start, chunk.stop), len(thetas)), flat)
        bands[:, chunk] = tail_quantiles(rows.to_user(cells.quantile(q).reshape(shape), chunk), tail)

    in_parallel(fit, fill, rows.chunks(16 * len(thetas)))
    return bands


def simulate(fit: Estimated, n: int, newdata: Any, seed: int | None) -> pd.DataFrame:
    """See `Fit.simulate`."""
    model, rng = fit.model, np.random.default_rng(checked_seed(seed))
    rows = Rows.of(model, newdata, trials=True, seed=int(rng.integers(2**32)))
    n = whole_number("n", n, 1, MOST_SIMULATED // max(len(rows.index), 1))
    table = np.full((len(rows.index), n), np.nan)
    pool, width = fit.theta.points, max(1, _SIMULATION_CELLS // model.size)
    order = rng.choice(len(pool), n, replace=False) if n <= len(pool) else None
    for start in range(0, n, width):
        block = table[:, start : start + width]
        picks = rng.choice(len(pool), block.shape[1]) if order is None else order[start : start + width]
        _fill_replicates(block, replace(rows, seed=rows.seed + start), pool[picks], rng)
    whole = model.family.support.counts and len(rows) == len(rows.index)
    return pd.DataFrame(table.astype(np.int64) if whole else table, rows.index, copy=False)


def _fill_replicates(table: np.ndarray, rows: Rows, thetas: np.ndarray, rng: np.random.Generator) -> None:
    model, n = rows.model, len(thetas)
    for chunk in rows.chunks(n):
        law = model.family.law(rows.values(rows.etas(thetas, chunk), chunk))
        y = law.rvs(rng, (n, chunk.stop - chunk.start))
        if model.bounds is not None:
            # Rescaling must neither round an interior draw onto a bound nor move a mass off it.
            low, high = model.bounds
            inside = np.clip(rows.to_user(y, chunk), np.nextafter(low, high), np.nextafter(high, low))
            y = np.where(y == 0, low, np.where(y == 1, high, inside))
        table[rows.positions[chunk]] = y.T
