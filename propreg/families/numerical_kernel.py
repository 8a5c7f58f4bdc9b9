"""A kernel from a plain Python function of arrays, with its derivatives by differences."""

import ctypes
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from propreg.families.base import Parameter
from propreg.families.supports import Support
from propreg.numerics.block import DATA, HIGH, INNER, LOGP, LOW, SLOPE, STRIP, VALUE

_C_KERNEL = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
# The five-point rule: f' = sum of weight f(x + move h) / h, with an error that goes as h^4.
_MOVES, _WEIGHTS = np.array([-2.0, -1.0, 1.0, 2.0]), np.array([1.0, -8.0, 8.0, -1.0]) / 12
# A step, as a share of the parameter's own scale. It leaves the slopes some 11 digits, of which the model's difference
# of them, the curvature, takes 6.
_STEP = 1e-3
# A value stays this far inside a finite end of its range, as a share of that end, so that a step can be told from none.
_MARGIN, _LEAST = 1e-12, 1e-200


@dataclass(frozen=True, eq=False)
class NumericalKernel:
    """The kernel of `function(y, **values)`, or with `on_intervals`, of `function(low, high, **values)`.

    Compiled code calls back into Python once for each block of rows, with every moved value in one array.
    """

    function: Callable[..., Any]
    parameters: Sequence[Parameter]
    support: Support
    on_intervals: bool = False

    @cached_property
    def _callback(self) -> Any:
        return _C_KERNEL(self._run)

    @property
    def address(self) -> int:
        return ctypes.cast(self._callback, ctypes.c_void_p).value or 0

    def __reduce__(self) -> tuple:
        return type(self), (self.function, self.parameters, self.support, self.on_intervals)

    def _run(self, address: int, count: int, _context: int) -> float:
        block, size = np.ctypeslib.as_array((ctypes.c_double * INNER).from_address(address)), len(self.parameters)

        def strips(first: int, number: int = 1) -> np.ndarray:
            return block[first : first + number * STRIP].reshape(number, STRIP)[:, :count]

        # An exception cannot pass through compiled code. Python prints it, and the fit sees NaN.
        strips(LOGP)[:] = strips(SLOPE, size)[:] = np.nan
        y, second = strips(DATA, 2).copy()
        known = [strips(end)[0].copy() for end in (LOW, HIGH)] if self.on_intervals else [y]
        extras = {"trials": y + second} if self.support.counts else {}
        values, steps = {}, np.empty((size, count))
        with np.errstate(all="ignore"):
            for j, (parameter, given) in enumerate(zip(self.parameters, strips(VALUE, size), strict=True)):
                value = _inside(parameter, given)
                steps[j] = _STEP * _scale(parameter, value, None if j or self.support.counts else y)
                moved = values[parameter.name] = np.tile(value, (1 + size * len(_MOVES), 1))
                moved[1 + j * len(_MOVES) :][: len(_MOVES)] += _MOVES[:, None] * steps[j]
            logp = self.function(*known, **values, **extras)
            slopes = _WEIGHTS @ logp[1:].reshape(size, len(_MOVES), count) / steps
        # A formula that overflows must not pass for a perfect fit. A row that is impossible nearby has no slope.
        strips(LOGP)[:] = np.where(logp[0] == np.inf, np.nan, logp[0])
        strips(SLOPE, size)[:] = np.where(np.isfinite(slopes), slopes, 0.0)
        return 0.0


def _inside(parameter: Parameter, value: np.ndarray) -> np.ndarray:
    low, high = parameter.low, parameter.high
    if math.isfinite(low):
        value = np.maximum(value, low + max(_MARGIN * abs(low), _LEAST))
    return np.minimum(value, high - max(_MARGIN * abs(high), _LEAST)) if math.isfinite(high) else value


def _scale(parameter: Parameter, value: np.ndarray, y: np.ndarray | None) -> np.ndarray:
    """A change in the parameter over which the log-density is smooth. For mu, the responses' distance shows it."""
    room = np.minimum(value - parameter.low, parameter.high - value)
    if y is None:
        return room if math.isfinite(parameter.low) else np.maximum(np.abs(value), 1.0)
    distance = np.abs(y - value)
    typical = np.partition(distance, len(y) // 2)[len(y) // 2]
    return np.minimum(room, np.maximum(np.maximum(distance, typical), 1e-10 * np.abs(value) + _LEAST))
