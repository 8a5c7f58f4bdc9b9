"""A large factor is absorbed. Every answer must be the one that its columns give when they are written out."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special
from simulated import beta_draws

import propreg as pr
from propreg.formula import large_factor

LEVELS = 12
NEW = {"x": [0.3, -1.0, 2.0], "z": [0.0, 1.0, -1.0], "f": ["a", "c", "b"], "g": ["l03", "l00", "l11"]}


def panel(levels=LEVELS, rows=240, seed=0):
    """x varies with the level, a fifth of the rows are wide, and the clusters t cross the levels."""
    rng, g = np.random.default_rng(seed), np.arange(rows) % levels
    x = rng.normal(size=rows) + 2 * g / levels
    eta = -1 + 0.5 * x + rng.normal(0, 0.5, levels)[g]
    y, hits = beta_draws(rng, eta, np.where(rng.random(rows) < 0.2, 4, 80)), rng.binomial(5, special.expit(eta))
    columns = {"z": rng.normal(size=rows), "f": rng.choice(list("abc"), rows), "t": rng.integers(6, size=rows)}
    columns |= {"w": rng.integers(1, 4, rows), "u": rng.uniform(0.5, 2, rows), "ends": y * (rng.random(rows) > 0.1)}
    return pd.DataFrame({"y": y, "x": x, "g": [f"l{level:02d}" for level in g], "s": hits, **columns})


DATA = panel()


def both(formula, family="beta", data=DATA, method="ml", **options):
    """The fit with the factor absorbed, and the one with its columns."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(large_factor, "MANY_LEVELS", LEVELS)
        absorbed = pr.propreg(formula, data, family, method=method, **options)
    dense = pr.propreg(formula, data, family, method=method, **options)
    assert absorbed.model.factor is not None and dense.model.factor is None
    return absorbed, dense


def assert_alike(one, other, tolerance=1e-4):
    one, other = (each.select_dtypes("number") if isinstance(each, pd.DataFrame) else each for each in (one, other))
    assert list(one.index) == list(other.index)
    np.testing.assert_allclose(one, other, rtol=tolerance, atol=tolerance / 100)


@pytest.fixture(scope="module")
def fits():
    return both("y ~ x + g + f | z")


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("y ~ 0 + x + g", "beta", {"weights": "w"}),
        ("y ~ C(g, contr.SAS) + x + offset(z / 9)", "beta", {"cov_type": "expected"}),
        ("y ~ g + x", "vib", {}),
        ("y ~ g + x", "stable", {}),
        ("ends ~ g + x", "ordbeta", {}),
        ("y ~ x + g | z", "beta", {"cov_type": "HC0"}),
        ("y ~ x + g", "beta", {"weights": "u"}),
        ("y ~ x + g", "fractional", {"cov_type": "HC1", "weights": "w"}),
        ("y ~ x + g", "fractional", {"cov_type": "nonrobust"}),
        ("y ~ x + g", "fractional", {"cov_type": "CR1", "groups": "t"}),
        ("y ~ x + g", "fractional", {"cov_type": "cluster", "groups": "g"}),
        ("cbind(s * (g != 'l03'), 5 - s) ~ x + g", "binomial", {}),
        ("cbind(s * (g != 'l00'), 6 - s) ~ x + g", "binomial", {}),
    ],
)
def test_estimates_and_covariances(formula, family, options):
    absorbed, dense = both(formula, family, DATA.assign(s=DATA.s.clip(upper=4)), **options)
    assert absorbed.converged and absorbed.df_resid == dense.df_resid
    assert_alike(absorbed.params, dense.params)
    assert_alike(absorbed.bse, dense.bse)
    assert_alike(absorbed.conf_int(), dense.conf_int())
    assert_alike(absorbed.cov_params(), dense.cov_params(), 1e-3)


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("y ~ g + s(x) + f", "beta", {}),
        ("y ~ 0 + g + te(x, z) | z", "beta", {"weights": "w"}),
        ("y ~ s(x, by=f) + f + g", "beta", {"cov_type": "expected"}),
        ("y ~ g + s(x)", "vib", {}),
        ("y ~ g + s(x)", "beta", {"weights": "u"}),
        ("y ~ g + s(x)", "fractional", {}),
        ("y ~ g + z + s(x)", "fractional", {"cov_type": "CR1", "groups": "t"}),
        ("cbind(s * (g != 'l03'), 6 - s) ~ s(x) + g", "binomial", {}),
    ],
)
def test_beside_smooths(formula, family, options):
    absorbed, dense = both(formula, family, DATA.assign(x=DATA.x + np.sin(2 * DATA.x) / 3), **options)
    assert absorbed.converged and absorbed.df_resid == pytest.approx(dense.df_resid, abs=0.02)
    assert_alike(absorbed.smooths.edf, dense.smooths.edf, 0.01)
    assert_alike(absorbed.bse, dense.bse, 0.01)
    assert not ((absorbed.params - dense.params).abs() > 0.05 * dense.bse).any()
    assert_alike(*(fit.predict(DATA[:3], interval="mean") for fit in (absorbed, dense)), 0.005)


