"""Whether chains have converged, by ArviZ's diagnostics."""

import numpy as np

from propreg.errors import listed

MOST_RHAT = 1.01
LEAST_ESS_A_CHAIN = 100


def measure(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """R-hat and bulk ESS of draws shaped (chain, draw, parameter). One chain is compared with its own halves."""
    from arviz_stats.base import array_stats

    halves = draws if len(draws) > 1 else draws[0, : draws.shape[1] // 2 * 2].reshape(2, -1, draws.shape[2])
    with np.errstate(all="ignore"):
        rhat = array_stats.rhat(halves, chain_axis=0, draw_axis=1)
        return rhat, array_stats.ess(draws, chain_axis=0, draw_axis=1)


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
