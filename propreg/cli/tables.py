"""The commands that make a table from a saved fit: means, contrasts and effects."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

import pandas as pd

import propreg as pr
from propreg.cli.writing import check_targets, chosen_format, emit, rendered
from propreg.errors import PropregError
from propreg.model.model import Model
from propreg.predict.comparisons import PAIRINGS
from propreg.predict.variables import checked_column


def population(arguments: Namespace) -> bool | str | None:
    """The argument `population`, from the flags that exclude one another; None if none is given."""
    flags: dict[str, bool | str] = {"population": True, "typical": "typical", "own_effects": False}
    return next((value for flag, value in flags.items() if getattr(arguments, flag, False)), None)


def _numbers(option: str, text: str) -> list[float]:
    try:
        return [float(each) for each in text.split(",")]
    except ValueError:
        raise PropregError(f"{option} needs numbers with commas between them, such as 2,8; not {text!r}.") from None


def _values(model: Model, option: str, name: str, text: str) -> list[Any]:
    """The values after NAME=, as the kind that the column had. A level may hold a comma if it is given alone."""
    encoder = model.frame.encoder
    kind = encoder.kinds[checked_column(model, name, option)]
    if kind == "number":
        return _numbers(f"{option} {name}", text)
    if kind == "logical":
        return [{"true": True, "false": False}.get(each.lower(), each) for each in text.split(",")]
    return [text] if text in encoder.levels.get(name, ()) else list(text.split(","))


def _at(model: Model, texts: list[str]) -> dict[str, list[Any]]:
    at: dict[str, list[Any]] = {}
    for name, equals, text in (each.partition("=") for each in texts):
        if not equals:
            raise PropregError(f"--at takes NAME=VALUES, such as age=40,60; not {name!r}.")
        at.setdefault(name, []).extend(_values(model, "--at", name, text))
    return at


def _run(arguments: Namespace, own: tuple[str, ...], table_of: Callable[..., pd.DataFrame]) -> None:
    """Write `table_of(fit, **options)`, where the options are those that all the commands share and its `own`."""
    check_targets([arguments.output], [arguments.fit])
    form, fit = chosen_format(arguments), pr.load(arguments.fit)
    options = {name: getattr(arguments, name) for name in ("by", "type", "q", "level", *own)}
    options |= {"at": _at(fit.model, arguments.at), "population": population(arguments)}
    table = table_of(fit, **{name: value for name, value in options.items() if value is not None})
    # A variable may have the name of one of the table's columns.
    names: list[str] = []
    for name in table.index.names:
        while name in (*table.columns, *names):
            name = f"{name}_"
        names.append(name)
    emit(rendered(table.reset_index(names=names), form), arguments.output)


def means(arguments: Namespace) -> None:
    _run(arguments, ("variables", "average"), pr.Fit.means)


def contrasts(arguments: Namespace) -> None:
    named = [text.rpartition("=") for text in arguments.compare or ()]
    if len(named) > 1 and not all(name for name, _, _ in named):
        raise PropregError("--compare takes one set of contrasts, or else NAME=WEIGHTS for each, as trend=-1,0,1.")
    if named:
        weighted = bool(named[0][0])
        arguments.compare = {name: _numbers("--compare", text) for name, _, text in named} if weighted else named[0][2]
    _run(arguments, ("variables", "average", "compare", "scale", "adjust"), pr.Fit.contrasts)


def effects(arguments: Namespace) -> None:
    def table_of(fit: pr.Fit, **options: Any) -> pd.DataFrame:
        changes: dict[str, Any] = {}
        for name, equals, text in (each.partition("=") for each in arguments.variables):
            values = _values(fit.model, "variables", name, text) if equals and text not in PAIRINGS else [text or None]
            changes[name] = values[0] if len(values) == 1 else values
        return fit.marginal_effects(changes or None, **options)

    _run(arguments, ("weights",), table_of)
