"""C functions made by numba at first use and kept on disk."""

import ctypes
import functools
import threading
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types

from propreg.numerics.cache import CachedCode, MachineCode

_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}
_LOCK = threading.RLock()

#: For a helper that only compiled code calls. It is merged into its callers.
inlined = numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)


class Compiled:
    """A C function. Compiled code calls its `address`; Python calls it with arrays for pointers, without the GIL."""

    def __init__(self, function: Callable[..., Any], signature: Any) -> None:
        self._function, self._signature = function, signature
        self._built: MachineCode | None = None
        self._address = 0

    def _build(self) -> int:
        """Load or compile the function, and give its address."""
        with _LOCK:
            if not self._address:
                cache = CachedCode(self._function)
                if (built := cache.load()) is None:
                    made = numba.cfunc(self._signature, **_OPTIONS)(self._function)
                    cache.save(built := MachineCode(made._library, made.native_name))
                self._built, self._address = built, built.library.get_pointer_to_function(built.symbol)
        return self._address

    @functools.cached_property
    def _callable(self) -> Any:
        kinds: dict[Any, Any] = {
            types.float64: ctypes.c_double,
            types.int64: ctypes.c_int64,
            types.uint64: ctypes.c_uint64,
        }
        parts = (self._signature.return_type, *self._signature.args)
        return ctypes.CFUNCTYPE(*(kinds.get(part, ctypes.c_void_p) for part in parts))(self.address)

    @property
    def address(self) -> int:
        return self._address or self._build()

    def __call__(self, *arguments: Any) -> Any:
        """Arrays must be contiguous and of the signature's type; None is a null pointer."""
        return self._callable(*(each.ctypes.data if isinstance(each, np.ndarray) else each for each in arguments))

    def __reduce__(self) -> str:
        return self._function.__name__


def compiled(signature: Any) -> Callable[[Callable[..., Any]], Compiled]:
    """Make a module-level function a `Compiled`. It may use helpers of its own folder and of this one."""

    def wrap(function: Callable[..., Any]) -> Compiled:
        result = Compiled(function, signature)
        result.__module__ = function.__module__
        return result

    return wrap
