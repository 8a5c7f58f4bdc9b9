"""The flexible beta-binomial: a binomial whose probability has the flexible beta distribution of `fb`.

Ascari and Migliorati (2021).
"""

from dataclasses import replace

from propreg.families import fb
from propreg.families.base import Family, Values
from propreg.families.beta import MU, PHI
from propreg.families.betabinomial import BetaBinomial, defaults, log_beta_binomial, no_whole_terms, whole_terms
from propreg.families.kernel_tools import refreshed_weights, value, weight_terms
from propreg.families.laws import Mixture
from propreg.families.supports import Counts
from propreg.numerics.block import KERNEL
from propreg.numerics.compiled import compiled
from propreg.numerics.lanes import WIDTH
from propreg.numerics.memory import Pointer


@compiled(KERNEL)
def kernel(block: Pointer, count: int, context: int) -> float:
    weights, whole = weight_terms(block, 0, 2), no_whole_terms()
    for i in range(0, count, WIDTH):
        weights, whole = refreshed_weights(weights, block, i, 2), whole_terms(block, i, value(block, i, 1), whole)
        means, distance = fb.split(block, i, weights)
        upper = log_beta_binomial(block, i, means[0], means[1], whole)
        lower = log_beta_binomial(block, i, means[2], means[3], whole)
        fb.join(block, i, weights, distance, upper, lower)
    return 0.0


def _law(values: Values) -> Mixture:
    parts = [BetaBinomial(values["trials"], mean, values["phi"]) for mean in fb.component_means(values)]
    return Mixture((values["p"], 1 - values["p"]), parts)


FBB = Family(
    "fbb",
    "Flexible beta-binomial",
    (MU, replace(PHI, may_be_infinite=True), fb.P, fb.W),
    Counts(),
    kernel,
    _law,
    lambda pilot: defaults(pilot) | fb.MIXING_DEFAULTS,
    fb.starts,
    robust=True,
    mixture=True,
    outliers_move_mean=True,
)
