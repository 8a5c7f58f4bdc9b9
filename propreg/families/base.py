"""What a family is made of."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from propreg.errors import PropregError
from propreg.families.information import Information
from propreg.families.laws import Law
from propreg.families.supports import Response, Support
from propreg.numerics.compiled import Compiled
from propreg.numerics.links import Link

#: Arrays that broadcast, by name: each parameter on its natural scale; "eta", the first parameter's linear
#: predictor, where known; and "trials" for counts.
Values = Mapping[str, Any]


@dataclass(frozen=True)
class Parameter:
    """A parameter and the interval in which it lies.

    Attributes
    ----------
    reduced
        The value that it has in the simplest model inside its family, such as VIB's plain beta.
    positive
        Whether the distribution has no density at 0, though 0 ends a finite interval.
    fades
        Whether the likelihood levels off as it grows, so that an infinite estimate is a boundary and no fault.
    """

    name: str
    low: float = 0.0
    high: float = 1.0
    reduced: float | None = None
    takes_formula: bool = True
    positive: bool = False
    fades: bool = False

    @property
    def link(self) -> Link:
        if math.isfinite(self.high):
            return Link("logit", self.low, self.high)
        return Link("log" if self.low == 0 else "identity")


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
class Shear:
    """A curved ridge between parameters, which the sampler follows instead of crossing. The posterior stays the same.

    Attributes
    ----------
    function
        Of the values of `reads`, which are one or two neighbouring parameters, and the pilot's mean response: roughly
        what the parameter `moves` must gain, on the scale of its default link, to keep the same fit.
    """

    moves: str
    reads: tuple[str, ...]
    function: Compiled


@dataclass(frozen=True)
class Family:
    """A distribution for the response.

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
    robust
        Whether it can absorb outliers, and so may have several modes and needs guards.
    mixture
        Whether the kernel gives each row's probability of the outlier component.
    masses
        The attributes of its law that are probabilities of a bound: "zero", "one".
    interior
        For a family that was made by adding masses to another, that other.
    prediction
        What `predict` gives by default.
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
    kernel: Compiled
    law: Callable[[Values], Law] = field(repr=False)
    defaults: Callable[[Pilot], dict[str, Default]] = field(repr=False)
    starts: Callable[[Pilot], Sequence[dict[str, float]]] = field(repr=False)
    context: Callable[[], np.ndarray] = field(default=lambda: np.zeros(1), repr=False)
    robust: bool = False
    mixture: bool = False
    shear: Shear | None = None
    masses: tuple[str, ...] = ()
    interior: "Family | None" = field(default=None, repr=False)
    prediction: str = "mean"
    density: bool = True
    information: Callable[[Values, Response], Information] | None = field(default=None, repr=False)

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
