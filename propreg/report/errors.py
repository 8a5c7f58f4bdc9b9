"""What a summary says of a fit's weights and of how its errors were made."""

import math

from propreg.inference.estimated import Estimated

Pairs = list[tuple[str, str]]


def about_weights(fit: Estimated) -> Pairs:
    """The kind of weights, and how many rows they stand for or are worth."""
    tally = fit.model.tally
    if tally.effective_rows is None:
        return []
    if fit.options.weight_type == "sampling":
        return [("Weights:", "sampling"), ("Effective rows:", f"{tally.effective_rows:.1f}")]
    return [("Weights:", "frequency"), ("Sum of weights:", f"{tally.total_weight:.10g}")]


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
    if clusters := fit.model.tally.clusters:
        pairs.append(("No. Clusters:", " and ".join(map(str, clusters))))
    if math.isfinite(fit.theta.df):
        pairs.append(("Df of t:", f"{fit.theta.df:.6g}" if fit.theta.df % 1 == 0 else f"{fit.theta.df:.1f}"))
    return pairs
