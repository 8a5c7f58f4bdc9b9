"""The binomial: successes out of trials, each with the probability mu."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from propreg.families.base import Family, Values
from propreg.families.beta import MU, mean_default
from propreg.families.information import Information
from propreg.families.kernel_tools import data, put, share
from propreg.families.laws import Law, search_quantile, upper_beta_tail
from propreg.families.supports import Counts, Response
from propreg.numerics.arrays import Numbers
from propreg.numerics.block import KERNEL
from propreg.numerics.compiled import compiled, inlined
from propreg.numerics.lanes import WIDTH, Lanes, spread
from propreg.numerics.memory import Pointer
from propreg.numerics.special import log_ratio


@inlined
def log_binomial(block: Pointer, i: int, mu: Lanes, nu: Lanes) -> tuple[Lanes, Lanes]:
    """The log-probability, and its derivative in mu."""
    successes, failures = data(block, i, 0), data(block, i, 1)
    logp = successes * log_ratio(mu, spread(1.0), -nu) + failures * log_ratio(nu, spread(1.0), -mu)
    return data(block, i, 2) + logp, successes / mu - failures / nu


@compiled(KERNEL)
def kernel(block: Pointer, count: int, context: int) -> float:
    for i in range(0, count, WIDTH):
        mu, nu = share(block, i, 0)
        logp, by_mu = log_binomial(block, i, mu, nu)
        put(block, i, logp, (by_mu,))
    return 0.0


@dataclass(frozen=True)
class Binomial(Law):
    trials: Numbers
    mu: Numbers
    discrete = True

    def _tail(self, y: np.ndarray, upper: bool) -> np.ndarray:
        """P(Y > y) or P(Y <= y), for whole y from 0 to one less than the trials."""
        if upper:
            return special.betainc(y + 1, self.trials - y, self.mu)
        return upper_beta_tail(y + 1, self.trials - y, self.mu)

    def _anywhere(self, y: Numbers, upper: bool) -> np.ndarray:
        tail = self._tail(np.clip(np.floor(y), 0, self.trials - 1), upper)
        return np.where(y < 0, 1.0 * upper, np.where(y >= self.trials, 1.0 - upper, tail))

    def cdf(self, y: Numbers) -> np.ndarray:
        return self._anywhere(y, upper=False)

    def sf(self, y: Numbers) -> np.ndarray:
        return self._anywhere(y, upper=True)

    def mass(self, y: Numbers) -> Numbers:
        below = np.ceil(y) - 1
        return np.where(y < self.mean(), self.cdf(y) - self.cdf(below), self.sf(below) - self.sf(y))

    def rules_out(self, y: Numbers) -> np.ndarray | bool:
        return ((self.mu == 0) | (self.mu == 1)) & (y != self.mean())

    def ppf(self, q: Numbers) -> np.ndarray:
        return search_quantile(self.cdf, q, 0 * self.var(), self.trials, discrete=True)

    def _chance(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Numbers:
        return self.mu

    def rvs(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.binomial(np.asarray(self.trials, dtype=np.int64), self._chance(rng, shape), shape).astype(float)

    def mean(self) -> Numbers:
        return self.trials * self.mu

    def central(self, order: int) -> Numbers:
        both = self.mu * (1 - self.mu)
        factor = {2: 1, 3: 1 - 2 * self.mu, 4: 1 + 3 * (self.trials - 2) * both}[order]
        return self.trials * both * factor

    def _chance_moment(self, order: int) -> Numbers:
        return self.mu**order

    def moment(self, order: int) -> Numbers:
        return sum(
            special.stirling2(order, j) * math.prod(self.trials - m for m in range(j)) * self._chance_moment(j)
            for j in range(order + 1)
        )

    def mgf(self, t: Numbers) -> Numbers:
        return np.exp(special.xlog1py(self.trials, self.mu * np.expm1(t)))


def information(values: Values, response: Response) -> Information:
    """n / (mu (1 - mu)). The estimate of mu is a plain average, so it has no skew term."""
    # A mean that has been rounded to 0 or 1 is one that its eta no longer moves.
    variance = values["mu"] * (1 - values["mu"])
    expected = response.trials / np.where(variance > 1e-300, variance, np.inf)
    return Information(expected[None, None], lambda: np.zeros((1, 1, 1, len(expected))))


BINOMIAL = Family(
    "binomial",
    "Binomial",
    (MU,),
    Counts(),
    kernel,
    lambda values: Binomial(values["trials"], values["mu"]),
    lambda pilot: {"mu": mean_default(pilot)},
    lambda pilot: [{}],
    information=information,
)
