"""Least trimmed squares: a linear fit that a large minority of bad rows cannot move, wherever they lie."""

import functools

import numpy as np

from propreg.model.pilot_kernels import calls, fits
from propreg.numerics.lanes import WIDTH

#: The share of the rows that the fit must explain. The rest may be anything.
COVERAGE = 0.7
# With 15% bad rows and 15 coefficients, one of this many subsets is clean in all but 1 search in 10,000.
_SUBSETS = 100
# Subsets of a wide design are seldom clean, and dear. Past this many columns there are fewer of them.
_WIDE = 20
# The subsets are ranked on this many rows, which is enough to tell a clean one from the rest.
_RANKING_ROWS = 300


def least_trimmed_squares(columns: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The coefficients, on columns with a mean square of about 1, of a target that is the residual of another fit.

    The search is that of Rousseeuw and Van Driessen (2006): fit many smallest subsets of the rows exactly, and improve
    the best by refitting to the rows nearest it. The arrays may have a first axis for several responses.
    """
    *stack, _, width = columns.shape
    (subsets, judges), lengths = _uniforms(width), np.count_nonzero(weights, axis=-1)
    # Any fit can pass through `width` rows.
    coverages, coefficients = COVERAGE + (1 - COVERAGE) * np.minimum(width / lengths, 1.0), np.empty((*stack, width))
    kept = np.floor(coverages * (_RANKING_ROWS - 1))
    arrays = {"columns": columns.mT, "target": target, "weights": weights, "coefficients": coefficients}
    arrays |= {"subsets": subsets, "judges": judges, "votes": 1.0 * (np.arange(len(judges)) < _RANKING_ROWS)}
    arrays |= {"coverages": coverages, "kept": kept, "levels": (kept - 0.5) / _RANKING_ROWS}
    arrays |= {"units": weights.sum(axis=-1) / lengths}
    calls.run(fits.trim, fits.TRIMMING, arrays, {"n_subsets": len(subsets), "n_judges": len(judges)})
    return coefficients


@functools.lru_cache(16)
def _uniforms(width: int) -> tuple[np.ndarray, np.ndarray]:
    """The random numbers that draw the subsets, and the judges who rank them, padded to whole lanes."""
    rng = np.random.default_rng(0)
    subsets = rng.random((max(1, int(_SUBSETS * min(1, _WIDE / width) ** 3)), width))
    return subsets, rng.random(_RANKING_ROWS + -_RANKING_ROWS % WIDTH)
