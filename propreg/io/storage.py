"""What a saved fit holds, how it is written, and how it is checked and put together again."""

import dataclasses
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from scipy import linalg

from propreg.errors import PropregError
from propreg.families import find_family
from propreg.formula import Design, Encoder, GroupTerm, ModelFrame, SmoothTerm
from propreg.inference.conditional import Compressed, Conditional
from propreg.inference.estimated import Estimated
from propreg.inference.estimates import LevelErrors, Maximum, Samples, SmoothSummary
from propreg.inference.options import Options
from propreg.io import archive
from propreg.model.allowance import NO_ALLOWANCE, Allowance
from propreg.model.model import Model
from propreg.model.strays import StrayLaw, Strays
from propreg.priors import Prior, Published
from propreg.version import __version__

FORMAT, VERSION = "propreg fit", 1
#: The classes of priors by name, as files, the command line and R spell them.
PRIORS: dict[str, Any] = {each.__name__: each for each in Prior.__subclasses__()} | {"Published": Published}
# The only classes that a file can make. The names of their fields are part of the format.
_RECORDS = (
    Allowance,
    Strays,
    StrayLaw,
    Design,
    GroupTerm,
    SmoothTerm,
    SmoothSummary,
    Options,
    Samples,
    Maximum,
    Conditional,
    Compressed,
    LevelErrors,
    *PRIORS.values(),
)


def checked_path(path: Any, argument: str = "path") -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in os.fspath(path):
        raise PropregError(f"`{argument}` must be a path, as text or a pathlib.Path, not {path!r}.")
    return Path(os.path.expanduser(path))


