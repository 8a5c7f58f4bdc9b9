"""Every family, with and without masses, and parameters for it that follow from its own declaration."""

import math

import numpy as np
import pytest

from propreg import distributions
from propreg.families import FAMILIES, INFLATABLE, find_family

TRIALS = 25
VARIANTS = [
    *FAMILIES.values(),
    *(find_family(name, ("zero", "one")) for name in INFLATABLE),
    *(find_family(INFLATABLE[0], (end,)) for end in ("zero", "one")),
]


def label(family):
    return "+".join([family.name, *(end for end in family.masses if end in family.names)])


every_family = pytest.mark.parametrize("family", VARIANTS, ids=label)


def continuous_on_line(family):
    return family.support.links == ("identity",)


def typical_etas(family, rng, size=None):
    """Linear predictors of ordinary size. Cutpoints, the parameters without a formula, come in order."""
    etas, cuts = {}, 0
    for parameter in family.parameters:
        if not parameter.takes_formula:
            etas[parameter.name], cuts = 3.0 * cuts - 1.7, cuts + 1
        elif parameter.low == 0 and parameter.high == math.inf:
            etas[parameter.name] = rng.uniform(-1, 1, size) + (0 if continuous_on_line(family) else 4)
        else:
            etas[parameter.name] = rng.uniform(-1.2, 1.2, size)
    return etas


def natural(family, etas):
    """The arguments of the family's distribution at these linear predictors, under the default links."""
    values = {each.name: each.link.inverse(etas[each.name]) for each in family.parameters}
    odds = {end: np.exp(values[end]) for end in family.masses if end in values}
    values |= {end: each / (1 + sum(odds.values())) for end, each in odds.items()}
    return values | ({"trials": TRIALS} if family.support.counts else {})


def frozen(family, values):
    return getattr(distributions, family.name)(**values)


def typical(family, seed, size=None):
    return frozen(family, natural(family, typical_etas(family, np.random.default_rng(seed), size)))
