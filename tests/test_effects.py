from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import simulated
from brute_force import CASES, Brute, data, fitted, quick, weights
from numpy.testing import assert_allclose
from scipy import special, stats

import propreg as pr


def brute_effects(name, method, rows, draws=None):
    """Each row's effects, shaped (effect, draw, row)."""

    def mean(**changes):
        brute = Brute(name, method, rows.assign(**changes), draws)
        return brute.mu if name == "stable" else brute.mean()

    slope = (mean(x=rows.x + 1e-4) - mean(x=rows.x - 1e-4)) / 2e-4
    return np.array([slope, mean(f="b") - mean(f="a"), mean(f="c") - mean(f="a")])


@pytest.mark.parametrize(("name", "method"), CASES)
def test_effects_match_brute_force(name, method):
    table = fitted(name, method).marginal_effects(level=0.9)
    draws = np.average(brute_effects(name, method, data()), axis=2, weights=weights(name))
    assert list(table.index) == ["x", "f[T.b]", "f[T.c]"] and list(table)[:4] == ["estimate", "se", "lower", "upper"]
    assert_allclose(table.estimate, draws.mean(axis=1), atol=2e-6)
    if method == "nuts":
        assert_allclose(table[["lower", "upper"]].T, np.quantile(draws, [0.05, 0.95], axis=1), atol=2e-6)


@pytest.mark.parametrize("name", ["weighted", "masses", "ordbeta", "normal"])
def test_ml_intervals_are_the_delta_methods(name):
    fit = fitted(name, "ml")
    steps = np.diag(fit.bse) / 1000
    up, down = (
        np.average(brute_effects(name, "ml", data(), pd.DataFrame(values, columns=fit.params.index)), 2, weights(name))
        for values in (fit.params.to_numpy() + steps, fit.params.to_numpy() - steps)
    )
    jacobian = (up - down) / (2 * np.diag(steps))
    se = np.sqrt(np.diag(jacobian @ fit.cov_params().to_numpy() @ jacobian.T))
    assert_allclose(fit.marginal_effects().eval("upper - estimate"), stats.norm.ppf(0.975) * se, rtol=1e-3)


def test_by_and_at():
    fit, rows = fitted("weighted"), data()
    table = fit.marginal_effects("x", by="f", at={"x": [-1, 5]})
    assert table.index.names == ["effect", "x", "f"] and len(table) == 6
    for (_, x, f), estimate in table.estimate.items():
        own = rows[rows.f == f].assign(x=x)
        assert estimate == pytest.approx(np.average(brute_effects("weighted", "nuts", own)[0].mean(0), 0, own.w), 1e-5)
    outside = fit.marginal_effects(by=rows.g[::-1]).estimate["f[T.b]", "C"]
    own = rows[rows.g == "C"]
    assert outside == pytest.approx(np.average(brute_effects("weighted", "nuts", own)[1].mean(0), 0, own.w))


@pytest.mark.parametrize("right", ["x * f", "bs(x, df = 5)", "poly(x, 2) + scale(x):z", "ns(x, 3):f", "I(x - mean(x))"])
def test_slopes_count_every_term(right):
    rows = simulated.line(80)
    fit = quick(f"y ~ {right}", rows, "beta", method="ml")
    low, high = (np.clip(rows.x + step, rows.x.min(), rows.x.max()) for step in (-1e-4, 1e-4))
    expected = ((fit.predict(rows.assign(x=high)) - fit.predict(rows.assign(x=low))) / (high - low)).mean()
    assert fit.marginal_effects().estimate["x"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("scale", "shift"), [(1e9, 0), (1e-9, 0), (1, 1e7)])
def test_slopes_follow_the_units(scale, shift):
    rows = simulated.line(80)
    plain, moved = (quick("y ~ x", d, "beta", method="ml") for d in (rows, rows.assign(x=rows.x * scale + shift)))
    assert_allclose(moved.marginal_effects().iloc[:, :4] * scale, plain.marginal_effects().iloc[:, :4], rtol=1e-3)


def test_the_slope_of_a_log_over_many_decades():
    rows = simulated.line(80).assign(dose=lambda rows: np.exp(3 * rows.x))
    fit = quick("y ~ log(dose)", rows, "beta", method="ml")
    expected = (fit.fittedvalues * (1 - fit.fittedvalues) * fit.params["log(dose)"] / rows.dose).mean()
    assert fit.marginal_effects().estimate["dose"] == pytest.approx(expected, rel=1e-4)


def test_each_kind_of_variable_gets_its_kind_of_effect():
    rng = np.random.default_rng(0)
    rows = simulated.line(120).assign(
        treated=rng.integers(0, 2, 120),
        batch=rng.integers(1, 4, 120),
        old=rng.random(120) < 0.5,
        age=np.arange(120) % 9,
    )
    rows["f"] = pd.Categorical(rows.f, ["c", "a", "b"], ordered=True)
    fit = quick("y ~ treated + factor(batch) + old + f + I(age > 4) + offset(x / 2) | z", rows, "beta", method="ml")
    table = fit.marginal_effects().estimate
    labels = ["treated", "batch[T.2]", "batch[T.3]", "old[T.True]", "f[T.a]", "f[T.b]", "age (over 1 sd)", "z"]
    assert list(table.index) == labels and table["z"] == pytest.approx(0, abs=1e-9)
    for label, name, low, high in [
        (labels[0], "treated", 0, 1),
        (labels[2], "batch", 1, 3),
        (labels[4], "f", "c", "a"),
    ]:
        change = fit.predict(rows.assign(**{name: high})) - fit.predict(rows.assign(**{name: low}))
        assert table[label] == pytest.approx(change.mean())
    assert 0 < table["age (over 1 sd)"] / fit.params["I(age > 4)[T.True]"] < 0.25 / rows.age.std()
    assert fit.marginal_effects("x").estimate["x"] == pytest.approx((fit.predict() * (1 - fit.predict())).mean() / 2)


