"""The posterior of a model with smooths, laid out for `propreg.model.kernels.smooth_density`."""

import numpy as np
from scipy import linalg, sparse

from propreg.model.effects import Approximation
from propreg.model.kernels import coordinates, density, smooth_density
from propreg.model.penalties import Quadratic
from propreg.model.posterior import Posterior, at_points, prior_record, sparse_address, unbounded
from propreg.numerics.memory import Arena


class SmoothedPosterior:
    """A `Posterior` with the smooths' sds as further parameters. In a theta from here, those follow the model's own.

    Parameters
    ----------
    quadratic, sds
        An approximation to the likelihood of the penalised coefficients, and likely sds. They choose the coordinates
        and the start, and have no effect on the posterior.
    """

    def __init__(self, inner: Posterior, quadratic: Quadratic, sds: np.ndarray) -> None:
        self._inner, self.model, self.prior = inner, inner.model, inner.prior
        self.quadratic, self.likely_sds, self._arena = quadratic, sds, Arena()
        self.size, self.n_parameters = inner.size + len(sds), inner.n_parameters + len(sds)
        self.density = smooth_density.log_density.address
        self.units = np.r_[inner.units, np.ones(len(sds))]
        self.units[self.model.penalty.positions] = 1.0

        limits = np.zeros(len(sds), coordinates.COORDINATE)
        limits["low"], limits["high"] = self.prior.smooth_ranges.T
        self._fields = {
            "size": self.size,
            "density": inner.density,
            "first_sd": inner.n_parameters,
            "n_sds": len(sds),
            "coordinates": self._arena.address(limits, coordinates.COORDINATE),
            "priors": self._arena.address(list(map(prior_record, self.prior.smooth_priors)), coordinates.PRIOR),
            **self._placement(),
        }
        self._point_at_inner()

    def _point_at_inner(self) -> None:
        self.address = self._arena.record(smooth_density.SMOOTHED, inner=self._inner.address, **self._fields)

    def _placement(self) -> dict[str, int]:
        """Each coefficient's likelihood given those before it, with those after it integrated out at the likely sds.

        Write H + S = R R', with R upper triangular. The log-posterior is -|R' b - R^-1 z|^2 / 2, whose term j holds
        only b_1 to b_j. So given the others of those, b_j has the precision R_jj^2, of which S_j is its prior's, and
        the pull R_jj ((R^-1 z)_j - sum_k R_kj b_k). The best determined come first.
        """
        penalty, information = self.model.penalty, self.quadratic.information
        prior = penalty.precision(self.likely_sds)
        order = np.argsort(-information.diagonal() / prior, kind="stable")
        prior, positions = prior[order], penalty.positions[order]
        root = np.linalg.cholesky((information[np.ix_(order, order)] + np.diag(prior))[::-1, ::-1])[::-1, ::-1]
        pivots = root.diagonal()

        records = np.zeros(len(order), smooth_density.COEFFICIENT)
        records["position"], records["information"] = positions, np.maximum(pivots**2 - prior, 0.0)
        records["pull"] = pivots * linalg.solve_triangular(root, self.quadratic.pull[order])
        coupling, roughness = map(sparse.csr_array, (np.tril(root.T, -1) * pivots[:, None], penalty.roughness.T[order]))
        return {
            "n_coefficients": len(order),
            "coefficients": self._arena.address(records, smooth_density.COEFFICIENT),
            "coupling": sparse_address(self._arena, coupling.indptr, positions[coupling.indices], coupling.data),
            "roughness": sparse_address(self._arena, roughness.indptr, roughness.indices, roughness.data),
        }

    @property
    def approximation(self) -> Approximation:
        return self._inner.approximation

    def refit_effects(self, thetas: np.ndarray) -> None:
        self._inner.refit_effects(thetas[:, : self.model.size])
        self._point_at_inner()

    def evaluate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return at_points(self.density, self.address, points, density.GRADIENT)

    def coordinates(self, points: np.ndarray) -> np.ndarray:
        return at_points(self.density, self.address, points, density.COORDINATES)[1]

    def thetas(self, points: np.ndarray) -> np.ndarray:
        thetas = at_points(self.density, self.address, points, density.THETA)[1]
        self.finish(thetas)
        return thetas

    def finish(self, thetas: np.ndarray) -> None:
        self._inner.finish(thetas[..., : self.model.size])

    def locate(self, coefficients: np.ndarray) -> np.ndarray:
        """As `Posterior.locate`, with the likely sds, and with the curves where the approximation centres them."""
        u = self._inner.locate(coefficients)
        u[self.model.penalty.positions] = 0.0
        return np.r_[u, unbounded(self.likely_sds, self.prior.smooth_ranges)]


AnyPosterior = Posterior | SmoothedPosterior
