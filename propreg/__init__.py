"""Regression on proportions that outliers cannot drag away."""

import importlib
from typing import TYPE_CHECKING, Any

from propreg.errors import ArgumentWarning, ConvergenceWarning, DataWarning, PropregError
from propreg.importing import first_use
from propreg.version import __version__ as __version__

if TYPE_CHECKING:
    from propreg import bridges, distributions, priors, robustness
    from propreg.api import propreg
    from propreg.assess.comparison import compare
    from propreg.datasets import load_dataset
    from propreg.fit import Fit
    from propreg.loading import load
    from propreg.many import fit_many
    from propreg.report.plots import plot_curves

__all__ = [
    "ArgumentWarning",
    "ConvergenceWarning",
    "DataWarning",
    "Fit",
    "PropregError",
    "bridges",
    "compare",
    "distributions",
    "fit_many",
    "load",
    "load_dataset",
    "plot_curves",
    "priors",
    "propreg",
    "robustness",
]

# Names load at first use, so that `propreg --help` does not wait for numba and pandas.
_HOMES = {
    "Fit": "fit",
    "compare": "assess.comparison",
    "fit_many": "many",
    "load": "loading",
    "load_dataset": "datasets",
    "plot_curves": "report.plots",
    "propreg": "api",
}


def __getattr__(name: str) -> Any:
    with first_use:
        if name in _HOMES:
            return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        # `sklearn` needs an extra, and so is left out of `from propreg import *`.
        if name in (*__all__, "sklearn"):
            return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
