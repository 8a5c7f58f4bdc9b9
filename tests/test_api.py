"""The call's arguments, its names, and its answers to bad input."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from simulated import line

import propreg as pr
from propreg.priors import Gamma, Normal, Prior, Uniform

DATA = line(60).assign(s=lambda rows: (rows.y * 20).round(), n=20)


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("I(y * 100) ~ x", {}, ["percentages", "bounds=(0, 100)"]),
        ("I(y - 0.3) ~ x", {}, ["outside the bounds", "rows"]),
        ("I(y * 100) ~ x", {"bounds": (0, 50)}, ["outside the bounds 0 and 50"]),
        ("ifelse(x > 1, 1, y) ~ x", {"family": "vib"}, [f"{(DATA.x > 1).sum()} values of exactly 1", "one_formula"]),
        ("ifelse(x > 1, 1, ifelse(x < 0, 0, y)) ~ x", {"one_formula": "~ 1"}, ["exactly 0", "zero_formula"]),
        ("y ~ x", {"zero_formula": "~ x"}, ["zero_formula", "no row at exactly 0"]),
        ("y > 0.4 ~ x", {"family": "ordbeta"}, ["binomial"]),
        ("I(0 * y + 0.3) ~ x", {}, ["constant"]),
        ("y ~ xx", {}, ["xx", "Did you mean 'x'"]),
        ("y ~ I(1 / (x - x))", {}, ["infinite"]),
        ("y ~ x + z + I(x - 2 * z)", {}, ["aliased", "I(x - 2 * z)", "x, z"]),
        ("y ~ x", {"phi_formula": "~ z + I(2 * z)"}, ["phi", "aliased"]),
        ("y ~ factor(x)", {}, ["60 coefficients", "60 complete rows"]),
        ("y ~ x", {"family": "vob"}, ["Did you mean 'vib'"]),
        ("y ~ x", {"link": "logitt"}, ["Did you mean 'logit'"]),
        ("y ~ x", {"family": "normal", "link": "logit"}, ["identity"]),
        ("y ~ x", {"method": "mle"}, ["'ml'"]),
        ("y ~ x", {"family": "beta", "k_formula": "~ x"}, ["mu, phi", "phi_formula"]),
        ("y ~ x | z", {"family": "normal"}, ["sigma_formula"]),
        ("y ~ x", {"family": "beta", "cut0_formula": "~ x"}, ["cut0"]),
        ("y ~ x", {"family": "stable", "zero_formula": "~ x"}, ["vib, fb, br, beta"]),
        ("y ~ x", {"draw": 10}, ["Did you mean 'draws'"]),
        ("y ~ x", {"draws": 0.5}, ["draws", "whole number"]),
        ("y ~ x", {"draws": 10**7, "chains": 200}, ["limit"]),
        ("y ~ x", {"seed": -1}, ["seed"]),
        ("y ~ x", {"target_accept": 1}, ["target_accept"]),
        ("y ~ x", {"bounds": (1, 0)}, ["bounds", "lower first"]),
        ("y ~ x", {"bounds": "01"}, ["bounds"]),
        ("y ~ x", {"bounds": np.array(1)}, ["bounds"]),
        ("y ~ x", {"bounds": (0, 10**400)}, ["bounds"]),
        ("y ~ x", {"bounds": np.array([2, 1], dtype="u1")}, ["lower first"]),
        ("y ~ x", {"bounds": (-1e17, 1), "family": "vib"}, ["bounds", "too few digits"]),
        ("ifelse(x > 1, 1 + 1e-12, y) ~ x", {}, ["to 1.000000000001", "rounding error"]),
        ("ifelse(x > 1, 1e-320, y) ~ x", {}, ["too near", "zero_formula"]),
        ("y ~ I(x * 1e200)", {}, ["I(x * 1e+200)", "units"]),
        ("y ~ x | I(z / 1e125)", {}, ["phi_I(z", "units"]),
        ("y ~ x", {"link": np.array(["logit", "probit"])}, ["`link`"]),
        ("y ~ x", {"offset": DATA.z}, ["offset(o)"]),
        ("y ~ x", {"k_formla": "~ x"}, ["Did you mean 'k_formula'"]),
        ("y ~ x", {"priors": {"x": Prior()}}, ["propreg.priors"]),
        ("cbind(0 * s + 8.0000002, n) ~ x", {"family": "binomial"}, ["8.0000002 and 20", "round()"]),
        ("y ~ x", {"weights": np.full(60, 1e307)}, ["weights", "1e15"]),
        ("y ~ x", {"weights": "x"}, ["negative"]),
        ("y ~ x", {"cov_type": "HC0", "method": "nuts"}, ["method='ml'"]),
        ("y ~ x", {"method": "ml", "cov_type": "cluster"}, ["groups"]),
        ("y ~ x", {"method": "ml", "priors": "published"}, ["priors", "nuts"]),
        ("y ~ x", {"priors": "flat"}, ["published"]),
        ("y ~ x", {"priors": {"x": 3}}, ["propreg.priors"]),
        ("y ~ x", {"priors": {"X": Normal(0, 1)}}, ["Did you mean 'x'"]),
        ("y ~ x", {"priors": {"p": Uniform(2, 3)}}, ["no mass between 0 and 1"]),
        ("y ~ x", {"family": "binomial", "weights": "n"}, ["cbind(", "frequency weights"]),
        ("cbind(s, n - s) ~ x", {"family": "vib"}, ["betabinomial"]),
        ("cbind(s, 5 - s) ~ x", {"family": "binomial"}, ["counts"]),
        ("cbind(0 * s, 0 * s) ~ x", {"family": "binomial"}, ["no trials"]),
        ("cbind(s, n - s) ~ x", {"family": "binomial", "bounds": (0, 20)}, ["bounds"]),
        ("I(1 / (1 + exp(-x))) ~ x", {"family": "beta", "method": "ml"}, ["exactly"]),
        ("I(3 + 2 * x) ~ x", {"family": "stable"}, ["exactly"]),
    ],
)
def test_bad_input_names_its_cause(formula, options, words):
    with pytest.raises(pr.PropregError) as caught:
        pr.propreg(formula, DATA, **options)
    assert all(word in str(caught.value) for word in words), caught.value


@pytest.mark.parametrize("make", [lambda: Normal(0, 0), lambda: Gamma(1, np.nan), lambda: Uniform(1, 1)])
def test_an_impossible_prior_is_refused(make):
    with pytest.raises(pr.PropregError, match="prior"):
        make()


def test_a_prior_names_its_arguments():
    with pytest.raises(pr.PropregError, match=r"'mu'.*Normal\(mean, sd\)"):
        Normal(mu=0, sigma=1)
    with pytest.raises(pr.PropregError, match=r"Gamma\(shape, rate\)"):
        Gamma(2)
    with pytest.raises(pr.PropregError, match="finite"):
        Normal(0, 10**400)


def test_a_row_beside_a_bound_stays_interior():
    # With bounds of -1 and 1, the last double below 1 rescales to exactly 1.
    given = np.r_[np.nextafter(1, 0), 2 * DATA.y[1:] - 1]
    fit = pr.propreg("r ~ 1", {"r": given}, "beta", bounds=np.array([-1, 1], dtype="i1"), method="ml")
    mu, phi = special.expit(fit.params["Intercept"]), fit.params["phi"]
    expected = stats.beta.logpdf((1 - given) / 2, (1 - mu) * phi, mu * phi).sum() - len(given) * np.log(2)
    assert fit.llf == pytest.approx(expected, abs=1e-8)


def test_series_in_different_orders_are_refused():
    with pytest.raises(pr.PropregError, match=r"'y' and 'x'.*different orders"):
        pr.propreg("y ~ x", {"y": DATA.y, "x": DATA.x.sort_values()}, "beta", method="ml")


def test_levels_and_labelled_hypotheses():
    fit = pr.propreg("y ~ x", DATA, "beta", method="ml")
    np.testing.assert_allclose(fit.conf_int(1e-20).loc["x"].mean(), fit.params["x"])
    assert " 0.95]" in fit.summary(np.float32(0.1)).as_text()
    with pytest.raises(pr.PropregError, match=r"0\.05 for a 95% interval"):
        fit.conf_int(95)
    row = pd.Series({"x": 1, "phi": 0, "Intercept": 0})
    for given in (row, (row.to_frame().T, [0])):
        np.testing.assert_allclose(fit.t_test(given).effect, fit.params["x"])
    for argument in ("combine_terms", "extra_constraints"):
        with pytest.raises(pr.PropregError, match=argument):
            fit.wald_test_terms(**{argument: 3})


def test_a_covariate_is_not_confused_with_a_parameter():
    plain = pr.propreg("y ~ x + z | z", DATA, "beta", method="ml")
    clashing = pr.propreg("y ~ phi_z + p | z", DATA.assign(phi_z=DATA.x, p=DATA.z), "beta", method="ml")
    assert list(clashing.params.index) == ["Intercept", "mu_phi_z", "p", "phi_Intercept", "phi_z"]
    np.testing.assert_allclose(clashing.params, plain.params)
    names = pr.propreg("y ~ p + phi", DATA.assign(phi=DATA.x, p=DATA.z), seed=1).params.index
    assert list(names) == ["Intercept", "mu_p", "mu_phi", "phi", "p", "k"]


def test_the_seed_fixes_the_draws_whatever_the_cores():
    one, two, other = (pr.propreg("y ~ x", DATA, seed=seed, cores=cores) for seed, cores in ((1, 1), (1, 3), (2, 1)))
    pd.testing.assert_frame_equal(one.draws, two.draws, check_exact=True)
    assert not (one.draws.to_numpy() == other.draws.to_numpy()).any()
    assert one.draws.index.names == ["chain", "draw"]


def test_missing_rows_are_dropped_together_and_the_data_kept():
    data = DATA.assign(x=DATA.x.mask(DATA.index < 3), z=DATA.z.mask(DATA.index > 57))
    before = data.copy()
    fit = pr.propreg("y ~ x", data, k_formula="~ z", seed=1)
    pd.testing.assert_frame_equal(data, before)
    assert list(fit.fittedvalues.index) == list(range(3, 58))
    assert fit.model.exog.shape == (55, 2)


def test_a_named_prior_is_in_the_users_units():
    fit = pr.propreg("y ~ I(1000 * x)", DATA, "beta", priors={"I(1000 * x)": Normal(-1e-4, 1e-7)}, seed=1)
    assert fit.params["I(1000 * x)"] == pytest.approx(-1e-4, abs=1e-7)
    assert "Normal(-0.0001, 1e-07)" in str(fit)


def test_an_unconverged_fit_says_so():
    with pytest.warns(pr.ConvergenceWarning, match="effective sample size.*Try") as caught:
        fit = pr.propreg("y ~ x", DATA, draws=20, seed=1)
    assert caught[0].filename == __file__
    assert not fit.converged
    assert "has not converged" in str(fit)


@pytest.mark.parametrize("method", ["nuts", "ml"])
def test_a_fit_pickles(method):
    fit = pr.propreg("ifelse(x > 1, 1, y) ~ x", DATA, "beta", one_formula="~ z", method=method, seed=1)
    again = pickle.loads(pickle.dumps(fit))
    pd.testing.assert_series_equal(again.residuals(), fit.residuals())


def test_the_data_set_loads():
    assert (pr.load_dataset("ais").sport == "Row").sum() == 37
    with pytest.raises(pr.PropregError, match="'ais'"):
        pr.load_dataset("aus")


@pytest.mark.filterwarnings("ignore::propreg.ConvergenceWarning")
def test_responses_that_crowd_a_bound_are_no_exact_fit():
    data = {"y": [1e-30, 1e-14, 1e-22, 1e-40, 1e-17, 0.4, 0.7], "f": list("aaaaabc")}
    assert pr.propreg("y ~ f", data, "beta", seed=1).fittedvalues[0] < 0.05
