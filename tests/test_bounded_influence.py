"""No row can drag a robust fit, whether its response or its covariates are wrong, and the fit says which rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats
from simulated import beta_draws, grouped, line

import propreg as pr
from propreg.families.supports import Counts, Proportion, Response
from propreg.model.strays import StrayLaw
from propreg.model.trimming import least_trimmed_squares

METHODS = ["ml", "nuts"]


def slipped_point(data):
    return data.assign(x=data.x.mask(data.index == data.x.idxmax(), 100 * data.x.max())), [data.x.idxmax()]


def missing_code(data):
    return data.assign(x=data.x.mask(data.index < 3, -999)), [0, 1, 2]


def far_cluster(data):
    rng, count = np.random.default_rng(1), int(0.12 * len(data))
    data = data.copy()
    data.loc[: count - 1, "x"] = rng.normal(4, 0.2, count)
    data.loc[: count - 1, "y"] = beta_draws(rng, np.full(count, -2.2), 200)
    return data, list(range(count))


def nudged_zeros(data):
    return data.assign(y=data.y.mask(data.index < 15, 1e-6)), list(range(15))


FAULTS = [slipped_point, missing_code, far_cluster, nudged_zeros]


def summary_text(fit):
    return " ".join(str(fit).split())


def assert_resists(fit, reference, bad, within=1.0):
    """The slope and its error are those of the plain family on the good rows alone, and the bad ones are flagged."""
    assert fit.converged
    assert abs(fit.params["x"] - reference.params["x"]) < within * reference.bse["x"]
    assert 0.7 < fit.bse["x"] / reference.bse["x"] < 1.4
    flags = fit.outliers().flag
    assert flags[bad].all()
    assert flags.drop(bad).sum() <= 3


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("fault", FAULTS)
def test_the_default_fit_is_that_of_the_good_rows(fault, method):
    data, bad = fault(line(200, 50))
    fit = pr.propreg("y ~ x + z", data, method=method, seed=1)
    assert_resists(fit, pr.propreg("y ~ x + z", data.drop(bad), "beta", method="ml"), bad)
    assert f"{len(bad)} of the 200 rows" in summary_text(fit)
    assert f"describe the other {200 - len(bad)}" in summary_text(fit)


@pytest.mark.parametrize("fault", FAULTS[:3])
@pytest.mark.parametrize(
    ("family", "plain"),
    [
        ("br", "beta"),
        ("fb", "beta"),
        ("stable", "normal"),
        ("vibb", "betabinomial"),
        ("fbb", "betabinomial"),
        ("ordvib", "ordbeta"),
    ],
)
def test_every_robust_family_resists_bad_covariates(family, plain, fault):
    data, bad = fault(line(200, 50))
    data["s"] = np.random.default_rng(0).binomial(300, data.y)
    response = {"normal": "qlogis(y)", "betabinomial": "cbind(s, 300 - s)", "ordbeta": "I(y * (y > 0.17 | x > 3))"}.get(
        plain, "y"
    )
    fit = pr.propreg(f"{response} ~ x", data, family, method="ml")
    # The mean of the flexible families makes room for their second component.
    within = 2.5 if family in ("fb", "fbb") else 2.0
    assert_resists(fit, pr.propreg(f"{response} ~ x", data.drop(bad), plain, method="ml"), bad, within)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("fault", [missing_code, far_cluster])
def test_group_effects_do_not_hide_bad_rows(fault, method):
    data, bad = fault(grouped(30, 10, 0.4, phi=50).sample(frac=1, random_state=0).reset_index(drop=True))
    fit = pr.propreg("y ~ x + (1 | g)", data, method=method, seed=1)
    assert_resists(fit, pr.propreg("y ~ x + (1 | g)", data.drop(bad), "beta", method="ml"), bad)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("parameter", ["zero", "phi"])
def test_a_bad_covariate_of_another_parameter_does_not_drag_it(parameter, method):
    data, rng = line(600), np.random.default_rng(3)
    data["y"] = beta_draws(rng, 0.5 * data.x, np.exp(3.5 + 0.8 * data.z * (parameter == "phi")))
    if parameter == "zero":
        data["y"] *= rng.random(600) > special.expit(-1 + data.z)
    bad = data.index[data.y > 0][:3]
    data.loc[bad, "z"] = 999
    formula, name = {f"{parameter}_formula": "~ z"}, f"{parameter}_z"
    fit = pr.propreg("y ~ x", data, method=method, seed=1, **formula)
    reference = pr.propreg("y ~ x", data.drop(bad), "beta", method="ml", **formula)
    assert fit.params[name] == pytest.approx(reference.params[name], abs=0.5 * reference.bse[name])
    assert fit.outliers().flag[bad].all()


def test_the_rowers_keep_their_slope_whichever_mass_slips(rowers):
    formula, rowers = "I(Bfat / 100) ~ LBM", rowers.reset_index(drop=True)
    whole = pr.propreg(formula, rowers, method="ml")
    for row in rowers.index:
        fit = pr.propreg(formula, rowers.assign(LBM=rowers.LBM * np.where(rowers.index == row, 10, 1)), method="ml")
        assert fit.params["LBM"] == pytest.approx(whole.params["LBM"], abs=0.002)
        assert fit.r2() == pytest.approx(whole.r2(), abs=0.05)


def test_a_missing_code_does_not_erase_a_weak_effect():
    data = line(100, 2, seed=1)
    reference = pr.propreg("y ~ x", data[1:], "beta", method="ml")
    assert reference.tvalues["x"] < 6
    assert_resists(pr.propreg("y ~ x", data.assign(x=data.x.mask(data.index == 0, 999)), method="ml"), reference, [0])


@pytest.mark.parametrize("code", [99, -999, 99999])
@pytest.mark.parametrize(
    ("formula", "method"), [("y ~ x + z", "ml"), ("y ~ x + z", "nuts"), ("y ~ x + z + (1 | f)", "ml")]
)
def test_a_missing_code_does_not_pin_a_null_effect_to_zero(code, formula, method):
    for seed in range(4):
        data = line(150, seed=seed)
        coded, options = (
            data.assign(z=data.z.mask(data.index <= 2 * seed, code)),
            {"seed": 1} if method == "nuts" else {},
        )
        fit, reference = (
            pr.propreg(formula, coded, method=method, **options),
            pr.propreg(formula, data[2 * seed + 1 :], method="ml"),
        )
        assert abs(fit.params["z"] - reference.params["z"]) < 0.25 * reference.bse["z"]
        assert fit.bse["z"] == pytest.approx(reference.bse["z"], rel=0.15)


def test_a_far_row_that_lies_on_the_line_is_kept():
    rng = np.random.default_rng(0)
    x = np.r_[500, rng.normal(size=99)]
    data = {"x": x, "y": 1 + 2 * x + rng.normal(size=100)}
    fit, normal = (pr.propreg("y ~ x", data, family, method="ml") for family in ("stable", "normal"))
    assert fit.bse["x"] == pytest.approx(normal.bse["x"], rel=0.2)


def test_far_rows_that_follow_the_curve_are_kept():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 1.5, 300) / 20
    data = pd.DataFrame({"x": x, "y": beta_draws(rng, -2 + 0.5 * x, 50)})
    fit, beta = (pr.propreg("y ~ x", data, family, method="ml") for family in ("vib", "beta"))
    assert fit.model.remoteness.max() > 1
    assert_resists(fit, beta, [], within=0.3)


@pytest.mark.parametrize("seed", range(6))
def test_a_fit_is_never_far_below_a_model_nested_in_it(seed):
    data = far_cluster(line(150, 60, seed, inflated=0.1))[0]
    models = [("y ~ x", "beta"), ("y ~ x", "vib"), ("y ~ x + z", "vib"), ("y ~ x + z | z", "vib")]
    llfs = [pr.propreg(formula, data, family, method="ml").llf for formula, family in models]
    assert np.diff(llfs).min() > -3


def test_the_criteria_prefer_the_fit_that_was_not_dragged():
    data = slipped_point(line(100, 50))[0]
    fits = {family: pr.propreg("y ~ x", data, family, seed=1) for family in ("vib", "beta")}
    assert fits["vib"].waic().value < fits["beta"].waic().value - 50


def test_strays_are_in_the_likelihood_but_not_in_the_predictions():
    data = far_cluster(line(200, 1e7, intercept=-11))[0]
    fit = pr.propreg("y ~ x", data, method="ml")
    strays, mu = fit.model.allowance.strays, special.expit(fit.params["Intercept"] + fit.params["x"] * data.x)
    np.testing.assert_allclose(fit.predict(), mu)
    regular = pr.distributions.vib(mu=mu, **fit.params[["phi", "p", "k"]]).pdf(data.y)
    stray = stats.cauchy.pdf(special.logit(data.y), strays.law.centre, strays.law.scale) / (data.y * (1 - data.y))
    assert strays.share == pytest.approx(0.12, abs=0.01)
    assert fit.llf == pytest.approx(np.log((1 - strays.share) * regular + strays.share * stray).sum())


def test_the_published_priors_give_the_papers_likelihood():
    data = line(100, inflated=0.2)
    fit = pr.propreg("y ~ x", data, priors="published", seed=1)
    draws = {name: values.to_numpy()[:, None] for name, values in fit.draws.items()}
    mu = special.expit(draws.pop("Intercept") + draws.pop("x") * data.x.to_numpy())
    logp = pr.distributions.vib(mu=mu, **draws).logpdf(data.y.to_numpy())
    assert fit.model.allowance.strays is None
    assert fit.eaic().value == pytest.approx(-2 * logp.sum(axis=1).mean() + 2 * 5)


def test_the_stray_law_is_a_distribution():
    law, support = StrayLaw(-1.0, 0.7, zero=0.2, one=0.1), Proportion(zero=True, one=True)

    def on_line(z):
        y, rest = special.expit([z]), special.expit([-z])
        return np.exp(law.log_density(support, Response(y, rest=rest)))[0] * y[0] * rest[0]

    inside = integrate.quad(on_line, -30, 30, points=[-1])[0]
    assert inside == pytest.approx(0.7 * np.diff(stats.cauchy.cdf([-30, 30], -1, 0.7))[0])
    assert np.exp(law.log_density(support, Response(np.array([0.0, 1.0])))) == pytest.approx([0.2, 0.1])
    counts = Response(np.arange(41.0), trials=np.full(41, 40.0))
    assert np.exp(StrayLaw(-1.0, 0.7).log_density(Counts(), counts)).sum() == pytest.approx(1)


@pytest.mark.parametrize("seed", range(5))
def test_least_trimmed_squares_ignores_a_quarter_of_the_rows(seed):
    rng = np.random.default_rng(seed)
    columns, truth = np.column_stack([np.ones(200), rng.normal(size=(200, 4))]), rng.normal(size=5)
    target = columns @ truth + rng.normal(0, 0.05, 200)
    columns[:50, 1], target[:50] = rng.normal(6, 0.1, 50), rng.normal(-20, 0.1, 50)
    assert least_trimmed_squares(columns, target, np.ones(200)) == pytest.approx(truth, abs=0.04)


@pytest.mark.parametrize("fault", [missing_code, far_cluster])
def test_merging_equal_rows_changes_nothing(fault):
    merged = fault(line(100, 50))[0].assign(w=np.arange(100) % 3 + 1)
    repeated = merged.loc[merged.index.repeat(merged.w)]
    one, other = pr.propreg("y ~ x", merged, weights="w", method="ml"), pr.propreg("y ~ x", repeated, method="ml")
    assert one.llf == pytest.approx(other.llf, abs=1e-6)
    pd.testing.assert_series_equal(one.bse, other.bse, rtol=1e-4)


def test_the_flexible_betas_second_component_keeps_the_two_odd_rowers(rowers):
    fit, paper = (pr.propreg("I(Bfat / 100) ~ LBM", rowers, "fb", priors=each, seed=1) for each in (None, "published"))
    assert ((fit.params - paper.params).abs() < 0.3 * paper.bse).all()
