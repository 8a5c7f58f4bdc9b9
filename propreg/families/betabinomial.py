"""The beta-binomial: a binomial whose probability is B(mu, phi).

Its variance is the binomial's times (phi + trials) / (phi + 1).
"""

import math
from dataclasses import dataclass

import numpy as np
from numba import types
from numpy.polynomial import Chebyshev, Polynomial
from scipy import special

from propreg.errors import PropregError
from propreg.families.base import Default, Family, Parameter, Pilot
from propreg.families.beta import MU, mean_default, precision_at
from propreg.families.binomial import Binomial, log_binomial
from propreg.families.kernel_tools import Routine, data, log_density, no_context, put, share, value
from propreg.families.laws import Beta
from propreg.families.supports import Counts, Response
from propreg.numerics.arrays import Numbers
from propreg.numerics.beta_density import Terms
from propreg.numerics.block import ETA, KERNEL, NUDGED, ONE_STEP, RATE, ROWS, SCRATCH
from propreg.numerics.compiled import compiled, inlined
from propreg.numerics.lanes import WIDTH, Lanes, any_lane, load, maximum, polynomial, spread, store, where
from propreg.numerics.memory import DOUBLES, Pointer, at
from propreg.numerics.special import log_ratio, stirling

# Up to this many terms a tail is summed; past it the counts are smooth enough for quadrature.
_MOST_TERMS = 1000
_LONGEST_SUM = 10_000_000
# Past this the exponent in `_below` is lost in rounding, and even 1e15 trials are binomial to ten digits.
_MOST_TAIL_PRECISION = 1e26
# Where each shape is this many times its count, the first term in 1 / phi has every digit.
_NEARLY_BINOMIAL = 1e10
# A power of 2, so that the terms of `rising` by no steps cancel exactly.
_LARGE_SHAPE = 64.0
# The strips of SCRATCH in which `component` keeps its arguments, its result, the three slopes and two of their bends.
_ETA, _PHI, _LOGP, _LEFT, _RIGHT, _BOTH, _LEFT_BEND, _RIGHT_BEND, _KEPT = range(0, 9 * ROWS, ROWS)
# `_trigamma_rest` from 1 on, as a polynomial in 1 / x. Its 11 digits are more than a difference of the scores keeps.
_TRIGAMMA_SERIES = Chebyshev.interpolate(lambda r: (special.zeta(2, 1 / r) - r) / r**2, 12, [0, 1])
_TRIGAMMA_REST = tuple(_TRIGAMMA_SERIES.convert(kind=Polynomial).coef.tolist())
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(32)


@inlined
def rising(x: Lanes, steps: Lanes, at_x: Terms) -> tuple[Lanes, Lanes]:
    """lgamma(x + steps) - lgamma(x), less steps (log(x + steps) - 1); and x times the whole's derivative in x.

    `at_x` is `stirling(x)`.
    """
    end = x + steps
    growth, (start_rest, start_slope), (end_rest, end_slope) = log_ratio(end, x, steps), at_x, stirling(end)
    return (x - 0.5) * growth + end_rest - start_rest, x * growth + (0.5 * steps + x * end_slope) / end - start_slope


@inlined
def _rising_shape(x: Lanes, steps: Lanes) -> tuple[Lanes, Lanes]:
    """`rising`. With no steps it is 0 at any x, so a large one is taken, where `stirling` has the least to do."""
    x = where(steps == 0.0, _LARGE_SHAPE, x)
    return rising(x, steps, stirling(x))


@inlined
def _with_slopes(block: Pointer, i: int, mu: Lanes, nu: Lanes, whole: Terms) -> Terms:
    """The log-probability, and the slopes of `rising` for the two shapes."""
    phi, successes, failures = whole[2], data(block, i, 0), data(block, i, 1)
    a, b = maximum(mu * phi, 1e-280), maximum(nu * phi, 1e-280)
    (left, left_slope), (right, right_slope) = _rising_shape(a, successes), _rising_shape(b, failures)
    yes, no = a + successes, b + failures
    leading = successes * log_ratio(yes, yes + no, -no) + failures * log_ratio(no, yes + no, -yes)
    return data(block, i, 2) + leading + left + right - whole[0], left_slope, right_slope


