"""Random draws."""

from typing import Any

import numpy as np


def rvs(rng: np.random.Generator, alpha: Any, beta: Any, shape: tuple[int, ...]) -> Any:
    """Chambers, Mallows and Stuck's transform, with the shift to S0 cancelled on paper so that it holds near 1."""
    # Any tiny value gives the limit at alpha = 1 to the last digit.
    gap = np.where(alpha == 1, 1e-100, 1 - alpha)
    skew = beta / np.tan(np.pi / 2 * gap)
    angle = rng.uniform(-np.pi / 2, np.pi / 2, shape)
    tangent, sine, versine = np.tan(angle), np.sin(gap * angle), 2 * np.sin(gap * angle / 2) ** 2
    base = (1 - versine + skew * sine) / (rng.standard_exponential(shape) * np.cos(angle))
    exponent = gap / alpha * np.log(base)
    bulk = tangent * (1 - versine) - sine + skew * (tangent * sine - versine)
    return bulk * np.exp(exponent) + skew * np.expm1(exponent)
