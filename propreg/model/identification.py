"""Models whose spread cannot be estimated, because the group effects or a level can reproduce the responses."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from propreg.errors import PropregError, listed
from propreg.model.model import Model
from propreg.model.predictors import Predictor

# Two or three equal responses are common by chance in rounded data, and the other levels keep their spread in check.
_CONSTANT_RUN = 4


class _Levels(NamedTuple):
    """A factor or a grouping: its name, each row's level, and the levels' labels."""

    name: str
    codes: np.ndarray
    labels: Sequence[object]


def refuse_unidentified(model: Model) -> None:
    """An error if the likelihood rises without limit, or stays level, as the rows' own spread shrinks to 0."""
    mean, *others = (each for each in model.predictors if each.name not in model.family.masses)
    if others and not (others[0].width or others[0].groupings):
        return  # The dispersion is known, so whatever else varies belongs to the effects.
    _refuse_level_for_each_row(model, has_dispersion=bool(others))
    # Counts always keep the binomial's spread.
    if others and not model.family.support.counts:
        _refuse_exact_effects(model, mean)
        _refuse_levels_without_spread(model, mean, others[0])


def _refuse_level_for_each_row(model: Model, has_dispersion: bool) -> None:
    # A family with no dispersion of its own can tell a row's effect from its noise, but only by repeats.
    trials = model.response.trials
    if not has_dispersion and (model.weights is not None or (trials is not None and trials.max() > 1)):
        return
    for term in (grouping.term for grouping in model.groupings):
        if len(term.levels) == model.nobs:
            raise PropregError(
                f"The grouping {term.name} has a level for every one of the {model.nobs:,} rows, so its effects "
                "cannot be told from the rows' own noise. Remove that term, or group by a column that repeats."
            )


def _refuse_exact_effects(model: Model, mean: Predictor) -> None:
    for grouping in mean.groupings:
        term = grouping.term
        effects = sum(each.rank for each in mean.groupings if each.term.name == term.name)
        if np.bincount(term.index).max() <= effects:
            raise PropregError(
                f"The terms for {term.name} give each level {effects} effects, and no level has more rows than that. "
                f"With as many effects as rows, they cannot be told from the rows' own noise. Use fewer: "
                f"(1 | {term.name}) has one for each level."
            )
        sizes, constant = _constant_levels(model, _Levels(term.name, term.index, term.levels))
        if constant.all() and sizes.max() > 1 and not model.response.spans.any():
            raise PropregError(
                f"The response {model.endog_names} is constant within each level of {term.name}, so the group effects "
                f"fit it exactly and the likelihood has no maximum. Keep one row for each level, and drop that term."
            )


def _refuse_levels_without_spread(model: Model, mean: Predictor, dispersion: Predictor) -> None:
    if dispersion.uniform:
        return
    in_mean = {each.name for each in _factors(model, mean)}
    for levels in (each for each in _factors(model, dispersion) if each.name in in_mean):
        sizes, constant = _constant_levels(model, levels)
        if (found := np.flatnonzero(constant & (sizes >= _CONSTANT_RUN))).size:
            labels = listed((levels.labels[i] for i in found.tolist()), 20)
            raise PropregError(
                f"The response {model.endog_names} never varies for {levels.name} = {labels}. "
                f"The formula for {dispersion.name} gives each level "
                "a spread of its own, which there shrinks to 0, so the likelihood has no maximum. Leave those levels "
                f"out, take {levels.name} out of that formula, or give rounded responses as interval(low, high)."
            )


def _factors(model: Model, predictor: Predictor) -> Iterator[_Levels]:
    frame = model.frame
    yield from (_Levels(each.term.name, each.term.index, each.term.levels) for each in predictor.groupings)
    for name in frame.encoder.variables.get(predictor.name, ()):
        if name in frame.encoder.levels:
            yield _Levels(name, *pd.factorize(frame.data[name]))


def _constant_levels(model: Model, levels: _Levels) -> tuple[np.ndarray, np.ndarray]:
    """For each level: how many of its rows have a density, and whether those all have the same response."""
    exact = model.family.support.has_density(model.response)
    index, y, count = levels.codes[exact], model.response.y[exact], len(levels.labels)
    least, most = np.full(count, np.inf), np.full(count, -np.inf)
    np.minimum.at(least, index, y)
    np.maximum.at(most, index, y)
    return np.bincount(index, minlength=count), ~(most > least)
