"""The cost of a design of 10 columns, beside plain formulaic. Run: python benchmarks/formulas.py

Each figure is the median wall time of alternating calls, after one that is not timed. "First" is our call with the
cache of parsed formulas emptied, as formulaic parses at every call. The exit status is 1 if that takes more than 1.5
times as long as formulaic.
"""

import statistics
import sys
import time

import formulaic
import numpy as np
import pandas as pd

from propreg.formula import build_frame, plan

FORMULAS = {
    "numeric": "y ~ " + " + ".join(f"x{i}" for i in range(9)),
    "factors": "y ~ x0 * g + h + x1",
    "transformed": "y ~ log(w) + scale(x0) + poly(x1, 2) + bs(x2, df = 5)",
}
MOST = 1.5


def simulate(rows):
    rng = np.random.default_rng(1)
    numbers = {f"x{i}": rng.normal(size=rows) for i in range(9)}
    factors = {"g": rng.choice(list("abc"), rows), "h": rng.choice(list("stuv"), rows)}
    return pd.DataFrame({"y": rng.uniform(size=rows), "w": rng.uniform(1, 2, rows)} | numbers | factors)


def ours(formula, data):
    return build_frame(formula, data).designs["mu"].matrix


def ours_first(formula, data):
    plan.make_plan.cache_clear()
    plan._read.cache_clear()
    return ours(formula, data)


def theirs(formula, data):
    return formulaic.model_matrix(formula, data).rhs


def milliseconds(formula, data, repeats):
    times = {build: [] for build in (ours_first, ours, theirs)}
    for _ in range(repeats + 1):
        for build, taken in times.items():
            start = time.perf_counter()
            matrix = build(formula, data)
            taken.append(time.perf_counter() - start)
            assert matrix.shape == (len(data), 10)
    return [1000 * statistics.median(taken[1:]) for taken in times.values()]


def main():
    print("| Formula | Rows | propreg, first (ms) | propreg, again (ms) | formulaic (ms) | First / formulaic |")
    print("|---|--:|--:|--:|--:|--:|")
    worst = 0.0
    for rows, repeats in ((100, 50), (100_000, 9), (1_000_000, 3)):
        data = simulate(rows)
        for name, formula in FORMULAS.items():
            first, again, plain = milliseconds(formula, data, repeats)
            worst = max(worst, first / plain)
            print(f"| {name} | {rows:,} | {first:.2f} | {again:.2f} | {plain:.2f} | {first / plain:.2f} |")
    return int(worst > MOST)


if __name__ == "__main__":
    sys.exit(main())
