"""Finding the local optima of a likelihood, and choosing among them, for each fit of a `Batch`."""

import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from propreg.inference.ml.batch import Batch, ForEachFit, Optima, Surface
from propreg.inference.ml.smoothing import SmoothedOptimum
from propreg.inference.ml.surfaces import batch_of
from propreg.inference.optimise import Box, Optimum
from propreg.model.guards import guard_notes
from propreg.model.model import Model
from propreg.model.neighbours import neighbours
from propreg.model.starts import distinct, present
from propreg.numerics.matrices import is_definite, restricted

# Each is a squared distance from the optimum, in standard errors: where a search stops; what counts as arriving; and
# what is enough to compare one optimum with another.
_TOLERANCE = 1e-9
CONVERGED = 1e-6
_ROUGH = 0.05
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
    reduced
        Whether it is that of the plain family inside the model's.
    """

    optimum: Optimum
    box: Box
    reduced: bool = False
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Choices(ForEachFit):
    """Each fit's chosen optimum; the greatest log-likelihood found, perhaps passed over; and `Choice.reduced`."""

    optima: Optima
    highest: np.ndarray
    reduced: np.ndarray


def best_optimum(model: Model, pool: ThreadPoolExecutor) -> Choice:
    """`choose` for a single model without group effects."""
    batch = batch_of(model, pool)
    return only_choice(batch, choose(batch))


def best_on(surface: Surface, model: Model) -> Choice:
    """`choose` for a single model, on a surface that the caller goes on to use."""
    batch = Batch.of_one(model, lambda _: surface)
    return only_choice(batch, choose(batch))


def rough_optimum(model: Model, starts: Sequence[np.ndarray], pool: ThreadPoolExecutor) -> Optimum:
    """`roughly_best` for a single model. Its x is theta."""
    optima, thetas = roughly_best(batch_of(model, pool), np.array([starts]))
    return replace(optima.only(), x=thetas[0])


def choose(batch: Batch) -> Choices:
    """The best optimum from each fit's starts, or that of the plain family inside it."""
    model, box, pinned, simplest = batch.model, batch.box, batch.pinned, None
    if pinned is not None:
        simplest = _highest(batch, _plain_starts(batch), pinned, _TOLERANCE)
        if model.allowance.held:
            return Choices(simplest, simplest.value, np.ones(len(batch), bool))
    starts = _with_nested_optimum(batch, box)
    optima = batch.maximise(starts, box, _TOLERANCE, to_beat=simplest)
    if model.family.ripples and (further := neighbours(model, optima.x[_greatest(optima.value, starts)])).size:
        starts = np.concatenate([starts, further], axis=1)
        optima = batch.maximise(starts, box, _TOLERANCE, to_beat=simplest)
    highest = np.fmax.reduce(optima.value, axis=1)
    if simplest is None:
        return Choices(optima[_greatest(optima.value, starts)], highest, np.zeros(len(batch), bool))
    merits = optima.value - handicaps(model, optima, simplest, box) - _margin(model)
    best = _greatest(merits, starts)
    reduced = ~(merits[best] > simplest.value)
    highest = np.where(reduced, np.fmax(highest, simplest.value), highest)
    return Choices(optima[best].updated(reduced, simplest[reduced]), highest, reduced)


def only_choice(batch: Batch, choices: Choices) -> Choice:
    """The choice of a batch of one, with what the summary must say of it."""
    model, optimum, highest = batch.model, choices.optima.only(), choices.highest.item()
    notes: tuple[str, ...] = ()
    if highest > optimum.value + max(_NOTABLE, _margin(model)):
        notes = (
            f"A solution {highest - optimum.value:.2f} higher in log-likelihood was passed over. It fits a "
            "few rows very closely, and such a gain is common by chance in data that have no outliers.",
        )
    if choices.reduced.item():
        return Choice(optimum, batch.plain_box, True, notes)
    guards = {name: default.guard for name, default in model.defaults.items()}
    spans = {name: default.span for name, default in model.defaults.items()}
    notes += guard_notes(model, batch.thetas(choices.optima), guards, spans, closeness=1e-6)
    return Choice(optimum, batch.box, False, notes)


