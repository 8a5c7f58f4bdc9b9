"""Whether one predictor's group terms are a special case of another's, and what that does to a likelihood ratio."""

import numpy as np
from scipy import special

from propreg.formula import GroupTerm
from propreg.model.model import Model
from propreg.model.predictors import Predictor

# A column lies in a span if what is left of it is under this share of its length.
_IN_SPAN = 1e-6
# A statistic under this is 0 but for the optimiser's and the quadrature's errors.
_NO_GAIN = 1e-3


def holds_groups(large: Predictor, small: Predictor) -> bool:
    """Whether the group terms of `large` can give the rows every covariance that those of `small` can."""
    for little in (each.term for each in small.groupings):
        blocks = [block for each in large.groupings if _same_levels(each.term, little) for block in _blocks(each.term)]
        if not all(any(_spans(block, columns) for block in blocks) for columns in _blocks(little)):
            return False
    return True


def _blocks(term: GroupTerm) -> list[np.ndarray]:
    """The sets of columns whose effects have a free covariance."""
    return [term.values] if term.correlated else np.hsplit(term.values, term.values.shape[1])


def _same_levels(one: GroupTerm, other: GroupTerm) -> bool:
    """Whether they divide the rows alike, whatever their names."""
    count = len(one.levels)
    return count == len(other.levels) == len(np.unique(one.index * count + other.index))


def _spans(block: np.ndarray, columns: np.ndarray) -> bool:
    block = block / np.linalg.norm(block, axis=0)
    left = columns - block @ np.linalg.lstsq(block, columns)[0]
    return bool((np.linalg.norm(left, axis=0) <= _IN_SPAN * np.linalg.norm(columns, axis=0)).all())


def ratio_pvalue(large: Model, small: Model, statistic: float, df: float) -> float:
    """From chi-square, unless `small` puts a variance at 0, the end of its range.

    For one variance the statistic is then an even mixture of chi-squares on df - 1 and df (Stram and Lee 1994). For
    several, that mixture's p-value is an upper bound (Kodde and Palm 1986).
    """
    plain = float(special.chdtrc(df, max(statistic, 0)))
    if sum(each.rank for each in large.groupings) <= sum(each.rank for each in small.groupings):
        return plain
    if statistic < _NO_GAIN:
        return 1.0
    return (plain + (float(special.chdtrc(df - 1, statistic)) if df > 1 else 0.0)) / 2
