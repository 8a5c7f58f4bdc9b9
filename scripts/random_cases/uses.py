"""What a user may do with a fit. Each use takes a `Examined` and returns a result, or asserts what must hold of it."""

import pickle
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import propreg as pr
from random_cases.cases import Case
from random_cases.chance import pick

#: The uses that refit a model many times are kept for fits by maximum likelihood of up to this many rows, and
#: for a tenth of those that have group effects in a robust family.
MOST_ROWS_TO_REFIT = 600
USES_EACH = 4
NEW_ROWS = 8


@dataclass
class Examined:
    """A fit, its case, and the source of the uses' arguments."""

    fit: pr.Fit
    case: Case
    rng: np.random.Generator

    def pick(self, *items):
        return pick(self.rng, items)

    @cached_property
    def new(self):
        """Some of the fitted rows with x1 moved by up to three sds, and half of the time in a new group."""
        used = self.case.data.loc[self.fit.fittedvalues.index]
        rows = used.sample(NEW_ROWS, replace=True, random_state=self.rng).reset_index(drop=True)
        rows["x1"] += np.subtract(*used.x1.quantile([0.84, 0.16])) * self.rng.uniform(-1.5, 1.5, NEW_ROWS)
        if "g" in rows and self.pick(True, False):
            rows.loc[0, "g"] = 1000
        return rows

    def levels(self):
        """The arguments that name what `means` compares: a factor of the formula, or else two values of x1."""
        factors = [name for name in ("f", "site", "arm") if name in self.case.formula.replace(",", " ").split()]
        if factors:
            return {"variables": self.pick(*factors)}
        return {"variables": "x1", "at": {"x1": self.case.data.x1.quantile([0.1, 0.9]).tolist()}}

    def population(self):
        return {"population": self.pick(False, True, "typical")} if self.fit.model.groupings else {}


def summary_formats(examined):
    summary = examined.fit.summary(alpha=0.1)
    assert all((summary.as_html(), summary.as_latex(), summary.as_csv()))


def conf_int(examined):
    return examined.fit.conf_int().set_axis(["lower", "upper"], axis=1)


def profile(examined):
    table = examined.fit.conf_int(method="profile").set_axis(["lower", "upper"], axis=1)
    # The data may set no limit to a parameter that has a simpler model at its end, as phi has in the beta-binomial.
    others = [name for each in examined.fit.model.predictors[1:] for name in each.names]
    table.loc[others] = np.clip(table.loc[others], -1e308, 1e308)
    return table


def tidy(examined):
    return examined.fit.tidy()


def mean_intervals(examined):
    return examined.fit.predict(examined.pick(None, examined.new), interval="mean", **examined.population())


def prediction_intervals(examined):
    return examined.fit.predict(examined.new, interval="prediction", **examined.population())


def quantiles(examined):
    table = examined.fit.predict(examined.new, type="quantile", q=[0.03, 0.97])
    return table.set_axis(["lower", "upper"], axis=1)


def parameters(examined):
    family = examined.fit.model.family
    # A family that predicts no mean by default may have an infinite variance.
    kinds = ["link", *family.names] + ["variance"] * (family.density and family.prediction == "mean")
    return examined.fit.predict(examined.new, type=examined.pick(*kinds))


def predictive(examined):
    law = examined.fit.predictive(examined.new, **examined.population())
    below = law.cdf(median := law.ppf(0.5))
    assert np.allclose(below + law.sf(median), 1, atol=1e-6) or below.isna().any(), "cdf and sf do not add up to 1"
    return pd.DataFrame({"median": median, "cdf": below, "draw": law.rvs(random_state=0)})


def residuals(examined):
    return examined.fit.residuals(examined.pick("quantile", "quantile", "pearson", "raw"))


def new_residuals(examined):
    return examined.fit.residuals(newdata=examined.new)


def outliers(examined):
    family, table = examined.fit.model.family, examined.fit.outliers()
    # The manual says when k is infinite, and which columns a family has no use for.
    table = table.replace({"pareto_k": {np.inf: 1.0}})
    return table.drop(columns=["probability"] * (not family.mixture) + ["core_tail"] * (not family.robust))


def r2(examined):
    return examined.fit.r2()


def means(examined):
    return examined.fit.means(**examined.levels(), average=examined.pick("grid", "rows"))


