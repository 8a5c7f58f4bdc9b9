"""A model with its estimates: the parameters and their uncertainty, alike under both methods."""

import numbers
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, special

from propreg.errors import PropregError
from propreg.inference.estimates import Maximum, Samples
from propreg.inference.options import Options
from propreg.model.model import Model

_NORMAL_DRAWS = 4000


class Estimated:
    """The part of a `Fit` from which the rest is computed."""

    def __init__(self, model: Model, options: Options, estimate: Samples | Maximum) -> None:
        self.model, self.options, self.estimate = model, options, estimate

    def __reduce__(self) -> tuple:
        return type(self), (self.model, self.options, self.estimate)

    @property
    def bayesian(self) -> bool:
        return isinstance(self.estimate, Samples)

    @property
    def method(self) -> str:
        return self.options.method

    @property
    def converged(self) -> bool:
        """Under "nuts": R-hat under 1.01, a bulk ESS of 100 a chain and no divergences. Under "ml": a true peak."""
        return not self.estimate.problems

    @property
    def convergence_message(self) -> str:
        """Why the fit has not converged and what to try; empty if it has."""
        if self.converged:
            return ""
        if not isinstance(self.estimate, Samples):
            advice = "Try fewer terms for the parameters other than the mean, a simpler family, or method='nuts'."
        elif self.estimate.rhat.max() > 1.1:
            advice = (
                "The chains disagree, so the posterior may have several modes: see plot('trace'). Try a simpler "
                "family, or priors that rule out the modes that make no sense."
            )
        else:
            advice = "Try target_accept=0.99 with tune=1000, more draws, firmer priors, or a simpler family."
        return f"The fit has not converged: {'; '.join(self.estimate.problems)}. {advice}"

    @property
    def nobs(self) -> int:
        """The number of rows used, whatever their weights."""
        return self.model.nobs

    def samples_for(self, what: str) -> Samples:
        """The draws, or an error that says that `what` needs them."""
        if not isinstance(self.estimate, Samples):
            raise NotForMethod(
                f"{what} needs posterior draws, and this fit is by maximum likelihood. Refit with method='nuts', or "
                "use `aic`, `bic`, `bse` and `conf_int()`."
            )
        return self.estimate

    def maximum_for(self, what: str) -> Maximum:
        """The maximum of the likelihood, or an error that says that `what` needs it."""
        if not isinstance(self.estimate, Maximum):
            raise NotForMethod(
                f"{what} belongs to maximum likelihood, and this fit is Bayesian. Refit with method='ml', or use "
                "`waic()`, `loo()`, `conf_int()` and `draws`."
            )
        return self.estimate

    @property
    def maximum(self) -> Maximum:
        return self.maximum_for("This")

    @cached_property
    def thetas(self) -> np.ndarray:
        """Draws of theta, shaped (draw, size): the posterior's, or fixed ones from the normal approximation."""
        if isinstance(self.estimate, Samples):
            return self.estimate.thetas.reshape(-1, self.model.size)
        covariance = self.estimate.covariance
        sds = np.sqrt(np.diag(covariance))
        values, vectors = np.linalg.eigh(covariance / np.outer(*[np.where(sds > 0, sds, 1)] * 2))
        # The symmetric root does not depend on the signs that the library gives the eigenvectors.
        root = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T * sds
        half = np.random.default_rng(0).standard_normal((_NORMAL_DRAWS // 2, self.model.size)) @ root
        return self.estimate.theta + np.vstack([half, -half])

    @property
    def fitted_thetas(self) -> np.ndarray:
        """What a point estimate averages over: the posterior draws, or the maximum alone."""
        return self.thetas if self.bayesian else self.centre[None]

    @cached_property
    def centre(self) -> np.ndarray:
        """The theta at which the parameters have the values in `params`."""
        if isinstance(self.estimate, Maximum):
            return self.estimate.theta
        theta = self.thetas.mean(axis=0)
        for predictor in self.model.predictors:
            if predictor.design is None:
                theta[predictor.span] = predictor.link(predictor.reported(self.thetas).mean())
        return theta

    @cached_property
    def _reported(self) -> np.ndarray:
        return self.model.report(self.fitted_thetas)

    def _by_name(self, values: Any) -> pd.Series:
        return pd.Series(values, list(self.model.names))

    @property
    def params(self) -> pd.Series:
        """The posterior means, or the estimates."""
        return self._by_name(self._reported.mean(axis=0))

    @property
    def draws(self) -> pd.DataFrame:
        """The posterior draws of `params`, indexed by chain and draw."""
        shape = self.samples_for("`draws`").thetas.shape[:2]
        index = pd.MultiIndex.from_product([range(length) for length in shape], names=["chain", "draw"])
        return pd.DataFrame(self._reported.copy(), index, list(self.model.names))

    @cached_property
    def _on_link_scale(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Under "ml": the coefficients, their covariance, and the derivative of `params` in each."""
        maximum, predictors = self.maximum, self.model.predictors
        inverse = linalg.block_diag(*(each.basis.inverse for each in predictors))
        covariance = np.where(
            np.outer(maximum.regular, maximum.regular), inverse @ maximum.covariance @ inverse.T, np.nan
        )
        coefficients, rates = inverse @ maximum.theta, np.ones(self.model.size)
        for predictor in predictors:
            if predictor.design is None:
                rates[predictor.span] = predictor.link.rate(coefficients[predictor.span])
        return coefficients, covariance, rates

    def cov_params(self) -> pd.DataFrame:
        """The covariance of `params`: the posterior's, or by the `cov_type` of the fit. NaN on a boundary."""
        if self.bayesian:
            matrix = np.atleast_2d(np.cov(self._reported.T))
        else:
            _, covariance, rates = self._on_link_scale
            matrix = covariance * np.outer(rates, rates)
        return pd.DataFrame(matrix, list(self.model.names), list(self.model.names))

    @property
    def bse(self) -> pd.Series:
        """The posterior sds, or the standard errors."""
        if self.bayesian:
            return self._by_name(self._reported.std(axis=0, ddof=1))
        _, covariance, rates = self._on_link_scale
        return self._by_name(np.sqrt(np.diag(covariance)) * rates)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Equal-tailed posterior intervals, or Wald intervals formed on each link's scale; columns 0 and 1."""
        if not isinstance(alpha, numbers.Real) or not 0 < alpha < 1:
            raise PropregError(f"`alpha` must lie between 0 and 1, such as 0.05 for a 95% interval, not {alpha!r}.")
        tail = float(alpha) / 2
        if self.bayesian:
            return pd.DataFrame(np.quantile(self._reported, [tail, 1 - tail], axis=0).T, list(self.model.names))
        coefficients, covariance, _ = self._on_link_scale
        ends = coefficients[:, None] + np.sqrt(np.diag(covariance))[:, None] * special.ndtri(tail) * [1, -1]
        for predictor in self.model.predictors:
            if predictor.design is None:
                ends[predictor.span] = predictor.link.inverse(ends[predictor.span])
        return pd.DataFrame(ends, list(self.model.names))

    @property
    def tvalues(self) -> pd.Series:
        """`params / bse`; NaN for a parameter on its natural scale, whose 0 is no hypothesis to test."""
        constants = [
            each.name for each in self.model.predictors if each.design is None and each.link.name != "identity"
        ]
        return (self.params / self.bse).mask(self.params.index.isin(constants))

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided, from the normal distribution. A Bayesian fit has none: NaN lets `summary_col` tabulate it."""
        if self.bayesian:
            return self._by_name(np.nan)
        return self._by_name(2 * special.ndtr(-np.abs(self.tvalues.to_numpy())))

    @property
    def llf(self) -> float:
        """The maximised log-likelihood, on the scale of the response as given."""
        return self.maximum_for("`llf`").llf

    @property
    def aic(self) -> float:
        return -2 * self.maximum_for("`aic`").llf + 2 * self.model.size

    @property
    def bic(self) -> float:
        return -2 * self.maximum_for("`bic`").llf + float(np.log(self.model.total_weight)) * self.model.size

    @property
    def df_model(self) -> int:
        """As in statsmodels' BetaModel: all parameters but the mean's intercept and one for the dispersion."""
        return len(self.model.names) - min(2, len(self.model.predictors))

    @property
    def df_resid(self) -> float:
        """The rows, counting weights, less all parameters."""
        return self.model.total_weight - len(self.model.names)


class NotForMethod(PropregError, AttributeError):
    """A member that the fit's method lacks. As an AttributeError it lets `hasattr` and `summary_col` pass it by."""
