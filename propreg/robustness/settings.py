"""The design of a study, checked, and the data that it implies."""

import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from propreg.arguments import several
from propreg.checks import choice, probability, whole_number
from propreg.errors import PropregError
from propreg.families import FAMILIES, Proportion
from propreg.families.laws import Beta
from propreg.inference.options import Options
from propreg.robustness.scenarios import SCENARIOS
from propreg.workers import seed_for

#: The scenario and the delta of the data before contamination.
CLEAN, NEUTRAL = "clean", 0.5
#: The values of x at which the response's variance is kept.
GRID = np.linspace(0, 1, 11)
TERMS = ("intercept", "slope")

_PROPORTIONS = tuple(name for name, family in FAMILIES.items() if family.support == Proportion())


@dataclass(frozen=True)
class Settings:
    """All that a study's results depend on: see `study`."""

    replicates: int
    n: int
    phi: float
    coefficients: Sequence[float]
    deltas: Sequence[float]
    scenarios: Sequence[str]
    families: Sequence[str]
    outliers: int
    priors: str
    draws: int
    chains: int
    seed: int

    def __post_init__(self) -> None:
        options, n = Options(draws=self.draws, chains=self.chains), whole_number("n", self.n, 5, 1_000_000)
        checked = {
            "replicates": whole_number("replicates", self.replicates, 1, 100_000),
            "n": n,
            "phi": _finite("phi", self.phi, 0),
            "coefficients": _each("coefficients", self.coefficients, lambda each: _finite("coefficients", each)),
            "deltas": tuple(sorted(set(_each("deltas", self.deltas, lambda d: probability("deltas", d))) - {NEUTRAL})),
            "scenarios": _names("scenarios", "scenario", self.scenarios, SCENARIOS),
            "families": _names("families", "family for a study", self.families, _PROPORTIONS),
            "outliers": whole_number("outliers", self.outliers, 1, n - 1),
            "priors": choice("set of priors", self.priors, ("published", "default")),
            "draws": options.draws,
            "chains": options.chains,
            "seed": whole_number("seed", self.seed, 0, 2**64 - 1),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        if len(self.coefficients) != len(TERMS):
            raise PropregError(f"`coefficients` must be an intercept and a slope, not {self.coefficients}.")
        if not self.deltas:
            raise PropregError("`deltas` has only 0.5, which changes nothing and is always fitted. Add another.")

    @property
    def contaminations(self) -> list[tuple[str, float]]:
        """Each scenario and delta, the clean data first."""
        return [(CLEAN, NEUTRAL), *((scenario, delta) for scenario in self.scenarios for delta in self.deltas)]

    def baseline(self, replicate: int) -> tuple[np.ndarray, np.ndarray]:
        """The covariate, which all replicates share, and this replicate's clean response."""
        x = np.random.default_rng(seed_for(self.seed, "x")).random(self.n)
        law = Beta(special.expit(self.coefficients[0] + self.coefficients[1] * x), self.phi)
        return x, law.rvs(np.random.default_rng(seed_for(self.seed, "y", replicate)), x.shape)


def _finite(name: str, value: Any, above: float = -math.inf) -> float:
    if not isinstance(value, numbers.Real) or not above < float(value) < math.inf:
        raise PropregError(f"`{name}` takes finite numbers{'' if above else ' above 0'}, not {value!r}.")
    return float(value)


def _each(name: str, given: Any, check: Callable[[Any], Any]) -> tuple:
    items = tuple(map(check, several(given)))
    if not items:
        raise PropregError(f"`{name}` is empty. Give at least one, or leave it out for the paper's.")
    return items


def _names(argument: str, kind: str, given: Any, valid: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_each(argument, given, lambda each: choice(kind, each, valid))))
