"""Simulation-based calibration: parameters drawn from the prior must have uniform ranks among the posterior's draws.

    python scripts/calibration.py results.jsonl --replicates 500

Each replicate is appended to the file as it comes, and a second run goes on from there. See docs/validation.md.
"""

import argparse
import functools
import json
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from propreg import PropregError
from propreg.families import FAMILIES, find_family
from propreg.families.base import Pilot
from propreg.families.numerical_kernel import NumericalKernel
from propreg.formula import build_frame
from propreg.inference.options import Options
from propreg.inference.run import estimate
from propreg.model.model import Model
from propreg.numerics.links import Link

ROWS, LEVELS, TRIALS = 40, 8, 20
PILOT = Pilot(centre=-0.5, extent=1.0, scale=0.1, rms=0.1, worst=20.0)
PHI_RANGE = (5.0, 1e4)
#: The draws among which the truth is ranked.
KEPT = 39
LEVEL = 0.05

# Neither centred nor scaled, so that a fault in the change of basis shows.
X = 3 + 2 * np.random.default_rng(0).uniform(-1, 1, ROWS)
Z = np.random.default_rng(1).uniform(0, 10, ROWS)
GROUP = np.arange(ROWS) % LEVELS
STUDENT_DF = 4
#: A smooth's sd is log-normal. Its median is this share of a group sd's scale, and its log has one of these sds.
SMOOTH_MEDIAN, MEAN_SMOOTH_SPREAD, OTHER_SMOOTH_SPREAD = 0.25, 2.5, 1.5


@dataclass(frozen=True)
class Setting:
    """A model. `mean` and `others` are formulas: "~ 1", "~ x" or one smooth.

    `effects` counts the columns of a group term in the mean, and `law` names their distribution. With `classes`, only
    the tenth of the unit interval in which a response lies is known.
    """

    family: str
    others: dict = field(default_factory=dict)
    effects: int = 0
    classes: bool = False
    mean: str = "~ x"
    law: str = "normal"

    @property
    def chosen(self):
        return find_family(self.family, tuple(end for end in ("zero", "one") if end in self.others))

    @property
    def short_run(self):
        """Few draws. The flexible beta needs a chain for each mode.

        Setting `tune` spares a second run. But it also changes a mixture's coordinates, so those keep the default.
        """
        size = {"chains": 4, "draws": 250} if "w" in self.chosen.names else {"chains": 1, "draws": 600}
        return size | ({"tune": 300} if self.effects else {} if self.chosen.mixture else {"tune": 150})

    @property
    def defaults(self):
        defaults = self.chosen.defaults(PILOT)
        if isinstance(self.chosen.kernel, NumericalKernel):
            # A plain formula may overflow at the far ends of a wide prior.
            defaults = {name: replace(each, sd=min(each.sd, 1.0)) for name, each in defaults.items()}
        return {name: replace(each, guard=PHI_RANGE) if name == "phi" else each for name, each in defaults.items()}


SETTINGS = {name: Setting(name) for name in FAMILIES} | {
    "vib, both masses": Setting("vib", {"zero": "~ x", "one": "~ 1"}),
    "betabinomial, zeros": Setting("betabinomial", {"zero": "~ 1"}),
    "beta, classes": Setting("beta", classes=True),
    "beta, phi ~ x": Setting("beta", {"phi": "~ x"}),
    "beta, (1 | g)": Setting("beta", effects=1),
    "beta, (1 + x | g)": Setting("beta", effects=2),
    "beta, Student (1 | g)": Setting("beta", effects=1, law="student"),
    "beta, Student (1 + x | g)": Setting("beta", effects=2, law="student"),
    "vib, Student (1 | g)": Setting("vib", effects=1, law="student"),
    "vibb, Student (1 + x | g)": Setting("vibb", effects=2, law="student"),
    "beta, s(x)": Setting("beta", mean="~ s(x)"),
    "vib, s(x)": Setting("vib", mean="~ s(x)"),
    "beta, phi ~ s(x)": Setting("beta", {"phi": "~ s(x)"}),
    "binomial, te(x, z)": Setting("binomial", mean="~ te(x, z, k = 3)"),
    "binomial, s(x) and Student (1 | g)": Setting("binomial", mean="~ s(x)", effects=1, law="student"),
}


def orthonormal(columns):
    """Q and R of these columns, where each column of Q has a mean square of 1."""
    root = np.linalg.cholesky(columns.T @ columns / ROWS).T
    return columns @ np.linalg.inv(root), root


def line(width):
    return np.column_stack([np.ones(ROWS), X])[:, :width]


