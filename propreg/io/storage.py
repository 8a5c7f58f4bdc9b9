"""What a saved fit holds, and how it is put together again. docs/saving.md is the format's schema."""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import IO, Any

import numpy as np
import pandas as pd

from propreg.errors import PropregError
from propreg.families import Family, find_family, is_own
from propreg.families.base import Pilot
from propreg.formula import Encoder, ModelFrame
from propreg.inference.estimated import Estimated
from propreg.inference.estimates import Maximum, Samples
from propreg.inference.options import Options
from propreg.io import archive, schema, validation, version_1
from propreg.io.paths import replacing
from propreg.model.findings import Findings
from propreg.model.model import Model
from propreg.model.without_rows import FrameWithoutRows, ModelWithoutRows
from propreg.priors import Prior, Published
from propreg.report.summary import notes
from propreg.version import __version__

FORMAT, VERSION = "propreg fit", 2
#: The classes of priors by name, as the command line and R spell them.
PRIORS: dict[str, Any] = {each.__name__: each for each in Prior.__subclasses__()} | {"Published": Published}
#: Before a family's name, it marks one of the user's own.
_OWN = "own:"


def save(fit: Estimated, path: str | os.PathLike[str], data: bool = True) -> None:
    """See `Fit.save`."""
    if not isinstance(data, bool | np.bool_):
        raise PropregError(f"`data` must be True or False, to save the fitted rows or not; it is {data!r:.200}.")
    with replacing(path) as file:
        write(fit, file, data)


def write(fit: Estimated, file: IO[bytes], data: bool = True) -> None:
    model, frame = fit.model, fit.model.frame
    content: dict[str, Any] = {
        "formulas": model.formulas,
        "family": _OWN * is_own(model.family) + model.family.name,
        "masses": model.family.added_masses,
        "link": model.link.name,
        "bounds": model.bounds,
        "priors": model.priors,
        "allowance": model.allowance,
        "group_law": model.group_law,
        "encoding": json.dumps(frame.encoder.to_dict()),
        # The designs are kept beside the data: computed again on another machine, their last digits could differ.
        "designs": frame.designs,
        "response": frame.response,
        "response_name": frame.response_name,
        "rows_given": frame.n_given,
        "rows_missing": frame.n_missing,
        "remarks": frame.remarks,
        "findings": model.findings,
        "names": model.names,
        "effects": _effects(model),
        "options": fit.options,
        "estimate": fit.estimate,
    }
    if isinstance(model, ModelWithoutRows):
        content["tally"] = model.tally
    else:
        content |= {"rows": _rows(frame)} if data else _in_place_of_rows(fit)
    header = {"format": FORMAT, "version": VERSION, "propreg": __version__}
    archive.write(file, header, schema.to_records(content, with_rows=data))


def _effects(model: Model) -> tuple[slice, ...]:
    return tuple(grouping.span for grouping in model.groupings)


def _rows(frame: ModelFrame) -> dict[str, Any]:
    columns = {
        name: column.to_numpy() if isinstance(column.dtype, np.dtype) else pd.Index(column.array)
        for name, column in frame.data.items()
    }
    by_row = {"positions": frame.rows, "weights": frame.weights, "clusters": frame.clusters}
    return {"labels": frame.index, "columns": columns, **by_row}


def _in_place_of_rows(fit: Estimated) -> dict[str, Any]:
    """What the summary and the predictions would otherwise work out from the rows."""
    model, estimate = fit.model, fit.estimate

    def unlabelled(sentences: Iterable[str]) -> tuple[str, ...]:
        return tuple(_without_labels(each, model.frame.index) for each in sentences)

    return {
        "tally": model.tally,
        "response": model.frame.response[:0],
        "remarks": unlabelled(notes(fit)),
        # The centres of the stray law, the pilot and the default priors are medians, and so some row's own response.
        # Predictions need only the pilot's scale, for their units.
        "allowance": replace(model.allowance, strays=None),
        "findings": Findings(model.findings.bases, None, Pilot(0.0, 0.0, model.pilot.scale, model.pilot.rms), {}),
        "estimate": replace(estimate, notes=unlabelled(estimate.notes), problems=unlabelled(estimate.problems)),
    }


