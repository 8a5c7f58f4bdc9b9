"""Sampling group effects."""

import numpy as np
import pytest
from simulated import beta_draws, grouped

import propreg as pr


@pytest.mark.parametrize("sd", [0.0, 0.6])
@pytest.mark.parametrize(("groups", "size"), [(8, 5), (500, 3), (20, 500)])
def test_few_and_many_rows_in_a_group_converge(groups, size, sd):
    fit = pr.propreg("y ~ x + (1 | g)", grouped(groups, size, sd), "beta", seed=1)
    assert fit.converged
    low, high = fit.conf_int(0.001).loc["sd(Intercept|g)"]
    assert low - 0.01 < sd < high


def test_nested_effects_and_effects_on_the_precision_are_recovered():
    rng = np.random.default_rng(0)
    data = grouped(240, 6, 0.0).assign(site=lambda rows: rows.g // 6, plot=lambda rows: rows.g % 6)
    sites, plots, spread = rng.normal(0, 0.5, 40), rng.normal(0, 0.25, 240), rng.normal(0, 0.6, 40)
    data["y"] = beta_draws(rng, 0.5 * data.x + sites[data.site] + plots[data.g], np.exp(4 + spread[data.site]))
    fit = pr.propreg("y ~ x + (1 | site/plot)", data, "beta", phi_formula="~ (1 | site)", seed=1)
    truth = {"sd(Intercept|site)": sites, "sd(Intercept|site:plot)": plots, "sd(phi_Intercept|site)": spread}
    for name, effects in truth.items():
        assert abs(fit.params[name] - effects.std()) < 2.5 * fit.bse[name]
    estimates = fit.random_effects["site"].query("term == 'Intercept'").estimate
    assert np.corrcoef(estimates, sites)[0, 1] > 0.95


def test_a_gross_outlier_in_precise_grouped_data_is_absorbed():
    clean = grouped(15, 10, 0.5, phi=1e5)
    before = pr.propreg("y ~ x + (1 | g)", clean, "beta", seed=1)
    after = pr.propreg("y ~ x + (1 | g)", clean.assign(y=clean.y.mask(clean.index == 3, 0.99)), seed=1)
    assert abs(after.params["x"] - before.params["x"]) < 0.5 * before.bse["x"]
    assert after.params["phi"] > 0.8 * before.params["phi"]


def test_shifting_a_slopes_variable_changes_no_prediction():
    data = grouped(12, 6, 0.5)
    one, other = (
        pr.propreg("y ~ x + (1 + x | g)", each, "beta", seed=1) for each in (data, data.assign(x=data.x + 2000))
    )
    bands = one.predict(interval="mean")
    assert ((bands.estimate - other.predict()).abs() < 0.04 * (bands.upper - bands.lower)).all()


def test_a_level_for_every_row_is_refused_unless_identified():
    data = grouped(60, 1, 0.5).assign(s=lambda rows: (rows.y * 40).round())
    with pytest.raises(pr.PropregError, match="a level for every one"):
        pr.propreg("y ~ x + (1 | g)", data, "beta")
    with pytest.raises(pr.PropregError, match="a level for every one"):
        pr.propreg("cbind(s > 15, s <= 15) ~ x + (1 | g)", data, "binomial")
    assert 0.3 < pr.propreg("cbind(s, 40 - s) ~ x + (1 | g)", data, "binomial", seed=1).params["sd(Intercept|g)"] < 0.8
