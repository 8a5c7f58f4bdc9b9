"""Each family's kernel as the model calls it: values and gradients, in the middle and at the extremes."""

from concurrent.futures import ThreadPoolExecutor

import mpmath as mp
import numpy as np
import pytest
from registry import (
    CUTS,
    TRIALS,
    VARIANTS,
    continuous_on_line,
    every_family,
    frozen,
    has_fallbacks,
    label,
    natural,
    typical_etas,
)

from propreg.families import FAMILIES
from propreg.formula import build_frame
from propreg.model.model import Model
from propreg.numerics.links import Link


def model_at(family, y, etas, link=None, trials=TRIALS):
    """A model, and a theta at which each row has its own given linear predictors."""
    own = family.names
    data = {"y": y, "f": trials - y} | {f"o_{name}": np.broadcast_to(etas[name], y.shape) for name in own}
    formula = ("cbind(y, f)" if family.support.counts else "y") + " ~ offset(o_mu)"
    frame = build_frame(formula, data, {name: f"~ offset(o_{name})" for name in own[1:]})
    theta = np.zeros(len(own))
    return Model(frame, family, {"mu": formula}, link), theta


def scores(model, theta):
    return np.array([model.likelihood.each_row(theta, "score", slot=slot)[0] for slot in range(len(theta))])


def differences(function, theta, step):
    """Five-point derivatives along each coordinate."""
    weights = {-2: 1, -1: -8, 1: 8, 2: -1}
    moves = step * np.eye(len(theta))
    return np.array([sum(w * function(theta + j * move) for j, w in weights.items()) for move in moves]) / (12 * step)


@every_family
def test_the_model_has_the_distributions_density(family):
    etas = typical_etas(family, np.random.default_rng(0), 300)
    dist = frozen(family, natural(family, etas))
    y = dist.rvs(random_state=1)
    model, theta = model_at(family, y, etas)
    np.testing.assert_allclose(model.likelihood.each_row(theta, "logp")[0], dist.logpdf(y), rtol=1e-11, atol=1e-11)


def move_to_extremes(family, link, y, etas, rng):
    for parameter in family.parameters[1:]:
        if parameter.name not in CUTS:
            etas[parameter.name][60:] += rng.choice([-9, 0, 0, 9], 90) * (parameter.link.name != "log" or 0.4)
    if continuous_on_line(family):
        y[:4] = -1e6, -40, 40, 1e6
    else:
        etas["mu"][100:] = Link(link)(rng.choice([1e-9, 1e-4, 1 - 1e-4, 1 - 1e-9], 50) * rng.uniform(1 - 1e-10, 1, 50))
        y[::10] = np.resize([0, TRIALS] if family.support.counts else [1e-12, 1 - 1e-12, 1e-5], 15)


@pytest.mark.parametrize(
    ("family", "link"),
    [pytest.param(each, link, id=f"{label(each)}-{link}") for each in VARIANTS for link in each.support.links],
)
def test_each_rows_scores_match_finite_differences(family, link):
    rng = np.random.default_rng(2)
    etas = typical_etas(family, rng, 150)
    y = frozen(family, natural(family, etas)).rvs(random_state=3).astype(float)
    if not has_fallbacks(family):
        move_to_extremes(family, link, y, etas, rng)
    if link == "log":
        # Nearer to its wall at 0, the step of the differences is too long.
        near = np.abs(etas["mu"]) < 0.05 if not has_fallbacks(family) else etas["mu"] > -0.05
        etas["mu"] = np.where(near, -0.05, etas["mu"])
    model, theta = model_at(family, y, etas, link)

    def logp(at):
        return model.likelihood.each_row(at, "logp")[0]

    expected = differences(logp, theta, 1e-3 if has_fallbacks(family) else 1e-5)
    noise = 1e-9 * (10 + np.abs(logp(theta)))
    assert (np.abs(scores(model, theta) - expected) <= 1e-6 * np.abs(expected) + noise).all()


