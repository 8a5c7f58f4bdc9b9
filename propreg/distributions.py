"""Every family as a distribution, frozen at its parameters as in scipy.

>>> from propreg.distributions import vib
>>> round(float(vib(mu=0.3, phi=50, p=0.1, k=0.2).cdf(0.4)), 4)
0.917
"""

import inspect
import math
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from propreg.checks import whole_number
from propreg.errors import PropregError, unknown
from propreg.families import FAMILIES, find_family
from propreg.families.base import Family, Parameter
from propreg.families.kernel_tools import log_density
from propreg.families.laws import Law
from propreg.families.masses import ENDS, mass_values
from propreg.families.supports import Response
from propreg.numerics.links import Link

__all__ = ["CountDistribution", "Distribution", "distribution_of", *FAMILIES]

_MOST_TRIALS = 1e15
_MOST_ORDER = 100


class Distribution:
    """A family with its parameters' values. These and each method's argument broadcast against one another.

    Scalars give a scalar, and NaN gives NaN.

    Attributes
    ----------
    name, parameters
        The family's name, and its parameters as read-only arrays.
    """

    def __init__(self, family: str | Family, parameters: Mapping[str, Any]) -> None:
        self._declared = find_family(family)
        self.name = self._declared.name
        self.parameters = {key: _numbers(key, each).copy() for key, each in parameters.items()}
        self._shape = _broadcast({key: each.shape for key, each in self.parameters.items()})
        self._unknown: Any = False
        for key, each in self.parameters.items():
            each.flags.writeable = False
            check_parameter(self._declared, key, each)
            self._unknown = self._unknown | np.isnan(each)
        self._family = find_family(self._declared, self.parameters)
        self._values = self._law_values()
        self._law = self._family.law(self._values)

    def _law_values(self) -> dict[str, Any]:
        """The parameters as the family takes them."""
        values: dict[str, Any] = dict(self.parameters)
        if self._unknown.any():
            # The laws work on harmless stand-ins, and the answers there are then blanked.
            harmless = {each.name: each.link.inverse(0.0) for each in self._declared.parameters} | {"trials": 1.0}
            values = {key: np.where(self._unknown, harmless.get(key, 0.0), each) for key, each in values.items()}
        zero, one = (values.get(end, 0.0) for end in ENDS)
        if np.any(zero + one > 1 + 1e-15):
            raise PropregError(
                f"The probabilities of 0 and of 1 add up to {np.max(zero + one):.6g}, more than 1. "
                "Lower `zero` or `one`."
            )
        if np.any(values.get("cut0", -np.inf) > values.get("cut1", np.inf)):
            raise PropregError("The probabilities of 0 and of 1 add up to more than 1: cut0 must lie below cut1.")
        masses = mass_values(zero, one) if values.keys() & set(ENDS) else {}
        return values | masses | {"eta": Link(self._family.support.links[0])(values["mu"])}

    def __reduce__(self) -> tuple:
        return type(self), (self._declared, self.parameters)

    def __repr__(self) -> str:
        texts = (f"{key}={each.item() if each.ndim == 0 else each!r}" for key, each in self.parameters.items())
        return f"{self.name}({', '.join(texts)})"

    def _answer(self, method: Callable[..., Any], **argument: Any) -> Any:
        """The method's result, in the full shape and with NaN wherever an input has it."""
        arrays = {key: _numbers(key, each) for key, each in argument.items()}
        shape = _broadcast({key: each.shape for key, each in arrays.items()} | {"the parameters": self._shape})
        blank = np.broadcast_to(self._unknown, shape)
        for key, each in arrays.items():
            blank, arrays[key] = blank | np.isnan(each), np.where(np.isnan(each), 0.0, each)
        # Infinities are right answers here: the log of a density of 0, or a moment too large for a double.
        with np.errstate(all="ignore"):
            return np.where(blank, np.nan, method(*arrays.values()) if blank.size else 0.0)[()]

    def _log_density(self, y: np.ndarray) -> Any:
        family, trials = self._family, self._values.get("trials")
        inside = family.support.inside(Response(y, trials=trials))
        strips = family.support.strips(Response(np.where(inside, y, 0.0 if self._law.discrete else 0.5), trials=trials))
        logp = log_density(family.routine, strips, [self._values[name] for name in family.names], self._values["eta"])
        if not inside.all():
            logp = np.where(inside, logp, np.log(self._law.density_at_bound(y)))
        # The kernels keep every probability a little above 0.
        return np.where(self._law.rules_out(y), -np.inf, logp)

    def logpdf(self, y: Any) -> Any:
        """The log-density: -inf outside the support, its limit at a bound, and the log-probability at a mass."""
        return self._answer(self._log_density, y=y)

    def pdf(self, y: Any) -> Any:
        """The density, or the probability at a mass or a count."""
        return self._answer(lambda y: np.exp(self._log_density(y)), y=y)

    def cdf(self, y: Any) -> Any:
        """P(Y <= y)."""
        return self._answer(self._law.cdf, y=y)

    def sf(self, y: Any) -> Any:
        """P(Y > y), with its digits kept in the upper tail."""
        return self._answer(self._law.sf, y=y)

    def ppf(self, q: Any) -> Any:
        """The least y of the support with cdf(y) >= q; NaN unless q lies from 0 to 1."""
        return self._answer(lambda q: np.where((q >= 0) & (q <= 1), self._law.ppf(np.clip(q, 0, 1)), np.nan), q=q)

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Any = None) -> Any:
        """Random draws, by default in the parameters' shape. `random_state` is a seed or a NumPy generator."""
        lengths: Any = self._shape if size is None else size if np.iterable(size) else [size]
        shape = tuple(whole_number("size", length, 0, sys.maxsize) for length in lengths)
        if _broadcast({"size": shape, "the parameters": self._shape}) != shape:
            raise PropregError(f"`size` is {shape}, and must end in the parameters' shape, {self._shape}.")
        if self._unknown.any():
            raise PropregError("A parameter is NaN, so there is nothing to draw from. Leave those entries out.")
        try:
            rng = np.random.default_rng(random_state)
        except (TypeError, ValueError) as error:
            raise PropregError(
                f"`random_state` must be a whole number from 0 or a NumPy generator, not {random_state!r}."
            ) from error
        return np.asarray(self._law.rvs(rng, shape), dtype=np.int64 if self._law.discrete else float)[()]

    def mean(self) -> Any:
        """The mean, masses included; NaN where it is undefined."""
        return self._answer(self._law.mean)

    def median(self) -> Any:
        """`ppf(0.5)`."""
        return self.ppf(0.5)

    def var(self) -> Any:
        """The variance, which may be infinite."""
        return self._answer(self._law.var)

    def std(self) -> Any:
        """The standard deviation."""
        return np.sqrt(self.var())

    def skew(self) -> Any:
        """The third standardised moment; NaN where it is undefined."""
        return self._answer(lambda: _standardised(self._law, 3))

    def kurtosis(self) -> Any:
        """The fourth standardised moment, which is 3 for the normal; NaN where it is undefined."""
        return self._answer(lambda: _standardised(self._law, 4))

    def moment(self, order: Any) -> Any:
        """E(Y ** order), for whole orders from 0 to 100."""

        def moments(orders: np.ndarray) -> Any:
            distinct = [whole_number("order", each, 0, _MOST_ORDER) for each in np.unique(orders).tolist()]
            return sum(np.where(orders == each, self._law.moment(each) if each else 1.0, 0.0) for each in distinct)

        return self._answer(moments, order=order)

    def mgf(self, t: Any) -> Any:
        """E(exp(t Y))."""
        return self._answer(self._law.mgf, t=t)


