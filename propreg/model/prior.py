"""The joint prior of a model, as independent priors on linear functions of its coordinates.

The coordinates are theta, but for three kinds of entry. A constant is on its natural scale. A coefficient whose
prior has an edge is a coordinate itself, so that the sampler can map that edge to infinity. And a group term has
sds, partial correlations and effects in a basis of its own.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from propreg.errors import PropregError, unknown
from propreg.families.base import Default
from propreg.model.basis import orthonormal_basis
from propreg.model.model import Model
from propreg.model.predictors import Predictor
from propreg.model.terms import Grouping
from propreg.priors import Gamma, LogNormal, Normal, Prior, Published, StudentT, Uniform

Range = tuple[float, float]
_ANYWHERE = (-math.inf, math.inf)
_LKJ = 2.0


@dataclass(frozen=True, repr=False)
class Correlation(Prior):
    """Beta(shape, shape), stretched over (-1, 1)."""

    shape: float
    support = (-1.0, 1.0)


@dataclass(frozen=True)
class Factor:
    """A prior on `weights @ coordinates[start : start + len(weights)]`."""

    prior: Prior
    start: int
    weights: np.ndarray


class JointPrior:
    """
    Attributes
    ----------
    factors
        The priors.
    ranges
        Each reported coordinate's lower and upper limit, shaped (len(model.names), 2).
    maps
        By predictor's name: the matrix from its coordinates to its part of theta, unless they are the same.
    group_bases
        For each of `model.groupings`: the matrix from one level's coordinates to its effects.
    guards, spans
        By parameter's name: the guards in force, and the narrowed ranges of constants.
    statements
        What the summary says: pairs of names and their prior.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._published = model.priors if isinstance(model.priors, Published) else None
        self._named = {} if isinstance(model.priors, Published) else dict(model.priors)
        for name in self._named.keys() - set(model.names):
            raise unknown("name in `priors`", name, model.names)
        self.factors: list[Factor] = []
        self.ranges = np.tile(_ANYWHERE, (len(model.names), 1))
        self.maps: dict[str, np.ndarray] = {}
        self.group_bases: list[np.ndarray] = []
        self.statements: list[tuple[str, str]] = []
        self.guards = {} if self._published else {name: each.guard for name, each in model.defaults.items()}
        self.spans: dict[str, Range] = {}
        for predictor in model.predictors:
            (self._constant if predictor.design is None else self._regressed)(predictor, model.defaults[predictor.name])
        for predictor in model.predictors:
            for grouping in predictor.groupings:
                self._grouping(grouping, model.defaults[predictor.name].group_sd)

    def _single(self, name: str, index: int, prior: Prior, allowed: Range) -> Range:
        """Put a prior on one coordinate, and return the range that it is left with."""
        low, high = max(prior.support[0], allowed[0]), min(prior.support[1], allowed[1])
        if low >= high:
            raise PropregError(
                f"The prior {prior} on {name} has no mass between {allowed[0]:.4g} and {allowed[1]:.4g}, where "
                f"{name} must lie. Give one that covers part of that range."
            )
        self.ranges[index] = low, high
        self.factors.append(Factor(prior, index, np.ones(1)))
        return low, high

    def _constant(self, predictor: Predictor, default: Default) -> None:
        name, parameter, link = predictor.name, predictor.parameter, predictor.link.name
        prior = self._named.get(name)
        if prior is None and link == "logit":
            self.spans[name] = _ANYWHERE if self._published else default.span
            prior = Uniform(*predictor.within_range(self.spans[name]))
        elif prior is None and self._published:
            prior = Gamma(self._published.g, self._published.g) if link == "log" else Normal(0, 100)
        elif prior is None:
            prior = (LogNormal if link == "log" else Normal)(default.centre, default.sd)
        allowed = predictor.within_range(self.guards.get(name, _ANYWHERE))
        kept = self._single(name, predictor.span.start, prior, allowed)
        whole = max(prior.support[0], parameter.low), min(prior.support[1], parameter.high)
        cut = "" if kept == whole else f" from {kept[0]:.3g} to {kept[1]:.3g}"
        self.statements.append((name, str(Uniform(*kept)) if isinstance(prior, Uniform) else f"{prior}{cut}"))

    def _regressed(self, predictor: Predictor, default: Default) -> None:
        start, inverse, width = predictor.span.start, predictor.basis.inverse, predictor.width
        named = {j: self._named[name] for j, name in enumerate(predictor.names) if name in self._named}
        self.statements += [(predictor.names[j], str(prior)) for j, prior in named.items()]
        if self._published:
            mixing = predictor is not self._model.predictors[0] and predictor.link.name == "logit"
            named = dict.fromkeys(range(width), Normal(0, 1 if mixing else 100))
            self.statements += [
                (f"each coefficient of {predictor.name}", str(prior)) for prior in [*named.values()][:1]
            ]

        edged = [j for j, prior in named.items() if prior.support != _ANYWHERE]
        to_theta = np.eye(width)
        if edged:
            across, along, triangle = _split(inverse[edged])
            to_theta = self.maps[predictor.name] = np.hstack([along, linalg.solve_triangular(triangle, across.T).T])
        for place, j in enumerate(edged, start + width - len(edged)):
            self._single(predictor.names[j], place, named[j], _ANYWHERE)
        self.factors += [Factor(named[j], start, inverse[j] @ to_theta) for j in named if j not in edged]
        if len(named) == width:
            return

        # The default is the same along every direction but the constant one, so no recoding of the columns alters it.
        slope_sd, level = default.slope_sd or default.sd, predictor.basis.level
        free = _split(inverse[list(named)])[1] if named else np.eye(width)
        constant = free.T @ level
        length = np.linalg.norm(constant)
        if length > 1e-9 and slope_sd != default.sd:
            free = free @ np.linalg.qr(constant[:, None], mode="complete")[0]
        sds = np.r_[default.sd if length > 1e-9 else slope_sd, np.full(free.shape[1] - 1, slope_sd)]
        first = predictor is self._model.predictors[0]
        means = free.T @ (default.centre * level if first else self._model.levelled(predictor, default.centre))
        weights = free.T @ to_theta if edged else free.T
        self.factors += [
            Factor(Normal(mean, sd), start, row) for mean, sd, row in zip(means, sds, weights, strict=True)
        ]
        slopes = f", {Normal(0, slope_sd)} on each orthonormal column" if width > 1 else ""
        linked = predictor.name if predictor.link.name == "identity" else f"{predictor.link.name}({predictor.name})"
        subject = f"the rest of {linked}" if named else linked
        self.statements.append((subject, f"{Normal(default.centre, default.sd)} on its average{slopes}"))

    def _grouping(self, grouping: Grouping, scale: float) -> None:
        term, names, rank = grouping.term, grouping.names, grouping.rank
        weights, owner = self._model.weights, f"The group term for {term.name}"
        basis = orthonormal_basis(term.values, weights, term.columns, owner)
        # Rotating the columns makes the default independent of their origin, but a stated prior is about the columns.
        rotated = term.correlated and not self._named.keys() & set(names)
        self.group_bases.append(basis.inverse if rotated else np.eye(rank))
        sizes = np.ones(rank) if rotated else np.linalg.norm(basis.root, axis=0)
        defaults: list[Prior] = [StudentT(4, 0, scale / size) for size in sizes]
        defaults += [Correlation(_LKJ + (rank - 2 - j) / 2) for _, j in grouping.pairs]
        partial = [False] * rank + [j > 0 for _, j in grouping.pairs]
        for i, (name, default) in enumerate(zip(names, defaults, strict=True)):
            if name in self._named and partial[i]:
                raise PropregError(
                    f"{name} cannot take a prior of its own, since the other correlations limit its range. Only those "
                    f"with the term's first column, {grouping.columns[0]}, can; reorder the term or use || instead."
                )
            allowed = (0, math.inf) if i < rank else (-1, 1)
            self._single(name, grouping.hyper.start + i, self._named.get(name, default), allowed)
        self.statements += [(name, str(self._named[name])) for name in names if name in self._named]
        if set(names) - self._named.keys():
            columns = "" if rank == 1 else f" of {'orthonormal' if rotated else 'scaled'} columns"
            text = f"half-{StudentT(4, 0, scale)} on sds{columns}" + (f", LKJ({_LKJ:g})" if grouping.pairs else "")
            self.statements.append((f"({' + '.join(grouping.columns)} | {term.name})", text))


def _split(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Orthonormal columns that span the rows, others that span the rest, and the triangle that rebuilds the rows."""
    q, r = np.linalg.qr(rows.T, mode="complete")
    return q[:, : len(rows)], q[:, len(rows) :], r[: len(rows)]
