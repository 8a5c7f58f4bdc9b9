"""A numba type for WIDTH doubles that move through the processor together.

Arithmetic on `Lanes` reads like arithmetic on floats and always compiles to vector instructions,
as wide as the processor has. A plain loop leaves that to LLVM, which gives up without a word.
Numbers mix freely with lanes. A comparison gives a `Mask`, for `where` and `any_lane`.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 16

Lanes: TypeAlias = Any
Mask: TypeAlias = Any

_INDEX = ir.IntType(32)
_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)
_FLAGS = ir.VectorType(ir.IntType(1), WIDTH)


class _Vector(types.Type):
    def __init__(self, name: str, llvm: ir.VectorType) -> None:
        super().__init__(name)
        self.llvm = llvm


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, kind.llvm)


_lanes, _mask = _Vector("Lanes", _DOUBLES), _Vector("Mask", _FLAGS)


def _widened(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    """The values, with each plain number repeated across the lanes."""

    def widen(kind: Any, value: Any) -> Any:
        if isinstance(kind, _Vector):
            return value
        first = builder.insert_element(_DOUBLES(None), context.cast(builder, value, kind, types.float64), _INDEX(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, WIDTH)(None))

    return [widen(kind, value) for kind, value in zip(kinds, values, strict=True)]


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, values: emit(
        builder, *_widened(context, builder, signature.args, values)
    )


def _llvm(builder: Any, name: str, result: Any, *values: Any, **options: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values, **options)


def _binary(function: Callable[..., Any], result: _Vector, emit: Callable[..., Any]) -> None:
    def typer(left: Any, right: Any) -> _Vector | None:
        mixable = all(kind == _lanes or isinstance(kind, types.Number) for kind in (left, right))
        return result if mixable and _lanes in (left, right) else None

    type_callable(function)(lambda _: typer)
    for kinds in ((_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)):
        lower_builtin(function, *kinds)(_lowering(emit))


def _unary(function: Callable[..., Any], emit: Callable[..., Any]) -> None:
    type_callable(function)(lambda _: lambda value: _lanes if value == _lanes else None)
    lower_builtin(function, _Vector)(_lowering(emit))


def _arithmetic(instruction: str) -> Callable[..., Any]:
    # Fusing a multiply with an add is the only liberty: reordering would undo the range reductions.
    return lambda builder, left, right: getattr(builder, instruction)(left, right, flags=("contract",))


def _comparison(symbol: str) -> Callable[..., Any]:
    method = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
    return lambda builder, left, right: getattr(builder, method)(symbol, left, right)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _binary(getattr(operator, _name), _lanes, _arithmetic(_instruction))
    _binary(getattr(operator, "i" + _name), _lanes, _arithmetic(_instruction))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _binary(getattr(operator, _name), _mask, _comparison(_symbol))
_unary(operator.neg, lambda builder, value: builder.fneg(value))
_unary(abs, lambda builder, value: _llvm(builder, f"llvm.fabs.v{WIDTH}f64", _DOUBLES, value))


@intrinsic
def spread(_context: Any, number: Any) -> Any:
    """The number in every lane."""
    return _lanes(number), _lowering(lambda _, value: value)


@intrinsic
def where(_context: Any, mask: Any, yes: Any, no: Any) -> Any:
    return _lanes(mask, yes, no), _lowering(lambda builder, *values: builder.select(*values))


@intrinsic
def minimum(_context: Any, value: Any, ceiling: Any) -> Any:
    """The smaller of the two. A NaN in `value` stays."""
    return _lanes(value, ceiling), _lowering(lambda b, x, top: b.select(b.fcmp_ordered("<", top, x), top, x))


@intrinsic
def maximum(_context: Any, value: Any, floor: Any) -> Any:
    """The larger of the two. A NaN in `value` stays."""
    return _lanes(value, floor), _lowering(lambda b, x, low: b.select(b.fcmp_ordered(">", low, x), low, x))


@intrinsic
def any_lane(_context: Any, mask: Any) -> Any:
    name = f"llvm.vector.reduce.or.v{WIDTH}i1"
    return types.boolean(mask), _lowering(lambda builder, value: _llvm(builder, name, ir.IntType(1), value))


@intrinsic
def lane_bits(_context: Any, mask: Any) -> Any:
    """An integer whose k-th bit is set if the k-th lane is."""
    return types.int64(mask), _lowering(lambda b, value: b.zext(b.bitcast(value, ir.IntType(WIDTH)), ir.IntType(64)))


@intrinsic
def total(_context: Any, value: Any) -> Any:
    """The sum over the lanes."""

    def emit(builder: Any, lanes: Any) -> Any:
        name, double = f"llvm.vector.reduce.fadd.v{WIDTH}f64", ir.DoubleType()
        return _llvm(builder, name, double, double(-0.0), lanes, fastmath=("reassoc",))

    return types.float64(value), _lowering(emit)


@intrinsic
def power_of_two(_context: Any, shifted: Any) -> Any:
    """2**n, given the float ROUNDER + n, whose last bits spell n."""

    def emit(builder: Any, value: Any) -> Any:
        biased = builder.add(builder.bitcast(value, _INTEGERS), _INTEGERS([1023] * WIDTH))
        return builder.bitcast(builder.shl(biased, _INTEGERS([52] * WIDTH)), _DOUBLES)

    return _lanes(shifted), _lowering(emit)


@intrinsic
def octaves(_context: Any, top: Any, bottom: Any) -> Any:
    """ROUNDER + n, where n is a whole number within 0.59 of log2(top / bottom). Both must be normal floats."""

    def emit(builder: Any, above: Any, below: Any) -> Any:
        gap = builder.sub(builder.bitcast(above, _INTEGERS), builder.bitcast(below, _INTEGERS))
        whole = builder.ashr(builder.add(gap, _INTEGERS([1 << 51] * WIDTH)), _INTEGERS([52] * WIDTH))
        return builder.bitcast(builder.add(whole, builder.bitcast(_DOUBLES([ROUNDER] * WIDTH), _INTEGERS)), _DOUBLES)

    return _lanes(top, bottom), _lowering(emit)


# Adding this to a float of modest size rounds it to a whole number.
ROUNDER = 1.5 * 2.0**52


@intrinsic
def polynomial(_context: Any, x: Any, coefficients: Any) -> Any:
    """A tuple of coefficients, constant first, at x: two Horner chains in x squared, which run side by side."""
    add, multiply = _arithmetic("fadd"), _arithmetic("fmul")

    def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        terms = _widened(context, builder, coefficients, cgutils.unpack_tuple(builder, values[1]))
        square = multiply(builder, values[0], values[0])

        def horner(chain: list[Any]) -> Any:
            return chain[0] if len(chain) == 1 else add(builder, multiply(builder, horner(chain[1:]), square), chain[0])

        return add(builder, multiply(builder, horner(terms[1::2]), values[0]), horner(terms[::2]))

    return _lanes(x, coefficients), lower


def _address(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), _DOUBLES.as_pointer())


@intrinsic
def load(_context: Any, pointer: Any, index: Any) -> Any:
    """The WIDTH doubles from pointer[index] on."""
    return _lanes(pointer, types.intp), lambda _, builder, __, values: builder.load(_address(builder, *values), align=8)


@intrinsic
def gather(_context: Any, pointer: Any, places: Any) -> Any:
    """pointer[places[k]] in the k-th lane. `places` points to WIDTH integers."""

    def lower(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        lanes = _DOUBLES(None)
        for k in range(WIDTH):
            place = builder.load(builder.gep(values[1], [_INDEX(k)]))
            lanes = builder.insert_element(lanes, builder.load(builder.gep(values[0], [place])), _INDEX(k))
        return lanes

    return _lanes(pointer, places), lower


@intrinsic
def store(_context: Any, pointer: Any, index: Any, value: Any) -> Any:
    """Write lanes, or one number WIDTH times, from pointer[index] on."""

    def lower(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        (lanes,) = _widened(context, builder, [value], values[2:])
        builder.store(lanes, _address(builder, *values[:2]), align=8)

    return types.none(pointer, types.intp, value), lower
