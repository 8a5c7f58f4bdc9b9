"""Priors that `propreg(..., priors={name: prior})` takes, in the units in which the summary reports that name.

A prior is cut off at its parameter's own range: `Normal(0, 50)` on `phi` is a half-normal.
"""

import math
import numbers
from collections.abc import Mapping
from dataclasses import astuple, dataclass, fields
from typing import ClassVar

from propreg.errors import PropregError

__all__ = ["Beta", "Gamma", "LogNormal", "Normal", "Prior", "Published", "StudentT", "Uniform", "published"]


@dataclass(frozen=True, repr=False)
class _Numbers:
    _positive: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        for name in (each.name for each in fields(self)):
            number, positive = getattr(self, name), name in self._positive
            if not isinstance(number, numbers.Real) or not math.isfinite(number) or (positive and number <= 0):
                kind = "a positive, finite number" if positive else "a finite number"
                raise PropregError(f"The `{name}` of a {type(self).__name__} prior must be {kind}, not {number!r}.")
            object.__setattr__(self, name, float(number))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{number:.4g}' for number in astuple(self))})"


class Prior(_Numbers):
    """A distribution for one reported quantity."""

    @property
    def support(self) -> tuple[float, float]:
        return -math.inf, math.inf


@dataclass(frozen=True, repr=False)
class Normal(Prior):
    """The normal distribution."""

    mean: float = 0.0
    sd: float = 1.0
    _positive = ("sd",)


@dataclass(frozen=True, repr=False)
class StudentT(Prior):
    """Student's t with `df` degrees of freedom, moved to `mean` and stretched by `sd`."""

    df: float
    mean: float = 0.0
    sd: float = 1.0
    _positive = ("df", "sd")


@dataclass(frozen=True, repr=False)
class LogNormal(Prior):
    """A positive quantity whose logarithm is Normal(mean, sd)."""

    mean: float = 0.0
    sd: float = 1.0
    _positive = ("sd",)
    support = (0.0, math.inf)


@dataclass(frozen=True, repr=False)
class Gamma(Prior):
    """The gamma distribution, whose mean is shape / rate."""

    shape: float
    rate: float
    _positive = ("shape", "rate")
    support = (0.0, math.inf)


@dataclass(frozen=True, repr=False)
class Beta(Prior):
    """The beta distribution on (0, 1), whose mean is a / (a + b)."""

    a: float
    b: float
    _positive = ("a", "b")
    support = (0.0, 1.0)


@dataclass(frozen=True, repr=False)
class Uniform(Prior):
    """Flat between `low` and `high`."""

    low: float = 0.0
    high: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low >= self.high:
            raise PropregError(f"A Uniform prior needs low < high, but has low={self.low:g} and high={self.high:g}.")

    @property
    def support(self) -> tuple[float, float]:
        return self.low, self.high


@dataclass(frozen=True, repr=False)
class Published(_Numbers):
    """See `published`."""

    g: float = 0.001
    _positive = ("g",)


def published(g: float = 0.001) -> Published:
    """The priors of Di Brisco, Migliorati and Ongaro (2020); `priors="published"` is `published()`.

    Normal(0, 100) on the raw coefficients of the mean and of phi, Gamma(g, g) on a constant phi, uniform on a
    constant p, k, w or alpha, and Normal(0, 1) on their coefficients. They depend on units and have no guards.
    """
    return Published(g)


Priors = Published | Mapping[str, Prior]
