"""The estimate that results ask: errors and intervals for any function of theta, and what a fit shows of itself."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import propreg as pr
from propreg.inference.uncertain import Linearised

ROWERS = pr.load_dataset("ais").query("sport == 'Row'")


@pytest.fixture(scope="module", params=["ml", "nuts"])
def fit(request):
    return pr.propreg("I(Bfat / 100) ~ LBM", ROWERS, "beta", method=request.param, seed=1)


def test_a_function_of_theta_has_the_errors_of_the_parameters(fit):
    found = fit.theta.evaluate(fit.model.report)
    assert_allclose(found.estimate, fit.params)
    assert_allclose(found.se, fit.bse, rtol=1e-6)
    assert_allclose(found.covariance, fit.cov_params(), rtol=1e-6)
    assert_allclose(found.interval(0.9).T[:2], fit.conf_int(0.1)[:2], rtol=1e-6)


def test_finite_degrees_of_freedom_give_t_intervals():
    found = Linearised(np.array([[3.0], [3.2], [2.8]]), np.array([0.1]), np.array([[0.25]]), 7)
    assert_allclose(found.interval(0.95)[:, 0], stats.t.interval(0.95, 7, 3, 1))
    assert_allclose(found.evidence(), 2 * stats.t.sf(3, 7))


def test_dir_shows_no_plumbing(fit):
    assert {"params", "predict", "model"} <= set(dir(fit))
    assert not {"of", "centre", "thetas", "theta", "estimate", "maximum_for", "samples_for"} & set(dir(fit))


def test_a_fits_arrays_are_read_only_and_the_callers_are_not():
    given = {"y": np.linspace(0.2, 0.7, 9), "x": np.cos(np.arange(9)), "o": np.sin(np.arange(9)) / 9}
    weights = np.arange(1.0, 10)
    fit = pr.propreg("y ~ x + offset(o)", given, "beta", method="ml", weights=weights)
    for model in (fit.model, pickle.loads(pickle.dumps(fit)).model):
        for array in (model.exog, model.endog, model.offset, model.weights):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 0.5
    before = fit.predict(), fit.residuals()
    for array in (*given.values(), weights):
        array[:] = 0.5
    pd.testing.assert_series_equal(fit.predict(), before[0])
    pd.testing.assert_series_equal(fit.residuals(), before[1])
