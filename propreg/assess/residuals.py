"""Residuals of the fitted rows, or of new ones."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from propreg.arguments import Data, on_rows_used
from propreg.assess.left_out import left_out_rows
from propreg.checks import checked_seed, choice
from propreg.errors import PropregError, listed, warn_unused
from propreg.inference.estimated import Estimated
from propreg.predict.distribution import observed_in, response_in
from propreg.predict.prediction import predict, predict_rows
from propreg.predict.predictive import over_predictives
from propreg.predict.quantities import quantity
from propreg.predict.rows import Rows


def observed(fit: Estimated) -> np.ndarray:
    """The response on the scale of the predictions, where counts are proportions."""
    response = fit.model.response
    return fit.model.endog if response.trials is None else response.y / response.trials


def residuals(fit: Estimated, kind: str, seed: int | None, newdata: Data | None = None) -> pd.Series:
    """See `Fit.residuals`."""
    model, seed = fit.model, checked_seed(seed)
    if choice("type of residual", kind, ("quantile", "pearson", "raw")) != "raw" and not model.family.density:
        raise model.family.lacks_density(f"residuals({kind!r})")
    if kind == "pearson" and model.family.prediction != "mean":
        raise PropregError(
            f"The {model.family.name} family may have no finite variance, and so has no Pearson residuals. "
            "Use residuals(type='quantile')."
        )
    warn_unused(f"on {kind} residuals, which are not random", seed=kind != "quantile" and seed != 0)
    rows = Rows.of(model, newdata, trials=True, needs_response=True)
    y = observed(fit) if newdata is None else observed_in(rows, newdata)
    if kind == "raw":
        values = y - predict_rows(fit, rows, model.family.prediction, None, 0.0).to_numpy()[rows.positions]
    elif kind == "pearson":
        at_point = replace(rows, seed=None), fit.theta.point[None], slice(0, len(rows))
        # A mean that has reached a bound leaves no variance. A row on that bound then has the limit of its residual, 0.
        variances = np.maximum(quantity(*at_point, "variance")[0], np.finfo(float).tiny)
        values = (y - quantity(*at_point, "mean")[0]) / np.sqrt(variances)
    else:
        own = (model.response if newdata is None else response_in(rows, newdata)).known
        thetas = fit.theta.points_with_effects
        if newdata is None and model.groupings:
            rows, thetas = left_out_rows(fit), fit.theta.predictive_draws
        below, at, above = over_predictives(
            fit, rows, thetas, lambda each: each.tails(own[each.places]).mean(axis=1), 3
        )
        values = normal_scores(below, at, above, seed)
    return rows.labelled({kind: values})[kind]


def sum_of_absolute_errors(fit: Estimated, y: Any) -> float:
    """See `Fit.sav`."""
    frame = fit.model.frame
    clean = observed(fit) if y is None else on_rows_used(frame, "y", y, "values")
    if (gaps := ~np.isfinite(clean)).any():
        raise PropregError(f"`y` must hold a finite number for each row used, and lacks {listed(frame.index[gaps])}.")
    errors = np.abs(clean - predict(fit).to_numpy())
    return float(errors.sum() if frame.weights is None else errors @ frame.weights)


def normal_scores(below: np.ndarray, at: np.ndarray, above: np.ndarray, seed: int | None = 0) -> np.ndarray:
    """The normal quantile of each row's place in its distribution; within a mass the place is drawn at random."""
    share = np.random.default_rng(seed).random(len(at))
    lower, upper = below + share * at, above + (1 - share) * at
    # A tail too thin for a double still gives a finite residual, of 37.5.
    return np.where(lower < upper, 1, -1) * special.ndtri(np.maximum(np.minimum(lower, upper), np.finfo(float).tiny))
