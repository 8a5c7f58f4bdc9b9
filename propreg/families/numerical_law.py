"""The rest of a distribution from its density alone, by quadrature or by summing."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import special

from propreg.errors import PropregError
from propreg.families.laws import Law, search_quantile
from propreg.families.supports import INTERIOR, Support
from propreg.numerics.arrays import Numbers
from propreg.numerics.tails import CANCELLED

_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(10)
# The panels' edges in u, where t = centre + scale sinh(u). They are short where a light tail falls, and reach 5e12
# scales for a heavy one. A kink at the centre lies on an edge.
_HALF = np.array([0.7, 1.4, 2.1, 2.8, 3.6, 4.5, 5.6, 7.0, 9.0, 12.0, 16.0, 22.0, 30.0])
_EDGES = np.r_[-_HALF[::-1], 0.0, _HALF]
# The logits of the least and the greatest proportion that a double can hold.
_LOGITS = (-700.0, 36.0)
# The greatest scale on the logits. A low density at the centre may be a valley between two peaks.
_WIDEST = 1.0
# An expectation does not exist if the outermost panels give more than this share of it.
_DIVERGES = 1e-2
_OVERFLOWED = 700.0
_QUADRATURE_ERROR = 1e-7
# Newton's error is about the square of its last step.
_MOST_STEPS, _LAST_STEP = 60, 1e-6
_MOST_TRIALS = 100_000


@dataclass(frozen=True)
class Formulas:
    """A family's functions, which take its parameters by name. Those that are None are found numerically."""

    support: Support
    names: tuple[str, ...]
    log_density: Callable[..., Numbers]
    cdf: Callable[..., Numbers] | None = None
    ppf: Callable[..., Numbers] | None = None
    mean: Callable[..., Numbers] | None = None

    def law(self, values: Mapping[str, Any]) -> "NumericalLaw":
        """`Family.law`."""
        own = {name: np.asarray(values[name], dtype=float) for name in self.names + ("trials",) * self.support.counts}
        return (_Summed if self.support.counts else _Integrated)(self, own)

    def log_probability(self, low: np.ndarray, high: np.ndarray, **values: Numbers) -> np.ndarray:
        """For a `NumericalKernel` on intervals. It is NaN where the interval is so narrow that the tails cancel."""
        below, within, above = self.law(values).split(low, high)
        narrow = (within < CANCELLED * np.minimum(below, above)).any(axis=0) & np.isfinite(high - low)
        return np.where(narrow, np.nan, np.log(np.maximum(within, 1e-300)))


@dataclass(frozen=True)
class NumericalLaw(Law):
    formulas: Formulas
    values: Mapping[str, np.ndarray]

    def _call(self, function: Callable[..., Numbers], argument: Numbers) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.asarray(function(np.asarray(argument, dtype=float), **self.values))

    def _density(self, y: Numbers) -> Numbers:
        """Where the formula has overflowed, far out in a tail, the density is 0."""
        logp = self._call(self.formulas.log_density, y)
        return np.exp(np.where(logp < _OVERFLOWED, logp, -np.inf))

    @abstractmethod
    def total(self) -> Numbers:
        """What the density adds up to, which should be 1."""

    def mean(self) -> Numbers:
        return super().mean() if self.formulas.mean is None else self.formulas.mean(**self.values)


