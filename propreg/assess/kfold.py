"""Cross-validation by refitting, with rows or whole groups held out."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from propreg.arguments import by_label
from propreg.assess.criteria import Criterion, criterion, log_mean_exp, over_rows, sum_se
from propreg.checks import checked_seed, whole_number
from propreg.errors import ConvergenceWarning, PropregError, ResourceError, listed, warn
from propreg.formula import build_frame
from propreg.formula.plan import make_plan, names_of
from propreg.inference.estimated import Estimated, log_likelihood
from propreg.inference.options import Options
from propreg.inference.run import protected_estimate
from propreg.model.allowance import Allowance
from propreg.model.choice import on_bounds
from propreg.model.model import Model
from propreg.model.strays import stray_terms
from propreg.predict.predictive import over_predictives
from propreg.predict.rows import Rows
from propreg.predict.variables import with_columns
from propreg.workers import checked_jobs, in_parallel, isolated, seed_for

#: Each fold is a fit, so their number is limited.
MOST_FOLDS = 10_000


class _Scored(NamedTuple):
    """A fold's held-out rows, the weight of each that it holds, and their log-densities on the law's scale."""

    number: int
    places: np.ndarray
    weights: np.ndarray
    logp: np.ndarray
    converged: bool


def kfold(
    fit: Estimated,
    k: int = 10,
    groups: str | ArrayLike | None = None,
    seed: int | None = None,
    n_jobs: int | None = None,
) -> Criterion:
    """See `Fit.kfold`."""
    model, k = fit.model, whole_number("k", k, 2, MOST_FOLDS)
    if not fit.bayesian:
        log_likelihood(fit, "kfold()")
    rng, codes = np.random.default_rng(checked_seed(seed)), None if groups is None else group_codes(model, groups)
    # With fewer groups than folds, each group is a fold.
    k = k if codes is None else min(k, codes.max() + 1)
    base, folds = int(rng.integers(2**32)), _held_out(model, k, codes, rng)
    # PyMC's compiler cannot be shared between threads.
    jobs = checked_jobs(n_jobs) or (min(k, fit.options.threads) if fit.options.backend == "nutpie" else 1)
    options = replace(fit.options, cores=max(1, fit.options.threads // abs(jobs)), progress=False)
    tasks = ((model, replace(options, seed=seed_for(base, i)), i, held) for i, held in enumerate(folds, 1))
    # The compiled code runs without Python's lock, so threads do as well as processes and take no time to start.
    with joblib.parallel_config(prefer="threads"):
        scores = sorted(in_parallel(_score, tasks, k, jobs, fit.options.progress, _lost), key=lambda each: each.number)
    if failing := [each.number for each in scores if not each.converged]:
        warn(
            f"The fits without folds {listed(failing)} of {k} have not converged, so their scores are rough. Take more "
            "folds, which leaves each fit more rows, or a simpler model.",
            ConvergenceWarning,
        )
    return _criterion(fit, scores, codes)


def _lost(task: tuple, error: ResourceError) -> _Scored:
    raise error


def group_codes(model: Model, groups: str | ArrayLike) -> np.ndarray:
    """The number of each fitted row's group, from the argument `groups`."""
    frame = model.frame
    if isinstance(groups, str):
        if groups not in frame.data:
            raise PropregError(
                f"`groups` names {groups!r}, which is not among the model's columns ({', '.join(frame.data)}). Pass "
                f"the column itself: groups=data[{groups!r}]."
            )
        groups = frame.data[groups].to_numpy()
    labels = np.asarray(by_label(groups, frame.index))
    if labels.shape not in ((model.nobs,), (frame.n_given,)):
        raise PropregError(
            f"`groups` must be a column's name, or have one label for each of the data's {frame.n_given:,} rows."
        )
    codes = pd.factorize(labels if len(labels) == model.nobs else labels[frame.rows])[0]
    if codes.min() < 0 or codes.max() == 0:
        raise PropregError("`groups` must give every row used a group, and must have at least two.")
    return codes


