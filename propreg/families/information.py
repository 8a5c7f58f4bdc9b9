"""Fisher's information of one row, for the families that have it in closed form."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Information(NamedTuple):
    """Expectations of the log-density's derivatives l_r, l_rs in the parameters r, s, t on their natural scales.

    The parameters run along the first axes, and the rows along the last.

    Attributes
    ----------
    expected
        E(l_r l_s).
    skew
        Computes E(l_r l_s l_t) + E(l_rs l_t), which only the estimate's bias needs.
    """

    expected: np.ndarray
    skew: Callable[[], np.ndarray]
