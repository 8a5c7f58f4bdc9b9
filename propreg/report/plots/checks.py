"""Pictures of how well a fit describes its rows."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from propreg.assess.residuals import observed, residuals
from propreg.checks import checked_seed, probability, whole_number
from propreg.inference.estimated import Estimated
from propreg.inference.theta import evenly_spaced
from propreg.predict.prediction import predict_rows
from propreg.predict.prior_predictive import prior_predictive
from propreg.predict.quantities import quantity
from propreg.predict.rows import Rows
from propreg.predict.simulation import simulate
from propreg.report.plots import canvas
from propreg.report.plots.canvas import COLOURS, GREY
from propreg.report.plots.curves import Abscissa

_MOST_INTERVALS, _ENVELOPE_SAMPLES, _MOST_REPLICATES = 200, 2000, 1000


def residual_plot(fit: Estimated, ax: Any, type: str = "quantile", x: Any = None) -> Any:
    axis, values = None if x is None else Abscissa.of(fit.model, x), residuals(fit, type, 0).to_numpy()
    if axis is None:
        across = quantity(Rows.of(fit.model), fit.theta.point[None], slice(0, fit.nobs), fit.model.family.prediction)[0]
    else:
        across = axis.of_rows(fit.model)
    ax = canvas.axes(ax)
    for height in (0,) if type == "raw" else (0, -2, 2):
        ax.axhline(height, color=GREY, linewidth=0.8, linestyle=":" if height else "-")
    canvas.points(ax, across, values, COLOURS[0])
    label = f"Fitted: {canvas.response_label(fit)}" if axis is None else axis.label(ax)
    return canvas.finish(ax, label, f"{type.capitalize()} residual", [canvas.ring_outliers(ax, fit, across, values)])


def qq(fit: Estimated, ax: Any, level: float = 0.95, seed: int | None = 0) -> Any:
    tail, n = (1 - probability("level", level)) / 2, fit.nobs
    values, rng = np.sort(residuals(fit, "quantile", seed).to_numpy()), np.random.default_rng(checked_seed(seed))
    expected = special.ndtri((np.arange(1, n + 1) - 0.375) / (n + 0.25))
    ranks = np.unique(np.searchsorted(expected, np.linspace(expected[0], expected[-1], 300)).clip(0, n - 1))
    # Under the model the residuals are a normal sample. Sums of gamma gaps give its chosen order statistics alone.
    sums = rng.gamma(np.diff([-1, *ranks, n]), size=(_ENVELOPE_SAMPLES, len(ranks) + 1)).cumsum(axis=1)
    envelope = special.ndtri(np.quantile(sums[:, :-1] / sums[:, -1:], [tail, 1 - tail], axis=0))
    ax = canvas.axes(ax)
    band = ax.fill_between(expected[ranks], *envelope, color=COLOURS[0], alpha=0.2, linewidth=0)
    ax.plot(expected[[0, -1]], expected[[0, -1]], color=COLOURS[0], linewidth=1)
    legend = [(canvas.points(ax, expected, values), "Rows"), (band, f"{canvas.percent(level)} simulated envelope")]
    return canvas.finish(ax, "Normal quantile", "Quantile residual", legend)


def intervals(fit: Estimated, ax: Any, level: float = 0.95) -> Any:
    model, tail = fit.model, (1 - probability("level", level)) / 2
    shown = evenly_spaced(np.arange(fit.nobs), _MOST_INTERVALS)
    rows = Rows.of(model, model.frame.data.iloc[shown] if len(shown) < fit.nobs else None, trials=True)
    table = predict_rows(fit, rows, model.family.prediction, "prediction", tail)
    ax, across, y = canvas.axes(ax), shown + 1, observed(fit)[shown]
    bars = ax.vlines(across, table["lower"], table["upper"], COLOURS[0], alpha=0.45, linewidth=min(3, 250 / len(y)))
    (crosses,) = ax.plot(across, table["estimate"], "x", color=COLOURS[0], markersize=5 if len(y) < 80 else 3)
    legend = [(bars, f"{canvas.percent(level)} predictive interval"), (crosses, "Fit")]
    legend += [(canvas.points(ax, across, y, "black"), "Observed"), canvas.ring_outliers(ax, fit, across, y, shown)]
    ax.xaxis.get_major_locator().set_params(integer=True)
    some = f" ({len(shown)} of the {fit.nobs:,}, evenly spaced)" if len(shown) < fit.nobs else ""
    return canvas.finish(ax, f"Row, by position{some}", canvas.response_label(fit), legend)


def predictive_check(fit: Estimated, ax: Any, n: int = 50, seed: int | None = 0) -> Any:
    return _beside_data(fit, ax, simulate(fit, whole_number("n", n, 1, _MOST_REPLICATES), None, seed), "Replicated")


def prior_check(fit: Estimated, ax: Any, n: int = 50, seed: int | None = 0) -> Any:
    drawn = prior_predictive(fit, whole_number("n", n, 1, _MOST_REPLICATES), seed)
    return _beside_data(fit, ax, drawn, "From the priors alone", wide=True)


def _beside_data(fit: Estimated, ax: Any, table: pd.DataFrame, label: str, wide: bool = False) -> Any:
    """Distribution functions, which show masses and counts as truly as they show the rest.

    They span the data or, if `wide`, the response's bounds or the bulk of the replicates.
    """
    model, y, replicates = fit.model, observed(fit), table.to_numpy(float).T
    if model.response.trials is not None:
        replicates = replicates / model.response.trials
    ends = y
    if wide:
        ends = np.r_[y, np.quantile(replicates, [0.05, 0.95]) if model.unbounded else model.bounds or (0, 1)]
    margin = np.ptp(ends) / (100 if wide else 20)
    grid = np.linspace(ends.min() - margin, ends.max() + margin, 400)
    grid = np.union1d(grid, [*evenly_spaced(np.unique(y), 600), y.max()])

    def shares(values: np.ndarray) -> np.ndarray:
        counts = np.bincount(np.searchsorted(grid, values), model.weights, len(grid) + 1)
        return counts.cumsum()[:-1] / model.total_weight

    ax = canvas.axes(ax)
    style = {"drawstyle": "steps-post", "color": COLOURS[4], "alpha": 0.4, "linewidth": 0.8}
    lines = ax.plot(grid, np.transpose([shares(each) for each in replicates]), **style)
    (data,) = ax.plot(grid, shares(y), drawstyle="steps-post", color="black")
    legend = [(data, "Observed"), (lines[0], f"{label} ({len(lines)})")]
    return canvas.finish(ax, canvas.response_label(fit), "Share of rows at or below", legend)
