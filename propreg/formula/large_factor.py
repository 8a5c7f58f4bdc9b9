"""A factor with many levels, which is absorbed: a design holds each row's level, and no column for any.

The rest of the design always has an intercept. In a formula without one, that column takes the first level's name.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypedDict

import numpy as np
from scipy import linalg

from propreg.formula.design import Coding, Design, indicator_names
from propreg.formula.plan import Plan, Side, label
from propreg.formula.syntax import Node

#: The key in an encoder's state, which no call in a formula can spell.
LARGE_FACTOR = "large factor"
#: From this many levels on, their columns would cost a fit far more than all its other work.
MANY_LEVELS = 200
# A column is aliased if the factor and the earlier columns leave less than this share of its variance.
_LEFT_OVER = 1e-9


class LargeFactor(TypedDict):
    """An absorbed factor, in the plain types of an encoder's state.

    `variable` is its text in the formula and `term` its label. `names` and `r_names` are those of its coefficients,
    which would stand before the other columns from `position` on. `base` is the level that has no coefficient, or None
    in a formula without an intercept.
    """

    variable: str
    term: str
    names: list[str]
    r_names: list[str]
    position: int
    base: int | None


def stored_factor(state: Mapping[str, Any]) -> LargeFactor | None:
    """That of the mean's formula, from an encoder's state."""
    return state.get(LARGE_FACTOR)


def absorbable(plan: Plan, codings: Mapping[str, Coding]) -> Node | None:
    """The mean's largest factor, if it has many levels, is coded by indicators and is in no interaction.

    Group terms have an engine of their own, which needs the columns.
    """
    side = plan.sides["mu"]
    factors = [node for term in side.terms for node in term if node.text in codings]
    if not factors or any(each.groups for each in plan.sides.values()):
        return None
    node = max(factors, key=lambda each: len(codings[each.text].levels))
    coding, terms = codings[node.text], [term for term in side.terms if node.text in (each.text for each in term)]
    if len(coding.levels) < MANY_LEVELS or [len(term) for term in terms] != [1]:
        return None
    if not side.intercept:
        # Only the first factor then has a column for every level.
        return node if node is factors[0] else None
    contrast = coding.contrast
    return node if contrast.name == "treatment" and not contrast.width and not contrast.columns else None


def without_factor(side: Side, variable: str) -> Side:
    """The rest of the side, with an intercept."""
    return replace(side, intercept=True, terms=tuple(term for term in side.terms if term[0].text != variable))


def described(side: Side, node: Node, coding: Coding, rest: Design) -> LargeFactor:
    """The record of a factor, given the design of the rest of its side."""
    names, r_names, base = indicator_names(node, coding, reduced=side.intercept)
    earlier = [term[0].text for term in side.terms].index(node.text)
    position = list(rest.terms.values())[earlier].stop
    return LargeFactor(variable=node.text, term=label(node), names=names, r_names=r_names, position=position, base=base)


def with_levels_of(rest: Design, factor: LargeFactor, levels: np.ndarray) -> Design:
    """The design that holds each row's level."""
    names = rest.names if factor["base"] is not None else (factor["names"][0], *rest.names[1:])
    return replace(rest, names=names, levels=levels.astype(np.int64))


def varies_within(matrix: np.ndarray, levels: np.ndarray) -> bool:
    """Whether the columns after the intercept stay independent once each level's means are taken from them."""
    counts = np.bincount(levels)
    within = np.asfortranarray(matrix[:, 1:] - matrix[0, 1:])
    within /= np.maximum(np.abs(within).max(axis=0), np.finfo(float).tiny)
    totals = np.zeros(within.shape[1])
    for j, column in enumerate(within.T):
        totals[j] = column.var() * len(column)
        column -= (np.bincount(levels, column) / counts)[levels]
    root, failed = linalg.lapack.dpotrf(within.T @ within)
    return not failed and bool((np.diag(root) ** 2 > _LEFT_OVER * totals).all())
