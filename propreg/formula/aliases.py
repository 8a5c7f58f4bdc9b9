"""Columns that the factors of a formula make redundant: those of empty cells, and of factors nested in others.

As in R, a column is dropped when it is a combination of earlier ones. Unlike R, that must hold whatever the numeric
variables' values are. Numbers that happen to be collinear are a mistake, and the model refuses them.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypedDict

import numpy as np
from scipy import linalg

from propreg.formula.design import Design

#: The key in an encoder's state, which no call in a formula can spell.
ALIASES = "aliased columns"
# A column is a combination of others if they leave less than this share of its sum of squares.
_LEFT_OVER = 1e-10
# A design has clearly independent columns if each keeps more than this share.
_CLEAR = 1e-6
# A relation between columns holds in a new row if it misses by less than this share of the size of its parts.
_MISS = 1e-7
# A sample of this many rows, and of so many more for each column, shows most designs to have no aliases.
_SAMPLE, _SAMPLE_A_COLUMN = 1000, 20


class Alias(TypedDict):
    """A dropped column, in the plain types of an encoder's state.

    It stood at `position` among all the columns. In every fitted row it is the sum of `weights` times the kept columns
    at `partners`.
    """

    name: str
    r_name: str
    position: int
    partners: list[int]
    weights: list[float]


def stored_aliases(state: Mapping[str, Any], parameter: str) -> list[Alias]:
    """Those of one parameter's formula, from an encoder's state."""
    return state.get(ALIASES, {}).get(parameter, [])


def may_have_aliases(matrix: np.ndarray) -> bool:
    """A quick test, which most designs fail."""
    stride = max(1, len(matrix) // (_SAMPLE + _SAMPLE_A_COLUMN * matrix.shape[1]))
    for rows in dict.fromkeys((stride, 1)):
        gram = matrix[::rows].T @ matrix[::rows]
        root, failed = linalg.lapack.dpotrf(gram)
        if not failed and (np.diag(root) ** 2 > _CLEAR * np.diag(gram)).all():
            return False
    return True


def find_aliases(design: Design, generic: np.ndarray, with_factors: np.ndarray) -> list[Alias]:
    """The columns to drop.

    Parameters
    ----------
    generic
        The design's matrix with random values in place of the numeric variables.
    with_factors
        Marks the columns whose terms have a factor. Any other is redundant only for want of rows, and is kept.
    """
    dropped = _dependent(generic) & with_factors
    if not dropped.any():
        return []
    sizes = np.abs(design.matrix).max(axis=0)
    sizes[sizes == 0] = 1.0
    scaled = design.matrix / sizes
    weights = linalg.lstsq(scaled[:, ~dropped], scaled[:, dropped], lapack_driver="gelsy")[0]
    weights[np.abs(weights) < _LEFT_OVER] = 0.0
    weights *= sizes[dropped] / sizes[~dropped, None]
    return [
        Alias(
            name=design.names[j],
            r_name=design.r_names[j],
            position=int(j),
            partners=np.flatnonzero(column).tolist(),
            weights=column[column != 0].tolist(),
        )
        for j, column in zip(np.flatnonzero(dropped), weights.T, strict=True)
    ]


def _dependent(matrix: np.ndarray) -> np.ndarray:
    """Which columns are combinations of earlier ones, by a Cholesky factorisation that passes over each such column."""
    gram = matrix.T @ matrix
    root, dependent = np.zeros_like(gram), np.zeros(len(gram), dtype=bool)
    for j in range(len(gram)):
        remainder = gram[j, j:] - root[:j, j] @ root[:j, j:]
        dependent[j] = not remainder[0] > _LEFT_OVER * gram[j, j]
        if not dependent[j]:
            root[j, j:] = remainder / np.sqrt(remainder[0])
    return dependent


def without_aliases(design: Design, aliases: list[Alias], fitted: bool) -> Design:
    """The design without these columns, and without any term that has no other.

    A new row that breaks a column's relation lies where the data say nothing, as in an empty cell. It gets an offset
    of NaN, and so a linear predictor of NaN.
    """
    if not aliases:
        return design
    kept = np.delete(np.arange(len(design.names)), [alias["position"] for alias in aliases])
    matrix, offset = np.asfortranarray(design.matrix[:, kept]), design.offset
    for alias in () if fitted else aliases:
        own, parts = design.matrix[:, alias["position"]], matrix[:, alias["partners"]] * alias["weights"]
        broken = np.abs(own - parts.sum(axis=1)) > _MISS * (np.abs(own) + np.abs(parts).sum(axis=1))
        if broken.any():
            offset = np.where(broken, np.nan, 0.0 if offset is None else offset)
    ends = {name: kept.searchsorted([span.start, span.stop]).tolist() for name, span in design.terms.items()}
    return replace(
        design,
        matrix=matrix,
        names=tuple(design.names[j] for j in kept),
        r_names=tuple(design.r_names[j] for j in kept),
        terms={name: slice(start, stop) for name, (start, stop) in ends.items() if start < stop},
        offset=offset,
    )
