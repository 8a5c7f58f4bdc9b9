"""Linear regression with stable and with normal errors."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from simulated import line

import propreg as pr
from propreg.priors import Normal, Uniform

# A simulated 2 x 2 x 2 factorial with five replicates; x_outlier is x with its 30th value replaced by 25.25.
FACTORIAL = pd.read_csv(Path(__file__).parent / "reference" / "stable" / "regression.csv")
METHODS = ["nuts", "ml"]


@pytest.mark.parametrize("method", METHODS)
def test_an_outlier_moves_the_stable_fit_far_less(method):
    def moves(family):
        fits = [pr.propreg(f"{y} ~ v1 + v2 + v3", FACTORIAL, family, method=method, seed=1) for y in ("x", "x_outlier")]
        return (fits[1].params - fits[0].params).abs()[:4]

    assert (moves("stable") < moves("normal") / 3).all()


@pytest.mark.parametrize("method", METHODS)
def test_the_sum_of_absolute_errors_has_the_papers_pattern(method):
    v = np.linspace(1, 8, 15)
    clean = 1 + 0.25 * v + np.random.default_rng(4).normal(0, 0.35, 15)

    def sav(family, last):
        return pr.propreg("y ~ v", {"v": v, "y": np.r_[clean[:-1], last]}, family, method=method, seed=2).sav(clean)

    stable, normal = ([sav(family, last) for last in (clean[-1], 8, 50)] for family in ("stable", "normal"))
    assert max(stable) < 1.15 * normal[0]
    assert 1.3 * normal[0] < normal[1] < normal[2] / 5


def test_normal_is_least_squares():
    data = line(50).assign(y=lambda rows: 1e6 + 1e3 * rows.y)
    fit, ols = pr.propreg("y ~ x + f", data, "normal", method="ml"), smf.ols("y ~ x + f", data).fit()
    np.testing.assert_allclose(fit.params[ols.params.index], ols.params, rtol=1e-8)
    np.testing.assert_allclose(fit.bse[ols.params.index], ols.bse * np.sqrt(46 / 50), rtol=1e-5)
    assert (fit.llf, fit.aic) == pytest.approx((ols.llf, ols.aic + 2))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("share", [0.4, 0.6])
def test_ties_do_not_collapse_sigma(method, share):
    y = np.random.default_rng(1).normal(5, 1, 100)
    y[: int(100 * share)] = 5.0
    fit = pr.propreg("y ~ x", line(100).assign(y=y), "stable", method=method, seed=1)
    assert fit.params["sigma"] > 0.2
    assert "treated as data" in " ".join(str(fit).split())


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("alpha", "beta"), [(0.7, 0.5), (1.0, -0.3), (1.6, 0.4)])
def test_simulated_data_give_back_their_parameters(monkeypatch, method, alpha, beta):
    monkeypatch.setattr(stats.levy_stable, "parameterization", "S0")
    data = line(800)
    data["y"] = 3 + 2 * data.x + 0.5 * stats.levy_stable.rvs(alpha, beta, size=800, random_state=1)
    fit = pr.propreg("y ~ x", data, "stable", method=method, seed=1)
    assert (np.abs(fit.params - [3, 2, 0.5, alpha, beta]) < 3.5 * fit.bse).all()


def test_normal_errors_sample_without_divergences():
    data = line(500).assign(y=lambda rows: rows.x + rows.z)
    fit = pr.propreg("y ~ x", data, "stable", seed=1)
    assert fit.converged
    assert fit.params["alpha"] > 1.95


@pytest.mark.parametrize("method", METHODS)
def test_a_fit_that_presses_against_the_range_says_so(method):
    rng = np.random.default_rng(0)
    data = line(300).assign(y=rng.choice([-1, 1], 300) * rng.pareto(0.3, 300))
    assert "alpha presses against its lower limit" in " ".join(
        str(pr.propreg("y ~ 1", data, "stable", method=method, seed=1)).split()
    )


def test_the_papers_kind_of_prior_can_be_stated():
    priors = {"alpha": Uniform(0, 2), "beta": Uniform(-1, 0), "sigma": Uniform(0, 3)}
    priors |= dict.fromkeys(["Intercept", "v1", "v2", "v3"], Normal(0, 10))
    fit = pr.propreg("x_outlier ~ v1 + v2 + v3", FACTORIAL, "stable", priors=priors, seed=1)
    assert fit.draws["beta"].max() < 0
    assert fit.params["v3"] == pytest.approx(1.8, abs=0.5)


def test_clean_responses_are_matched_to_weighted_rows_by_their_number():
    data = line(40).assign(w=np.arange(40) % 3)
    fit = pr.propreg("y ~ x", data, "normal", weights="w", method="ml")
    assert fit.sav(data.y.to_numpy()) == pytest.approx((data.w * (data.y - fit.predict(data)).abs()).sum())
    with pytest.raises(pr.PropregError, match="41"):
        fit.sav(np.zeros(41))
