"""Group effects by maximum likelihood, against glmmTMB and lme4. See reference/mixed/make_reference.R."""

import functools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import propreg as pr

FOLDER = Path(__file__).parent / "reference" / "mixed"
DATA, EXPECTED = pd.read_csv(FOLDER / "data.csv"), json.loads((FOLDER / "expected.json").read_text())
CASES = EXPECTED["cases"]


@functools.cache
def fitted(name):
    return pr.propreg(CASES[name]["formula"], DATA, method="ml", **CASES[name]["arguments"])


@pytest.mark.parametrize("name", CASES)
def test_a_fit_equals_that_of_r(name):
    fit, case = fitted(name), CASES[name]
    count = len(case["estimates"])
    assert fit.converged
    assert np.abs((fit.params[:count] - case["estimates"]) / case["errors"]).max() < 0.005
    np.testing.assert_allclose(fit.bse[:count], case["errors"], rtol=0.02 if name == "normal" else 0.003)
    assert fit.llf == pytest.approx(case["llf"], abs=0.002)
    assert fit.aic == pytest.approx(case["aic"], abs=0.004)
    spread = fit.params[[each for grouping in fit.model.predictors[0].groupings for each in grouping.names]]
    np.testing.assert_allclose(np.sort(spread), np.sort(np.ravel(case["spread"])), rtol=0.003, atol=0.002)


@pytest.mark.parametrize("name", ["intercept", "slopes", "nested", "crossed", "ordered", "inflated"])
def test_effects_and_predictions_have_the_errors_of_glmmtmb(name):
    fit, case = fitted(name), CASES[name]
    (effects,) = (
        table for key, table in fit.random_effects.items() if {*key.split(":")} == {*case["grouping"].split(":")}
    )
    np.testing.assert_allclose(np.sort(effects["estimate"]), case["effects"], atol=2e-4)
    np.testing.assert_allclose(np.sort(effects["sd"]), case["effect_sds"], rtol=0.003)
    bands = fit.predict(DATA[:10], type="link", interval="mean")
    np.testing.assert_allclose(bands["estimate"], case["link"], atol=2e-4)
    np.testing.assert_allclose((bands["upper"] - bands["lower"]) / (2 * 1.959964), case["link_errors"], rtol=0.003)


def test_profile_intervals_equal_those_of_lme4():
    fit = pr.propreg("real ~ x + z + (1 | g)", DATA, "normal", method="ml")
    ends = fit.conf_int(method="profile").loc[["sd(Intercept|g)", "sigma", "Intercept", "x", "z"]]
    np.testing.assert_allclose(ends, EXPECTED["profile"], rtol=1e-3)
