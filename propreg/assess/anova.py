"""A Wald test for each term, of type II or III as in R's car."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, special

from propreg.errors import DataWarning, PropregError, listed, warn
from propreg.formula import Design
from propreg.formula.aliases import ALIASES
from propreg.formula.encoder import Encoder
from propreg.formula.values import Contrast
from propreg.inference.absorbed import AbsorbedEstimate
from propreg.inference.estimated import Estimated
from propreg.inference.uncertain import Uncertain
from propreg.model.predictors import Predictor
from propreg.model.terms import FactorTerm

# A covariance is singular if its least eigenvalue is under this share of its greatest, once scaled to a correlation.
_SINGULAR = 1e-11
# Unit directions with a singular value under this are dependent, as those of aliased columns are.
_DEPENDENT = 1e-13
# A posterior's test of a large factor needs this many draws for each of its levels.
_DRAWS_A_LEVEL = 4


class TermTest(NamedTuple):
    statistic: float
    df: float


def anova(fit: Estimated, kind: int | str) -> pd.DataFrame:
    """See `Fit.anova`."""
    if not isinstance(kind, str | int | float | np.number) or kind not in (2, 3, "2", "3", "II", "III"):
        raise PropregError(f"`type` must be 2 or 3, not {kind!r}. For sequential tests use `lr_test`.")
    model, third = fit.model, kind in (3, "3", "III")
    designs, data = model.frame.designs, model.frame.data
    if third or ALIASES in model.frame.encoder.state:
        # A term can stand in for another's aliased columns, so a test of either must see them all.
        encoder = model.frame.encoder.with_aliases()
        designs = (_sum_coded(encoder) if third else encoder).encode(data, groups=False).designs
    tests, smooths = {}, list(zip(model.penalty.smooths, fit.estimate.smooths, strict=True))
    for slot, predictor in enumerate(model.predictors):
        if not predictor.constant:
            for term, test in _tests(fit, predictor, designs[predictor.name], third):
                tests[f"{predictor.name}_{term}" if slot else term] = test
            tests |= {own.name: TermTest(own.statistic, own.df) for smooth, own in smooths if smooth.slot == slot}
    statistic, df = np.reshape(list(tests.values()), (-1, 2)).T
    # With few clusters, the statistic over its df is F.
    pvalue = (
        special.chdtrc(df, statistic) if np.isinf(fit.theta.df) else special.fdtrc(df, fit.theta.df, statistic / df)
    )
    df = df if smooths else df.astype(int)
    table = pd.DataFrame({"statistic": statistic, "df": df, "pvalue": pvalue}, pd.Index(list(tests), name="term"))
    if (lacking := np.isnan(statistic)).any():
        table.attrs["reason"] = (
            f"There is no Wald test of {listed(table.index[lacking])}: a coefficient is aliased or has no standard "
            "error, as the summary says, or the clusters or draws are too few for its df. Try `lr_test`."
        )
        warn(table.attrs["reason"], DataWarning)
    return table


def _sum_coded(encoder: Encoder) -> Encoder:
    """The encoder with every factor's levels about their average. One that is coded with too few columns stays."""
    codings = dict(encoder.codings)
    for text, coding in encoder.codings.items():
        if (coding.contrast.width or len(coding.contrast.columns)) in (0, len(coding.levels) - 1):
            codings[text] = coding._replace(contrast=Contrast("sum"))
    return replace(encoder, codings=codings)


def _tests(fit: Estimated, predictor: Predictor, design: Design, third: bool) -> Iterator[tuple[str, TermTest]]:
    """Each term is tested given all others, or for type II given all that do not contain it.

    Let W(S) be the Wald statistic for dropping the terms S. Then type III is W(term), and type II is
    W(term and those that contain it) - W(those that contain it).
    """
    variables, own = fit.model.frame.encoder.term_variables(predictor.name), predictor.matrix()
    coefficients = fit.theta.uncertain(fit.theta.probes_without_groups()[:, predictor.span])
    # Each of the design's columns, as a direction in theta.
    directions = np.linalg.solve(own.T @ own, own.T @ design.matrix)
    errors = pd.Series(fit.theta.reported_se(), fit.model.names)[list(predictor.names)].to_numpy()

    def dropping(terms: list[str]) -> TermTest:
        columns = [j for term in terms for j in range(design.terms[term].start, design.terms[term].stop)]
        return _wald(coefficients, np.delete(directions, columns, axis=1)) if columns else TermTest(0.0, 0)

    for term, parts in variables.items():
        if predictor.factor is not None and term == predictor.factor.coding["term"]:
            yield term, level_test(fit, predictor.factor)
            continue
        containing = [] if third else [other for other, theirs in variables.items() if parts < theirs]
        with_term, without = dropping([term, *containing]), dropping(containing)
        own_errors = errors[predictor.design.terms.get(term, slice(0))]
        regular = not np.isnan(own_errors).any() and with_term.df > without.df
        if third and any(parts < theirs for theirs in variables.values()):
            # With an empty cell, the average over the other factors that type III tests has no estimate.
            regular &= with_term.df == design.terms[term].stop - design.terms[term].start
        statistic = max(with_term.statistic - without.statistic, 0) if regular else np.nan
        yield term, TermTest(statistic, with_term.df - without.df)


def level_test(fit: Estimated, factor: FactorTerm) -> TermTest:
    """The test that all levels of a large factor have the same effect."""
    df = factor.width - 1
    if isinstance(fit.theta, AbsorbedEstimate):
        return TermTest(fit.theta.equal_levels(), df)
    # The inverse of a covariance from n draws is too large by the factor (n - 1) / (n - df - 2), which must be modest.
    gaps = np.diff(fit.theta.draws[:, factor.span], axis=1)
    if (n := len(gaps)) < _DRAWS_A_LEVEL * df:
        return TermTest(np.nan, df)
    mean = gaps.mean(axis=0)
    return TermTest(float(mean @ np.linalg.solve(np.cov(gaps.T), mean)) * (n - df - 2) / (n - 1), df)


def _wald(coefficients: Uncertain, kept: np.ndarray) -> TermTest:
    """The test that the coefficients lie in the span of the `kept` directions."""
    kept = kept[:, kept.any(axis=0)]
    hypotheses = (
        linalg.null_space((kept / np.linalg.norm(kept, axis=0)).T, _DEPENDENT) if kept.size else np.eye(len(kept))
    )
    if not hypotheses.size:
        return TermTest(0.0, 0)
    gaps = coefficients.apply(lambda values: values @ hypotheses)
    if not (gaps.se > 0).all():
        return TermTest(np.nan, hypotheses.shape[1])
    variances, axes = np.linalg.eigh(gaps.covariance / np.outer(gaps.se, gaps.se))
    if variances[0] < _SINGULAR * variances[-1]:
        return TermTest(np.nan, len(variances))
    return TermTest(float(np.sum((gaps.estimate / gaps.se @ axes) ** 2 / variances)), len(variances))