def test_population_effects_average_over_the_groups():
    fit, rows = fitted("grouped"), data()
    change = fit.predict(rows.assign(f="b"), population=True) - fit.predict(rows.assign(f="a"), population=True)
    assert fit.marginal_effects("f", population=True).estimate["f[T.b]"] == pytest.approx(change.mean())


def test_many_rows_in_many_chunks():
    rows = simulated.line(3000)
    fit = quick("y ~ x", rows, "beta")
    b = fit.draws.to_numpy()
    mu = special.expit(b[:, :1] + b[:, 1:2] * rows.x.to_numpy())
    expected = pd.Series((b[:, 1:2] * mu * (1 - mu)).mean(axis=0)).groupby(rows.f).mean()
    assert_allclose(fit.marginal_effects(by=rows.f).estimate, expected, rtol=1e-7)


def test_no_variables_give_an_empty_table():
    assert quick("y ~ 1", data(), "beta", method="ml").marginal_effects().shape == (0, 5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ({"variables": "X"}, "Did you mean 'x'"),
        ({"by": "site"}, "pandas Series"),
        ({"by": np.arange(90)}, "pandas Series"),
        ({"by": pd.Series([1, 2])}, "each label"),
        ({"at": [1]}, "must be a dict"),
        ({"at": {"q": 1}}, "in `at`"),
        ({"at": {"x": []}}, "none missing"),
        ({"at": {"x": "high"}}, "x"),
        ({"at": {"f": "z"}}, "z"),
        ({"at": {"x": range(200)}, "by": "x"}, "limit"),
        ({"level": 2}, "`level`"),
    ],
)
def test_bad_calls_are_named(call, message):
    with pytest.raises(pr.PropregError, match=message):
        fitted("vib", "ml").marginal_effects(**call)


def test_a_number_that_is_also_a_factor_or_a_grouping():
    rows = data().assign(year=np.arange(90) % 9).rename(columns={"year": "self"})
    fit = quick("y ~ factor(w) + w:x", rows, "beta", method="ml")
    assert list(fit.marginal_effects().index) == ["w[T.2]", "w[T.3]", "x"]
    fit = quick("nested ~ self + (1 | self)", rows, "normal")
    assert fit.marginal_effects().estimate["self"] == pytest.approx(fit.params["self"])


def test_a_number_with_one_value_singled_out_gets_contrasts():
    rows = data().assign(dose=np.arange(90) % 5 - 2)
    fit = quick("real ~ x + I(dose == 1)", rows, "normal", method="ml")
    effects = fit.marginal_effects("dose")["estimate"]
    assert effects.to_dict() == pytest.approx(
        {"dose[T.-1]": 0, "dose[T.0]": 0, "dose[T.1]": fit.params.iloc[2], "dose[T.2]": 0}
    )
    for smooth in ("I(dose^2)", "abs(dose)", "pmin(dose, 0)"):
        assert list(quick(f"real ~ {smooth}", rows, "normal", method="ml").marginal_effects().index) == ["dose"]


# The expected numbers below are those of R's marginaleffects, on simulated files.
FOLDER = Path(__file__).parent / "reference" / "tables"


def test_the_dict_form_compares_the_values_given():
    rows = pd.read_csv(FOLDER / "effects.csv")
    fit = quick("y ~ x + g", rows, "beta", method="ml")
    table = fit.marginal_effects({"x": [2, 8], "g": "pairwise"}).estimate
    expected = {"x: 8 - 2": 0.276938, "g: b - a": 0.097185, "g: c - a": 0.209046, "g: c - b": 0.111862}
    assert table.to_dict() == pytest.approx(expected, abs=2e-6)
    step = (fit.predict(rows.assign(x=rows.x + 3)) - fit.predict()).mean()
    assert fit.marginal_effects({"x": 3}).estimate["x: +3"] == pytest.approx(step)
    for change in ({"x": "pairwise"}, {"g": "a"}, {"x": [1, None]}):
        with pytest.raises(pr.PropregError, match="`variables` must give"):
            fit.marginal_effects(change)


def test_the_effect_on_a_mass():
    fit = quick("y0 ~ x", pd.read_csv(FOLDER / "effects.csv"), "beta", method="ml", zero_formula="~ x")
    assert fit.marginal_effects(type="zero").estimate["x"] == pytest.approx(-0.033852, abs=2e-6)


def test_rows_can_be_weighted_by_their_trials():
    rows = pd.read_csv(FOLDER / "pooled_counts.csv")
    fit = quick("cbind(s, n - s) ~ x", rows, "binomial", method="ml")
    for given in ("n", "trials", rows.n, rows.n.to_numpy()):
        assert fit.marginal_effects(weights=given).estimate["x"] == pytest.approx(0.08274, abs=1e-5)
    for given in ("w", -rows.n, [1, 2]):
        with pytest.raises(pr.PropregError, match="`weights`"):
            fit.marginal_effects(weights=given)
