"""Leave-one-out cross-validation, by Pareto-smoothed importance sampling."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from propreg.assess import pareto
from propreg.assess.criteria import Criterion, criterion, over_rows
from propreg.errors import ConvergenceWarning, PropregError, listed, warn
from propreg.importing import first_use
from propreg.inference.estimated import Estimated

_FEWEST_DRAWS = 25
# Weights whose largest is under this multiple of their mean have no tail to smooth, whatever its shape.
_EVEN = 1.5
# A weight under this share of the largest is as good as 0.
_UNDERFLOW = 1e-280
# With more unknowns than this, an evenly spaced choice of them gives their mean efficiency well enough.
_MOST_AVERAGED = 500


def loo(fit: Estimated) -> Criterion:
    """See `Fit.loo`. A few rows with a high k are the outliers themselves, and the record's text counts them."""
    result = cross_validated(fit, every_k=True)
    if len(result.unreliable) > max(3, fit.nobs / 10):
        warn(
            f"LOO is unreliable: {high_k_text(result)}. Use kfold(), which refits, or try a robust family.",
            ConvergenceWarning,
        )
    return result


def high_k_text(result: Criterion) -> str:
    rows = result.unreliable
    return f"Pareto k is too high in {len(rows):,} of {len(result.pointwise):,} rows ({listed(rows)})"


def cross_validated(fit: Estimated, every_k: bool) -> Criterion:
    """LOO. Half of its cost is the k of rows with even weights, which is NaN without `every_k`."""
    check_draws(fit, "LOO")
    efficiency = relative_efficiency(fit)

    def reduce(logp: np.ndarray, chunk: slice) -> list[np.ndarray]:
        weights, k, doubtful = importance(logp, left_out(fit, chunk), every_k, efficiency)
        top = logp.max(axis=0)
        density = np.exp(logp - top)
        with np.errstate(divide="ignore"):
            # The weighted mean cannot be below the least density, though it can underflow.
            elpd = np.maximum(top + np.log(np.einsum("sn,sn->n", weights, density)), logp.min(axis=0))
        return [elpd, top + np.log(density.mean(axis=0)) - elpd, k, doubtful]

    elpd, penalty, k, doubtful = over_rows(fit, reduce)
    index, result = fit.model.frame.index, criterion(fit, "LOO", elpd, penalty)
    return replace(result, pareto_k=pd.Series(k, index, name="pareto_k"), unreliable=index[doubtful > 0])


def check_draws(fit: Estimated, what: str) -> None:
    fit.theta.samples(what)
    if (count := len(fit.theta.draws)) < _FEWEST_DRAWS:
        raise PropregError(
            f"{what} needs at least {_FEWEST_DRAWS} draws, and this fit has {count}. Refit with more `draws`."
        )


def relative_efficiency(fit: Estimated) -> float:
    """The effective sample size over the number of draws, averaged as in ArviZ over parameters and group effects.

    The less it is, the more of the largest weights it takes to judge their tail.
    """
    with first_use:
        from arviz_stats.base import array_stats

    draws, shape = fit.theta.draws, fit.theta.samples("LOO").thetas.shape[:2]
    effects = [grouping.by_level(draws).reshape(len(draws), -1) for grouping in fit.model.groupings]
    values = np.hstack([fit.theta.reported, *effects]).T
    values = values[:: math.ceil(len(values) / _MOST_AVERAGED)].reshape(-1, *shape)
    with np.errstate(all="ignore"):
        sizes = array_stats.ess(values, method="mean")
    # A parameter that never moved has no effective sample size.
    return float(np.mean(sizes[np.isfinite(sizes)])) / len(draws) if np.isfinite(sizes).any() else 1.0


def left_out(fit: Estimated, rows: slice | np.ndarray) -> np.ndarray | float:
    """How much of each row is left out: one of its copies; or all of it, under one copy or a sampling weight."""
    if fit.options.weight_type == "sampling":
        return fit.model.row_weights[rows]
    return 1.0 if fit.model.weights is None else np.minimum(fit.model.weights[rows], 1)


def importance(
    logp: np.ndarray, share: np.ndarray | float, every_k: bool, efficiency: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weights that take `share` of each row out of the posterior, each row's Pareto k, and whether it is too high.

    `logp` and the weights are shaped (draw, row), and each row's weights add up to 1.
    """
    draws, weights = len(logp), logp * -share
    weights -= weights.max(axis=0)
    np.exp(weights, out=weights)
    length, total = pareto.tail_length(draws, efficiency), weights.sum(axis=0)
    uneven, k = total < draws / _EVEN, np.full(len(total), np.nan)
    with np.errstate(all="ignore"):
        if uneven.any():
            smoothed = weights.T[uneven]
            # Where nearly all the weights underflow beside the largest, no tail can be fitted, and it is a heavy one.
            lost = np.count_nonzero(smoothed > _UNDERFLOW, axis=1) <= length
            fitted = pareto.smooth(smoothed, length)
            k[uneven] = np.where(lost | np.isnan(fitted), np.inf, fitted)
            changed = np.flatnonzero(uneven)[~lost]
            weights[:, changed], total[changed] = smoothed[~lost].T, smoothed[~lost].sum(axis=1)
        if every_k and not uneven.all():
            k[~uneven] = np.nan_to_num(pareto.pareto_k(weights.T[~uneven], length), posinf=0, neginf=0)
    weights /= total
    return weights, k, uneven & (k > min(0.7, 1 - 1 / math.log10(draws)))
