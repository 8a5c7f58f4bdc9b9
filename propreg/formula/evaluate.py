"""Evaluate an expression. It can reach the columns, three constants and the listed functions, and nothing else."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from propreg.errors import PropregError
from propreg.formula import bases, factors, functions, limits, operators  # noqa: F401 (these fill FUNCTIONS)
from propreg.formula.calls import FUNCTIONS, Call, bind
from propreg.formula.responses import is_interval
from propreg.formula.syntax import Node
from propreg.formula.values import Value, any_in_row, constant, name_rows

# As in R, a column of the same name comes first.
CONSTANTS = {"pi": constant(math.pi), "T": constant(1, "logical"), "F": constant(0, "logical")}


def names_in(node: Node, skip_factors: bool = False) -> Iterator[str]:
    """The names that an expression looks up, or those that it does more with than make a factor. Checks its calls."""
    if node.kind == "name":
        yield node.value
    children = list(node.children)
    if node.kind == "call":
        given, rest = bind(node)
        if node.value == "C" and "contr" in given:
            children.remove(given["contr"])
            children += factors.contrast_arguments(given["contr"]).values()
        if skip_factors:
            as_factors = rest if node.value == "interaction" else (factors.relabelled(node),)
            children = [child for child in children if not (child.kind == "name" and child in as_factors)]
    for child in children:
        yield from names_in(child, skip_factors)


class Evaluation:
    """The values of expressions on one frame.

    While `fitting`, functions write what they estimate into `state`; on new data they only read it.
    """

    def __init__(
        self,
        index: pd.Index,
        names: Collection[str],
        read: Callable[[str], Value],
        state: dict[str, Any],
        fitting: bool,
    ) -> None:
        self.index, self.state, self.fitting = index, state, fitting
        #: Whether a level that the fit has not seen is missing, instead of an error.
        self.skip_unseen = False
        self._names, self._read = names, read
        self._columns: dict[str, Value] = {}
        self._constants: dict[Node, Value] = {}
        self._constant_cells = 0
        self._reserved: dict[str, float] = {}
        self.variables: dict[str, Value] = {}

    def column(self, name: str) -> Value:
        if name not in self._columns:
            self._columns[name] = self._read(name)
        return self._columns[name]

    def reserve(self, columns: float, where: str) -> None:
        """Count the columns of a matrix that is about to be made against the limits."""
        self._reserved[where] = columns
        limits.check_matrix(len(self.index), sum(self._reserved.values()), f"With {where[:200]}, the formula")

    def evaluate(self, node: Node) -> Value:
        # Functions ask for a constant argument more than once, which would be exponential in the nesting.
        if node in self._constants:
            return self._constants[node]
        value = self._compute(node)
        if not value.per_row:
            self._constants[node] = value
            self._constant_cells += len(value.data)
            limits.check("constants in all", self._constant_cells, "The formula")
        return value

    def _compute(self, node: Node) -> Value:
        if node.kind == "name":
            is_constant = node.value in CONSTANTS and node.value not in self._names
            return CONSTANTS[node.value] if is_constant else self.column(node.value)
        if node.kind in ("number", "logical"):
            return constant(node.value, node.kind)
        if node.kind == "string":
            return Value("text", np.zeros(1, dtype=np.int64), (node.value,), per_row=False)
        if node.kind == "bracket":
            return self.evaluate(node.children[0])
        if node.kind == "null":
            raise PropregError("The formula has NULL where a value is needed.")
        if node.kind == "call":
            call = Call(node, self, *bind(node))
            value = FUNCTIONS[node.value].apply(call)
        else:
            call = Call(node, self)
            value = operators.unary(call) if node.kind == "unary" else operators.chain(call)
        if call.undefined is None or not value.per_row:
            return value
        undefined = call.undefined & value.missing()
        return replace(value, undefined=undefined if undefined.any() else None)

    def variable(self, node: Node) -> Value:
        """The value of a whole variable of the model, which must have one for each row."""
        if node.text not in self.variables:
            value = self.evaluate(node)
            if not value.per_row:
                raise PropregError(f"{node.text[:200]} is a constant, but it needs a value for each row. Use a column.")
            self.variables[node.text] = value
        return self.variables[node.text]

    def complete_rows(self, nodes: Collection[Node], wanted: np.ndarray | None = None) -> np.ndarray | None:
        """Flags for the `wanted` rows in which no variable is missing; None stands for all rows.

        A row that would be kept but for a NaN made by arithmetic, or that holds an infinity, is an error.
        """
        limits.check("cells (rows times columns)", len(self.index) * len(nodes), "The formula")
        suspect = {node.text: value for node in nodes if not (value := self.variable(node)).surely_complete()}
        if not suspect:
            return wanted
        keep = np.ones(len(self.index), dtype=bool) if wanted is None else wanted.copy()
        for value in suspect.values():
            keep &= ~value.missing() if value.undefined is None else ~value.missing() | value.undefined
        for text, value in suspect.items():
            if value.undefined is not None and (bad := keep & value.undefined).any():
                raise PropregError(
                    f"{text[:200]} is not a number (NaN) in {name_rows(self.index, bad)}, though the data are not "
                    "missing there. Correct or drop those rows, or change the transformation."
                )
            if value.is_numeric and not is_interval(text) and (bad := keep & any_in_row(np.isinf(value.data))).any():
                raise PropregError(
                    f"{text[:200]} is infinite in {name_rows(self.index, bad)}. "
                    "Correct or drop those rows, or change the transformation."
                )
        return None if keep.all() else keep
