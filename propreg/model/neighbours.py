"""Further starts around an optimum, for a family whose likelihood may ripple there."""

import numpy as np

from propreg.model.model import Model
from propreg.model.starts import less_offset


def neighbours(model: Model, optima: np.ndarray) -> np.ndarray:
    """From each fit's fixed coefficients, a set of starts as in `model.starts`. It is empty if no fit has any.

    A model with latent effects gets none, since each of its searches is dear.
    """
    ripples = model.family.ripples
    if ripples is None or model.groupings or model.factor:
        return np.zeros((len(optima), 0, optima.shape[1]))
    typical = {
        each.name: each.link.inverse(optima[:, each.span] @ each.basis.level - less_offset(each, 0.0, model.weights))
        for each in model.predictors
    }
    with np.errstate(all="ignore"):
        rippled = ripples.present(typical)
    moved, steps = model.predictors[model.family.names.index(ripples.parameter)], ripples.steps * bool(rippled.any())
    starts = np.where(rippled[:, None], optima, np.nan)[:, None].repeat(len(steps), axis=1)
    starts[..., moved.span] += np.outer(steps, moved.basis.level)
    return starts
