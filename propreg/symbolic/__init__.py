"""Families and models as PyMC's graphs. Call `require` before importing any module of this folder."""

import importlib
import warnings
from types import ModuleType

from propreg.errors import PropregError
from propreg.importing import first_use


def import_arviz() -> ModuleType:
    """ArviZ 0.23, the last for Python 3.11, announces its successor on import, and notes that in the cache folder."""
    try:
        with first_use, warnings.catch_warnings(action="ignore", category=FutureWarning):
            return importlib.import_module("arviz")
    except OSError as error:
        raise PropregError(
            f"This needs ArviZ, whose version 0.23 must write to your cache folder ({error}). Point HOME or "
            "XDG_CACHE_HOME at a folder that can be written to, or use Python 3.12 or later."
        ) from error


def require(extra: str, purpose: str) -> None:
    """Import the library that an extra of the same name installs, or say how to get it."""
    try:
        import_arviz()
        with first_use:
            importlib.import_module(extra)
    except ImportError as error:
        raise PropregError(
            f"{purpose} needs {extra}, which cannot be imported ({error}). "
            f'Install that extra by running this in a clone of propreg: pip install ".[{extra}]"'
        ) from error
