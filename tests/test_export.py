"""What ArviZ makes of an exported fit."""

import warnings

import numpy as np
import pandas as pd
import pytest
from arviz_stats import loo, summary
from scipy import special, stats

import propreg as pr
from propreg.io import arviz as export


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(2), 150
    frame = pd.DataFrame({"x": rng.normal(size=n), "g": np.arange(n) % 6, "w": rng.integers(1, 4, n)})
    mu = special.expit(0.4 * frame.x + 0.4 * rng.normal(size=6)[frame.g])
    frame["y"] = np.where(np.arange(n) % 7 == 0, 0, 100 * rng.beta(20 * mu, 20 * (1 - mu)))
    frame["s"] = rng.binomial(12, mu)
    return frame.set_axis([f"r{i}" for i in range(n)])


def masses(formula, data, **options):
    return pr.propreg(formula, data, "beta", zero_formula="~ 1", bounds=(0, 100), seed=1, **options)


@pytest.fixture(scope="module")
def grouped(data):
    return masses("y ~ x + (1 | g)", data)


def test_the_groups_hold_the_draws_and_the_users_log_likelihood(data, grouped):
    tree = grouped.to_arviz()
    for name in grouped.params.index:
        np.testing.assert_allclose(tree.posterior[name], grouped.draws[name].unstack(), rtol=1e-12)
    effects = tree.posterior["Intercept|g"]
    np.testing.assert_allclose(effects.mean(["chain", "draw"]), grouped.random_effects["g"].estimate)
    assert effects.g_level.values.tolist() == list("012345")
    assert tree.observed_data["y"].to_series().to_dict() == data.y.to_dict()
    assert tree.sample_stats["diverging"].shape == (4, 1000)

    draw = grouped.draws.loc[2, 5]
    mu = special.expit(draw["Intercept"] + draw["x"] * data.x + effects.values[2, 5, data.g])
    zero = special.expit(draw["zero_Intercept"])
    inside = stats.beta.logpdf(data.y, mu * draw["phi"], (1 - mu) * draw["phi"], scale=100) + np.log1p(-zero)
    np.testing.assert_allclose(tree.log_likelihood["y"][2, 5], np.where(data.y == 0, np.log(zero), inside))


def test_arviz_itself_reads_it(grouped):
    with warnings.catch_warnings():
        # Its releases for Python 3.11 announce their successor on import.
        warnings.simplefilter("ignore", FutureWarning)
        arviz = pytest.importorskip("arviz")
    tree = grouped.to_arviz()
    assert arviz.summary(tree, round_to=6).loc["phi", "mean"] == pytest.approx(grouped.params["phi"], rel=1e-5)
    result = arviz.loo(tree)
    assert -2 * (result.elpd_loo if isinstance(result, pd.Series) else result.elpd) == pytest.approx(
        grouped.waic().value, abs=0.5
    )


def test_whole_weights_become_repeated_rows(data):
    fit = masses("y ~ x", data, weights="w")
    tree = fit.to_arviz()
    np.testing.assert_array_equal(tree.observed_data["y"], data.y.repeat(data.w))
    np.testing.assert_array_equal(tree.log_likelihood["position"], np.arange(150).repeat(data.w))
    assert -2 * loo(tree).elpd == pytest.approx(fit.waic().value, abs=0.1)


def test_fractional_weights_multiply_and_say_so(data):
    fit = masses("y ~ x", data, weights=data.w / 2, weight_type="frequency")
    with pytest.warns(pr.DataWarning, match="fractional"):
        total = fit.to_arviz().log_likelihood["y"].sum("row").mean()
    assert -2 * float(total) + 2 * len(fit.params) == pytest.approx(fit.eaic().value)
    np.testing.assert_array_equal(fit.to_arviz(log_likelihood=False).constant_data["weights"], data.w / 2)


def test_counts_and_names_that_xarray_reserves(data):
    frame = data.assign(chain=data.x, draw=data.w).set_index(["g", "w"])
    fit = pr.propreg("cbind(s, 24/2 - s) ~ chain + draw + I(x^2/2)", frame, "binomial", seed=1)
    tree = fit.to_arviz()
    assert list(summary(tree).index) == ["Intercept", "chain_", "draw_", "I(x^2\N{DIVISION SLASH}2)"]
    (observed,) = tree.observed_data.data_vars.values()
    np.testing.assert_array_equal(observed, data.s)
    assert (tree.constant_data["trials"] == 12).all()
    assert -2 * loo(tree).elpd == pytest.approx(fit.waic().value, abs=0.2)


def test_what_cannot_be_exported_is_refused(data, grouped, monkeypatch):
    with pytest.raises(pr.PropregError, match="posterior draws"):
        masses("y ~ x", data, method="ml").to_arviz()
    monkeypatch.setattr(export, "MOST_LOG_LIKELIHOODS", 4000 * 149)
    with pytest.raises(pr.PropregError, match=r"4,000 draws by 150 rows.*log_likelihood=False"):
        grouped.to_arviz()
    assert "log_likelihood" not in grouped.to_arviz(log_likelihood=False)
