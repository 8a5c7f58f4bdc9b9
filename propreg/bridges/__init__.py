"""The robust families for other libraries: as PyMC distributions, and as Bambi families.

`VIB`, `FB`, `BR` and `Stable` need the `pymc` extra, and `bambi_family` the `bambi` one. They load at first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

from propreg.importing import first_use
from propreg.symbolic import require

if TYPE_CHECKING:
    from propreg.bridges.bambi_families import bambi_family
    from propreg.bridges.pymc_distributions import BR, FB, VIB, Stable

__all__ = ["BR", "FB", "VIB", "Stable", "bambi_family"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    extra, home = ("bambi", "bambi_families") if name == "bambi_family" else ("pymc", "pymc_distributions")
    require(extra, f"{__name__}.{name}")
    with first_use:
        return getattr(importlib.import_module(f"{__name__}.{home}"), name)


def __dir__() -> list[str]:
    return __all__
