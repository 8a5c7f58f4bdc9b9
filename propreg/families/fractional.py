"""The fractional regression of Papke and Wooldridge (1996): a model of the mean, and of nothing else.

It maximises y log(mu) + (1 - y) log(1 - mu), which is the binomial's kernel without its constant. The score of that
quasi-likelihood averages 0 whenever the mean is right, whatever the response's distribution, 0s and 1s included.
"""

from dataclasses import replace
from typing import NoReturn

import numpy as np
import pandas as pd

from propreg.errors import PropregError
from propreg.families import binomial
from propreg.families.base import Family, Values
from propreg.families.beta import MU, mean_default
from propreg.families.information import Information
from propreg.families.supports import Bounds, Proportion, Response, Support, named_rows, no_bounds


class _Closed(Proportion):
    """A proportion that may have any number of its rows on the bounds, or all of them."""

    def _check_ends(self, given: np.ndarray, name: str, index: pd.Index, low: float, high: float) -> None:
        return


class Fractions(Support):
    """A share from 0 to 1, or successes and failures that need not be whole. Strips: those two, scaled, and 0."""

    def check(self, given: np.ndarray, name: str, index: pd.Index, bounds: Bounds) -> Response:
        if given.ndim == 1:
            return _Closed(zero=True, one=True).check(given, name, index, bounds)
        no_bounds(bounds, "counts")
        trials = given.sum(axis=1)
        if (wrong := (given < 0).any(axis=1) | (trials == 0)).any():
            raise PropregError(
                f"The response {name} has a negative count, or no trials, in {named_rows(wrong, index)}. Give the "
                "amounts of success and of failure, and leave out rows that have neither."
            )
        return Response(given[:, 0].copy(), trials=trials)

    def inside(self, response: Response) -> np.ndarray:
        return (response.y >= 0) & (response.y <= _trials(response))

    def strips(self, response: Response) -> list[np.ndarray]:
        scale = _scale(response)
        return [scale * response.y, scale * _failures(response), np.zeros(len(response.y))]

    def working(self, response: Response) -> tuple[np.ndarray, np.ndarray]:
        """Halfway to the average, which takes every row off the bounds and keeps the size of tiny shares."""
        shares = response.y / _trials(response)
        halfway = np.clip((shares + shares.mean()) / 2, 1e-300, 1 - 1e-15)
        return halfway, np.ones(len(shares), dtype=bool)


def _trials(response: Response) -> np.ndarray | float:
    return 1.0 if response.trials is None else response.trials


def _failures(response: Response) -> np.ndarray:
    return _trials(response) - response.y if response.rest is None else response.rest


def _scale(response: Response) -> float:
    """A quasi-likelihood's scale is arbitrary. This one gives a row an information near 1, however tiny the shares."""
    successes, failures = response.y.mean(), _failures(response).mean()
    return float(1 / successes + 1 / failures) if min(successes, failures) > 1e-290 else 1.0


def information(values: Values, response: Response) -> Information:
    trials = np.broadcast_to(_scale(response) * _trials(response), response.y.shape)
    return binomial.information(values, replace(response, trials=trials))


def _no_law(values: Values) -> NoReturn:
    raise FRACTIONAL.lacks_density("This")


FRACTIONAL: Family = Family(
    "fractional",
    "Fractional",
    (MU,),
    Fractions(),
    binomial.kernel,
    law=_no_law,
    defaults=lambda pilot: {"mu": mean_default(pilot)},
    starts=lambda pilot: [{}],
    density=False,
    information=information,
)
