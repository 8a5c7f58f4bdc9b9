"""Wald and likelihood-ratio tests, against statsmodels and against exact invariances."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.iolib.summary2 import summary_col
from statsmodels.othermod.betareg import BetaModel
from statsmodels.regression.linear_model import OLS

import propreg as pr
from propreg.assess.constraints import constraints


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(4), 240
    frame = pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(size=n), "g": np.tile(list("abc"), n // 3)})
    frame["year"], frame["site"] = rng.integers(2015, 2022, n).astype(float), np.arange(n) // 12
    mu = special.expit(-0.5 + 0.3 * frame.x + 0.2 * (frame.g == "b") + 0.02 * (frame.year - 2018) ** 2)
    return frame.assign(y=rng.beta(30 * mu, 30 * (1 - mu)), w=rng.integers(1, 4, n))


def ml(formula, data, family="beta", **options):
    return pr.propreg(formula, data, family, method="ml", **options)


@pytest.fixture(scope="module")
def fit(data):
    return ml("y ~ g + x + g:x | z", data)


@pytest.fixture(scope="module")
def peer(data):
    return BetaModel.from_formula("y ~ g + x + g:x", data, exog_precision_formula="z").fit(method="newton", disp=0)


@pytest.fixture(scope="module")
def on_boundary():
    # Evenly spread errors have lighter tails than any mixture.
    x = np.linspace(-1, 1, 90)
    frame = {"x": x, "y": special.expit(0.5 * x + np.tile(np.linspace(-0.3, 0.3, 9), 10))}
    return ml("y ~ x", frame, "vib", k_formula="~ x"), ml("y ~ x", frame), ml("y ~ x", frame, "vib")


def test_degrees_of_freedom_are_those_of_statsmodels(fit, peer):
    assert (fit.df_model, fit.df_resid) == (peer.df_model, peer.df_resid)


@pytest.mark.parametrize(
    "hypotheses",
    [
        "x = 0.3",
        "g[T.b] = g[T.c] = 0.1, 2 * (x - g[T.b]:x) / 3 = -0.1",
        ["g[T.c]:x", "-Intercept = 5e-1"],
        {"x": 0.2, "g[T.b]": 0},
        np.eye(8)[[1, 7]],
        (np.eye(8)[[1, 7]] + 0.5, [1, 2]),
    ],
)
def test_tests_agree_with_statsmodels(fit, peer, hypotheses):
    ours, theirs = fit.t_test(hypotheses), peer.t_test(hypotheses)
    assert type(ours) is type(theirs)
    np.testing.assert_allclose(ours.summary_frame(), theirs.summary_frame(), rtol=2e-4, atol=1e-7)
    assert str(ours).count("\n") == str(theirs).count("\n")
    for use_f in (False, True):
        ours, theirs = (each.wald_test(hypotheses, use_f=use_f, scalar=True) for each in (fit, peer))
        assert (ours.statistic, ours.df_denom) == pytest.approx((theirs.statistic, theirs.df_denom), rel=1e-4)
        assert np.log(ours.pvalue) == pytest.approx(np.log(theirs.pvalue), rel=1e-4)


def test_each_term_of_each_formula_is_tested(fit, peer):
    table = fit.wald_test_terms(combine_terms=["x"], extra_constraints=[("mine", "x = 1")]).table
    places = {"Intercept": [0], "g": [1, 2], "g:x": [4, 5], "phi_z": [7]}
    assert list(table.index) == ["Intercept", "g", "x", "g:x", "phi_Intercept", "phi_z", "x", "mine"]
    for term, rows in places.items():
        expected = peer.wald_test(np.eye(8)[rows], scalar=True)
        assert list(table.loc[term]) == pytest.approx([expected.statistic, expected.pvalue, len(rows)], rel=1e-3)
    assert table.df_constraint.iloc[-2] == 3
    assert list(fit.wald_test_terms(skip_single=True).summary_frame().index) == ["g", "g:x"]


def test_names_with_signs_of_their_own_are_read_whole():
    names = ["x", "x2", "I(x - 1)", "x:g[T.a, b = c]", "poly(x, 2)[1]", "e1"]
    matrix, values = constraints("(x2)-x*2=1e1, I(x - 1) + x:g[T.a, b = c] == poly(x, 2)[1] - e1", names)
    assert matrix.tolist() == [[-2, 1, 0, 0, 0, 0], [0, 0, 1, 1, -1, 1]]
    assert values.tolist() == [10, 0]


@pytest.mark.parametrize(
    ("hypotheses", "message"),
    [
        ("xx = 0", "Did you mean 'x'"),
        ({"xx": 0}, "Did you mean 'x'"),
        ("x * x = 0", "not linear"),
        ("1 / x = 0", "not linear"),
        ("x / 0 = 1", "infinite"),
        ("x = ", "missing"),
        ("", "missing"),
        ("(x = 0", "not closed"),
        ("x 1", "out of place"),
        ("(" * 5000, "deep"),
        ("x = x", "no parameter"),
        ("x = 0, x = 1", "contradict"),
        (np.ones(3), "shape"),
        ((np.eye(8), [1, 2]), "a value for each row"),
        (None, "matrix"),
    ],
    ids=lambda each: str(each)[:12],
)
def test_bad_hypotheses_are_refused(fit, hypotheses, message):
    with pytest.raises(pr.PropregError, match=message):
        fit.wald_test(hypotheses)


def test_an_implied_hypothesis_adds_nothing(fit):
    short, long = fit.wald_test("g[T.b] = 0, g[T.c] = 1"), fit.wald_test("g[T.b] = 0, g[T.c] = 1, g[T.c] - g[T.b] = 1")
    assert (long.statistic, long.df_denom) == pytest.approx((short.statistic, 2))


@pytest.mark.parametrize("options", [{}, {"cov_type": "cluster", "groups": "site", "weights": "w"}])
def test_a_calendar_year_loses_no_digits(data, options):
    raw = ml("y ~ year + I(year^2)", data, **options)
    centred = ml("y ~ t + I(t^2)", data.assign(t=data.year - 2018), **options)
    for ours, theirs in [
        ("year = I(year^2) = 0", "t = I(t^2) = 0"),
        ("Intercept, year, I(year^2)", "Intercept, t, I(t^2)"),
        ("Intercept + 2018 * year + 2018 * 2018 * I(year^2) = -0.5", "Intercept = -0.5"),
    ]:
        assert raw.wald_test(ours).statistic == pytest.approx(centred.wald_test(theirs).statistic, rel=1e-5)
    assert raw.t_test([1, 2018, 2018**2, 0]).sd == pytest.approx([centred.bse["Intercept"]], rel=1e-6)


def test_one_test_for_each_parameter_repeats_the_summary(data):
    fit = ml("y ~ x", data)
    result = fit.t_test(np.eye(3))
    np.testing.assert_allclose([result.effect, result.sd, result.pvalue], [fit.params, fit.bse, fit.pvalues])
    assert fit.wald_test("phi = 20").statistic == pytest.approx(((fit.params["phi"] - 20) / fit.bse["phi"]) ** 2)
    with pytest.raises(pr.PropregError, match="phi at or past an end"):
        fit.wald_test("phi = 0")


def test_a_boundary_spoils_only_its_own_tests(on_boundary):
    mixture, plain, smaller = on_boundary
    assert mixture.wald_test("x = 0.5").statistic == pytest.approx(plain.wald_test("x = 0.5").statistic, rel=1e-3)
    assert np.isnan(mixture.t_test("x = 0, p = 0.1").pvalue).tolist() == [False, True]
    assert mixture.wald_test_terms().table.pvalue.isna().tolist() == [False, False, True, True]
    with pytest.raises(pr.PropregError, match="no standard error for p"):
        mixture.wald_test("x = 0, p = 0.1")
    with pytest.warns(pr.DataWarning, match="k is on a boundary"):
        mixture.lr_test(smaller)


def test_too_few_clusters_give_no_joint_test(data):
    fit = ml("y ~ x + z + year", data, cov_type="CR1", groups="g")
    assert fit.wald_test("x, z", use_f=True).df_denom == 2
    with pytest.raises(pr.PropregError, match="singular"):
        fit.wald_test("x, z, year")


def test_the_likelihood_ratio_is_that_of_statsmodels(data, fit, peer):
    expected = 2 * (peer.llf - BetaModel.from_formula("y ~ g + x", data).fit(method="newton", disp=0).llf)
    assert fit.lr_test(ml("y ~ g + x", data)) == pytest.approx((expected, stats.chi2.sf(expected, 3), 3), abs=1e-6)


@pytest.mark.parametrize(
    ("larger", "smaller", "df"),
    [("year + I(year^2)", "I(year - 7)", 1), ("x + z", "I(x + z)", 1), ("x", "offset(0.3 * x)", 1), ("0 + g", "1", 2)],
)
def test_nesting_goes_by_the_columns_and_not_their_names(data, larger, smaller, df):
    assert ml(f"y ~ {larger}", data).lr_test(ml(f"y ~ {smaller}", data)).df == df


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"family": "vib"}, "different families.*compare"),
        ("y ~ x", {"link": "probit"}, "different links"),
        ("y ~ x", {"bounds": (0, 2)}, "different bounds"),
        ("y ~ x", {"weights": "w"}, "different `weights`"),
        ("I(1 - y) ~ x", {}, "responses"),
        ("y ~ z", {}, "not nested.*mu"),
        ("y ~ x + offset(z)", {}, "not nested.*mu"),
        ("y ~ x | x", {}, "not nested.*phi"),
        ("y ~ g * x + year | z", {}, "is the larger"),
        ("y ~ x * g | z", {}, "same model"),
    ],
)
def test_fits_that_are_not_nested_are_refused(data, fit, formula, options, message):
    with pytest.raises(pr.PropregError, match=message):
        fit.lr_test(ml(formula, data, **options))


def test_the_likelihood_ratio_minds_rows_and_robust_errors(data, fit):
    with pytest.raises(pr.PropregError, match="240 and 239"):
        fit.lr_test(ml("y ~ x", data[1:]))
    with pytest.warns(pr.DataWarning, match="cov_type"):
        fit.lr_test(ml("y ~ x", data, cov_type="HC0"))


def test_summary_col_takes_a_fit_with_an_aliased_coefficient(data):
    nested = data.assign(site=np.resize(list("abcd"), len(data)), region=np.resize(list("NNSS"), len(data)))
    fit = ml("y ~ site + region", nested)
    assert summary_col([fit]).tables[0].loc["region[T.S]"].item() == "nan"


def test_summary_col_takes_both_methods_and_tests_only_one(data, fit):
    bayes = pr.propreg("y ~ x", data, "beta", seed=1)
    table = summary_col([fit, bayes], stars=True, info_dict={"AIC": lambda each: f"{each.aic:.1f}"}).tables[0]
    assert list(table.loc["x"]) == [f"{fit.params['x']:.4f}***", f"{bayes.params['x']:.4f}"]
    assert list(table.loc["AIC"]) == [f"{fit.aic:.1f}", ""]
    assert "phi_z" in table.index
    for call in (lambda: bayes.t_test("x"), bayes.wald_test_terms, lambda: fit.lr_test(bayes)):
        with pytest.raises(pr.PropregError, match="method='ml'"):
            call()


def test_the_normal_family_is_least_squares(data):
    fit, n, q = ml("y ~ x + z", data, "normal"), len(data), 3
    ols = OLS(data.y, fit.model.exog).fit()
    np.testing.assert_allclose([fit.params[:q], fit.bse[:q]], [ols.params, ols.bse * np.sqrt((n - q) / n)], rtol=1e-5)
    assert [fit.llf, fit.aic, fit.bic] == pytest.approx([ols.llf, ols.aic + 2, ols.bic + np.log(n)])


def test_cluster_errors_have_the_small_sample_factor_of_statsmodels(data):
    fit = ml("cbind(w, 3 - w) ~ x", data, "binomial", cov_type="CR1", groups="site")
    glm = GLM(fit.model.endog, fit.model.exog, Binomial()).fit(cov_type="cluster", cov_kwds={"groups": data.site})
    np.testing.assert_allclose(fit.bse, glm.bse, rtol=1e-4)
    assert (fit.df_model, fit.df_resid) == (glm.df_model, glm.df_resid)
