"""Which rows a robust fit discounts, and whether it has the right to.

Outliers are few. Up to `max_outliers` of the rows may be set aside whatever they are. More may be discounted only as
the wide component of the family: rows that agree with the fit on average, around a core that is more than a
heap of tied values. Any other such fit describes a part of the data and calls the rest errors.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from propreg.inference.ml.batch import Batch, updated
from propreg.model.model import Model
from propreg.model.predictors import EDGE
from propreg.model.ragged import average

#: A row is discounted if it is a stray or an outlier with more than this probability.
DISCOUNTED = 0.9
# Where strays are common, chance gives a few ordinary rows more than that. They must not count against the limit.
SURELY_STRAY = 0.999
# Data from the family itself fail the test of agreement this seldom.
_AGREEMENT_LEVEL = 1e-3
# That test leaves out the directions whose variance is under this share of the greatest.
_RANK = 1e-10
# A density times the gap to the nearest other response. A probability is at most 1, and rounding a smooth law gives
# at most 1.4, so a core that claims more is on the ties. The plain family is judged only for running away altogether.
_MOST_ON_A_TIE, _RUNAWAY = 1.5, 1e5
# On the link's scale: a parameter this near its guard is resting on it.
_AT_GUARD = 0.5


class Doubts(NamedTuple):
    """For each row, the probability that it is a stray; and that it is a stray or in the family's outer part."""

    stray: np.ndarray
    outlier: np.ndarray

    @classmethod
    def of(cls, stray: np.ndarray, outer: np.ndarray) -> "Doubts":
        """`outer` is the probability of the outer part, for a row that is no stray."""
        return cls(stray, stray + (1 - stray) * np.nan_to_num(outer))


def _doubts(batch: Batch, thetas: np.ndarray) -> Doubts:
    likelihoods, model = batch.likelihoods, batch.model
    if model.family.mixture:
        outer = likelihoods.each_row(thetas, "outlier")
    else:
        # The part of a row's density that the plain family inside this one cannot account for.
        whole, core = (
            likelihoods.each_row(each, "logp", strays=False) for each in (thetas, with_plain_tails(model, thetas))
        )
        outer = -np.expm1(np.minimum(core - whole, 0))
    return Doubts.of(likelihoods.each_row(thetas, "stray"), outer)


def with_plain_tails(model: Model, theta: np.ndarray) -> np.ndarray:
    """Theta with the parameters that shape the tails at their values in the plain family."""
    plain = theta.copy()
    for predictor in model.predictors:
        if predictor.parameter.reduced is not None:
            eta = np.clip(predictor.link(predictor.parameter.reduced), -EDGE, EDGE)
            plain[..., predictor.span] = model.levelled(predictor, eta)
    return plain


def objections(batch: Batch, thetas: np.ndarray) -> np.ndarray:
    """For each fit, why this estimate discounts more than it may, as a sentence for the summary; or nothing."""
    model, doubt, weights = batch.model, _doubts(batch, thetas), batch.weights
    strays, most = average(doubt.stray > SURELY_STRAY, weights), model.allowance.max_outliers + 1e-12
    # Only the rows between the bounds can be in the family's outer part, however many others lie on a mass.
    interior = batch.by_row(model.family.support.working(batch.stack.response)[1])
    discounted = np.maximum(strays, average(doubt.outlier > DISCOUNTED, weights * interior))
    tied, many = _threads_ties(batch, thetas, doubt.outlier <= DISCOUNTED), discounted > most
    if many.any():
        tied[many] |= _rests_on_guard(batch[many], thetas[many])
    if (excusable := many & ~tied & (strays <= most)).any():
        many = updated(
            many, excusable, ~_agrees_on_average(batch[excusable], thetas[excusable], doubt.stray[excusable])
        )
    reasons = np.full(len(batch), "", object)
    reasons[many] = [
        f"The {model.family.name} family would have discounted {share:.0%} of the rows. That is more than "
        f"max_outliers ({most:.0%}), and they do not scatter about the fit as noise would: they are a second "
        "population, or a sign that the formula lacks something."
        for share in discounted[many]
    ]
    reasons[tied] = (
        f"Many responses are tied, or lie on one curve, and the {model.family.name} family would have fitted "
        "those alone and called the other rows outliers."
    )
    return reasons


def _agrees_on_average(batch: Batch, thetas: np.ndarray, stray: np.ndarray) -> np.ndarray:
    """The score test of the fractional fit's equations, sum x (y - mu) = 0, on the rows that are not strays.

    They hold at the true mean whatever the rows' spread. With u = x (y - mu) for each row, S = sum u and
    V = sum u u', the statistic S' V^-1 S is chi-squared, or smaller where mu was estimated from the same rows.
    """
    model, gaps = batch.model, _gaps(batch, thetas) * (1 - stray)
    columns = batch.own(batch.stack.on_rows(np.column_stack([np.ones(model.nobs), model.predictors[0].matrix()])))
    # A sampling weight scales its one row's u, where a frequency adds copies of it.
    squares = batch.weights ** (1 + model.frame.sampling) * gaps**2
    sizes, directions = np.linalg.eigh((columns.mT * squares[:, None]) @ columns)
    scores, spanned = ((batch.weights * gaps)[:, None] @ columns @ directions)[:, 0], sizes > _RANK * sizes[:, -1:]
    statistics = np.divide(scores**2, sizes, out=np.zeros_like(sizes), where=spanned).sum(axis=1)
    return special.chdtrc(spanned.sum(axis=1), statistics) > _AGREEMENT_LEVEL


