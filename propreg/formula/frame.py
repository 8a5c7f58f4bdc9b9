"""From formulas and a frame to everything that a model is fitted on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from propreg.errors import DataWarning, PropregError, listed, warn
from propreg.formula import limits
from propreg.formula.aliases import ALIASES, find_aliases, may_have_aliases, without_aliases
from propreg.formula.design import Coding, Design
from propreg.formula.encoder import Assembly, Combinations, Encoder, membership
from propreg.formula.evaluate import CONSTANTS, Evaluation
from propreg.formula.factors import relabelled
from propreg.formula.large_factor import (
    LARGE_FACTOR,
    absorbable,
    described,
    varies_within,
    with_levels_of,
    without_factor,
)
from propreg.formula.plan import Plan, Side, has_dot, label, make_plan
from propreg.formula.responses import is_interval, without_trials
from propreg.formula.smooths import Smoother
from propreg.formula.syntax import Node
from propreg.formula.table import Table, stored, too_long_for_float
from propreg.formula.values import Contrast, Value, as_factor, drop_unused, name_rows


@dataclass(frozen=True, eq=False)
class ModelFrame:
    """The response and the designs, on the rows that are kept.

    Attributes
    ----------
    response : ndarray of shape (n,), or (n, 2) for cbind(a, b) or interval(a, b)
    response_name : str
    designs : dict of str to Design
        By parameter, with "mu" first.
    weights : ndarray or None
    clusters : ndarray or None
        Codes from 0, shaped (n,), or (n, 2) for two-way clusters.
    rows : ndarray
        The positions of the kept rows.
    index : pandas.Index
        Their labels; their positions, for a frame that has no index.
    n_given, n_missing : int
        The rows of the user's data, and those dropped for missing values, among which rows of weight 0 are not.
    data : pandas.DataFrame
        The columns that the formulas use, independent of the user's frame. A column that is also the response or a
        column of a design shares that memory, so none of these may be written to.
    encoder : Encoder
    remarks : tuple of str
        Sentences for the summary on what was done to the data.
    sampling : bool
        Whether the weights are sampling weights, and do not count rows. Only the choice of smoothness reads this.
    """

    response: np.ndarray
    response_name: str
    designs: dict[str, Design]
    weights: np.ndarray | None
    clusters: np.ndarray | None
    rows: np.ndarray
    index: pd.Index
    n_given: int
    n_missing: int
    data: pd.DataFrame
    encoder: Encoder
    remarks: tuple[str, ...] = ()
    sampling: bool = False

    @property
    def has_intervals(self) -> bool:
        """Whether the response's two columns are the ends of intervals, and not counts."""
        return self.response.ndim == 2 and is_interval(self.response_name)


