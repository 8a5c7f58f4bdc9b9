"""A few of the random models of scripts/random_models.py, and one small case for each kind of fault that they find."""

import gzip
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from random_cases.accuracy import against_truth, wrongs
from random_cases.cases import Case, draw_case
from random_cases.examination import examine
from random_cases.reasons import gaps
from random_models import results
from scipy import special, stats
from simulated import line

import propreg as pr
from propreg import distributions
from propreg.families import FAMILIES, FITTABLE
from propreg.inference.ml.laplace import surface
from propreg.inference.ml.laplace.marginal import Curvature
from propreg.inference.optimise import maximise


def stored(name):
    """A random model that once showed a fault."""
    cases = json.loads(gzip.decompress((Path(__file__).parent / "reference" / "random_cases.json.gz").read_bytes()))
    return Case(**cases[name] | {"data": pd.DataFrame(cases[name]["data"])})


def test_random_models_fit_warn_or_refuse():
    records = {}
    for name in FITTABLE:
        cases = [draw_case(name, seed) for seed in range(10)]
        cases = [case for case in cases if "group effects" not in case.features or not FITTABLE[name].robust]
        cases = [case for case in cases if "large factor" not in case.features and "intervals" not in case.features]
        # Sampling is slow with many rows, and with hardly more rows than parameters.
        sampled = [case for case in cases if case.options["method"] == "nuts" and 40 < len(case.data) < 250]
        for case in sampled[:1] + [case for case in cases if case.options["method"] == "ml"]:
            records[name, case.options["seed"]] = examine(case)
    assert {key: record["faults"] for key, record in records.items() if record["faults"]} == {}
    ample = [record["outcome"] == "converged" for record in records.values() if record["ample"]]
    assert len(ample) > 15
    assert np.mean(ample) >= 0.98


def test_a_wrong_fit_is_noticed():
    cases = (draw_case("beta", seed) for seed in range(300))
    case = next(each for each in cases if each.options["method"] == "ml" and len(each.data) > 1000 and not each.flaws)
    fit = case.fit()
    case.truth |= fit.params.to_dict()
    case.truth["x1"] += 12 * fit.bse["x1"]
    found = against_truth(fit, case)
    assert found["worst"] == "x1"
    assert wrongs(found, "ml")[0].startswith("x1 is")


def test_a_gap_without_a_reason_is_noticed():
    # The reason for the errors that p and k lack is no reason for any other.
    fit = pr.propreg("y ~ x", {"y": np.linspace(0.4, 0.6, 30), "x": np.arange(30) % 7}, method="ml")
    table = fit.tidy()
    assert np.isnan(table.se["p"])
    assert gaps(fit, table) == []
    assert gaps(fit, table.assign(se=np.nan)) == ["se is nan"]
    assert gaps(fit, fit.predict(interval="mean").assign(upper=np.inf)) == ["upper is inf"]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_model_is_stopped_at_its_limit():
    [record] = results([("stable", 0)], seconds=0.02)
    assert record["outcome"] in ("stopped", "died")
    assert record["faults"]


def test_cauchit_takes_a_response_next_to_a_bound():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    y = distributions.beta(mu=stats.cauchy.cdf(-1 + 0.5 * x), phi=50).rvs(random_state=rng)
    y[:3] = 1e-140, 1e-60, 1e-30
    fit = pr.propreg("y ~ x", {"y": y, "x": x}, family="vib", link="cauchit", method="ml")
    assert fit.params[["Intercept", "x"]].to_numpy() == pytest.approx([-1, 0.5], abs=0.1)


@pytest.mark.parametrize("row", range(4))
def test_one_vast_response_among_many_rows_gives_least_squares(row):
    x, y = np.random.default_rng(0).normal(size=(2, 5000))
    y[row] = 1e12
    fit = pr.propreg("y ~ x", {"y": y, "x": x}, family="normal", method="ml")
    assert fit.params[["x", "Intercept"]].to_numpy() == pytest.approx(np.polyfit(x, y, 1), rel=1e-4)


@pytest.mark.parametrize("name", ["clusters of counts", "clusters with an offset", "clusters with a regressed phi"])
def test_clusters_far_apart_are_not_taken_for_one_wide_beta(name):
    case = stored(name)
    fit = case.fit(method="ml")
    assert against_truth(fit, case)["shortfall"] < 0
    assert fit.params["w"] == pytest.approx(case.truth["w"], abs=0.1)


