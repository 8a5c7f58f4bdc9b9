"""The mixtures by NUTS on data with no outliers, each beside its plain family on the same rows.

A cost is the plain family's effective draws a second over the mixture's, for the whole default call. Every data set has
its own coefficients and precision. Name families as arguments to run only those.
"""

import sys
import time

import numpy as np
import pandas as pd
from common import quiet, report
from scipy import special

import propreg as pr

PLAIN = {"vib": "beta", "br": "beta", "ordvib": "ordbeta", "vibb": "betabinomial", "fb": "beta", "fbb": "betabinomial"}
MOST_COST = {"vib": 5, "br": 5, "ordvib": 5, "vibb": 5, "fb": 25, "fbb": 25}
DATA_SETS = {100: 30, 1000: 10, 10_000: 3}


def clean(plain, n, seed):
    """One to four normal covariates, a typical mean from 0.2 to 0.8, and phi from 8 to 100."""
    rng = np.random.default_rng([2027, n, seed])
    data = pd.DataFrame(rng.normal(size=(n, rng.integers(1, 5)))).add_prefix("x")
    right, eta = " + ".join(data), rng.uniform(-1.4, 1.4) + data.to_numpy() @ rng.normal(0, 0.4, data.shape[1])
    mu, phi = special.expit(eta), np.exp(rng.uniform(np.log(8), np.log(100)))
    y = rng.beta(mu * phi, (1 - mu) * phi).clip(1e-12, 1 - 1e-12)
    if plain == "betabinomial":
        trials = rng.integers(10, 60, n)
        return f"cbind(y, n - y) ~ {right}", data.assign(y=rng.binomial(trials, y), n=trials)
    if plain == "ordbeta":
        latent = eta + rng.logistic(size=n)
        y = np.select([latent < -2.5, latent > 2.5], [0, 1], y)
    return f"y ~ {right}", data.assign(y=y)


def measured(formula, data, family, seed):
    """Seconds, effective draws a second, and whether it converged."""
    started = time.perf_counter()
    fit = pr.propreg(formula, data, family, seed=seed, progress=False)
    seconds = time.perf_counter() - started
    return seconds, fit.estimate.ess.min() / seconds, fit.converged


if __name__ == "__main__":
    quiet()
    converged = []
    for family in sys.argv[1:] or PLAIN:
        plain = PLAIN[family]
        for each in (family, plain):
            measured(*clean(plain, 100, 0), each, 0)
        for n, count in DATA_SETS.items():
            runs = [[measured(*clean(plain, n, i), each, i) for each in (family, plain)] for i in range(count)]
            (seconds, rates, good), (_, plain_rates, _) = np.transpose(runs, (1, 2, 0))
            costs, most = plain_rates / rates, MOST_COST[family]
            detail = f"{np.median(seconds):.3f} s; worst cost {costs.max():.1f}, {sum(costs > most)} of {count} over"
            report(f"{family}, {n:,} rows", f"{detail}; {good.sum():.0f} converged", np.median(costs), at_most=most)
            converged += list(good)
    report("Converged", f"{sum(converged):.0f} of {len(converged)}", np.mean(converged), at_least=0.98)
