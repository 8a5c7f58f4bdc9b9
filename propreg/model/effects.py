"""A normal approximation to the likelihood of the group effects, from which the sampler takes its coordinates."""

import numpy as np
from scipy import sparse

from propreg.model.model import Model
from propreg.model.prior import JointPrior
from propreg.model.terms import Grouping


def approximate_effects(
    model: Model, prior: JointPrior, thetas: np.ndarray
) -> tuple[np.ndarray, np.ndarray, sparse.csr_array]:
    """Pull, precision and coupling, averaged over the thetas.

    Given the coordinates v before it, effect e has a log-likelihood near
    `(pull[e] - coupling[e] @ v) b - precision[e] b**2 / 2`.
    """
    pull, precision = np.zeros(model.size), np.zeros(model.size)
    coupling = sparse.csr_array((model.size, model.size))
    bases = {grouping.hyper.start: basis for grouping, basis in zip(model.groupings, prior.group_bases, strict=True)}
    copies = 1.0 if model.weights is None else model.weights
    for slot, predictor in enumerate(model.predictors):
        if predictor.design is None or not predictor.groupings:
            continue
        eta, score, curvature = (
            np.nan_to_num(model.likelihood.each_row(thetas, what, slot=slot).mean(axis=0), posinf=0, neginf=0)
            for what in ("eta", "score", "curvature")
        )
        offset = 0.0 if predictor.design.offset is None else predictor.design.offset
        weight = np.maximum(-curvature, 0) * copies
        target = score * copies + weight * (eta - offset)
        fixed = (
            predictor.design.matrix @ predictor.basis.inverse @ prior.maps.get(predictor.name, np.eye(predictor.width))
        )

        ordered = sorted(predictor.groupings, key=lambda each: each.effects.start)
        values = [each.term.values @ bases[each.hyper.start] for each in ordered]
        columns = [_columns(each, own, model.size) for each, own in zip(ordered, values, strict=True)]
        for i, grouping in enumerate(ordered):
            kept = np.ones(model.nobs)
            for finer, own in zip(ordered[i + 1 :], values[i + 1 :], strict=True):
                if _nested(finer, grouping):
                    # The finer effects take up part of what these rows say, and are placed later.
                    variance = np.mean(thetas[:, finer.hyper.start] ** 2)
                    kept /= 1 + variance * np.bincount(finer.term.index, weight * own[:, 0] ** 2)[finer.term.index]
            weighted = columns[i].T @ sparse.diags_array(weight * kept)
            among_effects = weighted @ sum(columns[1 : i + 1], columns[0])
            on_fixed = sparse.csr_array(weighted @ fixed)
            shifted = (on_fixed.data, on_fixed.indices + predictor.span.start, on_fixed.indptr)
            pull += columns[i].T @ (target * kept)
            precision += among_effects.diagonal()
            coupling += sparse.tril(among_effects, -1, format="csr") + sparse.csr_array(shifted, shape=coupling.shape)
    return pull, precision, coupling


def _columns(grouping: Grouping, values: np.ndarray, size: int) -> sparse.csr_array:
    """The term's part of the design, over all coordinates."""
    places = grouping.effects.start + grouping.term.index[:, None] * grouping.rank + np.arange(grouping.rank)
    starts = np.arange(0, values.size + 1, grouping.rank)
    return sparse.csr_array((values.ravel(), places.ravel(), starts), shape=(len(values), size))


def _nested(finer: Grouping, coarser: Grouping) -> bool:
    parent = np.zeros(len(finer.term.levels), dtype=int)
    parent[finer.term.index] = coarser.term.index
    return finer.term.name != coarser.term.name and bool((parent[finer.term.index] == coarser.term.index).all())
