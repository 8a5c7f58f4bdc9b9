"""The beta distribution by mean and precision: B(mu, phi) = Beta(mu phi, (1 - mu) phi).

Its variance is mu (1 - mu) / (1 + phi). Ferrari and Cribari-Neto (2004). The mixtures are built from the pieces here.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from propreg.families.base import Default, Family, Parameter, Pilot, Values
from propreg.families.information import Information
from propreg.families.kernel_tools import Routine, data, put, share, value
from propreg.families.laws import Beta
from propreg.families.supports import Proportion, Response
from propreg.numerics import beta_cdf
from propreg.numerics.beta_density import Terms, log_beta, point_terms, precision_terms, refreshed
from propreg.numerics.block import HIGH, KERNEL, LOW
from propreg.numerics.compiled import Compiled, compiled, inlined
from propreg.numerics.lanes import WIDTH, Lanes, load, maximum
from propreg.numerics.memory import Pointer, integers

MU, PHI = Parameter("mu"), Parameter("phi", 0, math.inf)
_LEAST_Y = 2.3e-308  # `log_ratio` takes no subnormal number.


@inlined
def mean_terms(block: Pointer, i: int, mu: Lanes, nu: Lanes) -> Terms:
    """What the log-density needs of the response and the mean alone; nu is 1 - mu."""
    return point_terms(maximum(data(block, i, 0), _LEAST_Y), data(block, i, 1), data(block, i, 2), mu, nu)


@inlined
def component(block: Pointer, i: int, context: int, of_mean: Terms, of_precision: Terms) -> Terms:
    """One beta's log-density, and its derivatives in mu and phi; under `on_intervals`, its log-probability.

    A mixture's probability is the same mixture of its components', so one kernel serves for both.
    """
    address = integers(context)[0]
    if address:
        low, high = load(block, LOW + i), load(block, HIGH + i)
        logp, by_mu, by_phi, _, _ = beta_cdf.log_probability(address, low, high, of_mean[0], of_mean[1], of_precision)
        return logp, by_mu, by_phi
    return log_beta(of_mean, of_precision)


def on_intervals(kernel: Compiled) -> Callable[[], Routine]:
    """`Family.interval` for a kernel that is built from `component`."""
    return lambda: Routine(kernel, np.array([beta_cdf.probability.address]))


@compiled(KERNEL)
def kernel(block: Pointer, count: int, context: int) -> float:
    precision = precision_terms(value(block, 0, 1))
    for i in range(0, count, WIDTH):
        mu, nu = share(block, i, 0)
        precision = refreshed(precision, value(block, i, 1))
        logp, by_mu, by_phi = component(block, i, context, mean_terms(block, i, mu, nu), precision)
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
    skew, where subscripts are derivatives in mu and phi, psi'(m) = zeta(2, m) and psi''(m) = -2 zeta(3, m).
    """
    mu, phi = np.broadcast_arrays(values["mu"], values["phi"])
    shapes = np.array([mu * phi, (1 - mu) * phi, phi])
    first = np.array([[phi, mu], [-phi, 1 - mu], [np.zeros_like(phi), np.ones_like(phi)]])
    second = np.array([[[0, 1], [1, 0]], [[0, -1], [-1, 0]], [[0, 0], [0, 0]]])
    signs = np.array([[1], [1], [-1]])
    trigamma = signs * special.zeta(2, shapes)

    def skew() -> np.ndarray:
        cubic = np.einsum("mi,mri,msi,mti->rsti", signs * -2 * special.zeta(3, shapes), first, first, first)
        return cubic + np.einsum("mi,mrs,mti->rsti", trigamma, second, first)

    return Information(np.einsum("mi,mri,msi->rsi", trigamma, first, first), skew)


BETA = Family(
    "beta",
    "Beta",
    (MU, PHI),
    Proportion(),
    kernel,
    law=lambda values: Beta(values["mu"], values["phi"]),
    defaults=defaults,
    starts=lambda pilot: [{"phi": precision_at(pilot.rms)}],
    interval=on_intervals(kernel),
    information=information,
)
