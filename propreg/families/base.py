"""What a family is made of."""

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np

from propreg.errors import PropregError, listed
from propreg.families.information import Information
from propreg.families.kernel_tools import Kernel, Routine, no_context
from propreg.families.laws import Law
from propreg.families.supports import Response, Support
from propreg.numerics.block import MOST_PARAMETERS
from propreg.numerics.links import Link

#: Arrays that broadcast, by name: each parameter on its natural scale; "eta", the first parameter's linear
#: predictor, where known; and "trials" for counts.
Values = Mapping[str, Any]
#: What a family's first parameter, mu, is to its distribution.
First = Literal["mean", "median", "location"]
# Names that stand beside the parameters' in a law's values, among the types of prediction or in the PyMC graph.
_RESERVED = ("eta", "trials", "n", "y", "mean", "link", "variance", "quantile", "low", "high", "weight", "penalty")
# And those of the parameters that masses and cutpoints add.
_ADDED = ("zero", "one", "cut0", "cut1")


@dataclass(frozen=True)
class Parameter:
    """A parameter and the interval in which it lies.

    Its link is the logit on a finite interval, log(value - low) if only `high` is infinite, and else the identity.

    Attributes
    ----------
    reduced
        The value that it has in the simplest model inside its family, such as VIB's plain beta.
    positive
        Whether the distribution has no density at 0, though 0 ends a finite interval.
    may_be_infinite
        Whether the likelihood levels off as it grows, so that an infinite estimate is a boundary and no fault.
    """

    name: str
    low: float = 0.0
    high: float = 1.0
    reduced: float | None = None
    positive: bool = False
    may_be_infinite: bool = False

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name.isidentifier()):
            raise PropregError(f"A parameter's name must be a Python name, such as 'phi', not {self.name!r:.200}.")
        numeric = all(isinstance(end, numbers.Real) for end in (self.low, self.high))
        if not (numeric and self.low < self.high) or (math.isinf(self.low) and math.isfinite(self.high)):
            raise PropregError(
                f"The parameter {self.name} lies between {self.low!r:.50} and {self.high!r:.50}. Give two numbers, "
                "the lower first. Only the upper may be infinite, or both; for a negative parameter, change its sign."
            )

    @property
    def link(self) -> Link:
        if math.isfinite(self.high):
            return Link("logit", self.low, self.high)
        return Link("log", self.low, math.inf) if math.isfinite(self.low) else Link("identity")


@dataclass(frozen=True)
class Pilot:
    """What a rough, robust fit says of the data. Starts, default priors and guards come from it.

    Attributes
    ----------
    centre, extent
        Where the first parameter's linear predictor lies, and how far it ranges.
    scale, rms
        The robust sd and the root mean square of the residuals, each divided by the support's `unit_sd`.
    worst
        The largest deviance of a row, as a multiple of the typical one.
    ends
        The shares of rows at the lower and upper bound.
    mean
        The average of the responses that are not at a bound, on the scale of the first parameter.
    """

    centre: float
    extent: float
    scale: float
    rms: float
    worst: float = 1.0
    ends: tuple[float, float] = (0.0, 0.0)
    mean: float = 0.5


#: The findings on ordinary data, for where a family is used before there are any.
ORDINARY = Pilot(centre=0.0, extent=1.0, scale=0.2, rms=0.2)


@dataclass(frozen=True)
class Default:
    """A parameter's default prior, and its guard against a collapsing component.

    Attributes
    ----------
    centre, sd
        A normal prior on the link's scale, for the parameter's average over the rows. A constant
        parameter in an interval has a uniform prior instead.
    slope_sd
        The prior sd of its spread about that average along each orthonormal column, if not `sd`.
    group_sd
        The scale of the half-t prior on the sd of a group effect.
    span
        The part of its interval that a constant has under the default prior and under maximum likelihood.
    guard
        Limits that hold in every row, under any prior but the published ones.
    """

    centre: float = 0.0
    sd: float = 1.5
    slope_sd: float | None = None
    group_sd: float = 1.0
    span: tuple[float, float] = (-math.inf, math.inf)
    guard: tuple[float, float] = (-math.inf, math.inf)


