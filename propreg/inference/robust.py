"""Choosing a robust model's allowance: the widest under which its best fit discounts no more rows than it may.

Both methods use the same choice, which is made by maximum likelihood before the fit itself. It is written for a
`Batch`, in which each step is taken by the fits that need it.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from propreg.inference.discounting import SURELY_STRAY, objections, with_plain_tails
from propreg.inference.ml.batch import Batch, ForEachFit, updated
from propreg.inference.ml.optima import (
    CONVERGED,
    Choice,
    Choices,
    choose,
    distinct_starts,
    handicaps,
    only_choice,
    roughly_best,
)
from propreg.inference.ml.surfaces import batch_of
from propreg.model.model import Model
from propreg.model.ragged import average
from propreg.model.starts import distinct, present
from propreg.model.strays import StrayLaw, Strays

# The strays' share where the data show no need for more. It lets go of a row some seven sds from the fit, and is too
# small to give the posterior a second mode in which the rows that the family explains are strays instead.
_LEAST_SHARE = 1e-12
# The share in the first, high-breakdown fit, at which a cluster of bad rows is cheap to set aside.
_TRIAL_SHARE = 0.1
# Shares that stand for "certainly" and "never".
_CERTAIN, _NEVER = 1 - 1e-12, 1e-300
# The gain in log-likelihood for which the strays' share is raised: what AIC asks of one more parameter.
_WORTHWHILE = 1.0
# Before any search, at these shares: a gain that hints at a worthwhile one, and a loss that a search could make good.
_SHARES_TO_TRY, _HINT, _NEAR_ENOUGH = (0.01, 0.07), 0.2, 3.0
# Past this `Model.remoteness`, some 30 sds, a row can fit only within a sliver of the likely values of its slope.
_FAR_BEYOND = 2.0


class Settled(NamedTuple):
    """A model with its allowance, and the optimum by which that was judged, if it is the model's own."""

    model: Model
    choice: Choice | None


@dataclass(frozen=True)
class Candidates(ForEachFit):
    """Fits, each with its best optimum under its allowance."""

    batch: Batch
    choices: Choices

    @classmethod
    def of(cls, batch: Batch) -> "Candidates":
        return cls(batch, choose(batch))


class _Trials(NamedTuple):
    """High-breakdown fits: the batch with starts that profit from them, their coefficients, and the share set aside."""

    batch: Batch
    coefficients: np.ndarray
    shares: np.ndarray


def settle(model: Model, pool: ThreadPoolExecutor) -> Settled:
    """`settle_each` for a single model."""
    law = StrayLaw.around(model.family.support, model.response, model.row_weights)
    model = model.with_allowance(replace(model.allowance, strays=Strays(law, _LEAST_SHARE), held=""))
    if model.groupings or model.factor:
        return Settled(_with_latent_effects(model, pool), None)
    (found,) = settle_each(batch_of(model, pool))
    return Settled(found.batch.only_model(), only_choice(found.batch, found.choices))


def settle_each(batch: Batch) -> Iterator[Candidates]:
    """The family as it stands if there is no objection to its fit, and otherwise the plain family inside it.

    The fits come in groups that have taken the same course.
    """
    for alike in _by_doubt(batch):
        free = _with_best_share(alike)
        reasons = objections(free.batch, free.choices.optima.x)
        if not (objected := reasons.astype(bool)).all():
            yield free[~objected]
        if objected.any():
            yield from _held(alike[objected].held_for(reasons[objected]), _sure_strays(free[objected]))


def narrower(model: Model, theta: np.ndarray) -> Model | None:
    """The model to fit instead, if there is an objection to this estimate and any allowance left to take away."""
    allowance = model.allowance
    if allowance.strays is None or (allowance.held and allowance.strays.share == _NEVER):
        return None
    if not (reason := objections(Batch.of_one(model), theta[None]).item()):
        return None
    share = _NEVER if allowance.held else min(allowance.strays.share, _LEAST_SHARE)
    held = replace(allowance, strays=replace(allowance.strays, share=share), held=allowance.held or reason)
    return model.with_allowance(held, [model.plain_start])


