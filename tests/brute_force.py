"""Fits of every kind of model, and their distributions worked out again from `fit.draws` and scipy alone."""

import functools
import warnings

import numpy as np
import pandas as pd
from scipy import special, stats

import propreg as pr


@functools.cache
def data():
    rng, n = np.random.default_rng(3), 90
    rows = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "f": rng.choice(list("abc"), n),
            "g": np.tile(list("ABCDEFGHI"), 10),
            "o": rng.normal(0, 0.2, n),
            "w": rng.integers(1, 4, n),
            "n": rng.integers(5, 40, n),
        },
        [f"r{i}" for i in range(n)],
    )
    eta = -0.5 + 0.6 * rows.x + 0.4 * (rows.f == "b")
    mu, phi = special.expit(eta), np.where(rng.random(n) < 0.15, 6, 60)
    y, end = rng.beta(mu * phi, (1 - mu) * phi), rng.random(n)
    shifted = special.expit(eta + np.tile(rng.normal(0, 0.7, 9), 10))
    return rows.assign(
        y=y,
        ends=np.where(end < special.expit(-1.8 - rows.x), 0, np.where(end > 0.9, 1, y)),
        score=lambda rows: 10 + 40 * rows.ends,
        s=rng.binomial(rows.n, y),
        real=100 + 5 * rows.x + rng.standard_t(3, n),
        nested=rng.beta(shifted * 60, (1 - shifted) * 60),
    )


COUNTS = "cbind(s, n - s) ~ x + f"
MODELS = {
    "vib": ("y ~ x + f", {"family": "vib"}),
    "fb": ("y ~ x + f", {"family": "fb"}),
    "br": ("y ~ x + f", {"family": "br"}),
    "weighted": ("y ~ x + f + offset(o) | x", {"family": "beta", "weights": "w", "link": "probit"}),
    "masses": ("score ~ x + f", {"family": "vib", "bounds": (10, 50), "zero_formula": "~ x", "one_formula": "~ 1"}),
    "ordbeta": ("ends ~ x + f", {"family": "ordbeta"}),
    "binomial": (COUNTS, {"family": "binomial"}),
    "betabinomial": (COUNTS, {"family": "betabinomial"}),
    "fbb": (COUNTS, {"family": "fbb"}),
    "normal": ("real ~ x + f", {"family": "normal"}),
    "stable": ("real ~ x + f", {"family": "stable"}),
    "grouped": ("nested ~ x + f + (1 | g)", {"family": "beta"}),
}
CASES = [(name, method) for name in MODELS for method in ("nuts", "ml") if (name, method) != ("grouped", "ml")]
#: scipy's stable law takes a millisecond a point, which is too slow for a sum over draws.
EXACT_CASES = [case for case in CASES if case[0] != "stable"]


def quick(*arguments, method="nuts", **options):
    """A fit with chains too short to be sure of converging."""
    short = {"draws": 200, "chains": 2, "tune": 200, "target_accept": 0.85, "seed": 1} if method == "nuts" else {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pr.ConvergenceWarning)
        return pr.propreg(*arguments, method=method, **short | options)


@functools.cache
def fitted(name, method="nuts"):
    formula, options = MODELS[name]
    return quick(formula, data(), method=method, **options)


