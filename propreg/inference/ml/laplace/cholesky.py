"""The Cholesky factor of the group effects' precision, and the entries of its inverse that the rows need.

A chain of nested groupings, finest first, is eliminated with no fill, at a cost in proportion to its levels. The
groupings that cross it are left as a dense square, for LAPACK. The sparse solvers on PyPI give no entries of the
inverse short of the whole, and the gradient needs those.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from propreg.inference.ml.laplace.kernels import elimination
from propreg.numerics.memory import Arena


class Pattern:
    """Which entries of a symmetric matrix are stored, and where: see `elimination.PATTERN`.

    Parameters
    ----------
    rows, columns
        The entries that may be other than 0, with repeats, each on or below the diagonal. Eliminating the first
        `n_sparse` columns must fill no other entry of those columns.

    Attributes
    ----------
    places
        Where each of those entries is stored.
    length
        How many numbers are stored.
    """

    def __init__(self, size: int, n_sparse: int, rows: np.ndarray, columns: np.ndarray) -> None:
        self.size, self.n_sparse, self.n_dense = size, n_sparse, size - n_sparse
        compressed = columns < n_sparse
        keys, ranks = np.unique((columns * size + rows)[compressed], return_inverse=True)
        self.places = len(keys) + (columns - n_sparse) * self.n_dense + rows - n_sparse
        self.places[compressed] = ranks
        self.length = len(keys) + self.n_dense**2
        self.starts, self.rows = keys.searchsorted(np.arange(n_sparse + 1) * size), keys % size
        self._arena = Arena()
        starts, rows_at = (self._arena.address(each, np.int64) for each in (self.starts, self.rows))
        self.address = self._arena.record(elimination.PATTERN, size=size, sparse=n_sparse, starts=starts, rows=rows_at)

    def square(self, entries: np.ndarray) -> np.ndarray:
        """A view of the dense square, which LAPACK can overwrite."""
        return entries[len(self.rows) :].reshape(self.n_dense, self.n_dense).T

    def factorise(self, entries: np.ndarray) -> "Cholesky | None":
        """The factor of the matrix with these entries, which it overwrites; None unless that is positive definite."""
        log_determinant = elimination.eliminate(self.address, entries)
        if self.n_dense and math.isfinite(log_determinant):
            root, failed = lapack.dpotrf(self.square(entries), lower=True, overwrite_a=True)
            log_determinant += math.nan if failed else 2 * np.log(root.diagonal()).sum()
        return Cholesky(self, entries, log_determinant) if math.isfinite(log_determinant) else None


@dataclass(frozen=True)
class Cholesky:
    """The lower triangular L of a matrix L L'."""

    pattern: Pattern
    entries: np.ndarray
    log_determinant: float

    def solve(self, sides: np.ndarray) -> np.ndarray:
        """The inverse of L L', times a vector or a matrix."""
        pattern, solution = self.pattern, np.array(sides, order="C")
        count = solution.size // pattern.size
        elimination.solve_forward(pattern.address, self.entries, solution, count)
        if pattern.n_dense:
            crossed = solution[pattern.n_sparse :]
            crossed[...] = lapack.dpotrs(pattern.square(self.entries), crossed, lower=True)[0]
        elimination.solve_backward(pattern.address, self.entries, solution, count)
        return solution

    def inverse(self) -> np.ndarray:
        """The stored entries of the inverse of L L'."""
        pattern, inverse = self.pattern, np.zeros(self.pattern.length)
        if pattern.n_dense:
            pattern.square(inverse)[...] = lapack.dpotri(pattern.square(self.entries), lower=True)[0]
        elimination.invert(pattern.address, self.entries, inverse)
        return inverse

    def matrix(self) -> sparse.csc_array:
        """L itself."""
        pattern = self.pattern
        compressed = (self.entries[: len(pattern.rows)], pattern.rows, pattern.starts)
        left = sparse.csc_array(compressed, shape=(pattern.size, pattern.n_sparse))
        if not pattern.n_dense:
            return left
        corner = sparse.csc_array(pattern.square(self.entries))
        right = (corner.data, corner.indices + pattern.n_sparse, corner.indptr)
        return sparse.hstack([left, sparse.csc_array(right, shape=(pattern.size, pattern.n_dense))], format="csc")
