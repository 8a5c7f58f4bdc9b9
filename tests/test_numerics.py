"""The special functions on lanes, and the links, against mpmath."""

import mpmath as mp
import numpy as np
import pytest
from numba import types

from propreg.numerics import special
from propreg.numerics.block import ETA, RATE, REST, ROWS, SIZE, VALUE
from propreg.numerics.compiled import Compiled
from propreg.numerics.lanes import WIDTH, load, store
from propreg.numerics.links import UNIT_LINKS, Link
from propreg.numerics.memory import DOUBLES


def _everything(x, n, out):
    for i in range(0, n, WIDTH):
        v = load(x, i)
        results = (
            *special.exp_pair(v),
            special.log(v),
            special.log1p(v),
            *special.stirling(v),
            *special.normal_tail(v),
            special.cauchy_tail(v),
            *special.log_sum(v, -v),
            *special.log_gamma(v),
            *special.log_normal_tail(v),
        )
        for j in range(len(results)):
            store(out, j * n + i, results[j])
    return 0.0


def remainder(x):
    return mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2


def powers(low, high):
    return 10 ** np.random.default_rng(0).uniform(low, high, 80)


SIGNED = np.r_[0, powers(-20, 2.7), -powers(-20, 2.7), np.linspace(-590, 590, 41), np.linspace(-3, 3, 41)]
POSITIVE = np.r_[powers(-290, 12), powers(-2, 2), 1, 1 + powers(-15, 0), 1 - powers(-15, -0.1)]
TAILS = np.r_[0, powers(-10, 0), np.linspace(0, 34, 80)]
#: In the order of `_everything`: the definition, the arguments, and the relative error allowed.
FUNCTIONS = {
    "exp": (mp.exp, SIGNED, 1e-15),
    "expm1": (mp.expm1, SIGNED, 2e-15),
    "log": (mp.log, np.r_[POSITIVE, powers(12, 300)], 1e-15),
    "log1p": (mp.log1p, np.r_[0, POSITIVE, -powers(-20, -1e-3)], 1e-15),
    "stirling": (remainder, POSITIVE, 1e-11),
    "stirling's slope": (lambda x: x * (mp.digamma(x) - mp.log(x)) + 0.5, POSITIVE, 1e-10),
    "normal tail": (lambda x: mp.ncdf(-x), TAILS, 1e-12),
    "normal density": (mp.npdf, TAILS, 1e-12),
    "cauchy tail": (lambda x: mp.atan2(1, x) / mp.pi, np.r_[0, POSITIVE], 1e-13),
    "log_sum": (lambda x: mp.log(2 * mp.cosh(x)), SIGNED, 1e-15),
    "log_sum's first share": (lambda x: 1 / (1 + mp.exp(-2 * x)), SIGNED / 2, 1e-15),
    "log_sum's second share": (lambda x: 1 / (1 + mp.exp(2 * x)), SIGNED / 2, 1e-15),
    "lgamma": (mp.loggamma, POSITIVE[(POSITIVE < 0.8) | (POSITIVE > 2.5)], 1e-11),
    "digamma": (mp.digamma, POSITIVE[(POSITIVE < 1.2) | (POSITIVE > 2)], 1e-10),
    "log normal tail": (lambda x: mp.log(mp.ncdf(-x)), np.r_[TAILS, 39.9, powers(1, 6)], 1e-13),
    "normal hazard": (lambda x: mp.npdf(x) / mp.ncdf(-x), np.r_[TAILS, 39.9, powers(1, 6)], 1e-12),
}