@functools.cache
def columns_of(formula):
    """The columns that the prior is about, and for each sd of a smooth, the roughness of each of the last columns.

    The unpenalised columns are made orthonormal, and the penalised ones orthogonal to those. A smooth's functions and
    their roughness are part of the design, like x itself, and tests/test_smooth_bases.py checks them.
    """
    if formula in ("~ 1", "~ x"):
        return orthonormal(line(1 + ("x" in formula)))[0], np.zeros((0, 0))
    design = build_frame(f"y {formula}", {"y": X, "x": X, "z": Z}, {}).designs["mu"]
    roughness = design.smooths[0].penalties
    straight, wiggly = np.split(design.matrix, [-roughness.shape[1]], axis=1)
    straight = orthonormal(straight)[0]
    return np.hstack([straight, wiggly - straight @ (straight.T @ wiggly) / ROWS]), roughness


def draw_constant(rng, parameter, default):
    low, high = max(parameter.low, default.guard[0]), min(parameter.high, default.guard[1])
    if np.isfinite(parameter.high):
        return rng.uniform(max(low, default.span[0]), min(high, default.span[1]))
    while True:
        value = rng.normal(default.centre, default.sd)
        value = parameter.link.inverse(value)
        if low < value < high:
            return value


def draw_coefficients(rng, formula, default, parameter):
    """The coefficients of `columns_of`, and the sds of a smooth.

    A guard multiplies their prior by exp(-d²) for each row that passes it by d.
    """
    limits = parameter.link(default.guard) if np.isfinite(default.guard).all() else (-np.inf, np.inf)
    columns, roughness = columns_of(formula)
    spread = MEAN_SMOOTH_SPREAD if parameter.name == "mu" else OTHER_SMOOTH_SPREAD
    slope_sds = np.full(columns.shape[1] - roughness.shape[1] - 1, default.slope_sd or default.sd)
    while True:
        smooth_sds = SMOOTH_MEDIAN * default.group_sd * rng.lognormal(0, spread, len(roughness))
        theta = rng.normal(0, np.r_[default.sd, slope_sds, (smooth_sds**-2 @ roughness) ** -0.5])
        theta[0] += default.centre
        eta = columns @ theta
        if rng.exponential() > np.sum((eta - np.clip(eta, *limits)) ** 2):
            return theta, smooth_sds


def draw_effects(rng, width, scale, law):
    """The reported sds and correlation, and the effects by level: half-t and LKJ(2) on the orthonormal columns."""
    sds, correlation = scale * np.abs(rng.standard_t(4, width)), 2 * rng.beta(2, 2) - 1
    lower = sds[:, None] * np.linalg.cholesky([[1, correlation], [correlation, 1]])[:width, :width]
    lower = np.linalg.solve(orthonormal(line(width))[1], lower)
    covariance = lower @ lower.T
    sds = np.sqrt(np.diag(covariance))
    # The sds are those of the effects under either law, and a t with the shape S has the covariance S df / (df - 2).
    student = stats.multivariate_t(shape=np.eye(width) * (STUDENT_DF - 2) / STUDENT_DF, df=STUDENT_DF)
    standard = student.rvs(LEVELS, rng) if law == "student" else rng.standard_normal((LEVELS, width))
    return np.r_[sds, covariance[0, 1:] / sds.prod()], standard.reshape(LEVELS, width) @ lower.T


def draw_from_prior(rng, setting):
    """Theta in the model's order, followed by the sds of any smooths; and each parameter's values by row."""
    family, defaults, theta, smooth_sds, values = setting.chosen, setting.defaults, [], [], {"trials": TRIALS}
    for parameter in family.parameters:
        name, formula = parameter.name, ({"mu": setting.mean} | setting.others).get(parameter.name)
        if formula is None:
            values[name] = draw_constant(rng, parameter, defaults[name])
            theta.append([parameter.link(values[name])])
        else:
            coefficients, sds = draw_coefficients(rng, formula, defaults[name], parameter)
            theta, smooth_sds = [*theta, coefficients], [*smooth_sds, sds]
            values[name] = parameter.link.inverse(columns_of(formula)[0] @ coefficients)
    values["eta"] = columns_of(setting.mean)[0] @ theta[0]
    if setting.effects:
        hyper, effects = draw_effects(rng, setting.effects, defaults["mu"].group_sd, setting.law)
        values["eta"] += np.polynomial.polynomial.polyval(X, effects[GROUP].T, tensor=False)
        theta += [hyper, effects.ravel()]
    values["mu"] = Link(family.support.links[0]).inverse(values["eta"])
    return np.concatenate(theta + smooth_sds), values


def model_of(setting, y, law):
    """The model of these responses with this law of group effects, or None if it cannot take them."""
    family, near = setting.chosen, np.minimum(y * 1e288, 1 - y)
    # A draw this near to a bound has lost its digits.
    if not family.support.counts and "logit" in family.support.links and ((near > 0) & (near < 1e-12)).any():
        return None
    left = "cbind(y, rest)" if family.support.counts else "y"
    left = "interval(pmin(floor(10 * y), 9) / 10, pmin(floor(10 * y) + 1, 10) / 10)" if setting.classes else left
    formula = f"{left} {setting.mean}" + ["", " + (1 | g)", " + (1 + x | g)"][setting.effects]
    frame = build_frame(formula, {"y": y, "rest": TRIALS - y, "x": X, "z": Z, "g": GROUP}, setting.others)
    try:
        model = Model(frame, family, {"mu": formula} | setting.others, group_law=law)
    except PropregError:
        return None
    return None if set(model.empty_masses) & set(family.names) else model


