"""Wald and likelihood-ratio tests of a maximum-likelihood fit.

Wald tests work in theta. The covariance of the reported coefficients can have lost all its digits, as it has
for a calendar year and its square.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, special
from statsmodels.stats.contrast import ContrastResults, WaldTestResults

from propreg.arguments import several
from propreg.assess.anova import level_test
from propreg.assess.constraints import constraints
from propreg.assess.nested_groups import holds_groups, ratio_pvalue
from propreg.errors import ConvergenceWarning, DataWarning, PropregError, listed, unknown, warn, warn_unused
from propreg.inference.estimated import Estimated, highest_likelihood
from propreg.inference.estimates import Maximum
from propreg.inference.options import MODEL_BASED
from propreg.inference.wald import WaldEstimate
from propreg.model.aliased import all_names
from propreg.model.model import Model
from propreg.model.predictors import Predictor

# How far below 0 a likelihood-ratio statistic may fall through the optimiser's error, and through an integral's.
_OPTIMISER_ERROR, _INTEGRAL_ERROR = 1e-4, 0.1


class LikelihoodRatio(NamedTuple):
    """A likelihood-ratio test, in the order of statsmodels' `compare_lr_test`."""

    statistic: float
    pvalue: float
    df: float


class _Linear(NamedTuple):
    """Hypotheses as `slopes @ point + shifts`. The point is the parameters, and any levels that they involve."""

    slopes: np.ndarray
    shifts: np.ndarray
    point: np.ndarray
    covariance: np.ndarray


class _NoTest(PropregError):
    """A well-formed hypothesis whose Wald statistic is not chi-square."""


def _constraints(fit: Estimated, hypotheses: Any) -> tuple[np.ndarray, np.ndarray]:
    """R and q of hypotheses about `params`, with a column of R for each of the model's names."""
    names = pd.Index(all_names(fit.model))
    matrix, values = constraints(hypotheses, names.tolist())
    estimated = names.isin(fit.model.names)
    if (lacking := matrix.any(axis=0) & ~estimated).any():
        raise PropregError(
            f"There is no estimate of {listed(names[lacking])}, which the summary lists as aliased, so no test can "
            "involve it. Test the other coefficients, or use `contrasts`."
        )
    return matrix[:, estimated], values


def t_test(fit: Estimated, hypotheses: Any) -> ContrastResults:
    """See `Fit.t_test`."""
    maximum = fit.theta.maximum("`t_test`")
    matrix, values = _constraints(fit, hypotheses)
    slopes, shifts, point, covariance = _in_theta(fit, matrix)
    effects = slopes @ point + shifts
    if maximum.infinite is not None:
        with np.errstate(invalid="ignore"):
            effects += np.where(matrix != 0, matrix * maximum.infinite, 0).sum(axis=1)
    sds = np.sqrt(np.maximum(np.sum(slopes @ covariance * slopes, axis=1), 0))
    sds[matrix[:, ~maximum.regular].any(axis=1) | (sds == 0)] = np.nan
    z = np.where(_out_of_range(fit.model, matrix, values), np.nan, (effects - values) / sds)
    if math.isfinite(maximum.df):
        return ContrastResults(effect=effects, t=z, sd=sds, df_denom=maximum.df)
    return ContrastResults(effect=effects, statistic=z, sd=sds, df_denom=fit.df_resid, distribution="norm")


def wald_test(fit: Estimated, hypotheses: Any, use_f: bool | None = None, scalar: bool = True) -> ContrastResults:
    """See `Fit.wald_test`."""
    fit.theta.maximum("`wald_test`")
    chi2, df = _wald(fit, *_constraints(fit, hypotheses))
    statistic: Any = chi2 if scalar else np.full((1, 1), chi2)
    few = math.isfinite(fit.theta.df)
    if not (few if use_f is None else use_f):
        return ContrastResults(statistic=statistic, df_denom=df, distribution="chi2", dist_args=(df,))
    clusters = fit.model.tally.clusters
    usual = min(clusters) - 1 if clusters else fit.df_resid
    return ContrastResults(F=statistic / df, df_num=df, df_denom=fit.theta.df if few else usual)


