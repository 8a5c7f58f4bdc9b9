"""Whether a fit's average effects are those on the plain mean of the response, as the fractional family finds them.

A robust fit describes the typical rows, and any fit leans on its family's shape. The fractional fit does neither, so
where the two differ clearly the user must choose which question to answer.
"""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from propreg.assess.residuals import observed
from propreg.families.fractional import FRACTIONAL
from propreg.inference.estimated import Estimated
from propreg.inference.estimates import Maximum
from propreg.inference.options import Options
from propreg.inference.run import estimate
from propreg.model.model import Model
from propreg.predict.effects import marginal_effects
from propreg.predict.quantities import quantity
from propreg.predict.rows import Rows
from propreg.predict.variables import covariates, levels_of

# Two effects differ clearly if their gap is this share of the larger, and is significant at this level over all the
# mean's slopes. It is judged by the larger standard error, which bounds the gap's own when the family is right.
_SHARE, _LEVEL = 0.15, 0.01
# The quick look passes on a gap of this share and of this many standard errors, well short of a clear one.
_QUICK_SHARE, _QUICK_ERRORS = 0.07, 1.5
# So that a summary stays quick: the most variables compared, levels of each, and rows times parameters.
_MOST_VARIABLES, _MOST_LEVELS, _MOST_CELLS = 3, 12, 20_000_000


def differing_effects(fit: Estimated) -> pd.DataFrame:
    """The average effects that differ clearly, with the columns of `marginal_effects` under "fit" and "plain"."""
    if not _comparable(fit.model) or not (variables := _suspects(fit)):
        return pd.DataFrame()
    own, plain = (marginal_effects(each, variables, None, None, 0.95) for each in (fit, _fractional(fit)))
    gap, size = (own.estimate - plain.estimate).abs(), np.maximum(own.estimate.abs(), plain.estimate.abs())
    critical = -special.ndtri(_LEVEL / 2 / max(len(fit.model.predictors[0].names) - 1, 1))
    clear = (gap > _SHARE * size) & (gap > critical * np.maximum(own.se, plain.se))
    return pd.concat({"fit": own[clear], "plain": plain[clear]}, axis=1)


def plain_mean_notes(fit: Estimated) -> list[str]:
    """For the summary: both versions of each effect that differs clearly, and what that means."""
    try:
        with warnings.catch_warnings(action="ignore"):
            table = differing_effects(fit)
    except Exception:  # The fit is sound without this second opinion, so nothing in it may cost the user a summary.
        return []
    if table.empty:
        return []

    def shown(line: pd.Series) -> str:
        return f"{line.estimate:.3g} [{line.lower:.3g}, {line.upper:.3g}]"

    effects = "; ".join(
        f"that of {name} is {shown(line['fit'])} here and {shown(line['plain'])} there"
        for name, line in table.iterrows()
    )
    return [
        "Average effects on the response differ between this fit and a fit of the plain mean (family='fractional'): "
        f"{effects}, with 95% intervals. This fit leans on the shape of its family, and a robust one discounts "
        "outliers. The plain mean follows every row, and any shift of rows from one cluster of responses to another. "
        "If your question is about the average of all rows, report the fractional fit."
    ]


def _comparable(model: Model) -> bool:
    """Whether a fractional fit of the mean's formula asks the same question, and could give another answer."""
    encoder = model.frame.encoder
    intervals = model.frame.response.ndim == 2 and not model.family.support.counts
    if model.unbounded or len(model.predictors) == 1 or intervals:
        return False
    # A covariate of the masses alone would be a confounder that the fractional fit leaves out.
    of_masses = {name for end in model.family.masses for name in encoder.variables.get(end, ())}
    return of_masses <= set(encoder.variables["mu"]) and model.nobs * model.layout.n_parameters <= _MOST_CELLS


def _suspects(fit: Estimated) -> list[str]:
    """A quick look: the variables with which the residuals rise or fall, by least squares, the clearest first."""
    model, rows, design = fit.model, Rows.of(fit.model), fit.model.frame.designs["mu"]
    fitted = np.concatenate([quantity(rows, fit.theta.point[None], chunk, "mean")[0] for chunk in rows.chunks(1)])
    y, weights, width = (
        observed(fit),
        model.row_weights,
        min((smooth.penalised.start for smooth in design.smooths), default=design.matrix.shape[1]),
    )
    columns = model.predictors[0].matrix()[:, :width]
    inverse = np.linalg.inv((columns.T * weights) @ columns)
    # Each column is judged given all the others, and given only those before it, since its powers may follow it.
    views = np.vstack([model.predictors[0].basis.inverse[:width, :width], np.eye(width)])
    slopes, gaps = (views @ inverse @ ((weights * each) @ columns) for each in (y, y - fitted))
    errors = np.sqrt(((views @ inverse) * views).sum(axis=1) * np.average((y - fitted) ** 2, weights=weights))
    by_column = np.where(np.abs(gaps) > _QUICK_SHARE * np.abs(slopes), np.abs(gaps) / errors, 0).reshape(2, -1).max(0)

    clearness: dict[str, float] = {}
    terms = [
        (names, design.terms.get(term, slice(0))) for term, names in model.frame.encoder.term_columns("mu").items()
    ]
    for names, span in terms + [(smooth.variables, smooth.free) for smooth in design.smooths]:
        for name in names:
            clearness[name] = max(clearness.get(name, 0.0), by_column[span].max(initial=0))
    ranked = sorted((name for name in clearness if clearness[name] > _QUICK_ERRORS), key=lambda name: -clearness[name])
    known = covariates(model)
    return [name for name in ranked if name in known and len(levels_of(model, name) or ()) <= _MOST_LEVELS][
        :_MOST_VARIABLES
    ]


def _fractional(fit: Estimated) -> Estimated:
    """The fractional fit of the same rows and mean. Any group effects are held at this fit's estimates."""
    model, mean, point = fit.model, fit.model.predictors[0], fit.theta.point
    design, frame = mean.design, model.frame
    cov_type = None if frame.clusters is None else fit.options.cov_type
    options = Options("ml", cov_type=cov_type, weight_type=fit.options.weight_type, cores=fit.options.cores)
    plain = Model(frame, FRACTIONAL, model.formulas, model.link.name, model.bounds, group_law=model.group_law)
    if not mean.groupings:
        return Estimated(plain, options, estimate(plain, options))

    held = np.sum([each.eta(design, point[None])[0] for each in mean.groupings], axis=0)
    fixed = replace(design, groups=(), offset=held if design.offset is None else held + design.offset)
    maximum = estimate(
        Model(replace(frame, designs={"mu": fixed}), FRACTIONAL, model.formulas, model.link.name, model.bounds), options
    )
    assert isinstance(maximum, Maximum)
    theta = np.r_[maximum.theta, np.zeros(plain.size - len(maximum.theta))]
    for theirs, ours in zip(plain.groupings, mean.groupings, strict=True):
        theta[theirs.hyper], theta[theirs.span] = point[ours.hyper], point[ours.span]
    return Estimated(plain, options, replace(maximum, theta=theta))
