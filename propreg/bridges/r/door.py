"""The one function that R calls."""

import warnings
from collections.abc import Mapping, Sequence

from propreg.bridges.r import (  # noqa: F401 (these fill ACTIONS)
    coefficients,
    fits,
    influence,
    laws,
    many,
    results,
    tables,
    variables,
)
from propreg.bridges.r.actions import ACTIONS
from propreg.bridges.r.names import Names
from propreg.bridges.r.wording import in_r_syntax
from propreg.errors import PropregError


def run(action: str, arguments: Mapping[str, object], aliases: Sequence[Sequence[str]] | None) -> dict[str, object]:
    """An action's `value` or `error`, with its `warnings`, for R to raise as its own. See `Names` for `aliases`."""
    names = Names(aliases or ())
    with warnings.catch_warnings(record=True) as caught:
        try:
            result = {"value": ACTIONS[action](names, **arguments)}
        except PropregError as error:
            result = {"error": in_r_syntax(names.label(str(error)))}
    told = dict.fromkeys((each.category.__name__, in_r_syntax(names.label(str(each.message)))) for each in caught)
    return result | {"warnings": [list(each) for each in told]}