@inlined
def _by_parameters(mu: Lanes, nu: Lanes, phi: Lanes, left: Lanes, right: Lanes, both: Lanes) -> tuple[Lanes, Lanes]:
    """The derivatives in mu and phi, from the slopes of `rising` for the two shapes and for their sum."""
    return (left * nu - right * mu) / (mu * nu), (left + right - both) / phi


@inlined
def log_beta_binomial(block: Pointer, i: int, mu: Lanes, nu: Lanes, whole: Terms) -> Terms:
    """The log-probability, and its derivatives in mu and phi. `whole` is from `whole_terms`."""
    logp, left, right = _with_slopes(block, i, mu, nu, whole)
    by_mu, by_phi = _by_parameters(mu, nu, whole[2], left, right, whole[1])
    return logp, by_mu, by_phi


@inlined
def whole_terms(block: Pointer, i: int, phi: Lanes, before: Terms) -> Terms:
    """What the log-probability needs of the precision alone, with whatever still holds of that of the rows `before`.

    The terms are `rising` of phi by the trials; phi; the trials; and `stirling` of phi.
    """
    phi, trials = maximum(phi, 1e-280), data(block, i, 0) + data(block, i, 1)
    if any_lane(phi != before[2]):
        at_phi = stirling(phi)
    elif any_lane(trials != before[3]):
        at_phi = before[4], before[5]
    else:
        return before
    growth, slope = rising(phi, trials, at_phi)
    return growth, slope, phi, trials, at_phi[0], at_phi[1]


@inlined
def no_whole_terms() -> Terms:
    """What a kernel has before its first rows."""
    none = spread(-1.0)
    return none, none, none, none, none, none


@inlined
def _nearly_binomial(block: Pointer, i: int, mu: Lanes, nu: Lanes, phi: Lanes) -> Terms:
    """`log_beta_binomial` at a vast phi, where lgamma(x + s) - lgamma(x) is s log(x) + s (s - 1) / (2 x)."""
    successes, failures, half = data(block, i, 0), data(block, i, 1), 0.5 / phi
    logp, by_mu = log_binomial(block, i, mu, nu)
    left, right = half * successes * (successes - 1.0) / mu, half * failures * (failures - 1.0) / nu
    excess = left + right - half * (successes + failures) * (successes + failures - 1.0)
    return logp + excess, by_mu - left / mu + right / nu, -2.0 * half * excess


@inlined
def _trigamma_rest(x: Lanes) -> Lanes:
    """T(x) = x^2 psi'(x) - x. Below 1 it comes from psi'(x) = psi'(x + 1) + 1 / x^2."""
    small = x < 1.0
    r = 1.0 / where(small, x + 1.0, x)
    rest = polynomial(r, _TRIGAMMA_REST)
    return where(small, 1.0 - x + x * r * x * (r * rest + 1.0), rest)


@inlined
def _bend(x: Lanes, steps: Lanes, slope: Lanes) -> Lanes:
    """The derivative in log(x) of the slope of `rising`, which is x (psi(x + steps) - psi(x))."""
    part = x / (x + steps)
    return slope - part * steps + part * part * _trigamma_rest(x + steps) - _trigamma_rest(x)


@inlined
def _nudged(block: Pointer, i: int, mu: Lanes, nu: Lanes, phi: Lanes, kept: Pointer) -> Terms:
    """`log_beta_binomial` a tiny step from the point that is `kept`, to first order, which needs no logarithm."""
    successes, failures, phi, old_phi = data(block, i, 0), data(block, i, 1), maximum(phi, 1e-280), load(kept, _PHI)
    mu_step, phi_step = load(block, RATE + i) * (load(block, ETA + i) - load(kept, _ETA)), phi - old_phi
    left, right, both = load(kept, _LEFT), load(kept, _RIGHT), load(kept, _BOTH)
    # A mixture can be all but flat along phi k, so log(phi / old_phi) and the rise along it are kept to second order.
    stretch, old_slope = 2.0 * phi_step / (phi + old_phi), left + right - both
    # The bends nearly cancel one another, so each must be taken at the very point of its slope.
    if math.isnan(kept[_LEFT_BEND]):
        store(kept, _LEFT_BEND, _bend(maximum((mu - mu_step) * old_phi, 1e-280), successes, left))
        store(kept, _RIGHT_BEND, _bend(maximum((nu + mu_step) * old_phi, 1e-280), failures, right))
    left += load(kept, _LEFT_BEND) * (stretch + mu_step / mu)
    right += load(kept, _RIGHT_BEND) * (stretch - mu_step / nu)
    if any_lane(phi_step != 0.0):
        both += _bend(old_phi, successes + failures, both) * stretch
    by_mu, by_phi = _by_parameters(mu, nu, phi, left, right, both)
    return load(kept, _LOGP) + by_mu * mu_step + 0.5 * (old_slope + by_phi * phi) * stretch, by_mu, by_phi


