"""Separation: coefficients whose estimates are infinite, because some rows are fitted best at a limit.

The optimiser stops far along such a direction, where the likelihood is within its tolerance of the supremum. That
point serves for predictions and likelihood ratios, and this module tells which coefficients it stands in for.
"""

from typing import NamedTuple

import numpy as np

from propreg.errors import listed
from propreg.importing import first_use
from propreg.inference.ml.flatness import OwnRows, describe_rows, involved
from propreg.inference.ml.information import has_information
from propreg.model.model import Model
from propreg.model.predictors import Predictor

# A row that moves less than this share of the greatest move is moved by rounding.
_UNMOVED = 1e-3
# A row is at its limit when its link has flattened to this rate, or its eta is as far out as a logit's then is.
_FLAT_RATE, _FAR = 1e-4, 9.0
# The tolerance for a unit vector's lying in a cone.
_IN_CONE = 1e-4


class Separation(NamedTuple):
    """What becomes of one formula's coefficients.

    Attributes
    ----------
    limits
        For each name: inf or -inf; NaN if it may take any value at the supremum; or 0 if its estimate is finite.
    moved, driven
        The rows that move along the flat directions, and whether any of them drives the estimates outwards.
    """

    slot: int
    limits: np.ndarray
    moved: np.ndarray
    driven: bool


def separation(model: Model, rows: OwnRows, slot: int, flat: np.ndarray) -> Separation:
    """The findings for a predictor along whose directions `flat` the likelihood does not curve."""
    predictor = model.predictors[slot]
    moves = rows.matrix(slot) @ flat
    sizes = np.linalg.norm(moves, axis=1)
    moved = sizes > _UNMOVED * sizes.max()
    eta, score = rows.each_row("eta", slot), rows.each_row("score", slot)
    # A row drives its eta outwards if that is at a limit and the score does not point back.
    driving = moved & at_limit(predictor, eta) & (score * eta >= 0)
    outward = np.unique(np.round(moves[driving] * (np.sign(eta[driving]) / sizes[driving])[:, None], 7), axis=0)

    limits = np.zeros(len(predictor.names))
    for j in np.flatnonzero(involved(predictor, rows.inverses[slot], flat)):
        rates = rows.inverses[slot][j] @ flat
        limits[j] = np.inf if _in_cone(rates, outward) else -np.inf if _in_cone(-rates, outward) else np.nan
    return Separation(slot, limits, moved, bool(driving.any()))


def at_limit(predictor: Predictor, eta: np.ndarray) -> np.ndarray:
    """Which values of a linear predictor are so far out that they stand for an end of the parameter's range."""
    return (np.abs(eta) > _FAR) | (predictor.link.rate(eta) < _FLAT_RATE)


def _in_cone(vector: np.ndarray, edges: np.ndarray) -> bool:
    """Whether the vector is a sum of the edges with no negative weight.

    By Farkas' lemma, a coefficient rises along every direction that moves all rows outwards just when its rates are
    such a sum of the rows' outward moves.
    """
    with first_use:
        from scipy.optimize import nnls

    return len(edges) > 0 and nnls(edges.T, vector / np.linalg.norm(vector), maxiter=30 * len(edges))[1] < _IN_CONE


def separation_note(model: Model, separated: Separation) -> str:
    """For the summary."""
    predictor, limits = model.predictors[separated.slot], separated.limits
    names, rows = np.array(predictor.names), describe_rows(model, predictor, separated.moved)
    fates = {"infinite": np.isinf(limits), "not determined (NaN)": np.isnan(limits)}
    found = ", and ".join(
        f"{listed(names[which])} {'is' if which.sum() == 1 else 'are'} {fate}"
        for fate, which in fates.items()
        if which.any()
    )
    if not separated.driven:
        return (
            f"The responses of {rows} say nothing about {predictor.name}, so {found}. The other estimates hold. "
            "Merge those levels, or use method='nuts'."
        )
    reducible = "" if has_information(model) and model.family.density else " (for counts, with family='binomial')"
    return (
        f"Separation in the formula for {predictor.name}: the responses of {rows} all lie at a bound, or none does, so "
        f"{found}. The other estimates and likelihood-ratio tests hold. For finite estimates use "
        f"bias='reduced'{reducible}, or the priors of method='nuts'."
    )
