"""Where a search starts: with each level's effect at the median of its rows' residuals.

A robust family has no gradient at a row far from the fit, so a level that started from 0 might never be found.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from propreg.inference.ml.laplace import stacks
from propreg.inference.ml.laplace.approximation import Expansion
from propreg.inference.ml.laplace.effects import Effects, Factor, Loadings

# In units: the sd from which an effect starts if the medians do not tell it, and the least from which any does.
_UNKNOWN_SD, _LEAST_SD = 0.3, 0.05
# The spread of residuals is their quantile at this level, over the normal's. At the median of few rows half are 0.
_LEVEL, _NORMAL_QUANTILE = 0.75, 1.15
# Where the medians leave no residuals to measure, this share of the spread is taken to lie within levels.
_WITHIN = 0.5


class Start(NamedTuple):
    x: np.ndarray
    expansion: Expansion


def start_from(effects: Effects, coefficients: np.ndarray) -> Start:
    """Complete fixed coefficients that were found without the group effects."""
    model, mean = effects.model, effects.model.predictors[0]
    y, interior = model.family.support.working(model.response)
    residuals = model.link(y[interior]) - mean.eta(coefficients[None], latent=False)[0, interior]
    x, left, n_medians = np.zeros(len(effects.units)), residuals, 0
    x[: effects.n_fixed], x[effects.diagonal] = coefficients, _UNKNOWN_SD * effects.units[effects.diagonal]
    total = _spread(residuals) or model.units[0]
    # Coarse groupings first, or the finer ones would take all.
    for factor in sorted(effects.factors, key=lambda each: each.n_levels):
        own = [k for k in range(factor.columns.start, factor.columns.stop) if _is_mean_intercept(effects, k)]
        if own:
            medians = _medians(factor, factor.index[interior], left, total)
            left, n_medians = left - medians.take(factor.index[interior]), max(n_medians, factor.n_levels)
            entry = effects.diagonal[effects.entries[0][effects.diagonal - effects.n_fixed] == own[0]]
            x[entry] = max(_spread(medians), _LEAST_SD * total)
    spare = 1 - n_medians / len(residuals)
    within = min(_spread(left) / np.sqrt(spare), total) if spare > 0.3 and _spread(left) else _WITHIN * total
    x[: effects.n_fixed] += _narrowing(effects, within / total)

    # The rows stand in as normal observations of the medians' sum, and of 0 for any other predictor.
    weights = np.zeros((len(effects.slots), len(effects.slots), model.nobs))
    scores = np.zeros((len(effects.slots), model.nobs))
    for place, slot in enumerate(effects.slots):
        weights[place, place] = model.copies / (1.0 if slot else within**2)
        if slot == 0:
            scores[place, interior] = weights[place, place, interior] * (residuals - left)
    priors = [stacks.identity(factor.rank).repeat(factor.n_levels, axis=2) for factor in effects.factors]
    zeros = np.zeros(effects.size)
    return Start(x, Expansion(Loadings(effects, x), zeros, scores, weights, zeros, priors))


def _is_mean_intercept(effects: Effects, column: int) -> bool:
    values = effects.values[column]
    return effects.slots[effects.owner[column]] == 0 and values.min() == values.max()


def _spread(values: np.ndarray) -> float:
    rank = int(_LEVEL * len(values))
    return float(np.partition(np.abs(values), rank)[rank] / _NORMAL_QUANTILE)


def _medians(factor: Factor, index: np.ndarray, values: np.ndarray, spread: float) -> np.ndarray:
    """By level, and 0 for a level with no values. One plain sort does it, of each level's number plus a fraction."""
    counts = np.bincount(index, minlength=factor.n_levels)
    keys, ends = np.sort(index + np.arctan(values / spread) / 4), counts.cumsum()
    middle = keys.take(ends - counts // 2 - 1, mode="clip") + keys.take(ends - (counts + 1) // 2, mode="clip")
    return np.where(counts, spread * np.tan(4 * (middle / 2 - np.arange(factor.n_levels))), 0.0)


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
