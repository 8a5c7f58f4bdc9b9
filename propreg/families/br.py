"""The beta rectangular: t + (1 - t) B((mu - t / 2) / (1 - t), phi), t = alpha (1 - abs(2 mu - 1)).

A uniform component of weight t takes the outliers, and mu is the overall mean. Bayes, Bazan and Garcia (2012).
"""

import numpy as np

from propreg.families.base import Default, Family, Parameter, Pilot, Values
from propreg.families.beta import MU, PHI, component, defaults, mean_terms, on_intervals, precision_at
from propreg.families.kernel_tools import below_kink, put, share, value
from propreg.families.laws import Beta, Mixture, Uniform
from propreg.families.supports import Proportion
from propreg.numerics.beta_density import precision_terms, refreshed
from propreg.numerics.block import HIGH, KERNEL, LOW, OUTLIER
from propreg.numerics.compiled import compiled
from propreg.numerics.lanes import WIDTH, load, maximum, minimum, spread, store, where
from propreg.numerics.memory import Pointer, integers
from propreg.numerics.special import TINY, exp, log


@compiled(KERNEL)
def kernel(block: Pointer, count: int, context: int) -> float:
    precision = precision_terms(value(block, 0, 1))
    for i in range(0, count, WIDTH):
        (mu, nu), (alpha, slack) = share(block, i, 0), share(block, i, 2)
        precision = refreshed(precision, value(block, i, 1))
        low = below_kink(block, i, mu - nu)
        near = where(low, mu, nu)
        half = alpha * near
        left, right = where(low, mu * slack, mu - half), where(low, nu - half, nu * slack)
        t, kept = maximum(2.0 * half, TINY), left + right
        over_kept = 1.0 / kept
        inner_mu, inner_nu = maximum(left * over_kept, TINY), maximum(right * over_kept, TINY)
        log_core, by_inner, by_phi = component(block, i, context, mean_terms(block, i, inner_mu, inner_nu), precision)
        # The uniform's density is 1, and its probability is an interval's width. The beta's is taken relative to that.
        log_flat = spread(0.0)
        if integers(context)[0]:
            log_flat = log(minimum(load(block, HIGH + i), 1.0) - maximum(load(block, LOW + i), 0.0))
        log_core -= log_flat
        # Each component's density, over the larger of the two.
        lesser = exp(-abs(log_core))
        flat, core = where(log_core > 0.0, lesser, 1.0), where(log_core > 0.0, 1.0, lesser)
        mixed = t * flat + kept * core
        over_mixed = 1.0 / mixed
        # The beta's mean m = (mu - t / 2) / (1 - t) has dm/dmu = 1 / (1 - t) and dm/dt = (m - 1/2) / (1 - t).
        by_shift = core * over_mixed * by_inner
        by_t = (flat - core) * over_mixed + by_shift * (inner_mu - 0.5)
        by_mu = by_shift + by_t * where(low, 2.0, -2.0) * alpha
        logp = log_flat + where(alpha > TINY, maximum(log_core, 0.0) + log(mixed), log_core)
        put(block, i, logp, (by_mu, kept * core * over_mixed * by_phi, 2.0 * near * by_t))
        store(block, OUTLIER + i, t * flat * over_mixed)
    return 0.0


def _law(values: Values) -> Mixture:
    mu = values["mu"]
    t = np.minimum(2 * values["alpha"] * np.minimum(mu, 1 - mu), np.nextafter(1.0, 0.0))
    return Mixture((t, 1 - t), (Uniform(), Beta(np.clip((mu - t / 2) / (1 - t), 0, 1), values["phi"])))


def _starts(pilot: Pilot) -> list[dict[str, float]]:
    # Alpha moves the beta component off the mean, so the first start keeps it within the rows' spread.
    phi = precision_at(pilot.scale)
    return [{"phi": phi, "alpha": min(0.1, pilot.scale)}, {"phi": precision_at(pilot.rms), "alpha": 0.3}]


BR = Family(
    "br",
    "Beta rectangular",
    (MU, PHI, Parameter("alpha", reduced=0)),
    Proportion(),
    kernel,
    _law,
    lambda pilot: defaults(pilot) | {"alpha": Default(-1.0, slope_sd=1.0)},
    _starts,
    interval=on_intervals(kernel),
    robust=True,
    mixture=True,
    outliers_move_mean=True,
)
