"""Choosing a robust model's allowance: the widest under which its best fit discounts no more rows than it may.

Both methods use the same choice, which is made by maximum likelihood before the fit itself.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from propreg.inference.discounting import SURELY_STRAY, objection, with_plain_tails
from propreg.inference.ml.optima import CONVERGED, Choice, best_optimum, distinct_starts, handicap
from propreg.inference.ml.surfaces import rough_optimum
from propreg.model.model import Model
from propreg.model.strays import StrayLaw, Strays

# The strays' share where the data show no need for more. It lets go of a row some seven sds from the fit, and is too
# small to give the posterior a second mode in which the rows that the family explains are strays instead.
LEAST_SHARE = 1e-12
# The share in the first, high-breakdown fit, at which a cluster of bad rows is cheap to set aside.
TRIAL_SHARE = 0.1
# Shares that stand for "certainly" and "never".
_CERTAIN, _NEVER = 1 - 1e-12, 1e-300
# The gain in log-likelihood for which the strays' share is raised: what AIC asks of one more parameter.
WORTHWHILE = 1.0
# Before any search, at these shares: a gain that hints at a worthwhile one, and a loss that a search could make good.
_SHARES_TO_TRY, _HINT, _NEAR_ENOUGH = (0.01, 0.07), 0.2, 3.0


class Settled(NamedTuple):
    """A model with its allowance, and the optimum by which that was judged, if it is the model's own."""

    model: Model
    choice: Choice | None


class _Candidate(NamedTuple):
    model: Model
    choice: Choice


class _Trial(NamedTuple):
    """A high-breakdown fit: the model with starts that profit from it, its coefficients, and the share set aside."""

    model: Model
    coefficients: np.ndarray
    share: float


def settle(model: Model, pool: ThreadPoolExecutor) -> Settled:
    """The family as it stands if there is no objection to its fit, and otherwise the plain family inside it."""
    law = StrayLaw.around(model.family.support, model.response, model.row_weights)
    strays = Strays(law, LEAST_SHARE, tuple(np.flatnonzero(model.remoteness > 1).tolist()))
    if not model.allowance.max_outliers:
        strays = Strays(law, _NEVER)
    allowance = replace(model.allowance, strays=strays, held="")
    model = model.with_allowance(allowance)
    if model.groupings or model.factor:
        return Settled(_with_latent_effects(model, pool), None)
    free = _with_best_share(model, pool)
    if not (reason := objection(free.model, free.choice.optimum.x)):
        return Settled(*free)
    for held in _held(model.with_allowance(replace(allowance, held=reason)), _sure_strays(free), pool):
        if held.choice.optimum.gain < CONVERGED and not objection(held.model, held.choice.optimum.x):
            break
    start = held.choice.optimum.x if held.choice.optimum.gain < CONVERGED else model.plain_start
    return Settled(held.model.with_allowance(held.model.allowance, [start]), held.choice)


def narrower(model: Model, theta: np.ndarray) -> Model | None:
    """The model to fit instead, if there is an objection to this estimate and any allowance left to take away."""
    allowance = model.allowance
    if allowance.strays is None or (allowance.held and allowance.strays.share == _NEVER):
        return None
    if not (reason := objection(model, theta)):
        return None
    share = _NEVER if allowance.held else min(allowance.strays.share, LEAST_SHARE)
    held = replace(allowance, strays=replace(allowance.strays, share=share), held=allowance.held or reason)
    return model.with_allowance(held, [model.plain_start])


def _sure_strays(free: _Candidate) -> tuple[int, ...]:
    """The rows that lie beyond even the family's own tails, if they are few enough to be set aside."""
    model = free.model
    sure = model.likelihood.each_row(free.choice.optimum.x, "stray")[0] > SURELY_STRAY
    few = np.average(sure, weights=model.row_weights) <= model.allowance.max_outliers
    return tuple(np.flatnonzero(sure & few).tolist())


def _held(model: Model, sure: tuple[int, ...], pool: ThreadPoolExecutor) -> Iterator[_Candidate]:
    """The plain family with ever less room for strays: as many as fit best, only gross ones, only remote ones."""
    yield _with_best_share(model, pool)
    strays = _strays(model)
    for doubted, share in ((tuple(sorted({*strays.remote, *sure})), strays.share), (strays.remote, _NEVER)):
        ignoring = _with_strays(model, replace(strays, share=_NEVER, remote=doubted, remote_share=_CERTAIN))
        start = rough_optimum(ignoring, [model.plain_start], pool).x
        candidate = _with_strays(model, replace(strays, share=share, remote=doubted), [start])
        yield _Candidate(candidate, best_optimum(candidate, pool))


def _strays(model: Model) -> Strays:
    assert model.allowance.strays is not None
    return model.allowance.strays


def _with_strays(model: Model, strays: Strays, starts: list[np.ndarray] | None = None) -> Model:
    return model.with_allowance(replace(model.allowance, strays=strays), starts)


