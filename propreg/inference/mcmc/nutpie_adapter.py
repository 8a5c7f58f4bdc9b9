"""One chain of nutpie's NUTS on a compiled posterior, with no Python in the loop.

nutpie takes a C function only through CompiledPyMCModel, which it does not document. All that we assume of it is in
this file, pinned in pyproject.toml and tested in tests/test_nutpie_door.py.
"""

import contextlib
import dataclasses
import functools
import math
import threading
import warnings
from concurrent.futures import CancelledError
from typing import Any

import numpy as np
from numba import types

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
_IMPORT_LOCK = threading.Lock()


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
        return 4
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


@functools.cache
def _nutpie() -> Any:
    with _IMPORT_LOCK, warnings.catch_warnings():
        # ArviZ 0.23, which nutpie imports on Python 3.11, announces its next version.
        warnings.filterwarnings("ignore", category=FutureWarning, module="arviz")
        import nutpie
    return nutpie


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
        self._callbacks = {"compiled_logp_func": _logp, "compiled_expand_func": _record}
        for callback in self._callbacks.values():
            callback.address  # noqa: B018  (compiles it here, where Ctrl-C reaches)
        _nutpie()

    @property
    def iterations(self) -> int:
        return self._tune + self._kept

    @property
    def done(self) -> int:
        return int(self._state["done"][0])

    def stop(self) -> None:
        """End the current trajectory, and make `run` raise CancelledError. Any thread may call it."""
        self._state["stop"] = 1

    def _finished(self, sampler: Any) -> Any:
        while not self._state["stop"][0]:
            with contextlib.suppress(TimeoutError):
                return sampler.wait(timeout=0.05)
        sampler.cancel()
        raise CancelledError

    def run(self, start: np.ndarray, seed: int, target_accept: float) -> dict[str, np.ndarray]:
        """Sample from x = start. Returns the sampler's statistics for each kept draw."""
        import pyarrow

        nutpie = _nutpie()
        door = nutpie.compile_pymc.CompiledPyMCModel
        given = self._callbacks | {
            "initial_point_func": lambda _seed: start,
            "user_data": self._state,
            "n_expanded": 1,
            "shape_info": (["iteration"], [slice(0, 1)], [()]),
            "_n_dim": self._size,
            "_shapes": {"iteration": ()},
        }
        sampler = nutpie.sample(
            door(**{field.name: given.get(field.name) for field in dataclasses.fields(door)}),
            draws=self._kept,
            tune=self._tune,
            chains=1,
            cores=1,
            seed=seed,
            target_accept=target_accept,
            progress_bar=False,
            return_raw_trace=True,
            blocking=False,
        )
        trace = self._finished(sampler)
        if self.done != self.iterations:
            raise RuntimeError(f"nutpie reported {self.done} of {self.iterations} iterations.")
        batch = pyarrow.record_batch(trace.get_arrow_trace()[1][0])
        runs = {
            name: batch[own].to_numpy(zero_copy_only=False)[self._tune :].reshape(-1, self._thin)
            for name, own in _STATISTICS.items()
        }
        # A divergence counts even if its draw is thinned away.
        return {name: run.any(axis=1) if name == "diverging" else run[:, -1] for name, run in runs.items()}
