"""A family from its log-density, with numerical fallbacks for all that is left out."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from propreg.errors import PropregError
from propreg.families.base import ORDINARY, Default, Family, First, Parameter, Pilot, check_declaration
from propreg.families.beta import mean_default
from propreg.families.kernel_tools import Kernel, Routine, no_context
from propreg.families.normal import location_default
from propreg.families.numerical_kernel import NumericalKernel
from propreg.families.numerical_law import Formulas
from propreg.families.supports import Proportion, Support

# A start is the best fit to the normal quantiles at these levels, placed and scaled as the pilot found the data.
_LEVELS = (np.arange(9) + 0.5) / 9
# The values tried on the link's scale: far more for a positive parameter, which may have the response's units.
_POSITIVE_GRID, _GRID = np.linspace(-60, 60, 241), np.linspace(-4, 4, 17)
# The sd on the link's scale that keeps a start finite where those quantiles would send it to a limit.
_START_SD = 5.0
# In log units, over all those quantiles.
_BEYOND_SPACING = 3.0
# The trials of the counts that find a start and that try out a family.
_TRIALS = 20.0
# The values of mu at which a new family is tried out, and how far its functions may disagree there.
_TRIED_AT, _TOLERANCE = np.array([0.3, 0.6]), 1e-3


def make_family(
    name: str,
    parameters: Sequence[Parameter],
    log_density: Callable[..., Any],
    *,
    first: First,
    support: Support = Proportion(),  # noqa: B008 (it is frozen)
    title: str | None = None,
    cdf: Callable[..., Any] | None = None,
    ppf: Callable[..., Any] | None = None,
    mean: Callable[..., Any] | None = None,
    starts: Callable[[Pilot], Sequence[dict[str, float]]] | None = None,
    defaults: Callable[[Pilot], Mapping[str, Default]] | None = None,
    kernel: Kernel | None = None,
) -> Family:
    """A family to pass as `family=`. Its density is tried out at once, and a fault in it is an error.

    Parameters
    ----------
    name, title
        As the summary shows them.
    parameters
        The first is "mu", which the main formula is for.
    log_density
        `log_density(y, **parameters)` on NumPy arrays that broadcast, with all its constants. For counts y is the
        number of successes, and `trials` is given too.
    first
        What mu is: the "mean", the "median" or some other "location".
    support
        `Proportion()`, for the open unit interval; `Counts()`; or `Real()`.
    cdf, ppf
        Called in the same way. They make residuals, simulation and intervals quicker.
    mean
        `mean(**parameters)`, where that is not mu. It makes predictions quicker.
    starts
        From a `Pilot`: a list of dicts, each with a value for every parameter but mu.
    defaults
        From a `Pilot`: a `Default`, which is a default prior, for any of the parameters.
    kernel
        A compiled log-density with its gradient, which makes fitting as quick as in the built-in families.

    Examples
    --------
    >>> from scipy import stats
    >>> def logistic(y, mu, scale):
    ...     return stats.logistic.logpdf(y, mu, scale)
    >>> from propreg.families import Real
    >>> parameters = [Parameter("mu", -math.inf, math.inf), Parameter("scale", 0, math.inf)]
    >>> make_family("logistic", parameters, logistic, first="mean", support=Real())
    <Family logistic: mu, scale>
    """
    check_declaration(name, parameters, support, first)
    if getattr(support, "zero", False) or getattr(support, "one", False):
        raise PropregError(f"Make {name} without masses. `zero_formula` and `one_formula` add them when it is fitted.")
    parameters = tuple(parameters)
    mean = mean or (_mu_as_mean if first == "mean" else None)
    formulas = Formulas(support, tuple(each.name for each in parameters), log_density, cdf, ppf, mean)
    guesses = _Guesses(formulas, parameters, starts, defaults)
    _try_out(name, formulas, first, guesses)
    on_intervals = NumericalKernel(formulas.log_probability, parameters, support, on_intervals=True)
    return Family(
        name,
        title or name.capitalize(),
        parameters,
        support,
        kernel or NumericalKernel(log_density, parameters, support),
        formulas.law,
        guesses.defaults,
        guesses.starts,
        interval=None if support.counts else partial(Routine, on_intervals, no_context()),
        first=first,
        prediction="mean" if first == "mean" or support.bounded else "mu",
    )


def _mu_as_mean(mu: np.ndarray, trials: np.ndarray | float = 1.0, **_others: np.ndarray) -> np.ndarray:
    return mu * trials


@dataclass(frozen=True)
class _Guesses:
    """A family's starts and default priors: its own, or those that suit the spread that the pilot found."""

    formulas: Formulas
    parameters: tuple[Parameter, ...]
    own_starts: Callable[[Pilot], Sequence[dict[str, float]]] | None
    own_defaults: Callable[[Pilot], Mapping[str, Default]] | None

    def starts(self, pilot: Pilot) -> Sequence[dict[str, float]]:
        """One parameter at a time is set to its best value on a grid."""
        if self.own_starts is not None:
            return self.own_starts(pilot)
        y, known = self._likely_rows(pilot)
        # No law fits these rows much better than their own spacing does. A formula that claims to has lost its digits.
        spacing = np.maximum(len(y) * np.gradient(y), 1e-300)
        most = 0.0 if self.formulas.support.counts else _BEYOND_SPACING - np.log(spacing).sum()
        start = {each.name: float(each.link.inverse(0.0)) for each in self.parameters[1:]}
        for each in self.parameters[1:] * 2:
            etas = _POSITIVE_GRID if each.link.name == "log" else _GRID
            values = each.link.inverse(etas)
            with np.errstate(all="ignore"):
                logp = np.sum(self.formulas.log_density(y[:, None], **known, **start | {each.name: values}), axis=0)
            score = np.where(np.isfinite(logp) & (values > each.low), np.minimum(logp, most), -np.inf)
            score -= (etas / _START_SD) ** 2 / 2
            start[each.name] = float(values[score.argmax()])
        return [start]

    def _likely_rows(self, pilot: Pilot) -> tuple[np.ndarray, dict[str, float]]:
        """Responses like the data's, and the mu and trials that go with them."""
        support, scores = self.formulas.support, special.ndtri(_LEVELS)
        if not support.bounded:
            return pilot.scale * scores, {"mu": 0.0}
        # The pilot's scale is in units of sqrt(mu (1 - mu)), and the logit's derivative is 1 / (mu (1 - mu)).
        y = special.expit(special.logit(pilot.mean) + scores * min(pilot.rms / float(support.unit_sd(pilot.mean)), 2.0))
        if support.counts:
            return np.round(y * _TRIALS), {"mu": pilot.mean, "trials": _TRIALS}
        return y, {"mu": pilot.mean}

    def defaults(self, pilot: Pilot) -> dict[str, Default]:
        """Wide about the start, and uniform for a constant in a finite interval."""
        start = self.starts(pilot)[0]
        found = {"mu": (mean_default if self.formulas.support.bounded else location_default)(pilot)}
        for each in self.parameters[1:]:
            centre, sd = (0.0, 1.5) if math.isfinite(each.high) else (float(each.link(start[each.name])), 3.0)
            found[each.name] = Default(centre, sd, slope_sd=1.5)
        return found | dict({} if self.own_defaults is None else self.own_defaults(pilot))


