"""What a fit says of each smooth: its effective degrees of freedom, a test, and whether its basis is large enough."""

import math

import numpy as np
from scipy import special

from propreg.formula import SmoothTerm
from propreg.inference.estimates import SmoothSummary
from propreg.inference.ml.smoothing import SmoothedOptimum
from propreg.inference.theta import evenly_spaced
from propreg.model.model import Model
from propreg.model.penalties import Quadratic, Smooth

#: A smooth's size, and the quantiles of its variables, are measured on at most this many of its rows.
_MOST_ROWS = 5000
#: The effective degrees of freedom are averaged over at most this many draws of the sds.
_MOST_DRAWS = 100
#: Directions with less than this share of a curve's greatest variance are not estimated, and are left out of its test.
_NO_VARIANCE = 1e-10
#: Residuals are pooled in cells this many times finer than the basis, along one variable and along each of several.
_FINER_CURVE, _FINER_SURFACE = 3, 2
#: A basis is too small if the cells' pattern is this many standard errors strong, and is this share of the variance.
#: The second limit keeps very large data from raising a warning over a trifle.
_CLEAR_PATTERN, _MATERIAL_PATTERN = 3.5, 0.002


def summarise_smooths(
    model: Model, theta: np.ndarray, covariance: np.ndarray, quadratic: Quadratic, sds: np.ndarray, df: float = math.inf
) -> tuple[SmoothSummary, ...]:
    """From theta's estimate and covariance, and the smooths' sds, shaped (draw, sd). `df` is that of Wald tests."""
    penalty = model.penalty
    slots = {smooth.slot for smooth in penalty.smooths}
    # With F = (H + S)^-1 H, the edf are the diagonal of F. That of 2F - F^2 also allows for the penalty's bias.
    shrinkages = (quadratic.conditional(each)[1] for each in penalty.precision(evenly_spaced(sds, _MOST_DRAWS)))
    edf, test_df = np.ones((2, model.layout.fixed.stop))
    edf[penalty.positions], test_df[penalty.positions] = np.mean(
        [(1 - each.diagonal(), 1 - (each * each).sum(axis=1)) for each in shrinkages], axis=0
    )
    scores, curvatures = (
        {slot: model.row_weights * model.likelihood.each_row(theta, what, slot=slot)[0] for slot in slots}
        for what in ("score", "curvature")
    )
    summaries = []
    for smooth in penalty.smooths:
        weights = np.nan_to_num(np.abs(curvatures[smooth.slot]), posinf=0)
        statistic, rank = _wald(smooth, theta, covariance, weights, float(test_df[smooth.positions].sum()))
        pvalue = special.chdtrc(rank, statistic) if math.isinf(df) else special.fdtrc(rank, df, statistic / rank)
        # A smooth that a boundary holds at 0 has no covariance, and uses no degrees of freedom.
        own_edf = max(float(edf[smooth.positions] @ (covariance.diagonal()[smooth.positions] > 0)), 0.0)
        too_small = own_edf > 0 and _leaves_pattern(smooth.term, scores[smooth.slot])
        summaries.append(
            SmoothSummary(smooth.name, own_edf, len(smooth.positions), statistic, rank, float(pvalue), too_small)
        )
    return tuple(summaries)


def summarise_optimum(
    model: Model, optimum: SmoothedOptimum, theta: np.ndarray, covariance: np.ndarray, df: float = math.inf
) -> tuple[SmoothSummary, ...]:
    """`summarise_smooths`, at the smoothness that maximum likelihood has chosen."""
    return summarise_smooths(model, theta, covariance, optimum.quadratic, optimum.sds[None], df)


def small_basis_warnings(model: Model, summaries: tuple[SmoothSummary, ...]) -> list[str]:
    """A message for each smooth whose k is too small."""
    messages = []
    for smooth, summary in zip(model.penalty.smooths, summaries, strict=True):
        if summary.too_small:
            sizes = smooth.term.sizes
            now, doubled = (", ".join(str(times * k) for k in sizes) for times in (1, 2))
            now, doubled = (each if len(sizes) == 1 else f"c({each})" for each in (now, doubled))
            messages.append(
                f"k = {now} looks too small for {smooth.name}: the residuals still follow "
                f"{' and '.join(smooth.term.variables)}. Raise k, say to k = {doubled}. If that changes little, the "
                "formula lacks a term, or neighbouring rows are not independent."
            )
    return messages


def _wald(
    smooth: Smooth, theta: np.ndarray, covariance: np.ndarray, weights: np.ndarray, rank: float
) -> tuple[float, float]:
    """Wood's (2013) statistic for a smooth that is 0 in every row, and its degrees of freedom.

    It is f' V^- f for the curve f at the rows, where V^- inverts f's covariance on its `rank` leading axes. With z for
    f's standardised coordinates on those, and rank = r + v, that is z_1^2 + ... + z_r^2 + v z_(r+1)^2, plus a cross
    term sqrt(2 v (1 - v)) z_r z_(r+1) that gives it the mean and variance of a chi-squared. The sign of the cross term
    is arbitrary, so we leave it out, which makes the test a little conservative. The rows are weighted by their
    information, so that one which the fit discounts does not choose the axes.
    """
    predictor, columns = smooth.predictor, smooth.term.columns
    rows = evenly_spaced(smooth.term.rows, _MOST_ROWS)
    values = predictor.design.matrix[np.ix_(rows, columns)] * np.sqrt(weights[rows, None])
    to_curve = np.linalg.qr(values, mode="r") @ predictor.basis.inverse[columns]
    variances, axes = np.linalg.eigh(to_curve @ covariance[predictor.span, predictor.span] @ to_curve.T)
    kept = np.flatnonzero(variances > _NO_VARIANCE * variances[-1])[::-1]
    if not kept.size:
        return math.nan, math.nan
    rank = min(max(rank, 1.0), len(kept))
    squares = (to_curve @ theta[predictor.span] @ axes[:, kept]) ** 2 / variances[kept]
    return float(squares @ np.clip(rank - np.arange(len(kept)), 0, 1)), float(rank)


def _leaves_pattern(term: SmoothTerm, scores: np.ndarray) -> bool:
    """Whether neighbouring rows have like scores, as they do if the truth bends faster than the basis can.

    The statistic is the sum of u_i u_j over the pairs of rows that share a cell. Its variance is twice the sum of
    u_i^2 u_j^2 over the same pairs, whatever the scores' law, so no single wild row can raise it.
    """
    rows = term.rows
    scores = scores if term.multiplier is None else (scores * term.multiplier)[rows]
    finer = _FINER_CURVE if len(term.sizes) == 1 else _FINER_SURFACE
    cells, can_grow = np.zeros(len(rows), dtype=np.int64), False
    for x, k in zip(term.covariates[rows].T, term.sizes, strict=True):
        ordered = np.sort(evenly_spaced(x, _MOST_ROWS))
        edges = np.unique(evenly_spaced(ordered, finer * k))
        cells = cells * (len(edges) + 1) + edges.searchsorted(x, side="right")
        can_grow = can_grow or len(np.unique(ordered)) > k
    if not (can_grow and (largest := np.abs(scores).max()) > 0):
        return False
    scores = scores / largest
    squares = scores * scores
    counts, sums, cell_squares = (np.bincount(cells, each) for each in (None, scores, squares))
    products = sums @ sums - cell_squares.sum()
    variance = 2 * max(cell_squares @ cell_squares - squares @ squares, 0.0)
    material = _MATERIAL_PATTERN * (counts @ counts - len(rows)) * squares.mean()
    return bool(variance > 0 and products > max(_CLEAR_PATTERN * math.sqrt(variance), material))
