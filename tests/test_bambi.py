"""The Bambi families, and agreement with Bambi's own beta family."""
# ruff: noqa: E402

import importlib.util
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import special
from simulated import beta_draws, grouped, line

import propreg as pr
from propreg import bridges
from propreg.inference.mcmc.convergence import measure
from propreg.priors import Gamma, Normal
from propreg.symbolic import require

if importlib.util.find_spec("bambi") is None:
    pytest.skip("The bambi extra is not installed.", allow_module_level=True)
require("bambi", "This test")

import bambi as bmb
import pymc as pm
import pytensor

from propreg.families import FAMILIES

# Bambi's own use of pandas and xarray draws these.
pytestmark = pytest.mark.filterwarnings(
    "ignore:For backward compatibility, 'str' dtypes", "ignore:DataTree.ds is deprecated"
)
QUIET = {"chains": 2, "inference_method": "nutpie", "random_seed": 1, "progressbar": False}


@pytest.fixture(autouse=True)
def interpreted():
    """nutpie compiles its own graphs whatever the mode; the others run too briefly to repay it."""
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield


def test_a_vib_model_with_a_group_effect_samples_and_predicts():
    data = grouped(12, 15, 0.5, phi=80.0)
    data.loc[[3, 50, 120], "y"] = [0.97, 0.02, 0.95]
    model = bmb.Model("y ~ x + (1 | g)", data, family=bridges.bambi_family("vib"))
    trace = model.fit(400, 300, **QUIET)
    ours = pr.propreg("y ~ x + (1 | g)", data, "vib", seed=1)
    for name in ("x", "phi", "p"):
        assert float(trace["posterior"][name].mean()) == pytest.approx(ours.params[name], abs=0.3 * ours.bse[name])

    new = pd.DataFrame({"x": [-1.0, 0.0, 2.0], "g": [0, 5, 11]})
    predicted = model.predict(trace, data=new, kind="response", inplace=False)
    np.testing.assert_allclose(predicted["posterior"]["mu"].mean(("chain", "draw")), ours.predict(new), atol=0.01)
    limits = predicted["posterior_predictive"]["y"].quantile([0.1, 0.9], ("chain", "draw")).T
    np.testing.assert_allclose(
        limits, ours.predict(new, interval="prediction", level=0.8)[["lower", "upper"]], atol=0.02
    )

    model.compute_log_likelihood(trace)
    pointwise = special.logsumexp(trace["log_likelihood"]["y"].to_numpy(), axis=(0, 1), b=1 / 800)
    assert pointwise.sum() == pytest.approx(ours.waic().p_eff - ours.waic().value / 2, abs=1.5)


def test_crossed_groups_agree_with_bambis_beta_under_matching_priors():
    rng, (a, b) = np.random.default_rng(3), np.divmod(np.arange(240) % 120, 10)
    x = rng.normal(size=240)
    eta = -0.4 + 0.5 * x + rng.normal(0, 0.5, 12)[a] + rng.normal(0, 0.3, 10)[b]
    data = pd.DataFrame({"x": x, "a": a, "b": b, "y": beta_draws(rng, eta, 15.0)})
    formula, half = "y ~ x + (1 | a) + (1 | b)", bmb.Prior("Normal", mu=0, sigma=bmb.Prior("HalfNormal", sigma=0.5))
    priors = {"Intercept": bmb.Prior("Normal", mu=0, sigma=1), "x": bmb.Prior("Normal", mu=0, sigma=0.1)}
    priors |= {"kappa": bmb.Prior("Gamma", alpha=2, beta=0.1), "1|a": half, "1|b": half}
    theirs = bmb.Model(formula, data, family="beta", priors=priors, center_predictors=False)
    posterior = theirs.fit(1500, 400, target_accept=0.9, **QUIET)["posterior"]
    priors = {"Intercept": Normal(0, 1), "x": Normal(0, 0.1), "phi": Gamma(2, 0.1)}
    priors |= {"sd(Intercept|a)": Normal(0, 0.5), "sd(Intercept|b)": Normal(0, 0.5)}
    fit = pr.propreg(formula, data, "beta", priors=priors, draws=3000, seed=1)

    names = dict(zip(priors, ["Intercept", "x", "kappa", "1|a_sigma", "1|b_sigma"], strict=True))
    draws = np.dstack([posterior[name] for name in [*names.values(), "1|a", "1|b"]])
    levels = [fit.random_effects[name].loc[posterior[f"{name}__factor_dim"].to_numpy()] for name in "ab"]
    means = np.concatenate([fit.params[list(names)], *(each.estimate for each in levels)])
    sds = np.concatenate([fit.bse[list(names)], *(each.sd for each in levels)])
    errors = sds * np.sqrt(1 / measure(draws)[1] + 1 / 4000)
    assert (errors < 0.06 * sds).all()
    assert (np.abs(draws.mean(axis=(0, 1)) - means) < 4 * errors).all()
    np.testing.assert_allclose(draws.std(axis=(0, 1)), sds, rtol=0.12)


@pytest.mark.parametrize(
    ("name", "link", "regressed"),
    [("vib", "loglog", "k"), ("fb", None, "w"), ("br", "cauchit", "phi"), ("stable", None, "alpha")],
)
def test_each_family_has_priors_and_links_for_all_its_parameters(name, link, regressed):
    data, family = line(30), FAMILIES[name]
    model = bmb.Model(bmb.Formula("y ~ x", f"{regressed} ~ z"), data, family=bridges.bambi_family(name, link))
    model.build()
    built = model.backend.model
    drawn = pm.draw([built[each] for each in (*family.names, "y")], random_seed=1)
    for parameter, values in zip(family.parameters, drawn, strict=False):
        assert (values >= parameter.low).all() and (values <= parameter.high).all()
    assert np.isfinite(built.compile_logp()(built.initial_point()))
    eta, own = np.linspace(-2, 2, 5), model.family.link
    inverse = {"loglog": np.exp(-np.exp(-eta)), "cauchit": 0.5 + np.arctan(eta) / np.pi, None: special.expit(eta)}[link]
    np.testing.assert_allclose(own["mu"].linkinv(eta), eta if name == "stable" else inverse)
    if name == "stable":
        assert own["alpha"].linkinv(30.0) == pytest.approx(2) and own["alpha"].linkinv_backend(
            30.0
        ).eval() == pytest.approx(2)


def test_the_stable_familys_priors_follow_the_responses_units():
    data = line(30).assign(y=lambda rows: 5e4 + 1e3 * rows.z)
    model = bmb.Model("y ~ x", data, family=bridges.bambi_family("stable"))
    model.build()
    built = model.backend.model
    intercept, slope, sigma = pm.draw([built["Intercept"], built["x"], built["sigma"]], 200, random_seed=1)
    assert abs(np.median(intercept) - 5e4) < 2e3 and slope.std() > 1e3 and 300 < np.median(sigma) < 3e3


def test_mistakes_name_their_remedy(monkeypatch):
    with pytest.raises(pr.PropregError, match="Did you mean 'vib'"):
        bridges.bambi_family("VIB")
    with pytest.raises(pr.PropregError, match="Choose from: identity"):
        bridges.bambi_family("stable", link="logit")
    with pytest.raises(pr.PropregError, match="Divide percentages by 100"):
        bmb.Model("z ~ x", line(30), family=bridges.bambi_family()).build()
    monkeypatch.setitem(sys.modules, "bambi", None)
    with pytest.raises(pr.PropregError, match=r'pip install "\.\[bambi\]"'):
        bridges.bambi_family()
