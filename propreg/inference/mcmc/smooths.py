"""What smooths add to sampling: coordinates taken from a penalised fit, and a summary of their draws."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from propreg.inference.estimates import SmoothSummary
from propreg.inference.mcmc.convergence import measure
from propreg.inference.ml.optima import rough_optimum
from propreg.inference.ml.smoothing import SmoothedOptimum
from propreg.inference.smooths import summarise_smooths
from propreg.model.model import Model
from propreg.model.penalties import Quadratic
from propreg.model.posterior import Posterior
from propreg.model.smoothed_posterior import AnyPosterior, SmoothedPosterior


def posterior_of(model: Model, threads: int) -> AnyPosterior:
    """The model's posterior, with the sds of any smooths among its parameters."""
    posterior, penalty = Posterior(model), model.penalty
    if not penalty.smooths:
        return posterior
    with ThreadPoolExecutor(threads) as pool:
        optimum = rough_optimum(model, model.starts[:1], pool)
    units, count = np.array([model.units[owner.slot] for owner in penalty.owners]), len(penalty.positions)
    if not isinstance(optimum, SmoothedOptimum):
        # The likelihood was not finite at that start, which the search for modes will report if it holds at all.
        return SmoothedPosterior(posterior, Quadratic(np.zeros((count, count)), np.zeros(count)), units)
    # An estimate of 0 is no typical draw.
    sds = np.maximum(optimum.sds, optimum.quadratic.visible_sds(penalty.roughness, units))
    return SmoothedPosterior(posterior, optimum.quadratic, sds)


def summarise_draws(posterior: SmoothedPosterior, thetas: np.ndarray, sds: np.ndarray) -> tuple[SmoothSummary, ...]:
    """From draws shaped (chain, draw, entry). A smooth's R-hat and ESS are the worst of its coefficients' and sds'."""
    model = posterior.model
    covariance = np.cov(thetas[..., model.layout.fixed].reshape(-1, model.layout.fixed.stop).T)
    flat_sds = sds.reshape(-1, sds.shape[-1])
    summaries = summarise_smooths(model, thetas.mean(axis=(0, 1)), covariance, posterior.quadratic, flat_sds)
    checked = []
    for smooth, summary in zip(model.penalty.smooths, summaries, strict=True):
        own_sds = sds[..., [owner is smooth for owner in model.penalty.owners]]
        rhat, ess = measure(np.concatenate([smooth.coefficients(thetas), own_sds], axis=-1))
        checked.append(replace(summary, rhat=float(rhat.max()), ess=float(ess.min())))
    return tuple(checked)
