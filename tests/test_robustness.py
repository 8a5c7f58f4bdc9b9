import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import propreg as pr
from propreg import robustness as rb

AIS = pr.load_dataset("ais")
ROWERS = AIS.query("sport == 'Row'")
OUTLIERS = ROWERS.index[[15, 29]]


@cache
def published(family, outliers=True):
    data = ROWERS if outliers else ROWERS.drop(OUTLIERS)
    with warnings.catch_warnings(action="ignore", category=pr.ConvergenceWarning):
        return pr.propreg("I(Bfat / 100) ~ LBM", data, family, priors="published", draws=3000, seed=1)


def test_perturbation_adds_log_odds_and_can_be_undone():
    y, delta = np.random.default_rng(0).uniform(0.001, 0.999, (2, 200))
    moved = rb.perturb(y, delta)
    np.testing.assert_allclose(special.logit(moved), special.logit(y) + special.logit(delta), atol=1e-9)
    np.testing.assert_allclose(rb.perturb(moved, 1 - delta), y)
    np.testing.assert_array_equal(rb.perturb([0, 1, np.nan], 0.9), [0, 1, np.nan])
    assert rb.perturb(0.3, [0, 0.5, 1]).tolist() == [0, 0.3, 1]
    assert rb.perturb(pd.Series([0.5], ["a"]), 0.8).to_dict() == {"a": 0.8}


@pytest.mark.parametrize(
    ("y", "delta"), [(20, 0.6), (0.2, 1.5), (0.2, np.nan), (0, 1), ("a", 0.6), ([0, 1], [0.5] * 3)]
)
def test_impossible_perturbations_are_refused(y, delta):
    with pytest.raises(pr.PropregError):
        rb.perturb(y, delta)


@pytest.mark.parametrize(
    ("scenario", "raised", "lowered"),
    [("I", [0, 1, 2, 3], []), ("II", [12, 37, 62, 87], []), ("III", [0, 1], [98, 99])],
)
def test_scenarios_move_the_right_rows(scenario, raised, lowered):
    x, y = np.random.default_rng(0).permutation(100), np.full(100, 0.5)
    expected = np.select([np.isin(x, raised), np.isin(x, lowered)], [0.75, 0.25], 0.5)
    np.testing.assert_allclose(rb.contaminate(x, y, scenario, 0.75), expected)
    assert (y == 0.5).all()


@pytest.mark.parametrize(("family", "paper"), [("vib", 0.264), ("fb", 0.406), ("br", 0.709), ("beta", 0.906)])
def test_curve_distances_of_section_5_1(family, paper):
    assert rb.curve_distance(published(family), published(family, False), "LBM") == pytest.approx(paper, abs=0.03)


def test_curve_distance_against_quadrature():
    a, b = (
        pr.propreg("Bfat ~ log(LBM) * sex", data, "beta", method="ml", bounds=(0, 100)) for data in (AIS, AIS.iloc[::3])
    )

    def area(male):
        def gap(lbm):
            row = np.array([1, np.log(lbm), male, male * np.log(lbm)])
            return 100 * abs(special.expit(row @ a.params.iloc[:4]) - special.expit(row @ b.params.iloc[:4]))

        return integrate.quad(gap, AIS["LBM"].min(), AIS["LBM"].max(), epsrel=1e-5)[0]

    share = (AIS["sex"].iloc[::3] == "male").mean()
    assert rb.curve_distance(a, b, "LBM", at={"sex": "male"}) == pytest.approx(area(1), rel=1e-4)
    assert rb.curve_distance(a, b, "LBM") == pytest.approx(share * area(1) + (1 - share) * area(0), rel=1e-4)
    assert rb.curve_distance(b, a, "LBM") == rb.curve_distance(a, b, "LBM")
    for arguments in [(b, "sex"), (b, "lbm"), (None, "LBM"), (b, "LBM", {"age": 1}), (b, "LBM", {"sex": ["male"]})]:
        with pytest.raises(pr.PropregError):
            rb.curve_distance(a, *arguments)


