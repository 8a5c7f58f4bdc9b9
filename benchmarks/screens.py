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


def sites(count):
    """Methylated reads out of a coverage that varies: most sites lie near 0 or 1, and 2% of the cells are missing."""
    rng, (data, _) = np.random.default_rng(count), simulate(1)
    levels = rng.choice([-3.2, 0.0, 2.8], count, p=[0.4, 0.2, 0.4]) + rng.normal(0, 0.6, count)
    mu, phi = (
        special.expit(levels + data.to_numpy() @ rng.normal(0, 0.08, (2, count))),
        np.exp(rng.uniform(3, 6, count)),
    )
    trials = 1 + rng.poisson(rng.uniform(5, 40, count), mu.shape)
    reads = rng.binomial(trials, rng.beta(mu * phi, (1 - mu) * phi))
    return data, np.where(rng.random(mu.shape) < 0.02, np.nan, reads), trials


def taxa(count):
    """Overdispersed counts of rare taxa, with many zeros, out of about 8,000 reads in each sample."""
    rng, (data, _) = np.random.default_rng(count), simulate(1)
    levels = rng.normal(-6.5, 1.5, count)
    mu = special.expit(levels + data.to_numpy() @ rng.normal(0, 0.25, (2, count)))
    phi, depths = np.exp(rng.normal(-0.5, 0.8, count) - levels), np.exp(rng.normal(9, 0.6, ROWS)).astype(int)
    return data, rng.binomial(depths[:, None], rng.beta(mu * phi, (1 - mu) * phi)), depths


def abundances(count):
    data, counts, depths = taxa(count)
    return data, counts / depths[:, None]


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


def our_time(family, data, responses, trials=None):
    count = responses.shape[1]
    return each(lambda: pr.fit_many(FORMULA, data, family, responses=responses, trials=trials, n_jobs=1), count)


if __name__ == "__main__":
    quiet()
    for label, target, family, problem in [
        ("beta", 50, "beta", simulate(5000)),
        ("beta, 2% missing", 50, "beta", simulate(5000, missing=0.02)),
        ("betabinomial, 30 trials", 50, "betabinomial", (*simulate(5000, 30), 30)),
        ("betabinomial, taxa", 50, "betabinomial", taxa(5000)),
        ("betabinomial, methylated reads", 50, "betabinomial", sites(5000)),
        ("default (vib)", 5, None, simulate(1000)),
        ("default, 2% missing and 3% wild", 5, None, simulate(1000, missing=0.02, wild=0.03)),
        ("default (ordvib), abundances", 5, None, abundances(1000)),
        ("default (vibb), 30 trials", 5, None, (*simulate(1000, 30), 30)),
        ("default (vibb), taxa", 5, None, taxa(1000)),
    ]:
        peer, ours = statsmodels_time(), our_time(family, *problem)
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
