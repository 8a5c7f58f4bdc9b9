"""The group effects as one sparse linear system.

A level's effects are b = B L u. The standard effects u have the identity for their covariance. B makes the term's
columns orthonormal, so that nothing depends on their units. The lower triangular L is what is estimated, and it needs
no limits: an sd of 0 or a correlation of 1 is a 0 on its diagonal, around which the likelihood is smooth and even.

The unknowns of the marginal likelihood are called x: theta's fixed coefficients, then the entries of each L.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from propreg.errors import PropregError, listed
from propreg.inference.ml.laplace.cholesky import Cholesky, Pattern
from propreg.model.basis import orthonormal_basis
from propreg.model.effects import is_nested
from propreg.model.model import Model
from propreg.model.terms import Grouping

#: The most effects that may cross the largest grouping. Their dense square takes 200 MB, and seconds to factorise.
MOST_CROSSED = 5_000


@dataclass(frozen=True)
class Member:
    """A group term of the predictor in `slot`, with its B. It has these `columns` of the system."""

    grouping: Grouping
    slot: int
    basis: np.ndarray
    columns: slice


@dataclass(frozen=True)
class Factor:
    """A division of the rows into levels, with all the terms that use it.

    Its standard effects are `u[unknowns]`, level by level. `index` gives each row's level.
    """

    index: np.ndarray
    n_levels: int
    members: tuple[Member, ...]
    columns: slice
    unknowns: slice

    @property
    def rank(self) -> int:
        return self.columns.stop - self.columns.start

    def within(self, member: Member) -> slice:
        """A term's place among one level's effects."""
        return slice(member.columns.start - self.columns.start, member.columns.stop - self.columns.start)

    def by_level(self, u: np.ndarray) -> np.ndarray:
        """A view of its effects, shaped (rank, level)."""
        return u[self.unknowns].reshape(self.n_levels, self.rank).T

    def level_sums(self, values: np.ndarray) -> np.ndarray:
        """Sums along the last axis, from rows to levels."""
        sums = [np.bincount(self.index, line, self.n_levels) for line in values.reshape(-1, values.shape[-1])]
        return np.reshape(sums, (*values.shape[:-1], self.n_levels))


class Effects:
    """What does not change during a fit. Each row touches one standard effect in each column of the system.

    Attributes
    ----------
    slots, owner
        The predictors that have group effects, and for each column its predictor's place among them.
    values, touched
        Shaped (column, row): the terms' columns times B, and the entry of u that each multiplies.
    entries, diagonal
        The rows and columns, in one block diagonal L for all terms, of the entries that are in x; and the places in
        x of those on the diagonal.
    matrices
        Each predictor's fixed columns.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.n_fixed = model, model.layout.fixed.stop
        self.factors, n_nested = _factors(model)
        self.members = [member for factor in self.factors for member in factor.members]
        self.size = self.factors[-1].unknowns.stop
        slots = [member.slot for member in self.members for _ in range(member.grouping.rank)]
        self.slots = np.array(sorted(set(slots)))
        self.owner = self.slots.searchsorted(slots)
        self._owned = (np.arange(len(self.slots))[:, None] == self.owner).astype(float)
        self.values = np.vstack([member.basis.T @ member.grouping.term.values.T for member in self.members])
        self.touched = np.vstack(
            [each.unknowns.start + each.index * each.rank + np.arange(each.rank)[:, None] for each in self.factors]
        )
        self.matrices = [predictor.matrix() for predictor in model.predictors]
        self.entries = _entries(self.members)
        self.diagonal = self.n_fixed + np.flatnonzero(self.entries[0] == self.entries[1])

        n_columns, n_sparse = len(slots), self.factors[n_nested - 1].unknowns.stop
        self._check_size(n_nested, self.size - n_sparse)
        self._pairs = np.nonzero(np.tri(n_columns))
        later, earlier = self._pairs
        self.pattern = Pattern(self.size, n_sparse, self.touched[later].ravel(), self.touched[earlier].ravel())
        self._places = np.empty((n_columns, n_columns, model.nobs), dtype=np.intp)
        self._places[later, earlier] = self._places[earlier, later] = self.pattern.places.reshape(len(later), -1)
        self._level_places = []
        for factor in self.factors:
            a_row = np.empty(factor.n_levels, dtype=np.intp)
            a_row[factor.index] = np.arange(model.nobs)
            self._level_places.append(self._places[factor.columns, factor.columns][..., a_row])

    def _check_size(self, n_nested: int, n_crossed: int) -> None:
        if n_crossed > MOST_CROSSED:
            first, *crossed = (
                each.members[0].grouping.term.name for each in self.factors[:1] + self.factors[n_nested:]
            )
            raise PropregError(
                f"There are {n_crossed:,} effects of {listed(crossed)} that cross {first}, and method='ml' takes at "
                f"most {MOST_CROSSED:,} beside the largest grouping and those that it is nested in. Drop a term or a "
                "slope, or use method='nuts'."
            )

    @property
    def normal(self) -> bool:
        return all(member.grouping.law.normal for member in self.members)

    @cached_property
    def units(self) -> np.ndarray:
        """For each entry of x, a move that is large for one row."""
        units, widths = np.array(self.model.units), [each.width for each in self.model.predictors]
        return np.concatenate([units.repeat(widths), units[self.slots[self.owner[self.entries[0]]]]])

    def root(self, x: np.ndarray) -> np.ndarray:
        """The block diagonal L."""
        root = np.zeros((len(self.owner), len(self.owner)))
        root[self.entries] = x[self.n_fixed :]
        return root

    def with_zeros(self, x: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """x with these diagonal entries of L at 0, and a mark on each entry that is to stay 0.

        The entries below such a 0 repeat what the later columns can do, so they are folded into those.
        """
        root, columns = self.root(x), np.sort(self.entries[1][places - self.n_fixed])
        for k in columns:
            if root[k + 1 :, k].any():
                root[k + 1 :, k + 1 :] = np.asarray(np.linalg.qr(root[k + 1 :, k:].T, mode="r")).T
            root[:, k] = 0.0
        held = np.r_[np.zeros(self.n_fixed, dtype=bool), np.isin(self.entries[1], columns)]
        return np.r_[x[: self.n_fixed], root[self.entries]], held

    def by_predictor(self, parts: np.ndarray) -> np.ndarray:
        """Sums along the first axis, from columns to the predictors that have them."""
        if len(parts) == len(self.slots) == 1:
            return parts
        return (self._owned @ parts.reshape(len(parts), -1)).reshape(-1, *parts.shape[1:])

    def precision(self, loadings: np.ndarray, weights: np.ndarray, priors: Sequence[np.ndarray]) -> Cholesky | None:
        """The factor of A' W A + P, if that is positive definite.

        `weights` is shaped (predictor, predictor, row), and each of `priors` broadcasts to (rank, rank, level).
        """
        later, earlier = self._pairs
        products = np.empty((len(later), loadings.shape[1]))
        for product, j, k in zip(products, later, earlier, strict=True):
            np.multiply(weights[self.owner[j], self.owner[k]], loadings[j], out=product)
            product *= loadings[k]
        entries = np.bincount(self.pattern.places, products.ravel(), self.pattern.length)
        for places, prior in zip(self._level_places, priors, strict=True):
            # An entry off the diagonal is listed twice, and NumPy then adds to it once.
            entries[places] += prior
        return self.pattern.factorise(entries)

    def level_covariances(self, inverse: np.ndarray) -> list[np.ndarray]:
        """From `Cholesky.inverse`, each factor's blocks, shaped (rank, rank, level)."""
        return [inverse[places] for places in self._level_places]

    def row_covariances(self, inverse: np.ndarray) -> np.ndarray:
        """From `Cholesky.inverse`, those of the effects that each row touches, shaped (column, column, row)."""
        return inverse.take(self._places)


class Loadings:
    """The matrix A, at one x, that takes the standard effects to the linear predictors.

    Attributes
    ----------
    values
        Its entries, shaped (column, row).
    """

    def __init__(self, effects: Effects, x: np.ndarray) -> None:
        self.effects, self.x, self.root = effects, x, effects.root(x)
        self.values = np.einsum("jk,ji->ki", self.root, effects.values)

    def theta(self, u: np.ndarray) -> np.ndarray:
        """The coefficients and the effects b in their places. The passes over the rows need no more."""
        theta = np.zeros(self.effects.model.size)
        theta[: self.effects.n_fixed] = self.x[: self.effects.n_fixed]
        for factor in self.effects.factors:
            standard = factor.by_level(u)
            for member in factor.members:
                own = standard[factor.within(member)].T @ self.to_effects(member).T
                theta[member.grouping.span] = own.ravel()
        return theta

    def to_effects(self, member: Member) -> np.ndarray:
        """A term's B L."""
        return member.basis @ self.root[member.columns, member.columns]

    def times(self, u: np.ndarray) -> np.ndarray:
        """A u, shaped (predictor, row)."""
        return self.effects.by_predictor(self.values * u.take(self.effects.touched))

    def pull_back(self, scores: np.ndarray) -> np.ndarray:
        """A' scores, for scores shaped (predictor, row)."""
        effects = self.effects
        return np.bincount(effects.touched.ravel(), (self.values * scores[effects.owner]).ravel(), effects.size)

    def moved_from(self, other: "Loadings", u: np.ndarray) -> np.ndarray:
        """How far the linear predictors at u lie from those at another x, shaped (predictor, row)."""
        effects, step = self.effects, self.x - other.x
        moves = effects.by_predictor((self.values - other.values) * u.take(effects.touched))
        for move, slot in zip(moves, effects.slots, strict=True):
            move += effects.matrices[slot] @ step[effects.model.predictors[slot].span]
        return moves

    def with_predictors(self, covariances: np.ndarray) -> np.ndarray:
        """From `row_covariances`, those of a row's predictors with its effects, shaped (predictor, column, row)."""
        return self.effects.by_predictor(self.values[:, None] * covariances)

    def among_predictors(self, with_predictors: np.ndarray) -> np.ndarray:
        """From that, the covariance of a row's predictors, shaped (predictor, predictor, row)."""
        return self.effects.by_predictor((with_predictors * self.values).swapaxes(0, 1))

    def matrix(self, predictor: int) -> sparse.csr_array:
        """The rows of A for one of the predictors."""
        own = self.effects.owner == predictor
        values, touched = self.values[own].T, self.effects.touched[own].T
        starts = np.arange(0, values.size + 1, values.shape[1])
        return sparse.csr_array((values.ravel(), touched.ravel(), starts), shape=(len(values), self.effects.size))

    def gradient(self, scores: np.ndarray, by_loading: np.ndarray) -> np.ndarray:
        """A function's gradient in x, from those in each slot's linear predictor and in `values`."""
        effects = self.effects
        fixed = [score @ matrix for score, matrix in zip(scores, effects.matrices, strict=True)]
        return np.concatenate([*fixed, (effects.values @ by_loading.T)[effects.entries]])


def _factors(model: Model) -> tuple[list[Factor], int]:
    """The factors in their order of elimination, and how many of them form the chain of nested ones that leads."""
    by_name: dict[str, list[Member]] = {}
    for slot, predictor in enumerate(model.predictors):
        for grouping in predictor.groupings:
            member = Member(grouping, slot, _basis(grouping, model.weights), slice(0))
            by_name.setdefault(grouping.term.name, []).append(member)
    nested: list[list[Member]] = []
    crossed: list[list[Member]] = []
    for members in sorted(by_name.values(), key=lambda each: -len(each[0].grouping.term.levels)):
        chained = not nested or is_nested(nested[-1][0].grouping, members[0].grouping)
        (nested if chained else crossed).append(members)

    factors, column, unknown = [], 0, 0
    for members in nested + crossed:
        term, first, placed = members[0].grouping.term, column, []
        for member in members:
            placed.append(replace(member, columns=slice(column, column + member.grouping.rank)))
            column += member.grouping.rank
        unknowns = slice(unknown, unknown + (column - first) * len(term.levels))
        index = np.asarray(term.index, dtype=np.intp)
        factors.append(Factor(index, len(term.levels), tuple(placed), slice(first, column), unknowns))
        unknown = unknowns.stop
    return factors, len(nested)


def _basis(grouping: Grouping, weights: np.ndarray | None) -> np.ndarray:
    """A term's B. Uncorrelated columns are only scaled, since a rotation would change the model."""
    term = grouping.term
    basis = orthonormal_basis(term.values, weights, term.columns, f"The group term for {term.name}")
    return basis.inverse if term.correlated else np.diag(1 / np.linalg.norm(basis.root, axis=0))


def _entries(members: Sequence[Member]) -> tuple[np.ndarray, np.ndarray]:
    """Each term's entries of L take the places that its sds and correlations have in theta."""
    entries = []
    for member in sorted(members, key=lambda each: each.grouping.hyper.start):
        own = [(k, k) for k in range(member.grouping.rank)] + member.grouping.pairs
        entries += [(member.columns.start + k, member.columns.start + j) for k, j in own]
    rows, columns = np.array(entries).T
    return rows, columns
