"""The pilot: a quick, robust linear fit on the link's scale, which places the starts and the default priors.

It is written for a stack of responses, so its arrays have a first axis for those. One fit is a stack of one. A
response with fewer rows than the others repeats its last one with a weight of 0.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from propreg.errors import PropregError
from propreg.families.base import Family, Pilot
from propreg.families.supports import Response, Support
from propreg.formula import Design
from propreg.model.basis import Basis
from propreg.model.pilot_kernels import calls, fits
from propreg.model.pilot_kernels.calls import quantiles
from propreg.model.pilot_kernels.fits import SD_PER_MAD, TRACE
from propreg.model.ragged import average, padded_rows
from propreg.model.trimming import COVERAGE, least_trimmed_squares
from propreg.numerics.links import Link

# On large data the pilot fits a sample of this many rows, or of this many for each coefficient.
_SAMPLE, _SAMPLE_A_COEFFICIENT = 1000, 30
# A row loses weight from this many times the average leverage on.
_HIGH_LEVERAGE = 4.0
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
# Counts with no success, or no failure, give only a limit. A prior that is centred this many times further from the
# bound than half a count leaves that limit about where the exact binomial one is.
_UNSEEN = 400.0


class StackedDesign(NamedTuple):
    """The mean's design for each response, shaped (response, row, column), with its offset, weights and `Basis`."""

    matrix: np.ndarray
    offset: np.ndarray
    weights: np.ndarray
    inverse: np.ndarray
    level: np.ndarray


class Pilots(NamedTuple):
    """The pilot's findings for each response, and up to three sets of the mean's coefficients in its basis.

    Attributes
    ----------
    numbers
        The fields of `Pilot` in order, with its `ends` as two, shaped (field, response). See `findings_of`.
    coefficients, n_fits
        Shaped (response, fit, column), the likeliest first. The first `n_fits` are distinct.
    exact
        Whether the formula fits the response exactly.
    """

    numbers: np.ndarray
    coefficients: np.ndarray
    n_fits: np.ndarray
    exact: np.ndarray


def findings_of(numbers: np.ndarray) -> Iterator[Pilot]:
    """The records of `Pilots.numbers`, made one at a time, since thousands of them would wake the garbage collector."""
    centre, extent, scale, rms, worst, zero, one, mean = numbers.tolist()
    return map(Pilot, centre, extent, scale, rms, worst, zip(zero, one, strict=True), mean)


def widened(numbers: np.ndarray) -> np.ndarray:
    """`Pilots.numbers` with a scale that takes in every row."""
    centre, extent, scale, rms, *others = numbers
    return np.array([centre, extent, np.maximum(scale, rms), rms, *others])


class _LinearFit(NamedTuple):
    coefficients: np.ndarray
    residuals: np.ndarray
    scale: np.ndarray


