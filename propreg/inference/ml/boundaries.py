"""Which coefficients have an ordinary maximum, and which lie on a boundary or at infinity."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from propreg.errors import listed
from propreg.inference.ml.flatness import OwnRows, curves_everywhere, flat_directions, involved, is_flat
from propreg.inference.ml.optima import CONVERGED, Choice
from propreg.inference.ml.separation import Separation, separation, separation_note
from propreg.model.model import Model
from propreg.model.predictors import EDGE
from propreg.numerics.matrices import block_diagonal

# A constant with a flat likelihood this far from 0 on its link's scale was on its way to the end of its range.
_BOUND_FOR_EDGE = 5.0
# Under separation the optimiser never arrives, and with a Cauchy link it creeps. This near, it has all that matters.
_NEAR_SUPREMUM = 1e-3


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
    separations: tuple[Separation, ...] = ()
    notes: tuple[str, ...] = ()

    @classmethod
    def none(cls, model: Model, theta: np.ndarray) -> "Boundaries":
        """For an estimate that is known to be finite and inside its range."""
        size, names = model.layout.fixed.stop, sum(len(predictor.names) for predictor in model.predictors)
        return cls(theta, np.eye(size), np.ones(names, dtype=bool), np.zeros((size, 0)), np.zeros(names))

    def arrived(self, gain: float) -> bool:
        """Whether a search that ended here with this gain has converged."""
        return gain < (_NEAR_SUPREMUM if self.infinite.any() else CONVERGED)


def constants_at_limits(
    model: Model, x: np.ndarray, hessians: np.ndarray, converged: np.ndarray, limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each of a batch's optima, `Boundaries.theta`; and which entries are held, as flat constants or on a limit.

    The `limits` are shaped (2, fit, entry).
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
    converged, hessians, limits = optimum.gain < CONVERGED, optimum.hessian[None], np.empty((2, 1, len(optimum.x)))
    limits[0], limits[1] = choice.box.low, choice.box.high
    inside = ((limits[0] < optimum.x) & (optimum.x < limits[1]))[0, fixed].all()
    if inside and curves_everywhere(model, hessians, np.array([model.total_weight]), fixed):
        return Boundaries.none(model, optimum.x.copy())
    (theta,), (held,) = constants_at_limits(model, optimum.x[None], hessians, np.array(converged), limits)
    found = look_closely(model, OwnRows.of(model, theta), theta, optimum.hessian, converged, held)
    notes = [separation_note(model, each) for each in found.separations]
    if (on_boundary := ~found.regular & (found.infinite == 0)).any():
        notes.append(_boundary_note(model, on_boundary, choice.reduced))
    return replace(found, notes=tuple(notes))


def look_closely(
    model: Model, rows: OwnRows, theta: np.ndarray, hessian: np.ndarray, converged: bool, held: np.ndarray
) -> Boundaries:
    """The boundaries, without their notes, given what `constants_at_limits` has found."""
    free, regular, undetermined, infinite, separations = [], [], [], [], []
    for slot, predictor in enumerate(model.predictors):
        parameter, axes = predictor.parameter, np.eye(predictor.width)
        flat = axes[:, :0] if predictor.constant else flat_directions(model, rows, slot, theta, hessian, converged)
        # For one that shapes a tail or may be infinite, the end of its range is a simpler model, and no separation.
        if separated := flat.size and parameter.reduced is None and not parameter.may_be_infinite:
            separations.append(separation(model, rows, slot, flat))
        infinite.append(separations[-1].limits if separated else np.zeros(len(predictor.names)))
        undetermined.append(flat if separated else flat[:, :0])
        fixed = np.hstack([flat, axes[:, held[predictor.span]]])
        free.append(linalg.null_space(fixed.T) if flat.size else axes[:, ~held[predictor.span]])
        regular.append(~involved(predictor, rows.inverses[slot], fixed) if fixed.size else infinite[-1] == 0)
    directions = block_diagonal(free), np.concatenate(regular), block_diagonal(undetermined)
    return Boundaries(theta, *directions, np.concatenate(infinite), tuple(separations))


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
