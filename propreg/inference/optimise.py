"""Newton's method for a maximum inside a box, with a line search that copes with ridges and kinks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from propreg.importing import first_use

#: objective(x, hessian) gives the value, the gradient and, if `hessian` is true, the Hessian.
Objective = Callable[[np.ndarray, bool], tuple]

# No entry of a step is longer than this many of its units, beyond which a quadratic is a poor guide.
_LONGEST_STEP = 3.0
# Damping starts too small to matter, and each try multiplies it by at least the second number.
_LEAST_DAMPING, _DAMPING_GROWTH = 1e-13, 4.0
# Once converged, a step shorter than this many units is taken without a look: it doubles the digits of x.
_POLISHING_STEP = 1e-4
# At a kink, the direction comes from at most this many gradients on its sides.
_MOST_NEARBY = 12
# The line search divides a rejected length by this, down to the second number.
_BACKTRACK, _SHORTEST_LENGTH = 4.0, 1e-9
# A length under this means that a kink lies just ahead, since a smooth function would take far more of Newton's step.
_KINK_LENGTH = 0.01
# The length is doubled while the slope keeps this share of its size, up to the second number.
_STILL_STEEP, _LONGEST_LENGTH = 0.3, 32.0
# Rounding may lower a sum of log-densities by this share of its size, plus that of the second number.
_ROUNDING, _TYPICAL_SUM = 1e-13, 100.0
# Limits for a matrix with a unit diagonal that is not positive definite: on its entries, and on its eigenvalues.
_LARGEST_ENTRY, _LEAST_EIGENVALUE = 1e6, 1e-9


@dataclass(frozen=True)
class Optimum:
    """Where a search ended.

    Attributes
    ----------
    gain
        Newton's decrement g' (-H)^-1 g: twice the rise that one more step promises, and for a log-likelihood the
        squared distance to the maximum in standard errors.
    """

    x: np.ndarray
    value: float
    hessian: np.ndarray
    gain: float


@dataclass(frozen=True)
class Box:
    """Where x may lie.

    Attributes
    ----------
    units
        For each entry, a move that is large.
    low, high
        The limits.
    steep
        Marks the entries that have a well-defined best value whatever the others are.
    """

    units: np.ndarray
    low: np.ndarray | float = -np.inf
    high: np.ndarray | float = np.inf
    steep: np.ndarray | bool = True


class _Point(NamedTuple):
    """The objective at x. The Hessian is None unless it was asked for."""

    x: np.ndarray
    value: float
    gradient: np.ndarray
    hessian: np.ndarray


class _SearchResult(NamedTuple):
    """A point that is no lower than the start, if one was found; and the gradient past a kink, if one was met."""

    reached: _Point | None
    past_kink: np.ndarray | None


# A trial step may overflow. Its value is then not finite, and the search turns it down.
@np.errstate(over="ignore", invalid="ignore")
def maximise(objective: Objective, x: np.ndarray, box: Box, tolerance: float, most_steps: int = 200) -> Optimum:
    """Take Newton's steps from x until the gain is under the tolerance."""
    here, gain = _evaluate(objective, x, box, hessian=True), np.inf
    nearby: list[np.ndarray] = []
    for _ in range(most_steps):
        x, value, gradient, hessian = here
        if not np.isfinite(value + hessian.sum() + gradient.sum()):
            return Optimum(x, -np.inf, hessian, np.inf)
        # An entry on a limit stays there unless the gradient points back inside.
        free = ((x > box.low) | (gradient > 0)) & ((x < box.high) | (gradient < 0))
        if not free.any():
            return Optimum(x, value, hessian, 0.0)
        # With S S' = (-H)^-1, Newton's step is S (S' g) and the gain is |S' g|^2.
        root = _damped_root(-hessian[free][:, free], gradient[free], box.units[free])
        whitened = _shortest_average(np.array([gradient, *nearby])[:, free] @ root)
        gain, step = float(whitened @ whitened), np.zeros_like(x)
        step[free] = root @ whitened
        if gain < tolerance:
            polishing = np.abs(step / box.units).max() < _POLISHING_STEP
            return Optimum(np.clip(x + step, box.low, box.high) if polishing else x, value, hessian, gain)
        reached, past_kink = _line_search(_path(objective, here, step, box, free), value, step, gain)
        if reached is None and (past_kink is None or len(nearby) == _MOST_NEARBY):
            break
        nearby = [] if past_kink is None else [gradient, past_kink, *nearby][:_MOST_NEARBY]
        if reached is not None:
            here = _evaluate(objective, reached.x, box, hessian=True) if reached.hessian is None else reached
    return Optimum(here.x, here.value, here.hessian, gain)


