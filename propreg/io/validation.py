"""Checks of a file's content. Compiled code reads arrays without checking its bounds, so every size is checked here."""

from typing import Any

import numpy as np
import pandas as pd

from propreg.formula import Design
from propreg.inference.estimates import Maximum, Samples
from propreg.inference.options import Options
from propreg.model.findings import Findings, Tally
from propreg.model.model import Model


def require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"wrong {what}")


def _require_array(array: object, shape: tuple[int, ...], what: str, dtype: type = np.float64) -> None:
    require(isinstance(array, np.ndarray) and array.shape == shape and array.dtype == dtype, f"shape of {what}")


def _require_if_there(array: object, shape: tuple[int, ...], what: str, dtype: type = np.float64) -> None:
    if array is not None:
        _require_array(array, shape, what, dtype)


def _one_or_two_columns(array: np.ndarray | None, n: int) -> tuple[int, ...]:
    return (n, 2) if array is not None and array.ndim == 2 else (n,)


def check_content(content: dict[str, Any]) -> None:
    """What must hold before a model is made of it."""
    options, estimate, findings, n = (
        content["options"],
        content["estimate"],
        content["findings"],
        len(content["response"]),
    )
    require(isinstance(options, Options) and isinstance(findings, Findings), "options")
    require(isinstance(estimate, Maximum if options.method == "ml" else Samples), "estimates")
    require(all(isinstance(text, str) for text in (*estimate.problems, *estimate.notes, *content["remarks"])), "notes")
    _require_array(content["response"], _one_or_two_columns(content["response"], n), "the response")
    if (rows := content.get("rows")) is None:
        require(n == 0 and isinstance(content["tally"], Tally), "count of rows")
    else:
        require(n and isinstance(rows["labels"], pd.Index) and len(rows["labels"]) == n, "row labels")
        require(all(column.shape == (n,) for column in rows["columns"].values()), "shape of the data")
        _require_array(rows["positions"], (n,), "the rows", np.int64)
        _require_if_there(rows["weights"], (n,), "weights")
        _require_if_there(rows["clusters"], _one_or_two_columns(rows["clusters"], n), "clusters", np.int64)
    _require_if_there(findings.remoteness, (n,), "remoteness")
    for design in content["designs"].values():
        _check_design(design, n, (estimate.theta if isinstance(estimate, Maximum) else estimate.thetas).size)


def _check_design(design: Design, n: int, numbers_estimated: int) -> None:
    _require_array(design.matrix, (n, len(design.names)), "a design")
    _require_if_there(design.offset, (n,), "an offset")
    _require_if_there(design.levels, (n,), "a large factor", np.int64)
    for term in design.groups:
        rank = len(term.columns)
        _require_array(term.values, (n, rank), "a group effect")
        _require_array(term.index, (n,), "a grouping", np.int64)
        require(((term.index >= 0) & (term.index < len(term.levels))).all(), "levels of a grouping")
        require(0 < rank * (rank if term.correlated else 1) <= numbers_estimated, "size of a group effect")
    for smooth in design.smooths:
        require(0 <= smooth.penalised.start <= smooth.penalised.stop <= len(design.names), "columns of a smooth")
        width = smooth.penalised.stop - smooth.penalised.start
        _require_array(smooth.penalties, (len(smooth.penalties), width), "a smooth's penalties")


def check_estimate(estimate: Samples | Maximum, model: Model) -> None:
    """That the estimate and the bases are this model's."""
    for predictor in model.predictors:
        basis, width = predictor.basis, predictor.design.matrix.shape[1]
        for array, shape in ((basis.root, (width, width)), (basis.inverse, (width, width)), (basis.level, (width,))):
            _require_array(array, shape, "a basis")
    if model.factor is not None:
        levels = model.factor.levels(model.frame.designs["mu"])
        require(((levels >= 0) & (levels < model.factor.width)).all(), "levels of a large factor")
    if isinstance(estimate, Maximum):
        _require_array(estimate.theta, (model.size,), "the estimates")
        _require_array(estimate.covariance, (model.layout.n_parameters,) * 2, "the covariance")
        require((estimate.conditional is None) != bool(model.groupings), "group effects")
        _require_array(estimate.regular, (len(model.names),), "the estimates", np.bool_)
    else:
        shape = estimate.thetas.shape[:2]
        _require_array(estimate.thetas, (*shape, model.size), "the draws")
        require(all(each.shape == shape for each in estimate.statistics.values()), "sampler's statistics")
        require(estimate.rhat.shape == estimate.ess.shape == (len(model.names),), "diagnostics")
