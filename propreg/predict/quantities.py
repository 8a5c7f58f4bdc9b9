"""The kinds of prediction, such as a mean or a mass, for each draw and row."""

import numpy as np

from propreg.arguments import several
from propreg.checks import choice, probability
from propreg.errors import PropregError
from propreg.inference.estimated import Estimated
from propreg.model.model import Model
from propreg.numerics.links import Link
from propreg.predict.predictive import Predictive
from propreg.predict.rows import Effects, Etas, Rows

#: For `thinned`. A quantile is far dearer, but an interval needs the 200 draws that this cost always leaves.
QUANTILE_COST = 2
MOST_QUANTILES = 1000


def checked_kind(model: Model, kind: object, q: object) -> tuple[str, list[float]]:
    """The arguments `type` and `q`: the kind of prediction, and the probabilities if it is a quantile."""
    family = model.family
    kinds = tuple(dict.fromkeys(("mean", "link", "variance", "quantile", *family.names, *family.masses)))
    kind = family.prediction if kind is None else choice("type of prediction", kind, kinds)
    if (kind == "quantile") != (q is not None):
        raise PropregError("type='quantile' and `q` go together: predict(type='quantile', q=0.9).")
    if kind in ("variance", "quantile") and not family.density:
        raise family.lacks_density(f"type={kind!r}")
    qs = [] if q is None else several(q)
    if q is not None and not 0 < len(qs) <= MOST_QUANTILES:
        raise PropregError(f"`q` must be a probability or a list of 1 to {MOST_QUANTILES:,}, not of {len(qs):,}.")
    return kind, list(dict.fromkeys(probability("q", each) for each in qs))


def sole_parameter(model: Model, kind: str) -> str | None:
    """The parameter of which this kind of prediction is the value or the linear predictor, if there is one."""
    family = model.family
    if kind == "link" or (kind == "mean" and family.mu_is_mean):
        return "mu"
    return kind if kind in family.names and kind not in family.masses else None


def deciding_parameters(model: Model, kind: str) -> tuple[str, ...]:
    """The parameters on which this kind of prediction depends. The fewer they are, the finer an integral over them."""
    family = model.family
    if (name := sole_parameter(model, kind)) is not None:
        return (name,)
    return family.mean_parameters if kind in ("mean", *family.masses) else family.names


def limits_of(model: Model, kind: str) -> Link:
    """A link whose inverse spans just the values that this kind of prediction can take."""
    if kind in model.family.masses:
        return Link("logit")
    if kind in model.family.names[1:]:
        return model.family.parameters[model.family.names.index(kind)].link
    if kind == "variance":
        return Link("log", 0, np.inf)
    return Link("identity") if kind == "link" or model.unbounded else Link("logit", *(model.bounds or (0, 1)))


def given_etas(rows: Rows, etas: Etas, chunk: slice, kind: str) -> np.ndarray:
    """A kind of prediction other than a quantile, at these linear predictors."""
    model, name = rows.model, sole_parameter(rows.model, kind)
    if kind == "link":
        return etas["mu"]
    if name is not None:
        value = model.predictors[model.family.names.index(name)].link.inverse(etas[name])
        return value if name != "mu" or model.bounds is None else rows.to_user(value, chunk)
    law = model.family.law(rows.values(etas, chunk))
    if kind == "variance":
        return law.var() * rows.to_user(np.ones(1), chunk, shift=False) ** 2
    return rows.to_user(np.asarray(law.mean()), chunk) if kind == "mean" else getattr(law, kind)


def quantity(rows: Rows, thetas: np.ndarray, chunk: slice, kind: str, q: float | None = None) -> np.ndarray:
    """A kind of prediction with each theta taken for the truth, shaped (draw, row), on the user's scale."""
    shape = (len(thetas), chunk.stop - chunk.start)
    if q is not None:
        flat = {name: np.broadcast_to(eta, shape).reshape(1, -1) for name, eta in rows.etas(thetas, chunk).items()}
        cells = Predictive(rows, np.tile(np.arange(chunk.start, chunk.stop), len(thetas)), flat)
        return rows.to_user(cells.quantile(q).reshape(shape), chunk)
    if not rows.integrated:
        return np.broadcast_to(given_etas(rows, rows.etas(thetas, chunk), chunk, kind), shape)
    nodes = rows.nodes(thetas, chunk, deciding_parameters(rows.model, kind))
    result = np.broadcast_to(sum(weight * given_etas(rows, etas, chunk, kind) for weight, etas in nodes), shape)
    if kind == "variance" and np.isfinite(result).any():
        # The law of total variance: the mean of the variances, and the variance of the means.
        mean = quantity(rows, thetas, chunk, "mean")
        for weight, etas in rows.nodes(thetas, chunk, deciding_parameters(rows.model, "mean")):
            result = result + weight * np.nan_to_num(given_etas(rows, etas, chunk, "mean") - mean) ** 2
    return result


def check_defined(fit: Estimated, rows: Rows, kind: str) -> None:
    """Refuse a mean that the response, or a parameter, may not have."""
    for predictor in fit.model.predictors if rows.effects is Effects.POPULATION else ():
        unlimited = np.isinf(predictor.link.inverse(np.inf)) and predictor.link.name == "log"
        if kind == predictor.name and unlimited and not all(each.law.normal for each in predictor.groupings):
            raise PropregError(
                f"Under Student-t group effects, the population's mean of {kind} is infinite. Use "
                "population='typical', which gives its median."
            )
    if kind != "mean" or not fit.model.unbounded or sole_parameter(fit.model, kind) is not None:
        return
    # One such draw leaves a posterior mean undefined; under maximum likelihood the 95% interval decides.
    thetas = fit.theta.draws
    for chunk in rows.chunks(len(thetas)):
        undefined = np.isnan(quantity(rows, thetas, chunk, kind)) & ~np.isnan(quantity(rows, thetas, chunk, "link"))
        if (share := undefined.mean(axis=0).max()) > (0 if fit.bayesian else 0.025):
            raise PropregError(
                f"The mean may not exist: with probability {share:.2g} the tails are too heavy for it. Predict the "
                f"location with type={fit.model.family.prediction!r}, or a median with type='quantile', q=0.5."
            )
