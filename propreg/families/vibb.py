"""The variance-inflated beta-binomial: a binomial whose probability has the distribution of `vib`.

It is p BB(mu, phi k) + (1 - p) BB(mu, phi), where BB is the beta-binomial.
"""

from dataclasses import replace

from propreg.families import betabinomial
from propreg.families.base import Default, Pilot, Values
from propreg.families.beta import MU, PHI
from propreg.families.betabinomial import BetaBinomial, log_beta_binomial, whole_terms
from propreg.families.kernel_tools import refreshed_weights, share, value, weight_terms
from propreg.families.laws import Mixture
from propreg.families.supports import Counts
from propreg.families.vib import VIB, join
from propreg.numerics.block import KERNEL
from propreg.numerics.compiled import compiled
from propreg.numerics.lanes import WIDTH
from propreg.numerics.memory import Pointer


@compiled(KERNEL)
def kernel(block: Pointer, count: int, context: int) -> float:
    weights = weight_terms(block, 0, 2)
    for i in range(0, count, WIDTH):
        (mu, nu), phi, k = share(block, i, 0), value(block, i, 1), value(block, i, 3)
        weights = refreshed_weights(weights, block, i, 2)
        wide = log_beta_binomial(block, i, mu, nu, whole_terms(block, i, phi * k))
        join(block, i, weights, wide, log_beta_binomial(block, i, mu, nu, whole_terms(block, i, phi)))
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
