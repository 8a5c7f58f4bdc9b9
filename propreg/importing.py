"""The lock under which a library is imported at its first use.

Python locks each module apart. When two threads enter one package by different modules, each waits for the other, and
Python breaks the tie by handing one of them a module that is half made. So an import inside a function is written
`with first_use: import ...`.
"""

import gc
import os
import threading

_lock = threading.RLock()


class _FirstUse:
    """It also pauses the garbage collector, whose passes over a library's new objects take a fifth of an import."""

    def __init__(self) -> None:
        self._was_collecting: list[bool] = []

    def __enter__(self) -> None:
        _lock.acquire()
        self._was_collecting.append(gc.isenabled())
        gc.disable()

    def __exit__(self, *_: object) -> None:
        if self._was_collecting.pop():
            gc.enable()
        _lock.release()


first_use = _FirstUse()

# A child must not inherit the lock from a thread that it does not have.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire,
        after_in_parent=_lock.release,
        after_in_child=_lock._at_fork_reinit,  # type: ignore[attr-defined]
    )
