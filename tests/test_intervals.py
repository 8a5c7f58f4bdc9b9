"""Responses known only to an interval, against the laws' own distribution functions, mpmath and scipy."""

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from registry import VARIANTS, continuous_on_line, frozen, label, natural, typical_etas
from scipy import optimize, special, stats
from test_families import differences, scores

import propreg as pr
from propreg.families import FAMILIES
from propreg.formula import build_frame
from propreg.model.model import Model

CLASSES = np.array([0, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 1])
every_continuous = pytest.mark.parametrize("family", [each for each in VARIANTS if not each.support.counts], ids=label)


def model_at(family, low, high, etas):
    data = {"low": low, "high": high} | {f"o_{name}": np.broadcast_to(etas[name], low.shape) for name in family.names}
    formula = "interval(low, high) ~ offset(o_mu)"
    frame = build_frame(formula, data, {name: f"~ offset(o_{name})" for name in family.names[1:]})
    return Model(frame, family, {"mu": formula}), np.zeros(len(family.names))


def cover(n=400, seed=0, phi=8.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    mu = special.expit(-1.2 + 0.7 * x)
    y = rng.beta(mu * phi, (1 - mu) * phi)
    place = np.searchsorted(CLASSES, y)
    return pd.DataFrame({"x": x, "y": y, "low": CLASSES[place - 1], "high": CLASSES[place], "g": np.arange(n) % 20})


@every_continuous
def test_an_interval_has_its_probability_and_that_ones_gradient(family):
    rng, n = np.random.default_rng(0), 300
    etas = typical_etas(family, rng, n)
    # The differences must not straddle the kink that some families have at mu = 1/2.
    etas["mu"] += 0.01 * np.sign(etas["mu"])
    law = frozen(family, natural(family, etas))
    y, kind = law.rvs(random_state=1), rng.integers(5, size=n)
    width = np.choose(kind, [0, 0.1, 0.1, 0.1, 1e-9]) * rng.uniform(0.1, 1, (2, n))
    low, high = np.where(kind == 1, -np.inf, y - width[0]), np.where(kind == 2, np.inf, y + width[1])
    model, theta = model_at(family, low, high, etas)

    def logp(at):
        return model.likelihood.each_row(at, "logp")[0]

    narrow = (kind == 4) & (continuous_on_line(family) | ((low > 0) & (high < 1)))
    with np.errstate(divide="ignore"):
        expected = np.log(np.where(law.cdf(low) < 0.5, law.cdf(high) - law.cdf(low), law.sf(low) - law.sf(high)))
        expected = np.select([kind == 0, narrow], [law.logpdf(y), law.logpdf(y) + np.log(high - low)], expected)
    np.testing.assert_allclose(logp(theta), expected, atol=2e-8)
    np.testing.assert_allclose(scores(model, theta), differences(logp, theta, 1e-4), rtol=1e-5, atol=1e-5)


def test_the_betas_probability_keeps_its_digits_at_the_extremes():
    grid = np.meshgrid([1e-4, 0.03, 0.5, 0.98], [0.2, 4, 300, 2e4], [0, 1, 2, 3])
    mu, phi, kind = (each.ravel() for each in grid)
    low, high = np.choose(kind, [0, 0.7, 0.9 * mu, 1e-9]), np.choose(kind, [0.01, 1, 1.001 * mu, 2e-9])
    model, theta = model_at(FAMILIES["beta"], low, high, {"mu": special.logit(mu), "phi": np.log(phi)})
    found = np.vstack([model.likelihood.each_row(theta, "logp"), scores(model, theta)])

    def lower_tail(a, b, x):
        series = mp.hyp2f1(a + b, 1, a + 1, x, maxterms=10**6)
        return x**a * (1 - x) ** b / (a * mp.beta(a, b)) * series

    def exact(i, by_eta=0, by_log_phi=0):
        mean, precision = 1 / (1 + (1 / mp.mpf(mu[i]) - 1) * mp.exp(-by_eta)), phi[i] * mp.exp(by_log_phi)
        a, b = mean * precision, (1 - mean) * precision
        (c0, t0), (c1, t1) = (
            (0, lower_tail(a, b, x)) if x < (a + 1) / (a + b + 2) else (1, -lower_tail(b, a, 1 - x))
            for x in (mp.mpf(low[i]), mp.mpf(high[i]))
        )
        return mp.log((c1 - c0) + (t1 - t0))

    with mp.workdps(50):
        step = mp.mpf("1e-20")
        for i in range(mu.size):
            logp = exact(i)
            slopes = [float((moved - logp) / step) for moved in (exact(i, step), exact(i, 0, step))]
            assert found[:, i] == pytest.approx([float(logp), *slopes], rel=1e-8, abs=1e-7), (mu[i], phi[i], kind[i])


def test_cover_classes_agree_with_a_direct_maximisation():
    data = cover(2000)

    def loss(at):
        mu, phi = special.expit(at[0] + at[1] * data.x), at[2]
        law = stats.beta(mu * phi, (1 - mu) * phi)
        return -np.log(law.cdf(data.high) - law.cdf(data.low)).sum()

    best = optimize.minimize(loss, [-1, 0.5, 5], method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-10})
    fit = pr.propreg("interval(low, high) ~ x", data, "beta", method="ml")
    np.testing.assert_allclose([*fit.params, fit.llf], [*best.x, -best.fun], atol=1e-5)
    hessian = differences(lambda at: differences(loss, at, 1e-3), best.x, 1e-3)
    np.testing.assert_allclose(fit.bse, np.sqrt(np.diag(np.linalg.inv(hessian))), rtol=1e-4)
    assert abs(fit.params["x"] - 0.7) < 2.5 * fit.bse["x"]
    assert stats.kstest(fit.residuals(seed=1), "norm").pvalue > 0.01
    in_percent = pr.propreg("interval(100 * low, 100 * high) ~ x", data, "beta", method="ml", bounds=(0, 100))
    assert in_percent.llf == pytest.approx(fit.llf)


