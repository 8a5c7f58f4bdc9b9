"""The predictive distribution of some rows, as users hold it."""

import math
import sys
from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from propreg.arguments import Data, as_numbers, by_label
from propreg.checks import choice, whole_number
from propreg.errors import PropregError, listed, warn_unused
from propreg.families.intervals import middles, with_intervals
from propreg.families.rounding import missed_by_rounding
from propreg.families.supports import INTERIOR, Response
from propreg.inference.estimated import Estimated
from propreg.predict.predictive import Predictive, over_predictives
from propreg.predict.rows import Rows, checked_effects, warn_if_no_groups
from propreg.predict.simulation import checked_count, replicates

# Of draws times values, worked at once.
_MOST_CELLS = 2**18
# A share times its trials may miss a whole count by this much of a trial, or of the trials if they are very many.
_COUNT_SLACK, _RELATIVE_SLACK = 1e-6, 1e-15


def predictive(fit: Estimated, newdata: Data | None, population: bool | str, unseen: str) -> "PredictiveDistribution":
    """See `Fit.predictive`."""
    if not fit.model.family.density:
        raise fit.model.family.lacks_density("predictive()")
    effects, skip = checked_effects(fit.model, population), choice("`unseen`", unseen, ("error", "nan")) == "nan"
    warn_if_no_groups(fit.model, population)
    warn_unused("without `newdata`", unseen=skip and newdata is None)
    return PredictiveDistribution(fit, Rows.of(fit.model, newdata, effects, trials=True, skip_unseen=skip))


def observed_in(rows: Rows, newdata: Data) -> np.ndarray:
    """The response of the complete new rows, where counts are proportions and intervals are their middles.

    It must lie within the bounds.
    """
    model = rows.model
    y = model.frame.encoder.response(newdata)[rows.positions]
    if model.frame.has_intervals:
        y = middles(y, model.family, model.bounds)
    elif y.ndim > 1:
        with np.errstate(invalid="ignore"):
            y = y[:, 0] / y.sum(axis=1)
    low, high = (-math.inf, math.inf) if model.unbounded else model.bounds or (0, 1)
    for end in model.family.masses:
        bound = high if end == "one" else low
        y = np.where(missed_by_rounding(y, bound, low, high), bound, y)
    if (outside := (y < low) | (y > high)).any():
        raise PropregError(
            f"In newdata, the response {model.endog_names} lies outside {low:g} to {high:g} in rows "
            f"{listed(rows.index[rows.positions[outside]])}. Give it on the scale that the fit had."
        )
    return y


def response_in(rows: Rows, newdata: Data) -> Response:
    """The response of the complete new rows, on the scale of the law."""
    model, response = rows.model, as_response(rows, observed_in(rows, newdata), slice(None))
    if not model.frame.has_intervals:
        return response
    given = model.frame.encoder.response(newdata)[rows.positions]
    return with_intervals(response, given, model.family, model.bounds, model.frame.response)


def as_response(rows: Rows, y: np.ndarray, places: np.ndarray | slice) -> Response:
    """Values on the user's scale, one for each of these rows, on the scale of the law."""
    if rows.trials is not None:
        trials = rows.trials[places]
        whole = np.round(count := y * trials)
        with np.errstate(invalid="ignore"):
            near = np.abs(count - whole) <= _COUNT_SLACK + _RELATIVE_SLACK * trials
        return Response(np.where(near, whole, count), trials=trials)
    if rows.model.bounds is None:
        return Response(y)
    low, high = rows.model.bounds
    share = (y - low) / (high - low)
    return Response(np.where((share == 1) & (y < high), INTERIOR[1], share), low, high - low, (high - y) / (high - low))


