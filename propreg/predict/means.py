"""Adjusted means, and contrasts among them."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from propreg.arguments import At, Names
from propreg.checks import choice, probability
from propreg.errors import PropregError, listed
from propreg.inference.estimated import Estimated
from propreg.inference.uncertain import Uncertain
from propreg.predict.averages import FittedRows, Groups, Measure, check_cells, shares_within
from propreg.predict.comparisons import combinations, comparison
from propreg.predict.multiplicity import ADJUSTMENTS, adjusted_level, adjusted_pvalues, tukey_pvalue
from propreg.predict.quantities import deciding_parameters, limits_of
from propreg.predict.rows import Effects, Rows, warn_if_no_groups
from propreg.predict.tabulation import labels_index, tabulated
from propreg.predict.variables import checked_at, checked_columns, covariates, grouping_columns, reference_values

#: The most rows that a reference grid may have.
MOST_GRID_ROWS = 1_000_000
# Within this share of a bound, rounding outweighs the small steps of the delta method.
_AT_BOUND = 1e-11
SCALES = ("difference", "ratio", "odds_ratio")
Values = dict[str, list[Any]]


@dataclass(frozen=True)
class Request:
    """The arguments that `Fit.means` and `Fit.contrasts` share, as the user gave them."""

    variables: Names
    by: Names | pd.Series | None = None
    at: At | None = None
    kind: str | None = None
    average: str = "grid"
    level: float = 0.95
    population: bool | str | None = None
    q: float | None = None

    def measure(self, fit: Estimated) -> Measure:
        on_grid = choice("`average`", self.average, ("grid", "rows")) == "grid"
        usual = "typical" if on_grid else False
        warn_if_no_groups(fit.model, self.population)
        return Measure.of(fit, self.kind, self.q, usual if self.population is None else self.population)


@dataclass(frozen=True)
class Cells:
    """Means for the `combinations` of the `variables`' values, within each of the `groups`, which vary slowest."""

    variables: Values
    by: list[Any]
    groups: list[tuple]
    means: Uncertain

    @property
    def index(self) -> pd.Index:
        levels = combinations(list(self.variables.values()))
        return labels_index([(*each, *group) for group in self.groups for each in levels], [*self.variables, *self.by])


def means(fit: Estimated, request: Request) -> pd.DataFrame:
    """See `Fit.means`."""
    level, measure = probability("level", request.level), request.measure(fit)
    cells = _cells(measure, request)
    table = tabulated(cells.means, cells.index, level)
    # Near a bound a symmetric interval can cross it, and is then formed on a scale that has no bound.
    link = limits_of(fit.model, measure.kind)
    ends = table.to_numpy()[:, 2:4]
    low, high = link.inverse(np.array([-np.inf, np.inf]))
    if (crossing := (ends[:, 0] < low) | (ends[:, 1] > high)).any():
        # A mean that all but rounds to the bound has no digits left for that, and its interval is just cut off.
        apart = crossing & ~np.isclose(cells.means.values[..., None], [low, high], _AT_BOUND, 0).any(axis=(0, 2))
        linked = cells.means.apply(lambda values: link(values[:, apart]))
        table.iloc[:, 2:4] = np.clip(ends, low, high)
        table.iloc[apart, 2:4] = link.inverse(linked.interval(level)).T
    return table


def contrasts(fit: Estimated, request: Request, compare: Any, scale: str, adjust: str | None) -> pd.DataFrame:
    """See `Fit.contrasts`."""
    level, measure = probability("level", request.level), request.measure(fit)
    choice("`scale`", scale, SCALES)
    named = compare if isinstance(compare, str) else None
    if adjust is not None and choice("`adjust`", adjust, ADJUSTMENTS) == "tukey" and named != "pairwise":
        raise PropregError("Tukey's adjustment is for compare='pairwise'. For other contrasts use adjust='holm'.")
    cells = _cells(measure.as_log_odds() if scale == "odds_ratio" else measure, request)
    if named == "interaction":
        cells = _crossed(cells)
    if named is not None:
        _check_several(cells.variables, each=named == "interaction")
    compared = comparison(compare, list(cells.variables.values()), "-" if scale == "difference" else "/")
    check_cells(len(compared.labels), len(cells.groups))
    count = compared.weights.shape[1]
    if scale == "ratio" and (cells.means.values <= 0).any():
        raise PropregError("A ratio needs means above 0, and some of these may not be. Use scale='difference'.")

    def contrasted(values: np.ndarray) -> np.ndarray:
        within_groups = (np.log(values) if scale == "ratio" else values).reshape(-1, count)
        return (compared.weights @ within_groups.T).T.reshape(len(values), -1)

    found = cells.means.apply(contrasted)
    evidence = found.evidence()
    if adjust is not None:
        level = adjusted_level(adjust, level, count, len(compared.labels), fit.theta.df)
        evidence = _adjusted(found, adjust, count, len(cells.groups), fit.theta.df)
    labels = [(label, *group) for group in cells.groups for label in compared.labels]
    return tabulated(found, labels_index(labels, ["contrast", *cells.by]), level, scale != "difference", evidence)


def _adjusted(found: Uncertain, adjust: str, count: int, groups: int, df: float) -> np.ndarray:
    """P-values adjusted within each group. A posterior probability is no error rate, and stays as it is."""
    if found.evidence_name != "pvalue":
        return found.evidence()
    if adjust == "tukey":
        return tukey_pvalue(found.estimate / np.where(found.se > 0, found.se, np.nan), count, df)
    return np.concatenate([adjusted_pvalues(adjust, family) for family in np.split(found.evidence(), groups)])


