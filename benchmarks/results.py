"""What follows a fit: its time beside that of the Bayesian fit on 10,000 rows, and its memory on 100,000.

Run: python benchmarks/results.py [family]
"""

import pickle
import sys
import tempfile
from pathlib import Path

import matplotlib
from common import in_new_process, quiet, report, seconds, simulate
from matplotlib.figure import Figure

import propreg as pr
from propreg.report.plots import KINDS

# Each call with the most that it may take, in fits.
CALLS = {
    "fit.outliers()": 5,
    "pr.compare({'a': fit, 'b': fit})": 5,
    "pr.compare({'a': fit, 'b': fit}, 'loo')": 5,
    "fit.marginal_effects()": 2,
    "fit.r2()": 2,
    "fit.diagnostics()": 2,
    "fit.residuals()": 2,
    "fit.predict(data, interval='mean')": 2,
    "fit.predict(data, interval='prediction')": 2,
    "pr.plot_curves({'a': fit, 'b': fit}, ax=Figure().subplots())": 2,
} | {f"fit.plot({kind!r}, Figure().subplots())": 2 for kind in KINDS}


def times(family):
    formula, data = simulate(family, 10_000)
    fit_time = seconds(lambda seed: pr.propreg(formula, data, family, seed=seed), repeats=2)
    names = {"pr": pr, "Figure": Figure, "data": data, "fit": pr.propreg(formula, data, family, seed=1)}
    for call, most in CALLS.items():
        taken = seconds(lambda _, call=call: eval(call, names), repeats=1)
        label = (
            call.replace(", Figure().subplots()", "")
            .replace("{'a': fit, 'b': fit}", "two")
            .replace(", ax=Figure().subplots()", "")
        )
        report(
            label.replace("data, interval=", ""),
            f"{taken:.2f} s over the {family} fit's {fit_time:.2f} s",
            taken / fit_time,
            at_most=most,
        )


def memory(family):
    """All the calls in one new process, whose peak is at least that of each."""
    formula, data = simulate(family, 100_000)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "fit.pickle")
        path.write_bytes(pickle.dumps((pr.propreg(formula, data, family, seed=1), data)))
        start = "import pickle, propreg as pr\nfrom matplotlib.figure import Figure\n"
        start += f"fit, data = pickle.load(open({str(path)!r}, 'rb'))\n"
        calls = "\n".join(CALLS).replace(", 'b': fit", "")
        taken, peak, _ = in_new_process(start + calls)
    report("Peak MB on 100,000 rows", f"all the calls above, in {taken:.0f} s", peak, at_most=1000)


if __name__ == "__main__":
    quiet()
    matplotlib.use("agg")
    for part in (times, memory):
        part(*sys.argv[1:2] or ["vib"])
