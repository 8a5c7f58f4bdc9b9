"""The law of one level's group effects: normal, or Student-t so that one odd level cannot drag the fit."""

import math
from dataclasses import dataclass

import numpy as np

from propreg.checks import choice
from propreg.errors import warn_unused

#: The usual choice for robust regression. The tails are heavy, yet the variance exists, so `sd(...)` has a meaning.
STUDENT_DF = 4.0


@dataclass(frozen=True)
class GroupLaw:
    """A law for a level's effects b, with mean 0 and covariance C, whatever its degrees of freedom.

    It is a scale mixture of normals: b = s L z, where C = L L', z is standard normal, and s^2 = (df - 2) / chi^2(df)
    has a mean of 1 and is shared by the level's effects. So the density depends on b only through the squared
    distance q = b' C^-1 b.
    """

    name: str
    df: float

    @property
    def normal(self) -> bool:
        return math.isinf(self.df)

    def log_density(self, q: np.ndarray, rank: int) -> np.ndarray:
        """The log-density of `rank` effects at squared distance q, but for the term -log det(C) / 2."""
        if self.normal:
            return -0.5 * (q + rank * math.log(2 * math.pi))
        power = (self.df + rank) / 2
        constant = math.lgamma(power) - math.lgamma(self.df / 2) - rank / 2 * math.log((self.df - 2) * math.pi)
        return constant - power * np.log1p(q / (self.df - 2))

    def weight(self, q: np.ndarray, rank: int) -> np.ndarray:
        """E[1 / s^2 | b], which is -2 times the derivative of `log_density` in q. An outlying level's is small."""
        return np.ones_like(q) if self.normal else (self.df + rank) / (self.df - 2 + q)

    def scales(self, rng: np.random.Generator, shape: int | tuple[int, ...]) -> np.ndarray:
        """Draws of s. The normal law takes nothing from the generator."""
        return np.ones(shape) if self.normal else np.sqrt((self.df - 2) / rng.chisquare(self.df, shape))


NORMAL, STUDENT = GroupLaw("normal", math.inf), GroupLaw("student", STUDENT_DF)
GROUP_LAWS = {law.name: law for law in (NORMAL, STUDENT)}


def usual_law(protected: bool) -> str:
    """By default a model that is protected from outliers has Student's law."""
    return (STUDENT if protected else NORMAL).name


def chosen_law(name: str | None, protected: bool, grouped: bool) -> str:
    """The argument `group_law`, checked, or else the usual law."""
    if name is not None:
        choice("group_law", name, tuple(GROUP_LAWS))
    if not grouped:
        warn_unused("without a group term such as (1 | g)", group_law=name)
        return NORMAL.name
    return name or usual_law(protected)
