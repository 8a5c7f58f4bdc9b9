"""A stack: responses under one model, whose arrays have a first axis for those. A single fit is a stack of one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from propreg.families.supports import Response
from propreg.model.kernels import rows as row_passes
from propreg.model.likelihood import STRIPS
from propreg.model.model import Model
from propreg.model.ragged import whole
from propreg.numerics.block import ROWS, STRIP
from propreg.numerics.memory import record


class Stack(ABC):
    """The responses lie end to end in `response`. Arrays are shaped (response, row): see `model.ragged`.

    Attributes
    ----------
    model
        The model of one of the responses, or of another like them. They share its family, terms and limits.
    weights, remoteness
        As in `Model`, among each response's own rows.
    """

    model: Model
    response: Response
    weights: np.ndarray
    remoteness: np.ndarray

    @abstractmethod
    def on_rows(self, values: np.ndarray) -> np.ndarray:
        """Each response's part of the values of the model's rows. Responses that have all the rows share one."""

    @abstractmethod
    def starts(self) -> np.ndarray:
        """Each response's `Model.starts`: see `model.starts`."""

    @abstractmethod
    def plain_starts(self, which: np.ndarray) -> np.ndarray:
        """`Model.plain_start` for these responses, as a set of one start."""

    @cached_property
    @abstractmethod
    def log_stray(self) -> np.ndarray:
        """Each row's log-density under its response's stray law."""

    @abstractmethod
    def tables(self, which: np.ndarray) -> dict[str, np.ndarray | int]:
        """Those fields of these responses' MODEL records in which they differ from the model's."""

    def shaped(self, values: np.ndarray) -> np.ndarray:
        """Values that lie end to end, with an axis for the responses."""
        return values.reshape(self.weights.shape)


class StackOfOne(Stack):
    """A model's own response."""

    def __init__(self, model: Model) -> None:
        self.model, self.response = model, model.response
        self.weights, self.remoteness = whole(model.row_weights), whole(model.remoteness)

    def on_rows(self, values: np.ndarray) -> np.ndarray:
        return whole(values)

    def starts(self) -> np.ndarray:
        return np.array([self.model.starts])

    def plain_starts(self, which: np.ndarray) -> np.ndarray:
        return self._plain_starts

    @cached_property
    def _plain_starts(self) -> np.ndarray:
        return self.model.plain_start[None, None]

    @cached_property
    def log_stray(self) -> np.ndarray:
        assert self.model.allowance.strays is not None
        return whole(self.model.allowance.strays.law.log_density(self.model.family.support, self.response))

    def tables(self, which: np.ndarray) -> dict[str, np.ndarray | int]:
        return {}


class Likelihoods:
    """The likelihoods of some of a stack's responses, as the compiled passes read them.

    Parameters
    ----------
    model
        The stack's, under the allowance whose guards are to hold.
    strays
        The rows' `stray_terms`, or None.
    """

    def __init__(self, stack: Stack, which: np.ndarray, model: Model, strays: Sequence[np.ndarray] | None) -> None:
        self._stack, self._likelihood, self._rows = stack, model.regular_likelihood, stack.weights.shape[1]
        self._guards = {name: default.guard for name, default in model.defaults.items()}
        self.blocks = -(-self._rows // ROWS)
        shared = record(row_passes.MODEL, **self._likelihood.fields(self._guards))
        self._records, fields = np.array([shared], row_passes.MODEL).repeat(len(which)), stack.tables(which)
        if strays is not None:
            self._strays = blocked(strays)
            fields["strays"] = addresses_of(self._strays)
        for name, value in fields.items():
            self._records[name] = value

    def records(self, pinned: Sequence[int] = ()) -> np.ndarray:
        """The MODEL records, for a search that does not move the parameters in these slots."""
        if not pinned:
            return self._records
        records = self._records.copy()
        records["predictors"] = self._likelihood.fields(self._guards, pinned)["predictors"]
        return records

    def each_row(self, thetas: np.ndarray, what: str, slot: int = 0, strays: bool = True) -> np.ndarray:
        """`Likelihood.each_row` for each response at its own theta, with or without the strays."""
        records, out = self._records, np.empty((len(thetas), self._rows))
        if not strays:
            records = records.copy()
            records["strays"] = 0
        thetas, strip = np.ascontiguousarray(thetas), STRIPS[what] + slot * STRIP
        passes = row_passes.each_row.address
        row_passes.each_model(passes, addresses_of(records), thetas, *thetas.shape, self._rows, strip, out)
        return out


def blocked(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Each response's `BlockedColumns.values`, of columns that broadcast to (response, row)."""
    count, rows = np.broadcast(*columns).shape
    padded = np.empty((count, len(columns), -(-rows // ROWS) * ROWS))
    for j, column in enumerate(columns):
        padded[:, j, :rows], padded[:, j, rows:] = column, column[:, -1:]
    return in_blocks(padded)


def in_blocks(padded: np.ndarray) -> np.ndarray:
    """From (response, column, row), with whole blocks of rows, to (response, block, column, row)."""
    return np.ascontiguousarray(padded.reshape(*padded.shape[:2], -1, ROWS).transpose(0, 2, 1, 3))


def addresses_of(array: np.ndarray) -> np.ndarray:
    """Of each item along the first axis."""
    return array.ctypes.data + array.strides[0] * np.arange(len(array))
