"""Families made from a plain log-density: the manual's page, the fallbacks against closed forms, and the checks."""

import dataclasses
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
import test_families
from scipy import special, stats
from test_intervals import cover

import propreg as pr
from propreg import distributions
from propreg.families import FAMILIES, Counts, Parameter, Real, find_family, make_family

MU, PHI = Parameter("mu"), Parameter("phi", 0, np.inf)
DATA = cover(120).assign(s=lambda rows: np.round(12 * rows.y), cut=lambda rows: (rows.y - 0.05).clip(0))


def beta(y, mu, phi):
    return (mu * phi - 1) * np.log(y) + ((1 - mu) * phi - 1) * np.log1p(-y) - special.betaln(mu * phi, (1 - mu) * phi)


def counts(y, mu, phi, trials):
    return stats.betabinom.logpmf(y, trials, mu * phi, (1 - mu) * phi)


def student(y, mu, sigma, nu):
    return (
        -special.betaln(nu / 2, 0.5) - np.log(sigma * nu**0.5) - (nu + 1) / 2 * np.log1p(((y - mu) / sigma) ** 2 / nu)
    )


BETA = make_family("own_beta", [MU, PHI], beta, first="mean")
COUNTS = make_family("own_counts", [MU, PHI], counts, first="mean", support=Counts())
LOCATION = [Parameter("mu", -np.inf, np.inf), Parameter("sigma", 0, np.inf), Parameter("nu", 2, np.inf)]
STUDENT = make_family("student", LOCATION, student, first="median", support=Real())


def test_the_manuals_page_runs(tmp_path, monkeypatch):
    page, names = (Path(__file__).parents[1] / "docs" / "own-family.md").read_text("utf-8"), {}
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert np.abs(names["means"] / names["medians"] - 1).min() > 1e-3
    assert str(names["loaded"]) == str(names["fit"])
    assert np.median(names["draws"]) == pytest.approx(0.3, abs=0.02)
    assert "cut0" in pr.propreg("cut ~ x", DATA, names["ORDERED"], method="ml").params
    with pytest.raises(pr.PropregError, match=r"kumaraswamy.*load\(path, family="):
        pr.load("fit.propreg")
    with pytest.raises(pr.PropregError, match=r"kumaraswamy.*not own_beta"):
        pr.load("fit.propreg", family=BETA)


@pytest.mark.parametrize(
    ("formula", "own", "built_in", "options"),
    [
        ("y ~ x | x", BETA, "beta", {"link": "cloglog"}),
        ("cut ~ x", BETA, "beta", {"zero_formula": "~ x"}),
        ("interval(low, high) ~ x", BETA, "beta", {}),
        ("prop(s, 12) ~ x", COUNTS, "betabinomial", {}),
    ],
)
def test_a_plain_density_gives_the_built_in_fit(formula, own, built_in, options):
    ours, theirs = (pr.propreg(formula, DATA, family, method="ml", **options) for family in (own, built_in))
    ours = pickle.loads(pickle.dumps(ours))
    np.testing.assert_allclose([*ours.params, ours.llf], [*theirs.params, theirs.llf], rtol=1e-6)
    np.testing.assert_allclose(ours.bse, theirs.bse, rtol=1e-4)
    np.testing.assert_allclose(ours.residuals(seed=1), theirs.residuals(seed=1), atol=1e-5)


