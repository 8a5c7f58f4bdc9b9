"""Pictures of the smooths, on their links' scales."""

import math
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from propreg.arguments import several
from propreg.assess.residuals import observed
from propreg.checks import probability
from propreg.errors import PropregError, unknown
from propreg.importing import first_use
from propreg.inference.estimated import Estimated
from propreg.model.penalties import Smooth
from propreg.report.plots import canvas
from propreg.report.plots.canvas import COLOURS, DASHES, GREY, MARKERS

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

    from propreg.arguments import Names

_POINTS = 120
_MOST_PANELS, _PANELS_ACROSS = 24, 3
#: A surface is cut at these quantiles of its second variable.
_CUTS = (0.1, 0.5, 0.9)
#: The axis holds the band and all but this share of the residuals at either end, with a margin of twice their range.
_CLIPPED = 0.1


def smooths(fit: Estimated, ax: "Axes | None", smooths: "Names | None" = None, level: float = 0.95) -> "Axes":
    """A panel for each smooth. The result is the given Axes, or else the first panel of the new figure."""
    known, level = {smooth.name: smooth for smooth in fit.model.penalty.smooths}, probability("level", level)
    if not known:
        raise PropregError("The formulas have no smooth to draw. Add a term such as s(x), or try plot('fit').")
    names = list(known) if smooths is None else several(smooths)
    for name in names or [smooths]:
        if name not in known:
            raise unknown("smooth", name, known)
    if len(names) > _MOST_PANELS:
        raise PropregError(f"{len(names)} smooths are too many to draw. Name up to {_MOST_PANELS} with `smooths`.")
    panels = _panels(ax, len(names))
    for panel, name in zip(panels, names, strict=True):
        _draw(fit, panel, known[name], level)
    return panels[0] if ax is None else ax


def _panels(ax: "Axes | None", count: int) -> "list[Axes]":
    """A grid on a new figure, or in the place of the given Axes."""
    if count == 1:
        return [canvas.axes(ax)]
    across = 2 if count == 4 else min(count, _PANELS_ACROSS)
    down = math.ceil(count / across)
    if ax is None:
        with first_use:
            from matplotlib import pyplot

        figure = pyplot.figure(figsize=(4.5 * across, 3.8 * down), layout="constrained")
        return [figure.add_subplot(down, across, i + 1) for i in range(count)]
    canvas.axes(ax).set_axis_off()
    corners = (((i % across + 0.2) / across, 1 - (i // across + 0.8) / down) for i in range(count))
    return [ax.inset_axes((left, bottom, 0.8 / across, 0.8 / down)) for left, bottom in corners]


def _draw(fit: Estimated, ax: "Axes", smooth: Smooth, level: float) -> None:
    term, encoder = smooth.term, fit.model.frame.encoder
    covariates, residuals = term.covariates[term.rows], _working_residuals(fit, smooth)[term.rows]
    if term.multiplier is not None and (term.multiplier[term.rows] != 1).any():
        # The curve is the slope of a number, and a row's residual is not on that scale.
        residuals[:] = np.nan
        ax.plot(covariates[:, 0], np.zeros(len(covariates)), "|", color=GREY, transform=ax.get_xaxis_transform())
    grid = np.linspace(covariates[:, 0].min(), covariates[:, 0].max(), _POINTS)
    is_surface = len(term.variables) > 1
    cuts = np.tile(np.median(covariates, axis=0), (len(_CUTS) if is_surface else 1, 1))
    if is_surface:
        cuts[:, 1] = np.quantile(covariates[:, 1], _CUTS)
    nearest = np.abs(covariates[:, 1:2] - cuts[:, 1:2].T).argmin(axis=1) if is_surface else np.zeros(len(covariates))

    def columns(x: np.ndarray, cut: np.ndarray) -> np.ndarray:
        return encoder.smooth_columns(term, np.column_stack([x, np.tile(cut[1:], (len(x), 1))]))

    coefficients, extent = fit.theta.evaluate(smooth.coefficients), []
    legend: list[tuple[Artist | None, str]] = []
    for i, cut in enumerate(cuts):
        curve = coefficients.apply(partial(np.dot, b=columns(grid, cut).T))
        lower, upper = curve.interval(level)
        band = ax.fill_between(grid, lower, upper, color=COLOURS[i], alpha=0.3, linewidth=0, zorder=2.5)
        (line,) = ax.plot(grid, curve.estimate, color=COLOURS[i], linestyle=DASHES[i], zorder=3)
        shown = (nearest == i) & np.isfinite(residuals)
        extent += [lower, upper]
        dots = None
        if shown.any():
            x = covariates[shown, 0]
            y = columns(x, cut) @ coefficients.estimate + residuals[shown]
            dots = canvas.points(ax, x, y, COLOURS[i] if is_surface else GREY, MARKERS[i])
            low, high = np.quantile(y, [_CLIPPED, 1 - _CLIPPED])
            extent.append(np.clip(y, low - 2 * (high - low), high + 2 * (high - low)))
        if is_surface:
            legend.append((line, f"{term.variables[1]} = {cut[1]:.3g}"))
        else:
            legend += [(band, f"{canvas.percent(level)} band"), (dots, "Partial residual")]
    _limit(ax, np.concatenate(extent))
    held = "".join(f", at {name} = {x:.3g}" for name, x in zip(term.variables[2:], cuts[0, 2:], strict=True))
    edf = next(each.edf for each in fit.estimate.smooths if each.name == smooth.name)
    canvas.finish(ax, term.variables[0] + held, f"{smooth.name}, edf {edf:.1f}", legend)


def _limit(ax: "Axes", values: np.ndarray) -> None:
    """Fit the axis to these values, and draw any wilder residual on its edge."""
    low, high = values.min(), values.max()
    if not low < high:
        return
    for line in ax.lines:
        if line.get_transform() == ax.transData:
            line.set_ydata(np.clip(line.get_ydata(), low, high))
    ax.set_ylim(low - 0.04 * (high - low), high + 0.04 * (high - low))


def _working_residuals(fit: Estimated, smooth: Smooth) -> np.ndarray:
    """How far each row would move the smooth's predictor, if it had that to itself.

    For the mean that is (y - mu) / mu'(eta), on the rows that are not in a mass. For another parameter it is the
    row's score over the average information.
    """
    model, theta = fit.model, fit.theta.point
    if smooth.slot:
        scores = model.likelihood.each_row(theta, "score", slot=smooth.slot)[0]
        return scores / max(np.average(scores**2, weights=model.weights), np.finfo(float).tiny)
    eta, response = model.likelihood.each_row(theta, "eta")[0], model.response
    y = (observed(fit) - response.origin) / response.unit
    with np.errstate(all="ignore"):
        residuals = (y - model.link.inverse(eta)) / model.link.rate(eta)
    return np.where(model.family.support.working(response)[1], residuals, np.nan)
