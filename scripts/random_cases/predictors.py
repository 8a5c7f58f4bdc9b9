"""Covariates, and the terms of a formula with their true values."""

from dataclasses import dataclass, field

import numpy as np

from random_cases.chance import balanced, choose, log_uniform, pick

SMOOTHS = {
    "s(t)": 0.3,
    "s(t, k = 5, bs = 'cr')": 0.1,
    "s(t, k = 20)": 0.05,
    "s(t, bs = 'cc', period = c(0, 24))": 0.15,
    "t + s(t)": 0.05,
    "b + s(t, by = b, k = 6)": 0.12,
    "b + s(t, k = 6) + s(t, by = ordered(b), k = 6)": 0.05,
    "s(t, by = u, k = 6)": 0.06,
    "te(t, u, k = 4)": 0.12,
}
GROUP_TERMS = {
    "(1 | g)": 0.4,
    "(1 + x1 | g)": 0.2,
    "(1 + x1 || g)": 0.1,
    "(1 | g/inner)": 0.15,
    "(1 | g) + (1 | across)": 0.15,
}
#: Terms whose true coefficients are 0. The last two have aliased columns.
IDLE_TERMS = {
    "poly(u, 2)": 0.03,
    "ns(u, df = 3)": 0.02,
    "bs(u, df = 4)": 0.01,
    "cut(u, 3)": 0.01,
    "x1:b": 0.03,
    "C(site, contr.sum)": 0.01,
    "ordered(site)": 0.01,
    "arm * site": 0.04,
    "region + site": 0.03,
}


@dataclass
class Covariates:
    """The columns so far; and for each plain term, its design's columns as (name, values, centre, scale)."""

    rows: int
    data: dict = field(default_factory=dict)
    terms: dict = field(default_factory=dict)


@dataclass
class Linear:
    """A linear predictor: its value in each row, its terms as written, and the coefficients that are not 0."""

    eta: np.ndarray
    terms: list
    truth: dict

    def add(self, term, eta=0.0):
        self.eta, self.terms = self.eta + eta, [*self.terms, term]


def draw_covariates(rng, rows):
    covariates = Covariates(rows)
    data, terms = covariates.data, covariates.terms
    for name in ("x1", "x2", "x3", "x4")[: rng.integers(1, 3 if rows < 30 else 5)]:
        shapes = [rng.normal(size=rows), rng.uniform(-1.7, 1.7, rows), rng.exponential(size=rows) - 1]
        x, scale, centre = pick(rng, shapes), 1.0, 0.0
        if rng.random() < 0.1:
            x = np.round(x)
        if name == "x2" and rng.random() < 0.05:
            _, first, middle, size = terms["x1"][0]
            x = (first - middle) / size + x * log_uniform(rng, 1e-5, 0.1)
        if rng.random() < 0.3:
            scale = log_uniform(rng, 1e-8, 1e8)
            centre = scale * pick(rng, [0, 10, 1e4])
        data[name] = centre + scale * x
        terms[name] = [(name, data[name], centre, scale)]
    if rng.random() < 0.4:
        levels = list("abcde")[: rng.integers(2, 6)]
        data["f"] = rng.permutation(np.r_[levels, rng.choice(levels, rows - len(levels))])
        terms["f"] = [(f"f[T.{level}]", 1.0 * (data["f"] == level), 1 / len(levels), 1.0) for level in levels[1:]]
    # These serve the terms that are added later. Each site lies in one region, and the last has only one arm.
    site = balanced(rng, rows, 4)
    data |= {"t": rng.uniform(0, 24, rows), "u": rng.normal(size=rows), "b": rng.choice(["no", "yes"], rows)}
    data |= {"site": np.array(list("PQRS"))[site], "region": np.where(site < 2, "north", "south")}
    data["arm"] = np.where(site == 3, "new", rng.choice(["new", "old"], rows))
    return covariates


def draw_linear(rng, covariates, used, prefix, average, spread):
    """A predictor about this average, with the plain terms that are `used`."""
    linear = Linear(np.full(covariates.rows, average), list(used), {f"{prefix}Intercept": average})
    for name, values, centre, scale in (column for term in used for column in covariates.terms[term]):
        linear.truth[prefix + name] = slope = rng.normal(0, spread) / scale
        linear.truth[f"{prefix}Intercept"] -= slope * centre
        linear.eta = linear.eta + slope * (values - centre)
    return linear


def add_offset(rng, covariates, linear, name, spread):
    covariates.data[name] = rng.normal(0, spread, covariates.rows)
    linear.add(f"offset({name})", covariates.data[name])


def add_smooth(rng, covariates, linear, spread, term=None):
    """One wave in the period of `t`, which every basis here can nearly follow; in a quarter of models, no curve."""
    term, data = term or choose(rng, SMOOTHS), covariates.data
    curve = (rng.random() < 0.75) * spread * np.sin(data["t"] * 2 * np.pi / 24 + rng.uniform(0, 2 * np.pi))
    if "u" in term:
        curve = curve * data["u"] / 2
    linear.add(term, curve * (data["b"] == "yes") if "by" in term and "b +" in term else curve)


def add_groups(rng, covariates, linear, spread, student, term=None):
    """Group effects, whose sd is 0 in a tenth of models. Returns the fewest levels that a grouping has."""
    term, data, rows = term or choose(rng, GROUP_TERMS), covariates.data, covariates.rows
    sd = spread * log_uniform(rng, 0.1, 2) * (rng.random() < 0.9)

    def effects(levels, width=1):
        mixing = np.sqrt(2 / rng.chisquare(4, (levels.max() + 1, 1))) if student else 1.0
        return (sd * mixing * rng.normal(size=(levels.max() + 1, width)))[levels].T

    if "g" not in data:
        count = round(log_uniform(rng, 3, min(rows / 3, 100)))
        uneven = rng.choice(count, rows, p=rng.dirichlet(np.ones(count)))
        data["g"] = uneven if rng.random() < 0.3 else balanced(rng, rows, count)
    eta, slope = effects(data["g"], 2)
    if "x1" in term:
        _, x, centre, scale = covariates.terms["x1"][0]
        # Effects that are uncorrelated where x1 is 0 would be vast in the data, if those lie far from 0.
        eta = eta + slope / 2 * (x / (abs(centre) + scale) if "||" in term else (x - centre) / scale)
    if "inner" in term:
        data["inner"] = rng.integers(3, size=rows)
        eta = eta + effects(3 * data["g"] + data["inner"])[0]
    if "across" in term:
        data["across"] = balanced(rng, rows, round(log_uniform(rng, 3, min(rows / 3, 30))))
        eta = eta + effects(data["across"])[0]
    linear.add(term, eta)
    return min(len(set(data[name])) for name in ("g", "across") if name in data)


def add_large_factor(rng, covariates, linear, spread, levels):
    codes, effects = balanced(rng, covariates.rows, levels), np.r_[0, rng.normal(0, spread, levels - 1)]
    names = np.array([f"n{j:03}" for j in range(levels)])
    covariates.data["firm"] = names[codes]
    linear.add("firm", effects[codes])
    linear.truth |= {f"firm[T.{name}]": effect for name, effect in zip(names[1:], effects[1:], strict=True)}
