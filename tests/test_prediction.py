import numpy as np
import pandas as pd
import pytest
import simulated
from brute_force import CASES, EXACT_CASES, Brute, data, fitted, level_effects, quick
from numpy.testing import assert_allclose
from scipy import special, stats

import propreg as pr

NEW = data().iloc[[5, 0, 17, 40]].assign(x=[-2.5, 0.0, 1.0, 3.0])


@pytest.mark.parametrize(("name", "method"), EXACT_CASES)
def test_moments_match_brute_force(name, method):
    fit, brute = fitted(name, method), Brute(name, method, NEW)
    expected = {"mean": brute.mean(), "variance": brute.var(), "link": brute.eta}
    expected |= {"mu": brute.origin + brute.unit * brute.mu}
    expected |= {end: getattr(brute, end) for end in fit.model.family.masses}
    for kind, draws in expected.items():
        table = fit.predict(NEW, kind, "mean", level=0.8)
        assert table.index.equals(NEW.index)
        assert_allclose(table.estimate, draws.mean(axis=0), rtol=1e-6)
        if method == "nuts":
            assert_allclose(table[["lower", "upper"]].T, np.quantile(draws, [0.1, 0.9], axis=0), rtol=1e-6)
    assert_allclose(fit.fittedvalues, Brute(name, method).mean().mean(axis=0), rtol=1e-6)


@pytest.mark.parametrize(("name", "method"), EXACT_CASES)
def test_quantiles_invert_the_predictive_cdf(name, method):
    fit, brute = fitted(name, method), Brute(name, method, NEW)
    found = {q: fit.predict(NEW, "quantile", q=q) for q in (0.001, 0.5, 0.93)}
    if method == "nuts":
        table = fit.predict(NEW, interval="prediction", level=0.9)
        found |= {0.05: table.lower, 0.95: table.upper}
    for q, y in found.items():
        upto = brute.cdf(y).mean(axis=0)
        assert (upto >= q - 2e-6).all() and (upto - brute.mass(y).mean(axis=0) <= q + 2e-6).all()


@pytest.mark.parametrize("name", [name for name, method in EXACT_CASES if method == "ml"])
def test_ml_prediction_intervals_are_a_little_wider_than_at_the_estimates(name):
    table, brute = fitted(name, "ml").predict(interval="prediction", level=0.9), Brute(name, "ml")
    below, above = brute.cdf(table.lower), 1 - brute.cdf(table.upper)
    assert np.mean(1 - above - below + brute.mass(table.lower)) > 0.9
    assert np.mean(1 - above - brute.mass(table.upper) - below) < 0.92


def test_ml_intervals_stay_tight_where_the_mixture_is_barely_identified():
    for seed in range(12):
        rows = simulated.line(60, seed=seed)
        beta, vib = (quick("y ~ x", rows, family, method="ml") for family in ("beta", "vib"))
        widths = [fit.predict(rows[:9], interval="prediction").eval("upper - lower") for fit in (beta, vib)]
        assert_allclose(*widths, rtol=0.2)


def test_wald_band_is_formed_on_the_link_scale():
    fit = fitted("vib", "ml")
    design, names = fit.model.exog, fit.model.exog_names
    se = np.sqrt(np.diag(design @ fit.cov_params().loc[names, names].to_numpy() @ design.T))
    ends = special.expit(design @ fit.params[names] + stats.norm.ppf([[0.025], [0.975]]) * se)
    assert_allclose(fit.predict(interval="mean")[["lower", "upper"]].T, ends, rtol=1e-8)
    assert_allclose(fit.predict(NEW, "phi", "mean").iloc[0, 1:], fit.conf_int().loc["phi"], rtol=1e-8)


def test_a_parameter_on_its_boundary_has_no_interval():
    rows = simulated.line(80).assign(y=np.random.default_rng(0).uniform(0.3, 0.6, 80))
    fit, beta = (quick("y ~ x", rows, family, method="ml") for family in ("vib", "beta"))
    assert np.isnan(fit.bse["k"])
    assert fit.predict(type="k", interval="mean")[["lower", "upper"]].isna().all(axis=None)
    for interval in ("mean", "prediction"):
        assert_allclose(fit.predict(interval=interval), beta.predict(interval=interval), atol=2e-3)


def test_a_quantile_has_the_band_of_its_draws():
    ends = np.quantile(Brute("weighted", rows=NEW).parts[0][1].ppf(0.9), [0.025, 0.975], axis=0)
    assert_allclose(fitted("weighted").predict(NEW, "quantile", "mean", q=0.9)[["lower", "upper"]].T, ends, rtol=1e-5)


def test_stable_predicts_its_location_and_scipys_quantiles(monkeypatch):
    monkeypatch.setattr(stats.levy_stable, "parameterization", "S0")
    fit, mu = fitted("stable", "ml"), Brute("stable", "ml", NEW).mu[0]
    alpha, beta, sigma = fit.params[["alpha", "beta", "sigma"]]
    assert_allclose(fit.predict(NEW), mu)
    assert_allclose(fit.predict(NEW, "mean"), mu - beta * sigma * np.tan(np.pi * alpha / 2))
    assert_allclose(stats.levy_stable.cdf(fit.predict(NEW, "quantile", q=0.97), alpha, beta, mu, sigma), 0.97, 1e-4)
    assert np.isinf(fit.predict(NEW, "variance")).all()


