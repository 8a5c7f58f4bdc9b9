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
from propreg.model.kernels.density import log_density
from propreg.model.posterior import Posterior
from propreg.numerics.compiled import compiled, inlined
from propreg.numerics.memory import DOUBLES, Arena, Pointer, Record, at, call, doubles, layout, record_reader, start_of

_CHAIN = layout("density posterior reported centre scale thetas points done tune thin draws stop")
_chain = record_reader(_CHAIN)
#: nutpie's name for each statistic that is kept, by ArviZ's.
_STATISTICS = {
    "diverging": "diverging",
    "lp": "logp",
    "energy": "energy",
    "n_steps": "n_steps",
    "step_size": "step_size",
}
_EXTENSION = "nutpie._lib"
#: How often a waiting thread looks whether its chain has been stopped.
_POLL_SECONDS = 0.05


@inlined
def _unwhiten(chain: Record, size: int, x: Pointer, u: Pointer) -> None:
    for i in range(size):
        u[i] = doubles(chain.centre)[i] if i < chain.reported else x[i]
    for j in range(chain.reported):
        column = at(doubles(chain.scale), j * chain.reported)
        for i in range(chain.reported):
            u[i] += column[i] * x[j]


@compiled(types.int64(types.int64, DOUBLES, DOUBLES, DOUBLES, types.int64))
def _logp(size: int, x: Pointer, gradient: Pointer, value: Pointer, address: int) -> int:
    """Returns 0, or a positive number to reject the point. A negative one would make nutpie panic."""
    chain = _chain(address, 0)
    if chain.stop:
        # A standard normal ends the trajectory at once. Rejecting every point would too, but a chain that has yet to
        # start would then fail, and nutpie panics at a failure that comes after it was told to stop.
        value[0] = 0.0
        for i in range(size):
            value[0], gradient[i] = value[0] - 0.5 * x[i] * x[i], -x[i]
        return 0
    room = np.empty(2 * size)
    u, by_u = start_of(room), at(start_of(room), size)
    _unwhiten(chain, size, x, u)
    value[0] = check = call(chain.density, (chain.posterior, u, by_u, 1))
    for j in range(size):
        slope = by_u[j]
        if j < chain.reported:
            column, slope = at(doubles(chain.scale), j * chain.reported), 0.0
            for i in range(chain.reported):
                slope += column[i] * by_u[i]
        gradient[j], check = slope, check + slope
    room[0] = check
    return 0 if math.isfinite(room[0]) else 4


@compiled(types.int64(types.int64, types.int64, DOUBLES, DOUBLES, types.int64))
def _record(size: int, _expanded: int, x: Pointer, out: Pointer, address: int) -> int:
    """Called once for each iteration. Writing to our own array spares nutpie a trace of the warm-up and a copy."""
    chain = _chain(address, 0)
    chain.done += 1
    out[0], kept = chain.done, chain.done - chain.tune
    if 0 < kept <= chain.draws * chain.thin and kept % chain.thin == 0:
        room, draw = np.empty(size), kept // chain.thin - 1
        _unwhiten(chain, size, x, start_of(room))
        call(chain.density, (chain.posterior, start_of(room), at(doubles(chain.thetas), draw * size), 0))
        for i in range(chain.reported):
            doubles(chain.points)[draw * chain.reported + i] = room[i]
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
    """A chain that moves in x, where the reported entries of the posterior's u are `centre + scale @ x`.

    `run` fills `thetas`, shaped (draw, size), and `points`, shaped (draw, reported), with every `thin`-th draw.
    """

    def __init__(
        self,
        posterior: Posterior,
        centre: np.ndarray,
        scale: np.ndarray,
        thetas: np.ndarray,
        points: np.ndarray,
        tune: int,
        thin: int,
    ) -> None:
        self._held, arena = (posterior, thetas, points), Arena()
        self._arena, self._size, self._tune, self._kept = arena, posterior.size, tune, len(thetas) * thin
        places = (arena.address(centre), arena.address(scale.T), thetas.ctypes.data, points.ctypes.data)
        fields = (log_density.address, posterior.address, posterior.reported, *places, 0, tune, thin, len(thetas), 0)
        self._state, self._thin = np.array([fields], _CHAIN), thin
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

    def _started(self, start: np.ndarray, seed: int, target_accept: float) -> Any:
        """nutpie's sampler, at work on a thread of its own."""
        nutpie, state = self._nutpie, self._state.ctypes.data
        settings = nutpie.PyNutsSettings.Diag(seed)
        settings.num_tune, settings.num_draws, settings.num_chains = self._tune, self._kept, 1
        settings.target_accept = target_accept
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

    def run(self, start: np.ndarray, seed: int, target_accept: float) -> dict[str, np.ndarray]:
        """Sample from x = start. Returns the sampler's statistics for each kept draw."""
        trace = self._finished(self._started(start, seed, target_accept))
        if self.done != self.iterations:
            raise RuntimeError(f"nutpie reported {self.done} of {self.iterations} iterations.")
        batch = pyarrow.record_batch(trace.get_arrow_trace()[1][0])
        runs = {
            name: batch[own].to_numpy(zero_copy_only=False)[self._tune :].reshape(-1, self._thin)
            for name, own in _STATISTICS.items()
        }
        # A divergence counts even if its draw is thinned away.
        return {name: run.any(axis=1) if name == "diverging" else run[:, -1] for name, run in runs.items()}
