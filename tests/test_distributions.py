"""Each family's density, distribution functions, moments and draws, against one another and against scipy."""

import inspect
import pickle

import mpmath as mp
import numpy as np
import pytest
from registry import (
    CUTS,
    TRIALS,
    VARIANTS,
    continuous_on_line,
    every_family,
    frozen,
    has_fallbacks,
    label,
    natural,
    typical,
    typical_etas,
)
from scipy import special, stats

from propreg import PropregError
from propreg import distributions as d
from propreg.families import FAMILIES

seeds = pytest.mark.parametrize("seed", range(3))
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)


def atoms(family, dist):
    """Points in order and their probabilities, from the density alone, with the ends of the panels among them."""
    if family.support.counts:
        y = np.arange(TRIALS + 1.0)
        return y, dist.pmf(y), y
    on_line = continuous_on_line(family)
    edges = np.linspace(-60, 60, 2401) if on_line else np.linspace(-140, 36, 3521)
    half = (edges[1] - edges[0]) / 2
    u = (edges[:-1, None] + half * (_NODES + 1)).ravel()
    forward = (lambda u: dist.parameters["mu"] + np.sinh(u)) if on_line else special.expit
    rate = np.cosh(u) if on_line else special.expit(u) * special.expit(-u)
    y, chance = forward(u), dist.pdf(forward(u)) * rate * np.tile(half * _WEIGHTS, len(edges) - 1)
    ends = [dist.pdf(at) if end in family.masses else 0 for at, end in enumerate(("zero", "one"))]
    return np.r_[0, y, 1], np.r_[ends[0], chance, ends[1]], forward(edges[np.abs(edges) < 12][::8])


@every_family
@seeds
def test_the_density_adds_up_to_the_distribution_function(family, seed):
    dist = typical(family, seed)
    y, chance, at = atoms(family, dist)
    below = np.array([chance[y <= each].sum() for each in at])
    assert chance.sum() == pytest.approx(1, abs=1e-7)
    np.testing.assert_allclose(dist.cdf(at), below, atol=1e-7)
    np.testing.assert_allclose(dist.sf(at), 1 - below, atol=1e-7)


@every_family
@seeds
def test_moments_match_quadrature(family, seed):
    dist = typical(family, seed)
    if np.isinf(dist.var()):
        dist = frozen(family, dist.parameters | {"alpha": 2})
    y, chance, _ = atoms(family, dist)
    y, chance = y[chance > 0], chance[chance > 0]
    mean = chance @ y
    var, third, fourth = (chance @ (y - mean) ** order for order in (2, 3, 4))
    found = [dist.mean(), dist.var(), dist.std(), dist.skew(), dist.kurtosis()]
    np.testing.assert_allclose(found, [mean, var, var**0.5, third / var**1.5, fourth / var**2], rtol=1e-7, atol=1e-9)
    np.testing.assert_allclose(dist.moment(range(7)), chance @ y[:, None] ** np.arange(7), rtol=1e-7)
    t = np.array([-2, -0.1, 0, 0.3, 1.5])
    np.testing.assert_allclose(dist.mgf(t), chance @ np.exp(y[:, None] * t), rtol=1e-7)


def assert_least_value_that_reaches(dist, q):
    y = dist.ppf(q)
    slack = 1e-9 * np.abs(y) + 1e-300
    assert (dist.cdf(y + slack) >= q * (1 - 1e-9)).all()
    assert (dist.cdf(y - slack) <= q * (1 + 1e-9)).all()


@every_family
def test_ppf_and_cdf_invert_each_other(family):
    dist, q = typical(family, 5, 8), np.array([1e-9, 1e-3, 0.1, 0.37, 0.5, 0.8, 0.999, 1 - 1e-6])[:, None]
    y = dist.ppf(q)
    assert_least_value_that_reaches(dist, q)
    draws = dist.rvs((20, 8), random_state=1)
    np.testing.assert_allclose(dist.ppf(dist.cdf(draws)), draws, rtol=1e-6)
    np.testing.assert_allclose(dist.median(), y[4], rtol=1e-14)
    ends = [-np.inf, np.inf] if continuous_on_line(family) else [0, TRIALS if family.support.counts else 1]
    np.testing.assert_array_equal(dist.ppf([[0], [1], [-0.1], [1.1]]).T, np.tile([*ends, np.nan, np.nan], (8, 1)))


