"""A family's kernel and its random draws as PyTensor Ops, with their forms for the numba backend."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from numba import literal_unroll
from pytensor.gradient import DisconnectedType, undefined_grad
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch import numba_funcify
from pytensor.link.numba.dispatch.basic import numba_njit

from propreg.errors import PropregError
from propreg.families.base import Family
from propreg.families.intervals import PLAIN_STRIPS, routine_of
from propreg.families.kernel_tools import kernel_lines, run_kernel, strip_places
from propreg.families.supports import Proportion
from propreg.numerics.memory import call, start_of

Tensor = Any
_STEP = 1e-6


class _FamilyOp(Op):
    __props__: tuple[str, ...] = ("family", "intervals")

    def __init__(self, family: Family, intervals: bool = False) -> None:
        self.family, self.intervals = family, intervals

    def __call__(self, *inputs: Any, **options: Any) -> Tensor:
        """Typed as the one tensor that these Ops give."""
        return super().__call__(*inputs, **options)


class Kernel(_FamilyOp):
    """From the vectors that `strip_places` lists to a matrix of its lines: the log-density, then its slopes."""

    def make_node(self, *inputs: Tensor) -> Apply:
        rows = 1 if all(each.type.shape == (1,) for each in inputs) else None
        return Apply(self, inputs, [pt.tensor(dtype="float64", shape=(2 + len(self.family.names), rows))])

    def strips(self, node: Apply) -> int:
        return len(node.inputs) - 1 - 2 * len(self.family.names)

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: list) -> None:
        family = self.family
        places, lines = strip_places(self.strips(node), len(family.names)), 2 + len(family.names)
        output_storage[0][0] = kernel_lines(_routine(family, self.intervals), places, inputs, lines)

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        # The slopes are total derivatives, so nothing flows through the strips and rests that follow from the others.
        count = len(self.family.names)
        return [[each] for each in [True] + [False] * (self.strips(node) - 1) + [True] * (1 + count) + [False] * count]

    def pullback(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], cotangents: Sequence[Tensor]) -> list:
        strips, count = self.strips(outputs[0].owner), len(self.family.names)
        # Only the first line has a derivative here, so asking for a second one must fail and not give 0.
        lines = undefined_grad(outputs[0])
        slopes = [self._response_slope(inputs, strips, lines), *[None] * (strips - 1)]
        slopes += [*(lines[j] for j in range(1, 2 + count)), *[None] * count]
        return [
            DisconnectedType()() if slope is None else _summed_like(slope * cotangents[0][0], each)
            for slope, each in zip(slopes, inputs, strict=True)
        ]

    L_op: Any = pullback  # Its name before PyTensor 3.

    def _response_slope(self, inputs: Sequence[Tensor], strips: int, lines: Tensor) -> Tensor:
        """For a variable that is not observed. Kernels give none, so a proportion's is a central difference."""
        if not isinstance(self.family.support, Proportion):
            return lines[0].zeros_like() if self.family.support.counts else -lines[2]
        y, rest = inputs[:2]
        step = _STEP * y * rest
        below, above = (self(*_interior_strips(y + move, rest - move), *inputs[3:])[0] for move in (-step, step))
        return undefined_grad((above - below) / (2 * step))


def _summed_like(rows: Tensor, like: Tensor) -> Tensor:
    return rows.sum(keepdims=True) if like.type.shape == (1,) else pt.specify_shape(rows, like.type.shape)


#: Each routine is kept for good, since compiled graphs hold its addresses.
_routine = functools.cache(routine_of)


@numba_funcify.register(Kernel)
def _kernel_for_numba(op: Kernel, node: Apply, **_: Any) -> Callable[..., Any]:
    # Registered without a cache key, which keeps these addresses of one process out of PyTensor's cache on disk.
    family, width, lines = op.family, len(node.inputs), node.outputs[0].type.shape[0]
    run, (kernel, context) = run_kernel.address, _routine(family, op.intervals).addresses
    places = strip_places(op.strips(node), len(family.names))

    @numba_njit
    def kernel_rows(*inputs: Any) -> np.ndarray:
        n = 1
        for each in literal_unroll(inputs):
            if len(each) != 1:
                if n != 1 and n != len(each):
                    raise ValueError("The parameters and the value of a propreg distribution differ in length.")
                n = len(each)
        # One array holds the lines and then the columns, so that returning the first keeps the second alive.
        room, j = np.empty((lines + width, n)), lines
        for column in literal_unroll(inputs):
            stride = int(len(column) != 1)
            for i in range(n):
                room[j, i] = column[i * stride]
            j += 1
        call(run, (kernel, context, start_of(room[lines:]), start_of(places), width, lines, n, start_of(room)))
        return room[:lines]

    return kernel_rows


