"""A fit as a function of its coefficients, which is how emmeans and marginaleffects take it."""

from dataclasses import replace

import numpy as np

from propreg.bridges.r.actions import action
from propreg.bridges.r.columns import Table, unpack
from propreg.bridges.r.names import Named, Names
from propreg.fit import Fit
from propreg.inference.estimates import Samples
from propreg.predict.quantities import checked_kind, quantity
from propreg.predict.rows import Effects, Rows, checked_effects

# Theta is of the order of 1, so this step leaves a forward difference about six digits, and Newton's method gains
# that many at each turn.
_STEP, _NEWTON_STEPS = 1e-6, 4


class _Coefficients:
    """The parameters that have a standard error, and after them the smooths' coefficients, which `params` hides."""

    def __init__(self, fit: Fit) -> None:
        self.model = model = fit.model
        self.regular = np.flatnonzero(np.isfinite(fit.theta.reported_se()) & np.isfinite(fit.theta.reported[0]))
        self.smoothed = [each for each in model.predictors if each.design.smooths]
        hidden = [np.arange(each.span.start + len(each.names), each.span.stop) for each in self.smoothed]
        self.positions = np.concatenate([model.layout.reported[self.regular], *hidden])

    def __call__(self, thetas: np.ndarray) -> np.ndarray:
        hidden = [each.coefficients(thetas)[:, len(each.names) :] for each in self.smoothed]
        return np.hstack([self.model.report(thetas)[:, self.regular], *hidden])

    def names(self, names: Names) -> list[Named]:
        known = names.parameters(self.model)
        hidden = [
            Named(f"({each.name})_smooth.{j + 1}", each.name)
            for each in self.smoothed
            for j in range(each.width - len(each.names))
        ]
        return [known[self.model.names[place]] for place in self.regular] + hidden


@action
def _all_coefficients(names: Names, fit: Fit) -> dict[str, object]:
    coefficients = _Coefficients(fit)
    named, regular = coefficients.names(names), np.ix_(coefficients.regular, coefficients.regular)
    if coefficients.smoothed:
        covariance = fit.theta.evaluate(coefficients).covariance
    else:
        covariance = fit.theta.reported_covariance()[regular]
    return {
        "names": [each.name for each in named],
        "blocks": [each.block for each in named],
        "values": coefficients(fit.theta.points).mean(axis=0),
        "covariance": covariance,
    }


@action
def _coefficient_draws(_: Names, fit: Fit) -> np.ndarray:
    return _Coefficients(fit)(fit.theta.draws)


@action
def _with_coefficients(_: Names, fit: Fit, values: np.ndarray) -> Fit:
    """The fit with its estimates, or all its draws, moved so that the coefficients have these values."""
    coefficients, theta = _Coefficients(fit), fit.theta.point[None].copy()
    places = coefficients.positions
    target = coefficients(theta)[0] + values - coefficients(fit.theta.points).mean(axis=0)
    for _turn in range(_NEWTON_STEPS):
        probes = np.repeat(theta, len(places), axis=0)
        probes[np.arange(len(places)), places] += _STEP
        now = coefficients(theta)[0]
        theta[0, places] += np.linalg.solve((coefficients(probes) - now).T / _STEP, target - now)
    estimate, move = fit.estimate, theta[0] - fit.theta.point
    if isinstance(estimate, Samples):
        return Fit(fit.model, fit.options, replace(estimate, thetas=estimate.thetas + move))
    return Fit(fit.model, fit.options, replace(estimate, theta=estimate.theta + move))


@action
def _smooth_columns(_: Names, fit: Fit, table: Table, parameter: str) -> np.ndarray:
    design = Rows.of(fit.model, unpack(table), Effects.TYPICAL).designs[parameter]
    return design.matrix[:, min(term.columns.min() for term in design.smooths) :]


@action
def _link(_: Names, fit: Fit, parameter: str) -> dict[str, object]:
    predictor = fit.model.predictors[fit.model.family.names.index(parameter)]
    return {"name": predictor.link.name, "range": [predictor.parameter.low, predictor.parameter.high]}


@action
def _prediction_errors(_: Names, fit: Fit, table: Table | None, kind: str | None, population: bool | str) -> np.ndarray:
    """The standard error, or the posterior sd, of each row's prediction."""
    kind, newdata = checked_kind(fit.model, kind, None)[0], None if table is None else unpack(table)
    rows = Rows.of(fit.model, newdata, checked_effects(fit.model, population), kind == "variance", skip_unseen=True)
    errors, thetas = np.empty(len(rows)), fit.theta.probes(len(rows))
    for chunk in rows.chunks(len(thetas)):
        errors[chunk] = fit.theta.uncertain(quantity(rows, thetas, chunk, kind)).se
    return rows.padded(errors)