def _held_out(model: Model, k: int, codes: np.ndarray | None, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """For each fold, the weight that it holds of each row.

    The groups, or else the rows' copies, are shuffled and dealt to the folds in turn. The folds depend on nothing but
    the rows and the generator, so that two models of the same rows get the same ones.
    """
    copies = model.row_weights
    if codes is not None:
        folds = rng.permutation(codes.max() + 1)[codes] % k
        return (copies * (folds == fold) for fold in range(k))
    cards = np.ones(model.nobs) if (copies % 1).any() else copies
    if k > cards.sum():
        raise PropregError(f"`k` is {k:,}, and there are only {cards.sum():,.0f} rows to hold out. Lower it.")
    order, ends = rng.permutation(model.nobs), np.empty(model.nobs)
    ends[order] = cards[order].cumsum()
    return (copies / cards * ((ends + fold) // k - (ends - cards + fold) // k) for fold in range(k))


def _score(model: Model, options: Options, number: int, held: np.ndarray) -> _Scored:
    places = np.flatnonzero(held)
    # The whole fit has given its warnings already, and a fold's own convergence is reported apart.
    with isolated():
        try:
            refit = _refitted(model, options, model.row_weights - held)
            rows = Rows.of(refit.model, model.frame.data.iloc[places], trials=True, announce=False)
        except PropregError as error:
            raise PropregError(
                f"The model cannot be fitted without fold {number}, or cannot then score it. Merge rare levels, or "
                f"take more folds. {error}"
            ) from None
        own = model.response.take(places[rows.positions])
        logp = over_predictives(
            refit, rows, refit.theta.points_with_effects, lambda each: each.log_density(own.take(each.places)), 1
        )
    if (lacking := np.isnan(logp := rows.padded(logp[0]))).any():
        raise PropregError(
            f"Without fold {number}, the other rows cannot predict rows {listed(rows.index[lacking])}, which lie in a "
            "cell of their own. Merge rare levels, or take more folds."
        )
    return _Scored(number, places, held[places], logp, refit.converged)


def _refitted(model: Model, options: Options, weights: np.ndarray) -> Estimated:
    """The model fitted anew to the rows with these weights, so that no knot or scale has seen the others."""
    encoder, kept = model.frame.encoder, weights > 0
    # A column that the formula only removes, as in y ~ . - id, was not kept.
    removed = names_of(make_plan(encoder.formula, encoder.others, encoder.dot).removed)
    data = with_columns(model.frame.data[kept], {name: 0.0 for name in removed if name not in model.frame.data})
    frame = build_frame(
        encoder.formula,
        data,
        dict(encoder.others),
        weights=None if model.weights is None else weights[kept],
        absorb=model.factor is not None,
    )
    frame = on_bounds(frame, model.family, model.bounds)
    # The fit's own response, in which any value that missed a bound by rounding is on it.
    frame = replace(frame, response=model.frame.response[kept])
    # The rows are scored at the estimates, whatever their covariance.
    options, allowance = replace(options, cov_type=None), Allowance(max_outliers=model.allowance.max_outliers)
    smaller = Model(
        frame, model.family, model.formulas, model.link.name, model.bounds, model.priors, allowance, model.group_law
    )
    smaller, estimate = protected_estimate(smaller, options)
    return Estimated(smaller, options, estimate)


def _criterion(fit: Estimated, scores: list[_Scored], codes: np.ndarray | None) -> Criterion:
    """The record. A row may be a stray just as it may in the fit's own likelihood, so the value compares with LOO's."""
    model, elpd, strays = fit.model, np.zeros(fit.nobs), fit.model.allowance.strays
    terms = None if strays is None else np.array(stray_terms(strays, model.family.support, model.response))
    for _, places, weights, logp, _ in scores:
        mixed = logp if terms is None else np.logaddexp(terms[0, places] + logp, terms[1, places])
        elpd[places] += weights / model.row_weights[places] * mixed
    within_sample = over_rows(fit, lambda logp, _: [log_mean_exp(logp)], fit.theta.points_with_effects)[0]
    result = criterion(fit, f"{len(scores)}-fold CV", elpd, within_sample - elpd)
    # The rows of a group are not independent, and the groups are.
    return result if codes is None else replace(result, se=sum_se(np.bincount(codes, result.pointwise), None))
