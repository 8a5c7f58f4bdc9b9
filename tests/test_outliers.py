import numpy as np
import pandas as pd
import pytest
import simulated
from brute_force import CASES, MODELS, Brute, data, fitted, quick, response
from numpy.testing import assert_allclose
from scipy import special, stats

import propreg as pr


@pytest.mark.parametrize(
    "options",
    [{"method": "ml"}, *({"seed": seed, "priors": priors} for seed in (1, 2) for priors in (None, "published"))],
)
def test_vib_flags_rowers_16_and_30(rowers, options):
    table = pr.propreg("I(Bfat / 100) ~ LBM", rowers, **options).outliers()
    assert table.flag.dtype == bool and list(table.index[table.flag]) == list(rowers.index[[15, 29]])


@pytest.mark.parametrize("family", ["vib", "fb", "br", "beta", "stable"])
def test_under_one_percent_of_clean_rows_are_flagged(family):
    def flags(n, seed, method):
        rows = simulated.line(n, seed=seed)
        return quick("z ~ x" if family == "stable" else "y ~ x", rows, family, method=method).outliers().flag

    assert np.mean([flags(60, seed, "ml") for seed in range(10)]) < 0.01
    assert flags(500, 0, "nuts").mean() < 0.01


@pytest.mark.parametrize(("name", "method"), CASES)
def test_a_planted_outlier_is_flagged_in_every_kind_of_model(name, method):
    formula, options = MODELS[name]
    rows, rng = data().copy(), np.random.default_rng(1)
    y = simulated.beta_draws(rng, -0.5 + 0.3 * rows.x, 150)
    y[4] = 0.95
    ends = np.where(np.arange(90) % 8 == 0, 0, np.where(np.arange(90) % 8 == 1, 1, y))
    rows = rows.assign(y=y, nested=y, real=y, ends=ends, score=10 + 40 * ends, n=100, s=np.round(100 * y))
    table = quick(formula, rows, method=method, **options).outliers()
    assert list(table.index[table.flag]) == ["r4"]
    assert table.probability.notna().all() == (options["family"] in ("vib", "fb", "br", "fbb"))
    assert table[["tail_probability", "residual", table.columns[4]]].notna().all(axis=None)


def test_a_cluster_of_outliers_does_not_mask_itself():
    rows = simulated.line(100, phi=400)
    rows.loc[:9, "y"] = np.random.default_rng(0).uniform(0.93, 0.99, 10)
    for family in ("vib", "fb", "br", "stable"):
        assert list(np.flatnonzero(quick("y ~ x", rows, family).outliers().flag)) == list(range(10))


@pytest.mark.parametrize(("name", "method"), [(name, method) for name, method in CASES if name in ("vib", "br", "fb")])
def test_probability_is_the_outlier_components_share(name, method):
    (first, one), (_, two) = Brute(name, method).parts
    share = first * one.pdf(response(name))
    share = share / (share + (1 - first) * two.pdf(response(name)))
    share = np.where(first < 0.5, share, 1 - share) if name == "fb" else share
    assert_allclose(fitted(name, method).outliers().probability, share.mean(axis=0), atol=1e-7)


@pytest.mark.parametrize(("method", "tolerance"), [("nuts", 0.15), ("ml", 0.3)])
def test_tail_probability_matches_the_exact_one_of_a_normal_model(method, tolerance):
    rows = simulated.line(50, seed=2)
    design = np.column_stack([np.ones(50), rows.x])
    hat = design @ np.linalg.pinv(design)
    errors, rest = rows.z - hat @ rows.z, 1 - np.diag(hat)
    studentised = errors / np.sqrt(rest * (errors @ errors - errors**2 / rest) / 47)
    table = quick("z ~ x", rows, "normal", method=method, **({"draws": 2000} if method == "nuts" else {})).outliers()
    assert_allclose(table.tail_probability, 2 * stats.t.sf(abs(studentised), 47), rtol=tolerance)


def test_cooks_distance_is_that_of_a_logistic_regression():
    rows, design = data(), fitted("binomial", "ml").model.exog
    mu = special.expit(design @ fitted("binomial", "ml").params)
    variance = (rows.n * mu * (1 - mu)).to_numpy()
    leverage = variance * np.diag(design @ np.linalg.solve(design.T * variance @ design, design.T))
    expected = (rows.s - rows.n * mu) ** 2 / variance * leverage / (1 - leverage) ** 2 / 4
    for options in ({}, {"cov_type": "cluster", "groups": "g"}):
        fit = quick(MODELS["binomial"][0], rows, "binomial", method="ml", **options)
        assert_allclose(fit.outliers().cooks_distance, expected, rtol=1e-4)


def test_columns_agree_with_the_other_methods():
    fit = fitted("masses")
    table = fit.outliers()
    pd.testing.assert_series_equal(table.pareto_k, fit.loo().pareto_k)
    assert_allclose(table.residual, fit.residuals())


def test_a_weighted_row_is_one_of_its_copies():
    repeated = data().loc[data().index.repeat(data().w)]
    copies = quick("y ~ x", repeated, "beta", method="ml").outliers().groupby(level=0, sort=False).first()
    weighted = quick("y ~ x", data(), "beta", method="ml", weights="w").outliers()
    for column in ("tail_probability", "cooks_distance"):
        assert_allclose(weighted[column], copies[column], rtol=0.03)


def test_a_core_that_threads_a_few_rows_does_not_condemn_the_rest():
    rows = simulated.line(20, phi=30, slope=0)
    rows.loc[:10, "y"] = 0.38 + np.linspace(-2e-3, 2e-3, 11) ** 3 * 1e5
    table = quick("y ~ 1", rows, method="ml").outliers()
    assert table.flag.sum() <= 1
