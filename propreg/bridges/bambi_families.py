"""The robust families for Bambi."""

import math
from functools import partial
from typing import Any

import bambi
from bambi.families.univariate import Gaussian

from propreg.bridges.pymc_distributions import BR, FB, VIB, Stable
from propreg.errors import unknown
from propreg.families.base import Default, Parameter, Pilot
from propreg.numerics.links import Link
from propreg.symbolic.parts import LogNormal, inverse_link

_DISTRIBUTIONS = {each.family.name: each for each in (VIB, FB, BR, Stable)}
#: A family is made before there are data, so its defaults are those of data without ties or gross outliers.
_ORDINARY = Pilot(centre=0.0, extent=1.0, scale=1.0, rms=1.0)


def bambi_family(name: str = "vib", link: str | None = None) -> Any:
    """A family for `bambi.Model`, with a link and a default prior for each parameter.

    Parameters
    ----------
    name
        "vib", "fb", "br" or "stable".
    link
        Of the mean of a proportion: "logit" (the default), "probit", "cloglog", "loglog", "cauchit" or "log".
    """
    if not isinstance(name, str) or name not in _DISTRIBUTIONS:
        raise unknown("family for Bambi", name, _DISTRIBUTIONS)
    distribution = _DISTRIBUTIONS[name]
    family, (mean, *others) = distribution.family, distribution.family.parameters
    if link is not None and link not in family.support.links:
        raise unknown(f"link (for the {name} family)", link, family.support.links)
    links = {mean.name: Link(link or family.support.links[0])} | {each.name: each.link for each in others}
    likelihood = bambi.Likelihood(distribution.__name__, list(family.names), mean.name, distribution)
    # Bambi scales its priors to the response only for a Gaussian, and any location and scale need the same.
    kind = bambi.Family if family.support.bounded else Gaussian
    result = kind(name, likelihood, {parameter: _link(each) for parameter, each in links.items()})
    defaults = family.defaults(_ORDINARY)
    result.set_default_priors({each.name: _prior(each, defaults[each.name]) for each in others})
    return result


def _link(link: Link) -> Any:
    # Bambi puts its own functions behind any name that it knows.
    name = (
        link.name
        if (link.low, link.high) in ((0, 1), (0, math.inf))
        else f"{link.name} on ({link.low:g}, {link.high:g})"
    )
    if link == Link("log"):
        name = "log up to 1"
    return bambi.Link(name, link, link.inverse, partial(inverse_link, link))


def _prior(parameter: Parameter, default: Default) -> Any:
    if parameter.link.name == "log":
        return bambi.Prior("LogNormal", dist=LogNormal, mu=default.centre, sigma=default.sd)
    lows, highs = zip((parameter.low, parameter.high), default.span, default.guard, strict=True)
    return bambi.Prior("Uniform", lower=float(max(lows)), upper=float(min(highs)))
