"""Scores, leverages and the further residuals of betareg. Under "nuts" they are taken at the posterior means."""

import numpy as np

from propreg.assess import influence
from propreg.bridges.r.actions import action
from propreg.bridges.r.names import Names
from propreg.distributions import CountDistribution, Distribution
from propreg.errors import PropregError
from propreg.fit import Fit
from propreg.inference.estimated import Estimated
from propreg.inference.estimates import Maximum
from propreg.inference.ml.information import require_information, row_information
from propreg.inference.ml.leverage import enlargement
from propreg.predict.rows import Rows


def _at_point(fit: Fit) -> Estimated:
    """The fit itself, or a posterior as if its mean were a maximum and its covariance the inverse information."""
    if not fit.bayesian:
        return fit
    covariance = np.atleast_2d(np.cov(fit.theta.draws[:, fit.model.layout.fixed].T))
    regular = np.ones(len(fit.model.names), bool)
    return Estimated(fit.model, fit.options, Maximum(fit.theta.point, covariance, regular, np.nan, "nonrobust", (), ()))


def _estimated_names(names: Names, fit: Fit) -> list[str]:
    in_r = names.parameters(fit.model)
    return [in_r[name].name for name in fit.model.names]


@action
def _scores(names: Names, fit: Fit) -> dict[str, object]:
    return {"names": _estimated_names(names, fit), "values": influence.scores(_at_point(fit))}


@action
def _inverse_information(names: Names, fit: Fit) -> dict[str, object]:
    return {"names": _estimated_names(names, fit), "values": influence.bread(_at_point(fit))}


@action
def _hat_values(_: Names, fit: Fit) -> np.ndarray:
    return influence.hat_values(_at_point(fit))


@action
def _cooks_distances(names: Names, fit: Fit) -> np.ndarray:
    """h r^2 / (k (1 - h)^2) for k coefficients, leverage h and Pearson residual r, as in betareg and glm().

    That takes a row's pull to grow with its residual. For the other families a Newton step measures it.
    """
    if fit.model.family.information is None:
        return influence.cooks_distances(_at_point(fit))
    hat = _hat_values(names, fit)
    return hat * (_weighted_residuals(names, fit, "pearson") * enlargement(hat)) ** 2 / fit.model.predictors[0].width


@action
def _weighted_residuals(names: Names, fit: Fit, kind: str, weights: np.ndarray | None = None) -> np.ndarray:
    """The kinds that R multiplies by the root of a row's weight. Given `weights` are on the user's own scale."""
    model, theta = fit.model, fit.theta.point
    if kind == "pearson":
        values = fit.residuals("pearson").to_numpy()
    elif kind == "deviance":
        values = _deviance_residuals(fit)
    else:
        # Espinheira, Ferrari and Cribari-Neto (2008): the mean's score over its standard deviation.
        require_information(model, f"type={kind!r}")
        values = model.likelihood.each_row(theta, "score")[0] / np.sqrt(row_information(model, theta)[0, 0])
        if kind == "sweighted2":
            values = values * np.sqrt(enlargement(_hat_values(names, fit)))
        elif kind == "weighted":
            values = values / np.sqrt(fit.predict(type="phi").to_numpy())
    return values * np.sqrt(model.row_weights if weights is None else weights)


def _deviance_residuals(fit: Fit) -> np.ndarray:
    """The signed root of twice what a row's log-density changes by when mu is set to the response."""
    model, family, every = fit.model, fit.model.family, slice(0, fit.nobs)
    if family.masses or not family.density or model.frame.has_intervals:
        raise PropregError("Deviance residuals need a density without masses or intervals. Use type='quantile'.")
    rows, y, trials = Rows.of(model), model.response.y, model.response.trials
    values = rows.values(rows.etas(fit.theta.point[None], every), every)
    fitted = {name: values[name][0] for name in family.names} | ({} if trials is None else {"trials": trials})
    saturated = fitted | {"mu": y if trials is None else y / trials}
    law = Distribution if trials is None else CountDistribution
    gain = law(family.name, saturated).logpdf(y) - law(family.name, fitted).logpdf(y)
    return np.sign(saturated["mu"] - fitted["mu"]) * np.sqrt(2 * np.abs(gain))
