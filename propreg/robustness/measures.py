"""The measures of sections 4.4 and 4.5: criteria, variance ratios and predictive intervals."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from propreg.assess.criteria import moments
from propreg.checks import checked_seed, probability
from propreg.errors import PropregError
from propreg.families.laws import Beta, Law, Mixture
from propreg.inference.estimated import Estimated
from propreg.inference.uncertain import tail_quantiles
from propreg.predict.rows import Rows
from propreg.sensitivity.contamination import positions_of
from propreg.sensitivity.distances import at_centre, check_fits


def criteria(fit: Estimated) -> dict[str, float]:
    """`waic1`, `waic2`, `dic`, `eaic` and `ebic`: the values of the fit's methods, from one pass over its draws."""
    check_fits(fit=fit)
    model, (lppd, means, variances) = fit.model, moments(fit, "`criteria`")
    weights = model.row_weights
    logs = np.vstack([lppd, means, model.likelihood.each_row(fit.theta.point, "logp")]) + model.log_jacobian
    pointwise, mean, central = (-2 * logs @ weights).tolist()
    return {
        "waic1": 2 * mean - pointwise,
        "waic2": pointwise + 2 * float(variances @ weights),
        "dic": 2 * mean - central,
        "eaic": mean + 2 * len(model.names),
        "ebic": mean + math.log(model.total_weight) * len(model.names),
    }


def variance_ratio(fit: Estimated, reference: Estimated, newdata: Any = None) -> pd.Series:
    """The response's variance under `fit` over that under `reference`, both at the parameters' posterior means.

    It is given for each row of `newdata`, or else of the data of `fit`.
    """
    check_fits(fit=fit, reference=reference)
    if any(each.model.family.support.counts for each in (fit, reference)):
        raise PropregError("The variance of counts depends on their trials. Divide two of predict(type='variance').")
    # On the same rows each fit has its own covariates, which the other's data may lack.
    a, b = fit.model, reference.model
    own = newdata is None and a.frame.index.equals(b.frame.index) and np.array_equal(a.endog, b.endog)
    newdata = a.frame.data if newdata is None else newdata
    above, below = (at_centre(each, "variance", None if own else newdata) for each in (fit, reference))
    if np.isinf(below).any():
        raise PropregError(
            f"The {reference.model.family.name} family's variance is infinite. Take another `reference`."
        )
    return pd.Series(above / below, newdata.index if isinstance(newdata, pd.DataFrame) else None, name="variance_ratio")


def predictive_intervals(
    fit: Estimated, rows: Any = None, level: float = 0.9, own_component: bool = True, seed: int | None = 0
) -> pd.DataFrame:
    """The mean (`estimate`), `lower` and `upper` of replicates of fitted rows, one from each posterior draw.

    Parameters
    ----------
    rows
        Labels of the data's index, or a True or False for each row; by default all.
    own_component
        Draw each replicate from the mixture's component that the row itself came from, given its response. That
        comes near the widths that the paper reports. Such an interval has seen the response, so it describes a
        fitted row and predicts no new one. False gives those of `fit.predict(interval="prediction")`.
    """
    check_fits(fit=fit)
    positions = np.arange(fit.nobs) if rows is None else positions_of(fit.model, rows)
    tail, rng = (1 - probability("level", level)) / 2, np.random.default_rng(checked_seed(seed))
    chunks = np.array_split(positions, math.ceil(len(positions) / 128))
    table = np.hstack([replicated(fit, fit.theta.draws, chunk, tail, own_component, rng) for chunk in chunks])
    return pd.DataFrame(table.T, fit.model.frame.index[positions], ["estimate", "lower", "upper"])


def replicated(
    fit: Estimated, thetas: np.ndarray, positions: Any, tail: float, own_component: bool, rng: np.random.Generator
) -> np.ndarray:
    """The mean and the two quantiles of these rows' replicates, shaped (3, row)."""
    model, rows = fit.model, Rows.of(fit.model)
    law = model.family.law(rows.values(rows.etas(thetas, positions), positions))
    if own_component and model.family.mixture:
        law = _given_response(law, model.response.y[positions])
    draws = rows.to_user(law.rvs(rng, (len(thetas), len(positions))), positions)
    return np.vstack([draws.mean(axis=0), tail_quantiles(draws, tail)])


def _given_response(law: Law, y: np.ndarray) -> Mixture:
    """The mixture, with each weight turned into the probability that y came from that component."""
    if not isinstance(law, Mixture) or not all(isinstance(part, Beta) for part in law.parts):
        raise PropregError("`own_component` needs a mixture of betas, with no masses or counts. Set it to False.")
    logs = []
    for weight, part in zip(law.weights, law.parts, strict=True):
        a, b = part.shapes  # type: ignore[attr-defined]
        logs.append(special.xlogy(1, weight) + (a - 1) * np.log(y) + (b - 1) * np.log1p(-y) - special.betaln(a, b))
    return Mixture(list(special.softmax(np.broadcast_arrays(*logs), axis=0)), law.parts)
