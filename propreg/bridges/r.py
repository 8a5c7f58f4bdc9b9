"""The Python side of the R package: R's columns in, and plain arrays under R's names out.

R calls only `run`. Values cross as data, never as text to evaluate.
"""

import io
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from propreg.api import checked_bounds, propreg
from propreg.assess.criteria import over_rows
from propreg.errors import PropregError, unknown
from propreg.families import find_family
from propreg.fit import Fit
from propreg.formula import Design, build_frame
from propreg.formula.text import sort_key
from propreg.inference.estimates import Maximum
from propreg.inference.run import MOST_NUMBERS_DRAWN
from propreg.io import storage
from propreg.model.model import Model

_ACTIONS: dict[str, Callable[..., Any]] = {}


def _action(function: Callable[..., Any]) -> Callable[..., Any]:
    _ACTIONS[function.__name__.lstrip("_")] = function
    return function


def run(action: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """An action's `value` or `error`, with its `warnings`, for R to raise as its own."""
    with warnings.catch_warnings(record=True) as caught:
        try:
            result = {"value": _ACTIONS[action](**arguments)}
        except PropregError as error:
            result = {"error": str(error)}
    return result | {"warnings": [[each.category.__name__, str(each.message)] for each in caught]}


def _column(column: Mapping[str, Any]) -> Any:
    """R sends doubles, so that every NA is a NaN; text and factors come as positions in `levels`, from 1."""
    values, kind = np.array(column["values"], dtype=np.float64), column["kind"]
    if kind == "number":
        return values
    if kind == "logical":
        return pd.arrays.BooleanArray(values == 1, np.isnan(values))
    levels = list(column["levels"])
    factor = pd.Categorical.from_codes(np.nan_to_num(values).astype(int) - 1, levels, kind == "ordered")
    # R sorts text by its locale. Where that order is not ours, only a factor keeps it, but as.numeric() needs text.
    if kind == "text" and (levels == sorted(levels, key=sort_key) or pd.notna(pd.to_numeric(levels, "coerce")).any()):
        return np.asarray(factor, dtype=object)
    return factor


def _frame(table: Mapping[str, Any] | None) -> pd.DataFrame | None:
    if table is None:
        return None
    columns = {name: _column(column) for name, column in zip(table["names"], table["columns"], strict=True)}
    return pd.DataFrame(columns, pd.Index(np.array(table["rows"]) if table["numbered"] else table["rows"]), copy=False)


def _design_names(parameter: str, design: Design | None) -> list[str]:
    """As in betareg: (phi) for a constant, and (phi)_z for a coefficient."""
    if design is None:
        return [f"({parameter})"]
    return [_prefixed(parameter, name) for name in design.r_names]


def _prefixed(parameter: str, name: str) -> str:
    return name if parameter == "mu" else f"({parameter})_{name}"


def _names(model: Model, aliases: Any) -> tuple[list[str], list[str]]:
    """For each of `model.names`: its name in R, and its block of the summary.

    `aliases` pairs each call that R has put into the formula, to state a factor's contrasts, with that factor.
    """
    pairs = [(name, each.name) for each in model.predictors for name in _design_names(each.name, each.design)]
    for predictor in model.predictors:
        for grouping in predictor.groupings:
            columns = tuple(_prefixed(predictor.name, name) for name in grouping.term.r_columns)
            pairs += [(name, "groups") for name in replace(grouping, columns=columns).names]
    for call, variable in aliases:
        pairs = [(name.replace(call, variable), block) for name, block in pairs]
    return [name for name, _ in pairs], [block for _, block in pairs]


def _prior(given: Mapping[str, Any]) -> Any:
    return storage.PRIORS[given["distribution"]](**given["parameters"])


def _priors(given: Any, aliases: Any, formula: str, data: Any, options: Mapping[str, Any]) -> Any:
    """The priors under Python's names, which only the model can tell."""
    if not isinstance(given, list):
        return _prior(given) if isinstance(given, Mapping) else given
    others = {name.removesuffix("_formula"): text for name, text in options.items() if name.endswith("_formula")}
    family = find_family(options["family"], tuple(end for end in ("zero", "one") if end in others))
    with warnings.catch_warnings(action="ignore"):  # The fit itself will give them.
        frame = build_frame(formula, data, others, weights=options.get("weights"))
        model = Model(frame, family, {}, bounds=checked_bounds(options.get("bounds")))
    names = _names(model, aliases)[0]
    known = {name: name for name in model.names} | dict(zip(names, model.names, strict=True))
    for name, _ in given:
        if name not in known:
            raise unknown("name in `priors`", name, names)
    return {known[name]: _prior(prior) for name, prior in given}


@_action
def _fit(formula: str, table: Any, beside: Any, priors: Any, aliases: Any, options: dict[str, Any]) -> dict[str, Any]:
    data = _frame(table)
    options |= {name: _column(column) for name, column in dict(beside).items()}
    fit = propreg(formula, data, priors=_priors(priors, aliases, formula, data, options), **options)
    file = io.BytesIO()
    storage.write(fit, file)
    model, (names, blocks) = fit.model, _names(fit.model, aliases)
    return {
        "fit": fit,
        "saved": bytearray(file.getbuffer()),
        "coefficients": fit.params.to_numpy(),
        "names": names,
        "blocks": blocks,
        "rows": model.frame.rows + 1.0,
        "missing": model.frame.n_missing,
        "family": model.family.name,
        "link": model.link.name,
        "method": fit.method,
        "converged": fit.converged,
        "has_factors": bool(model.frame.encoder.codings),
    }


@_action
def _restore(saved: bytearray) -> Fit:
    return Fit(*storage.read(io.BytesIO(saved), "This fit"))


@_action
def _summary(fit: Fit, alpha: float, names: list[str]) -> dict[str, Any]:
    model, estimate, interval = fit.model, fit.estimate, fit.conf_int(alpha)
    facts: dict[str, Any] = {
        "title": model.family.title,
        "links": {each.name: each.link.name for each in model.predictors if each.design is not None},
        "notes": [*estimate.notes, *filter(None, [fit.convergence_message])],
    }
    if isinstance(estimate, Maximum):
        columns = [fit.params, fit.bse, fit.tvalues, fit.pvalues]
        facts |= {"loglik": fit.llf, "aic": fit.aic, "bic": fit.bic} if hasattr(fit, "llf") else {}
        facts["cov_type"] = estimate.cov_type
    else:
        columns = [fit.params, fit.bse, interval[0], interval[1], estimate.rhat, estimate.ess]
        renamed = dict(zip(model.names, names, strict=True))
        facts |= {
            "chains": estimate.thetas.shape[0],
            "draws": estimate.thetas.shape[1],
            "divergences": int(estimate.statistics["diverging"].sum()),
            "priors": [f"{renamed.get(name, name)}: {prior}" for name, prior in estimate.priors],
        }
    return facts | {"table": np.column_stack(columns)}


@_action
def _member(fit: Fit, name: str, options: Any, table: Any = None) -> np.ndarray:
    """The numbers that a method of the fit gives."""
    new = {} if table is None else {"newdata": _frame(table)}
    return getattr(fit, name)(**dict(options), **new).to_numpy(dtype=np.float64)


@_action
def _loglik(fit: Fit) -> dict[str, float]:
    return {"value": fit.llf, "df": fit.model.size, "nobs": fit.model.total_weight}


@_action
def _draws(fit: Fit) -> np.ndarray:
    """Shaped (draw, chain, name), as the posterior package takes them."""
    return fit.draws.to_numpy().reshape(*fit.theta.samples("Draws").thetas.shape[:2], -1).swapaxes(0, 1).copy("F")


@_action
def _pointwise(fit: Fit) -> np.ndarray:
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


@_action
def _picture(fit: Fit, kind: str, inches: list[float], options: Any) -> np.ndarray:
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
