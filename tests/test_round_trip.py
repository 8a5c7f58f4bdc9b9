"""Each feature comes back from a file and from a pickle; and from a file without its rows, which holds none of them."""

import functools
import importlib.util
import pickle
import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import special

import propreg as pr
from propreg.cli import main

N = 97
COUNTS = "cbind(k, m - k)"
ML, NUTS = {"method": "ml"}, {"draws": 30, "tune": 50, "chains": 2, "seed": 1}
CASES = {
    "strays and a remote row": ("wild ~ far + g", ML),
    "posterior": ("I(100 * wild) ~ scale(x) | g", NUTS | {"bounds": (0, 100), "weights": "copies"}),
    "stable": ("real ~ x", ML | {"family": "stable"}),
    "ordered, with one cutpoint": ("ends ~ x", ML),
    "xbetax": ("ends ~ x", ML | {"family": "xbetax"}),
    "counts with a mass": (f"{COUNTS} ~ x", ML | {"family": "betabinomial", "zero_formula": "~ 1"}),
    "separated rows": (f"{COUNTS} ~ x + dose", ML | {"family": "binomial"}),
    "intervals": ("interval(low, low + 0.1) ~ x", ML | {"family": "beta"}),
    "fractional": ("ends ~ x + offset(w / 9)", {"family": "fractional", "link": "log", "weights": "w"}),
    "two-way clusters": ("y ~ x", {"family": "beta", "cov_type": "cluster", "groups": ["site", "many"]}),
    "reduced bias": ("y ~ x | x", {"family": "beta", "bias": "reduced"}),
    "aliased": ("y ~ C(g, cbind(c(1, 0, 2), c(0, 1, 0))) * I(g == 'a' | x > 0)", ML | {"family": "beta"}),
    "groups by ml": ("wild ~ x + (1 | site)", ML),
    "student groups": ("wild ~ x + (1 + x | site)", NUTS),
    "smooth by ml": ("y ~ s(x, k = 5, by = g) + g", ML | {"family": "beta"}),
    "smooth by nuts": ("y ~ s(x, k = 5, bs = 'cr')", NUTS | {"family": "beta"}),
    "one of many responses": ("~ far + g", ML | {"n_jobs": 1}),
    "large factor": ("y ~ x + many", ML | {"family": "beta"}),
}
WITHOUT_ROWS = {
    "summary": str,
    "tidy": lambda fit: fit.tidy(),
    "cov_params": lambda fit: fit.cov_params(),
    "random_effects": lambda fit: fit.random_effects,
    "mean": lambda fit: fit.predict(NEW, interval="mean"),
    "population": lambda fit: fit.predict(NEW, population=bool(fit.model.groupings)),
    "prediction": lambda fit: fit.predict(NEW, interval="prediction"),
    "predictive": lambda fit: pd.Series(fit.predictive(NEW).ppf(0.3)),
    "simulate": lambda fit: fit.simulate(2, NEW, seed=1),
    "new residuals": lambda fit: fit.residuals(newdata=NEW),
    "t_test": lambda fit: str(fit.t_test(np.eye(len(fit.params))[:1])),
}
WITH_ROWS = {
    "fitted": lambda fit: fit.fittedvalues,
    "residuals": lambda fit: fit.residuals(),
    "waic": lambda fit: fit.waic().pointwise,
}


def simulated(n):
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"x": rng.normal(size=n), "w": rng.uniform(0.5, 2, n)}, [f"patient {i}" for i in range(n)])
    data = data.assign(g=np.resize(list("abc"), n), site=np.arange(n) % 8, many=[f"m{i % 205}" for i in range(n)])
    mu = special.expit(0.5 * data["x"] - 0.7 + 0.3 * np.sin(data["site"]))
    y, first = pd.Series(rng.beta(50 * mu, 50 * (1 - mu)), data.index), np.arange(n)
    return data.assign(
        y=y,
        wild=y.mask(first == 9, 0.9987654),
        far=data["x"].mask(first == 11, 345.678),
        ends=y.mask(first % 9 == 8, 0),
        real=data["x"] + rng.standard_t(2, n),
        low=np.floor(10 * y) / 10,
        k=rng.binomial(20, y) * (first % 9 != 8),
        m=20,
        dose=np.where(first % 27 == 8, first, 0),
        copies=rng.integers(1, 4, n),
    )


