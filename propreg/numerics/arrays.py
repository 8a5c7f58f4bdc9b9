"""The type of what broadcasts."""

from typing import TypeAlias

import numpy as np

#: A number, or an array of them that broadcasts against the others.
Numbers: TypeAlias = np.ndarray | float
