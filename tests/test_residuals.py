import numpy as np
import pytest
import simulated
from brute_force import EXACT_CASES, MODELS, Brute, data, fitted, level_effects, quick, response, weights
from numpy.testing import assert_allclose
from scipy import special, stats

import propreg as pr


@pytest.mark.parametrize(("name", "method"), EXACT_CASES)
def test_residuals_match_brute_force(name, method):
    fit, brute, y = fitted(name, method), Brute(name, method), response(name)
    raw = y - brute.mean().mean(axis=0)
    assert_allclose(fit.residuals("raw"), raw, atol=1e-6)
    assert fit.sav() == pytest.approx(np.abs(raw) @ weights(name))

    effects = level_effects(fit).mean(axis=0)[np.arange(90) % 9] if name == "grouped" else None
    centre = Brute(name, method, draws=fit.params.to_frame().T, effects=effects)
    assert_allclose(fit.residuals("pearson"), ((y - centre.mean()) / np.sqrt(centre.var()))[0], atol=1e-5)

    if name == "grouped":
        return  # Its quantile residuals leave each row out, and have tests of their own.
    place, upto, mass = special.ndtr(fit.residuals()), brute.cdf(y).mean(axis=0), brute.mass(y).mean(axis=0)
    assert place.index.equals(data().index)
    assert ((place > upto - mass - 1e-7) & (place < upto + 1e-7)).all()
    assert fit.residuals(seed=1).equals(fit.residuals(seed=2)) != mass.any()


@pytest.mark.parametrize("name", ["masses", "ordbeta", "betabinomial", "stable"])
def test_quantile_residuals_of_a_true_model_are_normal(name):
    formula, options = MODELS[name]
    rows = data().iloc[np.arange(1500) % 90].reset_index(drop=True)
    rows["s" if "cbind" in formula else formula.split()[0]] = fitted(name, "ml").simulate(1, rows, seed=0)[0]
    assert stats.kstest(quick(formula, rows, method="ml", **options).residuals(), "norm").pvalue > 0.05


def test_far_tails_keep_their_digits():
    rows = simulated.line(400).assign(n=200, s=lambda rows: np.random.default_rng(0).binomial(200, 0.3, 400))
    rows.loc[0, ["y", "s"]] = 1 - 1e-9, 150
    fit = quick("y ~ 1", rows, "beta", method="ml")
    mu, phi = special.expit(fit.params["Intercept"]), fit.params["phi"]
    assert fit.residuals()[0] == pytest.approx(stats.norm.isf(stats.beta.sf(rows.y[0], mu * phi, (1 - mu) * phi)))
    low, high = stats.norm.isf(stats.binom.sf([149, 150], 200, rows.s.mean() / 200))
    assert 10 < low < quick("cbind(s, n - s) ~ 1", rows, "binomial", method="ml").residuals()[0] < high


def test_br_masks_the_rowers_that_the_other_families_show(rowers):
    fits = {
        family: quick("I(Bfat / 100) ~ LBM", rowers, family, priors="published", draws=1000)
        for family in ("vib", "fb", "beta", "br")
    }
    for family, fit in fits.items():
        beyond = np.flatnonzero(fit.residuals("pearson").abs() > 2) + 1
        assert list(beyond) == ([] if family == "br" else [16, 30])
    ratios = {
        family: fit.predict(type="variance") / fits["fb"].predict(type="variance") for family, fit in fits.items()
    }
    assert ratios["br"].min() > 4 and ratios["br"].max() > 15 and max(ratios["vib"].max(), ratios["beta"].max()) < 3


def test_sav_matches_a_clean_response_to_the_rows_used():
    rows = data().assign(x=data().x.mask(data().index == "r3"))
    fit, clean = quick("real ~ x", rows, "normal", method="ml"), 100 + 5 * data().x
    expected = (clean - fit.fittedvalues).abs().sum()
    assert_allclose([fit.sav(clean[::-1]), fit.sav(clean.to_numpy()), fit.sav(list(clean.drop("r3")))], expected)
    with pytest.raises(pr.PropregError, match="89 rows"):
        fit.sav([1, 2])


def test_refusals():
    with pytest.raises(pr.PropregError, match="quantile"):
        fitted("stable").residuals("pearson")
    with pytest.raises(pr.PropregError, match="'pearson'"):
        fitted("vib").residuals("person")


def test_sav_passes_over_rows_of_weight_zero():
    counts, clean = np.arange(90) % 3, 100 + 5 * data().x
    fit = quick("real ~ x", data(), "normal", method="ml", weights=counts)
    assert fit.sav(clean.to_numpy()) == pytest.approx((clean - fit.predict(data())).abs() @ counts)
    for wrong in ([[1], [1, 2]], clean * np.nan):
        with pytest.raises(pr.PropregError, match="`y` must hold"):
            fit.sav(wrong)


@pytest.mark.parametrize("method", ["nuts", "ml"])
@pytest.mark.parametrize("family", ["beta", "vib"])
def test_a_true_mixed_model_with_few_rows_a_group_has_normal_residuals(family, method):
    fit = quick("y ~ x + (1 | g)", simulated.grouped(150, 3, 0.8, phi=40), family, method=method)
    assert fit.residuals().std() == pytest.approx(1, abs=0.06)
    assert stats.kstest(fit.residuals(), "norm").pvalue > 0.05
    assert fit.outliers().flag.mean() < 0.01


def test_mixed_residuals_are_the_normal_models_exact_left_out_ones():
    rows = simulated.grouped(60, 3, 0.8)
    fit = quick("qlogis(y) ~ x + (1 | g)", rows, "normal", method="ml")
    same = np.equal.outer(*[rows.g.to_numpy()] * 2)
    precision = np.linalg.inv(fit.params["sd(Intercept|g)"] ** 2 * same + fit.params["sigma"] ** 2 * np.eye(180))
    gaps = special.logit(rows.y) - fit.params["Intercept"] - fit.params["x"] * rows.x
    assert_allclose(fit.residuals(), precision @ gaps / np.sqrt(precision.diagonal()), atol=0.15)
