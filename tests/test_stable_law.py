"""The stable law's tables against mpmath, quadrature and closed forms."""

import itertools
import math
import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from propreg.errors import PropregError
from propreg.families.kernel_tools import log_density
from propreg.families.stable import STABLE, Stable
from propreg.numerics import block
from propreg.stable_law import lookup, table

HERE = Path(__file__).parent
# The promise is 1e-6 for the log-density and 1e-7 for the cdf; the tests hold the tables to what they reach.
LOG_TOLERANCE, CDF_TOLERANCE = 2e-8, 2e-9


def read(name):
    return np.genfromtxt(HERE / "reference" / "stable" / name, delimiter=",", names=True)


def logpdf(y, alpha, beta, mu=0.0, sigma=1.0):
    return log_density(STABLE.routine, [y], [mu, sigma, alpha, beta])


def gradient(y, alpha, beta, mu=0.0, sigma=1.0, rest=np.nan):
    """The log-density and its four slopes, for one block of rows."""
    memory, size = np.ones(block.SIZE), np.broadcast(y, alpha, beta, mu, sigma, rest).size
    memory[block.SCRATCH] = np.nan
    places = [block.DATA, *(block.VALUE + block.STRIP * np.arange(4)), block.REST + 2 * block.STRIP]
    for place, values in zip(places, (y, mu, sigma, alpha, beta, rest), strict=True):
        memory[place : place + size] = values
    STABLE.kernel(memory, block.ROWS, STABLE.context().ctypes.data)
    return memory[block.LOGP :][:size], memory[block.SLOPE :][: 4 * block.STRIP].reshape(4, -1)[:, :size]


def scatter(seed, size):
    """x, alpha and beta over the whole range."""
    rng = np.random.default_rng(seed)
    return np.sinh(rng.normal(0, 2.5, size)), rng.uniform(0.501, 1.999, size), rng.uniform(-0.949, 0.949, size)


@pytest.fixture(scope="module")
def builder():
    return runpy.run_path(str(HERE.parent / "scripts" / "build_stable_table.py"))


def test_reference_values():
    rows = read("reference.csv")
    law = Stable(0.0, 1.0, rows["alpha"], rows["beta"])
    assert_allclose(logpdf(rows["x"], rows["alpha"], rows["beta"]), rows["logpdf"], rtol=0, atol=LOG_TOLERANCE)
    assert_allclose(law.cdf(rows["x"]), rows["cdf"], rtol=0, atol=CDF_TOLERANCE)
    assert_allclose(law.sf(rows["x"]), 1 - rows["cdf"], rtol=0, atol=CDF_TOLERANCE)


def test_corners():
    rows = read("corners.csv")
    law = Stable(0.0, 1.0, rows["alpha"], rows["beta"])
    value, slopes = gradient(rows["x"], rows["alpha"], rows["beta"])
    assert_allclose(value, rows["logpdf"], rtol=0, atol=LOG_TOLERANCE)
    assert_allclose(np.log(law.cdf(rows["x"])), rows["logcdf"], rtol=0, atol=LOG_TOLERANCE)
    assert_allclose(np.log(law.sf(rows["x"])), rows["logsf"], rtol=0, atol=LOG_TOLERANCE)
    assert_allclose(slopes[2], rows["by_alpha"], rtol=1e-6, atol=1e-5)


def test_the_builders_quadrature_matches_mpmath(builder):
    for alpha, beta, x, log_pdf, cdf in read("reference.csv"):
        if alpha not in (1, 2):
            found = builder["quadrature"](alpha, beta, np.array([x]))
            assert_allclose([np.log(found[0][0]), found[1][0]], [log_pdf, cdf], rtol=0, atol=1e-10)


@pytest.mark.parametrize("row", range(len(table.WIDTHS)))
def test_every_cell_against_quadrature(builder, row):
    rng = np.random.default_rng(row)
    for betas, sign in itertools.product(itertools.pairwise(table.BETA_EDGES), (-1, 1)):
        alpha, beta = rng.uniform(*table.ALPHA_EDGES[row : row + 2]), sign * rng.uniform(*betas)
        alpha += 0.01 * (abs(alpha - 1) < 0.005)  # Quadrature slows down next to 1.
        x = np.concatenate([np.sinh(rng.uniform(-3, 3, 300)), np.sinh(rng.uniform(-70, 70, 200))])
        law = Stable(0.0, 1.0, alpha, beta)
        pdf, cdf, sf = builder["quadrature"](alpha, beta, x)
        assert_allclose(logpdf(x, alpha, beta), np.log(pdf), rtol=0, atol=LOG_TOLERANCE)
        assert_allclose(law.cdf(x), cdf, rtol=0, atol=CDF_TOLERANCE)
        assert_allclose([law.cdf(x), law.sf(x)], [cdf, sf], rtol=LOG_TOLERANCE)


