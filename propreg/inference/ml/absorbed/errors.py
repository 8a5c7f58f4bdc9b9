"""The errors of a large factor's effects, under each kind of covariance.

To first order the coefficients' error is bread T' 1, and the effects' is S times that, plus K 1. T holds the profile
scores of each independent unit, a row or a cluster, and K its scores in the effects over their information d. So the
effects' own part has the covariance K K', and its covariance with the coefficients is K T bread. By the model itself
those are 1 / d and 0.
"""

import numpy as np
from scipy import sparse

from propreg.inference.estimates import LevelErrors, Maximum
from propreg.inference.ml.absorbed.surface import Levels
from propreg.inference.ml.covariance import dispersion
from propreg.inference.ml.leverage import enlargement
from propreg.inference.ml.sandwich import cluster_codes, cluster_correction, row_factors, row_scores
from propreg.inference.options import CLUSTERED, MODEL_BASED
from propreg.model.model import Model


def _record(levels: Levels, cross: np.ndarray, root: sparse.sparray) -> LevelErrors:
    entries = sparse.coo_array(root)
    places = np.array(entries.coords, dtype=np.int64)
    return LevelErrors(levels.information > 0, levels.slopes, cross, entries.data, places)


def level_errors(model: Model, maximum: Maximum, levels: Levels, sampling: bool) -> tuple[LevelErrors, np.ndarray]:
    """The errors, and which levels have none because the jackknife cannot do without their one cluster."""
    lone = np.zeros(len(levels.information), dtype=bool)
    if maximum.cov_type in MODEL_BASED:
        root = sparse.diags_array(np.sqrt(levels.variances * dispersion(model, maximum.theta)))
        return _record(levels, np.zeros_like(levels.cross), root), lone
    assert maximum.bread is not None and model.factor is not None
    index = model.factor.levels(model.frame.designs["mu"])
    shares = model.likelihood.each_row(maximum.theta, "score")[0] * levels.variances[index]
    if maximum.cov_type not in CLUSTERED:
        factors = row_factors(model, maximum.theta, maximum.cov_type, sampling, maximum.penalty)
        own = sparse.csc_array((shares * factors[0], index, np.arange(model.nobs + 1)), shape=(len(lone), model.nobs))
        with_scores = sum(
            own[:, rows] @ scores for rows, scores in row_scores(model, maximum.theta, levels.slopes, factors)
        )
        root = sparse.diags_array(np.sqrt((own * own).sum(axis=1)))
        return _record(levels, with_scores @ maximum.bread, root), lone

    ways, jackknife, roots = cluster_codes(model), maximum.cov_type == "cluster", []
    for clusters in ways:
        correction = cluster_correction(model, int(clusters.max()) + 1, jackknife)
        members = sparse.csc_array((model.row_weights, clusters, np.arange(model.nobs + 1)))
        root = sparse.csr_array((shares * model.row_weights * np.sqrt(correction), (index, clusters)))
        if jackknife:
            # Without a cluster, a level is left with the rest of its weight.
            cells = sparse.csr_array(
                (model.row_weights / np.bincount(index, model.row_weights)[index], (index, clusters))
            )
            root.data *= enlargement(cells.data)
            lone |= np.diff(cells.indptr) == 1
        roots.append(root)
    cross = np.zeros_like(levels.cross)
    # With two clusterings their variances are added, which errs on the safe side.
    if len(ways) == 1:
        sums = sum(members[:, rows] @ scores for rows, scores in row_scores(model, maximum.theta, levels.slopes))
        cross = root @ sums @ maximum.bread * np.sqrt(correction)
    return _record(levels, cross, sparse.hstack(roots)), lone
