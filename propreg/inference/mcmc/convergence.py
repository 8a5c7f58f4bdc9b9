"""Whether chains have converged, by ArviZ's diagnostics."""

import functools

import numpy as np
from scipy import special

from propreg.errors import listed
from propreg.importing import first_use

MOST_RHAT = 1.01
LEAST_ESS_A_CHAIN = 100


def measure(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rank-normalised split R-hat and bulk ESS of draws shaped (chain, draw, parameter).

    ArviZ would rank each parameter three times, which costs a small fit a third of its time. It gets the ranks here.
    """
    with first_use:
        from arviz_stats.base import array_stats

    half = draws.shape[1] // 2
    split = np.concatenate([draws[:, :half], draws[:, -half:]]).transpose(2, 0, 1)
    flat = split.reshape(len(split), -1)
    folded = np.abs(flat - np.median(flat, axis=1, keepdims=True))
    bulk, tails = (np.array([_normal_scores(row) for row in each]).reshape(split.shape) for each in (flat, folded))
    with np.errstate(all="ignore"):
        rhat = np.maximum(*(array_stats.rhat(each, method="identity") for each in (bulk, tails)))
        return rhat, array_stats.ess(bulk, method="identity")


def _normal_scores(values: np.ndarray) -> np.ndarray:
    """The normal quantile of each value's rank. Tied values share their mean rank."""
    order, scores = values.argsort(), np.empty(len(values))
    ordered = values[order]
    edges = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
    scores[order] = _half_ranks(len(values))[edges[:-1] + edges[1:] - 1].repeat(edges[1:] - edges[:-1])
    return scores


@functools.lru_cache(maxsize=2)
def _half_ranks(size: int) -> np.ndarray:
    return special.ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))


def find_problems(names: tuple[str, ...], rhat: np.ndarray, ess: np.ndarray, diverging: np.ndarray) -> tuple[str, ...]:
    """A phrase for each test that fails."""
    problems, least = [], LEAST_ESS_A_CHAIN * len(diverging)
    if (failing := ~(rhat < MOST_RHAT)).any():
        which = listed(np.array(names)[failing])
        problems.append(f"R-hat is {rhat.max():.3f}, not under {MOST_RHAT}, for {which}")
    if (failing := ~(ess >= least)).any():
        which = listed(np.array(names)[failing])
        problems.append(f"the effective sample size is {ess.min():.0f}, under {least}, for {which}")
    if diverging.any():
        problems.append(f"{diverging.sum():,} of the {diverging.size:,} draws had a divergence")
    return tuple(problems)
