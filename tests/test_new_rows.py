"""Scoring new rows: the predictive distribution, residuals, `predict`'s options, cross-validation and the priors."""

import numpy as np
import pytest
import simulated
from brute_force import EXACT_CASES, Brute, data, fitted, quick, response
from numpy.testing import assert_allclose
from scipy import special, stats

import propreg as pr
from propreg.priors import Gamma, Normal, Uniform

NEW = data().iloc[[5, 0, 17, 40]].assign(x=[-2.5, 0.0, 1.0, 3.0])


@pytest.mark.parametrize(("name", "method"), EXACT_CASES)
def test_the_predictive_distribution_matches_brute_force(name, method):
    law, brute = fitted(name, method).predictive(data()), Brute(name, method)
    y, draws = response(name), len(brute.mu)
    assert_allclose(law.logpdf(y), special.logsumexp(brute.logp(y), axis=0) - np.log(draws), rtol=1e-6, atol=1e-8)
    assert_allclose(law.cdf(y), brute.cdf(y).mean(axis=0), rtol=1e-6)
    assert_allclose(law.sf(y) + law.cdf(y), 1)
    assert law.cdf(y).index.equals(data().index)


@pytest.mark.parametrize(("name", "method"), [("masses", "nuts"), ("ordbeta", "ml"), ("fbb", "ml"), ("stable", "ml")])
def test_the_predictive_distribution_adds_up_to_one(name, method):
    law, (low, high) = fitted(name, method).predictive(NEW[1:3].assign(n=40)), (10, 50) if name == "masses" else (0, 1)
    if name == "fbb":
        total = law.pdf(np.arange(41)[:, None] / 40).sum(axis=0)
    elif name == "stable":
        angles = (np.arange(4000)[:, None] + 0.5) / 4000 * np.pi - np.pi / 2
        total = np.pi * (law.pdf(100 + 5 * np.tan(angles)) * 5 / np.cos(angles) ** 2).mean(axis=0)
    else:
        grid = low + (high - low) * (np.arange(400)[:, None] + 0.5) / 400
        total = (high - low) * law.pdf(grid).mean(axis=0) + law.pdf(low) + law.pdf(high)
    assert_allclose(total, 1, atol=2e-3)


def test_quantiles_and_draws_follow_the_cdf():
    law, q = fitted("grouped").predictive(NEW, population=True), np.array([[0.1], [0.5], [0.9]])
    assert_allclose(law.cdf(law.ppf(q)), np.tile(q, 4), atol=1e-5)
    assert_allclose((law.rvs(4000, random_state=1)[:, None] <= law.ppf(q)).mean(axis=0), np.tile(q, 4), atol=0.03)
    assert law.rvs(random_state=1).index.equals(NEW.index) and law.rvs((7, 4)).shape == (7, 4)
    assert_allclose(law.ppf([0, 1, 2, np.nan]), [0, 1, np.nan, np.nan])
    assert_allclose([law.logpdf(1.5), law.cdf(1.5)], [[-np.inf] * 4, [1] * 4])
    with pytest.raises(pr.PropregError, match="4 rows"):
        law.cdf([0.1, 0.2])
    with pytest.raises(pr.PropregError, match="divide the successes"):
        fitted("binomial", "ml").predictive(NEW).logpdf(NEW.s)


@pytest.mark.parametrize("method", ["ml", "nuts"])
def test_held_out_rows_have_standard_normal_scores(method):
    rows = simulated.line(4000)
    fit = quick("y ~ x", rows[:2000], "beta", method=method)
    scores = fit.residuals(newdata=rows[2000:])
    assert stats.kstest(scores, "norm").statistic < 0.04
    assert_allclose(scores, special.ndtri(fit.predictive(rows[2000:]).cdf(rows.y)), atol=1e-7)


def test_scores_allow_for_how_little_is_known_of_a_small_group():
    rows = simulated.grouped(600, 4, sd=0.6)
    fit = quick("y ~ x + (1 | g)", rows[::2], "beta", method="ml")
    assert fit.residuals(newdata=rows[1::2]).std() == pytest.approx(1, abs=0.07)


@pytest.mark.parametrize("name", ["masses", "betabinomial"])
@pytest.mark.parametrize("kind", ["quantile", "pearson", "raw"])
def test_the_fitted_rows_as_new_ones_have_the_same_residuals(name, kind):
    fit = fitted(name, "ml")
    assert_allclose(fit.residuals(kind, newdata=data()), fit.residuals(kind), atol=1e-9)
    holed = NEW.assign(**{column: NEW[column].mask(NEW.x == 0) for column in ("score", "s")})
    assert fit.residuals(kind, newdata=holed).isna().tolist() == [False, True, False, False]