@every_family
@pytest.mark.parametrize("regressed", [False, True])
def test_the_summed_gradient_and_hessian_match_finite_differences(family, regressed):
    rng, n = np.random.default_rng(4), 140
    etas = typical_etas(family, rng)
    y = frozen(family, natural(family, etas)).rvs(n, random_state=5)
    formula = ("cbind(y, f)" if family.support.counts else "y") + " ~ x"
    others = {each.name: "~ x" for each in family.parameters[1:] if regressed}
    frame = build_frame(formula, {"y": y, "f": TRIALS - y, "x": rng.normal(size=n)}, others, weights=rng.random(n) * 3)
    model = Model(frame, family, {"mu": formula})
    theta = np.concatenate([[etas[each.name], 0.1][: each.width] for each in model.predictors])
    with ThreadPoolExecutor(1) as pool:
        summed = model.likelihood.objective(model.likelihood.guarded({}), pool)
        value, gradient, hessian = summed(theta, True)
        assert value == pytest.approx(model.likelihood.each_row(theta, "logp")[0] @ frame.weights, rel=1e-12)
        np.testing.assert_allclose(gradient, differences(lambda at: summed(at, False)[0], theta, 1e-6), 1e-6, 1e-5)
        expected = differences(lambda at: summed(at, False)[1], theta, 1e-6)
        np.testing.assert_allclose(hessian, expected, rtol=1e-4, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize(("name", "tails"), [("betabinomial", []), ("vibb", [-1.0, -2.0]), ("vibb", [-1.0, 40.0])])
@pytest.mark.parametrize(("most_trials", "eta", "log_phi"), [(4, 0, -1), (40, 3, 3), (20_000, -7, 7), (40, 0, 40)])
def test_the_hessian_of_counts_holds_for_small_shapes_and_many_trials(name, tails, most_trials, eta, log_phi):
    rng, formula = np.random.default_rng(6), "cbind(y, f) ~ x"
    trials, x = rng.integers(1, most_trials, 140), rng.normal(size=140)
    mu, phi = 1 / (1 + np.exp(-eta - 0.3 * x)), np.exp(min(log_phi, 10))
    y = rng.binomial(trials, rng.beta(mu * phi, (1 - mu) * phi))
    model = Model(build_frame(formula, {"y": y, "f": trials - y, "x": x}, {}), FAMILIES[name], {"mu": formula})
    theta = np.array([eta, 0.3, log_phi, *tails])
    with ThreadPoolExecutor(1) as pool:
        summed = model.likelihood.objective(model.likelihood.guarded({}), pool)
        expected = differences(lambda at: summed(at, False)[1], theta, 1e-3)
        np.testing.assert_allclose(summed(theta, True)[2], expected, rtol=1e-4, atol=1e-3)


def logistic(x):
    return 1 / (1 + mp.exp(-x))


def log_beta_function(a, b):
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def beta(y, mu, phi):
    return y ** (mu * phi - 1) * (1 - y) ** ((1 - mu) * phi - 1) / mp.exp(log_beta_function(mu * phi, (1 - mu) * phi))


def betabinomial(y, mu, phi):
    (s, f), a, b = y, mu * phi, (1 - mu) * phi
    return mp.binomial(s + f, s) * mp.exp(log_beta_function(a + s, b + f) - log_beta_function(a, b))


def flexible(part):
    def density(y, mu, phi, p, w):
        d = w * min(mu / p, (1 - mu) / (1 - p))
        return p * part(y, mu + (1 - p) * d, phi) + (1 - p) * part(y, mu - p * d, phi)

    return density


def rectangular(y, mu, phi, alpha):
    t = alpha * (1 - abs(2 * mu - 1))
    return t + (1 - t) * beta(y, (mu - t / 2) / (1 - t), phi)


def inflated(part):
    return lambda y, mu, phi, p, k: p * part(y, mu, phi * k) + (1 - p) * part(y, mu, phi)


def ordered(interior):
    def density(y, mu, *others):
        *own, cut0, cut1 = others
        eta = mp.log(mu / (1 - mu))
        zero, one = logistic(cut0 - eta), logistic(eta - cut1)
        return zero if y == 0 else one if y == 1 else (1 - zero - one) * interior(y, mu, *own)

    return density


#: The stable law and xbetax have no closed form, and have reference values of their own in other files.
DEFINITIONS = {
    "beta": beta,
    "vib": inflated(beta),
    "fb": flexible(beta),
    "br": rectangular,
    "ordbeta": ordered(beta),
    "ordvib": ordered(inflated(beta)),
    "vibb": inflated(betabinomial),
    "binomial": lambda y, mu: mp.binomial(sum(y), y[0]) * mu ** y[0] * (1 - mu) ** y[1],
    "betabinomial": betabinomial,
    "fbb": flexible(betabinomial),
    "normal": lambda y, mu, sigma: mp.npdf(y, mu, sigma),
}


@pytest.mark.parametrize("name", DEFINITIONS)
def test_kernels_keep_their_digits_at_the_extremes(name):
    family, rng = FAMILIES[name], np.random.default_rng(6)
    means = [1e-11, 1e-3, 0.3, 0.8, 1 - 1e-11]
    mu, phi, kind = (each.ravel() for each in np.meshgrid(means, [0.1, 3, 200, 1e5, 1e8], range(4)))
    etas = typical_etas(family, rng, mu.size) | {"mu": Link("logit")(mu), "phi": np.log(phi)}
    near = Link("logit").inverse(etas["mu"] + rng.normal(size=mu.size) / np.sqrt(1 + phi))
    y, trials = np.choose(kind, [1e-12, 1 - 1e-12, near, 0.45]), rng.choice([1, 30, 10**6], mu.size)
    if family.support.counts:
        y = np.round(y * trials)
    elif family.masses:
        y[::7] = np.round(y[::7])
    model, theta = model_at(family, y, etas, trials=trials)
    found = np.vstack([model.likelihood.each_row(theta, "logp"), scores(model, theta)])

    inverses = [{"logit": logistic, "log": mp.exp, "identity": mp.mpf}[each.link.name] for each in model.predictors]
    points = np.array(np.broadcast_arrays(*(etas[each] for each in family.names))).T

    def exact(i, slot=None):
        at = [mp.mpf(eta) + (mp.mpf("1e-30") if j == slot else 0) for j, eta in enumerate(points[i])]
        response = (int(y[i]), int(trials[i] - y[i])) if family.support.counts else mp.mpf(y[i])
        return mp.log(DEFINITIONS[name](response, *(inverse(eta) for inverse, eta in zip(inverses, at, strict=True))))

    with mp.workdps(70):
        for i in range(mu.size):
            logp = exact(i)
            slopes = [float((exact(i, slot) - logp) * mp.mpf("1e30")) for slot in range(len(theta))]
            # Rounding the mean to a double moves the log-density by its slope times 1e-16, and that slope by phi times.
            spread = trials[i] if family.support.counts else np.sqrt(phi[i])
            assert found[0, i] == pytest.approx(float(logp), rel=1e-12, abs=1e-12 + 1e-14 * spread), (i, points[i])
            assert found[1:, i] == pytest.approx(slopes, rel=1e-9, abs=1e-11 + 1e-14 * max(phi[i], spread)), i
