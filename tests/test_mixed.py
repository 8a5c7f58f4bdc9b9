"""Group effects by maximum likelihood, against glmmTMB and lme4. See reference/mixed/make_reference.R."""

import functools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import propreg as pr
from propreg.families import FAMILIES

FOLDER = Path(__file__).parent / "reference" / "mixed"
DATA, EXPECTED = pd.read_csv(FOLDER / "data.csv"), json.loads((FOLDER / "expected.json").read_text())
CASES = EXPECTED["cases"]


@functools.cache
def fitted(name):
    return pr.propreg(CASES[name]["formula"], DATA, method="ml", **CASES[name]["arguments"])


@pytest.mark.parametrize("name", CASES)
def test_a_fit_equals_that_of_r(name):
    fit, case = fitted(name), CASES[name]
    count = len(case["estimates"])
    assert fit.converged
    assert np.abs((fit.params[:count] - case["estimates"]) / case["errors"]).max() < 0.005
    np.testing.assert_allclose(fit.bse[:count], case["errors"], rtol=0.02 if name == "normal" else 0.003)
    assert fit.llf == pytest.approx(case["llf"], abs=0.002)
    assert fit.aic == pytest.approx(case["aic"], abs=0.004)
    spread = fit.params[[each for grouping in fit.model.predictors[0].groupings for each in grouping.names]]
    np.testing.assert_allclose(np.sort(spread), np.sort(np.ravel(case["spread"])), rtol=0.003, atol=0.002)


@pytest.mark.parametrize("name", ["intercept", "slopes", "nested", "crossed", "ordered", "inflated"])
def test_effects_and_predictions_have_the_errors_of_glmmtmb(name):
    fit, case = fitted(name), CASES[name]
    (effects,) = (
        table for key, table in fit.random_effects.items() if {*key.split(":")} == {*case["grouping"].split(":")}
    )
    np.testing.assert_allclose(np.sort(effects["estimate"]), case["effects"], atol=2e-4)
    np.testing.assert_allclose(np.sort(effects["sd"]), case["effect_sds"], rtol=0.003)
    bands = fit.predict(DATA[:10], type="link", interval="mean")
    np.testing.assert_allclose(bands["estimate"], case["link"], atol=2e-4)
    np.testing.assert_allclose((bands["upper"] - bands["lower"]) / (2 * 1.959964), case["link_errors"], rtol=0.003)


def test_profile_intervals_equal_those_of_lme4():
    fit = pr.propreg("real ~ x + z + (1 | g)", DATA, "normal", method="ml")
    ends = fit.conf_int(method="profile").loc[["sd(Intercept|g)", "sigma", "Intercept", "x", "z"]]
    np.testing.assert_allclose(ends, EXPECTED["profile"], rtol=1e-3)


def ml(formula, data=DATA, family="beta", **options):
    return pr.propreg(formula, data, family, method="ml", **options)


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_fits_nested_and_crossed_effects(name):
    family = FAMILIES[name]
    response = "cbind(s, trials - s)" if family.support.counts else "ordered" if family.masses else "y"
    fit = ml(f"{response} ~ x + (1 | site / g) + (1 | h)", DATA[:200], name)
    assert fit.converged
    assert fit.params["x"] > 3 * fit.bse["x"] > 0
    assert ("variational Laplace" if family.robust else "Laplace") == fit.estimate.conditional.method


def test_the_summary_names_the_integral():
    assert "Laplace" in str(fitted("intercept")) and "quadrature" not in str(fitted("intercept"))
    assert "adaptive quadrature" in str(fitted("binary"))
    assert "underrate the sds" in " ".join(str(ml("binary ~ x + (1 | pair) + (1 | h)", family="binomial")).split())