@pytest.fixture(scope="module")
def on_lanes():
    function = Compiled(_everything, types.float64(DOUBLES, types.int64, DOUBLES))

    def evaluate(name, x):
        padded = np.resize(x, -(-len(x) // WIDTH) * WIDTH)
        out = np.empty((len(FUNCTIONS), len(padded)))
        function(padded, len(padded), out)
        return out[list(FUNCTIONS).index(name), : len(x)]

    return evaluate


def exactly(function, x):
    with mp.workdps(60):
        return np.array([float(function(mp.mpf(each))) for each in x])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_lane_functions(on_lanes, name):
    definition, x, tolerance = FUNCTIONS[name]
    np.testing.assert_allclose(on_lanes(name, x), exactly(definition, x), rtol=tolerance)
    assert np.isnan(on_lanes(name, np.array([np.nan, 1.0]))).tolist() == [True, False]


#: The inverse link, one minus it, and its derivative.
LINKS = {
    "logit": (lambda x: 1 / (1 + mp.exp(-x)), lambda x: 1 / (1 + mp.exp(x)), lambda x: mp.sech(x / 2) ** 2 / 4),
    "probit": (mp.ncdf, lambda x: mp.ncdf(-x), mp.npdf),
    "cloglog": (lambda x: -mp.expm1(-mp.exp(x)), lambda x: mp.exp(-mp.exp(x)), lambda x: mp.exp(x - mp.exp(x))),
    "loglog": (lambda x: mp.exp(-mp.exp(-x)), lambda x: -mp.expm1(-mp.exp(-x)), lambda x: mp.exp(-x - mp.exp(-x))),
    "cauchit": (lambda x: mp.atan2(1, -x) / mp.pi, lambda x: mp.atan2(1, x) / mp.pi, lambda x: 1 / mp.pi / (1 + x * x)),
}
ETAS = np.r_[0, np.linspace(-6, 6, 49), np.geomspace(1e-9, 500, 39), -np.geomspace(1e-9, 500, 39)]


def through_kernel(link):
    block = np.zeros(SIZE)
    block[ETA : ETA + ROWS] = ETAS
    link.kernel(block, ROWS, link.low, link.high)
    return [block[strip : strip + ROWS] for strip in (VALUE, REST, RATE)]


@pytest.mark.parametrize("name", [name for name in UNIT_LINKS if name != "log"])
@pytest.mark.parametrize(("low", "high"), [(0.0, 1.0), (0.5, 2.0)])
def test_links_onto_an_interval(name, low, high):
    link = Link(name, low, high)
    share, rest, rate = ((high - low) * exactly(each, ETAS) for each in LINKS[name])
    np.testing.assert_allclose(through_kernel(link), [low + share, rest, rate], rtol=1e-12, atol=1e-250)
    np.testing.assert_allclose(link.inverse(ETAS), low + share, rtol=1e-12, atol=1e-250)
    middle = (share > 1e-3) & (rest > 1e-3)
    np.testing.assert_allclose(link(low + share[middle]), ETAS[middle], rtol=1e-10, atol=1e-14)
    np.testing.assert_allclose(link.rate(ETAS[middle]), rate[middle], rtol=1e-5)


@pytest.mark.parametrize(("name", "inverse", "rate"), [("log", mp.exp, mp.exp), ("identity", mp.mpf, lambda _: 1)])
def test_unbounded_links(name, inverse, rate):
    link, expected = Link(name, 0, np.inf if name == "log" else 1), [exactly(inverse, ETAS), exactly(rate, ETAS)]
    np.testing.assert_allclose(through_kernel(link)[::2], expected, rtol=1e-15)
    np.testing.assert_allclose([link.inverse(ETAS), link.rate(ETAS)], expected, rtol=1e-8)
    np.testing.assert_allclose(link(expected[0]), ETAS, rtol=1e-15, atol=1e-15)


def test_the_log_link_of_a_mean_stops_at_one_and_keeps_a_slope_beyond():
    (value, rest, rate), below = through_kernel(Link("log")), ETAS < -1e-6
    np.testing.assert_allclose(value, np.exp(np.minimum(ETAS, 0)), rtol=1e-6)
    np.testing.assert_allclose([rest[below], rate[below]], [-np.expm1(ETAS[below]), np.exp(ETAS[below])], rtol=1e-14)
    assert (rest > 0).all() and (rate > 0).all()
    shifted = Link("log", 2, np.inf)
    np.testing.assert_allclose([through_kernel(shifted)[0], shifted.inverse(ETAS)], [2 + np.exp(ETAS)] * 2, rtol=1e-14)
