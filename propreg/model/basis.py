"""Orthonormal coordinates for a design's columns, so that neither priors nor numerics depend on their units."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from propreg.errors import PropregError, listed

# The rows are read this many at a time, so that no weighted copy of the design is made.
_CHUNK = 32768
# X'X has twelve digits to spare if the earlier columns leave this share of each one's squares, and nothing underflows.
_LEAST_LEFT, _LEAST_SQUARE = 1e-4, 1e-250
# A column is aliased if the earlier ones leave less than this share of its variation, as in R, or of its size.
_ALIASED, _ROUNDING = 1e-7, 1e-12
# The columns that make up an aliased one have at least this share of the largest one's part.
_NAMED_SHARE = 1e-6


@dataclass(frozen=True)
class Basis:
    """X = Q R, where Q's columns are orthogonal with a mean square of 1. The model works with theta = R beta.

    Attributes
    ----------
    root, inverse
        R, upper triangular with a positive diagonal, and its inverse.
    level
        The means of Q's columns: the theta that comes nearest to a linear predictor of 1 in every row.
    """

    root: np.ndarray
    inverse: np.ndarray
    level: np.ndarray


CONSTANT = Basis(np.ones((1, 1)), np.ones((1, 1)), np.ones(1))


def orthonormal_basis(matrix: np.ndarray, weights: np.ndarray | None, names: Sequence[str], owner: str) -> Basis:
    """The basis of a design, or an error that names an aliased column. `owner` names the design in it."""
    n, width = matrix.shape
    total = n if weights is None else weights.sum()
    chunks = [slice(start, start + _CHUNK) for start in range(0, n, _CHUNK)]

    def weighted(rows: slice) -> np.ndarray:
        return matrix[rows] if weights is None else matrix[rows] * np.sqrt(weights[rows, None])

    with np.errstate(all="ignore"):
        gram = sum(part.T @ part for part in map(weighted, chunks))
        root, failed = linalg.lapack.dpotrf(gram) if width else (gram, 0)
        well_conditioned = (
            not failed and (np.diag(root) ** 2 > np.maximum(_LEAST_LEFT * np.diag(gram), _LEAST_SQUARE)).all()
        )
    if not well_conditioned:
        # Squaring the columns has cost too many digits; Householder's QR keeps them.
        root = np.zeros((width, width))
        for rows in chunks:
            root = triangular_root(np.vstack([root, weighted(rows)]))
        _refuse_aliased(root, names, owner)
    root = root / np.sqrt(total)
    inverse = linalg.lapack.dtrtri(root)[0] if width else root
    sums = matrix.sum(axis=0) if weights is None else weights @ matrix
    return Basis(root, inverse, sums / total @ inverse)


def triangular_root(matrix: np.ndarray) -> np.ndarray:
    """The R of X = Q R whose diagonal is not negative."""
    root = np.asarray(np.linalg.qr(matrix, mode="r"))
    return root * np.where(np.diag(root) < 0, -1.0, 1.0)[:, None]


def with_penalised(basis: Basis, matrix: np.ndarray, weights: np.ndarray | None) -> Basis:
    """Extend the basis of a design's first columns by its last, penalised ones.

    Those are made orthogonal to the first, which changes none of their coefficients and so keeps the penalties
    diagonal. They need not be independent of one another, since the penalties identify them.
    """
    first, width = len(basis.level), matrix.shape[1]
    if first == width:
        return basis
    orthonormal = matrix[:, :first] @ basis.inverse
    orthonormal *= 1 / len(matrix) if weights is None else (weights / weights.sum())[:, None]
    overlap = orthonormal.T @ matrix[:, first:]
    root, inverse = np.eye(width), np.eye(width)
    root[:first], inverse[:first] = np.hstack([basis.root, overlap]), basis.inverse @ np.c_[np.eye(first), -overlap]
    return Basis(root, inverse, np.r_[basis.level, np.zeros(width - first)])


def _refuse_aliased(root: np.ndarray, names: Sequence[str], owner: str) -> None:
    scaled = root / np.maximum(np.abs(root).max(axis=0), np.finfo(float).tiny)
    # The first row is mostly a column's mean, which is no part of its variation: a time stamp may have a huge one.
    variation = np.linalg.norm(scaled[1:], axis=0)
    aliased = np.flatnonzero(np.diag(scaled) <= np.maximum(_ALIASED * variation, _ROUNDING))
    if not aliased.size:
        return
    j = int(aliased[0])
    parts = np.abs(linalg.solve_triangular(scaled[:j, :j], scaled[:j, j])) if j else np.zeros(0)
    others = [names[int(i)] for i in np.flatnonzero(parts > _NAMED_SHARE * parts.max(initial=0))]
    cause = f"is a linear combination of {listed(others, 8)}" if others else "is 0 in every row used"
    raise PropregError(
        f"{owner} has aliased columns: {names[j]} {cause}, so no unique fit exists. Remove one of those terms, "
        "merge levels whose combination has no rows, or centre a variable before raising it to a power."
    )
