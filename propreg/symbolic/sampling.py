"""The density of a `Graph` as a function of the point u of `propreg.model.posterior`, where it is easy to sample."""

import math

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import graph_replace
from scipy import sparse

from propreg.model.posterior import Posterior
from propreg.numerics.links import Link
from propreg.symbolic.graph import Graph
from propreg.symbolic.ops import Tensor
from propreg.symbolic.parts import inverse_link

#: The pull, precision and coupling of `propreg.model.effects`.
Approximation = tuple[np.ndarray, np.ndarray, sparse.csr_array]


def at_point(
    posterior: Posterior, reported: Tensor, effects: Tensor, approximation: Approximation
) -> tuple[Tensor, Tensor]:
    """The log-density of `Model.to_pymc()` and theta, given the two parts of u."""
    graph = Graph(posterior.model, posterior.prior)
    model, ranges = graph.pymc, posterior.prior.ranges
    coordinates = reported
    for predictor in (each for each in posterior.model.predictors if each.design is not None):
        for j in range(predictor.span.start, predictor.span.stop):
            if math.isfinite(ranges[j, 0]):
                coordinates = coordinates[j].set(_into_range(reported[j], *ranges[j]))

    values = {}
    for free in graph.free:
        mapped = model.rvs_to_transforms[free.variable] is not None
        value = reported[free.span.start] if mapped else (coordinates[free.span] * free.weights).sum(axis=-1)
        values[model.rvs_to_values[free.variable]] = pt.specify_shape(value, free.variable.type.shape)

    # As in `propreg.model.kernels.density`, each effect lies u sds from its mean given all that comes before it.
    (pull, precision, coupling), log_jacobian = approximation, pt.zeros((), "float64")
    placed = [(np.arange(posterior.reported), coordinates)]
    for term in sorted(graph.effects, key=lambda each: each.grouping.effects.start):
        span = term.grouping.effects
        standard: list[Tensor] = []
        for k, row in enumerate(term.root):
            *left, sd = graph_replace(model.replace_rvs_by_values(row), values, strict=False)
            own = np.arange(span.start + k, span.stop, term.grouping.rank)
            mean = sum(map(pt.mul, left, standard))
            pulled = pull[own] - precision[own] * mean - sum(_times(coupling[own][:, at], v) for at, v in placed)
            shrink = 1 / pt.sqrt(1 + sd**2 * precision[own])
            standard.append(shrink * (effects[own - posterior.reported] + shrink * sd * pulled))
            placed.append((own, mean + sd * standard[k]))
            log_jacobian += pt.log(shrink).sum()
        values[model.rvs_to_values[term.standard]] = pt.specify_shape(pt.stack(standard), term.standard.type.shape)

    logp, theta = graph_replace([model.logp(), *model.replace_rvs_by_values([graph.theta])], values)
    return logp + log_jacobian, theta


def _into_range(u: Tensor, low: float, high: float) -> Tensor:
    return inverse_link(Link("logit", low, high), u) if math.isfinite(high) else low + pt.exp(u)


def _times(matrix: sparse.csr_array, vector: Tensor) -> Tensor:
    entries = matrix.tocoo()
    if not entries.nnz:
        return 0.0
    return pt.zeros(matrix.shape[0], "float64")[entries.row].inc(entries.data * vector[entries.col])
