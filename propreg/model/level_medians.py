"""A start for the mean's effects that follows the data.

A robust family gives a row far from the fit no pull. So from effects of 0, a level far from the others would never be
reached, and its rows would all be set aside instead.
"""

import numpy as np

from propreg.model.model import Model
from propreg.numerics.quantiles import weighted_medians


def level_medians(model: Model, theta: np.ndarray) -> np.ndarray:
    """Theta with each group intercept of the mean at its level's median residual, from coarse groupings to fine.

    A large factor's effects are moved likewise.
    """
    mean, theta = model.predictors[0], theta.copy()
    y, continuous = model.family.support.working(model.response)
    residuals = model.link(y[continuous]) - mean.eta(theta[None], latent=False)[0, continuous]
    for grouping in sorted(mean.groupings, key=lambda each: each.span.start):
        if grouping.term.r_columns[0] == "(Intercept)":
            levels = grouping.term.index[continuous]
            medians = weighted_medians(residuals, model.row_weights[continuous], levels, len(grouping.term.levels))
            theta[grouping.span][:: grouping.rank] = medians
            residuals -= medians[levels]
    if (factor := mean.factor) is not None:
        levels = factor.levels(mean.design)[continuous]
        theta[factor.span] += weighted_medians(residuals, model.row_weights[continuous], levels, factor.width)
    return theta
