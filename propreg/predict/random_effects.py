"""The estimates of each level of each grouping."""

import numpy as np
import pandas as pd
from scipy import special

from propreg.inference.estimated import Estimated
from propreg.inference.theta import thinned
from propreg.model.terms import Grouping

# The chance that normal effects of known covariance put any of a grouping's levels beyond the flag's limit.
_FALSE_FLAG = 0.05


def random_effects(fit: Estimated) -> dict[str, pd.DataFrame]:
    """See `Fit.random_effects`."""
    tables: dict[str, list[pd.DataFrame]] = {}
    summaries = np.pad(fit.theta.effect_intervals(0.025), [(0, 0), (fit.model.layout.latent.start, 0)])
    for grouping in fit.model.groupings:
        own, levels = grouping.by_level(summaries), pd.Index(grouping.term.levels, name=grouping.term.name)
        flags = _outlying(grouping, fit.theta.points)
        for k, column in enumerate(grouping.columns):
            estimate, sd, lower, upper = own[:, :, k]
            table = {"term": column, "estimate": estimate, "sd": sd, "lower": lower, "upper": upper, "flag": flags}
            tables.setdefault(grouping.term.name, []).append(pd.DataFrame(table, levels))
    return {name: pd.concat(parts) for name, parts in tables.items()}


def _outlying(grouping: Grouping, draws: np.ndarray) -> np.ndarray:
    """The levels that more likely than not lie further out than the farthest of so many normal ones should."""
    levels = len(grouping.term.levels)
    distances = grouping.squared_distances(thinned(draws, levels, grouping.rank))
    return np.median(distances, axis=0) > special.chdtri(grouping.rank, _FALSE_FLAG / levels)
