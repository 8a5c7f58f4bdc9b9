"""What many fits give: each one's outcome, and all of them as one table."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from propreg.errors import ConvergenceWarning, DataWarning, PropregError, listed, warn
from propreg.fit import Fit
from propreg.predict.multiplicity import adjusted_pvalues

MOST_FITS = 10_000_000
#: The table's own columns, beside which those of the key need other names.
COLUMNS: tuple[str, ...] = ("term", "estimate", "se", "lower", "upper", "pvalue", "probability", "nobs", "converged")


@dataclass(frozen=True, eq=False, repr=False)
class ManyFits:
    """What `fit_many` gives.

    Attributes
    ----------
    fits, errors, warnings
        By key: each fit; the exception of each that failed; and the warnings of each that raised any.
    table
        A row for each fit and parameter: the key's columns, `term`, `estimate`, `se`, the 95% `lower` and `upper`,
        `pvalue` or `probability` as in `Fit.tidy`, `nobs` and `converged`; and `family` if the responses chose
        different ones. With `responses` there is also a `qvalue`, and a fit by maximum likelihood is made again when
        it is looked up in `fits`.
    """

    fits: Mapping[Hashable, Fit]
    errors: dict[Hashable, Exception]
    warnings: dict[Hashable, list[Warning]]
    table: pd.DataFrame

    def __repr__(self) -> str:
        return f"{self.table}\n{len(self.errors):,} fits failed, and {len(self.warnings):,} raised warnings."


class Estimates(NamedTuple):
    """The rows of the table for some fits that have the same family and terms.

    Attributes
    ----------
    places
        The fits' positions among all those of the call.
    numbers
        The five columns of `Fit.tidy`, shaped (fit, term, column).
    nobs, converged
        For each fit, or one value for all.
    """

    places: np.ndarray
    family: str
    terms: Sequence[str]
    numbers: np.ndarray
    nobs: np.ndarray | int
    converged: np.ndarray | bool
    bayesian: bool = False


class Outcome(NamedTuple):
    """How one fit ended: with an error, or else with estimates and, if it is kept, the fit itself."""

    place: int
    result: Fit | Exception | None
    estimates: Estimates | None
    warnings: list[Warning]

    def at(self, place: int) -> "Outcome":
        """The same, for the fit in another place."""
        estimates = self.estimates and self.estimates._replace(places=np.array([place]))
        return Outcome(place, self.result, estimates, list(self.warnings))


def gathered(results: Iterable[Outcome | Estimates], keys: pd.DataFrame, key_of: Callable[[int], tuple]) -> ManyFits:
    """The results in the order of `keys`, which has a row for each fit. The table's index is each row's fit."""
    blocks, notable = [], []
    for each in results:
        if (estimates := each.estimates if isinstance(each, Outcome) else each) is not None:
            blocks.append(estimates)
        if isinstance(each, Outcome) and (each.result is not None or each.warnings):
            notable.append(each)
    fits, errors, warned = {}, {}, {}
    for place, result, _, caught in sorted(notable, key=lambda each: each.place):
        parts = key_of(place)
        key = parts[0] if len(parts) == 1 else parts
        if caught:
            warned[key] = caught
        if isinstance(result, Exception):
            errors[key] = result
        elif result is not None:
            fits[key] = result
    return ManyFits(fits, errors, warned, _tabulated(keys, blocks))


def _tabulated(keys: pd.DataFrame, blocks: Sequence[Estimates]) -> pd.DataFrame:
    lengths = np.zeros(len(keys), dtype=np.int64)
    for block in blocks:
        lengths[block.places] = len(block.terms)
    firsts, total = lengths.cumsum() - lengths, lengths.sum()
    numbers, nobs, converged = np.full((6, total), np.nan), np.empty(total, np.int64), np.empty(total, bool)
    terms, families = np.empty(total, object), np.empty(total, object)
    for block in blocks:
        rows = firsts[block.places] + np.arange(len(block.terms))[:, None]
        numbers[:4, rows], numbers[4 + block.bayesian, rows] = block.numbers.T[:4], block.numbers.T[4]
        nobs[rows], converged[rows] = block.nobs, block.converged
        terms[rows], families[rows] = np.array(block.terms, object)[:, None], np.array([block.family], object)
    columns = dict(zip(COLUMNS[1:-2], numbers, strict=True))
    # Each method has only one of the two.
    if len(methods := {block.bayesian for block in blocks}) < 2:
        del columns["pvalue" if True in methods else "probability"]
    table = keys.take(np.repeat(np.arange(len(keys)), lengths))
    table = table.assign(term=terms, **columns, nobs=nobs, converged=converged)
    if "family" not in keys and len({block.family for block in blocks}) > 1:
        table["family"] = families
    return table


def qvalues(table: pd.DataFrame, screens: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's adjustment, among the rows that have the same term and the same one of `screens`."""
    # The posterior's two-sided tail takes the place of a p-value.
    pvalues = (table["pvalue"] if "pvalue" in table else 2 * (1 - table["probability"])).to_numpy()
    result = np.empty(len(table))
    codes, terms = pd.factorize(table["term"])
    for rows in pd.Series(pvalues).groupby(pd.Series(screens * len(terms) + codes)).indices.values():
        result[rows] = adjusted_pvalues("fdr", pvalues[rows])
    return result


def announce(result: ManyFits, total: int) -> None:
    """One warning of each class for the whole call."""
    if len(result.errors) == total > 1 and len(messages := set(map(str, result.errors.values()))) == 1:
        raise PropregError(f"All {total:,} fits failed for one reason. {messages.pop()}")
    found: dict[tuple[type[Warning], str], dict[Hashable, Exception]] = {}
    if result.errors:
        found[DataWarning, "failed and are not in the table (see `errors`)"] = result.errors
    for key, caught in result.warnings.items():
        for each in caught:
            what = "have not converged" if isinstance(each, ConvergenceWarning) else "raised a warning"
            found.setdefault((type(each), f"{what} (see `warnings`)"), {}).setdefault(key, each)
    for (category, what), by_key in found.items():
        first = next(iter(by_key.values()))
        warn(f"{len(by_key):,} of {total:,} fits {what}: {listed(map(repr, by_key))}. The first: {first}", category)
