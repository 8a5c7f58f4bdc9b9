"""Machine code kept on disk between runs.

numba's own cache trusts its files, so a damaged one crashes the interpreter. It also overlooks a helper that changed
in another file, and fails a compilation that it cannot store. Here each function has one file, which starts with the
checksum of the rest and is only ever a way to save time.
"""

import contextlib
import functools
import hashlib
import inspect
import os
import pickle
import secrets
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numba
import platformdirs
from llvmlite import binding as llvm
from numba.core.codegen import CodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

_PACKAGE = Path(__file__).parents[1]
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class MachineCode(NamedTuple):
    """A C function: the library that holds it, its symbol there, and whether it was read from the disk."""

    library: CodeLibrary
    symbol: str
    from_disk: bool = False


class CachedCode:
    """One function's file. It holds nothing that numba needs only to compile, which would take long to load."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._path = _path_for(function)

    def load(self) -> MachineCode | None:
        """The compiled function, or None if it must be compiled."""
        stored = b""
        if self._path is not None:
            with contextlib.suppress(OSError):
                stored = self._path.read_bytes()
        checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum != hashlib.sha256(code).digest():
            _announce()
            return None
        library, symbol = pickle.loads(code)
        with global_compiler_lock:
            rtsys.initialize(cpu_target.target_context)
            return MachineCode(cpu_target.target_context.codegen().unserialize_library(library), symbol, True)

    def save(self, built: MachineCode) -> None:
        """Store the compiled function, if there is a folder with room for it."""
        # Dynamic globals are addresses, which mean nothing in another process.
        if self._path is None or built.library.has_dynamic_globals:
            return
        with global_compiler_lock:
            name, kind, (object_code, _) = built.library.serialize_using_object_code()
        # numba would parse the bitcode only to list its symbols, so a module of the one symbol stands in for it.
        listing = llvm.parse_assembly(f'@"{built.symbol}" = global i8 0').as_bitcode()
        code = pickle.dumps(((name, kind, (object_code, listing)), built.symbol))
        partial = self._path.with_name(f"{secrets.token_hex(8)}.partial")
        with contextlib.suppress(OSError):
            try:
                partial.parent.mkdir(parents=True, exist_ok=True)
                partial.write_bytes(hashlib.sha256(code).digest() + code)
                partial.replace(self._path)
            finally:
                partial.unlink()


def _path_for(function: Callable[..., object]) -> Path | None:
    """None for a closure or a user's own function, since nothing tells all that their code depends on."""
    source, chosen = Path(inspect.getfile(function)), os.environ.get("NUMBA_CACHE_DIR")
    if not source.is_relative_to(_PACKAGE) or "<" in function.__qualname__:
        return None
    root = Path(chosen, "propreg").absolute() if chosen else _user_cache()
    return root and root / _fingerprint(source.parent) / f"{function.__module__}.{function.__qualname__}.code"


def _user_cache() -> Path | None:
    """None for an account with no home, for which platformdirs raises an error or leaves a "~" in the path."""
    with contextlib.suppress(RuntimeError):
        if (folder := platformdirs.user_cache_path("propreg")).is_absolute():
            return folder
    return None


@functools.cache
def _fingerprint(folder: Path) -> str:
    """Names all that the machine code depends on: the processor, the compiler, this folder and that of the helpers."""
    machine = (sys.version, numba.__version__, cpu_target.target_context.codegen().magic_tuple())
    digest = hashlib.sha256(repr(machine).encode())
    for path in [*sorted(folder.glob("*.py")), *sorted(Path(__file__).parent.glob("*.py"))]:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


@functools.cache
def _announce() -> None:
    notice = "propreg is compiling for this processor. Each family and method takes a few seconds at its first use."
    print(notice, file=sys.stderr, flush=True)
