"""The flexible beta: p B(mu + (1 - p) d, phi) + (1 - p) B(mu - p d, phi), d = w min(mu / p, (1 - mu) / (1 - p)).

The components share a precision and lie either side of the mean mu; w in (0, 1) is their distance as a share of
the greatest possible. Migliorati, Di Brisco and Ongaro (2018).
"""

import numpy as np

from propreg.families.base import Default, Family, Parameter, Pilot, Values
from propreg.families.beta import MU, PHI, component, defaults, mean_terms, on_intervals, precision_at
from propreg.families.kernel_tools import below_kink, put, refreshed_weights, share, value, weight_terms
from propreg.families.laws import Beta, Mixture
from propreg.families.supports import Proportion
from propreg.numerics.arrays import Numbers
from propreg.numerics.beta_density import Terms, precision_terms, refreshed
from propreg.numerics.block import KERNEL, OUTLIER
from propreg.numerics.compiled import compiled, inlined
from propreg.numerics.lanes import WIDTH, maximum, store, where
from propreg.numerics.memory import Pointer
from propreg.numerics.special import TINY, log_sum

P, W = Parameter("p", reduced=0.5), Parameter("w", reduced=0)
MIXING_DEFAULTS = {"p": Default(slope_sd=1.0), "w": Default(slope_sd=1.0)}


@inlined
def split(block: Pointer, i: int, weights: Terms) -> tuple[Terms, Terms]:
    """The upper and lower means, each with one minus it; then d and its derivatives in mu, p and w."""
    (mu, nu), (p, q), (w, slack) = share(block, i, 0), share(block, i, 2), share(block, i, 3)
    low = below_kink(block, i, mu - p)
    over_p, over_q = weights[3:]
    per_mu, room = where(low, over_p, -over_q), where(low, mu * over_p, nu * over_q)
    d = w * room
    upper_rest, lower = where(low, nu - q * d, nu * slack), where(low, mu * slack, mu - p * d)
    means = mu + q * d, maximum(upper_rest, TINY), maximum(lower, TINY), nu + p * d
    return means, (d, w * per_mu, -d * per_mu, room)


@inlined
def join(block: Pointer, i: int, weights: Terms, distance: Terms, upper: Terms, lower: Terms) -> None:
    """Mix the components' log-densities and carry their derivatives back to mu, phi, p and w."""
    (p, q), (_, log_p, log_q, over_p, over_q), (d, d_mu, d_p, d_w) = share(block, i, 2), weights, distance
    logp, above, below = log_sum(log_p + upper[0], log_q + lower[0])
    # The means are mu + q d and mu - p d, so mu shifts both, d parts them, and p shifts both by -d.
    by_shift = above * upper[1] + below * lower[1]
    by_d = above * upper[1] * q - below * lower[1] * p
    by_p = above * over_p - below * over_q - by_shift * d + by_d * d_p
    put(block, i, logp, (by_shift + by_d * d_mu, above * upper[2] + below * lower[2], by_p, by_d * d_w))
    store(block, OUTLIER + i, where(p < 0.5, above, below))


@compiled(KERNEL)
def kernel(block: Pointer, count: int, context: int) -> float:
    precision = precision_terms(value(block, 0, 1))
    weights = weight_terms(block, 0, 2)
    for i in range(0, count, WIDTH):
        precision, weights = refreshed(precision, value(block, i, 1)), refreshed_weights(weights, block, i, 2)
        means, distance = split(block, i, weights)
        upper = component(block, i, context, mean_terms(block, i, means[0], means[1]), precision)
        lower = component(block, i, context, mean_terms(block, i, means[2], means[3]), precision)
        join(block, i, weights, distance, upper, lower)
    return 0.0


def component_means(values: Values) -> tuple[Numbers, Numbers]:
    mu, p = values["mu"], np.clip(values["p"], TINY, np.nextafter(1.0, 0.0))
    d = values["w"] * np.minimum(mu / p, (1 - mu) / (1 - p))
    return np.minimum(mu + (1 - p) * d, 1.0), np.maximum(mu - p * d, 0.0)


def _law(values: Values) -> Mixture:
    return Mixture((values["p"], 1 - values["p"]), [Beta(mean, values["phi"]) for mean in component_means(values)])


def starts(pilot: Pilot) -> list[dict[str, float]]:
    """Two clusters of like size, then a small one on either side: near, and as far as the worst row.

    Clusters that fill much of their room look like one wide beta from those, so a last start is tight and far apart.
    """
    phi, near = precision_at(pilot.scale), min(0.5, pilot.scale)
    far = min(0.9, pilot.scale * pilot.worst**0.5)
    rms = min(pilot.rms, 0.9)
    apart = min(0.9, 0.93 * rms * (max(pilot.mean, 1 - pilot.mean) / max(min(pilot.mean, 1 - pilot.mean), TINY)) ** 0.5)
    return [
        {"phi": 2.5 * phi, "p": 0.5, "w": 0.8 * near},
        *({"phi": 1.5 * phi, "p": p, "w": 1.6 * near} for p in (0.8, 0.2)),
        *({"phi": phi, "p": p, "w": far} for p in (0.97, 0.03)),
        *([{"phi": precision_at(0.15 * rms), "p": 0.5, "w": apart}] if apart > 0.3 else []),
    ]


FB = Family(
    "fb",
    "Flexible beta",
    (MU, PHI, P, W),
    Proportion(),
    kernel,
    _law,
    lambda pilot: defaults(pilot) | MIXING_DEFAULTS,
    starts,
    interval=on_intervals(kernel),
    robust=True,
    mixture=True,
    outliers_move_mean=True,
)
