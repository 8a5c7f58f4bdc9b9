"""What each row contributes to a fit by maximum likelihood: the parts from which R's sandwich and car work."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from propreg.errors import PropregError
from propreg.inference.estimated import Estimated
from propreg.inference.ml.covariance import dispersion
from propreg.inference.ml.leverage import Leverage, enlargement
from propreg.inference.ml.sandwich import row_scores
from propreg.inference.options import MODEL_BASED
from propreg.inference.run import estimate


def theta_bread(fit: Estimated) -> np.ndarray:
    """The inverse of the information about theta, whatever the fit's `cov_type`."""
    maximum = fit.theta.maximum("The information")
    if maximum.bread is not None:
        return maximum.bread
    if maximum.cov_type in MODEL_BASED:
        return maximum.covariance
    # A file of the first format holds only the sandwich.
    return theta_bread(Estimated(fit.model, plain := replace(fit.options, cov_type=None), estimate(fit.model, plain)))


def bread(fit: Estimated) -> np.ndarray:
    """The inverse of the information about `model.names`. R's `bread` is this times the number of rows."""
    rates = _rates(fit)
    return rates @ theta_bread(fit) @ rates.T


def scores(fit: Estimated) -> np.ndarray:
    """Each row's gradient in `model.names`, times its weight, shaped (row, name). It is 0 for a name on a boundary."""
    model, rates = fit.model, _rates(fit)
    in_theta = np.vstack([part for _, part in row_scores(model, fit.theta.point)]) * model.row_weights[:, None]
    moving, result = rates.any(axis=1), np.zeros_like(in_theta)
    # The rates are upper triangular, as each basis is.
    result[:, moving] = linalg.solve_triangular(rates[moving][:, moving], in_theta[:, moving].T, trans="T").T
    return result


def hat_values(fit: Estimated) -> np.ndarray:
    """Each row's leverage on the mean, with all its weight. They add up to the number of the mean's coefficients."""
    return Leverage.of(fit.model, _maximum(fit, "A hat value"), penalty=fit.theta.maximum().penalty).hat_values


def cooks_distances(fit: Estimated) -> np.ndarray:
    """The squared length, in standard errors and for each parameter, of one Newton step to the fit without each row."""
    model, theta, inverse = fit.model, _maximum(fit, "Cook's distance"), theta_bread(fit)
    squares = np.concatenate([((part @ inverse) * part).sum(axis=1) for _, part in row_scores(model, theta)])
    return squares * (model.row_weights * enlargement(hat_values(fit))) ** 2 / (len(theta) * dispersion(model, theta))


def _maximum(fit: Estimated, what: str) -> np.ndarray:
    """Theta at the maximum, for a model whose rows each have a score of their own."""
    theta = fit.theta.maximum(what).theta
    if len(theta) != len(fit.model.names):
        raise PropregError(
            f"{what} needs a fit whose rows are independent given its coefficients, and this one has group effects, "
            "smooths or a large factor. See outliers() for the rows that matter."
        )
    return theta


def _rates(fit: Estimated) -> np.ndarray:
    """The derivative of the reported parameters in theta."""
    theta = _maximum(fit, "A row's score")
    return linalg.block_diag(
        *(each.scale.rate(each.coefficients(theta))[:, None] * each.basis.inverse for each in fit.model.predictors)
    )
