"""The smooths of a model, and the normal law that their penalised coefficients follow.

A smooth is like a group term whose levels are ever more wiggly curves. Its coefficients lie among its predictor's
fixed ones, and each of its variables has an sd: the typical size of the curve's departure from a straight line.
The sds are no part of theta. Maximum likelihood chooses them, and the sampler draws them beside it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from propreg.formula import SmoothTerm
from propreg.model.predictors import Predictor

_ROUNDING = 1e-12


@dataclass(frozen=True)
class Smooth:
    """A smooth of the predictor in `slot`."""

    term: SmoothTerm
    predictor: Predictor
    slot: int

    @property
    def name(self) -> str:
        return f"{self.predictor.name}_{self.term.name}" if self.slot else self.term.name

    @property
    def sd_names(self) -> list[str]:
        variables = self.term.variables
        return [f"sd({self.name})"] if len(variables) == 1 else [f"sd({each}|{self.name})" for each in variables]

    @property
    def positions(self) -> np.ndarray:
        """Where its columns lie in theta."""
        return self.predictor.span.start + self.term.columns

    @property
    def penalised(self) -> np.ndarray:
        """Where its penalised coefficients lie in theta. The basis leaves them as they are in the design."""
        return self.predictor.span.start + np.r_[self.term.penalised]

    def coefficients(self, thetas: np.ndarray) -> np.ndarray:
        """Of its columns in the design, along the last axis."""
        return self.predictor.coefficients(thetas)[..., self.term.columns]


@dataclass(frozen=True)
class Penalty:
    """All the smooths of a model. `theta[positions[j]]` is normal about 0, with the precision `precision(sds)[j]`."""

    smooths: tuple[Smooth, ...]

    @classmethod
    def of(cls, predictors: Sequence[Predictor]) -> "Penalty":
        return cls(
            tuple(
                Smooth(term, predictor, slot)
                for slot, predictor in enumerate(predictors)
                for term in predictor.design.smooths
            )
        )

    @cached_property
    def positions(self) -> np.ndarray:
        return np.concatenate([np.zeros(0, dtype=np.int64), *(smooth.penalised for smooth in self.smooths)])

    @cached_property
    def roughness(self) -> np.ndarray:
        """Shaped (sd, penalised coefficient)."""
        return linalg.block_diag(np.zeros((0, 0)), *(smooth.term.penalties for smooth in self.smooths))

    @property
    def owners(self) -> list[Smooth]:
        """The smooth that each sd belongs to."""
        return [smooth for smooth in self.smooths for _ in smooth.term.variables]

    @property
    def sd_names(self) -> list[str]:
        return [name for smooth in self.smooths for name in smooth.sd_names]

    def precision(self, sds: np.ndarray) -> np.ndarray:
        """Of each penalised coefficient, along the last axis."""
        return np.asarray(sds**-2.0 @ self.roughness)


@dataclass(frozen=True)
class Quadratic:
    """The log-likelihood near an optimum, as `pull @ b - b @ information @ b / 2` in the penalised coefficients b.

    The unpenalised coefficients of the same formulas are integrated out, under a flat prior. `information` has no
    negative eigenvalue.
    """

    information: np.ndarray
    pull: np.ndarray

    def conditional(self, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """Given the prior precisions: the mean and covariance of b, each over its prior sd, and log|I + H / S|."""
        sds = precision**-0.5
        scaled = self.information * sds * sds[:, None]
        # The small share of the diagonal outweighs rounding, which could else make a singular H look indefinite.
        root = np.linalg.cholesky(scaled + np.diag(1 + _ROUNDING * scaled.diagonal()))
        inverse = linalg.lapack.dtrtri(root, lower=True)[0]
        covariance = inverse.T @ inverse
        return covariance @ (self.pull * sds), covariance, 2 * float(np.log(root.diagonal()).sum())

    def edf(self, precision: np.ndarray) -> np.ndarray:
        """Each coefficient's effective degrees of freedom: the diagonal of (H + S)^-1 H."""
        return 1 - np.diag(self.conditional(precision)[1])

    def visible_sds(self, roughness: np.ndarray, most: np.ndarray) -> np.ndarray:
        """The sds at which the data begin to show: a small sd leaves (sd / this)^2 effective degrees of freedom."""
        per_variance = (self.information.diagonal() / np.where(roughness > 0, roughness, np.inf)).sum(axis=1)
        return np.asarray(np.maximum(per_variance, most**-2.0) ** -0.5)
