"""A cheap approximation to minus the marginal likelihood's Hessian, which steers the search."""

import math

import numpy as np

from propreg.inference.ml.laplace.approximation import Approximation, NormalIntegral

# The step of the forward differences of the scores, in units.
_DIFFERENCE = 1e-6


def approximate_information(method: Approximation, integral: NormalIntegral) -> np.ndarray:
    """D' W D - B' H^-1 B with B = A' W D: the information on columns D that is left once the effects have adapted.

    D holds the fixed columns, and for each entry of L the column of Gilmour, Thompson and Cullis's (1995) average
    information. What the determinant of H adds for the coefficients is left out.
    """
    effects, loadings, x = method.effects, integral.expansion.loadings, integral.x
    places = [np.arange(each.span.start, each.span.stop) for each in effects.model.predictors]
    designs, owners = list(effects.matrices), effects.slots[effects.owner[effects.entries[0]]]
    columns = _variance_columns(method, integral)
    for slot in effects.slots:
        places[slot] = np.concatenate([places[slot], effects.n_fixed + np.flatnonzero(owners == slot)])
        designs[slot] = np.hstack([designs[slot], columns[owners == slot].T])

    information, coupling = np.zeros((len(x), len(x))), np.zeros((effects.size, len(x)))
    shifted = {slot: place for place, slot in enumerate(effects.slots)}
    for slot, design in enumerate(designs):
        if slot in shifted:
            curvatures = integral.curvatures[:, shifted[slot]]
        else:
            rise = _DIFFERENCE * effects.model.units[slot]
            curvatures = (integral.scores - method.raised_scores(integral, slot, rise)) / rise
        for other, (curvature, partner) in enumerate(zip(curvatures, designs, strict=True)):
            information[places[other][:, None], places[slot]] = (partner.T * curvature) @ design
        for place, column in zip(places[slot], design.T, strict=True):
            coupling[:, place] = loadings.pull_back(integral.curvatures[slot] * column)
    information = (information + information.T) / 2 - coupling.T @ integral.precision.solve(coupling)

    # The likelihood is a function f of a diagonal entry's square. Its second derivative 4 l^2 f'' + 2 f' has the
    # part 2 f' = gradient / l, which the average information leaves out and which is all that remains at l = 0.
    diagonal = effects.diagonal
    information[diagonal, diagonal] += np.abs(integral.gradient[diagonal]) / (np.abs(x[diagonal]) + 1e-300)
    return information


def _variance_columns(method: Approximation, integral: NormalIntegral) -> np.ndarray:
    """For each entry (j, k) of L: the derivative of the rows' covariance in it, times the scores, over the root of 2.

    That is Z_j u_k + A_k Z_j' scores, with the last product summed within levels.
    """
    effects, expansion = method.effects, integral.expansion
    pulls = np.empty_like(effects.values)
    for factor in effects.factors:
        own = factor.columns
        pulls[own] = factor.level_sums(effects.values[own] * expansion.scores[effects.owner[own]])[:, factor.index]
    j, k = effects.entries
    return (
        effects.values[j] * expansion.u.take(effects.touched[k]) + expansion.loadings.values[k] * pulls[j]
    ) / math.sqrt(2)
