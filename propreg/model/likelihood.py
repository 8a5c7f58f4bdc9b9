"""A response's log-likelihood on a design: the compiled passes over the rows, as methods."""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import NamedTuple

import numpy as np

from propreg.families.base import Family
from propreg.families.intervals import routine_of, strips_of
from propreg.families.supports import Response
from propreg.model.design_table import BlockedColumns, DesignTable
from propreg.model.kernels import rows
from propreg.numerics.block import ETA, LOGP, OUTLIER, ROWS, SCORE, SPARE, STRAY, STRIP
from propreg.numerics.memory import Arena

# A thread's share of the rows has about this many blocks times coefficients, which repays handing it over.
_SHARE_WORK = 2048
# The family's kernel costs about as much as this many coefficients do.
_KERNEL_WORK = 16
# Each share returns a Hessian of its own, so their number is limited.
_MOST_SHARES = 64
_UNGUARDED = (-math.inf, math.inf)
STRIPS = {"logp": LOGP, "outlier": OUTLIER, "stray": STRAY, "eta": ETA, "score": SCORE, "curvature": SPARE}


class Evaluation(NamedTuple):
    """A function's value and gradient at a point, and its Hessian if that was asked for."""

    value: float
    gradient: np.ndarray
    hessian: np.ndarray | None