def test_a_bound_that_is_missed_by_rounding_is_the_bound():
    rounded = data().assign(ends=data().ends.replace(1, 0.7 + 0.2 + 0.1))
    fit, exact = quick("ends ~ x + f", rounded, "ordbeta", method="ml"), fitted("ordbeta", "ml")
    assert_allclose(fit.residuals(newdata=rounded), exact.residuals())
    assert fit.kfold(2, seed=0).value == pytest.approx(exact.kfold(2, seed=0).value)


def test_a_new_response_on_another_scale_is_refused():
    with pytest.raises(pr.PropregError, match="outside 0 to 1"):
        fitted("vib", "ml").residuals(newdata=NEW.assign(y=100 * NEW.y))


@pytest.mark.parametrize("count", [60, 3000])
def test_curves_of_quantiles_are_smooth(count):
    fit = quick("y ~ x | x", simulated.line(60), "beta", draws=1000)
    curves = fit.predict({"x": np.linspace(-3, 3, count)}, "quantile", q=[0.03, 0.97])
    assert list(curves) == [0.03, 0.97] and np.abs(np.diff(curves, 4, axis=0)).max() < 3e-4


def test_several_quantiles_and_draws():
    fit = fitted("weighted")
    both = fit.predict(NEW, "quantile", "mean", q=[0.1, 0.9])
    assert_allclose(both[0.9], fit.predict(NEW, "quantile", "mean", q=0.9))
    assert_allclose(fit.predict(NEW, draws=True).T, Brute("weighted", rows=NEW).mean())
    spread = fitted("weighted", "ml").predict(NEW, "link", draws=True).quantile(0.975, axis=1)
    assert_allclose(spread, fitted("weighted", "ml").predict(NEW, "link", "mean").upper, atol=0.01)
    with pytest.raises(pr.PropregError, match="simulate"):
        fit.predict(NEW, interval="prediction", draws=True)


def test_a_typical_group_has_no_effects_and_needs_no_column():
    fit, rows = fitted("grouped"), NEW.drop(columns="g")
    assert_allclose(fit.predict(rows, population="typical"), Brute("grouped", rows=NEW, effects=0).mean().mean(axis=0))
    with pytest.raises(pr.PropregError, match="population='typical'"):
        fit.predict(rows)


def test_a_population_with_student_effects_matches_its_own_simulation():
    fit = quick("nested ~ x + (1 | g)", data(), "beta", method="ml", group_law="student")
    law = fit.predictive(NEW, population=True)
    drawn = law.rvs(40_000, random_state=0)
    assert_allclose(drawn.mean(axis=0), fit.predict(NEW, population=True), atol=3e-3)
    assert_allclose((drawn <= law.ppf(0.95).to_numpy()).mean(axis=0), 0.95, atol=6e-3)
    spread = quick("nested ~ x", data(), "beta", phi_formula="~ (1 | g)", group_law="student")
    with pytest.raises(pr.PropregError, match="infinite"):
        spread.predict(type="phi", population=True)


def test_under_ml_a_new_group_is_the_population():
    fit = quick("nested ~ x + (1 | g)", data(), "beta", method="ml")
    with pytest.warns(pr.DataWarning, match="g: new"):
        found = fit.predict(NEW.assign(g=["new", "A", "new", "other"]))
    assert_allclose(found.iloc[[0, 2, 3]], fit.predict(NEW, population=True).iloc[[0, 2, 3]])
    assert found.iloc[1] == pytest.approx(fit.predict(NEW.assign(g="A")).iloc[1])


@pytest.mark.parametrize("term", ["f", "factor(f, labels = c('p', 'q', 'r'))", "interaction(f, x > 0)"])
def test_unseen_levels_can_be_passed_over(term):
    fit, rows = quick(f"y ~ {term}", data(), "beta", method="ml"), NEW.assign(f=["a", "z", "b", "c"])
    assert_allclose(fit.predict(rows, unseen="nan"), fit.predict(rows.replace("z", "a")).mask(rows.f == "z"))


