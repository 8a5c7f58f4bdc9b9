"""Files of R, Stata, SPSS, SAS and Arrow, which have their own types, value labels and missing codes."""

import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from propreg.cli.messages import say
from propreg.cli.needs import Needs
from propreg.errors import DataWarning, PropregError, listed, warn
from propreg.formula.algebra import contrast_matrix
from propreg.formula.table import CONTRASTS
from propreg.formula.values import Contrast

Attributes = Mapping[str, Any]


@dataclass
class Stored:
    """A table as its file holds it, and by column what a pandas frame has no place for."""

    frame: pd.DataFrame
    value_labels: dict[str, Mapping[float, str]] = field(default_factory=dict)
    contrasts: dict[str, Contrast] = field(default_factory=dict)
    #: Why a formula cannot use the column.
    unusable: dict[str, str] = field(default_factory=dict)
    #: R's own models fit a labelled column as numbers, unless they are told that it is a factor.
    labels_make_factors: bool = True

    def table(self, needs: Needs) -> pd.DataFrame:
        """The frame under the model's spelling of its names, with value labels and contrasts applied."""
        frame, own = self.frame.copy(deep=False), list(map(str, self.frame.columns))
        frame.columns = names = needs.spelled(own)
        for place, (was, name) in enumerate(zip(own, names, strict=True)):
            if not (needs.every or name in needs.names):
                continue
            if was in self.unusable:
                raise PropregError(f"Column {was!r} {self.unusable[was]}")
            if was in self.value_labels and name not in needs.numbers:
                as_factor = self.labels_make_factors or name in needs.labels or not needs.is_typed(name)
                frame.isetitem(place, _labelled(name, frame.iloc[:, place], self.value_labels[was], as_factor))
        frame.attrs = {CONTRASTS: {name: self.contrasts.get(was) for was, name in zip(own, names, strict=True)}}
        return frame


def _labelled(name: str, codes: pd.Series, labels: Mapping[float, str], as_factor: bool) -> pd.Series:
    """A factor in the order of its codes, if every code has a label. A scale with labelled ends stays numeric."""
    found = sorted(codes.dropna().unique())
    texts = [str(labels[code]) for code in found if code in labels]
    if as_factor and texts and len(texts) == len(found):
        texts = [f"{text} ({code})" if texts.count(text) > 1 else text for text, code in zip(texts, found, strict=True)]
        return pd.Series(pd.Categorical(codes, found).rename_categories(texts), codes.index)
    if texts and pd.api.types.is_numeric_dtype(codes):
        pairs = listed(f"{code:g} for {str(labels[code])!r}" for code in found if code in labels)
        message = f"Column {name!r} is read as numbers, among them {pairs}."
        if len(texts) == len(found):
            say("note", f"{message} Write factor({name}) for its labels.")
        else:
            warn(f"{message} If such a code marks a missing value, give it with --na.", DataWarning)
    return codes


def _arrow(read: Callable[[io.BytesIO], pd.DataFrame], file: io.BytesIO, _path: Path) -> dict[str, Stored]:
    frame = read(file)
    # pandas keeps a named index as a column of the file, and other programs show it as one.
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return {"": Stored(frame.reset_index(named) if named else frame)}


def _readstat(kind: str, file: io.BytesIO, path: Path) -> dict[str, Stored]:
    """ReadStat makes each missing code a NaN. SAS keeps its value labels in a catalogue beside the data."""
    import pyreadstat

    frame, about = getattr(pyreadstat, f"read_{kind}")(file)
    sets = about.value_labels
    for catalogue in (path.with_name("formats.sas7bcat"), path.with_suffix(".sas7bcat")):
        if kind == "sas7bdat" and catalogue.is_file():
            sets = sets | pyreadstat.read_sas7bcat(str(catalogue))[1].value_labels
    labels = {name: sets[key] for name, key in about.variable_to_label.items() if key in sets}
    # These programs have no other way to mark a missing text.
    return {"": Stored(frame.replace("", np.nan), labels)}


@dataclass
class _RColumn:
    values: Any
    attributes: Attributes


def _r(kind: str, file: io.BytesIO, _path: Path) -> dict[str, Stored]:
    import rdata

    constructors = {
        "factor": partial(_r_factor, False),
        "ordered": partial(_r_factor, True),
        "haven_labelled": _r_labelled,
        "integer64": _r_integer64,
        "data.frame": partial(_r_frame, rdata.conversion.DEFAULT_CLASS_MAP["data.frame"]),
    }
    found = getattr(rdata, f"read_{kind}")(file, constructor_dict=constructors)
    objects = found if isinstance(found, dict) else {"": found}
    if not (frames := {str(name): each for name, each in objects.items() if isinstance(each, Stored)}):
        raise TypeError("it holds no data frame")
    return frames


