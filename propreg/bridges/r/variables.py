"""A fit from R in terms of the user's variables.

R evaluates the terms, so the fit knows a column `log(x)` and no x. Effects and means must set x. They are given a
copy of the fit whose data hold the user's variables, and whose encoder hands new rows to R first.
"""

import copy
import dataclasses
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from propreg.bridges.r.actions import action
from propreg.bridges.r.columns import Table, pack, unpack
from propreg.bridges.r.names import Names
from propreg.errors import PropregError
from propreg.fit import Fit
from propreg.formula import Design, Encoder, ModelFrame, build_frame
from propreg.formula import table as reading
from propreg.formula.evaluate import Evaluation
from propreg.formula.syntax import Node


class _Answer(TypedDict, total=False):
    table: Table
    error: str


@dataclass(frozen=True)
class _EncoderThroughR(Encoder):
    """`fitted` encodes the model frame's columns. `sources` gives the variables from which R computes each."""

    fitted: Encoder = dataclasses.field(kw_only=True)
    sources: Mapping[str, tuple[str, ...]] = dataclasses.field(kw_only=True)
    evaluate: Callable[[dict[str, object]], _Answer] = dataclasses.field(kw_only=True)

    def _columns(self, nodes: tuple[Node, ...]) -> tuple[str, ...]:
        columns = self.fitted._columns(nodes)
        return tuple(dict.fromkeys(name for column in columns for name in self.sources.get(column, (column,))))

    def _evaluation(self, newdata: object) -> Evaluation:
        table = reading.Table(newdata, "newdata")
        given = {name: table.array(name) for name in table.keys if name in self.kinds}
        variables = {name: given[name] for each in self.sources.values() for name in each if name in given}
        answer = self.evaluate(pack(pd.DataFrame(variables, pd.RangeIndex(len(table.index)))))
        if "error" in answer:
            raise PropregError(answer["error"])
        computed = {name: column.array for name, column in unpack(answer["table"]).items()}
        return self.fitted._evaluation(pd.DataFrame(given | computed, table.index))

    # R's functions can go neither into a file nor to another process. There, new rows must bring the terms' values.
    def to_dict(self) -> dict[str, Any]:
        return self.fitted.to_dict()

    def __reduce__(self) -> tuple[object, ...]:
        return Encoder.from_dict, (self.to_dict(),)


def _levels(frame: ModelFrame, variable: pd.Series, columns: Sequence[str]) -> tuple[object, ...] | None:
    """A discrete variable's values. If a term only makes a factor of it, as relevel() does, in that factor's order."""
    values = variable.dropna().drop_duplicates()
    factors = [name for name in columns if name in frame.encoder.levels]
    relabelled = [name for name in factors if frame.data[name].iloc[values.index].nunique() == len(values)]
    if variable.dtype.kind == "f" and len(relabelled) < len(columns):
        return None
    if not relabelled:
        return tuple(values.sort_values().tolist())
    labels = frame.data[relabelled[0]].iloc[values.index].tolist()
    by_label = dict(zip(labels, values.tolist(), strict=True))
    return tuple(by_label[label] for label in frame.encoder.levels[relabelled[0]])


@action
def _in_user_variables(
    _: Names,
    fit: Fit,
    table: Table,
    sources: Sequence[Sequence[Sequence[str]]],
    evaluate: Callable[[dict[str, object]], _Answer],
) -> Fit:
    """`table` holds the variables on the fitted rows. `sources` pairs each term's columns with its variables."""
    frame, fitted = fit.model.frame, fit.model.frame.encoder
    by_column = {name: tuple(variables) for columns, variables in sources for name in columns if name in fitted.kinds}
    given = reading.Table(unpack(table))
    values = {name: given.column(name) for each in by_column.values() for name in each}
    data = pd.DataFrame({name: reading.stored(value) for name, value in values.items()})
    kinds = {name: "ordered" if value.ordered else value.kind for name, value in values.items()}
    levels = dict(fitted.levels)
    for name in data:
        uses = [
            column for column, each in by_column.items() if name in each and column not in fitted.response_variables
        ]
        levels.pop(name, None)
        if uses and (found := _levels(frame, data[name], uses)) is not None:
            levels[name] = found
    fields = {each.name: getattr(fitted, each.name) for each in dataclasses.fields(Encoder)}
    fields |= {"kinds": fitted.kinds | kinds, "levels": levels}
    encoder = _EncoderThroughR(**fields, fitted=fitted, sources=by_column, evaluate=evaluate)
    columns = {name: column.array for each in (frame.data, data) for name, column in each.items()}
    model = copy.copy(fit.model)
    model.frame = replace(frame, data=pd.DataFrame(columns, frame.index), encoder=encoder)
    return Fit(model, fit.options, fit.estimate)


def _numbers(design: Design) -> list[np.ndarray]:
    groups = [part for term in design.groups for part in (term.values, term.index)]
    optional = [np.zeros(0) if each is None else each for each in (design.offset, design.levels)]
    return [design.matrix, *optional, *groups]


@action
def _portable(_: Names, fit: Fit, texts: Mapping[str, str]) -> Fit:
    """The fit with Python's own reading of the formulas, if that gives R's numbers. It then predicts without R."""
    frame = fit.model.frame
    others = {name.removesuffix("_formula"): text for name, text in texts.items() if name != "formula"}
    try:
        with warnings.catch_warnings(action="ignore"):
            own = build_frame(texts["formula"], frame.data, others, absorb=fit.model.factor is not None)
    except PropregError:
        return fit
    ours, theirs = ([part for design in each.designs.values() for part in _numbers(design)] for each in (own, frame))
    pairs = zip([own.response, *ours], [frame.response, *theirs], strict=False)
    if len(ours) != len(theirs) or not all(a.shape == b.shape and np.allclose(a, b, 1e-9, 1e-12) for a, b in pairs):
        return fit
    read = {name: getattr(own, name) for name in ("data", "encoder", "designs", "response_name")}
    # A model is rebuilt from its frame as unpickling does it, with all that it has found.
    build, (_frame, *settings) = fit.model.__reduce__()
    model = build(replace(frame, **read), *settings)
    model.formulas = {"mu": texts["formula"]} | others
    if isinstance(model.priors, Mapping):
        renamed = dict(zip(fit.model.names, model.names, strict=True))
        model.priors = {renamed.get(name, name): prior for name, prior in model.priors.items()}
    return Fit(model, fit.options, fit.estimate)
