"""Paths that users give, and writing a file so that a failure leaves the old one."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from propreg.errors import PropregError


def checked_path(path: object, argument: str = "path") -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in os.fspath(path):
        raise PropregError(f"`{argument}` must be a path, as text or a pathlib.Path, not {path!r}.")
    return Path(os.path.expanduser(path))


@contextmanager
def replacing(path: object) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is whole, and leaves no trace otherwise."""
    target = Path(os.path.realpath(checked_path(path)))
    partial = target.parent / f".{secrets.token_hex(8)}.partial"
    try:
        if target.exists() and not target.is_file():
            raise PropregError(f"Cannot write {path}: it is a folder or a device. Give a file's name.")
        # Renaming would get round a file's own protection.
        if target.exists() and not os.access(target, os.W_OK):
            raise PropregError(f"Cannot write {path}: it is read-only. Choose another name.")
        file = partial.open("xb")
        try:
            with file:
                if target.exists():
                    shutil.copymode(target, partial)
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise PropregError(
            f"Cannot write {path}: {error.strerror}. Choose a folder that exists, has room and can be written to."
        ) from error