def _try_out(name: str, formulas: Formulas, first: First, guesses: _Guesses) -> None:
    """An error unless the density can be called, adds up to 1, and agrees with `first` and the other functions."""
    bare = Formulas(formulas.support, formulas.names, formulas.log_density)
    trials, levels = _TRIALS if formulas.support.counts else 1.0, np.array([[0.2], [0.7]])
    try:
        start = guesses.starts(ORDINARY)[0]
        law, given = (each.law({"mu": _TRIED_AT, "trials": trials, **start}) for each in (bare, formulas))
        total, y = law.total(), law.ppf(levels)
        spread = np.maximum(y[1] - y[0], law.discrete)
        gaps = {"its density and `cdf` disagree": given.cdf(y) - law.cdf(y)}
        gaps["its density and `ppf` disagree"] = (given.ppf(levels) - y) / spread
        if first != "location" and not (first == "median" and law.discrete):
            found = law.mean() if first == "mean" else law.ppf(0.5)
            gaps[f"mu is not its {first}, as `first` says"] = (found - _TRIED_AT * trials) / spread
        if formulas.mean is not None:
            gaps["its density and `mean` disagree"] = (given.mean() - law.mean()) / spread
    except Exception as error:  # The functions are the user's, and can fail in any way.
        raise PropregError(
            f"The functions of the {name} family failed when tried ({type(error).__name__}: {error}). Each takes y and "
            f"then {', '.join(formulas.names + ('trials',) * formulas.support.counts)} by name, as NumPy arrays that "
            "broadcast, and `starts` gives a list of dicts with a value for every parameter but mu."
        ) from error
    where = ", ".join(f"{key} = {value:.3g}" for key, value in {"mu": _TRIED_AT[0], **start}.items())
    if not np.all(np.abs(total - 1) < _TOLERANCE):
        raise PropregError(
            f"The density of the {name} family adds up to {np.ravel(total)[0]:.4g}, not 1, at {where}. Give the log of "
            "the density with all its constants, on the support that you named."
        )
    for fault, gap in gaps.items():
        if not np.all(np.abs(gap) < _TOLERANCE):
            raise PropregError(f"In the {name} family {fault}, at {where}. Correct one or the other.")