@np.errstate(all="ignore")
def build_frame(
    formula: str,
    data: Any,
    others: Mapping[str, str] = MappingProxyType({}),
    *,
    weights: Any = None,
    clusters: Any = None,
    absorb: bool = False,
) -> ModelFrame:
    """Evaluate R formulas on a frame.

    Parameters
    ----------
    formula : str
        The response and the mean's terms, with phi's after a bar if wanted: "y ~ x + (1 | g) | z".
    data : DataFrame, Arrow table or dict of arrays
    others : mapping of str to str
        One-sided formulas of other parameters: {"k": "~ g"}.
    weights, clusters : str or array, optional
        A column's name, or one value for each row. Rows of weight 0 are left out.
    absorb : bool, default False
        Whether a large factor of the mean may be kept as levels instead of columns.

    Examples
    --------
    >>> frame = build_frame("y ~ log(x) + g", {"y": [0.2, 0.5, 0.4], "x": [1, 2, 4], "g": ["a", "b", "a"]})
    >>> frame.designs["mu"].names
    ('Intercept', 'log(x)', 'g[T.b]')
    """
    for argument, text in {"formula": formula, **{f"{name}_formula": text for name, text in others.items()}}.items():
        if not isinstance(text, str):
            example = "y ~ x" if argument == "formula" else "~ x"
            raise PropregError(f"{argument} must be text such as {example!r}, not {type(text).__name__}.")
    pairs = tuple(others.items())
    needs_columns = has_dot(formula, pairs)
    table = Table(data)
    dot = tuple(table.keys) if needs_columns else ()
    plan = make_plan(formula, pairs, dot)
    evaluation = Evaluation(table.index, table.keys, table.column, {}, fitting=True)
    columns = {name: evaluation.column(name) for name in plan.names if name in table.keys or name not in CONSTANTS}
    if not len(table.index):
        raise PropregError("data has no rows.")
    all_weights = None if weights is None else _weights(table, weights)
    rows, n_missing = _kept_rows(plan, table, evaluation, all_weights)
    rows, remarks = _rows_with_trials(plan.response, evaluation.variable(plan.response), rows)
    index = table.index.copy() if rows is None else table.index[rows]
    response = _response(plan.response, evaluation.variable(plan.response).take(rows))

    codings, codes = {}, {}
    for node in plan.variables:
        value = evaluation.variable(node)
        if value.kind != "number":
            codings[node.text], codes[node.text] = _coding(node, value.take(rows))
    memberships = _memberships(plan, evaluation, rows)
    assembly = Assembly(codings, evaluation.variables, codes, memberships, rows, len(index))
    kept_weights = all_weights if all_weights is None or rows is None else all_weights[rows]
    smoother = Smoother(evaluation, evaluation.variables, codings, codes, rows, kept_weights)
    absorbed = _absorbed(assembly, smoother, plan, evaluation.state) if absorb else {}
    designs = {
        name: absorbed.get(name)
        or smoother.extended(name, _unaliased(assembly, name, side, evaluation.state), side.smooths)
        for name, side in plan.sides.items()
    }

    kinds = {name: "ordered" if value.ordered else value.kind for name, value in columns.items()}
    group_levels = {name: combinations for name, (_, combinations) in memberships.items()}
    levels = _column_levels(plan, columns, codes, rows)
    return ModelFrame(
        response=response,
        response_name=label(plan.response),
        designs=designs,
        weights=kept_weights,
        clusters=None if clusters is None else _clusters(table, clusters, rows, index),
        rows=np.arange(len(index)) if rows is None else rows,
        index=index,
        n_given=len(table.index),
        n_missing=n_missing,
        data=_data(plan, columns, response, designs, rows, index),
        encoder=Encoder(formula, pairs, dot, kinds, evaluation.state, codings, group_levels, levels),
        remarks=remarks,
    )


def _absorbed(assembly: Assembly, smoother: Smoother, plan: Plan, state: dict[str, Any]) -> dict[str, Design]:
    """The mean's design with its large factor absorbed, which is noted in `state`; or nothing if that cannot be."""
    if (node := absorbable(plan, assembly.codings)) is None:
        return {}
    side, levels = plan.sides["mu"], assembly.codes[node.text]
    rest = smoother.extended("mu", assembly.design(without_factor(side, node.text)), side.smooths)
    if not varies_within(rest.matrix[:, : rest.matrix.shape[1] - rest.n_penalised], levels):
        # With its columns written out, the aliased ones are found and named as in any design.
        limits.check_matrix(
            assembly.n,
            len(assembly.codings[node.text].levels),
            f"Some of the formula's columns are aliased, or constant within the levels of {label(node)}, so the design",
            f"Remove the terms that do not vary within its levels, or use a group term: (1 | {label(node)}).",
        )
        return {}
    state[LARGE_FACTOR] = described(side, node, assembly.codings[node.text], rest)
    return {"mu": with_levels_of(rest, state[LARGE_FACTOR], levels)}


def _unaliased(assembly: Assembly, parameter: str, side: Side, state: dict[str, Any]) -> Design:
    """The design without the columns that its factors make redundant. Those are noted in `state`."""
    design = assembly.design(side)
    factors = {":".join(map(label, term)): sum(node.text in assembly.codings for node in term) for term in side.terms}
    if sum(factors.values()) < 2 or not may_have_aliases(design.matrix):
        return design
    rng, with_factors = np.random.default_rng(0), np.zeros(len(design.names), dtype=bool)
    for term, count in factors.items():
        with_factors[design.terms[term]] = count > 0
    generic = {
        text: replace(value, data=rng.standard_normal(value.data.shape)) if value.kind == "number" else value
        for text, value in assembly.values.items()
    }
    if aliases := find_aliases(design, replace(assembly, values=generic).design(side).matrix, with_factors):
        state.setdefault(ALIASES, {})[parameter] = aliases
    return without_aliases(design, aliases, fitted=True)


