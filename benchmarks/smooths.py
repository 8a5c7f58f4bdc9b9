"""s(x) + s(z) by maximum likelihood, beside mgcv's gam and bam. It needs Rscript, with mgcv, on the PATH.

Give numbers of rows to run only those: python benchmarks/smooths.py 500 20000
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import quiet, report, seconds
from scipy import special

import propreg as pr

#: On more rows than this gam takes minutes and is the slower of the two, so only bam runs.
MOST_ROWS_FOR_GAM = 100_000
MGCV = """
suppressMessages(library(mgcv))
arguments <- commandArgs(TRUE); n <- as.integer(arguments[2]); repeats <- as.integer(arguments[3])
d <- as.data.frame(matrix(readBin(arguments[1], "double", 3 * n), n, dimnames = list(NULL, c("x", "z", "y"))))
fits <- list(bam = function(d) bam(y ~ s(x) + s(z), betar(), d, discrete = TRUE),
             gam = function(d) gam(y ~ s(x) + s(z), betar(), d, method = "REML"))
for (name in arguments[-(1:3)]) {
  fits[[name]](head(d, 500))
  cat(median(replicate(repeats, system.time(fits[[name]](d))[["elapsed"]])), "")
}
"""


def simulate(n):
    rng = np.random.default_rng(n)
    x, z = rng.uniform(size=(2, n))
    mu = special.expit(np.sin(2 * np.pi * x) + 4 * (z - 0.5) ** 2 - 0.8)
    return pd.DataFrame({"x": x, "z": z, "y": rng.beta(30 * mu, 30 * (1 - mu))})


def mgcv_seconds(data, repeats):
    names = ["bam", "gam"] if len(data) <= MOST_ROWS_FOR_GAM else ["bam"]
    with tempfile.TemporaryDirectory() as folder:
        data.to_numpy().T.tofile(numbers := Path(folder, "data"))
        (script := Path(folder, "run.R")).write_text(MGCV)
        command = ["Rscript", script, numbers, str(len(data)), str(repeats), *names]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return dict(zip(names, map(float, printed.split()), strict=True))


def compare(n):
    data, repeats = simulate(n), 7 if n <= 1000 else 3 if n <= MOST_ROWS_FOR_GAM else 1
    ours, robust = (
        seconds(lambda _, family=family: pr.propreg("y ~ s(x) + s(z)", data, family, method="ml").smooths, repeats)
        for family in ("beta", "vib")
    )
    theirs = mgcv_seconds(data, repeats)
    detail = ", ".join(f"{name} {value:.3g} s" for name, value in {"beta": ours, "vib": robust, **theirs}.items())
    report(f"s(x) + s(z), {n:,} rows", detail, min(theirs.values()) / ours, at_least=3)


if __name__ == "__main__":
    quiet()
    for rows in map(int, sys.argv[1:] or (500, 20_000, 1_000_000)):
        compare(rows)