@pytest.mark.parametrize("size", [1, 2, 5])
@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (0.5, 1), (1, 2), (0, 0.6), (8, 1)])
def test_kl_of_normals_near_and_far_in_any_units(size, shift, scale):
    rng = np.random.default_rng(size)
    a, b = rng.standard_normal((2, 4000, size))
    mixing = rng.standard_normal((size, size)) * np.logspace(-4, 4, size)
    exact = size * (np.log(scale) + (1 + shift**2) / (2 * scale**2) - 0.5)
    assert rb.kl_divergence(a @ mixing, (shift + scale * b) @ mixing) == pytest.approx(exact, rel=0.08, abs=0.03)


def test_kl_sees_more_than_two_moments():
    rng = np.random.default_rng(0)
    # Both pairs have equal means and variances, so normal approximations would give 0.
    two_peaks = rng.choice([-0.9, 0.9], 4000) + 0.19**0.5 * rng.standard_normal(4000)
    grid = np.linspace(-6, 6, 2001)
    density = stats.norm.pdf(grid, [[-0.9], [0.9]], 0.19**0.5).mean(axis=0)
    exact = np.trapezoid(special.rel_entr(density, stats.norm.pdf(grid)), grid)
    assert rb.kl_divergence(two_peaks, rng.standard_normal(4000)) == pytest.approx(exact, abs=0.04)
    skewed = np.column_stack([(rng.gamma(3, size=4000) - 3) / 3**0.5, rng.standard_normal(4000)])
    exact = stats.norm(0, 3**0.5).entropy() - stats.gamma(3).entropy()
    assert rb.kl_divergence(skewed, rng.standard_normal((4000, 2))) == pytest.approx(exact, abs=0.04)


def test_kl_refuses_draws_without_a_density():
    draws = np.random.default_rng(0).standard_normal((100, 2))
    assert rb.kl_divergence(draws, draws) == 0
    for other in (draws[:, :1], draws[:3], draws * [1, 0], draws * np.nan):
        with pytest.raises(pr.PropregError):
            rb.kl_divergence(draws, other)


def test_posterior_shift_against_table_1():
    shift = rb.posterior_shift(published("beta", False), published("beta"))
    assert shift.loc["Intercept", ["before", "after", "shift"]].tolist() == pytest.approx(
        [0.839, 0.098, -0.741], abs=0.02
    )


def test_criteria_are_those_of_the_fit():
    fit = pr.propreg("Bfat ~ LBM", ROWERS, "beta", bounds=(0, 100), weights=1 + np.arange(37) % 3, seed=1)
    expected = [fit.waic(1), fit.waic(2), fit.dic(), fit.eaic(), fit.ebic()]
    assert list(rb.criteria(fit).values()) == pytest.approx([float(each) for each in expected])


def test_variance_ratio_against_the_formula():
    def variance(fit):
        mu = special.expit(fit.params["Intercept"] + fit.params["LBM"] * ROWERS["LBM"])
        return mu * (1 - mu) / (1 + fit.params["phi"])

    a, b = published("beta"), published("beta", False)
    pd.testing.assert_series_equal(rb.variance_ratio(a, b), variance(a) / variance(b), check_names=False)


def test_intervals_in_the_rows_own_component_behave_as_in_section_5_1():
    y, found = ROWERS["Bfat"][OUTLIERS] / 100, {}
    for family in ("vib", "fb", "br", "beta"):
        interval = rb.predictive_intervals(published(family), OUTLIERS)
        found[family] = (interval["upper"] - interval["lower"]).mean()
        # Under VIB rower 30 lies on the lower end, to within Monte Carlo error.
        assert y.between(interval["lower"] - 0.005, interval["upper"]).all() == (family != "beta")
    assert found["fb"] < 0.2 < found["vib"] < 0.5
    assert found["br"] == pytest.approx(0.9, abs=0.03)


def test_intervals_for_a_new_response_are_those_of_predict():
    fit = published("vib")
    expected = fit.predict(interval="prediction", level=0.9)
    errors = (rb.predictive_intervals(fit, own_component=False) - expected).abs().to_numpy()
    # Both are Monte Carlo estimates, and the intervals are about 0.12 wide.
    assert errors.mean() < 0.001
    assert errors.max() < 0.008


def test_variance_ratio_to_a_reference_with_other_covariates():
    a, b = (pr.propreg(f"I(Bfat / 100) ~ {terms}", ROWERS, "beta", method="ml") for terms in ("LBM", "LBM | sex"))
    np.testing.assert_allclose(rb.variance_ratio(a, b), a.predict(type="variance") / b.predict(type="variance"))
