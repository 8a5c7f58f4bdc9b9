"""The terms whose sum is a linear predictor. Each is a matrix times its own run of theta.

A term holds what the fit learnt, and is given the rows at each call. So the same term serves the fitted design and
a design of new data.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import sparse

from propreg.formula import Design, GroupTerm
from propreg.formula.large_factor import LargeFactor
from propreg.model.basis import Basis
from propreg.model.group_laws import GroupLaw

#: An indexed term's matrix is sparse. Multiply with @, which both kinds have.
Matrix: TypeAlias = np.ndarray | sparse.csr_array
#: A run of rows, or their positions.
RowIndex = slice | np.ndarray
EVERY_ROW = slice(None)


@dataclass(frozen=True)
class Term(ABC):
    """A part of a linear predictor, with coefficients `theta[span]`."""

    span: slice

    @property
    def width(self) -> int:
        return self.span.stop - self.span.start

    @abstractmethod
    def matrix(self, design: Design, rows: RowIndex = EVERY_ROW) -> Matrix:
        """The derivative of these rows' linear predictor in `theta[span]`, shaped (row, width)."""

    def eta(self, design: Design, thetas: np.ndarray, rows: RowIndex = EVERY_ROW) -> np.ndarray:
        """The term's part of the linear predictor, shaped (draw, row)."""
        # Computed as (row, draw) and handed over transposed, so that each row's draws lie together in memory.
        return (self.matrix(design, rows) @ thetas[:, self.span].T).T

    def pull_back(self, design: Design, slopes: np.ndarray) -> np.ndarray:
        """X' slopes: the gradient in `theta[span]`, from the derivative in each row's linear predictor."""
        return slopes @ self.matrix(design)

    def cross(self, design: Design, weights: np.ndarray, other: Matrix) -> Matrix:
        """X' diag(weights) other: with each row's curvature for weights, a block of the Hessian."""
        return self.matrix(design).T @ (sparse.diags_array(weights) @ other)


@dataclass(frozen=True)
class ConstantTerm(Term):
    """The one value, on its link's scale, of a parameter without a formula."""

    def matrix(self, design: Design, rows: RowIndex = EVERY_ROW) -> np.ndarray:
        return design.matrix[rows]

    def eta(self, design: Design, thetas: np.ndarray, rows: RowIndex = EVERY_ROW) -> np.ndarray:
        """Shaped (draw, 1), which broadcasts over any rows."""
        return thetas[:, self.span].copy()


@dataclass(frozen=True)
class DenseTerm(Term):
    """A formula's ordinary columns, in an orthonormal basis."""

    basis: Basis

    def matrix(self, design: Design, rows: RowIndex = EVERY_ROW) -> np.ndarray:
        return design.matrix[rows] @ self.basis.inverse


