"""A batch: fits by maximum likelihood that are made side by side. A single fit is a batch of one.

The rules that choose an optimum and an allowance are written for a batch, so they serve one response and thousands.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from propreg.inference.ml.boxes import guarded_box, reduced_box
from propreg.inference.ml.smoothing import maximise_smoothly
from propreg.inference.optimise import Box, Optimum, maximise_each
from propreg.model.model import Model
from propreg.model.stack import Likelihoods, Stack, StackOfOne, addresses_of
from propreg.model.starts import present
from propreg.model.strays import REMOTE_SHARE, Strays, mixed_terms


class Surface(Protocol):
    """A log-likelihood to search. Starts and boxes are of the fixed coefficients, which lead an optimum's x."""

    def maximise(self, start: np.ndarray, box: Box, tolerance: float) -> Optimum: ...

    def theta(self, optimum: Optimum) -> np.ndarray: ...


class DirectSurface:
    """The surface of a model with no group effects to integrate out."""

    def __init__(self, model: Model, pool: ThreadPoolExecutor) -> None:
        guards = {name: default.guard for name, default in model.defaults.items()}
        self._model, self._objective = model, model.likelihood.objective(model.likelihood.guarded(guards), pool)

    def maximise(self, start: np.ndarray, box: Box, tolerance: float) -> Optimum:
        return maximise_smoothly(self._model, self._objective, start, box, tolerance)

    def theta(self, optimum: Optimum) -> np.ndarray:
        return optimum.x


class ForEachFit:
    """A dataclass whose fields, which are arrays or other such records, all have a first axis for the fits."""

    def __getitem__(self, which: np.ndarray | tuple) -> Self:
        return type(self)(*(each[which] for each in vars(self).values()))

    def updated(self, which: np.ndarray, other: Self) -> Self:
        """A copy in which these fits have given their places to those of `other`."""
        if which.all() or not which.any():
            return other if which.any() else self
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(
            *(
                updated(old, which, new) if isinstance(old, np.ndarray) else old.updated(which, new)
                for old, new in pairs
            )
        )


@dataclass(frozen=True)
class Optima(ForEachFit):
    """The fields of `Optimum`, in the fixed coefficients. `whole` holds a `Surface`'s own records, or else None."""

    x: np.ndarray
    value: np.ndarray
    hessian: np.ndarray
    gain: np.ndarray
    whole: np.ndarray

    def only(self) -> Optimum:
        """That of a batch of one."""
        return self.whole[0] or Optimum(self.x[0], float(self.value[0]), self.hessian[0], float(self.gain[0]))


