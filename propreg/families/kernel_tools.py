"""Helpers for writing a family's kernel, and the way to call one on arrays."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numba import types

from propreg.numerics.arrays import Numbers
from propreg.numerics.beta_density import Terms
from propreg.numerics.block import DATA, DIRECT, ETA, LOGP, NUDGED, REST, ROWS, SCRATCH, SIDE, SIZE, SLOPE, STRIP, VALUE
from propreg.numerics.compiled import compiled, inlined
from propreg.numerics.lanes import WIDTH, Lanes, Mask, any_lane, load, maximum, store, where
from propreg.numerics.memory import DOUBLES, Pointer, at, call, on_stack
from propreg.numerics.special import TINY, log


class Kernel(Protocol):
    """A C function of the signature `numerics.block.KERNEL`."""

    @property
    def address(self) -> int: ...


class Routine(NamedTuple):
    """A kernel and the array that it needs."""

    kernel: Kernel
    context: np.ndarray

    @property
    def addresses(self) -> tuple[int, int]:
        """For the context of a kernel that calls this one. They are valid while the routine lives."""
        return self.kernel.address, self.context.ctypes.data


def no_context() -> np.ndarray:
    return np.zeros(1, dtype=np.int64)


@inlined
def data(block: Pointer, i: int, j: int) -> Lanes:
    """The j-th strip of the response, from row i on."""
    return load(block, DATA + j * STRIP + i)


@inlined
def value(block: Pointer, i: int, j: int) -> Lanes:
    """The j-th parameter, from row i on."""
    return load(block, VALUE + j * STRIP + i)


@inlined
def share(block: Pointer, i: int, j: int) -> tuple[Lanes, Lanes]:
    """The j-th parameter, which lies in the unit interval, and one minus it."""
    return maximum(value(block, i, j), TINY), maximum(load(block, REST + j * STRIP + i), TINY)


@inlined
def weight_terms(block: Pointer, i: int, j: int) -> Terms:
    """For the mixing weights p and q = 1 - p of the j-th parameter: p, their logs, and the derivatives of those.

    A weight of 0 loses to any log-density.
    """
    p, q = share(block, i, j)
    return p, where(p > TINY, log(p), -1 / TINY), where(q > TINY, log(q), -1 / TINY), 1.0 / p, 1.0 / q


@inlined
def refreshed_weights(terms: Terms, block: Pointer, i: int, j: int) -> Terms:
    """A kernel keeps `weight_terms` for as long as the weights stay the same."""
    return weight_terms(block, i, j) if any_lane(share(block, i, j)[0] != terms[0]) else terms


@inlined
def put(block: Pointer, i: int, logp: Lanes, slopes: tuple[Lanes, ...]) -> None:
    """Hand back the log-density and its derivative in each parameter."""
    store(block, LOGP + i, logp)
    for j in range(len(slopes)):
        store(block, SLOPE + j * STRIP + i, slopes[j])


@inlined
def below_kink(block: Pointer, i: int, gap: Lanes) -> Mask:
    """Where gap < 0. The answer is held while the model differences the scores, which must not straddle a kink."""
    if block[NUDGED] == 0.0:
        store(block, SIDE + i, gap)
    return load(block, SIDE + i) < 0.0


@compiled(types.float64(types.int64, types.int64, DOUBLES, DOUBLES, types.int64, types.int64, types.int64, DOUBLES))
def run_kernel(
    kernel: int, context: int, columns: Pointer, places: Pointer, width: int, lines: int, n: int, out: Pointer
) -> float:
    """Copy `width` columns of n rows to the first `places`, and fill `lines` lines of `out` from the next ones."""
    block = on_stack(SIZE)
    block[NUDGED], block[SCRATCH] = 0.0, math.nan
    for i in range(ROWS):
        block[DIRECT + i] = 0.0
    for start in range(0, n, ROWS):
        count = min(ROWS, n - start)
        padded = -(-count // WIDTH) * WIDTH
        for j in range(width):
            strip = at(block, int(places[j]))
            for i in range(padded):
                strip[i] = columns[j * n + start + min(i, count - 1)]
        call(kernel, (block, padded, context))
        for j in range(lines):
            strip = at(block, int(places[width + j]))
            for i in range(count):
                out[j * n + start + i] = strip[i]
    return 0.0


def strip_places(strips: int, parameters: int) -> np.ndarray:
    """For `run_kernel`. In: DATA, the first ETA, each VALUE, each REST. Out: LOGP, DIRECT, each SLOPE."""
    runs = [(DATA, strips), (ETA, 1), (VALUE, parameters), (REST, parameters)]
    runs += [(LOGP, 1), (DIRECT, 1), (SLOPE, parameters)]
    return np.array([first + j * STRIP for first, count in runs for j in range(count)], dtype=float)


def kernel_lines(routine: Routine, places: np.ndarray, inputs: Sequence[Numbers], lines: int) -> np.ndarray:
    """The first `lines` outputs along a new first axis, at inputs that broadcast: see `strip_places`."""
    columns = np.empty((len(inputs), *np.broadcast(*inputs).shape))
    for j, each in enumerate(inputs):
        columns[j] = each
    out = np.empty((lines, *columns.shape[1:]))
    run_kernel(*routine.addresses, columns, places, len(inputs), lines, out[0].size, out)
    return out


def log_density(
    routine: Routine, strips: Sequence[Numbers], values: Sequence[Numbers], eta: Numbers = 0.0
) -> np.ndarray:
    """A kernel's log-density at the response's strips and the parameters' natural values, which all broadcast."""
    inputs = [*strips, eta, *values, *(1 - np.asarray(each) for each in values)]
    return kernel_lines(routine, strip_places(len(strips), len(values)), inputs, 1)[0, ...]
