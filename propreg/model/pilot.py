"""The pilot: a quick, robust linear fit on the link's scale, which places the starts and the default priors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from propreg.errors import PropregError
from propreg.families.base import Family, Pilot
from propreg.families.supports import Response, Support
from propreg.formula import Design
from propreg.model.basis import Basis
from propreg.model.trimming import COVERAGE, least_trimmed_squares
from propreg.numerics.links import Link
from propreg.numerics.quantiles import weighted_quantile

_SD_PER_MAD = 1.4826
# On large data the pilot fits a sample of this many rows, or of this many for each coefficient.
_SAMPLE, _SAMPLE_A_COEFFICIENT = 1000, 30
# With these constants each kind of weight keeps 95% of least squares' efficiency on normal errors.
_CAUCHY, _TUKEY = 2.4, 4.7
# The weight that is left to a row that is let go, so that a level with no other rows is still fitted.
_TRACE = 1e-4
# A row loses weight from this many times the average leverage on.
_HIGH_LEVERAGE = 4.0
# Reweighting stops when no fitted value moves by more than this many residual sds.
_SETTLED, _MOST_ITERATIONS = 0.05, 25
# Two fits are the same start if their fitted values differ by less than this many residual sds, in root mean square.
_SAME_START = 0.5
# Tied responses that a fit could pass through count for at most this share of the rows in the residuals' scale.
_MOST_TIED = 1 / 3
# In robust sds. The cauchit of a response near a bound is so vast that it would swamp the fit at any weight.
_FARTHEST_TARGET = 1e4
# A row whose deviance is more than this many times the typical one is a stray, and no family need stretch to it.
_WORST = 1e4
# A smooth gets a degree of freedom for this many rows, and the penalty of a basis at most this many times its own size.
_ROWS_A_WIGGLE, _MOST_SLACK = 8, 10.0
# Relative to the responses' range: residuals this small are rounding error.
_EXACT = 1e-10


class PilotFit(NamedTuple):
    """The pilot's findings, and the mean's coefficients in its basis: up to three sets, the likeliest first."""

    findings: Pilot
    coefficients: tuple[np.ndarray, ...]


class _LinearFit(NamedTuple):
    coefficients: np.ndarray
    scale: float


@dataclass(frozen=True)
class _Sample:
    """The rows that the pilot fits.

    Attributes
    ----------
    target, precision
        The response on the link's scale, less the offset, and its relative precision there.
    weights, untied
        How many times each row counts; and the same with heaps of tied responses thinned.
    ridge
        The penalty on each coefficient, as a share of the rows' weight. It is 0 but for the wiggles of smooths.
    origin
        The coefficients of a fit with no slopes.
    breadth, least_scale
        The target's robust sd, and the least residual scale that the arithmetic can resolve.
    """

    support: Support
    link: Link
    y: np.ndarray
    columns: np.ndarray
    offset: np.ndarray | float
    target: np.ndarray
    precision: np.ndarray
    weights: np.ndarray
    untied: np.ndarray
    ridge: np.ndarray
    origin: np.ndarray
    breadth: float
    least_scale: float

    def residuals(self, coefficients: np.ndarray) -> np.ndarray:
        mu = _mean(self.support, self.link, self.columns @ coefficients + self.offset)
        return (self.y - mu) / self.support.unit_sd(mu)

    def scale(self, residuals: np.ndarray) -> float:
        # As many residuals as coefficients can be fitted away, so the scale is read from a little above the median.
        level = min(0.5 + 0.5 * np.sum(1 / (1 + self.ridge)) / len(self.y), 0.9)
        return max(_SD_PER_MAD * weighted_quantile(np.abs(residuals), self.untied, level), self.least_scale)


def run_pilot(
    family: Family, link: Link, response: Response, design: Design, basis: Basis, weights: np.ndarray
) -> PilotFit:
    """Fit the rows between the bounds by reweighted least squares; for a robust family, from several starts."""
    support = family.support
    every_y, interior = support.working(response)
    sample = _sample(support, link, every_y, np.flatnonzero(interior), design, basis, weights)
    fits = [_reweighted(sample, np.ones(len(sample.y)), _cauchy_weights)]
    if not support.counts:
        _refuse_exact_fit(sample, fits[0].coefficients)
    if family.robust and (sample.ridge == 0).any():
        fits = _with_high_breakdown(sample, fits[0])

    coefficients, scale = fits[0]
    centre = float(np.average(sample.columns @ coefficients, weights=sample.weights))
    extent = max(sample.breadth, float(np.linalg.norm(coefficients - centre * basis.level)), sample.least_scale)
    if response.trials is not None:
        centre, extent = _pooled(link, response, design, weights)
    mean_square, worst = np.average(sample.residuals(coefficients) ** 2, weights=sample.weights), 1.0
    if family.robust or not support.bounded:
        eta = design.matrix @ (basis.inverse @ coefficients) + (0.0 if design.offset is None else design.offset)
        deviance = support.deviance(every_y[interior], _mean(support, link, eta[interior]))
        worst = float(np.clip(deviance.max() / scale**2, 1.0, _WORST))
        if not support.bounded:
            # One unbounded response outside the sample can outweigh all that are in it.
            mean_square = np.average(deviance, weights=weights)
    ends = [0.0 if interior.all() else float(np.average(every_y == bound, weights=weights)) for bound in (0, 1)]
    findings = Pilot(
        centre=centre,
        extent=extent,
        scale=scale,
        rms=max(float(np.sqrt(mean_square)), sample.least_scale),
        worst=worst,
        ends=(ends[0], ends[1]),
        mean=float(np.average(sample.y, weights=sample.weights)),
    )
    return PilotFit(findings, tuple(fit.coefficients for fit in fits))


def _pooled(link: Link, response: Response, design: Design, weights: np.ndarray) -> tuple[float, float]:
    """The centre and extent of counts, on the link's scale: their overall proportion, and one logit's length there.

    Both depend only on the totals, so binary rows have the same priors as the counts that they add up to.
    """
    trials = weights * response.trials
    share = (weights @ response.y + 0.5) / (trials.sum() + 1)
    offset = 0.0 if design.offset is None else np.average(design.offset, weights=trials)
    return float(link(share) - offset), float(share * (1 - share) / link.rate(link(share)))


def _mean(support: Support, link: Link, eta: np.ndarray) -> np.ndarray:
    mu = link.inverse(eta)
    return np.clip(mu, 1e-100, 1 - 1e-16) if support.bounded else mu


def _sample(
    support: Support,
    link: Link,
    every_y: np.ndarray,
    rows: np.ndarray,
    design: Design,
    basis: Basis,
    weights: np.ndarray,
) -> _Sample:
    width = len(basis.level)
    most = max(_SAMPLE, _SAMPLE_A_COEFFICIENT * width)
    if rows.size > 2 * most:
        rows = rows[np.random.default_rng(0).integers(rows.size, size=most)]
    y, weights, columns = every_y[rows], weights[rows], design.matrix[rows] @ basis.inverse
    offset = 0.0 if design.offset is None else design.offset[rows]
    linked, untied = link(y), weights if support.counts else _thinned_ties(y, weights, max(width, 1))
    target = linked - offset
    # One step of a GLM's iteration from mu = y. The cap keeps a lone row in the middle from outweighing the rest.
    precision = (link.rate(linked) / support.unit_sd(y)) ** 2 + 1e-200
    precision = np.clip(precision / weighted_quantile(precision, weights, 0.75), 1e-12, 1.0)
    middle = weighted_quantile(target, weights * precision, 0.5)
    breadth = _SD_PER_MAD * weighted_quantile(np.abs(target - middle), untied * precision, 0.5) or float(target.std())
    if support.bounded:
        target = np.clip(target, middle - _FARTHEST_TARGET * breadth, middle + _FARTHEST_TARGET * breadth)
    least_scale = max(1e-15 * np.abs(y).max(), _EXACT * min(breadth, np.ptp(y)))
    ridge, origin = _ridge(design, columns), middle * basis.level
    return _Sample(
        support, link, y, columns, offset, target, precision, weights, untied, ridge, origin, breadth, least_scale
    )


def _ridge(design: Design, columns: np.ndarray) -> np.ndarray:
    """Penalties that leave the smooths as flexible as the rows can bear, so that no bend is taken for outliers."""
    ridge = np.zeros(columns.shape[1])
    shares = [len(smooth.rows) / len(design.matrix) for smooth in design.smooths]
    for smooth, share in zip(design.smooths, shares, strict=True):
        affordable = max(len(columns) * share / (_ROWS_A_WIGGLE * max(sum(shares), 1.0)), 1.0)
        roughness = smooth.penalties.sum(axis=0)
        # The last affordable function is shrunk by half. Beyond the basis, roughness would go on as rank^4.
        rank = min(int(affordable), len(roughness))
        last = np.sort(roughness)[rank - 1] * min(affordable / rank, _MOST_SLACK) ** 4
        ridge[smooth.penalised] = share * roughness / last
    return ridge


def _thinned_ties(y: np.ndarray, weights: np.ndarray, width: int) -> np.ndarray:
    """Weights under which the residuals' median is never 0: a fit can pass through `width` values of y and no more."""
    position = np.unique(y, return_inverse=True)[1]
    tally = np.bincount(position, weights)
    heaps = tally.argsort()[1:][-width:]
    heaps = heaps[tally[heaps] > tally.min()]
    heaped = tally[heaps].sum()
    allowed = (tally.sum() - heaped) * _MOST_TIED / (1 - _MOST_TIED)
    return weights if heaped <= allowed else weights * np.where(np.isin(position, heaps), allowed / heaped, 1.0)