def unvarying():
    """Every level has the same responses, and each pair of rows the same slope about its level's mean."""
    x, noise = np.tile([-1.0, -1, 1, 1], 12), np.tile([-0.3, 0.3], 24)
    return pd.DataFrame({"x": x, "g": np.arange(48) // 4, "y": special.expit(0.4 * x + noise)})


@pytest.mark.parametrize("term", ["(1 | g)", "(1 + x | g)", "(1 + x || g)"])
def test_an_sd_of_zero_leaves_the_fit_without_the_term(term):
    fit, plain = ml(f"y ~ x + {term}", unvarying()), ml("y ~ x", unvarying())
    assert fit.converged and "sd(Intercept|g) is 0" in " ".join(str(fit).split())
    assert (fit.params[3:] == 0).all() and fit.bse[3:].isna().all()
    np.testing.assert_allclose(fit.bse[:3], plain.bse, rtol=1e-3)
    assert fit.llf == pytest.approx(plain.llf, abs=1e-6)
    assert fit.lr_test(plain).pvalue == 1
    assert (fit.random_effects["g"][["estimate", "sd"]] == 0).all(axis=None)
    with pytest.warns(pr.DataWarning, match="not in the fitted data"):
        assert np.isfinite(fit.predict({"x": [1.0], "g": [99]}, interval="prediction")).all(axis=None)


def test_a_correlation_of_one_leaves_the_other_errors():
    data = unvarying()
    data["y"] = special.logit(data.y) + np.linspace(-1, 1, 12)[data.g] * (1 + 0.5 * data.x)
    fit = ml("y ~ x + (1 + x | g)", data, "normal")
    assert fit.converged and "cor(Intercept,x|g) is 1" in " ".join(str(fit).split())
    assert fit.params["cor(Intercept,x|g)"] == 1 and fit.bse.isna().sum() == 1
    # The same model, with its one source of variation written out.
    single = ml("y ~ x + (0 + I(1 + 0.5 * x) | g)", data, "normal")
    assert fit.llf == pytest.approx(single.llf, abs=1e-5)
    np.testing.assert_allclose(fit.bse[:3], single.bse[:3], rtol=1e-3)
    assert np.isfinite(fit.predict(interval="mean", population=True)).all(axis=None)


def test_a_variance_is_tested_by_the_boundary_mixture():
    slopes, intercept = fitted("slopes"), fitted("intercept")
    ratio = 2 * (CASES["slopes"]["llf"] - CASES["intercept"]["llf"])
    mixture = (stats.chi2.sf(ratio, 1) + stats.chi2.sf(ratio, 2)) / 2
    assert slopes.lr_test(intercept) == pytest.approx((ratio, mixture, 2), rel=1e-3, abs=0)
    test = intercept.lr_test(ml("y ~ x + z"))
    assert (test.df, test.pvalue) == (1, pytest.approx(stats.chi2.sf(test.statistic, 1) / 2, abs=0))
    for smaller in ("y ~ x + (1 + x | g)", "y ~ x + z + (1 + x || g)"):
        test = slopes.lr_test(ml(smaller))
        assert (test.df, test.pvalue) == (1, pytest.approx(stats.chi2.sf(test.statistic, 1), abs=0))


@pytest.mark.parametrize(
    "formula, options, message",
    [
        ("y ~ x + z + (1 | h)", {}, "not nested"),
        ("y ~ x + z + (0 + z | g)", {}, "not nested"),
        ("y ~ x + z + (1 | g)", {"group_law": "student"}, "different laws"),
    ],
)
def test_other_group_terms_are_no_special_case(formula, options, message):
    with pytest.raises(pr.PropregError, match=message):
        fitted("slopes").lr_test(ml(formula, **options))


def test_wald_tests_take_coefficients_and_refuse_an_sd_of_zero():
    fit = fitted("slopes")
    assert fit.t_test("x = 0").tvalue == pytest.approx(fit.tvalues["x"])
    assert fit.pvalues[fit.model.groupings[0].names].isna().all()
    with pytest.raises(pr.PropregError, match="lr_test"):
        fit.wald_test(1.0 * (fit.params.index == "sd(x|g)"))


@pytest.mark.parametrize("family", ["beta", "vib"])
def test_weights_are_repeats_and_units_do_not_matter(family):
    data = DATA[DATA.g <= 20].assign(w=lambda rows: 1 + rows.z)
    fit = ml("y ~ x + (1 + x | g)", data, family, weights="w")
    repeated = ml("y ~ x + (1 + x | g)", data.loc[data.index.repeat(data.w)].eval("x = 2000 + x / 1000"), family)
    assert repeated.llf == pytest.approx(fit.llf, abs=2e-3)
    for name in ("x", "sd(x|g)"):
        assert repeated.params[name] / 1000 == pytest.approx(fit.params[name], rel=1e-3)
        assert repeated.bse[name] / 1000 == pytest.approx(fit.bse[name], rel=5e-3)


def test_an_odd_level_is_flagged_and_does_not_drag_the_slope():
    rng = np.random.default_rng(3)
    x, g = rng.normal(size=20), np.arange(200) // 10
    mu = np.where(g == x.argmax(), 0.02, special.expit(-1 + 0.5 * x + rng.normal(0, 0.2, 20))[g])
    data = pd.DataFrame({"y": rng.beta(50 * mu, 50 * (1 - mu)), "x": x[g], "g": g})
    fit, dragged = ml("y ~ x + (1 | g)", data, "vib"), ml("y ~ x + (1 | g)", data)
    without = ml("y ~ x + (1 | g)", data[g != x.argmax()]).params["x"]
    assert abs(fit.params["x"] - without) < 0.05 and dragged.params["x"] < without - 0.2
    assert np.flatnonzero(fit.random_effects["g"]["flag"]).tolist() == [x.argmax()]


def test_a_saved_fit_keeps_the_uncertainty_of_its_effects(tmp_path):
    fit = fitted("crossed")
    fit.save(tmp_path / "fit.propreg")
    loaded = pr.load(tmp_path / "fit.propreg")
    assert str(loaded) == str(fit)
    pd.testing.assert_frame_equal(loaded.random_effects["h"], fit.random_effects["h"])
    for interval in ("mean", "prediction"):
        pd.testing.assert_frame_equal(*(each.predict(DATA[:3], interval=interval) for each in (loaded, fit)))


@pytest.mark.parametrize(
    "options, message",
    [
        ({"family": "fractional"}, "density"),
        ({"cov_type": "HC0"}, "cov_type"),
        ({"bias": "reduced"}, "bias"),
        ({"weights": "y"}, "Sampling weights"),
    ],
)
def test_what_needs_independent_rows_is_refused(options, message):
    with pytest.raises(pr.PropregError, match=message):
        ml("y ~ x + (1 | g)", **options)


def test_too_many_crossed_effects_are_refused():
    rows = np.arange(12_000)
    data = {"y": np.random.default_rng(0).random(len(rows)), "g": rows // 2, "h": rows % 5001}
    with pytest.raises(pr.PropregError, match="5,001 effects of h that cross g"):
        ml("y ~ 1 + (1 | g) + (1 | h)", data)


def test_an_optimum_on_a_kink_has_standard_errors():
    rng, n = np.random.default_rng(2), 240
    x, g, h = rng.normal(size=n), rng.integers(0, 20, n), rng.integers(0, 8, n)
    slopes, intercepts, noise = (rng.normal(size=levels) for levels in (20, 20, 8))
    mu = special.expit(-0.7 + (0.7 + 0.3 * slopes[g]) * x + 0.5 * intercepts[g] + 0.2 * noise[h])
    y = rng.beta(50 * mu, 50 * (1 - mu))
    y[:12] = rng.uniform(0.9, 0.99, 12)
    data = pd.DataFrame({"x": x, "y": y, "g": g})
    fit, clean = pr.propreg("y ~ x + (x | g)", data, "fb", method="ml"), data[12:]
    assert fit.converged
    assert fit.bse["x"] == pytest.approx(pr.propreg("y ~ x + (x | g)", clean, "beta", method="ml").bse["x"], rel=0.4)