class Likelihood:
    """The log-likelihood as a function of theta, on the scale of the family's law.

    Parameters
    ----------
    steps
        For each predictor, a change in its eta that is small beside what the data can resolve.

    Attributes
    ----------
    rows, blocks, fixed
        The numbers of rows, of the blocks that hold them, and of fixed coefficients.
    """

    def __init__(self, family: Family, response: Response, design: DesignTable, steps: Sequence[float]) -> None:
        self.design, self._arena = design, Arena()
        self.rows, self.blocks = design.columns.n_rows, len(design.columns.values)
        self.fixed = design.predictors[-1].span.stop
        #: For a likelihood with strays, the one without, which owns the memory that they share.
        self._regular: Likelihood | None = None
        strips = strips_of(family, response)
        responses = BlockedColumns(self.rows, len(strips))
        for strip in strips:
            responses.append(strip[:, None])
        self._records = design.predictor_records.copy()
        self._records["step"] = steps
        # Compiled code holds addresses within the family's routines, so the family is kept too.
        self._family, self._routine = family, routine_of(family, response.intervals is not None)
        kernel, context = self._routine.addresses
        self._fields = {
            "table": design.columns.values.ctypes.data,
            "stride": design.columns.values[0].size,
            "rows": self.rows,
            "responses": self._arena.address(responses.values),
            "strips": len(strips),
            "weight": design.weight,
            "kernel": kernel,
            "context": context,
            "slots": len(design.predictors),
            "n_terms": len(design.term_records),
            "terms": design.term_records.ctypes.data,
            "fixed": self.fixed,
            "strays": 0,
        }

    @cached_property
    def _plain(self) -> int:
        return self.guarded({})

    @property
    def blocks_a_share(self) -> int:
        """How many blocks a thread takes at a time."""
        return max(_SHARE_WORK // max(self.fixed, _KERNEL_WORK), math.ceil(self.blocks / _MOST_SHARES))

    @property
    def in_one_pass(self) -> bool:
        """Whether one call of a row pass gives all the derivatives, so that compiled code needs no help from Python."""
        return self.blocks <= self.blocks_a_share and not len(self.design.term_records)

    def with_strays(self, log_regular: np.ndarray, log_stray: np.ndarray) -> "Likelihood":
        """The likelihood exp(log_regular) f + exp(log_stray) in each row, on the same table: see `model.strays`."""
        padded = np.zeros((2, self.blocks * ROWS))
        padded[0, : self.rows], padded[1, : self.rows] = log_regular, log_stray
        mixed = copy.copy(self)
        mixed._arena, mixed._regular = Arena(), self
        by_block = padded.reshape(2, self.blocks, ROWS).transpose(1, 0, 2)
        mixed._fields = self._fields | {"strays": mixed._arena.address(by_block)}
        vars(mixed).pop("_plain", None)
        return mixed

    def guarded(self, guards: Mapping[str, tuple[float, float]]) -> int:
        """The address of the model, with a penalty on rows where a regressed parameter passes its guard."""
        return self._arena.record(rows.MODEL, **self.fields(guards))

    def fields(self, guards: Mapping[str, tuple[float, float]], pinned: Sequence[int] = ()) -> dict[str, int]:
        """The fields of the record at `guarded`. The Hessian leaves out the curvature of the `pinned` slots."""
        records = self._records.copy()
        for slot in pinned:
            records["step"][slot] = 0.0
        for slot, predictor in enumerate(self.design.predictors):
            if not predictor.constant and any(map(math.isfinite, guard := guards.get(predictor.name, _UNGUARDED))):
                records["floor"][slot], records["ceiling"][slot] = predictor.linked(guard)
        return self._fields | {"predictors": self._arena.address(records, rows.PREDICTOR)}

    def objective(self, address: int, pool: ThreadPoolExecutor) -> "RowObjective":
        """The log-likelihood at an address from `guarded`."""
        return RowObjective(self, address, pool)

    def chunks(self, draws: int, most: int = 2**21) -> Iterator[slice]:
        """Runs of rows, for `each_row`, that hold about `most` numbers over this many draws."""
        length = max(1, most // (draws * ROWS)) * ROWS
        return (slice(start, min(start + length, self.rows)) for start in range(0, self.rows, length))

    def each_row(self, thetas: np.ndarray, what: str, chunk: slice | None = None, slot: int = 0) -> np.ndarray:
        """An unweighted quantity, shaped (draw, row), on all rows or on one of `chunks`.

        `what` is "logp"; "stray", the probability that the row is one; "outlier", the probability of a mixture's
        outlier component if it is not; or, for the predictor in `slot`, its "eta", the derivative of logp in it
        ("score"), or the second derivative ("curvature").
        """
        start, stop = (0, self.rows) if chunk is None else (chunk.start, chunk.stop)
        thetas = np.ascontiguousarray(np.atleast_2d(thetas), dtype=float)
        out, strip = np.empty((len(thetas), stop - start)), STRIPS[what] + slot * STRIP
        rows.each_row(self._plain, thetas, *thetas.shape, start // ROWS, -(-stop // ROWS), strip, out)
        return out


class RowObjective:
    """A log-likelihood as a function of theta and of whether to give the Hessian.

    The derivatives are in the fixed coefficients.
    The rows are cut into the same shares whatever the pool's size, so the sums do not depend on it.
    """

    def __init__(self, likelihood: Likelihood, address: int, pool: ThreadPoolExecutor) -> None:
        self._likelihood, self.address, self.blocks = likelihood, address, likelihood.blocks
        self._per_share, self.in_one_pass = likelihood.blocks_a_share, likelihood.in_one_pass
        self._firsts = range(0, self.blocks, self._per_share)
        self._mapper = pool.map if len(self._firsts) > 1 else map

    def __call__(self, theta: np.ndarray, hessian: bool) -> Evaluation:
        # The passes write the gradient, and below it the rows of the Hessian's upper triangle.
        add, fixed = rows.add_rows_twice if hessian else rows.add_rows, self._likelihood.fixed
        shape = (1 + fixed, fixed) if hessian else (1, len(theta))

        def share(first: int) -> tuple[float, np.ndarray]:
            own = np.zeros(shape)
            return add(self.address, theta, first, min(first + self._per_share, self.blocks), own), own

        value, sums = 0.0, np.zeros(shape)
        with np.errstate(all="ignore"):
            for part, derivatives in self._mapper(share, self._firsts):
                value, sums = value + part, sums + derivatives
            return Evaluation(value, sums[0, :fixed], sums[1:] + np.triu(sums[1:], 1).T if hessian else None)
