"""xbetax, the log link, cutpoints with formulas, and the forms of counts, against betareg, glmmTMB and scipy."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from registry import frozen, natural
from scipy import optimize, special, stats
from test_families import differences, model_at, scores

import propreg as pr
from propreg import distributions
from propreg.families import FAMILIES

FOLDER = Path(__file__).parent / "reference" / "responses"
DATA, EXPECTED = pd.read_csv(FOLDER / "data.csv"), json.loads((FOLDER / "expected.json").read_text())


def ml(formula, family=None, data=DATA, **options):
    return pr.propreg(formula, data, family, method="ml", **options)


def test_xbetax_gives_betaregs_fit():
    fit, expected = ml("wide ~ x | z", "xbetax"), EXPECTED["xbetax"]
    # betareg reports log(nu).
    nu = fit.params["nu"]
    np.testing.assert_allclose([*fit.params[:-1], np.log(nu)], expected["params"], atol=1e-5)
    np.testing.assert_allclose([*fit.bse[:-1], fit.bse["nu"] / nu], expected["bse"], rtol=1e-4)
    assert fit.llf == pytest.approx(expected["llf"], abs=1e-7)
    replicates = fit.simulate(2000, DATA[:3], seed=1)
    np.testing.assert_allclose(fit.predict(DATA[:3]), replicates.mean(axis=1), atol=0.02)
    np.testing.assert_allclose(fit.predict(DATA[:3], type="one"), (replicates == 1).mean(axis=1), atol=0.03)


@pytest.mark.parametrize("case", EXPECTED["laws"])
def test_xbetax_has_betaregs_distribution(case):
    law = distributions.xbetax(*case["at"])
    np.testing.assert_allclose([law.pdf(case["y"]), law.cdf(case["y"])], [case["pdf"], case["cdf"]], rtol=1e-8)


def test_xbetax_without_a_row_on_a_bound_is_at_least_the_beta():
    assert ml("share ~ x", "xbetax").llf > ml("share ~ x", "beta").llf - 1e-6


def test_the_log_link_gives_betaregs_fit():
    fit, expected = ml("share ~ x", "beta", link="log", cov_type="expected"), EXPECTED["log"]
    np.testing.assert_allclose([fit.params, fit.bse], [expected["params"], expected["bse"]], rtol=1e-5)
    assert fit.predict(pd.DataFrame({"x": [50.0]})).item() == 1


@pytest.mark.parametrize("seed", range(5))
def test_the_log_link_finds_its_peak_on_data_that_level_off_near_one(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=100)
    mu = special.expit(1 + 1.5 * x)
    y = rng.beta(30 * mu, 30 * (1 - mu)).clip(1e-9, 1 - 1e-9)

    def loss(at):
        mean = np.exp(at[0] + at[1] * x)
        return (
            np.inf if mean.max() >= 1 else -stats.beta.logpdf(y, mean * np.exp(at[2]), (1 - mean) * np.exp(at[2])).sum()
        )

    fit = ml("y ~ x", "beta", {"y": y, "x": x}, link="log")
    assert fit.llf == pytest.approx(-loss([*fit.params[:2], np.log(fit.params["phi"])]))
    assert fit.llf > -optimize.minimize(loss, [-1, 0.1, 1], method="Nelder-Mead").fun - 1e-6


@pytest.mark.parametrize("family", ["binomial", "betabinomial"])
def test_a_mass_on_counts_gives_glmmtmbs_fit(family):
    fit, expected = ml("cbind(s, n - s) ~ x", family, zero_formula="~ z"), EXPECTED[family]
    names = ["Intercept", "x", "zero_Intercept", "zero_z"]
    np.testing.assert_allclose(
        [*fit.params[names], fit.llf], [*expected["mean"], *expected["zero"], expected["llf"]], atol=1e-4
    )
    np.testing.assert_allclose(fit.predict(), (1 - fit.predict(type="zero")) * fit.predict(type="mu"))
    assert stats.kstest(fit.residuals(seed=1), "norm").pvalue > 0.01
    mirrored = ml("cbind(n - s, s) ~ x", family, one_formula="~ z")
    assert mirrored.llf == pytest.approx(fit.llf)


@pytest.mark.parametrize("left", ["s | trials(n)", "prop(s, n)"])
def test_successes_out_of_trials_are_cbind(left):
    fit, plain = ml(f"{left} ~ x | z", "betabinomial"), ml("cbind(s, n - s) ~ x | z", "betabinomial")
    pd.testing.assert_series_equal(fit.params, plain.params)
    pd.testing.assert_frame_equal(fit.simulate(2, DATA[:5], seed=1), plain.simulate(2, DATA[:5], seed=1))
    with pytest.raises(pr.PropregError, match="more successes than trials"):
        ml(f"{left} ~ x", data=DATA.assign(n=1))


def test_rows_with_no_trials_are_left_out_and_counted():
    empty = DATA.index < 7
    data = DATA.assign(
        s=DATA.s * ~empty, n=DATA.n * ~empty, f=np.where(empty, "unread", np.where(DATA.z < 0.5, "a", "b"))
    )
    data.loc[20, "x"] = np.nan
    fit = ml("prop(s, n) ~ x + f", "binomial", data)
    pd.testing.assert_series_equal(fit.params, ml("prop(s, n) ~ x + f", "binomial", data[~empty]).params)
    assert (fit.nobs, fit.model.frame.n_missing) == (len(DATA) - 8, 1)
    assert "7 rows have no trials" in str(fit)


@pytest.mark.parametrize("trials", [5, 50_000])
@pytest.mark.parametrize("left", ["cbind(0 * x, {})", "cbind({}, 0 * x)"])
def test_counts_with_no_success_or_no_failure_have_a_posterior(left, trials):
    fit = pr.propreg(f"{left.format(trials)} ~ 1", DATA[:20], "binomial", seed=1)
    limits = fit.predict(interval="mean").iloc[0][["lower", "upper"]]
    exact = stats.beta.ppf(0.975, 1, 20 * trials)
    assert max(np.minimum(limits, 1 - limits)) == pytest.approx(exact, rel=0.25)


def test_cutpoints_take_formulas():
    fit = ml("wide ~ x", "ordbeta", cut0_formula="~ z", cut1_formula="~ z")

    def loss(at):
        eta, y, phi = at[0] + at[1] * DATA.x, DATA.wide, at[2]
        zero, one = special.expit(at[3] + at[4] * DATA.z - eta), special.expit(eta - at[5] - at[6] * DATA.z)
        inside = (1 - zero - one) * stats.beta.pdf(
            y.clip(1e-9, 1 - 1e-9), special.expit(eta) * phi, special.expit(-eta) * phi
        )
        return -np.log(np.select([y == 0, y == 1], [zero, one], inside)).sum()

    assert fit.llf == pytest.approx(-loss(fit.params.to_numpy()))
    np.testing.assert_allclose(differences(loss, fit.params.to_numpy(), 1e-4), 0, atol=1e-4)


def test_crossed_cutpoints_share_all_the_probability_between_the_bounds():
    family, y = FAMILIES["ordbeta"], np.array([0, 1, 0.3, 0.6])
    etas = {"mu": 0.4, "phi": 2.0, "cut0": np.array([1.0, 1, -1, -1]), "cut1": 0.2}
    model, theta = model_at(family, y, etas)
    law = family.law(natural(family, etas) | {"eta": etas["mu"]})

    def logp(at):
        return model.likelihood.each_row(at, "logp")[0]

    np.testing.assert_allclose(np.exp(logp(theta)[:2]), [law.zero[0], 1 - law.zero[0]])
    np.testing.assert_allclose(scores(model, theta), differences(logp, theta, 1e-4), atol=1e-8)
    with pytest.raises(pr.PropregError, match="cut0 must lie below"):
        frozen(family, natural(family, etas))


def test_read_counts_give_the_numbers_of_glmmtmb_and_glm():
    reads = pd.read_csv(FOLDER / "read_counts.csv")
    # glmmTMB(cbind(m, u) ~ x, reads, betabinomial, ziformula = ~1)
    fit = ml("cbind(m, u) ~ x", "betabinomial", reads, zero_formula="~ 1")
    assert [fit.params["x"], fit.bse["x"], fit.llf] == pytest.approx([0.623063, 0.072471, -512.653588], abs=1e-5)
    # glm(cbind(m2, u2) ~ x, binomial, reads)
    fit = ml("cbind(m2, u2) ~ x", "binomial", reads)
    assert (fit.params["x"], fit.nobs) == (pytest.approx(0.358457, abs=1e-6), 190)


def test_ones_stored_as_sums_give_glmmtmbs_fit_of_exact_ones():
    data = pd.read_csv(FOLDER / "almost_one.csv")
    assert (data.y != data.y_exact).sum() == 5
    # glmmTMB(y_exact ~ x, data, ordbeta)
    assert ml("y ~ x", "ordbeta", data).params["Intercept"] == pytest.approx(-0.377, abs=1e-3)


def test_extra_rows_on_a_bound_do_not_count_against_a_mixture_of_counts():
    x = np.random.default_rng(0).normal(size=900)
    law = distributions.fbb(special.expit(0.4 - 0.7 * x), 40, 0.6, 0.5, 60, one=0.25)
    fit = ml("prop(s, 60) ~ x", "fbb", {"s": law.rvs(random_state=1), "x": x}, one_formula="~ 1")
    assert fit.params[["p", "w"]].tolist() == pytest.approx([0.6, 0.5], abs=0.07)