def _gaps(batch: Batch, thetas: np.ndarray) -> np.ndarray:
    """A residual for each row whose mean is 0 if the family is right. It is 0 for a row on a mass."""
    family, response = batch.model.family, batch.stack.response
    y, interior = batch.by_row(response.y), batch.by_row(family.support.working(response)[1])
    trials = None if response.trials is None else batch.by_row(response.trials)

    def value(slot: int) -> np.ndarray:
        return batch.model.predictors[slot].link.inverse(batch.likelihoods.each_row(thetas, "eta", slot))

    if trials is not None and family.masses:
        # The extra rows of counts cannot be told from the others, so all are set against the mean of them all.
        law = family.law({name: value(slot) for slot, name in enumerate(family.names)} | {"trials": trials})
        return (y - law.mean()) / trials
    if family.first == "mean" and response.intervals is None:
        return interior * ((y if trials is None else y / trials) - value(0))
    # Where mu is some other location the law may be skewed about it, and have no mean at all. Nor has an
    # interval's middle the mean mu. But a row's place in its law, or the middle of its places, averages a half.
    inner = family.interior or family
    law = inner.law({name: value(slot) for slot, name in enumerate(inner.names)})
    ends = [y] if response.intervals is None else map(batch.by_row, response.intervals.T)
    return interior * (np.mean([law.cdf(end) for end in ends], axis=0) - 0.5)


def _rests_on_guard(batch: Batch, thetas: np.ndarray) -> np.ndarray:
    """Whether the core is as narrow, beside the outer part, as the family lets it be."""
    model, rests = batch.model, np.zeros(len(batch), bool)
    for slot, predictor in enumerate(model.predictors):
        floor = predictor.linked(model.defaults[predictor.name].guard)[0]
        if predictor.parameter.positive and np.isfinite(floor):
            eta = batch.likelihoods.each_row(thetas, "eta", slot)
            rests |= average(eta < floor + _AT_GUARD, batch.weights) > model.allowance.max_outliers
    return rests


def _threads_ties(batch: Batch, thetas: np.ndarray, core: np.ndarray) -> np.ndarray:
    """Whether the rows of the core owe their likelihood to passing through a few values that many rows share."""
    model, response, threads = batch.model, batch.stack.response, np.zeros(len(batch), bool)
    if model.family.support.counts:
        return threads
    weights = batch.weights * batch.by_row(model.family.support.has_density(response))
    y = np.where(weights > 0, batch.by_row(response.y), np.nan)
    steps = np.diff(np.sort(y, axis=1), axis=1)
    some = (steps > 0).any(axis=1) & ((steps == 0).any(axis=1) | (model.weights is not None))
    if not some.any():
        return threads
    batch, weights = batch[some], weights[some]
    values, gaps = _distinct_values(y[some], bounded=not model.unbounded)
    tied = np.bincount(values.ravel(), weights.ravel())[values] >= 2
    # That is the density among the rows that have one.
    shares = weights.sum(axis=1, keepdims=True) / batch.weights.sum(axis=1, keepdims=True)
    claims = batch.likelihoods.each_row(thetas[some], "logp") + np.log(gaps / shares)
    threaded = core[some] & tied & (claims > np.log(_RUNAWAY if model.allowance.held else _MOST_ON_A_TIE))
    counts = np.bincount(np.unique(values[threaded]) // y.shape[1], minlength=len(batch))
    # Precise data make such claims too, but of more values than the mean has coefficients with which to reach them.
    reach = model.predictors[0].width + model.size - model.layout.n_parameters
    return updated(threads, some, (counts > 0) & (counts <= reach))


def _distinct_values(y: np.ndarray, bounded: bool) -> tuple[np.ndarray, np.ndarray]:
    """A number for each row's value, and the distance from that to the nearest other value or bound. y may be NaN.

    The values of response i are numbered from i times the rows on.
    """
    order, numbers, gaps = y.argsort(axis=1), np.empty(y.shape, int), np.empty(y.shape)
    low, high = (0.0, 1.0) if bounded else (-np.inf, np.inf)
    padded = np.pad(np.take_along_axis(y, order, axis=1), [(0, 0), (1, 1)], constant_values=np.nan)
    before, values, after = padded[:, :-2], padded[:, 1:-1], padded[:, 2:]
    below = np.maximum.accumulate(np.where(before < values, before, low), axis=1)
    above = np.minimum.accumulate(np.where(after > values, after, high)[:, ::-1], axis=1)[:, ::-1]
    np.put_along_axis(gaps, order, np.minimum(values - below, above - values), axis=1)
    np.put_along_axis(numbers, order, (before != values).cumsum(axis=1) - 1, axis=1)
    return numbers + y.shape[1] * np.arange(len(y))[:, None], gaps
