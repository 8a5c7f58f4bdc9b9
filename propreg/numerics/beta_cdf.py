"""The beta distribution function on lanes, with its derivatives in the mean, the precision and the ends."""

import numpy as np
from numba import types
from numpy.typing import ArrayLike

from propreg.numerics.beta_density import Terms, log_beta, point_terms, precision_terms
from propreg.numerics.compiled import compiled, inlined
from propreg.numerics.lanes import WIDTH, Lanes, any_lane, load, maximum, minimum, spread, store, where
from propreg.numerics.memory import DOUBLES, Pointer, call, on_stack
from propreg.numerics.special import log
from propreg.numerics.tails import NO_TAIL, between, log_complement, unless_cancelled

_TOLERANCE = 1e-11
# At the mean the fraction needs about 3 phi^(1/3) steps, and far fewer elsewhere. This many serve up to phi = 1e9.
_MOST_STEPS = 3000
# Keeps a shape's reciprocal, times the precision, within the doubles.
_LEAST_MEAN = 1e-200
# Stands in for an end that is a bound, and so has no tail. The fraction converges there at once.
_IDLE = 1e-30
# An interval is narrow if its width is less than this share of its distance from a bound.
_NARROW = 1e-3
# Where the tails cancel to less than this, not even the fraction's tolerance is left.
_LOST = 1e-10


