"""Standard errors and intervals under maximum likelihood: weights, clusters, bias, profiles and separation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from test_fractional import DATA, R

import propreg as pr
from propreg.assess import influence
from propreg.cli import main

FEW = DATA.iloc[:30]
ABSENT = DATA.assign(s=np.where(DATA.g == "c", 0, DATA.s))
COUNTS = "cbind(s, trials - s)"


def ml(formula, data=DATA, family="beta", **options):
    return pr.propreg(formula, data, family, method="ml", **options)


@pytest.mark.parametrize(
    ("case", "options", "tolerance"),
    [
        ("nonrobust", {"cov_type": "nonrobust"}, 1e-6),
        ("HC1", {"cov_type": "HC1"}, 1e-6),
        ("HC3", {"cov_type": "HC3"}, 1e-6),
        ("CR1", {"cov_type": "CR1", "groups": "firm"}, 1e-6),
        ("two_way", {"cov_type": "CR1", "groups": ["firm", "year"]}, 1e-6),
        ("weighted_HC3", {"cov_type": "HC3", "weights": "w"}, 1e-6),
        ("weighted_CR1", {"cov_type": "CR1", "groups": "firm", "weights": "w"}, 1e-6),
        # R refits without each cluster, where ours takes one Newton step.
        ("jackknife", {"cov_type": "cluster", "groups": "firm"}, 0.03),
    ],
)
def test_covariances_match_the_sandwich_package(case, options, tolerance):
    fit = ml("share ~ 1" if case == "two_way" else "share ~ g + x", family="fractional", link="probit", **options)
    assert_allclose(fit.bse, R["covariances"][case], rtol=tolerance)


def test_sampling_weights_match_betareg_with_sandwich():
    fit = ml("y ~ g + x", weights="w", cov_type="HC0")
    assert_allclose([fit.params, fit.bse], list(R["surveyed"].values()), rtol=1e-5)


def test_the_jackknife_is_exact_for_a_linear_model():
    fit = ml("y ~ x + firm", family="normal", cov_type="cluster", groups="firm", weights="w")
    refits = [ml("y ~ x + firm", DATA[DATA.firm != g], "normal", weights="w").params for g in range(1, 11)]
    errors = np.sqrt(0.9 * ((pd.DataFrame(refits) - fit.params) ** 2).sum())
    assert_allclose(fit.bse[:3], errors[:3], rtol=1e-5)
    assert_allclose((fit.conf_int()[1] - fit.params)[:3], stats.t.ppf(0.975, 9) * errors[:3], rtol=1e-5)
    pvalue = 2 * stats.t.sf(abs(fit.tvalues["firm"]), 9)
    tests = fit.t_test("firm").pvalue, fit.wald_test("firm").pvalue, fit.wald_test_terms().table.pvalue["firm"]
    assert_allclose([fit.pvalues["firm"], *map(float, tests)], pvalue)


def test_clusters_of_one_row_give_hc3():
    rows = pd.concat([DATA] * 10, ignore_index=True)
    clustered = ml("y ~ x | z", rows, cov_type="cluster", groups=np.arange(1200))
    assert_allclose(clustered.bse, ml("y ~ x | z", rows, cov_type="HC3").bse * np.sqrt(1199 / 1200), rtol=1e-4)


def test_two_way_clusters_in_every_form(tmp_path, capsys):
    fit = ml("y ~ x", cov_type="cluster", groups=["firm", "year"])
    both = DATA[["year", "firm"]]
    for groups in (both, both.to_numpy(), (DATA.firm, "year")):
        assert_allclose(ml("y ~ x", cov_type="cluster", groups=groups).bse, fit.bse)
    for one in both:
        assert (fit.bse >= ml("y ~ x", cov_type="cluster", groups=one).bse * (1 - 1e-9)).all()
    many = pr.fit_many("y ~ x", DATA.assign(b=0), "beta", by="b", cov_type="cluster", groups=list(both), n_jobs=1)
    assert_allclose(many.table.se, fit.bse)
    fit.save(tmp_path / "fit")
    assert "10 and 8" in str(fit) and str(pr.load(tmp_path / "fit")) == str(fit)
    DATA.to_csv(tmp_path / "data.csv")
    options = ["--family", "beta", "--cov-type", "cluster", "--groups", "firm", "--groups", "year"]
    main(["fit", "y ~ x", str(tmp_path / "data.csv"), *options])
    assert capsys.readouterr().out.strip() == str(fit).strip()


def test_a_two_way_covariance_has_no_negative_variance():
    fit = ml("share ~ g + x", family="fractional", cov_type="CR1", groups=["firm", "year"])
    assert np.linalg.eigvalsh(fit.cov_params())[0] > -1e-12 and "negative eigenvalue" in str(fit)


def test_a_coefficient_that_rests_on_one_cluster_has_no_error():
    fit = ml("y ~ x + I(firm == 3)", cov_type="cluster", groups="firm")
    assert fit.bse.isna().tolist() == [False, False, True, False] and "single" in str(fit)


@pytest.mark.parametrize("family", ["beta", "vib", "stable"])
@pytest.mark.parametrize("options", [{}, {"cov_type": "HC0"}, {"cov_type": "cluster", "groups": "firm"}])
def test_the_scale_of_sampling_weights_does_not_matter(family, options):
    small = ml("y ~ x", family=family, weights=DATA.w / 1e4, **options)
    whole = ml("y ~ x", family=family, weights=(DATA.w * 1000).round(), weight_type="sampling", **options)
    assert_allclose([small.params, small.bse], [whole.params, whole.bse], rtol=1e-4)
    assert "sampling" in str(small)


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda: ml("y ~ x", weights="w").aic, "sampling weights"),
        (lambda: ml("y ~ x", weights="w").lr_test(ml("y ~ 1", weights="w")), "sampling weights"),
        (lambda: pr.compare({"a": ml("y ~ x", weights="w")}), "sampling weights"),
        (lambda: ml("y ~ x", weights="w").conf_int(method="profile"), "sampling weights"),
        (lambda: ml("y ~ x", weights="w").kfold(), "sampling weights"),
        (lambda: ml("y ~ x", weights="w", cov_type="nonrobust"), "sampling weights"),
        (lambda: ml("y ~ x", weights="w", bias="reduced"), "sampling weights"),
        (lambda: pr.propreg("y ~ x", DATA, weights="w", method="nuts"), "method='ml'"),
        (lambda: ml("y ~ x", weight_type="sampling"), "there are none"),
        (lambda: ml("y ~ x", weights="w", weight_type="survey"), "frequency, sampling"),
        (lambda: ml("y ~ x", cov_type="cluster", groups=["firm", "year", "g"]), "3 columns"),
        (lambda: ml("y ~ x", family="vib", bias="reduced"), "closed form"),
        (lambda: ml("share ~ x", zero_formula="~ 1", one_formula="~ 1", bias="reduced"), "closed form"),
        (lambda: ml("interval(y / 2, y) ~ x", cov_type="expected"), "depends on the intervals"),
        (lambda: ml("y ~ x + (1 | firm)", weights="w"), "Sampling weights"),
        (lambda: ml("y ~ x", family="fractional", bias="reduced"), "no density"),
        (lambda: pr.propreg("y ~ x", DATA, "beta", method="nuts", bias="reduced"), "method='ml'"),
        (lambda: ml(f"{COUNTS} ~ g", ABSENT, "binomial", bias="corrected"), "bias='reduced'"),
        (lambda: ml("y ~ x", bias="reduced").lr_test(ml("y ~ 1")), "without `bias`"),
        (lambda: ml("y ~ x", cov_type="HC0").conf_int(method="profile"), "would ignore"),
        (lambda: ml("y ~ x").conf_int(method="boot"), "wald, profile"),
    ],
)
def test_what_would_be_wrong_is_refused(ask, words):
    with pytest.raises(pr.PropregError, match=words):
        ask()


@pytest.mark.parametrize(("kind", "bias"), [("ML", None), ("BC", "corrected"), ("BR", "reduced")])
def test_bias_and_expected_information_match_betareg(kind, bias):
    for case, formula, link in (("constant", "y ~ g + x", "logit"), ("regressed", "y ~ g + x | z", "probit")):
        fit = ml(formula, FEW, link=link, bias=bias, cov_type=None if bias else "expected")
        assert fit.converged
        assert_allclose([fit.params, fit.bse], list(R["beta"][kind][case].values()), rtol=1e-5)


@pytest.mark.parametrize("trials", [1, 4])
def test_firth_adds_a_half_to_each_cell_of_a_saturated_model(trials):
    cells = pd.DataFrame({"g": list("abcd"), "s": [0, trials, trials // 2, 1], "trials": trials})
    fit = pr.propreg(f"{COUNTS} ~ 0 + g", cells, "binomial", bias="reduced")
    assert fit.converged
    assert_allclose(fit.params, special.logit((cells.s + 0.5) / (trials + 1)), atol=1e-6)


@pytest.mark.parametrize("link", ["probit", "cloglog", "cauchit"])
def test_the_binomial_bias_falls_under_any_link(link):
    """The exact expectation over all outcomes of 60 trials, leaving out those of negligible probability."""
    outcomes = np.arange(3, 45)
    cells, chances = pd.DataFrame({"s": outcomes, "trials": 60}), stats.binom.pmf(outcomes, 60, 0.35)
    means = {}
    for bias in (None, "corrected", "reduced"):
        fit = ml(f"{COUNTS} ~ 0 + factor(s)", cells, "binomial", link=link, bias=bias)
        means[bias] = chances @ fit.params - fit.model.link(0.35)
    assert max(abs(means["corrected"]), abs(means["reduced"])) < 0.15 * abs(means[None])


@pytest.mark.parametrize(("response", "family"), [("y", "beta"), (COUNTS, "betabinomial"), ("share", "ordbeta")])
def test_a_profile_interval_ends_where_the_likelihood_ratio_rejects(response, family):
    fit = ml(f"{response} ~ x + z", DATA.iloc[:60], family)
    ends = fit.conf_int(0.1, method="profile")
    assert ((ends[0] < fit.params) & (fit.params < ends[1])).all()
    for end in ends.loc["x"]:
        held = ml(f"{response} ~ z + offset({end} * x)", DATA.iloc[:60], family)
        assert fit.lr_test(held).pvalue == pytest.approx(0.1, abs=1e-4)


def test_a_mixed_profile_matches_glmmtmb():
    """confint(glmmTMB(y ~ x + (1 | firm) + (1 | year), d, beta_family()), method = "uniroot", parm = 1:5)."""
    coefficients = [[-0.8137173, 0.15886137], [0.4616906, 0.69644183]]
    logs = [[2.2098037, 2.74125807], [-0.9674161, 0.01598402], [-1.6597388, -0.36864038]]
    ends = ml("y ~ x + (1 | firm) + (1 | year)").conf_int(method="profile")
    assert_allclose(ends, np.vstack([coefficients, np.exp(logs)]), rtol=5e-4)


def test_an_sd_of_zero_has_a_profile_interval():
    """With balanced groups of m rows the normal's likelihood has a closed form in the two sums of squares."""
    data = DATA.assign(k=np.arange(120) % 6)
    fit, means = ml("y ~ (1 | k)", data, "normal"), data.y.groupby(data.k).transform("mean")
    lower, upper = fit.conf_int(method="profile").loc["sd(Intercept|k)"]
    within, between = ((data.y - means) ** 2).sum(), ((means - data.y.mean()) ** 2).sum()
    noise = np.linspace(0.5, 2, 20001) * within / 114
    deviance = 114 * np.log(noise) + within / noise + 6 * np.log(total := noise + 20 * upper**2) + between / total
    assert lower == 0 == fit.params["sd(Intercept|k)"]
    assert deviance.min() + 120 * np.log(2 * np.pi) + 2 * fit.llf == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-3)


