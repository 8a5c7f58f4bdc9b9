"""How much of the response's variation a fit explains."""

import numpy as np

from propreg.assess.residuals import observed
from propreg.assess.set_aside import discounted
from propreg.inference.estimated import Estimated
from propreg.inference.theta import thinned
from propreg.predict.quantities import quantity
from propreg.predict.rows import Rows, in_parallel


def r2(fit: Estimated) -> float:
    """See `Fit.r2`."""
    weights = fit.model.row_weights
    if fit.model.allowance.strays is not None:
        # The fit makes no claim to explain these rows, and one of them can hold nearly all the variation.
        weights = weights * ~discounted(fit).set_aside
    return _bayesian(fit, weights / weights.sum()) if fit.bayesian else _pseudo(fit, weights)


def _bayesian(fit: Estimated, shares: np.ndarray) -> float:
    rows, y, thetas = Rows.of(fit.model), observed(fit), thinned(fit.theta.draws, fit.nobs)
    # Sums of squares about a value near the mean keep their digits.
    origin = np.median(y)

    def sums(chunk: slice) -> list[np.ndarray]:
        fitted = quantity(rows, thetas, chunk, fit.model.family.prediction)
        return [part**power @ shares[chunk] for power in (1, 2) for part in (fitted - origin, fitted - y[chunk])]

    means, squares = np.sum(in_parallel(fit, sums, rows.chunks(len(thetas))), axis=0).reshape(2, 2, -1)
    explained, residual = np.maximum(squares - means**2, 0)
    return float(np.mean(explained / np.maximum(explained + residual, np.finfo(float).tiny)))


def _pseudo(fit: Estimated, weights: np.ndarray) -> float:
    model = fit.model
    y, inside = model.family.support.working(model.response)
    inside = inside & (weights > 0)
    if model.family.support.counts:
        # The mean says nothing of a mass's extra rows, and they cannot be told from the other counts on that bound.
        for end in model.family.masses:
            inside &= ~model.response.reaches(end)
    eta = Rows.of(model).etas(fit.theta.point[None], slice(0, fit.nobs))["mu"][0][inside]
    if not eta.size or np.ptp(eta) <= 1e-13 * np.abs(eta).max() or not np.ptp(y[inside]):
        return 0.0
    covariance = np.cov(eta, model.link(y[inside]), aweights=weights[inside], ddof=0)
    return float(covariance[0, 1] / covariance[0, 0] * covariance[0, 1] / covariance[1, 1])
