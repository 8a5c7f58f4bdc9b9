"""Information criteria from the posterior draws. All are on the deviance scale, where smaller is better."""

import numbers
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from propreg.errors import PropregError
from propreg.inference.estimated import Estimated, parameter_count
from propreg.predict.rows import in_parallel


@dataclass(frozen=True)
class Criterion:
    """An information criterion; `float()` gives its `value`.

    Attributes
    ----------
    se, p_eff
        Its standard error over the rows, and the effective number of parameters.
    pointwise
        Each row's part of `value`, weight included.
    pareto_k
        For LOO, each row's Pareto k.
    unreliable
        For LOO, the labels of the rows whose k is too high for their part to be trusted.
    """

    name: str
    value: float
    se: float
    p_eff: float
    pointwise: pd.Series = field(repr=False, compare=False)
    pareto_k: pd.Series | None = field(default=None, repr=False, compare=False)
    unreliable: pd.Index = field(default_factory=lambda: pd.Index([]), repr=False, compare=False)

    def __float__(self) -> float:
        return self.value

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec else str(self)

    def __str__(self) -> str:
        doubt = f"; Pareto k is too high in {len(self.unreliable):,} of the rows" if len(self.unreliable) else ""
        return f"{self.name} {self.value:.2f} (se {self.se:.2f}, {self.p_eff:.2f} effective parameters{doubt})"


def over_rows(
    fit: Estimated, reduce: Callable[[np.ndarray, slice], list[np.ndarray]], thetas: np.ndarray | None = None
) -> np.ndarray:
    """Apply `reduce` to the log-likelihood of each chunk of rows, shaped (draw, row), and join its results by row.

    The log-likelihood is on the law's scale: add `model.log_jacobian` for the user's. It is at all
    the draws, unless `thetas` gives others.
    """
    likelihood, thetas = fit.model.likelihood, fit.theta.draws if thetas is None else thetas

    def one(chunk: slice) -> list[np.ndarray]:
        return reduce(likelihood.each_row(thetas, "logp", chunk), chunk)

    return np.concatenate(in_parallel(fit, one, likelihood.chunks(len(thetas), 2**19)), axis=1)


def sum_se(values: np.ndarray, weights: np.ndarray | None) -> float:
    """The standard error of a sum over rows, each of which counts `weights` times."""
    total = len(values) if weights is None else weights.sum()
    variance = np.average((values - np.average(values, weights=weights)) ** 2, weights=weights)
    return float(total * np.sqrt(variance / max(total - 1, 1)))


def criterion(fit: Estimated, name: str, elpd: np.ndarray, penalty: np.ndarray) -> Criterion:
    """The record, from the penalised log-density (on the law's scale) and the penalty of one copy of each row."""
    model = fit.model
    weights, deviance = 1.0 if model.weights is None else model.weights, -2 * (elpd + model.log_jacobian)
    pointwise = pd.Series(weights * deviance, model.frame.index, name=name)
    se, p_eff = sum_se(deviance, model.weights), float(np.sum(weights * penalty))
    return Criterion(name, float(np.sum(weights * deviance)), se, p_eff, pointwise)


def log_mean_exp(values: np.ndarray) -> np.ndarray:
    """Over the first axis."""
    top = values.max(axis=0)
    shifted = values - top
    return top + np.log(np.exp(shifted, out=shifted).mean(axis=0))


def moments(fit: Estimated, what: str) -> np.ndarray:
    """For each row: the log of its mean density, and the mean and variance of its log-density."""
    fit.theta.samples(what)
    return over_rows(fit, lambda logp, _: [log_mean_exp(logp), logp.mean(axis=0), logp.var(axis=0, ddof=1)])


def waic(fit: Estimated, penalty: int) -> Criterion:
    if not isinstance(penalty, numbers.Real) or penalty not in (1, 2):
        raise PropregError(f"`penalty` must be 1 (the paper's equation 4.3) or 2 (the variance form), not {penalty!r}.")
    lppd, mean, variance = moments(fit, "WAIC")
    cost = 2 * (lppd - mean) if penalty == 1 else variance
    return criterion(fit, "WAIC", lppd - cost, cost)


def dic(fit: Estimated) -> Criterion:
    mean = moments(fit, "DIC")[1]
    at_centre = fit.model.likelihood.each_row(fit.theta.point, "logp")[0]
    return criterion(fit, "DIC", 2 * mean - at_centre, 2 * (at_centre - mean))


def penalised(fit: Estimated, name: str, cost: float) -> Criterion:
    """The posterior mean deviance, or the least one under "ml", plus `cost` for each reported parameter."""
    share = np.full(fit.nobs, parameter_count(fit) / fit.model.total_weight)
    logp = moments(fit, name)[1] if fit.bayesian else fit.model.likelihood.each_row(fit.theta.point, "logp")[0]
    return criterion(fit, name, logp - cost / 2 * share, share)


def expected(fit: Estimated, name: str, cost: float) -> Criterion:
    """EAIC or EBIC."""
    fit.theta.samples(name)
    return penalised(fit, name, cost)
