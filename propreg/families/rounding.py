"""Telling a value that misses a bound by floating-point rounding from a proportion that is truly tiny."""

import numpy as np

# How far a few sums and differences can stray, in units of the precision times the scale's size. A true proportion
# may lie just inside a bound, as 1e-15 does, but none lies outside, so that side is given more room.
_INSIDE, _OUTSIDE = 4, 64
# However large the bounds are beside their distance, rounding is never taken to reach further across it than this.
_MOST_OF_SCALE = 1e-5
# The terms of a sum that should be 0 are taken to be at least this share of the scale's size.
_LEAST_TERM = 2.0**-12
# Rows this near a bound, as a share of the scale, show that the response truly comes near it.
_NEAR = 1e-9


def missed_by_rounding(values: np.ndarray, bound: float, low: float, high: float) -> np.ndarray:
    """Which values are not `bound`, an end of the scale from `low` to `high`, but would be in exact arithmetic.

    Examples
    --------
    >>> missed_by_rounding(np.array([1 - 0.7 - 0.2 - 0.1, 0.3 - 0.1 - 0.2, 1e-17, 0.0]), 0.0, 0.0, 1.0).tolist()
    [True, True, False, False]
    """
    size, widest = max(abs(low), abs(high)), _MOST_OF_SCALE * (high - low)
    inward = values - low if bound == low else high - values
    missed = (np.abs(inward) <= widest) & (inward != 0)
    if not missed.any():
        return missed
    precision, gaps = _precision(values), inward[missed]
    inside = (gaps > 0) & (gaps <= _INSIDE * precision * size)
    if bound == 0:
        inside &= _left_by_cancellation(gaps, precision * _LEAST_TERM * 2.0 ** np.floor(np.log2(size)))
    missed[missed] = inside | ((gaps < 0) & (gaps >= -_OUTSIDE * precision * size))
    return missed


def comes_near(values: np.ndarray, bound: float, low: float, high: float) -> bool:
    """Whether values that rounding does not explain lie very near the bound, as draws from a U-shaped law do."""
    near = (np.abs(values - bound) < _NEAR * (high - low)) & (values != bound)
    return bool((near & ~missed_by_rounding(values, bound, low, high)).any())


def _precision(values: np.ndarray) -> float:
    """That of single precision if the values were stored in it, as Stata's are, and otherwise that of a double."""
    with np.errstate(over="ignore"):
        single = (values.astype(np.float32) == values).all()
    return float(np.finfo(np.float32 if single else np.float64).eps)


def _left_by_cancellation(gaps: np.ndarray, last_digit: float) -> np.ndarray:
    """Which gaps are a whole number of the terms' last digits, or of hundredths of one, as from percentages.

    A tiny proportion that was measured, or computed by a ratio, has digits far below those.
    """
    digits = 100 * gaps / last_digit
    return np.abs(digits - np.round(digits)) <= _INSIDE * np.finfo(float).eps * digits
