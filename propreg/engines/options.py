"""The arguments of `propreg` that say how to fit, checked."""

import numbers
import sys
from dataclasses import dataclass

import joblib

from propreg.engines.sandwich import COV_TYPES
from propreg.errors import PropregError, unknown

MOST_ITERATIONS = 10_000_000
MOST_CHAINS = 256


def whole_number(name: str, value: object, least: int, most: float) -> int:
    """The value as an int, if it is a whole number in the range."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not least <= value <= most or value % 1:  # type: ignore[operator]
        raise PropregError(f"`{name}` must be a whole number from {least:,} to {most:,}, not {value!r}.")
    return int(value)  # type: ignore[call-overload]


def probability(name: str, value: object) -> float:
    """The value as a float, if it lies strictly between 0 and 1."""
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        raise PropregError(f"`{name}` must be a number between 0 and 1, such as 0.95, not {value!r}.")
    return float(value)


def choice(name: str, value: object, valid: tuple[str, ...]) -> str:
    """The value, if it is one of the valid names."""
    if not isinstance(value, str) or value not in valid:
        raise unknown(name, value, valid)
    return value


def checked_seed(seed: object) -> int | None:
    return None if seed is None else whole_number("seed", seed, 0, 2**64 - 1)


def shows_progress(progress: bool | None) -> bool:
    """Whether to show a bar: as asked, or else on a terminal and in a notebook."""
    return ("ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())) if progress is None else progress


@dataclass(frozen=True)
class Options:
    """See `propreg`. None leaves a choice to the engine."""

    method: str = "nuts"
    backend: str = "nutpie"
    cov_type: str | None = None
    draws: int = 1000
    tune: int | None = None
    chains: int = 4
    cores: int | None = None
    target_accept: float | None = None
    seed: int | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        choice("method", self.method, ("nuts", "ml"))
        choice("backend", self.backend, ("nutpie", "pymc"))
        limits = {"draws": (8, MOST_ITERATIONS), "tune": (10, MOST_ITERATIONS), "chains": (1, MOST_CHAINS)}
        for name, limit in (limits | {"cores": (1, 4096)}).items():
            if getattr(self, name) is not None or name in ("draws", "chains"):
                object.__setattr__(self, name, whole_number(name, getattr(self, name), *limit))
        object.__setattr__(self, "seed", checked_seed(self.seed))
        if self.target_accept is not None:
            object.__setattr__(self, "target_accept", probability("target_accept", self.target_accept))
        if self.cov_type is not None and choice("cov_type", self.cov_type, COV_TYPES) and self.method != "ml":
            raise PropregError(
                "`cov_type` is for method='ml'. A Bayesian fit models clusters by a term such as (1 | g)."
            )
        if self.method == "ml" and self.backend != "nutpie":
            raise PropregError("`backend` chooses the sampler, and method='ml' uses none. Leave one of the two out.")

    @property
    def threads(self) -> int:
        return self.cores or joblib.cpu_count()