def _weights(table: Table, given: Any) -> np.ndarray:
    value = table.beside(given, "weights")
    if not value.is_numeric:
        raise PropregError(f"weights must be numbers, but holds values such as {listed(map(repr, value.levels), 3)}.")
    weights = value.data.astype(np.float64)
    problems = {"missing or infinite": ~np.isfinite(weights), "negative": weights < 0, "over 1e15": weights > 1e15}
    for problem, bad in problems.items():
        if bad.any():
            raise PropregError(
                f"weights is {problem} in {name_rows(table.index, bad)}. "
                "A weight must be finite and not negative; give 0 to leave a row out."
            )
    if not weights.any():
        raise PropregError("weights is 0 in every row, so no rows are left.")
    return weights


def clusterings(groups: Any) -> list[Any]:
    """The one or two columns in `groups`, each a name or an array."""
    if isinstance(groups, list | tuple) and 0 < len(groups) <= 3 and all(map(np.iterable, groups)):
        found = list(groups)
    elif isinstance(groups, pd.DataFrame):
        found = [column for _, column in groups.items()]
    else:
        found = list(np.asarray(groups).T) if len(getattr(groups, "shape", ())) == 2 else [groups]
    if not 1 <= len(found) <= 2:
        raise PropregError(f"groups has {len(found)} columns. Give one, or two for clusters that cross.")
    return found


def _clusters(table: Table, given: Any, rows: np.ndarray | None, index: pd.Index) -> np.ndarray:
    first, *second = (_cluster_codes(table, each, rows, index) for each in clusterings(given))
    return np.column_stack([first, *second]) if second else first


def _cluster_codes(table: Table, given: Any, rows: np.ndarray | None, index: pd.Index) -> np.ndarray:
    factor = drop_unused(as_factor(table.beside(given, "groups").take(rows)))
    if (missing := factor.missing()).any():
        raise PropregError(f"groups is missing in {name_rows(index, missing)}. Give every row a group, or drop those.")
    return factor.data.astype(np.int64)


def _kept_rows(
    plan: Plan, table: Table, evaluation: Evaluation, weights: np.ndarray | None
) -> tuple[np.ndarray | None, int]:
    """The positions of the rows to fit (None for all), and the number lost to missing values."""
    wanted = None if weights is None or weights.all() else weights > 0
    n_wanted = len(table.index) if wanted is None else int(wanted.sum())
    gaps = {}
    for node in plan.removed:
        gaps[node.text] = (
            pd.isna(table.array(node.value)) if node.kind == "name" else evaluation.variable(node).missing()
        )
        wanted = ~gaps[node.text] if wanted is None else wanted & ~gaps[node.text]
    keep = evaluation.complete_rows((plan.response, *plan.variables, *plan.offsets, *plan.groupings), wanted)
    if keep is None or keep.all():
        return None, 0
    if not keep.any():
        gaps |= {text: value.missing() for text, value in evaluation.variables.items()}
        counts = sorted(((int(gap.sum()), text) for text, gap in gaps.items() if gap.any()), reverse=True)
        raise PropregError(
            f"No rows are left once those with missing values are dropped. Of {len(keep):,} rows, "
            f"{listed(f'{text[:200]} is missing in {count:,}' for count, text in counts)}. "
            "Fill those in or drop the terms."
        )
    rows = np.flatnonzero(keep)
    return rows, n_wanted - len(rows)


def _rows_with_trials(node: Node, value: Value, rows: np.ndarray | None) -> tuple[np.ndarray | None, tuple[str, ...]]:
    """The kept rows, less those of counts that have no trials, and a remark that counts those."""
    empty = without_trials(node, value.take(rows))
    if empty is None or not empty.any():
        return rows, ()
    if empty.all():
        raise PropregError(f"The response {node.text[:200]} has no trials in any row. Check its columns.")
    left_out = "1 row has no trials, and is" if empty.sum() == 1 else f"{empty.sum():,} rows have no trials, and are"
    return np.flatnonzero(~empty) if rows is None else rows[~empty], (f"{left_out} left out.",)


def _response(node: Node, value: Value) -> np.ndarray:
    if not value.is_numeric:
        raise PropregError(
            f"The response {label(node)[:200]} must be numbers, but is text or a factor. "
            + (value.doubt or f"It holds {listed(map(repr, value.levels), 3)}. Convert it to numbers.")
        )
    if len(value.columns) > 2:
        raise PropregError(
            f"The response {node.text[:200]} has {len(value.columns)} columns. Give one, or cbind(successes, failures)."
        )
    return value.data.astype(np.float64)


