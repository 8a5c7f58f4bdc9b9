"""The rows that a robust fit has set aside, on which its flags, its summary and its R squared agree."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from propreg.inference.discounting import DISCOUNTED, Doubts
from propreg.inference.estimated import Estimated
from propreg.inference.theta import thinned
from propreg.predict.predictive import Predictive, interior, over_predictives
from propreg.predict.rows import Rows, in_parallel

#: A row is beyond the core of a family below this two-sided tail probability, which is 4.4 sds of a normal.
CORE_TAIL = 1e-5
# An outer part that holds more than this share of the rows is a part of their ordinary spread.
_ORDINARY = 0.35
# However few the rows, this many may be outliers.
_ALWAYS_ROOM_FOR = 3
# The numbers, over draws and rows, that one thread takes at a time.
_CHUNK = 2**19


class Discounted(NamedTuple):
    """Masks over the fitted rows.

    Attributes
    ----------
    set_aside
        The strays, and the rows that only the family's outer part explains, up to `max_outliers` of all.
    outer
        Any further such rows. They are too many to be outliers, and are simply more widely spread than the rest.
    """

    set_aside: np.ndarray
    outer: np.ndarray


def discounted(fit: Estimated, core: np.ndarray | None = None, probability: np.ndarray | None = None) -> Discounted:
    """The other arguments are the results of `core_tail` and `outlier_probability`, if those are at hand."""
    model, none = fit.model, np.zeros(fit.nobs, dtype=bool)
    if not model.family.robust:
        return Discounted(none, none)
    core = core_tail(fit) if core is None else core
    beyond, stray = core < CORE_TAIL, none
    if model.allowance.strays is not None and (beyond.any() or model.allowance.strays.remote):
        stray = _averaged(fit, stray_only=True) > DISCOUNTED
    outer = beyond
    if model.family.mixture and (beyond & ~stray).any():
        outer = outlier_probability(fit) if probability is None else probability
        beyond = beyond & (outer > DISCOUNTED)
    ordinary = np.average(outer[~stray], weights=model.row_weights[~stray]) > _ORDINARY
    found = np.flatnonzero(stray if ordinary else beyond | stray)
    found = found[np.lexsort((core[found], ~stray[found]))]
    room = max(model.allowance.max_outliers * model.total_weight + 1e-9, _ALWAYS_ROOM_FOR)
    set_aside = none.copy()
    set_aside[found[model.row_weights[found].cumsum() <= room]] = True
    return Discounted(set_aside, (beyond | stray) & ~set_aside)


def outlier_probability(fit: Estimated) -> np.ndarray:
    """That each row of a mixture is a stray, or belongs to the outlier component."""
    return _averaged(fit, stray_only=False)


def _averaged(fit: Estimated, stray_only: bool) -> np.ndarray:
    likelihood, thetas = fit.model.likelihood, thinned(fit.theta.points, fit.nobs, cost=2)

    def mean(chunk: slice) -> np.ndarray:
        stray = likelihood.each_row(thetas, "stray", chunk)
        if stray_only:
            return stray.mean(axis=0)
        return Doubts.of(stray, likelihood.each_row(thetas, "outlier", chunk)).outlier.mean(axis=0)

    return np.concatenate(in_parallel(fit, mean, likelihood.chunks(len(thetas), _CHUNK)))


def core_tail(fit: Estimated) -> np.ndarray:
    """The tail probability at the estimates, under the plain family inside a robust one."""
    plain = {
        each.name: np.full((1, 1), each.link(each.parameter.reduced))
        for each in fit.model.predictors
        if each.parameter.reduced is not None
    }

    def tail(each: Predictive) -> np.ndarray:
        return two_sided_tail(replace(each, etas=each.etas | plain))

    return over_predictives(fit, Rows.of(fit.model), fit.theta.point[None], tail, 1)[0]


def two_sided_tail(each: Predictive, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """Twice the smaller of P(Y <= y) and P(Y >= y), averaged over the draws with these weights.

    A mass lies beyond every interior value and would hide a wild one, so interior rows are judged among their kind.
    """
    model = each.rows.model
    response = model.response.take(each.places)
    y, on_mass = response.known, sum(response.reaches(end) for end in model.family.masses)
    below, at, above = each.tails(y, interior)
    if (ends := np.flatnonzero(on_mass)).size:
        below[:, ends], at[:, ends], above[:, ends] = each.only(ends).tails(y[ends])
    return np.minimum(2 * np.minimum(*(((side + at) * weights).mean(axis=0) for side in (below, above))), 1)