@every_family
def test_draws_follow_the_distribution_function(family):
    dist = typical(family, 6, 3)
    draws, at = dist.rvs((20_000, 3), random_state=2), dist.ppf(np.linspace(0.01, 0.99, 40)[:, None])
    # By the Dvoretzky-Kiefer-Wolfowitz inequality a true law fails this once in 1,500 times.
    assert np.abs((draws[:, None] <= at).mean(axis=0) - dist.cdf(at)).max() < 0.015
    assert np.isfinite(dist.logpdf(draws)).all()
    np.testing.assert_array_equal(draws, dist.rvs((20_000, 3), np.random.default_rng(2)))


WITH_ARGUMENT = {"logpdf": 1, "pdf": 1, "cdf": 0.4, "sf": 0.4, "ppf": 0.4, "moment": 2, "mgf": 0.4}
WITHOUT_ARGUMENT = ("mean", "median", "var", "std", "skew", "kurtosis")


@every_family
def test_every_method_broadcasts_over_every_parameter_and_passes_nan_on(family):
    dist = typical(family, 7)
    calls = {name: (each,) for name, each in WITH_ARGUMENT.items()} | dict.fromkeys(WITHOUT_ARGUMENT, ())
    scalars = {name: getattr(dist, name)(*arguments) for name, arguments in calls.items()}
    assert all(isinstance(each, float) for each in scalars.values())
    assert np.isscalar(dist.rvs())
    for key, value in dist.parameters.items():
        wide = pickle.loads(pickle.dumps(frozen(family, dist.parameters | {key: [value, np.nan, value]})))
        for name, arguments in calls.items():
            found = getattr(wide, name)(*([[each], [np.nan]] for each in arguments))
            row = [scalars[name], np.nan, scalars[name]]
            np.testing.assert_allclose(found, [row, [np.nan] * 3] if arguments else row, rtol=1e-12, err_msg=name)
    assert all(getattr(dist, name)([]).shape == (0,) for name in WITH_ARGUMENT)


@every_family
def test_outside_the_support(family):
    dist = typical(family, 8)
    y = np.array([-np.inf, np.inf] if continuous_on_line(family) else [-np.inf, -1e-300, TRIALS + 1, np.inf])
    assert (dist.logpdf(y) == -np.inf).all()
    np.testing.assert_array_equal([dist.cdf(y), dist.sf(y)], [y > 0, y < 0])
    if family.support.counts:
        assert (dist.pmf(2.5), dist.cdf(2.5)) == (0, dist.cdf(2))


def test_limits_at_the_bounds():
    assert d.beta(0.25, [2, 4, 8]).pdf([[0], [1]]).tolist() == [[np.inf, pytest.approx(3), 0], [0, 0, 0]]
    assert d.beta(0.75, [2, 4]).pdf(1) == pytest.approx([np.inf, 3])
    assert d.vib(0.25, 8, p=[0.1, 0.1, 0], k=[0.5, 0.1, 0.1]).pdf(0) == pytest.approx([0.3, np.inf, 0])
    assert d.br(0.25, 50, 0.4).pdf([0, 1]) == pytest.approx([0.2, 0.2])
    assert d.vib(0.25, 8, 0.1, 0.1, zero=0.1, one=0.05).pdf([0, 1]) == pytest.approx([0.1, 0.05])
    assert d.beta(0.75, 4, zero=0.5).pdf([0, 1]) == pytest.approx([0.5, 1.5])
    assert d.beta(0.75, 2, zero=0.7, one=0.3).pdf([0, 0.5, 1]) == pytest.approx([0.7, 0, 0.3])
    ends = special.expit([-1 - special.logit(0.3), special.logit(0.3) - 2])
    assert d.ordbeta(0.3, 10, -1, 2).pdf([0, 1]) == pytest.approx(ends)


BETA, COUNTS = stats.beta(600, 1400), stats.betabinom(40, 6, 14)


