"""One fit among many, whose error and warnings are recorded instead of raised."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from propreg.api import propreg
from propreg.errors import ResourceError
from propreg.families import Family
from propreg.fit import Fit
from propreg.formula.plan import has_dot, make_plan, names_of
from propreg.many.results import Estimates, Outcome
from propreg.workers import isolated, portable


class Job(NamedTuple):
    """A call of `propreg`. The data's columns `by` are those that split it from the other jobs."""

    formula: str
    data: Any
    family: str | Family | None
    by: Sequence[str]
    options: dict[str, Any]

    def fit(self) -> Fit:
        return propreg(self.formula, self.usable_data, self.family, **self.options)

    @property
    def usable_data(self) -> Any:
        return _for_dot(self.data, self.by, self.formula, self.options)


def fit_one(place: int, job: Job, keep: bool) -> Outcome:
    with isolated() as caught:
        try:
            fit = job.fit()
            tidy, family = fit.tidy(), fit.model.family.name
            numbers, about = tidy.to_numpy()[None], (fit.nobs, fit.converged, fit.bayesian)
            estimates = Estimates(np.array([place]), family, list(tidy.index), numbers, *about)
            return Outcome(place, fit if keep else None, estimates, caught)
        except Exception as error:
            return Outcome(place, portable(error), None, caught)


def lost(task: tuple, error: ResourceError) -> Outcome:
    """What stands for the result of `fit_one` when its worker has died."""
    return Outcome(task[0], error, None, [])


def _for_dot(data: Any, by: Sequence[str], formula: Any, options: dict[str, Any]) -> Any:
    """A dot stands for the other columns. Those of `by` are constant here, and go unless a formula names them."""
    texts = {name: text for name, text in options.items() if name.endswith("_formula") and text is not None}
    others = tuple((name.removesuffix("_formula"), text) for name, text in texts.items())
    if not by or not all(isinstance(text, str) for text in (formula, *texts.values())) or not has_dot(formula, others):
        return data
    plan = make_plan(formula, others, tuple(name for name in map(str, data.columns) if name not in by))
    named = (*plan.names, *names_of(plan.removed))
    return data.loc[:, [name not in by or name in named for name in map(str, data.columns)]]