def test_a_censored_normal_is_the_tobit():
    data = cover(300).assign(z=lambda rows: special.logit(rows.y))
    fit = pr.propreg("interval(ifelse(z < -2, -Inf, z), pmax(z, -2)) ~ x", data, "normal", method="ml")

    def loss(at):
        law = stats.norm(at[0] + at[1] * data.x, abs(at[2]))
        return -np.where(data.z < -2, law.logcdf(-2), law.logpdf(data.z)).sum()

    np.testing.assert_allclose(fit.params, optimize.minimize(loss, [-1, 1, 1], tol=1e-9).x, atol=1e-5)


def test_equal_ends_are_an_exact_value():
    both = [pr.propreg(f"{left} ~ x", cover(100), method="ml") for left in ("y", "interval(y, y)")]
    np.testing.assert_allclose(*([*fit.params[:3], fit.llf] for fit in both), rtol=1e-6)


@pytest.mark.parametrize("method", ["ml", "nuts"])
def test_the_default_fit_sets_a_wild_class_aside_and_has_its_results(method, tmp_path):
    data = cover(150, phi=40)
    wild = data.x.idxmin()
    data.loc[wild, ["low", "high"]] = 0.95, 1
    fit = pr.propreg(
        "interval(low, high) ~ x", data, method=method, seed=1, **{"draws": 400} if method == "nuts" else {}
    )
    assert fit.model.family.name == "vib"
    assert abs(fit.params["x"] - 0.7) < 3 * fit.bse["x"] < 0.25
    assert fit.outliers().flag[lambda flag: flag].index.tolist() == [wild]
    np.testing.assert_allclose(fit.residuals(seed=1, newdata=data), fit.residuals(seed=1), atol=0.05)
    fit.save(tmp_path / "fit.propreg")
    loaded = pr.load(tmp_path / "fit.propreg")
    assert float(loaded.waic() if fit.bayesian else loaded.aic) == float(fit.waic() if fit.bayesian else fit.aic)


def test_absence_is_a_class_of_its_own():
    data = cover(1500)
    data.loc[np.random.default_rng(1).random(len(data)) < 0.3, ["low", "high"]] = 0
    fit = pr.propreg("interval(low, high) ~ x", data, "beta", zero_formula="~ 1", method="ml")
    present = pr.propreg("interval(low, high) ~ x", data[data.high > 0], "beta", method="ml")
    np.testing.assert_allclose(fit.params[:3], present.params, rtol=1e-5)
    assert "class of their own" in " ".join(str(fit).split())


@pytest.mark.parametrize(
    ("formula", "family", "words"),
    [
        ("interval(high, low) ~ x", None, "lower end first"),
        ("interval(100 * low, 100 * high) ~ x", None, r"bounds=\(0, 100\)"),
        ("I(interval(low, high) / 2) ~ x", None, "whole response"),
        ("y ~ interval(low, high)", None, "whole response"),
        ("interval(low, high) ~ x", "vibb", "takes no interval"),
        ("interval(low, high) ~ x", "fractional", "takes no interval"),
    ],
)
def test_a_wrong_interval_is_refused(formula, family, words):
    with pytest.raises(pr.PropregError, match=words):
        pr.propreg(formula, cover(50), family)
