"""Suiting a family to the response: the default one, the rows on each bound, and the cutpoints that they need."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from propreg.families import find_family
from propreg.families.base import Family
from propreg.families.masses import ENDS
from propreg.families.ordered import CUTPOINTS
from propreg.families.rounding import comes_near, missed_by_rounding
from propreg.families.supports import Bounds, Proportion, Real
from propreg.formula import ModelFrame
from propreg.priors import Priors


def suited(frame: ModelFrame, family: str | None, bounds: Bounds, priors: Priors | None) -> tuple[ModelFrame, Family]:
    """The frame as it will be fitted, and the family that `family=` and the frame's formulas ask for."""
    masses = tuple(end for end in ENDS if end in frame.designs)
    chosen = find_family(default_family(frame.response, bounds, masses) if family is None else family, masses)
    frame = on_bounds(frame, chosen, bounds)
    named = {*frame.designs, *(priors if isinstance(priors, Mapping) else ())}
    return frame, _without_spare_cutpoint(chosen, frame.response, bounds, named)


def default_family(response: np.ndarray, bounds: Bounds, masses: Collection[str]) -> str:
    """The name of the family that `family=None` gives. `masses` are the bounds that have a formula of their own."""
    if response.ndim == 2:
        return "binomial" if (response.sum(axis=1) == 1).all() else "vibb"
    low, high = bounds or (0.0, 1.0)
    on_bound, reached = np.zeros(len(response), dtype=bool), False
    for bound in (low, high):
        exact, missed = response == bound, missed_by_rounding(response, bound, low, high)
        on_bound |= exact | missed
        # Among rows that truly come that near, one within rounding of the bound is just the nearest of them.
        reached |= exact.any() or (missed.any() and not comes_near(response, bound, low, high))
    if on_bound.all() and (low, high) == (0, 1):
        return "binomial"
    return "ordvib" if reached and not masses else "vib"


def on_bounds(frame: ModelFrame, family: Family, bounds: Bounds) -> ModelFrame:
    """The frame with each response that misses a bound by rounding set to that bound, and a remark that counts them.

    A value just inside a bound on which the family has no probability is left there, where it has a density.
    """
    support = family.support
    if frame.response.ndim > 1 or isinstance(support, Real):
        return frame
    response, remarks = frame.response, []
    low, high = bounds or (0.0, 1.0)
    for bound in (low, high):
        missed = missed_by_rounding(frame.response, bound, low, high)
        if not missed.any():
            continue
        held = not isinstance(support, Proportion) or (support.zero if bound == low else support.one)
        moved = missed if held else missed & ((response < low) | (response > high))
        response = np.where(moved, bound, response)
        found = f"In {missed.sum():,} of the rows the response misses {bound:g} only by floating-point rounding"
        remarks.append(
            f"{found}, and is taken to be {bound:g}."
            if held
            else f"{found}. This model has no probability on that bound, so they are fitted as they stand, just inside "
            f"it. If they mean {bound:g}, use family='ordvib' or 'ordbeta'."
        )
    return replace(frame, response=response, remarks=(*frame.remarks, *remarks)) if remarks else frame


def _without_spare_cutpoint(family: Family, response: np.ndarray, bounds: Bounds, named: Collection[str]) -> Family:
    """An ordered family on a response that reaches one bound only has no use for the other's cutpoint.

    It stays if it is among the parameters that the call has `named`, by a prior or a formula.
    """
    if not set(CUTPOINTS.values()) <= set(family.names):
        return family
    reached = [end for end, bound in zip(ENDS, bounds or (0.0, 1.0), strict=True) if (response == bound).any()]
    kept = tuple(end for end in ENDS if end in reached or CUTPOINTS[end] in named)
    return find_family(family.name, kept) if reached else family
