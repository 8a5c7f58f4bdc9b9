"""Pictures of the tables: adjusted means, contrasts and marginal effects."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from propreg.arguments import At, Names, several
from propreg.assess.residuals import observed
from propreg.errors import PropregError
from propreg.inference.estimated import Estimated
from propreg.model.model import Model
from propreg.predict import means as tables
from propreg.predict.effects import marginal_effects
from propreg.predict.variables import checked_at, checked_columns, covariates, level_text, reference_values
from propreg.report.plots import canvas
from propreg.report.plots.canvas import COLOURS, DASHES, GREY, MARKERS, PLAIN
from propreg.report.plots.curves import Abscissa

_MOST_LINES, _MOST_INTERVALS = 12, 200
# The lines' points at one level lie side by side over this share of the way to the next.
_DODGE = 0.3
_SCALES = {"difference": "Difference in", "ratio": "Ratio of", "odds_ratio": "Odds ratio of"}
_ADJUSTMENTS = {None: "", "tukey": " (Tukey)", "holm": " (Bonferroni)", "fdr": " (Bonferroni)"}


def _factors_first(model: Model) -> tuple[list[str], int]:
    """The mean's variables with the factors first, and how many those are."""
    names = [name for name in covariates(model) if name in model.frame.encoder.variables["mu"]] or covariates(model)
    if not names:
        raise PropregError("The formulas have no variable, so there is nothing to compare. Try plot('fit').")
    factors = [name for name in names if len(reference_values(model, name)) > 1]
    return list(dict.fromkeys(factors + names)), len(factors)


def _quantity_label(fit: Estimated, kind: str | None, q: float | None) -> str:
    response, (low, high) = canvas.response_label(fit), fit.model.bounds or (0, 1)
    named = {
        "link": f"{fit.model.link.name}({response})",
        "zero": f"probability that {response} is {low:g}",
        "one": f"probability that {response} is {high:g}",
        "quantile": f"{canvas.ordinal(q or 0.5)} centile of {response}",
    }
    return response if kind in (None, "mean") else named.get(kind, f"{kind} of {response}")


def _setting_text(names: list[Any], values: tuple) -> str:
    return ", ".join(f"{name} = {level_text(value)}" for name, value in zip(names, values, strict=True))


