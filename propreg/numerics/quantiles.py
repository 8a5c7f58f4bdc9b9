"""Quantiles of weighted rows."""

import numpy as np


def weighted_medians(values: np.ndarray, weights: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """In each group, the least value at or below which half of the weight lies; or 0 if it has no rows."""
    order = np.lexsort((values, groups))
    totals = np.bincount(groups, weights, n_groups)
    halfway = weights[order].cumsum().searchsorted(totals.cumsum() - totals / 2)
    return np.where(totals > 0, values[order[np.minimum(halfway, len(order) - 1)]], 0.0)
