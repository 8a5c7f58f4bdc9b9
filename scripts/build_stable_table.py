"""Build propreg/stable_law/table.npz by quadrature: `python scripts/build_stable_table.py`.

propreg/stable_law/table.py defines the cells and the coordinates. This script cuts each cell's u axis into pieces and
interpolates on Chebyshev-Lobatto nodes, which include a piece's faces, so that neighbours agree where they meet.
"""

import itertools
import math

import numba
import numpy as np
from numpy.polynomial.chebyshev import chebpts2, chebvander
from scipy.interpolate import make_interp_spline
from scipy.special import ndtr

from propreg.stable_law import table

U_TOLERANCE = 2e-9
LAST_ALPHA = 1.9995  # H is 0 / 0 at alpha = 2, so the last node stands just inside.


@numba.njit
def right_of_zeta(alpha, beta, z):
    """The density and the upper tail at distances z >= 0 from zeta, for alpha other than 1 and 2.

    Zolotarev's integrals over the angle are taken by the trapezoid rule after a logistic change of variable. There
    log g is monotone with a bounded slope, so the rule converges geometrically and one grid serves every z.
    """
    skew = math.atan(beta * math.tan(math.pi * alpha / 2))
    span, power, c = math.pi / 2 + skew / alpha, alpha / (alpha - 1), math.cos(skew)
    step = min(0.12, 0.22 * abs(alpha - 1) / max(alpha, 1.0))
    s = np.arange(-int(75 / step), int((45 + alpha * math.log(2 + z.max())) / step)) * step
    if alpha > 1:
        s = s[::-1].copy()
    angle, rest = span / (1 + np.exp(-s)), span / (1 + np.exp(s))
    weight = step * angle * rest / (span * math.pi)
    cosine = c * np.sin(rest)
    level = power * np.log(cosine / np.sin(alpha * angle)) + np.log(np.sin(alpha * angle + rest) / cosine)
    before, after = np.cumsum(weight), np.cumsum(weight[::-1])[::-1]

    pdf, tail = np.empty(z.size), np.empty(z.size)
    for i in range(z.size):
        if z[i] < 1e-14:
            pdf[i] = math.gamma(1 + 1 / alpha) * math.cos(skew / alpha) * c ** (1 / alpha) / math.pi
            tail[i] = span / math.pi
            continue
        shift = power * math.log(z[i])
        # exp(-g) is 1 before this window and 0 after it.
        low = max(np.searchsorted(level, -70 - shift), 1)
        high = min(np.searchsorted(level, 4.2 - shift), s.size - 1)
        density, mass = 0.0, before[low - 1] if alpha > 1 else after[high]
        for k in range(low, high):
            g = math.exp(level[k] + shift)
            lost = g * (1 - g / 2) if g < 1e-8 else -math.expm1(-g)
            kept = 1 - lost if g < 1 else math.exp(-g)
            density += weight[k] * g * kept
            mass += weight[k] * (kept if alpha > 1 else lost)
        pdf[i], tail[i] = density * abs(power) / z[i], mass
    return pdf, tail


def quadrature(alpha, beta, x):
    """The pdf, cdf and sf of S0(alpha, beta) at the points x."""
    z = x + beta * math.tan(math.pi * alpha / 2)
    pdf, outer = np.empty((2, x.size))
    right = z >= 0
    for side, sign in ((right, 1.0), (~right, -1.0)):
        if side.any():
            pdf[side], outer[side] = right_of_zeta(alpha, sign * beta, sign * z[side])
    return pdf, np.where(right, 1 - outer, outer), np.where(right, outer, 1 - outer)


