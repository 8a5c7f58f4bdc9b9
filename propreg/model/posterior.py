"""A model's posterior, laid out for the compiled density."""

from collections.abc import Sequence
from dataclasses import astuple

import numpy as np
from scipy import special

from propreg.model.effects import approximate_effects
from propreg.model.kernels import density, rows
from propreg.model.model import Model
from propreg.model.prior import JointPrior
from propreg.numerics.memory import Arena


class Posterior:
    """The log-posterior over points u of `model.size` unbounded numbers: see `propreg.model.kernels.density`.

    The first `reported` of them belong to `model.names`, and the rest to the group effects. With `shear`, the
    family's own is used where it applies.
    """

    def __init__(self, model: Model, shear: bool = True) -> None:
        self.model, self.prior, self._arena = model, JointPrior(model), Arena()
        self.size, self.reported = model.size, len(model.names)
        self._coordinates = np.zeros(self.reported, density.COORDINATE)
        self._coordinates["low"], self._coordinates["high"] = self.prior.ranges.T
        #: For each reported entry of u, a move that is large for one row.
        self.units = np.ones(self.reported)
        for predictor, unit in zip(model.predictors, model.units, strict=True):
            self.units[predictor.span] = unit
            if predictor.design is None:
                record, link = self._coordinates[predictor.span.start], predictor.link
                record["link"], record["bottom"], record["top"] = density.LINKS.index(link.name), link.low, link.high
        self.units[np.isfinite(self.prior.ranges[:, 0])] = 1.0

        factors = [each for each in self.prior.factors if type(each.prior).__name__ in density.KINDS]
        kinds = [(density.KINDS.index(type(f.prior).__name__), *astuple(f.prior), 0, 0)[:4] for f in factors]
        terms = [
            (each.hyper.start, each.rank, each.term.correlated, each.effects.start, len(each.term.levels))
            for each in sorted(model.groupings, key=lambda each: each.effects.start)
        ]
        self._fields: dict[str, float] = {
            "size": self.size,
            "reported": self.reported,
            "coordinates": self._arena.address(self._coordinates, density.COORDINATE),
            "n_factors": len(factors),
            "factors": self._arena.address(kinds, density.FACTOR),
            "weights": self._sparse([(each.start, each.weights) for each in factors]),
            "to_theta": self._sparse(self._rows_to_theta()),
            "n_terms": len(terms),
            "terms": self._arena.address(terms, density.TERM),
            "most_rank": max((each.rank for each in model.groupings), default=0),
            "add_rows": rows.add_rows.address,
            "model": model.likelihood.guarded(self.prior.guards),
            "blocks": model.likelihood.blocks,
        } | self._shear(shear)
        nothing = np.zeros(self.size)
        self._approximate(nothing, nothing, np.zeros(self.size + 1), nothing, nothing)

    def _shear(self, wanted: bool) -> dict[str, float]:
        """It must read constants, and the first entry of what it moves must shift all rows on the default link."""
        shear, predictors = self.model.family.shear, {each.name: each for each in self.model.predictors}
        if wanted and shear and all(predictors[name].design is None for name in shear.reads):
            moved, read = predictors[shear.moves], predictors[shear.reads[0]].span.start
            plain = moved.name not in self.prior.maps and moved.link == moved.parameter.link
            if plain and np.isclose(moved.basis.level[:1], 1).any():
                places = {"sheared": moved.span.start, "read": read, "n_read": len(shear.reads)}
                return {"shear": shear.function.address, "mean": self.model.pilot.mean, **places}
        return dict.fromkeys(("shear", "sheared", "read", "n_read", "mean"), 0)

    def _sparse(self, runs: Sequence[tuple[int, np.ndarray]]) -> int:
        """A compressed matrix, each of whose rows is given as its first column and the values from there on."""
        lengths = np.array([len(values) for _, values in runs], dtype=int)
        owner, values = np.repeat(np.arange(len(runs)), lengths), np.concatenate([[], *(each for _, each in runs)])
        columns = np.arange(len(values)) + (np.array([start for start, _ in runs]) - lengths.cumsum() + lengths)[owner]
        kept = values != 0
        return self._compressed(
            self._arena, owner[kept].searchsorted(np.arange(len(runs) + 1)), columns[kept], values[kept]
        )

    @staticmethod
    def _compressed(arena: Arena, starts: np.ndarray, columns: np.ndarray, values: np.ndarray) -> int:
        starts_at, columns_at = arena.address(starts, np.int64), arena.address(columns, np.int64)
        return arena.record(density.SPARSE, starts=starts_at, columns=columns_at, values=arena.address(values))

    def _rows_to_theta(self) -> list[tuple[int, np.ndarray]]:
        one = np.ones(1)
        runs = [(j, one) for j in range(self.size)]
        for predictor in self.model.predictors:
            if predictor.name in self.prior.maps:
                runs[predictor.span] = [(predictor.span.start, row) for row in self.prior.maps[predictor.name]]
        for grouping, basis in zip(self.model.groupings, self.prior.group_bases, strict=True):
            firsts = range(grouping.effects.start, grouping.effects.stop, grouping.rank)
            runs[grouping.effects] = [(first, row) for first in firsts for row in basis]
        return runs

    def _approximate(self, pull: np.ndarray, precision: np.ndarray, *coupling: np.ndarray) -> None:
        arena = self._approximation = Arena()
        self.precision = precision
        self.address = arena.record(
            density.POSTERIOR,
            pull=arena.address(pull),
            precision=arena.address(precision),
            coupling=self._compressed(arena, *coupling),
            **self._fields,
        )

    def refit_effects(self, thetas: np.ndarray) -> None:
        """Centre the group effects' coordinates on these thetas. That changes what a point means, not the posterior."""
        pull, precision, coupling = approximate_effects(self.model, self.prior, thetas)
        self._approximate(pull, precision, coupling.indptr, coupling.indices, coupling.data)

    def _at(self, points: np.ndarray, whole: bool) -> tuple[np.ndarray, np.ndarray]:
        points = np.ascontiguousarray(points, dtype=float)
        values, out = np.empty(len(points)), np.empty_like(points)
        density.at_points(density.log_density.address, self.address, points, len(points), values, out, whole)
        return values, out

    def evaluate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-density, up to a constant, and its gradient at each row of `points`."""
        return self._at(points, True)

    def thetas(self, points: np.ndarray) -> np.ndarray:
        """Theta at each row of `points`, but with sds and correlations that still await `finish`."""
        return self._at(points, False)[1]

    def finish(self, thetas: np.ndarray) -> None:
        """Turn, in place, each group term's sds and partial correlations into those of the user's columns."""
        for grouping, basis in zip(self.model.groupings, self.prior.group_bases, strict=True):
            hyper, rank = thetas[..., grouping.hyper], grouping.rank
            root = hyper[..., :rank, None] * np.eye(rank)
            for i, (k, j) in enumerate(grouping.pairs, rank):
                root[..., k, j] = root[..., k, k] * hyper[..., i]
                root[..., k, k] *= np.sqrt(1 - hyper[..., i] ** 2)
            root = basis @ root
            hyper[..., :rank] = np.linalg.norm(root, axis=-1)
            for i, (k, j) in enumerate(grouping.pairs, rank):
                hyper[..., i] = (root[..., k, :] * root[..., j, :]).sum(axis=-1) / hyper[..., k] / hyper[..., j]

    def locate(self, coefficients: np.ndarray) -> np.ndarray:
        """The reported entries of a point at or near these coefficients, with moderate group sds."""
        v = np.zeros(self.reported)
        for predictor in self.model.predictors:
            own = coefficients[predictor.span]
            if predictor.name in self.prior.maps:
                own = np.linalg.solve(self.prior.maps[predictor.name], own)
            v[predictor.span] = predictor.link.inverse(own) if predictor.design is None else own
        for grouping, basis in zip(self.model.groupings, self.prior.group_bases, strict=True):
            sizes = np.sqrt(np.mean((grouping.term.values @ basis) ** 2, axis=0))
            unit = self.model.units[0] if any(grouping is each for each in self.model.predictors[0].groupings) else 1.0
            v[grouping.hyper][: grouping.rank] = 0.3 * unit / sizes
        low, high = self.prior.ranges.T
        with np.errstate(all="ignore"):
            share = (v - low) / (high - low)
            between = special.logit(np.where(share <= 0, 0.05, np.minimum(share, 0.95)))
            above = np.log(np.where(v > low, v - low, np.abs(v) + low + 1e-300))
        return np.where(np.isfinite(high), between, np.where(np.isfinite(low), above, v))
