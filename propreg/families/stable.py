"""The alpha-stable distribution in Nolan's S0 form: location mu, scale sigma, tail index alpha and skewness beta.

Its tails fall like |y| ** -(1 + alpha), so the variance is infinite below alpha = 2, where it is the normal with
variance 2 sigma ** 2. The mean is mu - beta sigma tan(pi alpha / 2) above alpha = 1, and is undefined otherwise.
"""

import math
from dataclasses import dataclass

import numpy as np

from propreg.errors import PropregError
from propreg.families.base import Default, Family, Parameter, Pilot
from propreg.families.kernel_tools import Routine
from propreg.families.laws import Law
from propreg.families.normal import LOCATION, SIGMA, Normal, location_default
from propreg.families.supports import Real
from propreg.numerics.arrays import Numbers
from propreg.stable_law import draws, interval, probability, table
from propreg.stable_law.density import kernel

ALPHA = Parameter("alpha", table.ALPHA_EDGES[0], table.ALPHA_EDGES[-1], reduced=2)
BETA = Parameter("beta", -table.BETA_EDGES[-1], table.BETA_EDGES[-1], reduced=0)


@dataclass(frozen=True)
class Stable(Law):
    mu: Numbers
    sigma: Numbers
    alpha: Numbers
    beta: Numbers

    def __post_init__(self) -> None:
        for parameter, values in ((ALPHA, np.asarray(self.alpha)), (BETA, np.asarray(self.beta))):
            outside = values[(values < parameter.low) | (values > parameter.high)]
            if outside.size:
                raise PropregError(
                    f"The stable law is computed for {parameter.name} from {parameter.low:g} to {parameter.high:g}, "
                    f"but {parameter.name} is {outside[0]}. Choose a value in that range."
                )

    def cdf(self, y: Numbers) -> np.ndarray:
        return probability.cdf(self._standard(y), self.alpha, self.beta)

    def sf(self, y: Numbers) -> np.ndarray:
        return probability.cdf(-self._standard(y), self.alpha, -self.beta)

    def ppf(self, q: Numbers) -> np.ndarray:
        with np.errstate(over="ignore"):
            return self.mu + self.sigma * probability.ppf(q, self.alpha, self.beta)

    def rvs(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return self.mu + self.sigma * draws.rvs(rng, self.alpha, self.beta, shape)

    def mean(self) -> Numbers:
        # Written in 2 - alpha, the tangent is exactly 0 for the normal.
        mean = self.mu + self.beta * self.sigma * np.tan(np.pi / 2 * (2 - self.alpha))
        return np.where(self.alpha > 1, mean, np.nan)

    def central(self, order: int) -> Numbers:
        return self._if_normal(self._normal.central(order), np.nan if order % 2 else np.inf)

    def moment(self, order: int) -> Numbers:
        if order < 2:
            return self.mean() ** order
        return self._if_normal(self._normal.moment(order), np.nan if order % 2 else np.inf)

    def mgf(self, t: Numbers) -> Numbers:
        with np.errstate(over="ignore"):
            return self._if_normal(self._normal.mgf(t), np.where(t == 0, 1.0, np.inf))

    def _standard(self, y: Numbers) -> Numbers:
        with np.errstate(over="ignore"):
            return (y - self.mu) / self.sigma

    @property
    def _normal(self) -> Normal:
        return Normal(self.mu, math.sqrt(2) * self.sigma)

    def _if_normal(self, normal: Numbers, otherwise: Numbers) -> Numbers:
        unknown = np.isnan(self.mu + self.sigma + self.alpha + self.beta + normal)
        return np.where(unknown, np.nan, np.where(self.alpha == 2, normal, otherwise))


def _defaults(pilot: Pilot) -> dict[str, Default]:
    return {
        "mu": location_default(pilot),
        "sigma": Default(math.log(pilot.scale), 5.0, slope_sd=1.0),
        # These guards are the ends of the table, so that a fit which presses against them says so.
        "alpha": Default(1.0, slope_sd=1.0, guard=(ALPHA.low, math.inf)),
        "beta": Default(slope_sd=1.0, guard=(BETA.low, BETA.high)),
    }


def _starts(pilot: Pilot) -> list[dict[str, float]]:
    sigma = pilot.scale / math.sqrt(2)
    return [{"sigma": sigma, "alpha": 1.7, "beta": 0.0}, {"sigma": 0.8 * sigma, "alpha": 1.0, "beta": 0.0}]


STABLE = Family(
    "stable",
    "Stable",
    (LOCATION, SIGMA, ALPHA, BETA),
    Real(),
    kernel,
    lambda values: Stable(values["mu"], values["sigma"], values["alpha"], values["beta"]),
    _defaults,
    _starts,
    context=lambda: table.load("density"),
    interval=lambda: Routine(interval.kernel, table.load("cdf")),
    first="location",
    robust=True,
    prediction="mu",
)
