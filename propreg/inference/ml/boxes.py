"""The limits within which a model's fixed coefficients are searched."""

from dataclasses import replace

import numpy as np

from propreg.inference.optimise import Box
from propreg.model.model import Model
from propreg.model.predictors import EDGE


def guarded_box(model: Model) -> Box:
    """Limits on theta: a constant's span and guard, and the span of a regressed parameter's average."""
    size = model.layout.fixed.stop
    low, high = np.full(size, -np.inf), np.full(size, np.inf)
    for predictor in model.predictors[1:]:
        default, first = model.defaults[predictor.name], predictor.span.start
        if predictor.constant:
            low[first], high[first] = predictor.linked(default.span, default.guard)
        elif predictor.design.r_names[:1] == ("(Intercept)",):
            ends = np.clip(predictor.linked(default.span), -1e6, 1e6)
            low[first], high[first] = (model.levelled(predictor, eta)[0] for eta in ends)
    widths = [predictor.width for predictor in model.predictors]
    # Only a robust family has a ridge, along which its tails trade against its other parameters.
    steep = np.repeat([each.parameter.reduced is None or not model.family.robust for each in model.predictors], widths)
    return Box(np.repeat(model.units, widths), low, high, steep)


def reduced_box(model: Model, box: Box) -> Box | None:
    """The box that pins the family to the plain one inside it, if it has one and the formulas can reach it."""
    optional = [each for each in model.predictors if each.parameter.reduced is not None]
    if not optional or any(not each.constant and np.linalg.norm(each.basis.level) < 1 - 1e-6 for each in optional):
        return None
    low, high = np.full(len(box.units), -np.inf), np.full(len(box.units), np.inf)
    for predictor in optional:
        eta = min(max(predictor.link(predictor.parameter.reduced), -EDGE), EDGE)
        low[predictor.span] = high[predictor.span] = model.levelled(predictor, eta)
    return replace(box, low=low, high=high)
