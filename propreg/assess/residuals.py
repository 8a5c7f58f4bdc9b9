"""Residuals of the fitted rows."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from propreg.arguments import on_rows_used
from propreg.checks import checked_seed, choice
from propreg.errors import PropregError, listed
from propreg.inference.estimated import Estimated
from propreg.predict.prediction import predict, quantity
from propreg.predict.predictive import over_predictives
from propreg.predict.rows import Rows


def observed(fit: Estimated) -> np.ndarray:
    """The response on the scale of the predictions, where counts are proportions."""
    response = fit.model.response
    return fit.model.endog if response.trials is None else response.y / response.trials


def residuals(fit: Estimated, kind: str, seed: int | None) -> pd.Series:
    """See `Fit.residuals`."""
    model, rows = fit.model, Rows.of(fit.model)
    if choice("type of residual", kind, ("quantile", "pearson", "raw")) == "raw":
        values = observed(fit) - predict(fit, None, None, None, 0.95, False, None).to_numpy()
    elif kind == "pearson":
        if model.family.prediction != "mean":
            raise PropregError(
                f"The {model.family.name} family has an infinite variance, and so no Pearson residuals. "
                "Use residuals(type='quantile')."
            )
        mean, variance = (
            quantity(rows, fit.theta.point[None], slice(0, len(rows)), each)[0] for each in ("mean", "variance")
        )
        values = (observed(fit) - mean) / np.sqrt(variance)
    else:
        y, seed = model.response.y, checked_seed(seed)
        parts = over_predictives(fit, rows, fit.theta.points, lambda each: each.tails(y[each.places]).mean(axis=1), 3)
        values = normal_scores(parts[0], parts[1], parts[2], seed)
    return pd.Series(values, rows.index, name=kind)


def sum_of_absolute_errors(fit: Estimated, y: Any) -> float:
    """See `Fit.sav`."""
    frame = fit.model.frame
    clean = observed(fit) if y is None else on_rows_used(frame, "y", y, "values")
    if (gaps := ~np.isfinite(clean)).any():
        raise PropregError(f"`y` must hold a finite number for each row used, and lacks {listed(frame.index[gaps])}.")
    errors = np.abs(clean - predict(fit, None, None, None, 0.95, False, None).to_numpy())
    return float(errors.sum() if frame.weights is None else errors @ frame.weights)


def normal_scores(below: np.ndarray, at: np.ndarray, above: np.ndarray, seed: int | None = 0) -> np.ndarray:
    """The normal quantile of each row's place in its distribution; within a mass the place is drawn at random."""
    share = np.random.default_rng(seed).random(len(at))
    lower, upper = below + share * at, above + (1 - share) * at
    # A tail too thin for a double still gives a finite residual, of 37.5.
    return np.where(lower < upper, 1, -1) * special.ndtri(np.maximum(np.minimum(lower, upper), np.finfo(float).tiny))
