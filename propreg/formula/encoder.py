"""What a fit learnt about its formulas, so that new data are encoded in the same way."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from propreg.errors import PropregError, listed
from propreg.formula.aliases import ALIASES, stored_aliases, without_aliases
from propreg.formula.calls import storable
from propreg.formula.design import Coding, Columns, Design, GroupTerm, SmoothTerm
from propreg.formula.evaluate import Evaluation
from propreg.formula.large_factor import stored_factor, with_levels_of, without_factor
from propreg.formula.plan import Bar, Plan, Side, label, make_plan, names_of
from propreg.formula.smooths import SmoothBasis, Smoother
from propreg.formula.syntax import Node
from propreg.formula.table import Table
from propreg.formula.values import Contrast, Value, as_factor, combine, drop_unused, with_fitted_levels, with_levels

Combinations = tuple[tuple[str, ...], ...]
#: The keys of a contrast in a saved fit, in the order of its fields.
_CONTRAST_KEYS = ("name", "base", "width", "numbered", "columns")


@dataclass(frozen=True, eq=False)
class Encoded:
    """The designs of new data.

    Attributes
    ----------
    designs : dict of str to Design
        Each parameter's design, on the complete rows only.
    rows : ndarray
        The positions of those rows.
    index : pandas.Index
        The labels of all rows.
    """

    designs: dict[str, Design]
    rows: np.ndarray
    index: pd.Index

    @property
    def inestimable(self) -> np.ndarray:
        """The positions of the rows that need an aliased coefficient."""
        offsets = [design.offset for design in self.designs.values() if design.offset is not None]
        return self.rows[np.isnan(offsets).any(axis=0)] if offsets else self.rows[:0]


@dataclass(frozen=True)
class Encoder:
    """Encodes new data as the data of the fit were encoded.

    Attributes
    ----------
    formula, others
        The formulas as given.
    dot : tuple of str
        The columns of the data, if a formula has a dot.
    kinds : dict of str to str
        The kind of each column used: number, logical, text, factor, ordered or other.
    state : dict
        What each call, such as scale(x), estimated.
    codings : dict of str to Coding
        The levels and contrasts of each categorical variable.
    group_levels : dict
        For each grouping, the combinations of labels that occur.
    levels : dict of str to tuple
        The fitted values, in R's order, of each column on a right side that is categorical, logical, or numeric but
        used only as a factor.
    """

    formula: str
    others: tuple[tuple[str, str], ...]
    dot: tuple[str, ...]
    kinds: dict[str, str]
    state: dict[str, Any]
    codings: dict[str, Coding]
    group_levels: dict[str, Combinations]
    levels: dict[str, tuple[Any, ...]]

    @property
    def _plan(self) -> Plan:
        return make_plan(self.formula, self.others, self.dot)

    def _columns(self, nodes: tuple[Node, ...]) -> tuple[str, ...]:
        return tuple(name for name in names_of(nodes) if name in self.kinds)

    @cached_property
    def variables(self) -> dict[str, tuple[str, ...]]:
        """For each parameter, the columns in its fixed terms, group slopes and offsets."""
        return {name: self._columns(side.variables + side.offsets) for name, side in self._plan.sides.items()}

    @cached_property
    def grouping_variables(self) -> tuple[str, ...]:
        """The columns after the bars of group effects."""
        return self._columns(self._plan.groupings)

    @cached_property
    def response_variables(self) -> tuple[str, ...]:
        """The columns on the left side."""
        return self._columns((self._plan.response,))

    @cached_property
    def offset_variables(self) -> tuple[str, ...]:
        """The columns that are in an offset and in no term."""
        in_terms = set(self._columns(self._plan.variables))
        return tuple(name for name in self._columns(self._plan.offsets) if name not in in_terms)

    @cached_property
    def transformed_variables(self) -> frozenset[str]:
        """The columns that some term takes a function of, as log(x) and x > 3 do."""
        nodes = self._plan.variables + self._plan.offsets
        return frozenset(name for node in nodes for name in self._columns((node,)) if name != label(node))

    @cached_property
    def relevelled_variables(self) -> tuple[str, ...]:
        """The columns whose reference level a term moves to the front."""
        return self._columns(tuple(node for node in self._plan.variables if "relevel(" in node.text))

    def term_variables(self, parameter: str) -> dict[str, frozenset[str]]:
        """For each term of a parameter's formula but the intercept, the variables whose product it is."""
        return {":".join(map(label, term)): frozenset(map(label, term)) for term in self._plan.sides[parameter].terms}

    def term_columns(self, parameter: str) -> dict[str, tuple[str, ...]]:
        """For each of those terms, the columns of the data from which it is computed."""
        return {":".join(map(label, term)): self._columns(term) for term in self._plan.sides[parameter].terms}

    def with_aliases(self) -> "Encoder":
        """An encoder that keeps the aliased columns."""
        return replace(self, state={key: value for key, value in self.state.items() if key != ALIASES})

    def _evaluation(self, newdata: Any) -> Evaluation:
        table = Table(newdata, "newdata")
        return Evaluation(
            table.index, self.kinds, lambda name: table.column_as(name, self.kinds[name]), self.state, fitting=False
        )

    @np.errstate(all="ignore")
    def encode(
        self,
        newdata: Any,
        *,
        groups: bool = True,
        skip_unseen: bool = False,
        needs_response: bool = False,
        skipped: np.ndarray | None = None,
    ) -> Encoded:
        """The designs of new rows.

        Parameters
        ----------
        newdata : DataFrame, Arrow table or dict of arrays
            It needs the columns of the right sides, and not the response.
        groups : bool, default True
            If False, the grouping columns are not read, and every row is put in the first group.
        skip_unseen : bool, default False
            If True, a row with a level that the fit has not seen is incomplete, instead of an error.
        needs_response : bool, default False
            If True, a row without a response is incomplete.
        skipped : ndarray, optional
            The positions of further rows to take for incomplete.
        """
        plan, evaluation = self._plan, self._evaluation(newdata)
        evaluation.skip_unseen, seen = skip_unseen, None
        if skip_unseen and self.codings:
            factors = {node.text: evaluation.variable(node) for node in plan.variables if node.text in self.codings}
            known = [with_levels(as_factor(value), self.codings[text].levels) for text, value in factors.items()]
            seen = ~np.any([each.missing() for each in known], axis=0)
        if skipped is not None:
            seen = np.ones(len(evaluation.index), dtype=bool) if seen is None else seen
            seen[skipped] = False
        nodes = plan.variables + plan.offsets + plan.groupings * groups + (plan.response,) * needs_response
        keep = evaluation.complete_rows(nodes, seen)
        rows = None if keep is None else np.flatnonzero(keep)
        index = evaluation.index if rows is None else evaluation.index[rows]
        codes = {}
        for text, coding in self.codings.items():
            factor = as_factor(evaluation.variables[text].take(rows))
            codes[text] = with_fitted_levels(factor, coding.levels, text, index).data
        memberships = {}
        for bar in (bar for side in plan.sides.values() for bar in side.groups):
            fitted = self.group_levels[bar.name]
            if groups:
                found, combinations = membership(bar, evaluation.variables, rows)
                place = {each: i for i, each in enumerate(dict.fromkeys(fitted + combinations))}
                memberships[bar.name] = np.array([place[each] for each in combinations], np.int64)[found], tuple(place)
            else:
                memberships[bar.name] = np.zeros(len(index), dtype=np.int64), fitted
        assembly = Assembly(self.codings, evaluation.variables, codes, memberships, rows, len(index))
        smoother = Smoother(evaluation, evaluation.variables, self.codings, codes, rows)
        designs = {}
        for name, side in plan.sides.items():
            if name == "mu" and (large := stored_factor(self.state)):
                rest = assembly.design(without_factor(side, large["variable"]))
                design = with_levels_of(rest, large, codes[large["variable"]])
            else:
                design = without_aliases(assembly.design(side), stored_aliases(self.state, name), fitted=False)
            designs[name] = smoother.extended(name, design, side.smooths)
        return Encoded(designs, np.arange(len(index)) if rows is None else rows, evaluation.index)

    @np.errstate(all="ignore")
    def response(self, newdata: Any) -> np.ndarray:
        """The left side on every row of `newdata`, with NaN where it is missing."""
        evaluation = self._evaluation(newdata)
        evaluation.complete_rows([self._plan.response])
        return evaluation.variable(self._plan.response).data.astype(np.float64)

    def smooth_columns(self, term: SmoothTerm, covariates: np.ndarray) -> np.ndarray:
        """A smooth's columns at these values of its variables, shaped (row, variable), and with `by` at 1."""
        basis = SmoothBasis.from_state(self.state[term.call])
        return basis(covariates)[:, term.functions] / basis.unit

    def to_dict(self) -> dict[str, Any]:
        """The encoder in types that strict JSON holds exactly."""
        return {
            "formula": self.formula,
            "others": [list(pair) for pair in self.others],
            "dot": list(self.dot),
            "kinds": dict(self.kinds),
            "state": copy.deepcopy(self.state),
            "codings": {
                text: {
                    "levels": list(each.levels),
                    "contrast": dict(zip(_CONTRAST_KEYS, each.contrast, strict=True)),
                    "logical": each.logical,
                }
                for text, each in self.codings.items()
            },
            "group_levels": {name: [list(each) for each in found] for name, found in self.group_levels.items()},
            "levels": {name: storable(found) for name, found in self.levels.items()},
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Encoder":
        """The encoder that `to_dict` described."""
        try:
            kinds = dict(stored["kinds"])
            return cls(
                formula=stored["formula"],
                others=tuple((name, text) for name, text in stored["others"]),
                dot=tuple(stored["dot"]),
                kinds=kinds,
                state=copy.deepcopy(dict(stored["state"])),
                codings={
                    text: Coding(tuple(each["levels"]), _contrast(each["contrast"]), each["logical"])
                    for text, each in stored["codings"].items()
                },
                group_levels={name: tuple(map(tuple, found)) for name, found in stored["group_levels"].items()},
                levels={
                    name: tuple(float(x) if kinds[name] == "number" and isinstance(x, str) else x for x in found)
                    for name, found in stored["levels"].items()
                },
            )
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise PropregError(f"The stored formulas are damaged ({error!r}). Fit and save the model again.") from None


def _contrast(stored: Mapping[str, Any]) -> Contrast:
    """Files of the first release lack the last key."""
    contrast = Contrast(*(stored[key] for key in _CONTRAST_KEYS[: len(stored)]))
    # JSON has made lists of the tuples.
    return contrast._replace(columns=tuple((name, tuple(values)) for name, values in contrast.columns))


def membership(bar: Bar, values: Mapping[str, Value], rows: np.ndarray | None) -> tuple[np.ndarray, Combinations]:
    """Each row's group, and the groups that occur."""
    for node in bar.by:
        if values[node.text].columns:
            raise PropregError(f"The grouping {label(node)} has several columns. Group by one, or by a:b.")
    factors = [as_factor(values[node.text].take(rows)) for node in bar.by]
    if len(factors) == 1:
        factor = drop_unused(factors[0])
        return factor.data.astype(np.int64), tuple((level,) for level in factor.levels)
    codes, combinations = combine(factors)
    return codes, tuple(combinations)


@dataclass(frozen=True)
class Assembly:
    """The variables of one frame, ready to be put together into designs."""

    codings: Mapping[str, Coding]
    values: Mapping[str, Value]
    codes: Mapping[str, np.ndarray]
    memberships: Mapping[str, tuple[np.ndarray, Combinations]]
    rows: np.ndarray | None
    n: int

    def design(self, side: Side) -> Design:
        fixed = Columns(side, self.codings, self.values, self.n)
        matrix = fixed.matrix(self.values, self.codes, self.rows, self.n)
        offset = np.zeros(self.n) if side.offsets else None
        for node in side.offsets:
            value = self.values[node.text]
            if not value.is_numeric or value.columns:
                raise PropregError(value.doubt or f"{node.text} must hold one number for each row.")
            offset += value.take(self.rows).data
        groups = tuple(self._group(bar) for bar in side.groups)
        taken: dict[frozenset[str], set[str]] = {}
        for bar, group in zip(side.groups, groups, strict=True):
            columns = taken.setdefault(frozenset(node.text for node in bar.by), set())
            if twice := [name for name in group.columns if name in columns]:
                raise PropregError(
                    f"{listed(twice)} varies by {group.name} in two group effects. Keep one, or write (0 + x | g) "
                    "for a slope without an intercept."
                )
            columns.update(group.columns)
        return Design(matrix, fixed.names, fixed.r_names, fixed.terms, offset, groups)

    def _group(self, bar: Bar) -> GroupTerm:
        slopes = self.design(bar.slopes)
        index, combinations = self.memberships[bar.name]
        levels = tuple(map(":".join, combinations))
        return GroupTerm(bar.name, slopes.names, slopes.r_names, slopes.matrix, index, levels, bar.correlated)