def _check_several(variables: Values, each: bool) -> None:
    single = [name for name, values in variables.items() if len(values) < 2]
    if single and (each or len(single) == len(variables)):
        raise PropregError(
            f"There is one mean for {listed(single)}, and so nothing to compare. A number stays at its mean unless "
            f"`at` gives it values: at={{{single[0]!r}: [1, 2]}}. For its slope use marginal_effects()."
        )


def _crossed(cells: Cells) -> Cells:
    """The cells of an interaction. That of one variable is with `by`."""
    if len(cells.variables) > 1:
        return cells
    values = [list(dict.fromkeys(column)) for column in zip(*cells.groups, strict=True)]
    if not cells.by or combinations(values) != cells.groups:
        raise PropregError("compare='interaction' needs two or more `variables`, such as ['arm', 'visit'].")
    return replace(cells, variables=cells.variables | dict(zip(cells.by, values, strict=True)), by=[], groups=[()])


def _cells(measure: Measure, request: Request) -> Cells:
    model, on_grid = measure.fit.model, request.average == "grid"
    at, names = checked_at(model, request.at), checked_columns(model, request.variables, "variables")
    if not names:
        raise PropregError("`variables` must name the variable, or the variables, whose means are wanted.")
    if on_grid and isinstance(request.by, pd.Series):
        raise PropregError("On the reference grid, `by` names variables of the model. A Series needs average='rows'.")
    columns = None if on_grid else grouping_columns(model, request.by)
    by = checked_columns(model, request.by, "by") if columns is None else list(columns)
    if both := [name for name in names if name in by]:
        raise PropregError(f"{both[0]} is in both `variables` and `by`. Leave it out of one.")
    if measure.effects is not Effects.OWN:
        given = [*names, *at, *(by if on_grid else ())]
        if idle := [name for name in given if name not in covariates(model, offsets=True)]:
            raise PropregError(
                f"{idle[0]} only names the levels of a group effect, which these means leave out. Pass "
                "population=False to use each level's own effect."
            )
    variables = {name: at.get(name) or reference_values(model, name) for name in names}
    if columns is None:
        splitters = {name: at.get(name) or reference_values(model, name) for name in by}
        groups, values = combinations(list(splitters.values())), _on_grid(measure, variables | splitters, at)
    else:
        by, groups, values = _on_rows(measure, variables, columns, at)
    return Cells(variables, by, groups, measure.fit.theta.uncertain(values))


def _on_grid(measure: Measure, shown: Values, at: Values) -> np.ndarray:
    """For each combination of the `shown` values, the average over all other variables' reference values."""
    model, encoder = measure.fit.model, measure.fit.model.frame.encoder
    if measure.kind == "variance" and model.family.support.counts:
        raise PropregError("A count's variance depends on its trials, which the grid lacks. Use average='rows'.")
    check_cells(*map(len, shown.values()))
    deciding = {name for each in deciding_parameters(model, measure.kind) for name in encoder.variables.get(each, ())}
    # Each axis of the grid holds columns of equal length. The shown variables come last, and so vary slowest.
    axes: list[Values] = []
    for name in dict.fromkeys([*covariates(model, offsets=True), *at]):
        if name not in shown:
            values = at.get(name) or reference_values(model, name)
            axes.append({name: values if name in deciding or name in encoder.grouping_variables else values[:1]})
    placed = {*shown, *(name for axis in axes for name in axis)}
    if measure.effects is Effects.OWN and (others := [g for g in encoder.grouping_variables if g not in placed]):
        axes.append(model.frame.data[others].drop_duplicates().to_dict("list"))
    axes += [{name: values} for name, values in shown.items()]
    lengths = [len(next(iter(axis.values()))) for axis in axes]
    if (size := math.prod(lengths)) > MOST_GRID_ROWS:
        raise PropregError(
            f"The reference grid would have {size:,} rows, and the limit is {MOST_GRID_ROWS:,}. Hold some factors at "
            "one level with `at`, or use average='rows'."
        )
    places = np.unravel_index(np.arange(size), lengths, order="F")
    grid = {name: _column(values, own) for axis, own in zip(axes, places, strict=True) for name, values in axis.items()}
    rows = Rows.of(model, grid, measure.effects, announce=False)
    if len(rows) < size:
        raise PropregError("The formulas have no value at some of the grid's values. Keep `at` within their range.")
    codes = np.arange(size) // math.prod(lengths[: -len(shown)])
    return measure.average(rows, shares_within(codes, np.ones(size)), measure.probes(size))


def _column(values: list[Any], places: np.ndarray) -> np.ndarray:
    return np.array(values, object if any(isinstance(each, str) for each in values) else None)[places]


def _on_rows(
    measure: Measure, variables: Values, columns: pd.DataFrame, at: Values
) -> tuple[list[Any], list[tuple], np.ndarray]:
    """The names of `by`, its groups, and the means of the fitted rows when these are set to each level in turn.

    A variable of `by` splits the rows, unless `at` gives it values. Other values in `at` count equally.
    """
    splitters = {name: at[name] for name in columns if name in at}
    others = {name: values for name, values in at.items() if name not in variables and name not in splitters}
    groups = Groups.of(columns.drop(columns=list(splitters)), measure.fit.model.row_weights)
    settings = others | variables | splitters
    check_cells(len(groups.keys), *map(len, settings.values()))
    averages = [
        FittedRows(measure, groups, dict(zip(settings, setting, strict=True))).average_at({})
        for setting in combinations(list(settings.values()))
    ]
    # From (setting, theta, group) to (theta, group and shown setting).
    stacked = np.stack(averages, axis=2).reshape(len(averages[0]), -1, math.prod(map(len, others.values())))
    keys = [(*values, *key) for key in groups.keys for values in combinations(list(splitters.values()))]
    return [*splitters, *groups.names], keys, stacked.mean(axis=2)