def means(
    fit: Estimated,
    ax: Any,
    variables: Names | None = None,
    by: Names | pd.Series | None = None,
    at: At | None = None,
    type: str | None = None,
    average: str = "grid",
    level: float = 0.95,
    population: bool | str | None = None,
    q: float | None = None,
    data: bool = False,
) -> Any:
    """The first variable along the axis, and a line for each level of the others."""
    model, settings = fit.model, checked_at(fit.model, at)
    if not (names := checked_columns(model, variables, "variables")):
        usual, _ = _factors_first(model)
        taken = [] if by is None or isinstance(by, pd.Series) else several(by)
        first, *others = [name for name in usual if name not in taken] or usual
        few = [name for name in others if by is None and 1 < len(reference_values(model, name)) <= len(COLOURS)]
        names = [first, *few[:1]]
    if data and type not in (None, "mean", "mu", "quantile"):
        raise PropregError(f"The data are not on the scale of type={type!r}. Leave out `data` or `type`.")
    axis = Abscissa.of(model, names[0])
    continuous = axis.levels is None and names[0] not in settings
    if continuous:
        settings[names[0]] = axis.grid(model)[1].tolist()
    elif axis.levels is not None:
        axis = Abscissa(names[0], settings.get(names[0]) or reference_values(model, names[0]))
    table = tables.means(fit, tables.Request(names, by, settings, type, average, level, population, q))
    values = table.index.get_level_values(0).unique()
    if (count := len(table) // len(values)) > _MOST_LINES:
        raise PropregError(
            f"The picture would have {count:,} lines, and the limit is {_MOST_LINES}. Choose levels with `at`."
        )
    places = np.arange(float(len(values))) if axis.levels is not None else values.to_numpy(float)
    order, gap = np.argsort(places), np.diff(np.sort(places)).min() if len(places) > 1 else 1.0
    ax, legend, others = canvas.axes(ax), [], list(table.index.names[1:])
    for i in range(count):
        own, colour, marker = table.iloc[i * len(values) + order], COLOURS[i % 6], MARKERS[i % 6]
        key, shift = own.index[0][1:] if others else (), 0 if continuous else gap * _DODGE * ((i + 0.5) / count - 0.5)
        x, style = places[order] + shift, {"color": colour, "linestyle": DASHES[i % 5], "zorder": 3}
        if continuous:
            ax.fill_between(x, own["lower"], own["upper"], color=colour, alpha=0.2, linewidth=0)
        else:
            ax.vlines(x, own["lower"], own["upper"], colour, linewidth=1.8, zorder=3)
        (line,) = ax.plot(x, own["estimate"], marker="" if continuous else marker, **style)
        legend.append((line if others else None, _setting_text(others, key)))
        if data:
            across, shown = axis.of_rows(model), _rows_of(model, dict(zip(others, key, strict=True)), by)
            across = (
                across if axis.levels is None else across.round() + (across - across.round()) * _DODGE / count * 1.4
            )
            canvas.points(ax, across[shown] + shift, observed(fit)[shown], colour, marker).set(
                alpha=0.35, markersize=3.5
            )
    if axis.levels is not None:
        ax.set_xlim(-0.5, len(values) - 0.5)
    what = "Adjusted mean of" if type in (None, "mean", "link") else "Adjusted"
    y = f"{what} {_quantity_label(fit, type, q)} ({canvas.percent(level)} interval)"
    return canvas.finish(ax, axis.label(ax), y, legend)


def _rows_of(model: Model, setting: Mapping[Any, Any], by: Any) -> np.ndarray:
    """Which fitted rows have these values."""
    shown = np.ones(model.nobs, bool)
    for name, value in setting.items():
        column = model.frame.data[name] if name in model.frame.data else by.loc[model.frame.index]
        shown &= (column == value).to_numpy(bool, na_value=False)
    return shown


def contrasts(
    fit: Estimated,
    ax: Any,
    variables: Names | None = None,
    by: Names | pd.Series | None = None,
    compare: Any = "pairwise",
    scale: str = "difference",
    adjust: str | None = None,
    at: At | None = None,
    type: str | None = None,
    average: str = "grid",
    level: float = 0.95,
    population: bool | str | None = None,
    q: float | None = None,
) -> Any:
    """By default of the first factor, or else of the first number's quartiles."""
    if variables is None:
        (variables, *_), factors = _factors_first(fit.model)
        if not factors:
            quartiles = np.nanquantile(fit.model.frame.data[variables].to_numpy(float), [0.25, 0.75], method="nearest")
            at = {variables: [float(f"{each:.4g}") for each in quartiles]} | checked_at(fit.model, at)
    request = tables.Request(variables, by, at, type, average, level, population, q)
    table = tables.contrasts(fit, request, compare, scale, adjust)
    ax = _forest(ax, table, ratios=scale != "difference")
    what = f"{_SCALES[scale]} {_quantity_label(fit, type, q)}, with its {canvas.percent(level)} interval"
    return canvas.finish(ax, what + _ADJUSTMENTS[adjust], f"Contrast of {' and '.join(several(variables))}")


def effects(
    fit: Estimated,
    ax: Any,
    variables: Names | Mapping[str, Any] | None = None,
    by: Names | pd.Series | None = None,
    at: At | None = None,
    level: float = 0.95,
    population: bool | str = False,
    type: str | None = None,
    weights: Any = None,
    q: float | None = None,
) -> Any:
    table = marginal_effects(fit, variables, by, at, level, population, type, weights, q)
    if table.empty:
        raise PropregError("The formulas have no variable, so there is no effect to draw. Try plot('fit').")
    what = f"Average change in {_quantity_label(fit, type, q)}, with its {canvas.percent(level)} interval"
    return canvas.finish(_forest(ax, table, ratios=False), what, "Effect")


def _forest(ax: Any, table: pd.DataFrame, ratios: bool) -> Any:
    """Each row of the table as a point and an interval. Ratios take a log scale, on which 2 and 1/2 are equally far."""
    if len(table) > _MOST_INTERVALS:
        raise PropregError(
            f"The picture would have {len(table):,} intervals, and the limit is {_MOST_INTERVALS}. Ask for fewer."
        )
    labels, names = [str(each) for each in table.index], list(table.index.names[1:])
    if names:
        labels = [f"{label} | {_setting_text(names, tuple(values))}" for label, *values in table.index]
    ax, heights = canvas.axes(ax, len(table), 0.3), -np.arange(len(table))
    ax.axvline(1 if ratios else 0, color=GREY, linewidth=0.8)
    ax.hlines(heights, table["lower"], table["upper"], COLOURS[0], linewidth=2)
    ax.plot(table["estimate"], heights, "o", color=COLOURS[0])
    if ratios:
        canvas.log_axis(ax)
    ax.set_yticks(heights, labels, **PLAIN)
    # Effects of different variables have different units, so that one can be too small to read off the axis.
    written = ax.secondary_yaxis("right")
    texts = [
        "{} ({} to {})".format(*(f"{each:#.3g}".rstrip(".") for each in row))
        for row in table[["estimate", "lower", "upper"]].to_numpy()
    ]
    written.set_yticks(heights, texts, fontsize="small")
    written.tick_params(length=0)
    written.spines["right"].set_visible(False)
    ax.set_ylim(0.4 - len(table), 0.6)
    return ax