def _reweighted(sample: _Sample, trust: np.ndarray, weigh: Callable[[np.ndarray, float], np.ndarray]) -> _LinearFit:
    """Least squares with weights on the residuals, of which `trust` are the first, and Mallows' on the leverages."""
    columns, origin, width = sample.columns, sample.origin, len(sample.origin)
    leverage = (columns * columns).sum(axis=1) / max(width, 1)
    fixed_weights = sample.weights * sample.precision / np.maximum(leverage / _HIGH_LEVERAGE, 1.0) ** 2
    target, residuals = sample.target - columns @ origin, np.full(len(sample.y), np.inf)
    for _ in range(_MOST_ITERATIONS):
        weights = fixed_weights * trust
        gram = (columns.T * weights) @ columns + weights.sum() * np.diag(1e-12 + sample.ridge)
        coefficients = origin + (linalg.lapack.dposv(gram, (weights * target) @ columns)[1] if width else 0)
        previous, residuals = residuals, sample.residuals(coefficients)
        scale = sample.scale(residuals)
        if (np.abs(residuals - previous) < _SETTLED * np.maximum(scale, np.abs(residuals))).all():
            break
        trust = weigh(residuals, scale)
    return _LinearFit(coefficients, scale)


def _cauchy_weights(residuals: np.ndarray, scale: float) -> np.ndarray:
    return 1 / (1 + (residuals / (_CAUCHY * scale)) ** 2)


