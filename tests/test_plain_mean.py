"""The summary's comparison with the fractional fit."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import propreg as pr
from propreg.assess import plain_mean


def clusters(n=800, seed=0):
    """Two clusters of responses that stay where they are, while x moves rows from one to the other."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    mu = np.where(rng.random(n) < special.expit(1.2 * x), 0.9, 0.3)
    y = rng.beta(60 * mu, 60 * (1 - mu))
    return pd.DataFrame({"x": x, "z": rng.normal(size=n), "g": np.arange(n) % 20, "y": y})


@pytest.mark.parametrize(
    ("formula", "method"), [("y ~ x + z", "ml"), ("y ~ x + z", "nuts"), ("y ~ x + (1 | g)", "nuts")]
)
def test_a_shift_between_clusters_is_shown_both_ways(formula, method):
    fit = pr.propreg(formula, clusters(), "fb", method=method, seed=1)
    table, plain = plain_mean.differing_effects(fit), pr.propreg("y ~ x + z", clusters(), "fractional")
    assert table.index.tolist() == ["x"] and table["fit"].estimate["x"] == fit.marginal_effects().estimate["x"]
    assert table["plain"].estimate["x"] == pytest.approx(plain.marginal_effects().estimate["x"], abs=0.005)
    assert f"{table['plain'].estimate['x']:.3g}" in str(fit) and "fractional" in str(fit)


@pytest.mark.parametrize("family", ["beta", "vib", "ordbeta"])
def test_clean_data_get_no_note(family):
    for seed in range(15):
        rng = np.random.default_rng(seed)
        x, f = rng.normal(size=(2, 80)), rng.choice(list("abc"), 80)
        eta = -1 + 0.7 * x[0] + 0.3 * (f == "b")
        y = rng.beta(6 * special.expit(eta), 6 * special.expit(-eta))
        if family == "ordbeta":
            y = np.where(eta + rng.logistic(size=80) < -2.5, 0, y)
        fit = pr.propreg("y ~ x + z + f", {"x": x[0], "z": x[1], "f": f, "y": y}, family, method="ml")
        assert plain_mean.differing_effects(fit).empty


def test_a_failing_comparison_leaves_the_summary_whole(monkeypatch):
    fit = pr.propreg("y ~ x", clusters(), "fb", method="ml")
    monkeypatch.setattr(plain_mean, "estimate", lambda *_: 1 / 0)
    assert "Intercept" in str(fit) and "plain mean (" not in str(fit)