def test_the_script_builds_the_table_that_ships(builder):
    edges, coefficients = builder["build_cell"](0, 0)
    with np.load(table.PACKED) as packed:
        assert_array_equal(packed["edges"][0, : len(edges)], edges)
        shipped = np.array([packed[name][..., : len(edges) - 1] for name in ("density", "cdf")])
    assert_allclose(shipped, coefficients / table.QUANTUM, rtol=0, atol=1)


def test_the_collapsed_pieces_fit_in_a_block():
    assert block.SCRATCH + lookup.SCRATCH_SIZE <= block.SIZE


@pytest.mark.parametrize("beta", [-0.95, 0.0, 0.4])
def test_alpha_two_is_the_normal(beta):
    x = np.concatenate([np.linspace(-52, 52, 99), [1e3, -1e150]])
    normal, law = stats.norm(0, math.sqrt(2)), Stable(0.0, 1.0, 2.0, beta)
    value, slopes = gradient(x, 2.0, beta)
    assert_allclose(value, normal.logpdf(x), rtol=1e-13)
    assert_allclose(slopes[[0, 1, 3]], [x / 2, x * x / 2 - 1, 0 * x], rtol=1e-13, atol=1e-13)
    assert np.isfinite(slopes).all()
    assert_allclose([law.cdf(x), law.sf(x)], [normal.cdf(x), normal.sf(x)], rtol=1e-11)
    q = np.concatenate([np.logspace(-307, -1, 3000), [0.5, 1 - 1e-12]])
    assert_allclose(law.ppf(q), normal.ppf(q), atol=1e-10)


def test_alpha_one_is_the_cauchy():
    y = np.sinh(np.linspace(-300, 300, 1201))
    assert_allclose(logpdf(y, 1.0, 0.0, 2.0, 3.0), stats.cauchy(2, 3).logpdf(y), rtol=0, atol=LOG_TOLERANCE)
    assert_allclose(Stable(2.0, 3.0, 1.0, 0.0).cdf(y), stats.cauchy(2, 3).cdf(y), rtol=LOG_TOLERANCE)


@pytest.mark.parametrize("x", [1e30, -1e100, 1e300, -np.finfo(float).max])
def test_far_tails_follow_their_power_law(x):
    alpha, beta = np.array([*itertools.product([0.5, 0.77, 1.0, 1.6, 2 - 1e-12], [-0.95, 0.2, 0.95])]).T
    scale = (1 + beta * np.sign(x)) * special.gamma(alpha) * np.sin(np.pi * (2 - alpha) / 2) / np.pi
    log_tail = np.log(scale) - alpha * math.log(abs(x))
    value, slopes = gradient(x, alpha, beta)
    assert_allclose(value, log_tail + np.log(alpha) - math.log(abs(x)), rtol=0, atol=LOG_TOLERANCE)
    assert_allclose(slopes[1], alpha, rtol=1e-7)
    law = Stable(0.0, 1.0, alpha, beta)
    assert_allclose(law.sf(x) if x > 0 else law.cdf(x), np.exp(log_tail), rtol=LOG_TOLERANCE, atol=1e-320)


