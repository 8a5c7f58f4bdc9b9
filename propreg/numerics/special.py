"""Special functions on lanes. A call into the C library would work one lane at a time."""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy import special

from propreg.numerics.compiled import inlined
from propreg.numerics.lanes import (
    ROUNDER,
    Lanes,
    any_lane,
    maximum,
    minimum,
    octaves,
    polynomial,
    power_of_two,
    spread,
    where,
)

#: Stands in for a probability of 0, whose logarithm would spoil the sums around it.
TINY = 1e-300
HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
# The high part has so few bits that its product with any exponent is exact.
_LN2_HIGH, _LN2_LOW = 0.693145751953125, 1.4286068203094173e-06
_LOG2_E = 1 / math.log(2)
# Up to this size a number's square is lost beside 1, and two terms of a series have every digit.
_NEGLIGIBLE_SQUARE = 1e-8


def _fitted(function: Callable[[np.ndarray], np.ndarray], degree: int, low: float, high: float) -> tuple[float, ...]:
    series = Chebyshev.interpolate(function, degree, [low, high]).convert(kind=Polynomial)
    return tuple(series.coef.astype(float).tolist())


def _remainder_terms(r: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """x R(x) and x**2 R'(x) at x = 1 / r, for the R of `stirling`: its series far out, then its recurrence."""
    x = 1 / r + np.arange(30.0)[:, None]
    far, order = 1 / r + 30, np.arange(2, 14, 2)[:, None]
    series = special.bernoulli(12)[order] / order / far**order
    # R(x) - R(x + 1) is atanh(s) / s - 1 at s = 1 / (2x + 1); its power series has no cancellation.
    s, power = 1 / (2 * x + 1), np.arange(2, 42, 2)[:, None, None]
    steps = s**power / (power + 1)
    value = (series * far / (order - 1)).sum(axis=0) + steps.sum(axis=(0, 1))
    slope = -series.sum(axis=0) - (2 * s * power * steps).sum(axis=(0, 1))
    return value / r, slope / r**2


_EXPM1 = tuple(1 / math.factorial(j) for j in range(2, 14))
_ATANH = tuple(2 / j for j in range(3, 24, 2))
_REMAINDER = _fitted(lambda r: _remainder_terms(r)[0], 15, 0, 1)
_REMAINDER_SLOPE = _fitted(lambda r: _remainder_terms(r)[1], 15, 0, 1)
# From x = 6 on they are even in 1 / x to the last digit, and far fewer terms do.
_FAR_REMAINDER = _fitted(lambda square: _remainder_terms(np.sqrt(square))[0], 5, 0, 1 / 36)
_FAR_REMAINDER_SLOPE = _fitted(lambda square: _remainder_terms(np.sqrt(square))[1], 5, 0, 1 / 36)
_MILLS = _fitted(lambda s: special.erfcx(5 * (1 + s) / (1 - s) / math.sqrt(2)) * 5 / (1 - s), 19, -1, 0.8)
# Beyond this reach the asymptotic series, 1/x - 1/x^3 + 3/x^5 - ..., has every digit.
_MILLS_REACH, _FAR_MILLS = 40.0, (1.0, -1.0, 3.0, -15.0, 105.0, -945.0)
_ARCTAN = _fitted(lambda s: np.arctan(np.sqrt(s)) / np.sqrt(s), 19, 0, 1)


@inlined
def exp_pair(x: Lanes) -> tuple[Lanes, Lanes]:
    """exp(x) and expm1(x). x is held within 600 of 0, which leaves room to multiply the result by a parameter."""
    x = minimum(maximum(x, -600.0), 600.0)
    shifted = x * _LOG2_E + ROUNDER
    n = shifted - ROUNDER
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    scale = power_of_two(shifted)
    part = (r * r * polynomial(r, _EXPM1) + r) * scale
    return part + scale, part + (scale - 1.0)


@inlined
def exp(x: Lanes) -> Lanes:
    return exp_pair(x)[0]


@inlined
def log_ratio(top: Lanes, bottom: Lanes, difference: Lanes) -> Lanes:
    """log(top / bottom). Near 0 it has all the digits of `difference`, which is top - bottom."""
    shifted = octaves(top, bottom)
    n = shifted - ROUNDER
    near = bottom * power_of_two(shifted)
    s = where(n == 0.0, difference, top - near) / (top + near)
    square = s * s
    return n * _LN2_HIGH + (s * (square * polynomial(square, _ATANH) + 2.0) + n * _LN2_LOW)


@inlined
def log(x: Lanes) -> Lanes:
    return log_ratio(x, spread(1.0), x - 1.0)


@inlined
def log1p(x: Lanes) -> Lanes:
    return log_ratio(1.0 + x, spread(1.0), x)


@inlined
def log_sum(first: Lanes, second: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """log(exp(first) + exp(second)), and the share of each term in that sum."""
    lesser = exp(-abs(first - second))
    if any_lane(lesser > _NEGLIGIBLE_SQUARE):
        most, gain = 1.0 / (1.0 + lesser), log1p(lesser)
    else:
        most, gain = 1.0 - lesser, lesser * (1.0 - 0.5 * lesser)
    least, leads = lesser * most, first > second
    return maximum(first, second) + gain, where(leads, most, least), where(leads, least, most)


@inlined
def stirling(x: Lanes) -> tuple[Lanes, Lanes]:
    """R(x) = lgamma(x) - (x - 1/2) log(x) + x - log(2 pi) / 2, and x R'(x).

    Densities are written in R, so that the huge leading terms of their lgammas cancel on paper.
    """
    if not any_lane(x < 6.0):
        r = 1.0 / x
        return r * polynomial(r * r, _FAR_REMAINDER), r * polynomial(r * r, _FAR_REMAINDER_SLOPE)
    small = x < 1.0
    r = 1.0 / where(small, x + 1.0, x)
    value, slope = r * polynomial(r, _REMAINDER), r * polynomial(r, _REMAINDER_SLOPE)
    if any_lane(small):
        step = log_ratio(x + 1.0, x, spread(1.0))
        value = where(small, value + (x + 0.5) * step - 1.0, value)
        slope = where(small, x * (r * slope + step) - (x + 0.5) * r, slope)
    return value, slope


@inlined
def log_gamma(x: Lanes) -> tuple[Lanes, Lanes]:
    """lgamma(x) and its derivative, for x > 0."""
    (remainder, slope), log_x = stirling(x), log(x)
    return (x - 0.5) * log_x - x + HALF_LOG_2PI + remainder, log_x + (slope - 0.5) / x


@inlined
def _mills_ratio(x: Lanes) -> Lanes:
    """The standard normal's tail over its density, for x from 0 to _MILLS_REACH."""
    r = 1.0 / (x + 5.0)
    return math.exp(HALF_LOG_2PI) * r * polynomial((x - 5.0) * r, _MILLS)


@inlined
def normal_tail(x: Lanes) -> tuple[Lanes, Lanes]:
    """The standard normal's probability beyond x >= 0, and its density there."""
    x = minimum(x, _MILLS_REACH)
    density = exp(-0.5 * x * x) * math.exp(-HALF_LOG_2PI)
    return density * _mills_ratio(x), density


@inlined
def log_normal_tail(x: Lanes) -> tuple[Lanes, Lanes]:
    """The log of that probability, however far out, and the hazard, which is minus its derivative."""
    far = 1.0 / maximum(x, _MILLS_REACH)
    ratio = where(x < _MILLS_REACH, _mills_ratio(x), far * polynomial(far * far, _FAR_MILLS))
    return log(ratio) - 0.5 * x * x - HALF_LOG_2PI, 1.0 / ratio


@inlined
def cauchy_tail(x: Lanes) -> Lanes:
    """The standard Cauchy's probability beyond x >= 0."""
    t = where(x > 1.0, 1.0 / x, x)
    angle = t * polynomial(t * t, _ARCTAN) * (1 / math.pi)
    return where(x > 1.0, angle, 0.5 - angle)
