"""Seeded data for the tests, drawn with numpy alone."""

import numpy as np
import pandas as pd
from scipy import special


def beta_draws(rng, eta, phi):
    mu = special.expit(eta)
    return np.clip(rng.beta(mu * phi, (1 - mu) * phi), 1e-300, 1 - 1e-16)


def line(n=100, phi=30.0, seed=0, inflated=0.0, intercept=-0.5, slope=0.5):
    """A beta response on x, whose precision is a tenth of phi in the inflated share of the rows."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(size=n), "f": rng.choice(list("abc"), n)})
    precision = np.where(rng.random(n) < inflated, phi / 10, phi)
    return data.assign(y=beta_draws(rng, intercept + slope * data.x, precision))


def grouped(groups, size, sd, seed=0, phi=30.0):
    rng = np.random.default_rng(seed)
    g, x = np.repeat(np.arange(groups), size), rng.normal(size=groups * size)
    return pd.DataFrame({"x": x, "g": g, "y": beta_draws(rng, -0.3 + 0.5 * x + rng.normal(0, sd, groups)[g], phi)})
