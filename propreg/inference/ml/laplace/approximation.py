"""What the normal approximations to the group effects' conditional law have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from propreg.inference.ml.laplace import stacks
from propreg.inference.ml.laplace.cholesky import Cholesky
from propreg.inference.ml.laplace.effects import Effects, Loadings
from propreg.inference.ml.laplace.rows import ShiftedRows

# Where the curvatures are made positive, an effect keeps at least this precision from its law.
_LEAST_PRIOR = 0.05


class Narrowing(NamedTuple):
    """A part of the rows' weights that holds some levels' laws narrow, and what that has cost: see `variational`."""

    weights: np.ndarray | float = 0.0
    refund: float = 0.0


NO_NARROWING = Narrowing()


class Effort(NamedTuple):
    """How hard to search for the effects. A method that converges in a few steps needs only the tolerance.

    Attributes
    ----------
    tolerance
        How near they should come to their optimum, in squared conditional sds.
    rival
        The value with which the result will be compared, if any. The further that is, the less accuracy is needed.
    patient
        Whether to go on when progress is slow, as it must for a result that will be reported.
    """

    tolerance: float
    rival: float | None = None
    patient: bool = True


@dataclass(frozen=True)
class Expansion:
    """A quadratic in the standard effects, around u, that stands for the log of their joint density with the data.

    Attributes
    ----------
    scores, weights
        Each row's derivative in the predictors that have effects, and minus its second derivatives W.
    pull, priors
        The same for the effects' law: a vector like u, and for each factor the blocks of a precision P.
    """

    loadings: Loadings
    u: np.ndarray
    scores: np.ndarray
    weights: np.ndarray
    pull: np.ndarray
    priors: list[np.ndarray]
    narrowing: Narrowing = NO_NARROWING

    def concave(self) -> "Expansion":
        """With curvatures that give a positive definite precision at any x."""
        weights = np.maximum(self.weights, 0) * stacks.identity(len(self.weights))
        priors = [np.maximum(each, _LEAST_PRIOR) * stacks.identity(len(each)) for each in self.priors]
        return replace(self, weights=weights, priors=priors)

    def mode_at(self, loadings: Loadings) -> tuple[np.ndarray, Cholesky] | None:
        """The u at which the quadratic is highest at another x, and its precision there, if it has a mode."""
        precision = loadings.effects.precision(loadings.values, self.weights, self.priors)
        if precision is None:
            return None
        scores = self.scores - stacks.times(self.weights, loadings.moved_from(self.loadings, self.u))
        return self.u + precision.solve(loadings.pull_back(scores) + self.pull), precision


@dataclass(frozen=True)
class Integral:
    """The marginal log-likelihood at one x, and its gradient. Its `expansion` is around the effects' estimates."""

    value: float
    gradient: np.ndarray
    expansion: Expansion
    precision: Cholesky

    @property
    def x(self) -> np.ndarray:
        return self.expansion.loadings.x

    @property
    def theta(self) -> np.ndarray:
        """The coefficients and the effects' estimates, with 0 for the variance part."""
        return self.expansion.loadings.theta(self.expansion.u)


@dataclass(frozen=True)
class NormalIntegral(Integral):
    """With what `information` needs of the rows.

    Attributes
    ----------
    scores, curvatures
        For every slot, its score; and minus that score's derivative in each predictor that has effects.
    kinked
        Whether the search for the effects came to rest on a kink of the family's density, where no gradient is 0.
    """

    scores: np.ndarray
    curvatures: np.ndarray
    kinked: bool = False


class Approximation(ABC):
    """A way to integrate the effects out that takes their conditional law for a normal one."""

    #: What the summary calls it.
    name: str
    #: The step, in standard errors, at which differences of its gradient are most accurate.
    step: float

    def __init__(self, effects: Effects, rows: ShiftedRows) -> None:
        self.effects, self.rows = effects, rows

    @abstractmethod
    def integrate(self, x: np.ndarray, near: Expansion, effort: Effort) -> NormalIntegral | None:
        """The integral at x, searched for from an earlier expansion; None if it is not finite."""

    @abstractmethod
    def raised_scores(self, integral: NormalIntegral, slot: int, rise: float) -> np.ndarray:
        """The integral's `scores`, with one predictor raised and the effects' law held."""
