"""Densities, probabilities, quantiles and draws: of a family, and of a fit's rows."""

from collections.abc import Mapping, Sequence

import numpy as np

from propreg import distributions
from propreg.bridges.r.actions import action
from propreg.bridges.r.columns import Table, unpack
from propreg.bridges.r.names import Names
from propreg.checks import choice
from propreg.families import FAMILIES
from propreg.fit import Fit


def _frozen(family: str, parameters: Mapping[str, np.ndarray]) -> distributions.Distribution:
    return getattr(distributions, choice("family", family, tuple(FAMILIES)))(**dict(parameters))


@action
def _law(_: Names, family: str, parameters: Mapping[str, np.ndarray], method: str, points: np.ndarray) -> np.ndarray:
    return np.array(getattr(_frozen(family, parameters), method)(points), np.float64)


@action
def _random(_: Names, family: str, parameters: Mapping[str, np.ndarray], size: int, seed: int) -> np.ndarray:
    return np.array(_frozen(family, parameters).rvs(size, int(seed)), np.float64)


@action
def _predictive(
    _: Names, fit: Fit, table: Table | None, method: str, points: Sequence[float | np.ndarray], population: bool | str
) -> list[np.ndarray]:
    law = fit.predictive(None if table is None else unpack(table), population)
    return [np.array(getattr(law, method)(each), np.float64) for each in points]