def _without_labels(sentence: str, labels: pd.Index) -> str:
    """Take out a list of rows, as in "3 of the 40 rows (ann, bob, cy)"."""
    if "rows (" not in sentence:
        return sentence
    label = "|".join(re.escape(text) for text in set(map(str, labels)) if text in sentence)
    return re.sub(rf"(?<=rows) \((?:{label})(?:, (?:{label}))*(?: and [\d,]+ more)?\)", "", sentence)


def read(file: IO[bytes], name: str, family: Family | None = None) -> tuple[Model, Options, Samples | Maximum]:
    """The parts of the fit in an open file, which messages call `name`. `family` is the user's own, if it had one."""
    start = file.read(30 + len(archive.HEADER))
    if not (start.startswith(b"PK") and start.endswith(archive.HEADER.encode())):
        raise PropregError(
            f"{name} is {'not a saved propreg fit' if start else 'empty'}. Give a file that fit.save() has written."
        )
    try:
        reader = archive.Reader(file)
        version = reader.header["version"]
        validation.require(reader.header["format"] == FORMAT and version >= 1, "header")
        if version <= VERSION:
            content = version_1.upgraded(reader.content()) if version == 1 else reader.content()
            return _rebuilt(schema.from_records(content), family)
    except (MemoryError, _OtherFamilyError):
        raise
    except Exception as error:  # A file can be wrong in any way, and the remedy is the same for all.
        raise PropregError(
            f"{name} is damaged or cut short ({type(error).__name__}: {str(error)[:200]}). "
            "Copy it again, or fit and save the model again."
        ) from error
    raise PropregError(
        f"{name} was saved by a newer propreg, in format version {version}. This is propreg "
        f"{__version__}, which reads up to version {VERSION}. Upgrade propreg to open it."
    )


class _OtherFamilyError(PropregError):
    """The file is sound, and the call gives the wrong family for it."""


def _family(saved: str, given: Family | None) -> str | Family:
    """A saved fit holds no code, so that it is safe to open. A user's own family must be given again."""
    name = saved.removeprefix(_OWN)
    if name == saved and given is None:
        return name
    if isinstance(given, Family) and (given.name, is_own(given)) == (name, name != saved):
        return given
    if given is None:
        raise _OtherFamilyError(
            f"This is a fit of your own family, {name:.100}, and a saved fit holds no code. Make that family again, "
            "and call load(path, family=...) in Python."
        )
    raise _OtherFamilyError(
        f"This is a fit of the family {name:.100}, not {getattr(given, 'name', repr(given)):.100}. `family` is only "
        "for a fit of your own Family, and takes that object."
    )


def _rebuilt(content: dict[str, Any], family: Family | None) -> tuple[Model, Options, Samples | Maximum]:
    validation.check_content(content)
    frame = _frame(content)
    model = (ModelWithoutRows if isinstance(frame, FrameWithoutRows) else Model)(
        frame,
        find_family(_family(content["family"], family), content["masses"]),
        content["formulas"],
        content["link"],
        content["bounds"],
        content["priors"],
        content["allowance"],
        content["group_law"],
        content["findings"],
    )
    validation.require((model.names, _effects(model)) == (content["names"], content["effects"]), "names of parameters")
    validation.check_estimate(content["estimate"], model)
    return model, content["options"], content["estimate"]


def _frame(content: dict[str, Any]) -> ModelFrame:
    encoder = Encoder.from_dict(json.loads(content["encoding"]))
    validation.require(list(encoder.variables) == list(content["designs"]), "formulas")
    shared = {
        "response": content["response"],
        "response_name": content["response_name"],
        "designs": content["designs"],
        "n_given": content["rows_given"],
        "n_missing": content["rows_missing"],
        "encoder": encoder,
        "remarks": content["remarks"],
    }
    if (rows := content.get("rows")) is None:
        absent: dict[str, Any] = dict.fromkeys(["weights", "clusters", "rows", "index", "data"])
        return FrameWithoutRows(**shared, **absent, tally=content["tally"])
    columns = {name: each.array if isinstance(each, pd.Index) else each for name, each in rows["columns"].items()}
    return ModelFrame(
        **shared,
        weights=rows["weights"],
        clusters=rows["clusters"],
        rows=rows["positions"],
        index=rows["labels"],
        data=pd.DataFrame(columns, rows["labels"], copy=False),
    )
