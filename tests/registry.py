"""Every family, with and without masses, and parameters for it that follow from its own declaration."""

import numpy as np
import pytest

from propreg import distributions
from propreg.families import FAMILIES, INFLATABLE, Pilot, find_family
from propreg.families.numerical_law import Formulas

TRIALS = 25
ENDS, CUTS = (0.05, 0.05), {"cut0": -1.7, "cut1": 1.3}
VARIANTS = [
    *FAMILIES.values(),
    *(find_family(name, ("zero", "one")) for name in INFLATABLE),
    *(find_family(INFLATABLE[0], (end,)) for end in ("zero", "one")),
]


def label(family):
    return "+".join([family.name, *(end for end in family.masses if end in family.names)])


every_family = pytest.mark.parametrize("family", VARIANTS, ids=label)


def continuous_on_line(family):
    return not family.support.bounded


def has_fallbacks(family):
    """Whether it is made from a plain formula, which need not keep its digits at the extremes."""
    return isinstance(getattr((family.interior or family).law, "__self__", None), Formulas)


def typical_etas(family, rng, size=None):
    """Linear predictors of ordinary size. A positive parameter is about where the family itself would start it."""
    etas, start = {}, family.starts(Pilot(0.0, 1.0, *[1.0 if continuous_on_line(family) else 0.135] * 2, ends=ENDS))[0]
    for each in family.parameters:
        if each.name in CUTS:
            etas[each.name] = CUTS[each.name]
        elif each.link.name == "log":
            etas[each.name] = rng.uniform(-1, 1, size) + np.round(each.link(start[each.name]))
        else:
            etas[each.name] = rng.uniform(-1.2, 1.2, size)
    return etas


def natural(family, etas):
    """The arguments of the family's distribution at these linear predictors, under the default links."""
    values = {each.name: each.link.inverse(etas[each.name]) for each in family.parameters}
    odds = {end: np.exp(values[end]) for end in family.masses if end in values}
    values |= {end: each / (1 + sum(odds.values())) for end, each in odds.items()}
    return values | ({"trials": TRIALS} if family.support.counts else {})


def frozen(family, values):
    return distributions.distribution_of(FAMILIES.get(family.name, family))(**values)


def typical(family, seed, size=None):
    return frozen(family, natural(family, typical_etas(family, np.random.default_rng(seed), size)))
