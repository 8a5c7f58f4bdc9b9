import numpy as np
import pytest
from brute_force import MODELS, Brute, data, fitted, quick, response, weights
from scipy import special

import propreg as pr
from propreg.assess.set_aside import discounted


def counted(name, method):
    """Each row's weight, or 0 if the fit has set it aside."""
    return weights(name) * ~discounted(fitted(name, method)).set_aside


@pytest.mark.parametrize("name", MODELS)
def test_bayesian_r2_matches_brute_force(name):
    mean = np.repeat(Brute(name).mu if name == "stable" else Brute(name).mean(), counted(name, "nuts"), axis=1)
    explained, residual = mean.var(axis=1), (np.repeat(response(name), counted(name, "nuts")) - mean).var(axis=1)
    assert fitted(name).r2() == pytest.approx(np.mean(explained / (explained + residual)))


@pytest.mark.parametrize("name", ["vib", "weighted", "ordbeta", "binomial", "normal"])
def test_pseudo_r2_is_a_squared_correlation_on_the_link_scale(name):
    y = ((data().s + 0.5) / (data().n + 1)).to_numpy() if name == "binomial" else response(name)
    linked = {"weighted": special.ndtri, "normal": np.asarray}.get(name, special.logit)(y)
    pairs = np.repeat([Brute(name, "ml").eta[0], linked], counted(name, "ml") * np.isfinite(linked), axis=1)
    assert fitted(name, "ml").r2() == pytest.approx(np.corrcoef(pairs)[0, 1] ** 2)


@pytest.mark.parametrize("method", ["nuts", "ml"])
def test_an_intercept_explains_nothing(method):
    assert quick("y ~ 1", data(), "beta", method=method).r2() == pytest.approx(0, abs=1e-12)


def test_counts_on_a_mass_are_left_out_of_the_pseudo_r2():
    rng = np.random.default_rng(0)
    x = rng.normal(size=100)
    s = rng.binomial(60, special.expit(x)) * (np.arange(100) % 5 > 0)
    fit = pr.propreg("cbind(s, 60 - s) ~ x", {"x": x, "s": s}, "binomial", zero_formula="~ 1", method="ml")
    assert fit.r2() == pytest.approx(np.corrcoef(x[s > 0], special.logit((s[s > 0] + 0.5) / 61))[0, 1] ** 2)
