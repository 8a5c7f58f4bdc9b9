"""Rows with a remote covariate, such as a missing-value code or a slipped decimal point.

A fit can pass through such a row at the cost of one slope, so its residual need not show that it is wrong. A robust
family therefore doubts it from the start (see `model.strays`), and does not let it set the scale of the priors.
"""

from collections.abc import Iterable

import numpy as np

from propreg.formula import ModelFrame
from propreg.numerics.quantiles import weighted_quantile

#: In a column's bulk widths. That is 14 sds for a normal covariate, and 1 row in 600 of a standard lognormal one.
REMOTE = 10.0
# A column's bulk width is the distance from its median within which this share of the other values lie.
BULK = 0.85
# On more rows than this the median and the width come from a sample.
_SAMPLE = 5000


def remoteness(frame: ModelFrame) -> np.ndarray:
    """For each row, how many times REMOTE its most extreme covariate lies from the rest; or 1 if it is not remote.

    It must be so both in a variable of the data and in a column of a design. So a factor's coding makes no row remote,
    and nor does a skewed variable that enters by its logarithm.
    """
    variables, columns = covariates(frame)
    weights = np.ones(len(frame.response)) if frame.weights is None else frame.weights
    in_data = _farthest(variables, weights)
    if in_data.max() == 1:
        return in_data
    return np.where(in_data > 1, _farthest(columns, weights), 1.0)


def covariates(frame: ModelFrame) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The numeric variables that the formulas use, and the columns of the designs."""
    names = {name for used in frame.encoder.variables.values() for name in used} - frame.encoder.levels.keys()
    variables = (frame.data[name].to_numpy() for name in sorted(names))
    columns = [column for design in frame.designs.values() for column in design.matrix.T]
    return [each for each in variables if each.dtype.kind in "fiu"], columns


def _farthest(columns: Iterable[np.ndarray], weights: np.ndarray) -> np.ndarray:
    rows = len(weights)
    sample = np.random.default_rng(0).integers(rows, size=_SAMPLE) if rows > _SAMPLE else slice(None)
    farthest = np.ones(rows)
    for column in columns:
        values, counts = column[sample].astype(float), weights[sample]
        median = weighted_quantile(values, counts, 0.5)
        # Leaving out the rows at the median gives a width to a column that is mostly 0, as an interaction's is.
        apart = (values != median) & np.isfinite(values)
        if apart.any():
            reach = REMOTE * weighted_quantile(np.abs(values[apart] - median), counts[apart], BULK)
            if max(column.max() - median, median - column.min()) > reach:
                farthest = np.fmax(farthest, np.abs(column - median) / reach)
    return farthest
