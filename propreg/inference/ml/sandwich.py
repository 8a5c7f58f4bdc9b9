"""Each row's score, and the variance of their sum: the middle of the sandwich."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from propreg.errors import PropregError
from propreg.inference.ml.leverage import Leverage, enlargement
from propreg.model.model import Model

# Negative variances that add up to less than this, in squared standard errors, are rounding error.
_NOTABLE_REPAIR = 1e-8
# An eigenvalue of a correlation matrix under this belongs to a direction that is held fixed.
_HELD = 1e-12


class Covariance(NamedTuple):
    """An estimated covariance: of the summed scores, or of theta.

    Attributes
    ----------
    df
        The degrees of freedom of the t distribution that goes with it; infinite for the normal.
    lone
        As columns, the directions of theta that rest on one cluster, and so have no variance between clusters.
    """

    matrix: np.ndarray
    df: float = math.inf
    lone: np.ndarray | None = None
    notes: tuple[str, ...] = ()


def row_scores(model: Model, theta: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Runs of rows, each with the gradient in theta of one copy of each row, shaped (row, coefficient)."""
    likelihood = model.likelihood
    for rows in likelihood.chunks(model.size):
        parts = [
            predictor.matrix(rows=rows) * likelihood.each_row(theta, "score", rows, slot).T
            for slot, predictor in enumerate(model.predictors)
        ]
        yield rows, np.hstack(parts)


def between_rows(
    model: Model, theta: np.ndarray, cov_type: str, sampling: bool, penalty: np.ndarray | None = None
) -> Covariance:
    """The sum of s s' over independent units: "HC0", "HC1" or "HC3".

    A row of frequency weight w is w units with the score s. A row of sampling weight w is one unit with the score w s.
    """
    weights = model.copies
    units, sizes = (np.ones(model.nobs), weights) if sampling else (weights, np.ones(model.nobs))
    factors = [sizes] * len(model.predictors)
    if cov_type == "HC3":
        hats = (Leverage.of(model, theta, slot, penalty).hat_values for slot in range(len(model.predictors)))
        factors = [sizes * enlargement(hat / units) for hat in hats]
    total = np.zeros((model.size, model.size))
    for rows, scores in row_scores(model, theta):
        for predictor, factor in zip(model.predictors, factors, strict=True):
            scores[:, predictor.span] *= factor[rows, None]
        total += (scores.T * units[rows]) @ scores
    if cov_type == "HC1":
        total *= model.total_weight / max(model.total_weight - model.size, 1)
    if cov_type == "HC3" and sampling:
        # Kish's effective number of rows: a few heavy rows make the variance as uncertain as a small sample does.
        return Covariance(total, df=max(weights.sum() ** 2 / (weights @ weights) - 1, 1.0))
    return Covariance(total)


def between_clusters(
    model: Model, theta: np.ndarray, cov_type: str, bread: np.ndarray, penalty: np.ndarray | None = None
) -> Covariance:
    """The jackknife ("cluster") or "CR1", for one clustering or two. `bread` is the inverse of the information."""
    assert model.frame.clusters is not None
    ways = [np.unique(codes, return_inverse=True)[1] for codes in model.frame.clusters.reshape(model.nobs, -1).T]
    if min(codes.max() for codes in ways) == 0:
        raise PropregError(
            f"`groups` has one cluster only, and cov_type={cov_type!r} needs several. Check that column."
        )
    jackknife = cov_type == "cluster"
    leverages = (
        [Leverage.of(model, theta, slot, penalty) for slot in range(len(model.predictors))] if jackknife else None
    )
    first, *others = (_one_way(model, theta, codes, leverages) for codes in ways)
    if not others:
        return first

    # Two rows that share both their clusters are counted in each way, so the cells' variance is taken off once.
    second, pairs = others[0], ways[0] * (ways[1].max() + 1) + ways[1]
    cells = _one_way(model, theta, np.unique(pairs, return_inverse=True)[1], leverages).matrix
    if first.lone is None or second.lone is None:
        plain = first.matrix + second.matrix - cells
        matrix = _positive_part(plain, bread)
        repaired = np.sum((matrix - plain) * bread) > _NOTABLE_REPAIR
        return Covariance(
            matrix, notes=("The two-way covariance had a negative eigenvalue, which was set to 0.",) * bool(repaired)
        )
    # Neither way may lower the variance, as with few clusters it often would by chance.
    matrix = cells + _positive_part(first.matrix - cells, bread) + _positive_part(second.matrix - cells, bread)
    return Covariance(matrix, min(first.df, second.df), np.hstack([first.lone, second.lone]))


def _one_way(model: Model, theta: np.ndarray, clusters: np.ndarray, leverages: list[Leverage] | None) -> Covariance:
    """The jackknife, given each formula's leverage; or else the plain sum with the factor of Stata and statsmodels."""
    count, total = int(clusters.max()) + 1, model.total_weight
    members = sparse.csc_array((model.copies, clusters, np.arange(model.nobs + 1)))
    sums = np.asarray(sum(members[:, rows] @ scores for rows, scores in row_scores(model, theta)))
    if leverages is None:
        return Covariance(sums.T @ sums * (count / (count - 1) * (total - 1) / max(total - model.size, 1)))
    lone = []
    for predictor, leverage in zip(model.predictors, leverages, strict=True):
        sums[:, predictor.span], directions = leverage.enlarged(sums[:, predictor.span], clusters)
        lone.append(directions)
    return Covariance(sums.T @ sums * ((count - 1) / count), count - 1.0, linalg.block_diag(*lone))


def _positive_part(matrix: np.ndarray, bread: np.ndarray) -> np.ndarray:
    """The matrix without its negative eigenvalues. They are relative to the information, so units play no part."""
    sds = np.sqrt(np.diag(bread))
    sds = np.where(sds > 0, sds, 1.0)
    variances, axes = np.linalg.eigh(bread / np.outer(sds, sds))
    free = variances > _HELD
    whiten = sds[:, None] * axes[:, free] * np.sqrt(variances[free])
    restore = axes[:, free] / np.sqrt(variances[free]) / sds[:, None]
    values, vectors = np.linalg.eigh(whiten.T @ matrix @ whiten)
    half = restore @ vectors * np.sqrt(np.maximum(values, 0))
    return half @ half.T
