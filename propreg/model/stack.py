"""A stack: many responses under one model, each on its own choice of the same number of rows.

Arrays have a first axis for the responses. Each response has the basis, the pilot and the starts that a model of its
rows alone would have, so a search on it takes the same steps.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from propreg.families.base import Pilot
from propreg.families.supports import Response, Support
from propreg.model import remote
from propreg.model.aliased import all_names
from propreg.model.kernels import rows as row_passes
from propreg.model.likelihood import STRIPS
from propreg.model.model import Model
from propreg.model.pilot import Pilots, StackedDesign, run_pilots
from propreg.model.pilot_kernels.calls import bulk
from propreg.model.predictors import Predictor
from propreg.model.strays import StrayLaw
from propreg.numerics.block import ROWS

# Beyond this many rows a single fit's overhead hardly counts.
_MOST_ROWS = 5000
# If a column keeps less than this share of its size on a response's rows, it may be aliased there.
_LEAST_ROOT = 0.01


def can_stack(model: Model) -> bool:
    """Whether the model has only what a stack provides for: plain columns, equal weights, and constant tails."""
    family, (mean, *others) = model.family, model.predictors
    if model.groupings or model.factor or model.penalty.smooths or model.weights is not None or not mean.width:
        return False
    if family.masses or not (family.density and family.support.bounded) or family.robust != family.mixture:
        return False
    # Such a family has so many optima that the last digits of a start can decide which one is reached.
    if family.outliers_move_mean:
        return False
    if model.nobs > _MOST_ROWS or model.remoteness.max() > 1 or len(all_names(model)) > len(model.names):
        return False
    regressed = [each for each in others if not each.constant]
    return not any(
        family.robust or each.parameter.reduced is not None or each.offset is not None or not each.width
        for each in regressed
    )


class Stack:
    """The responses lie end to end in `response`. `rows` are the positions of each one's among those of `model`.

    Attributes
    ----------
    inverses, levels
        For each predictor, those of each response's `Basis`.
    sound
        Whether each response's rows are fit for a stack: no column is nearly aliased on them, and none is remote.
    """

    def __init__(self, model: Model, response: Response, rows: np.ndarray) -> None:
        self.model, self.response, self.rows = model, response, rows
        (self.count, self.nobs), self._likelihood = rows.shape, model.regular_likelihood
        self.blocks, self.sound = -(-self.nobs // ROWS), np.ones(self.count, bool)
        # Complete responses share one table.
        self._distinct_rows = rows[:1] if self.nobs == model.nobs else rows
        design = self._likelihood.design
        columns = np.concatenate(design.columns.values, axis=1)
        own = columns[np.arange(len(columns))[:, None], self._distinct_rows[:, None]]
        bases = [
            self._rebase(each, own, int(at))
            for each, at in zip(model.predictors, design.predictor_records["column"], strict=True)
        ]
        self.inverses, self.levels = zip(*bases, strict=True)
        self._table = self._blocked(own)
        self._table[:, -1, design.weight // ROWS, (self.nobs - 1) % ROWS + 1 :] = 0.0
        strips = [each.reshape(rows.shape) for each in _strips(model.family.support, response)]
        self._responses = self._blocked(np.stack(strips, axis=1))
        self._held: list[np.ndarray] = []
        if model.protected and self.nobs < model.nobs:
            variables, columns_of_designs = remote.covariates(model.frame)
            self.sound &= ~(self._has_remote(variables) & self._has_remote(columns_of_designs))

    def _rebase(self, predictor: Predictor, columns: np.ndarray, offset: int) -> tuple[np.ndarray, np.ndarray]:
        """Make a predictor's columns orthonormal on each response's rows. Returns the basis's inverse and level."""
        width, inverse, level = predictor.width, predictor.basis.inverse, predictor.basis.level
        if not predictor.constant and self.nobs < self.model.nobs:
            own = columns[:, offset // ROWS : offset // ROWS + width]
            lower = np.linalg.cholesky(own @ own.mT / self.nobs + 1e-13 * np.eye(width))
            self.sound &= lower.diagonal(axis1=1, axis2=2).min(axis=1) > _LEAST_ROOT
            mixing = np.linalg.inv(lower)
            own[...] = mixing @ own
            inverse, level = inverse @ mixing.mT, own.mean(axis=2)
        return np.broadcast_to(inverse, (self.count, width, width)), np.broadcast_to(level, (self.count, width))

    def _blocked(self, columns: np.ndarray) -> np.ndarray:
        """From (response, column, row) to each response's `BlockedColumns.values`."""
        padded = np.empty((*columns.shape[:2], self.blocks * ROWS))
        padded[..., : self.nobs], padded[..., self.nobs :] = columns, columns[..., -1:]
        return np.ascontiguousarray(padded.reshape(*columns.shape[:2], self.blocks, ROWS).transpose(0, 2, 1, 3))

    def _has_remote(self, covariates: Sequence[np.ndarray]) -> np.ndarray:
        found = np.zeros(self.count, bool)
        for column in covariates:
            if not np.isfinite(column).all():
                return ~np.zeros_like(found)
            values = column.astype(float)[self.rows]
            median, width = bulk(values, 1.0, remote.BULK)
            found |= (np.abs(values - median) > remote.REMOTE * width).any(axis=1)
        return found

    @cached_property
    def _offset(self) -> np.ndarray:
        offset = self.model.predictors[0].offset
        return np.broadcast_to(0.0 if offset is None else offset[self._distinct_rows], self.rows.shape)

    @cached_property
    def pilots(self) -> Pilots:
        model, design = self.model, self.model.frame.designs["mu"]
        matrix = design.matrix[self._distinct_rows]
        stacked = StackedDesign(
            np.broadcast_to(matrix, (self.count, *matrix.shape[1:])), self._offset, self.inverses[0], self.levels[0]
        )
        return run_pilots(model.family, model.link, self.response, stacked, np.ones(self.nobs), design)

    @cached_property
    def has_the_models_limits(self) -> np.ndarray | bool:
        """Whether each response's spans and guards, which may follow the data, are those of `model`."""
        model = self.model

        def limits(pilot: Pilot) -> list[tuple]:
            return [(each.span, each.guard) for each in model.family.defaults(pilot).values()]

        common = limits(model.pilot)
        # In most families they are fixed, which the responses with the extremes of each finding suffice to show.
        findings = self.pilots.findings
        numbers = np.array(
            [(each.centre, each.extent, each.scale, each.rms, each.worst, each.mean) for each in findings]
        )
        if all(limits(findings[i]) == common for i in {*numbers.argmin(axis=0), *numbers.argmax(axis=0)}):
            return True
        return np.array([limits(each) == common for each in findings])

    @cached_property
    def means(self) -> np.ndarray:
        """The pilot's fits, shaped (response, fit, coefficient), with NaN in those that repeat another."""
        pilots = self.pilots
        distinct = np.arange(pilots.coefficients.shape[1]) < pilots.n_fits[:, None]
        return np.where(distinct[..., None], pilots.coefficients, np.nan)

    @cached_property
    def shapes(self) -> np.ndarray:
        """The other predictors' coefficients for each of the family's starts: (response, start, coefficient)."""
        return self._shapes(self.pilots.findings)

    def _shapes(self, pilots: Sequence[Pilot]) -> np.ndarray:
        others, starts = self.model.predictors[1:], self.model.family.starts
        found = [starts(pilot) for pilot in pilots]
        values = np.full((self.count, max(map(len, found)), len(others)), np.nan)
        for j, predictor in enumerate(others):
            name = predictor.name
            for k in range(values.shape[1]):
                values[:, k, j] = predictor.link([each[k][name] if k < len(each) else np.nan for each in found])
        return np.concatenate(
            [values[..., :0], *(values[..., [j]] * level[:, None] for j, level in enumerate(self.levels[1:]))], axis=2
        )

    @cached_property
    def distinct_starts(self) -> np.ndarray:
        """Each of the pilot's fits with the likeliest shape, as (response, start, coefficient)."""
        return _joined(self.means, self.shapes[:, :1])

    @property
    def starts(self) -> np.ndarray:
        """As `Model.starts`, with NaN where a response has fewer than others."""
        return np.hstack([_joined(self.means[:, :1], self.shapes), self.distinct_starts[:, 1:]])

    @property
    def plain_start(self) -> np.ndarray:
        """As `Model.plain_start`."""
        wide = self._shapes([replace(each, scale=max(each.rms, each.scale)) for each in self.pilots.findings])
        return _joined(self.means[np.arange(self.count), self.pilots.n_fits - 1][:, None], wide[:, :1])

    @cached_property
    def log_stray(self) -> np.ndarray:
        """Each row's log-density under its response's stray law."""
        support = self.model.family.support
        y = support.working(self.response)[0].reshape(self.rows.shape)
        centres, scales = (np.repeat(each, self.nobs) for each in StrayLaw.placed(support, y, 1.0))
        return StrayLaw(centres, scales).log_density(support, self.response).reshape(self.rows.shape)  # type: ignore[arg-type]

    def likelihoods(self, shares: np.ndarray | float | None = None) -> np.ndarray:
        """The address of each response's likelihood, with strays in these shares if given. It lasts as long as this."""
        guards = {name: default.guard for name, default in self.model.defaults.items()}
        records = np.empty(self.count, row_passes.MODEL)
        fields = self._likelihood.fields(guards) | {"rows": self.nobs, "table": _addresses(self._table)}
        for name, value in (fields | {"responses": _addresses(self._responses)}).items():
            records[name] = value
        self._held.append(records)
        if shares is not None:
            column = np.reshape(shares, (-1, 1))
            terms = np.broadcast_arrays(np.log1p(-column), np.log(column) + self.log_stray)
            self._held.append(self._blocked(np.stack(terms, axis=1)))
            records["strays"] = _addresses(self._held[-1])
        return _addresses(records)

    def each_row(self, likelihoods: np.ndarray, thetas: np.ndarray, what: str) -> np.ndarray:
        """`Likelihood.each_row` for each of these likelihoods at its own theta."""
        thetas, out = np.ascontiguousarray(thetas), np.empty((len(thetas), self.nobs))
        size, strip = thetas.shape[1], STRIPS[what]
        for address, theta, target in np.array([likelihoods, _addresses(thetas), _addresses(out)]).T.tolist():
            row_passes.each_row(address, theta, 1, size, 0, self.blocks, strip, target)
        return out


def _strips(support: Support, response: Response) -> list[np.ndarray]:
    """`support.strips`. Small counts repeat, so theirs are worked out once for each pair of successes and trials."""
    if response.trials is None or (side := int(response.trials.max()) + 1) ** 2 > len(response.y):
        return support.strips(response)
    trials, successes = np.divmod(np.arange(side**2.0), side)
    pairs = (response.trials * side + response.y).astype(np.intp)
    return [each[pairs] for each in support.strips(Response(np.minimum(successes, trials), trials=trials))]


def _addresses(array: np.ndarray) -> np.ndarray:
    """Of each item along the first axis."""
    return array.ctypes.data + array.strides[0] * np.arange(len(array))


def _joined(means: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    starts = max(means.shape[1], shapes.shape[1])
    return np.concatenate(
        [np.broadcast_to(each, (len(each), starts, each.shape[2])) for each in (means, shapes)], axis=2
    )
