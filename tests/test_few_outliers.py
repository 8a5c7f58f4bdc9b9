"""A robust fit may discount only a few rows. Ties and second populations are data, and some models have no fit."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special
from simulated import beta_draws, grouped, line
from test_bounded_influence import METHODS, far_cluster, summary_text

import propreg as pr


def stored(name):
    return pd.read_csv(Path(__file__).parent / "reference" / "ties" / f"{name}.csv")


def spike(n=800):
    """Two rows in three sit near 0.9 whatever x is."""
    data, rng = line(n, 8, intercept=0.8, slope=0.3), np.random.default_rng(1)
    return data.assign(y=data.y.where(rng.random(n) < special.expit(-0.8 - 0.5 * data.x), rng.beta(1800, 200, n)))


def heap(share):
    data = line(200, 50)
    return data.assign(y=data.y.mask(data.index < share * 200, 0.38))


@pytest.mark.parametrize(
    ("family", "method"), [("vib", "nuts"), ("vib", "ml"), ("br", "nuts"), ("br", "ml"), ("fb", "ml")]
)
@pytest.mark.parametrize("data", [spike(), heap(0.6)], ids=["spike", "heap"])
def test_a_narrow_majority_does_not_make_outliers_of_the_rest(data, family, method):
    fit, beta = pr.propreg("y ~ x", data, family, method=method, seed=1), pr.propreg("y ~ x", data, "beta", method="ml")
    assert fit.converged
    assert fit.params["x"] == pytest.approx(beta.params["x"], rel=0.25)
    assert fit.bse["x"] > 0.6 * beta.bse["x"]
    assert 0.95 < fit.params["phi"] / beta.params["phi"] < 3
    assert fit.outliers().flag.mean() < 0.15


@pytest.mark.parametrize("method", METHODS)
def test_the_summary_says_that_they_are_data_and_what_to_try(method):
    text = summary_text(pr.propreg("y ~ x", spike(), method=method, seed=1))
    assert "second population" in text
    assert "treated as data" in text
    assert "family='fractional'" in text


@pytest.mark.parametrize("method", METHODS)
def test_many_wide_rows_that_agree_with_the_fit_are_discounted(method):
    data, rng = line(400), np.random.default_rng(1)
    data["y"] = beta_draws(rng, -1 + 0.5 * data.x, np.where(rng.random(400) < 0.4, 20, 2000))
    fit = pr.propreg("y ~ x", data, method=method, seed=1)
    assert fit.params[["phi", "p"]].tolist() == pytest.approx([2000, 0.4], rel=0.25)
    assert fit.outliers().flag.mean() <= 0.15
    assert "widely spread about the fit" in summary_text(fit)


def test_max_outliers_decides_whether_a_cluster_is_data():
    data, bad = far_cluster(line(200, 50))
    beta = pr.propreg("y ~ x", data, "beta", method="ml")
    strict = pr.propreg("y ~ x", data, method="ml", max_outliers=0.05)
    assert strict.params["x"] == pytest.approx(beta.params["x"], abs=beta.bse["x"])
    assert "max_outliers (5%)" in summary_text(strict)
    twice = pd.concat([data, data.loc[bad]], ignore_index=True)
    assert pr.propreg("y ~ x", twice, method="ml").params["x"] < 0.1
    assert pr.propreg("y ~ x", twice, method="ml", max_outliers=0.3).params["x"] == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize("value", [-0.1, 0.5, 15, "few", None, True, np.nan])
def test_max_outliers_must_be_a_minority(value):
    with pytest.raises(pr.PropregError, match="`max_outliers` must be a share"):
        pr.propreg("y ~ x", line(), max_outliers=value)


def test_max_outliers_is_not_ignored_in_silence():
    with pytest.warns(pr.ArgumentWarning, match="max_outliers"):
        pr.propreg("y ~ x", line(), "beta", method="ml", max_outliers=0.1)


@pytest.mark.parametrize("method", METHODS)
def test_cover_classes_give_the_plain_betas_answer(method):
    fit = pr.propreg("y ~ after", stored("cover_classes"), zero_formula="~ 1", method=method, seed=1)
    assert (fit.params["after"], fit.bse["after"]) == pytest.approx((-0.748, 0.098), abs=0.01)
    assert not fit.outliers().flag.any()


@pytest.mark.parametrize("method", METHODS)
def test_a_floor_does_not_hold_phi_down(method):
    fit = pr.propreg("y ~ x | x", stored("floor"), method=method, seed=1)
    assert fit.params["phi_x"] == pytest.approx(-6.08, abs=0.1)


def test_two_clusters_show_the_effect_on_the_plain_mean():
    assert "0.156 [0.124, 0.189]" in summary_text(pr.propreg("y ~ x", stored("two_clusters"), "fb", seed=1))


@pytest.mark.parametrize("method", METHODS)
def test_people_who_always_give_one_answer_collapse_nothing(method):
    data = grouped(40, 10, 0.4).round(2)
    data["y"] = data.y.mask(data.g < 14, 0.5)
    fit, beta = (pr.propreg("y ~ x + (1 | g)", data, name, method=method, seed=1) for name in ("vib", "beta"))
    assert fit.params["x"] == pytest.approx(beta.params["x"], rel=0.25)
    assert 0.95 < fit.params["phi"] / beta.params["phi"] < 4


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("family", ["vib", "beta"])
def test_models_with_no_maximum_are_refused_with_the_cause(family, method):
    options = {"family": family, "method": method}
    with pytest.raises(pr.PropregError, match=r"never varies for id = 0, 1, 2\."):
        pr.propreg("y ~ c + (1 | id)", stored("slider"), phi_formula="~ (1 | id)", bounds=(0, 100), **options)
    with pytest.raises(pr.PropregError, match="as many effects as rows"):
        pr.propreg("y ~ post + (post | id)", stored("pre_post"), **options)
    data = grouped(20, 4, 0.5)
    with pytest.raises(pr.PropregError, match="constant within each level of g"):
        pr.propreg("y ~ x + (1 | g)", data.assign(y=data.groupby("g").y.transform("first")), **options)
    with pytest.raises(pr.PropregError, match="never varies for f = b"):
        pr.propreg("y ~ f | f", line().assign(y=lambda rows: rows.y.mask(rows.f == "b", 0.3)), **options)


@pytest.mark.parametrize("family", ["beta", "vib", "fractional"])
def test_every_summary_says_that_no_row_was_set_aside(family):
    assert "No rows were set aside" in summary_text(pr.propreg("y ~ x", line(), family, method="ml"))


def test_skewed_stable_errors_are_not_taken_for_a_second_population():
    data = line(1500)
    data["y"] = data.x + pr.distributions.stable(mu=0, sigma=1, alpha=0.8, beta=-0.8).rvs(1500, random_state=1)
    fit = pr.propreg("y ~ x", data, "stable", method="ml")
    assert fit.params[["x", "alpha", "beta"]].tolist() == pytest.approx([1, 0.8, -0.8], abs=0.1)


@pytest.mark.parametrize("method", METHODS)
def test_many_rows_on_a_mass_do_not_hide_a_collapse_of_the_others(method):
    data = pd.concat([heap(0.6)[::3], line(1000, seed=1).assign(y=0.0)], ignore_index=True)
    fit, beta = (pr.propreg("y ~ x", data, name, zero_formula="~ 1", method=method, seed=1) for name in ("vib", "beta"))
    assert fit.params["x"] == pytest.approx(beta.params["x"], rel=0.25)
    assert fit.bse["x"] > 0.6 * beta.bse["x"]
