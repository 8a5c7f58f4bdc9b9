"""Each parameter's linear predictor: its design, its names, and its place in theta.

Theta is the model's one vector of unknowns. It holds each parameter's coefficients in the orthonormal basis (a
constant is one coefficient on its link's scale), then the group sds and correlations, then the group effects.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from propreg.errors import PropregError
from propreg.families.base import Family, Parameter
from propreg.formula import Design, GroupTerm
from propreg.model.basis import CONSTANT, Basis, orthonormal_basis
from propreg.numerics.links import Link

#: A constant's value on its link's scale that stands for the end of its range.
EDGE = 40.0


@dataclass(frozen=True)
class Grouping:
    """One group term. `hyper` holds its sds, then its correlations; `effects` runs level by level."""

    term: GroupTerm
    columns: tuple[str, ...]
    hyper: slice
    effects: slice

    @property
    def rank(self) -> int:
        return len(self.columns)

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The correlated columns, later one first, in the order of `hyper`."""
        return [(k, j) for k in range(self.rank) for j in range(k)] if self.term.correlated else []

    @property
    def names(self) -> list[str]:
        sds = [f"sd({column}|{self.term.name})" for column in self.columns]
        return sds + [f"cor({self.columns[j]},{self.columns[k]}|{self.term.name})" for k, j in self.pairs]

    def covariance(self, thetas: np.ndarray) -> np.ndarray:
        """The covariance of one level's effects, shaped (draw, rank, rank)."""
        sds, correlations = np.split(thetas[:, self.hyper], [self.rank], axis=1)
        matrix = np.tile(np.eye(self.rank), (len(thetas), 1, 1))
        for (k, j), correlation in zip(self.pairs, correlations.T, strict=True):
            matrix[:, k, j] = matrix[:, j, k] = correlation
        return matrix * sds[:, :, None] * sds[:, None, :]

    def by_level(self, thetas: np.ndarray) -> np.ndarray:
        """The effects, shaped (draw, level, column)."""
        return thetas[:, self.effects].reshape(len(thetas), -1, self.rank)


@dataclass(frozen=True)
class Predictor:
    """A parameter with its design, which is None for a constant. Its coefficients are `theta[span]`."""

    parameter: Parameter
    link: Link
    design: Design | None
    basis: Basis
    span: slice
    names: tuple[str, ...]
    groupings: tuple[Grouping, ...] = ()

    @property
    def name(self) -> str:
        return self.parameter.name

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def uniform(self) -> bool:
        """Whether it has the same value in every row."""
        design = self.design
        return design is None or (design.r_names == ("(Intercept)",) and design.offset is None and not design.groups)

    @property
    def columns(self) -> int:
        """How many columns of numbers it is computed from."""
        if self.design is None:
            return 0
        return self.width + (self.design.offset is not None) + sum(1 + each.rank for each in self.groupings)

    def within_range(self, *limits: tuple[float, float]) -> tuple[float, float]:
        """The part of the parameter's range that lies inside all the limits."""
        lows, highs = zip((self.parameter.low, self.parameter.high), *limits, strict=True)
        return max(lows), min(highs)

    def linked(self, *limits: tuple[float, float]) -> np.ndarray:
        """`within_range`, on the link's scale."""
        return self.link(self.within_range(*limits))

    def coefficients(self, thetas: np.ndarray) -> np.ndarray:
        """On the design's own columns, and on the link's scale."""
        return thetas[..., self.span] @ self.basis.inverse.T

    def reported(self, thetas: np.ndarray) -> np.ndarray:
        """The coefficients, or a constant's natural value."""
        if self.design is not None:
            return self.coefficients(thetas)
        eta = thetas[..., self.span]
        return self.link.inverse(np.where(np.abs(eta) == EDGE, np.copysign(np.inf, eta), eta))


def build_predictors(
    family: Family, link: Link, designs: Mapping[str, Design], weights: np.ndarray | None
) -> tuple[Predictor, ...]:
    predictors, start = [], 0
    for slot, parameter in enumerate(family.parameters):
        design, basis = designs.get(parameter.name), CONSTANT
        names: tuple[str, ...] = (parameter.name,)
        if design is not None:
            owner = f"The formula for {parameter.name}" if slot else "The formula"
            _check_size(design, owner, spare=int(slot == 0 and len(family.parameters) > 1), weights=weights)
            basis = orthonormal_basis(design.matrix, weights, design.names, owner)
            names = _prefixed(parameter.name if slot else "", design.names)
        span = slice(start, start := start + len(names))
        predictors.append(Predictor(parameter, parameter.link if slot else link, design, basis, span, names))
    if start == 0:
        raise PropregError("The formula leaves nothing to estimate. Add an intercept or a term.")
    return _with_groupings(_without_collisions(predictors), start)


def _prefixed(prefix: str, names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{prefix}_{name}" for name in names) if prefix else names


def _check_size(design: Design, owner: str, spare: int, weights: np.ndarray | None) -> None:
    rows, width = design.matrix.shape
    if rows < width + spare:
        counted = " (a weighted row counts once here)" if weights is not None else ""
        raise PropregError(
            f"{owner} has {width} coefficients, but there are only {rows} complete rows{counted}. "
            f"It needs at least {width + spare} rows: use fewer terms or more data."
        )


def _without_collisions(predictors: list[Predictor]) -> list[Predictor]:
    """A covariate called `phi`, say, is reported as `mu_phi`."""
    taken = {name for predictor in predictors[1:] for name in predictor.names}
    own, names = set(predictors[0].names), []
    for name in predictors[0].names:
        renamed = name
        while renamed in taken or (renamed != name and renamed in own):
            renamed = f"mu_{renamed}"
        taken.add(renamed)
        names.append(renamed)
    return [replace(predictors[0], names=tuple(names)), *predictors[1:]]


def _with_groupings(predictors: list[Predictor], start: int) -> tuple[Predictor, ...]:
    found: list[tuple[int, Grouping]] = []
    for slot, predictor in enumerate(predictors):
        for term in predictor.design.groups if predictor.design else ():
            grouping = Grouping(term, _prefixed(predictor.name if slot else "", term.columns), slice(0), slice(0))
            found.append((slot, replace(grouping, hyper=slice(start, start := start + len(grouping.names)))))
    # The sampler places each effect given those before it, which works best from coarse groupings to fine ones.
    for i in sorted(range(len(found)), key=lambda i: len(found[i][1].term.levels)):
        slot, grouping = found[i]
        size = grouping.rank * len(grouping.term.levels)
        found[i] = slot, replace(grouping, effects=slice(start, start := start + size))
    return tuple(
        replace(predictor, groupings=tuple(grouping for owner, grouping in found if owner == slot))
        for slot, predictor in enumerate(predictors)
    )
