"""The classical tests of one chain, in the conventions of R's coda."""

import math

import numpy as np
from scipy import linalg, special

#: Raftery and Lewis's aim: this quantile, to within this much probability, this surely.
QUANTILE, ACCURACY, CONFIDENCE = 0.025, 0.005, 0.95
_Z = float(special.ndtri((1 + CONFIDENCE) / 2))
#: The independent draws that reach that aim.
INDEPENDENT = math.ceil(QUANTILE * (1 - QUANTILE) * (_Z / ACCURACY) ** 2)


def long_run_variance(chain: np.ndarray) -> float:
    """The spectral density at zero, from the Yule-Walker autoregression whose order has the least AIC."""
    n, centred = len(chain), chain - chain.mean()
    if n < 3 or np.ptp(chain) == 0:
        return math.nan
    lags = np.arange(min(n - 2, int(10 * math.log10(n))) + 1)
    covariances = np.array([centred[lag:] @ centred[: n - lag] for lag in lags]) / n
    # The squared pivots are the variances of the innovations at each order.
    variances = np.diag(np.linalg.cholesky(linalg.toeplitz(covariances))) ** 2
    order = int(np.argmin(n * np.log(variances) + 2 * lags))
    total = linalg.solve_toeplitz(covariances[:order], covariances[1 : order + 1]).sum() if order else 0.0
    return float(variances[order] * n / (n - order - 1) / (1 - total) ** 2)


def geweke(chain: np.ndarray) -> float:
    """The z score of the difference between the means of the first tenth and the last half."""
    span = len(chain) - 1
    early, late = chain[: math.ceil(1 + 0.1 * span)], chain[span // 2 :]
    return float((early.mean() - late.mean()) / math.sqrt(sum(long_run_variance(x) / len(x) for x in (early, late))))


def heidelberger_welch(chain: np.ndarray) -> tuple[float, float, float]:
    """The p-value of stationarity, the draws to discard for it, and the 95% half-width of the rest's mean.

    Tenths of the chain are discarded until the p-value passes 0.05. If it never does, the last two are NaN.
    """
    n = len(chain)
    variance = long_run_variance(chain[math.ceil(n / 2) - 1 :])
    for tenths in range(5):
        kept = chain[(start := -(-tenths * n // 10)) :]
        bridge = np.cumsum(kept - kept.mean())
        if (p := _cramer_von_mises_sf(bridge @ bridge / len(kept) ** 2 / variance)) > 0.05:
            return p, start, 1.96 * math.sqrt(long_run_variance(kept) / len(kept))
    return p, math.nan, math.nan


def _cramer_von_mises_sf(statistic: float) -> float:
    """Anderson and Darling's series for the limiting law. Beyond 6 the tail is below 1e-13."""
    k, statistic = np.arange(12), np.clip(statistic, 1e-3, 6)
    u = (4 * k + 1) ** 2 / (16 * statistic)
    terms = special.poch(k + 1, -0.5) * np.sqrt(4 * k + 1) * np.exp(-u) * special.kv(0.25, u)
    return float(np.clip(1 - terms.sum() / math.sqrt(math.pi**3 * statistic), 0, 1))


def raftery_lewis(chain: np.ndarray) -> tuple[float, float, float]:
    """The burn-in and the total length that the aim needs, and that total over `INDEPENDENT`.

    All are NaN for a chain that is shorter than `INDEPENDENT`, or that hardly ever crosses the quantile.
    """
    below = (chain <= np.quantile(chain, QUANTILE)).astype(int)
    # Thin until a Markov chain of the first order describes the crossings as well as one of the second, by BIC.
    for thin in range(1, len(chain) // 3 if len(chain) >= INDEPENDENT else 0):
        states = below[::thin]
        triples = np.bincount(4 * states[:-2] + 2 * states[1:-1] + states[2:], minlength=8).reshape(2, 2, 2)
        expected = triples.sum(2, keepdims=True) * triples.sum(0) / np.maximum(triples.sum((0, 2)), 1)[:, None]
        if special.rel_entr(triples, expected).sum() >= math.log(len(states) - 2):
            continue
        pairs = np.bincount(2 * states[:-1] + states[1:], minlength=4).reshape(2, 2)
        if not (pairs[0, 1] and pairs[1, 0]):
            break
        enter, leave = pairs[0, 1] / pairs[0].sum(), pairs[1, 0] / pairs[1].sum()
        memory = np.clip(abs(1 - enter - leave), 1e-300, 1 - 1e-12)
        burn = thin * math.ceil(math.log(0.001 * (enter + leave) / max(enter, leave)) / math.log(memory))
        keep = thin * math.ceil((2 - enter - leave) * enter * leave / (enter + leave) ** 3 * (_Z / ACCURACY) ** 2)
        return burn, burn + keep, (burn + keep) / INDEPENDENT
    return math.nan, math.nan, math.nan
