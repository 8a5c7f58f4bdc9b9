"""Newton's method for a maximum inside a box."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

#: objective(x, hessian) gives the value, the gradient and, if asked, the Hessian.
Objective = Callable[[np.ndarray, bool], tuple]

_REACH = 3.0
_MOST_NEARBY = 12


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
    return scale[:, None] * vectors / np.sqrt(np.maximum(np.abs(eigenvalues), 1e-9))


def _damped_root(information: np.ndarray, gradient: np.ndarray, units: np.ndarray) -> np.ndarray:
    """`inverse_root`, with enough added to the diagonal that no entry of Newton's step is many units long."""
    damping = 1e-13
    while True:
        root = inverse_root(information + np.diag(damping / units**2))
        step = root @ (gradient @ root) / units
        excess = np.abs(step).max() / _REACH
        if not excess > 1:
            return root
        # About the curvature along the step, times what it overshoots by.
        damping = max(4 * damping, (gradient * units) @ step / (step @ step) * excess)


@dataclass(frozen=True)
class Box:
    """Limits on x, and for each entry a move that is large. `steep` marks entries that settle for any of the rest."""

    units: np.ndarray
    low: np.ndarray | float = -np.inf
    high: np.ndarray | float = np.inf
    steep: np.ndarray | bool = True


# A trial step may overflow. Its value is then not finite, and the search turns it down.
@np.errstate(over="ignore", invalid="ignore")
def climb(objective: Objective, x: np.ndarray, box: Box, tolerance: float, most_steps: int = 200) -> Peak:
    """Climb from x until the gain is under the tolerance."""
    x = np.clip(x, box.low, box.high)
    value, gradient, hessian = objective(x, True)
    gain = np.inf
    nearby: list[np.ndarray] = []
    for _ in range(most_steps):
        if not np.isfinite(value + hessian.sum() + gradient.sum()):
            return Peak(x, -np.inf, hessian, np.inf)
        free = ((x > box.low) | (gradient > 0)) & ((x < box.high) | (gradient < 0))
        if not free.any():
            return Peak(x, value, hessian, 0.0)
        root = _damped_root(-hessian[free][:, free], gradient[free], box.units[free])
        whitened = _shortest_mix(np.array([gradient, *nearby])[:, free] @ root)
        gain, step = float(whitened @ whitened), np.zeros_like(x)
        step[free] = root @ whitened
        if gain < tolerance:
            # A tiny last step doubles the digits of x, and changes nothing else that matters.
            x = np.clip(x + step, box.low, box.high) if np.abs(step / box.units).max() < 1e-4 else x
            break
        reached, beyond = _search(_mover(objective, x, step, box, hessian, free), value, step, gain)
        if reached is None and (beyond is None or len(nearby) == _MOST_NEARBY):
            break
        nearby = [] if beyond is None else [gradient, beyond, *nearby][:_MOST_NEARBY]
        if reached is not None:
            x = reached[0]
            value, gradient, hessian = objective(x, True) if reached[3] is None else reached[1:]
    return Peak(x, value, hessian, gain)


def _shortest_mix(gradients: np.ndarray) -> np.ndarray:
    """At a kink the gradient jumps. The shortest average of its values nearby points along the crest."""
    if len(gradients) == 1:
        return gradients[0]
    from scipy.optimize import nnls

    shares = nnls(np.vstack([gradients.T, np.ones(len(gradients))]), np.r_[0 * gradients[0], 1], maxiter=1000)[0]
    return shares @ gradients / shares.sum() if shares.any() else gradients[0]


def _mover(
    objective: Objective, x: np.ndarray, step: np.ndarray, box: Box, hessian: np.ndarray, free: np.ndarray
) -> Callable[[float], tuple]:
    """A function from a step's length to the point that it reaches, with the objective there.

    A mixture's likelihood can be a narrow, curved ridge. A straight step falls off; the steep entries climb back.
    """
    steep = free & box.steep
    root = inverse_root(-hessian[steep][:, steep]) if 0 < steep.sum() < free.sum() else None

    def attempt(length: float) -> tuple:
        moved = np.clip(x + length * step, box.low, box.high)
        reached = (moved, *objective(moved, length == 1 and root is None))
        if root is None or not np.isfinite(reached[1] + reached[2].sum()):
            return reached
        back = moved.copy()
        back[steep] += root @ (reached[2][steep] @ root)
        back = np.clip(back, box.low, box.high)
        settled = (back, *objective(back, False))
        return settled if settled[1] > reached[1] else reached

    return attempt


def _search(
    attempt: Callable[[float], tuple], value: float, step: np.ndarray, gain: float
) -> tuple[tuple | None, np.ndarray | None]:
    """A point along the step that is no lower, if there is one; and the gradient just past it if it had to be short."""
    length, enough = 1.0, value - 1e-13 * (abs(value) + 100)
    reached = rejected = attempt(length)
    while not reached[1] >= enough and length > 1e-9:
        length /= 4
        rejected, reached = reached, attempt(length)
    # Far out on an exponential slope Newton's steps are too short.
    while 1 <= length < 32 and reached[2] @ step > 0.3 * gain / length**2:
        further = attempt(2 * length)
        if not further[1] > reached[1]:
            break
        length, reached = 2 * length, further
    beyond = rejected[2] if length < 0.01 and np.isfinite(rejected[2]).all() else None
    return reached if reached[1] >= enough else None, beyond
