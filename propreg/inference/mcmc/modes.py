"""The posterior's modes, which tell the chains where to start and how to scale their steps."""

from dataclasses import dataclass

import numpy as np

from propreg.errors import PropregError
from propreg.inference.optimise import Box, Objective, climb, inverse_root
from propreg.model.posterior import Posterior

# A mode that seems to hold less than this share of the best one's mass gets no chain.
_NEGLIGIBLE = 0.01


@dataclass(frozen=True)
class Mode:
    """A normal approximation to the reported entries of u: `centre + scale @ x`, for a standard normal x."""

    centre: np.ndarray
    scale: np.ndarray
    log_mass: float = 0.0

    def distances(self, points: np.ndarray) -> np.ndarray:
        return np.linalg.norm(np.linalg.solve(self.scale, (np.atleast_2d(points) - self.centre).T), axis=0)


def find_modes(posterior: Posterior) -> list[Mode]:
    """The distinct modes that matter, heaviest first."""
    starts = [posterior.locate(start) for start in posterior.model.starts]
    # Effects one sd either side of their centre stand in for their integral; at the centre they would overfit.
    signs = np.random.default_rng(0).choice([-1.0, 1.0], posterior.size - posterior.reported)
    effects = np.array([signs, -signs]) if signs.size else np.zeros((1, 0))
    objective = _objective(posterior, effects)
    if signs.size:
        starts[0] = _settle_effects(posterior, objective, starts[0], effects)
        for start in starts[1:]:
            for part in (posterior.model.predictors[0].span, slice(posterior.model.likelihood.fixed, None)):
                start[part] = starts[0][part]

    found = []
    for start in starts:
        peak = climb(objective, start, Box(posterior.units), tolerance=0.02, most_steps=60)
        if np.isfinite(peak.value):
            scale = inverse_root(np.diag(1e-3 / posterior.units**2) - peak.hessian)
            found.append(Mode(peak.x, scale, peak.value + np.linalg.slogdet(scale)[1]))
    if not found:
        raise PropregError(
            "The posterior density is zero or not finite at every starting point. Check that the priors allow values "
            "near the data, and that no offset is extreme."
        )
    found.sort(key=lambda mode: -mode.log_mass)
    modes: list[Mode] = []
    for mode in found:
        heavy = mode.log_mass > found[0].log_mass + np.log(_NEGLIGIBLE)
        if heavy and all(mode.distances(other.centre)[0] > 1 for other in modes):
            modes.append(mode)
    return modes


def _objective(posterior: Posterior, effects: np.ndarray) -> Objective:
    """The log-posterior in the reported entries of u, averaged over these values of the others."""
    size = posterior.reported

    def evaluate(x: np.ndarray, hessian: bool) -> tuple:
        steps = np.maximum(1e-6 * posterior.units, 1e-12 * np.abs(x))
        points = np.empty((1 + size * hessian, len(effects), posterior.size))
        points[..., :size], points[..., size:] = x, effects
        if hessian:
            points[np.arange(1, size + 1), :, np.arange(size)] += steps[:, None]
        values, gradients = posterior.evaluate(points.reshape(-1, posterior.size))
        with np.errstate(all="ignore"):
            gradients = gradients.reshape(points.shape)[..., :size].sum(axis=1) / len(effects)
            half = (gradients[1:] - gradients[0]) / (2 * steps[:, None]) if hessian else None
            return values[: len(effects)].sum() / len(effects), gradients[0], None if half is None else half + half.T

    return evaluate


def _settle_effects(posterior: Posterior, objective: Objective, x: np.ndarray, effects: np.ndarray) -> np.ndarray:
    """Improve in turn the effects' approximation and the other parameters, until the two agree."""
    for round_ in range(15):
        before = posterior.precision.sum()
        points = np.hstack([np.tile(x, (2, 1)), effects if round_ else 0 * effects])
        posterior.refit_effects(posterior.thetas(points))
        x = climb(objective, x, Box(posterior.units), tolerance=0.1, most_steps=15).x
        if round_ > 1 and abs(posterior.precision.sum() - before) < 0.05 * before:
            break
    return x
