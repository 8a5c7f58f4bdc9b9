"""The joint prior of a model, as independent priors on linear functions of its coordinates.

The coordinates are theta, but for three kinds of entry. A constant is on its natural scale. A coefficient whose
prior has an edge is a coordinate itself, so that the sampler can map that edge to infinity. And a group term has
sds, partial correlations and effects in a basis of its own.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from propreg.errors import DataWarning, PropregError, unknown, warn
from propreg.families.base import Default
from propreg.model.basis import orthonormal_basis
from propreg.model.model import Model
from propreg.model.predictors import IDENTITY, Predictor
from propreg.model.prior_basis import LEAST_SHARE, prior_basis, row_counts
from propreg.model.terms import Grouping
from propreg.priors import Gamma, LogNormal, Normal, Prior, Published, StudentT, Uniform

Range = tuple[float, float]
_ANYWHERE = (-math.inf, math.inf)
# The LKJ prior's shape. At 2 it keeps correlations a little away from -1 and 1.
_LKJ = 2.0
# The degrees of freedom of the half-t prior on a group sd.
_SD_DF = 4
# A smooth's sd is log-normal, with a median of this share of a group sd's scale. The sd of its log is less for the
# parameters other than the mean, of which the data may say next to nothing.
_SMOOTH_MEDIAN, _MEAN_SMOOTH_SPREAD, _OTHER_SMOOTH_SPREAD = 0.25, 2.5, 1.5
# The paper's priors on raw coefficients: wide, but for those of a parameter that mixes components.
_PUBLISHED_WIDE, _PUBLISHED_MIXING = Normal(0, 100), Normal(0, 1)
# A direction whose mean over the rows is under this has no part along the constant.
_NO_CONSTANT = 1e-9


@dataclass(frozen=True, repr=False)
class Correlation(Prior):
    """Beta(shape, shape), stretched over (-1, 1)."""

    shape: float
    support = (-1.0, 1.0)


@dataclass(frozen=True)
class LinearPrior:
    """A prior on `weights @ coordinates[start : start + len(weights)]`."""

    prior: Prior
    start: int
    weights: np.ndarray


class JointPrior:
    """The user's priors where stated, and the published or the default ones elsewhere.

    Attributes
    ----------
    parts
        The independent priors, whose product it is.
    ranges
        Each parameter's coordinate's lower and upper limit, shaped (parameter, 2).
    maps
        By predictor's name: the matrix from its coordinates to its part of theta, unless they are the same.
    group_bases
        For each of `model.groupings`: the matrix from one level's coordinates to its effects.
    level_sd
        That of each effect of a large factor, which is normal about 0.
    smooth_priors, smooth_ranges
        For each of `model.penalty.sd_names`. The penalised coefficients follow those sds, and are in no part alone.
    guards, spans
        By parameter's name: the guards in force, and the narrowed ranges of constants.
    statements
        What the summary says: pairs of names and their prior.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._published = model.priors if isinstance(model.priors, Published) else None
        self._named = {} if isinstance(model.priors, Published) else dict(model.priors)
        known = (*model.names, *model.penalty.sd_names)
        for name in self._named.keys() - set(known):
            raise unknown("name in `priors`", name, known)
        if model.lacks_its_defaults and not self._published:
            warn(
                "This fit was saved by propreg 0.1.0, whose default priors differ from today's, which are used here. "
                "Its summary lists those that it was fitted with.",
                DataWarning,
            )
        self.parts: list[LinearPrior] = []
        self.ranges = np.tile(_ANYWHERE, (model.layout.n_parameters, 1))
        self.maps: dict[str, np.ndarray] = {}
        self.group_bases: list[np.ndarray] = []
        self.statements: list[tuple[str, str]] = []
        self.guards = {} if self._published else {name: each.guard for name, each in model.defaults.items()}
        self.spans: dict[str, Range] = {}
        for predictor in model.predictors:
            add = self._constant if predictor.constant else self._regressed
            add(predictor, model.defaults[predictor.name])
        for predictor in model.predictors:
            for grouping in predictor.groupings:
                self._grouping(grouping, model.defaults[predictor.name].group_sd)
        # As for any rare level: see `propreg.model.prior_basis`.
        self.level_sd = (model.defaults["mu"].slope_sd or model.defaults["mu"].sd) / math.sqrt(LEAST_SHARE)
        if model.factor is not None:
            self.statements.append((f"each level of {model.factor.coding['term']}", str(Normal(0, self.level_sd))))
        self.smooth_priors: list[Prior] = []
        self.smooth_ranges = np.zeros((len(model.penalty.sd_names), 2))
        for name, smooth in zip(model.penalty.sd_names, model.penalty.owners, strict=True):
            self._smooth_sd(name, model.defaults[smooth.predictor.name].group_sd, is_mean=smooth.slot == 0)

    def _smooth_sd(self, name: str, scale: float, is_mean: bool) -> None:
        """Nearly flat in its log, so that it favours neither a straight line nor a curve. `scale` is a group sd's."""
        spread = _MEAN_SMOOTH_SPREAD if is_mean else _OTHER_SMOOTH_SPREAD
        prior = self._named.get(name, LogNormal(math.log(_SMOOTH_MEDIAN * scale), spread))
        self.smooth_ranges[len(self.smooth_priors)] = _overlap(name, prior, (0, math.inf))
        self.smooth_priors.append(prior)
        self.statements.append((name, str(prior)))

    def _single(self, name: str, index: int, prior: Prior, allowed: Range) -> Range:
        """Put a prior on one coordinate, and return the range that it is left with."""
        self.ranges[index] = low, high = _overlap(name, prior, allowed)
        self.parts.append(LinearPrior(prior, index, np.ones(1)))
        return low, high

    def _constant(self, predictor: Predictor, default: Default) -> None:
        """By default uniform in an interval, and otherwise normal on the link's scale."""
        name, parameter, link = predictor.name, predictor.parameter, predictor.link.name
        prior = self._named.get(name)
        if prior is None and link == "logit":
            self.spans[name] = _ANYWHERE if self._published else default.span
            prior = Uniform(*predictor.within_range(self.spans[name]))
        elif prior is None and self._published:
            prior = Gamma(self._published.g, self._published.g) if link == "log" else _PUBLISHED_WIDE
        elif prior is None:
            prior = (LogNormal if link == "log" else Normal)(default.centre, default.sd)
        allowed = predictor.within_range(self.guards.get(name, _ANYWHERE))
        kept = self._single(name, predictor.span.start, prior, allowed)
        whole = max(prior.support[0], parameter.low), min(prior.support[1], parameter.high)
        cut = "" if kept == whole else f" from {kept[0]:.3g} to {kept[1]:.3g}"
        self.statements.append((name, str(Uniform(*kept)) if isinstance(prior, Uniform) else f"{prior}{cut}"))

    def _regressed(self, predictor: Predictor, default: Default) -> None:
        """Each coefficient that has a prior of its own gets it, and the default covers what that leaves free."""
        own, start, width = self._own_priors(predictor), predictor.span.start, predictor.n_unpenalised
        # Row j gives the j-th coefficient from theta.
        coefficients = predictor.basis.inverse
        edged = [j for j, prior in own.items() if prior.support != _ANYWHERE]
        to_theta = np.eye(predictor.width)
        if edged:
            # The last coordinates are those coefficients themselves, and the others move theta without moving them.
            # Penalised coefficients come later still, and stay as they are.
            across, along, triangle = _split(coefficients[edged, :width])
            per_edged = linalg.solve_triangular(triangle, across.T).T
            to_theta[:width] = np.hstack([along, per_edged, -per_edged @ coefficients[edged, width:]])
            self.maps[predictor.name] = to_theta
        for place, j in enumerate(edged, start + width - len(edged)):
            self._single(predictor.names[j], place, own[j], _ANYWHERE)
        self.parts += [LinearPrior(own[j], start, coefficients[j] @ to_theta) for j in own if j not in edged]
        if len(own) < width:
            self._default(predictor, default, coefficients[list(own), :width], to_theta[:width])

    def _own_priors(self, predictor: Predictor) -> dict[int, Prior]:
        """The stated or the published priors, by the coefficient's place."""
        if self._published:
            mixing = predictor is not self._model.predictors[0] and predictor.link.name == "logit"
            prior = _PUBLISHED_MIXING if mixing else _PUBLISHED_WIDE
            if predictor.names:
                self.statements.append((f"each coefficient of {predictor.name}", str(prior)))
            return dict.fromkeys(range(len(predictor.names)), prior)
        own = {j: self._named[name] for j, name in enumerate(predictor.names) if name in self._named}
        self.statements += [(predictor.names[j], str(prior)) for j, prior in own.items()]
        return own

    def _default(self, predictor: Predictor, default: Default, taken: np.ndarray, to_theta: np.ndarray) -> None:
        """Independent normals in the `prior_basis`, along the directions that move none of `taken @ theta`.

        All have the same sd but the one along the constant, so it does not matter how the others are rotated.
        """
        basis, slope_sd = prior_basis(self._model, predictor), default.slope_sd or default.sd
        free = _split(taken @ basis.inverse)[1] if len(taken) else np.eye(predictor.n_unpenalised)
        sds, constant = np.full(free.shape[1], slope_sd), free.T @ basis.level
        if slope_sd != default.sd and np.linalg.norm(constant) > _NO_CONSTANT:
            free, sds[0] = free @ np.linalg.qr(constant[:, None], mode="complete")[0], default.sd
        # The pilot's centre for the mean leaves the offset out already. The others' centres are of the whole predictor.
        centre = default.centre
        if predictor is not self._model.predictors[0] and predictor.offset is not None:
            centre -= np.average(predictor.offset, weights=row_counts(self._model))
        means, weights = free.T @ (centre * basis.level), free.T @ basis.root @ to_theta
        for mean, sd, row in zip(means, sds, weights, strict=True):
            self.parts.append(LinearPrior(Normal(mean, sd), predictor.span.start, row))
        slopes = f", {Normal(0, slope_sd)} on each orthonormal column" if predictor.n_unpenalised > 1 else ""
        linked = predictor.name if predictor.link == IDENTITY else f"{predictor.link.name}({predictor.name})"
        subject = f"the rest of {linked}" if len(taken) else linked
        self.statements.append((subject, f"{Normal(default.centre, default.sd)} on its average{slopes}"))

    def _grouping(self, grouping: Grouping, scale: float) -> None:
        """By default half-t priors of this scale on the sds, and the LKJ prior on the correlations."""
        term, names, rank = grouping.term, grouping.names, grouping.rank
        basis = orthonormal_basis(term.values, row_counts(self._model), term.columns, f"The group term for {term.name}")
        # Rotating the columns makes the default independent of their origin, but a stated prior is about the columns.
        rotated = term.correlated and not self._named.keys() & set(names)
        self.group_bases.append(basis.inverse if rotated else np.eye(rank))
        sizes = np.ones(rank) if rotated else np.linalg.norm(basis.root, axis=0)
        for k, size in enumerate(sizes):
            prior = self._named.get(names[k], StudentT(_SD_DF, 0, scale / size))
            self._single(names[k], grouping.hyper.start + k, prior, (0, math.inf))
        for i, (_, j) in enumerate(grouping.pairs, rank):
            if names[i] in self._named and j > 0:
                raise PropregError(
                    f"{names[i]} cannot take a prior of its own, since the other correlations limit its range. Only "
                    f"those with the term's first column, {grouping.columns[0]}, can; reorder the term or use || "
                    "instead."
                )
            # Under the LKJ prior the partial correlations are independent, each given the j columns before it.
            prior = self._named.get(names[i], Correlation(_LKJ + (rank - 2 - j) / 2))
            self._single(names[i], grouping.hyper.start + i, prior, (-1, 1))
        self.statements += [(name, str(self._named[name])) for name in names if name in self._named]
        if set(names) - self._named.keys():
            columns = "" if rank == 1 else f" of {'orthonormal' if rotated else 'scaled'} columns"
            text = f"half-{StudentT(_SD_DF, 0, scale)} on sds{columns}" + (f", LKJ({_LKJ:g})" if grouping.pairs else "")
            self.statements.append((f"({' + '.join(grouping.columns)} | {term.name})", text))


def _overlap(name: str, prior: Prior, allowed: Range) -> Range:
    """The part of the allowed range in which the prior has mass."""
    low, high = max(prior.support[0], allowed[0]), min(prior.support[1], allowed[1])
    if low >= high:
        raise PropregError(
            f"The prior {prior} on {name} has no mass between {allowed[0]:.4g} and {allowed[1]:.4g}, where "
            f"{name} must lie. Give one that covers part of that range."
        )
    return low, high


def _split(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Orthonormal columns that span the rows, others that span the rest, and the triangle that rebuilds the rows."""
    q, r = np.linalg.qr(rows.T, mode="complete")
    return q[:, : len(rows)], q[:, len(rows) :], r[: len(rows)]
