"""Time R, the command line and saved fits: `python benchmarks/interfaces.py`. All figures are by the clock.

The R part needs Rscript on the PATH, with reticulate. It times both languages in one process, in turns, so that the
machine's load falls on both alike; Python is timed by its own clock, on a frame that it holds already.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import propreg as pr

ROOT, ROWS, FORMULA = Path(__file__).parents[1], 10_000, "y ~ x1 + x2 + x3 + g"
R_SCRIPT = """
arguments <- commandArgs(TRUE)
library(propreg)
data <- read.csv(arguments[1], stringsAsFactors = TRUE)
interfaces <- reticulate::import_from_path("interfaces", arguments[2])
for (case in list(c("vib", "nuts"), c("vib", "ml"), c("beta", "ml"))) {
  family <- case[1]
  method <- case[2]
  in_python <- interfaces$timer(arguments[1], family, method)
  in_r <- function() {
    start <- Sys.time()
    propreg(as.formula(interfaces$FORMULA), data, family, method = method, seed = 1)
    as.double(Sys.time() - start, units = "secs")
  }
  times <- replicate(if (method == "ml") 42 else 4, c(in_r(), in_python()))
  cat(case, apply(times[, -1], 1, median), "\\n")
}
"""


def seconds(function, repeat=1):
    times = []
    for _ in range(repeat):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def timer(path, family, method):
    data = pd.read_csv(path, dtype={"g": "category"})
    return lambda: seconds(lambda: pr.propreg(FORMULA, data, family, method=method, seed=1))


def simulated():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(ROWS, 3)), columns=["x1", "x2", "x3"]).assign(g=rng.choice(list("abc"), ROWS))
    mu = 1 / (1 + np.exp(-0.5 * data["x1"] + 0.3 * data["x2"]))
    phi = np.where(rng.random(ROWS) < 0.1, 10, 80)
    return data.assign(y=rng.beta(mu * phi, (1 - mu) * phi))


def output(*command, **variables):
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | variables
    return subprocess.run(command, env=environment, check=True, capture_output=True, text=True)


def command_line(path):
    def command(*arguments):
        return seconds(lambda: output(sys.executable, *arguments), 5)

    imports = output(sys.executable, "-X", "importtime", "-m", "propreg", "--help").stderr
    heavy = {"numba", "pandas"} & {line.split("|")[-1].strip() for line in imports.splitlines()}
    print(f"propreg --help: {command('-m', 'propreg', '--help'):.3f} s; Python alone: {command('-c', 'pass'):.3f} s")
    print(f"  of numba and pandas it loads: {', '.join(heavy) or 'neither'} (target: neither)")
    whole = command("-m", "propreg", "fit", FORMULA, path, "--method", "ml")
    print(f"propreg fit --method ml on {ROWS:,} rows of CSV, from start to exit: {whole:.2f} s")


def saved_fits(data, path):
    fit = pr.propreg(FORMULA, data, seed=1)
    saving, loading = seconds(lambda: fit.save(path), 9), seconds(lambda: pr.load(path), 9)
    print(
        f"A Bayesian fit: save {saving * 1e3:.1f} ms, load {loading * 1e3:.1f} ms, {path.stat().st_size / 1e6:.1f} MB"
    )


def from_r(path, folder):
    if shutil.which("Rscript") is None:
        print("R against Python: not measured, since Rscript is not on the PATH")
        return
    (script := folder / "timing.R").write_text(R_SCRIPT)
    output("R", "CMD", "INSTALL", "-l", folder, ROOT / "r" / "propreg")
    variables = {"RETICULATE_PYTHON": sys.executable, "R_LIBS": f"{folder}{os.pathsep}{os.environ.get('R_LIBS', '')}"}
    for line in output("Rscript", script, path, ROOT / "benchmarks", **variables).stdout.splitlines():
        family, method, in_r, in_python = *line.split()[:2], *map(float, line.split()[2:])
        print(
            f"A warm {family} fit of {ROWS:,} rows by {method}: R {in_r:.4f} s, Python {in_python:.4f} s, "
            f"ratio {in_r / in_python:.2f} (target: at most 1.2)"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder, data = Path(name), simulated()
        data.to_csv(folder / "data.csv", index=False)
        saved_fits(data, folder / "fit.propreg")
        command_line(folder / "data.csv")
        from_r(folder / "data.csv", folder)
