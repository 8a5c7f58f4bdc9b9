"""Responses drawn from a model."""

from dataclasses import replace

import numpy as np
import pandas as pd

from propreg.arguments import Data
from propreg.checks import checked_seed, whole_number
from propreg.inference.estimated import Estimated
from propreg.predict.rows import Rows

#: Of rows times replicates or draws, in one result: 8 GB.
MOST_SIMULATED = 1_000_000_000
# Of replicates times unknowns, held at once: a few rows of a large model can ask for very many.
_SIMULATION_CELLS = 2**22


def simulate(fit: Estimated, n: int, newdata: Data | None, seed: int | None) -> pd.DataFrame:
    """See `Fit.simulate`."""
    if not fit.model.family.density:
        raise fit.model.family.lacks_density("simulate()")
    rng, rows = np.random.default_rng(checked_seed(seed)), Rows.of(fit.model, newdata, trials=True)
    return as_table(rows, replicates(rows, fit.theta.points, checked_count(n, rows), rng))


def checked_count(n: object, rows: Rows) -> int:
    """The number of replicates, if it is within the limit."""
    return whole_number("n", n, 1, MOST_SIMULATED // max(len(rows.index), 1))


def as_table(rows: Rows, responses: np.ndarray) -> pd.DataFrame:
    """`replicates` on the rows' labels, with counts as integers if none is missing."""
    whole = rows.model.family.support.counts and not np.isnan(responses).any()
    return pd.DataFrame(responses.astype(np.int64) if whole else responses, rows.index, copy=False)


def replicates(rows: Rows, pool: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """Responses shaped (row given, n), each column from one theta of the pool. Counts are numbers of successes."""
    table, seed = np.full((len(rows.index), n), np.nan), int(rng.integers(2**32))
    width = max(1, _SIMULATION_CELLS // rows.model.size)
    order = rng.choice(len(pool), n, replace=False) if n <= len(pool) else None
    for start in range(0, n, width):
        block = table[:, start : start + width]
        picks = rng.choice(len(pool), block.shape[1]) if order is None else order[start : start + width]
        _fill(block, replace(rows, seed=seed + start), pool[picks], rng)
    return table


def _fill(table: np.ndarray, rows: Rows, thetas: np.ndarray, rng: np.random.Generator) -> None:
    model, n = rows.model, len(thetas)
    for chunk in rows.chunks(n):
        etas, shape = rows.etas(thetas, chunk), (n, chunk.stop - chunk.start)
        for spread in rows.spreads(thetas, chunk):
            etas[spread.parameter] += spread.at(rng.standard_normal(shape))
        y = model.family.law(rows.values(etas, chunk)).rvs(rng, shape)
        if model.bounds is not None:
            # Rescaling must neither round an interior draw onto a bound nor move a mass off it.
            low, high = model.bounds
            inside = np.clip(rows.to_user(y, chunk), np.nextafter(low, high), np.nextafter(high, low))
            y = np.where(y == 0, low, np.where(y == 1, high, inside))
        table[rows.positions[chunk]] = y.T
