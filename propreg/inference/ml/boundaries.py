"""Which coefficients have an ordinary maximum, and which lie on a boundary or at infinity."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from propreg.errors import listed
from propreg.inference.ml.flatness import curves_everywhere, flat_directions, involved
from propreg.inference.ml.optima import CONVERGED, Choice
from propreg.inference.ml.separation import separation
from propreg.model.model import Model
from propreg.model.predictors import EDGE

# A constant with a flat likelihood this far from 0 on its link's scale was on its way to the end of its range.
BOUND_FOR_EDGE = 5.0


@dataclass(frozen=True)
class Boundaries:
    """What an optimum says of the fixed coefficients.

    Attributes
    ----------
    theta
        The optimum, with each constant that was on its way to an end of its range put there.
    free
        Orthonormal columns that span the directions in which it is an ordinary maximum.
    regular
        For each of the predictors' names, whether it has a standard error.
    undetermined, infinite
        As in `Maximum`, for the fixed coefficients.
    """

    theta: np.ndarray
    free: np.ndarray
    regular: np.ndarray
    undetermined: np.ndarray
    infinite: np.ndarray
    notes: tuple[str, ...] = ()

    @classmethod
    def none(cls, model: Model, theta: np.ndarray) -> "Boundaries":
        """For an estimate that is known to be finite and inside its range."""
        size, names = model.layout.fixed.stop, sum(len(predictor.names) for predictor in model.predictors)
        return cls(theta, np.eye(size), np.ones(names, dtype=bool), np.zeros((size, 0)), np.zeros(names))


def find_boundaries(model: Model, choice: Choice) -> Boundaries:
    """Examine an optimum, whose x and Hessian begin with the fixed coefficients."""
    optimum = choice.optimum
    theta, converged = optimum.x.copy(), optimum.gain < CONVERGED
    low, high = (np.broadcast_to(ends, theta.shape) for ends in (choice.box.low, choice.box.high))
    if ((low < theta) & (theta < high))[model.layout.fixed].all() and curves_everywhere(model, optimum.hessian):
        return Boundaries.none(model, theta)
    free, regular, undetermined, infinite, notes = [], [], [], [], []
    for slot, predictor in enumerate(model.predictors):
        span, parameter = predictor.span, predictor.parameter
        flat = flat_directions(model, slot, theta, optimum.hessian, converged)
        # For one that shapes a tail or may be infinite, the end of its range is a simpler model, and no separation.
        separated = flat.size and not predictor.constant and parameter.reduced is None and not parameter.may_be_infinite
        limits = np.zeros(len(predictor.names))
        if separated:
            limits, note = separation(model, slot, theta, flat)
            notes.append(note)
        elif flat.size and predictor.constant and abs(theta[span.start]) > BOUND_FOR_EDGE:
            theta[span] = np.clip(np.copysign(EDGE, theta[span]), low[span], high[span])
        on_limit = (theta[span] <= low[span]) | (theta[span] >= high[span])
        held = np.hstack([flat, np.eye(predictor.width)[:, on_limit]])
        free.append(linalg.null_space(held.T) if held.size else np.eye(predictor.width))
        regular.append(~involved(predictor, held))
        undetermined.append(flat if separated else flat[:, :0])
        infinite.append(limits)
    all_regular, all_infinite = np.concatenate(regular), np.concatenate(infinite)
    if (on_boundary := ~all_regular & (all_infinite == 0)).any():
        notes.append(_boundary_note(model, on_boundary, choice.reduced))
    return Boundaries(
        theta, linalg.block_diag(*free), all_regular, linalg.block_diag(*undetermined), all_infinite, tuple(notes)
    )


def coefficient_names(model: Model) -> list[str]:
    """The names to which `Boundaries.regular` belongs."""
    return [name for predictor in model.predictors for name in predictor.names]


def _boundary_note(model: Model, on_boundary: np.ndarray, reduced: bool) -> str:
    if reduced:
        fixed = [each.parameter for each in model.predictors if each.parameter.reduced is not None]
        values = " and ".join(f"{parameter.name} = {parameter.reduced:g}" for parameter in fixed)
        cause = f"The estimate is on the boundary {values}, where the family reduces to a simpler one."
    else:
        cause = "The estimate is on a boundary of its range, or the likelihood is flat there."
    names = listed(np.array(coefficient_names(model))[on_boundary], 12)
    return f"{cause} There is no standard error for {names}; the others are computed with that held fixed."
