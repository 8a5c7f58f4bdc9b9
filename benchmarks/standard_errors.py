"""How often the default 95% interval covers the true slope, with sampling weights and with few clusters.

python benchmarks/standard_errors.py [replicates] [family ...]
"""

import sys
from functools import partial

import numpy as np
from common import quiet
from scipy import special

import propreg as pr

SLOPE, PRECISION = 0.5, 20


def responses(rng, eta):
    mu = special.expit(eta)
    return np.clip(rng.beta(mu * PRECISION, (1 - mu) * PRECISION), 1e-9, 1 - 1e-9)


def surveyed(rng, sd):
    """200 rows with lognormal weights, on a scale that changes from one data set to the next."""
    x, weights = rng.normal(size=200), rng.lognormal(0, sd, 200) * 10 ** rng.uniform(-3, 5)
    return {"x": x, "y": responses(rng, -0.3 + SLOPE * x)}, {"weights": weights}


def clustered(rng, count, treated=False, uneven=False):
    """A covariate that is constant within clusters. Each row is marginally beta, so the true slope is known."""
    sizes = np.ceil(rng.lognormal(2.7, 0.8, count)).astype(int) if uneven else np.full(count, 20)
    cluster = np.repeat(np.arange(count), sizes)
    x = (np.arange(count) % 2 if treated else rng.normal(size=count))[cluster]
    return {"x": x, "y": correlated(rng, x, [cluster])}, {"cov_type": "cluster", "groups": cluster}


def crossed(rng, count):
    """A row for each pair of clusters, and a covariate that varies with both."""
    ways = np.indices((count, count)).reshape(2, -1)
    x = sum(rng.normal(size=count)[way] for way in ways) / 2**0.5
    return {"x": x, "y": correlated(rng, x, ways)}, {"cov_type": "cluster", "groups": ways.T}


def correlated(rng, x, ways):
    """Beta responses joined by a normal copula, in which clusters account for 0.4 of the variance."""
    shared = sum(rng.normal(size=way.max() + 1)[way] for way in ways) * (0.4 / len(ways)) ** 0.5
    mu = special.expit(-0.3 + SLOPE * x)
    place = special.ndtr(shared + 0.6**0.5 * rng.normal(size=len(x)))
    return np.clip(special.betaincinv(mu * PRECISION, (1 - mu) * PRECISION, place), 1e-9, 1 - 1e-9)


SCENARIOS = {
    "weights, sd of the log 1": partial(surveyed, sd=1),
    "weights, sd of the log 1.5": partial(surveyed, sd=1.5),
    **{f"{count} clusters": partial(clustered, count=count) for count in (8, 10, 20)},
    "8 uneven clusters": partial(clustered, count=8, uneven=True),
    "8 uneven clusters, half treated": partial(clustered, count=8, treated=True, uneven=True),
    "10 by 10 clusters": partial(crossed, count=10),
}


def coverage(scenario, family, replicates):
    covered = 0
    for seed in range(replicates):
        data, options = scenario(np.random.default_rng([19, seed]))
        low, high = pr.propreg("y ~ x", data, family, method="ml", cores=1, **options).conf_int().loc["x"]
        covered += low < SLOPE < high
    return covered / replicates


if __name__ == "__main__":
    quiet()
    replicates, families = int(sys.argv[1]) if sys.argv[1:] else 1000, sys.argv[2:] or ["beta", "fractional", "vib"]
    for name, scenario in SCENARIOS.items():
        cells = (f"{family} {coverage(scenario, family, replicates):.1%}" for family in families)
        print(f"{name} (target 92%):", "; ".join(cells), flush=True)
