"""Telling the user when an estimate lies at one of the limits that keep a robust family in order."""

import math
from collections.abc import Mapping

import numpy as np

from propreg.model.model import Model

Ranges = Mapping[str, tuple[float, float]]


def guard_notes(model: Model, thetas: np.ndarray, guards: Ranges, spans: Ranges, closeness: float) -> tuple[str, ...]:
    """A sentence for each limit that a fifth of the draws come within this relative distance of.

    A regressed parameter is judged at the mean of the draws, and by a twentieth of its rows.
    """
    notes = []
    for slot, predictor in enumerate(() if model.allowance.held else model.predictors):
        name, parameter = predictor.name, predictor.parameter
        limits = [
            (limit, side, is_guard)
            for ranges, is_guard in ((guards, True), (spans, False))
            for limit, side in zip(ranges.get(name, ()), (-1, 1), strict=False)
            if math.isfinite(limit) and limit not in (0, parameter.reduced)
        ]
        if not limits:
            continue
        if predictor.constant:
            eta, share = thetas[:, predictor.span.start], 0.2
        else:
            eta, share = model.likelihood.each_row(thetas.mean(axis=0), "eta", slot=slot)[0], 0.05
        for limit, side, is_guard in limits:
            # A span limits a regressed parameter's average, not its rows.
            values = predictor.link.inverse(eta if is_guard or predictor.constant else eta.mean())
            if np.mean(side * (values - limit) > -closeness * abs(limit)) > share:
                notes.append(_note(name, limit, side, is_guard, limit in (parameter.low, parameter.high)))
    return tuple(notes)


def _note(name: str, limit: float, side: int, is_guard: bool, is_range: bool) -> str:
    where = f"its {'upper' if side > 0 else 'lower'} limit of {limit:.4g}"
    if is_range:
        return f"{name} presses against {where}, the end of the range that this family covers."
    if is_guard:
        return (
            f"{name} is at {where}: the outliers are as widely spread, beside the other rows, as the model allows. "
            "The coefficients are sound, but check those rows for errors."
        )
    return (
        f"{name} is at {where}: the model takes at most half of the rows to be more widely spread than the rest. "
        "The coefficients are sound, but a formula for phi may describe the spread better."
    )
