"""The sparse columns' part of a Cholesky factor, of its solves and of its inverse. See `laplace.cholesky`."""

import math

from numba import types

from propreg.numerics.compiled import compiled, inlined
from propreg.numerics.memory import DOUBLES, Pointer, Record, at, integers, layout, record_reader

#: The lower triangle of a matrix of `size` columns. The first `sparse` are compressed: column j has the entries
#: starts[j] to starts[j + 1], the diagonal first, in the increasing `rows`. The others follow as a square, by columns.
PATTERN = layout("size sparse starts rows")
_pattern = record_reader(PATTERN)


@inlined
def _find(pattern: Record, row: int, column: int, after: int) -> int:
    """The place of an entry. In a sparse column the search resumes from the place `after`, if that lies in it."""
    starts, rows = integers(pattern.starts), integers(pattern.rows)
    if column >= pattern.sparse:
        dense = pattern.size - pattern.sparse
        return starts[pattern.sparse] + (column - pattern.sparse) * dense + row - pattern.sparse
    place = max(after, starts[column])
    while rows[place] != row:
        place += 1
    return place


@compiled(types.float64(types.int64, DOUBLES))
def eliminate(address: int, entries: Pointer) -> float:
    """Overwrite the sparse columns with the factor's, and the dense square with its Schur complement.

    Returns the sum of the logs of the pivots, or NaN if one is not positive.
    """
    pattern, log_determinant = _pattern(address, 0), 0.0
    starts, rows = integers(pattern.starts), integers(pattern.rows)
    for j in range(pattern.sparse):
        first, end = starts[j], starts[j + 1]
        if not entries[first] > 0.0:
            return math.nan
        log_determinant += math.log(entries[first])
        entries[first] = math.sqrt(entries[first])
        for a in range(first + 1, end):
            entries[a] /= entries[first]
        for a in range(first + 1, end):
            place = 0
            for b in range(a, end):
                place = _find(pattern, rows[b], rows[a], place)
                entries[place] -= entries[a] * entries[b]
    return log_determinant


#: solve(pattern, factor, right sides shaped (size, count), count)
_SOLVE = types.float64(types.int64, DOUBLES, DOUBLES, types.int64)


@compiled(_SOLVE)
def solve_forward(address: int, factor: Pointer, sides: Pointer, count: int) -> float:
    """The sparse columns' steps of solving L x = sides, in place."""
    pattern = _pattern(address, 0)
    starts, rows = integers(pattern.starts), integers(pattern.rows)
    for j in range(pattern.sparse):
        own = at(sides, j * count)
        for k in range(count):
            own[k] /= factor[starts[j]]
        for a in range(starts[j] + 1, starts[j + 1]):
            later = at(sides, rows[a] * count)
            for k in range(count):
                later[k] -= factor[a] * own[k]
    return 0.0


@compiled(_SOLVE)
def solve_backward(address: int, factor: Pointer, sides: Pointer, count: int) -> float:
    """The sparse columns' steps of solving L' x = sides, in place."""
    pattern = _pattern(address, 0)
    starts, rows = integers(pattern.starts), integers(pattern.rows)
    for j in range(pattern.sparse - 1, -1, -1):
        own = at(sides, j * count)
        for a in range(starts[j] + 1, starts[j + 1]):
            later = at(sides, rows[a] * count)
            for k in range(count):
                own[k] -= factor[a] * later[k]
        for k in range(count):
            own[k] /= factor[starts[j]]
    return 0.0


@compiled(types.float64(types.int64, DOUBLES, DOUBLES))
def invert(address: int, factor: Pointer, inverse: Pointer) -> float:
    """Fill the sparse columns of `inverse`, which are 0, given its dense square.

    With S the inverse of L L', S L is upper triangular with the diagonal 1 / L_jj. Column j of that identity gives
    Takahashi's recursion, S_aj = ([a = j] / L_jj - sum over b > j of S_ab L_bj) / L_jj, which stays in the pattern.
    """
    pattern = _pattern(address, 0)
    starts, rows = integers(pattern.starts), integers(pattern.rows)
    for j in range(pattern.sparse - 1, -1, -1):
        first, end = starts[j], starts[j + 1]
        diagonal = 1.0 / factor[first]
        for a in range(first + 1, end):
            place = _find(pattern, rows[a], rows[a], 0)
            total = inverse[a] - inverse[place] * factor[a]
            for b in range(a + 1, end):
                place = _find(pattern, rows[b], rows[a], place)
                total -= inverse[place] * factor[b]
                inverse[b] -= inverse[place] * factor[a]
            inverse[a] = total / factor[first]
            diagonal -= inverse[a] * factor[a]
        inverse[first] = diagonal / factor[first]
    return 0.0
