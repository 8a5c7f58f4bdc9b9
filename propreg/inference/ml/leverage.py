"""How much of a fit rests on each row or cluster, and what that does to its score.

A fit bends towards each cluster, so that the cluster's score s_g is too small. One Newton step to the fit without
the cluster is -(W - W_g)^-1 s_g, where W is the information and W_g the cluster's part of it. That is the plain step
-W^-1 applied to the enlarged score W (W - W_g)^-1 s_g, and a sandwich of enlarged scores is the jackknife.

Each parameter's formula is enlarged by itself, with weights that are never negative. The whole of a mixture's observed
information can be indefinite without one cluster, and Newton's step then means nothing.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from propreg.inference.ml.information import has_information, row_information
from propreg.model.model import Model

# A leverage this near to 1 is 1 but for rounding: no other row says anything about that direction.
_WHOLE = 1 - 1e-7
# Under this leverage h, 1 + h stands for 1 / (1 - h), with an error under 1e-4.
_SLIGHT = 0.01
# Directions with less than this share of the greatest information are not estimated, as under separation.
_UNINFORMED = 1e-11


class _InLevels(NamedTuple):
    """Each row's level of a large factor, its share of that level's information d, and its score over sqrt(d)."""

    levels: np.ndarray
    shares: np.ndarray
    scores: np.ndarray


@dataclass(frozen=True)
class Leverage:
    """One formula's design, in coordinates in which its information is the identity.

    Attributes
    ----------
    rows
        Z, with Z'Z = I, less any penalty of smooths. The hat matrix is Z Z'.
    whiten, restore
        A score in theta times `whiten` is a score in those coordinates, and `restore` takes it back.
    in_levels
        With a large factor. Z is then of the other columns less their means in each level.
    """

    rows: np.ndarray
    whiten: np.ndarray
    restore: np.ndarray
    in_levels: _InLevels | None = None

    @classmethod
    def of(cls, model: Model, theta: np.ndarray, slot: int = 0, penalty: np.ndarray | None = None) -> "Leverage":
        """For the mean, a row weighs what it tells about the mean. For another parameter, all rows weigh alike."""
        weights = model.row_weights * (_mean_information(model, theta) if slot == 0 else 1.0)
        predictor, in_levels = model.predictors[slot], None
        matrix = predictor.matrix()
        if (factor := predictor.factor) is not None:
            design = predictor.design
            levels = factor.levels(design)
            totals = np.maximum(factor.pull_back(design, weights), np.finfo(float).tiny)[levels]
            scores = model.row_weights * model.likelihood.each_row(theta, "score")[0]
            in_levels = _InLevels(levels, weights / totals, scores / np.sqrt(totals))
            matrix = matrix - factor.cross(design, in_levels.shares, matrix)[levels]
        weighted = matrix * np.sqrt(weights)[:, None]
        information = weighted.T @ weighted
        least = _UNINFORMED * information.diagonal().max(initial=0)
        if penalty is not None and slot == 0:
            information += np.diag(penalty[model.predictors[0].span])
        values, vectors = np.linalg.eigh(information)
        informed = values > least
        roots, vectors = np.sqrt(values[informed]), vectors[:, informed]
        return cls(weighted @ (vectors / roots), vectors / roots, (vectors * roots).T, in_levels)

    @property
    def hat_values(self) -> np.ndarray:
        """Each row's leverage, with all its weight."""
        return np.einsum("ij,ij->i", self.rows, self.rows) + (self.in_levels.shares if self.in_levels else 0.0)

    def enlarged(self, scores: np.ndarray, clusters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The clusters' enlarged scores; and, as columns, the directions of theta that rest on a single cluster."""
        if self.in_levels is not None:
            return self._enlarged_across_levels(scores, clusters, self.in_levels)
        members = sparse.csr_array((np.ones(len(clusters)), (clusters, np.arange(len(clusters)))))
        plain, alone = scores @ self.whiten, [np.empty((0, self.rows.shape[1]))]
        # With A = Z_g'Z_g, the score u gains (I - A)^-1 u - u. To first order that is A u.
        gains = members @ (self.rows * np.einsum("ij,ij->i", self.rows, plain[clusters])[:, None])
        for cluster in np.flatnonzero(members @ self.hat_values > _SLIGHT):
            own = self.rows[members.indices[members.indptr[cluster] : members.indptr[cluster + 1]]]
            _, sizes, axes = np.linalg.svd(own, full_matrices=False)
            gains[cluster] = (enlargement(sizes**2) - 1) * (axes @ plain[cluster]) @ axes
            alone.append(axes[sizes**2 > _WHOLE])
        return scores + gains @ self.restore, self.whiten @ np.vstack(alone).T

    def _enlarged_across_levels(
        self, scores: np.ndarray, clusters: np.ndarray, in_levels: _InLevels
    ) -> tuple[np.ndarray, np.ndarray]:
        """Without a cluster's part of a level, the means of the level's other rows move.

        Let that part have the share h, the score t and the sum u of sqrt(share) z. Then the cluster takes away the
        further information u u' / (1 - h), as one more row would, and the further score u t / (1 - h).
        """
        count = clusters.max() + 1
        cells, in_cell = np.unique(in_levels.levels * count + clusters, return_inverse=True)
        summing = sparse.csr_array((np.sqrt(in_levels.shares), (in_cell, np.arange(len(clusters)))))
        stretch = np.sqrt(enlargement(np.bincount(in_cell, in_levels.shares)))
        rows, totals = summing @ self.rows * stretch[:, None], np.bincount(in_cell, in_levels.scores) * stretch
        further = sparse.csr_array((totals, (cells % count, np.arange(len(cells))))) @ rows
        extended = Leverage(np.vstack([self.rows, rows]), self.whiten, self.restore)
        return extended.enlarged(scores + further @ self.restore, np.r_[clusters, cells % count])


def enlargement(leverages: np.ndarray) -> np.ndarray:
    """1 / (1 - h). At a leverage of 1 the score is 0 but for rounding, and is left alone."""
    return 1 / (1 - np.where(leverages > _WHOLE, 0.0, leverages))


def _mean_information(model: Model, theta: np.ndarray) -> np.ndarray:
    """What one copy of each row tells about its mean's eta: as expected, if the family gives that, or as observed."""
    if has_information(model):
        return row_information(model, theta)[0, 0]
    return np.maximum(-model.likelihood.each_row(theta, "curvature")[0], 0)
