"""Effective draws a second, beside PyMC and Bambi with nutpie.

The measure is the least bulk ESS over the reported parameters, divided by the wall time, for 4 chains of 1,000 draws:
the median of several seeds after a warm call. propreg and Bambi are timed for the whole call; PyMC's model is compiled
beforehand and only its sampling is timed. Name families as arguments to run only those.
"""

import sys

import bambi as bmb
import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt
from arviz_stats.base import array_stats
from common import quiet, report, rowers, seconds, simulate, timed

import propreg as pr


def rate(function, draws_of, repeats):
    runs = [
        (time, array_stats.ess(draws_of(result), chain_axis=0, draw_axis=1).min())
        for time, result in timed(function, repeats)
    ]
    return np.median([time for time, _ in runs]), np.median([ess / time for time, ess in runs])


def stacked(names):
    return lambda trace: np.concatenate([np.atleast_3d(trace.posterior[name].to_numpy()) for name in names], axis=2)


def with_pymc(family, _formula, data):
    y, x = data.y.to_numpy(), np.c_[np.ones(len(data)), data.drop(columns="y")]

    def beta(mean, precision):
        return pm.logp(pm.Beta.dist(mean * precision, (1 - mean) * precision), y)

    with pm.Model() as model:
        mu = pm.math.sigmoid(x @ pm.Normal("b", 0, 100, shape=x.shape[1]))
        phi = pm.Gamma("phi", 0.001, 0.001, initval=50.0)
        if family == "vib":
            share, first, second = pm.Uniform("p"), beta(mu, phi * pm.Uniform("k")), beta(mu, phi)
        elif family == "fb":
            # Started near the truth, since a chain that finds the mirrored mode would ruin the peer's figure.
            share = pm.Uniform("p", initval=0.9)
            d = pm.Uniform("w", initval=0.4) * pt.minimum(mu / share, (1 - mu) / (1 - share))
            first, second = beta(mu + (1 - share) * d, phi), beta(mu - share * d, phi)
        else:
            share = pm.Uniform("alpha") * (1 - abs(2 * mu - 1))
            first, second = 0.0, beta((mu - share / 2) / (1 - share), phi)
        pm.Potential("y", pt.logaddexp(pt.log(share) + first, pt.log1p(-share) + second).sum())
    compiled = nutpie.compile_pymc_model(model)
    names = [variable.name for variable in model.free_RVs]
    return lambda seed: nutpie.sample(compiled, chains=4, seed=seed, progress_bar=False), stacked(names)


def with_bambi(family, formula, data):
    formula = formula.replace("cbind(y, n - y)", "p(y, n)")
    names = ["Intercept", *data.columns.difference(["y", "n", "g"]), "kappa", *(["1|g_sigma"] if "g" in data else [])]

    def fit(seed):
        model = bmb.Model(formula, data, family=family.replace("betab", "beta_b"))
        return model.fit(inference_method="nutpie", chains=4, random_seed=seed, progressbar=False)

    return fit, stacked(names)


def side_by_side(label, family, problem, target):
    formula, data = problem
    repeats = 5 if len(data) < 500 else 3
    ours = rate(
        lambda seed: pr.propreg(formula, data, family, seed=seed),
        lambda fit: fit.draws.to_numpy().reshape(4, 1000, -1),
        repeats + 2,
    )
    peer = with_pymc if family in ("vib", "fb", "br") else with_bambi
    theirs = rate(*peer(family, formula, data), repeats if len(data) < 5000 else 1)
    detail = f"{ours[0]:.3f} s, {ours[1]:,.0f}/s; {peer.__name__[5:]} {theirs[0]:.2f} s, {theirs[1]:,.0f}/s"
    report(f"{family}, {label}", detail, ours[1] / theirs[1], at_least=target)


def masses():
    formula, data = simulate("vib", 1000)
    ends = np.random.default_rng(0).choice([np.nan, 0, 1], len(data), p=[0.8, 0.1, 0.1])
    inflated = data.assign(y=np.where(np.isnan(ends), data.y, ends))
    plain = seconds(lambda seed: pr.propreg(formula, data, seed=seed), 5)
    both = seconds(lambda seed: pr.propreg(formula, inflated, zero_formula="~ x0", one_formula="~ x1", seed=seed), 5)
    report("vib with both masses, 1,000 rows", f"{both:.3f} s; without them {plain:.3f} s", both / plain, at_most=2)


def stable():
    rng = np.random.default_rng(1)
    data = {f"v{j}": np.tile(np.repeat([-1.0, 1.0], 2**j), 20 // 2**j) for j in range(3)}
    data["y"] = 2 + data["v0"] + 0.5 * data["v1"] + 1.8 * data["v2"] + rng.normal(size=40)
    data["y"][29] = 25.25
    runs, ais = timed(lambda seed: pr.propreg("y ~ v0 + v1 + v2", data, "stable", seed=seed), 5), rowers()
    time, ess = np.median([(time, fit.estimate.ess.min()) for time, fit in runs], axis=0)
    base = seconds(lambda seed: pr.propreg(*ais, seed=seed), 5)
    report("stable, 40 rows", f"{time:.3f} s, ESS {ess:,.0f}; vib on the rowers {base:.3f} s", time / base, at_most=10)


if __name__ == "__main__":
    quiet()
    chosen = sys.argv[1:] or ["vib", "fb", "br", "beta", "clean", "betabinomial", "groups", "masses", "stable"]
    for family in (name for name in chosen if name in ("vib", "fb", "br", "beta")):
        target = 40 if family == "vib" else 20
        side_by_side("the rowers", family, rowers(), target)
        for n in (60, 1000, 10_000):
            side_by_side(f"{n:,} rows", family, simulate(family, n), 10 if n == 60 else target)
    for n in (100, 1000) if "clean" in chosen else ():
        side_by_side(f"{n:,} clean rows", "vib", simulate("beta", n), 100)
    for trials in (10, 100_000) if "betabinomial" in chosen else ():
        side_by_side(f"{trials:,} trials", "betabinomial", simulate("betabinomial", 1000, trials=trials), 12)
    if "groups" in chosen:
        side_by_side("100 groups, 2,000 rows", "beta", simulate("beta", 2000, groups=100), 5)
    for extra in (masses, stable):
        if extra.__name__ in chosen:
            extra()
