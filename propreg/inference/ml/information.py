"""The expected information of a model."""

import numpy as np

from propreg.errors import PropregError
from propreg.families.information import Information
from propreg.model.model import Model


def has_information(model: Model) -> bool:
    """Whether the family gives its information. That is of an exact response, and an interval tells less."""
    return model.family.information is not None and model.response.intervals is None


def require_information(model: Model, what: str) -> None:
    """Refuse `what` unless the model `has_information`."""
    if model.response.intervals is not None:
        raise PropregError(
            f"{what} needs the expected information, which depends on the intervals that each response could have "
            "fallen in. The data do not hold those, so leave it out."
        )
    if model.family.information is None:
        raise PropregError(
            f"{what} needs the expected information, which the family ({model.family.title}) does not have in closed "
            "form. Leave it out, or use family='beta' or 'binomial' with no masses."
        )


def linear_predictors(model: Model, theta: np.ndarray) -> np.ndarray:
    """Each parameter's eta, shaped (parameter, row)."""
    return np.vstack([model.likelihood.each_row(theta, "eta", slot=slot) for slot in range(len(model.predictors))])


def natural_information(model: Model, etas: np.ndarray) -> tuple[Information, np.ndarray]:
    """One copy of each row's information about the parameters, and the rate at which each changes with its eta."""
    assert model.family.information is not None
    pairs = list(zip(model.predictors, etas, strict=True))
    values = {predictor.name: predictor.link.inverse(eta) for predictor, eta in pairs}
    rates = np.array([predictor.link.rate(eta) for predictor, eta in pairs])
    return model.family.information(values, model.response), rates


def row_information(model: Model, theta: np.ndarray) -> np.ndarray:
    """One copy of each row's information about its etas, shaped (parameter, parameter, row)."""
    information, rates = natural_information(model, linear_predictors(model, theta))
    return information.expected * rates * rates[:, None]


def summed_information(model: Model, by_row: np.ndarray) -> np.ndarray:
    """The information about the fixed coefficients. Its block for the parameters r and s is X_r' diag(w I_rs) X_s."""
    total, weighted = np.zeros((model.layout.fixed.stop,) * 2), by_row * model.row_weights
    for rows in model.likelihood.chunks(len(total)):
        designs = [(each.span, each.matrix(rows=rows)) for each in model.predictors]
        for r, (own, left) in enumerate(designs):
            for s, (other, right) in enumerate(designs):
                total[own, other] += (left.T * weighted[r, s, rows]) @ right
    return total
