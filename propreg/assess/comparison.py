"""Rank fits of the same data by an information criterion."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import optimize, special

from propreg.assess import criteria
from propreg.assess.criteria import Criterion
from propreg.assess.kfold import group_codes, kfold
from propreg.assess.loo import cross_validated, high_k_text
from propreg.checks import choice
from propreg.errors import ConvergenceWarning, PropregError, warn, warn_unused
from propreg.inference.estimated import Estimated, log_likelihood

_CRITERIA = {"nuts": ("waic", "loo", "dic", "kfold"), "ml": ("aic", "bic", "kfold")}


def compare(
    fits: Mapping[Any, Estimated],
    ic: str | None = None,
    *,
    k: int | None = None,
    groups: str | ArrayLike | None = None,
    seed: int | None = None,
) -> pd.DataFrame:
    """Rank fits of the same rows and response, best first.

    Parameters
    ----------
    fits
        A dict from names to fits, all by one method.
    ic
        "waic" (the default), "loo" or "dic" for Bayesian fits; "aic" (the default) or "bic" under "ml"; or "kfold".
    k, groups, seed
        Those of `Fit.kfold`. All the fits get the same folds, and by default the seed is 0.

    Returns
    -------
    A DataFrame by name. `value` is on the deviance scale, with its standard error `se` and the effective number of
    parameters `p_eff`. `diff` is the distance from the best, and `diff_se` its standard error over the paired rows.
    `weight` is the stacking weight for WAIC, LOO and k-fold, and otherwise Akaike's, in proportion to exp(-diff / 2).
    With `groups` the errors are over the groups. The AIC or BIC of a fit with group effects has none, and they are
    NaN: its likelihood integrates the effects out, and so is no sum over rows.

    Examples
    --------
    >>> import propreg as pr
    >>> rowers = pr.load_dataset("ais").query("sport == 'Row'")
    >>> fits = {name: pr.propreg("I(Bfat / 100) ~ LBM", rowers, name, seed=1) for name in ("beta", "vib")}
    >>> list(pr.compare(fits).index)
    ['vib', 'beta']
    """
    (first_name, first), *others = checked_fits(fits).items()
    for name, fit in fits.items():
        if not fit.bayesian:
            log_likelihood(fit, f"The comparison of {name!r}")
    for name, fit in others:
        _check_comparable(f"{first_name!r} and {name!r}", first, fit)
    allowed = _CRITERIA[first.method]
    ic = allowed[0] if ic is None else choice("criterion `ic`", ic, (*_CRITERIA["nuts"][:-1], *_CRITERIA["ml"]))
    if ic not in allowed:
        raise PropregError(
            f"ic={ic!r} is not for fits by method={first.method!r}. Use {' or '.join(map(repr, allowed))}."
        )

    if ic == "kfold":
        # A column that only one of the models uses still divides the rows of all.
        holders = [
            fit.model.frame.data for fit in fits.values() if isinstance(groups, str) and groups in fit.model.frame.data
        ]
        groups = holders[0][groups].to_numpy() if holders else groups
        results = {name: kfold(fit, 10 if k is None else k, groups, seed or 0) for name, fit in fits.items()}
    else:
        warn_unused(f"with ic={ic!r}", k=k, groups=groups, seed=seed)
        results = {name: _criterion(fit, ic) for name, fit in fits.items()}
    if doubts := [f"for {name!r}, {high_k_text(each)}" for name, each in results.items() if len(each.unreliable)]:
        warn(
            f"LOO is unreliable: {'; '.join(doubts)}. Such a fit leans on those rows, and its value is probably too "
            "good. Use ic='kfold', which refits, or trust only a difference that is large beside diff_se.",
            ConvergenceWarning,
        )
    names, weights = sorted(results, key=lambda name: results[name].value), first.model.weights
    table = pd.DataFrame(
        {column: [getattr(results[name], column) for name in names] for column in ("value", "se", "p_eff")}, names
    )
    one_copy = np.array([results[name].pointwise for name in names]) / (1 if weights is None else weights)
    table["diff"] = table["value"] - table["value"].iloc[0]
    if ic == "kfold" and groups is not None:
        codes, best = group_codes(first.model, groups), results[names[0]].pointwise.to_numpy()
        gaps = [np.bincount(codes, results[name].pointwise.to_numpy() - best) for name in names]
        table["diff_se"] = [criteria.sum_se(each, None) for each in gaps]
    else:
        table["diff_se"] = [criteria.sum_se(each - one_copy[0], weights) for each in one_copy]
    stacked = ic in ("waic", "loo", "kfold")
    table["weight"] = _stacking(-one_copy / 2, weights) if stacked else special.softmax(-table["diff"].to_numpy() / 2)
    return table


def checked_fits(fits: Any) -> Mapping[Any, Estimated]:
    """The argument, if it is a dict of fits."""
    if not isinstance(fits, Mapping) or not fits:
        found = "an empty one" if isinstance(fits, Mapping) else f"a {type(fits).__name__}"
        raise PropregError(f"`fits` must be a dict from names to fits, such as {{'vib': a, 'beta': b}}, not {found}.")
    for name, fit in fits.items():
        if not isinstance(fit, Estimated):
            raise PropregError(f"`fits` must hold results of propreg(), but {name!r} is a {type(fit).__name__}.")
    return fits


def _check_comparable(pair: str, first: Estimated, second: Estimated) -> None:
    a, b = first.model, second.model
    if first.method != second.method:
        raise PropregError(
            f"{pair} are fitted by different methods, {first.method!r} and {second.method!r}, whose criteria do not "
            "compare. Refit one of them with the other's `method`."
        )
    same_values = a.endog.shape == b.endog.shape and np.allclose(a.endog, b.endog, rtol=1e-12, atol=0)
    if not same_values and not a.frame.index.equals(b.frame.index):
        raise PropregError(
            f"{pair} are fitted to different rows ({a.nobs:,} and {b.nobs:,} of them). Fit both to the same rows in "
            "the same order, after dropping those with a missing value in any of their variables."
        )
    if not same_values:
        raise PropregError(
            f"{pair} have different responses: the values of {a.endog_names} and {b.endog_names} differ. Fit both to "
            "the same column of the same rows; for percentages pass bounds=(0, 100) instead of dividing."
        )
    copies = [np.ones(1) if each.weights is None else each.weights for each in (a, b)]
    if not np.allclose(copies[0], copies[1], rtol=1e-12, atol=0):
        raise PropregError(f"{pair} have different `weights`, and so count different rows. Give both the same.")
    if not np.array_equal(a.response.spans, b.response.spans) or (
        a.response.spans.any() and not np.allclose(a.frame.response, b.frame.response, rtol=1e-12, atol=0)
    ):
        raise PropregError(f"{pair} know their responses to different intervals. Give both the same interval().")
    if (a.family.support.has_density(a.response) != b.family.support.has_density(b.response)).any():
        raise PropregError(
            f"Of {pair}, one gives the rows at a bound a probability and the other a density, and those do not "
            "compare. Choose among models with the same masses."
        )


def _criterion(fit: Estimated, ic: str) -> Criterion:
    if ic == "waic":
        return criteria.waic(fit, 2)
    if ic == "loo":
        return cross_validated(fit, every_k=False)
    if ic == "dic":
        return criteria.dic(fit)
    result = criteria.penalised(fit, ic.upper(), 2 if ic == "aic" else math.log(fit.model.total_weight))
    if not fit.model.groupings:
        return result
    # The rows' log-densities are given the effects, and the likelihood has integrated those out.
    return replace(result, value=getattr(fit, ic), se=math.nan, pointwise=result.pointwise * math.nan)


def _stacking(elpd: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """The mixture of the fits that best predicts the rows, from log-densities shaped (fit, row)."""
    densities, count = np.exp(elpd - elpd.max(axis=0)), len(elpd)
    shares = np.full(elpd.shape[1], 1 / elpd.shape[1]) if weights is None else weights / weights.sum()

    def loss(mix: np.ndarray) -> tuple[float, np.ndarray]:
        # With the sum added, the minimum lies on the simplex, so that simple bounds are the only constraints.
        mixed = mix @ densities
        return mix.sum() - shares @ np.log(mixed), 1 - densities @ (shares / mixed)

    options = {"ftol": 1e-15, "gtol": 1e-10}
    best = optimize.minimize(loss, np.full(count, 1 / count), jac=True, bounds=[(1e-12, 1)] * count, options=options).x
    best = np.where(best > 1e-12, best, 0)
    return best / best.sum()