def test_binomial_clusters_put_a_regressed_phi_on_its_boundary():
    rng = np.random.default_rng(0)
    # Each cluster varies less than a binomial would, so phi has no finite peak.
    y = np.where(rng.random(300) < 0.4, 40, 10) + rng.integers(-1, 2, 300)
    data = {"y": y, "x": rng.normal(size=300)}
    fit = pr.propreg("cbind(y, 60 - y) ~ 1 | x", data, family="fbb", method="ml")
    assert special.expit(fit.params["Intercept"]) == pytest.approx(y.mean() / 60, abs=1e-3)
    assert np.isnan(fit.bse["phi_Intercept"])
    assert gaps(fit, fit.tidy()) == []


def test_an_overflowed_phi_gives_the_binomial():
    law = FAMILIES["betabinomial"].law({"trials": 20.0, "mu": 0.3, "phi": np.inf})
    counts = np.arange(20.0)
    assert law.cdf(counts) == pytest.approx(stats.binom.cdf(counts, 20, 0.3))
    assert law.var() == pytest.approx(20 * 0.3 * 0.7)


def test_a_spread_that_can_shrink_onto_ties_is_refused_with_a_remedy_that_works():
    case = stored("rounded")
    assert (case.flaws, case.options["family"], "phi_formula" in case.options) == (["rounded"], "vib", True)
    with pytest.raises(pr.PropregError, match=r"exactly.*interval\(low, high\)"):
        case.fit()
    fit = pr.propreg(case.formula.replace("y", "interval(y - 0.05, y + 0.05)", 1), case.data, **case.options)
    assert fit.predict().mean() == pytest.approx(case.data.y.mean(), abs=0.05)


def test_counts_are_never_called_an_exact_fit():
    record = examine(stored("counts"))
    assert (record["family"], record["faults"]) == ("fbb", [])
    assert record["outcome"] != "refused", record["message"]


def test_a_profile_goes_on_past_a_higher_mode():
    case = stored("a higher mode beside the maximum")
    fit = case.fit()
    lower = fit.conf_int(method="profile")[0]["x2"]
    held = pr.propreg(f"y ~ x1 + x3 + offset({lower} * x2)", case.data, **case.options)
    assert 2 * (fit.llf - held.llf) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=0.05)


def test_a_row_whose_mean_has_no_noise_left_is_an_outlier():
    case = stored("a row without noise")
    assert case.fit().outliers().flag[case.data.x1.abs().idxmax()]


def test_pearson_residuals_where_the_mean_has_reached_a_bound():
    rng = np.random.default_rng(0)
    x = np.r_[-9999, 9999, rng.normal(size=100)]
    y = np.r_[0, 0, rng.binomial(20, special.expit(x[2:]))]
    residuals = pr.propreg("cbind(y, 20 - y) ~ x", {"y": y, "x": x}, method="ml").residuals("pearson")
    assert residuals[0] == 0
    assert -np.inf < residuals[1] < -1e100


def test_type_3_tests_beside_curves_by_an_ordered_factor():
    rng = np.random.default_rng(0)
    data = {"t": rng.random(200), "b": rng.choice(["no", "yes"], 200), "y": rng.beta(5, 5, 200)}
    fit = pr.propreg("y ~ b + s(t) + s(t, by = ordered(b))", data, "beta", method="ml")
    assert fit.anova(3).statistic["b"] == pytest.approx(fit.tvalues["b[T.yes]"] ** 2)


def test_a_mean_that_rounds_to_its_bound_has_an_interval_and_no_odds():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    data = {"y": rng.binomial(50, -np.expm1(-np.exp(x))), "x": x}
    fit = pr.propreg("cbind(y, 50 - y) ~ x", data, "binomial", link="cloglog", method="ml")
    at = {"x": np.linspace(3.4, 3.7, 200).tolist()}
    assert fit.means("x", at=at)[["estimate", "lower", "upper"]].to_numpy() == pytest.approx(1, abs=1e-11)
    with pytest.raises(pr.PropregError, match="Odds need means between the bounds"):
        fit.contrasts("x", at={"x": [0, 5]}, scale="odds_ratio")


def test_effects_without_a_peak_are_refused_with_a_remedy_that_works():
    case = stored("a level without spread")
    with pytest.raises(pr.PropregError, match=r"cannot be integrated out.*nuts"):
        case.fit()
    with pytest.warns(pr.ConvergenceWarning):
        assert np.isfinite(case.fit(method="nuts", chains=1, draws=8, tune=20).params).all()