@pytest.mark.parametrize(
    ("ours", "simpler"),
    [
        (d.beta(0.3, 2000), BETA),
        (d.beta(0.3, 2000, zero=0, one=0), BETA),
        (d.vib(0.3, 2000, p=0, k=0.01), BETA),
        (d.vib(0.3, 2000, p=0.3, k=1), BETA),
        (d.vib(0.3, 4000, p=1, k=0.5), BETA),
        (d.fb(0.3, 2000, p=0.4, w=0), BETA),
        (d.fb(0.3, 2000, p=0, w=0.9), BETA),
        (d.fb(0.3, 2000, p=1, w=0.9), BETA),
        (d.br(0.3, 2000, alpha=0), BETA),
        (d.br(0.5, 20, alpha=1), stats.uniform()),
        (d.ordbeta(0.3, 2000, -1e4, 1e4), BETA),
        (d.binomial(0.3, n=40), stats.binom(40, 0.3)),
        (d.betabinomial(0.3, 1e15, 40), stats.binom(40, 0.3)),
        (d.betabinomial(0.3, 20, trials=40), COUNTS),
        (d.fbb(0.3, 20, 0.4, 0, 40), COUNTS),
        (d.normal(0.3, 0.2), stats.norm(0.3, 0.2)),
        (d.stable(0.3, 0.2, 2, 0.5), stats.norm(0.3, 0.2 * 2**0.5)),
        (d.stable(0.3, 0.2, 1, 0), stats.cauchy(0.3, 0.2)),
    ],
    ids=lambda each: repr(each) if isinstance(each, d.Distribution) else "",
)
def test_limiting_cases_are_scipys_simpler_families(ours, simpler):
    counts = isinstance(ours, d.CountDistribution)
    y, q = np.arange(41) if counts else np.array([1e-3, 0.1, 0.29, 0.33, 0.6, 0.99]), [0.01, 0.3, 0.95]
    np.testing.assert_allclose(ours.logpdf(y), simpler.logpmf(y) if counts else simpler.logpdf(y), atol=1e-7)
    np.testing.assert_allclose([ours.cdf(y), ours.sf(y)], [simpler.cdf(y), simpler.sf(y)], atol=1e-8)
    np.testing.assert_allclose(ours.ppf(q), simpler.ppf(q), rtol=1e-6)
    mean, _, skew, excess = simpler.stats("mvsk")
    np.testing.assert_allclose([ours.mean(), ours.skew(), ours.kurtosis()], [mean, skew, excess + 3], atol=1e-9)


def test_certain_counts():
    for dist in (d.binomial([0, 1, 0.3], [4, 4, 0]), d.betabinomial([0, 1, 0.3], 5, [4, 4, 0])):
        np.testing.assert_allclose(dist.pmf([[0], [1], [4]]), [[1, 0, 1], [0, 0, 0], [0, 1, 0]])
        assert dist.rvs().tolist() == dist.median().tolist() == [0, 4, 0]


def test_a_rare_success_in_very_many_trials():
    dist = d.binomial(1e-12, 10**12)
    assert [dist.cdf(0), dist.pmf(0), dist.mgf(-np.inf)] == pytest.approx([np.exp(-1)] * 3, rel=1e-10)


def test_the_mgf_far_from_zero():
    assert d.beta(0.3, 5, zero=0.25).mgf([-np.inf, 1e12, np.inf]).tolist() == [0.25, np.inf, np.inf]
    with pytest.raises(PropregError, match="`t` within"):
        d.beta(0.3, 5).mgf(-1e12)


@pytest.mark.parametrize("family", [each for each in VARIANTS if not has_fallbacks(each)], ids=label)
def test_quantiles_hold_at_extreme_parameters(family):
    rng, n = np.random.default_rng(9), 60
    etas = typical_etas(family, rng, n)
    for each in (each for each in family.parameters if each.name not in CUTS):
        etas[each.name] = np.log(10) * rng.uniform(-1, 8, n) if each.link.name == "log" else rng.normal(0, 5, n)
    dist, q = frozen(family, natural(family, etas)), rng.choice([1e-12, 1e-5, 0.3, 0.9, 1 - 1e-6], n)
    assert_least_value_that_reaches(dist, q)


def test_stable_moments_that_do_not_exist():
    dist = d.stable(1, 2, [0.8, 1, 1.5], 0.5)
    np.testing.assert_allclose(dist.mean(), [np.nan, np.nan, 2])
    assert np.isinf([dist.var(), dist.moment(2), dist.mgf(0.1)]).all()
    assert np.isnan([dist.skew(), dist.kurtosis()]).all()


def test_vib_moments_are_those_of_section_2_2():
    rng = np.random.default_rng(0)
    (mu, p, k), phi = rng.uniform(0.01, 0.99, (3, 40)), 10 ** rng.uniform(-1, 8, 40)
    dist, blend, both = d.vib(mu, phi, p, k), 1 + phi * (k * (1 - p) + p), mu * (1 - mu)

    def h(x):
        return 6 / (3 + x) * ((1 - 2 * mu) ** 2 * (1 + x) / (both * (2 + x)) - 1) + 3

    def mixed(function):
        return p * function(phi * k) + (1 - p) * function(phi)

    bracket = p * (1 + phi) / (2 + phi * k) + (1 - p) * (1 + phi * k) / (2 + phi)
    expected = {
        dist.var: both * blend / ((phi + 1) * (phi * k + 1)),
        dist.skew: 2 * (1 - 2 * mu) / blend**1.5 * np.sqrt((1 + phi) * (1 + phi * k) / both) * bracket,
        dist.kurtosis: (p * h(phi * k) * (1 + phi) ** 2 + (1 - p) * h(phi) * (1 + phi * k) ** 2) / blend**2,
        lambda: dist.moment(5): mixed(lambda x: special.poch(mu * x, 5) / special.poch(x, 5)),
        lambda: dist.mgf(-30): mixed(lambda x: np.vectorize(mp.hyp1f1, otypes=[float])(mu * x, x, -30)),
    }
    for method, values in expected.items():
        np.testing.assert_allclose(method(), values, rtol=1e-9)


