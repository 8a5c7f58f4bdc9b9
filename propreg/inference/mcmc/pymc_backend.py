"""Sampling `Model.to_pymc()` with `pymc.sample`, from the same starts as the default engine."""

import logging
import warnings

import numpy as np

from propreg.importing import first_use
from propreg.inference.estimates import Samples
from propreg.inference.mcmc.modes import find_modes
from propreg.inference.mcmc.nuts import dispersed_start, progress_bar, summarise
from propreg.inference.mcmc.smooths import posterior_of
from propreg.inference.options import Options
from propreg.model.model import Model
from propreg.model.smoothed_posterior import AnyPosterior, SmoothedPosterior
from propreg.symbolic import require

#: The sampler's statistics that are kept, by ArviZ's names.
_STATISTICS = ("diverging", "lp", "energy", "n_steps", "step_size")
# PyMC learns each variable's scale from nothing, so it warms up for longer than the default engine does.
_TUNE = 1000
_TARGET_ACCEPT, _CAREFUL_TARGET_ACCEPT = 0.9, 0.99


def sample(model: Model, options: Options) -> Samples:
    """Draw from the posterior. At default settings, a run that has not converged is followed by a careful one."""
    _import_pymc()
    posterior, rng = posterior_of(model, options.threads), np.random.default_rng(options.seed)
    modes = find_modes(posterior)
    frames = [modes[chain % len(modes)] for chain in range(options.chains)]
    points = np.array([mode.point(dispersed_start(posterior, mode, rng)) for mode in frames])
    samples = _run(posterior, points, options, options.target_accept or _TARGET_ACCEPT, rng)
    if samples.problems and options.tune is None and options.target_accept is None:
        samples = _run(posterior, points, options, _CAREFUL_TARGET_ACCEPT, rng)
    return samples


def _import_pymc() -> None:
    """Outside `catch_warnings`, which would undo the filters that PyTensor sets for itself."""
    # PyTensor says that it will be slow without a C++ compiler, but this backend uses none.
    log = logging.getLogger("pytensor.configdefaults")
    disabled, log.disabled = log.disabled, True
    try:
        require("pymc", "backend='pymc'")
    finally:
        log.disabled = disabled


def _run(
    posterior: AnyPosterior, starts: np.ndarray, options: Options, target_accept: float, rng: np.random.Generator
) -> Samples:
    with first_use:
        import pymc as pm
        import pytensor

        from propreg.symbolic.graph import Graph

    # A coefficient that the data determine is sampled as it is, and one that they do not in units of its prior's sd.
    centring = None
    if isinstance(posterior, SmoothedPosterior):
        centring = posterior.quadratic.edf(posterior.model.penalty.precision(posterior.likely_sds))
    graph, tune = Graph(posterior.model, posterior.prior, centring), options.tune or _TUNE
    bar = progress_bar(options.chains * (tune + options.draws), options.progress)
    # Trajectories that diverge pass through infinities, and are counted as divergences.
    with graph.pymc, bar, np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"(pymc|pytensor|numba|arviz)\b")
        theta = pm.Deterministic(graph.fresh_name("theta"), graph.theta)
        trace = pm.sample(
            options.draws,
            tune=tune,
            chains=options.chains,
            cores=1,
            nuts_sampler="pymc",
            init="adapt_diag",
            initvals=[graph.values_at(v) for v in posterior.coordinates(starts)],
            target_accept=target_accept,
            random_seed=rng,
            var_names=[theta.name],
            # numba is always there, which a C++ compiler is not. A mode that the user has chosen stands.
            compile_kwargs={"mode": "NUMBA"} if pytensor.config.mode == "Mode" else None,
            callback=lambda **_: bar.update(),
            quiet=True,
            compute_convergence_checks=False,
        )
    thetas = trace["posterior"][theta.name].to_numpy()
    if thetas.shape[:2] != (options.chains, options.draws):
        # PyMC answers Ctrl-C with the draws that it has so far.
        raise KeyboardInterrupt
    statistics = {name: trace["sample_stats"][name].to_numpy() for name in _STATISTICS}
    return summarise(posterior, thetas, statistics, tune, target_accept)
