"""Rows with a remote covariate, such as a missing-value code or a slipped decimal point.

A fit can pass through such a row at the cost of one slope, so its residual need not show that it is wrong. A robust
family therefore doubts it from the start (see `model.strays`), and does not let it set the scale of the priors.
"""

from collections.abc import Callable, Iterable

import numpy as np

from propreg.formula import ModelFrame
from propreg.model.pilot_kernels.calls import quantiles
from propreg.model.ragged import whole

# In a column's bulk widths. That is 14 sds for a normal covariate, and 1 row in 600 of a standard lognormal one.
_REMOTE = 10.0
# A column's bulk width is the distance from its median within which this share of the other values lie.
_BULK = 0.85
#: On more rows than this the median and the width come from a sample.
SAMPLE = 5000


def remoteness(frame: ModelFrame) -> np.ndarray:
    """For each row, how many times _REMOTE its most extreme covariate lies from the rest; or 1 if it is not remote.

    It must be so both in a variable of the data and in a column of a design. So a factor's coding makes no row remote,
    and nor does a skewed variable that enters by its logarithm.
    """
    weights = np.ones(len(frame.response)) if frame.weights is None else frame.weights
    return remoteness_of_each(frame, weights[None], whole)[0]


def remoteness_of_each(
    frame: ModelFrame, weights: np.ndarray, on_rows: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """`remoteness` among the rows of each response of a stack, which `on_rows` takes from a column of the frame."""
    variables, columns = _covariates(frame)
    in_data = _farthest(map(on_rows, variables), weights)
    if in_data.max() == 1:
        return in_data
    return np.where(in_data > 1, _farthest(map(on_rows, columns), weights), 1.0)


def _covariates(frame: ModelFrame) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The numeric variables that the formulas use, and the columns of the designs."""
    names = {name for used in frame.encoder.variables.values() for name in used} - frame.encoder.levels.keys()
    variables = (frame.data[name].to_numpy() for name in sorted(names))
    columns = [column for design in frame.designs.values() for column in design.matrix.T]
    return [each for each in variables if each.dtype.kind in "fiu"], columns


def _farthest(columns: Iterable[np.ndarray], weights: np.ndarray) -> np.ndarray:
    rows = weights.shape[1]
    sample = np.random.default_rng(0).integers(rows, size=SAMPLE) if rows > SAMPLE else slice(None)
    farthest = np.ones(weights.shape)
    for column in columns:
        values, counts = column[:, sample].astype(float), weights[:, sample]
        with np.errstate(all="ignore"):
            median = quantiles(values, counts, 0.5)
            # Leaving out the rows at the median gives a width to a column that is mostly 0, as an interaction's is.
            apart = (values != median) & np.isfinite(values)
            reach = _REMOTE * quantiles(np.abs(values - median), counts * apart, _BULK)[:, 0]
            extreme = np.maximum(column.max(axis=1) - median[:, 0], median[:, 0] - column.min(axis=1))
            if (far := apart.any(axis=1) & (extreme > reach)).any():
                farthest[far] = np.fmax(farthest[far], np.abs(column[far] - median[far]) / reach[far, None])
    return farthest
