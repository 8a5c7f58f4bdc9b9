"""What the benchmarks share: seeded data, a timer, and one way to print a figure beside its target."""

import logging
import os
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import propreg as pr
from propreg.families import FAMILIES

ROOT = Path(__file__).parents[1]
TRUTH = {
    "beta": {"phi": 30},
    "vib": {"phi": 80, "p": 0.1, "k": 0.1},
    "fb": {"phi": 80, "p": 0.85, "w": 0.4},
    "br": {"phi": 80, "alpha": 0.15},
    "ordbeta": {"phi": 15, "cut0": -2.5, "cut1": 2},
    "binomial": {},
    "betabinomial": {"phi": 10},
    "fbb": {"phi": 60, "p": 0.8, "w": 0.6},
    "normal": {"sigma": 0.5},
    "stable": {"sigma": 0.5, "alpha": 1.5, "beta": 0.2},
}


def quiet():
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")


def simulate(family, n, covariates=4, trials=30, groups=0, seed=None):
    """A formula and a frame of standard normal covariates, with a response from the family."""
    rng = np.random.default_rng(n if seed is None else seed)
    data = pd.DataFrame({f"x{j}": rng.normal(size=n) for j in range(covariates)}, copy=False)
    right, eta = " + ".join(data.columns), np.full(n, -0.3)
    for name, slope in zip(data.columns, np.linspace(0.8, -0.6, covariates) / covariates**0.5, strict=True):
        eta += slope * data[name].to_numpy()
    if groups:
        data["g"], right = np.arange(n) % groups, right + " + (1 | g)"
        eta += rng.normal(0, 0.5, groups)[data.g]
    chosen = FAMILIES[family]
    mu = eta if chosen.support.links == ("identity",) else special.expit(eta)
    data["y"] = chosen.law(TRUTH[family] | {"mu": mu, "eta": eta, "trials": trials}).rvs(rng, (n,))
    if chosen.support.counts:
        return f"cbind(y, n - y) ~ {right}", data.assign(n=trials, y=data.y.astype(int))
    return f"y ~ {right}", data


def rowers():
    return "y ~ LBM", pr.load_dataset("ais").query("sport == 'Row'").assign(y=lambda rows: rows.Bfat / 100)[
        ["LBM", "y"]
    ]


def timed(function, repeats=3):
    """Pairs of seconds and result for function(seed), after one call that is thrown away."""
    function(0)
    runs = []
    for seed in range(1, repeats + 1):
        started = time.perf_counter()
        result = function(seed)
        runs.append((time.perf_counter() - started, result))
    return runs


def seconds(function, repeats=3):
    return float(np.median([time_taken for time_taken, _ in timed(function, repeats)]))


def in_new_process(code, env=None):
    """The seconds and the peak memory in MB of a script run by a new interpreter, and what it printed."""
    tail = "\nimport re; print(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1])"
    started = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", code + tail], capture_output=True, text=True, env=env, check=True)
    *printed, peak = done.stdout.splitlines()
    return time.perf_counter() - started, int(peak) / 1024, "\n".join(printed) + done.stderr


def with_r_package(library):
    """Install the R package in this folder, and give the environment in which Rscript finds it and this Python."""
    subprocess.run(["R", "CMD", "INSTALL", "-l", library, ROOT / "r" / "propreg"], check=True, capture_output=True)
    libraries = os.pathsep.join(filter(None, [str(library), os.environ.get("R_LIBS")]))
    return os.environ | {"RETICULATE_PYTHON": sys.executable, "PYTHONPATH": str(ROOT), "R_LIBS": libraries}


def report(label, detail, value, at_least=None, at_most=None):
    met = value >= at_least if at_most is None else value <= at_most
    target = f"at least {at_least}" if at_most is None else f"at most {at_most}"
    print(f"{label:<34} {detail:<58} {value:>8.2f}  ({target}{'' if met else ': MISSED'})", flush=True)
