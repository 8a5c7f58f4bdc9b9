"""Finding the peaks of a likelihood, and choosing among them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from propreg.inference.optimise import Box, Peak, climb
from propreg.model.guards import guard_notes
from propreg.model.model import Model
from propreg.model.predictors import EDGE

# In the squared distance from the peak, in standard errors.
_TOLERANCE = 1e-9
CONVERGED = 1e-6


@dataclass(frozen=True)
class Choice:
    """The chosen peak, the box that it was found in, whether it is the reduced family's, and notes for the summary."""

    peak: Peak
    box: Box
    reduced: bool = False
    notes: tuple[str, ...] = ()


def best_peak(model: Model, pool: ThreadPoolExecutor) -> Choice:
    """The best peak from the family's starts, or that of the simpler family inside it."""
    guards = {name: default.guard for name, default in model.defaults.items()}
    spans = {name: default.span for name, default in model.defaults.items()}
    objective, box = model.likelihood.summer(model.likelihood.guarded(guards), pool), _guarded_box(model)
    peaks = [climb(objective, start, box, _TOLERANCE) for start in model.starts]
    best, notes = max(peaks, key=lambda peak: peak.value), []
    if (pinned := _reduced_box(model, box)) is not None:
        # The reduced family has no component to collapse, so it needs no guard.
        simplest = climb(
            model.likelihood.summer(model.likelihood.guarded({}), pool), model.starts[0], pinned, _TOLERANCE
        )
        if collapsed := not simplest.gain < CONVERGED:
            # Unless its regressed spread shrinks onto the tied responses of some rows.
            simplest = climb(objective, model.starts[0], pinned, _TOLERANCE)
        # A climb towards the reduced family never quite arrives, so it must be beaten by more than the tolerance.
        merits = [peak.value - _handicap(model, peak, simplest, box) - 1e-6 for peak in peaks]
        highest, best = best, peaks[int(np.argmax(merits))] if max(merits) > simplest.value else simplest
        if highest.value > best.value + 0.01:
            notes.append(
                f"The fit rests on a guard: a peak {highest.value - best.value:.2f} higher in log-likelihood was "
                "passed over, since narrow components that thread a few rows give such peaks by chance."
            )
        if best is simplest:
            notes += guard_notes(model, best.x[None], guards, {}, closeness=1e-6) if collapsed else ()
            return Choice(simplest, pinned, True, tuple(notes))
    return Choice(best, box, False, (*notes, *guard_notes(model, best.x[None], guards, spans, closeness=1e-6)))


def _guarded_box(model: Model) -> Box:
    """Limits on theta: a constant's span and guard, and the span of a regressed parameter's average."""
    low, high = np.full(model.size, -np.inf), np.full(model.size, np.inf)
    for predictor in model.predictors[1:]:
        default, first = model.defaults[predictor.name], predictor.span.start
        if predictor.design is None:
            low[first], high[first] = predictor.linked(default.span, default.guard)
        elif predictor.design.r_names[:1] == ("(Intercept)",):
            ends = np.clip(predictor.linked(default.span), -1e6, 1e6)
            low[first], high[first] = (model.levelled(predictor, eta)[0] for eta in ends)
    widths = [predictor.width for predictor in model.predictors]
    steep = np.repeat([predictor.parameter.reduced is None for predictor in model.predictors], widths)
    return Box(np.repeat(model.units, widths), low, high, steep)


def _reduced_box(model: Model, box: Box) -> Box | None:
    """The box that pins the family to the simpler one inside it, if it has one and the formulas can reach it."""
    optional = [each for each in model.predictors if each.parameter.reduced is not None]
    if not optional or any(np.linalg.norm(each.basis.level) < 1 - 1e-6 for each in optional):
        return None
    low, high = np.full(model.size, -np.inf), np.full(model.size, np.inf)
    for predictor in optional:
        eta = np.clip(predictor.link(predictor.parameter.reduced), -EDGE, EDGE)
        low[predictor.span] = high[predictor.span] = model.levelled(predictor, eta)
    return replace(box, low=low, high=high)


def _handicap(model: Model, peak: Peak, simplest: Peak, box: Box) -> float:
    """The log-likelihood that a mixture's peak could owe to threading a few rows, or the chance clusters of clean data.

    Each coefficient can fit one row exactly, which gains half the log of how much narrower the component has become.
    Without the handicap, the flexible beta's 95% intervals cover 81% of the time.
    """
    if not model.family.mixture or not peak.value > simplest.value:
        return 0.0
    if np.average(model.likelihood.each_row(peak.x, "outlier")[0], weights=model.weights) > 0.75:
        return np.inf
    mean = model.predictors[0]
    claim, plain = (-np.trace(each.hessian[mean.span, mean.span]) for each in (peak, simplest))
    inside = (box.low < peak.x) & (peak.x < box.high)
    smooth = peak.gain < CONVERGED and not linalg.lapack.dpotrf(-peak.hessian[inside][:, inside])[1]
    narrowing = claim / plain if claim > plain > 0 else 1.0
    return 0.0 if smooth and narrowing < 1.2 else 3 + 0.75 * mean.width * float(np.log(narrowing))