class Brute:
    """The law of each row of `rows` at each draw (or at the estimates), as arrays shaped (draw, row)."""

    def __init__(self, name, method="nuts", rows=None, draws=None, effects=None):
        fit, rows = fitted(name, method), data() if rows is None else rows
        if draws is None:
            draws = fit.draws if method == "nuts" else fit.params.to_frame().T
        b = {column: draws[column].to_numpy()[:, None] for column in draws}
        x, f = rows.x.to_numpy(), rows.f.to_numpy()
        eta = b["Intercept"] + b["x"] * x + b["f[T.b]"] * (f == "b") + b["f[T.c]"] * (f == "c")
        if name == "grouped":
            eta = eta + (level_effects(fit)[:, [ord(g) - 65 for g in rows.g]] if effects is None else effects)
        if name == "weighted":
            eta, b["phi"] = eta + rows.o.to_numpy(), np.exp(b["phi_Intercept"] + b["phi_x"] * x)
        family, self.eta, self.zero, self.one = MODELS[name][1]["family"], eta, 0 * eta, 0 * eta
        self.mu = mu = eta if "sigma" in b else special.ndtr(eta) if name == "weighted" else special.expit(eta)
        self.origin, self.unit = MODELS[name][1].get("bounds", (0, 1))[0], 40 if name == "masses" else 1
        self.counts = MODELS[name][0] == COUNTS
        self.trials = rows.n.to_numpy() if self.counts else 1
        if name == "masses":
            odds = np.exp(b["zero_Intercept"] + b["zero_x"] * x), np.exp(b["one_Intercept"])
            self.zero, self.one = (each / (1 + sum(odds)) for each in odds)
        if name == "ordbeta":
            self.zero, self.one = special.expit(b["cut0"] - eta), special.expit(eta - b["cut1"])
        self.between, self.parts = 1 - self.zero - self.one, self._parts(family, mu, b)

    def _parts(self, family, mu, b):
        def beta(mean, phi):
            shapes = mean * phi, (1 - mean) * phi
            return stats.betabinom(self.trials, *shapes) if self.counts else stats.beta(*shapes)

        if family == "vib":
            return [(b["p"], beta(mu, b["phi"] * b["k"])), (1 - b["p"], beta(mu, b["phi"]))]
        if family in ("fb", "fbb"):
            p, d = b["p"], b["w"] * np.minimum(mu / b["p"], (1 - mu) / (1 - b["p"]))
            return [(p, beta(mu + (1 - p) * d, b["phi"])), (1 - p, beta(mu - p * d, b["phi"]))]
        if family == "br":
            t = b["alpha"] * (1 - abs(2 * mu - 1))
            return [(t, stats.uniform()), (1 - t, beta((mu - t / 2) / (1 - t), b["phi"]))]
        if family == "binomial":
            return [(1, stats.binom(self.trials, mu))]
        return [(1, stats.norm(mu, b["sigma"]) if "sigma" in b else beta(mu, b["phi"]))]

    def _mixed(self, function):
        return sum(weight * function(part) for weight, part in self.parts)

    def _own(self, y):
        """From the scale of the predictions to that of the law."""
        y = (np.asarray(y) - self.origin) / self.unit
        return np.round(y * self.trials) if self.counts else y

    def cdf(self, y):
        y = self._own(y)
        if self.counts:
            values = np.arange(self.trials.max() + 1)[:, None, None]
            return (self._mixed(lambda part: part.pmf(values)) * (values <= y)).sum(axis=0)
        return self.zero * (y >= 0) + self.one * (y >= 1) + self.between * self._mixed(lambda part: part.cdf(y))

    def mass(self, y):
        y = self._own(y)
        return self._mixed(lambda part: part.pmf(y)) if self.counts else self.zero * (y == 0) + self.one * (y == 1)

    def logp(self, y):
        if self.counts:
            return np.log(self.mass(y))
        own = np.where((self.mass(y) > 0).any(axis=0), 0.5, self._own(y))
        density = self.between * self._mixed(lambda part: part.pdf(own)) / self.unit
        return np.log(np.where(self.mass(y) > 0, self.mass(y), density))

    def _mean(self):
        return self.one + self.between * self._mixed(lambda part: part.mean())

    def mean(self):
        return self.origin + self.unit * self._mean() / self.trials

    def var(self):
        square = self.one + self.between * self._mixed(lambda part: part.var() + part.mean() ** 2)
        return (square - self._mean() ** 2) * (self.unit / self.trials) ** 2


def level_effects(fit):
    """Of the grouped model, shaped (draw, level). They follow the reported parameters in the sampler's draws."""
    return fit.theta.draws[:, len(fit.params) :]


def response(name):
    """On the scale of the predictions."""
    rows, formula = data(), MODELS[name][0]
    return (rows.s / rows.n if formula == COUNTS else rows[formula.split()[0]]).to_numpy()


def weights(name):
    return data().w.to_numpy() if "weights" in MODELS[name][1] else np.ones(len(data()), int)
