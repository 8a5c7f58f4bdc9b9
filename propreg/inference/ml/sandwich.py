"""Each row's score, and the robust covariances made from them."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from propreg.errors import PropregError
from propreg.model.model import Model

COV_TYPES = ("nonrobust", "HC0", "cluster")


def row_scores(model: Model, theta: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Runs of rows, each with the gradient in theta of one copy of each row, shaped (row, coefficient)."""
    likelihood = model.likelihood
    for chunk in likelihood.chunks(model.size):
        parts = []
        for slot, predictor in enumerate(model.predictors):
            score, design = likelihood.each_row(theta, "score", chunk, slot).T, predictor.design
            parts.append(score if design is None else score * (design.matrix[chunk] @ predictor.basis.inverse))
        yield chunk, np.hstack(parts)


def score_variance(model: Model, theta: np.ndarray, cov_type: str) -> np.ndarray:
    """The middle of the sandwich. For clusters it has the small-sample factor of statsmodels and Stata."""
    weights = model.copies
    if cov_type == "HC0":
        return np.asarray(sum((scores.T * weights[rows]) @ scores for rows, scores in row_scores(model, theta)))
    clusters = np.unique(np.asarray(model.frame.clusters), return_inverse=True)[1]
    count, total = clusters.max() + 1, model.total_weight
    if count < 2:
        raise PropregError("`groups` has one cluster only, and cov_type='cluster' needs several. Check that column.")
    members = sparse.csc_array((weights, clusters, np.arange(model.nobs + 1)))
    sums = np.asarray(sum(members[:, rows] @ scores for rows, scores in row_scores(model, theta)))
    return sums.T @ sums * (count / (count - 1) * (total - 1) / max(total - model.size, 1))
