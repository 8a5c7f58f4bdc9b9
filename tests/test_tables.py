"""Adjusted means, contrasts, anova and tidy, against emmeans and car on glmmTMB's fits, and against `predict`."""

import functools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from brute_force import CASES, data, fitted, quick
from numpy.testing import assert_allclose
from scipy import special, stats

import propreg as pr
from propreg.predict.multiplicity import tukey_pvalue

FOLDER = Path(__file__).parent / "reference" / "tables"
TRIAL, ANSWERS = pd.read_csv(FOLDER / "trial.csv"), json.loads((FOLDER / "answers.json").read_text())
MODELS = {
    "fixed": ("y ~ arm * visit + arm * age + sex | visit", "beta"),
    "grouped": ("y ~ arm * visit + age + sex + (1 | id)", "beta"),
    "counts": ("cbind(s, n - s) ~ arm * visit + age + (1 | id)", "binomial"),
}
AGES = {"age": [40, 70]}
TABLES = {
    "link": lambda fit: fit.means("arm", by="visit", type="link"),
    "response": lambda fit: fit.means("arm", by="visit"),
    "at": lambda fit: fit.means("visit", at=AGES),
    "tukey": lambda fit: fit.contrasts("arm", "visit", adjust="tukey"),
    "odds": lambda fit: fit.contrasts("arm", "visit", scale="odds_ratio", adjust="tukey"),
    "ratio": lambda fit: fit.contrasts("arm", "visit", "reference", "ratio"),
    "holm": lambda fit: fit.contrasts("visit", compare="sequential", adjust="holm", at=AGES),
    "fdr": lambda fit: fit.contrasts("visit", adjust="fdr", at=AGES),
    "trend": lambda fit: fit.contrasts("visit", compare={"trend": [-3, -1, 1, 3]}, at=AGES),
    "interaction": lambda fit: fit.contrasts(["arm", "visit"], compare="interaction", type="link"),
}


@functools.cache
def trial(name="fixed", method="ml"):
    return pr.propreg(MODELS[name][0], TRIAL, MODELS[name][1], method=method, seed=1)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("table", TABLES)
def test_tables_equal_emmeans(name, table):
    found, expected = TABLES[table](trial(name)), np.array(ANSWERS[name][table])
    assert list(found) == ["estimate", "se", "lower", "upper", "pvalue"]
    assert_allclose(found.iloc[:, :4], expected[:, :4], rtol=1e-3, atol=1e-4)
    assert_allclose(found.pvalue, expected[:, 4], rtol=2e-3, atol=1e-7)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("kind", [2, 3])
def test_anova_equals_cars(name, kind):
    found = trial(name).anova(kind).drop(index="phi_visit", errors="ignore")
    assert_allclose(found, ANSWERS[name][f"type{kind}"], rtol=2e-3, atol=1e-7)


def test_labels_read_as_written():
    fit = trial()
    assert list(fit.contrasts("arm").index) == ["b - a", "c - a", "c - b"]
    assert fit.contrasts("arm", by="visit", scale="ratio").index[3] == ("b / a", "v2")
    assert fit.means("arm", by="visit").index.names == ["arm", "visit"]
    crossed = fit.contrasts("arm", by="visit", compare="interaction")
    assert crossed.index[0] == "(b - a) by (v2 - v1)"
    assert crossed.equals(fit.contrasts(["arm", "visit"], compare="interaction"))
    assert list(fit.anova().index) == ["arm", "visit", "age", "sex", "arm:visit", "arm:age", "phi_visit"]
    assert_allclose(fit.contrasts("arm", compare={"it": {"c": 1, "a": -1}}), fit.contrasts("arm").iloc[[1]])


def test_no_table_depends_on_the_coding():
    recoded = (
        "y ~ C(arm, helmert) * relevel(factor(visit), 'v3') + C(arm, helmert) * age + factor(sex) | ordered(visit)"
    )
    other = quick(recoded, TRIAL, "beta", method="ml")
    for table in (*TABLES.values(), lambda fit: fit.anova(2), lambda fit: fit.anova(3)):
        assert_allclose(table(other), table(trial()), rtol=1e-4, atol=1e-9)


