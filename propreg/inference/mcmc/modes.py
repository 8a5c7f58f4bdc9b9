"""The posterior's modes, which tell the chains where to start and how to scale their steps."""

from dataclasses import dataclass

import numpy as np

from propreg.errors import PropregError
from propreg.inference.optimise import Box, Objective, inverse_root, maximise
from propreg.model.level_medians import level_medians
from propreg.model.likelihood import Evaluation
from propreg.model.neighbours import neighbours
from propreg.model.smoothed_posterior import AnyPosterior

# A mode that seems to hold less than this share of the best one's mass gets no chain.
_NEGLIGIBLE = 0.01
#: A sampler compares log-densities that differ by about 1, which a coarser rounding hides.
_COARSEST_ROUNDING = 1.0
# A search may end about a seventh of an sd from its mode (the gain is a squared distance), since the chains go on.
_MODE_GAIN, _MODE_STEPS = 0.02, 60
# Added to the information at a mode, so that no sd is over about 30 units.
_LEAST_INFORMATION = 1e-3
# The Hessian's forward differences: a share of a unit, or of a coordinate that is too large to feel that.
_UNIT_STEP, _RELATIVE_STEP = 1e-6, 1e-12
# Settling the effects takes short searches in turn, until a round changes their total precision by under this share.
_SETTLED = 0.05
_ROUND_GAIN, _ROUND_STEPS = 0.1, 15
_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 15


@dataclass(frozen=True)
class Mode:
    """A normal approximation to the parameters' entries of u: `centre + scale @ x`, for a standard normal x."""

    centre: np.ndarray
    scale: np.ndarray
    log_mass: float = 0.0

    def point(self, x: np.ndarray) -> np.ndarray:
        """The u at which a chain is when it is at x. The latent effects' entries are the same in both."""
        size = len(self.centre)
        return np.r_[self.centre + self.scale @ x[:size], x[size:]]

    def distances(self, points: np.ndarray) -> np.ndarray:
        """How many sds each point lies from the centre."""
        return np.linalg.norm(np.linalg.solve(self.scale, (np.atleast_2d(points) - self.centre).T), axis=0)


def find_modes(posterior: AnyPosterior) -> list[Mode]:
    """The distinct modes that matter, heaviest first. The posterior's latent effects are centred on the way."""
    model, box = posterior.model, Box(posterior.units)
    starts = [posterior.locate(start) for start in model.starts]
    effects = stand_in_effects(posterior)
    objective = _objective(posterior, effects)
    if effects.size:
        starts[0] = _settle_effects(posterior, objective, starts[0], effects)
        for start in starts[1:]:
            for part in (model.predictors[0].span, model.layout.variance):
                start[part] = starts[0][part]

    found = _modes_from(starts, objective, box)
    if found and model.family.ripples and not effects.size:
        theta = posterior.thetas(found[0].centre[None])[:, model.layout.fixed]
        found += _modes_from([posterior.locate(start) for start in neighbours(model, theta)[0]], objective, box)
    if not found:
        raise PropregError(
            "The posterior density is zero or not finite at every starting point. Check that the priors allow values "
            "near the data, and that no offset is extreme."
        )
    if (rounding := np.spacing(abs(max(mode.log_mass for mode in found)))) >= _COARSEST_ROUNDING:
        raise PropregError(
            f"The rows count as {model.total_weight:.3g} observations, so the log-posterior is rounded to the nearest "
            f"{rounding:g}, which is too coarse to sample. Use method='ml', whose answer is the posterior's at this "
            "size; or scale the `weights` down, if they do not count rows."
        )
    found.sort(key=lambda mode: -mode.log_mass)
    modes: list[Mode] = []
    for mode in found:
        heavy = mode.log_mass > found[0].log_mass + np.log(_NEGLIGIBLE)
        if heavy and all(mode.distances(other.centre)[0] > 1 for other in modes):
            modes.append(mode)
    return modes


def _modes_from(starts: list[np.ndarray], objective: Objective, box: Box) -> list[Mode]:
    found = []
    for start in starts:
        optimum = maximise(objective, start, box, _MODE_GAIN, _MODE_STEPS)
        if np.isfinite(optimum.value):
            scale = inverse_root(np.diag(_LEAST_INFORMATION / box.units**2) - optimum.hessian)
            # Laplace's approximation: the mass is the density times the product of the sds.
            found.append(Mode(optimum.x, scale, optimum.value + np.linalg.slogdet(scale)[1]))
    return found


def stand_in_effects(posterior: AnyPosterior) -> np.ndarray:
    """Latent effects one sd either side of their centre, in place of their integral. At the centre they overfit."""
    signs = np.random.default_rng(0).choice([-1.0, 1.0], posterior.size - posterior.n_parameters)
    return np.array([signs, -signs]) if signs.size else np.zeros((1, 0))


@np.errstate(all="ignore")
def averaged(posterior: AnyPosterior, effects: np.ndarray, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At each row of `parameters`, the log-posterior and its gradient in them, averaged over these latent effects."""
    size, points = posterior.n_parameters, np.empty((len(parameters), len(effects), posterior.size))
    points[..., :size], points[..., size:] = parameters[:, None], effects
    values, gradients = posterior.evaluate(points.reshape(-1, posterior.size))
    values, gradients = values.reshape(points.shape[:2]), gradients.reshape(points.shape)[..., :size]
    return values.sum(axis=1) / len(effects), gradients.sum(axis=1) / len(effects)


def _objective(posterior: AnyPosterior, effects: np.ndarray) -> Objective:
    """The log-posterior in the parameters' entries of u, averaged over these values of the others."""

    def evaluate(x: np.ndarray, hessian: bool) -> Evaluation:
        steps = np.maximum(_UNIT_STEP * posterior.units, _RELATIVE_STEP * np.abs(x))
        # First x itself, and for the Hessian then x with a step in each entry.
        values, gradients = averaged(posterior, effects, x + np.eye(1 + len(x) * hessian, len(x), -1) * steps)
        if not hessian:
            return Evaluation(values[0], gradients[0], None)
        with np.errstate(all="ignore"):
            differences = (gradients[1:] - gradients[0]) / steps[:, None]
            return Evaluation(values[0], gradients[0], (differences + differences.T) / 2)

    return evaluate


def _settle_effects(posterior: AnyPosterior, objective: Objective, x: np.ndarray, effects: np.ndarray) -> np.ndarray:
    """Improve in turn the effects' approximation and the parameters, until the two agree. Returns the parameters."""
    thetas = posterior.thetas(np.r_[x, np.zeros(effects.shape[1])][None])
    if posterior.model.family.robust:
        own = slice(posterior.model.size)
        thetas[0, own] = level_medians(posterior.model, thetas[0, own])
    for done in range(1, _MOST_ROUNDS + 1):
        before = posterior.approximation.precision.sum()
        posterior.refit_effects(thetas)
        x = maximise(objective, x, Box(posterior.units), _ROUND_GAIN, _ROUND_STEPS).x
        if done >= _FEWEST_ROUNDS and abs(posterior.approximation.precision.sum() - before) < _SETTLED * before:
            break
        thetas = posterior.thetas(np.hstack([np.tile(x, (len(effects), 1)), effects]))
    return x