@dataclass(frozen=True)
class _Sample:
    """The rows that the pilot fits. The responses share `ridge`.

    Attributes
    ----------
    columns
        In the basis, shaped (response, row, column).
    linked, target
        The response on the link's scale, less the offset; and that without its most extreme values.
    weights, untied
        How many times each row counts; and the same with heaps of tied responses thinned.
    trust
        The weights, times each row's relative precision on the link's scale and Mallows' weight on its leverage.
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
    offset: np.ndarray
    linked: np.ndarray
    target: np.ndarray
    weights: np.ndarray
    untied: np.ndarray
    trust: np.ndarray
    ridge: np.ndarray
    origin: np.ndarray
    breadth: np.ndarray
    least_scale: np.ndarray

    @cached_property
    def lengths(self) -> np.ndarray:
        return (self.weights > 0).sum(axis=1)

    def average(self, values: np.ndarray) -> np.ndarray:
        return average(values, self.weights)


def run_pilot(
    family: Family, link: Link, response: Response, design: Design, basis: Basis, weights: np.ndarray
) -> Pilots:
    """Fit the rows between the bounds by reweighted least squares; for a robust family, from several starts."""
    offset = np.broadcast_to(0.0 if design.offset is None else design.offset, (1, len(weights)))
    stacked = StackedDesign(design.matrix[None], offset, weights[None], basis.inverse[None], basis.level[None])
    found = run_pilots(family, link, response, stacked, design)
    if found.exact[0]:
        raise PropregError(
            "The formula fits the response exactly, which leaves no spread to estimate. Check whether a term repeats "
            "the response or is computed from it."
        )
    return found


def run_pilots(family: Family, link: Link, response: Response, stacked: StackedDesign, design: Design) -> Pilots:
    """`run_pilot` for responses that lie end to end in `response`."""
    support, weights = family.support, stacked.weights
    every_y, inside = (each.reshape(weights.shape) for each in support.working(response))
    sample = _sample(support, link, every_y, inside, stacked, design)
    first = best = _reweighted(sample, sample.trust)
    starts, n_fits = first.coefficients[:, None], np.ones(len(every_y), int)
    if family.robust and (sample.ridge == 0).any():
        best, starts, n_fits = _with_high_breakdown(sample, first)

    centre = sample.average(_times(sample.columns, best.coefficients))
    spread = np.sqrt(((best.coefficients - centre[:, None] * stacked.level) ** 2).sum(axis=1))
    extent = np.maximum(np.maximum(sample.breadth, spread), sample.least_scale)
    if response.trials is not None:
        centre, extent = _pooled(link, response, stacked.offset, weights)
    mean_square, worst = sample.average(best.residuals**2), np.ones(len(every_y))
    if family.robust or not support.bounded:
        eta = _times(stacked.matrix, _times(stacked.inverse, best.coefficients)) + stacked.offset
        deviance = support.deviance(every_y, _mean(support, link, eta))
        worst = np.clip(deviance.max(axis=1, where=inside, initial=-np.inf) / best.scale**2, 1.0, _WORST)
        if not support.bounded:
            # One unbounded response outside the sample can outweigh all that are in it.
            mean_square = average(deviance, weights)
    ends = np.zeros((2, len(worst))) if inside.all() else [average(every_y == bound, weights) for bound in (0, 1)]
    rms = np.maximum(np.sqrt(mean_square), sample.least_scale)
    numbers = np.array([centre, extent, best.scale, rms, worst, *ends, sample.average(sample.y)])
    return Pilots(numbers, starts, n_fits, _is_exact(sample, first.coefficients))


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[..., None])[..., 0]


def _pooled(link: Link, response: Response, offset: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centre and extent of counts, on the link's scale: their overall proportion, and one logit's length there.

    Both depend only on the totals, so binary rows have the same priors as the counts that they add up to.
    """
    assert response.trials is not None
    trials = weights * response.trials.reshape(offset.shape)
    successes = response.y.reshape(offset.shape)
    share = (np.vecdot(successes, weights) + 0.5) / (trials.sum(axis=1) + 1)
    unseen = np.minimum(_UNSEEN * np.minimum(share, 1 - share), 0.5)
    all_successes = (successes == response.trials.reshape(offset.shape)).all(axis=1)
    share = np.where(successes.any(axis=1), np.where(all_successes, 1 - unseen, share), unseen)
    eta = link(share)
    return eta - average(offset, trials), share * (1 - share) / link.rate(eta)


def _mean(support: Support, link: Link, eta: np.ndarray) -> np.ndarray:
    mu = link.inverse(eta)
    return np.clip(mu, 1e-100, 1 - 1e-16) if support.bounded else mu


