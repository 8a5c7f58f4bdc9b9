"""Fits with smooths: against mgcv, against the truth, and through every kind of result."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from registry import every_family, frozen, natural, typical_etas
from scipy import special, stats
from simulated import beta_draws

import propreg as pr
from propreg import priors
from propreg.inference.mcmc.smooths import posterior_of
from propreg.inference.ml.smoothing import evidence
from propreg.model.penalties import Quadratic

FOLDER = Path(__file__).parent / "reference" / "smooths"
DATA = pd.read_csv(FOLDER / "data.csv")
CASES = json.loads((FOLDER / "expected.json").read_text())["cases"]
# Several of these formulas leave out a term on purpose, so their residuals may keep a pattern.
incomplete = pytest.mark.filterwarnings("ignore:k = .* looks too small")


def fit_case(case, **arguments):
    family, *sigma = case["family"].split(", sigma ")
    fit = pr.propreg(case["formula"], DATA, family, **dict(zip(["sigma_formula"], sigma, strict=False)), **arguments)
    band = fit.predict(type="link", interval="mean")[: len(case["eta"])]
    distance = np.sqrt(np.mean(((band.estimate - case["eta"]) / case["se"]) ** 2))
    return fit, distance, (band.upper - band.lower) / (2 * 1.96)


def wave(n=300, seed=0, cycles=1.0, height=1.0, phi=40.0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=n)
    eta = height * np.sin(2 * np.pi * cycles * x) - 0.3
    return pd.DataFrame({"x": x, "z": rng.normal(size=n), "eta": eta, "y": beta_draws(rng, eta, phi)})


def error(fit, data):
    return np.sqrt(np.mean((fit.predict(data, type="link") - data.eta) ** 2))


@incomplete
@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['family']}: {case['formula']}")
def test_maximum_likelihood_agrees_with_mgcv(case):
    quasi, grouped = case["family"] == "fractional", "|" in case["formula"]
    fit, distance, se = fit_case(case, method="ml", cov_type="nonrobust")
    count = len(fit.smooths)
    # mgcv scales a quasi-likelihood by its deviance and not by its scores, and takes a group sd by REML and not by ML.
    assert fit.converged and distance < (0.1 if quasi or grouped else 0.02)
    assert_allclose(fit.smooths.edf, case["edf"][:count], atol=0.25 if quasi or grouped else 0.1)
    if not grouped:
        # Its errors come from the expected information, and ours from the observed.
        assert_allclose(se, case["se"], rtol=0.06)
    if case["family"] == "beta" and not grouped:
        assert list(fit.smooths.index) == case["names"]
        assert_allclose([fit.params["phi"], fit.llf], [case["phi"], case["llf"]], rtol=0.005)
        # mgcv prints 0 for a p-value under about 1e-5.
        assert_allclose(*(np.log(np.maximum(p, 1e-4)) for p in (fit.smooths.pvalue, case["pvalue"])), atol=0.7)


@incomplete
@pytest.mark.parametrize("case", [CASES[i] for i in (1, 5, 8, 11, 15)], ids=lambda case: case["formula"])
def test_nuts_agrees_with_mgcv(case):
    fit, distance, _ = fit_case(case, seed=1)
    assert fit.converged and distance < 0.2
    assert_allclose(fit.smooths.edf, case["edf"][: len(fit.smooths)], atol=0.7)


def test_the_evidence_is_the_normal_marginal_likelihood_with_its_derivatives():
    rng = np.random.default_rng(0)
    columns, y, roughness = rng.normal(size=(20, 6)), rng.normal(size=20), rng.uniform(0, 3, (2, 6))
    objective, at = evidence(Quadratic(columns.T @ columns, y @ columns), roughness), np.array([-0.5, 0.3])
    covariance = np.eye(20) + columns / (np.exp(-2 * at) @ roughness) @ columns.T
    value, gradient, hessian = objective(at, True)
    assert_allclose(value, stats.multivariate_normal(cov=covariance).logpdf(y) - stats.norm.logpdf(y).sum())
    for j, step in enumerate(1e-5 * np.eye(2)):
        up, down = objective(at + step, True), objective(at - step, True)
        assert_allclose((up[0] - down[0]) / 2e-5, gradient[j], rtol=1e-6)
        assert_allclose((up[1] - down[1]) / 2e-5, hessian[j], rtol=1e-6)


@pytest.fixture(scope="module")
def intricate():
    """Two kinds of smooth, a smooth of phi, a group effect, and priors with edges."""
    stated = {"g[T.b]": priors.Uniform(-1, 1), "sd(s(x))": priors.Uniform(0, 5)}
    formula = "grouped ~ g + s(x, k = 5) + te(z, month, k = 3) + (1 | site) | s(x, k = 4)"
    return pr.propreg(formula, DATA[:120], "beta", priors=stated, seed=1)


def test_the_samplers_gradient_is_right(intricate):
    posterior = posterior_of(intricate.model, 1)
    point = np.r_[posterior.locate(intricate.model.starts[0]), np.zeros(posterior.size - posterior.n_parameters)]
    point += np.random.default_rng(0).normal(0, 0.2, posterior.size)
    up, down = (posterior.evaluate(point + sign * 1e-6 * np.eye(posterior.size))[0] for sign in (1, -1))
    assert_allclose(posterior.evaluate(point[None])[1][0], (up - down) / 2e-6, rtol=1e-4, atol=1e-4)


def test_the_pymc_graph_and_the_sampler_have_the_same_posterior(intricate):
    pytest.importorskip("pymc")
    import pytensor

    from propreg.symbolic.graph import Graph

    posterior, rng = posterior_of(intricate.model, 1), np.random.default_rng(0)
    graph = Graph(intricate.model, posterior.prior, rng.uniform(size=len(intricate.model.penalty.positions)))
    free = graph.pymc.free_RVs
    import pymc

    logp = sum(pymc.logp(each, each).sum() for each in free)
    observed = graph.pymc.observed_RVs[0]
    logp += pymc.logp(observed, graph.pymc.rvs_to_values[observed]).sum()
    evaluate = pytensor.function(free, [logp, graph.theta], mode="FAST_COMPILE")

    def values(point):
        named = graph.values_at(posterior.coordinates(point[None])[0])
        return [named[each.name] for each in free]

    start = np.r_[posterior.locate(intricate.model.starts[0]), np.zeros(posterior.size - posterior.n_parameters)]
    gaps = []
    for point in start + rng.normal(0, 0.2, (3, posterior.size)):
        theirs, theta = evaluate(*values(point))
        assert_allclose(theta, posterior.thetas(point[None])[0], atol=1e-9)
        moved = [
            [np.concatenate(values(point + s * step), None) for s in (1, -1)] for step in 1e-6 * np.eye(len(point))
        ]
        jacobian = np.array([(up - down) / 2e-6 for up, down in moved])
        gaps.append(posterior.evaluate(point[None])[0][0] - theirs - np.linalg.slogdet(jacobian)[1])
    assert np.ptp(gaps) < 1e-4


def test_a_stated_prior_on_a_smooths_sd_holds(intricate):
    assert ("sd(s(x))", "Uniform(0, 5)") in intricate.estimate.priors
    stiff = pr.propreg("y ~ s(x)", wave(height=0.15), "beta", priors={"sd(s(x))": priors.Uniform(0, 1e-3)}, seed=1)
    assert stiff.smooths.edf["s(x)"] < 1.05 and stiff.estimate.smooth_sds.max() < 1e-3


@every_family
def test_every_family_finds_a_curve_by_both_methods(family):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.uniform(size=250)})
    data["eta"] = 1.2 * np.sin(2 * np.pi * data.x)
    law = frozen(family, natural(family, typical_etas(family, rng) | {"mu": data.eta.to_numpy()}))
    data["y"] = law.rvs(random_state=rng)
    formula = ("cbind(y, 25 - y)" if family.support.counts else "y") + " ~ s(x)"
    masses = {f"{end}_formula": "~ s(x, k = 4)" for end in family.masses if end in family.names}
    ml = pr.propreg(formula, data, family.name, method="ml", **masses)
    assert ml.converged and 3 < ml.smooths.edf["s(x)"] < 8.7 and error(ml, data) < 0.35
    if not masses:
        return
    nuts = pr.propreg(formula, data, family.name, seed=1, **masses)
    assert nuts.converged and abs(nuts.smooths.edf["s(x)"] - ml.smooths.edf["s(x)"]) < 1


@pytest.mark.parametrize("method", ["ml", "nuts"])
def test_outliers_do_not_bend_the_default_curve(method):
    clean = wave(height=2, cycles=1.5)
    dirty = clean.assign(y=clean.y.mask(clean.index < 15, np.where(clean.eta > 0, 0.002, 0.998)))
    fits = [pr.propreg("y ~ s(x, k = 12)", data, method=method, seed=1) for data in (clean, dirty)]
    assert error(fits[1], clean) < 1.3 * error(fits[0], clean)
    assert fits[1].outliers().flag[:15].all() and fits[0].outliers().flag.sum() <= 2


@pytest.mark.parametrize("family", ["vib", "fb", "br"])
def test_a_sharp_peak_is_not_taken_for_outliers(family):
    data = wave(n=400, height=0)
    data["eta"] = 4 * np.exp(-(((data.x - 0.3) / 0.05) ** 2)) - 2.5
    data["y"] = beta_draws(np.random.default_rng(1), data.eta, 200)
    robust, plain = (pr.propreg("y ~ s(x, k = 30)", data, each, method="ml") for each in (family, "beta"))
    assert error(robust, data) < 1.1 * error(plain, data) < 0.1


def test_bands_cover_a_curve_and_a_line_gets_about_one_degree_of_freedom():
    covered, edfs, pvalues = [], [], []
    for seed in range(60):
        data = wave(seed=seed)
        fit = pr.propreg("y ~ s(x) + s(z)", data, "beta", method="ml")
        band = fit.predict(type="link", interval="mean")
        covered.append(data.eta.between(band.lower, band.upper).mean())
        edfs.append(fit.smooths.edf["s(z)"])
        pvalues.append(fit.smooths.pvalue["s(z)"])
    assert 0.92 < np.mean(covered) < 0.98 and np.median(edfs) < 1.2
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01


@pytest.mark.parametrize(("family", "method"), [("beta", "ml"), ("vib", "ml"), ("vib", "nuts"), ("fractional", "ml")])
def test_a_small_k_draws_a_warning_that_a_larger_one_ends(family, method):
    data = wave(cycles=5, height=0.6)
    with pytest.warns(pr.DataWarning, match=r"k = 6 looks too small for s\(x\).* k = 12"):
        fit = pr.propreg("y ~ s(x, k = 6)", data, family, method=method, seed=1)
    assert "looks too small" in str(fit)
    assert "looks too small" not in str(pr.propreg("y ~ s(x, k = 30)", data, family, method=method, seed=1))


def test_weights_are_repeated_rows_and_units_do_not_matter():
    data, counts = wave(n=150), np.arange(150) % 2 + 1
    weighted = pr.propreg("y ~ s(x)", data, "beta", method="ml", weights=counts)
    repeated = data.loc[data.index.repeat(counts)].assign(x=lambda rows: 2000 + 1e6 * rows.x)
    other = pr.propreg("y ~ s(x)", repeated, "beta", method="ml")
    assert_allclose(other.smooths, weighted.smooths, rtol=2e-3)
    assert_allclose(other.fittedvalues, weighted.fittedvalues.repeat(counts), rtol=1e-3)


@pytest.fixture(scope="module", params=["ml", "nuts"])
def fit(request):
    return pr.propreg("y ~ z + s(x) | s(x, k = 5)", wave(), "beta", method=request.param, seed=1)


def test_the_summary_has_the_smooths_in_place_of_their_coefficients(fit):
    assert list(fit.params.index) == ["Intercept", "z", "phi_Intercept"]
    assert list(fit.smooths.index) == ["s(x)", "phi_s(x)"]
    assert f"{fit.smooths.edf['s(x)']:.2f}" in str(fit) and "s(x).1" not in str(fit)
    assert_allclose(fit.df_resid, 300 - 3 - fit.smooths.edf.sum())
    assert_allclose(fit.anova().pvalue[fit.smooths.index], fit.smooths.pvalue)
    assert pr.propreg("y ~ z", wave(), "beta", method="ml").smooths.empty


def test_slopes_are_those_of_the_curve(fit):
    at = [0.25, 0.5]
    truth = [special.expit(np.sin(2 * np.pi * (x + np.array([-1e-6, 1e-6]))) - 0.3) @ [-5e5, 5e5] for x in at]
    slopes = fit.marginal_effects("x", at={"x": at})
    assert (np.abs(slopes.estimate - truth) < 3 * slopes.se).all() and (slopes.se < 0.2).all()
    beyond = fit.predict({"x": [2, 3, 4], "z": [0, 0, 0]}, type="link")
    assert_allclose(np.diff(beyond, 2), 0, atol=1e-9)


def test_a_saved_or_pickled_fit_gives_the_same_answers(fit, tmp_path):
    fit.save(tmp_path / "fit")
    new = {"x": [-1, 0.3], "z": [0, 1]}
    for copy in (pr.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit))):
        assert str(copy) == str(fit)
        assert_allclose(copy.predict(new, interval="mean"), fit.predict(new, interval="mean"))


def test_the_plot_shows_each_curve_with_its_band_and_residuals(fit):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    first, second = fit.plot("smooth").figure.axes
    curve, dots = first.lines
    truth = np.sin(2 * np.pi * curve.get_xdata()) - np.sin(2 * np.pi * wave().x).mean()
    assert np.abs(curve.get_ydata() - truth).mean() < 0.06 and len(dots.get_xdata()) == 300
    assert len(first.collections) == 1 and second.get_ylabel().startswith("phi_s(x)")
    assert fit.plot("smooth", ax := pyplot.subplots()[1], smooths="phi_s(x)") is ax
    with pytest.raises(pr.PropregError, match="Unknown smooth 's"):
        fit.plot("smooth", smooths="s(z)")
    pyplot.close("all")


def test_criteria_and_tests_count_effective_degrees_of_freedom():
    data = wave(height=0.2)
    curved, straight = (pr.propreg(f"y ~ z + {term}", data, "beta", method="ml") for term in ("s(x)", "x"))
    count = 3 + curved.smooths.edf["s(x)"]
    assert_allclose([curved.aic, curved.bic], -2 * curved.llf + count * np.array([2, np.log(300)]))
    assert_allclose(pr.compare({"curved": curved, "straight": straight})["diff"].max(), straight.aic - curved.aic)
    test = curved.lr_test(straight)
    assert_allclose(test.df, curved.smooths.df["s(x)"] - 1)
    assert test.pvalue < 0.01
    assert_allclose(curved.wald_test("z = 0").statistic, curved.tvalues["z"] ** 2)
    assert_allclose(curved.t_test("phi = 30").sd, curved.bse["phi"])
    assert_allclose(curved.conf_int(method="profile"), curved.conf_int(), rtol=0.01, atol=0.002)
    with pytest.raises(pr.PropregError, match="without smooths"):
        pr.propreg("y ~ s(x)", data, "beta", bias="reduced")


def test_sampling_weights_do_not_make_a_line_wiggle(tmp_path):
    fits = []
    for seed in range(15):
        weights = np.random.default_rng(seed).lognormal(size=300)
        fits.append(pr.propreg("y ~ s(z)", wave(seed=seed, height=0), "beta", weights=weights))
    assert np.median([fit.smooths.edf["s(z)"] for fit in fits]) < 1.5
    fits[0].save(tmp_path / "fit")
    assert str(pr.load(tmp_path / "fit")) == str(fits[0])


@pytest.mark.parametrize("family", ["beta", "vib", "fractional"])
def test_one_wild_covariate_leaves_the_curve_on_the_others(family):
    data = wave()
    fit = pr.propreg("y ~ s(x)", data.assign(x=data.x.mask(data.index == 0, 9999)), family, method="ml")
    assert error(fit, data[1:]) < 0.08 and fit.smooths.pvalue["s(x)"] < 1e-6


def test_large_group_effects_do_not_hide_a_curve():
    data, rng = wave(height=0.3), np.random.default_rng(2)
    data["g"] = np.arange(300) % 15
    data["y"] = beta_draws(rng, data.eta + rng.normal(size=15)[data.g], 500)
    ml, nuts = (pr.propreg("y ~ s(x) + (1 | g)", data, "beta", method=each, seed=1) for each in ("ml", "nuts"))
    assert ml.smooths.edf["s(x)"] > 6 and abs(nuts.smooths.edf["s(x)"] - ml.smooths.edf["s(x)"]) < 0.5
