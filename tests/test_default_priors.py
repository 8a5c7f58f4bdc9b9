"""The default priors and guards: free of units, wide enough, and proof against a collapsing component."""

import warnings

import numpy as np
import pandas as pd
import pytest
from simulated import beta_draws, line

import propreg as pr
from propreg.model.prior import JointPrior

METHODS = ["nuts", "ml"]


@pytest.mark.parametrize("family", ["beta", "vib"])
@pytest.mark.parametrize("phi", [0.1, 1e6, 1e8])
def test_extreme_precisions_are_recovered(family, phi):
    data = line(200, phi)
    if phi < 1:
        # A double cannot hold the values next to 1, so keep to the side where it can.
        data = line(400, phi, seed=3, intercept=-3.0, slope=0.1)
        data = data[(data.y > 1e-300) & (data.y < 1 - 1e-15)]
    fit = pr.propreg("y ~ x", data, family, seed=1)
    assert 0.7 < fit.params["phi"] / phi < 1.7


@pytest.mark.parametrize("family", ["beta", "vib", "stable"])
def test_predictions_do_not_depend_on_units_or_coding(family):
    data = line(25, inflated=0.1)
    moved = data.assign(x=1e9 * data.x, z=data.z + 2000, f=data.f.map({"a": "z", "b": "y", "c": "x"}))
    one, other = (pr.propreg("y ~ x + z + I(z^2) + f", each, family, draws=2500, seed=1) for each in (data, moved))
    first, second = one.predict(interval="mean"), other.predict(interval="mean")
    assert ((first - second).abs().max(axis=1) < 0.08 * (first.upper - first.lower)).all()


@pytest.mark.parametrize("family", ["normal", "stable"])
def test_the_responses_units_do_not_matter(family):
    data = line(40)
    one, other = (pr.propreg(f"{y} ~ x", data, family, seed=1) for y in ("y", "I(1e9 + 1e7 * y)"))
    assert other.params["x"] / 1e7 == pytest.approx(one.params["x"], abs=0.1 * one.bse["x"])
    assert other.params["sigma"] / 1e7 == pytest.approx(one.params["sigma"], abs=0.1 * one.bse["sigma"])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("phi", "outlier"), [(1e5, 0.95), (1e5, 1e-9), (1e8, 0.02)])
def test_a_gross_outlier_leaves_the_slope_alone(method, phi, outlier):
    clean = line(100, phi, seed=2)
    dirty = clean.assign(y=clean.y.mask(clean.x == clean.x.max(), outlier))
    before, after = pr.propreg("y ~ x", clean, "beta", method="ml"), pr.propreg("y ~ x", dirty, method=method, seed=1)
    assert abs(after.params["x"] - before.params["x"]) < 0.7 * before.bse["x"]
    assert after.bse["x"] < 1.25 * before.bse["x"]


@pytest.mark.parametrize("seed", range(3))
def test_no_mixture_collapses_onto_rounded_responses(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {"g": np.tile(["a", "b"], 50), "y": beta_draws(rng, np.full(100, np.log(1 / 9)), 1000).round(2)}
    )
    beta, names = pr.propreg("y ~ g", data, "beta", seed=1), ["Intercept", "g[T.b]"]
    fits = {family: pr.propreg("y ~ g", data, family, seed=1) for family in ("vib", "br")}
    with warnings.catch_warnings():
        # On clean, precise data the flexible beta's p and w are not identified, and a few draws may diverge.
        warnings.simplefilter("ignore", pr.ConvergenceWarning)
        fits["fb"] = pr.propreg("y ~ g", data, "fb", seed=1)
    assert ((fits["vib"].params - beta.params).abs() / beta.bse)[names].max() < 0.3
    assert (fits["vib"].bse / beta.bse)[names].max() < 1.25
    assert all((fit.bse / beta.bse)[names].min() > 0.75 for fit in fits.values())


def test_the_rowers_precision_is_the_same_for_every_seed(rowers):
    phis = [pr.propreg("I(Bfat / 100) ~ LBM * sex", rowers, seed=seed).params["phi"] for seed in range(8)]
    assert max(phis) < 1.1 * min(phis)


