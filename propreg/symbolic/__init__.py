"""Families and models as PyMC's graphs. Call `require` before importing any module of this folder."""

import importlib
import warnings

from propreg.errors import PropregError


def require(extra: str, purpose: str) -> None:
    """Import the library that an extra of the same name installs, or say how to get it."""
    try:
        with warnings.catch_warnings():
            # ArviZ 0.23, which PyMC imports on Python 3.11, announces its next version.
            warnings.filterwarnings("ignore", category=FutureWarning, module="arviz")
            importlib.import_module("arviz")
        importlib.import_module(extra)
    except ImportError as error:
        raise PropregError(
            f"{purpose} needs {extra}, which cannot be imported ({error}). "
            f'Install that extra by running this in a clone of propreg: pip install ".[{extra}]"'
        ) from error
