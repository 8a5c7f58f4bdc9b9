"""Write two fits in format version 1, and what they gave: `python tests/reference/saved/make_version_1.py`.

Every later release must read these files. A new version of the format gets new files, and leaves these alone.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import propreg as pr
from propreg.io.storage import VERSION
from propreg.priors import Gamma, Normal

NEW = {"x": [-0.5, 0.25, 1.0], "dose": ["high", "low", "mid"], "site": ["b", "a", "f"], "flag": [True, False, True]}


def results(fit):
    return {
        "params": fit.params.to_dict(),
        "bse": fit.bse.tolist(),
        "predictions": fit.predict(NEW).tolist(),
        "fitted": fit.fittedvalues.tolist(),
        "criterion": fit.waic().value if fit.bayesian else fit.aic,
    }


def main():
    assert VERSION == 1
    rng, n = np.random.default_rng(1), 48
    data = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "dose": pd.Categorical(rng.choice(["low", "mid", "high"], n), ["low", "mid", "high"], ordered=True),
            "site": np.tile(list("abcdef"), n // 6),
            "flag": rng.random(n) < 0.5,
            "w": rng.integers(1, 4, n),
        },
        pd.MultiIndex.from_product([["north", "south"], pd.date_range("2020-01-01", periods=n // 2)]),
    )
    mu = 1 / (1 + np.exp(-0.6 * data["x"]))
    data["y"] = np.where(np.arange(n) % 12 == 5, 0, 100 * rng.beta(40 * mu, 40 * (1 - mu)))
    data.iloc[3, 0] = np.nan
    shared = {"bounds": (0, 100), "zero_formula": "~ 1", "weights": "w"}
    priors = {"phi": Gamma(2, 0.05), "scale(x)": Normal(0, 1)}
    fits = {
        "nuts": pr.propreg("y ~ scale(x) + dose + (1 | site)", data, "vib", priors=priors, draws=50, seed=1, **shared),
        "ml": pr.propreg(
            "y ~ poly(x, 2) + offset(x / 4) | flag",
            data,
            "beta",
            method="ml",
            cov_type="cluster",
            groups="site",
            **shared,
        ),
    }
    folder = Path(__file__).parent
    for name, fit in fits.items():
        fit.save(folder / f"version_1_{name}.propreg")
    expected = {name: results(fit) for name, fit in fits.items()}
    (folder / "version_1.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
