"""Read a saved fit."""

import os

from propreg.errors import PropregError, within_memory
from propreg.families import Family
from propreg.fit import Fit
from propreg.io import storage
from propreg.io.paths import checked_path


@within_memory
def load(path: str | os.PathLike[str], family: Family | None = None) -> Fit:
    """The fit that `Fit.save` wrote to `path`. Reading it runs no code from the file.

    For a fit of your own family, give that `family` again.

    Raises
    ------
    PropregError
        If the file is missing, damaged, of another kind, or in a newer format.
    """
    try:
        with checked_path(path).open("rb") as file:
            return Fit(*storage.read(file, str(path), family))
    except OSError as error:
        raise PropregError(f"Cannot read {path}: {error.strerror}. Give a file that fit.save() has written.") from error
