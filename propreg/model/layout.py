"""The parts of theta, the model's one vector of unknowns."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Layout:
    """Where each kind of unknown lies in theta. The three parts follow one another.

    Attributes
    ----------
    fixed
        Each predictor's coefficients in its basis, in the order of the family's parameters. A parameter without a
        formula has one, on its link's scale.
    variance
        The sds and correlations of the group terms.
    latent
        The group effects, which maximum likelihood integrates out; or the effects of a large factor's levels.
    reported
        For each of the model's names, the entry of theta that stands in its place.
    n_absorbed
        The number of a large factor's coefficients beside the intercept.
    """

    fixed: slice
    variance: slice
    latent: slice
    reported: np.ndarray
    n_absorbed: int = 0

    @property
    def size(self) -> int:
        """The length of theta."""
        return self.latent.stop

    @property
    def n_parameters(self) -> int:
        """The number of fixed and variance parameters, which lead theta. The latent effects follow them."""
        return self.variance.stop

    @property
    def n_estimated(self) -> int:
        """The count for degrees of freedom and information criteria: the parameters, and a large factor's too."""
        return self.n_parameters + self.n_absorbed

    def places(self, span: slice) -> np.ndarray:
        """The places, among the model's names, of those that stand for a run of theta."""
        return np.flatnonzero((span.start <= self.reported) & (self.reported < span.stop))
