"""The integrals over group effects: their linear algebra, their gradients, and their values against brute force."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import propreg as pr
from propreg.families import find_family
from propreg.formula import build_frame
from propreg.inference.conditional import spanning_normals
from propreg.inference.ml.laplace.effects import Loadings
from propreg.inference.ml.laplace.marginal import Curvature, Marginal
from propreg.inference.ml.laplace.quadrature import Quadrature, rules
from propreg.inference.ml.laplace.rows import ShiftedRows
from propreg.inference.ml.laplace.starts import start_from
from propreg.inference.ml.laplace.surface import MarginalSurface
from propreg.inference.ml.laplace.variational import Variational
from propreg.model.model import Model


def simulated(seed, levels=24, rows=8, phi=40):
    """Levels g, nested in s and crossed with h. A tenth of the rows are wide."""
    rng, n = np.random.default_rng(seed), levels * rows
    x, g, h = rng.normal(size=n), rng.integers(0, levels, n), rng.integers(0, 5, n)
    eta = 0.4 * x + rng.normal(0, 0.5, levels)[g] + rng.normal(0, 0.3, 5)[h] + rng.normal(0, 0.3, levels)[g // 4]
    mu, phi = special.expit(eta), phi * np.where(rng.random(n) < 0.1, 0.02, 1)
    y = np.clip(rng.beta(mu * phi, (1 - mu) * phi), 1e-4, 1 - 1e-4)
    return pd.DataFrame({"y": y, "x": x, "g": g, "h": h, "s": g // 4})


def surface_of(formula, family, law, **formulas):
    frame = build_frame(formula, simulated(0), formulas)
    return MarginalSurface(Model(frame, find_family(family, ()), {"mu": formula} | formulas, group_law=law))


@pytest.mark.parametrize("terms", ["(x | g)", "(1 | s / g)", "(x | g) + (x | s) + (x | h)"])
def test_the_sparse_factor_equals_dense_algebra(terms):
    effects, rng = surface_of(f"y ~ x + {terms}", "beta", "normal").effects, np.random.default_rng(1)
    loadings, weights = Loadings(effects, rng.normal(size=len(effects.units))), rng.random((1, 1, effects.model.nobs))
    factor = effects.precision(loadings.values, weights, [np.eye(each.rank)[:, :, None] for each in effects.factors])
    matrix = np.array([loadings.times(unit)[0] for unit in np.eye(effects.size)])
    dense, sides = matrix * weights[0] @ matrix.T + np.eye(effects.size), rng.normal(size=(effects.size, 3))
    assert factor.log_determinant == pytest.approx(np.linalg.slogdet(dense)[1])
    np.testing.assert_allclose(factor.matrix().toarray(), np.linalg.cholesky(dense), atol=1e-10)
    np.testing.assert_allclose(factor.solve(sides), np.linalg.solve(dense, sides), atol=1e-10)
    wanted = np.linalg.inv(dense)[effects.touched[:, None], effects.touched]
    np.testing.assert_allclose(effects.row_covariances(factor.inverse()), wanted, atol=1e-10)
    assert effects.precision(loadings.values, -weights, [0.0] * len(effects.factors)) is None


@pytest.mark.parametrize("family, law", [("beta", "normal"), ("vib", "student")])
@pytest.mark.parametrize(
    "terms, formulas",
    [("(1 | g)", {}), ("(x | g)", {}), ("(1 | g)", {"phi": "~ (1 | g)"}), ("(x | g) + (1 | h)", {"phi": "~ (1 | s)"})],
)
def test_each_gradient_equals_differences_of_its_value(family, law, terms, formulas):
    surface = surface_of(f"y ~ x + {terms}", family, law, **formulas)
    x, expansion = start_from(surface.effects, surface.model.starts[0])
    marginal, factors = Marginal(surface.method, expansion, Curvature.SECANT), surface.effects.factors
    marginal.tighten()
    for rule in (None, *rules(factors[0].rank)[: len(factors) == 1]):
        if rule is not None:
            marginal.use(Quadrature(surface.method.rows, marginal.at(x), rule))
        x = x + 0.02
        slopes = [
            (marginal(x + step, False)[0] - marginal(x - step, False)[0]) / 2e-4 for step in 1e-4 * np.eye(len(x))
        ]
        np.testing.assert_allclose(marginal(x, False)[1], slopes, atol=3e-4)


@pytest.mark.parametrize("law, rows, phi", [("student", 8, 40), ("normal", 8, 40), ("student", 3, 600)])
def test_quadrature_equals_a_fine_grid(law, rows, phi):
    """With few, precise rows, some levels have two modes."""
    data = simulated(2, 40, rows, phi)
    fit = pr.propreg("y ~ x + (1 | g)", data, "vib", method="ml", group_law=law)
    assert fit.converged
    (grouping,), sd, grid = fit.model.groupings, fit.params["sd(Intercept|g)"], np.linspace(-15, 15, 3001)
    thetas = np.tile(fit.theta.point, (len(grid), 1))
    thetas[:, grouping.span] = grid[:, None]
    by_level = fit.model.likelihood.each_row(thetas, "logp") @ np.eye(grouping.width)[grouping.term.index]
    prior = stats.t(4, scale=sd / np.sqrt(2)) if law == "student" else stats.norm(scale=sd)
    joint = by_level + prior.logpdf(grid)[:, None]
    assert fit.llf == pytest.approx(special.logsumexp(joint + np.log(grid[1] - grid[0]), axis=0).sum(), abs=0.01)
    means = grid @ special.softmax(joint, axis=0)
    np.testing.assert_allclose(fit.random_effects["g"]["estimate"], means, atol=0.01)


def test_the_variational_fit_is_near_quadrature(monkeypatch):
    exact = pr.propreg("y ~ x + (1 | g)", simulated(3), "vib", method="ml")
    monkeypatch.setattr("propreg.inference.ml.laplace.surface.rules", lambda rank: ())
    near = pr.propreg("y ~ x + (1 | g)", simulated(3), "vib", method="ml")
    assert (exact.estimate.conditional.method, near.estimate.conditional.method) == (Quadrature.name, Variational.name)
    assert ((near.params - exact.params) / exact.bse).abs().max() < 0.1
    np.testing.assert_allclose(near.bse, exact.bse, rtol=0.05)
    assert exact.llf - exact.estimate.conditional.correction == pytest.approx(near.llf, abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_levels_of_two_precise_rows_that_disagree_do_not_stall_the_search(seed, monkeypatch):
    steps, original = [], Variational._at
    monkeypatch.setattr(Variational, "_at", lambda *arguments: steps.append(1) or original(*arguments))
    fit = pr.propreg("y ~ x + (1 | s / g) + (1 | h)", simulated(seed, 120, 2, 4000), "vib", method="ml")
    assert fit.converged and abs(fit.params["x"] - 0.4) < 0.03
    assert len(steps) < 6000


def test_few_directions_give_each_effect_its_whole_variance():
    directions = spanning_normals(200, 70)
    covariance = directions.T @ directions
    assert len(directions) == 64 and covariance.diagonal() == pytest.approx(1)
    assert np.abs(covariance[:64, :64] - np.eye(64)).max() < 1e-12


def test_a_few_stubborn_levels_do_not_hold_up_a_flexible_fit(monkeypatch):
    passes, over_nodes = [], ShiftedRows.over_nodes
    monkeypatch.setattr(
        ShiftedRows, "over_nodes", lambda *given, **more: passes.append(1) or over_nodes(*given, **more)
    )
    fit = pr.propreg("y ~ x + (1 | g)", simulated(1, levels=50), "fb", method="ml")
    assert fit.converged and len(passes) < 2000
