"""The choice among each response's optima, as `ml.optima` and `inference.robust` make it for one."""

from typing import NamedTuple

import numpy as np

from propreg.inference import discounting, robust
from propreg.inference.ml import optima
from propreg.inference.optimise import Box, Optima, maximise_each
from propreg.model.stack import Stack


class Choices(NamedTuple):
    """The chosen optima; whether each is that of the plain family inside the model's; and the highest value found."""

    optima: Optima
    reduced: np.ndarray
    highest: np.ndarray


class Chooser:
    """Searches on a stack. A method's `which` lists the responses that it is to work on.

    Attributes
    ----------
    box, pinned
        The limits of the family, and those of the plain family inside it, or None.
    """

    def __init__(self, stack: Stack) -> None:
        self.stack, self.model = stack, stack.model
        self.box = optima.guarded_box(stack.model)
        self.pinned = optima.reduced_box(stack.model, self.box)

    def chosen(self) -> tuple[Choices, np.ndarray]:
        """Each response's choice, and whether it stands without a second look."""
        stack, everyone = self.stack, np.arange(self.stack.count)
        if not self.model.protected:
            starts = stack.starts
            return self._best(stack.likelihoods(), starts, starts[:, :1]), np.ones(stack.count, bool)
        likelihoods = stack.likelihoods(robust.LEAST_SHARE)
        choices = self._best(likelihoods, stack.starts, stack.plain_start)
        doubtful = everyone[(stack.pilots.n_fits > 1) | self._hints_at_strays(choices)]
        if doubtful.size:
            self._raise_shares(doubtful, choices, likelihoods)
        return choices, ~self._may_be_objected_to(likelihoods, choices.optima.x)

    def _each(self, likelihoods: np.ndarray, starts: np.ndarray, box: Box, tolerance: float) -> Optima:
        """A search from each of `starts`, shaped (response, start, size). One from NaN ends at once, at -inf."""
        present = ~np.isnan(starts).any(axis=2)
        found = maximise_each(likelihoods[present.nonzero()[0]], self.stack.blocks, starts[present], box, tolerance)
        every = Optima(*(np.full((*present.shape, *each.shape[1:]), -np.inf) for each in found))
        for whole, part in zip(every, found, strict=True):
            whole[present] = part
        return every

    def _highest(self, likelihoods: np.ndarray, starts: np.ndarray, box: Box, tolerance: float) -> Optima:
        every = self._each(likelihoods, starts, box, tolerance)
        return _picked(every, every.value)

    def _best(self, likelihoods: np.ndarray, starts: np.ndarray, plain_starts: np.ndarray) -> Choices:
        """As `optima.best_on`."""
        every = self._each(likelihoods, starts, self.box, optima.TOLERANCE)
        highest = every.value.max(axis=1)
        if self.pinned is None:
            return Choices(_picked(every, every.value), np.zeros(len(starts), bool), highest)
        simplest = self._highest(likelihoods, plain_starts, self.pinned, optima.TOLERANCE)
        merits = every.value - self._handicaps(every, simplest) - optima.CONVERGED
        best, reduced = _picked(every, merits), ~(merits.max(axis=1) > simplest.value)
        for own, plain in zip(best, simplest, strict=True):
            own[reduced] = plain[reduced]
        return Choices(best, reduced, np.where(reduced, np.maximum(highest, simplest.value), highest))

    def _handicaps(self, every: Optima, simplest: Optima) -> np.ndarray:
        handicaps, mean = np.zeros(every.value.shape), self.model.predictors[0]
        if self.model.family.mixture:
            higher = every.value > simplest.value[:, None]
            x, _, hessian, gain = (each[higher] for each in every)
            plain = simplest.hessian[higher.nonzero()[0]]
            claim, plain_claim = (
                -np.trace(each[:, mean.span, mean.span], axis1=1, axis2=2) for each in (hessian, plain)
            )
            inside = (self.box.low < x) & (x < self.box.high)
            smooth = (gain < optima.CONVERGED) & is_definite(restricted(-hessian, inside))
            handicaps[higher] = optima.handicap_for(claim, plain_claim, smooth, mean.width)
        return handicaps

    def _hints_at_strays(self, choices: Choices) -> np.ndarray:
        stack, thetas, regular = self.stack, choices.optima.x, self.stack.likelihoods()
        plain_tails = discounting.with_plain_tails(self.model, thetas)
        own, plain = (stack.each_row(regular, each, "logp") for each in (thetas, plain_tails))
        return robust.strays_are_hinted(own, plain, stack.log_stray, np.ones(stack.nobs), choices.reduced)

    def _raise_shares(self, which: np.ndarray, choices: Choices, likelihoods: np.ndarray) -> None:
        """As `robust._with_best_share` from its high-breakdown fit on. It overwrites the entries that change."""
        stack, shares = self.stack, np.full(self.stack.count, robust.LEAST_SHARE)
        doubting = stack.likelihoods(robust.TRIAL_SHARE)[which]
        trials = self._highest(doubting, stack.distinct_starts[which], self.box, optima.ROUGH).x
        set_aside = (stack.each_row(doubting, trials, "stray") > 0.5).mean(axis=1)
        some = set_aside > 0
        which, trials = which[some], trials[some]
        shares[which] = np.minimum(set_aside[some], self.model.allowance.max_outliers)
        raised = stack.likelihoods(shares)
        rough = self._highest(raised[which], trials[:, None], self.box, optima.ROUGH)
        worthwhile = rough.value > choices.highest[which] + robust.WORTHWHILE
        which, thetas = which[worthwhile], rough.x[worthwhile][:, None]
        if not which.size:
            return
        with_other_tails = np.where(self.box.steep, thetas, stack.starts[which, : stack.shapes.shape[1]])
        expected = np.where((shares[which] * stack.nobs > 0.5)[:, None, None], thetas, np.nan)
        best = self._best(
            raised[which], np.hstack([thetas, with_other_tails]), np.hstack([expected, stack.plain_start[which]])
        )
        for whole, part in zip((*choices.optima, *choices[1:]), (*best.optima, *best[1:]), strict=True):
            whole[which] = part
        likelihoods[which] = raised[which]

    def _may_be_objected_to(self, likelihoods: np.ndarray, thetas: np.ndarray) -> np.ndarray:
        """Whether too many rows are discounted, or a tied one claims too much. `discounting.objection` needs one."""
        stack = self.stack
        stray, outer = (stack.each_row(likelihoods, thetas, what) for what in ("stray", "outlier"))
        discounted = discounting.Doubts.of(stray, outer).outlier > discounting.DISCOUNTED
        doubtful = discounted.mean(axis=1) > self.model.allowance.max_outliers + 1e-12
        if not self.model.family.support.counts:
            gaps = _gaps_beside_ties(stack.response.y.reshape(stray.shape))
            tied = np.flatnonzero(gaps.any(axis=1))
            claims = np.exp(stack.each_row(likelihoods[tied], thetas[tied], "logp")) * gaps[tied]
            doubtful[tied] |= (claims > discounting.MOST_ON_A_TIE).any(axis=1)
        return doubtful


