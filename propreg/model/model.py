"""The model: data, formulas and a family, checked against one another."""

import copy
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from propreg.errors import unknown
from propreg.families.base import Default, Family, Pilot
from propreg.families.intervals import checked_intervals, middles
from propreg.families.supports import Bounds
from propreg.formula import ModelFrame
from propreg.formula.large_factor import stored_factor
from propreg.model.allowance import NO_ALLOWANCE, Allowance
from propreg.model.basis import Basis
from propreg.model.design_table import DesignTable
from propreg.model.findings import Findings, Tally
from propreg.model.group_laws import GROUP_LAWS
from propreg.model.likelihood import Likelihood
from propreg.model.penalties import Penalty
from propreg.model.pilot import Pilots, findings_of, run_pilot
from propreg.model.predictors import Predictor, build_predictors, find_bases, layout_of
from propreg.model.remote import remoteness
from propreg.model.starts import Starts, less_offset, present
from propreg.model.strays import stray_terms
from propreg.model.terms import Grouping
from propreg.numerics.links import Link
from propreg.priors import Priors, Published

# In a predictor's units. A forward difference of the scores over this step keeps about six digits of the curvature.
_DIFFERENCE_STEP = 1e-6


class Model:
    """What was fitted, apart from the method.

    Attributes
    ----------
    endog, endog_names
        The response as given, with an interval by its middle, and its name.
    formulas
        Each formula's text by parameter; that of "mu" is the main one.
    names
        The reported parameters, which are functions of the first entries of theta: see `report`.
    allowance
        How far a robust family may discount rows.
    remoteness
        For each row, over 1 if a protected model doubts its covariates: see `propreg.model.remote`.
    group_law
        The name of the group effects' law: see `propreg.model.group_laws`.
    penalty
        The smooths.
    factor
        The mean's large factor, or None: see `propreg.formula.large_factor`.
    layout, size
        The parts of theta, and its length.
    """

    def __init__(
        self,
        frame: ModelFrame,
        family: Family,
        formulas: Mapping[str, str],
        link: str | None = None,
        bounds: Bounds = None,
        priors: Priors | None = None,
        allowance: Allowance = NO_ALLOWANCE,
        group_law: str = "normal",
        findings: Findings | None = None,
    ) -> None:
        """A model that was saved or pickled is given its `findings`, and works none of them out again."""
        self.allowance, self.group_law = allowance, group_law
        self.frame, self.family, self.formulas = frame, family, dict(formulas)
        self.bounds, self.priors = bounds, priors or {}
        if link is not None and link not in family.support.links:
            raise unknown(f"link (for the {family.name} family)", link, family.support.links)
        self.link = Link(link or family.support.links[0])
        self._read_rows()
        self.nobs, self.total_weight = self.tally.rows, self.tally.total_weight
        bases = self._find_bases() if findings is None else self._take(findings)
        law, factor = GROUP_LAWS[group_law], stored_factor(frame.encoder.state)
        self.predictors = build_predictors(family, self.link, frame.designs, bases, law, factor)
        self.factor = self.predictors[0].factor
        self.groupings = tuple(grouping for predictor in self.predictors for grouping in predictor.groupings)
        parts: list[Predictor | Grouping] = [*self.predictors, *self.groupings]
        self.names = tuple(name for part in parts for name in part.names)
        if self.factor is not None:
            self.names = tuple(self.factor.names_among(self.names))
        self.penalty = Penalty.of(self.predictors)
        self.layout = layout_of(self.predictors)
        self.size = self.layout.size

    def _read_rows(self) -> None:
        self._read_response()
        self.weights, self.tally = self.frame.weights, Tally.of(self.frame)

    def _find_bases(self) -> dict[str, Basis]:
        self.remoteness = remoteness(self.frame) if self.protected else np.broadcast_to(1.0, self.nobs)
        # A remote row counts as if it were only just remote, so it sets the scale of neither the basis nor the priors.
        tamed = self.row_weights / self.remoteness**2 if self.remoteness.max() > 1 else self.weights
        return find_bases(self.family, self.frame.designs, tamed)

    def _take(self, findings: Findings) -> dict[str, Basis]:
        """Put the findings in place of the cached properties that would work them out."""
        self.remoteness = np.broadcast_to(1.0, self.nobs) if findings.remoteness is None else findings.remoteness
        known = {"findings": findings, "pilot": findings.pilot, "defaults": findings.defaults}
        vars(self).update({name: each for name, each in known.items() if each is not None})
        return findings.bases

    @cached_property
    def findings(self) -> Findings:
        bases = {each.name: each.basis for each in self.predictors if not each.constant}
        return Findings(bases, self.remoteness if self.remoteness.max() > 1 else None, self.pilot, self.defaults)

    @property
    def lacks_its_defaults(self) -> bool:
        """Whether it is from a file of the first release, so that `defaults` are today's and not those of the fit."""
        return "findings" in vars(self) and self.findings.defaults is None

    def _read_response(self) -> None:
        frame, family = self.frame, self.family
        self.endog, self.endog_names = frame.response, frame.response_name
        if frame.has_intervals:
            self.response = checked_intervals(frame.response, family, frame.response_name, frame.index, self.bounds)
            self.endog = middles(frame.response, family, self.bounds)
        else:
            self.response = family.support.check(frame.response, frame.response_name, frame.index, self.bounds)

    @property
    def row_weights(self) -> np.ndarray:
        """How many times each row counts: its weight, or 1."""
        return np.ones(self.nobs) if self.weights is None else self.weights

    @property
    def protected(self) -> bool:
        """Whether it is to have an allowance for outliers. The published priors give the papers' model exactly."""
        return self.family.robust and not isinstance(self.priors, Published)

    @property
    def unbounded(self) -> bool:
        """Whether the response may be any real number, so that the mean's predictor has the response's units."""
        return not self.family.support.bounded

    @property
    def empty_masses(self) -> list[str]:
        """The bounds at which the family has a mass and the data have no row."""
        return [end for end in self.family.masses if not self.response.reaches(end).any()]

    @cached_property
    def _piloted(self) -> Pilots:
        mean, weights = self.frame.designs["mu"], self.row_weights / self.remoteness**2
        return run_pilot(self.family, self.link, self.response, mean, self.predictors[0].basis, weights)

    @cached_property
    def pilot(self) -> Pilot:
        return next(findings_of(self._piloted.numbers))

    @cached_property
    def defaults(self) -> dict[str, Default]:
        """Each parameter's default prior and guard, which follow the data."""
        return self.allowance.narrowed(self.family, self.family.defaults(self.pilot))

    @cached_property
    def starts(self) -> list[np.ndarray]:
        """Fixed coefficients from which to look for optima, the likeliest first."""
        every = self._starts.every
        return list(every[present(every)])

    @property
    def plain_start(self) -> np.ndarray:
        """A start that is wide enough to take in every row, so that it calls none of them a stray."""
        return self._starts.plain[0, 0]

    @property
    def _starts(self) -> Starts:
        levels = [each.basis.level[None] for each in self.predictors]
        return Starts(self.family, self.predictors, self._piloted, levels, self.weights)

    def levelled(self, predictor: Predictor, eta: float) -> np.ndarray:
        """The coefficients that come nearest to giving this linear predictor in every row."""
        return predictor.basis.level * less_offset(predictor, eta, self.weights)

    @cached_property
    def units(self) -> list[float]:
        """For each predictor, a change in eta that is large for one row: 1, unless it has the response's units."""
        own = (self.pilot.scale if self.family.robust else self.pilot.rms) if self.unbounded else 1.0
        return [own] + [1.0] * (len(self.predictors) - 1)

    @cached_property
    def design_table(self) -> DesignTable:
        return DesignTable(self.predictors, self.nobs, self.weights)

    @cached_property
    def regular_likelihood(self) -> Likelihood:
        """The family's own likelihood, without strays."""
        steps = [_DIFFERENCE_STEP * unit for unit in self.units]
        return Likelihood(self.family, self.response, self.design_table, steps)

    @cached_property
    def likelihood(self) -> Likelihood:
        if self.allowance.strays is None:
            return self.regular_likelihood
        return self.regular_likelihood.with_strays(
            *stray_terms(self.allowance.strays, self.family.support, self.response)
        )

    def with_allowance(self, allowance: Allowance, starts: list[np.ndarray] | None = None) -> "Model":
        """The same model under another allowance, and from other starts if given. It shares this one's tables."""
        # Worked out before the copy is made, these and the pilot behind them serve both.
        regular, own_starts = self.regular_likelihood, self.starts
        other = copy.copy(self)
        other.allowance, other.regular_likelihood, other.starts = allowance, regular, starts or own_starts
        for stale in ("likelihood", "defaults", "findings"):
            vars(other).pop(stale, None)
        return other

    def without_groups(self) -> "Model":
        """The model with its group terms or large factor left out, which has the same fixed coefficients."""
        frame = replace(
            self.frame,
            designs={name: replace(each, groups=(), levels=None) for name, each in self.frame.designs.items()},
        )
        return Model(frame, self.family, self.formulas, self.link.name, self.bounds)

    def with_response(self, response: np.ndarray, name: str) -> "Model":
        """The model of another response on the same rows. It shares the predictors and the design's table."""
        other = copy.copy(self)
        for stale in (key for key, member in vars(Model).items() if isinstance(member, cached_property)):
            vars(other).pop(stale, None)
        other.design_table, other.allowance = self.design_table, Allowance(max_outliers=self.allowance.max_outliers)
        other.frame = replace(self.frame, response=response, response_name=name)
        other._read_response()
        return other

    def __copy__(self) -> "Model":
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    @property
    def log_jacobian(self) -> np.ndarray | float:
        """What each row's log-density gains from the law's scale to the user's. A probability gains nothing."""
        if self.response.unit == 1:
            return 0.0
        return -math.log(self.response.unit) * self.family.support.has_density(self.response)

    def report(self, thetas: np.ndarray) -> np.ndarray:
        """The values of `names`, along the last axis."""
        coefficients = [predictor.reported(thetas) for predictor in self.predictors]
        values = np.concatenate([*coefficients, thetas[..., self.layout.variance]], axis=-1)
        return values if self.factor is None else self.factor.reported(values, thetas[..., self.factor.span])

    def __reduce__(self) -> tuple:
        # Compiled code is reached by address, which means nothing in another process.
        settings = (self.formulas, self.link.name, self.bounds, self.priors, self.allowance, self.group_law)
        return type(self), (self.frame, self.family, *settings, self.findings)
