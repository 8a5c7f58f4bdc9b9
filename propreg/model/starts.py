"""The fixed coefficients from which searches start, for each response of a stack.

A set of starts is shaped (response, start, coefficient). A response with fewer than the others has NaN in their place.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from propreg.families.base import Family
from propreg.model.pilot import Pilots, findings_of, widened
from propreg.model.predictors import Predictor
from propreg.numerics.arrays import Numbers


@dataclass(frozen=True)
class Starts:
    """The pilot's fits of the mean, joined to the family's starts. `levels` has each predictor's `Basis.level`."""

    family: Family
    predictors: Sequence[Predictor]
    pilots: Pilots
    levels: Sequence[np.ndarray]
    weights: np.ndarray | None

    @property
    def every(self) -> np.ndarray:
        """The likeliest fit with each of the family's starts, and then each other fit with the first of those."""
        means, shapes = self.pilots.coefficients, self._shapes(self.pilots.numbers)
        if self.pilots.n_fits.max() == 1:
            return _joined(means[:, :1], shapes)
        others = _joined(means[:, 1:], shapes[:, :1])
        others[np.arange(1, means.shape[1]) >= self.pilots.n_fits[:, None]] = np.nan
        return np.concatenate([_joined(means[:, :1], shapes), others], axis=1)

    @property
    def plain(self) -> np.ndarray:
        """The least close fit, with a spread that takes in every row."""
        numbers, means, n_fits, _ = self.pilots
        return _joined(means[np.arange(len(means)), n_fits - 1, None], self._shapes(widened(numbers))[:, :1])

    def _shapes(self, numbers: np.ndarray) -> np.ndarray:
        """The family's starts, as coefficients of the predictors after the mean's."""
        names, counts, listed = self.family.names[1:], [], []
        for starts in map(self.family.starts, findings_of(numbers)):
            counts.append(len(starts))
            listed += [start[name] for start in starts for name in names]
        values = np.full((len(counts), max(counts), len(names)), np.nan)
        values[np.arange(max(counts)) < np.array(counts)[:, None]] = np.reshape(listed, (sum(counts), len(names)))
        parts = [
            less_offset(predictor, predictor.link(values[..., j, None]), self.weights) * level[:, None]
            for j, (predictor, level) in enumerate(zip(self.predictors[1:], self.levels[1:], strict=True))
        ]
        return np.concatenate([values[..., :0], *parts], axis=2)


def less_offset(predictor: Predictor, eta: Numbers, weights: np.ndarray | None) -> Numbers:
    """What a predictor's terms must give on average for its linear predictor to be eta."""
    return eta if predictor.offset is None else eta - np.average(predictor.offset, weights=weights)


def present(starts: np.ndarray) -> np.ndarray:
    """Which of the places hold a start, shaped (response, start)."""
    return ~np.isnan(starts.sum(axis=2))


def distinct(starts: np.ndarray, span: slice = slice(None)) -> np.ndarray:
    """The starts, without each that repeats an earlier one in this span of the coefficients."""
    part, places = starts[..., span], np.arange(starts.shape[1])
    same = (part[:, :, None] == part[:, None]).all(axis=3) & present(starts)[:, None] & (places[:, None] > places)
    return np.where(same.any(axis=2)[..., None], np.nan, starts)


def _joined(means: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """One of the two has a single start, which goes with each of the other's."""
    width = means.shape[2]
    joined = np.empty((len(means), means.shape[1] * shapes.shape[1], width + shapes.shape[2]))
    joined[..., :width], joined[..., width:] = means, shapes
    return joined