def restricted(information: np.ndarray, free: np.ndarray) -> np.ndarray:
    """The matrices on their free entries, and the identity on the others."""
    return np.where(free[:, None] & free[..., None], information, np.eye(free.shape[1]))


def is_definite(matrices: np.ndarray) -> np.ndarray:
    """Whether each has positive pivots, and so a Cholesky factor."""
    rest, definite = matrices, np.ones(len(matrices), bool)
    while rest.shape[1]:
        definite &= rest[:, 0, 0] > 0
        rest = rest[:, 1:, 1:] - rest[:, 1:, :1] * rest[:, :1, 1:] / rest[:, :1, :1]
    return definite


def _picked(every: Optima, merits: np.ndarray) -> Optima:
    best = (np.arange(len(merits)), merits.argmax(axis=1))
    return Optima(*(each[best] for each in every))


def _gaps_beside_ties(y: np.ndarray) -> np.ndarray:
    """For each tied proportion, the distance to the nearest other value or bound; and 0 for one that is not tied."""
    order = y.argsort(axis=1)
    padded = np.pad(np.take_along_axis(y, order, axis=1), [(0, 0), (1, 1)], constant_values=(0, 1))
    before, values, after = padded[:, :-2], padded[:, 1:-1], padded[:, 2:]
    below = np.maximum.accumulate(np.where(before < values, before, 0), axis=1)
    above = np.minimum.accumulate(np.where(after > values, after, 1)[:, ::-1], axis=1)[:, ::-1]
    gaps = np.empty_like(y)
    np.put_along_axis(
        gaps, order, np.minimum(values - below, above - values) * ((before == values) | (after == values)), axis=1
    )
    return gaps
