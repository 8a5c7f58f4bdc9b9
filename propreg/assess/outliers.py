"""Which rows are unusual, and which move the fit."""

from dataclasses import replace

import numpy as np
import pandas as pd

from propreg.assess.criteria import over_rows
from propreg.assess.loo import check_draws, importance, left_out, relative_efficiency
from propreg.assess.residuals import residuals
from propreg.inference.estimated import Estimated
from propreg.inference.run import estimate
from propreg.inference.theta import evenly_spaced, thinned
from propreg.predict.predictive import Predictive, draws_a_row, interior, over_predictives
from propreg.predict.rows import Etas, Rows, in_parallel

#: A row is flagged below either tail probability; below the second, in a mixture, only above this `probability`.
TAIL, CORE_TAIL, PROBABILITY = 1e-3, 1e-5, 0.9
# Among few rows a narrow core can thread half of them by chance, which does not make the others outliers.
_FEW_ROWS, _MOST_ABSORBED = 50, 0.2


def outliers(fit: Estimated) -> pd.DataFrame:
    """See `Fit.outliers`."""
    table = unusual(fit, every_k=True)
    table.insert(3, "residual", residuals(fit, "quantile", 0).to_numpy())
    return table


def unusual(fit: Estimated, every_k: bool = False) -> pd.DataFrame:
    """The table of `outliers`, less the parts that are dear and that the flag does not need."""
    family, rows = fit.model.family, Rows.of(fit.model)
    tail, influence = _reweighted(fit, rows, every_k) if fit.bayesian else _stepped(fit, rows)
    probability = _probability(fit) if family.mixture else np.full(len(rows), np.nan)
    core = _core_tail(fit, rows) if family.robust else np.full(len(rows), np.nan)
    # A robust family widens its tails to fit its outliers, so that under the whole model they are no surprise.
    absorbed = (core < CORE_TAIL) & ~(probability <= PROBABILITY)
    if fit.nobs < _FEW_ROWS and absorbed.mean() > _MOST_ABSORBED:
        absorbed[:] = False
    columns = {"probability": probability, "tail_probability": tail, "core_tail": core}
    columns |= {"pareto_k" if fit.bayesian else "cooks_distance": influence, "flag": (tail < TAIL) | absorbed}
    return pd.DataFrame(columns, rows.index)


def _probability(fit: Estimated) -> np.ndarray:
    likelihood, thetas = fit.model.likelihood, thinned(fit.theta.points, fit.nobs)

    def mean(chunk: slice) -> np.ndarray:
        return likelihood.each_row(thetas, "outlier", chunk).mean(axis=0)

    return np.concatenate(in_parallel(fit, mean, likelihood.chunks(len(thetas), 2**19)))


def _two_sided(each: Predictive, weights: np.ndarray | float = 1.0) -> np.ndarray:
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


def _core_tail(fit: Estimated, rows: Rows) -> np.ndarray:
    """The tail probability at the estimates, under the family with its allowance for outliers taken away."""
    plain = {
        each.name: np.full((1, 1), each.link(each.parameter.reduced))
        for each in fit.model.predictors
        if each.parameter.reduced is not None
    }
    centre = fit.theta.point[None]
    return over_predictives(fit, rows, centre, lambda each: _two_sided(replace(each, etas=each.etas | plain)), 1)[0]


def _reweighted(fit: Estimated, rows: Rows, every_k: bool) -> np.ndarray:
    """Each row's tail probability under the posterior without it, and its Pareto k."""
    check_draws(fit, "outliers()")
    pool = thinned(fit.theta.draws, fit.nobs)
    picks = evenly_spaced(np.arange(len(pool)), draws_a_row(rows))
    thetas = pool[picks]
    efficiency = relative_efficiency(fit)

    def reduce(logp: np.ndarray, chunk: slice) -> list[np.ndarray]:
        weights, k, _ = importance(logp, left_out(fit, chunk), every_k, efficiency)
        # Far out, a tail over a density hardly varies between draws. So a few draws are enough, provided that
        # their weights keep the scale that they have among all the draws.
        each = Predictive(rows, np.arange(chunk.start, chunk.stop), rows.etas(thetas, chunk))
        return [_two_sided(each, weights[picks] * len(logp)), k]

    return over_rows(fit, reduce, pool)


def _stepped(fit: Estimated, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Under "ml": each row's tail probability after one Newton step away from it, and its Cook's distance."""
    if fit.theta.maximum().cov_type != "nonrobust":
        options = replace(fit.options, cov_type=None)
        fit = Estimated(fit.model, options, estimate(fit.model, options))
    thetas, chunks = fit.theta.predictive_draws, fit.model.likelihood.chunks(fit.model.size)
    # The step keeps the parameters that shape the tails at their estimates, as a prediction does.
    covariance = np.atleast_2d(np.cov(thetas.T))
    parts = in_parallel(fit, lambda chunk: _deletion(fit, rows, chunk, covariance), chunks)
    moves = {name: np.concatenate([part[0][name] for part in parts]) for name in parts[0][0]}

    def tail(each: Predictive) -> np.ndarray:
        moved = {name: each.etas[name] + move[each.places] for name, move in moves.items()}
        return _two_sided(replace(each, etas=each.etas | moved))

    cook = np.concatenate([part[1] for part in parts])
    return over_predictives(fit, rows, thetas, tail, 1)[0], cook


def _deletion(fit: Estimated, rows: Rows, chunk: slice, covariance: np.ndarray) -> tuple[Etas, np.ndarray]:
    """How far each row's own linear predictors move when it is left out, and its Cook's distance."""
    likelihood, predictors, share = fit.model.likelihood, fit.model.predictors, left_out(fit, chunk)
    designs = [rows.basis_rows(each, chunk) for each in predictors]
    scores = np.hstack(
        [x * (share * likelihood.each_row(fit.theta.point, "score", chunk, slot)).T for slot, x in enumerate(designs)]
    )
    whole, mean = fit.theta.maximum().covariance, predictors[0].span
    curvature = -share * likelihood.each_row(fit.theta.point, "curvature", chunk)[0]
    leverage = np.clip(curvature * ((designs[0] @ whole[mean, mean]) * designs[0]).sum(axis=1), 0, 0.9)
    cook = ((scores @ whole) * scores).sum(axis=1) / (1 - leverage) ** 2 / fit.model.size
    steps = -scores @ covariance
    moves = {each.name: (steps[:, each.span] * x).sum(axis=1) for each, x in zip(predictors, designs, strict=True)}
    return moves | {"mu": moves["mu"] / (1 - leverage)}, cook