def heavy_part(alpha, beta, width, u):
    """The log-density of H and the logit of its cdf at the compressed points u."""
    near = np.minimum(np.abs(u), table.U_TAIL)
    x = np.sign(u) * width * np.expm1(near) - beta * np.interp(alpha, table.ALPHA_EDGES, table.SHIFTS)
    pdf, cdf, sf = quadrature(alpha, beta, x)
    w = max(alpha - 1, 0) ** table.NORMAL_POWER
    log_density = np.log((pdf - w * np.exp(-x * x / 4) / math.sqrt(4 * math.pi)) / (1 - w))
    logit = np.log((cdf - w * ndtr(x / math.sqrt(2))) / (sf - w * ndtr(-x / math.sqrt(2))))
    beyond = np.abs(u) - near
    return np.array([log_density - (1 + alpha) * beyond, logit + np.sign(u) * alpha * beyond])


def stretch(t, low, high):
    return low + (high - low) * (t + 1) / 2


def fitter(t):
    """The matrix that turns values at the nodes t into Chebyshev coefficients."""
    return np.linalg.inv(chebvander(t, len(t) - 1))


def cut_side(alphas, betas, width, sign):
    """Edges from 0 outwards, each piece as wide as the tolerance allows at the corners of the cell."""
    grid = np.sinh(np.linspace(0, math.asinh(table.U_TAIL), 700))
    values = np.vstack([heavy_part(a, b, width, sign * grid) for a in alphas for b in betas])
    curve = make_interp_spline(grid, values.T, k=7)
    nodes, probes = chebpts2(table.U_TERMS), np.linspace(-1, 1, 101)
    predict = chebvander(probes, table.U_TERMS - 1) @ fitter(nodes)
    edges = [0.0]
    while (low := edges[-1]) < table.U_TAIL:
        high = low + 1 / table.STEPS
        while high < table.U_TAIL:
            wider = high + 1 / table.STEPS
            miss = predict @ curve(stretch(nodes, low, wider)) - curve(stretch(probes, low, wider))
            if np.abs(miss).max() > U_TOLERANCE:
                break
            high = wider
        edges.append(high)
    return sign * np.array([*edges, table.U_END])


def build_cell(row, column):
    """A cell's edges in u, and its coefficients by (table, alpha, beta, u, piece)."""
    (low, high), width = table.ALPHA_EDGES[row : row + 2], table.WIDTHS[row]
    nodes, u_nodes = chebpts2(table.SHAPE_TERMS), chebpts2(table.U_TERMS)
    alphas = np.minimum(stretch(nodes, low, high), LAST_ALPHA)
    betas = stretch(nodes, *table.BETA_EDGES[column : column + 2])
    left, right = (cut_side(alphas[[0, -1]], betas[[0, -1]], width, sign) for sign in (-1, 1))
    edges = np.concatenate([left[:0:-1], right])
    u = stretch(u_nodes[:, None], edges[:-1], edges[1:])
    values = np.array([[heavy_part(a, b, width, u.ravel()).reshape(2, *u.shape) for b in betas] for a in alphas])
    fitters = fitter(2 * (alphas - low) / (high - low) - 1), fitter(nodes), fitter(u_nodes)
    return edges, np.einsum("ia,jb,ku,abtup->tijkp", *fitters, values, optimize=True)


def main():
    all_edges, series = np.full((table.CELLS, table.MOST_PIECES + 1), np.nan), []
    for cell, place in enumerate(itertools.product(range(len(table.WIDTHS)), range(table.BETA_CELLS))):
        edges, coefficients = build_cell(*place)
        if len(edges) > table.MOST_PIECES + 1 or not np.isfinite(coefficients).all():
            raise ArithmeticError(f"Cell {place} has {len(edges) - 1} pieces, or a value that is not finite.")
        all_edges[cell, : len(edges)] = edges
        series.append(coefficients)
        print(f"cell {place}: {len(edges) - 1} pieces")
    density, cdf = np.rint(np.concatenate(series, axis=-1) / table.QUANTUM).astype(np.int64, order="C")
    np.savez_compressed(table.PACKED, edges=all_edges, density=density, cdf=cdf)
    print(f"{table.PACKED.name}: {table.PACKED.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
