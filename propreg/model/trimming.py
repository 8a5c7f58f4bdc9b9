"""Least trimmed squares: a linear fit that a large minority of bad rows cannot move, wherever they lie."""

import numpy as np

#: The share of the rows that the fit must explain. The rest may be anything.
COVERAGE = 0.7
# With 15% bad rows and 15 coefficients, one of this many subsets is clean in all but 1 search in 10,000.
_SUBSETS = 100
# Subsets of a wide design are seldom clean, and dear. Past this many columns there are fewer of them.
_WIDE = 20
# The subsets are ranked on this many rows, which is enough to tell a clean one from the rest.
_RANKING_ROWS = 300
_REFITS = 3
# Leaves a coefficient where it was if a subset says nothing of it, as when it has no row of some level.
_RIDGE = 1e-6


def least_trimmed_squares(columns: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The coefficients, on columns with a mean square of about 1, of a target that is the residual of another fit.

    The search is that of Rousseeuw and Van Driessen (2006): fit many smallest subsets of the rows exactly, and improve
    the best by refitting to the rows nearest it.
    """
    rows, width = columns.shape
    rng, running = np.random.default_rng(0), weights.cumsum()

    def drawn(*shape: int) -> np.ndarray:
        return running.searchsorted(running[-1] * rng.random(shape))

    subsets = drawn(max(1, int(_SUBSETS * min(1, _WIDE / width) ** 3)), width)
    # The shortest b with X b = y is X' (X X')^-1 y. The other fit itself, b = 0, is a candidate too.
    parts = columns[subsets]
    duals = np.linalg.solve(parts @ parts.mT + _ridge(parts), target[subsets][..., None])
    candidates = np.vstack([np.zeros(width), (parts.mT @ duals)[..., 0]])

    judges = drawn(_RANKING_ROWS)
    squares = (target[judges] - candidates @ columns[judges].T) ** 2
    kept = int(_coverage(rows, width) * (_RANKING_ROWS - 1))
    best = candidates[np.partition(squares, kept, axis=1)[:, :kept].sum(axis=1).argmin()]

    for _ in range(_REFITS):
        best = _fit_nearest(columns, target, weights, np.abs(target - columns @ best))
    return best


def _fit_nearest(columns: np.ndarray, target: np.ndarray, weights: np.ndarray, distances: np.ndarray) -> np.ndarray:
    order = distances.argsort()
    running = weights[order].cumsum()
    nearest = order[: running.searchsorted(_coverage(*columns.shape) * running[-1]) + 1]
    weighted = columns[nearest].T * (weights[nearest] / weights.mean())
    return np.linalg.solve(weighted @ columns[nearest] + _RIDGE * np.eye(columns.shape[1]), weighted @ target[nearest])


def _coverage(rows: int, width: int) -> float:
    """COVERAGE of the rows beyond the `width` that any fit can pass through."""
    return COVERAGE + (1 - COVERAGE) * min(width / rows, 1.0)


def _ridge(parts: np.ndarray) -> np.ndarray:
    """A diagonal that follows each row's size, so that a remote row drawn twice leaves no singular system."""
    return _RIDGE * (1 + (parts * parts).sum(axis=-1, keepdims=True)) * np.eye(parts.shape[-1])
