"""The fractional family, against R's quasibinomial glm with sandwich errors."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import propreg as pr

FOLDER = Path(__file__).parent / "reference" / "errors"
DATA, R = pd.read_csv(FOLDER / "data.csv"), json.loads((FOLDER / "answers.json").read_text())
CALLS = {
    "plain": ("share ~ g + x", {}),
    "weights": ("share ~ g + x", {"weights": "w"}),
    "counts": ("cbind(s, trials - s) ~ g + x", {}),
}


@pytest.fixture(scope="module")
def fit():
    return pr.propreg("share ~ g + x", DATA, "fractional")


@pytest.mark.parametrize("case", CALLS)
@pytest.mark.parametrize("link", R["fractional"])
def test_it_equals_the_quasibinomial_glm(link, case):
    assert {0, 1} <= set(DATA.share)
    formula, options = CALLS[case]
    fit, expected = pr.propreg(formula, DATA, "fractional", link=link, **options), R["fractional"][link][case]
    assert fit.method == "ml" and fit.converged
    assert_allclose(fit.params, expected["coef"], rtol=0, atol=1e-7)
    assert_allclose(fit.bse, expected["se"], rtol=1e-6)


def test_it_equals_the_glm_under_the_log_link():
    fit = pr.propreg("I(share / 2) ~ g + x", DATA, "fractional", link="log")
    assert_allclose([fit.params, fit.bse], list(R["log"].values()), rtol=1e-6)


def test_bounds_change_only_the_scale_of_predictions(fit):
    marks = pr.propreg("I(20 + 80 * share) ~ g + x", DATA, "fractional", bounds=(20, 100))
    assert_allclose([marks.params, marks.bse], [fit.params, fit.bse], rtol=1e-8)
    assert_allclose(marks.predict(interval="mean"), 20 + 80 * fit.predict(interval="mean"), rtol=1e-8)


def test_whole_weights_equal_repeated_rows():
    weighted = pr.propreg("share ~ x", DATA, "fractional", weights="firm")
    repeated = pr.propreg("share ~ x", DATA.loc[DATA.index.repeat(DATA.firm)], "fractional")
    assert_allclose([weighted.params, weighted.bse], [repeated.params, repeated.bse], rtol=1e-7)


@pytest.mark.parametrize("response", ["I(1 * (share > 0.5))", "I(share * 1e-9)", "I(1 - share * 1e-6)"])
def test_a_factor_gets_the_plain_means_of_any_response(response):
    fit = pr.propreg(f"{response} ~ g + z", DATA, "fractional")
    residuals = fit.residuals("raw")
    assert fit.converged and (residuals.groupby(DATA.g).mean().abs() < 1e-6 * residuals.std()).all()


def test_it_survives_saving_and_pickling(fit, tmp_path):
    fit.save(tmp_path / "fit")
    for copy in (pr.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit))):
        assert str(copy) == str(fit)
        assert_allclose(copy.marginal_effects(), fit.marginal_effects())


@pytest.mark.parametrize(
    "ask",
    [
        lambda fit: fit.simulate(),
        lambda fit: fit.llf,
        lambda fit: fit.aic,
        lambda fit: fit.lr_test(pr.propreg("share ~ x", DATA, "fractional")),
        lambda fit: pr.compare({"fractional": fit}),
        lambda fit: fit.predict(interval="prediction"),
        lambda fit: fit.predict(type="variance"),
        lambda fit: fit.predict(type="quantile", q=0.5),
        lambda fit: fit.residuals("quantile"),
        lambda fit: fit.outliers(),
        lambda fit: pr.propreg("share ~ x", DATA, "fractional", method="nuts"),
    ],
)
def test_what_needs_a_density_is_refused(fit, ask):
    with pytest.raises(pr.PropregError, match="no density"):
        ask(fit)


def test_its_plot_has_the_band_of_the_mean_alone(fit):
    ax = fit.plot("fit", Figure().subplots(), x="x", by=False)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["Fit", "95% for the fit"]


def test_the_default_method_is_ml_only_for_what_needs_it():
    assert pr.propreg("y ~ x", DATA, "beta", cov_type="HC0").method == "ml"
    assert pr.propreg("y ~ x", DATA, "beta", weights="w").method == "ml"
    assert pr.propreg("y ~ x", DATA, "beta", weights=np.full(120, 2), seed=1).method == "nuts"