def _starts_at(model: Model, theta: np.ndarray) -> list[np.ndarray]:
    """Theta, and theta with the family's tails set as in each of the model's other starts."""
    widths = [predictor.width for predictor in model.predictors]
    tails = np.repeat([predictor.parameter.reduced is not None for predictor in model.predictors], widths)
    return [theta, *np.unique([np.where(tails, start, theta) for start in model.starts], axis=0)]


def _with_best_share(model: Model, pool: ThreadPoolExecutor) -> _Candidate:
    """The strays' share is the least, or that which a high-breakdown fit sets aside if that fits clearly better."""
    trial = _high_breakdown_fit(model, pool) if _strays(model).remote else None
    model = trial.model if trial else model
    least = _Candidate(model, best_optimum(model, pool))
    if trial is None and len(distinct_starts(model)) == 1 and not _hints_at_strays(least):
        return least
    raised = _raised(trial or _high_breakdown_fit(model, pool), least.choice.highest, pool)
    if raised is None:
        return least
    choice = best_optimum(raised, pool)
    if model.family.outliers_move_mean and not choice.reduced:
        # Relieved of the outliers, a component with a mean of its own can split the other rows by chance.
        merit = choice.optimum.value - handicap(raised, choice.optimum, least.choice.optimum, choice.box)
        if not merit > least.choice.optimum.value + WORTHWHILE:
            return least
    return _Candidate(raised, choice)


def _hints_at_strays(fit: _Candidate) -> bool:
    """Whether more strays would help as things stand, or do nearly as well as the family's own tails.

    This look spares most data the search for a better share.
    """
    model, theta = fit.model, fit.choice.optimum.x
    own, plain = model.regular_likelihood.each_row(np.array([theta, with_plain_tails(model, theta)]), "logp")
    stray = _strays(model).law.log_density(model.family.support, model.response)
    return bool(strays_are_hinted(own, plain, stray, model.row_weights, np.array(fit.choice.reduced)))


def strays_are_hinted(
    own: np.ndarray, plain: np.ndarray, stray: np.ndarray, weights: np.ndarray, reduced: np.ndarray
) -> np.ndarray:
    """From the rows' log-densities, along the last axis: under the fit, the fit with plain tails, and the stray law."""
    shares = np.array([1 / weights.sum(), *_SHARES_TO_TRY]).clip(max=TRIAL_SHARE)[:, None]

    def best_with_strays(logp: np.ndarray) -> np.ndarray:
        # log((1 - e) f + e g) = log g + log(e + (1 - e) f / g)
        ratios = np.exp(np.minimum(logp - stray, 700))[..., None, :]
        return stray @ weights + (np.log(shares + (1 - shares) * ratios) @ weights).max(axis=-1)

    baseline = own @ weights
    return ~(best_with_strays(own) < baseline + _HINT) | ~reduced & (best_with_strays(plain) > baseline - _NEAR_ENOUGH)


def _with_latent_effects(model: Model, pool: ThreadPoolExecutor) -> Model:
    """The same choice, but roughly, since each search is dear. The fit that follows is judged by `narrower`.

    If all the pilot's fits agree, the effects can be taken for noise, which is cheaper still.
    """
    searched = model if len(distinct_starts(model)) > 1 else model.without_groups().with_allowance(model.allowance)
    trial = _high_breakdown_fit(searched, pool)
    chosen = trial.model
    if trial.share > LEAST_SHARE:
        chosen = _raised(trial, rough_optimum(chosen, chosen.starts, pool).value, pool) or chosen
    return model.with_allowance(chosen.allowance, chosen.starts)


def _high_breakdown_fit(model: Model, pool: ThreadPoolExecutor) -> _Trial:
    strays = _strays(model)
    doubtful = _with_strays(model, replace(strays, share=TRIAL_SHARE, remote_share=_CERTAIN))
    theta = rough_optimum(doubtful, distinct_starts(model), pool).x
    set_aside = doubtful.likelihood.each_row(theta, "stray")[0] > 0.5
    set_aside[list(strays.remote)] = False
    share = min(float(np.average(set_aside, weights=model.row_weights)), model.allowance.max_outliers)
    coefficients = theta[model.layout.fixed]
    if strays.remote:
        # Only a fit that has ignored the remote rows can tell whether they belong.
        model = _with_strays(model, strays, [*_starts_at(model, coefficients), *distinct_starts(model)])
    return _Trial(model, coefficients, share)


def _raised(trial: _Trial, to_beat: float, pool: ThreadPoolExecutor) -> Model | None:
    """The model with the trial's share of strays, if that is worth it beside a fit with this log-likelihood."""
    if trial.share <= LEAST_SHARE:
        return None
    raised = _with_strays(trial.model, replace(_strays(trial.model), share=trial.share))
    optimum = rough_optimum(raised, [trial.coefficients], pool)
    if not optimum.value > to_beat + WORTHWHILE:
        return None
    return raised.with_allowance(raised.allowance, _starts_at(raised, optimum.x[raised.layout.fixed]))