@dataclass(frozen=True)
class Ripples:
    """Local maxima that lie side by side along one parameter, of which a search finds only the nearest.

    Attributes
    ----------
    present
        Whether the likelihood may have them, given each parameter's typical value at an optimum.
    steps
        The moves of the `parameter` from that optimum, on its link's scale, from which to search again.
    """

    parameter: str
    present: Callable[[Values], np.ndarray]
    steps: tuple[float, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Family:
    """A distribution for the response. It checks itself when it is made. `make_family` makes one from less.

    Attributes
    ----------
    kernel
        The log-density and its gradient: see `numerics.block.KERNEL`.
    law
        The rest of the distribution, given the parameters' values.
    defaults
        A `Default` for each parameter.
    starts
        Natural values of all parameters but the first, from which to look for modes. The likeliest comes first.
    context
        An array that the kernel needs; it receives the address.
    interval
        A kernel, with its context, that gives the log-probability from LOW to HIGH and its gradient. It may give NaN
        for a narrow interval: see `families.intervals`. Without one the family takes no `interval(low, high)`.
    first
        What mu is: the "mean", the "median" or some other "location". Masses that are added later are left aside.
    robust
        Whether it can absorb outliers, and so may have several modes and needs guards.
    mixture
        Whether the kernel gives each row's probability of the outlier component.
    outliers_move_mean
        Whether that component has a mean of its own, so that mu is not the mean of the other rows.
    masses
        The attributes of its law that are probabilities of a bound: "zero", "one".
    interior
        For a family that was made by adding masses to another, that other.
    prediction
        What `predict` gives by default: "mean", or "mu" if the tails may be too heavy for moments.
    density
        False for a quasi-likelihood, which describes the mean alone and has no `law`.
    information
        Fisher's information at the parameters' values, if it has a closed form. `cov_type="expected"` and `bias`
        need it.
    """

    name: str
    title: str
    parameters: tuple[Parameter, ...]
    support: Support
    kernel: Kernel
    law: Callable[[Values], Law]
    defaults: Callable[[Pilot], dict[str, Default]]
    starts: Callable[[Pilot], Sequence[dict[str, float]]]
    context: Callable[[], np.ndarray] = no_context
    interval: Callable[[], Routine] | None = None
    first: First = "mean"
    robust: bool = False
    mixture: bool = False
    outliers_move_mean: bool = False
    masses: tuple[str, ...] = ()
    interior: "Family | None" = None
    prediction: str = "mean"
    density: bool = True
    information: Callable[[Values, Response], Information] | None = None
    ripples: Ripples | None = None

    def __post_init__(self) -> None:
        check_declaration(self.name, self.parameters, self.support, self.first, added=self.interior is not None)
        others = set(self.names[1:])
        if set(self.defaults(ORDINARY)) != set(self.names):
            raise PropregError(f"`defaults` of the {self.name} family must give a Default for {listed(self.names)}.")
        starts = self.starts(ORDINARY)
        if not starts or any(set(start) != others for start in starts):
            raise PropregError(
                f"`starts` of the {self.name} family must give a list of at least one dict, each with a value for "
                f"every parameter but mu: {listed(self.names[1:])}."
            )

    def __repr__(self) -> str:
        return f"<Family {self.name}: {', '.join(self.names)}>"

    @cached_property
    def routine(self) -> Routine:
        """The kernel with its context. Compiled code may hold their addresses for as long as the family lives."""
        return Routine(self.kernel, self.context())

    @cached_property
    def interval_routine(self) -> Routine:
        """Likewise for `interval`."""
        if self.interval is None:
            raise self.lacks_intervals()
        return self.interval()

    def lacks_intervals(self) -> PropregError:
        return PropregError(
            f"The {self.name} family takes no interval(low, high) as its response. Use a continuous distribution, "
            "such as 'vib' or 'beta'."
        )

    def lacks_density(self, what: str) -> PropregError:
        """The error for asking `what` of a quasi-likelihood."""
        return PropregError(
            f"{what} needs the response's distribution, and the {self.name} family has no density: it describes the "
            "mean alone. Its means, effects and Wald tests are valid. For more, fit a family such as 'ordbeta'."
        )

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    @property
    def added_masses(self) -> tuple[str, ...]:
        """The masses that were added to its `interior`, as `find_family` takes them."""
        return self.masses if self.interior else ()

    @property
    def takes_masses(self) -> bool:
        """Whether `zero_formula` and `one_formula` can add masses to it."""
        return self.density and not self.masses and self.support.bounded

    @property
    def mu_is_mean(self) -> bool:
        return self.first == "mean" and not self.masses

    @property
    def mean_parameters(self) -> tuple[str, ...]:
        """The parameters on which the mean depends."""
        if self.first != "mean":
            return self.names
        return ("mu", *self.names[len((self.interior or self).names) :])


def check_declaration(
    name: str, parameters: Sequence[Parameter], support: Support, first: First, added: bool = False
) -> None:
    """An error for what no family may declare. With `added`, the last parameters may be masses or cutpoints."""
    if not (isinstance(name, str) and name.isidentifier()):
        raise PropregError(f"A family's name must be a Python name, such as 'kumaraswamy', not {name!r:.200}.")
    if not isinstance(support, Support):
        raise PropregError(f"The support of {name} must be Proportion(), Counts() or Real(), not {support!r:.200}.")
    if first not in get_args(First):
        raise PropregError(f"`first` says what mu is in {name}: {listed(map(repr, get_args(First)))}; not {first!r}.")
    if not isinstance(parameters, Sequence) or not all(isinstance(each, Parameter) for each in parameters):
        raise PropregError(f"The parameters of {name} must be a list of Parameter, not {parameters!r:.200}.")
    names, mu = [each.name for each in parameters], Parameter("mu", *support.limits)
    if not parameters or (names[0], parameters[0].low, parameters[0].high) != (mu.name, mu.low, mu.high):
        raise PropregError(
            f"The main formula is for the first parameter of {name}, which on this support must be "
            f"Parameter('mu', {mu.low:g}, {mu.high:g})."
        )
    if len(names) > MOST_PARAMETERS:
        raise PropregError(
            f"The {name} family would have {len(names)} parameters ({', '.join(names)}), and a family may have "
            f"{MOST_PARAMETERS}, masses included. Hold one of them at a fixed value."
        )
    for each in names:
        if names.count(each) > 1 or each in _RESERVED or (each in _ADDED and not added):
            raise PropregError(f"The {name} family cannot call a parameter {each!r}, which is taken. Rename it.")
