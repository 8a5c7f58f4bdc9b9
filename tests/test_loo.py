"""LOO and the other criteria."""

import warnings

import arviz_stats
import numpy as np
import pandas as pd
import pytest
import simulated
import xarray as xr
from arviz_stats.base import array_stats
from brute_force import EXACT_CASES, Brute, data, fitted, quick, response, weights
from numpy.testing import assert_allclose
from scipy import special, stats

import propreg as pr
from propreg.assess.loo import importance, relative_efficiency


@pytest.mark.parametrize("name", [name for name, method in EXACT_CASES if method == "nuts"])
def test_criteria_match_brute_force_on_repeated_rows(name):
    fit, copies = fitted(name), weights(name)
    logp = np.repeat(Brute(name).logp(response(name)), copies, axis=1)
    (draws, n), size = logp.shape, len(fit.params)
    lppd, deviance = special.logsumexp(logp, axis=0) - np.log(draws), -2 * logp.mean(axis=0).sum()
    smoothed, k = array_stats.psislw(logp.T.copy(), r_eff=relative_efficiency(fit))
    parts = [
        (fit.waic(), lppd - logp.var(axis=0, ddof=1), 1e-6),
        (fit.waic(penalty=1), 2 * logp.mean(axis=0) - lppd, 1e-6),
        (fit.loo(), special.logsumexp(smoothed + logp.T, axis=1), 0.05),
    ]
    for found, elpd, tolerance in parts:
        expected = -2 * elpd.sum(), 2 * np.sqrt(n) * elpd.std(ddof=1), (lppd - elpd).sum()
        assert_allclose([float(found), found.se, found.p_eff], expected, atol=tolerance)
        assert found.pointwise.sum() == pytest.approx(found.value) and found.pointwise.index.equals(data().index)
    assert_allclose(np.repeat(fit.loo().pareto_k, copies), k, atol=1e-5)
    assert_allclose([fit.eaic().value, fit.ebic().value], [deviance + 2 * size, deviance + np.log(n) * size])
    if name != "grouped":
        at_means = Brute(name, draws=fit.params.to_frame().T).logp(response(name))[0] @ copies
        assert fit.dic().value == pytest.approx(2 * deviance + 2 * at_means)


def test_loo_matches_the_exact_answer_for_a_normal_model():
    y = np.random.default_rng(0).normal(size=30)
    rest = np.array([np.delete(y, i) for i in range(30)])
    exact = stats.t.logpdf(y, 28, rest.mean(axis=1), rest.std(axis=1, ddof=1) * np.sqrt(1 + 1 / 29))
    assert_allclose(quick("y ~ 1", {"y": y}, "normal", draws=3000).loo().pointwise, -2 * exact, rtol=0.02)


def test_loo_allows_for_the_draws_efficiency_as_arviz_does():
    rows = simulated.line(40, phi=50).assign(g=np.arange(40) % 8)
    fit = quick("y ~ x + (1 | g)", rows, "beta", draws=500)
    tree = fit.to_arviz()
    tree = tree if isinstance(tree, xr.DataTree) else tree.to_datatree()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # ArviZ warns of any high k.
        theirs, independent = (arviz_stats.loo(tree, pointwise=True, reff=reff) for reff in (None, 1.0))
    assert_allclose(fit.loo().pareto_k, theirs.pareto_k, atol=1e-5)
    assert not np.allclose(theirs.pareto_k, independent.pareto_k, atol=1e-3)


def test_an_outlier_is_counted_without_a_warning():
    rows = simulated.line(40, phi=500)
    rows.loc[7, "y"] = 0.999
    result = quick("y ~ x", rows, "beta").loo()
    assert list(result.unreliable) == [7] and "too high in 1 of the rows" in str(result)


def test_many_high_k_warn():
    rows = simulated.line(30).assign(pair=lambda rows: rows.index // 2)
    with pytest.warns(pr.ConvergenceWarning, match="LOO is unreliable"):
        quick("y ~ factor(pair) + x", rows, "beta").loo()


def test_weights_without_a_tail_or_with_one_draw_dominating():
    logp = pd.DataFrame({"flat": np.zeros(400), "wild": -1e4 * np.random.default_rng(0).random(400)}).to_numpy()
    shares, k, doubtful = importance(logp, 1.0, every_k=True, efficiency=1.0)
    assert_allclose(shares.sum(axis=0), 1)
    assert k[0] == 0 and k[1] > 1 and list(doubtful) == [False, True]


@pytest.mark.parametrize(("draws", "efficiency"), [(25, 1.0), (400, 0.3), (4000, 1.4)])
def test_smoothed_weights_are_those_of_arviz_for_light_and_heavy_tails(draws, efficiency):
    logp = -np.geomspace(0.3, 3, 12) * np.random.default_rng(0).normal(1, 1, (draws, 12)) ** 2
    shares, k, _ = importance(logp, 1.0, every_k=False, efficiency=efficiency)
    expected, their_k = array_stats.psislw(logp.T.copy(), r_eff=efficiency)
    assert_allclose(k, their_k, atol=1e-9)
    assert_allclose(shares, np.exp(expected.T), rtol=1e-8)


def test_refusals():
    for call in ("loo", "waic", "dic", "eaic", "ebic"):
        with pytest.raises(pr.PropregError, match="needs posterior draws"):
            getattr(fitted("vib", "ml"), call)()
    with pytest.raises(pr.PropregError, match="`penalty`"):
        fitted("vib").waic(3)
    with pytest.raises(pr.PropregError, match="at least 25 draws"):
        quick("y ~ x", data(), "beta", draws=10).loo()
