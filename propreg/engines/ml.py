"""Maximum likelihood."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import linalg

from propreg.engines.estimates import Maximum
from propreg.engines.flatness import flat_directions, involved, refuse_exact_fit, separation_error
from propreg.engines.newton import Box, Objective, Peak, climb
from propreg.engines.sandwich import score_variance
from propreg.errors import PropregError, listed
from propreg.model.guards import guard_notes
from propreg.model.model import Model
from propreg.model.predictors import EDGE, Predictor

# In the squared distance from the peak, in standard errors.
_TOLERANCE = 1e-9
_CONVERGED = 1e-6
# A peak with this many times the reduced family's information on the mean must gain this much log-likelihood.
_BOLD, _EVIDENCE = 1.2, 4.0


def maximise(model: Model, cov_type: str, cores: int) -> Maximum:
    """The highest proper peak of the likelihood, with the covariance of the estimate."""
    if model.total_weight < model.size:
        raise PropregError(
            f"The model has {model.size} parameters, but there are only {model.total_weight:g} rows, counting weights. "
            "Use fewer terms, a simpler family or more data."
        )
    guards = {name: default.guard for name, default in model.defaults.items()}
    spans = {name: default.span for name, default in model.defaults.items()}
    low, high = _box(model)
    with ThreadPoolExecutor(cores) as pool:
        objective = model.likelihood.summer(model.likelihood.guarded(guards), pool)
        peak, reduced, notes = _best_peak(model, objective, low, high)
    settled = peak.gain < _CONVERGED
    refuse_exact_fit(model, peak.x, peak.hessian, settled)
    if not np.isfinite(peak.value):
        raise PropregError("The likelihood is zero or not finite at every starting point. Check for an extreme offset.")

    theta, frees, regular = peak.x.copy(), [], []
    for slot, predictor in enumerate(model.predictors):
        span = predictor.span
        if reduced and predictor.parameter.reduced is not None:
            flat = np.eye(predictor.width)
        else:
            flat = flat_directions(model, slot, theta, peak.hessian, settled)
        if flat.size and predictor.design is not None and predictor.parameter.reduced is None:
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
    free = linalg.block_diag(*frees)
    information = -free.T @ peak.hessian @ free
    root, failed = linalg.lapack.dpotrf(information)
    if failed:
        problems.append("the likelihood does not curve down in every direction, so there are no standard errors")
        covariance, regular = np.zeros_like(peak.hessian), [False] * model.size
    else:
        half = free @ linalg.lapack.dtrtri(root)[0] if root.size else free
        covariance = half @ half.T
    if cov_type != "nonrobust":
        covariance = covariance @ score_variance(model, theta, cov_type) @ covariance
    notes += guard_notes(model, theta[None], guards, spans, closeness=1e-6)
    llf = _llf(model, theta, peak)
    return Maximum(theta, covariance, np.array(regular), llf, cov_type, tuple(problems), tuple(notes))


def _box(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """Limits on theta: a constant's span and guard, and the span of a regressed parameter's average."""
    low, high = np.full(model.size, -np.inf), np.full(model.size, np.inf)
    for predictor in model.predictors[1:]:
        default, first = model.defaults[predictor.name], predictor.span.start
        if predictor.design is None:
            low[first], high[first] = predictor.linked(default.span, default.guard)
        elif predictor.design.r_names[:1] == ("(Intercept)",):
            low[first], high[first] = (model.levelled(predictor, eta)[0] for eta in _finite(predictor, default.span))
    return low, high


def _finite(predictor: Predictor, limits: tuple[float, float]) -> np.ndarray:
    return np.clip(predictor.linked(limits), -1e6, 1e6)


def _best_peak(model: Model, objective: Objective, low: np.ndarray, high: np.ndarray) -> tuple[Peak, bool, list[str]]:
    """The best peak from the family's starts, whether it is that of the reduced family, and notes for the summary."""
    widths = [predictor.width for predictor in model.predictors]
    units = np.repeat(model.units, widths)
    steep = np.repeat([predictor.parameter.reduced is None for predictor in model.predictors], widths)
    peaks = [climb(objective, start, Box(units, low, high, steep), _TOLERANCE) for start in model.starts]
    optional = [each for each in model.predictors if each.parameter.reduced is not None]
    if not optional:
        return max(peaks, key=lambda peak: peak.value), False, []

    floor, ceiling = low.copy(), high.copy()
    for predictor in optional:
        eta = np.clip(predictor.link(predictor.parameter.reduced), -EDGE, EDGE)
        floor[predictor.span] = ceiling[predictor.span] = model.levelled(predictor, eta)
    simplest = climb(objective, model.starts[0], Box(units, floor, ceiling), _TOLERANCE)
    # A climb towards the reduced family never quite arrives, so it must be beaten by more than the tolerance.
    higher = sorted((peak for peak in peaks if peak.value > simplest.value + 1e-6), key=lambda peak: -peak.value)
    sound = [peak for peak in higher if not _spurious(model, peak, simplest, low, high)]
    best, notes = sound[0] if sound else simplest, []
    if higher and higher[0].value > best.value + 0.01:
        notes.append(
            f"The fit rests on a guard: a peak {higher[0].value - best.value:.2f} higher in log-likelihood was passed "
            "over, since narrow components that thread a few rows or chance clusters give such peaks in clean data."
        )
    return best, not sound, notes


def _spurious(model: Model, peak: Peak, simplest: Peak, low: np.ndarray, high: np.ndarray) -> bool:
    """Whether a mixture's narrow components have threaded a few rows, or the chance clusters of clean data.

    Such a peak calls most rows outliers. Or it gains little, yet claims to know the mean much better than the reduced
    family does, or sits on a kink that one row makes. Taking it lets 95% intervals cover 81% of the time.
    """
    if not model.family.mixture:
        return False
    span = model.predictors[0].span
    claim, plain = (-np.trace(each.hessian[span, span]) for each in (peak, simplest))
    inside = (low < peak.x) & (peak.x < high)
    rounded = peak.gain < _CONVERGED and not linalg.lapack.dpotrf(-peak.hessian[inside][:, inside])[1]
    if (claim > _BOLD * plain or not rounded) and peak.value < simplest.value + _EVIDENCE:
        return True
    return np.average(model.likelihood.each_row(peak.x, "outlier")[0], weights=model.weights) > 0.75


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
