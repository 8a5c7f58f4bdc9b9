"""The normal distribution, with mean mu and standard deviation sigma."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from propreg.families.base import Default, Family, Parameter, Pilot
from propreg.families.kernel_tools import Routine, data, no_context, put, value
from propreg.families.laws import Law
from propreg.families.supports import Real
from propreg.numerics.arrays import Numbers
from propreg.numerics.block import HIGH, KERNEL, LOW
from propreg.numerics.compiled import compiled, inlined
from propreg.numerics.lanes import WIDTH, Lanes, any_lane, load, where
from propreg.numerics.memory import Pointer
from propreg.numerics.special import HALF_LOG_2PI, log, log_normal_tail
from propreg.numerics.tails import between, standard_end, unless_cancelled

LOCATION, SIGMA = Parameter("mu", -math.inf, math.inf), Parameter("sigma", 0, math.inf)


@compiled(KERNEL)
def kernel(block: Pointer, count: int, context: int) -> float:
    known = value(block, 0, 1)
    log_sigma, over_sigma = log(known), 1.0 / known
    for i in range(0, count, WIDTH):
        sigma = value(block, i, 1)
        if any_lane(sigma != known):
            known, log_sigma, over_sigma = sigma, log(sigma), 1.0 / sigma
        z = (data(block, i, 0) - value(block, i, 0)) * over_sigma
        put(block, i, -0.5 * z * z - log_sigma - HALF_LOG_2PI, (z * over_sigma, (z * z - 1.0) * over_sigma))
    return 0.0


@inlined
def _tail(z: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The log of the smaller tail at z, its side, and the log's derivative."""
    (log_tail, hazard), side = log_normal_tail(abs(z)), where(z < 0.0, 1.0, -1.0)
    return log_tail, side, side * hazard


@compiled(KERNEL)
def interval_kernel(block: Pointer, count: int, context: int) -> float:
    for i in range(0, count, WIDTH):
        mu, over_sigma = value(block, i, 0), 1.0 / value(block, i, 1)
        low, high = (
            standard_end(load(block, LOW + i), mu, over_sigma),
            standard_end(load(block, HIGH + i), mu, over_sigma),
        )
        (log_low, low_side, low_slope), (log_high, high_side, high_slope) = _tail(low), _tail(high)
        logp, of_low, of_high, kept = between(log_low, low_side, log_high, high_side)
        by_low, by_high = -of_low * low_slope * over_sigma, -of_high * high_slope * over_sigma
        put(block, i, unless_cancelled(logp, kept), (by_low + by_high, by_low * low + by_high * high))
    return 0.0


@dataclass(frozen=True)
class Normal(Law):
    mu: Numbers
    sigma: Numbers

    def cdf(self, y: Numbers) -> np.ndarray:
        return special.ndtr((y - self.mu) / self.sigma)

    def sf(self, y: Numbers) -> np.ndarray:
        return special.ndtr((self.mu - y) / self.sigma)

    def ppf(self, q: Numbers) -> np.ndarray:
        return self.mu + self.sigma * special.ndtri(q)

    def rvs(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return self.mu + self.sigma * rng.standard_normal(shape)

    def mean(self) -> Numbers:
        return self.mu

    def central(self, order: int) -> Numbers:
        return (order % 2 == 0) * math.prod(range(1, order, 2)) * self.sigma**order

    def moment(self, order: int) -> Numbers:
        return sum(math.comb(order, j) * self.central(j) * self.mu ** (order - j) for j in range(0, order + 1, 2))

    def mgf(self, t: Numbers) -> Numbers:
        return np.exp(t * self.mu + (t * self.sigma) ** 2 / 2)


def location_default(pilot: Pilot) -> Default:
    return Default(pilot.centre, 25 * pilot.extent, group_sd=2 * pilot.extent)


def _defaults(pilot: Pilot) -> dict[str, Default]:
    return {"mu": location_default(pilot), "sigma": Default(math.log(pilot.extent), 5.0, slope_sd=1.0)}


NORMAL = Family(
    "normal",
    "Normal",
    (LOCATION, SIGMA),
    Real(),
    kernel,
    lambda values: Normal(values["mu"], values["sigma"]),
    _defaults,
    lambda pilot: [{"sigma": pilot.rms}],
    interval=lambda: Routine(interval_kernel, no_context()),
)
