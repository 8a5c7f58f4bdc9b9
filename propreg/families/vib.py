"""The variance-inflated beta: p B(mu, phi k) + (1 - p) B(mu, phi), with p and k in (0, 1).

Both components have the mean mu; the wide one takes the outliers. Di Brisco, Migliorati and Ongaro (2020).
"""

import math

from propreg.families.base import Default, Family, Parameter, Pilot, Values
from propreg.families.beta import MU, PHI, component, mean_terms, on_intervals, precision_at
from propreg.families.beta import defaults as beta_defaults
from propreg.families.kernel_tools import put, refreshed_weights, share, value, weight_terms
from propreg.families.laws import Beta, Mixture
from propreg.families.supports import Proportion
from propreg.numerics.beta_density import Terms, precision_terms, refreshed
from propreg.numerics.block import KERNEL, OUTLIER
from propreg.numerics.compiled import compiled, inlined
from propreg.numerics.lanes import WIDTH, any_lane, store
from propreg.numerics.memory import Pointer
from propreg.numerics.special import log_sum

# The likelihood is bounded once k has a floor (Proposition 2). A row beyond the reach of this one is a stray.
_LEAST_K = 1e-4


@inlined
def join(block: Pointer, i: int, weights: Terms, wide: Terms, core: Terms) -> None:
    """Mix the components' log-densities, and carry their derivatives in mu and phi back to mu, phi, p and k.

    The derivative of a mixture's log is the average of its components', each weighted by its share of the density.
    """
    (_, log_p, log_q, over_p, over_q), phi, k = weights, value(block, i, 1), value(block, i, 3)
    (log_wide, wide_by_mu, wide_by_phi), (log_core, core_by_mu, core_by_phi) = wide, core
    logp, outer, inner = log_sum(log_p + log_wide, log_q + log_core)
    by_mu, by_phi = outer * wide_by_mu + inner * core_by_mu, outer * wide_by_phi * k + inner * core_by_phi
    put(block, i, logp, (by_mu, by_phi, outer * over_p - inner * over_q, outer * wide_by_phi * phi))
    store(block, OUTLIER + i, outer)


@compiled(KERNEL)
def kernel(block: Pointer, count: int, context: int) -> float:
    core = wide = precision_terms(value(block, 0, 1))
    weights = weight_terms(block, 0, 2)
    for i in range(0, count, WIDTH):
        (mu, nu), phi, k = share(block, i, 0), value(block, i, 1), value(block, i, 3)
        core, wide = refreshed(core, phi), refreshed(wide, phi * k)
        weights, of_mean = refreshed_weights(weights, block, i, 2), mean_terms(block, i, mu, nu)
        inner = component(block, i, context, of_mean, core)
        # Every fit by maximum likelihood also searches the plain family, where k is 1 and the two are the same.
        outer = component(block, i, context, of_mean, wide) if any_lane(k != 1.0) else inner
        join(block, i, weights, outer, inner)
    return 0.0


def _law(values: Values) -> Mixture:
    mu, phi, p, k = (values[name] for name in ("mu", "phi", "p", "k"))
    return Mixture((p, 1 - p), (Beta(mu, phi * k), Beta(mu, phi)))


def _defaults(pilot: Pilot) -> dict[str, Default]:
    return beta_defaults(pilot) | {
        "p": Default(-1.5, 1.0, span=(0, 0.5)),
        "k": Default(-1.0, max(1.5, math.log(pilot.worst) / 3), slope_sd=1.0, guard=(_LEAST_K, 1)),
    }


def _starts(pilot: Pilot) -> list[dict[str, float]]:
    phi = precision_at(pilot.scale)
    return [{"phi": phi, "p": 0.1, "k": min(0.3, 2 / pilot.worst)}, {"phi": 1.5 * phi, "p": 0.35, "k": 0.2}]


VIB = Family(
    "vib",
    "Variance-inflated beta",
    (MU, PHI, Parameter("p", reduced=0), Parameter("k", reduced=1, positive=True)),
    Proportion(),
    kernel,
    _law,
    _defaults,
    _starts,
    interval=on_intervals(kernel),
    robust=True,
    mixture=True,
)
