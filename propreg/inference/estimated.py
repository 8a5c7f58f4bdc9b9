"""A model with its estimates: the parameters and their uncertainty, alike under both methods."""

import numbers

import numpy as np
import pandas as pd

from propreg.checks import choice
from propreg.errors import PropregError
from propreg.importing import first_use
from propreg.inference.estimates import Maximum, Samples
from propreg.inference.fitted_model import as_fitted
from propreg.inference.mixed import MixedEstimate
from propreg.inference.options import MODEL_BASED, Options
from propreg.inference.theta import NotForMethod, PosteriorEstimate, ThetaEstimate
from propreg.inference.wald import WaldEstimate
from propreg.model.aliased import all_names
from propreg.model.model import Model
from propreg.numerics.frozen import frozen


class Estimated:
    """The part of a `Fit` from which the rest is computed.

    Attributes
    ----------
    estimate
        The engine's record, which is what a saved fit stores.
    theta
        That record as a point, draws and intervals. Results ask this, and so need not know the method.
    """

    def __init__(self, model: Model, options: Options, estimate: Samples | Maximum) -> None:
        _freeze(model, estimate)
        self.model, self.options, self.estimate = as_fitted(model), options, estimate
        self.theta = _theta_estimate(self.model, estimate)

    def __reduce__(self) -> tuple:
        return type(self), (self.model, self.options, self.estimate)

    def __dir__(self) -> list[str]:
        """Without the members that only the package's own modules use."""
        return [name for name in super().__dir__() if name not in ("estimate", "theta", "bayesian")]

    @property
    def bayesian(self) -> bool:
        return isinstance(self.estimate, Samples)

    @property
    def method(self) -> str:
        return self.options.method

    @property
    def converged(self) -> bool:
        """Under "nuts": R-hat under 1.01, a bulk ESS of 100 a chain and no divergences. Under "ml": a true maximum."""
        return not self.estimate.problems

    @property
    def convergence_message(self) -> str:
        """Why the fit has not converged and what to try; empty if it has."""
        if self.converged:
            return ""
        return f"The fit has not converged: {'; '.join(self.estimate.problems)}. {self.theta.advice}"

    @property
    def nobs(self) -> int:
        """The number of rows used, whatever their weights."""
        return self.model.nobs

    def _by_name(self, values: np.ndarray) -> pd.Series:
        """Values for the model's names, with NaN for the aliased coefficients between them."""
        series, names = pd.Series(values, list(self.model.names), copy=True), all_names(self.model)
        return series if len(names) == len(series) else series.reindex(names)

    @property
    def params(self) -> pd.Series:
        """The posterior means, or the estimates."""
        return self._by_name(self.theta.reported.mean(axis=0))

    @property
    def draws(self) -> pd.DataFrame:
        """The posterior draws of `params`, indexed by chain and draw."""
        shape = self.theta.samples("`draws`").thetas.shape[:2]
        index = pd.MultiIndex.from_product([range(length) for length in shape], names=["chain", "draw"])
        return pd.DataFrame(self.theta.reported.copy(), index, list(self.model.names)).reindex(
            columns=all_names(self.model)
        )

    def cov_params(self) -> pd.DataFrame:
        """The covariance of `params`: the posterior's, or by the `cov_type` of the fit. NaN on a boundary."""
        estimated, names = list(self.model.names), all_names(self.model)
        return pd.DataFrame(self.theta.reported_covariance(), estimated, estimated).reindex(index=names, columns=names)

    @property
    def bse(self) -> pd.Series:
        """The posterior sds, or the standard errors."""
        return self._by_name(self.theta.reported_se())

    def conf_int(self, alpha: float = 0.05, method: str = "wald") -> pd.DataFrame:
        """Equal-tailed posterior intervals, or Wald intervals formed on each link's scale; columns 0 and 1.

        Under "ml", method="profile" gives the values that a likelihood-ratio test does not reject.
        """
        if not isinstance(alpha, numbers.Real) or not 0 < alpha < 1:
            raise PropregError(f"`alpha` must lie between 0 and 1, such as 0.05 for a 95% interval, not {alpha!r}.")
        tail, profiled = float(alpha) / 2, choice("method of `conf_int`", method, ("wald", "profile")) == "profile"
        ends = _profile_intervals(self, tail) if profiled else self.theta.reported_interval(tail)
        table, names = pd.DataFrame(ends, list(self.model.names), copy=True), all_names(self.model)
        return table if len(names) == len(table) else table.reindex(names)

    @property
    def tvalues(self) -> pd.Series:
        """`params / bse`; NaN for a parameter on its natural scale, whose 0 is no hypothesis to test."""
        return self._by_name(self._statistics())

    def _statistics(self) -> np.ndarray:
        untested = {each.name for each in self.model.predictors if not each.tested}
        untested |= {name for grouping in self.model.groupings for name in grouping.names}
        with np.errstate(all="ignore"):
            ratios = self.theta.reported.mean(axis=0) / self.theta.reported_se()
        return np.where([name in untested for name in self.model.names], np.nan, ratios)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided Wald tests. A Bayesian fit has none: NaN lets `summary_col` tabulate it."""
        return self._by_name(self.theta.pvalues(self._statistics()))

    @property
    def llf(self) -> float:
        """The maximised log-likelihood, on the scale of the response as given."""
        return log_likelihood(self, "`llf`")

    @property
    def aic(self) -> float:
        return -2 * log_likelihood(self, "`aic`") + 2 * parameter_count(self)

    @property
    def bic(self) -> float:
        return -2 * log_likelihood(self, "`bic`") + float(np.log(self.model.total_weight)) * parameter_count(self)

    @property
    def df_model(self) -> float:
        """As in statsmodels' BetaModel: all parameters but the mean's intercept and one for the dispersion."""
        return parameter_count(self) - min(2, len(self.model.predictors))

    @property
    def df_resid(self) -> float:
        """The rows, counting weights, less all parameters."""
        return self.model.total_weight - parameter_count(self)

    @property
    def smooths(self) -> pd.DataFrame:
        """For each smooth: its `edf`, the `max_edf` that k allows, and a test: `statistic`, `df` and `pvalue`."""
        summaries, columns = self.estimate.smooths, ("edf", "max_edf", "statistic", "df", "pvalue")
        table = {column: np.array([getattr(each, column) for each in summaries]) for column in columns}
        return pd.DataFrame(table, [each.name for each in summaries])


def _freeze(model: Model, estimate: Samples | Maximum) -> None:
    """Make the rows, the bases and the estimate read-only. A search through all the model would slow a small fit."""
    designs = model.frame.designs.values()
    records = (model, model.frame, model.response, *designs, *(each.basis for each in model.predictors))
    arrays = [part for each in records for part in vars(each).values() if isinstance(part, np.ndarray)]
    frozen([*arrays, *(term for each in designs for term in (*each.groups, *each.smooths)), estimate])


def _theta_estimate(model: Model, estimate: Samples | Maximum) -> ThetaEstimate:
    if isinstance(estimate, Samples):
        return PosteriorEstimate(model, estimate)
    # Without their conditional law, any group effects are held at their values.
    if estimate.conditional is not None:
        return MixedEstimate(model, estimate)
    if not model.factor:
        return WaldEstimate(model, estimate)
    with first_use:
        from propreg.inference.absorbed import AbsorbedEstimate

    return AbsorbedEstimate(model, estimate)


def parameter_count(fit: Estimated) -> float:
    """The number of parameters, in which a smooth counts for its effective degrees of freedom."""
    return fit.model.layout.n_estimated - sum(each.max_edf - each.edf for each in fit.estimate.smooths)


def log_likelihood(fit: Estimated, what: str) -> float:
    """The maximised log-likelihood; or, if the fit has none, an error that says that `what` needs it."""
    maximum = fit.theta.maximum(what)
    if not fit.model.family.density:
        raise NotForMethod(str(fit.model.family.lacks_density(what)))
    if fit.options.weight_type == "sampling":
        raise NotForMethod(
            f"{what} needs a likelihood, and a fit with sampling weights has none: the ratios and criteria of its "
            "weighted sum would be wrong. Use `wald_test` or `anova`, or weight_type='frequency' if the weights count "
            "rows."
        )
    return maximum.llf


def highest_likelihood(fit: Estimated, what: str) -> float:
    """`log_likelihood` for a likelihood ratio, which needs the estimate to be at the maximum."""
    value = log_likelihood(fit, what)
    if fit.options.bias is not None:
        raise PropregError(f"{what} needs the likelihood's maximum, and `bias` moves off it. Refit without `bias`.")
    return value


def _profile_intervals(fit: Estimated, tail: float) -> np.ndarray:
    highest_likelihood(fit, "A profile interval")
    maximum = fit.theta.maximum()
    if not fit.converged and not maximum.regular.any():
        raise PropregError(f"A profile interval needs the likelihood's maximum. {fit.convergence_message}")
    if maximum.cov_type not in MODEL_BASED:
        raise PropregError(
            f"A profile interval trusts the likelihood, and would ignore cov_type={maximum.cov_type!r}. Use "
            "method='wald', or refit without `cov_type`."
        )
    with first_use:
        from propreg.inference.ml.profile import profile_intervals

    return profile_intervals(fit.model, maximum, tail, fit.options.threads)
