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
from propreg.inference.smooths import small_basis_warnings
from propreg.report import summary
from propreg.report.errors import about_weights, method_name


def called(fit: Fit, name: str, options: Keywords, table: Table | None = None) -> pd.Series | pd.DataFrame | float:
    """What a member of the fit gives, with `table` as its new data."""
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
    return np.array(called(fit, name, options, table), dtype=np.float64)


@action
def _summary(names: Names, fit: Fit, alpha: float) -> dict[str, object]:
    model, estimate, interval = fit.model, fit.estimate, fit.conf_int(alpha)
    notes = [*summary.notes(fit), *small_basis_warnings(model, estimate.smooths)]
    notes += filter(None, [fit.convergence_message])
    facts: dict[str, object] = {
        "title": model.family.title,
        "folded": [] if model.factor is None else [names.variables(each) for each in model.factor.coding["r_names"]],
        "has_smooths": bool(estimate.smooths),
        "about": [" ".join(pair) for pair in about_weights(fit)],
        "links": {each.name: each.link.name for each in model.predictors if not each.constant},
        "notes": [in_r_syntax(names.label(note)) for note in notes],
    }
    if isinstance(estimate, Maximum):
        columns = [fit.params, fit.bse, fit.tvalues, fit.pvalues]
        facts |= {"loglik": fit.llf, "aic": fit.aic, "bic": fit.bic} if hasattr(fit, "llf") else {}
        facts |= {"cov_type": estimate.cov_type, "df": fit.theta.df, "estimator": method_name(fit)}
    else:
        checks = (pd.Series(each, list(model.names)).reindex(interval.index) for each in (estimate.rhat, estimate.ess))
        columns = [fit.params, fit.bse, interval[0], interval[1], *checks]
        renamed = {ours: named.name for ours, named in names.parameters(model).items()}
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
    """Shaped (draw, chain, name). Under "ml" there is one chain, of the normal approximation."""
    if not fit.bayesian:
        reported = pd.DataFrame(fit.model.report(fit.theta.draws), columns=list(fit.model.names))
        return reported.reindex(columns=fit.params.index).to_numpy()[:, None].copy("F")
    chains, draws = fit.theta.samples().thetas.shape[:2]
    return fit.draws.to_numpy().reshape(chains, draws, -1).swapaxes(0, 1).copy("F")


@action
def _draw_count(_: Names, fit: Fit) -> int:
    return len(fit.theta.draws)


@action
def _test_df(_: Names, fit: Fit) -> float:
    return float(fit.theta.df)


@action
def _parameter_names(_: Names, fit: Fit) -> list[str]:
    return list(fit.params.index)


@action
def _observed(_: Names, fit: Fit) -> np.ndarray:
    """The response as `simulate` gives it: for counts, the successes."""
    return np.array(fit.model.response.y if fit.model.family.support.counts else fit.model.endog, np.float64)


@action
def _sampler(_: Names, fit: Fit) -> dict[str, object]:
    """The sampler's statistics, by chain and draw from 1."""
    samples = fit.theta.samples("The sampler's record")
    chain, draw = np.indices(samples.thetas.shape[:2]) + 1
    columns = {"chain": chain, "draw": draw} | samples.statistics
    return pack(pd.DataFrame({name: values.ravel() for name, values in columns.items()}))


@action
def _pointwise(_: Names, fit: Fit) -> np.ndarray:
    """The log-likelihood, shaped (draw, chain, row), with w copies of a row of weight w."""
    shape, model = fit.theta.samples("WAIC or LOO").thetas.shape[:2], fit.model
    weights = model.row_weights
    if (weights % 1).any() or weights.sum() * len(fit.theta.draws) > MOST_NUMBERS_DRAWN:
        raise PropregError(
            f"The loo package needs whole weights, and at most {MOST_NUMBERS_DRAWN:,} draws times rows. "
            "Use as_python(fit)$waic() or as_python(fit)$loo(), which have neither limit."
        )
    logp = over_rows(fit, lambda logp, _: list(logp)) + model.log_jacobian
    return np.repeat(logp, weights.astype(int), axis=1).reshape(*shape, -1).swapaxes(0, 1).copy("F")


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
