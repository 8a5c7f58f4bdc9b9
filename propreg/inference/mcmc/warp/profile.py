"""The posterior as a function of a few parameters."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from propreg.inference.mcmc.modes import Mode, averaged, stand_in_effects
from propreg.model.smoothed_posterior import AnyPosterior

# A point takes up to this many steps towards the other parameters' best values, while it is over one sd from them.
_MOST_STEPS = 3
# A step is at most this many times Newton's, and after one that went downhill it shrinks by at least the second number.
_MOST_STRETCH, _SHRINKAGE = 4.0, 3.0
# Stands for the log of a density that is 0 or not finite.
_NOWHERE = -1e30
# Points times rows that take about a millisecond, which is worth handing to another thread.
_ROWS_A_TASK = 100_000


class Profile:
    """The log-posterior at given values of a warp's axes, with the other parameters at their best.

    Attributes
    ----------
    root
        A root of the mode's covariance. Each of its first columns moves one axis and none before it. The rest, which
        are `others`, move no axis.
    """

    def __init__(self, posterior: AnyPosterior, mode: Mode, axes: tuple[int, ...], pool: ThreadPoolExecutor) -> None:
        self._posterior, self._pool = posterior, pool
        self._averaged = partial(averaged, posterior, stand_in_effects(posterior))
        order = [*axes, *(j for j in range(posterior.n_parameters) if j not in axes)]
        self.root = np.empty_like(mode.scale)
        self.root[order] = np.linalg.qr(mode.scale[order].T).R.T
        self.root *= np.sign(self.root[order].diagonal())
        self.others = self.root[:, len(axes) :]

    def _at(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-density, and its gradient in sds of the others, which is also Newton's step in them."""
        tasks = np.array_split(points, min(1 + len(points) * self._posterior.model.nobs // _ROWS_A_TASK, len(points)))
        found = self._pool.map(self._averaged, tasks) if len(tasks) > 1 else map(self._averaged, tasks)
        values, gradients = map(np.concatenate, zip(*found, strict=True))
        pulls = gradients @ self.others
        lost = ~np.isfinite(values + np.square(pulls).sum(axis=1))
        values[lost], pulls[lost] = _NOWHERE, 0.0
        return values, pulls

    @np.errstate(all="ignore")
    def settled(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The table with the others moved towards their best, and the log-density at its points."""
        points = table.reshape(-1, table.shape[-1]).copy()
        (values, pulls), stretches = self._at(points), np.ones(len(points))
        for _ in range(_MOST_STEPS):
            if not len(far := np.flatnonzero(np.square(pulls).sum(axis=1) > 1)):
                break
            steps = stretches[far, None] * pulls[far]
            steps /= np.abs(steps @ self.others.T / self._posterior.units).max(axis=1, keepdims=True).clip(min=1)
            tried = points[far] + steps @ self.others.T
            new_values, new_pulls = self._at(tried)
            better = new_values > values[far]
            # The secant rule: the next step is divided by the curvature that this one met.
            curvatures = ((pulls[far] - new_pulls) * steps).sum(axis=1) / np.square(steps).sum(axis=1)
            most = np.where(better, _MOST_STRETCH, stretches[far] / _SHRINKAGE)
            stretches[far] = 1 / np.fmax(curvatures, 1 / most)
            moved = far[better]
            points[moved], values[moved], pulls[moved] = tried[better], new_values[better], new_pulls[better]
        # A last step of under one sd needs no check, and gains half its product with the gradient.
        steps = pulls * ((np.square(pulls).sum(axis=1) <= 1) * stretches.clip(max=1))[:, None]
        points, values = points + steps @ self.others.T, values + (steps * pulls).sum(axis=1) / 2
        return points.reshape(table.shape), values.reshape(table.shape[:-1])