def _coding(node: Node, value: Value) -> tuple[Coding, np.ndarray]:
    """The levels and contrasts of a categorical variable on the kept rows, and its codes."""
    name = label(node)[:200]
    if value.doubt or value.columns:
        raise PropregError(value.doubt or f"{name} is a logical matrix. Compare its columns one at a time.")
    factor = drop_unused(as_factor(value))
    if len(factor.levels) < 2:
        raise PropregError(
            f"{name} has only one level, {factor.levels[0]!r}, in the {len(factor.data):,} rows used. "
            "A factor needs at least two; drop it from the formula."
        )
    contrast = value.contrast or Contrast("poly" if value.ordered else "treatment")
    if value.contrast and (value.gaps or factor.levels != value.levels):
        if contrast.base is not None and contrast.base not in factor.levels:
            raise PropregError(
                f"The base level {contrast.base!r} of {name} is in none of the rows used. Choose another."
            )
        warn(
            f"{name} has levels that are in none of the rows used. Its contrasts are formed on the others, "
            "where R would fall back on its default contrasts.",
            DataWarning,
        )
    if contrast.name != "treatment":
        family = "polynomial" if contrast.name == "poly" else "sum or Helmert"
        remedy = "Write factor(..., ordered = FALSE) for treatment contrasts."
        limits.check(f"levels under {family} contrasts", len(factor.levels), name, remedy)
    return Coding(factor.levels, contrast, value.kind == "logical"), factor.data


def _memberships(
    plan: Plan, evaluation: Evaluation, rows: np.ndarray | None
) -> dict[str, tuple[np.ndarray, Combinations]]:
    bars = {bar.name: bar for side in plan.sides.values() for bar in side.groups}
    memberships = {name: membership(bar, evaluation.variables, rows) for name, bar in bars.items()}
    for name, (_, combinations) in memberships.items():
        if len(combinations) < 2:
            raise PropregError(
                f"The grouping {name} has only one level, {':'.join(combinations[0])!r}, in the rows used. "
                "A group effect needs at least two; drop it from the formula."
            )
    return memberships


def _column_levels(
    plan: Plan, columns: dict[str, Value], codes: dict[str, np.ndarray], rows: np.ndarray | None
) -> dict[str, tuple[Any, ...]]:
    """The values of each discrete column, in the order of the factor that the formula makes of it."""
    orders: dict[str, np.ndarray] = {}
    for node in plan.variables:
        inner = node
        while (argument := relabelled(inner)) is not None:
            inner = argument
        if inner.kind == "name" and inner is not node and node.text in codes:
            orders.setdefault(inner.value, codes[node.text])
    levels = {}
    for name in plan.names_on_right:
        if name not in columns or (columns[name].kind == "number" and name not in plan.names_as_factors):
            continue
        value = columns[name].take(rows)
        factor = as_factor(value)
        # One row that holds each level, and a spare place for the missing.
        example = np.full(len(factor.levels) + 1, -1)
        example[factor.data] = np.arange(len(factor.data))
        example = example[:-1][example[:-1] >= 0]
        if name in orders:
            example = example[np.argsort(orders[name][example], kind="stable")]
        if value.is_numeric:
            found = value.data[example]
            levels[name] = tuple((found == 1 if value.kind == "logical" else stored(Value("number", found))).tolist())
        else:
            levels[name] = tuple(factor.levels[code] for code in factor.data[example].tolist())
    return levels


def _data(
    plan: Plan,
    columns: dict[str, Value],
    response: np.ndarray,
    designs: dict[str, Design],
    rows: np.ndarray | None,
    index: pd.Index,
) -> pd.DataFrame:
    """The columns used. Those that we hold already are not copied again, which keeps the peak near one design."""
    held = {plan.response.value: response} if plan.response.kind == "name" else {}
    for side, design in zip(plan.sides.values(), designs.values(), strict=True):
        for node, *more in side.terms:
            if node.kind == "name" and not more and label(node) in design.terms:
                held[node.value] = design.matrix[:, design.terms[label(node)].start]
    arrays = {
        name: held[name]
        if name in held and value.kind == "number" and not too_long_for_float(value.data)
        else stored(value.take(rows))
        for name, value in columns.items()
    }
    return pd.DataFrame(arrays, index=index, copy=False)
