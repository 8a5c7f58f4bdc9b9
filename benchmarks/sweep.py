"""Every family, method and result method, on shapes of input that nothing was tuned on.

A shape that had fallen off the vectorised path would stand out by its cost for each row of each gradient.
"""

import time

import numpy as np
from common import quiet, simulate

import propreg as pr
from propreg.families import FAMILIES, INFLATABLE

RESULTS = {
    "print": str,
    "predict": lambda fit: fit.predict(interval="mean"),
    "interval": lambda fit: fit.predict(interval="prediction"),
    "resid": lambda fit: fit.residuals(),
    "simulate": lambda fit: fit.simulate(100),
    "waic": lambda fit: fit.waic(),
    "loo": lambda fit: fit.loo(),
    "outliers": lambda fit: fit.outliers(),
    "effects": lambda fit: fit.marginal_effects(),
    "r2": lambda fit: fit.r2(),
    "diagnose": lambda fit: fit.diagnostics(),
}


def clock(function, *arguments, **options):
    started = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - started, result


def both_methods(label, family, formula, data, **options):
    pr.propreg(formula, data, family, method="ml", **options)
    by_ml = clock(pr.propreg, formula, data, family, method="ml", **options)[0]
    by_nuts, fit = clock(pr.propreg, formula, data, family, seed=1, **options)
    samples = fit.estimate
    gradients = samples.statistics["n_steps"].mean() * len(samples.thetas) * (fit.options.draws + samples.tune)
    each = by_nuts * min(fit.options.threads, fit.options.chains) / gradients / len(data) * 1e9
    print(
        f"{family:<13}{label:<28}{by_ml * 1e3:>8.1f}{by_nuts:>8.2f}{samples.ess.min() / by_nuts:>10,.0f}{each:>9.0f}"
        + ("" if fit.converged else "  not converged"),
        flush=True,
    )
    return by_nuts, fit


def shapes(family):
    """Labels, each with a formula, a frame and options."""
    formula, data = simulate(family, 2300, 3)
    yield "23 rows", *simulate(family, 23, 1), {}
    yield "2,300 rows", formula, data, {}
    others = FAMILIES[family].names[1:]
    if others:
        yield "a formula on each parameter", formula, data, {f"{name}_formula": "~ x0" for name in others}
    if family in INFLATABLE and not FAMILIES[family].support.counts:
        ends = data.assign(y=data.y.mask(data.index % 9 == 0, 0).mask(data.index % 13 == 0, 1))
        yield "both masses", formula, ends, {"zero_formula": "~ x0", "one_formula": "~ x1"}
    if family in ("beta", "vib"):
        yield "60 covariates", *simulate(family, 2300, 60), {}
        yield "a factor of 150 levels", formula + " + factor(f)", data.assign(f=np.arange(len(data)) % 150), {}
        yield from ((link, formula, data, {"link": link}) for link in FAMILIES[family].support.links[1:])


if __name__ == "__main__":
    quiet()
    print(f"{'':<41}{'ml, ms':>8}{'nuts, s':>8}{'ESS/s':>10}{'ns a row':>9}")
    pr.propreg(*simulate("beta", 50), "beta")
    fits = {}
    for family in FAMILIES:
        for label, formula, data, options in shapes(family):
            timing = both_methods(label, family, formula, data, **options)
            if label == "2,300 rows":
                fits[family] = timing
    print("\nResult methods on 2,300 rows, as multiples of the Bayesian fit's time")
    print(" " * 13 + "".join(f"{name:>9}" for name in RESULTS))
    for result in RESULTS.values():
        result(pr.propreg(*simulate("beta", 50), "beta"))
    for family, (by_nuts, fit) in fits.items():
        print(
            f"{family:<13}" + "".join(f"{clock(each, fit)[0] / by_nuts:>9.2f}" for each in RESULTS.values()), flush=True
        )
