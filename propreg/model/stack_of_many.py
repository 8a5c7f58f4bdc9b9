"""Many responses under one model, each on its own choice of the rows.

Each has the basis, the pilot and the starts that a model of its rows alone would have, so a search on it takes the
same steps.
"""

from functools import cached_property

import numpy as np

from propreg.families.base import Pilot
from propreg.families.supports import Response, Support
from propreg.model import remote
from propreg.model.aliased import all_names
from propreg.model.model import Model
from propreg.model.pilot import StackedDesign, findings_of, run_pilots
from propreg.model.predictors import Predictor
from propreg.model.ragged import average, whole
from propreg.model.stack import Stack, addresses_of, blocked, in_blocks
from propreg.model.starts import Starts
from propreg.model.strays import StrayLaw
from propreg.numerics.block import ROWS

# If a column keeps less than this share of its size on a response's rows, it may be aliased there.
_LEAST_ROOT = 0.01


def can_stack(model: Model) -> bool:
    """Whether the model has only what a stack provides for: plain columns, and constant tails."""
    family, (mean, *others) = model.family, model.predictors
    if model.groupings or model.factor or model.penalty.smooths or model.frame.sampling or not mean.width:
        return False
    if not (family.density and family.support.bounded) or (family.masses and family.support.counts):
        return False
    # The other robust families have so many optima that the last digits of a start can decide which one is reached.
    if family.robust and (family.outliers_move_mean or not family.mixture):
        return False
    if model.nobs > remote.SAMPLE or len(all_names(model)) > len(model.names):
        return False
    inner = (family.interior or family).names
    return not any(
        (family.robust and each.name in inner) or each.parameter.reduced is not None or each.offset is not None
        for each in others
        if not each.constant
    ) and all(each.width for each in others)


class StackOfMany(Stack):
    """`rows` and `lengths` are the `padded_rows` of each response among those of `model`.

    Attributes
    ----------
    inverses
        For each predictor, that of each response's `Basis`.
    sound
        Whether each response is fit for a stack: no column is nearly aliased on its rows, the formula does not fit it
        exactly, and its limits are the model's.
    """

    def __init__(self, model: Model, response: Response, rows: np.ndarray, lengths: np.ndarray) -> None:
        self.model, self.response, self.sound = model, response, np.ones(len(rows), bool)
        # Complete responses share one table.
        self._rows = None if lengths.min() == model.nobs else rows
        weights, remoteness = self.on_rows(model.row_weights), self.on_rows(model.remoteness)
        if self._rows is not None:
            weights = weights * (np.arange(rows.shape[1]) < lengths[:, None])
            if model.protected:
                remoteness = remote.remoteness_of_each(model.frame, weights, self.on_rows)
        tamed = weights / remoteness**2
        self.weights, self.remoteness = self._for_each(weights), self._for_each(remoteness)

        design, length = model.design_table, rows.shape[1]
        # The columns are taken with their padding to whole blocks, in which the weights are 0.
        places = np.minimum(np.arange(-(-length // ROWS) * ROWS), length - 1)
        taken = whole(places) if self._rows is None else rows[:, places]
        columns = np.concatenate(design.columns.values, axis=1).take(taken, axis=1).transpose(1, 0, 2)
        columns[:, design.weight // ROWS, :length], columns[:, design.weight // ROWS, length:] = weights, 0.0
        firsts = design.predictor_records["column"] // ROWS
        bases = [self._rebase(each, columns, at, tamed) for each, at in zip(model.predictors, firsts, strict=True)]
        self.inverses, levels = zip(*bases, strict=True)
        self._table = in_blocks(columns)
        self._responses = blocked([self.shaped(each) for each in _strips(model.family.support, response)])

        mean = model.frame.designs["mu"]
        offset = np.zeros(model.nobs) if mean.offset is None else mean.offset
        matrix, offset, tamed = map(self._for_each, (self.on_rows(mean.matrix), self.on_rows(offset), tamed))
        stacked = StackedDesign(matrix, offset, tamed, self.inverses[0], levels[0])
        pilots = run_pilots(model.family, model.link, response, stacked, mean)
        self.sound &= ~pilots.exact & _have_the_limits_of(model, pilots.numbers)
        self._starts = Starts(model.family, model.predictors, pilots, levels, model.weights)

    def _for_each(self, values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values, (len(self.sound), *values.shape[1:]))

    def _rebase(
        self, predictor: Predictor, columns: np.ndarray, first: int, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Make a predictor's columns orthonormal on each response's rows. Returns the basis's inverse and level."""
        inverse, level = whole(predictor.basis.inverse), whole(predictor.basis.level)
        if not predictor.constant and self._rows is not None:
            padded = columns[:, first : first + predictor.width]
            own = padded[..., : weights.shape[1]]
            weighted = own * (weights / weights.sum(axis=1, keepdims=True))[:, None]
            lower = np.linalg.cholesky(weighted @ own.mT + 1e-13 * np.eye(predictor.width))
            self.sound &= lower.diagonal(axis1=1, axis2=2).min(axis=1) > _LEAST_ROOT
            mixing = np.linalg.inv(lower)
            padded[...] = mixing @ padded
            inverse, level = inverse @ mixing.mT, average(own, weights[:, None])
        return self._for_each(inverse), self._for_each(level)

    def on_rows(self, values: np.ndarray) -> np.ndarray:
        return whole(values) if self._rows is None else values.take(self._rows, axis=0)

    def starts(self) -> np.ndarray:
        return self._starts.every

    def plain_starts(self, which: np.ndarray) -> np.ndarray:
        return self._plain_starts[which]

    @cached_property
    def _plain_starts(self) -> np.ndarray:
        return self._starts.plain

    @cached_property
    def log_stray(self) -> np.ndarray:
        support, rows = self.model.family.support, self.weights.shape[1]
        numbers = StrayLaw.numbers_for(support, self.response, self.weights)
        laws = StrayLaw(*(each.repeat(rows) for each in numbers))  # type: ignore[arg-type]
        return self.shaped(laws.log_density(support, self.response))

    def tables(self, which: np.ndarray) -> dict[str, np.ndarray | int]:
        table, responses = (self._for_each(addresses_of(each))[which] for each in (self._table, self._responses))
        return {"rows": self.weights.shape[1], "table": table, "responses": responses}


def _have_the_limits_of(model: Model, numbers: np.ndarray) -> np.ndarray | bool:
    """Whether each response's spans and guards, which may follow the data, are those of `model`."""

    def limits(pilot: Pilot) -> list[tuple]:
        return [(each.span, each.guard) for each in model.family.defaults(pilot).values()]

    common = limits(model.pilot)
    # In most families they are fixed, which the responses with the extremes of each finding suffice to show.
    extremes = numbers[:, np.unique([numbers.argmin(axis=1), numbers.argmax(axis=1)])]
    if all(limits(each) == common for each in findings_of(extremes)):
        return True
    return np.array([limits(each) == common for each in findings_of(numbers)])


def _strips(support: Support, response: Response) -> list[np.ndarray]:
    """`support.strips`. Small counts repeat, so theirs are worked out once for each pair of successes and trials."""
    if response.trials is None or (side := int(response.trials.max()) + 1) ** 2 > len(response.y):
        return support.strips(response)
    trials, successes = np.divmod(np.arange(side**2.0), side)
    pairs = (response.trials * side + response.y).astype(np.intp)
    return [each[pairs] for each in support.strips(Response(np.minimum(successes, trials), trials=trials))]
