"""Finding the local optima of a likelihood, and choosing among them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy import linalg

from propreg.inference.ml.smoothing import SmoothedOptimum, maximise_smoothly
from propreg.inference.optimise import Box, Objective, Optimum
from propreg.model.guards import guard_notes
from propreg.model.model import Model
from propreg.model.predictors import EDGE

# Each is a squared distance from the optimum, in standard errors: where a search stops; what counts as arriving; and
# what is enough to compare one optimum with another.
TOLERANCE = 1e-9
CONVERGED = 1e-6
ROUGH = 0.05
# A mixture that claims less than this many times the plain family's information on the mean has no handicap.
_NARROWING = 1.2
# The handicap is this much, and this much more for each coefficient and unit of the narrowing's logarithm.
_HANDICAP, _HANDICAP_A_COEFFICIENT = 3.0, 0.75
# Differences in log-likelihood under this are not worth a word.
_NOTABLE = 0.01
# Two searches that end at one optimum can differ by this much in the marginal likelihood of smooths.
_SMOOTHING_ERROR = 0.05


@dataclass(frozen=True)
class Choice:
    """The chosen optimum.

    Attributes
    ----------
    box
        The limits within which it was found.
    highest
        The greatest log-likelihood found, which may belong to an optimum that was passed over.
    reduced
        Whether it is that of the plain family inside the model's.
    """

    optimum: Optimum
    box: Box
    highest: float
    reduced: bool = False
    notes: tuple[str, ...] = ()


class Surface(Protocol):
    """A log-likelihood to search. Starts and boxes are of the fixed coefficients, which lead an optimum's x."""

    def maximise(self, start: np.ndarray, box: Box, tolerance: float) -> Optimum: ...

    def theta(self, optimum: Optimum) -> np.ndarray: ...


class DirectSurface:
    """The surface of a model with no group effects to integrate out."""

    def __init__(self, model: Model, pool: ThreadPoolExecutor) -> None:
        self._model, self._objective = model, _objective(model, pool)

    def maximise(self, start: np.ndarray, box: Box, tolerance: float) -> Optimum:
        return maximise_smoothly(self._model, self._objective, start, box, tolerance)

    def theta(self, optimum: Optimum) -> np.ndarray:
        return optimum.x


def best_optimum(model: Model, pool: ThreadPoolExecutor) -> Choice:
    """`best_on` the likelihood of a model without group effects."""
    return best_on(DirectSurface(model, pool), model)


def best_on(surface: Surface, model: Model) -> Choice:
    """The best optimum from the model's starts, or that of the plain family inside it."""
    box = guarded_box(model)
    pinned, simplest = reduced_box(model, box), None
    if pinned is not None:
        simplest = _highest([surface.maximise(start, pinned, TOLERANCE) for start in _plain_starts(model)])
        if model.allowance.held:
            return Choice(simplest, pinned, simplest.value, reduced=True)
    starts = [*model.starts, *_nested_optimum(model, surface, box)]
    optima = [surface.maximise(start, box, TOLERANCE) for start in starts]
    best = highest = _highest(optima)
    notes: tuple[str, ...] = ()
    if pinned is not None and simplest is not None:
        # A search towards the plain family never quite arrives, so that must be beaten by more than the tolerance.
        margin = _SMOOTHING_ERROR if model.penalty.smooths else CONVERGED
        merits = [each.value - handicap(model, each, simplest, box) - margin for each in optima]
        best = optima[int(np.argmax(merits))] if max(merits) > simplest.value else simplest
        if highest.value > best.value + max(_NOTABLE, margin):
            notes = (
                f"A solution {highest.value - best.value:.2f} higher in log-likelihood was passed over. It fits a "
                "few rows very closely, and such a gain is common by chance in data that have no outliers.",
            )
        if best is simplest:
            return Choice(simplest, pinned, max(highest.value, simplest.value), True, notes)
    guards = {name: default.guard for name, default in model.defaults.items()}
    spans = {name: default.span for name, default in model.defaults.items()}
    notes += guard_notes(model, surface.theta(best)[None], guards, spans, closeness=1e-6)
    return Choice(best, box, highest.value, False, notes)


def roughly_best_on(surface: Surface, model: Model, starts: Sequence[np.ndarray]) -> Optimum:
    """See `surfaces.rough_optimum`."""
    box = guarded_box(model)
    if model.allowance.held:
        box = reduced_box(model, box) or box
    best = _highest([surface.maximise(start, box, ROUGH) for start in starts])
    return replace(best, x=surface.theta(best))


def distinct_starts(model: Model) -> list[np.ndarray]:
    """The first of the model's starts for each set of the mean's coefficients."""
    mean = model.predictors[0].span
    by_mean: dict[bytes, np.ndarray] = {}
    for start in model.starts:
        by_mean.setdefault(start[mean].tobytes(), start)
    return list(by_mean.values())


