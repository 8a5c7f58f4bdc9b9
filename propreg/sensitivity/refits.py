"""How far a fit moves when chosen rows are dropped or contaminated, under its own family and under others."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from propreg.arguments import as_numbers, by_label, several
from propreg.checks import probability
from propreg.errors import ConvergenceWarning, PropregError, listed, unknown, warn
from propreg.families import FAMILIES, find_family, is_own
from propreg.families.base import Family
from propreg.formula import ModelFrame
from propreg.formula.plan import make_plan
from propreg.formula.syntax import parse
from propreg.inference.estimated import Estimated
from propreg.inference.run import protected_estimate
from propreg.model.allowance import Allowance
from propreg.model.group_laws import usual_law
from propreg.model.model import Model
from propreg.predict.variables import covariates
from propreg.priors import Published
from propreg.sensitivity import contamination
from propreg.sensitivity.distances import at_centre, curve_distance, numeric_covariates, posterior_shift
from propreg.sensitivity.divergence import kl_divergence

_ORIGINAL = "original"


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity:
    """What `Fit.sensitivity` gives. A change is "dropped", "replaced" or, for instance, "delta=0.9".

    Attributes
    ----------
    table
        By family and change: `max_shift_sd`, the largest move of a coefficient of the mean in its own standard
        deviations; `kl`, the divergence of their joint posterior; `curve_distance`, if there is a variable for it;
        `mean_change` and `max_change` of the other rows' fitted values; and whether both fits `converged`.
    coefficients
        By family, change and term: the columns of `robustness.posterior_shift`.
    fits
        By family and change, with "original" for the data as given.
    notes
        The formulas and priors that a family had no use for.
    """

    table: pd.DataFrame
    coefficients: pd.DataFrame
    fits: dict[tuple[str, str], Any]
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        return "\n".join([self.table.to_string(float_format="{:.3g}".format), *self.notes])


def sensitivity(fit: Estimated, rows: Any, delta: Any, values: Any, families: Any, variable: str | None) -> Sensitivity:
    """See `Fit.sensitivity`."""
    model = fit.model
    positions = contamination.positions_of(model, rows)
    frames = {_ORIGINAL: model.frame} | _changed_frames(model, positions, delta, values)
    numeric = numeric_covariates(model)
    if variable is None:
        in_terms = set(covariates(model)) & set(model.frame.encoder.variables["mu"]) & set(numeric)
        variable = in_terms.pop() if len(in_terms) == 1 else None
    elif variable not in numeric:
        raise unknown("numeric covariate", variable, numeric)
    # Every model is checked before the first is fitted.
    models = {
        (family, change): _rebuilt(model, family, change, frame)
        for family in _family_names(model, families)
        for change, frame in frames.items()
    }
    fits = {
        key: fit if key == (model.family.name, _ORIGINAL) else _refitted(fit, each, key[1])
        for key, each in models.items()
    }
    if failing := [f"{family} ({change})" for (family, change), each in fits.items() if not each.converged]:
        warn(f"These fits have not converged: {listed(failing)}. See their `convergence_message`.", ConvergenceWarning)
    pairs = {key: (fits[key[0], _ORIGINAL], each) for key, each in fits.items() if key[1] != _ORIGINAL}
    shifts, names = {key: posterior_shift(*pair) for key, pair in pairs.items()}, ["family", "change"]
    lines = [_movement(*pair, shifts[key], positions, variable) for key, pair in pairs.items()]
    notes = [_unused(model, each) for (_, change), each in models.items() if change == _ORIGINAL]
    table = pd.DataFrame(lines, pd.MultiIndex.from_tuples(pairs, names=names))
    return Sensitivity(table, pd.concat(shifts, names=names), fits, tuple(filter(None, notes)))


def _changed_frames(model: Model, positions: np.ndarray, delta: Any, values: Any) -> dict[str, ModelFrame]:
    if delta is None and values is None:
        return {"dropped": contamination.without_rows(model.frame, positions)}
    deltas = [] if delta is None else [probability("delta", each) for each in several(delta)]
    responses = {f"delta={each}": contamination.perturbed_responses(model, positions, each) for each in deltas}
    if values is not None:
        given = as_numbers("values", by_label(values, model.frame.index[positions]))
        shape = model.endog[positions].shape
        if given.shape not in (shape, shape[1:]) or not np.isfinite(given).all():
            raise PropregError(
                f"`values` must be one finite response, or one for each of `rows` (shape {shape}); not {values!r}."
            )
        responses["replaced"] = given
    if not responses:
        raise PropregError("`delta` is empty. Give at least one, or leave it out to drop the rows.")
    return {name: contamination.with_responses(model.frame, positions, each) for name, each in responses.items()}


def _family_names(model: Model, families: Any) -> list[str]:
    if families is None:
        own = FAMILIES.get(model.family.name) or model.family.interior or model.family
        rivals = [name for name, each in FAMILIES.items() if each.support == own.support]
        return list(dict.fromkeys([own.name, *rivals]))
    names = [
        model.family.name if name in (model.family, model.family.name) else _rival(name) for name in several(families)
    ]
    if not names:
        raise PropregError("`families` is empty. Name at least one, or leave it out for all that suit the response.")
    return list(dict.fromkeys(names))


def _rival(given: object) -> str:
    if is_own(family := find_family(given)):
        raise PropregError(f"`families` takes the built-in families and the fit's own. Fit {family.name} first.")
    return family.name


def _rebuilt(model: Model, name: str, change: str, frame: ModelFrame) -> Model:
    """The model under a family, with those of its formulas and priors that the family has a use for."""
    family = model.family if name == model.family.name else find_family(name)
    if family.takes_masses or family.added_masses:
        family = find_family(family, model.family.added_masses)
    regressed = list(family.names)
    frame = _with_designs(frame, regressed)
    formulas = {key: text for key, text in model.formulas.items() if key in regressed} | {"mu": frame.encoder.formula}
    link = model.link.name if model.link.name in family.support.links else None
    with _naming(name, change):
        allowance = Allowance(max_outliers=model.allowance.max_outliers)
        rebuilt = Model(frame, family, formulas, link, model.bounds, model.priors, allowance, _group_law(model, family))
    if not isinstance(model.priors, Published):
        rebuilt.priors = {key: prior for key, prior in model.priors.items() if key in rebuilt.names}
    return rebuilt


def _group_law(model: Model, family: Family) -> str:
    """The model's own law of the group effects if that was chosen over its default, and otherwise the family's."""
    if not model.groupings or model.group_law != usual_law(model.protected):
        return model.group_law
    return usual_law(family.robust and not isinstance(model.priors, Published))


def _refitted(fit: Estimated, model: Model, change: str) -> Estimated:
    with _naming(model.family.name, change):
        model, estimate = protected_estimate(model, fit.options)
    return type(fit)(model, fit.options, estimate)


@contextmanager
def _naming(family: str, change: str) -> Iterator[None]:
    """An error says which of the many fits it belongs to."""
    try:
        yield
    except PropregError as error:
        data = "these data" if change == _ORIGINAL else f"the changed data ({change})"
        raise PropregError(f"The {family} family cannot be fitted to {data}. {error}") from None


def _with_designs(frame: ModelFrame, names: list[str]) -> ModelFrame:
    """The frame with the formulas of these parameters alone."""
    encoder = frame.encoder
    others = tuple(pair for pair in encoder.others if pair[0] in names)
    formula = encoder.formula
    if not set(make_plan(formula, others, encoder.dot).sides) <= set(names):
        response, parts = parse(formula).children
        formula = f"{response.text} ~ {parts.children[0].text}"
    used = {node.text for node in make_plan(formula, others, encoder.dot).variables}
    codings = {text: coding for text, coding in encoder.codings.items() if text in used}
    designs = {name: design for name, design in frame.designs.items() if name in names}
    return replace(frame, designs=designs, encoder=replace(encoder, formula=formula, others=others, codings=codings))


def _unused(model: Model, rebuilt: Model) -> str:
    parts = [f"the formula for {name}" for name in model.frame.designs if name not in rebuilt.frame.designs]
    if not isinstance(model.priors, Published):
        parts += [f"the prior on {name}" for name in model.priors if name not in rebuilt.names]
    return f"The {rebuilt.family.name} family was fitted without {listed(parts)}." if parts else ""


def _movement(
    before: Estimated, after: Estimated, shifts: pd.DataFrame, positions: np.ndarray, variable: str | None
) -> dict[str, Any]:
    model = before.model
    old, new = (at_centre(each, model.family.prediction) for each in (before, after))
    others = np.delete(np.arange(model.nobs), positions) if len(positions) < model.nobs else positions
    change = np.abs((new[others] if len(new) == len(old) else new) - old[others])
    try:
        kl = kl_divergence(before, after)
    except PropregError:  # A coefficient on a boundary has no density.
        kl = np.nan
    # A variable of a formula that this family has no use for leaves both curves flat, and so is no axis.
    distance = curve_distance(before, after, variable) if variable and variable in numeric_covariates(model) else np.nan
    # The mean's coefficients come first. Those of a smooth's basis are not reported, and a large factor's are.
    count = len(model.exog_names) - model.frame.designs["mu"].n_smooth_columns
    return {
        "max_shift_sd": shifts["shift_sd"][list(model.names[:count])].abs().max(),
        "kl": kl,
        **({} if variable is None else {"curve_distance": distance}),
        "mean_change": np.average(change, weights=None if model.weights is None else model.weights[others]),
        "max_change": change.max(),
        "converged": before.converged and after.converged,
    }