def _r_factor(ordered: bool, codes: np.ndarray, attributes: Attributes) -> _RColumn:
    """The codes count from 1. addNA() makes a level of NA itself."""
    levels = ["<NA>" if level is None else str(level) for level in attributes["levels"]]
    positions = pd.Series(codes).fillna(0).to_numpy(int) - 1
    return _RColumn(pd.Categorical.from_codes(positions, levels, ordered), attributes)


def _r_labelled(values: np.ndarray, attributes: Attributes) -> _RColumn:
    low, high = np.asarray(attributes.get("na_range", (np.inf, -np.inf)))
    column = pd.Series(values)
    column = column.mask(column.isin(np.asarray(attributes.get("na_values", []))))
    return _RColumn((column.mask(column.between(low, high)) if low <= high else column).to_numpy(), attributes)


def _r_integer64(values: np.ndarray, _attributes: Attributes) -> pd.arrays.IntegerArray:
    """bit64 keeps each integer in the bits of a double, and the least integer stands for NA."""
    whole = np.asarray(values, np.float64).view(np.int64)
    return pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min)


def _r_frame(construct: Callable[..., pd.DataFrame], columns: Mapping[str, Any], attributes: Attributes) -> Stored:
    stored, plain = Stored(pd.DataFrame(), labels_make_factors=False), {}
    rows = len(construct({}, attributes))
    for name, given in ((str(name), each) for name, each in columns.items()):
        column = given if isinstance(given, _RColumn) else _RColumn(given, {})
        shape = getattr(column.values, "shape", ())
        if shape not in ((rows,), (rows, 1)):
            stored.unusable[name] = "is a matrix or a list. Give each of its columns a name of its own."
            plain[name] = np.nan
            continue
        # scale() gives a matrix of one column, and rdata gives a named vector as an xarray.
        plain[name] = (
            np.asanyarray(column.values).ravel() if hasattr(column.values, "dims") or shape[1:] else column.values
        )
        if (labels := column.attributes.get("labels")) is not None and hasattr(labels, "dims"):
            stored.value_labels[name] = dict(zip(labels.values.tolist(), labels[labels.dims[0]].values, strict=True))
        if (given := column.attributes.get("contrasts")) is not None:
            if contrast := _r_contrast(given, list(column.values.categories)):
                stored.contrasts[name] = contrast
            else:
                stored.unusable[name] = f"has the contrasts {given[0]}, which only R knows. Set them as a matrix."
    stored.frame = construct(plain, attributes)
    return stored


def _r_contrast(attribute: Any, levels: list[str]) -> Contrast | None:
    """The contrast that a factor's attribute stands for, which is a matrix or a function's name."""
    given, count = np.asarray(attribute), len(levels)
    if given.ndim == 1:
        name = str(given[0]).removeprefix("contr.")
        if name == "SAS":
            return Contrast("treatment", levels[-1])
        return Contrast(name) if name in ("treatment", "sum", "helmert", "poly") else None
    base, width = int(np.abs(given).sum(axis=1).argmin()), given.shape[1]
    if np.array_equal(given, np.delete(np.eye(count), base, axis=1)[:, :width]):
        return Contrast("treatment", levels[base], width)
    for name in ("sum", "helmert", "poly"):
        if np.allclose(given, contrast_matrix(name, count)[:, :width]):
            return Contrast(name, width=width)
    # A matrix with names comes as an xarray, which numbers an unnamed dimension from 0 and has no coordinate for it.
    named = hasattr(attribute, "dims") and attribute.dims[1] in attribute.coords
    names = attribute[attribute.dims[1]].values if named else range(1, width + 1)
    return Contrast("matrix", columns=tuple(zip(map(str, names), map(tuple, given.T.tolist()), strict=True)))


#: By a file's ending, the function that gives its tables by name.
READERS: dict[str, Callable[[io.BytesIO, Path], dict[str, Stored]]] = {
    **dict.fromkeys([".parquet", ".pq"], partial(_arrow, pd.read_parquet)),
    **dict.fromkeys([".feather", ".arrow"], partial(_arrow, pd.read_feather)),
    ".rds": partial(_r, "rds"),
    **dict.fromkeys([".rdata", ".rda"], partial(_r, "rda")),
    ".dta": partial(_readstat, "dta"),
    **dict.fromkeys([".sav", ".zsav"], partial(_readstat, "sav")),
    ".por": partial(_readstat, "por"),
    ".sas7bdat": partial(_readstat, "sas7bdat"),
    ".xpt": partial(_readstat, "xport"),
}
