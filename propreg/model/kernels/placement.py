"""Compiled placing of the latent effects, so that the sampler sees each as nearly a standard normal.

A level's effects are b = L z, where L is the Cholesky factor of their covariance. Take its k-th effect, given all the
coordinates before it. Then b = m + s z, with s = L[k, k] and m = sum over j < k of L[k, j] z[j]. `model.effects` gives
normal approximations to its likelihood and its prior, which sum to

    r s z - h s^2 z^2 / 2 - w z^2 / 2,    where r = pull - coupling @ v - h m,

h is the likelihood's precision and w the prior's. That has the variance c = 1 / (w + h s^2) and the mean c s r, so

    z = c s r + sqrt(c) u,

and the log-Jacobian is log(c) / 2. With little data on a level this is the non-centred form, and with much the centred
one. The posterior is exact however poor the approximations are.

A name that begins with `d_` is the derivative of the log-posterior in what follows.
"""

import math
from typing import NamedTuple

from propreg.model.kernels.coordinates import add_row, row_dot
from propreg.numerics.compiled import inlined
from propreg.numerics.memory import Pointer, Record, doubles, layout

#: `levels` runs of `rank` effects begin at `start`. Their sds, and then their partial correlations, begin at `hyper`.
#: `df` is that of their law, and infinite for the normal. The effects of a large factor have a KNOWN `sd`.
TERM = layout("hyper rank correlated start levels", "df sd")
KNOWN = -1
#: The addresses of pull, h and w, each with an entry for every coordinate, and of the sparse coupling.
APPROXIMATION = layout("pull precision prior_precision coupling")
# A running product is moved into a sum of logs before it can leave the range of doubles.
_LEAST_PRODUCT, _MOST_PRODUCT = 1e-100, 1e100


class Placement(NamedTuple):
    """The arrays that placing works in. By coordinate, `standard` is z, `residual_pull` r and `spread` sqrt(c)."""

    u: Pointer
    v: Pointer
    standard: Pointer
    residual_pull: Pointer
    spread: Pointer
    root: Pointer
    d_u: Pointer
    d_v: Pointer
    d_root: Pointer


@inlined
def _partial_place(term: Record, k: int, j: int) -> int:
    """Where the partial correlation of columns k and j lies, for j < k."""
    return term.hyper + term.rank + k * (k - 1) // 2 + j


@inlined
def _cholesky(term: Record, v: Pointer, root: Pointer) -> None:
    """As `model.covariance.cholesky_rows`: L[k, j] = left p[k, j], where `left` is the sd that the earlier j leave."""
    for k in range(term.rank):
        left = term.sd if term.hyper == KNOWN else v[term.hyper + k]
        for j in range(k):
            partial = v[_partial_place(term, k, j)] if term.correlated else 0.0
            root[k * term.rank + j] = left * partial
            left *= math.sqrt(1 - partial * partial)
        root[k * term.rank + k] = left


@inlined
def _cholesky_adjoint(term: Record, work: Placement) -> None:
    """Carry `d_root` back to the sds and partial correlations.

    A partial p sets its own entry of L to `left` p, and multiplies the rest of its row by sqrt(1 - p^2), whose log has
    the derivative -p / (1 - p^2). The sd multiplies the whole row. `later` is the sum of L d_root over that rest.
    """
    v, root, d_root = work.v, work.root, work.d_root
    for k in range(term.rank):
        row = k * term.rank
        left, later = root[row + k], d_root[row + k] * root[row + k]
        for j in range(k - 1 if term.correlated else -1, -1, -1):
            place = _partial_place(term, k, j)
            unexplained = 1 - v[place] * v[place]
            left /= math.sqrt(unexplained)
            work.d_v[place] += d_root[row + j] * left - later * v[place] / unexplained
            later += d_root[row + j] * root[row + j]
        work.d_v[term.hyper + k] += later / v[term.hyper + k]


@inlined
def _squared_distance(term: Record, standard: Pointer, first: int) -> float:
    total = 0.0
    for k in range(term.rank):
        total += standard[first + k] ** 2
    return total