def _biweights(residuals: np.ndarray, scale: float) -> np.ndarray:
    """Tukey's weights, which let go of the far rows and so do not undo a trimmed fit."""
    return np.maximum(1 - (residuals / (_TUKEY * scale)) ** 2, 0) ** 2 + _TRACE * _cauchy_weights(residuals, scale)


def _with_high_breakdown(sample: _Sample, first: _LinearFit) -> list[_LinearFit]:
    """The distinct ones, the closest first, of this fit and two that a cluster of bad rows cannot hold.

    Reweighting starts from least squares, and stays with a cluster that has drawn that towards itself. Least trimmed
    squares escapes it where the other rows lie close to their line. Where they do not, the central rows alone do.
    """
    fits = [first]
    for fit in (_trimmed(sample, first.coefficients), _central(sample)):
        if _is_new(sample, fit, fits):
            fits.append(fit)
    return sorted(fits, key=lambda fit: fit.scale)


def _trimmed(sample: _Sample, near: np.ndarray) -> _LinearFit:
    # A smooth keeps its shape, which a fit to the nearest rows alone would be free to lose over a whole stretch.
    start, straight = near.copy(), sample.ridge == 0
    left = sample.target - sample.columns @ near
    start[straight] += least_trimmed_squares(sample.columns[:, straight], left, sample.weights)
    residuals = sample.residuals(start)
    return _reweighted(sample, _biweights(residuals, sample.scale(residuals)), _biweights)


def _central(sample: _Sample) -> _LinearFit:
    leverage = (sample.columns[:, sample.ridge == 0] ** 2).sum(axis=1)
    central = np.where(leverage <= weighted_quantile(leverage, sample.weights, COVERAGE) * (1 + 1e-9), 1.0, _TRACE)
    return _reweighted(sample, central, lambda residuals, scale: central * _cauchy_weights(residuals, scale))


def _is_new(sample: _Sample, candidate: _LinearFit, fits: list[_LinearFit]) -> bool:
    residuals, unit = sample.residuals(candidate.coefficients), min(fit.scale for fit in (candidate, *fits))
    # A row's gap is capped, so that a wild one, whose residual is at the mercy of the link, cannot decide this.
    gaps = (np.minimum(np.abs(residuals - sample.residuals(fit.coefficients)) / unit, 10) for fit in fits)
    return all(sample.weights @ each**2 > _SAME_START**2 * sample.weights.sum() for each in gaps)


def _refuse_exact_fit(sample: _Sample, coefficients: np.ndarray) -> None:
    linked = sample.link(sample.y)
    misses = np.abs(linked - sample.offset - sample.columns @ coefficients)
    if len(linked) > len(coefficients) and misses.max() < _EXACT * np.ptp(linked):
        raise PropregError(
            "The formula fits the response exactly, which leaves no spread to estimate. Check whether a term repeats "
            "the response or is computed from it."
        )
