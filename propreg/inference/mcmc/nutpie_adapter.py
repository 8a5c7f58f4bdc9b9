"""One chain of nutpie's NUTS on a compiled posterior, with no Python in the loop.

nutpie takes a C function only through its Rust extension, which it does not document. All that we assume of that is in
this file, pinned in pyproject.toml and tested in tests/test_sampler.py.
"""

import contextlib
import importlib.machinery
import importlib.util
import inspect
import math
import sys
from concurrent.futures import CancelledError
from types import ModuleType
from typing import Any

import numpy as np
import pyarrow
from numba import types

from propreg.importing import first_use
from propreg.model.kernels.density import GRADIENT, THETA
from propreg.model.warped_posterior import Target
from propreg.numerics.compiled import compiled, inlined
from propreg.numerics.memory import (
    DOUBLES,
    Arena,
    Pointer,
    Record,
    at,
    call,
    doubles,
    layout,
    record,
    record_reader,
    start_of,
)

#: The addresses of `log_density`, of its record and of the arrays of `Chain`, with the counts and flags of a run.
_CHAIN = layout("density posterior n_parameters centre scale thetas points done tune thin draws stop")
_chain = record_reader(_CHAIN)
#: nutpie's name for each statistic that is kept, by ArviZ's.
_STATISTICS = {
    "diverging": "diverging",
    "lp": "logp",
    "energy": "energy",
    "n_steps": "n_steps",
    "step_size": "step_size",
}
#: The usual limit on the doublings of a trajectory.
FULL_DEPTH = 10
_EXTENSION = "nutpie._lib"
#: How often a waiting thread looks whether its chain has been stopped.
_POLL_SECONDS = 0.05
# What a log-density returns to have its point rejected. A negative code would make nutpie panic.
_REJECTED = 4


@inlined
def _unwhiten(chain: Record, size: int, x: Pointer, u: Pointer) -> None:
    """u = centre + scale @ x for the parameters, and u = x for the latent effects."""
    for i in range(size):
        u[i] = doubles(chain.centre)[i] if i < chain.n_parameters else x[i]
    for j in range(chain.n_parameters):
        column = at(doubles(chain.scale), j * chain.n_parameters)
        for i in range(chain.n_parameters):
            u[i] += column[i] * x[j]


@inlined
def _whitened_density(chain: Record, x: Pointer, gradient: Pointer, memory: np.ndarray) -> float:
    """The log-density at x, or NaN if the gradient that it writes is not finite. `memory` has two rows like x."""
    size = memory.shape[1]
    u, d_u = start_of(memory), at(start_of(memory), size)
    _unwhiten(chain, size, x, u)
    value, total = call(chain.density, (chain.posterior, u, d_u, GRADIENT)), 0.0
    for j in range(size):
        slope = d_u[j]
        if j < chain.n_parameters:
            column, slope = at(doubles(chain.scale), j * chain.n_parameters), 0.0
            for i in range(chain.n_parameters):
                slope += column[i] * d_u[i]
        gradient[j], total = slope, total + slope
    return value if math.isfinite(total) else math.nan


@compiled(types.int64(types.int64, DOUBLES, DOUBLES, DOUBLES, types.int64))
def _logp(size: int, x: Pointer, gradient: Pointer, value: Pointer, address: int) -> int:
    """nutpie's log-density. Returns 0, or _REJECTED."""
    chain = _chain(address, 0)
    if chain.stop:
        # A standard normal ends the trajectory at once. Rejecting every point would too, but a chain that has yet to
        # start would then fail, and nutpie panics at a failure that comes after it was told to stop.
        value[0] = 0.0
        for i in range(size):
            value[0], gradient[i] = value[0] - 0.5 * x[i] * x[i], -x[i]
        return 0
    value[0] = _whitened_density(chain, x, gradient, np.empty((2, size)))
    return 0 if math.isfinite(value[0]) else _REJECTED


@compiled(types.int64(types.int64, types.int64, DOUBLES, DOUBLES, types.int64))
def _record(size: int, _expanded: int, x: Pointer, out: Pointer, address: int) -> int:
    """Called once for each iteration. Writing to our own array spares nutpie a trace of the warm-up and a copy."""
    chain = _chain(address, 0)
    chain.done += 1
    out[0], kept = chain.done, chain.done - chain.tune
    if 0 < kept <= chain.draws * chain.thin and kept % chain.thin == 0:
        u, draw = np.empty(size), kept // chain.thin - 1
        _unwhiten(chain, size, x, start_of(u))
        call(chain.density, (chain.posterior, start_of(u), at(doubles(chain.thetas), draw * size), THETA))
        for i in range(chain.n_parameters):
            doubles(chain.points)[draw * chain.n_parameters + i] = u[i]
    return 0