def inverse_root(information: np.ndarray) -> np.ndarray:
    """A matrix S with S S' the inverse of `information`, whose eigenvalues are made positive if they are not."""
    factor, failed = lapack.dpotrf(information)
    if not failed:
        return lapack.dtrtri(factor)[0]
    scale = 1 / np.sqrt(np.maximum(np.abs(np.diag(information)), np.finfo(float).tiny))
    eigenvalues, vectors = np.linalg.eigh(
        np.clip(information * scale * scale[:, None], -_LARGEST_ENTRY, _LARGEST_ENTRY)
    )
    return scale[:, None] * vectors / np.sqrt(np.maximum(np.abs(eigenvalues), _LEAST_EIGENVALUE))


def _evaluate(objective: Objective, x: np.ndarray, box: Box, hessian: bool) -> _Point:
    """The objective at the point of the box that is nearest to x."""
    inside = np.clip(x, box.low, box.high)
    return _Point(inside, *objective(inside, hessian))


def _damped_root(information: np.ndarray, gradient: np.ndarray, units: np.ndarray) -> np.ndarray:
    """`inverse_root`, with enough added to the diagonal that the step is not too long (Levenberg and Marquardt)."""
    damping = _LEAST_DAMPING
    while True:
        root = inverse_root(information + np.diag(damping / units**2))
        step = root @ (gradient @ root) / units
        excess = np.abs(step).max() / _LONGEST_STEP
        if not excess > 1:
            return root
        # The curvature along the step is g's / s's, and multiplying it by the excess would shorten the step enough.
        damping = max(_DAMPING_GROWTH * damping, (gradient * units) @ step / (step @ step) * excess)


def _shortest_average(gradients: np.ndarray) -> np.ndarray:
    """The shortest convex combination of the rows. At a kink the gradient jumps, and this points along the crest."""
    if len(gradients) == 1:
        return gradients[0]
    with first_use:
        from scipy.optimize import nnls

    # Minimise |G' w|^2 + (sum(w) - 1)^2 over w >= 0. The solution is proportional to the one with sum(w) = 1.
    system, target = np.vstack([gradients.T, np.ones(len(gradients))]), np.r_[np.zeros(gradients.shape[1]), 1]
    shares = nnls(system, target, maxiter=1000)[0]
    return shares @ gradients / shares.sum() if shares.any() else gradients[0]


def _path(
    objective: Objective, start: _Point, step: np.ndarray, box: Box, free: np.ndarray
) -> Callable[[float], _Point]:
    """A function from a step's length to the point that it reaches.

    A mixture's likelihood can be a narrow, curved ridge. A straight step falls off it, so it is followed by a Newton
    step in the steep entries alone, which returns to the ridge.
    """
    steep = free & box.steep
    root = inverse_root(-start.hessian[steep][:, steep]) if 0 < steep.sum() < free.sum() else None

    def reach(length: float) -> _Point:
        # A full, straight step is nearly always kept, so its Hessian is computed in the same pass.
        straight = _evaluate(objective, start.x + length * step, box, hessian=length == 1 and root is None)
        if root is None or not np.isfinite(straight.value + straight.gradient.sum()):
            return straight
        back = straight.x.copy()
        back[steep] += root @ (straight.gradient[steep] @ root)
        on_ridge = _evaluate(objective, back, box, hessian=False)
        return on_ridge if on_ridge.value > straight.value else straight

    return reach


def _line_search(reach: Callable[[float], _Point], value: float, step: np.ndarray, gain: float) -> _SearchResult:
    """Look along a step, from a point with this value, for one that is no lower."""
    length, enough = 1.0, value - _ROUNDING * (abs(value) + _TYPICAL_SUM)
    reached = rejected = reach(length)
    while not reached.value >= enough and length > _SHORTEST_LENGTH:
        length /= _BACKTRACK
        rejected, reached = reached, reach(length)
    # Far out on an exponential slope Newton's steps are too short. The slope along the step began at `gain`.
    while 1 <= length < _LONGEST_LENGTH and reached.gradient @ step > _STILL_STEEP * gain / length**2:
        further = reach(2 * length)
        if not further.value > reached.value:
            break
        length, reached = 2 * length, further
    met_kink = length < _KINK_LENGTH and np.isfinite(rejected.gradient).all()
    return _SearchResult(reached if reached.value >= enough else None, rejected.gradient if met_kink else None)
