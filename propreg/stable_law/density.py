"""The log-density and its gradient in (mu, sigma, alpha, beta)."""

import math

from propreg.numerics.block import DATA, KERNEL, LOGP, REST, SCRATCH, SLOPE, STRIP, VALUE
from propreg.numerics.compiled import compiled
from propreg.numerics.lanes import WIDTH, any_lane, load, store, where
from propreg.numerics.memory import Pointer, at, doubles
from propreg.numerics.special import exp, log
from propreg.stable_law.lookup import heavy_weight, look_up

_LOG_PEAK = -0.5 * math.log(4 * math.pi)  # Of N(0, 2).


@compiled(KERNEL)
def kernel(block: Pointer, count: int, context: int) -> float:
    """The context is the table "density". Outside its range of alpha and beta, the results are NaN."""
    known = load(block, VALUE + STRIP)
    log_sigma, over_sigma = log(known), 1.0 / known
    for i in range(0, count, WIDTH):
        sigma = load(block, VALUE + STRIP + i)
        if any_lane(sigma != known):
            known, log_sigma, over_sigma = sigma, log(sigma), 1.0 / sigma
        alpha, beta = load(block, VALUE + 2 * STRIP + i), load(block, VALUE + 3 * STRIP + i)
        x = (load(block, DATA + i) - load(block, VALUE + i)) * over_sigma
        flip = where(beta < 0.0, -1.0, 1.0)
        log_heavy, by_x, by_alpha, by_beta = look_up(doubles(context), at(block, SCRATCH), flip * x, alpha, abs(beta))

        # A link whose interval ends at 2 knows more digits of 2 - alpha than alpha itself holds.
        rest = load(block, REST + 2 * STRIP + i)
        weight, weight_rate = heavy_weight(alpha, where(abs(2.0 - alpha - rest) < 5e-16, rest, 2.0 - alpha))
        log_normal = _LOG_PEAK - 0.25 * x * x
        ratio = exp(log_normal - log_heavy)
        normal = (1.0 - weight) * ratio
        mixed = normal + weight
        over_mixed = 1.0 / mixed
        heavy_share = weight * over_mixed
        # `exp` has a floor, so far out one part must be picked: the heavy one, or the normal one at alpha = 2.
        far = log_normal - log_heavy < -600.0
        pure = where(far, weight, 1.0) == 0.0
        logp = where(pure, log_normal, log_heavy + log(mixed))
        normal_pull = where(pure, x, where(far, 0.0, x * normal * over_mixed))
        slope = heavy_share * flip * by_x - 0.5 * normal_pull

        store(block, LOGP + i, where(abs(x) == math.inf, logp - math.inf, logp - log_sigma))
        store(block, SLOPE + i, -slope * over_sigma)
        store(block, SLOPE + STRIP + i, -(1.0 + x * slope) * over_sigma)
        store(block, SLOPE + 2 * STRIP + i, heavy_share * by_alpha + weight_rate * (ratio - 1.0) * over_mixed)
        store(block, SLOPE + 3 * STRIP + i, heavy_share * flip * by_beta)
    return 0.0
