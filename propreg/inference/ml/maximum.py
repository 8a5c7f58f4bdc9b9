"""Maximum likelihood."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import linalg

from propreg.errors import PropregError, listed
from propreg.inference.estimates import Maximum
from propreg.inference.ml.covariance import chosen_cov_type, covariance_of, information_for, inverse_information
from propreg.inference.ml.flatness import flat_directions, involved, refuse_exact_fit, separation_error
from propreg.inference.ml.optima import CONVERGED, best_peak
from propreg.inference.optimise import Peak
from propreg.inference.options import Options
from propreg.model.model import Model
from propreg.model.predictors import EDGE


def maximise(model: Model, options: Options) -> Maximum:
    """The highest proper peak of the likelihood, with the covariance of the estimate."""
    if model.total_weight < model.size:
        raise PropregError(
            f"The model has {model.size} parameters, but there are only {model.total_weight:g} rows, counting weights. "
            "Use fewer terms, a simpler family or more data."
        )
    cov_type = chosen_cov_type(model, options)
    with ThreadPoolExecutor(options.threads) as pool:
        choice = best_peak(model, pool)
    peak, reduced, notes = choice.peak, choice.reduced, list(choice.notes)
    low, high, settled = np.asarray(choice.box.low), np.asarray(choice.box.high), peak.gain < CONVERGED
    refuse_exact_fit(model, peak.x, peak.hessian, settled)
    if not np.isfinite(peak.value):
        raise PropregError("The likelihood is zero or not finite at every starting point. Check for an extreme offset.")

    theta, frees, regular = peak.x.copy(), [], []
    for slot, predictor in enumerate(model.predictors):
        span = predictor.span
        flat = flat_directions(model, slot, theta, peak.hessian, settled)
        essential = predictor.parameter.reduced is None and not predictor.parameter.fades
        if flat.size and predictor.design is not None and essential:
            raise separation_error(model, predictor, flat)
        if flat.size and predictor.design is None and abs(theta[span.start]) > 5:
            theta[span] = np.clip(np.copysign(EDGE, theta[span]), low[span], high[span])
        held = np.hstack([flat, np.eye(predictor.width)[:, (theta[span] <= low[span]) | (theta[span] >= high[span])]])
        frees.append(linalg.null_space(held.T) if held.size else np.eye(predictor.width))
        regular += list(~involved(predictor, held))
    if not all(regular):
        notes.append(_boundary_note(model, np.array(regular), reduced))

    problems = []
    if not settled:
        problems.append(f"the optimiser stopped about {np.sqrt(peak.gain):.2g} standard errors short of a peak")
    bread = inverse_information(information_for(model, theta, peak.hessian, cov_type), linalg.block_diag(*frees))
    if bread is None:
        problems.append("the likelihood does not curve down in every direction, so there are no standard errors")
        bread, regular = np.zeros_like(peak.hessian), [False] * model.size
    covariance = covariance_of(model, theta, bread, cov_type, options.weight_type == "sampling")
    llf = _llf(model, theta, peak)
    return Maximum(
        theta, covariance.matrix, np.array(regular), llf, cov_type, tuple(problems), tuple(notes), covariance.df
    )


def _boundary_note(model: Model, regular: np.ndarray, reduced: bool) -> str:
    if reduced:
        fixed = [each.parameter for each in model.predictors if each.parameter.reduced is not None]
        values = " and ".join(f"{parameter.name} = {parameter.reduced:g}" for parameter in fixed)
        cause = f"The estimate is on the boundary {values}, where the family reduces to a simpler one."
    else:
        cause = "The estimate is on a boundary of its range, or the likelihood is flat there."
    names = listed(np.array(model.names)[~regular], 12)
    return f"{cause} There is no standard error for {names}; the others are computed with that held fixed."


def _llf(model: Model, theta: np.ndarray, peak: Peak) -> float:
    weights = 1.0 if model.weights is None else model.weights
    # The climb's value holds a penalty if a regressed parameter has passed its guard.
    value = np.sum(weights * model.likelihood.each_row(theta, "logp")[0]) if model.family.robust else peak.value
    return float(value + np.sum(weights * model.log_jacobian))
