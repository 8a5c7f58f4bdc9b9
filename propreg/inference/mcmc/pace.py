"""How carefully the chains move: the length of the warm-up, the size of the steps, and how many draws are kept."""

import math
from typing import NamedTuple

import numpy as np

from propreg.inference.estimates import Samples
from propreg.inference.mcmc.convergence import MOST_RHAT
from propreg.inference.mcmc.modes import Mode
from propreg.inference.mcmc.nutpie_adapter import FULL_DEPTH
from propreg.model.smoothed_posterior import AnyPosterior

# The chains start at a mode and already scaled to it, so a short warm-up does. Awkward effects have more to learn.
_TUNE, _LONG_TUNE = 150, 300
# A parameter with an sd of over this many units bends the posterior, and small steps are cheaper than a second run.
_LOOSE_SD = 0.4
# A group sd whose log has an sd of over this is known so roughly that the effects bend with it.
_FUNNEL_SD = 0.1
_TARGET_ACCEPT, _LOOSE_TARGET_ACCEPT = 0.8, 0.92
# A warp's ripples cost some acceptance at any size of step, so less is asked.
_WARPED_TARGET_ACCEPT = 0.73
# Where steadied chains cannot reach that, their steps shrink without end. This depth leaves it to the second run.
_STEADIED_DEPTH = 5
# A posterior that is near normal bears long steps, three of which go about halfway round it in a few dimensions.
_LONG_STEPS_TARGET_ACCEPT = 0.7
# With this many rows for each parameter, a posterior in which none is loose is near enough to normal for that.
_AMPLE_ROWS = 80
# Trajectories that are cut short still double this many times.
_LEAST_DEPTH = 3
# Past this share of divergent draws, the second run takes the smallest steps that are of any use.
_MANY_DIVERGENCES, _MOST_TARGET_ACCEPT = 0.0005, 0.99
# Otherwise it divides the rate of rejection by the first number after any divergence, and by the second after none.
# It is always as careful as for a loose parameter.
_AFTER_DIVERGENCE, _AFTER_POOR_MIXING = 8, 1.5
# R-hat is reliably under its limit from this many effective draws a chain.
_ESS_FOR_RHAT = 400
_MOST_THINNING = 4
# A careful run takes about three times the steps of the first. From this many on, it would meet the limit on their
# number, and so be slower but go no further. Thinning stops short of that number too.
_MOST_STEPS = 2**FULL_DEPTH / 3


class Pace(NamedTuple):
    """A chain warms up for `tune` iterations, keeps every `thin`-th after, and doubles a trajectory `depth` times.

    For `steadied`, see `WarpedPosterior.steadied`.
    """

    tune: int
    target_accept: float
    thin: int = 1
    depth: int = FULL_DEPTH
    steadied: bool = False


def first_pace(posterior: AnyPosterior, mode: Mode, warped: tuple[int, ...]) -> Pace:
    """The nearer the posterior is to a standard normal in the chains' coordinates, the less care a run needs.

    `warped` holds the places of the parameters that are a warp's axes.
    """
    model, latent = posterior.model, posterior.size - posterior.n_parameters
    sds = np.linalg.norm(mode.scale, axis=1) / posterior.units
    funnel = any((sds[each.hyper][: each.rank] > _FUNNEL_SD).any() for each in model.groupings)
    # No normal curve describes an outlying level, or one that lies at a bound.
    if funnel or (latent and (model.family.robust or model.factor is not None)):
        return Pace(_LONG_TUNE, _LOOSE_TARGET_ACCEPT)
    if (np.delete(sds, list(warped)) > _LOOSE_SD).any():
        return Pace(_TUNE, _LOOSE_TARGET_ACCEPT)
    ample = not latent and not model.penalty.smooths and model.total_weight >= _AMPLE_ROWS * len(sds)
    if warped:
        target_accept = _LONG_STEPS_TARGET_ACCEPT if ample else _WARPED_TARGET_ACCEPT
        return Pace(_TUNE, target_accept, depth=_STEADIED_DEPTH, steadied=True)
    if ample:
        return Pace(_TUNE, _LONG_STEPS_TARGET_ACCEPT)
    if len(model.groupings) != 1 or model.penalty.smooths:
        return Pace(_TUNE, _TARGET_ACCEPT)
    # The effects of one grouping are placed so well that the posterior is nearly a standard normal. In d dimensions
    # a step is then about 2 d^(-1/4), and d^(1/4) steps go a third of the way round. NUTS would go on past halfway,
    # which sharpens the means but not the intervals.
    depth = max(math.ceil(math.log2(latent**0.25 + 1)), _LEAST_DEPTH)
    return Pace(_TUNE, _LONG_STEPS_TARGET_ACCEPT, depth=depth)


def is_worth_repeating(first: Samples) -> bool:
    """Whether a run has problems that a careful one might cure."""
    return bool(first.problems) and first.statistics["n_steps"].mean() < _MOST_STEPS


def careful_pace(first: Samples) -> Pace:
    """Smaller steps and more of them, after a run that has not converged."""
    diverged, chains = first.statistics["diverging"].mean(), len(first.thetas)
    rejection = (1 - first.target_accept) / (_AFTER_DIVERGENCE if diverged else _AFTER_POOR_MIXING)
    target_accept = _MOST_TARGET_ACCEPT if diverged > _MANY_DIVERGENCES else max(1 - rejection, _LOOSE_TARGET_ACCEPT)
    # If divergences alone were the trouble, the smaller steps will about double the mixing, and more iterations would
    # only be more chances to diverge.
    wanted, least = (_ESS_FOR_RHAT / 2, 1) if first.worst_rhat < MOST_RHAT else (_ESS_FOR_RHAT, 2)
    thin = math.ceil(np.clip(wanted * chains / np.nan_to_num(first.least_ess, nan=1.0), least, _MOST_THINNING))
    return Pace(_LONG_TUNE, target_accept, min(thin, math.ceil(_MOST_STEPS / first.statistics["n_steps"].mean())))
