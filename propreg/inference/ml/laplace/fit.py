"""From a model with group effects to the record of its maximum."""

from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from propreg.errors import PropregError
from propreg.inference.conditional import Compressed, Conditional
from propreg.inference.estimates import Maximum
from propreg.inference.ml.covariance import inverse_information
from propreg.inference.ml.laplace.approximation import Integral
from propreg.inference.ml.laplace.surface import FEW_TRIALS, MarginalSurface
from propreg.inference.ml.laplace.variances import variances
from propreg.inference.ml.maximum import check_size, examined, problems_of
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
    optimum, box = surface.polished(choice.peak, choice.box)
    fixed, variance, size = model.layout.fixed, model.layout.variance, len(optimum.x)
    # The boundaries of the coefficients are judged row by row, with the effects at their estimates.
    theta = surface.theta(optimum)
    with_effects = replace(optimum, x=theta)
    ends = (np.pad(np.asarray(each), (0, model.size - size)) for each in (box.low, box.high))
    boundaries = examined(model, replace(choice, peak=with_effects, box=replace(box, low=next(ends), high=next(ends))))
    marginal, integral = surface.marginal(optimum), surface.integral(optimum)
    assert integral is not None
    reported = variances(integral.expansion.loadings)
    theta = np.concatenate([boundaries.theta[fixed], reported.values, theta[variance.stop :]])

    free = linalg.block_diag(boundaries.free, np.eye(variance.stop - variance.start)[:, marginal.free[variance]])
    bread, regular = inverse_information(-optimum.hessian, free), np.r_[boundaries.regular, reported.regular]
    problems = problems_of(optimum, curved=bread is not None)
    if bread is None:
        bread, regular = np.zeros((size, size)), np.zeros_like(regular)
    rates = linalg.block_diag(np.eye(fixed.stop), reported.rates)
    slopes = np.nan_to_num(marginal.differences(integral).slopes)
    slopes[:, variance] = slopes[:, variance] @ np.linalg.pinv(reported.rates * marginal.free[variance])
    return Maximum(
        theta=theta,
        covariance=rates @ bread @ rates.T,
        regular=regular,
        llf=float(integral.value + np.sum(model.copies * model.log_jacobian)),
        cov_type="nonrobust",
        problems=problems,
        notes=(*choice.notes, *boundaries.notes, *reported.notes, *_accuracy_notes(surface, marginal.quadrature is None)),
        limits=np.array([np.asarray(box.low)[fixed], np.asarray(box.high)[fixed]]),
        undetermined=boundaries.undetermined if boundaries.undetermined.size else None,
        infinite=np.r_[boundaries.infinite, 0 * reported.values] if boundaries.infinite.any() else None,
        conditional=_conditional(integral, marginal.name, slopes),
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
            "together. The errors of a mixed fit already allow for its groups, so leave `cov_type` out, or drop that term."
        )


def _accuracy_notes(surface: MarginalSurface, approximate: bool) -> tuple[str, ...]:
    if not (approximate and surface.has_few_trials):
        return ()
    return (
        f"The levels average under {FEW_TRIALS} trials, and quadrature needs a single grouping with few effects a "
        "level. The approximation used instead tends to underrate the sds there; method='nuts' does not.",
    )


def _conditional(integral: Integral, method: str, slopes: np.ndarray) -> Conditional:
    loadings = integral.expansion.loadings
    effects, first = loadings.effects, loadings.effects.model.layout.latent.start
    variances, rows, columns, values = np.empty(effects.size), [], [], []
    for factor, blocks in zip(effects.factors, effects.level_covariances(integral.precision.inverse()), strict=True):
        for member in factor.members:
            own, matrix, span = factor.within(member), loadings.to_effects(member), member.grouping.span
            places = np.arange(span.start - first, span.stop - first).reshape(factor.n_levels, -1)
            variances[places] = np.einsum("jk,kml,jm->lj", matrix, blocks[own, own], matrix)
            entries = np.broadcast_arrays(places[:, :, None], factor.by_level(np.arange(effects.size))[own].T[:, None], matrix)
            for gathered, part in zip((rows, columns, values), entries, strict=True):
                gathered.append(part.ravel())
    to_effects = sparse.csc_array(
        (np.concatenate(values), (np.concatenate(rows), np.concatenate(columns))), shape=(effects.size, effects.size)
    )
    return Conditional(method, variances, slopes, Compressed.of(integral.precision.matrix()), Compressed.of(to_effects))