@pytest.mark.parametrize("method", METHODS)
def test_rounding_is_the_spread_of_precise_data(method):
    data = line(200, 1e6).round({"y": 2})
    reference = pr.propreg("y ~ x", data[1:], "beta", method="ml")
    data.loc[0, "y"] = 0.9
    fit = pr.propreg("y ~ x", data, method=method, seed=1)
    assert fit.params["phi"] == pytest.approx(reference.params["phi"], rel=0.25)


def log_prior_ratios(fit, coefficients):
    """The log-prior at each row of the mean's coefficients, less that at the first."""
    mean, prior = fit.model.predictors[0], JointPrior(fit.model)
    parts = [each for each in prior.parts if each.start == 0]
    standard = [(coefficients @ mean.basis.root.T @ each.weights - each.prior.mean) / each.prior.sd for each in parts]
    log_prior = -0.5 * np.square(standard).sum(axis=0)
    return log_prior - log_prior[0]


def rare_level():
    """0 successes in 5 rows, beside a tenth of 995."""
    return pd.DataFrame(
        {
            "y": np.r_[np.zeros(5), np.arange(995) % 10 == 0],
            "arm": ["rare"] * 5 + ["common"] * 995,
            "x": np.arange(1000) % 3,
        }
    )


def test_the_prior_does_not_widen_for_a_rare_level():
    fit = pr.propreg("y ~ arm", rare_level(), "binomial", seed=1)
    low, high = fit.conf_int().loc["arm[T.rare]"]
    assert -9 < low < -5 and 0.5 < high < 2


@pytest.mark.parametrize("terms", ["arm", "arm * x", "I(1 * (arm == 'rare')) + x + offset(x / 2)"])
def test_merging_binary_rows_leaves_the_prior_as_it_is(terms):
    rows = rare_level()
    counts = rows.groupby(["arm", "x"], as_index=False).y.agg(["sum", "size"])
    weighted = rows.value_counts().reset_index()
    fits = [
        pr.propreg(f"y ~ {terms}", rows, "binomial", method="ml"),
        pr.propreg(f"y ~ {terms}", weighted, "binomial", method="ml", weights="count"),
        pr.propreg(f"cbind(sum, size - sum) ~ {terms}", counts, "binomial", method="ml"),
    ]
    coefficients = np.random.default_rng(0).normal(0, 3, (8, len(fits[0].params)))
    for merged in fits[1:]:
        np.testing.assert_allclose(log_prior_ratios(merged, coefficients), log_prior_ratios(fits[0], coefficients))


@pytest.mark.parametrize("family", ["beta", "vib"])
def test_merging_equal_rows_by_weights_changes_no_answer(family):
    merged = line(40, inflated=0.1).assign(w=lambda rows: np.where(rows.f == "a", 1, 4))
    rows = merged.loc[merged.index.repeat(merged.w)]
    one, other = (
        pr.propreg("y ~ x + f", rows, family, method="ml"),
        pr.propreg("y ~ x + f", merged, family, method="ml", weights="w"),
    )
    np.testing.assert_allclose([one.params, one.bse], [other.params, other.bse], rtol=1e-4)
    coefficients = np.random.default_rng(0).normal(0, 1, (8, 4))
    np.testing.assert_allclose(log_prior_ratios(one, coefficients), log_prior_ratios(other, coefficients), atol=0.01)


@pytest.mark.parametrize(
    ("terms", "recoded"), [("f + x", "x + C(f, contr.sum)"), ("f * h", "0 + f:h"), ("f * x", "0 + f + f:x")]
)
def test_the_prior_does_not_depend_on_a_factors_coding(terms, recoded):
    data = line(90).assign(h=np.where(np.arange(90) < 20, "few", "many"))
    one, other = (pr.propreg(f"y ~ {each}", data, "beta", method="ml") for each in (terms, recoded))
    coefficients = np.random.default_rng(0).normal(0, 2, (8, one.model.exog.shape[1]))
    same = np.linalg.lstsq(other.model.exog, one.model.exog @ coefficients.T)[0].T
    np.testing.assert_allclose(log_prior_ratios(one, coefficients), log_prior_ratios(other, same), atol=1e-6)
