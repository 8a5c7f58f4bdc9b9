"""The kinds of response: which values are allowed, and the form in which a kernel gets them."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from propreg.errors import PropregError, listed
from propreg.numerics.arrays import Numbers
from propreg.numerics.links import UNIT_LINKS

Bounds = tuple[float, float] | None
#: The least and the greatest proportion between the bounds that a kernel can take.
INTERIOR = (np.finfo(float).tiny, np.nextafter(1.0, 0.0))


@dataclass(frozen=True)
class Response:
    """A checked response.

    Attributes
    ----------
    y
        The values on the scale of the family's law: in the unit interval, counts of successes, or as given.
    origin, unit
        A value of the law is `origin + unit * value` on the user's scale.
    rest
        For a proportion, 1 - y with the digits that the user gave.
    intervals
        Shaped (n, 2): the open interval, on the scale of y, in which each row is known to lie; y is its middle. An
        end is infinite where the interval takes in a bound. An exact row has y at both ends.
    """

    y: np.ndarray
    origin: float = 0.0
    unit: float = 1.0
    rest: np.ndarray | None = None
    trials: np.ndarray | None = None
    intervals: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Response":
        """The response of these rows."""
        return replace(self, **{name: each[rows] for name, each in vars(self).items() if isinstance(each, np.ndarray)})

    @property
    def spans(self) -> np.ndarray:
        """Which rows are intervals, and so have a probability where an exact row has a density."""
        return np.zeros(self.y.shape, bool) if self.intervals is None else self.intervals[:, 0] < self.intervals[:, 1]

    @property
    def known(self) -> np.ndarray:
        """What is known of each row: `intervals` if there are any, and otherwise y."""
        return self.y if self.intervals is None else self.intervals

    @property
    def ends(self) -> np.ndarray:
        """For a bounded response: -1 in a row on the lower bound, 1 on the upper, and otherwise 0."""
        top = self.y == (1 if self.trials is None else self.trials) if self.rest is None else self.rest == 0
        return 1.0 * top - (self.y == 0)

    def reaches(self, end: str) -> np.ndarray:
        """Which rows are on the bound "zero" or "one", or are intervals that take it in."""
        upper = end == "one"
        on_it = self.ends == (1 if upper else -1)
        return on_it if self.intervals is None else on_it | np.isinf(self.intervals[:, int(upper)])


class Support(ABC):
    """The values that a family's response may have."""

    #: The links that the mean may have, the default first.
    links: tuple[str, ...] = UNIT_LINKS
    #: Whether the response is a number of successes out of trials.
    counts = False
    #: The range of the first parameter.
    limits = (0.0, 1.0)

    @property
    def bounded(self) -> bool:
        return math.isfinite(self.limits[0])

    def with_masses(self, ends: tuple[str, ...]) -> "Support":
        """The same support for a family with masses at the named ends."""
        return replace(self, **dict.fromkeys(ends, True))  # type: ignore[type-var]

    @abstractmethod
    def check(self, given: np.ndarray, name: str, index: pd.Index, bounds: Bounds) -> Response:
        """The response, or an error that says what is wrong with it."""

    @abstractmethod
    def inside(self, response: Response) -> np.ndarray:
        """Which of the values are possible."""

    @abstractmethod
    def strips(self, response: Response) -> list[np.ndarray]:
        """The kernel's DATA strips, and END if there are masses."""

    def working(self, response: Response) -> tuple[np.ndarray, np.ndarray]:
        """For the pilot fit: values on the mean's scale, and which of them are spread continuously about it."""
        return response.y, np.ones(len(response.y), dtype=bool)

    def has_density(self, response: Response) -> np.ndarray:
        """Which rows of a continuous response have a density, where the others have a probability."""
        return self.working(response)[1] & ~response.spans

    def unit_sd(self, mu: Numbers) -> Numbers:
        """How the response's sd changes with its mean."""
        return np.sqrt(mu * (1 - mu))

    def deviance(self, y: np.ndarray, mu: np.ndarray) -> np.ndarray:
        """What a precision multiplies in the log-density; near the mean, the square of (y - mu) / unit_sd."""
        return 2 * (special.rel_entr(mu, y) + special.rel_entr(1 - mu, 1 - y))


def named_rows(found: np.ndarray, index: pd.Index) -> str:
    labels = index[np.flatnonzero(found)[:5]]
    more = f" and {found.sum() - 5:,} more" if found.sum() > 5 else ""
    return f"row{'s' if found.sum() > 1 else ''} {listed(labels)}{more}"