def contrasts(examined):
    scales = ("difference", "ratio", "odds_ratio") if examined.fit.model.family.support.bounded else ("difference",)
    adjust = examined.pick(None, "tukey", "holm", "fdr")
    table = examined.fit.contrasts(**examined.levels(), scale=examined.pick(*scales), adjust=adjust)
    # A ratio's interval is formed on the log scale, where it may be too wide for a double to hold its exponential.
    return table.assign(upper=table.upper.mask((table.lower < 1e-200) & (table.upper == np.inf), 1e308))


def anova(examined):
    return examined.fit.anova(examined.pick(2, 3))


def marginal_effects(examined):
    return examined.fit.marginal_effects(examined.pick(None, "x1") if "firm" not in examined.case.data else "x1")


def simulate(examined):
    return examined.fit.simulate(3, examined.pick(None, examined.new), seed=1)


def random_effects(examined):
    return pd.concat(examined.fit.random_effects.values()).rename(columns={"sd": "se"})


def smooths(examined):
    return examined.fit.smooths


def likelihood_criteria(examined):
    return [examined.fit.llf, examined.fit.aic, examined.fit.bic]


def wald_test(examined):
    return pd.DataFrame({"pvalue": float(examined.fit.wald_test("x1 = 0").pvalue)}, ["x1"])


def posterior_criteria(examined):
    criterion = examined.pick(examined.fit.waic, examined.fit.loo, examined.fit.dic, examined.fit.eaic)()
    return [criterion.value, criterion.se, criterion.p_eff]


def diagnostics(examined):
    return examined.fit.diagnostics().table[["r_hat", "ess_bulk", "ess_tail", "mcse"]]


def prior_predictive(examined):
    return examined.fit.prior_predictive(3, seed=1)


def kfold(examined):
    return examined.fit.kfold(k=3, seed=1).value


def sensitivity(examined):
    fit = examined.fit
    assert len(fit.sensitivity(fit.fittedvalues.index[:2], families=[fit.model.family.name]).table)


def plot(examined):
    kinds = ["fit", "residuals", "qq", "intervals", "ppc", "centiles", "effects"]
    kinds += ["trace"] * examined.fit.bayesian + ["smooth"] * 3 * bool(len(examined.fit.smooths))
    kind = examined.pick(*kinds)
    examined.fit.plot(kind, ax=None if kind == "smooth" else Figure().subplots())


def _assert_same(examined, again):
    assert str(again) == str(examined.fit), "the summary has changed"
    before, after = (each.predict(examined.new, interval="mean") for each in (examined.fit, again))
    assert np.allclose(before, after, rtol=1e-9, atol=0, equal_nan=True), "the predictions have changed"


def save_and_load(examined):
    with tempfile.TemporaryDirectory() as folder:
        examined.fit.save(path := Path(folder) / "fit.propreg", data=examined.pick(True, False))
        _assert_same(examined, pr.load(path))


def pickling(examined):
    _assert_same(examined, pickle.loads(pickle.dumps(examined.fit)))


def draw_uses(examined):
    """A few of the uses that the manual offers for this fit."""
    fit, uses = examined.fit, [summary_formats, conf_int, tidy, mean_intervals, parameters, r2, means, contrasts, anova]
    uses += [marginal_effects, plot, save_and_load, save_and_load, pickling]
    density, quick = fit.model.family.density, not fit.bayesian and fit.nobs <= MOST_ROWS_TO_REFIT
    likelihood = density and not fit.bayesian and fit.options.weight_type != "sampling"
    quick &= not fit.model.groupings or not fit.model.family.robust or examined.rng.random() < 0.1
    uses += [prediction_intervals, quantiles, predictive, residuals, new_residuals, outliers, simulate] * density
    uses += [posterior_criteria, posterior_criteria, diagnostics, prior_predictive] if fit.bayesian else [wald_test]
    uses += [likelihood_criteria] * likelihood + [sensitivity] * (quick and density)
    uses += [kfold] * (quick and likelihood)
    uses += [profile] * (
        quick and likelihood and not fit.model.factor and not {"cov_type", "bias"} & set(examined.case.options)
    )
    uses += [random_effects] * 2 * bool(fit.model.groupings) + [smooths] * 2 * bool(len(fit.smooths))
    return list(dict.fromkeys(uses[j] for j in examined.rng.permutation(len(uses))))[:USES_EACH]
