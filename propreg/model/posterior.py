"""A model's posterior, laid out for the compiled density."""

import math
from dataclasses import astuple

import numpy as np
from scipy import sparse, special

from propreg import priors
from propreg.model.covariance import cholesky_rows, rotated, sds_and_correlations
from propreg.model.effects import Approximation, approximate_effects
from propreg.model.kernels import coordinates, density, placement, rows
from propreg.model.model import Model
from propreg.model.prior import Correlation, JointPrior
from propreg.numerics.memory import Arena, record

_KINDS = {
    priors.Normal: coordinates.NORMAL,
    priors.StudentT: coordinates.STUDENT_T,
    priors.LogNormal: coordinates.LOG_NORMAL,
    priors.Gamma: coordinates.GAMMA,
    priors.Beta: coordinates.BETA,
    priors.Uniform: coordinates.UNIFORM,
    Correlation: coordinates.CORRELATION,
}
# A search starts with group effects of this many of their predictor's units.
_STARTING_SD = 0.3
# A start beyond an end of its range is moved to this share of the way across it.
_INSIDE = 0.05


class Posterior:
    """The log-posterior over points u of `model.size` unbounded numbers: see `propreg.model.kernels.density`.

    Attributes
    ----------
    size, n_parameters
        The length of u, and how many of its first entries are parameters. The rest place the latent effects.
    units
        For each parameter's entry of u, a move that is large for one row.
    approximation
        That by which the effects are placed.
    density, address
        The addresses of the compiled density, and of the record that it reads.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.prior, self._arena = model, JointPrior(model), Arena()
        self.size, self.n_parameters = model.size, model.layout.n_parameters
        self.density = density.log_density.address
        self.units = np.ones(self.n_parameters)
        for predictor, unit in zip(model.predictors, model.units, strict=True):
            self.units[predictor.span] = unit
        # An entry with a limit is a log or a logit, which has no units.
        self.units[np.isfinite(self.prior.ranges[:, 0])] = 1.0

        parts, terms = self.prior.parts, self._term_records()
        self._fields = {
            "size": self.size,
            "n_parameters": self.n_parameters,
            "coordinates": self._arena.address(self._coordinate_records(), coordinates.COORDINATE),
            "n_priors": len(parts),
            "priors": self._arena.address([prior_record(each.prior) for each in parts], coordinates.PRIOR),
            "weights": sparse_address(self._arena, *self._prior_weights()),
            "to_theta": sparse_address(self._arena, *self._to_theta()),
            "n_terms": len(terms),
            "terms": self._arena.address(terms, placement.TERM),
            "most_rank": max((each.rank for each in model.groupings), default=0),
            "add_rows": rows.add_rows.address,
            "model": model.likelihood.guarded(self.prior.guards),
            "blocks": model.likelihood.blocks,
        }
        self.address = self._arena.record(density.POSTERIOR, approximation=0, **self._fields)
        if terms:
            self._use(Approximation.without_data(self.size))

    def _coordinate_records(self) -> np.ndarray:
        records = np.zeros(self.n_parameters, coordinates.COORDINATE)
        records["low"], records["high"] = self.prior.ranges.T
        records["bottom"], records["top"] = -math.inf, math.inf
        for predictor in self.model.predictors:
            own = records[predictor.span]
            own["bottom"], own["top"] = predictor.scale.inverse(np.array([-math.inf, math.inf]))
        return records

    def _term_records(self) -> list[tuple[float, ...]]:
        if (factor := self.model.factor) is not None:
            law = {"hyper": placement.KNOWN, "df": math.inf, "sd": self.prior.level_sd}
            return [
                record(placement.TERM, rank=1, correlated=False, start=factor.span.start, levels=factor.width, **law)
            ]
        return [
            record(
                placement.TERM,
                hyper=each.hyper.start,
                rank=each.rank,
                correlated=each.term.correlated,
                start=each.span.start,
                levels=len(each.term.levels),
                df=each.law.df,
                sd=math.nan,
            )
            for each in sorted(self.model.groupings, key=lambda each: each.span.start)
        ]

    def _prior_weights(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return _compressed([(each.start, each.weights) for each in self.prior.parts])

    def _to_theta(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The matrix from v to theta. A constant's row is that of the identity, and its link is applied after."""
        one = np.ones(1)
        runs = [(j, one) for j in range(self.size)]
        for predictor in self.model.predictors:
            if predictor.name in self.prior.maps:
                runs[predictor.span] = [(predictor.span.start, row) for row in self.prior.maps[predictor.name]]
        for grouping, basis in zip(self.model.groupings, self.prior.group_bases, strict=True):
            firsts = range(grouping.span.start, grouping.span.stop, grouping.rank)
            runs[grouping.span] = [(first, row) for first in firsts for row in basis]
        return _compressed(runs)

    def _use(self, approximation: Approximation) -> None:
        # An arena of its own, so that the arrays of the approximation before this one are let go.
        arena = self._approximation_arena = Arena()
        coupling: sparse.csr_array = approximation.coupling
        address = arena.record(
            placement.APPROXIMATION,
            pull=arena.address(approximation.pull),
            precision=arena.address(approximation.precision),
            prior_precision=arena.address(approximation.prior_precision),
            coupling=sparse_address(arena, coupling.indptr, coupling.indices, coupling.data),
        )
        self.approximation = approximation
        self.address = arena.record(density.POSTERIOR, approximation=address, **self._fields)

    def refit_effects(self, thetas: np.ndarray) -> None:
        """Centre the latent effects' coordinates on these thetas. That changes what u means, but not the posterior."""
        self._use(approximate_effects(self.model, self.prior, thetas))

    def _at(self, points: np.ndarray, wanted: int) -> tuple[np.ndarray, np.ndarray]:
        return at_points(self.density, self.address, points, wanted)

    def evaluate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-density, up to a constant, and its gradient at each row of `points`."""
        return self._at(points, density.GRADIENT)

    def coordinates(self, points: np.ndarray) -> np.ndarray:
        """The prior's coordinates v at each row of `points`."""
        return self._at(points, density.COORDINATES)[1]

    def thetas(self, points: np.ndarray) -> np.ndarray:
        """Theta at each row of `points`."""
        thetas = self._at(points, density.THETA)[1]
        self.finish(thetas)
        return thetas

    def finish(self, thetas: np.ndarray) -> None:
        """The compiled density leaves each group term's sds and partial correlations. Make them the user's columns'."""
        for grouping, basis in zip(self.model.groupings, self.prior.group_bases, strict=True):
            root = cholesky_rows(grouping, list(np.moveaxis(thetas[..., grouping.hyper], -1, 0)))
            thetas[..., grouping.hyper] = np.stack(sds_and_correlations(grouping, rotated(basis, root)), axis=-1)

    def locate(self, coefficients: np.ndarray) -> np.ndarray:
        """The parameters' entries of a point at or near these fixed coefficients, with moderate group sds."""
        v, bases = np.zeros(self.n_parameters), iter(self.prior.group_bases)
        for predictor, unit in zip(self.model.predictors, self.model.units, strict=True):
            own = coefficients[predictor.span]
            if predictor.name in self.prior.maps:
                own = np.linalg.solve(self.prior.maps[predictor.name], own)
            v[predictor.span] = predictor.scale.inverse(own)
            for grouping in predictor.groupings:
                sizes = np.sqrt(np.mean((grouping.term.values @ next(bases)) ** 2, axis=0))
                v[grouping.hyper][: grouping.rank] = _STARTING_SD * unit / sizes
        return unbounded(v, self.prior.ranges)


