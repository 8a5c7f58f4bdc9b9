import numpy as np
import pytest
from brute_force import data, fitted
from numpy.testing import assert_allclose
from scipy import special

import propreg as pr

pytest.importorskip("sklearn", minversion="1.6")
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from propreg.sklearn import ProportionRegressor

X, Y = data()[["x", "f"]], data().y


@pytest.mark.parametrize("formula", [None, "x + f", "~ x + f", "share ~ x + f"])
def test_it_is_the_fit_of_propreg(formula):
    model, fit = ProportionRegressor(formula).fit(X, Y), fitted("vib", "ml")
    assert_allclose(model.predict(X), fit.predict())
    assert_allclose([model.intercept_, *model.coef_], fit.params[:4])


def test_counts_are_two_columns():
    counts = np.column_stack([data().s, data().n - data().s])
    model = ProportionRegressor(family="binomial").fit(X, counts)
    assert_allclose(model.predict(X), fitted("binomial", "ml").predict())
    assert 0.3 < model.score(X, counts) < 1


def test_pipelines_searches_and_cross_validation():
    numbers = data()[["x", "o"]].to_numpy()
    pipeline = make_pipeline(StandardScaler(), ProportionRegressor(family="beta"))
    assert_allclose(pipeline.fit(numbers, Y).predict(numbers), pipeline[1].fit(numbers, Y).predict(numbers), rtol=1e-6)
    search = GridSearchCV(ProportionRegressor(family="beta"), {"formula": ["~ f", "~ x + f"]}, cv=3).fit(X, Y)
    assert search.best_params_ == {"formula": "~ x + f"}
    assert_allclose(cross_val_score(search.best_estimator_, X, Y, cv=3).mean(), search.best_score_)


def test_what_would_be_scored_wrongly_is_refused():
    with pytest.raises(pr.PropregError, match="bounds"):
        ProportionRegressor("I(y / 100) ~ x").fit(X, 100 * Y)
    with pytest.raises(pr.PropregError, match="imputer"):
        ProportionRegressor(family="beta").fit(X.assign(x=X.x.mask(X.x > 1)), Y)


class Squeezed(ProportionRegressor):
    """The checks make responses of any size. Only their values are changed, so that they are proportions."""

    def fit(self, X, y, sample_weight=None):
        values = np.asarray(y)
        usable = y is not None and values.dtype.kind != "c" and np.isfinite(values.astype(float)).all()
        return super().fit(X, special.ndtr(values.astype(float) / 20) if usable else y, sample_weight)

    def predict(self, X):
        return 20 * special.ndtri(super().predict(X))


EXPECTED_TO_FAIL = {
    "check_sample_weight_equivalence_on_dense_data": "It has more columns than rows.",
    "check_sample_weights_shape": "X determines its y exactly.",
    "check_sample_weights_not_overwritten": "X determines its y exactly.",
}


@pytest.mark.filterwarnings("ignore::propreg.DataWarning", "ignore::propreg.ConvergenceWarning")
@parametrize_with_checks([Squeezed(family="beta")], expected_failed_checks=lambda _: EXPECTED_TO_FAIL)
def test_scikit_learns_checks(estimator, check):
    check(estimator)
