"""What a user may do with a fit. Each use takes a `Session` and returns a result, or asserts what must hold of it."""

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
class Session:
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


def summary_formats(session):
    summary = session.fit.summary(alpha=0.1)
    assert all((summary.as_html(), summary.as_latex(), summary.as_csv()))


def conf_int(session):
    return session.fit.conf_int().set_axis(["lower", "upper"], axis=1)


def profile(session):
    table = session.fit.conf_int(method="profile").set_axis(["lower", "upper"], axis=1)
    # The data may set no limit to a parameter that has a simpler model at its end, as phi has in the beta-binomial.
    others = [name for each in session.fit.model.predictors[1:] for name in each.names]
    table.loc[others] = np.clip(table.loc[others], -1e308, 1e308)
    return table


def tidy(session):
    return session.fit.tidy()


def mean_intervals(session):
    return session.fit.predict(session.pick(None, session.new), interval="mean", **session.population())


def prediction_intervals(session):
    return session.fit.predict(session.new, interval="prediction", **session.population())


def quantiles(session):
    table = session.fit.predict(session.new, type="quantile", q=[0.03, 0.97])
    return table.set_axis(["lower", "upper"], axis=1)


def parameters(session):
    family = session.fit.model.family
    # A family that predicts no mean by default may have an infinite variance.
    kinds = ["link", *family.names] + ["variance"] * (family.density and family.prediction == "mean")
    return session.fit.predict(session.new, type=session.pick(*kinds))


def predictive(session):
    law = session.fit.predictive(session.new, **session.population())
    below = law.cdf(median := law.ppf(0.5))
    assert np.allclose(below + law.sf(median), 1, atol=1e-6) or below.isna().any(), "cdf and sf do not add up to 1"
    return pd.DataFrame({"median": median, "cdf": below, "draw": law.rvs(random_state=0)})


def residuals(session):
    return session.fit.residuals(session.pick("quantile", "quantile", "pearson", "raw"))


def new_residuals(session):
    return session.fit.residuals(newdata=session.new)


def outliers(session):
    family, table = session.fit.model.family, session.fit.outliers()
    # The manual says when k is infinite, and which columns a family has no use for.
    table = table.replace({"pareto_k": {np.inf: 1.0}})
    return table.drop(columns=["probability"] * (not family.mixture) + ["core_tail"] * (not family.robust))


def r2(session):
    return session.fit.r2()


def means(session):
    return session.fit.means(**session.levels(), average=session.pick("grid", "rows"))


def contrasts(session):
    scales = ("difference", "ratio", "odds_ratio") if session.fit.model.family.support.bounded else ("difference",)
    adjust = session.pick(None, "tukey", "holm", "fdr")
    table = session.fit.contrasts(**session.levels(), scale=session.pick(*scales), adjust=adjust)
    # A ratio's interval is formed on the log scale, where it may be too wide for a double to hold its exponential.
    return table.assign(upper=table.upper.mask((table.lower < 1e-200) & (table.upper == np.inf), 1e308))


def anova(session):
    return session.fit.anova(session.pick(2, 3))


def marginal_effects(session):
    return session.fit.marginal_effects(session.pick(None, "x1") if "firm" not in session.case.data else "x1")


def simulate(session):
    return session.fit.simulate(3, session.pick(None, session.new), seed=1)


def random_effects(session):
    return pd.concat(session.fit.random_effects.values()).rename(columns={"sd": "se"})


def smooths(session):
    return session.fit.smooths


def likelihood_criteria(session):
    return [session.fit.llf, session.fit.aic, session.fit.bic]


def wald_test(session):
    return pd.DataFrame({"pvalue": float(session.fit.wald_test("x1 = 0").pvalue)}, ["x1"])


def posterior_criteria(session):
    criterion = session.pick(session.fit.waic, session.fit.loo, session.fit.dic, session.fit.eaic)()
    return [criterion.value, criterion.se, criterion.p_eff]


def diagnostics(session):
    return session.fit.diagnostics().table[["r_hat", "ess_bulk", "ess_tail", "mcse"]]


def prior_predictive(session):
    return session.fit.prior_predictive(3, seed=1)


def kfold(session):
    return session.fit.kfold(k=3, seed=1).value


def sensitivity(session):
    fit = session.fit
    assert len(fit.sensitivity(fit.fittedvalues.index[:2], families=[fit.model.family.name]).table)


def plot(session):
    kinds = ["fit", "residuals", "qq", "intervals", "ppc", "centiles", "effects"]
    kinds += ["trace"] * session.fit.bayesian + ["smooth"] * 3 * bool(len(session.fit.smooths))
    kind = session.pick(*kinds)
    session.fit.plot(kind, ax=None if kind == "smooth" else Figure().subplots())


def _assert_same(session, again):
    assert str(again) == str(session.fit), "the summary has changed"
    before, after = (each.predict(session.new, interval="mean") for each in (session.fit, again))
    assert np.allclose(before, after, rtol=1e-9, atol=0, equal_nan=True), "the predictions have changed"


def save_and_load(session):
    with tempfile.TemporaryDirectory() as folder:
        session.fit.save(path := Path(folder) / "fit.propreg", data=session.pick(True, False))
        _assert_same(session, pr.load(path))


def pickling(session):
    _assert_same(session, pickle.loads(pickle.dumps(session.fit)))


def draw_uses(session):
    """A few of the uses that the manual offers for this fit."""
    fit, uses = session.fit, [summary_formats, conf_int, tidy, mean_intervals, parameters, r2, means, contrasts, anova]
    uses += [marginal_effects, plot, save_and_load, save_and_load, pickling]
    density, quick = fit.model.family.density, not fit.bayesian and fit.nobs <= MOST_ROWS_TO_REFIT
    likelihood = density and not fit.bayesian and fit.options.weight_type != "sampling"
    quick &= not fit.model.groupings or not fit.model.family.robust or session.rng.random() < 0.1
    uses += [prediction_intervals, quantiles, predictive, residuals, new_residuals, outliers, simulate] * density
    uses += [posterior_criteria, posterior_criteria, diagnostics, prior_predictive] if fit.bayesian else [wald_test]
    uses += [likelihood_criteria] * likelihood + [sensitivity] * (quick and density)
    uses += [kfold] * (quick and likelihood)
    uses += [profile] * (
        quick and likelihood and not fit.model.factor and not {"cov_type", "bias"} & set(session.case.options)
    )
    uses += [random_effects] * 2 * bool(fit.model.groupings) + [smooths] * 2 * bool(len(fit.smooths))
    return list(dict.fromkeys(uses[j] for j in session.rng.permutation(len(uses))))[:USES_EACH]
