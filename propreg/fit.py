"""The fit that users hold. Each method's work is done in a module of its own, loaded when first needed."""

from __future__ import annotations

import math
import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import pandas as pd

from propreg.assess import criteria, residuals
from propreg.assess.criteria import Criterion
from propreg.errors import ConvergenceWarning, DataWarning, all_within_memory, warn
from propreg.importing import first_use
from propreg.inference.estimated import Estimated
from propreg.inference.options import Options
from propreg.inference.run import protected_estimate
from propreg.inference.smooths import small_basis_warnings
from propreg.model.model import Model
from propreg.predict import prediction, simulation
from propreg.predict.distribution import PredictiveDistribution, predictive
from propreg.predict.random_effects import random_effects

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike
    from statsmodels.stats.contrast import ContrastResults, WaldTestResults
    from xarray import DataTree

    from propreg.arguments import At, Data, Hypotheses, Names
    from propreg.assess.diagnostics import Diagnostics
    from propreg.assess.hypotheses import LikelihoodRatio
    from propreg.report.tables import Report
    from propreg.sensitivity.refits import Sensitivity


@all_within_memory
class Fit(Estimated):
    """A fitted regression, with one interface for both methods. `print(fit)` shows its summary."""

    def summary(self, alpha: float = 0.05) -> Report:
        """A statsmodels `Summary`, with a block for each submodel and intervals of level 1 - alpha."""
        with first_use:
            from propreg.report.summary import summary

        return summary(self, alpha)

    def __str__(self) -> str:
        return self.summary().as_text()

    def __repr__(self) -> str:
        return (
            f"<propreg fit: {self.model.formulas['mu']}, {self.model.family.name} by {self.method}, {self.nobs:,} rows>"
        )

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    def predict(
        self,
        newdata: Data | None = None,
        type: str | None = None,
        interval: str | None = None,
        level: float = 0.95,
        population: bool | str = False,
        q: float | Sequence[float] | None = None,
        unseen: str = "error",
        draws: bool = False,
    ) -> pd.Series | pd.DataFrame:
        """Predictions on the response's scale, where counts are proportions.

        Parameters
        ----------
        newdata
            A frame with the covariates; by default the fitted rows. A row with a missing one gives NaN.
        type
            "mean" (masses included), "link", "variance", "quantile" (with `q`), or a parameter's name: "mu" is the
            interior mean, and "zero" and "one" are the masses' probabilities. The default is the mean, but for
            the stable family the location "mu".
        interval, level
            "mean" for the uncertainty of the prediction itself, or "prediction" for a new response.
        population
            False uses the group effects of each row's level, True averages over all effects, and "typical" sets
            them to 0.
        q
            The probability of a quantile, or a list of them.
        unseen
            "nan" gives NaN in a row with a level of a factor that the fit has not seen, instead of an error.
        draws
            Give a column for each posterior draw, or under "ml" for each draw of the normal approximation.

        Returns
        -------
        A Series on the rows' index; with `interval`, a DataFrame of `estimate`, `lower` and `upper`. A list
        of `q` gives a DataFrame with a column for each, or with those three under each.
        """
        return prediction.predict(self, newdata, type, interval, level, population, q, unseen, draws)

    def predictive(
        self, newdata: Data | None = None, population: bool | str = False, unseen: str = "error"
    ) -> PredictiveDistribution:
        """Each row's distribution for a new response, with `logpdf`, `pdf`, `cdf`, `sf`, `ppf` and `rvs`.

        It is averaged over the posterior, or under "ml" taken at the estimates. The arguments are those of `predict`.
        For counts the response is a proportion, and `newdata` must hold counts that add up to its trials.
        """
        return predictive(self, newdata, population, unseen)

    @property
    def fittedvalues(self) -> pd.Series:
        """`predict()` on the fitted rows."""
        return self.predict()

    def residuals(self, type: str = "quantile", seed: int | None = 0, newdata: Data | None = None) -> pd.Series:
        """Residuals of the rows used, or of `newdata`, which must then hold the response too.

        "quantile" ones are standard normal under a true model, and are randomised by `seed` at a mass or a count.
        "pearson" ones are at the posterior means or the estimates. "raw" ones are the response less `fittedvalues`.
        """
        return residuals.residuals(self, type, seed, newdata)

    def sav(self, y: ArrayLike | None = None) -> float:
        """The sum of absolute errors of `fittedvalues`, against the fitted response or a given clean one."""
        return residuals.sum_of_absolute_errors(self, y)

    def simulate(self, n: int = 1, newdata: Data | None = None, seed: int | None = None) -> pd.DataFrame:
        """Replicated responses, a column for each: each from a posterior draw, or from the estimates.

        For counts they are numbers of successes, and `newdata` must hold counts that add up to its trials.
        """
        return simulation.simulate(self, n, newdata, seed)

    def prior_predictive(self, n: int = 1, seed: int | None = None) -> pd.DataFrame:
        """Responses for the fitted rows from the priors alone, a column for each draw, in the form of `simulate`."""
        with first_use:
            from propreg.predict.prior_predictive import prior_predictive

        return prior_predictive(self, n, seed)

    @property
    def random_effects(self) -> dict[str, pd.DataFrame]:
        """For each grouping, a table by level of `term`, `estimate`, `sd`, and the 95% `lower` and `upper`."""
        return random_effects(self)

    def waic(self, penalty: int = 2) -> Criterion:
        """WAIC. Penalty 2 is the variance of each row's log-density; 1 is the paper's equation 4.3."""
        return criteria.waic(self, penalty)

    def loo(self) -> Criterion:
        """Leave-one-out cross-validation by Pareto-smoothed importance sampling."""
        with first_use:
            from propreg.assess.loo import loo

        return loo(self)

    def kfold(
        self, k: int = 10, groups: str | ArrayLike | None = None, seed: int | None = None, n_jobs: int | None = None
    ) -> Criterion:
        """Cross-validation by refitting: each of `k` folds is scored by a fit to the others. It is on LOO's scale.

        Parameters
        ----------
        groups
            A column of the model, or a label for each row. Whole groups are then held out together.
        seed
            The same seed gives the same folds, for any model of the same rows.
        n_jobs
            How many folds are fitted at once; by default as many as the fit's `cores`.
        """
        with first_use:
            from propreg.assess.kfold import kfold

        return kfold(self, k, groups, seed, n_jobs)

    def dic(self) -> Criterion:
        """The deviance information criterion, at the posterior means."""
        return criteria.dic(self)

    def eaic(self) -> Criterion:
        """The posterior mean deviance, plus 2 for each parameter."""
        return criteria.expected(self, "EAIC", 2)

    def ebic(self) -> Criterion:
        """The posterior mean deviance, plus the log of the number of rows for each parameter."""
        return criteria.expected(self, "EBIC", math.log(self.model.total_weight))

    def t_test(self, hypotheses: Hypotheses) -> ContrastResults:
        """Test linear hypotheses one by one, given as in statsmodels: "x = 0, x - z = 1", a matrix, or (R, q)."""
        with first_use:
            from propreg.assess.hypotheses import t_test

        return t_test(self, hypotheses)

    def wald_test(self, hypotheses: Hypotheses, use_f: bool | None = None, scalar: bool = True) -> ContrastResults:
        """Test linear hypotheses jointly, by chi-square or F. One that the others imply adds no degree of freedom.

        By default the test is F if the fit's intervals are from a t distribution, as with clusters.
        """
        with first_use:
            from propreg.assess.hypotheses import wald_test

        return wald_test(self, hypotheses, use_f, scalar)

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Iterable[tuple[str, Hypotheses]] | None = None,
        combine_terms: Sequence[str] | None = None,
        scalar: bool = True,
    ) -> WaldTestResults:
        """A Wald test for each term of each formula, with statsmodels' arguments. A term on a boundary gets NaN."""
        with first_use:
            from propreg.assess.hypotheses import wald_test_terms

        return wald_test_terms(self, skip_single, extra_constraints, combine_terms, scalar)

    def lr_test(self, smaller: Fit) -> LikelihoodRatio:
        """The likelihood-ratio test against a nested fit of the same family and rows: (statistic, pvalue, df)."""
        with first_use:
            from propreg.assess.hypotheses import lr_test

        return lr_test(self, smaller)

    def outliers(self) -> pd.DataFrame:
        """For each row used: how unusual and how influential it is.

        Returns
        -------
        A DataFrame on the rows' index, with NaN in a column that the family has no use for.

        - `probability`: that the row is a stray, or belongs to a mixture's outlier component.
        - `tail_probability`: two-sided, under the fit without the row.
        - `core_tail`: two-sided, under a robust family's estimates with its allowance for outliers taken away.
        - `residual`: the quantile residual.
        - `pareto_k`, or `cooks_distance` under "ml": the row's influence.
        - `flag`: `tail_probability` is under 0.001, or a robust fit has set the row aside.
        """
        with first_use:
            from propreg.assess.outliers import outliers

        return outliers(self)

    def tidy(self, exponentiate: bool = False, level: float = 0.95) -> pd.DataFrame:
        """`params` as a table of `estimate`, `se`, `lower`, `upper`, and `pvalue` or the `probability` of the sign.

        `exponentiate` turns the formulas' coefficients into odds ratios, or ratios under a log link. A parameter that
        is on its natural scale stays as it is.
        """
        with first_use:
            from propreg.predict.tidy import tidy

        return tidy(self, exponentiate, level)

    def means(
        self,
        variables: Names,
        by: Names | pd.Series | None = None,
        at: At | None = None,
        type: str | None = None,
        average: str = "grid",
        *,
        level: float = 0.95,
        population: bool | str | None = None,
        q: float | None = None,
    ) -> pd.DataFrame:
        """Adjusted means: a row for each level of `variables`, within each level of `by`.

        Parameters
        ----------
        variables, by
            Columns of the model, as a name or a list.
        at
            A dict from variables to the values that they take, in place of a factor's levels or a number's mean.
        type, q
            As in `predict`. The average is taken on that scale, so that emmeans' default is "link".
        average
            "grid" is emmeans' reference grid: the other factors' levels count equally, and numbers stay at their
            mean. "rows" sets each fitted row to each level in turn, and `by` then splits the rows.
        population
            As in `predict`. By default "typical" on the grid, and False for the rows.

        Returns
        -------
        A table like that of `tidy`, indexed by `variables` and then `by`. A mean that the design cannot estimate is
        NaN, and a `DataWarning` says why.
        """
        with first_use:
            from propreg.predict.means import Request, means

        return means(self, Request(variables, by, at, type, average, level, population, q))

    def contrasts(
        self,
        variables: Names,
        by: Names | pd.Series | None = None,
        compare: str | Mapping[str, ArrayLike | Mapping[Hashable, float]] = "pairwise",
        scale: str = "difference",
        adjust: str | None = None,
        *,
        at: At | None = None,
        type: str | None = None,
        average: str = "grid",
        level: float = 0.95,
        population: bool | str | None = None,
        q: float | None = None,
    ) -> pd.DataFrame:
        """Contrasts of the adjusted `means`, within each level of `by`: a later level against an earlier, as "b - a".

        Parameters
        ----------
        compare
            "pairwise"; "reference", against the first level; "sequential", against the level before; "interaction",
            the contrasts of contrasts; or a dict from names to weights, each a list or a dict by level.
        scale
            "difference"; "ratio"; or "odds_ratio", from means that are taken on the logit scale.
        adjust
            "tukey", "holm" or "fdr", within each level of `by`. The intervals become simultaneous, by Tukey's rule or
            else by Bonferroni's. P-values are adjusted, and posterior probabilities are not.
        variables, by, at, type, average, level, population, q
            As in `means`.

        Returns
        -------
        A table like that of `tidy`, indexed by contrast and then `by`. A ratio is tested against 1.
        """
        with first_use:
            from propreg.predict.means import Request, contrasts

        request = Request(variables, by, at, type, average, level, population, q)
        return contrasts(self, request, compare, scale, adjust)

    def anova(self, type: int | str = 2) -> pd.DataFrame:
        """A Wald test for each term of each formula: a DataFrame of the chi-square `statistic`, `df` and `pvalue`.

        Type 2 tests a term given those that do not contain it. Type 3 tests it given all others, averaged over the
        levels of the factors that it interacts with, and where numbers are 0. Neither depends on a factor's coding.
        Under "nuts" the tests use the posterior's mean and covariance.
        """
        with first_use:
            from propreg.assess.anova import anova

        return anova(self, type)

    def marginal_effects(
        self,
        variables: Names | Mapping[str, str | ArrayLike | None] | None = None,
        by: Names | pd.Series | None = None,
        at: At | None = None,
        level: float = 0.95,
        population: bool | str = False,
        type: str | None = None,
        weights: str | ArrayLike | None = None,
        q: float | None = None,
    ) -> pd.DataFrame:
        """Average slopes and contrasts of `predict()`, for each variable of the data.

        Parameters
        ----------
        variables
            A name or a list; by default all but offsets and groupings. A number gets its slope, a factor the
            contrast of each level with the first, as `sex[T.male]`, and a column of 0s and 1s the change from 0 to 1.
            A dict gives each variable its change: values to compare, as {"x": [2, 8]}; a step, as {"x": 10}; or for a
            factor "pairwise", "reference" or "sequential".
        by
            Average within each group of rows: columns of the model, or a Series on the data's index.
        at
            A dict from variables to a value or a list. Every row is set to each combination in turn.
        level, population, type, q
            As in `predict`.
        weights
            What each row counts in the average, in place of the fit's weights: a column of the model, a value for
            each row, or for counts "trials".

        Returns
        -------
        A table like that of `tidy`, indexed by effect, and then by `at` and `by`.
        """
        with first_use:
            from propreg.predict.effects import marginal_effects

        return marginal_effects(self, variables, by, at, level, population, type, weights, q)

    def r2(self) -> float:
        """Bayesian R squared, or betareg's pseudo R squared under "ml"."""
        with first_use:
            from propreg.assess.r2 import r2

        return r2(self)

    def diagnostics(self) -> Diagnostics:
        """Modern and classical checks of the chains: a record of `table`, `chains`, `divergences` and `verdict`."""
        with first_use:
            from propreg.assess.diagnostics import diagnostics

        return diagnostics(self)

    def plot(self, kind: str = "fit", ax: Axes | None = None, **options: object) -> Axes:
        """Draw one picture on `ax`, or on a new figure, and return the matplotlib Axes.

        Parameters
        ----------
        kind, **options
            - "fit" (`x`, `by`, `level`): the curve and its bands over the data, with the outliers marked.
            - "residuals" (`type`, `x`): residuals against the fitted values or a variable.
            - "qq" (`level`, `seed`): quantile residuals against the normal's, with a simulated envelope.
            - "intervals" (`level`): each row's predictive interval and response.
            - "ppc" (`n`, `seed`): the response's distribution beside that of `n` replicates.
            - "prior" (`n`, `seed`): the same, beside `n` draws from the priors alone.
            - "means" (the arguments of `means`, and `data`): an interaction plot, with the first variable on the axis.
            - "contrasts" (the arguments of `contrasts`): each contrast with its interval.
            - "centiles" (`x`, `by`, `q`, `at`, `data`): a reference chart of the predictive distribution.
            - "effects" (the arguments of `marginal_effects`): each effect with its interval.
            - "smooth" (`smooths`, `level`): a panel for each smooth, with its band and partial residuals.
            - "trace" (`parameters`): the chains.

        See Also
        --------
        propreg.plot_curves : several fits' curves in one picture.
        """
        with first_use:
            from propreg.report.plots import plot

        return plot(self, kind, ax, **options)

    def sensitivity(
        self,
        rows: ArrayLike,
        delta: ArrayLike | None = None,
        *,
        values: ArrayLike | None = None,
        families: Names | None = None,
        variable: str | None = None,
    ) -> Sensitivity:
        """Drop or contaminate these rows, refit under several families, and report how far the fit moves.

        Parameters
        ----------
        rows
            Labels of the data's index, or a True or False for each row. Without `delta` or `values` they are dropped.
        delta
            One or several factors by which to move their responses: see `robustness.perturb`.
        values
            Responses to put in their place: one for all, or one for each.
        families
            By default all that take this kind of response.
        variable
            The covariate for the curve distance; by default the mean's numeric one, if there is only one.

        Returns
        -------
        A record with a `table` by family and change, the shifts of the `coefficients`, and the `fits`.
        """
        with first_use:
            from propreg.sensitivity.refits import sensitivity

        return sensitivity(self, rows, delta, values, families, variable)

    def to_arviz(self, log_likelihood: bool = True) -> DataTree:
        """The draws, the sampler's statistics, the response and the pointwise log-likelihood, for ArviZ.

        The result is an `xarray.DataTree`, or an `InferenceData` if the installed ArviZ is older than 1.0. In it a row
        of whole weight w is w rows, and the effects of (1 | g) are `Intercept|g`. xarray forbids a slash in a name, so
        U+2215 stands in. A log-likelihood over 2 GB is refused.
        """
        with first_use:
            from propreg.io.arviz import to_arviz

        return to_arviz(self, log_likelihood)

    def save(self, path: str | os.PathLike[str], data: bool = True) -> None:
        """Write the fit to one file, for `propreg.load`.

        With data=False the file holds none of the fitted rows. It gives the summary and predicts for new rows.
        """
        with first_use:
            from propreg.io.storage import save

        save(self, path, data)


def fitted(model: Model, options: Options) -> Fit:
    """Fit a model, and warn if that has not converged or if the basis of a smooth is too small."""
    model, estimate = protected_estimate(model, options)
    fit = Fit(model, options, estimate)
    if not fit.converged:
        warn(fit.convergence_message, ConvergenceWarning)
    for message in small_basis_warnings(model, estimate.smooths):
        warn(message, DataWarning)
    return fit
