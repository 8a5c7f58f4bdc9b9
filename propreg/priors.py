"""Priors that `propreg(..., priors={name: prior})` takes, in the units in which the summary reports that name.

A prior is cut off at its parameter's own range: `Normal(0, 50)` on `phi` is a half-normal.
"""

import functools
import math
import numbers
import sys
from collections.abc import Mapping
from dataclasses import astuple, dataclass, fields
from typing import Any, ClassVar, TypeVar, dataclass_transform

from propreg.errors import PropregError

__all__ = ["Beta", "Gamma", "LogNormal", "Normal", "Prior", "Published", "StudentT", "Uniform", "published"]

_T = TypeVar("_T")


@dataclass_transform(frozen_default=True)
def _record(kind: type[_T]) -> type[_T]:
    """A frozen dataclass that names its arguments when given others: libraries call them mu, sigma, loc or scale."""
    made: Any = dataclass(frozen=True, repr=False)(kind)
    plain = made.__init__

    @functools.wraps(plain)
    def checked(self: Any, *values: Any, **named: Any) -> None:
        try:
            plain(self, *values, **named)
        except TypeError as error:
            names = ", ".join(each.name for each in fields(made))
            raise PropregError(f"{error}. Write {kind.__name__}({names}).") from None

    made.__init__ = checked
    return kind


@dataclass(frozen=True, repr=False)
class _Numbers:
    _positive: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        for name in (each.name for each in fields(self)):
            number, positive = getattr(self, name), name in self._positive
            huge = isinstance(number, int) and abs(number) > sys.float_info.max
            if huge or not isinstance(number, numbers.Real) or not math.isfinite(number) or (positive and number <= 0):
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


@_record
class Normal(Prior):
    """The normal distribution."""

    mean: float = 0.0
    sd: float = 1.0
    _positive = ("sd",)


@_record
class StudentT(Prior):
    """Student's t with `df` degrees of freedom, moved to `mean` and stretched by `sd`."""

    df: float
    mean: float = 0.0
    sd: float = 1.0
    _positive = ("df", "sd")


@_record
class LogNormal(Prior):
    """A positive quantity whose logarithm is Normal(mean, sd)."""

    mean: float = 0.0
    sd: float = 1.0
    _positive = ("sd",)
    support = (0.0, math.inf)


@_record
class Gamma(Prior):
    """The gamma distribution, whose mean is shape / rate."""

    shape: float
    rate: float
    _positive = ("shape", "rate")
    support = (0.0, math.inf)


@_record
class Beta(Prior):
    """The beta distribution on (0, 1), whose mean is a / (a + b)."""

    a: float
    b: float
    _positive = ("a", "b")
    support = (0.0, 1.0)


@_record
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


@_record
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


#: The priors that the engines can evaluate.
KINDS = (Normal, StudentT, LogNormal, Gamma, Beta, Uniform)
Priors = Published | Mapping[str, Prior]
