"""Densities, probabilities, quantiles and draws: of a family, and of a fit's rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from propreg import distributions
from propreg.bridges.r.actions import action
from propreg.bridges.r.columns import Table, unpack
from propreg.bridges.r.names import Names
from propreg.checks import checked_seed, choice
from propreg.families import FAMILIES
from propreg.fit import Fit
from propreg.formula import GroupTerm
from propreg.predict.rows import Rows
from propreg.predict.simulation import checked_count, replicates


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


@action
def _in_new_groups(_: Names, fit: Fit, table: Table | None, n: int, seed: int) -> np.ndarray:
    """`simulate`, with each group replaced by a new one from the population."""
    if not fit.model.family.density:
        raise fit.model.family.lacks_density("simulate()")
    rows = Rows.of(fit.model, None if table is None else unpack(table), trials=True, announce=False)
    designs = {name: replace(each, groups=tuple(map(_unseen, each.groups))) for name, each in rows.designs.items()}
    rng = np.random.default_rng(checked_seed(seed))
    return replicates(replace(rows, designs=designs), fit.theta.points, checked_count(n, rows), rng)


def _unseen(term: GroupTerm) -> GroupTerm:
    """Levels that follow the fitted ones are new."""
    return replace(term, levels=term.levels * 2, index=term.index + len(term.levels))
