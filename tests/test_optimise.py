"""The compiled search and the pilot's compiled loops, against answers found another way."""

import numpy as np
import pytest
from scipy import optimize

from propreg.inference.optimise import Box, inverse_root, maximise
from propreg.model.pilot_kernels.calls import quantiles


def valley(x, hessian):
    return -optimize.rosen(x), -optimize.rosen_der(x), -optimize.rosen_hess(x) if hessian else None


def test_a_curved_ridge_is_followed_to_its_top_or_to_a_limit():
    start = np.array([-1.2, 1.0])
    assert maximise(valley, start, Box(np.ones(2), steep=np.array([False, True])), 1e-12).x == pytest.approx([1, 1])
    assert maximise(valley, start, Box(np.ones(2), high=np.array([0.5, 9])), 1e-12).x == pytest.approx([0.5, 0.25])


def test_a_kink_is_followed_along_its_crest():
    def crest(x, hessian):
        gradient = -2 * (x - [1, 3]) - 10 * np.sign(x[0] - x[1]) * np.array([1, -1])
        return -((x - [1, 3]) ** 2).sum() - 10 * abs(x[0] - x[1]), gradient, -2 * np.eye(2) if hessian else None

    assert maximise(crest, np.array([5.0, 0.3]), Box(np.ones(2)), 1e-10).x == pytest.approx([2, 2], abs=1e-3)


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
@pytest.mark.parametrize("calls", [0, 1, 5])
def test_an_objectives_exception_reaches_the_caller(error, calls):
    made = []

    def failing(x, hessian):
        made.append(x)
        if len(made) > calls:
            raise error
        return valley(x, hessian)

    with pytest.raises(error):
        maximise(failing, np.array([-1.2, 1.0]), Box(np.ones(2)), 1e-12)
    assert len(made) == calls + 1


@pytest.mark.parametrize("size", [1, 3, 8, 24, 40])
def test_inverse_root_inverts_and_makes_positive(size):
    half = np.random.default_rng(size).normal(size=(size, size + 2))
    for sign in (1, -1):
        root = inverse_root(sign * half @ half.T)
        np.testing.assert_allclose(root @ root.T @ half @ half.T, np.eye(size), atol=1e-8)


@pytest.mark.parametrize("level", [0.1, 0.5, 0.85, 1.0])
def test_quantiles_are_numpys(level):
    rng = np.random.default_rng(0)
    values, weights = rng.normal(size=(50, 37)).round(1), rng.integers(4, size=(50, 37)).astype(float)
    expected = np.quantile(values, level, axis=1, weights=weights, method="inverted_cdf", keepdims=True)
    np.testing.assert_array_equal(quantiles(values, weights, level), expected)
