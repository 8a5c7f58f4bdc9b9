"""Sorting a screen's responses into stacks, which are fitted together, and those that must be fitted alone."""

from enum import IntFlag
from typing import NamedTuple

import numpy as np

from propreg.api import checked_bounds
from propreg.errors import ConvergenceWarning, PropregError
from propreg.families.rounding import missed_by_rounding
from propreg.families.supports import Response
from propreg.inference.stacked import tidy_each
from propreg.many.responses import Responses, Screen
from propreg.many.results import Estimates
from propreg.model.model import Model
from propreg.model.ragged import padded_rows
from propreg.model.stack_of_many import StackOfMany, can_stack
from propreg.workers import isolated

#: A stack has about this many rows times coefficients in all, which keeps its arrays in the processor's cache.
_STACK_SIZE = 400_000
# glibc gives free memory back to the system unless it has seen a block of half that size freed, and it looks at blocks
# of under 32 MiB. Without one this large, each stack would spend a sixth of its time getting the same pages again.
_LARGE_BLOCK_BYTES = 30 * 2**20
_GOLDEN = (5**0.5 - 1) / 2
# Nearer to a bound than this, as a share of the scale, a proportion is left to the single fit's own checks.
_NEAREST = 1e-100
# And from this near on it may be a bound that rounding has missed.
_NEAR = 1e-5
_MOST_TRIALS = 1e15


class Kind(IntFlag):
    """What decides the family that a call gives a response: which bounds it reaches, and whether it is yes or no."""

    ZERO = 1
    ONE = 2
    BINARY = 4


class Template(NamedTuple):
    """The model that a screen's responses of one kind share."""

    model: Model
    kind: Kind

    @property
    def stack_length(self) -> int:
        return max(_STACK_SIZE // (self.model.nobs * (self.model.size + 3)), 1)


def bounds_for_stacks(screen: Screen) -> tuple[float, float] | None:
    """The ends of the responses' scale; or None if the call needs more than a stack can give, or is mistaken."""
    options = screen.job.options
    if options["method"] != "ml" or any(options.get(name) is not None for name in ("cov_type", "bias")):
        return None
    try:
        return checked_bounds(options.get("bounds")) or (0.0, 1.0)
    except PropregError:
        return None


def kinds_of(values: np.ndarray, trials: np.ndarray | None, bounds: tuple[float, float]) -> np.ndarray:
    """The `Kind` of each response, from matrices shaped (response, row) that may hold NaN."""
    if trials is not None:
        return np.where((trials > 1).any(axis=1), 0, Kind.BINARY)
    low, high = bounds
    reached = Kind.ZERO * (values == low).any(axis=1) + Kind.ONE * (values == high).any(axis=1)
    return np.where(((low < values) & (values < high)).any(axis=1), reached, Kind.BINARY)


def template_for(screen: Screen, kind: Kind, bounds: tuple[float, float]) -> Template | None:
    """Found by fitting a made-up response of this kind. None if that fails or warns, or cannot be stacked."""
    shares = 0.3 + 0.4 * (np.arange(len(screen.job.data)) ** 2 * _GOLDEN % 1)
    trials = None if screen.responses.trials is None else np.full(len(shares), 1.0 if Kind.BINARY in kind else 50.0)
    if trials is not None:
        values = np.round(trials * shares)
    else:
        at_zero, at_one = (shares < 0.35) & (Kind.ZERO in kind), (shares > 0.65) & (Kind.ONE in kind)
        shares = shares.round() if Kind.BINARY in kind else np.select([at_zero, at_one], [0, 1], shares)
        values = np.interp(shares, (0, 1), bounds)
    with isolated() as warnings:
        try:
            fitted = screen.job_with(values, trials).fit().model
        except Exception:  # Each response then meets the error alone, and it is reported there.
            return None
    model, rows = fitted.with_response(fitted.frame.response, fitted.endog_names), fitted.frame.rows
    found = kinds_of(values[None, rows], None if trials is None else trials[None, rows], bounds).item()
    quiet = all(isinstance(each, ConvergenceWarning) for each in warnings)
    return Template(model, kind) if quiet and found == kind and can_stack(model) else None


def fit_stacks(places: np.ndarray, responses: Responses, template: Template) -> list[Estimates]:
    """The estimates of those responses that need no closer look. The others are left out."""
    np.empty(_LARGE_BLOCK_BYTES, np.uint8)
    model, blocks = template.model, []
    if model.nobs < len(responses.values):
        responses = responses.on_rows(model.frame.rows)
    observed = responses.observed().T
    counts = observed.sum(axis=1)
    enough, complete = np.minimum(counts, observed @ model.row_weights) > model.size + 1, counts == model.nobs
    # The numbers of a response that is left out may be anything.
    with isolated(), np.errstate(all="ignore"):
        for alike in (np.flatnonzero(enough & each) for each in (complete, ~complete) if (enough & each).any()):
            for columns in np.array_split(alike, -(-len(alike) // template.stack_length)):
                blocks += _fit_stack(places[columns], responses.chosen(columns), observed[columns], template)
    return blocks


def _fit_stack(places: np.ndarray, responses: Responses, observed: np.ndarray, template: Template) -> list[Estimates]:
    model, (rows, lengths) = template.model, padded_rows(observed)

    def cells(matrix: np.ndarray) -> np.ndarray:
        return matrix.T if lengths.min() == model.nobs else np.take_along_axis(matrix.T, rows, axis=1)

    values, trials = cells(responses.values), None if responses.trials is None else cells(responses.trials)
    if not (admitted := _admitted(template, values, trials)).any():
        return []
    places, values, rows, lengths = places[admitted], values[admitted].ravel(), rows[admitted], lengths[admitted]
    if trials is None:
        response = model.family.support.check(values, model.endog_names, range(values.size), model.bounds)
    else:
        response = Response(values, trials=trials[admitted].ravel())
    return [
        Estimates(places[which], model.family.name, model.names, numbers, lengths[which], True)
        for which, numbers in tidy_each(StackOfMany(model, response, rows, lengths))
    ]


def _admitted(template: Template, values: np.ndarray, trials: np.ndarray | None) -> np.ndarray:
    """Which responses are of the template's kind, and are so ordinary that no check of the single fit's would stir."""
    low, high = template.model.bounds or (0.0, 1.0)
    admitted = kinds_of(values, trials, (low, high)) == template.kind
    if trials is not None:
        whole = (values == values.round()) & (trials == trials.round())
        return admitted & (whole & (values >= 0) & (values <= trials) & (trials <= _MOST_TRIALS)).all(axis=1)
    between = (values != low) & (values != high)
    if Kind.BINARY in template.kind:
        return admitted & ~between.any(axis=1)
    least, most = np.where(between, values, np.inf).min(axis=1), np.where(between, values, -np.inf).max(axis=1)
    margins = np.minimum(least - low, high - most) / (high - low)
    admitted &= (margins > _NEAREST) & (most - least > 1e-9 * (most - low))
    if low <= 0 and high >= 2:
        admitted &= np.maximum(most, -least) > 1  # The single fit warns if these look like proportions.
    for i in np.flatnonzero(admitted & (margins <= _NEAR)):
        admitted[i] = not any(missed_by_rounding(values[i], bound, low, high).any() for bound in (low, high))
    return admitted
