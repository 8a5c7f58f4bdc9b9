"""Small matrices: several along a first axis, of which any may fail to be positive definite; and blocks."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg


def restricted(matrices: np.ndarray, free: np.ndarray) -> np.ndarray:
    """The matrices on their free entries, and the identity on the others."""
    return np.where(free[:, None] & free[..., None], matrices, np.eye(free.shape[1]))


def is_definite(matrices: np.ndarray) -> np.ndarray:
    """Whether each has positive pivots, and so a Cholesky factor."""
    definite = np.isfinite(matrices).all(axis=(1, 2))
    if len(matrices) <= matrices.shape[1] ** 2:
        return definite & np.array([not linalg.lapack.dpotrf(each)[1] for each in matrices], bool)
    # Many small ones are quicker to eliminate together.
    rest = np.ascontiguousarray(matrices.T)
    with np.errstate(all="ignore"):
        while len(rest):
            definite &= rest[0, 0] > 0
            rest = rest[1:, 1:] - rest[1:, :1] * (rest[:1, 1:] / rest[0, 0])
    return definite


def block_diagonal(blocks: Sequence[np.ndarray]) -> np.ndarray:
    """scipy's `block_diag`, whose checks take a tenth of a small fit's time."""
    result, row, column = np.zeros([sum(each.shape[axis] for each in blocks) for axis in (0, 1)]), 0, 0
    for block in blocks:
        result[row : (row := row + block.shape[0]), column : (column := column + block.shape[1])] = block
    return result
