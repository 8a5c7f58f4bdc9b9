"""The Kullback-Leibler divergence between two posteriors, from their draws."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from propreg.arguments import as_numbers
from propreg.errors import PropregError, listed
from propreg.inference.estimated import Estimated

_MOST_KERNELS, _POINTS_A_CHUNK = 8000, 32


class _Density:
    """A Gaussian kernel estimate, in coordinates where the draws have mean 0 and covariance I.

    The draws are pulled in so that smoothing adds no variance. Beyond their reach a kernel estimate falls as fast
    as one narrow kernel, which would make the divergence of distant posteriors many times too large. So where it is
    under the height of one kernel, the normal density with the draws' moments takes over.
    """

    def __init__(self, draws: np.ndarray) -> None:
        self.mean, size = draws.mean(axis=0), draws.shape[1]
        try:
            self.root = np.linalg.cholesky(np.atleast_2d(np.cov(draws.T)))
        except np.linalg.LinAlgError:
            raise PropregError("These draws do not vary in every direction, so they have no joint density.") from None
        self.whitener = np.linalg.inv(self.root)
        self.kept = draws[:: math.ceil(len(draws) / _MOST_KERNELS)]
        self.width = len(self.kept) ** (-1 / (size + 4))
        centres = self.whitened(self.kept) * math.sqrt(1 - self.width**2) / self.width
        # With these two further rows, one product gives minus half of every squared distance.
        self.centres = np.vstack([centres.T, -0.5 * (centres**2).sum(axis=1), np.ones(len(centres))]).astype(np.float32)
        self.log_height = -math.log(len(centres)) - size * math.log(self.width)

    def whitened(self, points: np.ndarray) -> np.ndarray:
        return (points - self.mean) @ self.whitener.T

    def log_excess(self, points: np.ndarray, without: np.ndarray | None) -> np.ndarray:
        """The log of the estimate over the normal density, with one kernel left out at each point if given."""
        z = self.whitened(points)
        log_normal = -0.5 * (z**2).sum(axis=1)
        scaled = np.column_stack([z / self.width, np.ones(len(z)), log_normal / self.width**2])
        # Points this far out have no neighbours, and would overflow single precision.
        near = np.flatnonzero(log_normal > -len(self.kept))
        kernels = np.zeros(len(z))
        for start in range(0, len(near), _POINTS_A_CHUNK):
            chunk = near[start : start + _POINTS_A_CHUNK]
            exponents = scaled[chunk].astype(np.float32) @ self.centres
            if without is not None:
                exponents[np.arange(len(chunk)), without[chunk]] = -np.inf
            # The floor keeps clear of subnormal numbers, which are slow.
            kernels[chunk] = np.exp(np.maximum(exponents, -60, out=exponents), out=exponents).sum(axis=1)
        excess = self.log_height + np.log(np.maximum(kernels, 1)) - log_normal
        return np.where(kernels > 1, excess, np.minimum(excess, 0))


def divergence_from(draws: np.ndarray, points: int = 2000) -> Callable[[np.ndarray], float]:
    """KL(these draws || other draws) as a function of the others, evaluated at about this many points.

    The divergence of the two normal approximations is exact, so only the departures from them carry noise.
    """
    first = _Density(draws)
    picks = np.arange(0, len(first.kept), max(1, len(first.kept) // points))
    at = first.kept[picks]
    own = first.log_excess(at, picks).mean()

    def divergence(others: np.ndarray) -> float:
        if np.array_equal(draws, others):
            return 0.0
        second = _Density(others)
        ratio, gap = second.whitener @ first.root, second.whitened(first.mean)
        normal = 0.5 * ((ratio**2).sum() + gap @ gap - len(gap)) - np.log(np.diag(ratio)).sum()
        # Fits that share their random numbers have twin draws, and a twin's kernel would hide the divergence.
        twins = picks if len(others) == len(draws) else None
        return max(float(normal + own - second.log_excess(at, twins).mean()), 0.0)

    return divergence


def coefficient_draws(fit: Estimated) -> np.ndarray:
    """Of the mean's coefficients, shaped (draw, coefficient)."""
    return fit.model.predictors[0].coefficients(fit.theta.draws)


def kl_divergence(fit_a: Any, fit_b: Any) -> float:
    """KL(a || b) between the joint posteriors of the mean's coefficients, by kernel density.

    Either argument may instead be draws, shaped (draw, coefficient). A fit by maximum likelihood stands for its
    normal approximation. Two runs on one posterior give up to about 0.03, and an estimate under 0 is given as 0.
    """
    if isinstance(fit_a, Estimated) and isinstance(fit_b, Estimated):
        names_a, names_b = fit_a.model.exog_names, fit_b.model.exog_names
        if names_a != names_b:
            raise PropregError(
                f"The fits must have the same coefficients, but have {listed(names_a)} and {listed(names_b)}. "
                "Compare their predictions with `curve_distance` instead."
            )
    a, b = _checked_draws("fit_a", fit_a), _checked_draws("fit_b", fit_b)
    if a.shape[1] != b.shape[1]:
        raise PropregError(f"The draws must be of the same coefficients, but have {a.shape[1]} and {b.shape[1]}.")
    return divergence_from(a)(b)


def _checked_draws(name: str, given: Any) -> np.ndarray:
    draws = coefficient_draws(given) if isinstance(given, Estimated) else as_numbers(name, given)
    draws = draws[:, None] if draws.ndim == 1 else draws
    if draws.ndim != 2 or not 0 < 2 * draws.shape[1] < len(draws) or not np.isfinite(draws).all():
        raise PropregError(
            f"`{name}` must be a fit or finite draws, shaped (draw, coefficient), with over two draws for each "
            f"coefficient. Its draws have shape {draws.shape}."
        )
    return draws