def _apart(value: float, near: float) -> str:
    """The value, with enough digits to tell it from a number that it may be near."""
    return repr(float(value)) if value != near and f"{value:g}" == f"{near:g}" else f"{value:g}"


def _one_column(given: np.ndarray, name: str) -> None:
    if given.ndim > 1:
        raise PropregError(
            f"The response {name} has two columns, as counts do. Leave `family` out, or use 'vibb', 'fbb', "
            "'betabinomial' or 'binomial'."
        )
    if given.min() == given.max():
        raise PropregError(
            f"The response {name} is constant: every row has {given[0]:g}. There is no variation to model; "
            "check the column and the rows chosen."
        )


def no_bounds(bounds: Bounds, kind: str) -> None:
    if bounds is not None:
        raise PropregError(f"`bounds` is for a continuous proportion, and this family models {kind}. Leave it out.")


@dataclass(frozen=True)
class Proportion(Support):
    """The unit interval, with or without each end. Strips: y, 1 - y and log(y (1 - y)).

    A row at an end has a harmless y in those.
    """

    zero: bool = False
    one: bool = False

    def check(self, given: np.ndarray, name: str, index: pd.Index, bounds: Bounds) -> Response:
        _one_column(given, name)
        low, high = bounds or (0.0, 1.0)
        least, most = given.min(), given.max()
        if least < low or most > high:
            if max(low - least, most - high) < 1e-6 * (high - low):
                remedy = "That looks like a rounding error: set those values to the bound."
            elif bounds is None and least >= 0 and most <= 100:
                remedy = "If these are percentages, pass bounds=(0, 100)."
            else:
                remedy = "Pass the ends of its scale as bounds=(low, high), or use family='stable' if it has none."
            raise PropregError(
                f"The response {name} runs from {_apart(least, low)} to {_apart(most, high)}, outside the bounds "
                f"{low:.15g} and {high:.15g} in {named_rows((given < low) | (given > high), index)}. {remedy}"
            )
        if self.zero or self.one or least == low or most == high:
            self._check_ends(given, name, index, low, high)
        if bounds is None:
            response = Response(given)
        else:
            y, rest = (given - low) / (high - low), (high - given) / (high - low)
            # Rescaling must not round an interior row onto the bound. Its true distance is in `rest`.
            y[(y == 1) & (given < high)] = INTERIOR[1]
            response = Response(y, low, high - low, rest)
            if y.max() - y.min() < 1e-12 * y.max():
                raise PropregError(
                    f"`bounds` of {low:g} and {high:g} leave too few digits to tell the values of {name} apart. "
                    "Pass the true ends of its scale, or use family='stable' if it has none."
                )
        nearest = response.y if response.rest is None else np.minimum(response.y, response.rest)
        if nearest.min() < INTERIOR[0] and (lost := (nearest < INTERIOR[0]) & (given > low) & (given < high)).any():
            raise PropregError(
                f"The response {name} lies within {INTERIOR[0]:.1e} of a bound in {named_rows(lost, index)}, too "
                "near for its density to be computed. Set those values to the bound, and add zero_formula or "
                "one_formula."
            )
        return response

    def _check_ends(self, given: np.ndarray, name: str, index: pd.Index, low: float, high: float) -> None:
        ends = {"zero": (low, given == low, self.zero), "one": (high, given == high, self.one)}
        unheld = [
            f"{found.sum():,} value{'s' if found.sum() > 1 else ''} of exactly {end:g} ({named_rows(found, index)})"
            for end, found, held in ends.values()
            if found.any() and not held
        ]
        if unheld:
            options = ", ".join(f"{mass}_formula='~ ...'" for mass, (_, found, _) in ends.items() if found.any())
            raise PropregError(
                f"The response {name} has {' and '.join(unheld)}, but this model has no probability on "
                f"{'those bounds' if len(unheld) > 1 else 'that bound'}. Use family='ordvib' or 'ordbeta', in which "
                "the same covariates drive the bounds and the interior. If the bounds have causes of their own, add "
                f"{options} with the mean's covariates in place of the dots: '~ 1' would hold a bound's probability "
                "constant, and can shrink the effects. If the response is a share of counts, write "
                "cbind(successes, failures) ~ ... If the scale is wider than that, pass bounds=(low, high)."
            )
        interior = given[(given > low) & (given < high)]
        if interior.size == 0 or interior.min() == interior.max():
            raise PropregError(
                f"The response {name} has fewer than two different values between its bounds, so their spread cannot "
                "be estimated. For a yes-or-no response, coded 0 and 1, use family='binomial'."
            )

    def inside(self, response: Response) -> np.ndarray:
        y = response.y
        return ((y > 0) & (y < 1)) | (self.zero & (y == 0)) | (self.one & (y == 1))

    def strips(self, response: Response) -> list[np.ndarray]:
        y, rest = response.y, 1 - response.y if response.rest is None else response.rest
        which = []
        if self.zero or self.one:
            end = response.ends
            y, rest, which = np.where(end == 0, y, 0.5), np.where(end == 0, rest, 0.5), [end]
        return [y, rest, np.log(y * rest), *which]

    def working(self, response: Response) -> tuple[np.ndarray, np.ndarray]:
        return response.y, (response.y > 0) & (response.y < 1)


