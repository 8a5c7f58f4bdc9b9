"""A study's figures, drawn from its table."""

from typing import Any

import pandas as pd

from propreg.checks import choice
from propreg.errors import PropregError
from propreg.families import FAMILIES
from propreg.importing import first_use
from propreg.robustness.scenarios import SCENARIOS
from propreg.robustness.settings import CLEAN, GRID, TERMS, Settings

# Each family keeps its look whichever others are drawn, and the lines differ without colour too.
_DASHES = ("-", "--", ":", "-.")
_STYLES = {name: {"color": f"C{i}", "linestyle": _DASHES[i % len(_DASHES)]} for i, name in enumerate(FAMILIES)}
_LABELS = {"kl": "KL divergence", "curve_distance": "Curve distance", "waic1": "WAIC (first penalty)"}
#: The deltas at which section 4.5 looks at each scenario.
_PAPER_DELTAS = {"I": 0.75, "II": 0.75, "III": 0.85}


def of_paper(table: pd.DataFrame, settings: Settings) -> dict[str, tuple[str, str | None]]:
    """The kind and scenario of each figure that the paper has, by file name."""
    numbers = {"kl": 6, "curve_distance": 7, "waic1": 8, "variance_ratio": 10}
    return {
        f"figure-{3 + SCENARIOS.index(each)}-coefficients-{each}.png": ("coefficients", each)
        for each in settings.scenarios
    } | {f"figure-{number}-{kind.replace('_', '-')}.png": (kind, None) for kind, number in numbers.items()}


def check(table: pd.DataFrame, settings: Settings, kind: str, scenario: str | None) -> None:
    choice("kind of figure", kind, ("coefficients", "variance_ratio", *table["measure"].unique()))
    if scenario is not None:
        choice("scenario", scenario, tuple(settings.scenarios))
    elif kind == "coefficients" and len(settings.scenarios) > 1:
        raise PropregError(
            f"The coefficients are drawn for one `scenario`. Give one of {', '.join(settings.scenarios)}."
        )


def draw(figure: Any, table: pd.DataFrame, settings: Settings, reference: str, kind: str, scenario: str | None) -> Any:
    """Fill an empty figure."""
    figure.set_layout_engine("constrained")
    scenarios = settings.scenarios if scenario is None else [scenario]
    if kind == "coefficients":
        _coefficients(figure, table, settings, scenarios[0])
        return figure
    figure.set_size_inches(1 + 3 * len(scenarios), 3.4)
    axes = figure.subplots(1, len(scenarios), squeeze=False)[0]
    for ax, each in zip(axes, scenarios, strict=True):
        if kind == "variance_ratio":
            _variance_ratios(ax, table, settings, each)
            continue
        for family in settings.families:
            line = _line(table, each, family, kind)
            _with_error(ax, line["delta"], line, family)
        ax.set(title=f"Scenario {each}", xlabel="delta")
    axes[0].set_ylabel(f"Variance over that of {reference}" if kind == "variance_ratio" else _LABELS.get(kind, kind))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return figure


def _line(table: pd.DataFrame, scenario: str, family: str, measure: str) -> pd.DataFrame:
    chosen = table["scenario"].isin([CLEAN, scenario]) & (table["family"] == family) & (table["measure"] == measure)
    return table[chosen].sort_values("delta")


def _with_error(ax: Any, x: Any, line: pd.DataFrame, family: str) -> None:
    """The mean, in a band of two Monte Carlo errors."""
    ax.plot(x, line["mean"], label=family, marker=".", **_STYLES[family])
    ends = (line["mean"] + side * line["se"] for side in (-2, 2))
    ax.fill_between(x, *ends, color=_STYLES[family]["color"], alpha=0.15, linewidth=0)


def _coefficients(figure: Any, table: pd.DataFrame, settings: Settings, scenario: str) -> None:
    figure.set_size_inches(1.6 + 2.1 * len(settings.families), 4.8)
    axes = figure.subplots(len(TERMS), len(settings.families), sharex=True, sharey="row", squeeze=False)
    for row, term, truth in zip(axes, TERMS, settings.coefficients, strict=True):
        for ax, family in zip(row, settings.families, strict=True):
            ax.axhline(truth, color="0.6", linewidth=0.8)
            for suffix, dashes in (("", ".-"), ("_lower", "--"), ("_upper", "--")):
                line = _line(table, scenario, family, term + suffix)
                ax.plot(line["delta"], line["mean"], dashes, color=_STYLES[family]["color"])
        row[0].set_ylabel(term.capitalize())
    for top, bottom, family in zip(*axes, settings.families, strict=True):
        top.set_title(family)
        bottom.set_xlabel("delta")
    figure.suptitle(f"Scenario {scenario}: mean, 95% interval and truth")


def _variance_ratios(ax: Any, table: pd.DataFrame, settings: Settings, scenario: str) -> None:
    with first_use:
        from matplotlib import ticker

    delta = min(settings.deltas, key=lambda each: abs(each - _PAPER_DELTAS[scenario]))
    cell = table[(table["scenario"] == scenario) & (table["delta"] == delta)]
    for family in settings.families:
        line = cell[cell["family"] == family].set_index("measure").reindex([f"variance_ratio_x{x:.1f}" for x in GRID])
        _with_error(ax, GRID, line, family)
    ax.set(title=f"Scenario {scenario}, delta {delta:g}", xlabel="x", yscale="log")
    ax.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    ax.yaxis.set(major_formatter=ticker.FormatStrFormatter("%g"), minor_formatter=ticker.NullFormatter())
