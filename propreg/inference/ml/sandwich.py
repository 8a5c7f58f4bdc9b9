"""Each row's score, and the variance of their sum: the middle of the sandwich."""

import math
from collections.abc import Iterator, Sequence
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


def row_scores(
    model: Model, theta: np.ndarray, slopes: np.ndarray | None = None, factors: Sequence[np.ndarray] = ()
) -> Iterator[tuple[slice, np.ndarray]]:
    """Runs of rows, each with the gradient of one copy of each row, shaped (row, fixed coefficient).

    With `slopes`, a large factor's effects follow the coefficients. `factors` multiply each predictor's scores.
    """
    likelihood = model.likelihood
    for rows in likelihood.chunks(likelihood.fixed):
        in_etas = [likelihood.each_row(theta, "score", rows, slot).T for slot in range(len(model.predictors))]
        for score, factor in zip(in_etas, factors, strict=False):
            score *= factor[rows, None]
        scores = np.hstack([each.matrix(rows=rows) * own for each, own in zip(model.predictors, in_etas, strict=True)])
        if slopes is not None and model.factor is not None:
            scores += slopes[model.factor.levels(model.frame.designs["mu"])[rows]] * in_etas[0]
        yield rows, scores


def row_factors(
    model: Model, theta: np.ndarray, cov_type: str, sampling: bool, penalty: np.ndarray | None = None
) -> list[np.ndarray]:
    """For each predictor, what "HC0", "HC1" or "HC3" multiplies each row's score by before it is squared.

    A row of frequency weight w is w units with the score s. A row of sampling weight w is one unit with the score w s.
    """
    weights, total, slots = model.row_weights, model.total_weight, range(len(model.predictors))
    units, factor = (1.0, weights) if sampling else (weights, np.sqrt(weights))
    if cov_type == "HC3":
        return [factor * enlargement(Leverage.of(model, theta, slot, penalty).hat_values / units) for slot in slots]
    if cov_type == "HC1":
        factor = factor * math.sqrt(total / max(total - model.layout.n_estimated, 1))
    return [factor for _ in slots]


def between_rows(
    model: Model,
    theta: np.ndarray,
    cov_type: str,
    sampling: bool,
    penalty: np.ndarray | None = None,
    slopes: np.ndarray | None = None,
) -> Covariance:
    """The sum of s s' over independent units."""
    weights, factors = model.row_weights, row_factors(model, theta, cov_type, sampling, penalty)
    total = np.asarray(sum(scores.T @ scores for _, scores in row_scores(model, theta, slopes, factors)))
    if cov_type == "HC3" and sampling:
        # Kish's effective number of rows: a few heavy rows make the variance as uncertain as a small sample does.
        return Covariance(total, df=max(weights.sum() ** 2 / (weights @ weights) - 1, 1.0))
    return Covariance(total)


def cluster_codes(model: Model) -> list[np.ndarray]:
    """For each of the one or two clusterings, each row's cluster, numbered from 0."""
    assert model.frame.clusters is not None
    return [np.unique(codes, return_inverse=True)[1] for codes in model.frame.clusters.reshape(model.nobs, -1).T]


def cluster_correction(model: Model, count: int, jackknife: bool) -> float:
    """What the sum over this many clusters is multiplied by: the jackknife's own, or that of Stata and statsmodels."""
    if jackknife:
        return (count - 1) / count
    return count / (count - 1) * (model.total_weight - 1) / max(model.total_weight - model.layout.n_estimated, 1)


def between_clusters(
    model: Model,
    theta: np.ndarray,
    cov_type: str,
    bread: np.ndarray,
    penalty: np.ndarray | None = None,
    slopes: np.ndarray | None = None,
) -> Covariance:
    """The jackknife ("cluster") or "CR1", for one clustering or two. `bread` is the inverse of the information."""
    ways = cluster_codes(model)
    if min(codes.max() for codes in ways) == 0:
        raise PropregError(
            f"`groups` has one cluster only, and cov_type={cov_type!r} needs several. Check that column."
        )
    jackknife = cov_type == "cluster"
    leverages = (
        [Leverage.of(model, theta, slot, penalty) for slot in range(len(model.predictors))] if jackknife else None
    )
    first, *others = (_one_way(model, theta, codes, leverages, slopes) for codes in ways)
    if not others:
        return first

    # Two rows that share both their clusters are counted in each way, so the cells' variance is taken off once.
    second, pairs = others[0], ways[0] * (ways[1].max() + 1) + ways[1]
    cells = _one_way(model, theta, np.unique(pairs, return_inverse=True)[1], leverages, slopes).matrix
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


def _one_way(
    model: Model, theta: np.ndarray, clusters: np.ndarray, leverages: list[Leverage] | None, slopes: np.ndarray | None
) -> Covariance:
    """The jackknife, given each formula's leverage; or else the plain sum."""
    count = int(clusters.max()) + 1
    correction = cluster_correction(model, count, jackknife=leverages is not None)
    members = sparse.csc_array((model.row_weights, clusters, np.arange(model.nobs + 1)))
    sums = np.asarray(sum(members[:, rows] @ scores for rows, scores in row_scores(model, theta, slopes)))
    if leverages is None:
        return Covariance(sums.T @ sums * correction)
    lone = []
    for predictor, leverage in zip(model.predictors, leverages, strict=True):
        sums[:, predictor.span], directions = leverage.enlarged(sums[:, predictor.span], clusters)
        lone.append(directions)
    return Covariance(sums.T @ sums * correction, count - 1.0, linalg.block_diag(*lone))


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