def test_the_profile_of_a_constant_is_on_its_natural_scale():
    fit = ml("y ~ x", FEW, "normal")
    ratios = fit.params["sigma"] / fit.conf_int(method="profile").loc["sigma"]
    assert_allclose(30 * (ratios**2 - 1 - 2 * np.log(ratios)), stats.chi2.ppf(0.95, 1), rtol=1e-4)


@pytest.mark.parametrize("family", ["binomial", "betabinomial"])
def test_separation_keeps_the_rest_and_the_test(family, tmp_path):
    fit, rest = ml(f"{COUNTS} ~ g + x", ABSENT, family), ml(f"{COUNTS} ~ g + x", ABSENT[ABSENT.g != "c"], family)
    assert fit.converged and fit.params["g[T.c]"] == -np.inf == fit.t_test("g[T.c]").effect[0]
    assert_allclose([fit.params.drop("g[T.c]"), fit.bse.dropna()], [rest.params, rest.bse], rtol=1e-4)
    assert fit.lr_test(ml(f"{COUNTS} ~ x", ABSENT, family)).pvalue < 1e-10
    assert (fit.predict(interval="mean").upper.isna() == (ABSENT.g == "c")).all()
    assert fit.contrasts("g", scale="odds_ratio").pvalue.gt(0.9).tolist() == [False, True, True]
    lower, upper = fit.conf_int(method="profile").loc["g[T.c]"]
    held = ml(f"{COUNTS} ~ I(g == 'b') + x + offset({upper} * (g == 'c'))", ABSENT, family)
    assert lower == -np.inf and fit.lr_test(held).pvalue == pytest.approx(0.05, abs=1e-4)
    fit.save(tmp_path / "fit")
    assert str(pr.load(tmp_path / "fit")) == str(fit)