@pytest.mark.parametrize(
    ("family", "values", "exact"),
    [
        (BETA, (0.3, 8), stats.beta(2.4, 5.6)),
        (BETA, (1e-3, 1e7), stats.beta(1e4, 1e7 - 1e4)),
        (BETA, (0.4, 1.5), stats.beta(0.6, 0.9)),
        (COUNTS, (0.3, 8, 30), stats.betabinom(30, 2.4, 5.6)),
        (STUDENT, (5e8, 1e6, 7), stats.t(7, 5e8, 1e6)),
    ],
)
def test_the_fallbacks_give_the_closed_forms(family, values, exact):
    law, q = distributions.distribution_of(family)(*values), np.array([1e-6, 0.01, 0.3, 0.5, 0.9, 1 - 1e-6])
    y = exact.ppf(q)
    np.testing.assert_allclose([law.cdf(y), law.sf(y), law.ppf(q)], [exact.cdf(y), exact.sf(y), y], rtol=1e-5)
    found = [law.mean(), law.var(), law.skew(), law.kurtosis() - 3]
    np.testing.assert_allclose(found, exact.stats("mvsk"), rtol=1e-5, atol=1e-6)
    assert abs(law.rvs(2000, random_state=1).mean() - exact.mean()) < 0.1 * exact.std()


@pytest.mark.parametrize("family", [BETA, COUNTS, STUDENT], ids=repr)
def test_a_plain_density_passes_the_registrys_tests(family):
    test_families.test_the_model_has_the_distributions_density(family)
    test_families.test_each_rows_scores_match_finite_differences(family, family.support.links[0])


def test_a_moment_that_does_not_exist_is_not_finite():
    law = distributions.distribution_of(STUDENT)(0, 1, 2.5)
    assert (law.var(), law.kurtosis(), law.mgf(0.1)) == (pytest.approx(5, rel=1e-5), np.inf, np.inf)


def test_a_parameter_above_a_number_stays_there_under_nuts():
    rng = np.random.default_rng(0)
    data = {"y": 1e6 * (3 + rng.standard_t(1.5, 100))}
    fit = pr.propreg("y ~ 1", data, STUDENT, chains=2, draws=500, seed=1)
    assert 2 < fit.draws["nu"].min() < fit.draws["nu"].median() < 3
    assert abs(fit.params["Intercept"] - 3e6) < 3 * fit.bse["Intercept"] < 6e5


def test_many_fits_take_a_family_beside_a_name():
    many = pr.fit_many("y ~ x", DATA, [BETA, "beta"], method="ml", n_jobs=1)
    np.testing.assert_allclose(many.fits["own_beta"].params, many.fits["beta"].params, rtol=1e-6)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"log_density": lambda y, mu, phi: beta(y, mu, phi) + 1}, "adds up to 2.718"),
        ({"log_density": lambda y, mean, phi: beta(y, mean, phi)}, "failed when tried.*mu, phi by name"),
        ({"first": "median"}, "mu is not its median"),
        ({"first": "mode"}, "`first` says"),
        ({"cdf": lambda y, mu, phi: y}, "`cdf` disagree"),
        ({"ppf": lambda q, mu, phi: q}, "`ppf` disagree"),
        ({"parameters": [PHI, MU]}, "first parameter"),
        ({"parameters": [MU, Parameter("eta")]}, "'eta', which is taken"),
        ({"parameters": [MU, Parameter("zero")]}, "'zero', which is taken"),
        ({"parameters": [MU, *(Parameter(name) for name in "abcdef")]}, "7 parameters"),
        ({"support": Real()}, r"Parameter\('mu', -inf, inf\)"),
        ({"name": "my family"}, "Python name"),
    ],
)
def test_a_faulty_family_is_refused_when_it_is_made(changes, words):
    with pytest.raises(pr.PropregError, match=words):
        make_family(**{"name": "own", "parameters": [MU, PHI], "log_density": beta, "first": "mean"} | changes)


def test_any_family_checks_itself():
    with pytest.raises(pr.PropregError, match="`starts`"):
        dataclasses.replace(FAMILIES["vib"], starts=FAMILIES["beta"].starts)
    with pytest.raises(pr.PropregError, match="change its sign"):
        Parameter("shift", -np.inf, 0)
    five = make_family(
        "five", [MU, PHI, *map(Parameter, "abc")], lambda y, mu, phi, **_: beta(y, mu, phi), first="mean"
    )
    with pytest.raises(pr.PropregError, match="masses included"):
        find_family(five, ["zero", "one"])
