"""The fixed list of functions, and R's rules for matching a call's arguments to them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from propreg.errors import PropregError, listed, unknown
from propreg.formula.syntax import Node
from propreg.formula.values import Value, name_rows, with_fitted_levels, with_levels


class Scope(Protocol):
    """What a function may ask of the evaluation that it is part of."""

    index: pd.Index
    fitting: bool
    skip_unseen: bool
    state: dict[str, Any]

    def evaluate(self, node: Node) -> Value: ...

    def reserve(self, columns: float, where: str) -> None: ...


@dataclass(slots=True)
class Call:
    """One use of a function or an operator. Arguments are evaluated when they are asked for."""

    node: Node
    scope: Scope
    given: dict[str, Node] = field(default_factory=dict)
    rest: tuple[Node, ...] = ()
    undefined: np.ndarray | None = None  # the rows in which an argument is a NaN made by arithmetic

    def error(self, problem: str) -> PropregError:
        text = self.node.text
        return PropregError(f"In {text if len(text) <= 200 else text[:200] + '...'}: {problem}")

    def evaluate(self, node: Node) -> Value:
        value = self.scope.evaluate(node)
        self.mark_undefined(value.undefined)
        return value

    def mark_undefined(self, rows: np.ndarray | None) -> None:
        if rows is not None:
            self.undefined = rows if self.undefined is None else self.undefined | rows

    def argument(self, name: str) -> Node:
        if name not in self.given:
            raise self.error(f"the argument {name} is missing.")
        return self.given[name]

    def vector(self, source: str | Node) -> Value:
        """An argument of any kind that is not a matrix."""
        node = self.argument(source) if isinstance(source, str) else source
        value = self.evaluate(node)
        if value.columns:
            raise self.error(f"{node.text} has {len(value.columns)} columns, where one is needed.")
        return value

    def numeric(self, value: Value, text: str) -> Value:
        if value.is_numeric:
            return value
        kind = "a factor" if value.kind == "factor" else "text"
        raise self.error(value.doubt or f"{text} is {kind}, where numbers are needed. Convert it to numbers.")

    def sample(self, source: str | Node = "x") -> np.ndarray:
        """An argument with a number for each row, from which something is estimated, so none may be infinite."""
        node = self.argument(source) if isinstance(source, str) else source
        value = self.numeric(self.vector(node), node.text)
        if not value.per_row:
            raise self.error(f"{node.text} is a constant, where a column is needed.")
        if self.scope.fitting and not value.surely_complete():
            if (infinite := np.isinf(value.data)).any():
                rows = name_rows(self.scope.index, infinite)
                raise self.error(f"{node.text} is infinite in {rows}. Correct or drop those rows.")
            if value.missing().all():
                raise self.error(f"{node.text} is missing or undefined in every row.")
        return value.floats

    def constants(self, name: str) -> Value:
        value = self.evaluate(self.argument(name))
        if value.per_row:
            raise self.error(f"{name} must be constant, but {self.given[name].text} has a value for each row.")
        return value

    def numbers(self, name: str) -> np.ndarray:
        numbers = self.numeric(self.constants(name), name).floats
        if np.isnan(numbers).any():
            raise self.error(f"{name} must not be NA.")
        return numbers

    def number(self, name: str, default: float | None = None) -> float:
        if name not in self.given and default is not None:
            return default
        numbers = self.numbers(name)
        if len(numbers) != 1 or not math.isfinite(numbers[0]):
            raise self.error(f"{name} must be one finite number.")
        return float(numbers[0])

    def count(self, name: str, least: int, default: int | None = None) -> int:
        number = self.number(name, default)
        if number < least or number != int(number):
            raise self.error(f"{name} must be a whole number of at least {least}, not {number:g}.")
        return int(number)

    def flag(self, name: str, default: bool) -> bool:
        number = self.number(name, default)
        if number not in (0, 1):
            raise self.error(f"{name} must be TRUE or FALSE.")
        return bool(number)

    def remember(self, estimate: Callable[[], Any]) -> Any:
        """Estimate something from the data of the fit, as lists that JSON can hold, and reuse it for new data."""
        if self.node.text not in self.scope.state:
            if not self.scope.fitting:
                raise self.error("the fit holds no state for this call. Fit the model again.")
            self.scope.state[self.node.text] = estimate()
        return self.scope.state[self.node.text]

    def remember_numbers(self, estimate: Callable[[], Any]) -> np.ndarray:
        return np.array(self.remember(lambda: storable(np.ravel(estimate()).tolist())), dtype=np.float64)

    def remember_levels(self, factor: Value) -> Value:
        """The factor under the levels that it had in the fit, for functions that depend on their positions."""
        if not factor.per_row:
            return factor
        levels = self.remember(lambda: list(factor.levels))
        if self.scope.skip_unseen:
            return with_levels(factor, levels)
        return with_fitted_levels(factor, levels, self.node.text, self.scope.index)


def storable(items: Any) -> list[Any]:
    """A list for strict JSON, which has no infinity: that becomes text that `float` reads back."""
    return [str(each) if isinstance(each, float) and not math.isfinite(each) else each for each in items]


class Function(NamedTuple):
    parameters: tuple[str, ...]
    apply: Callable[[Call], Value]
    lacking: Mapping[str, str]  # R's parameters that we do not have, each with what to do instead


FUNCTIONS: dict[str, Function] = {}


def function(
    names: str, parameters: str, lacking: Mapping[str, str] | None = None
) -> Callable[[Callable[[Call], Value]], Callable[[Call], Value]]:
    """Add a function to the list, under each of `names`, with R's parameters in R's order."""

    def register(apply: Callable[[Call], Value]) -> Callable[[Call], Value]:
        FUNCTIONS.update(dict.fromkeys(names.split(), Function(tuple(parameters.split()), apply, lacking or {})))
        return apply

    return register


@lru_cache(maxsize=4096)
def bind(node: Node) -> tuple[dict[str, Node], tuple[Node, ...]]:
    """A call's arguments by parameter, and those that fall to the dots."""
    if node.value not in FUNCTIONS:
        raise unknown("function", node.value, sorted(FUNCTIONS, key=str.lower))
    for tag in node.tags:
        if remedy := FUNCTIONS[node.value].lacking.get(tag):
            raise PropregError(f"In {node.text[:200]}: the argument {tag!r} is not supported. Leave it out. {remedy}")
    return match_arguments(node, FUNCTIONS[node.value].parameters)


