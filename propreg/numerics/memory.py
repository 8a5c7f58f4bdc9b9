"""Raw memory for compiled code, which is reached through C calls and so sees addresses, not arrays."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import intrinsic

Pointer: TypeAlias = Any
Record: TypeAlias = Any

DOUBLES = types.CPointer(types.float64)


def _reader(kind: Any) -> Callable[..., Any]:
    @intrinsic
    def read(_context: Any, _address: Any) -> Any:
        return kind(types.int64), lambda c, builder, _, values: builder.inttoptr(values[0], c.get_value_type(kind))

    return read


doubles = _reader(DOUBLES)
integers = _reader(types.CPointer(types.int64))


@intrinsic
def integers_at(_context: Any, pointer: Any) -> Any:
    """The same memory, as integers."""
    kind = types.CPointer(types.int64)
    return kind(pointer), lambda c, builder, _, values: builder.bitcast(values[0], c.get_value_type(kind))


def record_reader(dtype: np.dtype) -> Callable[..., Any]:
    """A compiled function (address, i) that gives the i-th record of a structured array."""
    kind = from_dtype(dtype)

    @intrinsic
    def read(_context: Any, _address: Any, _i: Any) -> Any:
        def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            address = builder.add(values[0], builder.mul(values[1], values[1].type(dtype.itemsize)))
            return builder.inttoptr(address, context.get_value_type(kind))

        return kind(types.int64, types.int64), lower

    return read


@intrinsic
def at(_context: Any, pointer: Any, _index: Any) -> Any:
    """The pointer moved on by `index` items."""
    return pointer(pointer, types.intp), lambda _, builder, __, values: builder.gep(values[0], [values[1]])


@intrinsic(prefer_literal=True)
def on_stack(_context: Any, size: Any) -> Any:
    """Room for a constant number of doubles that lasts until the calling function returns."""

    def lower(_context: Any, builder: Any, _signature: Any, _values: Any) -> Any:
        with builder.goto_entry_block():
            room = builder.alloca(ir.DoubleType(), size=size.literal_value)
        room.align = 64
        return room

    return (DOUBLES(size), lower) if isinstance(size, types.IntegerLiteral) else None


@intrinsic
def start_of(_context: Any, array: Any) -> Any:
    """A pointer to an array's data. The array must be used again after the pointer's last use."""
    return DOUBLES(array), lambda c, builder, _, values: c.make_array(array)(c, builder, values[0]).data


@intrinsic
def call(_context: Any, _address: Any, arguments: Any) -> Any:
    """Call the C function at an address with a tuple of arguments. It must return a double."""

    def lower(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        items = cgutils.unpack_tuple(builder, values[1])
        kind = ir.FunctionType(ir.DoubleType(), [item.type for item in items])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), items)

    return types.float64(types.int64, arguments), lower


class Arena:
    """Keeps alive the arrays whose addresses compiled code has been given."""

    def __init__(self) -> None:
        self._held: list[np.ndarray] = []

    def address(self, values: Any, dtype: Any = np.float64) -> int:
        array = np.ascontiguousarray(values, dtype=dtype)
        self._held.append(array)
        return array.ctypes.data

    def record(self, dtype: np.dtype, **fields: float) -> int:
        return self.address([record(dtype, **fields)], dtype)


def record(dtype: np.dtype, **fields: float) -> tuple[float, ...]:
    """One item of a structured array, from its fields by name."""
    return tuple(fields[name] for name in dtype.names or ())


def layout(whole: str, real: str = "") -> np.dtype:
    """A record type with the named int64 fields, then the named float64 ones."""
    return np.dtype([(name, np.int64) for name in whole.split()] + [(name, np.float64) for name in real.split()])
