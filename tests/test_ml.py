"""Maximum likelihood: peaks, boundaries, weights and robust covariances."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from simulated import line
from statsmodels.othermod.betareg import BetaModel

import propreg as pr


def test_vib_finds_the_peak_that_scipy_finds():
    data = line(300, 60, inflated=0.15)

    def loss(theta):
        mu, phi = special.expit(theta[0] + theta[1] * data.x), np.exp(theta[2] + theta[3] * data.z)
        wide, core = (stats.beta.pdf(data.y, mu * each, (1 - mu) * each) for each in (phi * theta[5], phi))
        return -np.log(theta[4] * wide + (1 - theta[4]) * core).sum()

    bounds = [(None, None)] * 4 + [(0.01, 0.5), (0.01, 1)]
    best = optimize.minimize(loss, [0, 0, 4, 0, 0.1, 0.1], bounds=bounds, options={"ftol": 1e-14})
    fit = pr.propreg("y ~ x | z", data, method="ml")
    assert fit.llf == pytest.approx(-best.fun, abs=1e-5)
    assert (np.abs(fit.params - best.x) < 0.01 * fit.bse).all()


@pytest.mark.parametrize(("family", "ends"), [("vib", {"p": 0, "k": 1}), ("br", {"alpha": 0})])
def test_a_boundary_has_no_standard_error_and_spoils_none(rowers, family, ends):
    clean = rowers.drop(rowers.index[[15, 29]])
    beta, fit = (pr.propreg("I(Bfat / 100) ~ LBM", clean, each, method="ml") for each in ("beta", family))
    assert fit.converged
    assert fit.params[list(ends)].to_dict() == ends
    assert fit.bse[list(ends)].isna().all()
    np.testing.assert_allclose(fit.bse[beta.bse.index], beta.bse, rtol=1e-4)
    assert "boundary" in str(fit)


def test_counts_without_overdispersion_put_phi_at_infinity():
    data = line(50).assign(s=lambda rows: (20 * special.expit(rows.x)).round())
    plain, fit = (pr.propreg("cbind(s, 20 - s) ~ x", data, each, method="ml") for each in ("binomial", "betabinomial"))
    assert fit.params["phi"] == np.inf
    assert fit.llf == pytest.approx(plain.llf, abs=1e-8)
    np.testing.assert_allclose(fit.bse[:2], plain.bse, rtol=1e-5)


@pytest.mark.parametrize("family", ["vib", "fb", "br"])
def test_intervals_cover_on_small_clean_data(family):
    ends = np.array(
        [pr.propreg("y ~ x", line(40, seed=s), family, method="ml").conf_int().loc["x"] for s in range(150)]
    )
    assert np.mean((ends[:, 0] < 0.5) & (ends[:, 1] > 0.5)) >= 0.9


@pytest.mark.parametrize("method", ["ml", "nuts"])
@pytest.mark.parametrize("family", ["beta", "vib", "stable"])
def test_whole_weights_equal_repeated_rows(family, method):
    data = line(120, inflated=0.15).assign(w=np.arange(120) % 4, o=lambda rows: rows.z / 10)
    options = {"family": family, "method": method, "seed": 1, "cov_type": "HC0" if method == "ml" else None}
    weighted = pr.propreg("y ~ x + offset(o)", data, weights="w", **options)
    repeated = pr.propreg("y ~ x + offset(o)", data.loc[data.index.repeat(data.w)], **options)
    tolerance = 1e-4 if method == "ml" else 0.12
    assert ((weighted.params - repeated.params).abs() / repeated.bse).max() < tolerance
    np.testing.assert_allclose(weighted.bse, repeated.bse, rtol=tolerance)
    if method == "ml":
        assert (weighted.bic, weighted.df_resid) == pytest.approx((repeated.bic, repeated.df_resid))
    else:
        assert float(weighted.waic()) == pytest.approx(float(repeated.waic()), abs=0.7)


def test_an_offset_in_another_formula_shifts_its_coefficient():
    data = line(200)
    plain, moved = (pr.propreg(f"y ~ x | {right}", data, "beta", method="ml") for right in ("z", "z + offset(2 * z)"))
    assert moved.params["phi_z"] == pytest.approx(plain.params["phi_z"] - 2, abs=1e-5)
    assert moved.llf == pytest.approx(plain.llf)


@pytest.mark.parametrize("cov_type", ["HC0", "CR1"])
def test_sandwiches_match_statsmodels(cov_type):
    data = line(200, inflated=0.2).assign(g=np.arange(200) % 17)
    clustered = cov_type == "CR1"
    peer = BetaModel.from_formula("y ~ x", data, exog_precision_formula="z")
    theirs = {"cov_type": "cluster", "cov_kwds": {"groups": data.g}} if clustered else {"cov_type": cov_type}
    peer = peer.fit(method="newton", disp=0, **theirs)
    fit = pr.propreg("y ~ x | z", data, "beta", method="ml", cov_type=cov_type, groups="g" if clustered else None)
    np.testing.assert_allclose(fit.cov_params(), peer.cov_params(), rtol=1e-3)


def test_the_result_does_not_depend_on_the_cores():
    data = line(40_000, inflated=0.1)
    one, three = (pr.propreg("y ~ x + f", data, method="ml", cores=cores) for cores in (1, 3))
    pd.testing.assert_series_equal(one.params, three.params, check_exact=True)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "loglog", "cauchit"])
def test_separation_names_the_baseline_level_too(link):
    data = line(90).assign(s=lambda rows: np.where(rows.f == "a", 0, (10 * rows.y).round()))
    fit = pr.propreg("cbind(s, 10 - s) ~ x + f", data, "binomial", link=link, method="ml")
    rest = pr.propreg("cbind(s, 10 - s) ~ x + f", data[data.f != "a"], "binomial", link=link, method="ml")
    assert fit.converged and re.search(r"Separation.*f = a.*bias='reduced'.*nuts", str(fit), re.DOTALL)
    assert fit.params.drop("x").tolist() == [-np.inf, np.inf, np.inf] and fit.bse.drop("x").isna().all()
    # A Cauchy tail nears its bound so slowly that the optimiser stops a little short.
    ours, theirs = ((each.params["x"], each.bse["x"], each.llf) for each in (fit, rest))
    assert ours == pytest.approx(theirs, rel=1e-3 if link == "cauchit" else 1e-5)


def test_separation_by_a_number_is_named():
    fit = pr.propreg("ifelse(x > 0.5, 1, y) ~ z", line(90), "beta", one_formula="~ x", method="ml")
    assert fit.params[["one_Intercept", "one_x"]].tolist() == [-np.inf, np.inf] and "Separation" in str(fit)


def test_a_level_of_one_row_with_its_own_precision_is_named():
    data = line(60).assign(f=lambda rows: rows.f.mask(rows.index == 7, "lone"))
    with pytest.raises(pr.PropregError, match="f = lone"):
        pr.propreg("y ~ f | f", data, "beta", method="ml")


def test_an_ordered_beta_without_a_bound_says_so():
    with pytest.warns(pr.DataWarning, match="no row at exactly"):
        fit = pr.propreg("y ~ x", line(100), "ordbeta", method="ml")
    assert fit.params[["cut0", "cut1"]].tolist() == [-np.inf, np.inf]
    assert fit.bse.drop(["cut0", "cut1"]).notna().all()


@pytest.mark.parametrize("family", ["vib", "fb"])
def test_many_coefficients_do_not_let_a_component_thread_the_rows(family):
    ratios = []
    for seed in range(30):
        data = line(32, 400, seed=seed).assign(batch=np.arange(32) % 10)
        plain, fit = (pr.propreg("y ~ x + factor(batch)", data, each, method="ml") for each in ("beta", family))
        ratios.append(fit.bse["x"] / plain.bse["x"])
    assert np.mean(np.array(ratios) < 0.6) <= 0.1


@pytest.mark.parametrize("family", ["vib", "fb", "br"])
def test_a_mixture_is_never_less_likely_than_its_plain_beta(family):
    data = line(100, 1e5).round(2)
    plain, fit = (pr.propreg("y ~ x | z", data, each, method="ml") for each in ("beta", family))
    assert fit.llf > plain.llf - 1e-8


def test_separation_of_every_level_names_them():
    fit = pr.propreg("ifelse(f == 'a', 0, y) ~ x", line(90), "beta", zero_formula="~ f", method="ml")
    assert "f = a, f = b, f = c" in fit.estimate.notes[0]


@pytest.mark.parametrize("family", ["normal", "stable"])
def test_a_time_stamp_as_the_response_is_no_exact_fit(family):
    data = line(200)
    near, far = (pr.propreg(f"I({at} + 2 * x + 2 * z) ~ x", data, family, method="ml") for at in (0, 1.7e12))
    assert far.params["x"] == pytest.approx(near.params["x"], abs=0.02 * near.bse["x"])
    assert far.bse["x"] == pytest.approx(near.bse["x"], rel=0.01)