def test_a_difference_of_two_infinities_is_not_determined():
    fit = ml(f"{COUNTS} ~ g", DATA.assign(s=np.where(DATA.g == "c", DATA.s, 0)), "binomial")
    assert_allclose(fit.params, [-np.inf, np.nan, np.inf])


def test_a_level_with_only_zeros_says_nothing_of_the_interior_mean():
    fit = ml("ifelse(g == 'c' | z < 0.1, 0, y) ~ g", zero_formula="~ 1")
    assert fit.params.isna().tolist() == [False, False, True, False, False] and "say nothing" in str(fit)


@pytest.mark.parametrize("method", ["wald", "profile"])
def test_no_interval_passes_the_limit_of_its_parameter(method):
    reached = 0
    for seed in range(6):
        rng = np.random.default_rng(seed)
        phi = np.where(rng.random(150) < 0.3, 20, 300)
        fit = ml("y ~ 1", {"y": rng.beta(0.4 * phi, 0.6 * phi)}, "vib")
        upper, limit = fit.conf_int(0.001, method=method).loc["p", 1], fit.model.defaults["p"].span[1]
        assert not upper > limit + 1e-12
        reached += upper == pytest.approx(limit)
    assert reached


def test_outliers_leave_out_the_whole_of_a_sampled_row():
    fit = ml("y ~ x", family="normal", weights="w")
    heaviest = DATA.w.idxmax()
    assert fit.outliers().cooks_distance[heaviest] == pytest.approx(influence.cooks_distances(fit)[heaviest], rel=0.02)


def test_scores_and_bread_make_the_sandwich():
    fit = ml("y ~ g + x", weights="w", cov_type="HC0")
    scores, bread = influence.scores(fit), influence.bread(fit)
    assert_allclose(bread @ scores.T @ scores @ bread, fit.cov_params(), rtol=1e-7)


def test_hat_values_and_cooks_distances_match_glm():
    fit = ml("share ~ g + x", family="fractional", link="probit", weights="w")
    assert_allclose(influence.hat_values(fit)[:5], R["influence"]["hat"], rtol=1e-6)
    assert_allclose(influence.cooks_distances(fit)[:5], R["influence"]["cook"], rtol=1e-6)
