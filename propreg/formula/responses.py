"""The forms of a response with two columns: successes out of trials, and intervals."""

from dataclasses import replace

import numpy as np

from propreg.errors import PropregError
from propreg.formula.calls import Call, function
from propreg.formula.functions import matrix_value
from propreg.formula.operators import check_lengths
from propreg.formula.syntax import Node
from propreg.formula.values import Value, name_rows

# A share times its trials may pass the trials by this much of them, through rounding.
_ROUNDING = 1e-9


def is_interval(text: str) -> bool:
    """Whether this is the text of a response interval(low, high). It alone may hold infinite values."""
    return text.startswith("interval(")


def standard_response(response: Node) -> Node:
    """The left side, with brms's `s | trials(n)` turned into the call prop(s, n), under the text that it had."""
    if response.kind != "chain" or response.tags != ("|",):
        return response
    successes, trials = response.children
    if trials.kind != "call" or trials.value != "trials":
        return response
    if len(trials.children) != 1:
        raise PropregError(f"In {response.text[:200]}: trials() takes one argument, the number of trials in each row.")
    return replace(response, kind="call", value="prop", children=(successes, trials.children[0]), tags=("", ""))


def check_intervals(response: Node, sides: list[Node]) -> None:
    """An error if interval() stands anywhere but as the whole response."""
    nodes = [*sides, *(response.children if response.kind == "call" and is_interval(response.text) else [response])]
    while nodes:
        node = nodes.pop()
        if node.kind == "call" and node.value == "interval":
            raise PropregError(
                f"{node.text[:200]} can only be the whole response, as in interval(low / 100, high / 100) ~ x. "
                "Put any arithmetic inside it."
            )
        nodes += node.children


def without_trials(response: Node, value: Value) -> np.ndarray | None:
    """For a response of counts, the rows in which both are 0."""
    if len(value.columns) != 2 or not value.is_numeric or is_interval(response.text):
        return None
    return (value.data == 0).all(axis=1)


def _two_columns(call: Call, first: str, second: str) -> np.ndarray:
    call.scope.reserve(2, call.node.text)
    values = [call.numeric(call.vector(name), call.given[name].text) for name in (first, second)]
    if not check_lengths(call, values):
        raise call.error("at least one argument must be a column of the data.")
    return np.array(np.broadcast_arrays(*(value.floats for value in values)))


@function("prop", "successes trials")
def _prop(call: Call) -> Value:
    successes, trials = _two_columns(call, "successes", "trials")
    if (excess := successes > trials * (1 + _ROUNDING)).any():
        raise call.error(
            f"there are more successes than trials in {name_rows(call.scope.index, excess)}. The second number is the "
            "total; for successes and failures write cbind()."
        )
    return matrix_value(np.column_stack([successes, np.maximum(trials - successes, 0)]))


@function("interval", "low high")
def _interval(call: Call) -> Value:
    low, high = _two_columns(call, "low", "high")
    if (wrong := (low > high) | (low == np.inf) | (high == -np.inf)).any():
        raise call.error(
            f"no number lies between the ends in {name_rows(call.scope.index, wrong)}. Give the lower end first."
        )
    return matrix_value(np.column_stack([low, high]))
