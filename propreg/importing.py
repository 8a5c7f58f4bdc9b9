"""The lock under which a library is imported at its first use.

Python locks each module apart. When two threads enter one package by different modules, each waits for the other, and
Python breaks the tie by handing one of them a module that is half made. So an import inside a function is written
`with first_use: import ...`.
"""

import gc
import os
import threading

_lock = threading.RLock()
# This many new objects mean that a library was imported, and this many frozen ones that the user has frozen them.
_MANY_OBJECTS = 5000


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
            if gc.get_count()[0] > _MANY_OBJECTS > gc.get_freeze_count():
                # A library's objects last. This moves them to the oldest generation without two passes over them.
                gc.freeze()
                gc.unfreeze()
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
