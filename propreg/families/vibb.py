"""The variance-inflated beta-binomial: a binomial whose probability has the distribution of `vib`.

It is p BB(mu, phi k) + (1 - p) BB(mu, phi), where BB is the beta-binomial.
"""

from dataclasses import replace

from propreg.families import betabinomial
from propreg.families.base import Default, Pilot, Values
from propreg.families.beta import MU, PHI
from propreg.families.betabinomial import BetaBinomial, component, no_whole_terms
from propreg.families.kernel_tools import refreshed_weights, value, weight_terms
from propreg.families.laws import Mixture
from propreg.families.supports import Counts
from propreg.families.vib import VIB, join
from propreg.numerics.block import KERNEL
from propreg.numerics.compiled import compiled
from propreg.numerics.lanes import WIDTH, any_lane
from propreg.numerics.memory import Pointer


@compiled(KERNEL)
def kernel(block: Pointer, count: int, context: int) -> float:
    weights, of_wide, of_core = weight_terms(block, 0, 2), no_whole_terms(), no_whole_terms()
    for i in range(0, count, WIDTH):
        weights, phi = refreshed_weights(weights, block, i, 2), value(block, i, 1)
        core, of_core = component(block, i, 0, phi, of_core)
        wide, k = core, value(block, i, 3)
        if any_lane(k != 1.0):
            wide, of_wide = component(block, i, 1, phi * k, of_wide)
        join(block, i, weights, wide, core)
    return 0.0


def _law(values: Values) -> Mixture:
    trials, mu, phi, p, k = (values[name] for name in ("trials", "mu", "phi", "p", "k"))
    return Mixture((p, 1 - p), (BetaBinomial(trials, mu, phi * k), BetaBinomial(trials, mu, phi)))


def _defaults(pilot: Pilot) -> dict[str, Default]:
    return VIB.defaults(pilot) | {"phi": betabinomial.defaults(pilot)["phi"]}


VIBB = replace(
    VIB,
    name="vibb",
    title="Variance-inflated beta-binomial",
    parameters=(MU, replace(PHI, may_be_infinite=True), *VIB.parameters[2:]),
    support=Counts(),
    kernel=kernel,
    law=_law,
    defaults=_defaults,
    interval=None,
)
