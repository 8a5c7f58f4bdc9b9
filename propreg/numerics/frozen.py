"""Read-only arrays, so that a write to one of a fit's arrays fails instead of changing its later results."""

from dataclasses import fields, is_dataclass
from typing import TypeVar

import numpy as np

Holder = TypeVar("Holder")


def frozen(holder: Holder) -> Holder:
    """Make read-only an array, or every array within these records, tuples and dicts; and return the argument."""
    if isinstance(holder, np.ndarray):
        holder.setflags(write=False)
    elif is_dataclass(holder):
        frozen(getattr(holder, "__dict__", None) or [getattr(holder, field.name) for field in fields(holder)])
    elif isinstance(holder, dict):
        frozen(list(holder.values()))
    elif isinstance(holder, tuple | list):
        for item in holder:
            if not isinstance(item, str | int | float):
                frozen(item)
    return holder
