"""Choosing a robust model's allowance: the widest under which its best fit discounts no more rows than it may.

Both methods use the same choice, which is made by maximum likelihood before the fit itself.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from propreg.inference.discounting import SURELY_STRAY, objection
from propreg.inference.ml.optima import CONVERGED, Choice, best_peak, distinct_starts, rough_optimum
from propreg.model.model import Model
from propreg.model.strays import StrayLaw, Strays

# The strays' share where the data show no need for more. It leaves clean data alone, and lets go of a row that is some
# five sds from the fit.
_LEAST_SHARE = 1e-6
# The share in the first, high-breakdown fit, at which a cluster of bad rows is cheap to set aside.
_TRIAL_SHARE = 0.1
# Shares that stand for "certainly" and "never".
_CERTAIN, _NEVER = 1 - 1e-12, 1e-300
# The gain in log-likelihood for which the strays' share is raised: what AIC asks of one more parameter.
_WORTHWHILE = 1.0


class Settled(NamedTuple):
    """A model with its allowance, and the optimum by which that was judged, if it is the model's own."""

    model: Model
    choice: Choice | None


class _Candidate(NamedTuple):
    model: Model
    choice: Choice


def settle(model: Model, pool: ThreadPoolExecutor) -> Settled:
    """The family as it stands if there is no objection to its fit, and otherwise the plain family inside it."""
    law = StrayLaw.around(model.family.support, model.response, model.copies)
    strays = Strays(law, _LEAST_SHARE, tuple(np.flatnonzero(model.remoteness > 1).tolist()))
    if not model.allowance.max_outliers:
        strays = Strays(law, _NEVER)
    allowance = replace(model.allowance, strays=strays, held="")
    if model.groupings or model.factor:
        # The latent effects are noise to this search, so it can find bad rows but cannot judge the family's core.
        pooled = _with_best_share(model.without_groups().with_allowance(allowance), pool).model
        return Settled(model.with_allowance(pooled.allowance, pooled.starts), None)
    free = _with_best_share(model.with_allowance(allowance), pool)
    if not (reason := objection(free.model, free.choice.peak.x)):
        return Settled(*free)
    for held in _held(model.with_allowance(replace(allowance, held=reason)), _sure_strays(free), pool):
        if held.choice.peak.gain < CONVERGED and not objection(held.model, held.choice.peak.x):
            break
    start = held.choice.peak.x if held.choice.peak.gain < CONVERGED else model.plain_start
    return Settled(held.model.with_allowance(held.model.allowance, [start]), held.choice)


def narrower(model: Model, theta: np.ndarray) -> Model | None:
    """The model to fit instead, if there is an objection to this estimate and any allowance left to take away."""
    allowance = model.allowance
    if allowance.strays is None or (allowance.held and allowance.strays.share == _NEVER):
        return None
    if not (reason := objection(model, theta)):
        return None
    share = _NEVER if allowance.held else min(allowance.strays.share, _LEAST_SHARE)
    held = replace(allowance, strays=replace(allowance.strays, share=share), held=allowance.held or reason)
    return model.with_allowance(held, [model.plain_start])


def _sure_strays(free: _Candidate) -> tuple[int, ...]:
    """The rows that lie beyond even the family's own tails, if they are few enough to be set aside."""
    model = free.model
    sure = model.likelihood.each_row(free.choice.peak.x, "stray")[0] > SURELY_STRAY
    few = np.average(sure, weights=model.copies) <= model.allowance.max_outliers
    return tuple(np.flatnonzero(sure & few).tolist())


def _held(model: Model, sure: tuple[int, ...], pool: ThreadPoolExecutor) -> Iterator[_Candidate]:
    """The plain family with ever less room for strays: as many as fit best, only gross ones, only remote ones."""
    yield _with_best_share(model, pool)
    strays = _strays(model)
    for doubted, share in ((tuple(sorted({*strays.remote, *sure})), strays.share), (strays.remote, _NEVER)):
        ignoring = _with_strays(model, replace(strays, share=_NEVER, remote=doubted, remote_share=_CERTAIN))
        start = rough_optimum(ignoring, [model.plain_start], pool).x
        candidate = _with_strays(model, replace(strays, share=share, remote=doubted), [start])
        yield _Candidate(candidate, best_peak(candidate, pool))


def _strays(model: Model) -> Strays:
    assert model.allowance.strays is not None
    return model.allowance.strays


def _with_strays(model: Model, strays: Strays, starts: list[np.ndarray] | None = None) -> Model:
    return model.with_allowance(replace(model.allowance, strays=strays), starts)


def _starts_at(model: Model, theta: np.ndarray) -> list[np.ndarray]:
    """Theta, and theta with the family's tails set as in each of the model's other starts."""
    widths = [predictor.width for predictor in model.predictors]
    tails = np.repeat([predictor.parameter.reduced is not None for predictor in model.predictors], widths)
    return [theta, *(np.where(tails, start, theta) for start in model.starts)]


def _with_best_share(model: Model, pool: ThreadPoolExecutor) -> _Candidate:
    """The strays' share is the least, or that which a high-breakdown fit sets aside if that fits clearly better."""
    strays = _strays(model)
    doubtful = _with_strays(model, replace(strays, share=_TRIAL_SHARE, remote_share=_CERTAIN))
    trial = rough_optimum(doubtful, distinct_starts(model), pool).x
    if strays.remote:
        # Only a fit that has ignored the remote rows can tell whether they belong.
        model = _with_strays(model, strays, [*_starts_at(model, trial), *distinct_starts(model)])
    least = _Candidate(model, best_peak(model, pool))

    set_aside = doubtful.likelihood.each_row(trial, "stray")[0] > 0.5
    set_aside[list(strays.remote)] = False
    share = min(float(np.average(set_aside, weights=model.copies)), model.allowance.max_outliers)
    if share <= _LEAST_SHARE:
        return least
    raised = _with_strays(model, replace(strays, share=share))
    rough = rough_optimum(raised, [trial], pool)
    if not rough.value > least.choice.highest + _WORTHWHILE:
        return least
    raised = raised.with_allowance(raised.allowance, _starts_at(raised, rough.x))
    return _Candidate(raised, best_peak(raised, pool))
