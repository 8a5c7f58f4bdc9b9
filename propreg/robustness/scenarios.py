"""The three patterns of contamination of section 4.1."""

from typing import Any

import numpy as np
import pandas as pd

from propreg.arguments import as_numbers
from propreg.checks import choice, probability, whole_number
from propreg.errors import PropregError
from propreg.sensitivity.contamination import perturb

SCENARIOS = ("I", "II", "III")


def scenario_rows(x: Any, scenario: str, outliers: int = 4) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the rows that a scenario raises, and of those that it lowers.

    Scenario "I" raises the rows of lowest x, and "II" rows spread evenly over the order of x. "III" raises half of
    its rows, those of lowest x, and lowers the other half, those of highest x.
    """
    values = as_numbers("x", x)
    if values.ndim != 1 or not np.isfinite(values).all():
        raise PropregError("`x` must hold one finite number for each row. Leave out the rows that have none.")
    order, count = np.argsort(values, kind="stable"), whole_number("outliers", outliers, 1, len(values))
    if choice("scenario", scenario, SCENARIOS) == "II":
        return order[((np.arange(count) + 0.5) * len(order) / count).astype(int)], order[:0]
    lowered = count // 2 if scenario == "III" else 0
    return order[: count - lowered], order[len(order) - lowered :]


def contaminate(x: Any, y: Any, scenario: str, delta: float, outliers: int = 4) -> Any:
    """A copy of y in which the rows of `scenario_rows` are perturbed: raised by delta, or lowered by 1 - delta.

    Examples
    --------
    >>> contaminate([1, 2, 3], [0.5, 0.5, 0.5], "III", 0.75, outliers=2).tolist()
    [0.75, 0.5, 0.25]
    """
    raised, lowered = scenario_rows(x, scenario, outliers)
    shares, delta = as_numbers("y", y).copy(), probability("delta", delta)
    if shares.shape != np.shape(x):
        raise PropregError(f"`x` has {len(x):,} values and `y` has {shares.size:,}. Give one of each for every row.")
    shares[raised], shares[lowered] = perturb(shares[raised], delta), perturb(shares[lowered], 1 - delta)
    return pd.Series(shares, y.index, name=y.name) if isinstance(y, pd.Series) else shares
