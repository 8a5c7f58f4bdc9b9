"""What a maximum of the marginal likelihood knows of the group effects."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from propreg.importing import first_use


@dataclass(frozen=True)
class Compressed:
    """A square sparse matrix as plain arrays: column j has the `values` and `rows` from starts[j] to starts[j + 1]."""

    values: np.ndarray
    rows: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, matrix: sparse.csc_array) -> "Compressed":
        return cls(matrix.data, matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64))

    def matrix(self) -> sparse.csc_array:
        """A copy, whose entries have been checked to lie inside it."""
        size = len(self.starts) - 1
        matrix = sparse.csc_array((self.values, self.rows, self.starts), shape=(size, size), copy=True)
        matrix.check_format()
        # Older releases of SciPy solve only with 32-bit indices.
        matrix.indices, matrix.indptr = sparse.safely_cast_index_arrays(matrix)
        return matrix


@dataclass(frozen=True)
class Conditional:
    """A normal law for theta's latent part, given the data and the parameters. Theta holds its mean at the estimate.

    Attributes
    ----------
    method
        How the effects were integrated out, in words.
    variances
        Each effect's.
    slopes
        The derivatives of the mean in the parameters, shaped (effect, parameter).
    root, loadings
        The effects are `loadings @ u` from their mean, where u has the precision `root @ root.T`.
    correction
        After quadrature, what that added to the log-likelihood of the approximation that several groupings would get.
    """

    method: str
    variances: np.ndarray
    slopes: np.ndarray
    root: Compressed
    loadings: Compressed
    correction: float | None = None

    def deviations(self, standard: np.ndarray) -> np.ndarray:
        """The effects' distances from their mean, for standard normal numbers. Both are shaped (draw, effect)."""
        with first_use:
            from scipy.sparse.linalg import spsolve_triangular

        return (self.loadings.matrix() @ spsolve_triangular(self.root.matrix().T, standard.T, lower=False)).T

    def directions(self, most: int) -> np.ndarray:
        """Up to `most` deviations whose outer products add up to the covariance, or about that."""
        return self.deviations(spanning_normals(len(self.variances), most))

    def sds(self, covariance: np.ndarray) -> np.ndarray:
        """Each effect's, with what the parameters add when they have this covariance (Kass and Steffey 1989)."""
        return np.sqrt(self.variances + ((self.slopes @ covariance) * self.slopes).sum(axis=1))


def spanning_normals(size: int, most: int) -> np.ndarray:
    """Up to `most` rows of this size whose outer products add up to the identity; to about it, if the size is greater.

    Each run of that many entries takes the rows of one Hadamard matrix, which are orthogonal, under signs of its own.
    So a variance within a run is exact, and one across the runs is right on average.
    """
    if size <= most:
        return np.eye(size)
    count = 2 ** (most.bit_length() - 1)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (count, -(-size // count), 1))
    return (signs * linalg.hadamard(count)[:, None]).reshape(count, -1)[:, :size] / np.sqrt(count)
