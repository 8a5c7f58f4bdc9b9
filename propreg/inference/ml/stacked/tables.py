"""From each response's optimum to its rows of `Fit.tidy`, as `ml.maximum` and `inference.wald` give them for one."""

import numpy as np

from propreg.inference.ml import flatness
from propreg.inference.ml.boundaries import BOUND_FOR_EDGE
from propreg.inference.ml.optima import CONVERGED
from propreg.inference.ml.stacked.optima import Chooser, is_definite, restricted
from propreg.inference.optimise import Optima
from propreg.inference.uncertain import t_quantile, two_sided_pvalue
from propreg.model.predictors import EDGE
from propreg.model.stack import Stack

_TAIL = 0.025


# The numbers of a response that is not usual may be anything, and are not used.
@np.errstate(all="ignore")
def tidy_each(stack: Stack) -> tuple[np.ndarray, np.ndarray]:
    """Whether each response took the usual course; and its tidy table if so, shaped (response, term, column)."""
    chooser = Chooser(stack)
    choices, usual = chooser.chosen()
    found, boxes = choices.optima, (chooser.pinned or chooser.box, chooser.box)
    usual &= stack.sound & stack.has_the_models_limits & ~stack.pilots.exact & (found.gain < CONVERGED)
    usual &= np.abs(found.hessian).max(axis=(1, 2)) < flatness.STALLED_INFORMATION
    found.hessian[~usual] = -np.eye(stack.model.size)
    low, high = (np.where(choices.reduced[:, None], *(getattr(box, end) for box in boxes)) for end in ("low", "high"))

    thetas, free, plain = _boundaries(stack, found, low, high)
    information = restricted(-found.hessian, free)
    usual &= plain & is_definite(information)
    information[~usual] = np.eye(stack.model.size)
    covariances = np.linalg.inv(information)

    numbers, reach = np.full((*thetas.shape, 5), np.nan), t_quantile(np.inf, _TAIL) * np.array([1, -1])
    for predictor, inverse in zip(stack.model.predictors, stack.inverses, strict=True):
        span = predictor.span
        values = (inverse @ thetas[:, span, None])[..., 0]
        variances = ((inverse @ covariances[:, span, span]) * inverse).sum(axis=2)
        errors = np.sqrt(np.where(free[:, span], variances, np.nan))
        ends = values[..., None] + errors[..., None] * reach
        if predictor.constant:
            ends = predictor.link.inverse(np.clip(ends, low[:, span, None], high[:, span, None]))
            values, errors = predictor.reported(thetas), errors * predictor.link.rate(values)
        else:
            numbers[:, span, 4] = two_sided_pvalue(np.inf, values / errors)
        numbers[:, span, 0], numbers[:, span, 1], numbers[:, span, 2:4] = values, errors, ends
    return usual, numbers


def _boundaries(stack: Stack, found: Optima, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, ...]:
    """As `find_boundaries`: theta, which of its entries are free, and whether all those of the formulas surely are."""
    thetas, flat, plain = found.x.copy(), np.zeros(found.x.shape, bool), np.ones(stack.count, bool)
    for predictor in stack.model.predictors:
        span = predictor.span
        information, own = -found.hessian[:, span, span], thetas[:, span]
        if predictor.constant:
            sizes = np.abs(information[:, 0])
            flat[:, span] = np.sqrt(sizes) * flatness.tolerated_error(own, 1.0, True) < 1
            at_edge = np.clip(np.copysign(EDGE, own), low[:, span], high[:, span])
            thetas[:, span] = np.where(flat[:, span] & (np.abs(own) > BOUND_FOR_EDGE), at_edge, own)
        else:
            plain &= is_definite(information - flatness.suspect_information(stack.nobs, 1.0) * np.eye(predictor.width))
            plain &= ((low[:, span] < own) & (own < high[:, span])).all(axis=1)
    return thetas, ~flat & (low < thetas) & (thetas < high), plain
