"""The fitted rows of a mixed model, each as the other rows predict it.

A level's effect is estimated partly from the row itself. With few rows a level, residuals about it are much too small.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import NamedTuple

import numpy as np

from propreg.assess.loo import left_out
from propreg.inference.estimated import Estimated
from propreg.inference.theta import thinned
from propreg.predict.rows import Effects, Etas, Rows, in_parallel


class _Pull(NamedTuple):
    """The first derivative of each row's log-density in one linear predictor, and minus the second."""

    score: np.ndarray
    information: np.ndarray


@dataclass(frozen=True)
class LeftOutRows(Rows):
    """Rows whose draws of a linear predictor with group effects are moved to where they would lie without the row.

    Let that predictor be N(m, v) given all the data, and N(m', v') without the row. The row adds its information w to
    the precision, so v' = v / (1 - w v); and its score s balances the others' pull, so m' = m - v' s.
    """

    pulls: Mapping[str, _Pull] = field(default_factory=dict)

    def etas(self, thetas: np.ndarray, chunk: slice) -> Etas:
        etas = super().etas(thetas, chunk)
        population = replace(self, effects=Effects.POPULATION).spreads(thetas.mean(axis=0, keepdims=True), chunk)
        for name, pull in self.pulls.items():
            mean, variance = etas[name].mean(axis=0), etas[name].var(axis=0) + np.finfo(float).tiny
            # A row that is alone in its level leaves the whole population's variance, and no row leaves more.
            most = variance + sum(each.sd[0] ** 2 for each in population if each.parameter == name)
            others_share = np.clip(1 - pull.information[chunk] * variance, variance / most, 1)
            without = variance / others_share
            etas[name] = mean - without * pull.score[chunk] + (etas[name] - mean) / np.sqrt(others_share)
        return etas


def left_out_rows(fit: Estimated) -> LeftOutRows:
    """The fitted rows, for use with `fit.theta.predictive_draws`."""
    likelihood, thetas = fit.model.likelihood, thinned(fit.theta.points, fit.nobs, cost=4)

    def averaged(what: str, slot: int) -> np.ndarray:
        def one(chunk: slice) -> np.ndarray:
            return likelihood.each_row(thetas, what, chunk, slot).mean(axis=0) * left_out(fit, chunk)

        return np.nan_to_num(np.concatenate(in_parallel(fit, one, likelihood.chunks(len(thetas)))))

    pulls = {
        predictor.name: _Pull(averaged("score", slot), -averaged("curvature", slot))
        for slot, predictor in enumerate(fit.model.predictors)
        if predictor.groupings
    }
    rows = Rows.of(fit.model)
    return LeftOutRows(**{each.name: getattr(rows, each.name) for each in fields(rows)}, pulls=pulls)