# A trial step may overflow. Its value is then not finite, and the search turns it down.
@np.errstate(all="ignore")
def roughly_best(batch: Batch, starts: np.ndarray) -> tuple[Optima, np.ndarray]:
    """The highest optimum from each fit's starts, found just well enough to compare it with another; and its theta."""
    best = _highest(batch, starts, batch.plain_box if batch.model.allowance.held else batch.box, _ROUGH)
    return best, batch.thetas(best)


def distinct_starts(batch: Batch) -> np.ndarray:
    """The first of each fit's starts for each set of the mean's coefficients."""
    return distinct(batch.starts, batch.model.predictors[0].span)


def _margin(model: Model) -> float:
    """A search towards the plain family never quite arrives, so that must be beaten by more than the tolerance."""
    return _SMOOTHING_ERROR if model.penalty.smooths else CONVERGED


def _highest(batch: Batch, starts: np.ndarray, box: Box, tolerance: float) -> Optima:
    optima = batch.maximise(starts, box, tolerance)
    return optima[_greatest(optima.value, starts)]


def _greatest(values: np.ndarray, starts: np.ndarray) -> tuple:
    """The index of each fit's best search. One that has failed still beats one that was not made."""
    if values.shape[1] == 1:
        return np.s_[:, 0]
    return np.arange(len(values)), np.where(present(starts), np.fmax(values, -sys.float_info.max), -np.inf).argmax(1)


def _plain_starts(batch: Batch) -> np.ndarray:
    """With strays the plain family has several optima too: with some rows set aside, and with all rows fitted."""
    if not batch.has_strays:
        return batch.starts[:, :1]
    if batch.model.allowance.held:
        return distinct_starts(batch)
    expected = batch.doubted.any(axis=1) | (batch.shares * batch.weights.sum(axis=1) > 0.5)
    plain = batch.stack.plain_starts(batch.which)
    if not expected.any():
        return plain
    return np.concatenate([np.where(expected[:, None, None], batch.starts[:, :1], np.nan), plain], axis=1)


def _with_nested_optimum(batch: Batch, box: Box) -> np.ndarray:
    """The starts, and a robust model's optimum with no slopes but the mean's: a start that it cannot end below."""
    model, slopes = batch.model, np.zeros(len(box.units), bool)
    for predictor in model.predictors[1:] if model.family.robust else ():
        if predictor.width > 1 and predictor.name not in model.family.masses:
            slopes[predictor.span.start + 1 : predictor.span.stop] = np.isclose(predictor.basis.level[0], 1)
    if not slopes.any():
        return batch.starts
    flat = replace(box, low=np.where(slopes, 0.0, box.low), high=np.where(slopes, 0.0, box.high))
    return np.concatenate([batch.starts, _highest(batch, batch.starts, flat, _ROUGH).x[:, None]], axis=1)


def handicaps(model: Model, optima: Optima, simplest: Optima, box: Box) -> np.ndarray:
    """The log-likelihood that a mixture could owe to passing through a few rows, or to chance clusters in clean data.

    Each coefficient can fit one row exactly, which gains half the log of how much narrower the component has become.
    Without the handicap, the flexible beta's 95% intervals cover 81% of the time. The optima are shaped (fit, start).
    """
    result, mean = np.zeros(optima.value.shape), model.predictors[0]
    higher = optima.value > simplest.value[:, None]
    if not (model.family.mixture and higher.any()):
        return result
    own, unpenalised = optima[higher], slice(mean.span.start, mean.span.start + mean.n_unpenalised)
    hessians = own.hessian, simplest.hessian[higher.nonzero()[0]]
    claim, plain = (-each.diagonal(axis1=1, axis2=2)[:, unpenalised].sum(axis=1) for each in hessians)
    narrowing = np.divide(claim, plain, out=np.ones_like(claim), where=(claim > plain) & (plain > 0))
    widths = [each.edf[mean.span].sum() if isinstance(each, SmoothedOptimum) else mean.width for each in own.whole]
    handicap = _HANDICAP + _HANDICAP_A_COEFFICIENT * (np.array(widths) + model.layout.n_absorbed) * np.log(narrowing)
    ordinary = (own.gain < CONVERGED) & is_definite(restricted(-own.hessian, (box.low < own.x) & (own.x < box.high)))
    result[higher] = np.where(ordinary & (narrowing < _NARROWING), 0.0, handicap)
    return result