@dataclass(frozen=True)
class FactorTerm(Term):
    """A large factor, with an effect for every level. They end theta, apart from the predictor's other coefficients.

    The rest of the predictor has an intercept, so only its sum with an effect is determined. `reported` gives the
    coefficients of the formula's own coding.
    """

    coding: LargeFactor

    def levels(self, design: Design) -> np.ndarray:
        assert design.levels is not None
        return design.levels

    def matrix(self, design: Design, rows: RowIndex = EVERY_ROW) -> sparse.csr_array:
        levels = self.levels(design)[rows]
        return indexed_matrix(levels, np.ones((len(levels), 1)), self.width)

    def eta(self, design: Design, thetas: np.ndarray, rows: RowIndex = EVERY_ROW) -> np.ndarray:
        return thetas[:, self.span].T[self.levels(design)[rows]].T

    @property
    def places(self) -> slice:
        """Where its coefficients stand among the model's names."""
        first = self.coding["position"] - (self.coding["base"] is None)
        return slice(first, first + len(self.coding["names"]))

    def interleaved(self, others: np.ndarray, own: np.ndarray) -> np.ndarray:
        """Along the last axis, its entries among the others'. The intercept's goes if the formula has none."""
        first, position = int(self.coding["base"] is None), self.coding["position"]
        return np.concatenate([others[..., first:position], own, others[..., position:]], axis=-1)

    def names_among(self, others: Sequence[str], in_r: bool = False) -> list[str]:
        """Its coefficients' names, ours or R's, `interleaved` with the others."""
        own = self.coding["r_names"] if in_r else self.coding["names"]
        return self.interleaved(np.array(others, object), np.array(own, object)).tolist()

    def reported(self, others: np.ndarray, effects: np.ndarray) -> np.ndarray:
        """The values of all the model's names, from the other terms', which begin with the intercept. It is linear."""
        if (base := self.coding["base"]) is None:
            return self.interleaved(others, others[..., :1] + effects)
        result = self.interleaved(others, np.delete(effects - effects[..., base, None], base, axis=-1))
        result[..., 0] += effects[..., base]
        return result

    def unreported(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The adjoint of `reported`: from rows of weights on the names, those on the others' and on the effects."""
        own, others = weights[:, self.places], np.delete(weights, self.places, axis=1)
        if (base := self.coding["base"]) is None:
            return np.column_stack([own.sum(axis=1), others]), own
        return others, np.insert(own, base, others[:, 0] - own.sum(axis=1), axis=1)


@dataclass(frozen=True)
class Grouping(Term):
    """A group term, such as (1 + x | g). Its effects, `theta[span]`, are latent and run level by level.

    Attributes
    ----------
    term, position
        Its part of the fitted design, and its place among a design's `groups`.
    columns
        What varies by level, with the parameter's name in front unless that is the mean.
    hyper
        Where its sds, and after them its correlations, lie in theta.
    law
        The law of one level's effects.
    """

    term: GroupTerm
    position: int
    columns: tuple[str, ...]
    hyper: slice
    law: GroupLaw

    @property
    def rank(self) -> int:
        """The number of effects that each level has."""
        return len(self.columns)

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The correlated columns, later one first, in the order of `hyper`."""
        return [(k, j) for k in range(self.rank) for j in range(k)] if self.term.correlated else []

    @property
    def names(self) -> list[str]:
        """The names of `theta[hyper]`."""
        sds = [f"sd({column}|{self.term.name})" for column in self.columns]
        return sds + [f"cor({self.columns[j]},{self.columns[k]}|{self.term.name})" for k, j in self.pairs]

    def matrix(self, design: Design, rows: RowIndex = EVERY_ROW) -> sparse.csr_array:
        """A row of a level that the fit has not seen is 0."""
        term = design.groups[self.position]
        levels, values = term.index[rows], term.values[rows]
        seen = levels < len(self.term.levels)
        return indexed_matrix(levels * seen, values * seen[:, None], len(self.term.levels))

    def eta(self, design: Design, thetas: np.ndarray, rows: RowIndex = EVERY_ROW) -> np.ndarray:
        """Only the rows' own levels are read, so a few rows cost little however many levels there are."""
        term, count = design.groups[self.position], len(self.term.levels)
        levels, effects = term.index[rows], self.by_level(thetas).transpose(1, 2, 0)
        values = term.values[rows] * (levels < count)[:, None]
        return np.einsum("nr,nrs->ns", values, effects[np.minimum(levels, count - 1)]).T

    def covariance(self, thetas: np.ndarray) -> np.ndarray:
        """The covariance of one level's effects, shaped (draw, rank, rank)."""
        sds, correlations = np.split(thetas[:, self.hyper], [self.rank], axis=1)
        matrix = np.tile(np.eye(self.rank), (len(thetas), 1, 1))
        for (k, j), correlation in zip(self.pairs, correlations.T, strict=True):
            matrix[:, k, j] = matrix[:, j, k] = correlation
        return matrix * sds[:, :, None] * sds[:, None, :]

    def by_level(self, thetas: np.ndarray) -> np.ndarray:
        """The effects, shaped (draw, level, column)."""
        return thetas[:, self.span].reshape(len(thetas), -1, self.rank)

    def squared_distances(self, thetas: np.ndarray) -> np.ndarray:
        """Each level's b' C^-1 b, shaped (draw, level). A direction in which the effects do not vary counts for 0."""
        covariance = self.covariance(thetas)
        sds = np.sqrt(np.einsum("skk->sk", covariance))[:, None, :]
        sds = np.where(sds > 0, sds, 1.0)
        standardised = self.by_level(thetas) / sds
        inverse = np.linalg.pinv(covariance / sds / sds.mT, hermitian=True)
        return ((standardised @ inverse) * standardised).sum(axis=-1)


def indexed_matrix(levels: np.ndarray, values: np.ndarray, n_levels: int) -> sparse.csr_array:
    """The matrix whose i-th row has `values[i]` in the columns of level `levels[i]`, and 0 in all others."""
    rank = values.shape[1]
    columns = levels[:, None] * rank + np.arange(rank)
    starts = np.arange(0, values.size + 1, rank)
    return sparse.csr_array((values.ravel(), columns.ravel(), starts), shape=(len(values), n_levels * rank))