def wald_test_terms(
    fit: Estimated,
    skip_single: bool = False,
    extra_constraints: Iterable[tuple[str, Any]] | None = None,
    combine_terms: Sequence[str] | None = None,
    scalar: bool = True,
) -> WaldTestResults:
    """See `Fit.wald_test_terms`."""
    warn_unused("on `wald_test_terms`, whose table holds scalars", scalar=not scalar)
    fit.theta.maximum("`wald_test_terms`")
    terms = _terms(fit.model)
    tests: list[tuple[str, Any]] = [(name, rows) for name, rows in terms if len(rows) > 1 or not skip_single]
    for part in () if combine_terms is None else several(combine_terms):
        if not (found := [rows for name, rows in terms if str(part) in name]):
            raise unknown("term in `combine_terms`", part, dict(terms))
        tests.append((part, np.vstack(found)))
    for extra in () if extra_constraints is None else several(extra_constraints):
        if not isinstance(extra, tuple | list) or len(extra) != 2:
            raise PropregError(f"`extra_constraints` must be a list of (label, hypotheses), but holds {extra!r:.200}.")
        tests.append((extra[0], extra[1]))
    results = []
    for _, hypotheses in tests:
        matrix, values = _constraints(fit, hypotheses)
        try:
            chi2, df = _wald(fit, matrix, values)
        except _NoTest:
            chi2, df = math.nan, len(matrix)
        results.append((chi2, special.chdtrc(df, chi2), df))
    apart = {each.name: (each.statistic, each.pvalue, each.df) for each in fit.estimate.smooths}
    if (factor := fit.model.factor) is not None:
        test = level_test(fit, factor)
        apart[factor.coding["term"]] = test.statistic, special.chdtrc(test.df, test.statistic), test.df
    table = pd.DataFrame(
        [*results, *apart.values()],
        [*(name for name, _ in tests), *apart],
        ["statistic", "pvalue", "df_constraint"],
    )
    if math.isinf(fit.theta.df):
        return WaldTestResults(None, "chi2", None, table=table)
    table["statistic"] /= table["df_constraint"]
    table["pvalue"] = special.fdtrc(table["df_constraint"], fit.theta.df, table["statistic"])
    return WaldTestResults(None, "F", None, table=table.assign(df_denom=fit.theta.df))


def _terms(model: Model) -> list[tuple[str, np.ndarray]]:
    """Each term of each formula, with the rows of R that pick its coefficients."""
    names, terms = np.array(all_names(model)), []
    for slot, predictor in enumerate(model.predictors):
        if not predictor.constant:
            design = predictor.design
            for term, columns in design.terms.items():
                name = f"{predictor.name}_{term}" if slot else term
                name = predictor.names[columns][0] if design.names[columns] == (term,) else name
                terms.append((name, 1.0 * (np.array(predictor.names[columns])[:, None] == names)))
    return terms


def _in_theta(fit: Estimated, matrix: np.ndarray) -> _Linear:
    """R params in terms of theta: exact for coefficients, and by the delta method for a natural scale."""
    model, theta, on_levels = fit.model, fit.theta.point, np.zeros((len(matrix), 0))
    if model.factor is not None:
        matrix, on_levels = model.factor.unreported(matrix)
    *by_predictor, on_variances = np.split(matrix, np.cumsum([len(each.names) for each in model.predictors]), axis=1)
    slopes, shifts = [], np.zeros(len(matrix))
    for predictor, own in zip(model.predictors, by_predictor, strict=True):
        span, jacobian = predictor.span, predictor.basis.inverse[: len(predictor.names)]
        if predictor.constant:
            jacobian = jacobian * predictor.link.rate(theta[span])
            # A boundary estimate can be infinite, and must not spoil the rows that leave it out.
            used = own[:, 0] != 0
            shifts[used] += own[used] @ (predictor.reported(theta) - jacobian @ theta[span])
        slopes.append(own @ jacobian)
    levels, count = np.flatnonzero(on_levels.any(axis=0)), model.layout.n_parameters
    assert isinstance(fit.theta, WaldEstimate)
    point, covariance = np.r_[theta[:count], theta[count + levels]], fit.theta.covariance_with(levels)
    return _Linear(np.hstack([*slopes, on_variances, on_levels[:, levels]]), shifts, point, covariance)


