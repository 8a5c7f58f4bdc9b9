"""The log-density of Beta(mu phi, (1 - mu) phi) on lanes, in pieces that a mixture's components can share."""

from propreg.numerics.compiled import inlined
from propreg.numerics.lanes import Lanes, any_lane, maximum, where
from propreg.numerics.special import HALF_LOG_2PI, TINY, log, log_ratio, stirling

Terms = tuple[Lanes, ...]


@inlined
def point_terms(y: Lanes, rest: Lanes, log_both: Lanes, mu: Lanes, nu: Lanes) -> Terms:
    """What it needs of the point and the mean alone. `rest` is 1 - y, `log_both` is log(y rest), and nu is 1 - mu.

    They are mu; nu; KL(mu, y) and its derivative in mu; log(mu nu) / 2 - log(y rest); and 1 / (mu nu).
    """
    # Of the two ways to write mu - y, the one between the smaller numbers has the more digits.
    gap = where(y < 0.5, mu - y, rest - nu)
    left, right = log_ratio(mu, y, gap), log_ratio(nu, rest, -gap)
    return mu, nu, mu * left + nu * right, left - right, 0.5 * (left + right - log_both), 1.0 / (mu * nu)


@inlined
def precision_terms(phi: Lanes) -> Terms:
    """What it needs of the precision alone. A kernel keeps these for as long as the precision stays the same."""
    remainder, slope = stirling(phi)
    return phi, 0.5 * log(phi) - HALF_LOG_2PI + remainder, 0.5 + slope, 1.0 / phi


@inlined
def refreshed(terms: Terms, phi: Lanes) -> Terms:
    return precision_terms(phi) if any_lane(phi != terms[0]) else terms


@inlined
def log_beta(of_mean: Terms, of_precision: Terms) -> tuple[Lanes, Lanes, Lanes]:
    """The log-density, and its derivatives in mu and phi.

    With Stirling's formula and its remainder R, the huge terms of the lgammas cancel on paper, and at any phi
        log f = -phi KL(mu, y) + log(mu nu phi / (2 pi)) / 2 - log(y (1 - y)) + R(phi) - R(mu phi) - R(nu phi).
    """
    mu, nu, divergence, tilt, base, over_both = of_mean
    phi, constant, constant_slope, over_phi = of_precision
    left, left_slope = stirling(maximum(mu * phi, TINY))
    right, right_slope = stirling(maximum(nu * phi, TINY))
    return (
        base + constant - phi * divergence - left - right,
        ((0.5 - left_slope) * nu - (0.5 - right_slope) * mu) * over_both - phi * tilt,
        (constant_slope - left_slope - right_slope) * over_phi - divergence,
    )
