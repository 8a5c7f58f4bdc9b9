"""Stray rows: those about which the regression says nothing, because the response or a covariate is wrong.

In a robust family each row's likelihood is (1 - e) f(y | x) + e g(y). The stray law g is wide and ignores the
covariates, so a row far from the fit is explained by g and stops pulling on it, however extreme its x or its y.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from propreg.families.supports import Response, Support
from propreg.model.pilot_kernels.calls import bulk
from propreg.model.ragged import average

#: The prior probability that a row with a remote covariate is a stray. At even odds it is kept only if the regression
#: explains it better than the stray law does.
REMOTE_SHARE = 0.5
# The stray law's scale is the distance from the median within which this share of the responses lie.
_BULK = 0.85
# Counts that are nearly all 0 have no spread to measure, so their scale is at least this many logits.
_LEAST_COUNT_SCALE = 1.0


@dataclass(frozen=True)
class StrayLaw:
    """A Cauchy law for the response, or for its logit if it is a proportion, with probabilities at the bounds.

    Its tails are heavier than any family's, so it takes every response that is wild enough.
    """

    centre: float
    scale: float
    zero: float = 0.0
    one: float = 0.0

    @classmethod
    def around(cls, support: Support, response: Response, weights: np.ndarray) -> "StrayLaw":
        """The law that spans these responses."""
        return cls(*(each.item() for each in cls.numbers_for(support, response, weights[None])))

    @staticmethod
    def numbers_for(support: Support, response: Response, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        """The fields of the law `around` each response of a stack, which lie end to end."""
        y, interior = (each.reshape(weights.shape) for each in support.working(response))
        centre, scale = (each[:, 0] for each in bulk(_on_line(support, y), weights * interior, _BULK))
        zero, one = (average(~interior & (y == bound), weights) for bound in (0, 1))
        return centre, np.maximum(scale, _LEAST_COUNT_SCALE) if support.counts else scale, zero, one

    def log_density(self, support: Support, response: Response) -> np.ndarray:
        """In each row, on the scale of the family's own density."""
        if response.intervals is not None:
            exact = self.log_density(support, replace(response, intervals=None))
            return np.where(response.spans, self._log_within(support, *response.intervals.T), exact)
        y = response.y
        if response.trials is not None:
            # The counts from 0 to n divide the unit interval into n + 1 equal cells.
            ends = special.logit(np.array([y, y + 1]) / (response.trials + 1))
            return self.log_probability(*ends)
        if not support.bounded:
            return self._log_cauchy(y)
        rest = 1 - y if response.rest is None else response.rest
        with np.errstate(divide="ignore", invalid="ignore"):
            log_y, log_rest = np.log(y), np.log(rest)
            # The logit's derivative is 1 / (y (1 - y)).
            interior = np.log1p(-self.zero - self.one) + self._log_cauchy(log_y - log_rest) - log_y - log_rest
            return np.where(y == 0, np.log(self.zero), np.where(rest == 0, np.log(self.one), interior))

    def log_probability(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The log of the Cauchy law's probability between two points of its line, which may be infinite."""
        a, b = (np.clip((end - self.centre) / self.scale, -1e150, 1e150) for end in (low, high))
        # arctan(b) - arctan(a), written so that it keeps its digits far out in a tail.
        return np.log(np.maximum(np.arctan2(b - a, 1 + a * b), 1e-300) / np.pi)

    def _log_within(self, support: Support, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The log-probability of an interval, which takes in a bound's if its end there is infinite."""
        if not support.bounded:
            return self.log_probability(low, high)
        interior = np.exp(self.log_probability(*special.logit(np.clip([low, high], 0, 1))))
        return np.log((1 - self.zero - self.one) * interior + self.zero * (low < 0) + self.one * (high > 1))

    def _log_cauchy(self, line: np.ndarray) -> np.ndarray:
        z = np.minimum(np.abs(line - self.centre) / self.scale, 1e150)
        return -np.log(np.pi * self.scale * (1 + z * z))


@dataclass(frozen=True)
class Strays:
    """The strays' part in a likelihood.

    Attributes
    ----------
    share
        The prior probability e that a row is a stray.
    remote
        The positions of the rows with a remote covariate (see `model.remote`), whose e is `remote_share`.
    """

    law: StrayLaw
    share: float
    remote: tuple[int, ...] = ()
    remote_share: float = REMOTE_SHARE

    def shares(self, rows: int) -> np.ndarray:
        """Each row's e."""
        shares = np.full(rows, self.share)
        shares[list(self.remote)] = self.remote_share
        return shares


def stray_terms(strays: Strays, support: Support, response: Response) -> tuple[np.ndarray, np.ndarray]:
    """log(1 - e) and log(e g(y)) for each fitted row."""
    return mixed_terms(strays.shares(len(response.y)), strays.law.log_density(support, response))


def mixed_terms(shares: np.ndarray, log_stray: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`stray_terms`, from e and log g(y)."""
    return np.log1p(-shares), np.log(shares) + log_stray


def _on_line(support: Support, y: np.ndarray) -> np.ndarray:
    return special.logit(y) if support.bounded else y
