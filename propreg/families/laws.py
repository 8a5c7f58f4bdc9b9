"""Distribution functions, moments and random draws: all of a distribution but its density."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from propreg.errors import PropregError
from propreg.families.supports import INTERIOR
from propreg.numerics.arrays import Numbers
from propreg.numerics.beta_cdf import beta_tails

_LARGEST_T = 1e8
# The beta's compiled tails are used for at least this many points, at those whose values are within these limits.
_MANY_POINTS = 2000
_LEAST_SHAPE, _MOST_PRECISION, _LEAST_Y = 1e-2, 1e7, 1e-100
# The tanh-sinh rule on the unit interval, whose nodes crowd to within 1e-14 of the ends, where quantiles are steep.
_STEPS = np.arange(-24, 25) / 8
_LEVELS = special.expit(np.pi * np.sinh(_STEPS))
_LEVEL_WEIGHTS = np.pi / 8 * np.cosh(_STEPS) * _LEVELS * _LEVELS[::-1]


class Law(ABC):
    """A distribution whose parameters are arrays. Every method broadcasts its argument against them.

    A law needs `cdf` and `ppf`. The rest follow from those numerically, unless it has closed forms of its own.
    """

    #: Whether it lives on the whole numbers from 0.
    discrete = False

    @abstractmethod
    def cdf(self, y: Numbers) -> np.ndarray:
        """P(Y <= y)."""

    @abstractmethod
    def ppf(self, q: Numbers) -> np.ndarray:
        """The least y with cdf(y) >= q."""

    def sf(self, y: Numbers) -> np.ndarray:
        """P(Y > y). A law's own should keep the digits in the upper tail."""
        return 1 - self.cdf(y)

    def rvs(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        """Draws, in a shape to which the parameters broadcast."""
        return self.ppf(rng.random(shape))

    def expect(self, function: Callable[[Numbers], Numbers]) -> Numbers:
        """E(function(Y)), as an integral over the quantiles."""
        return sum(weight * function(self.ppf(q)) for q, weight in zip(_LEVELS, _LEVEL_WEIGHTS, strict=True))

    def mean(self) -> Numbers:
        return self.expect(lambda y: y)

    def central(self, order: int) -> Numbers:
        """The central moment of order 2, 3 or 4."""
        mean = self.mean()
        return self.expect(lambda y: (y - mean) ** order)

    def moment(self, order: int) -> Numbers:
        """E(Y ** order)."""
        return self.expect(lambda y: y**order)

    def mgf(self, t: Numbers) -> Numbers:
        """E(exp(t Y))."""
        return self.expect(lambda y: np.exp(t * y))

    @property
    def interior(self) -> "Law":
        """The law of a response that does not come from a mass."""
        return self

    def split(self, low: Numbers, high: Numbers) -> tuple[Numbers, Numbers, Numbers]:
        """P(Y <= low), P(low < Y < high) and P(Y >= high) of a continuous law; or the like about low = high."""
        exact = low == high
        at_low, at_high = self.mass(low), self.mass(high)
        below, above = self.cdf(low) - exact * at_low, self.sf(high) + ~exact * at_high
        # Far out in a tail, only a difference of that tail's own probabilities keeps any digits.
        within = np.where(below < above, self.cdf(high) - at_high - below, self.sf(low) - above)
        return below, np.where(exact, at_low, within), above

    def mass(self, y: Numbers) -> Numbers:
        """P(Y = y)."""
        return 0.0

    def rules_out(self, y: Numbers) -> np.ndarray | bool:
        """Where y is in the family's support, and yet impossible at these values of the parameters."""
        return False

    def density_at_bound(self, y: Numbers) -> Numbers:
        """The density's limit where y is an end of an open support, and 0 at any other y."""
        return 0.0

    def var(self) -> Numbers:
        return self.central(2)


@dataclass(frozen=True)
class Point(Law):
    at: Numbers

    def cdf(self, y: Numbers) -> np.ndarray:
        return np.heaviside(y - self.at, 1.0)

    def sf(self, y: Numbers) -> np.ndarray:
        return np.heaviside(self.at - y, 0.0)

    def mass(self, y: Numbers) -> Numbers:
        return 1.0 * (y == self.at)

    def rules_out(self, y: Numbers) -> np.ndarray | bool:
        return y != self.at

    def ppf(self, q: Numbers) -> np.ndarray:
        return np.asarray(self.at)

    def rvs(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return np.broadcast_to(self.at, shape)

    def mean(self) -> Numbers:
        return self.at

    def central(self, order: int) -> Numbers:
        return 0.0

    def moment(self, order: int) -> Numbers:
        return self.at**order

    def mgf(self, t: Numbers) -> Numbers:
        return np.exp(np.where(self.at == 0, 0.0, t) * self.at)


@dataclass(frozen=True)
class Beta(Law):
    """The beta distribution by its mean and precision."""

    mu: Numbers
    phi: Numbers

    @property
    def shapes(self) -> tuple[Numbers, Numbers]:
        return np.maximum(self.mu * self.phi, 1e-300), np.maximum((1 - self.mu) * self.phi, 1e-300)

    def cdf(self, y: Numbers) -> np.ndarray:
        return self._tail(y, upper=False)

    def sf(self, y: Numbers) -> np.ndarray:
        return self._tail(y, upper=True)

    def _tail(self, y: Numbers, upper: bool) -> np.ndarray:
        """scipy keeps 15 digits anywhere. `beta_tails` keeps 12 at ordinary values, and takes a sixth of the time."""
        a, b, y = np.broadcast_arrays(*self.shapes, np.clip(y, 0.0, 1.0))
        by_scipy = upper_beta_tail if upper else special.betainc
        if y.size < _MANY_POINTS:
            return by_scipy(a, b, y)
        ordinary = (np.minimum(a, b) > _LEAST_SHAPE) & (self.phi < _MOST_PRECISION) & (y > _LEAST_Y) & (y < 1)
        tail, others = beta_tails(y, self.mu, np.where(ordinary, self.phi, 1.0))[int(upper)], ~ordinary
        tail[others] = by_scipy(a[others], b[others], y[others])
        return tail

    def density_at_bound(self, y: Numbers) -> Numbers:
        a, b = self.shapes
        near, far = np.where(y == 0, a, b), np.where(y == 0, b, a)
        return np.where(((y == 0) | (y == 1)) & (near <= 1), np.where(near < 1, np.inf, far), 0.0)

    def ppf(self, q: Numbers) -> np.ndarray:
        return special.betaincinv(*self.shapes, q)

    def rvs(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        # A draw nearer to a bound than a double can tell is still an interior one.
        return np.clip(rng.beta(*self.shapes, shape), *INTERIOR)

    def mean(self) -> Numbers:
        return self.mu

    def central(self, order: int) -> Numbers:
        both, phi = self.mu * (1 - self.mu), self.phi
        variance = both / (1 + phi)
        if order == 2:
            return variance
        if order == 3:
            return 2 * variance * (1 - 2 * self.mu) / (2 + phi)
        return 3 * variance * (2 + both * (phi - 6)) / (2 + phi) / (3 + phi)

    def moment(self, order: int) -> Numbers:
        return math.prod((self.mu * self.phi + j) / (self.phi + j) for j in range(order))

    def mgf(self, t: Numbers) -> Numbers:
        # scipy takes a time in proportion to t, and never returns from an infinite one.
        limit = np.isinf(t) | (t * self.mu > 710)
        if np.any(~limit & (np.abs(t) > _LARGEST_T)):
            raise PropregError(
                f"The mgf of a proportion is computed for `t` within {_LARGEST_T:g} of 0. Use a smaller one."
            )
        series = special.hyp1f1(self.mu * self.phi, self.phi, np.where(limit, 0.0, t))
        return np.where(limit, np.where(t > 0, np.inf, 0.0), series)


class Uniform(Beta):
    """Beta(1, 1), with the quick forms of its distribution functions."""

    def __init__(self) -> None:
        super().__init__(0.5, 2.0)

    def cdf(self, y: Numbers) -> np.ndarray:
        return np.clip(y, 0, 1)

    def sf(self, y: Numbers) -> np.ndarray:
        return 1 - self.cdf(y)


@dataclass(frozen=True)
class Mixture(Law):
    weights: Sequence[Numbers]
    parts: Sequence[Law]

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return self.parts[-1].discrete

    def _average(self, method: str, *arguments: Numbers) -> Numbers:
        pairs = zip(self.weights, self.parts, strict=True)
        # A part of weight 0 has no say, even where its own answer is infinite.
        return sum(weight * np.where(weight == 0, 0.0, getattr(part, method)(*arguments)) for weight, part in pairs)

    def _probability(self, method: str, y: Numbers) -> np.ndarray:
        # Rounding can leave the weights' sum just off 1.
        average = self._average(method, y)
        return np.where(average >= np.minimum(sum(self.weights), 1.0), 1.0, average)

    def cdf(self, y: Numbers) -> np.ndarray:
        return self._probability("cdf", y)

    def sf(self, y: Numbers) -> np.ndarray:
        return self._probability("sf", y)

    def mass(self, y: Numbers) -> Numbers:
        return self._average("mass", y)

    def rules_out(self, y: Numbers) -> np.ndarray | bool:
        pairs = zip(self.weights, self.parts, strict=True)
        return functools.reduce(np.logical_and, ((weight == 0) | part.rules_out(y) for weight, part in pairs))

    def density_at_bound(self, y: Numbers) -> Numbers:
        return self._average("density_at_bound", y)

    def ppf(self, q: Numbers) -> np.ndarray:
        quantiles = np.stack(np.broadcast_arrays(*(part.ppf(q) for part in self.parts), *self.weights))
        among_parts = quantiles[: len(self.parts)]
        return search_quantile(self.cdf, q, among_parts.min(axis=0), among_parts.max(axis=0), self.discrete)

    def rvs(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        chance, draws = rng.random(shape), self.parts[-1].rvs(rng, shape)
        for weight, part in zip(self.weights[:-1], self.parts[:-1], strict=True):
            draws = np.where((chance >= 0) & (chance < weight), part.rvs(rng, shape), draws)
            chance = chance - weight
        return draws

    def mean(self) -> Numbers:
        return self._average("mean")

    def central(self, order: int) -> Numbers:
        result: Numbers = 0.0
        for weight, part in zip(self.weights, self.parts, strict=True):
            # Exactly 0 where the parts share a mean, which a rounded overall mean would not give.
            gap = sum(w * (part.mean() - other.mean()) for w, other in zip(self.weights, self.parts, strict=True))
            terms = (math.comb(order, j) * part.central(j) * gap ** (order - j) for j in range(2, order + 1))
            result = result + weight * (gap**order + sum(terms))
        return result

    def moment(self, order: int) -> Numbers:
        return self._average("moment", order)

    def mgf(self, t: Numbers) -> Numbers:
        return self._average("mgf", t)


def upper_beta_tail(a: Numbers, b: Numbers, y: Numbers) -> np.ndarray:
    """P(Beta(a, b) > y)."""
    # betaincc is many times slower, and needed only where 1 - y has lost the digits of y.
    a, b, y = np.broadcast_arrays(a, b, y)
    result, near_zero = np.asarray(special.betainc(b, a, 1 - y)), y < 1e-4
    result[near_zero] = special.betaincc(a[near_zero], b[near_zero], y[near_zero])
    return result


def search_quantile(
    cdf: Callable[[Numbers], Numbers], q: Numbers, low: Numbers, high: Numbers, discrete: bool
) -> np.ndarray:
    """Bisect between non-negative bounds: over the whole numbers, or over the doubles in the order of their bits."""
    unknown = np.isnan(low + high + q)
    below, above = (np.where(unknown, 0.0, each) for each in (low, high))
    below, above = (each.astype(np.int64) if discrete else each.view(np.int64) for each in (below, above))

    def value(code: np.ndarray) -> np.ndarray:
        return code.astype(float) if discrete else code.view(float)

    while (below < above).any():
        middle = np.asarray(below + (above - below) // 2)
        # The slack lets a count's quantile invert its cdf, whatever the rounding.
        reached = (cdf(value(middle)) >= q * (1 - 1e-13 * discrete)) & (q < 1)
        below, above = np.where(reached, below, np.minimum(middle + 1, above)), np.where(reached, middle, above)
    return np.where(unknown, np.nan, value(above))
