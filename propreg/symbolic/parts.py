"""Links and priors in PyMC's terms."""

import math
from dataclasses import astuple
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from propreg import priors
from propreg.model.group_laws import GroupLaw
from propreg.model.prior import Correlation, Range
from propreg.numerics.links import Link
from propreg.symbolic.ops import Tensor


def inverse_link(link: Link, eta: Tensor) -> Tensor:
    return link.inverse(eta, pt)


def linked(link: Link, value: Tensor) -> Tensor:
    """As calling the link, for those that a constant can have."""
    if link.name == "logit":
        return pt.log(value - link.low) - pt.log(link.high - value)
    return pt.log(value - link.low) if link.name == "log" else value


class _LogNormalRV(type(pm.LogNormal.rv_op)):  # type: ignore[misc]
    pass


class LogNormal(pm.LogNormal):
    """A log-normal whose chains start at its median. PyMC's start at the mean, which for phi's prior is 27 million."""

    rv_op = _LogNormalRV()

    def support_point(rv: Tensor, size: Any, mu: Tensor, sigma: Tensor) -> Tensor:
        return pt.broadcast_to(pt.exp(mu), rv.shape)


_DISTRIBUTIONS: dict[type, tuple[Any, tuple[str, ...]]] = {
    priors.Normal: (pm.Normal, ("mu", "sigma")),
    priors.StudentT: (pm.StudentT, ("nu", "mu", "sigma")),
    priors.LogNormal: (LogNormal, ("mu", "sigma")),
    priors.Gamma: (pm.Gamma, ("alpha", "beta")),
    priors.Beta: (pm.Beta, ("alpha", "beta")),
}


def prior_variable(name: str, prior: priors.Prior, allowed: Range) -> Tensor:
    """A variable of the current model with this prior, cut off at a range inside the prior's support.

    PyMC maps it to the line as the compiled density does: by the log above one limit, and the logit between two.
    """
    # PyTensor would keep a round number in single precision, and with it that number's logarithm.
    low, high, *numbers = (pt.constant(each, dtype="float64") for each in (*allowed, *astuple(prior)))
    if isinstance(prior, priors.Uniform):
        return pm.Uniform(name, low, high)
    if isinstance(prior, Correlation):
        between = pm.distributions.transforms.Interval(*allowed)
        return pm.CustomDist(name, *numbers, dist=_stretched_beta, default_transform=between)
    if isinstance(prior, priors.StudentT) and prior.mean == 0 and allowed == (0, math.inf):
        return pm.HalfStudentT(name, nu=numbers[0], sigma=numbers[2])
    distribution, keywords = _DISTRIBUTIONS[type(prior)]
    arguments = dict(zip(keywords, numbers, strict=True))
    if allowed == prior.support:
        return distribution(name, **arguments)
    return pm.Truncated(name, distribution.dist(**arguments), lower=low, upper=high if allowed[1] < math.inf else None)


def standard_effects(name: str, law: GroupLaw, rank: int, levels: int) -> Tensor:
    """A variable of the current model, shaped (level, column), whose rows have this law and a unit covariance."""
    if law.normal:
        return pm.Normal(name, shape=(levels, rank))
    # Student's law of scale 1 has the variance df / (df - 2).
    df, scale = np.float64(law.df), np.sqrt((law.df - 2) / law.df)
    if rank == 1:
        return pm.StudentT(name, nu=df, sigma=scale, shape=(levels, rank))
    return pm.MvStudentT(name, nu=df, mu=np.zeros(rank), chol=scale * np.eye(rank), shape=(levels, rank))


def _stretched_beta(shape: Tensor, size: Any) -> Tensor:
    return 2 * pm.Beta.dist(shape, shape, size=size) - 1