@contextmanager
def replacing(path: Any) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is whole, and leaves no trace otherwise."""
    target = Path(os.path.realpath(checked_path(path)))
    partial = target.parent / f".{secrets.token_hex(8)}.partial"
    try:
        if target.exists() and not target.is_file():
            raise PropregError(f"Cannot write {path}: it is a folder or a device. Give a file's name.")
        # Renaming would get round a file's own protection.
        if target.exists() and not os.access(target, os.W_OK):
            raise PropregError(f"Cannot write {path}: it is read-only. Choose another name.")
        file = partial.open("xb")
        try:
            with file:
                if target.exists():
                    shutil.copymode(target, partial)
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise PropregError(
            f"Cannot write {path}: {error.strerror}. Choose a folder that exists, has room and can be written to."
        ) from error


def save(fit: Estimated, path: str | os.PathLike[str]) -> None:
    """See `Fit.save`."""
    with replacing(path) as file:
        write(fit, file)


def write(fit: Estimated, file: IO[bytes]) -> None:
    model, frame = fit.model, fit.model.frame
    # The designs are kept beside the data: computed again on another machine, their last digits could differ.
    parts = {field.name: getattr(frame, field.name) for field in dataclasses.fields(frame)}
    parts["data"] = {name: _column(column) for name, column in frame.data.items()}
    parts["encoder"] = json.dumps(frame.encoder.to_dict())
    content = {
        "frame": parts,
        "family": model.family.name,
        "masses": model.family.added_masses,
        "formulas": model.formulas,
        "link": model.link.name,
        "bounds": model.bounds,
        "priors": model.priors,
        "allowance": model.allowance,
        "group_law": model.group_law,
        "layout": _layout(model),
        "roots": [predictor.basis.root for predictor in model.predictors],
        "options": fit.options,
        "estimate": fit.estimate,
    }
    archive.write(file, {"format": FORMAT, "version": VERSION, "propreg": __version__}, content, _RECORDS)


def _column(column: pd.Series) -> np.ndarray | pd.Index:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else pd.Index(column.array)


def _layout(model: Model) -> tuple[Any, ...]:
    """What each entry of theta means."""
    return model.names, tuple(grouping.span for grouping in model.groupings)


def read(file: IO[bytes], name: str) -> tuple[Model, Options, Samples | Maximum]:
    """The parts of the fit in an open file, which messages call `name`."""
    start = file.read(30 + len(archive.HEADER))
    if not (start.startswith(b"PK") and start.endswith(archive.HEADER.encode())):
        raise PropregError(
            f"{name} is {'not a saved propreg fit' if start else 'empty'}. Give a file that fit.save() has written."
        )
    try:
        reader = archive.Reader(file, _RECORDS)
        _require(reader.header["format"] == FORMAT and reader.header["version"] >= 1, "header")
        if reader.header["version"] <= VERSION:
            return _rebuilt(reader.content())
    except Exception as error:  # A file can be wrong in any way, and the remedy is the same for all.
        raise PropregError(
            f"{name} is damaged or cut short ({type(error).__name__}: {str(error)[:200]}). "
            "Copy it again, or fit and save the model again."
        ) from error
    raise PropregError(
        f"{name} was saved by a newer propreg, in format version {reader.header['version']}. This is propreg "
        f"{__version__}, which reads up to version {VERSION}. Upgrade propreg to open it."
    )


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"wrong {what}")


def _require_array(array: Any, shape: tuple[int, ...], what: str, dtype: type = np.float64) -> None:
    _require(isinstance(array, np.ndarray) and array.shape == shape and array.dtype == dtype, f"shape of {what}")


def _rebuilt(content: dict[str, Any]) -> tuple[Model, Options, Samples | Maximum]:
    options, estimate = content["options"], content["estimate"]
    _require(isinstance(options, Options), "options")
    _require(isinstance(estimate, Maximum if options.method == "ml" else Samples), "estimates")
    _require(all(isinstance(text, str) for text in (*estimate.problems, *estimate.notes)), "notes")
    if isinstance(estimate, Maximum) and estimate.cov_type == "cluster" and np.isinf(estimate.df):
        # The first release called CR1 "cluster".
        options, estimate = (dataclasses.replace(each, cov_type="CR1") for each in (options, estimate))
    thetas = estimate.theta if isinstance(estimate, Maximum) else estimate.thetas
    frame = _frame(content["frame"], thetas.size)
    family = find_family(content["family"], content["masses"])
    model = Model(
        frame,
        family,
        content["formulas"],
        content["link"],
        content["bounds"],
        content["priors"],
        content.get("allowance", NO_ALLOWANCE),
        content.get("group_law", "normal"),
    )
    _require(_layout(model) == content["layout"], "names of parameters")
    if model.factor is not None:
        levels = model.factor.levels(frame.designs["mu"])
        _require(levels.min() >= 0 and levels.max() < model.factor.width, "levels of a large factor")
    if isinstance(estimate, Maximum):
        _require_array(thetas, (model.size,), "the estimates")
        _require_array(estimate.covariance, (model.layout.n_parameters,) * 2, "the covariance")
        _require((estimate.conditional is None) != bool(model.groupings), "group effects")
        _require_array(estimate.regular, (len(model.names),), "the estimates", np.bool_)
    else:
        _require_array(thetas, (*thetas.shape[:2], model.size), "the draws")
        _require(all(each.shape == thetas.shape[:2] for each in estimate.statistics.values()), "sampler's statistics")
        _require(estimate.rhat.shape == estimate.ess.shape == (len(model.names),), "diagnostics")
    _to_own_basis(model, estimate, content["roots"])
    return model, options, estimate


def _frame(parts: dict[str, Any], numbers_estimated: int) -> ModelFrame:
    """Compiled code reads these arrays without checking its bounds, so every size and position is checked here."""
    n = len(parts["response"])
    _require(n and isinstance(parts["index"], pd.Index) and len(parts["index"]) == n, "row labels")
    _require_array(parts["response"], (n,) if parts["response"].ndim == 1 else (n, 2), "the response")
    _require_array(parts["rows"], (n,), "the rows", np.int64)
    if parts["weights"] is not None:
        _require_array(parts["weights"], (n,), "weights")
    if parts["clusters"] is not None:
        _require_array(parts["clusters"], (n,) if parts["clusters"].ndim == 1 else (n, 2), "clusters", np.int64)
    for design in parts["designs"].values():
        _require_array(design.matrix, (n, len(design.names)), "a design")
        if design.offset is not None:
            _require_array(design.offset, (n,), "an offset")
        if design.levels is not None:
            _require_array(design.levels, (n,), "a large factor", np.int64)
        for term in design.groups:
            rank = len(term.columns)
            _require_array(term.values, (n, rank), "a group effect")
            _require_array(term.index, (n,), "a grouping", np.int64)
            _require(term.index.min() >= 0 and term.index.max() < len(term.levels), "levels of a grouping")
            _require(0 < rank * (rank if term.correlated else 1) <= numbers_estimated, "size of a group effect")
    _require(all(column.shape == (n,) for column in parts["data"].values()), "shape of the data")
    columns = {name: each.array if isinstance(each, pd.Index) else each for name, each in parts["data"].items()}
    data = pd.DataFrame(columns, parts["index"], copy=False)
    encoder = Encoder.from_dict(json.loads(parts["encoder"]))
    _require(list(encoder.variables) == list(parts["designs"]), "formulas")
    parts.update(data=data, encoder=encoder)
    return ModelFrame(**parts)


def _to_own_basis(model: Model, estimate: Samples | Maximum, roots: list[np.ndarray]) -> None:
    """Keep the coefficients as they were, if this release or this machine finds another basis for a design."""
    for predictor, root in zip(model.predictors, roots, strict=True):
        _require_array(root, predictor.basis.root.shape, "a basis")
        if np.array_equal(root, predictor.basis.root):
            continue
        change, span = predictor.basis.root @ linalg.solve_triangular(root, np.eye(len(root))), predictor.span
        if isinstance(estimate, Samples):
            estimate.thetas[..., span] = estimate.thetas[..., span] @ change.T
        else:
            estimate.theta[span] = change @ estimate.theta[span]
            estimate.covariance[span] = change @ estimate.covariance[span]
            estimate.covariance[:, span] = estimate.covariance[:, span] @ change.T
            if estimate.conditional is not None:
                estimate.conditional.slopes[:, span] = estimate.conditional.slopes[:, span] @ np.linalg.inv(change)
