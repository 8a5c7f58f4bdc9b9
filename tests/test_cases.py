"""Small hard inputs, against the answers of betareg, glmmTMB and glm."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import propreg as pr

FOLDER = Path(__file__).parent / "reference" / "cases"
CASES = json.loads((FOLDER / "expected.json").read_text())


def cases(keep):
    return [pytest.param(case, id=f"{case['file'][:-4]}-{i}") for i, case in enumerate(CASES) if keep(case)]


def run(case, **overrides):
    options = {"family": "beta", "method": "ml"} | case["options"] | overrides
    return pr.propreg(case["formula"], pd.read_csv(FOLDER / case["file"]), **options)


def by_ml(case):
    return "params" in case and "method" not in case["options"]


@pytest.mark.parametrize("case", cases(by_ml))
def test_maximum_likelihood_matches_r(case):
    fit, params, bse = run(case), pd.Series(case["params"]), pd.Series(case["bse_observed"])
    assert fit.converged
    assert list(fit.params.index[: len(params)]) == list(params.index)
    assert ((fit.params[params.index] - params).abs() < 1e-3 * bse).all()
    np.testing.assert_allclose(fit.bse[params.index], bse, rtol=1e-4)
    low, high = case["options"].get("bounds", (0, 1))
    assert fit.llf == pytest.approx(case["llf"] - case["nobs"] * np.log(high - low), abs=1e-6)
    assert fit.nobs == case["nobs"]
    if "cutpoints" in case:
        np.testing.assert_allclose(fit.params[["cut0", "cut1"]], case["cutpoints"], atol=1e-4)


@pytest.mark.parametrize("case", cases(by_ml))
def test_posterior_means_are_near_the_estimates(case):
    fit, params = run(case, method="nuts", seed=1), pd.Series(case["params"])
    assert ((fit.params[params.index] - params).abs() < 0.3 * pd.Series(case["bse_observed"])).all()


@pytest.mark.parametrize("case", cases(lambda case: "group_sd_within_bse" in case))
def test_group_effects_are_near_glmmtmb(case):
    fit = run(case, seed=1)
    assert list(fit.params.index) == list(case["params"])
    for name, value in case["params"].items():
        allowed = case["group_sd_within_bse" if name.startswith("sd(") else "posterior_mean_within_bse"]
        assert abs(fit.params[name] - value) < allowed * case["bse"][name], name


@pytest.mark.parametrize("case", cases(lambda case: "error_mentions" in case))
def test_refusals_name_the_cause(case):
    with pytest.raises(pr.PropregError) as caught:
        run(case)
    assert all(word.lower() in str(caught.value).lower() for word in case["error_mentions"]), caught.value


@pytest.mark.parametrize("case", cases(lambda case: "summary_mentions" in case))
def test_summaries_name_the_cause(case):
    summary = str(run(case)).lower()
    assert all(word in summary for word in case["summary_mentions"]), summary


def test_the_default_priors_keep_a_separated_fit_finite():
    (case,) = (case for case in CASES if case["file"].startswith("14"))
    fit = run(case, method="nuts", seed=1)
    assert 4 < fit.params["zero_site[T.scree]"] < 15
