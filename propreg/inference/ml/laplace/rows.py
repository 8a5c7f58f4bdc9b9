"""The rows' log-likelihood and scores around given linear predictors: `model.kernels.shifted`, as methods."""

import numpy as np

from propreg.model.guards import Ranges
from propreg.model.kernels import shifted
from propreg.model.model import Model
from propreg.numerics.block import ROWS


class ShiftedRows:
    """The weighted log-likelihood of each row, less the penalty of these guards, as the predictors in `slots` move.

    In both methods `scales` broadcasts to (shifted predictor, rank, row). `nodes` is shaped (node, rank), or
    (level, node, rank) to give each level of the grouping `levels` its own.
    """

    def __init__(self, model: Model, guards: Ranges, slots: np.ndarray, levels: np.ndarray) -> None:
        self._likelihood, self._address = model.likelihood, model.likelihood.guarded(guards)
        self._rows, self._padded = model.nobs, model.likelihood.blocks * ROWS
        self._lines, self._slots = 1 + len(model.predictors), np.ascontiguousarray(slots, dtype=np.int64)
        self._levels = np.zeros(self._padded, dtype=np.int64)
        self._levels[: self._rows] = levels
        self._addresses = self._slots.ctypes.data, self._levels.ctypes.data
        self._scales: dict[int, np.ndarray] = {}

    def _plan(
        self, scales: np.ndarray, nodes: np.ndarray, differences: bool = False, raised: tuple[int, float] = (-1, 0.0)
    ) -> np.ndarray:
        """A record of `shifted.SHIFTS`, which is good while `nodes` lives and until the next call."""
        (n_nodes, rank), (slots, levels) = nodes.shape[-2:], self._addresses
        if rank not in self._scales:
            self._scales[rank] = np.zeros((len(self._slots), rank, self._padded))
        padded = self._scales[rank]
        padded[..., : self._rows] = scales
        places = (len(self._slots), slots, self._padded, rank, padded.ctypes.data, n_nodes, nodes.ctypes.data)
        return np.array((*places, levels if nodes.ndim == 3 else 0, differences, *raised), shifted.SHIFTS)

    def over_nodes(
        self,
        theta: np.ndarray,
        scales: np.ndarray,
        nodes: np.ndarray,
        coefficients: np.ndarray,
        differences: bool = False,
        raised: tuple[int, float] = (-1, 0.0),
    ) -> np.ndarray:
        """Sums over the nodes, shaped (sum, 1 + slot, row): of the log-likelihood, then of each predictor's score.

        `coefficients` is shaped as `nodes`, with the sums along its last axis. `raised` is the slot of a predictor
        and an amount to add to it.
        """
        nodes, coefficients = np.ascontiguousarray(nodes), np.ascontiguousarray(coefficients)
        out = np.empty((coefficients.shape[-1], self._lines, self._padded))
        plan = self._plan(scales, nodes, differences, raised)
        shifted.sum_over_nodes(self._address, plan.ctypes.data, theta, coefficients, len(out), out)
        return out[..., : self._rows]

    def over_levels(self, theta: np.ndarray, scales: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """Each level's log-likelihood at each of its nodes, shaped (level, node)."""
        nodes, out = np.ascontiguousarray(nodes), np.zeros(nodes.shape[:2])
        plan = self._plan(scales, nodes)
        shifted.sum_over_levels(self._address, plan.ctypes.data, theta, out)
        return out
