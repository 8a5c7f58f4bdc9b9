"""A random call of `propreg`, with its data and the truth behind them. docs/validation.md lists what is drawn."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special

import propreg as pr
from propreg.families import FAMILIES, FITTABLE, find_family
from propreg.numerics.links import Link
from random_cases import predictors, responses
from random_cases.chance import balanced, choose, log_uniform, pick, some_rows
from random_cases.departures import spoil

#: The default families. Leaving `family` out is no departure from these.
DEFAULTS = ("vib", "ordvib", "vibb")
#: The data for the fractional family come from one of these, whose mu is the plain mean.
PLAIN_MEANS = ("beta", "vib", "betabinomial", "binomial")
#: The chance of each range of rows, by method.
SIZES = {
    "ml": {(10, 300): 0.55, (300, 5000): 0.43, (5000, 50000): 0.02},
    "nuts": {(10, 300): 0.8, (300, 3000): 0.2},
}
#: A model whose rows cost several times as much has a range that ends this many times sooner.
COSTLY = 4
#: With fewer levels or clusters than this, errors that are right for many do not hold.
AMPLE_LEVELS = 20


@dataclass
class Case:
    """A call, with the true values by reported name.

    `flaws` says how the data depart from the fitted model, and `features` names what the call exercises. `eta` is the
    mean's true linear predictor, and `few_levels` says whether a grouping or a clustering is too small to judge by.
    """

    formula: str
    data: pd.DataFrame
    options: dict
    truth: dict
    flaws: list
    features: list = field(default_factory=list)
    eta: np.ndarray | None = None
    few_levels: bool = False

    def fit(self, **changes):
        return pr.propreg(self.formula, self.data, **self.options | changes)


class _Drawing:
    """A case while it is drawn. Each step reads what the earlier ones have left."""

    def __init__(self, name, seed):
        self.rng = rng = np.random.default_rng([seed, *name.encode()])
        self.named = FITTABLE[name]
        source = self.named if self.named.density else FAMILIES[pick(rng, PLAIN_MEANS)]
        with_masses = self.named.takes_masses and rng.random() < 0.25
        self.masses = pick(rng, [("zero",), ("one",), ("zero", "one")]) if with_masses else ()
        self.family = find_family(source.name, self.masses)
        self.support = self.family.support
        self.link = Link(pick(rng, self.support.links) if rng.random() < 0.5 else self.support.links[0])
        self.method = "nuts" if self.named.density and rng.random() < 0.25 else "ml"
        self.options = {"family": name, "link": self.link.name, "method": self.method, "seed": seed, "cores": 1}
        self.features, self.flaws, self.levels = ["masses"] * with_masses, [], np.inf

    def perhaps(self, feature, chance):
        if drawn := self.rng.random() < chance:
            self.features.append(feature)
        return drawn

    def draw_rows(self):
        rng, continuous = self.rng, self.named.density and not self.support.counts
        # By maximum likelihood, a robust family's group effects and large factors take many times as long.
        slow = self.named.robust and self.method == "ml"
        self.grouped = self.perhaps("group effects", (0.09 if slow else 0.22) * self.named.density)
        self.smoothed = self.perhaps("smooth", 0.15)
        self.coarse = self.perhaps("intervals", 0.12 * continuous)
        self.firms = self.perhaps("large factor", (0.02 if slow else 0.05) * (not self.grouped and not self.smoothed))
        least, most = choose(rng, SIZES[self.method])
        if self.grouped or self.coarse or self.family.name == "xbetax":
            least, most = max(least / COSTLY, 10), max(most / COSTLY, 200)
        rows = round(log_uniform(rng, max(least, 30 * self.smoothed, 20 * self.grouped), most))
        if self.firms:
            self.firms = int(rng.integers(200, 300))
            rows = self.firms * int(rng.integers(2, 7 if self.method == "ml" else 4))
        self.covariates = predictors.draw_covariates(rng, rows)
        self.rows, self.data = rows, self.covariates.data

    def draw_mean(self):
        rng, link, covariates = self.rng, self.link, self.covariates
        self.unit, self.centre = 1.0, float(link(special.expit(rng.uniform(-3, 3))))
        if link.name == "identity" and rng.random() < 0.4:
            self.unit = log_uniform(rng, 1e-12, 1e12)
            self.centre = self.unit * pick(rng, [0, 10, 1e4])
        if link.name == "log":
            # The mean must stay below 1 in every row.
            self.centre -= 1.5
        spread = self.unit * (0.4 if link.name in ("logit", "cauchit", "identity") else 0.2)
        self.mean = mean = predictors.draw_linear(rng, covariates, covariates.terms, "", self.centre, spread)
        if idle := choose(rng, predictors.IDLE_TERMS):
            mean.add(idle)
            self.features.append("aliased columns" if idle in ("arm * site", "region + site") else "idle terms")
        if self.perhaps("offset", 0.15):
            predictors.add_offset(rng, covariates, mean, "o", spread)
        if self.smoothed:
            predictors.add_smooth(rng, covariates, mean, spread)
        if self.firms:
            predictors.add_large_factor(rng, covariates, mean, spread, self.firms)
        if self.grouped:
            if law := choose(rng, {"normal": 0.25, "student": 0.25}):
                self.options["group_law"] = law
            self.student = law == "student" if law else self.family.robust
            self.levels = predictors.add_groups(rng, covariates, mean, spread, self.student)

    def draw_others(self):
        """Every parameter's values by row, and the formulas of those that have one."""
        rng, covariates = self.rng, self.covariates
        self.values, self.truth = {"eta": self.mean.eta, "mu": self.link.inverse(self.mean.eta)}, self.mean.truth
        constants = responses.draw_constants(rng, self.family, self.centre, self.unit)
        for parameter in self.family.parameters[1:]:
            own, usual = parameter.name, parameter.name in ("phi", "sigma", *self.masses)
            regressed = self.named.density and self.perhaps("other formulas", 0.3 if usual else 0.08)
            if not regressed and own not in self.masses:
                self.values[own] = self.truth[own] = constants[own]
                continue
            used, average = [pick(rng, list(covariates.terms))] * regressed, float(parameter.link(constants[own]))
            linear = predictors.draw_linear(rng, covariates, used, f"{own}_", average, 0.4)
            if self.perhaps("offset", 0.05):
                predictors.add_offset(rng, covariates, linear, f"o_{own}", 0.3)
            if self.perhaps("smooth in another formula", 0.3 * self.smoothed):
                predictors.add_smooth(rng, covariates, linear, 0.4, "s(t, k = 6)")
            if self.perhaps("group effects in another formula", 0.15 * self.grouped):
                predictors.add_groups(rng, covariates, linear, 0.3, self.student, "(1 | g)")
            self.values[own], self.truth = parameter.link.inverse(linear.eta), self.truth | linear.truth
            self.options[f"{own}_formula"] = f"~ {' + '.join(linear.terms) or 1}"

    def draw_response(self):
        rng, data, support = self.rng, self.data, self.support
        if support.counts:
            binary = self.perhaps("binary", 0.25 * (self.family.name == "binomial"))
            self.values["trials"] = data["trials"] = responses.draw_trials(rng, self.rows, binary)
        data["y"] = np.array(self.family.law(self.values).rvs(rng, (self.rows,)), dtype=float)
        ends, proportion = support.limits, support.bounded and not support.counts
        if self.perhaps("bounds", 0.2 * proportion):
            ends = self.options["bounds"] = pick(rng, [(0, 100), (1, 7), (-1, 1), (0, 1e-6), (0, 1e9)])
        if proportion and responses.has_lost_digits(data["y"], ends[0]):
            self.flaws.append("underflow")
        if self.link.name == "log" and self.mean.eta.max() > 0:
            self.flaws.append("a mean of 1")
        if rng.random() < 0.55:
            self.flaws += spoil(rng, data, support, support.counts or self.family.masses or not self.named.density)
        if proportion:
            data["y"] = ends[0] + (ends[1] - ends[0]) * data["y"]
        self.left = responses.counts_as_written(rng, data) if support.counts else "y"
        if self.coarse and np.ptp(data["y"]):
            self.features.append(responses.coarsen(rng, data, ends))
            self.left = "interval(low, high)"

    def draw_family(self):
        """Perhaps leave the family to propreg, or fit another that takes the same responses."""
        rng, name = self.rng, self.named.name
        rivals = [each.name for each in FAMILIES.values() if each.support.counts == self.support.counts]
        rivals = [each for each in rivals if FAMILIES[each].support.bounded == self.support.bounded]
        rivals = [each for each in rivals if FAMILIES[each].masses == self.named.masses and each != name]
        if self.perhaps("default family", 0.35 if name in DEFAULTS else 0.08 * self.support.bounded):
            self.options["family"], kept = None, self.family.names if name in DEFAULTS else ("phi", *self.masses)
        elif self.named.density and rng.random() < 0.1:
            self.options["family"] = pick(rng, rivals)
            kept = (*FAMILIES[self.options["family"]].names, *self.masses)
        else:
            return
        for lacked in set(self.family.names) - set(kept):
            self.options.pop(f"{lacked}_formula", None)
        self.flaws += ["another family"] * (self.options["family"] is not None or name not in DEFAULTS)

    def draw_options(self):
        rng, data, options = self.rng, self.data, self.options
        independent = self.method == "ml" and not self.grouped
        plain = options["family"] in ("beta", "binomial") and not (self.masses or self.coarse)
        if self.perhaps("sampling weights", 0.1 * independent):
            data["w"] = rng.lognormal(0, 0.7, self.rows) * log_uniform(rng, 1e-3, 1e5)
            options["weights"] = "w"
        elif self.perhaps("frequency weights", 0.12):
            data["w"] = pick(rng, [rng.integers(0, 5, self.rows), rng.uniform(0.2, 2, self.rows)])
            options |= {"weights": "w", "weight_type": "frequency"}
        sampled = "sampling weights" in self.features
        if self.perhaps("clusters", 0.12 * independent):
            counts = [round(log_uniform(rng, 3, self.rows / 2)) for _ in range(2)]
            data["c1"], data["c2"] = (balanced(rng, self.rows, count) for count in counts)
            options |= {"cov_type": pick(rng, ["cluster", "CR1"]), "groups": pick(rng, ["c1", "c1", ["c1", "c2"]])}
            self.levels = min(counts) if isinstance(options["groups"], list) else counts[0]
        elif self.perhaps("cov_type", 0.15 * independent):
            options["cov_type"] = pick(rng, ["HC0", "HC1", "HC3", *["expected", "expected"] * (plain and not sampled)])
        if self.perhaps("bias", 0.35 * (independent and plain and not (sampled or self.smoothed or self.firms))):
            options["bias"] = pick(rng, ["reduced", "corrected"])
        if self.perhaps("published priors", 0.06 * (self.method == "nuts" and not self.firms)):
            # They depend on the units, and may be far from the truth.
            options["priors"], self.flaws = "published", [*self.flaws, "published priors"]
        elif self.perhaps("own priors", 0.08 * (self.method == "nuts")):
            width = 2 * self.unit / self.covariates.terms["x1"][0][-1]
            priors = [pr.priors.Normal(0, width), pr.priors.StudentT(3, 0, width), pr.priors.Uniform(-width, width)]
            options["priors"] = {"x1": pick(rng, priors)}
        costly = self.grouped or self.smoothed or self.firms or self.coarse or self.named.name == "xbetax"
        if self.perhaps("short run", (0.9 if costly else 0.5 if self.rows < 50 else 0.1) * (self.method == "nuts")):
            options |= {"chains": 2, "draws": 200, "tune": 150}
        if self.perhaps("max_outliers", 0.15 * self.family.robust):
            options["max_outliers"] = pick(rng, [0, 0.02, 0.3, 0.49])

    def case(self):
        frame = pd.DataFrame(self.data)
        if self.perhaps("missing cells", 0.12):
            for name in sorted({"x1", "y", "f", "g", "t", "low"} & set(frame)):
                frame[name] = frame[name].mask(frame.index.isin(some_rows(self.rng, self.rows, 0.002, 0.05)))
        formula, few = f"{self.left} ~ {' + '.join(self.mean.terms)}", bool(self.levels < AMPLE_LEVELS)
        return Case(formula, frame, self.options, self.truth, self.flaws, sorted({*self.features}), self.mean.eta, few)


def draw_case(name, seed):
    """A model of the named family. Each family has its own stream of them, which a new one leaves as it is."""
    drawing = _Drawing(name, seed)
    drawing.draw_rows()
    drawing.draw_mean()
    drawing.draw_others()
    drawing.draw_response()
    drawing.draw_family()
    drawing.draw_options()
    return drawing.case()