def _out_of_range(model: Model, matrix: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Which hypotheses put a constant, an sd or a correlation at or past an end of its range, as "p = 0" does."""
    found = np.zeros(len(matrix), dtype=bool)
    ranges = {each.names[0]: (each.parameter.low, each.parameter.high) for each in model.predictors if each.constant}
    for grouping in model.groupings:
        ranges |= {name: (0, math.inf) if j < grouping.rank else (-1, 1) for j, name in enumerate(grouping.names)}
    for name, (low, high) in ranges.items():
        column = matrix[:, model.names.index(name)]
        alone = (column != 0) & (np.count_nonzero(matrix, axis=1) == 1)
        asked = values[alone] / column[alone]
        found[alone] = (asked <= low) | (asked >= high)
    return found


def _independent(matrix: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The places of hypotheses that imply all the others."""
    scaled = matrix / np.where(matrix.any(axis=0), np.abs(matrix).max(axis=0), 1)
    sizes = np.linalg.norm(scaled, axis=1)
    root, order = linalg.qr(scaled.T / sizes, mode="r", pivoting=True)
    rank = np.count_nonzero(np.abs(np.diag(root)) > 1e-13)
    mixing = linalg.solve_triangular(root[:rank, :rank], root[:rank, rank:])
    kept, implied = np.split((values / sizes)[order], [rank])
    if (np.abs(kept @ mixing - implied) > 1e-9 * np.abs(values / sizes).max()).any():
        raise PropregError("The hypotheses contradict one another, so no parameters meet them all. Leave one out.")
    return np.sort(order[:rank])


def _wald(fit: Estimated, matrix: np.ndarray, values: np.ndarray) -> tuple[float, int]:
    """The chi-square statistic and its degrees of freedom."""
    maximum, names = fit.theta.maximum(), np.array(fit.model.names)
    if (lacking := matrix.any(axis=0) & ~maximum.regular).any():
        raise _NoTest(
            f"There is no standard error for {listed(names[lacking])}, so no Wald test can involve it: the summary "
            "says why. Test the other parameters, or use `lr_test` or `compare`."
        )
    if (outside := _out_of_range(fit.model, matrix, values)).any():
        raise _NoTest(
            f"The hypothesis puts {listed(names[matrix[outside].any(axis=0)])} at or past an end of its range, where "
            "the Wald statistic is not chi-square. Fit the simpler model, and use `lr_test` or `compare`."
        )
    kept = _independent(matrix, values)
    slopes, shifts, point, covariance = _in_theta(fit, matrix[kept])
    sds = np.sqrt(np.diag(covariance))
    units = np.where(sds > 0, sds, 1)
    # The same hypotheses along orthonormal directions, whose covariance is as well conditioned as theta's.
    directions, root = np.linalg.qr((slopes * units).T)
    gaps = directions.T @ (point / units) + linalg.solve_triangular(root, shifts - values[kept], trans="T")
    variances, axes = np.linalg.eigh(directions.T @ (covariance / np.outer(units, units)) @ directions)
    if variances[0] < 1e-11:
        raise _NoTest(
            f"The covariance of these {len(kept)} hypotheses is singular, as it is with no more clusters than "
            "hypotheses. Test fewer at once."
        )
    return float(np.sum((gaps @ axes) ** 2 / variances)), len(kept)


def lr_test(fit: Estimated, smaller: Estimated) -> LikelihoodRatio:
    """See `Fit.lr_test`."""
    if not isinstance(smaller, Estimated):
        raise PropregError(f"`smaller` must be a fit from `propreg`, not a {type(smaller).__name__}.")
    maxima = fit.theta.maximum("`lr_test`"), smaller.theta.maximum("`lr_test`")
    statistic = 2 * (highest_likelihood(fit, "`lr_test`") - highest_likelihood(smaller, "`lr_test`"))
    _check_alike(fit.model, smaller.model)
    statistic -= 2 * _unshared_correction(*maxima)
    if outside := _not_nested(fit.model, smaller.model):
        if not _not_nested(smaller.model, fit.model):
            raise PropregError("`smaller` is the larger of the two nested fits. Call larger.lr_test(smaller).")
        raise PropregError(
            f"The fits are not nested: the terms or offsets for {listed(outside)} in `smaller` are no special case of "
            "those in this fit, on the same rows. Use `compare`, which ranks any fits of one response by AIC."
        )
    df: float = fit.model.layout.n_estimated - smaller.model.layout.n_estimated
    if df == 0:
        raise PropregError("The two fits are the same model, so there is nothing to test. Drop a term from `smaller`.")
    if fit.estimate.smooths or smaller.estimate.smooths:
        # A curve that has shrunk to a line adds next to no freedom, and a chi-square of that would reject on a hair.
        df = max(df - _penalised_away(fit) + _penalised_away(smaller), 1.0)
    elif statistic < -(_INTEGRAL_ERROR if fit.model.groupings else _OPTIMISER_ERROR):
        warn(
            f"The larger fit's log-likelihood is {-statistic / 2:.3g} below the smaller's, so it is at a lesser "
            "optimum or on a guard, and the test means nothing. See its summary.",
            ConvergenceWarning,
        )
    if any(each.cov_type not in MODEL_BASED for each in maxima):
        warn("The likelihood ratio takes no account of `cov_type`. Use `wald_test` for a robust test.", DataWarning)
    for big, small in zip(fit.model.predictors, smaller.model.predictors, strict=True):
        if big.width > small.width and (_on_boundary(fit, big) or _on_boundary(smaller, small)):
            warn(f"{big.name} is on a boundary, where the ratio is not chi-square. Prefer `compare`.", DataWarning)
    return LikelihoodRatio(statistic, ratio_pvalue(fit.model, smaller.model, statistic, df), df)


def _unshared_correction(large: Maximum, small: Maximum) -> float:
    """If only one of two mixed fits has had quadrature, they are compared under the approximation that both have."""
    if large.conditional is None or small.conditional is None:
        return 0.0
    ours, theirs = large.conditional.correction, small.conditional.correction
    return (ours or 0.0) - (theirs or 0.0) if None in (ours, theirs) else 0.0


def _penalised_away(fit: Estimated) -> float:
    """How many of the smooths' coefficients do not count in their tests."""
    return float(np.nansum([each.max_edf - each.df for each in fit.estimate.smooths]))


def _on_boundary(fit: Estimated, predictor: Predictor) -> bool:
    """Whether the parameter is at an end of its range. Separation is no such thing, and leaves the test valid."""
    maximum = fit.theta.maximum()
    lacking = ~maximum.regular if maximum.infinite is None else ~maximum.regular & (maximum.infinite == 0)
    return bool(lacking[fit.model.layout.places(predictor.span)].any())


def _check_alike(large: Model, small: Model) -> None:
    for what, one, other in (
        ("families", large.family.title.lower(), small.family.title.lower()),
        ("links", large.link.name, small.link.name),
        ("bounds", large.bounds or (0, 1), small.bounds or (0, 1)),
    ):
        if one != other:
            raise PropregError(
                f"The fits have different {what}, {one} and {other}, so their likelihood ratio is not chi-square. "
                "Use `compare`, which ranks them by AIC."
            )
    if large.groupings and small.groupings and large.group_law != small.group_law:
        raise PropregError(
            f"The fits have different laws for their group effects, {large.group_law} and {small.group_law}, so "
            "neither is a special case of the other. Use `compare`, which ranks them by AIC."
        )
    if large.nobs != small.nobs:
        raise PropregError(
            f"The fits use different rows: {large.nobs:,} and {small.nobs:,}. Fit both to the same data, with the "
            "rows that have a missing value in either model dropped first."
        )
    if not np.array_equal(large.endog, small.endog):
        raise PropregError(
            f"The fits' responses, {large.endog_names} and {small.endog_names}, differ in their values or their order. "
            "Fit both to the same rows of the same response."
        )
    ours, theirs = (1.0 if each.weights is None else each.weights for each in (large, small))
    if np.any(ours != theirs):
        raise PropregError("The fits have different `weights`. Give both the same.")


def _not_nested(large: Model, small: Model) -> list[str]:
    """The parameters for which `small` can have a linear predictor that `large` cannot."""
    outside = []
    for big, little in zip(large.predictors, small.predictors, strict=True):
        (basis, offset), (columns, other_offset) = _spanned(big, large.nobs), _spanned(little, small.nobs)
        if little.factor is not None:
            # Effects at random lie in another design's span only if all effects do.
            effects = np.random.default_rng(0).standard_normal(little.factor.width)
            columns = np.column_stack([columns, effects[little.factor.levels(little.design)]])
        columns = np.column_stack([columns, other_offset - offset])
        basis, left = _within_levels(big, basis), _within_levels(big, columns)
        left = left - basis @ np.linalg.lstsq(basis, left)[0]
        sizes = np.linalg.norm(columns, axis=0)
        # Offsets that differ by rounding alone are the same.
        sizes[-1] += 1e-6 * np.linalg.norm(offset)
        if (np.linalg.norm(left, axis=0) > 1e-6 * sizes).any() or not holds_groups(big, little):
            outside.append(big.name)
    return outside


def _spanned(predictor: Predictor, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """A predictor's orthonormal columns and its offset."""
    return predictor.matrix(), np.zeros(rows) if predictor.offset is None else predictor.offset


def _within_levels(predictor: Predictor, columns: np.ndarray) -> np.ndarray:
    """What the predictor's large factor, if it has one, cannot fit of the columns."""
    if (factor := predictor.factor) is None:
        return columns
    design = predictor.design
    levels = factor.levels(design)
    return columns - factor.cross(design, 1 / np.bincount(levels)[levels], columns)[levels]
