"""Draws of theta from the priors alone."""

from dataclasses import astuple

import numpy as np
from scipy import stats

from propreg import priors
from propreg.model.covariance import cholesky_rows, rotated, sds_and_correlations
from propreg.model.model import Model
from propreg.model.prior import Correlation, JointPrior

_LAWS = {
    priors.Normal: stats.norm,
    priors.StudentT: stats.t,
    priors.LogNormal: lambda mean, sd: stats.lognorm(sd, scale=np.exp(mean)),
    priors.Gamma: lambda shape, rate: stats.gamma(shape, scale=1 / rate),
    priors.Beta: stats.beta,
    priors.Uniform: lambda low, high: stats.uniform(low, high - low),
    Correlation: lambda shape: stats.beta(shape, shape, -1, 2),
}
# A vague gamma prior has most of its mass below the least double. Its draws stop at this distance from an end.
_NEAREST = 1e-100


def draw_truncated(prior: priors.Prior, limits: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """Draws between the limits, by inverting the tail that keeps its digits there."""
    (low, high), law = limits, _LAWS[type(prior)](*astuple(prior))
    tail, inverse = (law.sf, law.isf) if law.cdf(low) > 0.5 else (law.cdf, law.ppf)
    start, end = tail([low, high])
    return np.clip(inverse(start + (end - start) * rng.random(n)), low + _NEAREST, high - _NEAREST)


def prior_thetas(model: Model, prior: JointPrior, n: int, rng: np.random.Generator) -> np.ndarray:
    """Shaped (n, model.size). The prior's parts are independent, and as many as the coordinates that they fix."""
    count = model.layout.n_parameters
    weights, values = np.zeros((len(prior.parts), count)), np.empty((len(prior.parts), n))
    for row, own, part in zip(weights, values, prior.parts, strict=True):
        row[part.start : part.start + len(part.weights)] = part.weights
        limits = prior.ranges[part.start] if np.array_equal(part.weights, [1]) else np.array([-np.inf, np.inf])
        own[:] = draw_truncated(part.prior, limits, n, rng)
    thetas, penalised = np.zeros((n, model.size)), model.penalty.positions
    if penalised.size:
        pairs = zip(prior.smooth_priors, prior.smooth_ranges, strict=True)
        sds = np.transpose([draw_truncated(each, limits, n, rng) for each, limits in pairs])
        thetas[:, penalised] = rng.standard_normal((n, len(penalised))) / np.sqrt(model.penalty.precision(sds))
    others = np.setdiff1d(np.arange(count), penalised)
    thetas[:, others] = np.linalg.solve(weights[:, others], values - weights @ thetas[:, :count].T).T
    for predictor in model.predictors:
        own = predictor.scale(thetas[:, predictor.span])
        thetas[:, predictor.span] = own @ prior.maps[predictor.name].T if predictor.name in prior.maps else own
    if model.factor is not None:
        thetas[:, model.factor.span] = rng.normal(0, prior.level_sd, (n, model.factor.width))
    for grouping, basis in zip(model.groupings, prior.group_bases, strict=True):
        root, shape = (
            rotated(basis, cholesky_rows(grouping, list(thetas[:, grouping.hyper].T))),
            (n, len(grouping.term.levels)),
        )
        standard = rng.standard_normal((*shape, grouping.rank)) * grouping.law.scales(rng, (*shape, 1))
        thetas[:, grouping.span] = np.einsum("jks,slk->slj", np.array(root), standard).reshape(n, -1)
        thetas[:, grouping.hyper] = np.transpose(sds_and_correlations(grouping, root))
    return thetas
