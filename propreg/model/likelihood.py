"""A model's data laid out for the compiled passes, and those passes as methods."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from propreg.families.base import Family
from propreg.families.supports import Response
from propreg.model.kernels import rows
from propreg.model.predictors import Predictor
from propreg.numerics.block import ETA, LOGP, OUTLIER, ROWS, SCORE, SPARE, STRAY, STRIP
from propreg.numerics.compiled import Compiled
from propreg.numerics.memory import Arena

_STRIPS = {"logp": LOGP, "outlier": OUTLIER, "stray": STRAY, "eta": ETA, "score": SCORE, "curvature": SPARE}


class Likelihood:
    """The log-likelihood as a function of theta, on the scale of the family's law.

    Parameters
    ----------
    steps
        For each predictor, a change in its eta that is small beside what the data can resolve.
    """

    def __init__(
        self,
        family: Family,
        response: Response,
        predictors: Sequence[Predictor],
        weights: np.ndarray | None,
        steps: Sequence[float],
    ) -> None:
        self.rows, self.fixed = len(response.y), predictors[-1].span.stop
        self.blocks = -(-self.rows // ROWS)
        #: For a likelihood with strays, the one without, which owns the memory that they share.
        self._regular: Likelihood | None = None
        self._arena, self._predictors, self._used = Arena(), predictors, 0
        strips = family.support.strips(response)
        width = len(strips) + 2 + sum(predictor.columns for predictor in predictors)
        self._table = np.empty((self.blocks, width, ROWS))
        for strip in strips:
            self._append(strip[:, None])
        weight = self._append(np.broadcast_to(1.0 if weights is None else weights[:, None], (self.rows, 1)))
        self._table[-1, weight // ROWS, (self.rows - 1) % ROWS + 1 :] = 0.0
        ones = self._append(np.broadcast_to(1.0, (self.rows, 1)))

        self._records, terms = np.zeros(len(predictors), rows.PREDICTOR), []
        for slot, (predictor, step) in enumerate(zip(predictors, steps, strict=True)):
            design, link, column, offset = predictor.design, predictor.link, ones, -1
            if design is not None:
                column = self._append(design.matrix, predictor.basis.inverse)
                offset = -1 if design.offset is None else self._append(design.offset[:, None])
            for grouping in predictor.groupings:
                levels = self._append(grouping.term.index[:, None])
                self._append(grouping.term.values)
                terms.append((slot, levels, grouping.rank, grouping.effects.start))
            places = (column, predictor.width, predictor.span.start, offset, predictor.uniform)
            self._records[slot] = (link.kernel.address, *places, link.low, link.high, -math.inf, math.inf, step)
        self._fields = {
            "table": self._table.ctypes.data,
            "stride": width * ROWS,
            "rows": self.rows,
            "strips": len(strips),
            "weight": weight,
            "kernel": family.kernel.address,
            "context": self._arena.address(context := family.context(), context.dtype),
            "slots": len(predictors),
            "n_terms": len(terms),
            "terms": self._arena.address(terms, rows.TERM),
            "fixed": self.fixed,
            "strays": 0,
        }
        self._plain = self.guarded({})

    def with_strays(self, log_regular: np.ndarray, log_stray: np.ndarray) -> "Likelihood":
        """The likelihood exp(log_regular) f + exp(log_stray) in each row, on the same table: see `model.strays`."""
        padded = np.zeros((2, self.blocks * ROWS))
        padded[0, : self.rows], padded[1, : self.rows] = log_regular, log_stray
        mixed = copy.copy(self)
        mixed._arena, mixed._regular = Arena(), self
        by_block = padded.reshape(2, self.blocks, ROWS).transpose(1, 0, 2)
        mixed._fields = self._fields | {"strays": mixed._arena.address(by_block)}
        mixed._plain = mixed.guarded({})
        return mixed

    def _append(self, matrix: np.ndarray, mixing: np.ndarray | None = None) -> int:
        """Add the columns of `matrix @ mixing` to the table, and return the first one's offset."""
        start, width, whole = self._used, matrix.shape[1], self.rows // ROWS
        self._used += width
        target = self._table[:, start : self._used]
        # The last block is padded with copies of the last row, which keep the kernel's values finite.
        last = matrix[np.minimum(np.arange(whole * ROWS, self.blocks * ROWS), self.rows - 1)]
        for source, part in ((matrix[: whole * ROWS], target[:whole]), (last, target[whole:])):
            blocks = source.T.reshape(width, len(part), ROWS).transpose(1, 0, 2)
            if mixing is None:
                part[...] = blocks
            else:
                np.matmul(mixing.T, blocks, out=part)
        return start * ROWS

    def guarded(self, guards: Mapping[str, tuple[float, float]]) -> int:
        """The address of the model, with a penalty on rows where a regressed parameter passes its guard."""
        records = self._records.copy()
        for record, predictor in zip(records, self._predictors, strict=True):
            if predictor.design is not None and predictor.name in guards:
                record["floor"], record["ceiling"] = predictor.linked(guards[predictor.name])
        return self._arena.record(rows.MODEL, predictors=self._arena.address(records, rows.PREDICTOR), **self._fields)

    def summer(self, address: int, pool: ThreadPoolExecutor) -> Callable[[np.ndarray, bool], tuple]:
        """A function of theta that gives the value, the gradient and, if asked, the Hessian.

        The rows are cut into the same shares whatever the pool's size, so the sums do not depend on it.
        """
        per_share = max(2048 // max(self.fixed, 16), -(-self.blocks // 64))
        size, firsts = self.fixed, range(0, self.blocks, per_share)

        def share(function: Compiled, theta: np.ndarray, first: int, lines: int) -> tuple[float, np.ndarray]:
            out = np.zeros((lines, size))
            return function(address, theta, first, min(first + per_share, self.blocks), out), out

        def evaluate(theta: np.ndarray, hessian: bool) -> tuple:
            function, lines = (rows.add_rows_twice, 1 + size) if hessian else (rows.add_rows, 1)
            mapper = pool.map if len(firsts) > 1 else map
            value, out = 0.0, np.zeros((lines, size))
            with np.errstate(all="ignore"):
                for part, derivatives in mapper(lambda first: share(function, theta, first, lines), firsts):
                    value, out = value + part, out + derivatives
                return value, out[0], out[1:] + np.triu(out[1:], 1).T if hessian else None

        return evaluate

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
        out, strip = np.empty((len(thetas), stop - start)), _STRIPS[what] + slot * STRIP
        rows.each_row(self._plain, thetas, *thetas.shape, start // ROWS, -(-stop // ROWS), strip, out)
        return out
