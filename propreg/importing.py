"""The lock under which a library is imported at its first use.

Python locks each module apart. When two threads enter one package by different modules, each waits for the other, and
Python breaks the tie by handing one of them a module that is half made. So an import inside a function is written
`with first_use: import ...`.
"""

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_lock = threading.RLock()


@contextmanager
def without_collection() -> Iterator[None]:
    """Pause the garbage collector, for work that makes very many objects and no garbage."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


class _FirstUse:
    """It also pauses the garbage collector, whose passes over a library's new objects take a fifth of an import."""

    def __init__(self) -> None:
        self._entered: list[ExitStack] = []

    def __enter__(self) -> None:
        stack = ExitStack()
        stack.enter_context(_lock)
        stack.enter_context(without_collection())
        self._entered.append(stack)

    def __exit__(self, *_: object) -> None:
        self._entered.pop().close()


first_use = _FirstUse()

# A child must not inherit the lock from a thread that it does not have.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire,
        after_in_parent=_lock.release,
        after_in_child=_lock._at_fork_reinit,  # type: ignore[attr-defined]
    )
