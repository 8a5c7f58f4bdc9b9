"""The estimates of a stack's responses by maximum likelihood, as the rows of `Fit.tidy`.

The optimum and the allowance are chosen by the code that chooses a single fit's. What then needs a closer look, as
separation and a search that has not converged do, is not decided here: that response is left to be fitted alone.
"""

from collections.abc import Iterator

import numpy as np

from propreg.inference.ml.batch import Batch
from propreg.inference.ml.boundaries import constants_at_limits
from propreg.inference.ml.flatness import STALLED_INFORMATION, curves_everywhere
from propreg.inference.ml.optima import CONVERGED
from propreg.inference.robust import Candidates, settle_each
from propreg.inference.uncertain import two_sided_pvalue
from propreg.inference.wald import OnLinkScale
from propreg.model.stack_of_many import StackOfMany
from propreg.numerics.matrices import is_definite, restricted

_TAIL = 0.025


def tidy_each(stack: StackOfMany) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For some responses at a time: their places in the stack, and their tables, shaped (response, term, column)."""
    if stack.sound.any():
        batch = Batch.of(stack)[stack.sound]
        for fits in settle_each(batch) if stack.model.protected else [Candidates.of(batch)]:
            yield _tabulated(stack, fits)


def _tabulated(stack: StackOfMany, fits: Candidates) -> tuple[np.ndarray, np.ndarray]:
    model, optima, rows = stack.model, fits.choices.optima, fits.batch.weights.sum(axis=1)
    boxes = np.array([[each.low, each.high] for each in (fits.batch.box, fits.batch.plain_box)])
    limits, converged = boxes[fits.choices.reduced.astype(int)].transpose(1, 0, 2), optima.gain < CONVERGED
    thetas, held = constants_at_limits(model, optima.x, optima.hessian, converged, limits)
    information = restricted(-optima.hessian, ~held)

    routine = converged & is_definite(information) & (np.abs(optima.hessian).max(axis=(1, 2)) < STALLED_INFORMATION)
    for span in (each.span for each in model.predictors if not each.constant):
        routine &= ~held[:, span].any(axis=1) & curves_everywhere(model, optima.hessian, rows, span)
    which, thetas, covariances = fits.batch.which[routine], thetas[routine], np.linalg.inv(information[routine])

    values, variances, estimates, tested = (np.empty(thetas.shape) for _ in range(4))
    for predictor, inverses in zip(model.predictors, stack.inverses, strict=True):
        span, inverse = predictor.span, inverses[which]
        values[:, span] = (inverse @ thetas[:, span, None])[..., 0]
        variances[:, span] = ((inverse @ covariances[:, span, span]) * inverse).sum(axis=2)
        estimates[:, span] = predictor.reported(thetas) if predictor.constant else values[:, span]
        tested[:, span] = values[:, span] if predictor.tested else np.nan
    linked = OnLinkScale(model, values, np.sqrt(np.where(held[routine], np.nan, variances)), limits[:, routine])
    pvalues = two_sided_pvalue(np.inf, tested / linked.errors)
    return which, np.dstack([estimates, linked.se, linked.interval(np.inf, _TAIL), pvalues])
