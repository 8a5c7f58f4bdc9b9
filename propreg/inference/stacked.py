"""The estimates of a stack's responses by maximum likelihood, as the rows of `Fit.tidy`.

Each step is taken by the code that takes it for a single fit. A response whose fit would end in a warning or an error
is left out, to be fitted alone.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from propreg.inference.ml.batch import Batch
from propreg.inference.ml.boundaries import Boundaries, constants_at_limits, look_closely
from propreg.inference.ml.covariance import inverse_information
from propreg.inference.ml.flatness import STALLED_INFORMATION, OwnRows, curves_everywhere
from propreg.inference.ml.optima import CONVERGED
from propreg.inference.robust import Candidates, settle_each
from propreg.inference.uncertain import two_sided_pvalue
from propreg.inference.wald import OnLinkScale
from propreg.model.predictors import EDGE
from propreg.model.stack_of_many import StackOfMany
from propreg.numerics.matrices import is_definite, restricted

_TAIL = 0.025


class _Maxima(NamedTuple):
    """The fields of `Maximum` for each fit of a batch, and whether each is `done` and need not be fitted alone."""

    thetas: np.ndarray
    covariances: np.ndarray
    regular: np.ndarray
    infinite: np.ndarray
    limits: np.ndarray
    done: np.ndarray


def tidy_each(stack: StackOfMany) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For some responses at a time: their places in the stack, and their tables, shaped (response, term, column)."""
    if stack.sound.any():
        batch = Batch.of(stack)[stack.sound]
        for fits in settle_each(batch) if stack.model.protected else [Candidates.of(batch)]:
            maxima = _maxima(stack, fits)
            yield fits.batch.which[maxima.done], _tables(stack, fits.batch.which, maxima)[maxima.done]


def _maxima(stack: StackOfMany, fits: Candidates) -> _Maxima:
    model, batch, optima = stack.model, fits.batch, fits.choices.optima
    boxes = np.array([[each.low, each.high] for each in (batch.box, batch.plain_box)])
    limits, converged = boxes[fits.choices.reduced.astype(int)].transpose(1, 0, 2), optima.gain < CONVERGED
    thetas, held = constants_at_limits(model, optima.x, optima.hessian, converged, limits)
    sound = np.isfinite(optima.value) & (np.abs(optima.hessian).max(axis=(1, 2)) < STALLED_INFORMATION)

    # Most fits have an ordinary maximum in each formula's coefficients, and their matrices are inverted together.
    information = restricted(-optima.hessian, ~held)
    done = sound & converged & is_definite(information)
    for span in (each.span for each in model.predictors if not each.constant):
        done &= ~held[:, span].any(axis=1) & curves_everywhere(model, optima.hessian, batch.weights.sum(axis=1), span)
    covariances, regular, infinite = np.zeros(information.shape), ~held, np.zeros(thetas.shape)
    covariances[done] = np.linalg.inv(information[done])

    # A constant that the data say nothing of, as where no row has a success, has the value that rounding leaves it.
    arbitrary = (held & (limits[0] < thetas) & (thetas < limits[1]) & (np.abs(thetas) != EDGE)).any(axis=1)
    if (others := sound & ~done & ~arbitrary).any():
        looks = _boundaries(stack, fits[others], thetas[others], held[others])
        for i, found in zip(np.flatnonzero(others), looks, strict=True):
            bread = inverse_information(-optima.hessian[i], found.free)
            if bread is not None and found.arrived(optima.gain[i]):
                done[i], covariances[i], regular[i], infinite[i] = True, bread, found.regular, found.infinite
    return _Maxima(thetas, covariances, regular, infinite, limits, done)


def _tables(stack: StackOfMany, which: np.ndarray, maxima: _Maxima) -> np.ndarray:
    model, (thetas, covariances, regular, infinite, limits, _) = stack.model, maxima
    values, variances, estimates = (np.empty(thetas.shape) for _ in range(3))
    for predictor, inverses in zip(model.predictors, stack.inverses, strict=True):
        span, inverse = predictor.span, inverses[which]
        values[:, span] = (inverse @ thetas[:, span, None])[..., 0]
        variances[:, span] = ((inverse @ covariances[:, span, span]) * inverse).sum(axis=2)
        estimates[:, span] = predictor.reported(thetas) if predictor.constant else values[:, span]
    linked = OnLinkScale(model, values, np.sqrt(np.where(regular, variances, np.nan)), limits)
    tested = np.repeat([each.tested for each in model.predictors], [each.width for each in model.predictors])
    pvalues = two_sided_pvalue(np.inf, np.where(tested, values / linked.errors, np.nan))
    columns = [np.where(infinite == 0, estimates, infinite), linked.se, linked.interval(np.inf, _TAIL), pvalues]
    return np.dstack(columns)


def _boundaries(stack: StackOfMany, fits: Candidates, thetas: np.ndarray, held: np.ndarray) -> Iterator[Boundaries]:
    """A close look at each fit in turn."""
    model, batch, optima = stack.model, fits.batch, fits.choices.optima

    @cache
    def each_row(what: str, slot: int) -> np.ndarray:
        return batch.likelihoods.each_row(thetas, what, slot)

    @cache
    def matrices(slot: int) -> np.ndarray:
        return batch.own(stack.on_rows(model.predictors[slot].design.matrix)) @ stack.inverses[slot][batch.which]

    def own_rows(i: int) -> OwnRows:
        inverses = [each[batch.which[i]] for each in stack.inverses]
        return OwnRows(
            batch.weights[i].sum(), inverses, lambda slot: matrices(slot)[i], lambda what, slot: each_row(what, slot)[i]
        )

    for i, (theta, hessian, gain) in enumerate(zip(thetas, optima.hessian, optima.gain, strict=True)):
        yield look_closely(model, own_rows(i), theta, hessian, gain < CONVERGED, held[i])
