"""Newton's method for a maximum inside a box, of a Python function or of many compiled likelihoods at once."""

import ctypes
import functools
import itertools
from collections.abc import Callable, Generator
from dataclasses import dataclass

import numpy as np
from numba.extending import get_cython_function_address

from propreg.importing import first_use
from propreg.inference.kernels import newton
from propreg.inference.kernels.newton import CURVED, VALUE, X
from propreg.model.kernels import rows
from propreg.model.likelihood import RowObjective
from propreg.numerics.arrays import Numbers
from propreg.numerics.memory import Arena

#: objective(x, hessian) gives the value, the gradient and, if `hessian` is true, the Hessian.
Objective = Callable[[np.ndarray, bool], tuple]
#: The fields of `Optimum`, with a first axis for the searches.
Found = tuple[np.ndarray, ...]

_MOST_STEPS = 200
_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p)
_DOUBLE = np.dtype(float).itemsize


@dataclass(frozen=True)
class Optimum:
    """Where a search ended.

    Attributes
    ----------
    gain
        Newton's decrement g' (-H)^-1 g: twice the rise that one more step promises, and for a log-likelihood the
        squared distance to the maximum in standard errors.
    """

    x: np.ndarray
    value: float
    hessian: np.ndarray
    gain: float


@dataclass(frozen=True)
class Box:
    """Where x may lie.

    Attributes
    ----------
    units
        For each entry, a move that is large.
    low, high
        The limits.
    steep
        Marks the entries that have a well-defined best value whatever the others are.
    """

    units: np.ndarray
    low: np.ndarray | float = -np.inf
    high: np.ndarray | float = np.inf
    steep: np.ndarray | bool = True


def maximise(objective: Objective, x: np.ndarray, box: Box, tolerance: float, most_steps: int = _MOST_STEPS) -> Optimum:
    """Take Newton's steps from x until the gain is under the tolerance."""
    search = _Search(x[None], box, tolerance, most_steps)
    if isinstance(objective, RowObjective) and objective.in_one_pass:
        found = search.on_rows(np.array([objective.address]), objective.blocks)
    else:
        found = search.asking(objective)
    x, value, hessian, gain = (each[0] for each in found)
    return Optimum(x, float(value), hessian, float(gain))


def maximise_each(
    models: np.ndarray, blocks: int, starts: np.ndarray, box: Box, tolerance: float, to_beat: Numbers
) -> Found:
    """`maximise` the likelihoods at these addresses, which have no latent terms.

    An optimum that is lower than `to_beat` is found only roughly.
    """
    return _Search(starts, box, tolerance, _MOST_STEPS, to_beat).on_rows(models, blocks)


def inverse_root(information: np.ndarray) -> np.ndarray:
    """A matrix S with S S' the inverse of `information`, whose eigenvalues are made positive if they are not."""
    size = len(information)
    by_columns, root = np.ascontiguousarray(information.T, dtype=float), np.empty((size, size))
    if size:
        newton.inverse_root(_lapack(), by_columns, size, root, np.empty(newton.spare_room(size)))
    return root.T


@functools.cache
def _lapack() -> np.ndarray:
    own = [get_cython_function_address("scipy.linalg.cython_lapack", name) for name in ("dpotrf", "dtrtri", "dsyevd")]
    return np.array([*own, newton.inverse_root.address])


@functools.lru_cache(64)
def _plan(count: int, size: int) -> tuple[dict[str, int], dict[str, int], int]:
    """What searches of this shape share: some fields, each array's place in bytes, and the doubles in all."""
    point = X + size * (2 + size)
    lengths = {
        "points": count * point,
        "limits": count * 2 * size,
        "to_beat": count,
        **dict.fromkeys(("units", "steep", *newton.VECTORS), size),
        **dict.fromkeys(("nearby", "whitened"), (newton.MOST_NEARBY + 1) * size),
        **dict.fromkeys(newton.POINTS, point),
        **dict.fromkeys(newton.MATRICES, size * size),
        "spare": newton.spare_room(size),
    }
    *places, length = itertools.accumulate(lengths.values(), initial=0)
    fields = dict.fromkeys(newton.SEARCH.names or (), 0) | {"count": count, "size": size}
    fields |= {name: getattr(newton, name).address for name in ("evaluate", "reach", "maximise")}
    fields["lapack"] = _lapack().ctypes.data
    return fields, {name: _DOUBLE * place for name, place in zip(lengths, places, strict=True)}, length


