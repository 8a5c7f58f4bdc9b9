"""The compiled log-posterior: its gradient, and the priors that it stands for."""

import numpy as np
import pytest
from scipy import special, stats
from simulated import line

import propreg as pr
from propreg.families import find_family
from propreg.formula import build_frame
from propreg.inference.mcmc.modes import find_modes
from propreg.model.model import Model
from propreg.model.posterior import Posterior
from propreg.priors import Beta, Gamma, LogNormal, Normal, StudentT, Uniform, published

MODELS = [
    ("y ~ x + f", "vib", {"k": "~ z", "phi": "~ f"}, None),
    ("y ~ x", "fb", {}, published()),
    ("y ~ x | z", "vib", {}, None),
    ("y ~ x", "br", {}, None),
    ("y ~ x + z", "br", {}, {"x": Uniform(-1, 2), "z": Gamma(2, 3), "Intercept": StudentT(3), "alpha": Beta(2, 5)}),
    ("y ~ x + offset(z / 9) + (1 + x + z | g) + (1 | h)", "beta", {"phi": "~ 1 + (1 + x || h)"}, None),
    ("y ~ x + (1 | h/g)", "vib", {}, {"sd(Intercept|h)": LogNormal(-1, 1), "x": Uniform(0, 1)}),
    ("y ~ (1 + x | g)", "stable", {}, {"cor(Intercept,x|g)": Normal(0, 0.3)}),
    ("y ~ x + (1 + x + z | g) + (1 | h)", "vib", {"phi": "~ 1 + (1 + x || h)"}, None, "student"),
]


def model_of(formula, family, others, priors, law="normal"):
    data = line(150).assign(g=np.arange(150) % 12, h=np.arange(150) % 12 // 3, w=1 + np.arange(150) % 3)
    frame = build_frame(formula, data, others, weights="w")
    return Model(frame, find_family(family), {"mu": formula}, priors=priors, group_law=law)


@pytest.mark.parametrize("spec", MODELS, ids=lambda spec: f"{spec[1]}: {spec[0]}")
def test_gradient_matches_differences(spec):
    posterior, rng = Posterior(model_of(*spec)), np.random.default_rng(1)
    point = rng.normal(size=posterior.size)
    mode = find_modes(posterior)[0]
    point[: posterior.n_parameters] = mode.centre + mode.scale @ point[: posterior.n_parameters]
    steps = 1e-6 * np.eye(posterior.size)
    differences = (posterior.evaluate(point + steps)[0] - posterior.evaluate(point - steps)[0]) / 2e-6
    np.testing.assert_allclose(posterior.evaluate(point[None])[1][0], differences, rtol=1e-5, atol=1e-5)


def test_published_posterior_matches_scipy(rowers):
    y, formula = rowers.Bfat.to_numpy() / 100, "I(Bfat / 100) ~ LBM"
    model = Model(build_frame(formula, rowers), find_family("vib"), {"mu": formula}, priors=published())
    posterior = Posterior(model)
    points = find_modes(posterior)[0].centre + np.random.default_rng(0).normal(0, 0.2, (5, 5))

    def by_scipy(a, b, phi, p, k):
        mu = special.expit(a + b * rowers.LBM.to_numpy())
        wide, core = (stats.beta.pdf(y, mu * each, (1 - mu) * each) for each in (phi * k, phi))
        prior = stats.norm.logpdf([a, b], 0, 100).sum() + stats.gamma.logpdf(phi, 0.001, scale=1000)
        return np.log(p * wide + (1 - p) * core).sum() + prior

    def reported(points):
        return model.report(posterior.thetas(points))

    jacobians = [(reported(u + 1e-6 * np.eye(5)) - reported(u - 1e-6 * np.eye(5))) / 2e-6 for u in points]
    expected = [by_scipy(*row) for row in reported(points)] + np.linalg.slogdet(jacobians)[1]
    assert np.ptp(posterior.evaluate(points)[0] - expected) < 1e-6


def test_without_data_the_posterior_is_the_stated_prior():
    """Weights of almost nothing leave the priors alone, so each margin must follow its own."""
    priors = {
        "Intercept": (Normal(1, 0.2), stats.norm(1, 0.2)),
        "x": (Uniform(-0.3, 0.5), stats.uniform(-0.3, 0.8)),
        "z": (StudentT(6, 0.1, 0.05), stats.t(6, 0.1, 0.05)),
        "phi": (Gamma(5, 0.1), stats.gamma(5, scale=10)),
        "p": (Beta(4, 2), stats.beta(4, 2)),
        "k": (Uniform(0.2, 3), stats.uniform(0.2, 0.8)),
        "sd(Intercept|f)": (LogNormal(-2, 0.3), stats.lognorm(0.3, scale=np.exp(-2))),
        "sd(x|f)": (Normal(0, 0.1), stats.halfnorm(0, 0.1)),
        "cor(Intercept,x|f)": (Uniform(-0.5, 1), stats.uniform(-0.5, 1.5)),
    }
    given = {name: prior for name, (prior, _) in priors.items()}
    fit = pr.propreg(
        "y ~ x + z + (1 + x | f)",
        line(30),
        priors=given,
        weights=np.full(30, 1e-9),
        weight_type="frequency",
        draws=2000,
        seed=1,
    )
    for name, (_, law) in priors.items():
        assert stats.kstest(fit.draws[name][::4], law.cdf).pvalue > 1e-3, name


def test_the_default_correlation_prior_is_lkj_2():
    data = line(60).assign(g=np.arange(60) % 3)
    priors = {
        "sd(Intercept|g)": Normal(0, 0.1),
        "sd(x|g)": Normal(0, 0.1),
        "sd(z|g)": Normal(0, 0.1),
        "phi": Gamma(9, 1),
    }
    fit = pr.propreg(
        "y ~ (1 + x + z | g)",
        data,
        "beta",
        priors=priors,
        weights=np.full(60, 1e-9),
        weight_type="frequency",
        draws=2000,
        seed=2,
    )
    for name in fit.draws.filter(like="cor("):
        assert stats.kstest(fit.draws[name][::4], stats.beta(2.5, 2.5, -1, 2).cdf).pvalue > 1e-3, name