@inlined
def component(block: Pointer, i: int, number: int, phi: Lanes, whole: Terms) -> tuple[Terms, Terms]:
    """`log_beta_binomial` for the first or the second component, whose mean is mu; and the `whole` for its next rows.

    It keeps what `_nudged` needs when the model takes ONE_STEP from here. A kept phi of NaN stands for a vast one.
    """
    (mu, nu), successes, failures = share(block, i, 0), data(block, i, 0), data(block, i, 1)
    kept = at(block, SCRATCH + number * _KEPT + i)
    if block[NUDGED] == ONE_STEP:
        if not math.isnan(kept[_PHI]):
            return _nudged(block, i, mu, nu, phi, kept), whole
    elif any_lane(_NEARLY_BINOMIAL * maximum(successes * nu, failures * mu) >= mu * nu * phi):
        whole = whole_terms(block, i, phi, whole)
        logp, left, right = _with_slopes(block, i, mu, nu, whole)
        keeping = (load(block, ETA + i), whole[2], logp, left, right, whole[1], spread(math.nan))
        for j in range(len(keeping)):
            store(kept, j * ROWS, keeping[j])
        by_mu, by_phi = _by_parameters(mu, nu, whole[2], left, right, whole[1])
        return (logp, by_mu, by_phi), whole
    kept[_PHI] = math.nan
    return _nearly_binomial(block, i, mu, nu, phi), whole


@compiled(KERNEL)
def kernel(block: Pointer, count: int, context: int) -> float:
    whole = no_whole_terms()
    for i in range(0, count, WIDTH):
        (logp, by_mu, by_phi), whole = component(block, i, 0, value(block, i, 1), whole)
        put(block, i, logp, (by_mu, by_phi))
    return 0.0


_ROUTINE = Routine(kernel, no_context())


@compiled(types.float64(DOUBLES, types.int64, DOUBLES))
def _sum_down(rows: Pointer, n: int, out: Pointer) -> float:
    """For rows of (y, trials, a, b): log(P(Y <= y) / P(Y = y))."""
    for i in range(n):
        y, trials, a, b = rows[4 * i], rows[4 * i + 1], rows[4 * i + 2], rows[4 * i + 3]
        term, total, taken_out = 1.0, 1.0, 0.0
        while y > 0:
            term *= y * (b + (trials - y)) / ((trials - y + 1) * (a + (y - 1)))
            total, y = total + term, y - 1
            # With a >= 1 the terms, once falling, fall all the way.
            if a >= 1 and term * y < 1e-17 * total:
                break
            if total > 1e20:
                term, total, taken_out = term / total, 1.0, taken_out + math.log(total)
        out[i] = taken_out + math.log(total)
    return 0.0


