"""xbetax beside betareg on LossAversion, and what censoring a tenth of the rows adds to a fit's time.

    python benchmarks/responses.py [xbetax] [censored]

The first needs Rscript, with betareg and statmod, on the PATH. Times are the processor's, on one thread.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import quiet, report, simulate

import propreg as pr

FORMULA = "invest ~ grade * (arrangement + age) + male | arrangement + male + grade"
BETAREG = f"""library(betareg); data("LossAversion"); path <- commandArgs(TRUE)
write.csv(LossAversion, path, row.names = FALSE)
times <- replicate(3, system.time(fit <<- betareg({FORMULA}, data = LossAversion))[["user.self"]])
cat(min(times), coef(fit), sqrt(diag(vcov(fit))))
"""


def least_times(*functions, repeats=5):
    """Each function's least processor time, taken in turns after a first call that is thrown away."""
    times = np.empty((repeats + 1, len(functions)))
    for turn, j in np.ndindex(times.shape):
        started = time.process_time()
        functions[j]()
        times[turn, j] = time.process_time() - started
    return times[1:].min(axis=0)


def xbetax():
    if shutil.which("Rscript") is None:
        print("xbetax against betareg: not measured, since Rscript is not on the PATH")
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        done = subprocess.run(["Rscript", "-e", BETAREG, path], capture_output=True, text=True, check=True)
        data = pd.read_csv(path).astype({"grade": pd.CategoricalDtype(["6-8", "10-12"])})
    peer, *numbers = map(float, done.stdout.split())
    coefficients, errors = np.reshape(numbers, (2, -1))

    def fit():
        return pr.propreg(FORMULA, data, "xbetax", method="ml", cores=1)

    (ours,), found = least_times(fit), fit().params.to_numpy()
    gaps = np.abs(np.r_[found[:-1], np.log(found[-1])] - coefficients) / errors
    report("xbetax, LossAversion", f"{ours:.3f} s; betareg {peer:.2f} s", peer / ours, at_least=10)
    report(
        "xbetax, LossAversion", f"largest gap from betareg, in its errors: {gaps.max():.4f}", gaps.max(), at_most=0.02
    )


def censored():
    """The lowest tenth of the responses are known only to lie below their top, as under a limit of detection."""
    for family in ("beta", "vib", "normal", "stable"):
        for method, rows in (("ml", 1000), ("ml", 100_000), ("nuts", 1000)):
            formula, data = simulate(family, rows)
            limit = data.y.quantile(0.1)
            data = data.assign(low=data.y.mask(data.y < limit, -np.inf), high=data.y.clip(lower=limit))
            options = {"method": method, "cores": 1} | ({"seed": 1, "chains": 1} if method == "nuts" else {})
            plain, cut = least_times(
                *(
                    lambda text=text: pr.propreg(text, data, family, **options)  # noqa: B023 (called at once)
                    for text in (formula, formula.replace("y ~", "interval(low, high) ~"))
                ),
                repeats=5 if (method, rows) == ("ml", 1000) else 2,
            )
            report(
                f"{family}, {method}, {rows:,} rows",
                f"censored {cut:.3f} s; exact {plain:.3f} s",
                cut / plain,
                at_most=2,
            )


if __name__ == "__main__":
    quiet()
    for part in (xbetax, censored):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
