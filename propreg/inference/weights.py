"""What a fit's weights stand for."""

from dataclasses import replace

import numpy as np

from propreg.errors import PropregError
from propreg.formula import ModelFrame

# A count that was computed, as a share times a total, misses a whole number by a rounding error of about this.
_ROUNDING = 1e-9


def weighted(frame: ModelFrame, weight_type: str | None) -> tuple[ModelFrame, str | None]:
    """The frame, with any sampling weights scaled to average 1; and the kind of its weights, or None if it has none."""
    weights = frame.weights
    if weights is None:
        if weight_type is not None:
            raise PropregError("`weight_type` says what the `weights` stand for, and there are none. Leave it out.")
        return frame, None
    if weight_type is None:
        weight_type = "frequency" if (np.abs(weights - np.round(weights)) <= _ROUNDING * weights).all() else "sampling"
    if weight_type == "sampling":
        frame = replace(frame, weights=weights / weights.mean(), sampling=True)
    return frame, weight_type
