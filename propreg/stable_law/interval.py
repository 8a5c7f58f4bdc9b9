"""The log-probability of an interval, and its gradient in (mu, sigma, alpha, beta)."""

import math

from propreg.numerics.block import HIGH, KERNEL, LOGP, LOW, SCRATCH, SLOPE, STRIP, VALUE
from propreg.numerics.compiled import compiled, inlined
from propreg.numerics.lanes import WIDTH, Lanes, any_lane, load, maximum, spread, store, where
from propreg.numerics.memory import Pointer, at, doubles
from propreg.numerics.special import TINY, exp, log, log_normal_tail, log_sum
from propreg.numerics.tails import NO_TAIL, between, log_complement, standard_end, unless_cancelled
from propreg.stable_law.lookup import heavy_weight, look_up

_ROOT_HALF = math.sqrt(0.5)


@inlined
def _tail(table: Pointer, scratch: Pointer, x: Lanes, alpha: Lanes, beta: Lanes) -> tuple[Lanes, ...]:
    """The log of the tail beyond x from the middle; its side; and the log's derivatives in x, alpha and beta.

    The tail is (1 - w) H + w N, where the table gives the logit of the heavy part's cdf, and N is that of N(0, 2).
    """
    flip = where(beta < 0.0, -1.0, 1.0)
    logit, by_x, by_alpha, by_beta = look_up(table, scratch, flip * x, alpha, abs(beta))
    side = where(flip * logit < 0.0, 1.0, -1.0)
    log_odds, opposite, _ = log_sum(abs(logit), spread(0.0))

    log_smaller, hazard = log_normal_tail(abs(x) * _ROOT_HALF)
    log_normal = where(side * x < 0.0, log_smaller, log_complement(log_smaller))
    normal_by_x = side * _ROOT_HALF * hazard * exp(log_smaller - log_normal)

    weight, weight_rate = heavy_weight(alpha, 2.0 - alpha)
    log_tail, heavy, normal = log_sum(_log_weight(weight) - log_odds, _log_weight(1.0 - weight) + log_normal)
    by_logit = heavy * side * opposite
    by_weight = exp(log_normal - log_tail) - exp(-log_odds - log_tail)
    by_shape = by_logit * flip * by_alpha + weight_rate * by_weight
    return log_tail, side, by_logit * by_x + normal * normal_by_x, by_shape, by_logit * by_beta


@inlined
def _log_weight(weight: Lanes) -> Lanes:
    return where(weight > 0.0, log(maximum(weight, TINY)), NO_TAIL)


@compiled(KERNEL)
def kernel(block: Pointer, count: int, context: int) -> float:
    """The context is the table "cdf"."""
    table, scratch = doubles(context), at(block, SCRATCH)
    for i in range(0, count, WIDTH):
        mu, over_sigma = load(block, VALUE + i), 1.0 / load(block, VALUE + STRIP + i)
        alpha, beta = load(block, VALUE + 2 * STRIP + i), load(block, VALUE + 3 * STRIP + i)
        low, high = load(block, LOW + i), load(block, HIGH + i)
        has_low, has_high = low > -math.inf, high < math.inf
        # Censored rows have one finite end, and need one look-up between them, whichever end it is.
        x_high = standard_end(high, mu, over_sigma)
        x_first = where(has_low, standard_end(low, mu, over_sigma), x_high)
        first = second = _tail(table, scratch, x_first, alpha, beta)
        if any_lane(high - low < math.inf):
            second = _tail(table, scratch, x_high, alpha, beta)
        log_low, low_side = where(has_low, first[0], NO_TAIL), where(has_low, first[1], 1.0)
        log_high, high_side = where(has_high, second[0], NO_TAIL), where(has_high, second[1], -1.0)
        logp, of_low, of_high, kept = between(log_low, low_side, log_high, high_side)
        by_low, by_high = -of_low * first[2] * over_sigma, -of_high * second[2] * over_sigma
        store(block, LOGP + i, unless_cancelled(logp, kept))
        store(block, SLOPE + i, by_low + by_high)
        store(block, SLOPE + STRIP + i, by_low * x_first + by_high * x_high)
        for j in range(2, 4):
            store(block, SLOPE + j * STRIP + i, of_low * first[j + 1] + of_high * second[j + 1])
    return 0.0
