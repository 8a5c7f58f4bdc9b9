"""P-values and intervals that allow for a whole family of contrasts, as emmeans adjusts them."""

import functools
import math

import numpy as np
from scipy import optimize, special

from propreg.inference.uncertain import t_quantile, two_sided_pvalue

ADJUSTMENTS = ("tukey", "holm", "fdr")
# Nodes of the trapezoid rule, which gives some ten digits for such smooth integrands. The first are offsets from
# half the range, about which the largest of the normals lies; the second are normal scores of the estimated sd.
_LARGEST, _SCORES = np.arange(-9, 9.01, 0.2), np.arange(-8, 8.01, 0.1)


def tukey_pvalue(statistics: np.ndarray, means: int, df: float) -> np.ndarray:
    """The chance that some pair among this many equal means has a larger t statistic.

    For the range R of k standard normals, P(R > r) = k ∫ phi(z) [Phi(z)^(k-1) - (Phi(z) - Phi(z - r))^(k-1)] dz, at
    r = sqrt(2) |t| s, and it is averaged over s^2 ~ chi^2(df) / df. scipy's `studentized_range` takes a hundred times
    as long, and loses the digits of a small p-value.
    """
    sds, weights = np.ones(1), np.ones(1)
    if math.isfinite(df):
        sds, weights = np.sqrt(special.chdtri(df, special.ndtr(_SCORES)) / df), np.exp(-(_SCORES**2) / 2)
    result = np.zeros(np.shape(statistics))
    for sd, weight in zip(sds, weights / weights.sum(), strict=True):
        # Past a range of 60 the chance is below the least double.
        width = np.minimum(math.sqrt(2) * np.abs(statistics) * sd, 60)[..., None]
        below = special.ndtr(z := width / 2 + _LARGEST)
        with np.errstate(divide="ignore"):
            outside = -np.expm1((means - 1) * np.log1p(-np.minimum(special.ndtr(z - width) / below, 1)))
        heights = means * np.exp(-z * z / 2) / math.sqrt(2 * math.pi) * below ** (means - 1) * outside
        result += weight * np.trapezoid(heights, _LARGEST)
    return np.minimum(result, 1)


@functools.lru_cache(maxsize=64)
def adjusted_level(adjust: str, level: float, means: int, contrasts: int, df: float) -> float:
    """The level of each interval, so that all hold together with probability `level`: Tukey's, or else Bonferroni's."""
    bonferroni = 1 - (1 - level) / contrasts
    if adjust != "tukey" or means < 3:
        return bonferroni

    def excess(statistic: float) -> float:
        return math.log(tukey_pvalue(np.array(statistic), means, df) / (1 - level))

    # Tukey's critical value lies between that of one contrast and Bonferroni's.
    low, high = (-t_quantile(df, (1 - each) / 2) for each in (level, bonferroni))
    return float(1 - two_sided_pvalue(df, optimize.brentq(excess, low, 1.01 * high, xtol=1e-8)))


def adjusted_pvalues(adjust: str, pvalues: np.ndarray) -> np.ndarray:
    """One family's p-values by Holm's rule, or by Benjamini and Hochberg's for "fdr". A NaN does not count."""
    count = np.count_nonzero(~np.isnan(pvalues))
    order, ranks, result = np.argsort(pvalues)[:count], np.arange(1, count + 1), pvalues.copy()
    if adjust == "holm":
        result[order] = np.maximum.accumulate(pvalues[order] * ranks[::-1])
    else:
        result[order] = np.minimum.accumulate((pvalues[order] * count / ranks)[::-1])[::-1]
    return np.minimum(result, 1)
