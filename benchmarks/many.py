"""Two workers against one, and memory against the number of fits: `python benchmarks/many.py`, on a quiet machine."""

import gc
import time
import warnings

import numpy as np
import pandas as pd
import psutil
from scipy import special

import propreg as pr

FITS, ROWS = 200, 100


def groups(count):
    rng = np.random.default_rng(0)
    x = rng.random(count * ROWS)
    mu = special.expit(0.5 + 3 * x)
    return pd.DataFrame({"site": np.arange(count).repeat(ROWS), "x": x, "y": rng.beta(30 * mu, 30 * (1 - mu))})


def seconds(data, n_jobs, family="vib", **options):
    start = time.perf_counter()
    pr.fit_many("y ~ x", data, family, by="site", n_jobs=n_jobs, seed=1, progress=False, **options)
    return time.perf_counter() - start


def megabytes():
    """Resident in this process and its workers."""
    gc.collect()
    ours = psutil.Process()
    return sum(each.memory_info().rss for each in (ours, *ours.children(recursive=True))) / 1e6


def main():
    warnings.simplefilter("ignore", pr.ConvergenceWarning)
    data, few = groups(FITS), groups(8)
    seconds(few, 1)
    start = seconds(few, 2) - seconds(few, 2)
    one, two = seconds(data, 1), seconds(data, 2)
    print(f"{FITS} VIB fits of {ROWS} rows by NUTS: {one:.1f} s on one worker, {two:.1f} s on two")
    print(f"  {one / two:.2f} times as fast (target: at least 1.7)")
    print(f"  {one / (two + start):.2f} counting the {start:.1f} s that the workers take to start, once in a session")

    print("Memory of all processes with keep_fits=False (target: no growth)")
    done = 0
    for count in (100, 200, 400):
        seconds(groups(count), 2, "beta", keep_fits=False)
        print(f"  after {(done := done + count)} beta fits: {megabytes():.0f} MB")
    fit = pr.fit_many("y ~ x", few, by="site", n_jobs=2, seed=1).fits[0].estimate
    kept = fit.thetas.nbytes + sum(each.nbytes for each in fit.statistics.values())
    print(f"  With keep_fits=True each VIB fit keeps {kept / 1e6:.2f} MB of draws")


if __name__ == "__main__":
    main()
