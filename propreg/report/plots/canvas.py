"""What the pictures share: colours, axes, and text that is never read as mathematics."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from propreg.assess.outliers import unusual
from propreg.errors import PropregError
from propreg.importing import first_use
from propreg.inference.estimated import Estimated

#: Okabe and Ito's colours, which colour-blind readers can tell apart. Their vermilion is kept for outliers.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#000000")
OUTLIER, GREY = "#D55E00", "#555555"
DASHES, MARKERS = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1))), "os^Dv<"
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
_MOST_NAMED = 8


def axes(ax: Any, lines: int = 0, inches: float = 0.5) -> Any:
    """The given Axes, or those of a new figure that is tall enough for this many labelled lines, each of `inches`."""
    with first_use:
        from matplotlib.axes import Axes

    if ax is None:
        with first_use:
            from matplotlib import pyplot

        height = min(1.4 + inches * lines, 30) if lines else 4.5
        return pyplot.subplots(figsize=(8.5 if lines else 7, height), layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise PropregError(f"`ax` must be one matplotlib Axes, as from plt.subplots(), not a {type(ax).__name__}.")
    return ax


def finish(ax: Any, x: str, y: str, legend: Sequence[tuple[Any, str]] = ()) -> Any:
    """Label the axes and add the legend, whose entries without an artist are left out."""
    with first_use:
        from matplotlib.transforms import offset_copy

    ax.set_xlabel(x, **PLAIN)
    ax.set_ylabel(y, **PLAIN)
    ax.spines[["top", "right"]].set_visible(False)
    if entries := [(artist, text) for artist, text in legend if artist is not None]:
        # The texts are set afterwards because a legend drops those that start with an underscore. It goes under the
        # axis, where it hides no outlier and no title, and needs no search among the points for a place.
        drop = ax.xaxis.label.get_size() * (2 + 1.25 * len(x.split("\n")))
        under = offset_copy(ax.transAxes, ax.figure, y=-drop, units="points")
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": under}
        place["ncols"] = 3 if len(entries) != 4 else 2
        box = ax.legend([each for each, _ in entries], ["-"] * len(entries), frameon=False, fontsize="small", **place)
        for label, (_, text) in zip(box.get_texts(), entries, strict=True):
            label.set(text=text, **PLAIN)
    return ax


def response_label(fit: Estimated) -> str:
    name = fit.model.endog_names
    return f"Proportion of {name}" if fit.model.family.support.counts else name


def percent(level: float) -> str:
    return f"{100 * level:g}%"


def ordinal(q: float) -> str:
    """A probability as a centile: "3rd", "50th", "97.5th"."""
    number = f"{100 * q:.10g}"
    teen = number[-2:] in ("11", "12", "13")
    return number + ("th" if teen or "." in number else {"1": "st", "2": "nd", "3": "rd"}.get(number[-1], "th"))


def log_axis(ax: Any) -> None:
    """Make the horizontal axis logarithmic, with ticks at round numbers that are written plainly."""
    with first_use:
        from matplotlib import ticker

    ax.set_xscale("log")
    decades = np.ptp(np.log10(ax.get_xlim()))
    steps = (1, 1.5, 2, 3, 5, 7) if decades < 1.3 else (1, 2, 5) if decades < 3 else (1,)
    ax.xaxis.set_major_locator(ticker.AutoLocator() if decades < 0.6 else ticker.LogLocator(subs=steps))
    ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    ax.xaxis.set_minor_locator(ticker.NullLocator())


def points(ax: Any, x: np.ndarray, y: np.ndarray, colour: str = GREY, marker: str = "o") -> Any:
    """Rows as dots, which are smaller and fainter the more there are."""
    crowd = np.clip(len(x) / 300, 1, 25)
    style = {"markersize": 4.5 / crowd**0.35, "alpha": 0.8 / crowd**0.35, "rasterized": len(x) > 5000}
    return ax.plot(x, y, marker, color=colour, markeredgewidth=0, **style)[0]


def ring_outliers(
    ax: Any, fit: Estimated, x: np.ndarray, y: np.ndarray, shown: np.ndarray | slice = slice(None)
) -> tuple[Any, str]:
    """Ring the flagged rows among those `shown`, and name them if they are few. Returns the legend's entry."""
    if not fit.model.family.density:
        return None, ""
    flags = unusual(fit)["flag"].iloc[shown]
    found = np.flatnonzero(flags)
    if not found.size:
        return None, ""
    few = len(found) <= _MOST_NAMED
    for row in found if few else ():
        label = str(flags.index[row])
        ax.annotate(label, (x[row], y[row]), (7, 3), textcoords="offset points", fontsize="small", **PLAIN)
    large = few or len(x) < 1000
    style = {"markersize": 10 if large else 6, "markeredgewidth": 1.5 if large else 0.8}
    return ax.plot(x[found], y[found], "o", color=OUTLIER, markerfacecolor="none", **style)[0], "Outlier"
