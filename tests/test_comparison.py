import numpy as np
import pytest
import simulated
from brute_force import Brute, data, fitted, quick, response
from numpy.testing import assert_allclose
from scipy import optimize

import propreg as pr


@pytest.mark.filterwarnings("ignore::propreg.ConvergenceWarning")
@pytest.mark.parametrize("ic", [None, "loo", "dic"])
def test_the_table_follows_each_fits_criterion(ic):
    fits = {name: fitted(name) for name in ("br", "vib", "fb")}
    table, own = pr.compare(fits, ic), {name: getattr(fit, ic or "waic")() for name, fit in fits.items()}
    assert list(table) == ["value", "se", "p_eff", "diff", "diff_se", "weight"]
    assert table.value.is_monotonic_increasing and table.weight.sum() == pytest.approx(1)
    for name, each in own.items():
        gaps = each.pointwise - own[table.index[0]].pointwise
        assert_allclose(table.loc[name][:5], [each.value, each.se, each.p_eff, gaps.sum(), gaps.std() * 90**0.5])


def test_stacking_finds_the_best_mixture():
    fits = {
        "x": quick("y ~ x", data(), "beta"),
        "f": quick("y ~ f", data(), "beta"),
        "br": quick("y ~ x", data(), "br"),
    }
    a, b, c = (np.exp(-fit.waic().pointwise / 2) for fit in fits.values())
    table = pr.compare(fits).weight

    def loss(shares):
        return -np.log(shares[0] * a + shares[1] * b + shares[2] * c).sum()

    best = optimize.minimize(lambda z: loss(z**2 / (z @ z)), np.ones(3), method="Nelder-Mead", tol=1e-9)
    assert_allclose(table[list(fits)], best.x**2 / (best.x @ best.x), atol=1e-4)


@pytest.mark.parametrize("ic", [None, "bic"])
def test_ml_fits_rank_by_aic_or_bic(ic):
    fits = {name: fitted(name, "ml") for name in ("binomial", "betabinomial")}
    table = pr.compare(fits, ic)
    assert_allclose(table.value, [getattr(fits[name], ic or "aic") for name in table.index])
    gaps = 2 * np.subtract(*(Brute(name, "ml").logp(response(name))[0] for name in fits))
    assert table.diff_se.iloc[1] == pytest.approx(gaps.std(ddof=1) * 90**0.5)
    assert table.weight.iloc[1] / table.weight.iloc[0] == pytest.approx(np.exp(-table["diff"].iloc[1] / 2))


def test_weights_count_as_copies():
    repeated = data().loc[data().index.repeat(data().w)]
    tables = [
        pr.compare({text: quick(text, rows, "beta", method="ml", **options) for text in ("y ~ x", "y ~ x + o")}, "bic")
        for rows, options in ((data(), {"weights": "w"}), (repeated, {}))
    ]
    assert_allclose(*tables, atol=1e-6)


def test_one_column_compares_across_scales():
    rows = data().assign(percent=100 * data().y)
    beta, normal = (
        quick("percent ~ x", rows, f, method="ml", bounds=b) for f, b in [("beta", (0, 100)), ("normal", None)]
    )
    assert_allclose(pr.compare({"beta": beta, "normal": normal}).value[["beta", "normal"]], [beta.aic, normal.aic])


def test_a_high_pareto_k_is_named():
    rows = simulated.line(40, phi=500)
    rows.loc[7, "y"] = 0.999
    with pytest.warns(pr.ConvergenceWarning, match=r"for 'beta', Pareto k is too high in 1 of 40 rows \(7\)"):
        pr.compare({"beta": quick("y ~ x", rows, "beta")}, "loo")


@pytest.mark.parametrize(
    ("formula", "rows", "options", "message"),
    [
        ("y ~ x", slice(1, None), {}, "different rows"),
        ("y ~ x", slice(None, None, -1), {}, "same order"),
        ("I(1 - y) ~ x", slice(None), {}, "different responses"),
        ("y ~ x", slice(None), {"weights": "w"}, "different `weights`"),
        ("y ~ x", slice(None), {"method": "nuts"}, "different methods"),
    ],
)
def test_fits_that_do_not_compare_are_refused(formula, rows, options, message):
    other = quick(formula, data()[rows], "beta", **{"method": "ml"} | options)
    with pytest.raises(pr.PropregError, match=message):
        pr.compare({"a": fitted("vib", "ml"), "b": other})


def test_other_refusals():
    fit = fitted("ordbeta", "ml")
    calls = [
        ({"a": fit, "b": quick("ends ~ x", data(), "normal", method="ml")}, None, "same masses"),
        ({"a": fit}, "waic", "'aic' or 'bic'"),
        ({"a": fit}, "aicc", "Unknown criterion"),
        ([fit], None, "must be a dict"),
        ({}, None, "empty"),
        ({"a": 3}, None, "'a' is a int"),
    ]
    for fits, ic, message in calls:
        with pytest.raises(pr.PropregError, match=message):
            pr.compare(fits, ic)


def by_groups():
    return {text: quick(text, data(), "beta", method="ml") for text in ("y ~ x + (1 | g)", "y ~ x", "y ~ x + o")}


@pytest.mark.parametrize("ic", ["aic", "bic"])
def test_a_mixed_fit_ranks_by_its_marginal_likelihood(ic):
    fits = by_groups()
    table = pr.compare(fits, ic)
    assert_allclose(table.value, [getattr(fits[name], ic) for name in table.index])
    assert table.se.isna().tolist() == ["|" in name for name in table.index]


def test_a_difference_between_held_out_groups_has_its_error_over_the_groups():
    fits = by_groups()
    table = pr.compare(fits, "kfold", k=2, groups="g")
    best, second = (fits[name].kfold(2, data().g, seed=0).pointwise for name in table.index[:2])
    gaps = (second - best).groupby(data().g).sum()
    assert table.diff_se.iloc[1] == pytest.approx(gaps.std() * len(gaps) ** 0.5)
