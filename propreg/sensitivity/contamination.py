"""Changing chosen rows of a model's data."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from propreg.arguments import as_numbers, on_rows_used, several
from propreg.errors import PropregError, listed
from propreg.formula import Design, ModelFrame
from propreg.formula.large_factor import stored_factor
from propreg.model.model import Model


def perturb(y: Any, delta: Any) -> Any:
    """Move proportions within the unit interval, by the simplex's counterpart of addition.

    The result is y delta / (y delta + (1 - y) (1 - delta)), which adds logit(delta) to logit(y): equation 4.1 of
    Di Brisco, Migliorati and Ongaro (2020). Exact 0s and 1s stay, and so does NaN. A Series keeps its labels.

    Parameters
    ----------
    y
        Proportions, from 0 to 1.
    delta
        From 0 to 1, for all of `y` or for each. 0.5 changes nothing, more raises y, and less lowers it.

    Examples
    --------
    >>> float(perturb(0.25, 0.75))
    0.5
    """
    shares, factor = as_numbers("y", y), as_numbers("delta", delta)
    if (outside := (shares < 0) | (shares > 1)).any():
        raise PropregError(f"`y` must lie from 0 to 1, but has {listed(shares[outside])}. Divide percentages by 100.")
    if (outside := ~((factor >= 0) & (factor <= 1))).any():
        raise PropregError(f"`delta` must lie from 0 to 1, where 0.5 changes nothing; not {listed(factor[outside])}.")
    try:
        raised, lowered = shares * factor, (1 - shares) * (1 - factor)
    except ValueError:
        raise PropregError(
            f"`y` has shape {shares.shape} and `delta` has {factor.shape}. Give one delta, or one for each y."
        ) from None
    if (raised + lowered == 0).any():
        raise PropregError("A `y` of 0 has no perturbation by a `delta` of 1, nor 1 by 0. Use a delta between them.")
    result = raised / (raised + lowered)
    return pd.Series(result, y.index, name=y.name) if isinstance(y, pd.Series) and result.shape == y.shape else result


def positions_of(model: Model, rows: Any) -> np.ndarray:
    """Where the rows are among those fitted, given their labels or a True or False for each."""
    frame = model.frame
    index, labels = frame.index, several(rows)
    if labels and all(isinstance(each, bool | np.bool_) or each is pd.NA for each in labels):
        # As in pandas' own masks, a missing flag chooses nothing.
        flags = pd.Series(labels, rows.index if isinstance(rows, pd.Series) else None, "boolean").fillna(False)
        given = flags if isinstance(rows, pd.Series) else flags.to_numpy(bool)
        positions = np.flatnonzero(on_rows_used(frame, "rows", given, "flags"))
    else:
        if absent := [each for each in labels if not pd.api.types.is_hashable(each) or each not in index]:
            raise PropregError(
                f"`rows` has {listed(map(repr, absent))}, which the fitted rows do not. Give labels of the data's "
                f"index, such as {listed(index[:3])}; for positions, pass data.index[positions]."
            )
        positions = index.get_indexer_for(labels) if labels else np.empty(0, int)
        if len(np.unique(positions)) != len(labels):
            raise PropregError(
                "`rows` repeats a label, or has one that several rows share. Name each row once, or give a True or "
                "False for each row."
            )
    if not len(positions):
        raise PropregError("`rows` chooses none of the fitted rows. Name at least one.")
    return positions


def _renumbered(codes: np.ndarray) -> np.ndarray:
    return np.unique(codes, return_inverse=True)[1]


def _check_large_factor(frame: ModelFrame, keep: np.ndarray) -> None:
    """Its levels have no columns, so the check for aliased columns would not see one that is left empty."""
    factor, levels = stored_factor(frame.encoder.state), frame.designs["mu"].levels
    if factor is not None and levels is not None and len(emptied := np.setdiff1d(levels, levels[keep])):
        labels = frame.encoder.codings[factor["variable"]].levels
        raise PropregError(
            f"Dropping `rows` leaves no row with {factor['term']} = {listed(labels[each] for each in emptied)}, and so "
            "no estimate for it. Keep a row of each level, or fit the model again to the other rows."
        )


def without_rows(frame: ModelFrame, positions: np.ndarray) -> ModelFrame:
    """The rest of the rows. Their columns are cut, not computed anew, so `scale(x)` keeps its meaning.

    A grouping loses the levels that have no rows left, as it would in a fit to those rows alone.
    """
    keep = np.delete(np.arange(len(frame.index)), positions)
    if not len(keep):
        raise PropregError("`rows` names every row, so dropping them leaves nothing to fit. Name fewer.")

    _check_large_factor(frame, keep)
    occurring = {term.name: np.unique(term.index[keep]) for design in frame.designs.values() for term in design.groups}

    def cut_levels(grouping: str, levels: tuple) -> tuple:
        return tuple(levels[each] for each in occurring[grouping])

    def cut(array: np.ndarray | None) -> Any:
        return None if array is None else np.asfortranarray(array[keep])

    def cut_design(design: Design) -> Design:
        groups = tuple(
            replace(
                term,
                values=cut(term.values),
                index=_renumbered(term.index[keep]),
                levels=cut_levels(term.name, term.levels),
            )
            for term in design.groups
        )
        smooths = tuple(
            replace(term, covariates=cut(term.covariates), multiplier=cut(term.multiplier)) for term in design.smooths
        )
        matrix, offset, levels = cut(design.matrix), cut(design.offset), cut(design.levels)
        return replace(design, matrix=matrix, offset=offset, groups=groups, smooths=smooths, levels=levels)

    group_levels = {name: cut_levels(name, levels) for name, levels in frame.encoder.group_levels.items()}
    return replace(
        frame,
        encoder=replace(frame.encoder, group_levels=group_levels),
        response=frame.response[keep],
        designs={name: cut_design(design) for name, design in frame.designs.items()},
        weights=cut(frame.weights),
        clusters=None if frame.clusters is None else np.apply_along_axis(_renumbered, 0, frame.clusters[keep]),
        rows=frame.rows[keep],
        index=frame.index[keep],
        data=frame.data.iloc[keep],
    )


def with_responses(frame: ModelFrame, positions: np.ndarray, values: np.ndarray) -> ModelFrame:
    """The frame with other responses in these rows."""
    response = frame.response.copy()
    # An interval becomes the exact value.
    response[positions] = values[:, None] if frame.has_intervals else values
    name = frame.response_name
    return replace(frame, response=response, data=frame.data.assign(**{name: response} if name in frame.data else {}))


def perturbed_responses(model: Model, positions: np.ndarray, delta: float) -> np.ndarray:
    """These rows' responses after `perturb`, on the user's scale. Counts keep their trials and stay whole."""
    response = model.response
    if response.trials is not None:
        trials = response.trials[positions]
        successes = np.round(trials * perturb(response.y[positions] / trials, delta))
        return successes if model.endog.ndim == 1 else np.column_stack([successes, trials - successes])
    if model.unbounded:
        raise PropregError(
            f"`delta` moves a proportion, and the {model.family.name} family's response has no bounds. "
            "Give the rows' new responses as `values`."
        )
    y = response.y[positions]
    return np.where((y == 0) | (y == 1), model.endog[positions], response.origin + response.unit * perturb(y, delta))
