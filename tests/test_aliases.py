"""Columns that an empty cell or nested factors make redundant."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from test_fractional import DATA, R

import propreg as pr

FULL = DATA.assign(h=np.where(DATA.year > 4, "late", "early"), f=DATA.firm.map("f{:02}".format))
FULL["region"] = np.where(FULL.firm > 6, "south", "north")
GAPPED = FULL[(FULL.g != "b") | (FULL.h != "late")]


def ml(formula, data=GAPPED, **options):
    return pr.propreg(formula, data, "beta", method="ml", **options)


@pytest.mark.parametrize("right", R["aliased"])
def test_the_columns_that_r_drops_are_nan(right):
    fit, expected = pr.propreg(f"y ~ {right}", GAPPED, "fractional"), R["aliased"][right]
    coefficients = np.array([np.nan if each == "NA" else each for each in expected])
    assert np.isnan(coefficients).any() and "aliased" in str(fit)
    assert_allclose(fit.params, coefficients, atol=1e-6)
    assert_allclose(fit.predict(GAPPED), fit.fittedvalues)


@pytest.mark.parametrize("method", ["ml", "nuts"])
def test_an_empty_cell_gives_the_fit_of_the_others(method, tmp_path):
    options = {"family": "beta", "method": method, "seed": 1}
    fit, cells = (
        pr.propreg("y ~ g * h | g * h", GAPPED, **options),
        ml("y ~ cell | cell", GAPPED.assign(cell=GAPPED.g + GAPPED.h)),
    )
    assert_allclose(fit.fittedvalues, cells.fittedvalues, atol=1e-6 if method == "ml" else 0.02)
    dropped = ["g[T.b]:h[T.late]", "phi_g[T.b]:h[T.late]"]
    for table in (fit.params, fit.bse, fit.conf_int()[0], fit.cov_params()["Intercept"], fit.tidy().estimate):
        assert table.index[table.isna()].tolist() == dropped
    if method == "ml":
        assert (fit.llf, fit.aic, fit.df_resid) == pytest.approx((cells.llf, cells.aic, cells.df_resid))
    fit.save(tmp_path / "fit")
    loaded, empty = pr.load(tmp_path / "fit"), ~FULL.index.isin(GAPPED.index)
    assert str(loaded) == str(fit)
    with pytest.warns(pr.DataWarning, match="no such combination"):
        assert (loaded.predict(FULL, interval="prediction").isna().all(axis=1) == empty).all()


def test_means_and_effects_that_need_the_empty_cell_are_nan():
    fit = ml("y ~ g * h")
    with pytest.warns(pr.DataWarning, match="cannot estimate"):
        assert fit.means("g").estimate.isna().tolist() == [False, True, False]
    with pytest.warns(pr.DataWarning, match="cannot estimate"):
        assert fit.marginal_effects("g").estimate.isna().tolist() == [True, False]
    assert fit.means("g", at={"h": "early"}).estimate.notna().all()


def test_tests_count_only_what_is_estimated():
    fit = ml("y ~ g * h")
    assert fit.lr_test(ml("y ~ g + h")).df == 1 == fit.anova().df["g:h"]
    with pytest.warns(pr.DataWarning, match="no Wald test of g, h"):
        assert fit.anova(3).statistic["g:h"] == pytest.approx(fit.anova().statistic["g:h"])
    single = fit.tvalues["g[T.c]:h[T.late]"]
    assert fit.t_test(np.eye(7)[5]).tvalue == pytest.approx(single)
    assert fit.wald_test_terms().table.statistic["g:h"] == pytest.approx(single**2)
    with pytest.raises(pr.PropregError, match="aliased"):
        fit.t_test("g[T.b]:h[T.late]")
    with pytest.warns(pr.DataWarning, match="no Wald test of region"):
        assert ml("y ~ region + f").anova().df.tolist() == [0, 8]


def test_many_fits_list_the_aliased_coefficient():
    table = pr.fit_many("y ~ g * h", GAPPED, "beta", method="ml", n_jobs=1).table
    assert table.term[table.estimate.isna()].tolist() == ["g[T.b]:h[T.late]"]


@pytest.mark.parametrize("right", ["g * h + x + I(2 * x)", "g + f + firm", "firm + f + g"])
def test_collinear_numbers_stay_an_error(right):
    with pytest.raises(pr.PropregError, match="aliased columns"):
        ml(f"y ~ {right}")


def test_a_rare_level_in_a_long_table_is_no_alias():
    data = pd.concat([FULL] * 40, ignore_index=True)
    data.loc[[1, 2], "g"], data.loc[[1, 2], "h"] = "rare", ["early", "late"]
    assert ml("y ~ g * h", data).params.notna().all()
