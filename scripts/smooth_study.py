"""Simulations behind docs/smooths.md. All but `nuts` compare with mgcv, and so need Rscript on the PATH.

python scripts/smooth_study.py ml [replicates]      coverage, edf and error, on clean data and with 5% outliers
python scripts/smooth_study.py nuts [replicates]    the same under NUTS, and how often it converges
python scripts/smooth_study.py real                 distances from mgcv's fits, on data in R and betareg
"""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import propreg as pr

ROWS, PHI, OUTLIERS = 300, 40.0, 0.05
GRID = pd.DataFrame({"x": np.linspace(0.02, 0.98, 49)})
CURVES = {
    "sine": lambda x: np.sin(2 * np.pi * x) - 0.5,
    "peak": lambda x: 2.5 * np.exp(-(((x - 0.4) / 0.15) ** 2)) - 2,
    "line": lambda x: 1.5 * x - 1.25,
}
MGCV_ON_EACH = """
d <- read.csv("data.csv"); grid <- read.csv("grid.csv")
one <- function(rows) {
  fit <- gam(y ~ s(x), betar(), rows, method = "REML")
  c(edf = sum(fit$edf) - 1, predict(fit, grid))
}
write.csv(t(sapply(split(d, d$set), one)), "out.csv", row.names = FALSE)
"""
#: An R expression for a frame with the response y, and a right side.
REAL = {
    "ais": ('transform(read.csv("{ais}"), y = Bfat / 100)', "sex + s(LBM) + s(Wt)"),
    "ais, surface": ('transform(read.csv("{ais}"), y = Bfat / 100)', "te(Ht, Wt)"),
    "ais, by sex": ('transform(read.csv("{ais}"), y = Bfat / 100)', "sex + s(BMI, by = sex)"),
    "Boston": ("transform(MASS::Boston, y = lstat / 100)", "s(rm) + s(age) + s(crim)"),
    "swiss": ("transform(swiss, y = Fertility / 100)", "s(Agriculture) + s(Catholic)"),
    "FoodExpenditure": ("transform(get(data(FoodExpenditure)), y = food / income)", "s(income) + persons"),
    "GasolineYield": ("transform(get(data(GasolineYield)), y = yield)", "s(temp) + s(temp10, k = 5)"),
    "Seatbelts": (
        "transform(data.frame(Seatbelts), y = front / (front + rear), month = rep(1:12, 16), time = 1:192)",
        "s(month, bs = 'cc') + s(time, bs = 'cr') + law",
    ),
}
MGCV_ON_REAL = """
library(betareg); d <- {frame}; d[] <- lapply(d, function(column) if (is.character(column)) factor(column) else column)
fit <- gam(y ~ {terms}, betar(), d, method = "REML"); link <- predict(fit, se.fit = TRUE)
write.csv(cbind(d, eta = link$fit, se = link$se.fit, edf = sum(summary(fit)$edf)), "out.csv", row.names = FALSE)
"""


def in_r(code, **frames):
    with tempfile.TemporaryDirectory() as folder:
        for name, frame in frames.items():
            frame.to_csv(Path(folder, f"{name}.csv"), index=False)
        Path(folder, "run.R").write_text("suppressMessages(library(mgcv))\n" + code)
        subprocess.run(["Rscript", "run.R"], cwd=folder, check=True)
        return pd.read_csv(Path(folder, "out.csv"))


def simulate(curve, seed, outliers):
    """A beta response. The outliers replace rows of the same clean data by values within 0.02 of 0 or of 1."""
    rng = np.random.default_rng([seed, list(CURVES).index(curve)])
    x = rng.uniform(size=ROWS)
    mu = special.expit(CURVES[curve](x))
    y = rng.beta(mu * PHI, (1 - mu) * PHI)
    count = round(OUTLIERS * ROWS) * outliers
    gaps = rng.uniform(0.001, 0.02, count)
    y[:count] = np.where(rng.random(count) < 0.75, 1 - gaps, gaps)
    return pd.DataFrame({"x": x, "y": y, "set": seed})


def measure(data, truth, **arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = pr.propreg("y ~ s(x)", data, cores=1, **arguments)
    band = fit.predict(GRID, type="link", interval="mean")
    return {
        "coverage": ((band.lower <= truth) & (truth <= band.upper)).mean(),
        "squared error": ((band.estimate - truth) ** 2).mean(),
        "edf": fit.smooths.edf.iloc[0],
        "converged": fit.converged,
        "k warned": any("too small" in str(each.message) for each in caught),
    }


def study(method, replicates):
    lines = {}
    for curve, function in CURVES.items():
        truth = function(GRID.x)
        for outliers in (False, True):
            sets = [simulate(curve, seed, outliers) for seed in range(replicates)]
            label = "5% outliers" if outliers else "clean"
            for family in ("vib",) if outliers or method == "nuts" else ("beta", "vib"):
                seeds = [{"seed": seed} if method == "nuts" else {} for seed in range(replicates)]
                runs = pd.DataFrame(
                    measure(data, truth, family=family, method=method, **seed)
                    for data, seed in zip(sets, seeds, strict=True)
                )
                lines[curve, label, family] = {**runs.mean(), "median edf": runs.edf.median()}
            if method == "ml":
                theirs = in_r(MGCV_ON_EACH, data=pd.concat(sets), grid=GRID)
                edf = theirs.pop("edf")
                squares = np.mean((theirs.to_numpy() - truth.to_numpy()) ** 2)
                lines[curve, label, "mgcv"] = {"squared error": squares, "edf": edf.mean(), "median edf": edf.median()}
    table = pd.DataFrame(lines).T
    return table.assign(error=np.sqrt(table.pop("squared error")))


def real():
    lines = {}
    with tempfile.TemporaryDirectory() as folder:
        pr.load_dataset("ais").to_csv(ais := Path(folder, "ais.csv"), index=False)
        for name, (frame, terms) in REAL.items():
            data = in_r(MGCV_ON_REAL.format(frame=frame.format(ais=ais.as_posix()), terms=terms))
            lines[name] = {"rows": len(data), "mgcv edf": data.edf[0]}
            for method, seed in (("ml", {}), ("nuts", {"seed": 1})):
                fit = pr.propreg(f"y ~ {terms}", data, "beta", method=method, **seed)
                distance = np.sqrt(np.mean((fit.predict(type="link") - data.eta) ** 2) / np.mean(data.se**2))
                lines[name] |= {f"{method} distance": distance, f"{method} edf": fit.smooths.edf.sum()}
    return pd.DataFrame(lines).T


if __name__ == "__main__":
    which, count = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 200
    print((real() if which == "real" else study(which, count)).round(3).to_string())