def _nutpie() -> ModuleType:
    """nutpie's extension, without the Python package around it.

    That package imports ArviZ, which takes a second, and which in version 0.23 fails unless it can write to the user's
    cache folder. A later `import nutpie` finds the extension in `sys.modules` and uses it.
    """
    with first_use:
        if _EXTENSION not in sys.modules:
            package = importlib.util.find_spec("nutpie")
            spec = package and importlib.machinery.PathFinder.find_spec(_EXTENSION, package.submodule_search_locations)
            if spec is None or spec.loader is None:
                raise ModuleNotFoundError(
                    "propreg needs nutpie, which is missing. Install propreg again.", name="nutpie"
                )
            extension = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(extension)
            sys.modules[_EXTENSION] = extension
        return sys.modules[_EXTENSION]


class Chain:
    """A chain that moves in x, where the parameters' entries of the posterior's u are `centre + scale @ x`.

    `run` fills `thetas`, shaped (draw, size), and `points`, shaped (draw, parameter), with every `thin`-th draw.
    """

    def __init__(
        self,
        posterior: Target,
        centre: np.ndarray,
        scale: np.ndarray,
        thetas: np.ndarray,
        points: np.ndarray,
        tune: int,
        thin: int,
    ) -> None:
        self._held, arena = (posterior, thetas, points), Arena()
        self._arena, self._size, self._tune, self._kept = arena, posterior.size, tune, len(thetas) * thin
        state = record(
            _CHAIN,
            density=posterior.density,
            posterior=posterior.address,
            n_parameters=posterior.n_parameters,
            centre=arena.address(centre),
            scale=arena.address(scale.T),
            thetas=thetas.ctypes.data,
            points=points.ctypes.data,
            done=0,
            tune=tune,
            thin=thin,
            draws=len(thetas),
            stop=0,
        )
        self._state, self._thin = np.array([state], _CHAIN), thin
        # Compiled here, where Ctrl-C reaches.
        self._logp, self._record, self._nutpie = _logp.address, _record.address, _nutpie()

    @property
    def iterations(self) -> int:
        return self._tune + self._kept

    @property
    def done(self) -> int:
        return int(self._state["done"][0])

    def stop(self) -> None:
        """End the current trajectory, and make `run` raise CancelledError. Any thread may call it."""
        self._state["stop"] = 1

    def _started(self, start: np.ndarray, seed: int, target_accept: float, depth: int) -> Any:
        """nutpie's sampler, at work on a thread of its own."""
        nutpie, state = self._nutpie, self._state.ctypes.data
        settings = nutpie.PyNutsSettings.Diag(seed)
        settings.num_tune, settings.num_draws, settings.num_chains = self._tune, self._kept, 1
        settings.target_accept, settings.maxdepth = target_accept, depth
        model = nutpie.PyMcModel(
            density=nutpie.LogpFunc(self._logp, state, self),
            expand=nutpie.ExpandFunc(self._size, 1, self._record, state, self),
            variables=nutpie.PyVariable.new_variables(["iteration"], ["float64"], [()], {}, {}),
            dim=self._size,
            dim_sizes={},
            coords={},
            init_func=lambda _seed: start,
            transform_adapter=None,
        )
        given = {
            "settings": settings,
            "cores": 1,
            "model": model,
            "progress_type": nutpie.ProgressType.none(),
            "store": nutpie.PyStorage.arrow(),
            # From version 0.16.9, which Python 3.11 cannot have.
            "extra_callback": None,
            "extra_callback_rate": 100,
        }
        start_sampler = nutpie.PySampler.from_pymc
        return start_sampler(**{name: given[name] for name in inspect.signature(start_sampler).parameters})

    def _finished(self, sampler: Any) -> Any:
        """The trace. Draws made after a stop are not the posterior's, so a stopped chain has none."""
        while not self._state["stop"][0]:
            with contextlib.suppress(TimeoutError):
                sampler.wait(_POLL_SECONDS)
                if not self._state["stop"][0]:
                    return sampler.take_results()
                raise CancelledError
        sampler.abort()
        raise CancelledError

    def run(self, start: np.ndarray, seed: int, target_accept: float, depth: int = FULL_DEPTH) -> dict[str, np.ndarray]:
        """Sample from x = start, in trajectories of under 2^depth steps. Returns each kept draw's statistics."""
        trace = self._finished(self._started(start, seed, target_accept, depth))
        if self.done != self.iterations:
            raise RuntimeError(f"nutpie reported {self.done} of {self.iterations} iterations.")
        batch = pyarrow.record_batch(trace.get_arrow_trace()[1][0])
        runs = {
            name: batch[own].to_numpy(zero_copy_only=False)[self._tune :].reshape(-1, self._thin)
            for name, own in _STATISTICS.items()
        }
        # A divergence counts even if its draw is thinned away.
        return {name: run.any(axis=1) if name == "diverging" else run[:, -1] for name, run in runs.items()}
