"""Which rows a robust fit discounts, and whether it has the right to.

Outliers are few. Up to `max_outliers` of the rows may be set aside whatever they are. More may be discounted only as
the wide component of the family: rows that agree with the fit on average, around a core that is more than a
heap of tied values. Any other such fit describes a part of the data and calls the rest errors.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from propreg.model.model import Model
from propreg.model.predictors import EDGE

#: A row is discounted if it is a stray or an outlier with more than this probability.
DISCOUNTED = 0.9
# Where strays are common, chance gives a few ordinary rows more than that. They must not count against the limit.
SURELY_STRAY = 0.999
# Data from the family itself fail the test of agreement this seldom.
_AGREEMENT_LEVEL = 1e-3
# A density times the gap to the nearest other response. A probability is at most 1, and rounding a smooth law gives
# at most 1.4, so a core that claims more is on the ties. The plain family is judged only for running away altogether.
MOST_ON_A_TIE, _RUNAWAY = 1.5, 1e5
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


def doubts(model: Model, theta: np.ndarray) -> Doubts:
    """At one value of theta."""
    likelihood = model.likelihood
    stray = likelihood.each_row(theta, "stray")[0]
    if model.family.mixture:
        outer = likelihood.each_row(theta, "outlier")[0]
    else:
        # The part of a row's density that the plain family inside this one cannot account for.
        whole, core = model.regular_likelihood.each_row(np.array([theta, with_plain_tails(model, theta)]), "logp")
        outer = -np.expm1(np.minimum(core - whole, 0))
    return Doubts.of(stray, outer)


def with_plain_tails(model: Model, theta: np.ndarray) -> np.ndarray:
    """Theta with the parameters that shape the tails at their values in the plain family."""
    plain = theta.copy()
    for predictor in model.predictors:
        if predictor.parameter.reduced is not None:
            eta = np.clip(predictor.link(predictor.parameter.reduced), -EDGE, EDGE)
            plain[..., predictor.span] = model.levelled(predictor, eta)
    return plain


def objection(model: Model, theta: np.ndarray) -> str:
    """Why this estimate discounts more than it may, as a sentence for the summary; or nothing."""
    doubt, weights = doubts(model, theta), model.row_weights
    strays = np.average(doubt.stray > SURELY_STRAY, weights=weights)
    # Only the rows between the bounds can be in the family's outer part, however many others lie on a mass.
    interior = model.family.support.working(model.response)[1]
    discounted = max(strays, np.average(doubt.outlier > DISCOUNTED, weights=weights * interior))
    most = model.allowance.max_outliers + 1e-12
    core = doubt.outlier <= DISCOUNTED
    if _threads_ties(model, theta, core) or (discounted > most and _rests_on_guard(model, theta)):
        return (
            f"Many responses are tied, or lie on one curve, and the {model.family.name} family would have fitted "
            "those alone and called the other rows outliers."
        )
    if discounted > most and not (strays <= most and _agrees_on_average(model, theta, doubt.stray)):
        return (
            f"The {model.family.name} family would have discounted {discounted:.0%} of the rows. That is more than "
            f"max_outliers ({most:.0%}), and they do not scatter about the fit as noise would: they are a second "
            "population, or a sign that the formula lacks something."
        )
    return ""


def _agrees_on_average(model: Model, theta: np.ndarray, stray: np.ndarray) -> bool:
    """The score test of the fractional fit's equations, sum x (y - mu) = 0, on the rows that are not strays.

    They hold at the true mean whatever the rows' spread. With u = x (y - mu) for each row, S = sum u and
    V = sum u u', the statistic S' V^-1 S is chi-squared, or smaller where mu was estimated from the same rows.
    """
    mean, gaps = model.predictors[0], _gaps(model, theta) * (1 - stray)
    columns = np.column_stack([np.ones(model.nobs), mean.matrix()])
    score = (model.row_weights * gaps) @ columns
    inverse, rank = linalg.pinvh((columns.T * (model.row_weights * gaps**2)) @ columns, rtol=1e-10, return_rank=True)
    return bool(special.chdtrc(rank, score @ inverse @ score) > _AGREEMENT_LEVEL)


def _gaps(model: Model, theta: np.ndarray) -> np.ndarray:
    """A residual for each row whose mean is 0 if the family is right. It is 0 for a row on a mass."""
    family, response = model.family, model.response
    y, interior = family.support.working(response)

    def value(slot: int) -> np.ndarray:
        return model.predictors[slot].link.inverse(model.likelihood.each_row(theta, "eta", slot=slot)[0])

    if response.trials is not None and family.masses:
        # The extra rows of counts cannot be told from the others, so all are set against the mean of them all.
        law = family.law({name: value(slot) for slot, name in enumerate(family.names)} | {"trials": response.trials})
        return (response.y - law.mean()) / response.trials
    if family.first == "mean":
        return interior * ((y if response.trials is None else response.y / response.trials) - value(0))
    # Where mu is some other location the law may be skewed about it, and have no mean at all.
    inner = family.interior or family
    return interior * (inner.law({name: value(slot) for slot, name in enumerate(inner.names)}).cdf(y) - 0.5)


def _rests_on_guard(model: Model, theta: np.ndarray) -> bool:
    """Whether the core is as narrow, beside the outer part, as the family lets it be."""
    for slot, predictor in enumerate(model.predictors):
        floor = predictor.linked(model.defaults[predictor.name].guard)[0]
        if predictor.parameter.positive and np.isfinite(floor):
            eta = model.likelihood.each_row(theta, "eta", slot=slot)[0]
            if np.average(eta < floor + _AT_GUARD, weights=model.row_weights) > model.allowance.max_outliers:
                return True
    return False


def _threads_ties(model: Model, theta: np.ndarray, core: np.ndarray) -> bool:
    """Whether the rows of the core owe their likelihood to passing through a few values that many rows share."""
    if model.family.support.counts:
        return False
    y, interior = model.response.y, model.family.support.has_density(model.response)
    values = np.unique(y[interior])
    if len(values) < 2 or (len(values) == interior.sum() and model.weights is None):
        return False
    position, weights = values.searchsorted(y[interior]), model.row_weights[interior]
    steps = np.diff(values)
    gaps = np.minimum(np.r_[np.inf, steps], np.r_[steps, np.inf])
    if not model.unbounded:
        gaps = np.minimum(gaps, np.minimum(values, 1 - values))
    tied = np.bincount(position, weights) >= 2
    claims = model.likelihood.each_row(theta, "logp")[0][interior] + np.log(gaps[position])
    # That is the density among the rows that have one.
    claims -= np.log(weights.sum() / model.total_weight)
    threaded = core[interior] & tied[position] & (claims > np.log(_RUNAWAY if model.allowance.held else MOST_ON_A_TIE))
    # Precise data make such claims too, but of more values than the mean has coefficients with which to reach them.
    reach = model.predictors[0].width + model.size - model.layout.n_parameters
    return 0 < len(np.unique(position[threaded])) <= reach
