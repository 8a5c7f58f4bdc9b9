"""Normal approximations to the likelihood and the prior of the latent effects, by which the sampler places them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from propreg.model.model import Model
from propreg.model.predictors import Predictor
from propreg.model.prior import JointPrior
from propreg.model.terms import Grouping, indexed_matrix


@dataclass
class Approximation:
    """Each array has an entry for every coordinate, and those of the latent effects are used.

    Given the coordinates v before it, effect e has a log-likelihood near
    `(pull[e] - coupling[e] @ v) b - precision[e] b^2 / 2`, and its standardised value z a log-prior near
    `-prior_precision[e] z^2 / 2`. See `propreg.model.kernels.placement`.
    """

    pull: np.ndarray
    precision: np.ndarray
    prior_precision: np.ndarray
    coupling: sparse.csr_array

    @classmethod
    def without_data(cls, size: int) -> "Approximation":
        return cls(np.zeros(size), np.zeros(size), np.ones(size), sparse.csr_array((size, size)))


class _WorkingRows(NamedTuple):
    """A row's log-likelihood is near `target e - weight e^2 / 2`, where e is its linear predictor less the offset."""

    weight: np.ndarray
    target: np.ndarray


def approximate_effects(model: Model, prior: JointPrior, thetas: np.ndarray) -> Approximation:
    """The approximation around these thetas, averaged over them."""
    result = Approximation.without_data(model.size)
    for grouping in model.groupings:
        # Under Student's law an outlying level is hardly shrunk, so it is placed as if its prior were wide.
        weights = grouping.law.weight(grouping.squared_distances(thetas).mean(axis=0), grouping.rank)
        result.prior_precision[grouping.span] = np.repeat(weights, grouping.rank)
    for slot, predictor in enumerate(model.predictors):
        if predictor.groupings:
            _add_likelihood(result, model, prior, predictor, _working_rows(model, slot, thetas), thetas)
        elif (factor := predictor.factor) is not None:
            own = _shifted(factor.matrix(predictor.design), factor.span.start, model.size)
            _add_term(result, prior, predictor, own, own, _working_rows(model, slot, thetas))
    return result


def _working_rows(model: Model, slot: int, thetas: np.ndarray) -> _WorkingRows:
    """A second-order expansion of each row's log-likelihood. A row that curves upwards counts as straight."""
    eta, score, curvature = (
        np.nan_to_num(model.likelihood.each_row(thetas, what, slot=slot).mean(axis=0), posinf=0, neginf=0)
        for what in ("eta", "score", "curvature")
    )
    offset, weight = model.predictors[slot].offset, np.maximum(-curvature, 0) * model.row_weights
    return _WorkingRows(weight, score * model.row_weights + weight * (eta if offset is None else eta - offset))


def _add_likelihood(
    result: Approximation, model: Model, prior: JointPrior, predictor: Predictor, rows: _WorkingRows, thetas: np.ndarray
) -> None:
    """Add a predictor's group terms, in the order in which they are placed."""
    bases = {each.span.start: basis for each, basis in zip(model.groupings, prior.group_bases, strict=True)}
    ordered = sorted(predictor.groupings, key=lambda each: each.span.start)
    placed = sparse.csr_array((model.nobs, model.size))
    for i, grouping in enumerate(ordered):
        term, start = grouping.term, grouping.span.start
        own = _shifted(indexed_matrix(term.index, term.values @ bases[start], len(term.levels)), start, model.size)
        placed = placed + own
        left = np.ones(model.nobs)
        for finer in ordered[i + 1 :]:
            if is_nested(finer, grouping):
                left *= _left_by(finer, rows, thetas)
        _add_term(result, prior, predictor, own, placed, _WorkingRows(rows.weight * left, rows.target * left))


def _add_term(
    result: Approximation,
    prior: JointPrior,
    predictor: Predictor,
    own: sparse.csr_array,
    placed: sparse.csr_array,
    rows: _WorkingRows,
) -> None:
    """With Z a term's columns and X those of all that is placed so far, pull = Z' target and the rest is Z' W X."""
    fixed = predictor.matrix() @ prior.maps.get(predictor.name, np.eye(predictor.width))
    weighted = own.T @ sparse.diags_array(rows.weight)
    among_effects = weighted @ placed
    result.pull += own.T @ rows.target
    result.precision += among_effects.diagonal()
    result.coupling += sparse.tril(among_effects, -1, format="csr")
    result.coupling += _shifted(sparse.csr_array(weighted @ fixed), predictor.span.start, len(result.pull))


def _left_by(finer: Grouping, rows: _WorkingRows, thetas: np.ndarray) -> np.ndarray:
    """The share of each row's information that a finer term, placed later, leaves to a coarser one.

    If a level's rows have the information h and its effect the variance t, their mean has h / (1 + t h).
    """
    levels, values = finer.term.index, finer.term.values
    variances = np.einsum("nj,jk,nk->n", values, finer.covariance(thetas).mean(axis=0), values)
    return 1 / (1 + np.bincount(levels, rows.weight * variances)[levels])


def _shifted(matrix: sparse.csr_array, start: int, size: int) -> sparse.csr_array:
    """The matrix as the columns from `start` on of one with a column for each coordinate."""
    return sparse.csr_array((matrix.data, matrix.indices + start, matrix.indptr), shape=(matrix.shape[0], size))


def is_nested(finer: Grouping, coarser: Grouping) -> bool:
    """Whether each level of the one lies within a single level of the other."""
    parent = np.zeros(len(finer.term.levels), dtype=int)
    parent[finer.term.index] = coarser.term.index
    return finer.term.name != coarser.term.name and bool((parent[finer.term.index] == coarser.term.index).all())