def _summed(y: np.ndarray, trials: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    ratio = np.empty(y.size)
    _sum_down(np.column_stack([y, trials, a, b]), y.size, ratio)
    strips = Counts().strips(Response(y, trials=trials))
    return np.exp(np.minimum(ratio + log_density(_ROUTINE, strips, [a / (a + b), a + b]), 0))


def _below(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray) -> np.ndarray:
    """P(Beta(a, b) < Beta(c, d)), by quadrature in the log-odds of the second, which must have large shapes."""
    total, norm = np.zeros(a.size), np.zeros(a.size)
    for node, weight in zip(_NODES, _NODE_WEIGHTS, strict=True):
        shift = node * np.sqrt(1 / c + 1 / d)
        density = weight * np.exp(node**2 / 2 + c * shift - (c + d) * np.log1p(c / (c + d) * np.expm1(shift)))
        total, norm = total + density * special.betainc(a, b, special.expit(np.log(c / d) + shift)), norm + density
    return total / norm


def _lower_tail(y: np.ndarray, trials: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    result, above = np.full(y.shape, np.nan), trials - y - 1
    short = y <= _MOST_TERMS
    result[short] = _summed(y[short], trials[short], a[short], b[short])
    other = ~short & (above <= _MOST_TERMS)
    result[other] = 1 - _summed(above[other], trials[other], b[other], a[other])
    # That subtraction leaves a far tail no digits.
    far = other & (result < 1e-6) & (y <= _LONGEST_SUM)
    result[far] = _summed(y[far], trials[far], a[far], b[far])
    # Y <= y just when the probability lies below the (y + 1)-th of `trials` uniforms, itself a beta variable.
    rest = (y > _MOST_TERMS) & (above > _MOST_TERMS)
    if rest.any():
        a, b, c, d = a[rest], b[rest], y[rest] + 1, above[rest] + 1
        result[rest] = _below(*np.where(1 / c + 1 / d < 1 / a + 1 / b, [a, b, c, d], [d, c, b, a]))
    return result


@dataclass(frozen=True)
class BetaBinomial(Binomial):
    phi: Numbers

    def __post_init__(self) -> None:
        # A regressed phi can overflow where the counts are binomial, as they are to every digit long before this.
        object.__setattr__(self, "phi", np.minimum(self.phi, 1e60))

    def _tail(self, y: np.ndarray, upper: bool) -> np.ndarray:
        a, b = Beta(self.mu, np.minimum(self.phi, _MOST_TAIL_PRECISION)).shapes
        parts = np.broadcast_arrays(*((self.trials - y - 1, self.trials, b, a) if upper else (y, self.trials, a, b)))
        return _lower_tail(*(part.astype(float).ravel() for part in parts)).reshape(parts[0].shape)

    def _chance(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Numbers:
        return Beta(self.mu, self.phi).rvs(rng, shape)

    def _chance_moment(self, order: int) -> Numbers:
        return Beta(self.mu, self.phi).moment(order)

    def central(self, order: int) -> Numbers:
        n, phi, both = self.trials, self.phi, self.mu * (1 - self.mu)
        variance = n * both * (phi + n) / (phi + 1)
        if order == 2:
            return variance
        if order == 3:
            return variance * (1 - 2 * self.mu) * (phi + 2 * n) / (phi + 2)
        inner = phi * (phi - 1 + 6 * n) + 6 * n**2 + 3 * both * (phi**2 * (n - 2) - phi * n * (6 - n) - 6 * n**2)
        return variance * inner / ((phi + 2) * (phi + 3))

    def mgf(self, t: Numbers) -> Numbers:
        # scipy's hypergeometric function gives NaN from a few hundred trials on.
        if (most := int(np.max(self.trials))) > _LONGEST_SUM:
            raise PropregError(
                f"The mgf is a sum over the counts, for up to {_LONGEST_SUM:,} trials, and these have {most:,}. "
                "Use `moment`, or the mgf of the continuous family at t times the trials."
            )
        t, trials, mu, phi = (each[..., None] for each in np.broadcast_arrays(t, self.trials, self.mu, self.phi))
        total, step = np.zeros(t.shape[:-1]), 1 + 2**16 // t.size
        for start in range(0, most + 1, step):
            counts = np.arange(start, min(start + step, most + 1), dtype=float)
            strips = Counts().strips(Response(np.minimum(counts, trials), trials=trials))
            exponent = log_density(_ROUTINE, strips, [mu, phi]) + np.where(counts > 0, t, 0) * counts
            total += np.exp(np.where(counts <= trials, exponent, -np.inf)).sum(axis=-1)
        return total


def defaults(pilot: Pilot) -> dict[str, Default]:
    # Narrower than a beta's: the counts cannot tell one large phi from another, so the prior is all there is.
    return {"mu": mean_default(pilot), "phi": Default(math.log(30), 3.0, slope_sd=1.5)}


BETABINOMIAL = Family(
    "betabinomial",
    "Beta-binomial",
    (MU, Parameter("phi", 0, math.inf, reduced=math.inf)),
    Counts(),
    kernel,
    lambda values: BetaBinomial(values["trials"], values["mu"], values["phi"]),
    defaults,
    lambda pilot: [{"phi": precision_at(pilot.rms)}],
)