def _by_doubt(batch: Batch) -> Iterator[Batch]:
    """With the least share of strays: the fits that doubt no row, those that doubt some, and those that are sure.

    The doubt is about the rows with a remote covariate. If no outlier is allowed, there are no strays and no doubt.
    """
    allowed = batch.model.allowance.max_outliers > 0
    doubted = allowed & (batch.own(batch.stack.remoteness) > 1)
    batch = replace(batch, shares=np.full(len(batch), _LEAST_SHARE if allowed else _NEVER), doubted=doubted)
    remote, sure = np.count_nonzero(doubted, axis=1) > 0, _doubts_only_codes(batch)
    yield from (batch[each] for each in (~remote, remote & ~sure) if each.any())
    if sure.any():
        yield replace(batch[sure], doubted_share=_CERTAIN)


def _doubts_only_codes(batch: Batch) -> np.ndarray:
    """Which fits have remote rows that are all far beyond the rest, and mostly have ordinary responses.

    Such rows fit as they stand only if a slope is almost exactly 0. At even odds that sliver is the highest peak
    whenever the effect is weak, with a tiny standard error; and a chain that steps on its wall diverges.
    """
    doubted = batch.doubted
    far = doubted.any(axis=1) & ((batch.own(batch.stack.remoteness) > _FAR_BEYOND) | ~doubted).all(axis=1)
    if not far.any():
        return far
    y = batch.by_row(batch.model.family.support.working(batch.stack.response)[0])
    trusted = np.where(~doubted & (batch.weights > 0), y, np.nan)
    ordinary = (y > np.nanmin(trusted, axis=1, keepdims=True)) & (y < np.nanmax(trusted, axis=1, keepdims=True))
    return far & (np.vecdot(ordinary & doubted, batch.weights) > np.vecdot(doubted, batch.weights) / 2)


def _without_doubted_rows(batch: Batch, share: float) -> Batch:
    """With this share of strays, and with the doubted rows taken to be strays for certain."""
    return replace(batch, shares=np.full(len(batch), share), doubted_share=_CERTAIN)


def _sure_strays(free: Candidates) -> np.ndarray:
    """The rows that lie beyond even the family's own tails, if they are few enough to be set aside."""
    sure = free.batch.likelihoods.each_row(free.choices.optima.x, "stray") > SURELY_STRAY
    return sure & (average(sure, free.batch.weights) <= free.batch.model.allowance.max_outliers)[:, None]


def _held(batch: Batch, sure: np.ndarray) -> Iterator[Candidates]:
    """The plain family with ever less room for strays: as many as fit best, only gross ones, only remote ones."""
    for room in ("best", "gross", "remote"):
        if room == "best":
            held = _with_best_share(batch)
        elif room == "gross":
            held = _from_trusted_rows(replace(batch, doubted=batch.doubted | sure))
        else:
            held = _from_trusted_rows(replace(batch, shares=np.full(len(batch), _NEVER)))
        thetas, converged = held.choices.optima.x, held.choices.optima.gain < CONVERGED
        done = np.full(len(batch), room == "remote")
        if room != "remote" and converged.any():
            done[converged] = ~objections(held.batch[converged], thetas[converged]).astype(bool)
        starts = np.where(converged[:, None, None], thetas[:, None], batch.stack.plain_starts(batch.which))
        if done.any():
            yield Candidates(replace(held.batch, starts=starts), held.choices)[done]
        if done.all():
            return
        batch, sure = batch[~done], sure[~done]


def _from_trusted_rows(batch: Batch) -> Candidates:
    """The optima that are reached from a fit which ignores the doubted rows, and no others."""
    rough, _ = roughly_best(_without_doubted_rows(batch, _NEVER), batch.stack.plain_starts(batch.which))
    return Candidates.of(replace(batch, starts=rough.x[:, None]))


def _starts_at(batch: Batch, thetas: np.ndarray) -> np.ndarray:
    """Theta, and theta with the family's tails set as in each of the fit's other starts, in order of those."""
    predictors = batch.model.predictors
    tails = np.repeat([each.parameter.reduced is not None for each in predictors], [each.width for each in predictors])
    others = np.where(tails | np.isnan(batch.starts), batch.starts, thetas[:, None])
    order = np.lexsort(others.transpose(2, 0, 1)[::-1])
    return np.concatenate([thetas[:, None], distinct(np.take_along_axis(others, order[..., None], axis=1))], axis=1)


