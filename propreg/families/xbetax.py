"""The extended-support beta: B(mu, phi) stretched over (-u, 1 + u), and then censored to the unit interval.

The exceedance u is exponential with the mean nu. As in betareg, that is taken to be the 20-point Gauss-Laguerre rule,
so the family is a finite mixture, and adds up to 1 exactly. mu is the mean before stretching. Kosmidis and Zeileis
(2025).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
from scipy import special

from propreg.families import beta
from propreg.families.base import Default, Family, Parameter, Pilot, Ripples, Values
from propreg.families.interpolation import interpolated
from propreg.families.kernel_tools import Routine
from propreg.families.laws import Beta, Law, Point, search_quantile
from propreg.families.masses import ENDS, Inflated
from propreg.families.supports import INTERIOR, Proportion
from propreg.numerics import beta_cdf
from propreg.numerics.arrays import Numbers
from propreg.numerics.beta_density import Terms, log_beta, point_terms, precision_terms, refreshed
from propreg.numerics.block import DATA, END, HIGH, KERNEL, LOGP, LOW, REST, SLOPE, STRIP, VALUE
from propreg.numerics.compiled import compiled, inlined
from propreg.numerics.lanes import WIDTH, Lanes, load, maximum, minimum, spread, store, total, where
from propreg.numerics.memory import Pointer, at, doubles, on_stack
from propreg.numerics.special import TINY, exp, log
from propreg.numerics.tails import NO_TAIL

_NODES, _WEIGHTS = np.polynomial.laguerre.laggauss(20)
# The context holds the address of the beta's cdf; whether the rows are intervals; the nodes; and their log-weights.
# The nodes are padded to fill two sets of lanes.
_CDF, _ON_INTERVALS, _AT_NODES, _AT_WEIGHTS = 0, 1, 2, 2 + 2 * WIDTH
# The nodes of the second set weigh e^-34 or less, so they count only in a row whose log-density is below this.
_FAR = -6.0
# The default prior is centred on this nu, and a fit starts from at least this one.
_USUAL_NU, _LEAST_START = 0.1, 0.02
# The ranges within which `beta_tails` has a value. A row with a wild covariate can pass them.
_MEANS, _PRECISIONS = (1e-200, 1 - 1e-16), (1e-50, 1e12)
# After this many rounds of rejection, the interior draws that are still wanted are found by inversion.
_REJECTIONS = 20


@inlined
def _at_point(y: Lanes, rest: Lanes, u: Lanes, mu: Lanes, nu: Lanes, precision: Terms) -> Terms:
    """The log-density given u, which is f(z) / s at z = (y + u) / s, s = 1 + 2 u; its derivatives in mu, phi and u."""
    over_s = 1.0 / (1.0 + 2.0 * u)
    z, z_rest = (y + u) * over_s, (rest + u) * over_s
    logp, by_mu, by_phi = log_beta(point_terms(z, z_rest, log(z * z_rest), mu, nu), precision)
    by_z = (precision[0] * where(z < 0.5, mu - z, z_rest - nu) + z - z_rest) / (z * z_rest)
    # dz/du = (1 - 2 y) / s^2.
    return logp + log(over_s), by_mu, by_phi, (by_z * (rest - y) * over_s - 2.0) * over_s


@inlined
def _on_bound(address: int, end: float, u: Lanes, mu: Lanes, nu: Lanes, precision: Terms) -> Terms:
    """Likewise the log-probability of 0, P(B < u / s). That of 1 is the same for the mirrored beta."""
    over_s, near, far = 1.0 / (1.0 + 2.0 * u), mu if end < 0 else nu, nu if end < 0 else mu
    logp, by_near, by_phi, _, by_z = beta_cdf.log_probability(address, spread(0.0), u * over_s, near, far, precision)
    return logp, -end * by_near, by_phi, by_z * over_s * over_s


@inlined
def _within(address: int, row: Pointer, u: Lanes, mu: Lanes, nu: Lanes, precision: Terms, middle: Terms) -> Terms:
    """Likewise for the part of an interval between the bounds. `middle` is `_at_point` at its middle."""
    low, high, over_s = max(row[LOW], 0.0), min(row[HIGH], 1.0), 1.0 / (1.0 + 2.0 * u)
    ends = (low + u) * over_s, (high + u) * over_s
    logp, by_mu, by_phi, by_low, by_high = beta_cdf.log_probability(address, ends[0], ends[1], mu, nu, precision)
    by_u = (by_low * (1 - 2 * low) + by_high * (1 - 2 * high)) * over_s * over_s
    # A large u shrinks the interval until its tails cancel.
    narrow = logp != logp
    logp, by_mu = where(narrow, middle[0] + math.log(high - low), logp), where(narrow, middle[1], by_mu)
    return logp, by_mu, where(narrow, middle[2], by_phi), where(narrow, middle[3], by_u)


@inlined
def _largest(values: Lanes) -> float:
    room = on_stack(WIDTH)
    store(room, 0, values)
    top = room[0]
    for k in range(1, WIDTH):
        top = max(top, room[k])
    return top


@compiled(KERNEL)
def kernel(block: Pointer, count: int, context: int) -> float:
    """The lanes run over the nodes, one row at a time, so that only a row on a bound pays for a cdf."""
    own, precision = doubles(context), precision_terms(spread(block[VALUE + STRIP]))
    address = int(own[_CDF])
    for i in range(count):
        row = at(block, i)
        mu, nu = spread(max(row[VALUE], TINY)), spread(max(row[REST], TINY))
        precision = refreshed(precision, spread(row[VALUE + STRIP]))
        top, likelihood, by_mu, by_phi, by_nu = NO_TAIL, 0.0, 0.0, 0.0, 0.0
        for first in (0, WIDTH):
            nodes = load(own, _AT_NODES + first)
            u = minimum(maximum(nodes * row[VALUE + 2 * STRIP], TINY), 1 / TINY)
            if row[END]:
                given = _on_bound(address, row[END], u, mu, nu, precision)
            else:
                given = _at_point(spread(row[DATA]), spread(row[DATA + STRIP]), u, mu, nu, precision)
                if own[_ON_INTERVALS]:
                    given = _within(address, row, u, mu, nu, precision, given)
            # The sums are kept relative to the largest term so far, exp(top).
            log_terms, before = given[0] + load(own, _AT_WEIGHTS + first), top
            top = max(top, _largest(log_terms))
            terms, kept = exp(log_terms - top), math.exp(before - top) if first else 0.0
            likelihood, by_mu = kept * likelihood + total(terms), kept * by_mu + total(terms * given[1])
            by_phi, by_nu = kept * by_phi + total(terms * given[2]), kept * by_nu + total(terms * given[3] * nodes)
            if top > _FAR:
                break
        row[LOGP], row[SLOPE] = top + math.log(likelihood), by_mu / likelihood
        row[SLOPE + STRIP], row[SLOPE + 2 * STRIP] = by_phi / likelihood, by_nu / likelihood
    return 0.0


def _context(on_intervals: bool = False) -> np.ndarray:
    padding = 0, 2 * WIDTH - len(_NODES)
    nodes, log_weights = np.pad(_NODES, padding, "edge"), np.pad(np.log(_WEIGHTS), padding, constant_values=NO_TAIL)
    return np.r_[beta_cdf.probability.address, on_intervals, nodes, log_weights]


@dataclass(frozen=True)
class _Uncensored(Law):
    """The law of a response that falls between the bounds."""

    mu: Numbers
    phi: Numbers
    nu: Numbers

    def _tails(self, y: Numbers) -> Iterator[tuple[float, Numbers, np.ndarray]]:
        """At each node: its weight, u, and `beta_tails` at the point that is stretched to y."""
        mu, phi = np.clip(self.mu, *_MEANS), np.clip(self.phi, *_PRECISIONS)
        for node, weight in zip(_NODES, _WEIGHTS, strict=True):
            u = node * self.nu
            yield weight, u, beta_cdf.beta_tails((y + u) / (1 + 2 * u), mu, phi)

    def latent_tails(self, y: Numbers) -> np.ndarray:
        """The probabilities below and above y, which is held within the bounds, before the censoring."""
        return np.minimum(sum(weight * tails[:2] for weight, _, tails in self._tails(np.clip(y, 0, 1))), 1.0)

    @cached_property
    def _at_bounds(self) -> list[tuple[float, Numbers, np.ndarray, np.ndarray]]:
        return [(*low, high[2]) for low, high in zip(self._tails(0.0), self._tails(1.0), strict=True)]

    @cached_property
    def shares(self) -> tuple[Numbers, Numbers, Numbers]:
        """The probabilities of 0, of the interior and of 1."""
        zero = sum(weight * low[0] for weight, _, low, _ in self._at_bounds)
        one = sum(weight * high[1] for weight, _, _, high in self._at_bounds)
        return zero, np.maximum(1 - zero - one, TINY), one

    def cdf(self, y: Numbers) -> np.ndarray:
        zero, between, _ = self.shares
        return np.where(y >= 1, 1.0, np.clip((self.latent_tails(y)[0] - zero) / between, 0, 1))

    def sf(self, y: Numbers) -> np.ndarray:
        _, between, one = self.shares
        return np.where(y <= 0, 1.0, np.clip((self.latent_tails(y)[1] - one) / between, 0, 1))

    def ppf(self, q: Numbers) -> np.ndarray:
        nothing = np.zeros(np.broadcast(q, self.mu, self.phi, self.nu).shape)
        return search_quantile(self.cdf, q, nothing, nothing + 1, discrete=False)

    def uncut_draws(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        """Draws before the censoring."""
        u = self.nu * rng.choice(_NODES, shape, p=_WEIGHTS)
        return np.asarray((1 + 2 * u) * Beta(self.mu, self.phi).rvs(rng, shape) - u)

    def rvs(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        draws, wanted = np.zeros(shape), np.ones(shape, dtype=bool)
        for attempt in range(_REJECTIONS + 1):
            law = _Uncensored(*(np.broadcast_to(each, shape)[wanted] for each in (self.mu, self.phi, self.nu)))
            size = np.shape(law.mu)
            draws[wanted] = law.uncut_draws(rng, size) if attempt < _REJECTIONS else law.ppf(rng.random(size))
            if not (wanted := (draws <= 0) | (draws >= 1)).any():
                break
        return np.clip(draws, *INTERIOR)

    def _about(self, centre: Numbers, order: int) -> Numbers:
        """E((Y - centre)^order), from the moments M_k = E((B - c)^k; z0 < B < z1) about the c that is stretched to it.

        With h(z) = z (1 - z) f(z), whose derivative is phi (mu - z) f(z), integration by parts gives
        (phi + k) M_(k+1) = (phi (mu - c) + k (1 - 2 c)) M_k + k c (1 - c) M_(k-1) - [(z - c)^k h(z)] from z0 to z1.
        """
        result = 0.0
        for weight, u, low, high in self._at_bounds:
            s = 1 + 2 * u
            c, before, moment = (centre + u) / s, 0.0, 1 - low[0] - high[1]
            for k in range(order):
                edges = ((1 - centre) / s) ** k * high[2] - (-centre / s) ** k * low[2]
                step = (self.phi * (self.mu - c) + k * (1 - 2 * c)) * moment + k * c * (1 - c) * before - edges
                before, moment = moment, step / (self.phi + k)
            result = result + weight * s**order * moment
        # A smaller share than this is rounding error, and so is the result.
        return result / np.maximum(self.shares[1], np.finfo(float).epsneg)

    @cached_property
    def _mean(self) -> Numbers:
        return np.clip(self._about(0.0, 1), 0, 1)

    def mean(self) -> Numbers:
        return self._mean

    def central(self, order: int) -> Numbers:
        return self._about(self._mean, order)

    def moment(self, order: int) -> Numbers:
        # The recurrence loses digits as the order grows.
        return self._about(0.0, order) if order <= 4 else super().moment(order)


class _Censored(Inflated):
    """The masses take forty of the beta's cdfs at each point, so they are found only for what needs them."""

    def __init__(self, interior: _Uncensored) -> None:
        object.__setattr__(self, "parts", (Point(0.0), Point(1.0), interior))

    @property
    def interior(self) -> _Uncensored:
        return cast(_Uncensored, self.parts[2])

    @property
    def weights(self) -> tuple[Numbers, Numbers, Numbers]:  # type: ignore[override]
        zero, between, one = self.interior.shares
        return zero, one, between

    def cdf(self, y: Numbers) -> np.ndarray:
        return np.where(y < 0, 0.0, np.where(y >= 1, 1.0, self.interior.latent_tails(y)[0]))

    def sf(self, y: Numbers) -> np.ndarray:
        return np.where(y < 0, 1.0, np.where(y >= 1, 0.0, self.interior.latent_tails(y)[1]))

    def mean(self) -> Numbers:
        def exact(log_odds: Numbers, log_phi: Numbers, log_nu: Numbers) -> Numbers:
            law = _Uncensored(special.expit(log_odds), np.exp(log_phi), np.exp(log_nu))
            _, between, one = law.shares
            return one + between * law.mean()

        law = self.interior
        with np.errstate(divide="ignore"):
            return np.clip(interpolated(exact, special.logit(law.mu), np.log(law.phi), np.log(law.nu)), 0, 1)

    def rvs(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return np.clip(self.interior.uncut_draws(rng, shape), 0.0, 1.0)


def _law(values: Values) -> Inflated:
    return _Censored(_Uncensored(values["mu"], values["phi"], values["nu"]))


def _starts(pilot: Pilot) -> list[dict[str, float]]:
    return [{"phi": beta.precision_at(pilot.rms), "nu": max(sum(pilot.ends), _LEAST_START)}]


def _has_gaps(values: Values) -> np.ndarray:
    """Whether the rule's components may stand apart. The rows then fit about as well to one node as to the next.

    Two nodes are about nu / 2 apart, which moves the mean by |2 mu - 1| times that, and a component has an sd of about
    sqrt(mu (1 - mu) / phi). They stand apart at two sds, and rows other than the typical one do so sooner.
    """
    mu = values["mu"]
    return np.asarray(values["phi"] * values["nu"] ** 2 > 4 * mu * (1 - mu))


XBETAX = Family(
    "xbetax",
    "Extended-support beta",
    (beta.MU, beta.PHI, Parameter("nu", 0, math.inf, reduced=0)),
    Proportion(zero=True, one=True),
    kernel,
    _law,
    lambda pilot: beta.defaults(pilot) | {"nu": Default(math.log(_USUAL_NU), 1.5, slope_sd=1.0)},
    _starts,
    context=_context,
    interval=lambda: Routine(kernel, _context(on_intervals=True)),
    first="location",
    masses=ENDS,
    ripples=Ripples("nu", _has_gaps, (-0.9, -0.6, -0.3, 0.3, 0.45, 0.6, 0.9)),
)
