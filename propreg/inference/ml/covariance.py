"""The covariance of an estimate, by each `cov_type`."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from propreg.errors import PropregError
from propreg.inference.ml.information import has_information, require_information, row_information, summed_information
from propreg.inference.ml.sandwich import Covariance, between_clusters, between_rows
from propreg.inference.options import CLUSTERED, MODEL_BASED, Options
from propreg.model.model import Model


class Profiled(NamedTuple):
    """With a large factor: the profile likelihood's information, and the slopes of the levels' effects along it."""

    information: np.ndarray
    slopes: np.ndarray


def chosen_cov_type(model: Model, options: Options) -> str:
    """The `cov_type` that was asked for, if the model can have it; or else the default."""
    sampling = options.weight_type == "sampling"
    if options.bias is not None:
        if not model.family.density:
            raise model.family.lacks_density("`bias`")
        if model.penalty.smooths:
            raise PropregError(
                "`bias` is for fits without smooths, whose penalty is a bias made on purpose. Leave it out, or use a "
                "spline without a penalty, such as ns(x, 4)."
            )
        require_information(model, "`bias`")
    if options.cov_type is None:
        if not model.family.density:
            return "HC0"
        return "HC3" if sampling else "expected" if options.bias else "nonrobust"
    if options.cov_type in MODEL_BASED and sampling:
        raise PropregError(
            f"cov_type={options.cov_type!r} would take the sampling weights for counts of rows, and give errors that "
            "are too small. Leave it out, or pass weight_type='frequency' if the weights do count rows."
        )
    if options.cov_type == "expected":
        require_information(model, "cov_type='expected'")
    return options.cov_type


def inverse_information(information: np.ndarray, free: np.ndarray) -> np.ndarray | None:
    """The inverse within the directions `free`, and 0 across them; or None if it is not positive definite there."""
    root, failed = linalg.lapack.dpotrf(free.T @ information @ free)
    if failed:
        return None
    half = free @ linalg.lapack.dtrtri(root)[0] if root.size else free
    return half @ half.T


def takes_expected(model: Model, cov_type: str, sampling: bool) -> bool:
    """A quasi-likelihood takes the expected information, and so do sampling weights if they can, as in R's sandwich."""
    return cov_type == "expected" or not model.family.density or (sampling and has_information(model))


def information_for(
    model: Model,
    theta: np.ndarray,
    hessian: np.ndarray,
    cov_type: str,
    sampling: bool,
    penalty: np.ndarray | None = None,
) -> np.ndarray:
    """The observed information, unless the fit `takes_expected`."""
    if takes_expected(model, cov_type, sampling):
        expected = summed_information(model, row_information(model, theta))
        return expected if penalty is None else expected + np.diag(penalty)
    return -hessian


def covariance_of(
    model: Model,
    theta: np.ndarray,
    bread: np.ndarray,
    cov_type: str,
    sampling: bool,
    penalty: np.ndarray | None = None,
    slopes: np.ndarray | None = None,
) -> Covariance:
    """The covariance, given the inverse of the information: that itself, or the sandwich bread V(scores) bread."""
    if cov_type in MODEL_BASED:
        return Covariance(bread if model.family.density else bread * dispersion(model, theta))
    if cov_type in CLUSTERED:
        middle = between_clusters(model, theta, cov_type, bread, penalty, slopes)
    else:
        middle = between_rows(model, theta, cov_type, sampling, penalty, slopes)
    if penalty is not None:
        # A smooth's error is its variance plus its squared bias, which averages bread S bread over its prior.
        middle = middle._replace(matrix=middle.matrix + np.diag(penalty * dispersion(model, theta)))
    return middle._replace(matrix=bread @ middle.matrix @ bread)


def dispersion(model: Model, theta: np.ndarray) -> float:
    """Pearson's estimate of a quasi-likelihood's scale, or 1. A row's squared residual is its score^2 / information."""
    if model.family.density:
        return 1.0
    scores, information = model.likelihood.each_row(theta, "score")[0], row_information(model, theta)[0, 0]
    squares = np.divide(scores**2, information, out=np.zeros(model.nobs), where=information > 0)
    return float(model.row_weights @ squares) / max(model.total_weight - model.layout.n_estimated, 1)
