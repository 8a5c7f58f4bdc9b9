"""C functions made by numba at first use and kept on disk."""

import atexit
import ctypes
import functools
import hashlib
import inspect
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs
from numba import types
from numba.core.registry import cpu_target

_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}
_LOCK = threading.RLock()

#: For a helper that only compiled code calls. It is merged into its callers.
inlined = numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)


class Compiled:
    """A C function. Compiled code calls its `address`; Python calls it with arrays for pointers, without the GIL."""

    def __init__(self, function: Callable[..., Any], signature: Any) -> None:
        self._function, self._signature = function, signature

    @functools.cached_property
    def _built(self) -> Any:
        source = Path(inspect.getfile(self._function))
        with _LOCK:
            folder = _cache_root() / _fingerprint(source.parent) / f"{source.stem}.{self._function.__name__}"
            if not any(folder.rglob("*.nbc")):
                _announce()
            users_own, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
            try:
                return numba.cfunc(self._signature, cache=True, **_OPTIONS)(self._function)
            finally:
                numba.config.CACHE_DIR = users_own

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
        return self._built.address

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


@functools.cache
def _fingerprint(folder: Path) -> str:
    """Names all that the machine code depends on: numba itself overlooks a helper that changed in another file."""
    machine = (sys.version, numba.__version__, cpu_target.target_context.codegen().magic_tuple())
    digest = hashlib.sha256(repr(machine).encode())
    for path in sorted({*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")}):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


@functools.cache
def _cache_root() -> Path:
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    root = Path(chosen, "propreg") if chosen else platformdirs.user_cache_path("propreg")
    try:
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError:
        # A private folder, since whoever can write the cache can run code in this process.
        root = Path(tempfile.mkdtemp(prefix="propreg-"))
        owner = os.getpid()
        atexit.register(lambda: shutil.rmtree(root, ignore_errors=True) if os.getpid() == owner else None)
    return root


@functools.cache
def _announce() -> None:
    notice = "propreg is compiling for this processor. Each family and method takes a few seconds at its first use."
    print(notice, file=sys.stderr, flush=True)
