"""A command's two streams: what it says on standard error, and what happens when standard output fails."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from propreg.errors import PropregError


def say(kind: str, message: object) -> None:
    """One line, whose `kind` is "error", "warning" or "note"."""
    from propreg.report.escaping import one_line

    print(f"propreg: {kind}: {one_line(str(message))}", file=sys.stderr)


@contextmanager
def standard_output() -> Iterator[None]:
    """Around a write to standard output, which may be a closed pipe or a file on a full disk."""
    try:
        yield
    except OSError as error:
        # What is still in the buffer would fail again at exit, and Python would complain of it.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise
        raise PropregError(
            f"Cannot write to standard output: {error.strerror}. Make room, or name another file with --output."
        ) from error
