"""Coverage of a mixed fit's 95% intervals, by maximum likelihood: python scripts/mixed_study.py [replicates]

Each data set has 30 groups of 10 beta rows on average, with normal group effects. An outlier is drawn uniformly.
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit

import propreg as pr

GROUPS, ROWS, SD, PRECISION = 30, 300, 0.5, 30
#: x varies within groups, and w only between them.
SLOPES = pd.Series({"x": 0.4, "w": 0.3})


def simulate(seed, outliers):
    rng = np.random.default_rng([seed, round(100 * outliers)])
    g = rng.integers(0, GROUPS, ROWS)
    data = pd.DataFrame({"g": g, "x": rng.normal(size=ROWS), "w": rng.normal(size=GROUPS)[g]})
    eta = -0.6 + data[SLOPES.index] @ SLOPES + rng.normal(0, SD, GROUPS)[g]
    data["y"] = rng.beta(expit(eta) * PRECISION, expit(-eta) * PRECISION)
    wild = rng.choice(ROWS, round(outliers * ROWS), replace=False)
    data.loc[wild, "y"] = rng.random(len(wild))
    return data


def study(family, outliers, replicates):
    """For each slope, its coverage and its mean relative error; and the share of fits that converged."""
    found = []
    for seed in range(replicates):
        fit = pr.propreg("y ~ x + w + (1 | g)", simulate(seed, outliers), family, method="ml")
        low, high = fit.conf_int().loc[SLOPES.index].to_numpy().T
        found.append([*((low < SLOPES) & (high > SLOPES)), *(fit.params[SLOPES.index] / SLOPES - 1), fit.converged])
    return pd.Series(np.mean(found, axis=0), ["x covered", "w covered", "x error", "w error", "converged"])


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 500
    cases = {(family, share): study(family, share, count) for family in ("vib", "beta") for share in (0.0, 0.05)}
    print(pd.DataFrame(cases).T.rename_axis(["family", "outliers"]).round(3))
