"""What the summary of a fit says."""

import math
from collections.abc import Iterator
from itertools import zip_longest

import numpy as np
import pandas as pd

from propreg.assess.plain_mean import plain_mean_notes
from propreg.inference.estimated import Estimated
from propreg.inference.estimates import Samples
from propreg.inference.smooths import small_basis_warnings
from propreg.model.aliased import alias_notes, all_names, predictor_names
from propreg.model.model import Model
from propreg.model.terms import FactorTerm
from propreg.model.without_rows import ModelWithoutRows
from propreg.report.errors import Pairs, about_errors, about_weights, method_name
from propreg.report.set_aside import set_aside_notes
from propreg.report.tables import Report, Table


def summary(fit: Estimated, alpha: float = 0.05) -> Report:
    """See `Fit.summary`."""
    heads, rows = _estimates(fit, alpha)
    pairs = zip_longest(_about_data(fit.model) + about_weights(fit), _about_method(fit), fillvalue=("", ""))
    title = f"{fit.model.family.title} regression"
    tables = [Table([[*left, *right] for left, right in pairs], title, labels=(0, 2), headed=False)]
    for title, names in _blocks(fit.model):
        if names:
            tables.append(Table([heads, *(rows[name] for name in names)], title, labels=(0,), headed=True))
    if fit.model.factor is not None:
        tables.append(_large_factor(fit, fit.model.factor))
    if fit.estimate.smooths:
        tables.append(_smooths(fit))
    return Report(tables, _remarks(fit))


def number(value: float, error: float = math.nan) -> str:
    """At least three significant digits, and enough to show a change of a tenth of `error`. NaN is left blank."""
    if math.isnan(value):
        return ""
    if value == 0 or math.isinf(value):
        return f"{value + 0.0:g}"
    power = math.floor(math.log10(abs(value)))
    resolved = min(power - math.floor(math.log10(error)) + 2, 15) if 0 < error < math.inf else 0
    if not -4 <= power < 7:
        return f"{value:.{max(4, resolved) - 1}e}"
    usual = max(4, 2 - power) if power < 2 else max(0, 4 - power)
    return f"{value:.{max(usual, resolved - power - 1)}f}"


def _fixed(value: float, decimals: int) -> str:
    return "" if math.isnan(value) else f"{value:.{decimals}f}" if abs(value) < 1e9 else f"{value:.3e}"


def _estimates(fit: Estimated, alpha: float) -> tuple[list[str], dict[str, list[str]]]:
    """The columns' heads, and each parameter's row by its name."""
    (lower, upper), errors = fit.conf_int(alpha).to_numpy().T, fit.bse.to_numpy()
    values, lower, upper = (list(map(number, each, errors)) for each in (fit.params, lower, upper))
    values, names = [value or "NaN" for value in values], all_names(fit.model)
    tail = float(f"{float(alpha) / 2:g}")
    interval = {f"[{tail:g}": lower, f"{1 - tail:.12g}]": upper}
    if isinstance(fit.estimate, Samples):
        checks = pd.DataFrame({"rhat": fit.estimate.rhat, "ess": fit.estimate.ess}, fit.model.names).reindex(names)
        rhat, ess = [_fixed(each, 3) for each in checks.rhat], [_fixed(each, 0) for each in checks.ess]
        columns = {"mean": values, "sd": list(map(number, errors)), **interval, "R-hat": rhat, "ESS": ess}
    else:
        z, p = ([_fixed(each, 3) for each in series] for series in (fit.tvalues, fit.pvalues))
        letter = "z" if math.isinf(fit.theta.df) else "t"
        columns = {"coef": values, "std err": list(map(number, errors)), letter: z, f"P>|{letter}|": p, **interval}
    return ["", *columns], {row[0]: list(row) for row in zip(names, *columns.values(), strict=True)}


def _large_factor(fit: Estimated, factor: FactorTerm) -> Table:
    values = fit.theta.reported[:, factor.places].mean(axis=0)
    finite = values[np.isfinite(values)]
    spread = f", from {number(finite.min())} to {number(finite.max())}" if finite.size else ""
    line = [f"{factor.coding['term']} ({factor.width:,} levels)", f"{len(values):,} coefficients in params{spread}"]
    return Table([line], "Large factor", labels=(0,), headed=False)


