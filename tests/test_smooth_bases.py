"""The columns and penalties of s() and te(), and what is refused."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate

from propreg import PropregError
from propreg.formula import Encoder, build_frame

_rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "y": _rng.uniform(size=120),
        "x": _rng.uniform(2, 5, 120),
        "z": _rng.lognormal(size=120),
        "few": _rng.integers(6, size=120),
        "g": _rng.choice(list("abc"), 120),
        "many": [f"level {i}" for i in range(60)] * 2,
    }
)


def design(terms, data=DATA, **arguments):
    return build_frame(f"y ~ {terms}", data, **arguments).designs["mu"]


def columns_at(terms, x):
    return build_frame(f"y ~ {terms}", DATA).encoder.encode({"x": x}).designs["mu"].matrix


@pytest.mark.parametrize("bs", ["tp", "cr", "cc"])
def test_the_penalty_is_the_integral_of_the_squared_second_derivative(bs):
    terms, x = f"s(x, bs = '{bs}')", np.linspace(DATA.x.min(), DATA.x.max(), 4001)
    (smooth,) = design(terms).smooths
    bends = np.diff(columns_at(terms, x), 2, axis=0)
    products = integrate.trapezoid(bends[:, :, None] * bends[:, None, :], axis=0)
    penalty = np.zeros(len(products))
    penalty[smooth.penalised] = smooth.penalties[0]
    assert_allclose(products / products.max(), np.diag(penalty / penalty.max()), atol=2e-3)


@pytest.mark.parametrize("bs", ["tp", "cr"])
@pytest.mark.parametrize("side", [-1, 1])
def test_beyond_the_data_a_smooth_goes_on_along_its_tangent(bs, side):
    end = DATA.x.max() if side > 0 else DATA.x.min()
    inside, edge, near, far = columns_at(f"s(x, bs = '{bs}')", end + side * np.array([-1e-5, 0, 1, 100]))
    assert_allclose(near - edge, (edge - inside) / 1e-5, atol=1e-5)
    assert_allclose(far - edge, 100 * (near - edge), atol=1e-8)


def test_a_cyclic_smooth_repeats_with_its_period():
    x = np.array([1.0, 2.5, 4.0])
    assert_allclose(*(columns_at("s(x, bs = 'cc', period = c(1, 7))", x + shift) for shift in (-6, 12)), atol=1e-10)
    assert_allclose(*columns_at("s(x, bs = 'cc')", [DATA.x.min(), DATA.x.max()]), atol=1e-10)


@pytest.mark.parametrize("terms", ["s(x)", "s(x, bs = 'cc', by = z)", "te(x, z, bs = c('tp', 'cr'), by = g)"])
def test_the_basis_ignores_units_order_and_merging(terms):
    plain, counts = design(terms), np.arange(120) % 3 + 1
    rescaled = design(terms, DATA.assign(x=1e9 + 1e4 * DATA.x, z=DATA.z / 1e30)[::-1])
    assert_allclose(rescaled.matrix[::-1], plain.matrix, atol=1e-6)
    repeated = design(terms, DATA.loc[DATA.index.repeat(counts)])
    assert_allclose(np.repeat(design(terms, weights=counts).matrix, counts, axis=0), repeated.matrix, atol=1e-10)


def test_new_rows_are_encoded_as_the_fitted_ones_after_a_trip_through_json():
    gappy = DATA.assign(x=DATA.x.mask(DATA.index == 3))
    frame = build_frame("y ~ x + s(x) + s(log(z), by = g) | te(x, z, k = c(3, 4), by = few)", gappy)
    encoder = Encoder.from_dict(json.loads(json.dumps(frame.encoder.to_dict(), allow_nan=False)))
    encoded = encoder.encode(gappy[:6])
    assert encoded.rows.tolist() == [0, 1, 2, 4, 5]
    for name, fitted in frame.designs.items():
        assert_allclose(encoded.designs[name].matrix, fitted.matrix[:5], atol=1e-12)
    assert encoder.encode(gappy[:0]).designs["phi"].matrix.shape == (0, 13)


@pytest.mark.parametrize(
    ("terms", "straight"),
    [
        ("s(x)", [1]),
        ("x + s(x)", [0]),
        ("s(x) + s(z) + te(x, z)", [1, 1, 1]),
        ("z + s(x, by = z)", [1]),
        ("s(x, by = z)", [2]),
        ("s(x) + s(x, by = g)", [1, 1, 1, 0]),
        ("s(x) + s(I(2 * x))", [1, 0]),
    ],
)
def test_a_straight_part_that_another_term_holds_is_left_out(terms, straight):
    assert [smooth.free.stop - smooth.free.start for smooth in design(terms).smooths] == straight


def test_names_and_defaults_are_mgcvs():
    smooths = design("mgcv::s(x, k = -1, by = NA) + s(z, by = None) + s(x, by = ordered(g)) + te(x, z)").smooths
    assert {smooth.name: smooth.sizes for smooth in smooths} == {
        "s(x)": (10,),
        "s(z)": (10,),
        "s(x):ordered(g)b": (10,),
        "s(x):ordered(g)c": (10,),
        "te(x,z)": (5, 5),
    }


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("s(g)", "g is text, and a smooth needs numbers"),
        ("te(x, factor(few))", "factor(few) is a factor"),
        ("s(x > 3)", "is a logical"),
        ("s(poly(x, 2))", "has 2 columns"),
        ("s(few)", "only 6 distinct values in the rows used, fewer than k = 10. Set k = 6 or less"),
        ("s(I(few / 10 + x - x))", "only 6 distinct values"),
        ("s(I(0 * x))", "only 1 distinct value in"),
        ("s(x, bs = 'ps')", "Unknown basis 'ps'"),
        ("s(g, bs = 're')", "write (1 | g)"),
        ("s(x, bs = cr)", "in quotes"),
        ("s(x, k = 2)", "at least 3, not 2"),
        ("s(x, k = 4.5)", "whole number"),
        ("s(x, k = x)", "k must be constant"),
        ("s(x, k = Inf)", "whole number"),
        ("s(x, k = 1e9)", "the limit is 400"),
        ("te(x, z, k = 30)", "has 900 basis functions in one smooth"),
        ("s(x, k = 30, by = many)", "the limit is 1,500"),
        ("te(x, z, k = c(3, 4, 5))", "k has 3 values"),
        *((f"s(x, {name} = 1)", f"{name!r} is not supported") for name in ("fx", "m", "sp", "id", "xt", "pc")),
        ("te(x, z, d = c(1, 1))", "'d' is not supported"),
        ("s(x, df = 4)", "'df' is unknown"),
        ("s(x, period = c(0, 1))", "one cyclic variable"),
        ("s(x, bs = 'cc', period = 12)", "start and the end"),
        ("s()", "needs a variable"),
        ("s(x, 5)", "s(x, k = 5)"),
        ("s(x, z)", "write te(x, z)"),
        ("te(x, x)", "same variable twice"),
        ("s(x) + s(x, k = 5)", "two smooths called s(x)"),
        ("s(x):g", "s(x, by = g)"),
        ("x - s(x)", "can only be added"),
        ("exp(s(x))", "a term of its own"),
        ("(s(x) | g)", "needs an intercept or slopes"),
        ("s(x, by = I(0 * z))", "by is 0 in every row"),
        ("s(y)", "also among the terms"),
    ],
)
def test_bad_smooths_are_refused_with_the_remedy(terms, message):
    with pytest.raises(PropregError, match=re.escape(message)):
        design(terms)