class CountDistribution(Distribution):
    """A distribution of the number of successes in `trials`."""

    logpmf, pmf = Distribution.logpdf, Distribution.pdf


def _standardised(law: Law, order: int) -> Any:
    return np.divide(law.central(order), law.var()) / np.power(law.var(), order / 2 - 1)


def _numbers(name: str, given: Any) -> np.ndarray:
    try:
        if given is None or np.asarray(given).dtype.kind not in "biufO":
            raise TypeError
        masked = np.ma.isMaskedArray(given)
        return np.asarray(np.ma.filled(given.astype(float), np.nan) if masked else given, dtype=float)
    except (TypeError, ValueError, OverflowError) as error:
        raise PropregError(f"`{name}` must be a real number or an array of them, not {given!r:.100}.") from error


def _broadcast(shapes: Mapping[str, tuple[int, ...]]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError as error:
        found = ", ".join(f"{name} {shape}" for name, shape in shapes.items() if shape)
        raise PropregError(f"These shapes do not broadcast: {found}. Give them the same length, or 1.") from error


def check_parameter(family: Family, name: str, values: np.ndarray) -> None:
    if name == "trials":
        valid = (values >= 0) & (values <= _MOST_TRIALS) & (values == np.floor(values))
        wanted = f"a whole number from 0 to {_MOST_TRIALS:g}"
    else:
        parameter = next((each for each in family.parameters if each.name == name), Parameter(name))
        low, high = parameter.low, parameter.high
        # A mean at a bound leaves a continuous proportion no density.
        closed = math.isfinite(high) and (name != "mu" or family.support.counts)
        from_low = closed and not parameter.positive
        valid = (values >= low if from_low else values > low) & (values <= high if closed else values < high)
        wanted = f"in the range {'[' if from_low else '('}{low:g}, {high:g}{']' if closed else ')'}"
    if (wrong := values[~valid & ~np.isnan(values)]).size:
        raise PropregError(f"`{name}` of the {family.name} distribution must be {wanted}, but is {wrong[0].item()!r}.")


def distribution_of(family: Family) -> Callable[..., Distribution]:
    """The function that freezes a family, such as `vib`. Use it for a family of your own."""
    needed = family.names + ("trials",) * family.support.counts
    optional = ENDS * family.takes_masses + ("n",) * family.support.counts
    signature = inspect.Signature(
        [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in needed]
        + [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in optional]
    )

    def freeze(*values: Any, **named: Any) -> Distribution:
        for name in named.keys() - signature.parameters.keys():
            raise unknown(f"parameter (of the {family.name} distribution)", name, signature.parameters)
        named = {name: each for name, each in named.items() if each is not None}
        if "n" in named and "trials" in named:
            raise PropregError("`n` is another name for `trials`. Give one of the two.")
        try:
            given = signature.bind(*values, **{"trials" if key == "n" else key: each for key, each in named.items()})
        except TypeError as error:
            raise PropregError(f"The {family.name} distribution takes {', '.join(needed)}: {error}.") from error
        return (CountDistribution if family.support.counts else Distribution)(family, given.arguments)

    freeze.__name__ = freeze.__qualname__ = family.name
    freeze.__signature__ = signature  # type: ignore[attr-defined]
    freeze.__doc__ = (
        f"The {family.title.lower()} distribution, frozen at {', '.join(needed)}: see `Distribution` for its methods, "
        "and the manual's page on families for its definition."
        + "\n\n`zero` and `one` are the probabilities of masses at the bounds." * family.takes_masses
        + "\n\n`n` is another name for `trials`." * family.support.counts
    )
    return freeze


globals().update({name: distribution_of(family) for name, family in FAMILIES.items()})
