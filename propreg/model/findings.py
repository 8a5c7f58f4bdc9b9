"""What a model works out from its data before it is fitted. A saved fit holds it, and loading takes it as given."""

from dataclasses import dataclass

import numpy as np

from propreg.families.base import Default, Pilot
from propreg.formula import ModelFrame
from propreg.model.basis import Basis


@dataclass(frozen=True)
class Findings:
    """The choices on which an estimate rests, which another release or machine might make differently.

    Attributes
    ----------
    bases
        For each parameter with a formula, the one in which theta holds its coefficients.
    remoteness
        `Model.remoteness`, or None if no row is remote.
    pilot, defaults
        As in `Model`; None for a fit from the first release, whose files do not hold them.
    """

    bases: dict[str, Basis]
    remoteness: np.ndarray | None
    pilot: Pilot | None
    defaults: dict[str, Default] | None


@dataclass(frozen=True)
class Tally:
    """How much data a fit has.

    Attributes
    ----------
    effective_rows
        Kish's (sum w)^2 / sum w^2, or None without weights.
    clusters
        The number of clusters, for each way of clustering.
    """

    rows: int
    total_weight: float
    effective_rows: float | None
    clusters: tuple[int, ...]

    @classmethod
    def of(cls, frame: ModelFrame) -> "Tally":
        rows, weights = len(frame.response), frame.weights
        clusters = () if frame.clusters is None else tuple((np.atleast_1d(frame.clusters.max(axis=0)) + 1).tolist())
        if weights is None:
            return cls(rows, float(rows), None, clusters)
        return cls(rows, float(weights.sum()), float(weights.sum() ** 2 / (weights @ weights)), clusters)