def match_arguments(node: Node, parameters: tuple[str, ...]) -> tuple[dict[str, Node], tuple[Node, ...]]:
    """Match by whole name, then by the start of a name, then by position. NULL is the same as no argument."""
    has_dots = "..." in parameters
    leading = parameters[: parameters.index("...")] if has_dots else parameters
    given: dict[str, Node] = {}
    unnamed = []
    for tag, argument in sorted(zip(node.tags, node.children, strict=True), key=lambda pair: pair[0] not in parameters):
        matches = [tag] if tag in parameters else [each for each in leading if each.startswith(tag)]
        matches = [each for each in matches if each not in given]
        if not tag or parameters == ("...",):
            unnamed.append(argument)
        elif len(matches) == 1:
            given[matches[0]] = argument
        else:
            raise PropregError(
                f"In {node.text[:200]}: the argument {tag!r} is unknown, ambiguous or repeated. "
                f"{node.value}() takes {listed(parameters, 20)}."
            )
    free = [each for each in leading if each not in given]
    if len(unnamed) > len(free) and not has_dots:
        raise PropregError(f"In {node.text[:200]}: too many arguments. {node.value}() takes {listed(parameters, 20)}.")
    given.update(zip(free, unnamed, strict=False))
    given = {name: argument for name, argument in given.items() if argument.kind != "null"}
    return given, tuple(unnamed[len(free) :])