def simulate(rng, setting, law):
    """Theta, its model, and the number of redraws. To redraw both on a condition of the data keeps ranks uniform."""
    redraws = 0
    while True:
        theta, values = draw_from_prior(rng, setting)
        # An ordered family's prior is cut to ordered cutpoints.
        if values.get("cut0", 0) < values.get("cut1", 1):
            if model := model_of(setting, setting.chosen.law(values).rvs(rng, (ROWS,)), law):
                return theta, model, redraws
            redraws += 1


def quantities(model, points):
    """What is ranked, by name, for each row of `points`, which holds a theta and then the sds of any smooths."""
    thetas, smooth_sds = np.split(points, [model.size], axis=1)
    found = dict(zip((*model.names, *model.penalty.sd_names), np.c_[model.report(thetas), smooth_sds].T, strict=True))
    for grouping in model.groupings:
        effects = thetas[:, grouping.span].reshape(len(thetas), LEVELS, -1)
        found |= {f"effect {j}": effects[:, 0, j] for j in range(grouping.rank)}
        # This tells one law of the effects from another, which a single effect hardly does.
        found["typical effect in sds"] = np.median(np.abs(effects[..., 0]), axis=1) / found[grouping.names[0]]
    for smooth in model.penalty.smooths:
        found[f"{smooth.name} in the first row"] = smooth.predictor.eta(thetas, latent=False)[:, 0]
        found[f"last coefficient of {smooth.name}"] = thetas[:, smooth.penalised[-1]]
    return found | {"log-likelihood": model.likelihood.each_row(np.ascontiguousarray(thetas), "logp").sum(axis=1)}


def replicate(name, seed, defaults=None, law=None, short=True):
    """The truth's rank in each of the `quantities`. `defaults` and `law` fit another prior than the one drawn from."""
    setting, began = SETTINGS[name], time.process_time()
    truth, model, redraws = simulate(np.random.default_rng([seed, *name.encode()]), setting, law or setting.law)
    model.defaults = defaults or setting.defaults
    samples = estimate(model, Options(seed=seed, cores=1, progress=False, **(setting.short_run if short else {})))
    draws = np.dstack([samples.thetas, samples.smooth_sds]) if samples.smooths else samples.thetas
    draws = draws.reshape(-1, len(truth))
    points = np.vstack([truth, draws[np.linspace(0, len(draws) - 1, KEPT).astype(int)]])
    ranks = {name: int((values[1:] < values[0]).sum()) for name, values in quantities(model, points).items()}
    record = {"setting": name, "seed": seed, "ranks": ranks, "redraws": redraws}
    return record | {"seconds": time.process_time() - began}


def uniformity(records):
    """For each quantity, the p-value of Neyman's smooth test: the first four orthonormal polynomials of the ranks."""
    ranks = pd.DataFrame([record["ranks"] for record in records])
    polynomials = np.linalg.qr(np.vander(np.linspace(-1, 1, KEPT + 1), 5, increasing=True))[0][:, 1:]
    sums = polynomials[ranks.to_numpy()].sum(axis=0) * np.sqrt((KEPT + 1) / len(ranks))
    return pd.Series(stats.chi2.sf((sums**2).sum(axis=1), 4), ranks.columns)


def report(by_setting):
    pvalues = {name: uniformity(records) for name, records in by_setting.items()}
    lines = {
        name: {
            "replicates": len(records),
            "redraws": sum(record["redraws"] for record in records),
            "tests": len(pvalues[name]),
            "least p": pvalues[name].min(),
            "for": pvalues[name].idxmin(),
            "seconds": round(sum(record["seconds"] for record in records)),
        }
        for name, records in by_setting.items()
    }
    every = pd.concat(pvalues)
    print(pd.DataFrame.from_dict(lines, orient="index").to_string(float_format="{:.2g}".format))
    print(f"{(every < LEVEL / len(every)).sum()} of {len(every)} tests reject at {LEVEL} / {len(every)}.", end=" ")
    print(f"{(every < LEVEL).sum()} have p under {LEVEL}, where {LEVEL * len(every):.1f} are expected.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("--replicates", type=int, default=500)
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--long", action="store_true", help="sample at the default settings, four times as slowly")
    arguments = parser.parse_args()
    with arguments.results.open("a+", buffering=1) as file:
        file.seek(0)
        records = {(record["setting"], record["seed"]): record for record in map(json.loads, file)}
        seeds = range(arguments.replicates)
        for key in ((name, seed) for seed in seeds for name in arguments.settings if (name, seed) not in records):
            records[key] = replicate(*key, short=not arguments.long)
            print(json.dumps(records[key]), file=file)
    report({name: [records[name, seed] for seed in seeds] for name in arguments.settings})


if __name__ == "__main__":
    main()
