"""Helpers for writing a family's kernel, and the way to call one on arrays."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types

from propreg.numerics.block import DATA, ETA, LOGP, NUDGED, REST, ROWS, SCRATCH, SIDE, SIZE, SLOPE, STRIP, VALUE
from propreg.numerics.compiled import Compiled, compiled, inlined
from propreg.numerics.lanes import WIDTH, Lanes, Mask, load, maximum, store
from propreg.numerics.memory import DOUBLES, Pointer, at, call, on_stack
from propreg.numerics.special import TINY, log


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
def logs(p: Lanes, q: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The logs of two mixing weights, and their derivatives."""
    return log(p), log(q), 1.0 / p, 1.0 / q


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


@compiled(types.float64(types.int64, types.int64, DOUBLES, DOUBLES, types.int64, types.int64, DOUBLES))
def _run(kernel: int, context: int, columns: Pointer, places: Pointer, width: int, n: int, out: Pointer) -> float:
    block = on_stack(SIZE)
    block[NUDGED], block[SCRATCH] = 0.0, math.nan
    for start in range(0, n, ROWS):
        count = min(ROWS, n - start)
        padded = -(-count // WIDTH) * WIDTH
        for j in range(width):
            strip = at(block, int(places[j]))
            for i in range(padded):
                strip[i] = columns[j * n + start + min(i, count - 1)]
        call(kernel, (block, padded, context))
        for i in range(count):
            out[start + i] = block[LOGP + i]
    return 0.0


def log_density(
    kernel: Compiled, context: np.ndarray, strips: Sequence[Any], values: Sequence[Any], eta: Any = 0.0
) -> np.ndarray:
    """A kernel's log-density at the DATA strips and the parameters' natural values, which all broadcast."""
    placed = {ETA: eta} | {DATA + j * STRIP: strip for j, strip in enumerate(strips)}
    for j, each in enumerate(values):
        placed |= {VALUE + j * STRIP: each, REST + j * STRIP: 1 - np.asarray(each)}
    columns = np.array(np.broadcast_arrays(*placed.values()), dtype=float, order="C")
    out = np.empty(columns.shape[1:])
    _run(kernel.address, context.ctypes.data, columns, np.array([*placed], dtype=float), len(placed), out.size, out)
    return out
