"""The shape of the stable law's two tables, and their layout in memory.

The law is split as w N(0, 2) + (1 - w) H, where w = max(alpha - 1, 0) ** NORMAL_POWER. The power tail vanishes like
2 - alpha, and so does 1 - w, which leaves H smooth up to alpha = 2. One table holds the log-density of H and the other
the logit of its cdf, for beta >= 0.

A *cell* is a rectangle of (alpha, beta). Within it, x is compressed to u = sign(y) log(1 + |y| / width), where
y = x + beta shift(alpha), and the u axis is cut into *pieces*. Each piece is one polynomial in (alpha, beta, u).
"""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray

PACKED = Path(__file__).with_name("table.npz")
QUANTUM = 2.0**-34  # The file holds Chebyshev coefficients as whole multiples of this.

NORMAL_POWER = 12  # Large enough that H stays positive in the light tail.
ALPHA_EDGES = (0.5, 0.56, 0.64, 0.76, 0.9, 1.1, 1.4, 1.62, 1.78, 1.9, 2.0)
# The pieces narrow as 1 - beta does, because the light tail's logarithm is singular at beta = 1.
BETA_EDGES = (0.0, 0.24, 0.48, 0.7, 0.835, 0.91, 0.95)
# shift(alpha) is linear between these values. It holds the density's sharpest bend nearly still in y.
SHIFTS = (1.0, 1.15, 1.35, 1.66, 2.01, 2.51, 3.26, 3.8, 4.15, 4.4, 4.6)
WIDTHS = (0.02, 0.03, 0.06, 0.12, 0.25, 0.5, 1.0, 1.0, 1.0, 1.0)  # One for each interval of alpha.
BETA_CELLS = len(BETA_EDGES) - 1
CELLS = (len(ALPHA_EDGES) - 1) * BETA_CELLS

SHAPE_TERMS = 10  # Coefficients along alpha, and along beta.
U_TERMS = 16
PIECE_SIZE = SHAPE_TERMS * SHAPE_TERMS * U_TERMS
MOST_PIECES = 30  # Of a cell: as many as fit in a kernel's scratch area.
U_TAIL = 52  # Beyond this, the leading power of the tail is exact to 1e-9.
U_END = 720  # Beyond the largest double.
STEPS = 16  # Pieces meet at multiples of 1 / STEPS.

# In memory, each cell has a directory, and the polynomials follow the last directory. A directory gives where the
# cell's first polynomial starts, each piece's (middle, 1 / half-width), and the piece at each step of u.
SPANS = 8
FINDER = SPANS + 2 * 32
FINDER_STEPS = 2 * (U_TAIL + 1) * STEPS
DIRECTORY_SIZE = FINDER + FINDER_STEPS


@cache
def load(name: str) -> NDArray[np.float64]:
    """The table "density" or "cdf", laid out for the compiled code. It stays in memory for the life of the process."""
    with np.load(PACKED) as packed:
        edges, series = packed["edges"], packed[name]
    pieces = series.shape[-1]
    memory = _aligned(CELLS * DIRECTORY_SIZE + pieces * PIECE_SIZE)
    steps = (np.arange(FINDER_STEPS) + 0.5) / STEPS - (U_TAIL + 1)
    start = CELLS * DIRECTORY_SIZE
    for directory, padded in zip(memory[:start].reshape(CELLS, -1), edges, strict=True):
        cuts = padded[~np.isnan(padded)]
        spans = np.column_stack([(cuts[1:] + cuts[:-1]) / 2, 2 / np.diff(cuts)])
        directory[0] = start
        directory[SPANS : SPANS + spans.size] = spans.ravel()
        directory[FINDER:] = np.searchsorted(cuts, steps) - 1
        start += len(spans) * PIECE_SIZE
    # Each product turns the leading axis into powers and moves it to the end.
    powers = series * QUANTUM
    for terms in (SHAPE_TERMS, SHAPE_TERMS, U_TERMS):
        powers = powers.reshape(terms, -1).T @ _powers_of_chebyshev(terms)
    memory[CELLS * DIRECTORY_SIZE :] = powers.ravel()
    memory.flags.writeable = False
    return memory


def _powers_of_chebyshev(terms: int) -> NDArray[np.float64]:
    """Row k holds the coefficients of the k-th Chebyshev polynomial."""
    return np.array([np.pad(chebyshev.cheb2poly(row), (0, terms - 1 - k)) for k, row in enumerate(np.eye(terms))])


def _aligned(size: int) -> NDArray[np.float64]:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    raw = np.zeros(size + 8)
    skip = -raw.ctypes.data % 64 // 8
    return raw[skip : skip + size]
