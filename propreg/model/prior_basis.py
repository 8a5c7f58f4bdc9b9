"""The coordinates in which the default prior is the same in every direction.

The prior is about the linear predictor e, and never about a coefficient. So neither a covariate's units nor a factor's
coding can alter it. With m the mean of e over the rows, the log-prior of its spread is -Q / (2 sd^2), where

    Q = mean of (e - m)^2 over the rows  +  sum over levels of max(1/2 - share, 0) (level's mean of e - m)^2.

The first part alone would give a level with a share s of the rows a prior sd of sd / sqrt(s), without limit as it gets
rarer. The second makes every level count as at least half of the rows.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg

from propreg.formula import Design
from propreg.model.basis import Basis, triangular_root
from propreg.model.model import Model
from propreg.model.predictors import Predictor

#: That of each of two equal groups, whose prior is therefore the first part's alone.
LEAST_SHARE = 0.5
# A term that takes too many values on this many rows beyond its width is no factor, and the other rows are not read.
_FIRST_LOOK = 50


class _Cells(NamedTuple):
    """Each row's level of a factor, or of an interaction of factors; and whether a slope varies with it."""

    levels: np.ndarray
    has_slopes: bool


def row_counts(model: Model) -> np.ndarray:
    """How many observations each row stands for. Merging equal rows, by weights or into counts, keeps their sum.

    A row with a remote covariate counts as if it were only just remote, so that it cannot narrow the prior.
    """
    counts, trials = model.row_weights / model.remoteness**2, model.response.trials
    return counts if trials is None else counts * trials


def prior_basis(model: Model, predictor: Predictor) -> Basis:
    """The basis, for the unpenalised part of theta[span], in which m^2 + Q is the sum of the squared coordinates."""
    counts, columns = row_counts(model), predictor.matrix()[:, : predictor.n_unpenalised]
    shares = counts / counts.sum()
    mean = shares @ columns
    parts = [np.sqrt(shares)[:, None] * columns]
    for cells in _cells(predictor.design):
        level_shares = np.bincount(cells.levels, shares)
        lacking = np.maximum(LEAST_SHARE - level_shares, 0)
        if cells.has_slopes:
            # A rare level's own slope is as poorly known as its mean, so its rows count one by one.
            parts.append(np.sqrt(shares * (lacking / level_shares)[cells.levels])[:, None] * (columns - mean))
        else:
            sums = np.column_stack([np.bincount(cells.levels, shares * column) for column in columns.T])
            parts.append(np.sqrt(lacking)[:, None] * (sums / level_shares[:, None] - mean))
    root = triangular_root(np.vstack(parts))
    inverse = linalg.lapack.dtrtri(root)[0]
    return Basis(root, inverse, mean @ inverse)


def _cells(design: Design) -> Iterator[_Cells]:
    """The finest groups of rows to which the design gives a mean of their own.

    A term is a factor if, with the terms inside it, it takes no more values than it can fit. That holds for a column
    of 0s and 1s too, and under any contrasts.
    """
    variables = {name: frozenset(name.split(":")) for name in design.terms if name != "Intercept"}
    factors = {}
    for own in variables.values():
        inside = np.r_[tuple(design.terms[name] for name, other in variables.items() if other <= own)]
        if _distinct_rows(design.matrix[: len(inside) + _FIRST_LOOK], inside).max(initial=0) <= len(inside):
            index = _distinct_rows(design.matrix, inside)
            if index.max() <= len(inside):
                factors[own] = index
    for own, index in factors.items():
        if not any(own < other for other in factors):
            yield _Cells(index, any(own < other for other in variables.values()))


def _distinct_rows(matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """For each row, a number from 0 up that it shares with the rows that equal it in these columns."""
    key = np.zeros(len(matrix))
    # Rows that differ get different random combinations. Adding column by column rounds equal rows alike.
    for j, weight in zip(columns, np.random.default_rng(0).uniform(1, 2, len(columns)), strict=True):
        column = matrix[:, j] - matrix[0, j]
        key += weight / (np.abs(column).max() or 1.0) * column
    return np.unique(key, return_inverse=True)[1]
