"""Arrays shaped (response, row), for responses that need not have the same number of rows.

A response with fewer rows than the others repeats its last one with a weight of 0. So the padding changes no weighted
sum, no least or greatest value, and no test of whether any row has some property.
"""

import numpy as np


def padded_rows(kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the rows that each response keeps, padded; and how many those are without the padding."""
    if kept.all():
        return np.tile(np.arange(kept.shape[1]), (len(kept), 1)), np.full(len(kept), kept.shape[1])
    lengths = np.count_nonzero(kept, axis=1)
    places = np.minimum(np.arange(lengths.max()), lengths[:, None] - 1)
    return kept.nonzero()[1][(lengths.cumsum() - lengths)[:, None] + places], lengths


def whole(values: np.ndarray) -> np.ndarray:
    """The values of all the rows, with an axis for the responses that share them."""
    return values[None]


def average(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Over each response's rows."""
    return np.vecdot(values, weights) / weights.sum(axis=-1)