def test_merged_rows_give_the_same_tables():
    weights = np.where(TRIAL.age > 55, 3, 1)
    merged = quick("y ~ arm * age", TRIAL, "beta", method="ml", weights=weights)
    repeated = quick("y ~ arm * age", TRIAL.loc[TRIAL.index.repeat(weights)], "beta", method="ml")
    for average in ("grid", "rows"):
        assert_allclose(merged.means("arm", average=average), repeated.means("arm", average=average), 1e-5, 1e-12)


def test_nuts_agrees_with_ml():
    for table in TABLES.values():
        ml, nuts = table(trial()), table(trial("fixed", "nuts"))
        assert nuts.index.equals(ml.index) and list(nuts)[-1] == "probability"
        assert ((nuts.estimate - ml.estimate).abs() < 0.4 * ml.se).all()
        assert_allclose(nuts.se, ml.se, rtol=0.25)
    assert_allclose(trial("fixed", "nuts").anova().statistic, trial().anova().statistic, rtol=0.35, atol=0.5)


@pytest.mark.parametrize(("name", "method"), CASES)
def test_means_average_the_predictions(name, method):
    fit, rows = fitted(name, method), data()
    copies = fit.model.row_weights
    grid = pd.DataFrame({"f": list("abc"), "x": np.average(rows.x, 0, copies), "o": np.average(rows.o, 0, copies)})
    for kind in (None, *fit.model.family.masses):
        assert_allclose(fit.means("f", type=kind).estimate, fit.predict(grid, kind, population="typical"))
    by_rows = [np.average(fit.predict(rows.assign(f=level)), 0, copies) for level in "abc"]
    assert_allclose(fit.means("f", average="rows").estimate, by_rows)
    assert_allclose(fit.contrasts("f", compare="reference", average="rows"), fit.marginal_effects("f"), atol=1e-9)
    assert (fit.anova().df == 2).any() and fit.tidy().index.equals(fit.params.index)


def test_odds_come_from_the_overall_mean_whatever_the_link_bounds_and_masses():
    fit = fitted("masses", "ml")
    shares = (fit.means("f").estimate - 10) / 40
    ratio = np.exp(special.logit(shares["b"]) - special.logit(shares["a"]))
    assert fit.contrasts("f", scale="odds_ratio").estimate["b / a"] == pytest.approx(ratio)


def test_rows_are_split_by_by_unless_at_sets_it():
    fit = trial()
    table = fit.means("arm", by=["sex", "visit"], at={"visit": ["v2", "v4"], **AGES}, average="rows")
    men = TRIAL.query("sex == 1").assign(arm="b", visit="v4")
    expected = np.mean([fit.predict(men.assign(age=age)) for age in AGES["age"]])
    assert table.reset_index().query("arm == 'b' and sex == 1 and visit == 'v4'").estimate.item() == pytest.approx(
        expected
    )


def test_the_three_populations():
    fit, grid = fitted("grouped"), pd.DataFrame({"f": list("abc"), "x": data().x.mean()})
    assert_allclose(fit.means("f", population=True).estimate, fit.predict(grid, population=True))
    own = fit.means("f", by="g", population=False).estimate
    assert_allclose(own.xs("C", level="g"), fit.predict(grid.assign(g="C")))
    assert_allclose(fit.means("f", population=False).estimate, own.groupby("f").mean())
    with pytest.raises(pr.PropregError, match="population=False"):
        fit.means("g")
    with pytest.raises(pr.PropregError, match="no effect for g = Z"):
        fit.means("f", at={"g": "Z"}, population=False)


def test_an_empty_cell_gives_nan_with_the_reason():
    fit = quick("y ~ arm * visit", TRIAL.query("arm != 'c' or visit != 'v4'"), "beta", method="ml")
    with pytest.warns(pr.DataWarning, match="cannot estimate c - a, c - b.*empty cell"):
        assert fit.contrasts("arm", adjust="holm").pvalue.isna().tolist() == [False, True, True]
    assert fit.means("arm", at={"visit": ["v1", "v2"]}).notna().all(axis=None)
    assert fit.anova(2).df.tolist() == [2, 3, 5]
    with pytest.warns(pr.DataWarning, match="no Wald test of arm, visit"):
        assert fit.anova(3).statistic.isna().tolist() == [True, True, False]


