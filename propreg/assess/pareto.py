"""Pareto-smoothed importance sampling (Vehtari and others 2024), for many rows at once.

ArviZ and R's loo give the same numbers, but take each row alone, which costs several times a whole fit.
"""

import math

import numpy as np

# Zhang and Stephens's (2009) grid has this many points more than the root of the tail's length, and their prior this
# many quartiles for its scale.
_GRID, _QUARTILES = 30, 3
# As in Vehtari and others, the estimate of k is drawn to 0.5 with the weight of this many draws.
_PRIOR_K, _PRIOR_DRAWS = 0.5, 10
_SHORTEST_TAIL = 5


def tail_length(draws: int, efficiency: float) -> int:
    """How many of the largest weights make the tail, given the effective share of the draws."""
    return max(min(draws // 5, int(3 * math.sqrt(draws / efficiency))), _SHORTEST_TAIL)


def pareto_k(weights: np.ndarray, length: int) -> np.ndarray:
    """The shape of the tail of each row of weights; NaN if it has none that can be fitted."""
    largest = np.sort(np.partition(weights, -length - 1, axis=1)[:, -length - 1 :], axis=1)
    return _fitted(largest[:, 1:] - largest[:, :1])[0]


def smooth(weights: np.ndarray, length: int) -> np.ndarray:
    """Put the quantiles of a fitted Pareto law in place of each row's largest weights, and give its `pareto_k`."""
    rows = np.arange(len(weights))[:, None]
    places = np.argpartition(weights, -length - 1, axis=1)[:, -length - 1 :]
    places = places[rows, weights[rows, places].argsort(axis=1)]
    cutoff, tail = np.split(weights[rows, places], [1], axis=1)
    k, scale = (each[:, None] for each in _fitted(tail - cutoff))
    quantiles = cutoff + scale * np.expm1(-k * np.log1p(-(np.arange(length) + 0.5) / length)) / k
    usable = (scale > 0) & np.isfinite(k)
    weights[rows, places[:, 1:]] = np.where(usable, np.minimum(quantiles, tail[:, -1:]), tail)
    return k[:, 0]


def _fitted(excesses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shape k and the scale of a generalised Pareto law for each row of sorted excesses x.

    Given b = -k / scale, the likelihood is highest at k = mean(log(1 - b x)), where its log is n (log(-b / k) - k - 1).
    The estimate of b is its mean over a grid, weighted by that likelihood.
    """
    n = excesses.shape[1]
    count = _GRID + math.isqrt(n)
    offsets = 1 - np.sqrt(count / (np.arange(count)[:, None] + 0.5))
    grid = 1 / excesses[:, -1] + offsets / (_QUARTILES * excesses[:, int(n / 4 + 0.5) - 1])

    def shape(b: np.ndarray) -> np.ndarray:
        return np.log1p(-b[:, None] * excesses).mean(axis=1)

    shapes = np.array([shape(b) for b in grid])
    profile = n * (np.log(-grid / shapes) - shapes - 1)
    likelihood = np.exp(profile - profile.max(axis=0))
    b = (grid * likelihood).sum(axis=0) / likelihood.sum(axis=0)
    k = shape(b)
    return (n * k + _PRIOR_DRAWS * _PRIOR_K) / (n + _PRIOR_DRAWS), -k / b
