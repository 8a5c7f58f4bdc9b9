"""`fit_many(responses=)` beside a loop of statsmodels' beta fits, and its memory. `--full` takes 800,000 responses."""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import in_new_process, quiet, report
from scipy import special

import propreg as pr

ROWS, FORMULA = 100, "~ case + age"


def simulate(count, trials=None, missing=0.0, wild=0.0):
    """Covariates, and beta responses whose means and precisions differ; or binomial counts with those probabilities."""
    rng = np.random.default_rng(count)
    data = pd.DataFrame({"case": np.arange(ROWS) % 2, "age": rng.normal(size=ROWS)})
    matrix, responses = np.c_[np.ones(ROWS), data], np.empty((ROWS, count))
    for part in np.array_split(responses, -(-count // 10_000), axis=1):
        mu = special.expit(matrix @ rng.normal(0, [[1.0], [0.3], [0.2]], (3, part.shape[1])))
        phi = rng.uniform(10, 100, part.shape[1])
        y = np.where(rng.random(mu.shape) < wild, rng.random(mu.shape), rng.beta(mu * phi, (1 - mu) * phi))
        y = y.clip(1e-9, 1 - 1e-9) if trials is None else rng.binomial(trials, y)
        part[:] = np.where(rng.random(mu.shape) < missing, np.nan, y)
    return data, responses


def each(function, count):
    """The least processor time of three runs, for each response."""
    runs = []
    for _ in range(3):
        started = time.process_time()
        function()
        runs.append((time.process_time() - started) / count)
    return min(runs)


def statsmodels_time(count=50):
    from statsmodels.othermod.betareg import BetaModel

    data, responses = simulate(count)
    matrix = np.c_[np.ones(ROWS), data]
    return each(lambda: [BetaModel(y, matrix).fit(disp=False).bse for y in responses.T], count)


def our_time(family, count, trials=None, **faults):
    data, responses = simulate(count, trials, **faults)
    return each(lambda: pr.fit_many(FORMULA, data, family, responses=responses, trials=trials, n_jobs=1), count)


if __name__ == "__main__":
    quiet()
    peer = statsmodels_time()
    for label, target, arguments, faults in [
        ("beta", 50, ("beta", 5000), {}),
        ("beta, 2% missing", 50, ("beta", 5000), {"missing": 0.02}),
        ("betabinomial, 30 trials", 50, ("betabinomial", 5000, 30), {}),
        ("default (vib)", 5, (None, 1000), {}),
        ("default, 2% missing and 3% wild", 5, (None, 1000), {"missing": 0.02, "wild": 0.03}),
        ("default for counts (vibb)", 5, (None, 1000, 30), {}),
    ]:
        ours = our_time(*arguments, **faults)
        report(
            label, f"{ours * 1e6:.0f} us a response; statsmodels' beta {peer * 1e6:.0f}", peer / ours, at_least=target
        )

    count = 800_000 if "--full" in sys.argv else 50_000
    code = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\nfrom screens import *\n"
    code += f"data, responses = simulate({count}, missing=0.01); started = time.time()\n"
    code += "pr.fit_many(FORMULA, data, 'beta', responses=responses); print(time.time() - started)"
    _, peak, printed = in_new_process(code)
    report(
        f"{count:,} responses, beta",
        f"{float(printed.split()[0]):.0f} s; peak GB, with the data",
        peak / 1024,
        at_most=3,
    )
