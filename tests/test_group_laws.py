"""Student-t group effects: their law, their posterior, and the levels that they flag."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from simulated import beta_draws, grouped

import propreg as pr
from propreg.model.group_laws import NORMAL, STUDENT
from propreg.priors import Gamma, Normal, Uniform

pytestmark = pytest.mark.filterwarnings("ignore::propreg.ConvergenceWarning")
SHORT = {"draws": 300, "chains": 2, "seed": 1}


def odd_group(seed):
    """Of 20 groups, the one with the highest x is far too low. The slope is 0.5."""
    rng = np.random.default_rng(seed)
    x, g = rng.normal(size=20), np.arange(200) // 10
    eta = -1 + 0.5 * x + rng.normal(0, 0.2, 20)
    eta[x.argmax()] = special.logit(0.02)
    return pd.DataFrame({"y": beta_draws(rng, eta[g], 50), "x": x[g], "g": g}), str(x.argmax())


@pytest.mark.parametrize("rank", [1, 3])
def test_the_densities_are_scipys_with_a_unit_covariance(rank):
    effects = np.random.default_rng(0).normal(0, 3, (20, rank))
    q = (effects**2).sum(axis=1)
    student = stats.multivariate_t(np.zeros(rank), np.eye(rank) * (STUDENT.df - 2) / STUDENT.df, STUDENT.df)
    np.testing.assert_allclose(STUDENT.log_density(q, rank), student.logpdf(effects))
    np.testing.assert_allclose(NORMAL.log_density(q, rank), stats.norm.logpdf(effects).sum(axis=1))


def test_without_data_the_effects_follow_students_law_with_the_stated_sd():
    data = grouped(6, 3, 0.0)
    priors = {"sd(Intercept|g)": Uniform(0.499, 0.501), "sd(x|g)": Uniform(0.199, 0.201), "Intercept": Normal(0, 1)}
    options = {"priors": priors | {"phi": Gamma(9, 1)}, "weights": np.full(18, 1e-9), "weight_type": "frequency"}
    fit = pr.propreg("y ~ (1 + x || g)", data, "beta", group_law="student", seed=1, **options)
    effects = np.concatenate([each.by_level(fit.theta.draws[::4]) for each in fit.model.groupings], axis=2) / [0.5, 0.2]
    assert stats.kstest(effects[..., 0].ravel(), stats.t(4, scale=0.5**0.5).cdf).pvalue > 1e-3
    # A level's effects share one scale, which makes their squared length an F.
    assert stats.kstest((effects**2).sum(axis=2).ravel(), stats.f(2, 4).cdf).pvalue > 1e-3


def test_the_default_law_follows_the_family_and_the_priors():
    def law(*family, **options):
        return pr.propreg("y ~ x + (1 | g)", grouped(6, 5, 0.3), *family, draws=8, chains=1, **options).model.group_law

    assert [law(), law("stable"), law("beta", group_law="student")] == ["student"] * 3
    assert [law("beta"), law(priors="published"), law(group_law="normal")] == ["normal"] * 3
    with pytest.raises(pr.PropregError, match="student"):
        law(group_law="t")
    with pytest.warns(pr.errors.ArgumentWarning, match="group_law"):
        pr.propreg("y ~ x", grouped(6, 5, 0.3), "beta", method="ml", group_law="student")


@pytest.mark.parametrize("seed", range(3))
def test_an_odd_group_is_flagged_and_leaves_the_slope_alone(seed):
    data, odd = odd_group(seed)
    fit = pr.propreg("y ~ x + (1 | g)", data, **SHORT)
    without = pr.propreg("y ~ x + (1 | g)", data[data.g != int(odd)], "beta", **SHORT)
    assert abs(fit.params["x"] - without.params["x"]) < without.bse["x"]
    effects = fit.random_effects["g"]
    assert list(effects.index[effects.flag]) == [odd]
    assert effects.estimate[odd] < -3


def test_normal_levels_are_not_flagged_and_the_law_is_kept(tmp_path):
    fit = pr.propreg("y ~ x + (1 + x | g)", grouped(30, 6, 0.4), **SHORT)
    assert not fit.random_effects["g"].flag.any()
    fit.save(tmp_path / "fit")
    for copy in (pr.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit))):
        assert [each.law for each in copy.model.groupings] == [STUDENT]
