"""What a fit knows of theta: a point, draws, and the uncertainty of any function of it, whichever method made it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from propreg.errors import PropregError
from propreg.inference.estimates import Maximum, Samples
from propreg.inference.uncertain import Drawn, Uncertain
from propreg.model.model import Model
from propreg.numerics.frozen import frozen

# The rule for thinning: a result takes as many draws as keep draws x rows x cost within this, about a second's work.
_MOST_WORK = 4_000_000
# Past this many rows the draws fall no further, and the time grows instead.
_MOST_ROWS = 10_000
_FEWEST_DRAWS = 16


def draw_count(rows: int, cost: int = 1) -> int:
    """How many draws a result takes over this many rows, if a row and a draw cost `cost` times what a mean does."""
    return max(_FEWEST_DRAWS, _MOST_WORK // (cost * min(max(rows, 1), _MOST_ROWS)))


def evenly_spaced(items: np.ndarray, most: int) -> np.ndarray:
    """At most this many of the items, evenly spaced along the first axis."""
    return items if len(items) <= most else items[np.arange(most) * len(items) // most]


def thinned(draws: np.ndarray, rows: int, cost: int = 1) -> np.ndarray:
    """The draws that `draw_count` allows, evenly spaced through the chains."""
    return evenly_spaced(draws, draw_count(rows, cost))


class NotForMethod(PropregError, AttributeError):
    """A member that the fit's method lacks. As an AttributeError it lets `hasattr` and `summary_col` pass it by."""


class ThetaEstimate(ABC):
    """An estimate of theta, the model's one vector of unknowns. Arrays of thetas are shaped (theta, model.size)."""

    model: Model

    @property
    def df(self) -> float:
        """The degrees of freedom of every Wald interval and test, which are normal when it is infinite."""
        return math.inf

    @property
    @abstractmethod
    def point(self) -> np.ndarray:
        """The one theta at which the parameters have the values in `params`."""

    @property
    @abstractmethod
    def draws(self) -> np.ndarray:
        """The posterior's draws, or fixed ones from the normal approximation."""

    @property
    @abstractmethod
    def points(self) -> np.ndarray:
        """What a point estimate averages over: the posterior's draws, or the maximum alone."""

    @property
    def points_with_effects(self) -> np.ndarray:
        """What a new response's law is averaged over: `points`, with the group effects as uncertain as they are."""
        return self.points

    @property
    def predictive_draws(self) -> np.ndarray:
        """The draws behind a prediction interval, which allow for the parameters' uncertainty too."""
        return self.draws

    @abstractmethod
    def probes(self, rows: int = 1, cost: int = 1) -> np.ndarray:
        """The thetas at which a function must be known, for `uncertain`. See `draw_count` for the arguments."""

    def probes_without_groups(self, rows: int = 1, cost: int = 1) -> np.ndarray:
        """`probes` for a function that no level's group effects enter, which may need fewer."""
        return self.probes(rows, cost)

    @abstractmethod
    def uncertain(self, values: np.ndarray) -> Uncertain:
        """The quantities that have these values at the `probes`, shaped (probe, quantity)."""

    def evaluate(self, function: Callable[[np.ndarray], np.ndarray]) -> Uncertain:
        """Any function from thetas to quantities, shaped (theta, quantity), with its errors and intervals."""
        return self.uncertain(function(self.probes()))

    @cached_property
    def reported(self) -> np.ndarray:
        """The values of `model.names` at each of the `points`."""
        return frozen(self.model.report(self.points))

    @abstractmethod
    def reported_covariance(self) -> np.ndarray:
        """Of `model.names`."""

    @abstractmethod
    def reported_se(self) -> np.ndarray:
        """Of `model.names`."""

    @abstractmethod
    def reported_interval(self, tail: float) -> np.ndarray:
        """Of `model.names`, shaped (name, 2), with the probability `tail` beyond each end."""

    @abstractmethod
    def effect_intervals(self, tail: float) -> np.ndarray:
        """For each entry of theta's latent part, its estimate, its sd and the two ends, shaped (4, effect)."""

    @abstractmethod
    def pvalues(self, statistics: np.ndarray) -> np.ndarray:
        """Two-sided, for estimates over their standard errors; NaN if the method has none."""

    @property
    @abstractmethod
    def advice(self) -> str:
        """What to try if the fit has not converged."""

    def samples(self, what: str = "This") -> Samples:
        """The sampler's record, or an error that says that `what` needs it."""
        raise NotForMethod(
            f"{what} needs posterior draws, and this fit is by maximum likelihood. Refit with method='nuts', or "
            "use `aic`, `bic`, `bse` and `conf_int()`."
        )

    def maximum(self, what: str = "This") -> Maximum:
        """The optimiser's record, or an error that says that `what` needs it."""
        raise NotForMethod(
            f"{what} belongs to maximum likelihood, and this fit is Bayesian. Refit with method='ml', or use "
            "`waic()`, `loo()`, `conf_int()` and `draws`."
        )


class PosteriorEstimate(ThetaEstimate):
    """Theta as posterior draws."""

    def __init__(self, model: Model, samples: Samples) -> None:
        self.model, self._samples = model, samples

    def samples(self, what: str = "This") -> Samples:
        return self._samples

    @cached_property
    def point(self) -> np.ndarray:
        theta = self.draws.mean(axis=0)
        for predictor in self.model.predictors:
            if predictor.constant:
                theta[predictor.span] = predictor.link(predictor.reported(self.draws).mean())
        return frozen(theta)

    @cached_property
    def draws(self) -> np.ndarray:
        return frozen(self._samples.thetas.reshape(-1, self.model.size))

    @property
    def points(self) -> np.ndarray:
        return self.draws

    def probes(self, rows: int = 1, cost: int = 1) -> np.ndarray:
        return thinned(self.draws, rows, cost)

    def uncertain(self, values: np.ndarray) -> Uncertain:
        return Drawn(values)

    def reported_covariance(self) -> np.ndarray:
        return Drawn(self.reported).covariance

    def reported_se(self) -> np.ndarray:
        return Drawn(self.reported).se

    def reported_interval(self, tail: float) -> np.ndarray:
        return np.quantile(self.reported, [tail, 1 - tail], axis=0).T

    def effect_intervals(self, tail: float) -> np.ndarray:
        effects = Drawn(self.draws[:, self.model.layout.latent])
        return np.array([effects.estimate, effects.se, *effects.interval(1 - 2 * tail)])

    def pvalues(self, statistics: np.ndarray) -> np.ndarray:
        return np.full(len(statistics), np.nan)

    @property
    def advice(self) -> str:
        if self._samples.worst_rhat > 1.1:
            return (
                "The chains disagree, so the posterior may have several modes: see plot('trace'). Try a simpler "
                "family, or priors that rule out the modes that make no sense."
            )
        return "Try target_accept=0.99 with tune=1000, more draws, firmer priors, or a simpler family."
