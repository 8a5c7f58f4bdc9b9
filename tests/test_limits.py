"""Sizes past docs/limits.md are refused before the memory is taken; those of formulas are in test_formula_safety."""

import subprocess
import sys

import pytest

PROGRAM = """
import dataclasses, re, resource, warnings
import numpy as np, pandas as pd
import propreg as pr

warnings.simplefilter("ignore", pr.ConvergenceWarning)
rng = np.random.default_rng(0)
data = pd.DataFrame({"y": rng.beta(5, 5, 600), "x": rng.random(600), "g": np.arange(600) // 2})
short = {"draws": 20, "tune": 20, "chains": 1, "cores": 1, "seed": 1}
fit = pr.propreg("y ~ x + (1 | g)", data, "beta", **short)
plain = pr.propreg("y ~ x", data, "beta", **short)
long = dataclasses.replace(plain.estimate, thetas=np.tile(plain.estimate.thetas, (1, 25_000, 1)))
fit.simulate(2), fit.to_arviz()
wide = {"y": np.full(300_000, 0.5), "g": np.arange(300_000) % 5000}
formulas = {i: "y ~ x" for i in range(40_000)}

with open("/proc/self/statm") as file:
    taken = int(file.read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (taken + 400 * 2**20, resource.getrlimit(resource.RLIMIT_AS)[1]))

calls = {
    "cells": lambda: pr.propreg("y ~ 1 | factor(g)", wide, "beta"),
    "draws": lambda: pr.propreg("y ~ x", data, "beta", draws=10**7 + 1),
    "tune": lambda: pr.propreg("y ~ x", data, "beta", tune=10**7 + 1),
    "chains": lambda: pr.propreg("y ~ x", data, "beta", chains=257),
    "numbers kept": lambda: pr.propreg("y ~ x + (1 | g)", data, "beta", draws=10**6),
    "simulate": lambda: fit.simulate(2 * 10**6),
    "to_arviz": type(plain)(plain.model, plain.options, long).to_arviz,
    "effects": lambda: fit.marginal_effects(by="g", at={"x": np.linspace(0, 1, 1000)}),
    "fit_many": lambda: pr.fit_many(formulas, data, by="g", n_jobs=1),
    "study": lambda: pr.robustness.study(replicates=1, draws=10**7, chains=256, n_jobs=1),
}
for name, call in calls.items():
    try:
        call()
    except pr.PropregError as error:
        assert re.search(r"limit|1,666,666|0,000,000|256|GB", str(error)), error
    else:
        raise AssertionError(f"{name} was not refused")

# Within the limit, many replicates of one row must not take a copy of every group effect for each.
replicates = fit.simulate(400_000, data[:1], seed=1).to_numpy()
assert abs(replicates.mean() - fit.predict(data[:1]).item()) < 0.002
"""


@pytest.mark.skipif(sys.platform != "linux", reason="The cap on memory is Linux's.")
def test_refusals_come_before_the_memory_is_taken():
    result = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
