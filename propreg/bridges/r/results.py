"""What R's methods ask of a fit."""

import inspect
import io

import numpy as np
import pandas as pd

from propreg.assess.criteria import over_rows
from propreg.bridges.r.actions import action
from propreg.bridges.r.columns import Table, pack, unpack
from propreg.bridges.r.fits import Keywords
from propreg.bridges.r.names import Names
from propreg.bridges.r.wording import in_r_syntax
from propreg.errors import PropregError, unknown
from propreg.fit import Fit
from propreg.inference.estimates import Maximum
from propreg.inference.run import MOST_NUMBERS_DRAWN


def _called(fit: Fit, name: str, options: Keywords, table: Table | None) -> pd.Series | pd.DataFrame:
    member, options = getattr(fit, name), dict(options) | ({} if table is None else {"newdata": unpack(table)})
    if not callable(member):
        return member
    known = inspect.signature(member).parameters
    for argument in options.keys() - known.keys():
        raise unknown("argument", argument, known)
    return member(**options)


@action
def _member(_: Names, fit: Fit, name: str, options: Keywords, table: Table | None) -> np.ndarray:
    """The numbers that a member of the fit gives."""
    return np.array(_called(fit, name, options, table), dtype=np.float64)


@action
def _summary(names: Names, fit: Fit, alpha: float) -> dict[str, object]:
    model, estimate, interval = fit.model, fit.estimate, fit.conf_int(alpha)
    notes = [*estimate.notes, *filter(None, [fit.convergence_message])]
    facts: dict[str, object] = {
        "title": model.family.title,
        "links": {each.name: each.link.name for each in model.predictors if not each.constant},
        "notes": [in_r_syntax(names.label(note)) for note in notes],
    }
    if isinstance(estimate, Maximum):
        columns = [fit.params, fit.bse, fit.tvalues, fit.pvalues]
        facts |= {"loglik": fit.llf, "aic": fit.aic, "bic": fit.bic} if hasattr(fit, "llf") else {}
        facts["cov_type"] = estimate.cov_type
    else:
        columns = [fit.params, fit.bse, interval[0], interval[1], estimate.rhat, estimate.ess]
        renamed = {ours: named.name for ours, named in names.parameters(model.predictors).items()}
        facts |= {
            "chains": estimate.thetas.shape[0],
            "draws": estimate.thetas.shape[1],
            "divergences": int(estimate.statistics["diverging"].sum()),
            "priors": [f"{renamed.get(name) or names.label(name)}: {prior}" for name, prior in estimate.priors],
        }
    return facts | {"table": np.column_stack(columns)}


@action
def _loglik(_: Names, fit: Fit) -> dict[str, float]:
    """The degrees of freedom are those that AIC counts."""
    return {"value": fit.llf, "df": round(fit.aic / 2 + fit.llf, 6), "nobs": fit.model.total_weight}


@action
def _draws(_: Names, fit: Fit) -> np.ndarray:
    """Shaped (draw, chain, name), as the posterior package takes them."""
    chains, draws = fit.theta.samples("Draws").thetas.shape[:2]
    return fit.draws.to_numpy().reshape(chains, draws, -1).swapaxes(0, 1).copy("F")


@action
def _sampler(_: Names, fit: Fit) -> dict[str, object]:
    """The sampler's statistics, each chain after the last."""
    statistics = fit.theta.samples("The sampler's statistics").statistics
    return pack(pd.DataFrame({name: values.ravel() for name, values in statistics.items()}))


@action
def _pointwise(_: Names, fit: Fit) -> np.ndarray:
    """The log-likelihood, shaped (draw, chain, row), with w copies of a row of weight w."""
    shape, model = fit.theta.samples("WAIC or LOO").thetas.shape[:2], fit.model
    copies = model.copies
    if (copies % 1).any() or copies.sum() * len(fit.theta.draws) > MOST_NUMBERS_DRAWN:
        raise PropregError(
            f"The loo package needs whole weights, and at most {MOST_NUMBERS_DRAWN:,} draws times rows. "
            "Use as_python(fit)$waic() or as_python(fit)$loo(), which have neither limit."
        )
    logp = over_rows(fit, lambda logp, _: list(logp)) + model.log_jacobian
    return np.repeat(logp, copies.astype(int), axis=1).reshape(*shape, -1).swapaxes(0, 1).copy("F")


@action
def _picture(_: Names, fit: Fit, kind: str, inches: list[float], options: Keywords) -> np.ndarray:
    """A plot as red, green and blue from 0 to 1, shaped (height, width, 3)."""
    import matplotlib

    # R owns the screen.
    matplotlib.use("agg")
    from matplotlib import pyplot

    before = set(pyplot.get_fignums())
    try:
        fit.plot(kind, **dict(options))
        figure, file = pyplot.gcf(), io.BytesIO()
        figure.set_size_inches(inches[0], inches[1])
        figure.savefig(file, format="png", dpi=150)
    finally:
        for number in set(pyplot.get_fignums()) - before:
            pyplot.close(number)
    file.seek(0)
    return pyplot.imread(file)[..., :3].astype(np.float64, order="F")
