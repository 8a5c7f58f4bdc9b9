"""Directions along which the likelihood does not curve, and fits so exact that it has no maximum."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from propreg.errors import PropregError, listed
from propreg.model.model import Model
from propreg.model.predictors import Predictor
from propreg.numerics.arrays import Numbers
from propreg.numerics.matrices import is_definite

# A linear predictor whose standard error is this many of its units is not estimated at all.
_HOPELESS = 300.0
# Far out in a Cauchy tail the predictor is huge, and at a true maximum a sound error may be this many times its size.
_SOUND_ERROR = 10.0
# A coefficient that moves less than this along a unit direction, relative to the most that it can, moves by rounding.
_UNMOVED = 1e-4
# A spread under 1e-14 of the mean is rounding error. The information goes as the inverse square of the spread.
_ROUNDING_INFORMATION = 1e28
# For that test the mean's size is at least this many of its units.
_LEAST_SIZE = 1e3
# Rounding can stop the optimiser long before, so without a maximum a spread of 1e-7 units is taken for exact.
STALLED_INFORMATION = 1e14
# The rows that are fitted exactly have at least this share of the greatest curvature.
_EXACT_SHARE = 1e-6


class OwnRows(NamedTuple):
    """What a close look at an optimum needs of its response's rows, which in a stack are not the model's.

    Attributes
    ----------
    inverses, matrix
        By slot: the inverse of the predictor's `Basis`, and `Predictor.matrix`.
    each_row
        `Likelihood.each_row` at the optimum, for a quantity and a slot.
    """

    total_weight: float
    inverses: Sequence[np.ndarray]
    matrix: Callable[[int], np.ndarray]
    each_row: Callable[[str, int], np.ndarray]

    @classmethod
    def of(cls, model: Model, theta: np.ndarray) -> "OwnRows":
        return cls(
            model.total_weight,
            [each.basis.inverse for each in model.predictors],
            lambda slot: model.predictors[slot].matrix(),
            lambda what, slot: model.likelihood.each_row(theta, what, slot=slot)[0],
        )


def curves_everywhere(model: Model, hessians: np.ndarray, rows: np.ndarray, span: slice) -> np.ndarray:
    """For each of a batch's fits, a quick test that `flat_directions` would have no suspect in this span of theta."""
    least = _suspect_information(rows[:, None], np.repeat(model.units, [each.width for each in model.predictors])[span])
    return is_definite(-hessians[:, span, span] - least[:, None] * np.eye(least.shape[1]))


def is_flat(model: Model, slot: int, thetas: np.ndarray, hessians: np.ndarray, converged: np.ndarray) -> np.ndarray:
    """For each of a batch's fits, whether the likelihood does not curve in the constant that has this slot."""
    place = model.predictors[slot].span.start
    tolerated = _tolerated_error(thetas[:, place], model.units[slot], converged)
    return np.sqrt(np.abs(hessians[:, place, place])) * tolerated < 1


def flat_directions(
    model: Model, rows: OwnRows, slot: int, theta: np.ndarray, hessian: np.ndarray, converged: bool
) -> np.ndarray:
    """Orthonormal columns, in one predictor's coefficients, along which the likelihood does not curve."""
    predictor, unit = model.predictors[slot], model.units[slot]
    information, directions = np.linalg.eigh(-hessian[predictor.span, predictor.span])
    suspects = np.flatnonzero(np.abs(information) < _suspect_information(rows.total_weight, unit))
    if not suspects.size:
        return directions[:, suspects]
    matrix = rows.matrix(slot)
    tolerated = _tolerated_error(matrix @ theta[predictor.span], unit, converged)
    flat = [j for j in suspects if (np.abs(matrix @ directions[:, j]) > np.sqrt(abs(information[j])) * tolerated).any()]
    return directions[:, flat]


def _suspect_information(rows: Numbers, unit: Numbers) -> np.ndarray:
    """A direction with more information than this is not flat, so most directions need no look at the rows.

    A unit step along it moves row i by x_i, so that row's standard error is x_i / sqrt(information). The squares of
    x_i average 1, and none passes the number of rows.
    """
    return np.divide(rows, (_HOPELESS * unit) ** 2)


def _tolerated_error(eta: np.ndarray, unit: float, converged: np.ndarray | bool) -> np.ndarray:
    """The greatest standard error with which a linear predictor still counts as estimated."""
    return np.maximum(_HOPELESS * unit, np.where(converged, _SOUND_ERROR, 1) * np.abs(eta))


def involved(predictor: Predictor, inverse: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Which of the predictor's reported coefficients move along these orthonormal directions of a basis."""
    inverse = inverse[: len(predictor.names)]
    return np.linalg.norm(inverse @ directions, axis=1) > _UNMOVED * np.linalg.norm(inverse, axis=1)


def refuse_exact_fit(model: Model, theta: np.ndarray, hessian: np.ndarray, converged: bool) -> None:
    """An error if the spread has shrunk to the rounding error of the arithmetic, in all rows or in some."""
    # Counts always keep the binomial's spread, and a family of one parameter has no other.
    if model.family.support.counts or len(model.predictors) == 1:
        return
    mean, unit = model.predictors[0], model.units[0]
    limit = _ROUNDING_INFORMATION / max(np.abs(theta[mean.span]).max(initial=0), _LEAST_SIZE * unit) ** 2
    if not converged:
        limit = min(limit, STALLED_INFORMATION / unit**2)
    if not np.abs(np.diag(hessian)[mean.span]).max(initial=0) > limit:
        return
    curvature = np.abs(model.likelihood.each_row(theta, "curvature")[0])
    if curvature.max() > limit:
        rows = describe_rows(model, model.predictors[1], curvature > _EXACT_SHARE * curvature.max())
        raise PropregError(
            f"The model fits the responses of {rows} exactly, so their spread shrinks to 0 and the likelihood has no "
            "peak. Remove a term that repeats the response, merge levels that have a single row or value, or give "
            "rounded responses as interval(low, high)."
        )


def describe_rows(model: Model, predictor: Predictor, rows: np.ndarray) -> str:
    """The marked rows by the levels of the predictor's factors that they make up, or else by their labels."""
    frame, found = model.frame, []
    for variable in frame.encoder.variables.get(predictor.name, ()):
        column = frame.data[variable]
        if variable in frame.encoder.levels or column.nunique() <= 2:
            covered = pd.Series(rows).groupby(column.to_numpy()).all()
            found += [f"{variable} = {level}" for level in covered.index[covered]]
    if found:
        return f"the rows with {listed(found)}"
    return f"{rows.sum():,} of the {rows.size:,} rows" + ("" if rows.all() else f" ({listed(frame.index[rows])})")
