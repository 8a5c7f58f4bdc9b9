"""The beta distribution by mean and precision: B(mu, phi) = Beta(mu phi, (1 - mu) phi).

Its variance is mu (1 - mu) / (1 + phi). Ferrari and Cribari-Neto (2004). The mixtures are built from the pieces here.
"""

import math

import numpy as np
from scipy import special

from propreg.families.base import Default, Family, Parameter, Pilot, Values
from propreg.families.information import Information
from propreg.families.kernel_tools import data, put, share, value
from propreg.families.laws import Beta
from propreg.families.supports import Proportion, Response
from propreg.numerics.block import KERNEL
from propreg.numerics.compiled import compiled, inlined
from propreg.numerics.lanes import WIDTH, Lanes, any_lane, maximum, where
from propreg.numerics.memory import Pointer
from propreg.numerics.special import HALF_LOG_2PI, TINY, log, log_ratio, stirling

MU, PHI = Parameter("mu"), Parameter("phi", 0, math.inf)
Terms = tuple[Lanes, ...]


@inlined
def mean_terms(block: Pointer, i: int, mu: Lanes, nu: Lanes) -> Terms:
    """What the log-density needs of the response and the mean alone; nu is 1 - mu."""
    y, rest = maximum(data(block, i, 0), 2.3e-308), data(block, i, 1)
    # Of the two ways to write mu - y, the one between the smaller numbers has the more digits.
    gap = where(y < 0.5, mu - y, rest - nu)
    left, right = log_ratio(mu, y, gap), log_ratio(nu, rest, -gap)
    base = 0.5 * (left + right - data(block, i, 2))
    return mu, nu, mu * left + nu * right, left - right, base, 1.0 / (mu * nu)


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

    With Stirling's formula the lgammas reduce to -phi KL(mu, y) and small terms, which keeps the digits at any phi.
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


@compiled(KERNEL)
def kernel(block: Pointer, count: int, context: int) -> float:
    precision = precision_terms(value(block, 0, 1))
    for i in range(0, count, WIDTH):
        mu, nu = share(block, i, 0)
        precision = refreshed(precision, value(block, i, 1))
        logp, by_mu, by_phi = log_beta(mean_terms(block, i, mu, nu), precision)
        put(block, i, logp, (by_mu, by_phi))
    return 0.0


def precision_at(sd: float) -> float:
    """The phi at which y has this sd, in units of sqrt(mu (1 - mu))."""
    return max(1 / sd**2 - 1, 0.3)


def mean_default(pilot: Pilot) -> Default:
    return Default(pilot.centre, 2.5 * max(1.0, pilot.extent), group_sd=max(1.0, pilot.extent))


def defaults(pilot: Pilot) -> dict[str, Default]:
    return {"mu": mean_default(pilot), "phi": Default(math.log(100), 5.0, slope_sd=2.0)}


def information(values: Values, response: Response) -> Information:
    """From the cumulant function lgamma(a) + lgamma(b) - lgamma(a + b) of the shapes a = mu phi, b = (1 - mu) phi.

    Each term lgamma(m) adds psi'(m) m_r m_s to the information, and psi''(m) m_r m_s m_t + psi'(m) m_rs m_t to the
    skew, where subscripts are derivatives in mu and phi.
    """
    mu, phi = np.broadcast_arrays(values["mu"], values["phi"])
    shapes = np.array([mu * phi, (1 - mu) * phi, phi])
    first = np.array([[phi, mu], [-phi, 1 - mu], [np.zeros_like(phi), np.ones_like(phi)]])
    second = np.array([[[0, 1], [1, 0]], [[0, -1], [-1, 0]], [[0, 0], [0, 0]]])
    trigamma, tetragamma = (special.polygamma(order, shapes) * [[1], [1], [-1]] for order in (1, 2))
    return Information(
        np.einsum("mi,mri,msi->rsi", trigamma, first, first),
        np.einsum("mi,mri,msi,mti->rsti", tetragamma, first, first, first)
        + np.einsum("mi,mrs,mti->rsti", trigamma, second, first),
    )


BETA = Family(
    "beta",
    "Beta",
    (MU, PHI),
    Proportion(),
    kernel,
    law=lambda values: Beta(values["mu"], values["phi"]),
    defaults=defaults,
    starts=lambda pilot: [{"phi": precision_at(pilot.rms)}],
    information=information,
)
