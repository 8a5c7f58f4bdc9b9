"""Where a search starts: at the `level_medians`, with the sds and the dispersion that those suggest."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from propreg.inference.ml.laplace import stacks
from propreg.inference.ml.laplace.approximation import Expansion
from propreg.inference.ml.laplace.effects import Effects, Loadings
from propreg.model.level_medians import level_medians

# In units: the sd from which an effect starts if the medians do not tell it, and the least from which any does.
_UNKNOWN_SD, _LEAST_SD = 0.3, 0.05
# The spread of residuals is their quantile at this level, over the normal's. At the median of few rows half are 0.
_LEVEL, _NORMAL_QUANTILE = 0.75, 1.15
# Where the medians leave under this share of the rows spare, the second share of the spread is put within levels.
_LEAST_SPARE, _WITHIN = 0.3, 0.5


class Start(NamedTuple):
    x: np.ndarray
    expansion: Expansion


def start_from(effects: Effects, coefficients: np.ndarray) -> Start:
    """Complete fixed coefficients that were found without the group effects."""
    model, mean = effects.model, effects.model.predictors[0]
    y, interior = model.family.support.working(model.response)
    medians = level_medians(model, np.pad(coefficients, (0, model.size - len(coefficients))))
    residuals, left = (
        model.link(y[interior]) - mean.eta(medians[None], latent=each)[0, interior] for each in (False, True)
    )
    x, total, n_medians = np.zeros(len(effects.units)), _spread(residuals) or model.units[0], 0
    x[: effects.n_fixed], x[effects.diagonal] = coefficients, _UNKNOWN_SD * effects.units[effects.diagonal]
    for grouping in mean.groupings:
        if (intercepts := grouping.by_level(medians[None])[0, :, 0]).any():
            x[grouping.hyper.start], n_medians = (
                max(_spread(intercepts), _LEAST_SD * total),
                max(n_medians, len(intercepts)),
            )
    spare = 1 - n_medians / len(residuals)
    within = min(_spread(left) / np.sqrt(spare), total) if spare > _LEAST_SPARE and _spread(left) else _WITHIN * total
    x[: effects.n_fixed] += _narrowing(effects, within / total)

    # The rows stand in as normal observations of the medians' sum, and of 0 for any other predictor.
    weights = np.zeros((len(effects.slots), len(effects.slots), model.nobs))
    scores = np.zeros((len(effects.slots), model.nobs))
    for place, slot in enumerate(effects.slots):
        weights[place, place] = model.row_weights / (1.0 if slot else within**2)
        if slot == 0:
            scores[place, interior] = weights[place, place, interior] * (residuals - left)
    priors = [stacks.identity(factor.rank).repeat(factor.n_levels, axis=2) for factor in effects.factors]
    zeros = np.zeros(effects.size)
    return Start(x, Expansion(Loadings(effects, x), zeros, scores, weights, zeros, priors))


def _spread(values: np.ndarray) -> float:
    rank = int(_LEVEL * len(values))
    return float(np.partition(np.abs(values), rank)[rank] / _NORMAL_QUANTILE)


def _narrowing(effects: Effects, ratio: float) -> np.ndarray:
    """What the family's start gains when the residuals shrink by this ratio, other than in its tails."""
    model, gain = effects.model, np.zeros(effects.n_fixed)
    pilot = model.pilot
    narrow = replace(pilot, scale=ratio * pilot.scale, rms=ratio * pilot.rms)
    before, after = (model.family.starts(each)[0] for each in (pilot, narrow))
    for each in model.predictors[1:]:
        if each.parameter.reduced is None:
            gain[each.span] = each.basis.level * (each.link(after[each.name]) - each.link(before[each.name]))
    return gain