def test_the_jackknife_across_levels_is_exact_for_the_other_coefficients():
    absorbed, dense = both("y ~ x + z + g", "fractional", cov_type="cluster", groups="t")
    assert_alike(absorbed.bse[["x", "z"]], dense.bse[["x", "z"]], 1e-8)
    assert_alike(absorbed.bse, dense.bse, 0.1)


def test_fractional_is_statsmodels_glm_with_sandwich_errors():
    data = panel(250, 1500)
    fit = pr.propreg("y ~ x + g", data, "fractional")
    glm = sm.GLM(data.y, fit.model.exog, sm.families.Binomial()).fit(cov_type="HC0", tol=1e-12)
    assert fit.model.factor is not None and fit.model.exog_names == list(fit.params.index)
    np.testing.assert_allclose([fit.params, fit.bse], [glm.params, glm.bse], rtol=1e-6, atol=1e-8)


RESULTS = {
    "predict": lambda fit: fit.predict(NEW, interval="mean"),
    "effects": lambda fit: fit.marginal_effects("x"),
    "means": lambda fit: fit.means("g"),
    "contrasts": lambda fit: fit.contrasts("f"),
    "anova": lambda fit: fit.anova(),
    "anova3": lambda fit: fit.anova(3),
    "terms": lambda fit: fit.wald_test_terms().table.sort_index(),
    "t_test": lambda fit: fit.t_test("Intercept = 0, g[T.l02] - g[T.l07] + x = 0").summary_frame(),
    "wald_test": lambda fit: pd.Series(fit.wald_test("g[T.l02] = 0, Intercept + x = 0").statistic),
    "residuals": lambda fit: fit.residuals("pearson"),
}


@pytest.mark.parametrize("name", RESULTS)
@pytest.mark.parametrize("cov_type", [None, "HC0"])
def test_results(name, cov_type):
    assert_alike(*map(RESULTS[name], both("y ~ x + g + f | z", cov_type=cov_type)), 1e-3)


def test_criteria_and_likelihood_ratios(fits):
    assert fits[0].aic == pytest.approx(fits[1].aic)
    without, smaller = pr.propreg("y ~ x + f | z", DATA, "beta", method="ml"), both("y ~ g | z")
    for other in (without, *smaller):
        for fit in fits:
            np.testing.assert_allclose(fit.lr_test(other), fits[1].lr_test(other if other is without else smaller[1]))
    with pytest.raises(pr.PropregError, match="not nested"):
        without.lr_test(smaller[0])


def test_outliers_and_profiles(fits):
    absorbed, dense = (fit.outliers() for fit in fits)
    assert_alike(absorbed.cooks_distance, dense.cooks_distance, 1e-3)
    np.testing.assert_allclose(absorbed.tail_probability, dense.tail_probability, atol=0.03)
    others = ["x", "f[T.c]", "phi_z"]
    assert_alike(*(fit.conf_int(method="profile").loc[others] for fit in fits), 1e-3)


def test_the_summary_folds_the_levels(fits):
    text = " ".join(str(fits[0]).split())
    assert "g[T." not in text and "f[T.b]" in text and "12 levels" in text


@pytest.mark.parametrize(("family", "terms"), [("beta", "x"), ("vib", "x"), ("beta", "z + s(x)")])
def test_the_posterior(family, terms):
    absorbed, dense = both(f"y ~ {terms} + g", family, method="nuts", seed=1)
    assert absorbed.converged
    assert ((absorbed.params - dense.params).abs() / dense.bse).max() < 0.15
    assert_alike(absorbed.bse, dense.bse, 0.15)
    assert_alike(absorbed.predict(NEW), dense.predict(NEW), 0.02)
    assert_alike(absorbed.anova().statistic, dense.anova().statistic, 0.15)


@pytest.mark.parametrize("options", [{"cov_type": "CR1", "groups": "t"}, {"method": "nuts", "seed": 1}])
def test_saving_and_pickling(options, tmp_path):
    fit = both("y ~ x + g", **options)[0]
    fit.save(tmp_path / "fit")
    for copy in (pr.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit))):
        assert_alike(copy.bse, fit.bse, 1e-12)
        assert_alike(copy.predict(NEW, interval="mean"), fit.predict(NEW, interval="mean"), 1e-12)


def test_a_column_that_is_constant_within_levels_is_found():
    data = panel(250, 1000).assign(size=lambda rows: rows.groupby("g").x.transform("mean"))
    with pytest.raises(pr.PropregError, match="aliased"):
        pr.propreg("y ~ g + size", data, "beta", method="ml")
    data = panel(11_000, 22_000).assign(size=lambda rows: rows.groupby("g").x.transform("mean"))
    with pytest.raises(pr.PropregError, match="constant within the levels of g"):
        pr.propreg("y ~ g + size", data, "beta", method="ml")


def test_memory_goes_as_rows_plus_levels():
    data = panel(20_000, 100_000)
    tracemalloc.start()
    try:
        fit = pr.propreg("y ~ x + g", data, "fractional")
        bands, text = fit.predict(interval="mean"), str(fit)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100e6 and len(text) < 3000
    assert abs(fit.params["x"] - 0.5) < 4 * fit.bse["x"] and bands.notna().all().all()
    with pytest.raises(pr.PropregError, match="limit is 10,000 parameters"):
        fit.cov_params()
