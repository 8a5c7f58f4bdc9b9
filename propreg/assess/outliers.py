"""Which rows are unusual, and which move the fit."""

from dataclasses import replace

import numpy as np
import pandas as pd

from propreg.assess.criteria import over_rows
from propreg.assess.influence import theta_bread
from propreg.assess.left_out import left_out_rows
from propreg.assess.loo import check_draws, importance, left_out, relative_efficiency
from propreg.assess.residuals import residuals
from propreg.assess.set_aside import core_tail, discounted, outlier_probability, two_sided_tail
from propreg.inference.estimated import Estimated
from propreg.inference.theta import evenly_spaced, thinned
from propreg.predict.predictive import Predictive, draws_a_row, over_predictives
from propreg.predict.rows import Etas, Rows, in_parallel

#: A row is flagged below this tail probability, or if a robust fit has set it aside.
TAIL = 1e-3
# One Newton step is no guide past this leverage.
_MOST_LEVERAGE = 0.9


def outliers(fit: Estimated) -> pd.DataFrame:
    """See `Fit.outliers`."""
    table = unusual(fit, every_k=True)
    table.insert(3, "residual", residuals(fit, "quantile", 0).to_numpy())
    return table


def unusual(fit: Estimated, every_k: bool = False) -> pd.DataFrame:
    """The table of `outliers`, less the parts that are dear and that the flag does not need."""
    model, missing = fit.model, np.full(fit.nobs, np.nan)
    rows = Rows.of(model)
    tail, influence = _reweighted(fit, rows, every_k) if fit.bayesian else _stepped(fit, rows)
    core = core_tail(fit) if model.family.robust else missing
    probability = outlier_probability(fit) if model.family.mixture else missing
    # A robust family widens its tails to fit its outliers, so that under the whole model they may be no surprise.
    flag = (tail < TAIL) | discounted(fit, core, probability).set_aside
    columns = {"probability": probability, "tail_probability": tail, "core_tail": core}
    columns |= {"pareto_k" if fit.bayesian else "cooks_distance": influence, "flag": flag}
    return pd.DataFrame(columns, rows.index)


def _left_out_tail(fit: Estimated) -> np.ndarray:
    """With group effects, leaving a row out moves the fit too far for importance weights or one step to follow."""
    return over_predictives(fit, left_out_rows(fit), fit.theta.predictive_draws, two_sided_tail, 1)[0]


def _reweighted(fit: Estimated, rows: Rows, every_k: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each row's tail probability under the posterior without it, and its Pareto k."""
    check_draws(fit, "outliers()")
    pool = thinned(fit.theta.draws, fit.nobs)
    picks = evenly_spaced(np.arange(len(pool)), draws_a_row(rows))
    thetas = pool[picks]
    efficiency = relative_efficiency(fit)

    def reduce(logp: np.ndarray, chunk: slice) -> list[np.ndarray]:
        weights, k, _ = importance(logp, left_out(fit, chunk), every_k, efficiency)
        if fit.model.groupings:
            return [k]
        # Far out, a tail over a density hardly varies between draws. So a few draws are enough, provided that
        # their weights keep the scale that they have among all the draws.
        each = Predictive(rows, np.arange(chunk.start, chunk.stop), rows.etas(thetas, chunk))
        return [two_sided_tail(each, weights[picks] * len(logp)), k]

    *tail, k = over_rows(fit, reduce, pool)
    return tail[0] if tail else _left_out_tail(fit), k


def _stepped(fit: Estimated, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Under "ml": each row's tail probability after one Newton step away from it, and its Cook's distance."""
    # A new response is as uncertain as the family says, whatever errors the coefficients were given.
    fit = Estimated(fit.model, fit.options, replace(fit.theta.maximum(), covariance=theta_bread(fit), df=np.inf))
    thetas, fixed = fit.theta.predictive_draws, fit.model.layout.fixed
    # The step keeps the parameters that shape the tails at their estimates, as a prediction does.
    covariance = np.atleast_2d(np.cov(thetas[:, fixed].T))
    chunks = fit.model.likelihood.chunks(fixed.stop)
    own = _level_variances(fit)
    parts = in_parallel(fit, lambda chunk: _deletion(fit, rows, chunk, covariance, own[chunk]), chunks)
    cook = np.concatenate([part[1] for part in parts])
    if fit.model.groupings:
        return _left_out_tail(fit), cook
    moves = {name: np.concatenate([part[0][name] for part in parts]) for name in parts[0][0]}

    def tail(each: Predictive) -> np.ndarray:
        moved = {name: each.etas[name] + move[each.places] for name, move in moves.items()}
        return two_sided_tail(replace(each, etas=each.etas | moved))

    return over_predictives(fit, rows, thetas, tail, 1)[0], cook


def _level_variances(fit: Estimated) -> np.ndarray:
    """For each row, the variance of its level's effect given the coefficients; 0 without a large factor."""
    model, design = fit.model, fit.model.frame.designs["mu"]
    if model.factor is None:
        return np.zeros(model.nobs)
    curvature = model.likelihood.each_row(fit.theta.point, "curvature")[0]
    information = -model.factor.pull_back(design, model.row_weights * curvature)[model.factor.levels(design)]
    return np.divide(1.0, information, out=np.zeros(model.nobs), where=information > 0)


def _deletion(
    fit: Estimated, rows: Rows, chunk: slice, covariance: np.ndarray, level_variances: np.ndarray
) -> tuple[Etas, np.ndarray]:
    """How far each row's own linear predictors move when it is left out, and its Cook's distance."""
    model, maximum, share = fit.model, fit.theta.maximum(), left_out(fit, chunk)
    fixed, point = model.layout.fixed, maximum.theta
    # Each linear predictor's derivatives in all the fixed coefficients.
    designs = [
        np.pad(each.matrix(rows=chunk), [(0, 0), (each.span.start, fixed.stop - each.span.stop)])
        for each in model.predictors
    ]
    if model.factor is not None and maximum.levels is not None:
        designs[0] += maximum.levels.slopes[model.factor.levels(rows.designs["mu"])[chunk]]
    in_etas = [share * model.likelihood.each_row(point, "score", chunk, slot)[0] for slot in range(len(designs))]
    scores = sum(x * own[:, None] for x, own in zip(designs, in_etas, strict=True))
    whole, curvature = (
        maximum.covariance[fixed, fixed],
        -share * model.likelihood.each_row(point, "curvature", chunk)[0],
    )
    variances = ((designs[0] @ whole) * designs[0]).sum(axis=1) + level_variances
    left = 1 - np.clip(curvature * variances, 0, _MOST_LEVERAGE)
    distances = ((scores @ whole) * scores).sum(axis=1) + in_etas[0] ** 2 * level_variances
    steps = -scores @ covariance
    moves = {each.name: (steps * x).sum(axis=1) for each, x in zip(model.predictors, designs, strict=True)}
    moves["mu"] = (moves["mu"] - in_etas[0] * level_variances) / left
    return moves, distances / left**2 / (fixed.stop + model.layout.n_absorbed)
