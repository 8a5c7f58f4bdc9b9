"""Whether chains have converged, by the diagnostics of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).

They equal ArviZ's, whose import would take a third of the time to a new process's first fit.
"""

import functools

import numpy as np
from scipy import special

from propreg.errors import listed

MOST_RHAT = 1.01
LEAST_ESS_A_CHAIN = 100
# Half a chain with fewer draws than this has no diagnostics.
_FEWEST_DRAWS = 4


def measure(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rank-normalised split R-hat and bulk ESS of draws shaped (chain, draw, parameter)."""
    half = draws.shape[1] // 2
    if half < _FEWEST_DRAWS:
        return np.full(draws.shape[2], np.nan), np.full(draws.shape[2], np.nan)
    split = np.concatenate([draws[:, :half], draws[:, -half:]]).transpose(2, 0, 1)
    flat = split.reshape(len(split), -1)
    folded = np.abs(flat - np.median(flat, axis=1, keepdims=True))
    bulk, tails = (np.array([_normal_scores(row) for row in each]).reshape(split.shape) for each in (flat, folded))
    with np.errstate(all="ignore"):
        rhat = np.maximum(*(np.sqrt(pooled / within) for within, pooled in map(_variances, (bulk, tails))))
        return rhat, np.concatenate([_effective_sizes(bulk[first : first + 64]) for first in range(0, len(bulk), 64)])


def _variances(chains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of draws shaped (parameter, chain, draw): the variance within chains, and with that between them added."""
    within = chains.var(axis=2, ddof=1).mean(axis=1)
    return within, within * (1 - 1 / chains.shape[2]) + chains.mean(axis=2).var(axis=1, ddof=1)


def _effective_sizes(chains: np.ndarray) -> np.ndarray:
    """The draws over 1 + 2 sum(rho), where the autocorrelations are summed by Geyer's initial monotone sequence."""
    length, size, (within, pooled) = chains.shape[2], chains[0].size, _variances(chains)
    spectrum = np.fft.rfft(chains - chains.mean(axis=2, keepdims=True), 2 * length)
    autocovariances = np.fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1))[:, :length] / length
    rho = 1 - (within[:, None] - autocovariances) / pooled[:, None]
    rho[:, 0], n_pairs = 1.0, (length - 1) // 2
    pairs = rho[:, 0 : 2 * n_pairs : 2] + rho[:, 1 : 2 * n_pairs : 2]
    # The sum stops before the first pair that is not positive, or the last. That pair gives its even lag alone.
    going_on = np.logical_and.accumulate(pairs[:, :-1] > 0, axis=1)
    each, stop = np.arange(len(rho)), going_on.sum(axis=1)
    even = np.where(pairs[each, stop] >= 0, rho[each, 2 * stop], np.maximum(rho[each, 2 * stop], 0))
    time = 2 * np.minimum.accumulate(pairs[:, :-1], axis=1).sum(axis=1, where=going_on) - 1 + even
    return np.where(np.ptp(chains, axis=(1, 2)) > 0, size / np.maximum(time, 1 / np.log10(size)), size)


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
