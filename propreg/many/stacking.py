"""Sorting a screen's responses into stacks, which are fitted together, and those that must be fitted alone."""

from typing import NamedTuple

import numpy as np

from propreg.api import checked_bounds
from propreg.errors import ConvergenceWarning, PropregError
from propreg.families import find_family
from propreg.families.rounding import missed_by_rounding
from propreg.families.supports import Response
from propreg.fit import Fit
from propreg.inference.ml.stacked.tables import tidy_each
from propreg.many.responses import Responses, Screen
from propreg.many.results import Estimates
from propreg.many.single import fit_one
from propreg.model.model import Model
from propreg.model.stack import Stack, can_stack
from propreg.workers import isolated

#: A stack has about this many rows times coefficients in all, which keeps its arrays in the processor's cache.
_STACK_SIZE = 400_000
_GOLDEN = (5**0.5 - 1) / 2
# Nearer to a bound than this, as a share of the scale, a proportion is left to the single fit's own checks.
_NEAREST = 1e-100
# And from this near on it may be a bound that rounding has missed.
_NEAR = 1e-5
_MOST_TRIALS = 1e15


class Template(NamedTuple):
    """The model that a screen's usual responses share, and whether its family was left for them to decide."""

    model: Model
    by_default: bool

    @property
    def stack_length(self) -> int:
        return max(_STACK_SIZE // (self.model.nobs * (self.model.size + 3)), 1)


def template_for(screen: Screen) -> Template | None:
    """Found by fitting a made-up response of the usual kind. None if the call needs more than a stack can give."""
    job, responses = screen.job, screen.responses
    if job.options["method"] != "ml" or any(job.options.get(name) is not None for name in ("cov_type", "bias")):
        return None
    shares = 0.3 + 0.4 * (np.arange(len(job.data)) ** 2 * _GOLDEN % 1)
    if responses.trials is not None:
        made_up = screen.job_with(np.round(50 * shares), np.full(len(shares), 50.0))
    elif _are_binary(responses) if job.family is None else find_family(job.family).support.counts:
        made_up = screen.job_with(np.round(shares), None)
    else:
        try:
            made_up = screen.job_with(
                np.interp(shares, (0, 1), checked_bounds(job.options.get("bounds")) or (0, 1)), None
            )
        except PropregError:
            return None
    _, fit, _, warnings = fit_one(0, made_up, True)
    if not isinstance(fit, Fit) or any(not isinstance(each, ConvergenceWarning) for each in warnings):
        return None
    model = fit.model.with_response(fit.model.frame.response, fit.model.endog_names)
    usable = can_stack(model) and (model.allowance.max_outliers > 0 or not model.protected)
    return Template(model, job.family is None) if usable else None


def _are_binary(responses: Responses) -> bool:
    """Judged by the first few. A wrong guess costs only time."""
    first = responses.values[:, :100]
    return bool(np.isin(first[~np.isnan(first)], (0, 1)).all())


def fit_stacks(places: np.ndarray, responses: Responses, template: Template) -> list[Estimates]:
    """The estimates of those responses that take the usual course. The others are left out."""
    model, blocks = template.model, []
    responses = responses.on_rows(model.frame.rows)
    observed = responses.observed().T
    counts = observed.sum(axis=1)
    with isolated():
        for nobs in np.unique(counts[counts > model.size + 1]).tolist():
            alike = np.flatnonzero(counts == nobs)
            for columns in np.array_split(alike, -(-len(alike) // template.stack_length)):
                rows = observed[columns].nonzero()[1].reshape(-1, nobs)
                given = _cells(responses, columns, rows)
                admitted = _admitted(template, given)
                if not admitted.any():
                    continue
                usual, numbers = tidy_each(Stack(model, _end_to_end(model, given[admitted]), rows[admitted]))
                own = places[columns[admitted][usual]]
                blocks.append(Estimates(own, model.family.name, model.names, numbers[usual], nobs, True))
    return blocks


def _cells(responses: Responses, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Shaped (response, row), with a last axis of successes and trials for counts."""
    values = responses.values[rows, columns[:, None]]
    if responses.trials is None:
        return values
    return np.stack([values, responses.trials[rows, columns[:, None]]], axis=2)


def _end_to_end(model: Model, given: np.ndarray) -> Response:
    if given.ndim == 3:
        return Response(given[..., 0].ravel(), trials=given[..., 1].ravel())
    return model.family.support.check(given.ravel(), model.endog_names, range(given.size), model.bounds)


def _admitted(template: Template, given: np.ndarray) -> np.ndarray:
    """Which responses would pass their support's check as they stand, and have the template's family."""
    model = template.model
    if given.ndim == 3:
        whole = ((given == np.round(given)) & (given >= 0) & (given <= _MOST_TRIALS)).all(axis=(1, 2))
        successes, trials = given[..., 0], given[..., 1]
        return whole & (successes <= trials).all(axis=1) & ~(template.by_default & (trials.max(axis=1) == 1))
    if model.family.support.counts:
        return ((given == 0) | (given == 1)).all(axis=1)
    low, high = model.bounds or (0.0, 1.0)
    least, most = given.min(axis=1), given.max(axis=1)
    margins = np.minimum(least - low, high - most) / (high - low)
    admitted = (margins > _NEAREST) & (most - least > 1e-9 * (most - low))
    if low <= 0 and high >= 2:
        admitted &= np.maximum(most, -least) > 1  # The single fit warns if these look like proportions.
    for i in np.flatnonzero(admitted & (margins <= _NEAR)):
        admitted[i] = not any(missed_by_rounding(given[i], bound, low, high).any() for bound in (low, high))
    return admitted
