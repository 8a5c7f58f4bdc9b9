"""Maximum likelihood: from a model to its best optimum, and from there to the record that results read."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from propreg.errors import PropregError, listed
from propreg.inference.estimates import Maximum
from propreg.inference.ml import bias
from propreg.inference.ml.boundaries import Boundaries, coefficient_names, find_boundaries
from propreg.inference.ml.covariance import (
    Profiled,
    chosen_cov_type,
    covariance_of,
    information_for,
    inverse_information,
)
from propreg.inference.ml.flatness import involved, refuse_exact_fit
from propreg.inference.ml.optima import CONVERGED, Choice, best_optimum
from propreg.inference.ml.smoothing import SmoothedOptimum
from propreg.inference.optimise import Box, Optimum
from propreg.inference.options import Options
from propreg.inference.smooths import summarise_optimum
from propreg.model.model import Model


def maximise(model: Model, options: Options, choice: Choice | None = None) -> Maximum:
    """The best proper maximum of the likelihood, unless `choice` has it already, with the estimate's covariance."""
    check_size(model)
    cov_type = chosen_cov_type(model, options)
    with ThreadPoolExecutor(options.threads) as pool:
        choice = choice or best_optimum(model, pool)
        boundaries = examined(model, choice)
        if options.bias is not None:
            choice = _less_biased(model, boundaries, options.bias, pool)
            boundaries = Boundaries.none(model, choice.optimum.x)
    return finished(model, choice, boundaries, cov_type, options.weight_type == "sampling")


def check_size(model: Model) -> None:
    """An error if there are more parameters than rows."""
    if model.total_weight < (unpenalised := model.layout.n_estimated - len(model.penalty.positions)):
        raise PropregError(
            f"The model has {unpenalised} parameters, but there are only {model.total_weight:g} rows, counting "
            "weights. Use fewer terms, a simpler family or more data."
        )


def examined(model: Model, choice: Choice) -> Boundaries:
    """The boundaries of an optimum, or an error if it is no estimate at all."""
    optimum = choice.optimum
    refuse_exact_fit(model, optimum.x, optimum.hessian, optimum.gain < CONVERGED)
    if not np.isfinite(optimum.value):
        raise PropregError("The likelihood is zero or not finite at every starting point. Check for an extreme offset.")
    return find_boundaries(model, choice)


def finished(
    model: Model,
    choice: Choice,
    boundaries: Boundaries,
    cov_type: str,
    sampling: bool,
    profiled: Profiled | None = None,
) -> Maximum:
    """The record of an optimum: its covariance, and what the summary must say of it."""
    optimum, theta, regular = choice.optimum, boundaries.theta, boundaries.regular
    problems, notes = [], [*choice.notes, *boundaries.notes]
    if not boundaries.arrived(optimum.gain):
        problems.append(f"the optimiser stopped about {np.sqrt(optimum.gain):.2g} standard errors short of a maximum")
    smoothed = optimum if isinstance(optimum, SmoothedOptimum) else None
    if smoothed and not smoothed.settled:
        problems.append("the smoothness of the smooths did not settle")
    penalty = smoothed.precision[model.layout.fixed] if smoothed else None
    information, slopes = profiled or (
        information_for(model, theta, optimum.hessian, cov_type, sampling, penalty),
        None,
    )
    bread = inverse_information(information, boundaries.free)
    if bread is None:
        problems.append("the likelihood does not curve down in every direction, so there are no standard errors")
        bread, regular = np.zeros_like(optimum.hessian), np.zeros_like(regular)
    covariance = covariance_of(model, theta, bread, cov_type, sampling, penalty, slopes)
    notes += covariance.notes
    if covariance.lone is not None and (lone := regular & _moved(model, covariance.lone)).any():
        regular = regular & ~lone
        notes.append(
            f"There is no standard error for {listed(np.array(coefficient_names(model))[lone], 12)}: each rests on a "
            "single cluster, and cluster errors come from the differences between several."
        )
    return Maximum(
        theta=theta,
        covariance=covariance.matrix,
        regular=regular,
        llf=_log_likelihood(model, theta, optimum),
        cov_type=cov_type,
        problems=tuple(problems),
        notes=tuple(notes),
        df=covariance.df,
        bread=None if covariance.matrix is bread else bread,
        limits=np.array([np.broadcast_to(ends, theta.shape) for ends in (choice.box.low, choice.box.high)]),
        undetermined=boundaries.undetermined if boundaries.undetermined.size else None,
        infinite=boundaries.infinite if boundaries.infinite.any() else None,
        smooths=summarise_optimum(model, smoothed, theta, covariance.matrix, covariance.df) if smoothed else (),
        penalty=penalty,
    )


def _less_biased(model: Model, maximum: Boundaries, kind: str, pool: ThreadPoolExecutor) -> Choice:
    """The bias-corrected or bias-reduced estimate, in the form of an optimum."""
    objective, finite = model.likelihood.objective(model.likelihood.guarded({}), pool), maximum.regular.all()
    if kind == "reduced":
        theta, gain = bias.reduced(model, objective, maximum.theta if finite else model.starts[0])
    elif finite:
        theta, gain = bias.corrected(model, maximum.theta), 0.0
    else:
        raise PropregError(
            f"bias='corrected' needs finite estimates to correct. Use bias='reduced'. {' '.join(maximum.notes)}"
        )
    value, _, hessian = objective(theta, True)
    assert hessian is not None
    return Choice(Optimum(theta, value, hessian, gain), Box(np.ones(len(theta))))


def _moved(model: Model, directions: np.ndarray) -> np.ndarray:
    """Which of the model's names move along these directions of theta."""
    unit = directions / np.linalg.norm(directions, axis=0)
    return np.concatenate([involved(each, each.basis.inverse, unit[each.span]) for each in model.predictors])


def _log_likelihood(model: Model, theta: np.ndarray, optimum: Optimum) -> float:
    """On the scale of the response as given."""
    weights = 1.0 if model.weights is None else model.weights
    # The objective holds a penalty if there are smooths, or if a robust family's parameter has passed its guard.
    penalised = model.family.robust or model.penalty.smooths
    value = np.sum(weights * model.likelihood.each_row(theta, "logp")[0]) if penalised else optimum.value
    return float(value + np.sum(weights * model.log_jacobian))