def _with_best_share(batch: Batch) -> Candidates:
    """The strays' share is the least, or that which a high-breakdown fit sets aside if that fits clearly better.

    Either each of the fits has a remote row, or none has.
    """
    if batch.doubted.any():
        trials = _high_breakdown_fits(batch)
        least, tried = Candidates.of(trials.batch), np.ones(len(batch), bool)
    else:
        least = Candidates.of(batch)
        tried = (present(distinct_starts(batch)).sum(axis=1) > 1) | _hints_at_strays(least)
        if not tried.any():
            return least
        trials = _high_breakdown_fits(batch[tried])
    worthwhile, raised = _raised(trials, least.choices.highest[tried])
    if raised is None:
        return least
    changed, better = updated(tried, tried, worthwhile), Candidates.of(raised)
    if batch.model.family.outliers_move_mean:
        # Relieved of the outliers, a component with a mean of its own can split the other rows by chance.
        new, old = better.choices.optima, least.choices.optima[changed]
        merits = new.value - handicaps(batch.model, new[:, None], old, batch.box)[:, 0]
        kept = better.choices.reduced | (merits > old.value + _WORTHWHILE)
        changed, better = updated(changed, changed, kept), better[kept]
    return least.updated(changed, better)


def _hints_at_strays(fits: Candidates) -> np.ndarray:
    """Whether more strays would help as things stand, or do nearly as well as the family's own tails.

    This look spares most data the search for a better share.
    """
    batch, thetas, weights = fits.batch, fits.choices.optima.x, fits.batch.weights
    stray = batch.own(batch.stack.log_stray)
    shares = [np.minimum(1 / weights.sum(axis=1, keepdims=True), _TRIAL_SHARE), *_SHARES_TO_TRY]

    def best_with_strays(logp: np.ndarray) -> np.ndarray:
        # log((1 - e) f + e g) = log g + log(e + (1 - e) f / g)
        ratios = np.exp(np.minimum(logp - stray, 700))
        gains = [np.vecdot(np.log(share + (1 - share) * ratios), weights) for share in shares]
        return np.vecdot(stray, weights) + np.max(gains, axis=0)

    own = batch.likelihoods.each_row(thetas, "logp", strays=False)
    baseline = np.vecdot(own, weights)
    hinted = ~(best_with_strays(own) < baseline + _HINT)
    if (hinted | fits.choices.reduced).all():
        return hinted
    plain = batch.likelihoods.each_row(with_plain_tails(batch.model, thetas), "logp", strays=False)
    return hinted | ~fits.choices.reduced & (best_with_strays(plain) > baseline - _NEAR_ENOUGH)


def _with_latent_effects(model: Model, pool: ThreadPoolExecutor) -> Model:
    """The same choice, but roughly, since each search is dear. The fit that follows is judged by `narrower`.

    If all the pilot's fits agree, the effects can be taken for noise, which is cheaper still.
    """
    (batch,) = _by_doubt(batch_of(model, pool))
    if present(distinct_starts(batch)).sum() == 1:
        without = model.without_groups().with_allowance(batch.only_model().allowance)
        batch = batch_of(without, pool)
    trial = _high_breakdown_fits(batch)
    chosen = trial.batch
    if trial.shares.item() > _LEAST_SHARE:
        chosen = _raised(trial, roughly_best(chosen, chosen.starts)[0].value)[1] or chosen
    settled = chosen.only_model()
    return model.with_allowance(settled.allowance, settled.starts)


def _high_breakdown_fits(batch: Batch) -> _Trials:
    doubtful, starts = _without_doubted_rows(batch, _TRIAL_SHARE), distinct_starts(batch)
    rough, thetas = roughly_best(doubtful, starts)
    set_aside = (doubtful.likelihoods.each_row(thetas, "stray") > 0.5) & ~batch.doubted
    shares = np.minimum(average(set_aside, batch.weights), batch.model.allowance.max_outliers)
    if batch.doubted.any():
        # Only a fit that has ignored the remote rows can tell whether they belong.
        batch = replace(batch, starts=np.concatenate([_starts_at(batch, rough.x), starts], axis=1))
    return _Trials(batch, rough.x, shares)


def _raised(trials: _Trials, to_beat: np.ndarray) -> tuple[np.ndarray, Batch | None]:
    """Which trials' shares of strays are worth it beside fits with these log-likelihoods; and those fits with them."""
    some = trials.shares > _LEAST_SHARE
    if not some.any():
        return some, None
    raised = replace(trials.batch, shares=trials.shares)[some]
    rough, _ = roughly_best(raised, trials.coefficients[some, None])
    worthwhile = rough.value > to_beat[some] + _WORTHWHILE
    raised = replace(raised, starts=_starts_at(raised, rough.x))
    return updated(some, some, worthwhile), raised[worthwhile] if worthwhile.any() else None
