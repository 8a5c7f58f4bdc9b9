"""The arguments of `propreg` that say how to fit, checked."""

import functools
from dataclasses import dataclass

import joblib

from propreg.checks import checked_seed, choice, probability, whole_number
from propreg.errors import PropregError

MOST_ITERATIONS = 10_000_000
MOST_CHAINS = 256
# It reads the system's limits from files, which is a notable part of a small fit's time.
_cpu_count = functools.cache(joblib.cpu_count)
#: The covariances that trust the family, those that allow for clusters, and all of them.
MODEL_BASED, CLUSTERED = ("nonrobust", "expected"), ("cluster", "CR1")
COV_TYPES = (*MODEL_BASED, "HC0", "HC1", "HC3", *CLUSTERED)


def chosen_method(method: str | None, *needs_ml: object) -> str:
    """The method that was asked for; or else "nuts", unless something is asked that only "ml" can do."""
    return method if method is not None else "ml" if any(needs_ml) else "nuts"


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
    weight_type: str | None = None
    bias: str | None = None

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
        if self.weight_type is not None:
            choice("weight_type", self.weight_type, ("frequency", "sampling"))
        if self.weight_type == "sampling" and self.method != "ml":
            raise PropregError(
                "These are sampling weights, as weights that are not whole are by default, and a posterior under them "
                "would be too narrow. Use method='ml', whose errors allow for them; or weight_type='frequency' if a "
                "row of weight w does count as w rows."
            )
        if self.bias is not None and choice("bias", self.bias, ("reduced", "corrected")) and self.method != "ml":
            raise PropregError("`bias` is for method='ml'. A Bayesian fit keeps its estimates finite by its priors.")
        if self.bias is not None and self.weight_type == "sampling":
            raise PropregError(
                "`bias` is computed from a likelihood, and a fit with sampling weights has none. Leave it out, or "
                "pass weight_type='frequency' if a row of weight w does count as w rows."
            )
        if self.method == "ml" and self.backend != "nutpie":
            raise PropregError("`backend` chooses the sampler, and method='ml' uses none. Leave one of the two out.")

    @property
    def threads(self) -> int:
        return self.cores or _cpu_count()
