"""From a model with a large factor to the record of its maximum."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from propreg.errors import listed
from propreg.inference.estimates import Maximum
from propreg.inference.ml.absorbed.errors import level_errors
from propreg.inference.ml.absorbed.surface import Levels, ProfileSurface
from propreg.inference.ml.covariance import Profiled, chosen_cov_type, takes_expected
from propreg.inference.ml.information import row_information, summed_information
from propreg.inference.ml.maximum import check_size, examined, finished
from propreg.inference.ml.optima import best_on
from propreg.inference.ml.separation import at_limit
from propreg.inference.ml.smoothing import SmoothedOptimum
from propreg.inference.options import Options
from propreg.model.model import Model
from propreg.model.terms import FactorTerm


def maximise(model: Model, options: Options) -> Maximum:
    """The best proper maximum of the likelihood. Its covariance leaves out the levels, whose errors are apart."""
    factor = model.factor
    assert factor is not None
    check_size(model)
    cov_type, sampling = chosen_cov_type(model, options), options.weight_type == "sampling"
    with ThreadPoolExecutor(options.threads) as pool:
        surface = ProfileSurface(model, pool)
        choice = best_on(surface, model)
    theta, levels, hessian = surface.theta(choice.optimum), surface.levels(choice.optimum), choice.optimum.hessian
    low, high = (np.pad(np.asarray(ends), (0, factor.width)) for ends in (choice.box.low, choice.box.high))
    choice = replace(choice, optimum=replace(choice.optimum, x=theta), box=replace(choice.box, low=low, high=high))
    boundaries = examined(model, choice)
    if takes_expected(model, cov_type, sampling):
        levels, hessian = _expected(model, factor, boundaries.theta)
        if isinstance(choice.optimum, SmoothedOptimum):
            hessian -= np.diag(choice.optimum.precision)
    maximum = finished(model, choice, boundaries, cov_type, sampling, Profiled(-hessian, levels.slopes))
    errors, lone = level_errors(model, maximum, levels, sampling)

    limits = _limits(model, factor, maximum.theta, levels)
    with np.errstate(invalid="ignore"):
        infinite = factor.reported(boundaries.infinite, limits)
    regular = np.isfinite(factor.reported(np.where(maximum.regular, 0, np.nan), np.where(lone, np.nan, 0)))
    return replace(
        maximum,
        regular=regular & (infinite == 0),
        infinite=infinite if infinite.any() else None,
        limits=np.array([low, high])[:, model.layout.fixed],
        notes=(*maximum.notes, *_notes(model, factor, limits, lone)),
        levels=errors,
    )


def _expected(model: Model, factor: FactorTerm, theta: np.ndarray) -> tuple[Levels, np.ndarray]:
    """The levels and the profile's Hessian by the expected information."""
    by_row, design = row_information(model, theta), model.frame.designs["mu"]
    blocks = [
        factor.cross(design, model.row_weights * with_mean, predictor.matrix())
        for predictor, with_mean in zip(model.predictors, by_row[0], strict=True)
    ]
    levels = Levels.of(model, -np.hstack(blocks))
    return levels, levels.profiled(-summed_information(model, by_row))


def _limits(model: Model, factor: FactorTerm, theta: np.ndarray, levels: Levels) -> np.ndarray:
    """For each level: 0 if its effect is estimated; inf or -inf if its rows lie at a bound; and otherwise NaN."""
    if levels.information.all():
        return np.zeros(factor.width)
    eta, design = model.likelihood.each_row(theta, "eta")[0], model.frame.designs["mu"]
    # The sum of the rows' directions is as long as their number only if they are all at the same limit.
    outward = factor.pull_back(design, np.sign(eta) * at_limit(model.predictors[0], eta))
    separated = np.abs(outward) == factor.pull_back(design, np.ones(model.nobs))
    return np.where(levels.information > 0, 0.0, np.where(separated, np.copysign(np.inf, outward), np.nan))


def _notes(model: Model, factor: FactorTerm, limits: np.ndarray, lone: np.ndarray) -> list[str]:
    labels, term = np.array(model.frame.encoder.codings[factor.coding["variable"]].levels), factor.coding["term"]
    notes = []
    for which, cause in (
        (np.isinf(limits), "Separation: the responses of {} all lie at a bound, so their effects are infinite."),
        (np.isnan(limits), "The rows of {} say nothing about the mean, so their effects are not determined (NaN)."),
    ):
        if which.any():
            note = cause.format(f"{which.sum():,} of the levels of {term} ({listed(labels[which])})")
            if factor.coding["base"] is not None and which[factor.coding["base"]]:
                note += " One is the reference level, so the intercept and the other levels' coefficients are too."
            notes.append(f"{note} The other estimates hold. For finite effects, use a group term: (1 | {term}).")
    if lone.any():
        notes.append(
            f"There is no standard error for {lone.sum():,} of the levels of {term}, or for a coefficient that is "
            "measured from one: each rests on a single cluster."
        )
    return notes
