"""Results that are tables, as plain columns under R's names."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from propreg.assess.comparison import compare
from propreg.bridges.r.actions import action
from propreg.bridges.r.columns import Table, pack, unpack
from propreg.bridges.r.fits import Keywords
from propreg.bridges.r.names import Names, prefixed
from propreg.bridges.r.results import called
from propreg.bridges.r.wording import in_r_syntax
from propreg.fit import Fit


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    return table.reset_index(allow_duplicates=True)


def _beside(fit: Fit, by_row: Table | None) -> dict[str, Any]:
    """The arguments that have a value for each fitted row."""
    return {} if by_row is None else dict(unpack(by_row).set_axis(fit.model.frame.index).items())


def _true_is_logical(fit: Fit) -> bool:
    """Whether a True or False in a label is a logical's value, and not the user's own name for a variable or level."""
    encoder = fit.model.frame.encoder
    texts = [
        *encoder.kinds,
        *(level for levels in encoder.levels.values() for level in levels if isinstance(level, str)),
    ]
    return "logical" in encoder.kinds.values() and not any("True" in text or "False" in text for text in texts)


@action
def _table(names: Names, fit: Fit, name: str, options: Keywords, by_row: Table | None = None) -> dict[str, object]:
    """A member's table with its index as columns."""
    table = pd.DataFrame(called(fit, name, {**options, **_beside(fit, by_row)}))
    if table.index.names[0] == "effect":
        table = table.rename(index=names.label, level=0)
    if table.index.names[0] in ("effect", "contrast") and _true_is_logical(fit):
        table = table.rename(
            index=lambda label: re.sub(r"(True|False)\b", lambda word: word[0].upper(), label), level=0
        )
    return pack(_flat(table))


@action
def _anova(names: Names, fit: Fit, kind: int | str) -> dict[str, object]:
    table, designs = fit.anova(kind), fit.model.frame.designs
    in_r = {
        term if name == "mu" else f"{name}_{term}": prefixed(name, term)
        for name, design in designs.items()
        for term in (*design.terms, *(each.name for each in design.smooths))
    }
    return pack(_flat(table.rename(index=lambda term: names.variables(in_r.get(term) or term))))


@action
def _smooths(names: Names, fit: Fit) -> dict[str, object]:
    return pack(_flat(fit.smooths.rename(index=names.variables)))


@action
def _lr_test(_: Names, fit: Fit, smaller: Fit) -> list[float]:
    return [float(each) for each in fit.lr_test(smaller)]


@action
def _compare(_: Names, fits: Mapping[str, Fit], options: Keywords, by_row: Table | None) -> dict[str, object]:
    beside = _beside(next(iter(fits.values())), by_row)
    return pack(_flat(compare(fits, **options, **beside).rename_axis("model")))


@action
def _kfold(_: Names, fit: Fit, options: Keywords, by_row: Table | None) -> dict[str, object]:
    found = fit.kfold(**options, **_beside(fit, by_row))
    return {"value": found.value, "se": found.se, "p_eff": found.p_eff, "pointwise": np.array(found.pointwise)}


@action
def _sensitivity(names: Names, fit: Fit, positions: np.ndarray, options: Keywords) -> dict[str, object]:
    found = fit.sensitivity(fit.model.frame.index[positions.astype(int) - 1], **options)
    in_r = {ours: named.name for each in found.fits.values() for ours, named in names.parameters(each.model).items()}
    shifts = found.coefficients.rename(index=in_r, level=2).rename_axis(["family", "change", "term"])
    return {
        "table": pack(_flat(found.table)),
        "coefficients": pack(_flat(shifts)),
        "notes": [in_r_syntax(names.label(note)) for note in found.notes],
    }


def _group_columns(names: Names, fit: Fit) -> Sequence[list[str]]:
    """For each of the model's groupings, R's names for what varies by level."""
    return [
        [names.variables(prefixed(predictor.name, column)) for column in grouping.term.r_columns]
        for predictor in fit.model.predictors
        for grouping in predictor.groupings
    ]


@action
def _group_effects(names: Names, fit: Fit) -> dict[str, object]:
    in_r = {
        ours: theirs
        for grouping, columns in zip(fit.model.groupings, _group_columns(names, fit), strict=True)
        for ours, theirs in zip(grouping.columns, columns, strict=True)
    }
    tables = {names.variables(name): table for name, table in fit.random_effects.items()}
    if not tables:
        return pack(pd.DataFrame(columns=["group", "level", "term", "estimate", "sd", "lower", "upper"]))
    table = _flat(pd.concat(tables).rename_axis(["group", "level"]))
    return pack(table.assign(term=table["term"].map(in_r)))


@action
def _group_covariances(names: Names, fit: Fit) -> list[dict[str, object]]:
    """At the sds and correlations of `params`."""
    found = []
    for grouping, columns in zip(fit.model.groupings, _group_columns(names, fit), strict=True):
        point = fit.theta.point[None].copy()
        covariance, sds = grouping.covariance(point)[0], point[0, grouping.hyper][: grouping.rank].copy()
        point[0, grouping.hyper][: grouping.rank] = 1
        matrices = {"covariance": covariance, "correlation": grouping.covariance(point)[0], "sds": sds}
        found.append({"name": names.variables(grouping.term.name), "terms": columns, **matrices})
    return found