@pytest.mark.parametrize(("trials", "atol"), [(1, 1e-13), (7, 1e-13), (2100, 1e-10), (10**6, 1e-8)])
@pytest.mark.parametrize(("mu", "phi"), [(0.3, 0.1), (1e-4, 50), (0.9, 50), (0.3, 5e3), (0.999, 1e6), (0.9, 1e8)])
def test_the_beta_binomial_for_few_and_many_trials(trials, atol, mu, phi):
    dist, counts = d.betabinomial(mu, phi, trials), np.arange(trials + 1)
    chance = dist.pmf(counts)
    near = np.r_[dist.mean() + dist.std() * np.arange(-6, 7), 0, 1000, 1001, trials - 1002, trials - 1001, trials - 1]
    y = np.clip(near, 0, trials - 1).astype(int)
    for found, summed in ((dist.cdf(y), np.cumsum(chance)[y]), (dist.sf(y), np.cumsum(chance[::-1])[::-1][y + 1])):
        np.testing.assert_allclose(found, summed, rtol=0, atol=atol)
        np.testing.assert_allclose(found, summed, rtol=1e-3, atol=1e-30)
    assert dist.ppf(0.3) == np.searchsorted(np.cumsum(chance), 0.3 - 1e-12)
    if trials < 10**6:
        assert dist.mgf(-0.05) == pytest.approx(chance @ np.exp(-0.05 * counts), rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: d.beta(1, 5), r"`mu`.*\(0, 1\), but is 1"),
        (lambda: d.beta(0.5, [5, 0]), r"`phi`.*\(0, inf\), but is 0"),
        (lambda: d.vib(0.5, 5, 0.1, 0), r"`k`.*\(0, 1\]"),
        (lambda: d.vib(0.5, 5, 1.1, 1), r"`p`.*\[0, 1\]"),
        (lambda: d.vib(0.5, 5, 0.1), "takes mu, phi, p, k"),
        (lambda: d.beta(0.5, phy=5), "Did you mean 'phi'"),
        (lambda: d.normal(0, 1, zero=0.1), "Unknown parameter"),
        (lambda: d.normal(np.inf, 1), "`mu`"),
        (lambda: d.beta("0.5", 5), "real number"),
        (lambda: d.beta([0.5, 0.2], [1, 2, 3]), r"mu \(2,\), phi \(3,\)"),
        (lambda: d.beta([0.5, 0.2], 1).cdf([1, 2, 3]), "broadcast"),
        (lambda: d.beta(0.5, 5, zero=0.6, one=0.5), "add up to 1.1"),
        (lambda: d.ordbeta(0.5, 5, 1, -1), "cut0 must lie below cut1"),
        (lambda: d.binomial(0.5, 2.5), "whole number"),
        (lambda: d.binomial(0.5, trials=2, n=2), "another name"),
        (lambda: d.stable(0, 1, 0.1, 0), r"`alpha`.*2\]"),
        (lambda: d.beta(0.5, 5).moment(1.5), "`order`"),
        (lambda: d.beta([0.5, 0.2], 5).rvs(1), "`size`"),
        (lambda: d.beta(0.5, 5).rvs(-1), "`size`"),
        (lambda: d.beta(0.5, 5).rvs(random_state="a"), "`random_state`"),
        (lambda: d.beta(np.nan, 5).rvs(), "NaN"),
        (lambda: d.betabinomial(0.5, 5, 10**9).mgf(1), "10,000,000 trials"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(PropregError, match=message):
        call()


def test_a_distribution_is_frozen_and_describes_itself():
    mu = np.array([0.3, 0.4])
    dist = d.beta(mu, 5)
    mu[:] = 0.9
    assert dist.mean().tolist() == [0.3, 0.4]
    assert repr(d.binomial(0.5, n=3)) == "binomial(mu=0.5, trials=3.0)"
    assert str(inspect.signature(d.vib)) == "(mu, phi, p, k, *, zero=None, one=None)"
    assert all(pickle.loads(pickle.dumps(getattr(d, name))) is getattr(d, name) for name in FAMILIES)


def test_a_masked_value_gives_nan():
    found = d.normal(0, 1).cdf(np.ma.masked_array([0, 1], [False, True]))
    np.testing.assert_array_equal(found, [0.5, np.nan])
