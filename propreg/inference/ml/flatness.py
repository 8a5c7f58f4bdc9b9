"""Where the likelihood has no peak: boundaries, separation and exact fits."""

import numpy as np
import pandas as pd

from propreg.errors import PropregError, listed
from propreg.model.model import Model
from propreg.model.predictors import Predictor

# A linear predictor whose standard error is this many of its units is not estimated at all.
_HOPELESS = 300.0


def flat_directions(model: Model, slot: int, theta: np.ndarray, hessian: np.ndarray, settled: bool) -> np.ndarray:
    """Orthonormal columns, in one predictor's coefficients, along which the likelihood does not curve."""
    predictor, unit = model.predictors[slot], model.units[slot]
    information, directions = np.linalg.eigh(-hessian[predictor.span, predictor.span])
    flat = []
    for j in np.flatnonzero(np.abs(information) * (_HOPELESS * unit) ** 2 < model.total_weight):
        moves, eta = _on_rows(predictor, directions[:, j]), _on_rows(predictor, theta[predictor.span])
        # Far out in a Cauchy tail the predictor is huge, and so is a sound standard error at a peak.
        if (
            np.abs(moves)
            > np.sqrt(abs(information[j])) * np.maximum(_HOPELESS * unit, (10 if settled else 1) * np.abs(eta))
        ).any():
            flat.append(j)
    return directions[:, flat]


def _on_rows(predictor: Predictor, coefficients: np.ndarray) -> np.ndarray:
    return (
        coefficients if predictor.design is None else predictor.design.matrix @ (predictor.basis.inverse @ coefficients)
    )


def involved(predictor: Predictor, directions: np.ndarray) -> np.ndarray:
    """Which of the predictor's reported coefficients move along these directions."""
    inverse = predictor.basis.inverse
    return np.linalg.norm(inverse @ directions, axis=1) > 1e-4 * np.linalg.norm(inverse, axis=1)


def separation_error(model: Model, predictor: Predictor, directions: np.ndarray) -> PropregError:
    moves = np.linalg.norm(_on_rows(predictor, directions), axis=1)
    rows = moves > 1e-3 * moves.max()
    names = np.array(predictor.names)[involved(predictor, directions)]
    return PropregError(
        f"Separation in the formula for {predictor.name}: {listed(names)} cannot be estimated by maximum likelihood. "
        f"The responses of {_describe(model, predictor, rows)} all lie at a bound, or none does, so the likelihood "
        "has no peak. Merge or drop those levels or that term, or use method='nuts', whose default priors keep the "
        "estimates finite."
    )


def refuse_exact_fit(model: Model, theta: np.ndarray, hessian: np.ndarray, settled: bool) -> None:
    """An error if the spread has shrunk to the rounding error of the arithmetic, in all rows or in some."""
    # Counts always keep the binomial's spread.
    if model.family.support.counts:
        return
    mean, unit = model.predictors[0], model.units[0]
    limit = 1e28 / max(np.abs(theta[mean.span]).max(initial=0), 1e3 * unit) ** 2
    # Rounding error may stop the climb well before the spread is that small.
    limit = limit if settled else min(limit, 1e14 / unit**2)
    if not np.abs(np.diag(hessian)[mean.span]).max(initial=0) > limit:
        return
    curvature = np.abs(model.likelihood.each_row(theta, "curvature")[0])
    rows = curvature > 1e-6 * curvature.max()
    if curvature.max() > limit:
        raise PropregError(
            f"The model fits the responses of {_describe(model, model.predictors[1], rows)} exactly, so their spread "
            "shrinks to 0 and the likelihood has no peak. Remove a term that repeats the response, or merge levels "
            "that have a single row or value."
        )


def _describe(model: Model, predictor: Predictor, rows: np.ndarray) -> str:
    """The rows by the levels that they make up, if they do, or else by their labels."""
    frame, found = model.frame, []
    for variable in frame.encoder.variables.get(predictor.name, ()):
        column = frame.data[variable]
        if variable in frame.encoder.levels or column.nunique() <= 2:
            covered = pd.Series(rows).groupby(column.to_numpy()).all()
            found += [f"{variable} = {level}" for level in covered.index[covered]]
    if found:
        return f"the rows with {listed(found)}"
    return f"{rows.sum():,} of the {rows.size:,} rows" + ("" if rows.all() else f" ({listed(frame.index[rows])})")
