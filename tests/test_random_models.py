"""A few of the random models of scripts/random_models.py, and one small case for each kind of fault that they find."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from random_models import Case, against_truth, draw_case, examine, silent_gaps
from scipy import special, stats

import propreg as pr
from propreg import distributions
from propreg.families import FAMILIES


def stored(name):
    """A random model that once showed a fault."""
    cases = json.loads(gzip.decompress((Path(__file__).parent / "reference" / "random_cases.json.gz").read_bytes()))
    return Case(**cases[name] | {"data": pd.DataFrame(cases[name]["data"])})


def test_random_models_fit_warn_or_refuse():
    records = {}
    for name in FAMILIES:
        cases = [draw_case(name, seed) for seed in range(24)]
        # Sampling is slow with many rows, and with hardly more rows than parameters.
        sampled = [case for case in cases if case.options["method"] == "nuts" and 40 < len(case.data) < 250]
        for case in sampled[:1] + [case for case in cases if case.options["method"] == "ml"]:
            records[name, case.options["seed"]] = examine(case)
    assert {key: record["faults"] for key, record in records.items() if record["faults"]} == {}
    ample = [record["outcome"] == "converged" for record in records.values() if record["ample"]]
    assert len(ample) > 50
    assert np.mean(ample) >= 0.98


def test_a_wrong_fit_is_noticed():
    cases = (draw_case("beta", seed) for seed in range(300))
    case = next(each for each in cases if each.options["method"] == "ml" and len(each.data) > 1000 and not each.flaws)
    fit = case.fit()
    case.truth |= fit.params.to_dict()
    case.truth["x1"] += 12 * fit.bse["x1"]
    found = against_truth(fit, case)
    assert (found["worst"], found["error"] > 5) == ("x1", True)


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
    assert silent_gaps(fit) == []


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
