"""From the entries of L to the sds and correlations that are reported, and their boundaries."""

from typing import NamedTuple

import numpy as np

from propreg.errors import listed
from propreg.inference.ml.laplace.effects import Loadings, Member

# An sd this small beside its term's largest, or a correlation this near to 1 or -1, is so but for rounding.
_ROUNDING = 1e-10


class Variances(NamedTuple):
    """Theta's variance part.

    Attributes
    ----------
    rates
        Its derivatives in the entries of L, shaped (value, entry).
    regular
        Whether each value is inside its range, and so has a standard error.
    notes
        A sentence for each term whose covariance is on its boundary.
    """

    values: np.ndarray
    rates: np.ndarray
    regular: np.ndarray
    notes: tuple[str, ...]


def variances(loadings: Loadings) -> Variances:
    effects = loadings.effects
    size, notes = len(loadings.x) - effects.n_fixed, []
    values, rates, regular = np.zeros(size), np.zeros((size, size)), np.zeros(size, dtype=bool)
    for member in sorted(effects.members, key=lambda each: each.grouping.hyper.start):
        own = slice(member.grouping.hyper.start - effects.n_fixed, member.grouping.hyper.stop - effects.n_fixed)
        values[own], rates[own, own], regular[own] = _of_term(member, loadings.to_effects(member))
        if not loadings.root[member.columns, member.columns].diagonal().all():
            notes.append(_boundary_note(member, values[own], regular[own]))
    return Variances(values, rates * regular[:, None], regular, tuple(notes))


def _of_term(member: Member, root: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """With C = R R' and R = B L, the entry (k, j) of L moves C by B_k R_j' + R_j B_k', in columns of B and R."""
    rank, (later, earlier) = member.grouping.rank, np.array(member.grouping.pairs, dtype=int).reshape(-1, 2).T
    covariance = root @ root.T
    relative = np.linalg.norm(root, axis=1) / np.linalg.norm(member.basis, axis=1)
    varies = relative > _ROUNDING * relative.max()
    sds = np.where(varies, np.sqrt(covariance.diagonal()), 1.0)
    defined = varies[later] & varies[earlier]
    correlations = defined * covariance[later, earlier] / (sds[later] * sds[earlier])
    inside = np.abs(correlations) < 1 - _ROUNDING

    halves = member.basis[:, None, np.r_[:rank, later]] * root[None, :, np.r_[:rank, earlier]]
    moves = halves + halves.swapaxes(0, 1)
    log_sd_rates = moves.diagonal().T / (2 * sds[:, None] ** 2)
    correlation_rates = moves[later, earlier] / (sds[later] * sds[earlier])[:, None]
    correlation_rates -= correlations[:, None] * (log_sd_rates[later] + log_sd_rates[earlier])
    values = np.r_[sds * varies, np.where(inside, correlations, np.sign(correlations))]
    return values, np.vstack([log_sd_rates * sds[:, None], correlation_rates]), np.r_[varies, defined & inside]


def _boundary_note(member: Member, values: np.ndarray, regular: np.ndarray) -> str:
    grouping, ending = member.grouping, "The other estimates and their errors hold"
    names, rank = np.array(grouping.names), grouping.rank
    if regular.all():
        return (
            f"The covariance of the effects of {grouping.term.name} is on its boundary: the data show fewer sources of "
            f"variation than the term has columns. {ending}; a term with fewer columns may fit as well."
        )
    at_zero, at_one = names[:rank][~regular[:rank]], np.flatnonzero(np.abs(values[rank:]) == 1) + rank
    found = [f"{name} is 0" for name in at_zero] + [f"{names[j]} is {values[j]:g}" for j in at_one]
    meaning = "the levels differ no more than their rows' noise explains"
    if len(at_zero) < rank:
        meaning = "the data show fewer sources of variation than the term has columns"
    return (
        f"The estimate is on a boundary: {listed(found)}, since {meaning}. There is no standard error for "
        f"{listed(names[~regular])}. {ending}."
    )
