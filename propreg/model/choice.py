"""Suiting a family to the response: the default one, the rows on each bound, and the cutpoints that they need."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from propreg.families import find_family
from propreg.families.base import Family
from propreg.families.intervals import is_own_class
from propreg.families.masses import ENDS
from propreg.families.ordered import CUTPOINTS, is_ordered
from propreg.families.rounding import comes_near, missed_by_rounding
from propreg.families.supports import Bounds, Proportion
from propreg.formula import ModelFrame
from propreg.priors import Priors


def suited(
    frame: ModelFrame, family: str | Family | None, bounds: Bounds, priors: Priors | None
) -> tuple[ModelFrame, Family]:
    """The frame as it will be fitted, and the family that `family=` and the frame's formulas ask for."""
    masses = tuple(end for end in ENDS if end in frame.designs)
    chosen = find_family(default_family(frame, bounds, masses) if family is None else family, masses)
    frame = _with_class_remarks(on_bounds(frame, chosen, bounds), chosen, bounds)
    named = {*frame.designs, *(priors if isinstance(priors, Mapping) else ())}
    return frame, _without_spare_cutpoint(chosen, frame.response, bounds, named)


def default_family(frame: ModelFrame, bounds: Bounds, masses: Collection[str]) -> str:
    """The name of the family that `family=None` gives. `masses` are the bounds that have a formula of their own."""
    if frame.response.ndim == 2 and not frame.has_intervals:
        return "binomial" if (frame.response.sum(axis=1) == 1).all() else "vibb"
    response, (low, high) = _exact_values(frame), bounds or (0.0, 1.0)
    on_bound, reached = np.zeros(len(response), dtype=bool), False
    for bound in (low, high):
        exact, missed = response == bound, missed_by_rounding(response, bound, low, high)
        on_bound |= exact | missed
        # Among rows that truly come that near, one within rounding of the bound is just the nearest of them.
        reached |= bool(exact.any() or (missed.any() and not comes_near(response, bound, low, high)))
    if on_bound.all() and (low, high) == (0, 1):
        return "binomial"
    return "ordvib" if reached and not masses else "vib"


def _exact_values(frame: ModelFrame) -> np.ndarray:
    """The response, with NaN in a row that is an interval."""
    given = frame.response
    return np.where(given[:, 0] == given[:, 1], given[:, 0], np.nan) if frame.has_intervals else given


def on_bounds(frame: ModelFrame, family: Family, bounds: Bounds) -> ModelFrame:
    """The frame with each response that misses a bound by rounding set to that bound, and a remark that counts them.

    A value just inside a bound on which the family has no probability is left there, where it has a density.
    """
    support, values = family.support, _exact_values(frame)
    if values.ndim > 1 or not support.bounded:
        return frame
    response, remarks = frame.response, []
    low, high = bounds or (0.0, 1.0)
    for end, bound in zip(ENDS, (low, high), strict=True):
        missed = missed_by_rounding(values, bound, low, high)
        if not missed.any():
            continue
        held = end in family.masses or not isinstance(support, Proportion)
        response = response.copy()
        response[missed if held else missed & ((values < low) | (values > high))] = bound
        found = f"In {missed.sum():,} of the rows the response misses {bound:g} only by floating-point rounding"
        remarks.append(
            f"{found}, and is taken to be {bound:g}."
            if held
            else f"{found}. This model has no probability on that bound, so they are fitted as they stand, just inside "
            f"it. If they mean {bound:g}, use family='ordvib' or 'ordbeta'."
        )
    return replace(frame, response=response, remarks=(*frame.remarks, *remarks)) if remarks else frame


def _with_class_remarks(frame: ModelFrame, family: Family, bounds: Bounds) -> ModelFrame:
    """The frame with remarks on how its intervals are read."""
    if not frame.has_intervals:
        return frame
    given = frame.response
    coarse = (given[:, 0] < given[:, 1]).sum()
    remarks = [f"In {coarse:,} of the rows the response is known only to an interval."] if coarse else []
    remarks += [
        f"The rows at exactly {bound:g} are taken to be a class of their own, so the interval beside it leaves it out."
        for side, bound in enumerate(bounds or (0.0, 1.0))
        if ENDS[side] in family.masses and is_own_class(given, side, bound)
    ]
    return replace(frame, remarks=(*frame.remarks, *remarks))


def _without_spare_cutpoint(family: Family, response: np.ndarray, bounds: Bounds, named: Collection[str]) -> Family:
    """An ordered family on a response that reaches one bound only has no use for the other's cutpoint.

    It stays if it is among the parameters that the call has `named`, by a prior or a formula.
    """
    if not is_ordered(family):
        return family
    low, high = bounds or (0.0, 1.0)
    exact = response if response.ndim == 1 else response[response[:, 0] == response[:, 1]]
    reached = [end for end, bound in zip(ENDS, (low, high), strict=True) if (exact == bound).any()]
    kept = [end for end in ENDS if end in reached or CUTPOINTS[end] in named]
    return find_family(family, kept) if reached else family
