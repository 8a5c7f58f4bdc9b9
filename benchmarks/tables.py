"""Adjusted means and contrasts beside emmeans and beside the fit, and the memory for scoring a million new rows.

Run: python benchmarks/tables.py. The first part needs R with glmmTMB and emmeans.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import in_new_process, quiet, report, seconds, simulate
from scipy import special

import propreg as pr

FORMULAS = {"fixed": "y ~ arm * visit + age + sex", "grouped": "y ~ arm * visit + age + sex + (1 | id)"}
# Each call with the one that gives the same table in R.
CALLS = {
    "means": (lambda fit: fit.means("arm", by="visit"), "summary(means(), infer = TRUE)"),
    "contrasts": (
        lambda fit: fit.contrasts("arm", by="visit", adjust="tukey"),
        "summary(contrast(means(), 'revpairwise'), infer = TRUE)",
    ),
}
EMMEANS = """
suppressMessages({library(glmmTMB); library(emmeans)})
given <- commandArgs(TRUE)
d <- read.csv(given[1])
fit <- glmmTMB(as.formula(given[2]), d, beta_family())
means <- function() emmeans(fit, ~ arm | visit, regrid = "response")
for (call in given[-(1:2)]) cat(median(replicate(11, system.time(eval(str2lang(call)), FALSE)[["elapsed"]])), "\n")
"""
SCORING = """
law = fit.predictive(new)
law.logpdf(new.y), law.cdf(new.y), fit.residuals(newdata=new), fit.predict(new)
"""


def trial(people=150):
    """Three arms at four visits, with a fifth of the rows missing."""
    rng = np.random.default_rng(0)
    subjects = {"arm": rng.choice(list("abc"), people), "sex": rng.choice(list("fm"), people)}
    subjects |= {"id": range(people), "age": rng.normal(50, 10, people), "own": rng.normal(0, 0.5, people)}
    data = pd.DataFrame(subjects).merge(pd.DataFrame({"visit": ["v1", "v2", "v3", "v4"], "time": range(4)}), "cross")
    mu = special.expit(-0.5 + data.own + 0.02 * (data.age - 50) + 0.2 * data.time * (data.arm != "a"))
    return data.assign(y=rng.beta(30 * mu, 30 * (1 - mu))).sample(frac=0.8, random_state=0)


def beside_emmeans(data, folder):
    data.to_csv(path := Path(folder, "trial.csv"))
    (script := Path(folder, "emmeans.R")).write_text(EMMEANS)
    for name, formula in FORMULAS.items():
        command = ["Rscript", script, path, formula, *(in_r for _, in_r in CALLS.values())]
        theirs = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
        fit = pr.propreg(formula, data, "beta", method="ml")
        for (label, (call, _)), peer in zip(CALLS.items(), map(float, theirs), strict=True):
            ours = seconds(lambda _, call=call, fit=fit: call(fit), repeats=11)
            detail = f"emmeans' {1000 * peer:.0f} ms over our {1000 * ours:.1f} ms"
            report(f"{label} by ML, {name}", detail, peer / ours, at_least=10)


def beside_the_fit(data):
    for name, formula in FORMULAS.items():
        fit = pr.propreg(formula, data, seed=1)
        fit_time = seconds(lambda seed, formula=formula: pr.propreg(formula, data, seed=seed), repeats=1)
        for label, (call, _) in CALLS.items():
            ours = seconds(lambda _, call=call, fit=fit: call(fit))
            detail = f"{1000 * ours:.0f} ms over the vib fit's {fit_time:.2f} s"
            report(f"{label} by NUTS, {name}", detail, ours / fit_time, at_most=1)


def memory(folder):
    formula, data = simulate("vib", 5000)
    simulate("vib", 1_000_000)[1].to_parquet(rows := Path(folder, "new.parquet"))
    for method in ("ml", "nuts"):
        pr.propreg(formula, data, method=method, seed=1).save(path := Path(folder, "fit.propreg"))
        start = f"import pandas as pd, propreg as pr\nfit, new = pr.load({str(path)!r}), pd.read_parquet({str(rows)!r})"
        taken, peak, _ = in_new_process(start + SCORING)
        detail = f"logpdf, cdf, residuals and predict, in {taken:.0f} s"
        report(f"Peak MB, 1,000,000 rows, {method}", detail, peak, at_most=1000)


if __name__ == "__main__":
    quiet()
    with tempfile.TemporaryDirectory() as scratch:
        beside_emmeans(trial(), scratch)
        beside_the_fit(trial())
        memory(scratch)