class _Search:
    """The memory of the compiled searches: see `newton.SEARCH`."""

    def __init__(
        self, starts: np.ndarray, box: Box, tolerance: float, most_steps: int, to_beat: Numbers = -np.inf
    ) -> None:
        count, size = starts.shape
        self._size, self._arena, self._point = size, Arena(), X + size * (2 + size)
        fixed, places, length = _plan(count, size)
        self._memory = np.empty(length)
        self._origin = origin = self._memory.ctypes.data
        self._fields: dict[str, float] = fixed | {name: origin + place for name, place in places.items()}
        self._fields |= {"tolerance": tolerance, "most_steps": most_steps}

        self._points = self._at(self._fields["points"], count, self._point)
        limits, (units, steep) = (
            self._at(self._fields["limits"], count, 2, size),
            self._at(self._fields["units"], 2, size),
        )
        self._points[:, X : X + size], limits[:, 0], limits[:, 1] = starts, box.low, box.high
        units[:], steep[:], self._at(self._fields["to_beat"], count)[:] = box.units, box.steep, to_beat

    def _at(self, address: float, *shape: int) -> np.ndarray:
        return np.ndarray(shape, float, self._memory, int(address) - self._origin)

    def on_rows(self, models: np.ndarray, blocks: int) -> Found:
        passes = {"add_rows": rows.add_rows.address, "add_rows_twice": rows.add_rows_twice.address}
        return self._run(None, models=self._arena.address(models, np.int64), blocks=blocks, **passes)

    def asking(self, objective: Objective) -> Found:
        # A trial step may overflow. Its value is then not finite, and the search turns it down.
        with np.errstate(over="ignore", invalid="ignore"):
            return self._run(objective)

    def _run(self, objective: Objective | None, **fields: int) -> Found:
        raised: list[BaseException] = []
        answers = self._answers(objective, raised)
        next(answers)
        ask = _CALLBACK(answers.send)
        self._fields |= fields | {"ask": ctypes.c_void_p.from_buffer(ask).value or 0}
        self._record = np.array([tuple(self._fields.values())], newton.SEARCH)
        newton.maximise_each(self._record.ctypes.data)
        answers.close()
        if raised:
            raise raised.pop()
        size, points = self._size, self._points
        hessians = points[:, X + 2 * size :].reshape(len(points), size, size)
        return (points[:, X : X + size].copy(), points[:, VALUE].copy(), hessians.copy(), points[:, CURVED].copy())

    def _answers(self, objective: Objective | None, raised: list[BaseException]) -> Generator[float, int, None]:
        """Serve the search's requests. After an exception every value is NaN, which soon ends it.

        Nothing can be raised through compiled code. A generator resumes inside its `try`, and so also catches an
        interrupt that arrived while that code ran, which a function would meet before its first line.
        """
        address = 0
        try:
            while True:
                address = 0
                address = yield 0.0
                if address == self._fields["whitened"]:
                    gradients = self._at(address, self._record["n_whitened"][0], self._record["n_free"][0])
                    gradients[0] = _shortest_average(gradients)
                elif objective is not None:
                    self._evaluate(objective, self._at(address, self._point))
        except GeneratorExit:
            return
        except BaseException as error:
            raised.append(error)
        self._record["most_steps"] = 0
        while True:
            if address and address != self._fields["whitened"]:
                self._at(address, self._point)[VALUE] = np.nan
            address = yield 0.0

    def _evaluate(self, objective: Objective, point: np.ndarray) -> None:
        size = self._size
        value, gradient, hessian = objective(point[X : X + size].copy(), bool(point[CURVED]))
        point[VALUE], point[CURVED], point[X + size : X + 2 * size] = value, hessian is not None, gradient
        if hessian is not None:
            point[X + 2 * size :] = np.ravel(hessian)


def _shortest_average(gradients: np.ndarray) -> np.ndarray:
    """The shortest convex combination of the rows. At a kink the gradient jumps, and this points along the crest."""
    with first_use:
        from scipy.optimize import nnls

    # Minimise |G' w|^2 + (sum(w) - 1)^2 over w >= 0. The solution is proportional to the one with sum(w) = 1.
    system, target = np.vstack([gradients.T, np.ones(len(gradients))]), np.r_[np.zeros(gradients.shape[1]), 1]
    shares = nnls(system, target, maxiter=1000)[0]
    return shares @ gradients / shares.sum() if shares.any() else gradients[0]
