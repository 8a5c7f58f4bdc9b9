"""The error of a slope under eight kinds of trouble: python benchmarks/contamination.py [replicates]

The default family is set beside the plain beta, the fractional logit, and the minimum density power divergence
estimator on the logit scale (Maluf, Ferrari and Queiroz, 2025), which the R package robustbetareg calls LMDPDE.
"""

import sys

import numpy as np
import pandas as pd
from common import quiet
from scipy import optimize, special

import propreg as pr

ROWS, SLOPE = 200, 0.5
TUNINGS = (0.2, 0.5)


def responses(rng, x, phi=50.0):
    mu = special.expit(-1 + SLOPE * x)
    return rng.beta(mu * phi, (1 - mu) * phi).clip(1e-12, 1 - 1e-12)


def leave_clean(x, y, rng):
    """Clean"""


def nudge_zeros(x, y, rng):
    """10% of responses are 0.000001"""
    y[:20] = 1e-6


def reverse_scale(x, y, rng):
    """10% of responses are 1 - y"""
    y[:20] = 1 - y[:20]


def drop_the_top(x, y, rng):
    """The 5% of rows with the highest x are 3 logits too low"""
    top = x.argsort()[-10:]
    y[top] = special.expit(special.logit(y[top]) - 3)


def slip_a_point(x, y, rng):
    """One x is 100 times too large"""
    x[0] *= 100


def code_missing(x, y, rng):
    """2% of x hold the code 999"""
    x[:4] = 999


def add_far_cluster(x, y, rng):
    """12% of rows cluster far out in x and far below the curve"""
    x[:24], y[:24] = rng.normal(4, 0.2, 24), rng.beta(20, 180, 24)


def widen_many(x, y, rng):
    """40% of rows are ten times as spread out as the rest"""
    y[:] = responses(rng, x, np.where(rng.random(ROWS) < 0.4, 20, 2000))


TROUBLES = [
    leave_clean,
    nudge_zeros,
    reverse_scale,
    drop_the_top,
    slip_a_point,
    code_missing,
    add_far_cluster,
    widen_many,
]


def power_divergence_slope(x, y, alpha, start):
    """Minimise the mean of the integral of h^(1 + alpha), less (1 + 1 / alpha) h^alpha at the row.

    h is the density of logit(y), y^a (1 - y)^b / B(a, b), so the integral is B(a', b') / B(a, b)^(1 + alpha) with both
    shapes multiplied by 1 + alpha.
    """

    def divergence(theta):
        eta, phi = (theta[0] + theta[1] * x).clip(-30, 30), np.exp(min(theta[2], 30))
        a, b = special.expit(eta) * phi, special.expit(-eta) * phi
        log_beta = special.betaln(a, b)
        integral = np.exp(special.betaln((1 + alpha) * a, (1 + alpha) * b) - (1 + alpha) * log_beta)
        return np.mean(integral - (1 + 1 / alpha) * np.exp(alpha * (a * np.log(y) + b * np.log1p(-y) - log_beta)))

    return optimize.minimize(divergence, start, method="BFGS").x[1]


def slopes(trouble, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=ROWS)
    y = responses(rng, x)
    trouble(x, y, rng)
    fits = {name: pr.propreg("y ~ x", {"x": x, "y": y}, name, method="ml") for name in ("vib", "beta", "fractional")}
    start = np.r_[fits["beta"].params[:2], np.log(fits["beta"].params["phi"])]
    robust = {f"LMDPDE {alpha}": power_divergence_slope(x, y, alpha, start) for alpha in TUNINGS}
    return {name: fit.params["x"] for name, fit in fits.items()} | robust


if __name__ == "__main__":
    quiet()
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 100)
    errors = {each.__doc__: pd.DataFrame(slopes(each, seed) for seed in seeds) / SLOPE - 1 for each in TROUBLES}
    table = pd.DataFrame({name: (each**2).mean() ** 0.5 for name, each in errors.items()}).T
    print("Root mean square error of the slope, as a share of the true one")
    print(table.map("{:.0%}".format).to_string())
