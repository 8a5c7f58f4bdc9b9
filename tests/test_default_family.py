"""What the response decides: the default family, the rows on a bound, and an ordered family's cutpoints."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from simulated import line

import propreg as pr
from propreg.families.rounding import missed_by_rounding
from propreg.priors import Normal

DATA = line(150)
DATA["ends"] = np.where(DATA.x + DATA.z > 1.5, 1, np.where(DATA.x + DATA.z < -1.5, 0, DATA.y))
DATA["s"], DATA["n"] = np.round(20 * DATA.y), 20
DATA["ones"] = np.where(DATA.ends == 1, 1, DATA.y)


def ml(formula, data=DATA, family=None, **options):
    return pr.propreg(formula, data, family, method="ml", **options)


def said(fit):
    return " ".join(str(fit).split())


@pytest.mark.parametrize(
    ("response", "options", "family"),
    [
        ("y", {}, "vib"),
        ("ends", {}, "ordvib"),
        ("I(1 + 6 * ones)", {"bounds": (1, 7)}, "ordvib"),
        ("ends", {"zero_formula": "~ x", "one_formula": "~ x"}, "vib"),
        ("cbind(s, n - s)", {}, "vibb"),
        ("y > 0.4", {}, "binomial"),
        ("round(y)", {}, "binomial"),
        ("cbind(round(y), 1 - round(y))", {}, "binomial"),
    ],
)
def test_the_response_decides_the_family(response, options, family):
    assert ml(f"{response} ~ x", **options).model.family.name == family


def test_a_logical_response_is_counts_of_one_trial():
    short, long = ml("y > 0.4 ~ x"), ml("cbind(y > 0.4, y <= 0.4) ~ x", family="binomial")
    pd.testing.assert_series_equal(short.params, long.params)
    assert short.llf == pytest.approx(stats.bernoulli.logpmf(DATA.y > 0.4, short.predict()).sum())


def test_many_fits_say_which_family_each_response_chose():
    many = pr.fit_many({"inside": "y ~ x", "ends": "ends ~ x"}, DATA, method="ml", n_jobs=1)
    assert many.table.groupby("formula").family.first().to_dict() == {"inside": "vib", "ends": "ordvib"}
    assert list(pr.fit_many("y ~ x", DATA, method="ml", n_jobs=1).fits) == ["vib"]


@pytest.mark.parametrize(("response", "kept", "dropped"), [("ones", "cut1", "cut0"), ("I(1 - ones)", "cut0", "cut1")])
def test_one_bound_needs_one_cutpoint(response, kept, dropped):
    fit = ml(f"{response} ~ x", family="ordbeta")
    assert list(fit.params.index) == ["Intercept", "x", "phi", kept]

    def loss(at):
        eta, phi, top = at[0] + at[1] * DATA.x, np.exp(at[2]), DATA.ones == 1
        interior = stats.beta.logpdf(DATA.y, special.expit(eta) * phi, special.expit(-eta) * phi)
        return -np.where(top, special.log_expit(eta - at[3]), special.log_expit(at[3] - eta) + interior).sum()

    assert fit.llf == pytest.approx(-optimize.minimize(loss, [0, 0, 2, 2]).fun, abs=1e-6)
    assert pickle.loads(pickle.dumps(fit)).params.equals(fit.params)
    named = pr.propreg(f"{response} ~ x", DATA, "ordbeta", priors={dropped: Normal(0, 5)}, seed=1)
    assert dropped in named.params


@pytest.mark.parametrize(
    ("bounds", "lower", "upper"),
    [
        ((0, 1), 1 - 0.7 - 0.2 - 0.1, 0.7 + 0.2 + 0.1),
        ((0, 1), 0.3 - 0.1 - 0.2, 0.1 * 3 / 0.3),
        ((0, 1), (100 - 70.1 - 29.9) / 100, sum([0.01] * 100)),
        ((0, 100), 100 * (1 - 0.7 - 0.2 - 0.1), 100 * (0.7 + 0.2 + 0.1)),
        ((-1, 0.3), -(0.7 + 0.2 + 0.1), 0.1 + 0.2),
    ],
)
def test_a_bound_missed_by_rounding_is_met(bounds, lower, upper):
    exact = np.select([DATA.ends == 0, DATA.ends == 1], bounds, bounds[0] + np.ptp(bounds) * DATA.y)
    data = DATA.assign(exact=exact, almost=np.select([DATA.ends == 0, DATA.ends == 1], [lower, upper], exact))
    fit = ml("almost ~ x", data, bounds=bounds)
    pd.testing.assert_series_equal(fit.params, ml("exact ~ x", data, bounds=bounds).params)
    assert f"In {(DATA.ends == 0).sum()} of the rows the response misses {bounds[0]} only by" in said(fit)


def test_single_precision_has_its_own_rounding():
    single = np.array([0.3, np.nextafter(np.float32(1), 0), np.nextafter(np.float32(1), 2), 1e-7], dtype=np.float32)
    assert missed_by_rounding(single.astype(float), 1, 0, 1).tolist() == [False, True, True, False]
    assert not missed_by_rounding(single.astype(float), 0, 0, 1).any()
    assert not missed_by_rounding(np.r_[single.astype(float), 0.1], 1, 0, 1).any()


def test_truly_tiny_proportions_stay_inside():
    tiny = np.r_[10.0 ** -np.arange(10, 300), np.exp(-np.random.default_rng(0).uniform(30, 50, 10_000))]
    assert not missed_by_rounding(tiny, 0, 0, 1).any()
    assert not missed_by_rounding(1 - np.array([1e-15, 1e-14]), 1, 0, 1).any()


def test_a_row_just_inside_a_bound_with_no_mass_is_fitted_as_it_stands():
    data = DATA.assign(y=np.r_[0.7 + 0.2 + 0.1, DATA.y[1:]])
    assert "fitted as they stand" in said(ml("y ~ x", data, "beta"))
    data.loc[1, "y"] = 1 - 1e-13
    assert ml("y ~ x", data).model.family.name == "vib"


def test_the_error_for_a_bound_recommends_an_ordered_family_first():
    with pytest.raises(pr.PropregError, match=r"ordvib.*one_formula.*the mean's covariates"):
        ml("ones ~ x", family="beta")
