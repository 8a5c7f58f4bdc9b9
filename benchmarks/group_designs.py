"""Four designs on which to time group effects, and glmmTMB's time on each."""

import subprocess
import tempfile
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit


class Design(NamedTuple):
    rows: int
    g_levels: int
    h_levels: int
    formula: str


DESIGNS = {
    "small": Design(300, 30, 1, "y ~ x + z + (1 | g)"),
    "slopes": Design(10_000, 500, 1, "y ~ x + z + (1 + x | g)"),
    "crossed": Design(20_000, 1_000, 100, "y ~ x + z + (1 | g) + (1 | h)"),
    "large": Design(100_000, 5_000, 1, "y ~ x + z + (1 | g)"),
}
GLMMTMB = """
suppressWarnings(suppressMessages(library(glmmTMB)))
given <- commandArgs(TRUE)
rows <- read.csv(given[1])
fit <- function(formula, rows) vcov(glmmTMB(as.formula(formula), rows, family = beta_family()))
invisible(fit("y ~ x", head(rows, 100)))
cat(system.time(fit(given[2], rows))[["elapsed"]])
"""


def simulate(name, seed=0):
    """A beta response with a precision of 30. The effects' sds are 0.5 for g, 0.2 for its slopes and 0.3 for h."""
    design = DESIGNS[name]
    n, rng = design.rows, np.random.default_rng([seed, design.rows])
    x, z = rng.normal(size=n), rng.integers(0, 2, n)
    g, h = rng.integers(0, design.g_levels, n), rng.integers(0, design.h_levels, n)
    eta = -0.6 + 0.4 * x + 0.3 * z + rng.normal(0, 0.5, design.g_levels)[g]
    slopes, crossed = rng.normal(0, 0.2, design.g_levels)[g], rng.normal(0, 0.3, design.h_levels)[h]
    eta += ("x |" in design.formula) * slopes * x + (design.h_levels > 1) * crossed
    return pd.DataFrame({"y": rng.beta(30 * expit(eta), 30 * expit(-eta)), "x": x, "z": z, "g": g, "h": h})


def glmmtmb_seconds(name):
    """For its beta fit with standard errors, in an R that has fitted one small model."""
    with tempfile.TemporaryDirectory() as folder:
        simulate(name).to_csv(path := f"{folder}/rows.csv", index=False)
        command = ["Rscript", "-e", GLMMTMB.strip().replace("\n", "; "), path, DESIGNS[name].formula]
        return float(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
