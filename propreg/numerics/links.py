"""Links between a linear predictor and a parameter's natural scale."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from propreg.numerics.block import ETA, LINK, RATE, REST, VALUE
from propreg.numerics.compiled import Compiled, compiled, inlined
from propreg.numerics.lanes import WIDTH, Lanes, load, maximum, minimum, store, where
from propreg.numerics.memory import Pointer
from propreg.numerics.special import cauchy_tail, exp, exp_pair, log, normal_tail

# The log link of a mean leaves exp(eta) this far below eta = 0, and then falls towards 1 as this power.
_WALL, _WALL_POWER = 1e-6, 20.0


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
        above = exp(load(block, ETA + i))
        store(block, VALUE + i, low + above)
        store(block, RATE + i, above)
    return 0.0


@compiled(LINK)
def _log_of_share(block: Pointer, count: int, low: float, high: float) -> float:
    """min(exp(eta), 1), with the corner rounded.

    A hard cap would leave a row beyond it no gradient to lead it back. So from eta = -w on, the distance from 1 is
    that at -w times (1 + s (eta + w) / m)^-m, where s = 1 / expm1(w) keeps the slope continuous.
    """
    for i in range(0, count, WIDTH):
        eta = load(block, ETA + i)
        share, less_one = exp_pair(minimum(eta, -_WALL))
        stretch = 1.0 + maximum(eta + _WALL, 0.0) / (_WALL_POWER * math.expm1(_WALL))
        fall = exp(-_WALL_POWER * log(stretch))
        rest = -less_one * fall
        _put(block, i, where(eta < -_WALL, share, 1.0 - rest), rest, share * fall / stretch, low, high)
    return 0.0


@compiled(LINK)
def _identity(block: Pointer, count: int, low: float, high: float) -> float:
    for i in range(0, count, WIDTH):
        store(block, VALUE + i, load(block, ETA + i))
        store(block, RATE + i, 1.0)
    return 0.0


#: The functions that an inverse link may use, by the names that `pytensor.tensor` has for them too.
NUMPY = SimpleNamespace(
    exp=np.exp, expm1=np.expm1, minimum=np.minimum, arctan2=np.arctan2, expit=special.expit, erfc=special.erfc
)


class _Form(NamedTuple):
    """A link from the unit interval, or from the positive or the real numbers.

    Attributes
    ----------
    inverse
        A function of a library, NUMPY or PyTensor's, and of eta. So one formula serves results and PyMC's graphs.
    kernel
        The inverse again, compiled, with its derivative and its distance from the top.
    """

    forward: Callable[[Any], Any]
    inverse: Callable[[Any, Any], Any]
    kernel: Compiled


_FORMS = {
    "logit": _Form(special.logit, lambda lib, eta: lib.expit(eta), _logit),
    "probit": _Form(special.ndtri, lambda lib, eta: 0.5 * lib.erfc(-eta * math.sqrt(0.5)), _probit),
    "cloglog": _Form(lambda m: np.log(-np.log1p(-m)), lambda lib, eta: -lib.expm1(-lib.exp(eta)), _cloglog),
    "loglog": _Form(lambda m: -np.log(-np.log(m)), lambda lib, eta: lib.exp(-lib.exp(-eta)), _loglog),
    "cauchit": _Form(lambda m: -1 / np.tan(np.pi * m), lambda lib, eta: lib.arctan2(1.0, -eta) / np.pi, _cauchit),
    "log": _Form(np.log, lambda lib, eta: lib.exp(lib.minimum(eta, 0.0)), _log_of_share),
    "identity": _Form(np.asarray, lambda _, eta: eta, _identity),
}
_UNCAPPED_LOG = _Form(np.log, lambda lib, eta: lib.exp(eta), _log)
#: The links of a proportion's mean, the default first.
UNIT_LINKS = tuple(name for name in _FORMS if name != "identity")
# A central difference over this step keeps about eight digits.
_RATE_STEP = 1e-5


@dataclass(frozen=True)
class Link:
    """A named link. Those of UNIT_LINKS map onto the interval from `low` to `high`.

    The log link stops at a finite `high`; with an infinite one, its inverse is low + exp(eta).
    """

    name: str
    low: float = 0.0
    high: float = 1.0

    @property
    def _form(self) -> _Form:
        return _UNCAPPED_LOG if math.isinf(self.high) else _FORMS[self.name]

    @property
    def _width(self) -> float:
        return 1.0 if math.isinf(self.high) else self.high - self.low

    @property
    def kernel(self) -> Compiled:
        return self._form.kernel

    def __call__(self, value: Any) -> Any:
        """The linear predictor that gives a natural value."""
        with np.errstate(divide="ignore"):
            return self._form.forward((np.asarray(value, dtype=float) - self.low) / self._width)

    def inverse(self, eta: Any, lib: SimpleNamespace | ModuleType = NUMPY) -> Any:
        """The natural value at a linear predictor, which is an array, or a tensor if `lib` is `pytensor.tensor`."""
        with np.errstate(over="ignore"):
            share = self._form.inverse(lib, eta)
        return share if (self.low, self._width) == (0, 1) else self.low + self._width * share

    def rate(self, eta: Any) -> Any:
        """The derivative of `inverse`."""
        if self.name == "identity":
            return np.ones_like(eta)
        return (self.inverse(eta + _RATE_STEP) - self.inverse(eta - _RATE_STEP)) / (2 * _RATE_STEP)
