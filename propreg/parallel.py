"""What work in several threads or processes shares: BLAS's threads, and the progress bar."""

import functools
import sys
from typing import Any

from propreg.importing import first_use


@functools.cache
def libraries() -> Any:
    """The thread pools of BLAS and its like, which are slow to find."""
    with first_use:
        from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def shows_progress(progress: bool | None) -> bool:
    """Whether to show a bar: as asked, or else on a terminal and in a notebook."""
    return ("ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())) if progress is None else progress
