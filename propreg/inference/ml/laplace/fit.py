"""From a model with group effects to the record of its maximum."""

from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from propreg.errors import PropregError
from propreg.inference.conditional import Compressed, Conditional
from propreg.inference.estimates import Maximum
from propreg.inference.ml.laplace.approximation import Integral
from propreg.inference.ml.laplace.marginal import Marginal
from propreg.inference.ml.laplace.surface import FEW_TRIALS, MarginalSurface
from propreg.inference.ml.laplace.variances import variances
from propreg.inference.ml.maximum import check_size, examined, finished
from propreg.inference.ml.optima import best_on
from propreg.inference.options import Options
from propreg.model.model import Model


# A trial step may overflow or leave a matrix indefinite. Its value is then not finite, and the search turns it down.
@np.errstate(all="ignore")
def maximise(model: Model, options: Options) -> Maximum:
    """The best proper maximum of the marginal likelihood, with the covariance of the estimate."""
    check_size(model)
    _check_options(model, options)
    surface = MarginalSurface(model)
    choice = best_on(surface, model)
    optimum, box = surface.polished(choice.optimum, choice.box)
    if not np.isfinite(optimum.value):
        raise PropregError(
            "The group effects cannot be integrated out, since the likelihood has no smooth peak in them. Look for a "
            "level whose responses are all extreme, a mean that reaches 1 under the log link, or an extreme offset; "
            "or use method='nuts', which needs no such peak."
        )
    # The coefficients' boundaries are judged row by row, with the effects at their estimates.
    low, high = (np.pad(np.asarray(ends), (0, surface.effects.size)) for ends in (box.low, box.high))
    choice = replace(choice, optimum=replace(optimum, x=surface.theta(optimum)), box=replace(box, low=low, high=high))
    boundaries = examined(model, choice)

    marginal, integral, variance = surface.marginal(optimum), surface.integral(optimum), model.layout.variance
    assert integral is not None
    reported, free = variances(integral.expansion.loadings), marginal.free[variance]
    boundaries.theta[variance] = reported.values
    boundaries = replace(
        boundaries,
        free=linalg.block_diag(boundaries.free, np.eye(len(free))[:, free]),
        regular=np.r_[boundaries.regular, reported.regular],
        infinite=np.pad(boundaries.infinite, (0, len(free))),
        notes=(*boundaries.notes, *reported.notes, *_accuracy_notes(surface, marginal.quadrature is None)),
    )
    # That gives the covariance of x, and the delta method takes it on to the sds and correlations.
    maximum = finished(model, choice, boundaries, "nonrobust", sampling=False)
    rates = linalg.block_diag(np.eye(variance.start), reported.rates)
    slopes = np.nan_to_num(marginal.differences(integral).slopes)
    slopes[:, variance] = slopes[:, variance] @ np.linalg.pinv(reported.rates * free)
    return replace(
        maximum,
        covariance=rates @ maximum.covariance @ rates.T,
        llf=float(integral.value + np.sum(model.row_weights * model.log_jacobian)),
        limits=np.array([low, high])[:, : variance.stop],
        conditional=_conditional(marginal, integral, slopes),
    )


def _check_options(model: Model, options: Options) -> None:
    term = f"the group effects of {model.groupings[0].term.name}"
    if not model.family.density:
        raise PropregError(
            f"The {model.family.name} family has no density, so {term} cannot be integrated out. Drop that term and "
            "allow for the groups with cov_type='cluster' and `groups`, or choose another family."
        )
    if options.weight_type == "sampling":
        raise PropregError(
            f"Sampling weights say nothing of how the levels were sampled, which {term} would need. Drop that term and "
            "use cov_type='cluster' with `groups`, or pass weight_type='frequency' if the weights count rows."
        )
    if options.bias is not None:
        raise PropregError(f"`bias` needs independent rows, and {term} tie them together. Leave one of the two out.")
    if options.cov_type not in (None, "nonrobust"):
        raise PropregError(
            f"cov_type={options.cov_type!r} needs each row's own part in the likelihood, and {term} tie the rows "
            "together. A mixed fit's errors already allow for its groups, so leave `cov_type` out, or drop that term."
        )


def _accuracy_notes(surface: MarginalSurface, approximate: bool) -> tuple[str, ...]:
    if not (approximate and surface.has_few_trials):
        return ()
    return (
        f"The levels average under {FEW_TRIALS} trials, and quadrature needs a single grouping with few effects a "
        "level. The approximation used instead tends to underrate the sds there; method='nuts' does not.",
    )


def _conditional(marginal: Marginal, integral: Integral, slopes: np.ndarray) -> Conditional:
    """The effects' law, taken from the order and the scale of u to those of theta's latent part."""
    loadings = integral.expansion.loadings
    effects, first = loadings.effects, loadings.effects.model.layout.latent.start
    variances, entries = np.empty(effects.size), []
    for factor, blocks in zip(effects.factors, effects.level_covariances(integral.precision.inverse()), strict=True):
        for member in factor.members:
            own, matrix, span = factor.within(member), loadings.to_effects(member), member.grouping.span
            # Both are shaped (level, column).
            in_theta = np.arange(span.start - first, span.stop - first).reshape(factor.n_levels, -1)
            in_u = factor.by_level(np.arange(effects.size))[own].T
            variances[in_theta] = np.einsum("jk,kml,jm->lj", matrix, blocks[own, own], matrix)
            entries.append([each.ravel() for each in np.broadcast_arrays(in_theta[:, :, None], in_u[:, None], matrix)])
    rows, columns, values = (np.concatenate(parts) for parts in zip(*entries, strict=True))
    to_effects = sparse.csc_array((values, (rows, columns)), shape=(effects.size, effects.size))
    return Conditional(
        method=marginal.name,
        variances=variances,
        slopes=slopes,
        root=Compressed.of(integral.precision.matrix()),
        loadings=Compressed.of(to_effects),
        correction=float(integral.value - marginal.approximate_maximum) if marginal.quadrature else None,
    )
