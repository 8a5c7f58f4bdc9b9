"""The laws take quicker routes for large arrays, and must give the same numbers there."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from propreg.families import FAMILIES
from propreg.families.interpolation import interpolated
from propreg.families.laws import Beta


def test_the_tails_of_many_betas_are_scipys_at_ordinary_and_extreme_values():
    rng, n = np.random.default_rng(0), 6000
    mu, phi = special.expit(rng.normal(0, 5, n)), 10 ** rng.uniform(-3, 10, n)
    a, b = mu * phi, (1 - mu) * phi
    y = np.where(rng.random(n) < 0.5, rng.beta(a, b), special.expit(rng.normal(0, 4, n)))
    y[:6], mu[6], phi[7] = [0, 1, -1, 2, np.nan, 1e-200], np.nan, np.nan
    reference = stats.beta(mu * phi, (1 - mu) * phi)
    assert_allclose(Beta(mu, phi).cdf(y), reference.cdf(y), rtol=1e-8, atol=1e-250)
    assert_allclose(Beta(mu, phi).sf(y), reference.sf(y), rtol=1e-8, atol=1e-250)
    ordinary = (phi > 1) & (phi < 1000) & (np.abs(mu - 0.5) < 0.48)
    assert_allclose(Beta(mu, phi).cdf(y)[ordinary], reference.cdf(y)[ordinary], rtol=1e-11, atol=1e-250)


def counted(function):
    sizes = []

    def each(*arguments):
        sizes.append(np.broadcast(*arguments).size)
        return function(*arguments)

    return each, sizes


@pytest.mark.parametrize("third", [0.3, np.linspace(-1, 1, 500)[:, None]])
def test_a_smooth_function_is_interpolated_from_few_points(third):
    rng = np.random.default_rng(0)
    points = rng.uniform(-4, 4, (500, 401)), rng.random(401), third
    function, sizes = counted(lambda x, y, z: special.expit(x + y) * np.cos(z))
    found = interpolated(function, *points)
    assert sum(sizes) < found.size / 5
    assert_allclose(found, function(*points), rtol=0, atol=2e-10)


@pytest.mark.parametrize("odd", [0.0, np.nan, np.inf])
def test_a_kink_or_a_value_that_is_not_finite_is_not_interpolated(odd):
    x = np.r_[np.linspace(-1, 1, 5000), odd]
    np.testing.assert_array_equal(interpolated(lambda x, y, z: abs(x) + y + z, x, 1.0, 2.0), abs(x) + 1.0 + 2.0)


def test_the_mean_of_many_extended_betas_is_the_integral_of_their_survival():
    rng = np.random.default_rng(0)
    mu, phi, nu = (
        special.expit(rng.normal(-1, 1, (300, 200))),
        rng.normal(12, 1, (300, 1)),
        rng.normal(0.1, 0.01, (300, 1)),
    )
    means = FAMILIES["xbetax"].law({"mu": mu, "phi": phi, "nu": nu}).mean()
    nodes, weights = np.polynomial.laguerre.laggauss(20)
    for i, j in [(0, 0), (150, 77), np.unravel_index(mu.argmin(), mu.shape), np.unravel_index(mu.argmax(), mu.shape)]:
        u, law = nodes * nu[i], stats.beta(mu[i, j] * phi[i], (1 - mu[i, j]) * phi[i])
        expected = integrate.quad(lambda y, u=u, law=law: weights @ law.sf((y + u) / (1 + 2 * u)), 0, 1, epsabs=1e-12)[
            0
        ]
        assert means[i, j] == pytest.approx(expected, abs=1e-9)
