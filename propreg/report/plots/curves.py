"""Fitted curves over the data, of one fit or of several."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize

from propreg.assess.comparison import checked_fits
from propreg.assess.residuals import observed
from propreg.checks import probability
from propreg.errors import PropregError
from propreg.inference.estimated import Estimated
from propreg.model.model import Model
from propreg.predict.prediction import predict_rows, quantile_rows
from propreg.predict.quantities import checked_kind
from propreg.predict.rows import Rows, checked_effects
from propreg.predict.variables import checked_at, checked_column, covariates, level_text, levels_of
from propreg.report.plots import canvas
from propreg.report.plots.canvas import COLOURS, DASHES, GREY, MARKERS, PLAIN

_POINTS, _MOST_TICKS = 80, 40
#: Those of the WHO's growth charts.
_CENTILES = (0.03, 0.15, 0.5, 0.85, 0.97)
# Of a line of small text, as a share of the axis.
_LABEL_HEIGHT = 0.04


def _levels(model: Model, name: str) -> list[Any] | None:
    """The values of a factor or of a column with two; None for any other number."""
    if (levels := levels_of(model, name)) is not None:
        return list(levels)
    values = model.frame.data[name].dropna().unique()
    return sorted(values) if len(values) <= 2 or name in model.frame.encoder.grouping_variables else None


@dataclass(frozen=True)
class Abscissa:
    """A variable along the horizontal axis, or the rows' order if `name` is None. A factor has `levels`."""

    name: str | None
    levels: list[Any] | None = None

    @classmethod
    def of(cls, model: Model, name: Any) -> "Abscissa":
        """The named variable; by default the first number in the formulas, or else the first factor."""
        if name is None:
            own = [each for each in covariates(model) if each in model.frame.encoder.variables["mu"]]
            name = min(own or covariates(model), key=lambda each: _levels(model, each) is not None, default=None)
        return cls(None) if name is None else cls(checked_column(model, name, "x"), _levels(model, name))

    def of_rows(self, model: Model) -> np.ndarray:
        """Where the fitted rows lie. Those of one level are spread sideways."""
        if self.name is None:
            return np.arange(1.0, model.nobs + 1)
        if self.levels is None:
            return model.frame.data[self.name].to_numpy(float)
        codes = pd.Index(self.levels).get_indexer(model.frame.data[self.name].to_numpy())
        return np.where(codes < 0, np.nan, codes + np.random.default_rng(0).uniform(-0.25, 0.25, model.nobs))

    def grid(self, model: Model, spanned: np.ndarray | slice = slice(None)) -> tuple[np.ndarray, Any]:
        """Places along the axis that span these rows, and the variable's values there."""
        if self.levels is not None:
            return np.arange(float(len(self.levels))), self.levels
        rows = self.of_rows(model)[spanned]
        return (places := np.linspace(np.nanmin(rows), np.nanmax(rows), _POINTS)), places

    def label(self, ax: Any) -> str:
        """Name the levels on the axis, and give its label."""
        if self.levels is not None:
            ticks = range(0, len(self.levels), -(-len(self.levels) // _MOST_TICKS))
            texts = [level_text(self.levels[tick]) for tick in ticks]
            ax.set_xticks(ticks, texts, rotation=90 if len("".join(texts)) > 50 else 0, **PLAIN)
        return self.name or "Row"


def _typical(model: Model, varied: tuple[str | None, ...]) -> dict[str, Any]:
    """The median of each other number, and the commonest level of each other factor."""
    typical = {}
    for name in covariates(model, offsets=True):
        if name not in varied:
            column = model.frame.data[name]
            discrete = _levels(model, name) is not None
            typical[name] = column.mode().iloc[0] if discrete else column.quantile(0.5, interpolation="lower")
    return typical


def _held_text(typical: Mapping[str, Any]) -> str:
    texts = [
        f"{name} = {value:.4g}" if isinstance(value, float) else f"{name} = {value}" for name, value in typical.items()
    ]
    return "\n" + textwrap.shorten(f"at {', '.join(texts)}", 80, placeholder=" ...") if texts else ""


def _curve_rows(model: Model, x: Abscissa, values: Any, held: Mapping[str, Any], by: Any = None) -> Rows:
    """Rows along the axis, of the population unless each grouping is in the picture, and with the median trials."""
    data = pd.DataFrame({**({x.name: values} if x.name else {}), **held}, range(len(values)))
    rows = Rows.of(model, data, checked_effects(model, not set(model.frame.encoder.grouping_variables) <= {x.name, by}))
    trials = model.response.trials
    return rows if trials is None else replace(rows, trials=np.full(len(rows), np.round(np.median(trials))))


def _splitter(model: Model, x: Abscissa, by: Any) -> str | None:
    if by is None:
        few = (name for name in covariates(model) if 1 < len(_levels(model, name) or ()) <= 4)
        return next((name for name in few if name != x.name), None)
    if by is False:
        return None
    if checked_column(model, by, "by") == x.name or not 0 < len(_levels(model, by) or ()) <= len(COLOURS):
        raise PropregError(f"`by` must be a factor other than `x`, with at most {len(COLOURS)} levels; {by} is not.")
    return by


def fitted(fit: Estimated, ax: Any, x: Any = None, by: Any = None, level: float = 0.95) -> Any:
    model, tail, axis = fit.model, (1 - probability("level", level)) / 2, Abscissa.of(fit.model, x)
    by = _splitter(model, axis, by)
    (places, values), typical = axis.grid(model), _typical(model, (axis.name, by))
    ax, across, y, legend = canvas.axes(ax), axis.of_rows(model), observed(fit), []
    groups = [None] if by is None else _levels(model, by) or []
    # Each band's interval, opacity and label. A family with no density says nothing of a new row.
    kinds = [("mean", 0.35, "the fit"), ("prediction", 0.13, "a new row")][: 1 + model.family.density]
    for i, group in enumerate(groups):
        rows = _curve_rows(model, axis, values, typical if by is None else typical | {by: group}, by)
        own = (
            np.ones(model.nobs, bool) if by is None else (model.frame.data[by] == group).to_numpy(bool, na_value=False)
        )
        ranges = [(predict_rows(fit, rows, model.family.prediction, kind, tail), alpha) for kind, alpha, _ in kinds]
        mean, colour = ranges[0][0], COLOURS[i]
        if axis.levels is None:
            # A group's curve stops where its data do.
            margin = 0.999 * (places[1] - places[0])
            near = (places >= np.nanmin(across[own]) - margin) & (places <= np.nanmax(across[own]) + margin)
            bands = [
                ax.fill_between(places, band["lower"], band["upper"], near, color=colour, alpha=alpha, linewidth=0)
                for band, alpha in ranges
            ]
            (line,) = ax.plot(places[near], mean["estimate"][near], color=colour, linestyle=DASHES[i % 5], zorder=3)
        else:
            shifted = places + (shift := 0.7 * ((i + 0.5) / len(groups) - 0.5))
            across[own] = (across[own] - across[own].round()) / len(groups) + across[own].round() + shift
            bands = [
                ax.bar(shifted, band["upper"] - band["lower"], 0.6 / len(groups), band["lower"], color=colour, alpha=a)
                for band, a in ranges
            ]
            line = ax.hlines(mean["estimate"], shifted - 0.3 / len(groups), shifted + 0.3 / len(groups), colour)
            ax.use_sticky_edges = False
        dots = canvas.points(ax, across[own], y[own], GREY if by is None else colour, MARKERS[i])
        legend.append((line, "Fit") if by is None else ((line, dots), f"{by} = {level_text(group)}"))
    legend += [(band, f"{canvas.percent(level)} for {what}") for band, (_, _, what) in zip(bands, kinds, strict=True)]
    legend.append(canvas.ring_outliers(ax, fit, across, y))
    return canvas.finish(ax, axis.label(ax) + _held_text(typical), canvas.response_label(fit), legend)


def centiles(
    fit: Estimated, ax: Any, x: Any = None, by: Any = None, q: Any = _CENTILES, at: Any = None, data: bool = True
) -> Any:
    """A reference chart: quantiles of the predictive distribution along `x`, with the other variables held."""
    model, axis, qs = fit.model, Abscissa.of(fit.model, x), sorted(checked_kind(fit.model, "quantile", q)[1])
    settings = checked_at(model, at)
    by = None if by is None else _splitter(model, axis, by)
    if any(len(values) > 1 or name in (axis.name, by) for name, values in settings.items()):
        raise PropregError("`at` must give one value to each of its variables, and cannot name `x` or `by`.")
    held = _typical(model, (axis.name, by)) | {name: value for name, (value,) in settings.items()}
    ax, across, y, legend = canvas.axes(ax), axis.of_rows(model), observed(fit), []
    for i, group in enumerate([None] if by is None else _levels(model, by) or []):
        own, shown = held if by is None else held | {by: group}, np.ones(model.nobs, bool)
        # Each level of a factor has a chart of its own, on which the other levels' rows do not belong.
        for name in (name for name in own if _levels(model, name)):
            shown &= (model.frame.data[name] == own[name]).to_numpy(bool, na_value=False)
        places, values = axis.grid(model, shown if len(np.unique(across[shown])) > 1 else slice(None))
        curves = quantile_rows(fit, _curve_rows(model, axis, values, own, by), qs, None, 0.0)
        style = {"color": COLOURS[i], "marker": "" if axis.levels is None else "_"}
        lines = [ax.plot(places, curves[each], **style, linewidth=2 if each == 0.5 else 1)[0] for each in qs]
        legend.append((lines[len(qs) // 2] if by else None, f"{by} = {level_text(group)}"))
        if data:
            dots = canvas.points(ax, across[shown], y[shown], GREY if by is None else COLOURS[i], MARKERS[i])
            dots.set(zorder=1, alpha=dots.get_alpha() / 2)
        _name_ends(ax, places[-1], curves.iloc[-1], COLOURS[i])
    left, right = ax.get_xlim()
    ax.set_xlim(left, right + 0.04 * (right - left))
    return canvas.finish(ax, axis.label(ax) + _held_text(held), f"Centiles of {canvas.response_label(fit)}", legend)


def _name_ends(ax: Any, x: float, heights: pd.Series, colour: str) -> None:
    """Write each centile at its curve's end. Labels that would overlap are moved apart about their middle."""
    least = _LABEL_HEIGHT * np.ptp(ax.get_ylim()) * np.arange(len(heights))
    apart = optimize.isotonic_regression(heights.to_numpy() - least).x + least
    for q, height in zip(heights.index, apart, strict=True):
        style = {"textcoords": "offset points", "va": "center", "fontsize": "small", "annotation_clip": False}
        ax.annotate(canvas.ordinal(q), (x, height), (4, 0), color=colour, **style, **PLAIN)


def plot_curves(fits: Mapping[Any, Estimated], x: str | None = None, ax: Any = None) -> Any:
    """Draw several fits' curves over the data of the first, and return the matplotlib Axes.

    Parameters
    ----------
    fits
        A dict from names to fits of a response on one scale. They may differ in family, formula, method and rows.
    x
        The variable along the axis; by default the first fit's first number. Each other variable is held at its
        median or commonest level, in the first fit that has it.
    ax
        Where to draw; by default on a new figure.
    """
    first = next(iter(checked_fits(fits).values()))
    axis = Abscissa.of(first.model, x)
    places, values = axis.grid(first.model)
    typical: dict[str, Any] = {}
    for fit in fits.values():
        typical = _typical(fit.model, (axis.name,)) | typical
    curves = [
        predict_rows(fit, _curve_rows(fit.model, axis, values, typical), fit.model.family.prediction, None, 0.025)
        for fit in fits.values()
    ]
    ax, legend = canvas.axes(ax), []
    canvas.points(ax, across := axis.of_rows(first.model), y := observed(first))
    for i, (name, curve) in enumerate(zip(fits, curves, strict=True)):
        style = {"linestyle": DASHES[i % 5]} if axis.levels is None else {"linestyle": "", "marker": MARKERS[i % 6]}
        shift = 0 if axis.levels is None else 0.5 * ((i + 0.5) / len(fits) - 0.5)
        legend.append((ax.plot(places + shift, curve, color=COLOURS[i % 6], linewidth=2, **style)[0], str(name)))
    legend.append((canvas.ring_outliers(ax, first, across, y)[0], f"Outlier under {next(iter(fits))}"))
    return canvas.finish(ax, axis.label(ax) + _held_text(typical), canvas.response_label(first), legend)
