"""Responses drawn from the priors alone."""

import numpy as np
import pandas as pd

from propreg.checks import checked_seed
from propreg.errors import PropregError
from propreg.inference.estimated import Estimated
from propreg.inference.theta import NotForMethod
from propreg.model.prior import JointPrior
from propreg.model.prior_draws import prior_thetas
from propreg.predict.rows import Rows
from propreg.predict.simulation import as_table, checked_count, replicates

# Of draws times unknowns, in one batch; and the fewest draws from which a batch picks those that are possible.
_BATCH_CELLS, _LEAST_BATCH = 2**22, 256


def prior_predictive(fit: Estimated, n: int, seed: int | None) -> pd.DataFrame:
    """See `Fit.prior_predictive`."""
    if not fit.bayesian:
        raise NotForMethod(
            "prior_predictive() needs priors, and a fit by maximum likelihood has none. Refit with method='nuts', or "
            "use simulate() for responses from the estimates."
        )
    model, rows, rng = fit.model, Rows.of(fit.model), np.random.default_rng(checked_seed(seed))
    table, prior, done = np.empty((model.nobs, checked_count(n, rows))), JointPrior(model), 0
    while (left := table.shape[1] - done) > 0:
        thetas = prior_thetas(model, prior, max(_LEAST_BATCH, min(left, _BATCH_CELLS // model.size)), rng)
        if not (count := len(thetas := thetas[_possible(rows, thetas)][:left])):
            raise PropregError("The priors leave almost no room between the cutpoints. Put the lower one further down.")
        with np.errstate(all="ignore"):
            table[:, done : done + count] = replicates(rows, thetas, count, rng)
        done += count
    return as_table(rows, table)


def _possible(rows: Rows, thetas: np.ndarray) -> np.ndarray:
    """Which thetas give every row a distribution. Cutpoints that cross do not."""
    possible = np.ones(len(thetas), bool)
    for chunk in rows.chunks(len(thetas)) if len(rows.model.family.masses) > 1 else ():
        law = rows.model.family.law(rows.values(rows.etas(thetas, chunk), chunk))
        possible &= np.all(sum(getattr(law, end) for end in rows.model.family.masses) <= 1, axis=1)
    return possible