@dataclass(frozen=True)
class Batch:
    """Some of a stack's responses, each with its starts and its `Allowance`.

    Attributes
    ----------
    model, box, pinned
        The stack's model, but held if the fits are; its `guarded_box`; and its `reduced_box`.
    which
        The responses' places in the stack.
    starts
        See `model.starts`.
    shares, doubted, doubted_share
        `Strays.share` for each fit, or NaN for a model without strays; which of its rows are `Strays.remote`; and
        `Strays.remote_share`.
    held
        `Allowance.held` for each fit. Either all are held, or none is.
    surface_for
        For a single model that the compiled searches cannot serve alone, what makes its `Surface`.
    """

    stack: Stack
    model: Model
    box: Box
    pinned: Box | None
    which: np.ndarray
    starts: np.ndarray
    shares: np.ndarray
    doubted: np.ndarray
    doubted_share: float
    held: np.ndarray
    surface_for: Callable[[Model], Surface] | None

    @classmethod
    def of(cls, stack: Stack, surface_for: Callable[[Model], Surface] | None = None) -> "Batch":
        """All of the stack's responses, under the allowance of its model."""
        allowance, count, doubted = stack.model.allowance, len(stack.weights), np.zeros(stack.weights.shape, bool)
        share, doubted_share = np.nan, REMOTE_SHARE
        if (strays := allowance.strays) is not None:
            share, doubted_share, doubted[:, list(strays.remote)] = strays.share, strays.remote_share, True
        shares, held = np.full(count, share), np.full(count, allowance.held, object)
        box = guarded_box(stack.model)
        shared = stack, stack.model, box, reduced_box(stack.model, box)
        return cls(*shared, np.arange(count), stack.starts(), shares, doubted, doubted_share, held, surface_for)

    @classmethod
    def of_one(cls, model: Model, surface_for: Callable[[Model], Surface] | None = None) -> "Batch":
        return cls.of(StackOfOne(model), surface_for)

    def __len__(self) -> int:
        return len(self.which)

    def __getitem__(self, kept: np.ndarray) -> "Batch":
        """The fits that a mask marks."""
        if kept.all():
            return self
        names = ("which", "starts", "shares", "doubted", "held")
        return replace(self, **{name: getattr(self, name)[kept] for name in names})

    def updated(self, which: np.ndarray, other: "Batch") -> "Batch":
        """A copy in which these fits have the starts and the shares of `other`."""
        starts = np.full((len(self), max(self.starts.shape[1], other.starts.shape[1]), self.starts.shape[2]), np.nan)
        starts[~which, : self.starts.shape[1]] = self.starts[~which]
        starts[which, : other.starts.shape[1]] = other.starts
        return replace(self, starts=starts, shares=updated(self.shares, which, other.shares))

    def held_for(self, reasons: np.ndarray) -> "Batch":
        """The fits, held at the plain family for these reasons."""
        model = self.model.with_allowance(replace(self.model.allowance, held=reasons[0]))
        box = guarded_box(model)
        return replace(self, model=model, box=box, pinned=reduced_box(model, box), held=reasons)

    @property
    def plain_box(self) -> Box:
        """The box that keeps the family as near to the plain one as its formulas can."""
        return self.pinned or self.box

    def only_model(self) -> Model:
        """The model of a batch of one, with its allowance and its starts."""
        model, strays = self.stack.model, self.stack.model.allowance.strays
        if strays is not None:
            doubted = tuple(np.flatnonzero(self.doubted).tolist())
            strays = Strays(strays.law, self.shares.item(), doubted, self.doubted_share)
        allowance = replace(model.allowance, strays=strays, held=self.held.item())
        return model.with_allowance(allowance, list(self.starts[present(self.starts)]))

    def own(self, values: np.ndarray) -> np.ndarray:
        """The fits' part of an array that has a first axis for the stack's responses, or one entry for them all."""
        return values if len(values) in (1, len(self)) else values[self.which]

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """The fits' part of values that lie end to end, as the stack's responses do."""
        return self.own(self.stack.shaped(values))

    @cached_property
    def weights(self) -> np.ndarray:
        return self.own(self.stack.weights)

    @property
    def has_strays(self) -> bool:
        return not np.isnan(self.shares[0])

    @cached_property
    def likelihoods(self) -> Likelihoods:
        strays = None
        if self.has_strays:
            shares = self.shares[:, None]
            if self.doubted.any():
                shares = np.where(self.doubted, self.doubted_share, shares)
            strays = mixed_terms(shares, self.own(self.stack.log_stray))
        return Likelihoods(self.stack, self.which, self.model, strays)

    @cached_property
    def _surface(self) -> Surface | None:
        return None if self.surface_for is None else self.surface_for(self.only_model())

    def maximise(self, starts: np.ndarray, box: Box, tolerance: float, to_beat: Optima | None = None) -> Optima:
        """A search from each start, shaped (fit, start). Where there is no start, all is NaN.

        An optimum that is lower than the fit's `to_beat` may be found only roughly.
        """
        searched = present(starts)
        fits, whole = searched.nonzero()[0], np.empty(searched.shape, object)
        if self._surface is None:
            predictors = self.model.predictors if box is self.pinned else ()
            pinned = [slot for slot, each in enumerate(predictors) if each.parameter.reduced is not None]
            records = self.likelihoods.records(pinned)[fits]
            floors, blocks = -np.inf if to_beat is None else to_beat.value[fits], self.likelihoods.blocks
            found = maximise_each(addresses_of(records), blocks, starts[searched], box, tolerance, floors)
        else:
            ends = [self._surface.maximise(start, box, tolerance) for start in starts[searched]]
            whole[searched], size = ends, starts.shape[2]
            parts = [(each.x[:size], each.value, each.hessian[:size, :size], each.gain) for each in ends]
            found = tuple(map(np.array, zip(*parts, strict=True)))
        x, value, hessian, gain = (_placed(each, searched) for each in found)
        return Optima(x, value, hessian, gain, whole)

    def thetas(self, optima: Optima) -> np.ndarray:
        """The whole of theta at each fit's optimum, with any latent effects."""
        return optima.x if self._surface is None else self._surface.theta(optima.only())[None]


def _placed(results: np.ndarray, searched: np.ndarray) -> np.ndarray:
    shape = searched.shape + results.shape[1:]
    return (
        results.reshape(shape) if len(results) == searched.size else updated(np.full(shape, np.nan), searched, results)
    )


def updated(old: np.ndarray, which: np.ndarray, new: np.ndarray) -> np.ndarray:
    """A copy with new entries in the places that a mask marks."""
    copy = old.copy()
    copy[which] = new
    return copy
