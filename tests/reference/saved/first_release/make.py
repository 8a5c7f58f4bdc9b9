"""Save a fit of each kind with the first release, and what it answered.

Run this with commit ce5d394 on the path. Later releases fit these models differently, but must read these files and
give these answers: see tests/test_old_files.py.
"""

import gzip
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import propreg as pr

FOLDER = Path(__file__).parent
NEW = {"x": [-1.0, 0.2, 1.5], "g": ["b", "a", "f"], "arm": ["rare", "old", "new"], "k": [5, 5, 5], "m": [20, 20, 20]}
COUNTS = "cbind(k, m - k) ~ x"
#: Each model's formula, methods and other arguments.
MODELS = {
    "outlier": ("wild ~ x", "ml nuts", {}),
    "ties": ("tied ~ x", "ml nuts", {}),
    "rare_level": ("y ~ x + arm | x", "nuts", {}),
    "published": ("wild ~ x", "nuts", {"priors": "published"}),
    "fb": ("wild ~ x", "ml nuts", {"family": "fb"}),
    "br": ("wild ~ x", "ml", {"family": "br", "link": "probit"}),
    "stable": ("real ~ x", "ml nuts", {"family": "stable"}),
    "masses": ("I(100 * ends) ~ x", "ml nuts", {"zero_formula": "~ x", "one_formula": "~ 1", "bounds": (0, 100)}),
    "ordbeta": ("ends ~ x", "ml nuts", {"family": "ordbeta"}),
    "betabinomial": (COUNTS, "ml", {"family": "betabinomial"}),
    "fbb": (COUNTS, "ml nuts", {"family": "fbb"}),
    "groups": ("wild ~ x + (1 | g)", "nuts", {}),
    "slopes": ("real ~ x + (1 + x | g)", "nuts", {"family": "stable"}),
    "weights": ("wild ~ x", "ml nuts", {"weights": "w"}),
    "cluster": ("wild ~ x", "ml", {"cov_type": "cluster", "groups": "g"}),
    "hc0": ("y ~ x + arm", "ml", {"family": "beta", "cov_type": "HC0", "weights": "w"}),
    "near_bound": ("edge ~ x", "ml", {"family": "beta"}),
}


def simulated():
    rng, n = np.random.default_rng(5), 60
    data = pd.DataFrame({"x": rng.normal(size=n), "g": np.tile(list("abcdef"), n // 6), "w": rng.uniform(0.3, 2, n)})
    data["arm"] = ["rare"] * 2 + ["old", "new"] * (n // 2 - 1)
    eta = 0.6 * data["x"] + np.tile(rng.normal(0, 0.3, 6), n // 6)
    mu = 1 / (1 + np.exp(-eta))
    y = data["y"] = pd.Series(rng.beta(60 * mu, 60 * (1 - mu)))
    data["wild"] = y.mask(data.index == 7, 0.001).mask(data.index == 20, 0.995)
    data["tied"] = y.round(1).mask(data.index % 3 != 0, 0.5)
    data["ends"] = data["wild"].mask(data.index % 9 == 0, 0).mask(data.index % 13 == 1, 1)
    data["edge"] = y.mask(data.index == 4, 1 - 2**-53)
    data["real"] = eta + 0.2 * rng.standard_t(2, n)
    return data.assign(m=20, k=rng.binomial(20, data["wild"]))


def _ends(table):
    return table[["estimate", "lower", "upper"]]


def answers(fit):
    """The fit's numbers, by name."""
    found = {
        "params": fit.params,
        "bse": fit.bse,
        "conf_int": fit.conf_int(),
        "fitted": fit.fittedvalues,
        "mean_interval": _ends(fit.predict(NEW, interval="mean")),
        "prediction_interval": _ends(fit.predict(NEW, interval="prediction")),
        "quantile": fit.predict(NEW, type="quantile", q=0.9),
    }
    if fit.method == "nuts":
        found["waic"] = fit.waic().value
    else:
        found |= {"llf": fit.llf, "aic": fit.aic, "bic": fit.bic, "df_resid": fit.df_resid, "pvalues": fit.pvalues}
    if "| g)" in fit.model.formulas["mu"]:
        found["population"] = _ends(fit.predict(NEW, interval="mean", population=True))
        found["random_effects"] = _ends(fit.random_effects["g"])
    return {name: np.asarray(value, float).ravel().tolist() for name, value in found.items()}


def main():
    warnings.simplefilter("ignore")
    data, expected = simulated(), {}
    for name, (formula, methods, arguments) in MODELS.items():
        for method in methods.split():
            short = {"draws": 50, "chains": 2, "seed": 1} if method == "nuts" else {}
            fit = pr.propreg(formula, data, method=method, **arguments, **short)
            fit.save(FOLDER / f"{name}_{method}.propreg")
            expected[f"{name}_{method}"] = {
                "answers": answers(fit),
                "names": list(fit.params.index),
                "priors": [f"{subject} ~ {prior}" for subject, prior in getattr(fit.estimate, "priors", ())],
                "notes": fit.estimate.notes,
                "converged": fit.converged,
            }
    (FOLDER / "answers.json.gz").write_bytes(gzip.compress(json.dumps(expected).encode(), mtime=0))


if __name__ == "__main__":
    main()
