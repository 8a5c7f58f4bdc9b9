"""Newton's method for a maximum inside a box."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

#: objective(x, hessian) gives the value, the gradient and, if asked, the Hessian.
Objective = Callable[[np.ndarray, bool], tuple]


@dataclass(frozen=True)
class Peak:
    """Where a climb ended. `gain` is twice the rise that one more step promises."""

    x: np.ndarray
    value: float
    hessian: np.ndarray
    gain: float


def inverse_root(information: np.ndarray) -> np.ndarray:
    """A matrix S with S S' the inverse of `information`, whose eigenvalues are made positive if they are not."""
    factor, failed = lapack.dpotrf(information)
    if not failed:
        return lapack.dtrtri(factor)[0]
    scale = 1 / np.sqrt(np.maximum(np.abs(np.diag(information)), 1e-300))
    eigenvalues, vectors = np.linalg.eigh(np.clip(information * scale * scale[:, None], -1e6, 1e6))
    return scale[:, None] * vectors / np.sqrt(np.maximum(np.abs(eigenvalues), 1e-4))


def climb(
    objective: Objective,
    x: np.ndarray,
    units: np.ndarray,
    tolerance: float,
    low: np.ndarray | float = -np.inf,
    high: np.ndarray | float = np.inf,
    most_steps: int = 200,
) -> Peak:
    """Climb from x until the gain is under the tolerance. A step moves each entry by a few `units` at most."""
    x = np.clip(x, low, high)
    value, gradient, hessian = objective(x, True)
    gain, beyond = np.inf, None
    for _ in range(most_steps):
        if not np.isfinite(value + hessian.sum() + gradient.sum()):
            return Peak(x, -np.inf, hessian, np.inf)
        free = np.flatnonzero(((x > low) | (gradient > 0)) & ((x < high) | (gradient < 0)))
        if not free.size:
            return Peak(x, value, hessian, 0.0)
        # The damping bounds a step along a flat direction, and fades as the gradient does.
        damping = np.abs(gradient) / (10 * units) + 1e-13 / units**2
        root = inverse_root((np.diag(damping) - hessian)[np.ix_(free, free)])
        whitened = gradient[free] @ root
        if beyond is not None:
            # At a kink the gradient jumps. The shortest mix of its two values points along the ridge.
            jump = beyond[free] @ root - whitened
            whitened = whitened + jump * np.clip(-(whitened @ jump) / max(jump @ jump, 1e-300), 0, 1)
        gain, step = float(whitened @ whitened), np.zeros_like(x)
        if gain < tolerance:
            break
        step[free] = root @ whitened

        length, enough, at_kink, beyond = 1.0, value - 1e-13 * (abs(value) + 100), beyond is not None, None
        trial = objective(moved := np.clip(x + step, low, high), True)
        while not trial[0] >= enough and length > 1e-9:
            length, rejected = length / 4, trial
            trial = objective(moved := np.clip(x + length * step, low, high), False)
        if length < 0.01 and np.isfinite(rejected[1]).all():
            beyond = rejected[1]
        if not trial[0] >= enough:
            if at_kink or beyond is None:
                break
            continue
        # Far out on an exponential slope Newton's steps are too short.
        while 1 <= length < 32 and trial[1] @ step > 0.3 * gain / length**2:
            further = objective(candidate := np.clip(x + 2 * length * step, low, high), False)
            if not further[0] > trial[0]:
                break
            length, moved, trial = 2 * length, candidate, further
        x = moved
        value, gradient, hessian = trial if trial[2] is not None else objective(x, True)
    return Peak(x, value, hessian, gain)