def _smooths(fit: Estimated) -> Table:
    decimals = {"edf": 2, "max_edf": 0, "statistic": 3, "df": 2, "pvalue": 3}
    heads = ["", "edf", "max edf", "chi2", "df", "P>chi2"]
    if isinstance(fit.estimate, Samples):
        decimals = {"edf": 2, "max_edf": 0, "statistic": 3, "pvalue": 3, "rhat": 3, "ess": 0}
        heads = ["", "edf", "max edf", "chi2", "P>chi2", "R-hat", "ESS"]
    rows = [
        [each.name, *(_fixed(getattr(each, field), count) for field, count in decimals.items())]
        for each in fit.estimate.smooths
    ]
    return Table([heads, *rows], "Smooth terms", labels=(0,), headed=True)


def _about_data(model: Model) -> Pairs:
    pairs = [
        ("Dep. Variable:", model.endog_names),
        ("Family:", model.family.name),
        ("Link:", model.link.name),
        ("No. Observations:", str(model.nobs)),
        ("Dropped (missing):", str(model.frame.n_missing)),
    ]
    if model.bounds is not None:
        pairs.append(("Bounds:", "{:.10g} to {:.10g}".format(*model.bounds)))
    if model.groupings and not (law := model.groupings[0].law).normal:
        pairs.append(("Group law:", f"Student-t, {law.df:g} df"))
    return pairs


def _about_method(fit: Estimated) -> Pairs:
    if isinstance(fit.estimate, Samples):
        chains, draws = fit.estimate.thetas.shape[:2]
        pairs = [
            ("Method:", f"NUTS ({fit.options.backend})"),
            ("Chains:", str(chains)),
            ("Draws per chain:", str(draws)),
            ("Divergences:", str(np.count_nonzero(fit.estimate.statistics["diverging"]))),
        ]
    else:
        criteria = {"Log-Likelihood:": "llf", "AIC:": "aic", "BIC:": "bic"}
        pairs = [
            ("Method:", method_name(fit)),
            *((label, _fixed(getattr(fit, name), 3)) for label, name in criteria.items() if hasattr(fit, name)),
            ("Df Residuals:", f"{round(fit.df_resid, 2):.10g}"),
            *about_errors(fit),
        ]
        if fit.estimate.conditional is not None:
            pairs.append(("Integration:", fit.estimate.conditional.method))
    return [*pairs, ("Converged:", "yes" if fit.converged else "NO")]


def _blocks(model: Model) -> Iterator[tuple[str, list[str]]]:
    """Each block's title, and the names of its rows."""
    constants = []
    for predictor in model.predictors:
        name, names = predictor.name, predictor_names(model, predictor)
        if predictor.constant:
            constants += names
            continue
        if predictor.factor is not None:
            del names[predictor.factor.places]
        scale = "log-odds against the interior" if name in model.family.masses else f"{predictor.link.name} link"
        formula = " ".join(model.formulas.get(name, "").split())
        yield f"{name} ({scale})" + (f": {formula}" if formula else ""), names
    yield "Constant parameters (natural scale)", constants
    by_grouping: dict[tuple[str, int], list[str]] = {}
    for grouping in model.groupings:
        key = grouping.term.name, len(grouping.term.levels)
        by_grouping.setdefault(key, []).extend(grouping.names)
    for (name, levels), names in by_grouping.items():
        yield f"Group effects: {name} ({levels} levels)", names


def notes(fit: Estimated) -> list[str]:
    """What was done to the data, which rows were set aside, the engine's notes, and where the plain mean differs."""
    if isinstance(fit.model, ModelWithoutRows):
        return list(fit.model.frame.remarks)
    return [
        *fit.model.frame.remarks,
        *alias_notes(fit.model),
        *set_aside_notes(fit),
        *fit.estimate.notes,
        *plain_mean_notes(fit),
    ]


def _remarks(fit: Estimated) -> Iterator[str]:
    if isinstance(fit.estimate, Samples):
        yield "Priors:"
        yield from (f"  {subject} ~ {prior}" for subject, prior in fit.estimate.priors)
    yield from (f"Note: {note}" for note in notes(fit))
    yield from (f"Warning: {each}" for each in small_basis_warnings(fit.model, fit.estimate.smooths))
    if not fit.converged:
        yield f"Warning: {fit.convergence_message}"
