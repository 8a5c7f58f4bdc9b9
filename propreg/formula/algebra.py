"""All our use of formulaic: its algebra of terms and its contrast matrices.

It sees variables only as numbers, so no text of the user's reaches its parser, which would run it as Python.
"""

from functools import cache, lru_cache
from typing import Any

import numpy as np

from propreg.formula import limits
from propreg.importing import first_use

#: An ordered set of terms, each of which is the numbers of its variables, in order. A formula that only adds terms
#: therefore need not wait for formulaic's import.
Terms = dict[tuple[int, ...], None]


def _for_formulaic(terms: Terms) -> Any:
    with first_use:
        from formulaic.parser.types import Factor, OrderedSet, Term

    return OrderedSet(Term([Factor(str(number), eval_method="lookup") for number in term]) for term in terms)


def _members(terms: Terms) -> tuple[int, ...]:
    """The variables in some terms, in order."""
    return tuple(sorted({number for term in terms for number in term}))


@cache
def _operators() -> Any:
    with first_use:
        from formulaic.parser import DefaultOperatorResolver

    return DefaultOperatorResolver().operator_table


class Algebra:
    """Products of sets of terms, with a count of the work so that an explosive formula is refused early."""

    def __init__(self) -> None:
        self.steps = 0

    def count(self, steps: int) -> None:
        self.steps += steps
        limits.check("terms formed during expansion", self.steps, "The formula")

    def product(self, sign: str, left: Terms, right: Terms) -> Terms:
        """`left` and `right` joined by :, *, / or %in%."""
        if sign in ("/", "%in%"):
            limits.check("variables in one interaction", len(_members(left if sign == "/" else right)), "The formula")
        if sign == "%in%":
            # In formulaic, a %in% b is b/a, which adds b itself. In R it does not.
            sign, right = ":", {_members(right): None}
        pairs = len(left) + len(right) if sign == "/" else len(left) * len(right)
        limits.check("pairs of terms in one product", pairs, "The formula")
        self.count(pairs)
        found = _operators()[sign][0].to_terms(_for_formulaic(left), _for_formulaic(right))
        terms = dict.fromkeys(tuple(sorted(int(factor.expr) for factor in term.factors)) for term in found)
        limits.check("terms", len(terms), "The formula")
        limits.check("variables in one interaction", max(map(len, terms)), "The formula")
        return terms

    def power(self, terms: Terms, exponent: int) -> Terms:
        """All interactions up to an order, one product at a time: formulaic's own power takes exponential time."""
        result = terms
        for _ in range(exponent - 1):
            previous, result = result, self.product(":", terms, result)
            if list(result) == list(previous):
                break
        return result


def _contrasts(name: str, base: int) -> Any:
    with first_use:
        from formulaic.transforms import contrasts

    if name == "treatment":
        return contrasts.TreatmentContrasts(base)
    return {"sum": contrasts.SumContrasts, "helmert": contrasts.HelmertContrasts, "poly": contrasts.PolyContrasts}[
        name
    ]()


def contrast_columns(name: str, count: int, base: int) -> tuple[list[Any], str]:
    """The level (by position) or the degree that each column is named for, and the format of its name."""
    contrasts = _contrasts(name, base)
    return list(contrasts.get_coding_column_names(list(range(count)))), contrasts.FACTOR_FORMAT_REDUCED


@lru_cache(maxsize=8)
def contrast_matrix(name: str, count: int) -> np.ndarray:
    """The coding matrix, with a row for each level."""
    return np.asfortranarray(_contrasts(name, 0).get_coding_matrix(list(range(count))), dtype=np.float64)