@dataclass(frozen=True)
class Counts(Support):
    """Successes out of trials. Strips: successes, failures, and the log of the binomial coefficient.

    `zero` and `one` say whether there are extra rows with no successes, and with no failures.
    """

    zero: bool = False
    one: bool = False
    counts = True

    def check(self, given: np.ndarray, name: str, index: pd.Index, bounds: Bounds) -> Response:
        no_bounds(None if given.ndim == 1 and bounds == (0, 1) else bounds, "counts")
        if given.ndim == 1 and np.isin(given, (0, 1)).all():
            given = np.column_stack([given, 1 - given])
        if given.ndim == 1:
            raise PropregError(
                f"This family models counts, and the response {name} is one column with values other than 0 and 1. "
                "Write cbind(successes, failures) ~ ...; for a share y of n trials, "
                "prop(round(y * n), n) ~ ... Do not pass the trials as `weights`: those are frequency weights, which "
                "repeat a row."
            )
        whole = np.round(given)
        # A share times its trials misses the count by a rounding error.
        wrong = ((np.abs(given - whole) > 1e-9 * np.maximum(whole, 1)) | (whole < 0) | (whole > 1e15)).any(axis=1)
        if wrong.any():
            first = map(_apart, given[wrong][0], whole[wrong][0])
            raise PropregError(
                f"The response {name} must hold counts, whole numbers from 0 to 1e15, but has others in "
                f"{named_rows(wrong, index)}, such as {' and '.join(first)}. Give the numbers of successes and of "
                "failures, not shares or totals, with round() about any that are computed from shares. For a "
                "continuous proportion use family='beta' or 'vib'."
            )
        trials = whole.sum(axis=1)
        if not trials.all():
            raise PropregError(
                f"The response {name} has no trials in {named_rows(trials == 0, index)}: both counts are 0. "
                "Such rows have no proportion; leave them out."
            )
        if (self.zero or self.one) and trials.max() == 1:
            raise PropregError(
                f"The response {name} has one trial in each row, so extra rows on a bound cannot be told from the "
                "others. Leave out zero_formula and one_formula."
            )
        return Response(whole[:, 0], trials=trials)

    def inside(self, response: Response) -> np.ndarray:
        y = response.y
        return (y >= 0) & (y <= response.trials) & (y == np.floor(y))

    def strips(self, response: Response) -> list[np.ndarray]:
        failures = response.trials - response.y
        log_ways = -special.betaln(response.y + 1, failures + 1) - np.log1p(response.y + failures)
        return [response.y, failures, log_ways, *([response.ends] if self.zero or self.one else [])]

    def working(self, response: Response) -> tuple[np.ndarray, np.ndarray]:
        assert response.trials is not None
        return (response.y + 0.5) / (response.trials + 1), super().working(response)[1]


@dataclass(frozen=True)
class Real(Support):
    """Any finite number. One strip: y."""

    links = ("identity",)
    limits = (-math.inf, math.inf)

    def check(self, given: np.ndarray, name: str, index: pd.Index, bounds: Bounds) -> Response:
        no_bounds(bounds, "an unbounded response")
        _one_column(given, name)
        if not 1e-100 < np.abs(given).max() < 1e100:
            raise PropregError(
                f"The response {name} reaches {np.abs(given).max():g}. Change its units, so that its largest "
                "value lies between 1e-100 and 1e100."
            )
        return Response(given)

    def inside(self, response: Response) -> np.ndarray:
        return np.isfinite(response.y)

    def strips(self, response: Response) -> list[np.ndarray]:
        return [response.y]

    def unit_sd(self, mu: Numbers) -> Numbers:
        return np.ones_like(mu)

    def deviance(self, y: np.ndarray, mu: np.ndarray) -> np.ndarray:
        return (y - mu) ** 2