def test_a_mean_that_may_not_exist_is_refused():
    rows = simulated.line(80).assign(y=np.random.default_rng(0).standard_cauchy(80))
    for method in ("nuts", "ml"):
        with pytest.raises(pr.PropregError, match="mean may not exist"):
            quick("y ~ x", rows, "stable", method=method).predict(type="mean")


def test_the_population_integrates_over_the_effects():
    fit, rows = fitted("grouped"), NEW.drop(columns="g")
    scores, shares = np.polynomial.hermite_e.hermegauss(41)
    laws = [Brute("grouped", rows=NEW, effects=z * fit.draws[["sd(Intercept|g)"]].to_numpy()) for z in scores]

    def average(function):
        return np.average([function(law) for law in laws], axis=0, weights=shares)

    mean = average(Brute.mean)
    assert_allclose(fit.predict(rows, population=True), mean.mean(axis=0), rtol=1e-6)
    variance = average(lambda law: law.var() + (law.mean() - mean) ** 2)
    assert_allclose(fit.predict(rows, "variance", population=True), variance.mean(axis=0), rtol=1e-5)
    upper = fit.predict(rows, interval="prediction", population=True, level=0.9).upper
    assert_allclose(average(lambda law: law.cdf(upper)).mean(axis=0), 0.95, atol=0.015)

    with pytest.warns(pr.DataWarning, match="g: new"):
        unseen = fit.predict(NEW.assign(g=["new", "A", "new", "new"]), interval="prediction", level=0.9)
    assert_allclose(average(lambda law: law.cdf(unseen.upper)).mean(axis=0)[[0, 2, 3]], 0.95, atol=0.03)
    assert_allclose(unseen.iloc[1], fit.predict(NEW.assign(g="A"), interval="prediction", level=0.9).iloc[1], 1e-5)


def test_random_effects_summarise_each_level():
    table, draws = fitted("grouped").random_effects["g"], level_effects(fitted("grouped"))
    assert list(table.index) == list("ABCDEFGHI")
    expected = [draws.mean(axis=0), draws.std(axis=0, ddof=1), *np.quantile(draws, [0.025, 0.975], axis=0)]
    assert_allclose(table[["estimate", "sd", "lower", "upper"]].T, expected)
    assert np.corrcoef(table.estimate, data().eval("nested - y").groupby(data().g).mean())[0, 1] > 0.9
    assert fitted("vib", "ml").random_effects == {}


def test_many_rows_take_enough_draws_where_the_mean_is_uncertain():
    fit = quick("y ~ x", simulated.line(2500, phi=200, slope=0.0), "beta", draws=500)
    new = pd.DataFrame({"x": np.append(np.linspace(-2, 2, 7000), [15, 150])})
    ends, b = fit.predict(new, interval="prediction", level=0.99).iloc[[0, 3500, -2, -1]], fit.draws
    mu = special.expit(b[["Intercept"]].to_numpy() + b[["x"]].to_numpy() * new.x[ends.index].to_numpy())
    law = stats.beta(mu * b[["phi"]].to_numpy(), (1 - mu) * b[["phi"]].to_numpy())
    assert_allclose([law.cdf(ends.lower).mean(axis=0), law.sf(ends.upper).mean(axis=0)], 0.005, atol=8e-4)


@pytest.mark.parametrize(("name", "method"), CASES)
def test_missing_and_empty_rows(name, method):
    fit = fitted(name, method)
    calls = [{}, {"interval": "mean"}, {"interval": "prediction"}, {"type": "quantile", "q": 0.4, "interval": "mean"}]
    calls += [{"type": "variance", "population": name == "grouped"}]
    for call in calls:
        assert len(fit.predict(NEW[:0], **call)) == 0
        assert np.isnan(fit.predict(NEW.assign(x=np.nan), **call).to_numpy()).all()
    holed = NEW.assign(x=NEW.x.mask(NEW.x == 0))
    table, whole = (fit.predict(rows, interval="prediction") for rows in (holed, NEW))
    assert_allclose(table, whole.mask(holed.x.isna(), axis=0), rtol=1e-5)
    assert fit.simulate(2, holed).isna().all(axis=1).tolist() == [False, True, False, False]
    assert fit.simulate(2, NEW[:0]).shape == (0, 2)


@pytest.mark.parametrize(("name", "method"), EXACT_CASES)
def test_simulated_responses_follow_the_predictive_law(name, method):
    fit, brute = fitted(name, method), Brute(name, method, NEW)
    draws = fit.simulate(4000, NEW, seed=0)
    assert draws.equals(fit.simulate(4000, NEW, seed=0)) and not draws.equals(fit.simulate(4000, NEW, seed=1))
    y = draws.to_numpy().T / brute.trials
    for cut in np.quantile(y, [0.1, 0.5, 0.9], axis=0, method="lower"):
        assert_allclose((y <= cut).mean(axis=0), brute.cdf(cut).mean(axis=0), atol=0.03)
    if name == "masses":
        assert_allclose((y == 50).mean(axis=0), brute.one.mean(axis=0), atol=0.03)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ({"type": "men"}, "'mean'"),
        ({"interval": "confidence"}, "prediction"),
        ({"type": "phi", "interval": "prediction"}, "interval='mean'"),
        ({"type": "quantile"}, "go together"),
        ({"interval": "mean", "level": 95}, "`level`"),
        ({"newdata": NEW.drop(columns="n"), "interval": "prediction"}, "number of trials"),
        ({"newdata": NEW.assign(f="z")}, "z"),
    ],
)
def test_bad_calls_are_named(call, message):
    with pytest.raises(pr.PropregError, match=message):
        fitted("betabinomial").predict(**call)
