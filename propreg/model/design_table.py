"""The predictors' columns, laid out for the compiled passes. Any number of responses can share one table."""

import math
from collections.abc import Sequence

import numpy as np

from propreg.model.kernels import rows
from propreg.model.predictors import Predictor
from propreg.numerics.block import ROWS
from propreg.numerics.memory import record

#: In place of a column's offset, where there is no such column.
_ABSENT = -1


class BlockedColumns:
    """Columns of numbers, cut into blocks of ROWS rows so that a pass reads each block from one run of memory.

    Attributes
    ----------
    values
        Shaped (block, column, ROWS). The last block is padded with the last row, which keeps a kernel's values finite.
    """

    def __init__(self, n_rows: int, n_columns: int) -> None:
        self.n_rows, self._filled = n_rows, 0
        self.values = np.empty((math.ceil(n_rows / ROWS), n_columns, ROWS))
        self._last_rows = np.minimum(np.arange(n_rows // ROWS * ROWS, len(self.values) * ROWS), n_rows - 1)

    def append(self, matrix: np.ndarray, mixing: np.ndarray | None = None) -> int:
        """Fill the next columns with `matrix @ mixing`, and return the first one's offset in a block."""
        first, width, whole_blocks = self._filled, matrix.shape[1], self.n_rows // ROWS
        self._filled += width
        target = self.values[:, first : self._filled]
        parts = [(matrix[self._last_rows], target[whole_blocks:])]
        if whole_blocks:
            parts.append((matrix[: whole_blocks * ROWS], target[:whole_blocks]))
        for source, part in parts:
            blocks = source.T.reshape(width, len(part), ROWS).transpose(1, 0, 2)
            if mixing is None:
                part[...] = blocks
            else:
                np.matmul(mixing.T, blocks, out=part)
        return first * ROWS


class DesignTable:
    """The weights and every term's columns, with the records that tell the compiled passes where each lies.

    Attributes
    ----------
    weight
        The offset of the weights' column, which is 0 in the padding.
    predictor_records, term_records
        See PREDICTOR and TERM in `propreg.model.kernels.rows`. The predictors' have no guards or steps yet.
    """

    def __init__(self, predictors: Sequence[Predictor], n_rows: int, weights: np.ndarray | None) -> None:
        self.predictors = predictors
        self.columns = BlockedColumns(n_rows, 2 + sum(map(_column_count, predictors)))
        ones = np.broadcast_to(1.0, (n_rows, 1))
        self.weight = self.columns.append(ones if weights is None else weights[:, None])
        self.columns.values[-1, self.weight // ROWS, (n_rows - 1) % ROWS + 1 :] = 0.0
        self._ones = self.columns.append(ones)
        self.predictor_records = np.array([self._add_predictor(each) for each in predictors], rows.PREDICTOR)
        terms = [
            self._add_indexed(slot, grouping.term.index, grouping.term.values, grouping.span)
            for slot, predictor in enumerate(predictors)
            for grouping in predictor.groupings
        ]
        if (factor := predictors[0].factor) is not None:
            terms.append(self._add_indexed(0, factor.levels(predictors[0].design), ones, factor.span))
        self.term_records = np.array(terms, rows.TERM)

    def _add_predictor(self, predictor: Predictor) -> tuple[float, ...]:
        matrix, offset, link = predictor.design.matrix, predictor.offset, predictor.link
        return record(
            rows.PREDICTOR,
            link=link.kernel.address,
            low=link.low,
            high=link.high,
            column=self._ones if predictor.constant else self.columns.append(matrix, predictor.basis.inverse),
            width=predictor.width,
            start=predictor.span.start,
            offset=_ABSENT if offset is None else self.columns.append(offset[:, None]),
            constant=predictor.uniform,
            floor=-math.inf,
            ceiling=math.inf,
            step=math.nan,
        )

    def _add_indexed(self, slot: int, levels: np.ndarray, values: np.ndarray, span: slice) -> tuple[float, ...]:
        column = self.columns.append(levels[:, None])
        self.columns.append(values)
        return record(rows.TERM, slot=slot, column=column, rank=values.shape[1], start=span.start)


def _column_count(predictor: Predictor) -> int:
    """The constants share one column of ones. An indexed term has its rows' levels, and then its own columns."""
    fixed = 0 if predictor.constant else predictor.width
    indexed = sum(1 + each.rank for each in predictor.groupings) + 2 * (predictor.factor is not None)
    return fixed + (predictor.offset is not None) + indexed
