"""Quantities that depend on theta, with their errors and intervals: from posterior draws, or by the delta method."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy import special


def tail_quantiles(draws: np.ndarray, tail: float) -> np.ndarray:
    """The lower and upper quantile over the first axis. Sorting is the quicker way, and copes with infinities."""
    ordered, place = np.sort(draws, axis=0), np.array([tail, 1 - tail]) * (len(draws) - 1)
    below, above = ordered[np.floor(place).astype(int)], ordered[np.ceil(place).astype(int)]
    with np.errstate(invalid="ignore"):
        return np.where(below == above, below, below + (place % 1 * (above - below).T).T)


def t_quantile(df: float, probability: float) -> float:
    """Of Student's t, which is the normal when `df` is infinite."""
    return float(special.ndtri(probability) if np.isinf(df) else special.stdtrit(df, probability))


def two_sided_pvalue(df: float, statistic: np.ndarray) -> np.ndarray:
    """Under Student's t, which is the normal when `df` is infinite."""
    return 2 * (special.ndtr(-np.abs(statistic)) if np.isinf(df) else special.stdtr(df, -np.abs(statistic)))


@dataclass(frozen=True)
class Uncertain(ABC):
    """Several quantities, known by their `values` at an estimate's probes, shaped (probe, quantity)."""

    values: np.ndarray
    #: What a table calls the result of `evidence`.
    evidence_name: ClassVar[str]

    def apply(self, function: Callable[[np.ndarray], np.ndarray]) -> Self:
        """Other quantities, which are a function of these. It must treat each line of `values` by itself."""
        with np.errstate(all="ignore"):
            return replace(self, values=function(self.values))

    @property
    @abstractmethod
    def estimate(self) -> np.ndarray:
        """The posterior mean, or the value at the maximum."""

    @property
    @abstractmethod
    def se(self) -> np.ndarray:
        """The posterior sd, or the standard error."""

    @property
    @abstractmethod
    def covariance(self) -> np.ndarray:
        """Of the quantities with one another."""

    @abstractmethod
    def interval(self, level: float) -> np.ndarray:
        """The lower and the upper ends, shaped (2, quantity)."""

    @abstractmethod
    def evidence(self) -> np.ndarray:
        """Against a value of 0: the posterior probability of the estimate's sign, or a two-sided p-value."""


@dataclass(frozen=True)
class Drawn(Uncertain):
    """The probes are posterior draws."""

    evidence_name = "probability"

    @property
    def estimate(self) -> np.ndarray:
        return self.values.mean(axis=0)

    @property
    def se(self) -> np.ndarray:
        return self.values.std(axis=0, ddof=1)

    @property
    def covariance(self) -> np.ndarray:
        return np.atleast_2d(np.cov(self.values.T))

    def interval(self, level: float) -> np.ndarray:
        return tail_quantiles(self.values, (1 - level) / 2)

    def evidence(self) -> np.ndarray:
        estimate = self.estimate
        return np.where(self.se > 0, (self.values * np.sign(estimate) > 0).mean(axis=0), np.nan)


@dataclass(frozen=True)
class Linearised(Uncertain):
    """The probes are the maximum, then a step up in each coordinate of theta, then a step down in each.

    By the delta method, quantities f have the covariance J' V J, where V is the covariance of those coordinates and
    J[i] = (f(theta + steps[i]) - f(theta - steps[i])) / (2 steps[i]).
    """

    steps: np.ndarray
    theta_covariance: np.ndarray
    df: float
    evidence_name = "pvalue"

    @cached_property
    def _jacobian(self) -> np.ndarray:
        up, down = np.split(self.values[1:], 2)
        with np.errstate(invalid="ignore"):
            return (up - down) / (2 * self.steps[:, None])

    @property
    def estimate(self) -> np.ndarray:
        return self.values[0]

    @cached_property
    def se(self) -> np.ndarray:
        if not len(self.steps):
            return np.full(self.values.shape[1], np.nan)
        return np.sqrt(np.maximum((self._jacobian * (self.theta_covariance @ self._jacobian)).sum(axis=0), 0))

    @property
    def covariance(self) -> np.ndarray:
        return self._jacobian.T @ self.theta_covariance @ self._jacobian

    def interval(self, level: float) -> np.ndarray:
        return self.estimate + np.outer([1, -1], t_quantile(self.df, (1 - level) / 2) * self.se)

    def evidence(self) -> np.ndarray:
        return two_sided_pvalue(self.df, self.estimate / np.where(self.se > 0, self.se, np.nan))
