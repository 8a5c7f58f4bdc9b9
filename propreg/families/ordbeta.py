"""The ordered beta: P(0) = logistic(cut0 - eta), P(1) = logistic(eta - cut1), and B(mu, phi) between.

One linear predictor, eta, drives the zeros, the ones and the interior mean mu. Kubinec (2023).
"""

import math

import numpy as np
from scipy import special

from propreg.families import beta
from propreg.families.base import Default, Family, Parameter, Pilot, Values
from propreg.families.kernel_tools import data, put, share, value
from propreg.families.laws import Beta
from propreg.families.masses import Inflated
from propreg.families.supports import Proportion
from propreg.numerics.block import DIRECT, ETA, KERNEL
from propreg.numerics.compiled import compiled
from propreg.numerics.lanes import WIDTH, load, spread, store, where
from propreg.numerics.memory import Pointer
from propreg.numerics.special import exp_pair, log, log_sum


@compiled(KERNEL)
def kernel(block: Pointer, count: int, context: int) -> float:
    precision = beta.precision_terms(value(block, 0, 1))
    for i in range(0, count, WIDTH):
        (mu, nu), cut0, cut1 = share(block, i, 0), value(block, i, 2), value(block, i, 3)
        eta, end = load(block, ETA + i), data(block, i, 3)
        precision = beta.refreshed(precision, value(block, i, 1))
        log_beta, by_mu, by_phi = beta.log_beta(beta.mean_terms(block, i, mu, nu), precision)
        less_above, zero, above = log_sum(cut0 - eta, spread(0.0))
        less_below, one, below = log_sum(eta - cut1, spread(0.0))
        # P(interior) = (1 - P(0)) (1 - P(1)) (1 - exp(cut0 - cut1)), which falls to 0 as the cutpoints meet.
        overlap, less_one = exp_pair(cut0 - cut1)
        between = where(cut0 < cut1, log_beta + log(-less_one) - less_above - less_below, -math.inf)
        logp = where(end == 0.0, between, where(end < 0.0, cut0 - eta - less_above, eta - cut1 - less_below))
        by_cut0 = where(end == 0.0, overlap / less_one - zero, where(end < 0.0, above, 0.0))
        by_cut1 = where(end == 0.0, one - overlap / less_one, where(end > 0.0, -below, 0.0))
        put(block, i, logp, (where(end == 0.0, by_mu, 0.0), where(end == 0.0, by_phi, 0.0), by_cut0, by_cut1))
        store(block, DIRECT + i, -by_cut0 - by_cut1)
    return 0.0


def _law(values: Values) -> Inflated:
    eta, cut0, cut1 = values["eta"], values["cut0"], values["cut1"]
    between = special.expit(eta - cut0) * special.expit(cut1 - eta) * -np.expm1(np.minimum(cut0 - cut1, 0))
    return Inflated(Beta(values["mu"], values["phi"]), special.expit(cut0 - eta), between, special.expit(eta - cut1))


def _defaults(pilot: Pilot) -> dict[str, Default]:
    sd = 3 * max(1.0, pilot.extent)
    return beta.defaults(pilot) | {"cut0": Default(pilot.centre - 2, sd), "cut1": Default(pilot.centre + 2, sd)}


def _starts(pilot: Pilot) -> list[dict[str, float]]:
    zero, one = (special.logit(max(end, 1e-3 * (1 - sum(pilot.ends)))) for end in pilot.ends)
    return [{"phi": beta.precision_at(pilot.rms), "cut0": pilot.centre + zero, "cut1": pilot.centre - one}]


ORDBETA = Family(
    "ordbeta",
    "Ordered beta",
    (beta.MU, beta.PHI, *(Parameter(name, -math.inf, math.inf, takes_formula=False) for name in ("cut0", "cut1"))),
    Proportion(zero=True, one=True),
    kernel,
    _law,
    _defaults,
    _starts,
    masses=("zero", "one"),
)