@inlined
def _fraction(a: Lanes, b: Lanes, x: Lanes, rest: Lanes, excess: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """f in I_x(a, b) = x^a (1 - x)^b / (B(a, b) f), and its derivatives in a and b. `excess` is a - (a + b) x.

    DiDonato and Morris (1992): f = d_0 + n_1 / (d_1 + n_2 / (d_2 + ...)), where, with r_m = 1 / (a + 2m - 1),
        u_m = m (b - m) x r_m,  g_m = (a + m - 1) r_m,
        n_m = u_m g_m (a + b + m - 1) x,  d_m = m + u_m + g_(m+1) (excess + 1 + m (2 - x)).
    It is summed as a series by Steed's method: D_m = 1 / (d_m + n_m D_(m-1)), and the m-th term is n_m D_m times a
    `carry`, which is -D_(m-1) times the term before. Each name that ends in _a or _b is a derivative.
    """
    r = 1.0 / (a + 1.0)
    g, g_a, line = a * r, r * r, excess + 1.0
    f, f_a, f_b = g * line, g_a * line + g * rest, -g * x
    ratio = ratio_a = ratio_b = carry_a = carry_b = spread(0.0)
    carry = spread(1.0)
    for step in range(1, _MOST_STEPS):
        m = float(step)
        u_b = m * x * r
        u = (b - m) * u_b
        u_a = -u * r
        width = (a + b + (m - 1.0)) * x
        v, v_b = g * width, g * x
        top, top_a, top_b = u * v, u_a * v + u * (g_a * width + v_b), u_b * v + u * v_b
        r = 1.0 / (a + (2.0 * m + 1.0))
        g, g_a, line = (a + m) * r, (m + 1.0) * r * r, line + (1.0 + rest)
        bottom_a = u_a + g_a * line + g * rest + top_a * ratio + top * ratio_a
        bottom_b = u_b - g * x + top_b * ratio + top * ratio_b
        ratio = 1.0 / (m + u + g * line + top * ratio)
        square = -ratio * ratio
        ratio_a, ratio_b = square * bottom_a, square * bottom_b
        factor = top * ratio
        term = factor * carry
        term_a = (top_a * ratio + top * ratio_a) * carry + factor * carry_a
        term_b = (top_b * ratio + top * ratio_b) * carry + factor * carry_b
        f, f_a, f_b = f + term, f_a + term_a, f_b + term_b
        # The derivatives count too, since at a whole b the series ends before theirs do.
        going = abs(term) + a * abs(term_a) + b * abs(term_b) > _TOLERANCE * f
        if not any_lane(going):
            break
        # A lane that has converged stops, so that its answer does not depend on its neighbours.
        carry = where(going, -ratio * term, 0.0)
        carry_a = where(going, -ratio_a * term - ratio * term_a, 0.0)
        carry_b = where(going, -ratio_b * term - ratio * term_b, 0.0)
    return f, f_a, f_b


@inlined
def _tail(x: Lanes, mu: Lanes, nu: Lanes, precision: Terms) -> tuple[Terms, Terms]:
    """The tail that lies beyond x from the middle: its log, its side, and the log's derivatives in mu, phi and x.

    Then the log of the fraction's leading factor, x (1 - x) times the density, with its derivatives in mu and phi.
    """
    phi, rest = precision[0], 1.0 - x
    log_both = log(x * rest)
    log_density, by_mu, by_phi = log_beta(point_terms(x, rest, log_both, mu, nu), precision)
    excess = phi * where(x < 0.5, mu - x, rest - nu)
    # The fraction converges below x = (a + 1) / (a + b + 2). Above it, the upper tail is the mirrored law's lower one.
    lower = excess + 1.0 > 2.0 * x
    side, near, far = where(lower, 1.0, -1.0), where(lower, mu, nu), where(lower, nu, mu)
    f, f_a, f_b = _fraction(near * phi, far * phi, where(lower, x, rest), where(lower, rest, x), side * excess)
    over_f, log_lead = 1.0 / f, log_density + log_both
    # a = near phi and b = far phi, and the tail's derivative in x is the density times its side.
    tail_by_mu, tail_by_phi = by_mu - side * phi * ((f_a - f_b) * over_f), by_phi - (near * f_a + far * f_b) * over_f
    tail = minimum(log_lead - log(f), 0.0), side, tail_by_mu, tail_by_phi, side * f / (x * rest)
    return tail, (log_lead, by_mu, by_phi)


@compiled(types.float64(DOUBLES))
def probability(room: Pointer) -> float:
    """See `log_probability`, which lays out the room. It is compiled apart, and only for a model that needs it."""
    low, high = load(room, 0), load(room, WIDTH)
    mu, nu = maximum(load(room, 2 * WIDTH), _LEAST_MEAN), maximum(load(room, 3 * WIDTH), _LEAST_MEAN)
    precision = load(room, 4 * WIDTH), load(room, 5 * WIDTH), load(room, 6 * WIDTH), load(room, 7 * WIDTH)
    has_low, has_high = low > 0.0, high < 1.0
    # Censored rows have one end inside the bounds, and need one tail between them, whichever end it is.
    first, lead = _tail(where(has_low, low, where(has_high, high, _IDLE)), mu, nu, precision)
    second = first
    if any_lane(where(has_low, high, 1.0) < 1.0):
        second = _tail(where(has_high, high, _IDLE), mu, nu, precision)[0]
    log_low, low_side = where(has_low, first[0], NO_TAIL), where(has_low, first[1], 1.0)
    log_high, high_side = where(has_high, second[0], NO_TAIL), where(has_high, second[1], -1.0)
    logp, of_low, of_high, kept = between(log_low, low_side, log_high, high_side)
    # A shape near 0 leaves both tails at 1. The leading factor then has the probability's order, and its slope.
    lost = kept < _LOST
    narrow = high - low < _NARROW * minimum(low, 1.0 - high)
    store(room, 0, where(narrow, unless_cancelled(logp, kept), where(lost, lead[0], logp)))
    store(room, WIDTH, where(lost, lead[1], of_low * first[2] + of_high * second[2]))
    store(room, 2 * WIDTH, where(lost, lead[2], of_low * first[3] + of_high * second[3]))
    store(room, 3 * WIDTH, where(lost, 0.0, of_low * first[4]))
    store(room, 4 * WIDTH, where(lost, 0.0, of_high * second[4]))
    return 0.0


@inlined
def log_probability(address: int, low: Lanes, high: Lanes, mu: Lanes, nu: Lanes, precision: Terms) -> Terms:
    """log P(low < Y < high), and its derivatives in mu, phi, low and high. `address` is that of `probability`.

    The ends may lie on or beyond the bounds. For a very narrow interval see `unless_cancelled`.
    """
    room = on_stack(128)
    inputs = (low, high, mu, nu, precision[0], precision[1], precision[2], precision[3])
    for j in range(len(inputs)):
        store(room, j * WIDTH, inputs[j])
    call(address, (room,))
    return load(room, 0), load(room, WIDTH), load(room, 2 * WIDTH), load(room, 3 * WIDTH), load(room, 4 * WIDTH)


@compiled(types.float64(DOUBLES, types.int64))
def _each_tail(columns: Pointer, n: int) -> float:
    """Overwrite three columns of x, mu and phi with the results of `beta_tails`."""
    for i in range(0, n, WIDTH):
        x, mu, phi = load(columns, i), load(columns, n + i), load(columns, 2 * n + i)
        mu, nu = maximum(mu, _LEAST_MEAN), maximum(1.0 - mu, _LEAST_MEAN)
        tail, lead = _tail(x, mu, nu, precision_terms(phi))
        store(columns, i, where(tail[1] > 0.0, tail[0], log_complement(tail[0])))
        store(columns, n + i, where(tail[1] > 0.0, log_complement(tail[0]), tail[0]))
        store(columns, 2 * n + i, lead[0])
    return 0.0


def beta_tails(x: ArrayLike, mu: ArrayLike, phi: ArrayLike) -> np.ndarray:
    """P(Y < x), P(Y > x), and x (1 - x) times the density, along a new first axis. The arguments broadcast."""
    arrays = np.broadcast_arrays(np.clip(x, 1e-300, np.nextafter(1.0, 0.0)), mu, phi)
    shape, size = arrays[0].shape, arrays[0].size
    columns = np.full((3, -(-size // WIDTH) * WIDTH), 0.5)
    for column, array in zip(columns, arrays, strict=True):
        column[:size] = array.ravel()
    _each_tail(columns, columns.shape[1])
    return np.exp(columns[:, :size]).reshape(3, *shape)
