"""The sampler's coordinates for the tails of a mixture: they must leave the posterior as it is, and speed it up."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import special, stats
from simulated import beta_draws, grouped, line

import propreg as pr
from propreg.inference.mcmc.modes import find_modes
from propreg.inference.mcmc.smooths import posterior_of
from propreg.inference.mcmc.warp.grids import Lines, grid_of, increasing
from propreg.inference.mcmc.warp.search import warped
from propreg.model.kernels.density import THETA
from propreg.model.posterior import at_points


@pytest.mark.parametrize("law", [stats.norm(3, 0.2), stats.logistic(), stats.gumbel_l(-6), stats.loggamma(4)])
def test_rounds_move_the_nodes_to_the_quantiles(law):
    grid = grid_of(25)
    u = law.median() + 0.3 + 0.5 * grid.nodes
    for _ in range(6):
        lines = Lines.through(grid, u[None], law.logpdf(u)[None] + 7)
        u = grid.weights(lines.places(grid)[0]) @ u
    np.testing.assert_allclose(special.ndtri(law.cdf(u)), grid.nodes, atol=0.05)
    assert lines.log_masses[0] == pytest.approx(7, abs=0.02)


def test_a_table_is_changed_only_where_it_does_not_increase():
    rng = np.random.default_rng(0)
    good = rng.uniform(0.5, 1, (20, 13)).cumsum(axis=1)
    np.testing.assert_allclose(increasing(good), good)
    assert (np.diff(increasing(np.r_[rng.normal(size=(20, 13)), np.ones((1, 13))])) > 0).all()


def counts(n):
    """The clusters of `fbb` can explain all of their spread, which makes phi a third axis."""
    data = line(n)
    return data.assign(s=np.random.default_rng(1).binomial(20, data.y))


def posterior_and_warp(formula, data, family):
    model = pr.propreg(formula, data, family, method="ml").model
    posterior = posterior_of(model, 1)
    with ThreadPoolExecutor(2) as pool:
        return posterior, warped(posterior, find_modes(posterior), pool)


@pytest.mark.parametrize(
    ("formula", "data", "family"),
    [
        ("y ~ x", line(200), "vib"),
        ("y ~ x | z", line(200), "fb"),
        ("y ~ s(x, k = 4)", line(200), "br"),
        ("cbind(s, 20 - s) ~ x", counts(150), "fbb"),
        ("y ~ x + (1 | g)", grouped(6, 20, 0.5), "vib"),
    ],
)
def test_the_warped_density_has_the_right_jacobian_and_gradient(formula, data, family):
    """Also far beyond the nodes, where the map must still be one to one."""
    plain, (bent, whitening) = posterior_and_warp(formula, data, family)
    assert len(bent.axes) == (3 if family == "fbb" else 2)
    rng, step = np.random.default_rng(1), 1e-6 * np.eye(plain.size)

    def log_volume(posterior, z):
        """The log-density of theta: that of z, less the log-determinant of the map from one to the other."""
        ahead, behind = (at_points(posterior.density, posterior.address, z + each, THETA)[1] for each in (step, -step))
        return posterior.evaluate(z[None])[0][0] - np.linalg.slogdet((ahead - behind) / 2e-6)[1]

    for spread in (0.5, 1, 1, 2):
        z = whitening.point(spread * rng.normal(size=plain.size))
        theta, u = at_points(bent.density, bent.address, z[None], THETA)[1][0], np.zeros(plain.size)
        u[: plain.n_parameters] = plain.locate(theta)
        for _ in range(60):
            here, *beside = at_points(plain.density, plain.address, np.vstack([u, u + step]), THETA)[1]
            u -= np.linalg.solve((np.array(beside) - here).T / 1e-6, here - theta).clip(-1, 1)
        assert log_volume(bent, z) == pytest.approx(log_volume(plain, u), abs=1e-3)
        differences = (bent.evaluate(z + step)[0] - bent.evaluate(z - step)[0]) / 2e-6
        np.testing.assert_allclose(bent.evaluate(z[None])[1][0], differences, rtol=1e-4, atol=1e-4)

    for moving, held in itertools.permutations(bent.axes, 2):
        for other in (-12, -5, 0, 5, 12):
            z = np.zeros((200, plain.size))
            z[:, moving], z[:, held] = np.linspace(-12, 12, 200), other
            assert (np.diff(at_points(bent.density, bent.address, z, THETA)[1][:, moving]) >= 0).all()


def weighted_draws(y, family):
    """The posterior of `y ~ 1` under the published priors, by importance sampling from uniform tails."""
    first, second, *normal = stats.qmc.Sobol(4, seed=1).random(2**15).T
    wide, (mean, variance) = stats.t(6), (y.mean(), y.var())
    moves = wide.ppf(normal)
    intercept = special.logit(mean) + moves[0] * np.sqrt(variance / len(y)) / (mean * (1 - mean))
    mu, precision = special.expit(intercept), mean * (1 - mean) / variance * np.exp(moves[1] * np.sqrt(2 / len(y)))
    if family == "vib":
        phi = precision * (1 - first + first / second)
        parts = [(first, mu, phi * second), (1 - first, mu, phi)]
    else:
        apart = second * np.minimum(mu / first, (1 - mu) / (1 - first))
        phi = precision / np.maximum(1 - first * (1 - first) * apart**2 / variance, 0.3)
        parts = [(first, mu + (1 - first) * apart, phi), (1 - first, mu - first * apart, phi)]
    logs = [
        np.outer(m * f - 1, np.log(y))
        + np.outer((1 - m) * f - 1, np.log1p(-y))
        + (np.log(share) - special.betaln(m * f, (1 - m) * f))[:, None]
        for share, m, f in parts
    ]
    priors = stats.norm(0, 100).logpdf(intercept) + stats.gamma(0.001, scale=1000).logpdf(phi) + np.log(phi)
    weights = special.softmax(np.logaddexp(*logs).sum(axis=1) + priors - wide.logpdf(moves).sum(axis=0))
    return np.c_[intercept, phi, first, second], weights


@pytest.mark.parametrize("family", ["vib", "fb"])
def test_draws_on_clean_data_match_importance_sampling(family):
    y = beta_draws(np.random.default_rng(4), np.full(150, -0.8), 12.0)
    draws = pr.propreg("y ~ 1", {"y": y}, family, priors="published", draws=3000, seed=1).draws.to_numpy()
    points, weights = weighted_draws(y, family)
    assert 1 / np.square(weights).sum() > 2000
    for level in (0.05, 0.25, 0.5, 0.75, 0.95):
        shares = weights @ (points < np.quantile(draws, level, axis=0))
        np.testing.assert_allclose(shares, level, atol=0.05 * np.sqrt(level * (1 - level)))


@pytest.mark.parametrize(("family", "most_steps"), [("vib", 6), ("br", 6), ("fb", 12), ("vibb", 6), ("fbb", 12)])
def test_an_effective_draw_on_clean_data_takes_few_steps(family, most_steps):
    fit = pr.propreg("cbind(s, 20 - s) ~ x + z" if family.endswith("bb") else "y ~ x + z", counts(600), family, seed=1)
    assert fit.converged and fit.estimate.statistics["n_steps"].sum() < most_steps * fit.estimate.ess.min()


def test_a_posterior_that_is_near_normal_is_left_as_it_is():
    assert posterior_and_warp("y ~ x", line(5000, phi=80.0, inflated=0.15), "vib")[1] is None