@pytest.mark.filterwarnings("ignore::propreg.ConvergenceWarning")
@pytest.mark.parametrize("options", [{"method": "ml"}, {"method": "nuts", "chains": 1, "draws": 50, "tune": 100}])
def test_xbetax_finds_its_maximum_among_ripples(options):
    case = stored("ripples")
    found = case.fit(**options).params
    assert found[["nu", "phi"]].tolist() == pytest.approx([case.truth["nu"], case.truth["phi"]], rel=0.3)


def test_an_sd_that_the_last_search_takes_to_zero_is_on_its_boundary(monkeypatch):
    """Every level has the same rows. The 0 is hidden until the search with the exact Hessian has ended."""
    data = pd.concat([line(10).assign(g=level) for level in range(12)], ignore_index=True)
    zeros = surface.MarginalSurface._zeros

    def late_zeros(own, optimum):
        return zeros(own, optimum)[: None if own.marginal(optimum).curvature is Curvature.EXACT else 0]

    monkeypatch.setattr(surface.MarginalSurface, "_zeros", late_zeros)
    fit = pr.propreg("y ~ x + (1 | g)", data, "beta", method="ml")
    assert fit.params["sd(Intercept|g)"] == 0
    assert "sd(Intercept|g) is 0" in " ".join(str(fit).split())


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("left", "weights"), [("interval(low, high)", None), ("y", "w")])
def test_a_true_wide_component_is_kept_under_censoring_and_sampling_weights(left, weights, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=2000)
    y = distributions.vib(mu=special.expit(0.4 * x - 2), phi=300, p=0.45, k=0.02).rvs(random_state=rng)
    ends = {"low": np.where(y < 0.08, 0, np.minimum(y, 0.2)), "high": np.where(y > 0.2, 1, np.maximum(y, 0.08))}
    data = {"y": y, "x": x, "w": rng.lognormal(0, 1.5, len(y))} | ends
    assert pr.propreg(f"{left} ~ x", data, method="ml", weights=weights).params["p"] == pytest.approx(0.45, abs=0.15)


@pytest.mark.parametrize("family", ["beta", "xbetax", "betabinomial", "normal", "stable"])
def test_a_wild_new_row_whose_spread_overflows_has_finite_results(family):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    y = rng.beta(20 * np.exp(x / 2), 20 * np.exp(x / 2))
    y = np.where(abs(y - 0.5) > 0.12, y.round(), y) if family == "xbetax" else y
    left = "prop(round(500 * y), 500)" if FAMILIES[family].support.counts else "y"
    spread = {f"{FAMILIES[family].names[1]}_formula": "~ x"}
    fit, new = (
        pr.propreg(f"{left} ~ x", {"y": y, "x": x}, family, method="ml", **spread),
        {"x": [-1e6, 1e6], "y": [0.4] * 2},
    )
    for result in (fit.predict(new, interval="mean"), fit.residuals(newdata=new), fit.simulate(2, new, seed=1)):
        assert np.isfinite(result).all(axis=None)


def test_no_profile_without_a_maximum(monkeypatch):
    """Each search is made to report that it has not arrived."""
    monkeypatch.setattr(surface, "maximise", lambda *arguments: replace(maximise(*arguments), gain=1.0))
    with pytest.warns(pr.ConvergenceWarning):
        fit = stored("separated groups").fit()
    with pytest.raises(pr.PropregError, match="needs the likelihood's maximum"):
        fit.conf_int(method="profile")


def test_r2_of_counts_that_do_not_vary_is_zero():
    data = {"y": np.zeros(50), "x": np.linspace(-1, 1, 50), "o": np.arange(50) % 3}
    assert pr.propreg("cbind(y, 4 - y) ~ x + offset(o)", data, "binomial", method="ml").r2() == 0


@pytest.mark.parametrize("phi", [1e20, 1e40, np.inf])
def test_a_vast_phi_gives_the_binomial_for_many_trials(phi):
    law, counts = (
        FAMILIES["betabinomial"].law({"trials": 5e5, "mu": 0.3, "phi": phi}),
        np.array([1.49e5, 1.5e5, 1.51e5]),
    )
    assert law.cdf(counts) == pytest.approx(stats.binom.cdf(counts, 500_000, 0.3), rel=1e-6)