def _sampled_rows(usable: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions of each response's usable rows, or of a sample of them; and which of those are no padding."""
    most, (rows, lengths) = max(_SAMPLE, _SAMPLE_A_COEFFICIENT * width), padded_rows(usable)
    for i in np.flatnonzero(lengths > 2 * most):
        drawn = rows[i, np.random.default_rng(0).integers(lengths[i], size=most)]
        rows[i, :most], rows[i, most:], lengths[i] = drawn, drawn[-1], most
    return rows[:, : lengths.max()], np.arange(lengths.max()) < lengths[:, None]


def _sample(
    support: Support, link: Link, y: np.ndarray, inside: np.ndarray, stacked: StackedDesign, design: Design
) -> _Sample:
    width, (matrix, offset, weights) = stacked.level.shape[1], stacked[:3]
    if not inside.all() or y.shape[1] > 2 * _SAMPLE:
        rows, real = _sampled_rows(inside & (weights > 0), width)
        y, matrix, offset, weights = (each[np.arange(len(y))[:, None], rows] for each in (y, matrix, offset, weights))
        weights *= real
    # Each column lies in one run of memory, as the compiled loops read it.
    columns = (stacked.inverse.mT @ matrix.mT).mT
    on_link, weights, untied = link(y), np.ascontiguousarray(weights), weights.copy()
    for tied in () if support.counts else _may_have_heaps(y, weights, max(width, 1)):
        untied[tied] = _thinned_ties(y[tied], weights[tied], max(width, 1))
    target = linked = on_link - offset
    # One step of a GLM's iteration from mu = y. The cap keeps a lone row in the middle from outweighing the rest.
    precision = (link.rate(on_link) / support.unit_sd(y)) ** 2 + 1e-200
    precision = np.clip(precision / quantiles(precision, weights, 0.75), 1e-12, 1.0)
    middle = quantiles(target, precise := weights * precision, 0.5)
    breadth = SD_PER_MAD * quantiles(np.abs(target - middle), untied * precision, 0.5)
    if not breadth.all():
        breadth = np.where(breadth > 0, breadth, target.std(axis=1, keepdims=True, where=weights > 0))
    if support.bounded:
        target = np.clip(target, middle - _FARTHEST_TARGET * breadth, middle + _FARTHEST_TARGET * breadth)
    low, high, breadth = y.min(axis=1), y.max(axis=1), breadth[:, 0]
    least_scale = np.maximum(1e-15 * np.maximum(high, -low), _EXACT * np.minimum(breadth, high - low))
    trust = precise / np.maximum(_squares(columns) / (max(width, 1) * _HIGH_LEVERAGE), 1.0) ** 2
    ridge, origin = _ridge(design, columns[0]), middle * stacked.level
    return _Sample(
        support, link, y, columns, offset, linked, target, weights, untied, trust, ridge, origin, breadth, least_scale
    )


def _squares(columns: np.ndarray) -> np.ndarray:
    """Each row's leverage, times the number of rows."""
    return np.einsum("kij,kij->ki", columns, columns)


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


def _may_have_heaps(y: np.ndarray, weights: np.ndarray, width: int) -> np.ndarray:
    """The responses that `_thinned_ties` may change: under equal weights, those with a long run of one value."""
    real = weights > 0
    run, counted = int(real.sum(axis=1).min() * _MOST_TIED / width), weights[real]
    if not run or counted.min() < counted.max():
        return np.arange(len(y))
    ordered = np.sort(y if counted.size == y.size else np.where(real, y, np.nan), axis=1)
    return np.flatnonzero((ordered[:, run:] == ordered[:, :-run]).any(axis=1))


def _thinned_ties(y: np.ndarray, weights: np.ndarray, width: int) -> np.ndarray:
    """Weights under which the residuals' median is never 0: a fit can pass through `width` values of y and no more."""
    position = np.unique(y, return_inverse=True)[1]
    tally = np.bincount(position, weights)
    heaps = tally.argsort()[1:][-width:]
    heaps = heaps[tally[heaps] > tally.min()]
    heaped = tally[heaps].sum()
    allowed = (tally.sum() - heaped) * _MOST_TIED / (1 - _MOST_TIED)
    return weights if heaped <= allowed else weights * np.where(np.isin(position, heaps), allowed / heaped, 1.0)


def _reweighted(sample: _Sample, trust: np.ndarray, start: np.ndarray | None = None) -> _LinearFit:
    """Least squares with Cauchy's weights on the residuals; or with Tukey's, going on from the coefficients `start`."""
    count, rows, width = sample.columns.shape
    fit = _LinearFit(np.empty((count, width)) if start is None else start, np.empty((count, rows)), np.empty(count))
    arrays = {name: getattr(sample, name) for name in ("y", "offset", "untied", "ridge", "origin", "least_scale")}
    arrays |= {"columns": sample.columns.mT, "target": sample.target - _times(sample.columns, sample.origin)}
    arrays |= {"weights": trust, "coefficients": fit.coefficients, "residuals": fit.residuals, "scales": fit.scale}
    # As many residuals as coefficients can be fitted away, so the scale is read from a little above the median.
    arrays["levels"] = np.minimum(0.5 + 0.5 * np.sum(1 / (1 + sample.ridge)) / sample.lengths, 0.9)
    settings = {"tukey": start is not None, "link": sample.link.kernel.address, "bounded": sample.support.bounded}
    calls.run(fits.reweight, fits.REWEIGHTING, arrays, settings)
    return fit


def _with_high_breakdown(sample: _Sample, first: _LinearFit) -> tuple[_LinearFit, np.ndarray, np.ndarray]:
    """Compare this fit with two that a cluster of bad rows cannot hold.

    Returns the closest, the coefficients of the distinct ones in order, and their number.
    Reweighting starts from least squares, and stays with a cluster that has drawn that towards itself. Least trimmed
    squares escapes it where the other rows lie close to their line. Where they do not, the central rows alone do.
    """
    every = _LinearFit(*map(np.array, zip(first, _trimmed(sample, first.coefficients), _central(sample), strict=True)))
    # A fit that repeats an earlier one gets an infinite scale.
    scales = every.scale
    for new in (1, 2):
        # A row's gap is capped, so that a wild one, whose residual is at the mercy of the link, cannot decide this.
        gaps = np.abs(every.residuals[new] - every.residuals[:new]) / scales[: new + 1].min(axis=0)[:, None]
        apart = sample.average(np.minimum(gaps, 10) ** 2) > _SAME_START**2
        scales[new, ~(apart | np.isinf(scales[:new])).all(axis=0)] = np.inf
    order, responses = scales.argsort(axis=0, kind="stable"), np.arange(scales.shape[1])
    closest = _LinearFit(*(each[order[0], responses] for each in every))
    return closest, every.coefficients[order.T, responses[:, None]], 3 - np.isinf(scales[1:]).sum(axis=0)


def _trimmed(sample: _Sample, near: np.ndarray) -> _LinearFit:
    # A smooth keeps its shape, which a fit to the nearest rows alone would be free to lose over a whole stretch.
    start, straight = near.copy(), sample.ridge == 0
    left = sample.target - _times(sample.columns, near)
    start[:, straight] += least_trimmed_squares(sample.columns[..., straight], left, sample.weights)
    return _reweighted(sample, sample.trust, start)


def _central(sample: _Sample) -> _LinearFit:
    leverage = _squares(sample.columns[..., sample.ridge == 0])
    central = leverage <= quantiles(leverage, sample.weights, COVERAGE) * (1 + 1e-9)
    return _reweighted(sample, sample.trust * np.where(central, 1.0, TRACE))


def _is_exact(sample: _Sample, coefficients: np.ndarray) -> np.ndarray:
    if sample.support.counts:
        return np.zeros(len(coefficients), bool)
    misses = np.abs(sample.linked - _times(sample.columns, coefficients))
    exact = misses.max(axis=1) < _EXACT * np.ptp(sample.linked + sample.offset, axis=1)
    return exact & (sample.lengths > coefficients.shape[1])
