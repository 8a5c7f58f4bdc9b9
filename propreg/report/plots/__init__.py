"""Pictures of a fit. Each draws on one matplotlib Axes and returns it."""

import inspect
from collections.abc import Callable
from typing import Any

from propreg.checks import choice
from propreg.errors import unknown
from propreg.inference.estimated import Estimated
from propreg.report.plots import adjusted, checks, curves, parameters, smooths
from propreg.report.plots.curves import plot_curves

__all__ = ["KINDS", "plot", "plot_curves"]

KINDS: dict[str, Callable[..., Any]] = {
    "fit": curves.fitted,
    "residuals": checks.residual_plot,
    "qq": checks.qq,
    "intervals": checks.intervals,
    "ppc": checks.predictive_check,
    "prior": checks.prior_check,
    "means": adjusted.means,
    "contrasts": adjusted.contrasts,
    "effects": adjusted.effects,
    "centiles": curves.centiles,
    "smooth": smooths.smooths,
    "trace": parameters.trace,
}


def plot(fit: Estimated, kind: str, ax: Any, **options: Any) -> Any:
    """See `Fit.plot`."""
    draw = KINDS[choice("kind of plot", kind, tuple(KINDS))]
    valid = list(inspect.signature(draw).parameters)[1:]
    for name in options:
        if name not in valid:
            raise unknown(f"option of plot({kind!r})", name, valid)
    return draw(fit, ax, **options)
