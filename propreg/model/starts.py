"""The fixed coefficients from which searches start, for each response of a stack.

A set of starts is shaped (response, start, coefficient). A response with fewer than the others has NaN in their place.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from propreg.families.base import Family, Pilot
from propreg.model.pilot import Pilots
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
        means, shapes = self.pilots.coefficients, self._shapes(self.pilots.findings)
        others = _joined(means[:, 1:], shapes[:, :1])
        others[np.arange(1, means.shape[1]) >= self.pilots.n_fits[:, None]] = np.nan
        return np.concatenate([_joined(means[:, :1], shapes), others], axis=1)

    @property
    def plain(self) -> np.ndarray:
        """The least close fit, with a spread that takes in every row."""
        findings, means, n_fits, _ = self.pilots
        wide = self._shapes([replace(each, scale=each.rms) if each.rms > each.scale else each for each in findings])
        return _joined(means[np.arange(len(means)), n_fits - 1, None], wide[:, :1])

    def _shapes(self, findings: Sequence[Pilot]) -> np.ndarray:
        """The family's starts, as coefficients of the predictors after the mean's."""
        found = list(map(self.family.starts, findings))
        most = max(map(len, found))
        parts = [np.empty((len(found), most, 0))]
        for predictor, level in zip(self.predictors[1:], self.levels[1:], strict=True):
            name = predictor.name
            values = np.array([[each[k][name] if k < len(each) else np.nan for each in found] for k in range(most)])
            parts.append(less_offset(predictor, predictor.link(values.T)[..., None], self.weights) * level[:, None])
        return np.concatenate(parts, axis=2)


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
