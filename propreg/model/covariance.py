"""A group term's covariance, from the sds and partial correlations that the sampler moves in.

These functions use arithmetic alone, so their numbers may be arrays of draws or PyTensor's variables.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from propreg.model.terms import Grouping

Number: TypeAlias = Any
#: A square matrix, row by row.
Square = list[list[Number]]


def cholesky_rows(grouping: Grouping, hyper: Sequence[Number] | np.ndarray) -> Square:
    """The lower triangular L whose L L' has these sds, and after them these partial correlations.

    Row k has the length sd[k]. The partial correlation p with column j puts p times what is left of that length in
    L[k, j], and leaves sqrt(1 - p^2) times as much.
    """
    rank = grouping.rank
    root = [[hyper[k] * float(j == k) for j in range(rank)] for k in range(rank)]
    for partial, (k, j) in zip(hyper[rank:], grouping.pairs, strict=True):
        root[k][j], root[k][k] = root[k][k] * partial, root[k][k] * (1 - partial**2) ** 0.5
    return root


def rotated(basis: np.ndarray, root: Square) -> Square:
    """`basis @ root`, a root of the covariance of the effects on the user's columns."""
    return [[_dot(row, column) for column in zip(*root, strict=True)] for row in basis.tolist()]


def sds_and_correlations(grouping: Grouping, root: Square) -> list[Number]:
    """Those of the covariance `root @ root.T`, in the order of `grouping.names`."""
    sds = [_dot(row, row) ** 0.5 for row in root]
    return sds + [_dot(root[k], root[j]) / sds[k] / sds[j] for k, j in grouping.pairs]


def _dot(left: Sequence[Number], right: Sequence[Number]) -> Number:
    return sum(a * b for a, b in zip(left, right, strict=True))