def at_points(function: int, address: int, points: np.ndarray, wanted: int) -> tuple[np.ndarray, np.ndarray]:
    """What a compiled density returns and what it writes, at each row of `points`."""
    points = np.ascontiguousarray(points, dtype=float)
    values, out = np.empty(len(points)), np.empty_like(points)
    density.at_points(function, address, points, len(points), values, out, wanted)
    return values, out


def unbounded(v: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """The inverse of `coordinates.into_range`, for a v that may lie outside its range."""
    low, high = ranges.T
    with np.errstate(all="ignore"):
        share = (v - low) / (high - low)
        between = special.logit(np.where(share <= 0, _INSIDE, np.minimum(share, 1 - _INSIDE)))
        above = np.log(np.where(v > low, v - low, np.abs(v) + low + np.finfo(float).tiny))
    return np.where(np.isfinite(high), between, np.where(np.isfinite(low), above, v))


def prior_record(prior: priors.Prior) -> tuple[float, ...]:
    first, second, third, *_ = *astuple(prior), 0.0, 0.0
    return record(coordinates.PRIOR, kind=_KINDS[type(prior)], first=first, second=second, third=third)


def _compressed(runs: list[tuple[int, np.ndarray]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row starts, columns and values of a sparse matrix, given each row's first column and values from there on."""
    firsts, lengths = np.array([(first, len(values)) for first, values in runs]).T
    values, row = np.concatenate([values for _, values in runs]), np.repeat(np.arange(len(runs)), lengths)
    place_in_run = np.arange(len(values)) - (lengths.cumsum() - lengths)[row]
    kept = values != 0
    return row[kept].searchsorted(np.arange(len(runs) + 1)), (firsts[row] + place_in_run)[kept], values[kept]


def sparse_address(arena: Arena, starts: np.ndarray, columns: np.ndarray, values: np.ndarray) -> int:
    starts_at, columns_at = arena.address(starts, np.int64), arena.address(columns, np.int64)
    return arena.record(coordinates.SPARSE, starts=starts_at, columns=columns_at, values=arena.address(values))
