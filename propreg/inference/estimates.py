"""What an engine hands to the results."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from propreg.inference.conditional import Conditional


@dataclass(frozen=True)
class SmoothSummary:
    """What a fit says of one smooth.

    Attributes
    ----------
    edf, max_edf
        Its effective degrees of freedom, and the number of its coefficients.
    statistic, df, pvalue
        The test that it is 0 in every row.
    too_small
        Whether the residuals show that its basis is too small.
    rhat, ess
        Of posterior draws: the worst among its coefficients and its sds.
    """

    name: str
    edf: float
    max_edf: int
    statistic: float
    df: float
    pvalue: float
    too_small: bool
    rhat: float | None = None
    ess: float | None = None


@dataclass(frozen=True)
class Samples:
    """Posterior draws.

    Attributes
    ----------
    thetas
        Shaped (chain, draw, model.size).
    statistics
        The sampler's own, each shaped (chain, draw), by ArviZ's names. "diverging" is always there.
    rhat, ess
        Rank-normalised R-hat and bulk effective sample size, for each of `model.names`.
    priors
        Pairs of what has a prior and the prior, in words.
    problems
        Why the run has not converged; empty if it has.
    notes
        What else the summary must say, such as that the fit rests on a guard.
    smooths
        For each of `model.penalty.smooths`.
    smooth_sds
        The draws of `model.penalty.sd_names`, shaped (chain, draw, sd), if there are smooths.
    """

    thetas: np.ndarray
    statistics: dict[str, np.ndarray]
    rhat: np.ndarray
    ess: np.ndarray
    tune: int
    target_accept: float
    priors: tuple[tuple[str, str], ...]
    problems: tuple[str, ...]
    notes: tuple[str, ...]
    smooths: tuple[SmoothSummary, ...] = ()
    smooth_sds: np.ndarray | None = None

    @property
    def worst_rhat(self) -> float:
        return float(np.r_[self.rhat, [each.rhat for each in self.smooths]].max())

    @property
    def least_ess(self) -> float:
        return float(np.r_[self.ess, [each.ess for each in self.smooths]].min())


@dataclass(frozen=True)
class LevelErrors:
    """The errors of a large factor's effects: S times the coefficients' errors, plus a part of their own.

    Attributes
    ----------
    estimated
        For each level, whether its effect is finite and determined.
    slopes, cross
        S, and the covariance C of the effects' own part with the coefficients. Both are shaped (level, coefficient).
    root_values, root_places
        The entries of a sparse K, and their rows and columns, shaped (2, entry). The own part has the covariance K K'.
    """

    estimated: np.ndarray
    slopes: np.ndarray
    cross: np.ndarray
    root_values: np.ndarray
    root_places: np.ndarray

    def root(self) -> sparse.csr_array:
        shape = (len(self.slopes), int(self.root_places[1].max(initial=0)) + 1)
        return sparse.csr_array((self.root_values, tuple(self.root_places)), shape=shape)


@dataclass(frozen=True)
class Maximum:
    """A maximum of the likelihood.

    Attributes
    ----------
    theta, covariance
        The estimate, and its covariance, which is zero along any direction that is held at a boundary or is flat.
    regular
        For each of `model.names`, whether it has a standard error.
    llf
        The log-likelihood, on the scale of the response as given.
    problems, notes, smooths
        As in `Samples`.
    df
        The degrees of freedom of the t distribution for intervals and tests; infinite for the normal.
    bread
        The inverse of the information, where `covariance` is not that.
    limits
        The least and the greatest value of each entry of theta, shaped (2, entry). No interval passes them.
    undetermined
        Under separation: orthonormal columns along which the likelihood is flat. `theta` lies far out along them.
    infinite
        Under separation, for each of `model.names`: inf or -inf; NaN if any value will do; or 0 if it is finite.
    penalty
        With smooths, for each fixed coefficient: the prior precision that the estimate has been shrunk by.
    conditional
        With group effects: their law given the data. `theta` holds their estimates, and `covariance` leaves them out.
    levels
        With a large factor: the errors of its effects.
    """

    theta: np.ndarray
    covariance: np.ndarray
    regular: np.ndarray
    llf: float
    cov_type: str
    problems: tuple[str, ...]
    notes: tuple[str, ...]
    df: float = math.inf
    bread: np.ndarray | None = None
    limits: np.ndarray | None = None
    undetermined: np.ndarray | None = None
    infinite: np.ndarray | None = None
    smooths: tuple[SmoothSummary, ...] = ()
    penalty: np.ndarray | None = None
    conditional: Conditional | None = None
    levels: LevelErrors | None = None