class _Integrated(NumericalLaw):
    """Gauss-Legendre panels in u, where y is t = centre + scale sinh(u), or for a proportion, has the logit t."""

    @cached_property
    def _placing(self) -> tuple[Numbers, Numbers]:
        """The centre, at mu, and the sd of a normal law that is as dense there."""
        mu = self.values["mu"]
        if not self.formulas.support.bounded:
            return mu, 1 / (math.sqrt(2 * math.pi) * np.clip(self._density(mu), 1e-150, 1e150))
        mu = np.clip(mu, *special.expit(_LOGITS))
        height = np.clip(math.sqrt(2 * math.pi) * self._density(mu) * mu * (1 - mu), 1 / _WIDEST, 1e150)
        return special.logit(mu), 1 / height

    def _u(self, y: Numbers) -> Numbers:
        centre, scale = self._placing
        t = np.clip(special.logit(np.clip(y, 0, 1)), *_LOGITS) if self.formulas.support.bounded else y
        return np.clip(np.arcsinh((t - centre) / scale), _EDGES[0], _EDGES[-1])

    def _at(self, u: Numbers) -> tuple[np.ndarray, np.ndarray]:
        """The response at u, and the density in u."""
        centre, scale = self._placing
        y, rate = centre + scale * np.sinh(u), scale * np.cosh(u)
        if self.formulas.support.bounded:
            y = special.expit(np.clip(y, *_LOGITS))
            rate = rate * y * (1 - y)
        return y, self._density(y) * rate

    def _nodes(self, start: Numbers, stop: Numbers) -> Iterator[tuple[Numbers, Numbers]]:
        """The responses and the probabilities that stand for a stretch of u. An empty one has none."""
        half = (stop - start) / 2
        for point, weight in zip(_POINTS, _WEIGHTS, strict=True) if np.any(half) else ():
            y, density = self._at(start + half * (1 + point))
            yield y, weight * half * density

    def _mass(self, start: Numbers, stop: Numbers) -> Numbers:
        return sum((mass for _, mass in self._nodes(start, stop)), 0 * (stop - start))

    @cached_property
    def _edges(self) -> np.ndarray:
        """Along the first axis. Those beyond the doubles' reach fall together, and leave empty panels."""
        first, last = self._u(-np.inf), self._u(np.inf)
        return np.array([np.clip(edge, first, last) for edge in _EDGES])

    @cached_property
    def _masses(self) -> np.ndarray:
        return np.array([self._mass(start, stop) for start, stop in pairwise(self._edges)])

    def total(self) -> Numbers:
        return self._masses.sum(axis=0)

    def _tail(self, y: Numbers, upper: bool) -> np.ndarray:
        """Whole panels beyond y, and the part of its own."""
        u, whole, edge = self._u(y), 0.0, self._edges[-1 if upper else 0]
        order = slice(None, None, -1 if upper else 1)
        for inner, mass in zip(self._edges[order][1:], self._masses[order], strict=True):
            beyond = inner >= u if upper else inner <= u
            whole, edge = whole + beyond * mass, np.where(beyond, inner, edge)
        return np.minimum(whole + np.abs(self._mass(edge, u)) + upper * self._unreached(self.total()), 1.0)

    def _unreached(self, total: Numbers) -> Numbers:
        """The mass that the panels miss. For a proportion it lies nearer to 1 than a double can tell."""
        return np.where(self.formulas.support.bounded & (1 - total > _QUADRATURE_ERROR), 1 - total, 0.0)

    def _within_support(self, y: Numbers, upper: bool) -> np.ndarray:
        low, high = self.formulas.support.limits
        if self.formulas.cdf is None:
            tail = self._tail(y, upper)
        else:
            tail = self._call(self.formulas.cdf, np.clip(y, *INTERIOR) if self.formulas.support.bounded else y)
            tail = 1 - tail if upper else tail
        return np.where(y <= low, 1.0 * upper, np.where(y >= high, 1.0 - upper, tail))

    def cdf(self, y: Numbers) -> np.ndarray:
        return self._within_support(y, upper=False)

    def sf(self, y: Numbers) -> np.ndarray:
        return self._within_support(y, upper=True)

    def ppf(self, q: Numbers) -> np.ndarray:
        low, high = self.formulas.support.limits
        y = self._inverted(q) if self.formulas.ppf is None else self._call(self.formulas.ppf, q)
        y = np.clip(y, *INTERIOR) if self.formulas.support.bounded else y
        return np.where(q <= 0, low, np.where(q >= 1, high, y))

    def _inverted(self, q: Numbers) -> np.ndarray:
        """Newton's method within the quantile's panel, with bisection where a step would leave the bracket."""
        wanted, start, stop = q * (self.total() + self._unreached(self.total())), self._edges[0], self._edges[1]
        for mass, edge, after in zip(self._masses, self._edges[1:], self._edges[2:], strict=False):
            passed = (stop == edge) & (wanted > mass)
            wanted, start, stop = wanted - passed * mass, np.where(passed, edge, start), np.where(passed, after, stop)
        low, high, u = start, stop, (start + stop) / 2
        for _ in range(_MOST_STEPS):
            miss = self._mass(start, u) - wanted
            low, high = np.where(miss < 0, u, low), np.where(miss < 0, high, u)
            with np.errstate(all="ignore"):
                moved = u - miss / self._at(u)[1]
            before, u = u, np.where((moved >= low) & (moved <= high), moved, (low + high) / 2)
            if not np.any(np.abs(u - before) > _LAST_STEP):
                break
        return self._at(u)[0]

    def expect(self, function: Callable[[Numbers], Numbers]) -> Numbers:
        total: Numbers = 0.0
        parts = []
        with np.errstate(all="ignore"):
            for start, stop in pairwise(self._edges):
                nodes = list(self._nodes(start, stop))
                total = total + sum(mass for _, mass in nodes)
                parts.append(sum(np.where(mass > 0, mass * function(y), 0.0) for y, mass in nodes))
            if self.formulas.support.bounded:
                unreached = self._unreached(total)
                return (sum(parts) + np.where(unreached > 0, unreached * function(1.0), 0.0)) / (total + unreached)
            size = sum(map(np.abs, parts[1:-1]))
            outer = (np.where(np.abs(each) > _DIVERGES * size, each * np.inf, each) for each in (parts[0], parts[-1]))
            return (sum(parts[1:-1]) + sum(outer)) / total


class _Summed(NumericalLaw):
    discrete = True

    def _sum(self, function: Callable[[float], Numbers]) -> Numbers:
        trials = self.values["trials"]
        if trials.max(initial=0) > _MOST_TRIALS:
            raise PropregError(
                f"A family of counts that has only a density sums it over at most {_MOST_TRIALS:,} trials, and these "
                f"have {trials.max():,.0f}. Use a family of proportions."
            )
        counts = np.arange(trials.max(initial=0) + 1)
        return sum(np.where(k <= trials, self._density(np.minimum(k, trials)) * function(k), 0.0) for k in counts)

    def total(self) -> Numbers:
        return self._sum(lambda k: 1.0)

    def expect(self, function: Callable[[Numbers], Numbers]) -> Numbers:
        return self._sum(function)

    def mass(self, y: Numbers) -> Numbers:
        return self._sum(lambda k: k == y)

    def cdf(self, y: Numbers) -> np.ndarray:
        trials, given = self.values["trials"], self.formulas.cdf
        tail = self._sum(lambda k: k <= y) if given is None else self._call(given, np.clip(np.floor(y), 0, trials))
        return np.where(y < 0, 0.0, np.where(y >= trials, 1.0, np.minimum(tail, 1.0)))

    def sf(self, y: Numbers) -> np.ndarray:
        return np.where(y < 0, 1.0, np.minimum(self._sum(lambda k: k > y), 1.0))

    def ppf(self, q: Numbers) -> np.ndarray:
        if self.formulas.ppf is not None:
            return self._call(self.formulas.ppf, q)
        nothing = np.zeros(np.broadcast(q, *self.values.values()).shape)
        return search_quantile(self.cdf, q, nothing, self.values["trials"], discrete=True)
