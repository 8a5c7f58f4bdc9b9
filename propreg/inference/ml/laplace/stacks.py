"""Many small matrices at once, one for each row or level, shaped (rank, rank, count).

NumPy's own stacked algebra makes a call for each matrix, which costs far more than the arithmetic at these ranks.
"""

import functools

import numpy as np

# A node of a product rule is dropped if its weight is under this share of the largest.
_NEGLIGIBLE = 1e-10


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij...,jk...->ik...", left, right)


def times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Each matrix times its vector. Vectors are shaped (rank, count)."""
    return np.einsum("ij...,j...->i...", matrices, vectors)


def trace_of_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij...,ji...->...", left, right)


def identity(rank: int) -> np.ndarray:
    """One that broadcasts over a stack."""
    return np.eye(rank)[:, :, None]


def cholesky(matrices: np.ndarray) -> np.ndarray:
    """The lower triangular roots."""
    roots = matrices.copy()
    for j in range(len(roots)):
        roots[j:, j] /= np.sqrt(roots[j, j])
        roots[j, j + 1 :] = 0.0
        roots[j + 1 :, j + 1 :] -= roots[j + 1 :, j, None] * roots[None, j + 1 :, j]
    return roots


def inverse_lower(roots: np.ndarray) -> np.ndarray:
    """The inverses of lower triangular matrices."""
    inverses = np.zeros_like(roots)
    for j in range(len(roots)):
        inverses[j, j] = 1 / roots[j, j]
        for k in range(j):
            inverses[j, k] = -(roots[j, k:j] * inverses[k:j, k]).sum(axis=0) * inverses[j, j]
    return inverses


def inverse(matrices: np.ndarray) -> np.ndarray:
    """Of positive definite matrices."""
    if len(matrices) == 1:
        return 1 / matrices
    roots = inverse_lower(cholesky(matrices))
    return product(roots.swapaxes(0, 1), roots)


def log_determinant(roots: np.ndarray) -> np.ndarray:
    """Of triangular matrices with a positive diagonal."""
    return np.log(roots.diagonal()).sum(axis=-1)


def covariance_gradient(roots: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """A function's gradient in V = R R', from its gradient G in the lower triangular R.

    R^-1 dR is the lower triangle of R^-1 dV R^-T with its diagonal halved. So the gradient is R^-T S R^-1 / 2, where
    the symmetric S has the lower triangle of R' G.
    """
    if len(roots) == 1:
        return 0.5 * gradients / roots
    inner, inverses = product(roots.swapaxes(0, 1), gradients), inverse_lower(roots)
    above, right = np.triu_indices(len(roots), 1)
    inner[above, right] = inner[right, above]
    return 0.5 * product(inverses.swapaxes(0, 1), product(inner, inverses))


@functools.cache
def hermite_rule(rank: int, points: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Hermite nodes, shaped (node, rank), and weights that sum to 1, for a mean over a standard normal vector."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(points)
    picks = np.indices((points,) * rank).reshape(rank, -1).T
    products = weights[picks].prod(axis=1)
    kept = products > _NEGLIGIBLE * products.max()
    return nodes[picks[kept]], products[kept] / products[kept].sum()
