"""The probability of an interval from the tails beyond its ends, for any distribution function on lanes."""

import math

from propreg.numerics.compiled import inlined
from propreg.numerics.lanes import Lanes, maximum, minimum, where
from propreg.numerics.special import TINY, exp, exp_pair, log

#: The log of the tail beyond an end of the support.
NO_TAIL = -1 / TINY
#: A difference of tails that is less than this share of the larger has lost too many digits to be differentiated.
CANCELLED = 1e-4
# A tail this many log units below the other is left out, before its products underflow and slow the processor.
_NEGLIGIBLE = -100.0


@inlined
def between(log_low: Lanes, low_side: Lanes, log_high: Lanes, high_side: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """log P(low < Y < high); its derivative in each log-tail; and P as a share of the largest term in it.

    At each end the tail T is the lower one where `side` is 1 and the upper where it is -1, so that the smaller can be
    given. Then F = (1 - side) / 2 + side T, and P = F(high) - F(low).
    """
    straddles = 0.5 * (low_side - high_side)
    top = where(straddles > 0.0, 0.0, maximum(log_low, log_high))
    low = where(log_low - top < _NEGLIGIBLE, 0.0, -low_side * exp(log_low - top))
    high = where(log_high - top < _NEGLIGIBLE, 0.0, high_side * exp(log_high - top))
    kept = maximum(straddles + low + high, TINY)
    over_kept = 1.0 / kept
    return top + log(kept), low * over_kept, high * over_kept, kept


@inlined
def standard_end(end: Lanes, mu: Lanes, over_sigma: Lanes) -> Lanes:
    """(end - mu) / sigma, where an infinite end is put so far out that it has no tail, and yet its square is finite."""
    return minimum(maximum((end - mu) * over_sigma, -1e140), 1e140)


@inlined
def log_complement(log_tail: Lanes) -> Lanes:
    """The log of the opposite tail."""
    return log(maximum(-exp_pair(log_tail)[1], TINY))


@inlined
def unless_cancelled(logp: Lanes, kept: Lanes) -> Lanes:
    """NaN for an interval so narrow that its tails cancel, which asks the caller for the density at its middle."""
    return where(kept < CANCELLED, math.nan, logp)
