"""The PyMC model, backend and distributions, against the default engine and scipy."""
# ruff: noqa: E402

import importlib.util
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats
from simulated import grouped, line

import propreg as pr
from propreg import bridges
from propreg.families import FAMILIES, find_family
from propreg.formula import build_frame
from propreg.inference.fitted_model import as_fitted
from propreg.inference.mcmc.convergence import measure
from propreg.inference.mcmc.modes import find_modes
from propreg.model.allowance import Allowance
from propreg.model.model import Model
from propreg.model.posterior import Posterior
from propreg.model.strays import StrayLaw, Strays
from propreg.priors import Beta, Gamma, LogNormal, Normal, StudentT, Uniform, published
from propreg.symbolic import require

if importlib.util.find_spec("pymc") is None:
    pytest.skip("The pymc extra is not installed.", allow_module_level=True)
require("pymc", "This test")

import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import ParameterValueError

from propreg.symbolic.graph import Graph


@pytest.fixture(autouse=True)
def interpreted():
    """Compiling a graph takes longer than these tests do, and this shows that no C++ compiler is needed."""
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield


def table(n=120):
    data, rng, row = line(n, inflated=0.2), np.random.default_rng(5), np.arange(n)
    hits, chance = rng.binomial(30, data.y), rng.random(n)
    ends = np.where(chance < 0.12, 0.0, np.where(chance > 0.9, 1.0, data.y))
    real = 500 + 40 * data.x + 10 * rng.standard_t(2, n)
    columns = {"hits": hits, "misses": 30 - hits, "ends": ends, "real": real, "tied": data.y.round(1).clip(0.1, 0.9)}
    return data.assign(g=row % 12, h=row % 12 // 3, c=row % 5, w=1 + row % 3, **columns)


def response_for(name):
    family = FAMILIES[name]
    if family.support.counts:
        return "cbind(hits, misses)"
    return "real" if family.support.links == ("identity",) else "ends" if family.masses else "y"


def model_of(formula, family, others=None, weights=None, data=None, **options):
    frame = build_frame(formula, table() if data is None else data, others or {}, weights=weights)
    masses = tuple(end for end in ("zero", "one") if end in (others or {}))
    return as_fitted(Model(frame, find_family(family, masses), {"mu": formula}, **options))


STATED = {"x": Uniform(-1, 2), "z": Gamma(2, 3), "Intercept": StudentT(3), "alpha": Beta(2, 5), "phi": Normal(9, 50)}
MODELS = {name: (f"{response_for(name)} ~ x", name, {}) for name in FAMILIES} | {
    "regressed": ("y ~ x + f + offset(z / 9)", "vib", {"others": {"k": "~ z", "phi": "~ f"}, "weights": "w"}),
    "published": ("y ~ x", "fb", {"others": {"w": "~ z"}, "priors": published(), "link": "probit"}),
    "stated": ("y ~ x + z + f", "br", {"priors": STATED, "link": "cloglog"}),
    "masses": (
        "I(20 + 50 * ends) ~ x",
        "vib",
        {"others": {"zero": "~ z", "one": "~ 1"}, "bounds": (20, 70), "link": "loglog"},
    ),
    "intervals": (
        "interval(ifelse(x > 0, 9 * ends, 9 * ends - 1), ifelse(x > 0, 9 * ends, 9 * ends + 0.5)) ~ x",
        "ordbeta",
        {"others": {"cut1": "~ z"}, "bounds": (0, 9)},
    ),
    "extra zeros": ("cbind(hits * (c > 0), misses) ~ x", "betabinomial", {"others": {"zero": "~ z"}, "link": "log"}),
    "guarded": ("tied ~ x", "vib", {"others": {"k": "~ z"}, "link": "cauchit", "weights": "w"}),
    "crossed": ("y ~ x + (1 + x + z | g) + (1 | c)", "beta", {"others": {"phi": "~ 1 + (1 + x || h)"}}),
    "nested": ("y ~ x + (1 | h/g)", "beta", {"priors": {"sd(Intercept|h)": LogNormal(-1, 1), "x": Uniform(0, 1)}}),
    "student": ("y ~ x + (1 + x | g) + (1 | c)", "beta", {"group_law": "student"}),
    "strays": ("y ~ x", "vib", {"allowance": Allowance(Strays(StrayLaw(-0.5, 1.0), 0.05, (3, 7))), "bounds": (0, 2)}),
    "correlated": ("real ~ (1 + x | g)", "stable", {"priors": {"cor(Intercept,x|g)": Normal(0, 0.3)}}),
}


@pytest.mark.parametrize("case", MODELS)
def test_the_graph_has_the_default_engines_density_and_gradient(case):
    formula, family, options = MODELS[case]
    posterior, rng = Posterior(model_of(formula, family, **options)), np.random.default_rng(1)
    mode, graph = find_modes(posterior)[0], Graph(posterior.model, posterior.prior)
    points = np.array([mode.point(x) for x in rng.normal(size=(4, posterior.size))])
    if case == "guarded":
        points[0, 4] = special.logit(posterior.prior.guards["k"][0]) - 1
    built = pm.model.transform.conditioning.remove_value_transforms(graph.pymc)
    logp, free = built.logp(), built.value_vars
    function = pytensor.function(free, [logp, pt.concatenate([each.ravel() for each in pt.grad(logp, free)])])
    theta = pytensor.function(graph.pymc.free_RVs, graph.theta)

    def values_at(u):
        return graph.values_at(posterior.coordinates(u[None])[0])

    def flat(values):
        return np.concatenate([values[each.name].ravel() for each in free])

    def jacobian(u, step=1e-4):
        """Of the graph's free variables in u, shaped (entry of u, variable)."""
        moves = step * np.eye(len(u))
        return np.array([flat(values_at(u + move)) - flat(values_at(u - move)) for move in moves]) / (2 * step)

    def log_jacobian(u):
        return np.linalg.slogdet(jacobian(u))[1]

    expected, slopes = posterior.evaluate(points)
    assert np.ptp([function(**values_at(u))[0] + log_jacobian(u) for u in points] - expected) < 1e-6
    u, direction = points[0], rng.normal(size=posterior.size)
    jacobians_slope = (log_jacobian(u + 1e-3 * direction) - log_jacobian(u - 1e-3 * direction)) / 2e-3
    found = direction @ jacobian(u) @ function(**values_at(u))[1] + jacobians_slope
    assert found == pytest.approx(direction @ slopes[0], rel=1e-5, abs=1e-4)
    np.testing.assert_allclose(theta(**values_at(u)), posterior.thetas(points)[0], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("formula", ["y ~ x + factor(g)", "y ~ 0 + x + factor(g)"])
def test_the_graph_holds_a_large_factor(formula, monkeypatch):
    monkeypatch.setattr("propreg.formula.large_factor.MANY_LEVELS", 12)
    model = Model(build_frame(formula, table(), absorb=True), find_family("beta"), {"mu": formula})
    graph, thetas = Graph(model, Posterior(model).prior), np.random.default_rng(0).uniform(1, 2, (1, model.size))
    names = [name for name in ("Intercept", "x", "factor(g)", "phi") if name in graph.pymc.named_vars]
    outputs = [graph.theta, graph.pymc["mu"], *(graph.pymc[name] for name in names)]
    theta, mu, *reported = pytensor.function(graph.pymc.free_RVs, outputs)(**graph.values_at(thetas[0]))
    np.testing.assert_allclose(np.hstack(reported), model.report(theta))
    np.testing.assert_allclose(mu, special.expit(model.likelihood.each_row(theta, "eta")[0]))


def assert_same_posterior(fit, default):
    """The share of each parameter's draws below three of a longer run's quantiles, within 4 Monte Carlo errors."""
    assert list(fit.params.index) == list(default.params.index)
    for q in (0.15, 0.5, 0.85):
        below = [(each.draws < default.draws.quantile(q)).to_numpy(float) for each in (fit, default)]
        ess = [measure(each.reshape(2, -1, each.shape[1]))[1] for each in below]
        errors = np.sqrt(q * (1 - q) * (1 / ess[0] + 1 / ess[1]))
        assert (np.abs(below[0].mean(axis=0) - q) < 4 * errors).all()
        assert errors.max() < 0.12


@pytest.mark.filterwarnings("ignore::propreg.ConvergenceWarning")
@pytest.mark.parametrize("family", [*FAMILIES, "groups"])
def test_the_backend_agrees_with_the_default(family, capfd):
    data = table()
    if family in ("fb", "fbb"):
        # Two clusters, without which the mixing weight is not identified and needs long chains.
        rng = np.random.default_rng(2)
        mu = special.expit(0.2 * data.x + np.where(rng.random(len(data)) < 0.3, 1, -1))
        data = data.assign(y=rng.beta(60 * mu, 60 * (1 - mu)), hits=lambda rows: rng.binomial(30, rows.y))
        data = data.assign(misses=30 - data.hits)
    if family == "groups":
        call = ("y ~ x + (1 | g)", grouped(8, 4, 0.5, phi=8.0), "beta")
    else:
        call = (f"{response_for(family)} ~ x", data, family)
    default = pr.propreg(*call, chains=2, draws=3000, seed=1)
    capfd.readouterr()
    fit = pr.propreg(*call, backend="pymc", chains=2, draws=300 if family == "fbb" else 200, tune=60, seed=1)
    assert capfd.readouterr() == ("", "")
    assert_same_posterior(fit, default)
    np.testing.assert_allclose(fit.predict(), default.predict(), rtol=0.05)


@pytest.mark.filterwarnings("ignore::propreg.ConvergenceWarning")
def test_the_backend_honours_its_options(capfd):
    def fit(**options):
        return pr.propreg("y ~ x", table(), "beta", backend="pymc", chains=3, draws=20, tune=40, **options)

    first, again, other = fit(seed=1, cores=1), fit(seed=1, cores=2), fit(seed=2, target_accept=0.99, progress=True)
    assert "Sampling" in capfd.readouterr().err
    assert first.draws.index.levshape == (3, 20)
    assert first.draws.equals(again.draws)
    assert not first.draws.equals(other.draws)
    ours, careful = (each.to_arviz()["sample_stats"]["step_size"].mean() for each in (first, other))
    assert careful < 0.7 * ours
    assert pickle.loads(pickle.dumps(first)).params.equals(first.params)


def test_the_reported_names_are_variables_with_the_reported_values():
    data = table().assign(mu=lambda rows: rows.z, row=lambda rows: rows.c).set_index(["g", "c"], drop=False)
    formula, priors = "I(100 * y / 100) ~ mu + I(x / 2) + f + (1 + x | row)", {"mu": Normal(0, 0.5)}
    model = model_of(formula, "vib", {"k": "~ z"}, data=data, priors=priors)
    built = model.to_pymc()
    names = [name.replace("/", "÷") for name in model.names]
    assert built["mu"] in built.free_RVs
    drawn = pm.sample_prior_predictive(400, model=built, random_seed=1)
    prior = {name: drawn["prior"][name].to_numpy()[0] for name in drawn["prior"].data_vars}

    assert stats.kstest(prior["mu"], stats.norm(0, 0.5).cdf).pvalue > 0.01
    assert stats.kstest(prior["p"], stats.uniform(0, 0.5).cdf).pvalue > 0.01
    eta = np.column_stack([prior[name] for name in names[: model.exog.shape[1]]]) @ model.exog.T
    eta += prior["Intercept|row"][:, data.row] + prior["x|row"][:, data.row] * data.x.to_numpy()
    np.testing.assert_allclose(prior["mu'"], special.expit(eta), atol=1e-12)
    standard = [prior[f"{column}|row"] / prior[f"sd({column}|row)"][:, None] for column in ("Intercept", "x")]
    rho = prior["cor(Intercept,x|row)"][:, None]
    assert stats.kstest(((standard[1] - rho * standard[0]) / np.sqrt(1 - rho**2)).ravel(), "norm").pvalue > 0.01


@pytest.mark.parametrize("case", ["masses", "ordbeta", "betabinomial", "stable"])
def test_the_observed_variable_draws_and_scores_as_the_fit_does(case):
    formula, family, options = MODELS[case]
    others = {f"{name}_formula": text for name, text in options.get("others", {}).items()}
    others |= {name: value for name, value in options.items() if name != "others"}
    fit = pr.propreg(formula, table(), family, method="ml", **others)
    built = fit.model.to_pymc()
    estimates = {}
    for name, value in zip(fit.model.names, fit.params, strict=True):
        estimates |= {name: value} if built[name] in built.free_RVs else {}
    for predictor in (each for each in fit.model.predictors if not each.constant):
        estimates[f"{predictor.name}_orthonormal"] = orthonormal(fit, predictor)
    (observed,) = (fixed := pm.do(built, estimates)).observed_RVs

    assert fixed.compile_logp()({}) == pytest.approx(fit.llf)
    draws, expected = pm.draw(observed, 100, random_seed=1), fit.simulate(100, seed=1).to_numpy().T
    assert stats.ks_2samp(draws.ravel(), expected.ravel()).pvalue > 0.01
    assert np.corrcoef(np.median(draws, axis=0), np.median(expected, axis=0))[0, 1] > 0.8


def orthonormal(fit, predictor):
    """The value of a predictor's free vector that gives the fit's coefficients."""
    built = fit.model.to_pymc()
    free, reported = built[f"{predictor.name}_orthonormal"], pt.stack([built[name] for name in predictor.names])
    matrix = np.array([reported.eval({free: unit}) for unit in np.eye(predictor.width)]).T
    return np.linalg.solve(matrix, fit.params[list(predictor.names)])


# PyTensor's own product, compiled by numba, is handed a transposed array.
@pytest.mark.filterwarnings("ignore::numba.core.errors.NumbaPerformanceWarning")
def test_an_extended_model_samples_under_numba_and_nutpie(rowers):
    fit = pr.propreg("I(Bfat / 100) ~ LBM", rowers, seed=1)
    with pytensor.config.change_flags(mode="NUMBA"), fit.model.to_pymc() as model:
        pm.Normal("earlier", model["LBM"], 0.004, observed=-0.03)
        trace = pm.sample(400, tune=300, chains=2, nuts_sampler="nutpie", random_seed=1, progressbar=False)
        replicated = pm.sample_posterior_predictive(trace, random_seed=1, progressbar=False)["posterior_predictive"]
    reweighted = np.average(fit.draws.LBM, weights=stats.norm.pdf(-0.03, fit.draws.LBM, 0.004))
    assert abs(reweighted - fit.params.LBM) > 0.002
    assert float(trace["posterior"]["LBM"].mean()) == pytest.approx(reweighted, abs=0.0007)
    assert float(replicated["I(Bfat÷100)"].mean()) == pytest.approx(float(trace["posterior"]["mu"].mean()), abs=0.001)


def beta_law(mu, phi):
    return stats.beta(mu * phi, (1 - mu) * phi)


#: Each distribution's parameters, and the same law as weights and scipy's components.
LAWS = {
    "VIB": ((0.3, 40.0, 0.2, 0.1), [(0.2, beta_law(0.3, 4)), (0.8, beta_law(0.3, 40))]),
    "FB": ((0.3, 40.0, 0.4, 0.5), [(0.4, beta_law(0.525, 40)), (0.6, beta_law(0.15, 40))]),
    "BR": ((0.3, 40.0, 0.5), [(0.3, stats.uniform()), (0.7, beta_law(0.15 / 0.7, 40))]),
    "Stable": ((0.3, 0.2, 1.0, 0.0), [(1.0, stats.cauchy(0.3, 0.2))]),
}


@pytest.mark.parametrize("name", LAWS)
def test_a_distribution_has_scipys_density_and_draws(name):
    values, parts = LAWS[name]
    variable, y = getattr(bridges, name).dist(*values, shape=(40, 50)), np.linspace(0.02, 0.98, 50)
    expected = np.log(sum(weight * part.pdf(y) for weight, part in parts))
    np.testing.assert_allclose(pm.logp(variable, y).eval(), np.broadcast_to(expected, (40, 50)), atol=1e-6)
    draws = pm.draw(variable, 2, random_seed=1)
    assert draws.shape == (2, 40, 50) and not np.array_equal(*draws)
    assert np.array_equal(draws, pm.draw(variable, 2, random_seed=1))
    assert stats.kstest(draws.ravel(), lambda y: sum(weight * part.cdf(y) for weight, part in parts)).pvalue > 0.01


@pytest.mark.parametrize("name", LAWS)
def test_a_distribution_has_gradients_in_its_value_and_parameters(name):
    values, rng = LAWS[name][0], np.random.default_rng(0)
    shapes = [(3,), (2, 1), (), (2, 3), ()][: len(values) + 1]
    inputs = [pt.tensor(shape=shape) for shape in shapes]
    point = [value + rng.uniform(0.02, 0.05, shape) for value, shape in zip((0.2, *values), shapes, strict=True)]
    total = (pm.logp(getattr(bridges, name).dist(*inputs[1:]), inputs[0]) * rng.normal(size=(2, 3))).sum()
    function = pickle.loads(pickle.dumps(pytensor.function(inputs, [total, *pt.grad(total, inputs)])))
    for i, gradient in enumerate(function(*point)[1:]):
        step = 1e-6 * rng.normal(size=shapes[i])
        below, above = (function(*point[:i], point[i] + each, *point[i + 1 :])[0] for each in (-step, step))
        assert (gradient * step).sum() == pytest.approx((above - below) / 2, rel=1e-5)


def test_a_distribution_serves_as_a_prior_and_for_missing_values():
    with pm.Model(coords={"site": list("abc")}) as model:
        share = bridges.BR("share", 0.3, 20, 0.2, dims="site")
        with pytest.warns(pm.exceptions.ImputationWarning):
            bridges.VIB("y", share, 50, 0.1, 0.2, observed=[0.2, np.nan, 0.4])
    start = model.initial_point()
    np.testing.assert_allclose(start["share_logodds__"], np.full(3, special.logit(0.3)))
    assert np.isfinite(model.compile_dlogp()(start)).all()


def test_bad_parameters_and_values_are_refused():
    with pytest.raises(pr.PropregError, match=r"`k` of the vib distribution .* but is 2"):
        bridges.VIB.dist(0.5, 10, 0.1, [0.5, 2])
    with pytest.raises(pr.PropregError, match=r"`alpha` of the stable distribution .* but is 0.1"):
        bridges.Stable.dist(0, 1, 0.1, 0)
    with pm.Model(), pytest.raises(pr.PropregError, match=r"2 of those observed for y are not, such as 0\."):
        bridges.FB("y", 0.5, 10, 0.5, 0.5, observed=[0.0, 0.5, 35.0])
    phi = pt.scalar()
    with pytest.raises(ParameterValueError, match="phi > 0"):
        pm.logp(bridges.BR.dist(0.5, phi, 0.1), 0.5).eval({phi: -1.0})
    with pytest.raises(ParameterValueError, match="k > 0"):
        pm.logp(bridges.VIB.dist(0.5, 10, 0.1, phi), 0.5).eval({phi: 0.0})
    with pytest.raises(pr.PropregError, match="phi must lie between"):
        bridges.BR.dist(0.5, phi, 0.1).eval({phi: -1.0})
    assert (pm.logp(bridges.VIB.dist(0.5, 10, 0.1, 0.5), [-1, 0, 1, 2]).eval() == -np.inf).all()


def test_a_missing_extra_gives_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pymc", None)
    for use in (
        lambda: bridges.VIB,
        lambda: model_of("y ~ x", "beta").to_pymc(),
        lambda: pr.propreg("y ~ x", table(), backend="pymc"),
    ):
        with pytest.raises(pr.PropregError, match=r'pip install "\.\[pymc\]"'):
            use()


def test_importing_the_bridges_loads_no_heavy_library():
    code = "import sys, propreg.bridges; print({'pymc', 'bambi', 'numba', 'pandas'} & set(sys.modules))"
    root = Path(pr.__file__).parents[1]
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=root).stdout == "set()\n"
