"""A quick, robust linear fit on the link's scale, and the response's rounding."""

import numpy as np
from scipy import linalg

from propreg.errors import PropregError
from propreg.families.base import Family, Pilot
from propreg.families.supports import Response
from propreg.formula import Design
from propreg.model.basis import Basis
from propreg.numerics.links import Link

_SD_PER_MAD = 1.4826


def run_pilot(
    family: Family, link: Link, response: Response, design: Design, basis: Basis, weights: np.ndarray | None
) -> tuple[Pilot, np.ndarray]:
    """The pilot's findings, and its coefficients in the basis."""
    support, width = family.support, design.matrix.shape[1]
    every_y, continuous = support.working(response)
    used = np.flatnonzero(continuous)
    counts = np.broadcast_to(1.0, every_y.shape) if weights is None else weights
    grid, heaped, thinning = 0.0, 0.0, np.broadcast_to(1.0, used.shape)
    if family.robust and not support.counts:
        grid, heaped, thinning = _ties(every_y[used], counts[used], max(width, 1))

    most = max(1000, 30 * width)
    picked = np.random.default_rng(0).integers(used.size, size=most) if used.size > 2 * most else np.arange(used.size)
    rows = used[picked]
    y, copies, q = every_y[rows], counts[rows] * thinning[picked], design.matrix[rows] @ basis.inverse
    offset = 0.0 if design.offset is None else design.offset[rows]
    linked, unit_sd = link(y), support.unit_sd(y)
    target = linked - offset
    # One step of a GLM's iteration from mu = y. The cap keeps a lone row in the middle from outweighing the rest.
    precision = (link.rate(linked) / unit_sd) ** 2 + 1e-200
    precision = np.clip(precision / _quantile(precision, copies, 0.75), 1e-12, 1.0)
    middle = _quantile(target, copies * precision, 0.5)
    breadth = _SD_PER_MAD * _quantile(np.abs(target - middle), copies * precision, 0.5) or target.std()
    if link.name != "identity":
        # The cauchit of a response near a bound is so vast that it would swamp the fit at any weight.
        target = np.clip(target, middle - 1e4 * breadth, middle + 1e4 * breadth)

    def residuals(y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mu = link.inverse(eta)
        mu = mu if link.name == "identity" else np.clip(mu, 1e-100, 1 - 1e-16)
        return (y - mu) / support.unit_sd(mu), mu

    grid_step = grid / np.sqrt(np.average(unit_sd**2, weights=copies))
    least = max(0.3 * grid_step, 1e-15 * np.abs(y).max(), 1e-10 * min(breadth, np.ptp(y)))
    leverage = np.minimum(1.0, 4 * max(width, 1) / np.maximum((q * q).sum(axis=1), 1e-300)) ** 2
    # As many residuals as coefficients can be fitted away, so the scale is read from a little above the median.
    level = min(0.5 + 0.5 * width / len(y), 0.9)
    trust, scale = np.ones(len(y)), np.inf
    for _ in range(25):
        weight = copies * precision * leverage * trust
        gram = (q.T * weight) @ q + 1e-12 * weight.sum() * np.eye(width)
        theta = middle * basis.level
        theta = theta + (linalg.lapack.dposv(gram, (weight * (target - q @ theta)) @ q)[1] if width else 0)
        residual = residuals(y, q @ theta + offset)[0]
        previous, scale = scale, max(_SD_PER_MAD * _quantile(np.abs(residual), copies, level), least)
        if abs(scale / previous - 1) < 0.02:
            break
        trust = 1 / (1 + (residual / (2.4 * scale)) ** 2)

    if not support.counts and len(y) > width and np.abs(linked - offset - q @ theta).max() < 1e-10 * np.ptp(linked):
        raise PropregError(
            "The formula fits the response exactly, which leaves no spread to estimate. Check whether a term repeats "
            "the response or is computed from it."
        )
    centre = float(np.average(q @ theta, weights=copies))
    extent = max(breadth, float(np.linalg.norm(theta - centre * basis.level)), least)
    rms = max(float(np.sqrt(np.average(residual**2, weights=copies))), least)
    worst = 1.0
    if family.robust or link.name == "identity":
        eta = design.matrix @ (basis.inverse @ theta) + (0.0 if design.offset is None else design.offset)
        deviance = support.deviance(every_y[used], residuals(every_y[used], eta[used])[1])
        worst = max(1.0, deviance.max() / scale**2)
        if link.name == "identity":
            # One unbounded response outside the sample can outweigh all that are in it.
            rms = max(float(np.sqrt(np.average(deviance, weights=weights))), least)
    ends = (0.0, 0.0)
    if used.size < every_y.size:
        ends = (np.average(every_y == 0, weights=weights), np.average(every_y == 1, weights=weights))
    # Spread out as densely as a normal's peak, the heaped rows would fill a cell of this width.
    step = max(grid_step, 2.5 * min(heaped, 0.6) * scale)
    mean = float(np.average(y, weights=copies))
    return Pilot(centre, extent, scale, rms, worst, step, ends, bool(design.groups), mean), theta


def _quantile(values: np.ndarray, weights: np.ndarray, level: float) -> float:
    """As numpy's weighted quantile, at a tenth of its cost on small arrays."""
    order = values.argsort()
    running = weights[order].cumsum()
    return float(values[order[running.searchsorted(level * running[-1])]])


def _ties(y: np.ndarray, counts: np.ndarray, width: int) -> tuple[float, float, np.ndarray]:
    """The step of the grid that y lies on, or 0; the share of rows in heaps; and weights that flatten the heaps.

    A heap is a value that far more rows have than have its neighbours. A fit can thread `width` of them.
    """
    values, position = np.unique(y, return_inverse=True)
    tally, gaps = np.bincount(position, counts), np.diff(values)
    beside = np.maximum(np.r_[0, tally[:-1]], np.r_[tally[1:], 0])
    heap = (tally > 3 * beside) & (tally > 0.03 * tally.sum())
    heaped = np.sort(tally[heap])[-width:].sum() / tally.sum()

    backing, grid = np.minimum(tally[:-1], tally[1:]), 0.0
    for step in (_quantile(gaps, backing, 0.5), _quantile(gaps, backing, 0.2), gaps.min()):
        steps = gaps / max(step, 1e-15 * gaps.max())
        if np.average(np.abs(steps - np.maximum(np.round(steps), 1)) < 0.02, weights=backing) > 0.8:
            grid = step
            break
    return grid, heaped, np.where(heap, beside / tally, 1.0)[position]