def _highest(optima: Sequence[Optimum]) -> Optimum:
    return max(optima, key=lambda each: each.value)


def _objective(model: Model, pool: ThreadPoolExecutor) -> Objective:
    guards = {name: default.guard for name, default in model.defaults.items()}
    return model.likelihood.objective(model.likelihood.guarded(guards), pool)


def _plain_starts(model: Model) -> list[np.ndarray]:
    """With strays the plain family has several optima too: with some rows set aside, and with all rows fitted."""
    strays = model.allowance.strays
    if strays is None:
        return model.starts[:1]
    if model.allowance.held:
        return distinct_starts(model)
    expected = strays.remote or strays.share * model.total_weight > 0.5
    return [model.starts[0], model.plain_start] if expected else [model.plain_start]


def _nested_optimum(model: Model, surface: Surface, box: Box) -> list[np.ndarray]:
    """A robust model's optimum with no slopes but the mean's, if it has others: a start that it cannot end below."""
    low, high = np.array(box.low), np.array(box.high)
    for predictor in model.predictors[1:] if model.family.robust else ():
        if predictor.parameter.name not in model.family.masses and np.isclose(predictor.basis.level[:1], 1).any():
            slopes = slice(predictor.span.start + 1, predictor.span.stop)
            low[slopes] = high[slopes] = 0.0
    if np.array_equal(low, box.low):
        return []
    flat = replace(box, low=low, high=high)
    return [_highest([surface.maximise(start, flat, ROUGH) for start in model.starts]).x]


def guarded_box(model: Model) -> Box:
    """Limits on theta: a constant's span and guard, and the span of a regressed parameter's average."""
    size = model.layout.fixed.stop
    low, high = np.full(size, -np.inf), np.full(size, np.inf)
    for predictor in model.predictors[1:]:
        default, first = model.defaults[predictor.name], predictor.span.start
        if predictor.constant:
            low[first], high[first] = predictor.linked(default.span, default.guard)
        elif predictor.design.r_names[:1] == ("(Intercept)",):
            ends = np.clip(predictor.linked(default.span), -1e6, 1e6)
            low[first], high[first] = (model.levelled(predictor, eta)[0] for eta in ends)
    widths = [predictor.width for predictor in model.predictors]
    steep = np.repeat([predictor.parameter.reduced is None for predictor in model.predictors], widths)
    return Box(np.repeat(model.units, widths), low, high, steep)


def reduced_box(model: Model, box: Box) -> Box | None:
    """The box that pins the family to the plain one inside it, if it has one and the formulas can reach it."""
    optional = [each for each in model.predictors if each.parameter.reduced is not None]
    if not optional or any(np.linalg.norm(each.basis.level) < 1 - 1e-6 for each in optional):
        return None
    low, high = np.full(len(box.units), -np.inf), np.full(len(box.units), np.inf)
    for predictor in optional:
        eta = np.clip(predictor.link(predictor.parameter.reduced), -EDGE, EDGE)
        low[predictor.span] = high[predictor.span] = model.levelled(predictor, eta)
    return replace(box, low=low, high=high)


def handicap(model: Model, optimum: Optimum, simplest: Optimum, box: Box) -> float:
    """The log-likelihood that a mixture could owe to passing through a few rows, or to chance clusters in clean data.

    Each coefficient can fit one row exactly, which gains half the log of how much narrower the component has become.
    Without the handicap, the flexible beta's 95% intervals cover 81% of the time.
    """
    if not model.family.mixture or not optimum.value > simplest.value:
        return 0.0
    mean = model.predictors[0]
    unpenalised = slice(mean.span.start, mean.span.stop - mean.design.n_penalised)
    claim, plain = (-each.hessian.diagonal()[unpenalised].sum() for each in (optimum, simplest))
    width = optimum.edf[mean.span].sum() if isinstance(optimum, SmoothedOptimum) else mean.width
    width += model.layout.n_absorbed
    coefficients = optimum.x[model.layout.fixed]
    inside = np.flatnonzero((box.low < coefficients) & (coefficients < box.high))
    smooth = optimum.gain < CONVERGED and not linalg.lapack.dpotrf(-optimum.hessian[inside][:, inside])[1]
    return float(handicap_for(claim, plain, np.array(smooth), width))


def handicap_for(claim: np.ndarray, plain: np.ndarray, smooth: np.ndarray, width: float) -> np.ndarray:
    """From the mixture's and the plain family's information on the mean, and whether the optimum is an ordinary one."""
    narrowing = np.divide(claim, plain, out=np.ones_like(claim), where=(claim > plain) & (plain > 0))
    handicap = _HANDICAP + _HANDICAP_A_COEFFICIENT * width * np.log(narrowing)
    return np.where(smooth & (narrowing < _NARROWING), 0.0, handicap)