@inlined
def _log_law(term: Record, q: float) -> float:
    """`GroupLaw.log_density`, up to a constant."""
    return -0.5 * q if term.df == math.inf else -0.5 * (term.df + term.rank) * math.log1p(q / (term.df - 2))


@inlined
def _law_weight(term: Record, q: float) -> float:
    """`GroupLaw.weight`: the derivative of `_log_law` in z is -weight z."""
    return 1.0 if term.df == math.inf else (term.df + term.rank) / (term.df - 2 + q)


@inlined
def place(term: Record, approximation: Record, work: Placement) -> float:
    """Write a term's effects to v. Returns their log-prior plus the log-Jacobian."""
    pull, precision = doubles(approximation.pull), doubles(approximation.precision)
    prior_precision, rank = doubles(approximation.prior_precision), term.rank
    v, standard, root = work.v, work.standard, work.root
    _cholesky(term, v, root)
    # One log of a product is far quicker than a log for each effect.
    result, jacobian = 0.0, 1.0
    for first in range(term.start, term.start + term.levels * rank, rank):
        for k in range(rank):
            e, sd, mean = first + k, root[k * rank + k], 0.0
            for j in range(k):
                mean += root[k * rank + j] * standard[first + j]
            work.residual_pull[e] = pull[e] - row_dot(approximation.coupling, e, v) - precision[e] * mean
            work.spread[e] = spread = 1 / math.sqrt(prior_precision[e] + sd * sd * precision[e])
            standard[e] = spread * (work.u[e] + spread * sd * work.residual_pull[e])
            v[e] = mean + sd * standard[e]
            jacobian *= spread
            if not _LEAST_PRODUCT < jacobian < _MOST_PRODUCT:
                result, jacobian = result + math.log(jacobian), 1.0
        result += _log_law(term, _squared_distance(term, standard, first))
    return result + math.log(jacobian)


@inlined
def place_adjoint(term: Record, approximation: Record, work: Placement) -> None:
    """Run `place` backwards: write the term's part of d_u, and add to d_v for the coordinates before its effects.

    From z = c s r + sqrt(c) u, and dc/ds = -2 h s c^2:

        dz/du = sqrt(c),    dz/dr = c s,    dz/ds = c (r (1 - 2 c h s^2) - u h s sqrt(c)),

    and the log-Jacobian has the derivative -c h s in s. Until an effect is reached, its entry of d_u collects the
    derivative in its z: first the law's, and then that of the level's later effects, through their m.
    """
    precision = doubles(approximation.precision)
    standard, root, d_u, d_v, d_root, rank = work.standard, work.root, work.d_u, work.d_v, work.d_root, term.rank
    _cholesky(term, work.v, root)
    for i in range(rank * rank):
        d_root[i] = 0.0
    for first in range(term.start + (term.levels - 1) * rank, term.start - 1, -rank):
        weight = _law_weight(term, _squared_distance(term, standard, first))
        for k in range(rank):
            d_u[first + k] = -weight * standard[first + k]
        for k in range(rank - 1, -1, -1):
            e, sd = first + k, root[k * rank + k]
            spread = work.spread[e]
            variance = spread * spread
            shrinkage = variance * precision[e] * sd
            d_standard = d_u[e] + sd * d_v[e]
            d_u[e] = d_standard * spread
            slope_in_sd = variance * work.residual_pull[e] * (1 - 2 * shrinkage * sd) - work.u[e] * shrinkage * spread
            d_root[k * rank + k] += standard[e] * d_v[e] + d_standard * slope_in_sd - shrinkage
            d_pull = d_standard * variance * sd
            add_row(approximation.coupling, e, -d_pull, d_v)
            d_mean = d_v[e] - precision[e] * d_pull
            for j in range(k):
                d_root[k * rank + j] += d_mean * standard[first + j]
                d_u[first + j] += d_mean * root[k * rank + j]
    if term.hyper != KNOWN:
        _cholesky_adjoint(term, work)