class PredictiveDistribution:
    """Each row's distribution for a new response, on the response's scale, where counts are proportions.

    A method's argument is one number, one for each row, or any array that broadcasts against the rows along its last
    axis, such as `grid[:, None]`. One result for each row is a Series on `index`, and any other is an array. A row with
    a missing covariate gives NaN.
    """

    def __init__(self, fit: Estimated, rows: Rows) -> None:
        self._fit, self._rows, self.index = fit, rows, rows.index

    def __len__(self) -> int:
        return len(self.index)

    def __repr__(self) -> str:
        return f"<predictive distribution of {self._rows.model.endog_names}, {len(self):,} rows>"

    def logpdf(self, y: ArrayLike) -> pd.Series | np.ndarray:
        """The log-density; the log-probability at a mass or a count; and -inf where the response cannot lie."""

        def function(each: Predictive, y: np.ndarray) -> np.ndarray:
            response = as_response(self._rows, y, each.places)
            spread_out = self._rows.model.family.support.working(response)[1]
            return each.log_density(response) - math.log(response.unit) * spread_out

        return self._evaluate(function, "y", y)

    def pdf(self, y: ArrayLike) -> pd.Series | np.ndarray:
        """The density, or the probability at a mass or a count."""
        return np.exp(self.logpdf(y))

    def cdf(self, y: ArrayLike) -> pd.Series | np.ndarray:
        """P(Y <= y)."""
        return self._evaluate(lambda each, y: each.law().cdf(self._on_law(each, y)).mean(axis=0), "y", y)

    def sf(self, y: ArrayLike) -> pd.Series | np.ndarray:
        """P(Y > y), with its digits kept in the upper tail."""
        return self._evaluate(lambda each, y: each.law().sf(self._on_law(each, y)).mean(axis=0), "y", y)

    def ppf(self, q: ArrayLike) -> pd.Series | np.ndarray:
        """The least y with cdf(y) >= q; NaN unless q lies from 0 to 1."""
        model = self._rows.model
        low, high = (-math.inf, math.inf) if model.unbounded else model.bounds or (0, 1)

        def function(each: Predictive, q: np.ndarray) -> np.ndarray:
            inside = (q > 0) & (q < 1)
            found = self._rows.to_user(each.quantile(np.where(inside, q, 0.5)), each.places)
            return np.select([inside, q == 0, q == 1], [found, low, high], np.nan)

        return self._evaluate(function, "q", q)

    def rvs(
        self, size: int | tuple[int, ...] | None = None, random_state: int | np.random.Generator | None = None
    ) -> pd.Series | np.ndarray:
        """Random responses: one for each row, or an array of shape `size`, to which the rows are added as a last axis
        unless it ends in their number. `random_state` is a seed or a NumPy generator."""
        lengths = () if size is None else size if isinstance(size, tuple | list) else (size,)
        shape = tuple(whole_number("size", length, 1, sys.maxsize) for length in lengths)
        shape = shape[:-1] if shape[-1:] == (len(self),) else shape
        if not isinstance(random_state, np.random.Generator | None):
            random_state = whole_number("random_state", random_state, 0, 2**64 - 1)
        rows, rng = self._rows, np.random.default_rng(random_state)
        drawn = replicates(rows, self._fit.theta.points_with_effects, checked_count(math.prod(shape), rows), rng).T
        drawn = drawn if rows.trials is None else drawn / rows.padded(rows.trials)
        return self._labelled(drawn.reshape(*shape, len(self)))

    def _on_law(self, each: Predictive, y: np.ndarray) -> np.ndarray:
        return as_response(self._rows, y, each.places).y

    def _labelled(self, values: np.ndarray) -> pd.Series | np.ndarray:
        return pd.Series(values, self.index) if values.shape == (len(self),) else values

    def _evaluate(
        self, function: Callable[[Predictive, np.ndarray], np.ndarray], name: str, given: ArrayLike
    ) -> pd.Series | np.ndarray:
        """The function, which takes one value for each row of a mixture, at every value given."""
        rows, values = self._rows, as_numbers(name, by_label(given, self.index))
        if values.shape[-1:] not in ((), (1,), (len(self),)) and len(self) != 1:
            raise PropregError(
                f"`{name}` has {values.shape[-1]:,} values along its last axis, and there are {len(self):,} rows. Give "
                f"one value, one for each row, or a column such as {name}[:, None] to take each value in every row."
            )
        if name == "y" and rows.trials is not None and ((values > 1) & np.isfinite(values)).any():
            raise PropregError(
                "`y` has values over 1. For counts it is a proportion: divide the successes by the trials."
            )
        shape = np.broadcast_shapes(values.shape, (len(self),))
        lines = np.broadcast_to(values, shape).reshape(math.prod(shape) // max(len(self), 1), len(self))
        lines = lines[:, rows.positions]

        def on_all_lines(each: Predictive) -> np.ndarray:
            cells, step = lines[:, each.places].ravel(), max(1, _MOST_CELLS // len(each.etas["mu"]))
            result, known = np.full(len(cells), np.nan), np.flatnonzero(~np.isnan(cells))
            for start in range(0, len(known), step):
                batch = known[start : start + step]
                with np.errstate(all="ignore"):
                    result[batch] = function(each.only(batch % len(each.places)), cells[batch])
            return result.reshape(len(lines), len(each.places))

        found = over_predictives(self._fit, rows, self._fit.theta.points_with_effects, on_all_lines, len(lines))
        return self._labelled(rows.padded(found).reshape(shape))
