"""Calling the pilot's compiled loops on arrays."""

import functools
from collections.abc import Mapping

import numpy as np
from numba.extending import get_cython_function_address

from propreg.model.pilot_kernels import fits
from propreg.numerics.compiled import Compiled
from propreg.numerics.lanes import WIDTH
from propreg.numerics.memory import Arena


def run(loop: Compiled, kind: np.dtype, arrays: Mapping[str, np.ndarray], numbers: Mapping[str, float]) -> None:
    """Call a loop on a record of this kind. The arrays that it writes to must be contiguous."""
    arena, (*stack, width, rows) = Arena(), arrays["columns"].shape
    spare = np.empty(fits.room(max(rows, int(numbers.get("n_judges", 0))), width))
    everything = {**arrays, "spare": spare, "tools": _tools()}
    addresses = {name: arena.address(each, np.int64 if name == "tools" else float) for name, each in everything.items()}
    loop(arena.record(kind, count=stack[0] if stack else 1, rows=rows, width=width, **addresses, **numbers))


def quantiles(values: np.ndarray, weights: np.ndarray, level: float) -> np.ndarray:
    """For each row of a matrix, as a column: the least value at or below which this share of the weight lies."""
    (count, rows), out = values.shape, np.empty((len(values), 1))
    masses = np.ascontiguousarray(weights, float).reshape(count, rows)
    fits.quantiles(np.ascontiguousarray(values, float), masses, count, rows, level, np.empty(2 * (rows + WIDTH)), out)
    return out


def bulk(values: np.ndarray, weights: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    """Each row's median, and the distance from it within which this share of the other values lie, or 0."""
    median = quantiles(values, weights, 0.5)
    distances = np.abs(values - median)
    # Ties at the median say nothing of the spread.
    return median, quantiles(distances, weights * (distances > 0), share)


@functools.cache
def _tools() -> np.ndarray:
    dsyrk = get_cython_function_address("scipy.linalg.cython_blas", "dsyrk")
    return np.array([dsyrk, fits.quantiles.address, fits.least_squares.address])
