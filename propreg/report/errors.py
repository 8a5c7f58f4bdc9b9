"""What a summary says of a fit's weights and of how its errors were made."""

import math

import numpy as np

from propreg.inference.estimated import Estimated

Pairs = list[tuple[str, str]]


def about_weights(fit: Estimated) -> Pairs:
    """The kind of weights, and how many rows they stand for or are worth."""
    weights = fit.model.weights
    if weights is None:
        return []
    if fit.options.weight_type == "sampling":
        return [("Weights:", "sampling"), ("Effective rows:", f"{weights.sum() ** 2 / (weights @ weights):.1f}")]
    return [("Weights:", "frequency"), ("Sum of weights:", f"{weights.sum():.10g}")]


def method_name(fit: Estimated) -> str:
    """What a fit by "ml" has maximised."""
    if not fit.model.family.density:
        return "Quasi-Likelihood"
    if fit.options.bias is not None:
        return f"Bias-{fit.options.bias.title()} ML"
    return "Pseudo-Likelihood" if fit.options.weight_type == "sampling" else "Maximum Likelihood"


def about_errors(fit: Estimated) -> Pairs:
    """Under "ml": the covariance, its clusters, and the distribution of its intervals where that is not normal."""
    pairs = [("Covariance Type:", fit.theta.maximum().cov_type)]
    if (clusters := fit.model.frame.clusters) is not None:
        pairs.append(("No. Clusters:", " and ".join(str(most + 1) for most in np.atleast_1d(clusters.max(axis=0)))))
    if math.isfinite(fit.theta.df):
        pairs.append(("Df of t:", f"{fit.theta.df:.6g}" if fit.theta.df % 1 == 0 else f"{fit.theta.df:.1f}"))
    return pairs
