"""Which coefficients have an ordinary maximum, and which lie on a boundary or at infinity."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from propreg.errors import listed
from propreg.inference.ml.flatness import curves_everywhere, flat_directions, involved, is_flat
from propreg.inference.ml.optima import CONVERGED, Choice
from propreg.inference.ml.separation import separation
from propreg.model.model import Model
from propreg.model.predictors import EDGE
from propreg.numerics.matrices import block_diagonal

# A constant with a flat likelihood this far from 0 on its link's scale was on its way to the end of its range.
_BOUND_FOR_EDGE = 5.0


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


def constants_at_limits(
    model: Model, x: np.ndarray, hessians: np.ndarray, converged: np.ndarray, limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For the optima of a batch: x with each constant that was on its way to an end of its range put there; and which
    entries are held, since they lie on their `limits`, shaped (2, fit, entry), or are constants that do not matter.
    """
    flat = np.zeros(x.shape, bool)
    for slot, predictor in enumerate(model.predictors):
        if predictor.constant:
            flat[:, predictor.span.start] = is_flat(model, slot, x, hessians, converged)
    if flat.any():
        x = np.where(flat & (np.abs(x) > _BOUND_FOR_EDGE), np.clip(np.copysign(EDGE, x), *limits), x)
    return x, flat | (x <= limits[0]) | (x >= limits[1])


def find_boundaries(model: Model, choice: Choice) -> Boundaries:
    """Examine an optimum, whose x and Hessian begin with the fixed coefficients."""
    optimum, fixed = choice.optimum, model.layout.fixed
    converged, limits = optimum.gain < CONVERGED, np.empty((2, 1, len(optimum.x)))
    limits[0], limits[1] = choice.box.low, choice.box.high
    (theta,), (at_limit,) = constants_at_limits(
        model, optimum.x[None], optimum.hessian[None], np.array(converged), limits
    )
    if not at_limit[fixed].any() and curves_everywhere(
        model, optimum.hessian[None], np.array([model.total_weight]), fixed
    ):
        return Boundaries.none(model, theta)
    free, regular, undetermined, infinite, notes = [], [], [], [], []
    for slot, predictor in enumerate(model.predictors):
        parameter, held = predictor.parameter, np.eye(predictor.width)[:, at_limit[predictor.span]]
        flat = held[:, :0] if predictor.constant else flat_directions(model, slot, theta, optimum.hessian, converged)
        # For one that shapes a tail or may be infinite, the end of its range is a simpler model, and no separation.
        separated = flat.size and parameter.reduced is None and not parameter.may_be_infinite
        ends = np.zeros(len(predictor.names))
        if separated:
            ends, note = separation(model, slot, theta, flat)
            notes.append(note)
        held = np.hstack([flat, held])
        others = np.eye(predictor.width)[:, ~at_limit[predictor.span]]
        free.append(linalg.null_space(held.T) if flat.size else others)
        regular.append(~involved(predictor, held) if held.size else np.ones(len(ends), bool))
        undetermined.append(flat if separated else flat[:, :0])
        infinite.append(ends)
    all_regular, all_infinite = np.concatenate(regular), np.concatenate(infinite)
    if (on_boundary := ~all_regular & (all_infinite == 0)).any():
        notes.append(_boundary_note(model, on_boundary, choice.reduced))
    return Boundaries(
        theta, block_diagonal(free), all_regular, block_diagonal(undetermined), all_infinite, tuple(notes)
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