def _interior_strips(y: Tensor, rest: Tensor) -> list[Tensor]:
    return [y, rest, pt.log(y * rest)]


def _strips(family: Family, y: Tensor, rest: Tensor) -> tuple[list[Tensor], Tensor]:
    """As `Support.strips` and `Support.inside`. An impossible response is given harmless strips."""
    support = family.support
    if support.counts:
        inside = (y >= 0) & (rest >= 0) & pt.eq(y, pt.floor(y))
        y, rest = pt.where(inside, y, 0), pt.where(inside, rest, 0)
        log_ways = pt.gammaln(y + rest + 1) - pt.gammaln(y + 1) - pt.gammaln(rest + 1)
        return [y, rest, log_ways, *([pt.eq(rest, 0).astype("float64") - pt.eq(y, 0)] if family.masses else [])], inside
    if not isinstance(support, Proportion):
        return [y], pt.abs(y) < np.inf
    between = (y > 0) & (rest > 0)
    strips = _interior_strips(pt.where(between, y, 0.5), pt.where(between, rest, 0.5))
    if not (support.zero or support.one):
        return strips, between
    zero, one = pt.eq(y, 0) & np.bool_(support.zero), pt.eq(rest, 0) & np.bool_(support.one)
    return [*strips, one.astype("float64") - zero], between | zero | one


def log_density(
    family: Family, y: Tensor, rest: Tensor, values: Sequence[Tensor], eta: Tensor, intervals: Sequence[Tensor] = ()
) -> Tensor:
    """The log-density at tensors that broadcast. `rest` is 1 - y for a proportion, and the failures for counts.

    `intervals` are the two columns of `Response.intervals`, if there are any.
    """
    strips, inside = _strips(family, y, rest)
    if intervals:
        strips += [*[pt.zeros_like(y)] * (PLAIN_STRIPS - len(strips)), *intervals]
    kernel = Kernel(family, bool(intervals))
    values = [each.astype("float64") for each in values]
    inputs = [each.astype("float64") for each in (*strips, eta, *values, *(1 - each for each in values))]
    dimensions = max(each.ndim for each in inputs)
    if dimensions == 1:
        logp = kernel(*map(pt.atleast_1d, inputs))[0]
    else:
        shape = pt.broadcast_shape(*inputs)
        vectors = [
            each.reshape((1,)) if all(each.broadcastable) else pt.broadcast_to(each, shape).ravel() for each in inputs
        ]
        logp = kernel(*vectors)[0].reshape(shape, ndim=dimensions)
    return pt.where(inside, logp, -np.inf)


def _refuse_outside(family: Family, name: str, values: Any) -> None:
    """Raise an error if any of the values is outside the named parameter's range."""
    parameter, values = family.parameters[family.names.index(name)], np.asarray(values)
    if (outside := values[~((values >= parameter.low) & (values <= parameter.high))]).size:
        raise PropregError(
            f"The {family.name} family's {name} must lie between {parameter.low:g} and {parameter.high:g}, but it "
            f"is {outside[0]:g}. Give it a value, or a prior, inside that range."
        )


class Draws(_FamilyOp):
    """Draws from the family's law, given a uniform number as their seed, then eta, the trials and the parameters.

    Eta has the shape of the draws.
    """

    def make_node(self, *inputs: Tensor) -> Apply:
        return Apply(self, inputs, [pt.tensor(dtype="float64", shape=inputs[1].type.shape)])

    def infer_shape(self, *arguments: Any) -> list:
        # The inputs' shapes come last; what precedes them differs between PyTensor 2 and 3.
        return [arguments[-1][1]]

    def draw(self, seed: Any, *inputs: Any) -> np.ndarray:
        family = self.family
        values = dict(zip(("eta", "trials", *family.names), map(np.asarray, inputs), strict=True))
        for name in family.names:
            _refuse_outside(family, name, values[name])
        rng = np.random.default_rng(int(float(seed) * 2**53))
        return np.array(family.law(values).rvs(rng, values["eta"].shape), dtype=float, order="C")

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: list) -> None:
        output_storage[0][0] = self.draw(*inputs)


@numba_funcify.register(Draws)
def _draws_for_numba(op: Draws, node: Apply, **_: Any) -> Callable[..., Any]:
    # The laws draw whole arrays with NumPy, so one call into Python for each array costs next to nothing.
    kind, draw = numba.types.Array(numba.float64, node.outputs[0].type.ndim, "C"), op.draw

    def from_tuple(inputs: tuple) -> np.ndarray:
        return draw(*inputs)

    @numba_njit
    def law_draws(*inputs: Any) -> np.ndarray:
        with numba.objmode(draws=kind):
            draws = from_tuple(inputs)
        return draws

    return law_draws