def test_a_link_can_go_nearer_to_two_than_a_double():
    rest = np.array([1e-12, 1.00001e-12, 1e-17, 1e-40])
    value, slopes = gradient(1e3, 2 - rest, 0.0, rest=rest)
    assert_allclose(value - np.log(rest), value[0] - np.log(rest[0]), rtol=1e-10)
    assert_allclose(slopes[2] * rest, -1, rtol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_the_gradient_is_that_of_the_value(seed):
    y, alpha, beta = scatter(seed, block.ROWS)
    point, step = np.array(np.broadcast_arrays(0.3, 1.7, alpha, beta)), 1e-7
    slopes = gradient(y, alpha, beta, 0.3, 1.7)[1]
    for j, move in enumerate(step * np.eye(4)[:, :, None]):
        up, down = (logpdf(y, *each[2:], *each[:2]) for each in (point + move, point - move))
        assert_allclose(slopes[j], (up - down) / (2 * step), rtol=1e-6, atol=2e-7)


def test_seams_between_cells_are_tiny():
    y, alpha, beta = scatter(5, block.ROWS)
    sides = [[(edge + d, beta) for d in (-1e-13, 1e-13)] for edge in table.ALPHA_EDGES[1:-1]]
    sides += [[(alpha, edge + d) for d in (-1e-13, 1e-13)] for edge in table.BETA_EDGES[:-1]]
    for one, other in sides:
        (value, slopes), (value_across, slopes_across) = gradient(y, *one), gradient(y, *other)
        assert_allclose(value, value_across, rtol=0, atol=2e-8)
        assert_allclose(slopes, slopes_across, rtol=1e-5, atol=2e-5)


def test_a_row_does_not_depend_on_its_neighbours():
    y, alpha, beta = scatter(6, 301)
    alpha[50:200], beta[100:250] = 1.4, -0.6
    rows = list(zip(y, alpha, beta, strict=True))
    assert_array_equal(logpdf(y, alpha, beta), [logpdf(*row) for row in rows])
    assert_array_equal(Stable(0, 1, alpha, beta).cdf(y), [Stable(0, 1, a, b).cdf(x) for x, a, b in rows])


def test_ppf_inverts_cdf_and_sf():
    rng = np.random.default_rng(7)
    alpha = np.concatenate([rng.uniform(0.5, 2, 100), 2 - np.logspace(-1, -16, 31), [0.5, 1.0]])[:, None]
    law = Stable(1.0, 2.0, alpha, rng.uniform(-1.2, 1.2, alpha.shape).clip(-0.95, 0.95))
    q = np.concatenate([rng.random(300), np.logspace(-150, -1, 300)])
    assert_allclose(law.cdf(law.ppf(q)) / q, 1, rtol=1e-8)
    q = 1 - np.logspace(-15, -1, 50)
    assert_allclose(law.sf(law.ppf(q)) / (1 - q), 1, rtol=1e-8)


def test_ends_and_missing_values():
    law = Stable(0.0, 1.0, 0.5, 0.3)
    assert_array_equal(law.cdf(np.array([-np.inf, np.inf, np.nan])), [0, 1, np.nan])
    assert_array_equal(law.sf(np.array([-np.inf, np.inf, np.nan])), [1, 0, np.nan])
    assert_array_equal(law.ppf([0, 1e-200, 1, np.nan, -0.1, 1.1]), [-np.inf, -np.inf, np.inf, np.nan, np.nan, np.nan])
    assert_array_equal(logpdf([1e300, np.nan], [[1.5], [2.0]], 0.3, sigma=1e-100), [[-np.inf, np.nan]] * 2)
    missing = Stable(0.0, 1.0, np.array([np.nan, 1.5, 2.0]), np.array([0.0, np.nan, np.nan]))
    assert np.isnan([missing.cdf(0.5), missing.ppf(0.3), missing.ppf(0.0), missing.mean(), missing.var()]).all()
    assert law.cdf(np.empty((0, 3))).shape == (0, 3)


def test_arguments_broadcast_in_any_order():
    y, alpha = np.linspace(-5, 5, 20_001), np.array([0.8, 1.3, 1.9])
    expected = np.array([Stable(0.0, 1.0, each, 0.5).cdf(y) for each in alpha])
    assert_array_equal(Stable(0.0, 1.0, alpha[:, None], 0.5).cdf(y), expected)
    assert_array_equal(Stable(0.0, 1.0, alpha, 0.5).cdf(y[:, None]), expected.T)


@pytest.mark.parametrize(("alpha", "beta"), [(0.5, 0.95), (1.0, -0.7), (1 + 1e-15, 0.9), (1.5, 0.4), (2.0, 0.9)])
def test_draws_follow_the_cdf(alpha, beta):
    law = Stable(1.0, 2.0, alpha, beta)
    assert stats.kstest(law.rvs(np.random.default_rng(8), (50_000,)), law.cdf).pvalue > 0.001


def test_moments():
    law = Stable(1.0, 2.0, np.array([0.7, 1.0, 1.5, 2.0]), 0.5)
    assert_allclose(law.mean(), [np.nan, np.nan, 2.0, 1.0])
    assert_allclose(law.var(), [np.inf, np.inf, np.inf, 8.0])
    assert_allclose(law.moment(2), [np.inf, np.inf, np.inf, 9.0])
    assert_allclose(law.central(3), [np.nan, np.nan, np.nan, 0.0])
    assert_allclose(law.mgf(np.array([[0.0], [0.5]])), [[1, 1, 1, 1], [np.inf, np.inf, np.inf, math.exp(1.5)]])


def test_the_mean_is_that_of_the_density():
    u = np.linspace(-60, 60, 6001)
    y = np.sinh(u)
    mean = np.trapezoid(y * np.exp(logpdf(y, 1.5, 0.5, 1.0, 2.0)) * np.cosh(u), u)
    assert mean == pytest.approx(Stable(1.0, 2.0, 1.5, 0.5).mean(), abs=1e-7)


@pytest.mark.parametrize(("alpha", "beta", "name"), [(0.49, 0, "alpha"), (2.01, 0, "alpha"), (1.5, -0.96, "beta")])
def test_shapes_outside_the_table_are_refused(alpha, beta, name):
    with pytest.raises(PropregError, match=f"computed for {name} from"):
        Stable(0.0, 1.0, np.array([1.5, alpha]), beta)
    assert np.isnan(logpdf(0.3, alpha, beta))
