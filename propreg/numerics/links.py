"""Links between a linear predictor and a parameter's natural scale."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from propreg.numerics.block import ETA, LINK, RATE, REST, VALUE
from propreg.numerics.compiled import Compiled, compiled, inlined
from propreg.numerics.lanes import WIDTH, Lanes, load, minimum, store, where
from propreg.numerics.memory import Pointer
from propreg.numerics.special import cauchy_tail, exp, exp_pair, normal_tail


@inlined
def _put(block: Pointer, i: int, share: Lanes, rest: Lanes, rate: Lanes, low: float, high: float) -> None:
    store(block, VALUE + i, low + (high - low) * share)
    store(block, REST + i, (high - low) * rest)
    store(block, RATE + i, (high - low) * rate)


@inlined
def _put_symmetric(block: Pointer, i: int, tail: Lanes, rate: Lanes, low: float, high: float) -> None:
    below = load(block, ETA + i) < 0.0
    _put(block, i, where(below, tail, 1.0 - tail), where(below, 1.0 - tail, tail), rate, low, high)


@inlined
def _gumbel(eta: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    hazard = minimum(exp(eta), 600.0)
    survival, less_one = exp_pair(-hazard)
    return -less_one, survival, hazard * survival


@compiled(LINK)
def _logit(block: Pointer, count: int, low: float, high: float) -> float:
    for i in range(0, count, WIDTH):
        odds = exp(-abs(load(block, ETA + i)))
        most = 1.0 / (1.0 + odds)
        _put_symmetric(block, i, odds * most, odds * most * most, low, high)
    return 0.0


@compiled(LINK)
def _probit(block: Pointer, count: int, low: float, high: float) -> float:
    for i in range(0, count, WIDTH):
        tail, density = normal_tail(abs(load(block, ETA + i)))
        _put_symmetric(block, i, tail, density, low, high)
    return 0.0


@compiled(LINK)
def _cauchit(block: Pointer, count: int, low: float, high: float) -> float:
    for i in range(0, count, WIDTH):
        size = abs(load(block, ETA + i))
        _put_symmetric(block, i, cauchy_tail(size), (1 / math.pi) / (1.0 + size * size), low, high)
    return 0.0


@compiled(LINK)
def _cloglog(block: Pointer, count: int, low: float, high: float) -> float:
    for i in range(0, count, WIDTH):
        share, rest, rate = _gumbel(load(block, ETA + i))
        _put(block, i, share, rest, rate, low, high)
    return 0.0


@compiled(LINK)
def _loglog(block: Pointer, count: int, low: float, high: float) -> float:
    for i in range(0, count, WIDTH):
        rest, share, rate = _gumbel(-load(block, ETA + i))
        _put(block, i, share, rest, rate, low, high)
    return 0.0


@compiled(LINK)
def _log(block: Pointer, count: int, low: float, high: float) -> float:
    for i in range(0, count, WIDTH):
        value = exp(load(block, ETA + i))
        store(block, VALUE + i, value)
        store(block, RATE + i, value)
    return 0.0


@compiled(LINK)
def _identity(block: Pointer, count: int, low: float, high: float) -> float:
    for i in range(0, count, WIDTH):
        store(block, VALUE + i, load(block, ETA + i))
        store(block, RATE + i, 1.0)
    return 0.0


_Map = Callable[[Any], Any]
_FORMS: dict[str, tuple[_Map, _Map, Compiled]] = {
    "logit": (special.logit, special.expit, _logit),
    "probit": (special.ndtri, special.ndtr, _probit),
    "cloglog": (lambda m: np.log(-np.log1p(-m)), lambda eta: -np.expm1(-np.exp(eta)), _cloglog),
    "loglog": (lambda m: -np.log(-np.log(m)), lambda eta: np.exp(-np.exp(-eta)), _loglog),
    "cauchit": (lambda m: -1 / np.tan(np.pi * m), lambda eta: np.arctan2(1, -eta) / np.pi, _cauchit),
    "log": (np.log, np.exp, _log),
    "identity": (np.asarray, np.asarray, _identity),
}
UNIT_LINKS = ("logit", "probit", "cloglog", "loglog", "cauchit")


@dataclass(frozen=True)
class Link:
    """A named link. Those of UNIT_LINKS map onto the interval from `low` to `high`."""

    name: str
    low: float = 0.0
    high: float = 1.0

    @property
    def kernel(self) -> Compiled:
        return _FORMS[self.name][2]

    def __call__(self, value: Any) -> Any:
        """The linear predictor that gives a natural value."""
        share = (np.asarray(value, dtype=float) - self.low) / (self.high - self.low)
        with np.errstate(divide="ignore"):
            return _FORMS[self.name][0](share)

    def inverse(self, eta: Any) -> Any:
        """The natural value at a linear predictor."""
        with np.errstate(over="ignore"):
            share = _FORMS[self.name][1](eta)
        return share if (self.low, self.high) == (0, 1) else self.low + (self.high - self.low) * share

    def rate(self, eta: Any) -> Any:
        """The derivative of `inverse`, to about 8 digits."""
        if self.name == "identity":
            return np.ones_like(eta)
        return (self.inverse(eta + 1e-5) - self.inverse(eta - 1e-5)) / 2e-5
