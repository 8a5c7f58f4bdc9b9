"""Sampling `Model.to_pymc()` with PyMC's own NUTS, from the same starts and frames as the default engine."""

import importlib
import logging
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from propreg.inference.estimates import Samples
from propreg.inference.mcmc.modes import Mode, find_modes
from propreg.inference.mcmc.nuts import Plan, carry_out, dispersed_start, summarise
from propreg.inference.options import Options
from propreg.model.effects import approximate_effects
from propreg.model.model import Model
from propreg.model.posterior import Posterior
from propreg.parallel import shows_progress
from propreg.symbolic import require

#: PyMC's name for each statistic that is kept, by ArviZ's.
_STATISTICS = {
    "diverging": "diverging",
    "lp": "model_logp",
    "energy": "energy",
    "n_steps": "tree_size",
    "step_size": "step_size",
}
_TUNE = 500


def sample(model: Model, options: Options) -> Samples:
    """Draw from the posterior."""
    _load()
    posterior, rng = Posterior(model, shear=False), np.random.default_rng(options.seed)
    modes = find_modes(posterior)
    frames = [modes[chain % len(modes)] for chain in range(options.chains)]
    starts = [dispersed_start(posterior, mode, rng) for mode in frames]
    plan = Plan(frames, starts, options.tune or _TUNE, options.target_accept or (0.9 if model.groupings else 0.8))
    # Trajectories that diverge pass through infinities, and are counted as divergences.
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"(pymc|pytensor|numba)\b")
        return carry_out(_Sampler(posterior, modes[0]).run, plan, posterior, modes, options, rng, second_tune=_TUNE)


def _load() -> None:
    """Import PyMC, outside `catch_warnings`, which would undo the filters that PyTensor sets for itself."""
    # PyTensor says that it will be slow without a C++ compiler, but this backend uses none.
    log = logging.getLogger("pytensor.configdefaults")
    disabled, log.disabled = log.disabled, True
    try:
        require("pymc", "backend='pymc'")
    finally:
        log.disabled = disabled
    importlib.import_module("propreg.symbolic.sampling")


class _Sampler:
    """The model, compiled once as a function of x. The reported entries of u are a frame's `centre + scale @ x`."""

    def __init__(self, posterior: Posterior, mode: Mode) -> None:
        import pymc as pm
        import pytensor

        from propreg.symbolic.sampling import at_point

        self._posterior, size = posterior, posterior.reported
        around = np.hstack([np.tile(mode.centre, (2, 1)), np.outer([1, -1], np.ones(posterior.size - size))])
        approximation = approximate_effects(posterior.model, posterior.prior, posterior.thetas(around))
        self._centre = pytensor.shared(mode.centre, shape=(size,))
        self._scale = pytensor.shared(np.ascontiguousarray(mode.scale), shape=(size, size))
        with pm.Model(model=None) as self._model:
            x = pm.Flat("x", shape=posterior.size)
            reported = self._centre + (self._scale * x[:size]).sum(axis=1)
            logp, theta = at_point(posterior, reported, x[size:], approximation)
            pm.Potential("posterior", logp)
        # numba is always there, which a C++ compiler is not. A mode that the user has chosen stands.
        compiler = "NUMBA" if pytensor.config.mode == "Mode" else None
        self._density = self._model.logp_dlogp_function(
            ravel_inputs=True, initial_point={"x": np.zeros(posterior.size)}, mode=compiler
        )
        self._density.set_extra_values({})
        # It runs once a draw, which is too seldom to repay compiling it.
        self._theta = pytensor.function(
            [self._model.rvs_to_values[x]], self._model.replace_rvs_by_values([theta])[0], mode="FAST_COMPILE"
        )

    def run(self, plan: Plan, options: Options, rng: np.random.Generator) -> tuple[Samples, np.ndarray]:
        """The samples, and the reported entries of u. PyMC's NUTS is Python, so the chains take turns."""
        from tqdm import tqdm

        posterior, shown = self._posterior, shows_progress(options.progress)
        shape = (options.chains, options.draws)
        thetas, points = np.empty((*shape, posterior.size)), np.empty((*shape, posterior.reported))
        statistics: dict[str, np.ndarray] = {
            name: np.empty(shape, {"diverging": bool, "n_steps": int}.get(name, float)) for name in _STATISTICS
        }
        total = options.chains * (plan.tune + options.draws * plan.thin)
        with tqdm(total=total, desc="Sampling", unit=" draws", leave=False, disable=not shown) as bar:
            for chain, (frame, start) in enumerate(zip(plan.frames, plan.starts, strict=True)):
                advance = self._tuned(frame, start, plan, rng, bar.update)
                for draw in range(options.draws):
                    x, found = advance(plan.thin)
                    thetas[chain, draw] = self._theta(x)
                    points[chain, draw] = frame.centre + frame.scale @ x[: posterior.reported]
                    for name, own in _STATISTICS.items():
                        statistics[name][chain, draw] = found[own]
        return summarise(posterior.model, posterior.prior, thetas, statistics, plan.tune, plan.target_accept), points

    def _tuned(
        self, frame: Mode, start: np.ndarray, plan: Plan, rng: np.random.Generator, tick: Callable[[], Any]
    ) -> Callable[[int], tuple[np.ndarray, dict]]:
        """Warm up a chain. The result takes some steps, and gives the last x and its statistics."""
        import pymc as pm

        self._centre.set_value(frame.centre)
        self._scale.set_value(np.ascontiguousarray(frame.scale))
        point = {"x": start}
        nuts = pm.NUTS(
            model=self._model,
            logp_dlogp_func=self._density,
            initial_point=point,
            target_accept=plan.target_accept,
            rng=np.random.default_rng(rng.integers(2**63)),
        )

        def advance(steps: int) -> tuple[np.ndarray, dict]:
            nonlocal point
            diverged = False
            for _ in range(steps):
                point, (found,) = nuts.step(point)
                diverged |= bool(found["diverging"])
                tick()
            return point["x"], found | {"diverging": diverged}

        advance(plan.tune)
        nuts.stop_tuning()
        return advance