def test_kfold_with_a_fold_for_each_row_is_refitting_by_hand():
    rows = data()[:25]
    found = quick("score ~ x", rows, "beta", method="ml", bounds=(0, 60)).kfold(25).pointwise
    for label in rows.index[:3]:
        b = quick("score ~ x", rows.drop(label), "beta", method="ml", bounds=(0, 60)).params
        mu = special.expit(b.Intercept + b.x * rows.x[label])
        expected = stats.beta.logpdf(rows.score[label], mu * b.phi, (1 - mu) * b.phi, scale=60)
        assert found[label] == pytest.approx(-2 * expected, rel=1e-6)


@pytest.mark.filterwarnings("ignore::propreg.ConvergenceWarning")
def test_kfold_agrees_with_loo():
    fit = quick("y ~ x", simulated.line(150), "beta")
    folded, loo = fit.kfold(10, seed=1), fit.loo()
    assert abs(folded.value - loo.value) < 4 and np.corrcoef(folded.pointwise, loo.pointwise)[0, 1] > 0.99


def test_a_stray_row_scores_as_it_does_in_the_likelihood():
    rows = simulated.line(150)
    fit = quick("y ~ x", rows.assign(x=rows.x.mask(rows.index == 3, 500)), "vib", method="ml")
    own = fit.model.likelihood.each_row(fit.theta.point, "logp")[0, 3]
    assert fit.kfold(3, seed=1).pointwise[3] == pytest.approx(-2 * own, abs=1e-3)


def test_kfold_does_not_depend_on_threads_or_on_merging_rows():
    merged = quick("y ~ . - o", data()[["y", "x", "o"]], "beta", method="ml", weights=data().w)
    assert merged.kfold(4, seed=3, n_jobs=1).value == merged.kfold(4, seed=3, n_jobs=3).value
    repeated = quick("y ~ x", data().loc[data().index.repeat(data().w)], "beta", method="ml")
    assert merged.kfold(4, seed=3).value == pytest.approx(repeated.kfold(4, seed=3).value, abs=6)


def test_whole_groups_are_harder_to_predict_than_rows():
    fits = {
        name: quick(f"nested ~ x{term}", data(), "beta", method="ml") for name, term in [("a", " + (1 | g)"), ("b", "")]
    }
    by_rows, by_groups = fits["a"].kfold(3, seed=0), fits["a"].kfold(groups="g", seed=0)
    assert by_groups.name == "9-fold CV" and by_groups.value > by_rows.value + 30
    assert pr.compare(fits, "kfold", groups="g").value["a"] == by_groups.value


@pytest.mark.parametrize(
    ("call", "message"),
    [({"k": 1}, "`k`"), ({"k": 91}, "only 90"), ({"groups": "g"}, "column itself"), ({"groups": "f"}, "without fold")],
)
def test_bad_folds_are_named(call, message):
    with pytest.raises(pr.PropregError, match=message):
        fitted("normal", "ml").kfold(**call)


def test_prior_draws_have_the_priors_moments():
    priors = {"Intercept": Normal(3, 2), "x": Gamma(4, 2), "sigma": Uniform(1, 2), "sd(Intercept|g)": Uniform(2, 4)}
    drawn, x = quick("real ~ x + (1 | g)", data(), "normal", priors=priors).prior_predictive(20_000, 1), data().x
    assert_allclose(drawn.mean(axis=1), 3 + 2 * x, atol=0.15)
    assert_allclose(drawn.var(axis=1), 4 + x**2 + 7 / 3 + 28 / 3, rtol=0.06)
    assert np.cov(drawn.iloc[0], drawn.iloc[9])[0, 1] == pytest.approx(4 + x.iloc[0] * x.iloc[9] + 28 / 3, rel=0.06)


@pytest.mark.parametrize("name", [name for name, method in EXACT_CASES if method == "nuts"])
def test_prior_draws_are_possible_responses(name):
    drawn = fitted(name).prior_predictive(200, seed=0)
    assert drawn.shape == (90, 200) and drawn.equals(fitted(name).prior_predictive(200, seed=0))
    y = drawn.to_numpy().T / Brute(name).trials
    assert np.isfinite(fitted(name, "ml").predictive().logpdf(y[:20])).all() or name == "weighted"
    assert (
        y.mean(axis=1).std() > 3 * (fitted(name).simulate(50, seed=0).to_numpy().T / Brute(name).trials).mean(1).std()
    )


def test_a_fit_without_priors_says_so():
    with pytest.raises(pr.PropregError, match="method='nuts'"):
        fitted("vib", "ml").prior_predictive(5)