def test_a_quantile_can_be_averaged():
    fit = fitted("vib", "ml")
    expected = fit.predict({"f": list("abc"), "x": [1, 1, 1]}, "quantile", q=0.9)
    assert_allclose(fit.means("f", at={"x": 1}, type="quantile", q=0.9).estimate, expected, rtol=1e-5)


def test_an_interval_stays_within_the_bounds():
    rows = pd.DataFrame({"g": ["a", "b"], "s": [1, 20], "f": [59, 40]})
    table = quick("cbind(s, f) ~ g", rows, "binomial", method="ml").means("g")
    assert table.lower["a"] == pytest.approx(special.expit(np.log(1 / 59) - 1.959964 * np.sqrt(1 + 1 / 59)), 1e-4)


def test_adjustment_widens_posterior_intervals_and_keeps_probabilities():
    plain, adjusted = (fitted("vib").contrasts("f", adjust=adjust) for adjust in (None, "tukey"))
    assert (adjusted.lower < plain.lower).all() and adjusted.probability.equals(plain.probability)


@pytest.mark.parametrize("df", [3, 25, np.inf])
def test_tukeys_pvalue_is_the_studentized_ranges(df):
    t = np.array([0.3, 2.0, 3.5])
    assert_allclose(tukey_pvalue(t, 6, df), stats.studentized_range.sf(t * np.sqrt(2), 6, df), rtol=1e-6)
    assert_allclose(tukey_pvalue(3 * t, 2, df), 2 * stats.t.sf(3 * t, df), rtol=1e-3)


@pytest.mark.parametrize("method", ["ml", "nuts"])
def test_tidy(method):
    fit = fitted("vib", method)
    table, odds = fit.tidy(level=0.9), fit.tidy(exponentiate=True, level=0.9)
    assert_allclose(table.iloc[:, :4], np.column_stack([fit.params, fit.bse, fit.conf_int(0.1)]))
    assert_allclose(
        odds.loc["x", ["estimate", "lower", "upper"]], np.exp(table.loc["x", ["estimate", "lower", "upper"]])
    )
    assert odds.loc["phi"].equals(table.loc["phi"]) and np.isnan(table.loc["phi"].iloc[4])
    name = "f[T.c]"
    expected = fit.pvalues[name] if method == "ml" else (fit.draws[name] * fit.params[name] > 0).mean()
    assert table.loc[name].iloc[4] == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.means("Arm"), "Did you mean 'arm'"),
        (lambda fit: fit.means([]), "must name"),
        (lambda fit: fit.means("arm", by="arm"), "both"),
        (lambda fit: fit.means("arm", by=TRIAL.id), "average='rows'"),
        (lambda fit: fit.means("arm", average="cells"), "`average`"),
        (lambda fit: fit.means("arm", population="all"), "`population`"),
        (lambda fit: fit.means("arm", at={"arm": "z"}), "not seen"),
        (lambda fit: fit.means("age", at={"age": range(20_000)}), "limit"),
        (lambda fit: fit.contrasts("age"), "nothing to compare"),
        (lambda fit: fit.contrasts("age", at={"age": range(5000)}), "limit"),
        (lambda fit: fit.contrasts("arm", compare="pairs"), "pairwise"),
        (lambda fit: fit.contrasts("arm", compare="interaction"), "two or more"),
        (lambda fit: fit.contrasts("arm", compare={"it": [1, -1]}), "each of the 3"),
        (lambda fit: fit.contrasts("arm", compare={"it": {"z": 1}}), "'z'"),
        (lambda fit: fit.contrasts("arm", compare="reference", adjust="tukey"), "holm"),
        (lambda fit: fit.contrasts("arm", scale="odds_ratio", type="phi"), "proportion"),
        (lambda fit: fit.contrasts("arm", scale="ratio", type="link"), "above 0"),
        (lambda fit: fit.anova(1), "2 or 3"),
        (lambda fit: fit.tidy(0.9), "`exponentiate`"),
    ],
)
def test_bad_calls_are_named(call, message):
    with pytest.raises(pr.PropregError, match=message):
        call(trial())