DATA = simulated(820)
NEW = DATA.iloc[:3].reset_index(drop=True)


def rows_of(case):
    return DATA if case == "large factor" else DATA.iloc[:N]


@functools.cache
def fitted(case):
    formula, options = CASES[case]
    with warnings.catch_warnings(action="ignore"):
        if case == "one of many responses":
            return pr.fit_many(formula, rows_of(case), responses=rows_of(case)[["y", "wild"]], **options).fits["wild"]
        return pr.propreg(formula, rows_of(case), **options)


def answers(fit, results):
    """Each result with all its digits, or its refusal."""
    found = {}
    for name, result in results.items():
        try:
            with warnings.catch_warnings(action="ignore"):
                value = result(fit)
        except pr.PropregError as error:
            value = f"refused: {error}"
        tables = value.values() if isinstance(value, dict) else [value]
        found[name] = [each.to_csv() if hasattr(each, "to_csv") else each for each in tables]
    return found


@functools.cache
def expected(case, results):
    return answers(fitted(case), {"with": WITH_ROWS, "without": WITHOUT_ROWS}[results])


@pytest.mark.parametrize("case", CASES)
def test_a_fit_comes_back_exactly(case, tmp_path):
    fitted(case).save(tmp_path / "fit")
    loaded = pickle.loads(pickle.dumps(pr.load(tmp_path / "fit")))
    assert "refused" not in str(expected(case, "without")["mean"])
    assert answers(loaded, WITHOUT_ROWS) == expected(case, "without")
    assert answers(loaded, WITH_ROWS) == expected(case, "with")


@pytest.mark.parametrize("case", CASES)
def test_a_file_without_rows_holds_none_and_predicts_the_same(case, tmp_path):
    fitted(case).save(path := tmp_path / "fit", data=False)
    content, rows = path.read_bytes(), rows_of(case)
    assert b"patient" not in content
    # The knots of a smooth are values of its variable, as the docs say.
    columns = ["y", "wild", "w", "real", *([] if "smooth" in case else ["x", "far"])]
    for value in np.unique(rows[columns]).tolist():
        assert np.float64(value).tobytes() not in content and repr(value)[:12].encode() not in content
    with zipfile.ZipFile(path) as file:
        assert f'"tuple", {len(rows)}' not in file.read("fit.json").decode()

    pr.load(path).save(path)
    loaded = pickle.loads(pickle.dumps(pr.load(path)))
    found, wanted = answers(loaded, WITHOUT_ROWS), dict(expected(case, "without"))
    if case == "separated rows":
        assert "patient" in wanted.pop("summary")[0] and "rows all lie" in " ".join(found.pop("summary")[0].split())
    assert found == wanted
    assert all(each[0].startswith("refused") for each in answers(loaded, WITH_ROWS).values())


@pytest.mark.parametrize("case", ["strays and a remote row", "posterior"])
def test_whatever_needs_the_rows_says_so(case, tmp_path):
    (fit := fitted(case)).save(tmp_path / "fit", data=False)
    bare = pr.load(tmp_path / "fit")
    calls = [
        bare.predict,
        bare.predictive,
        bare.simulate,
        bare.sav,
        bare.plot,
        bare.r2,
        bare.marginal_effects,
        bare.anova,
        lambda: bare.prior_predictive(2) if case == "posterior" else bare.outliers(),
        bare.kfold,
        bare.model.to_pymc if case == "posterior" and importlib.util.find_spec("pymc") else bare.outliers,
        bare.to_arviz if case == "posterior" else lambda: bare.conf_int(method="profile"),
        bare.loo if case == "posterior" else lambda: bare.lr_test(fit),
        lambda: bare.model.exog,
        lambda: bare.means("g"),
        lambda: bare.sensitivity([0]),
        lambda: pr.compare({"bare": bare, "full": fit}),
    ]
    for call in calls:
        with pytest.raises(pr.PropregError, match="data=False"):
            call()


def test_the_command_saves_without_rows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    DATA.iloc[:N].to_csv("rows.csv")
    fit = ["fit", "y ~ x", "rows.csv", "--family", "beta", "--method", "ml", "--no-data"]
    assert main(fit) == 2 and "--save" in capsys.readouterr().err
    assert main([*fit, "--save", "fit"]) == main(["predict", "fit", "rows.csv"]) == 0
    assert main(["predict", "fit"]) == 2 and "data=False" in capsys.readouterr().err
