"""The lock under which a library is imported at its first use.

Python locks each module apart. When two threads enter one package by different modules, each waits for the other, and
Python breaks the tie by handing one of them a module that is half made. So an import inside a function is written
`with first_use: import ...`.
"""

import os
import threading

first_use = threading.RLock()

# A child must not inherit the lock from a thread that it does not have.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=first_use.acquire,
        after_in_parent=first_use.release,
        after_in_child=first_use._at_fork_reinit,  # type: ignore[attr-defined]
    )
