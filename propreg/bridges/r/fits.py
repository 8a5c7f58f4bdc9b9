"""Making fits, and bringing them back from their saved form."""

import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import pandas as pd

from propreg.api import checked_bounds, propreg
from propreg.bridges.r.actions import action
from propreg.bridges.r.columns import Table, unpack
from propreg.bridges.r.names import Names
from propreg.errors import unknown
from propreg.families import find_family
from propreg.fit import Fit
from propreg.formula import build_frame
from propreg.io import storage
from propreg.model.choice import suited
from propreg.model.model import Model
from propreg.priors import Priors

#: The keyword arguments of a public function, which checks them itself.
Keywords = Mapping[str, Any]


class PriorCall(TypedDict):
    """What R's prior_normal() and its like give."""

    distribution: str
    parameters: Mapping[str, float]


#: The name of a set of priors, one such set, or pairs of a name and a prior.
GivenPriors = str | PriorCall | Sequence[tuple[str, PriorCall]] | None


def python_priors(
    names: Names, given: GivenPriors, formula: str, data: pd.DataFrame, options: Keywords
) -> str | Priors | None:
    """The priors under Python's names, which only the model can tell."""
    if given is None or isinstance(given, str):
        return given
    if isinstance(given, Mapping):
        return storage.PRIORS[given["distribution"]](**given["parameters"])
    others = {name.removesuffix("_formula"): text for name, text in options.items() if name.endswith("_formula")}
    bounds = checked_bounds(options.get("bounds"))
    with warnings.catch_warnings(action="ignore"):  # The fit itself will give them.
        frame = build_frame(formula, data, others, weights=options.get("weights"))
        model = Model(*suited(frame, options.get("family"), bounds, None), {}, bounds=bounds)
    in_r = {named.name: ours for ours, named in names.parameters(model).items()}
    known = {name: name for name in model.names} | in_r
    for name, _ in given:
        if name not in known:
            raise unknown("name in `priors`", name, in_r)
    return {known[name]: storage.PRIORS[prior["distribution"]](**prior["parameters"]) for name, prior in given}


def described(names: Names, fit: Fit) -> dict[str, object]:
    """What R keeps of a fit."""
    file = io.BytesIO()
    storage.write(fit, file)
    model, params = fit.model, fit.params
    named = names.parameters(model)
    return {
        "fit": fit,
        "saved": bytearray(file.getbuffer()),
        "coefficients": params.to_numpy(),
        "names": [named[name].name for name in params.index],
        "blocks": [named[name].block for name in params.index],
        "rows": model.frame.rows + 1.0,
        "missing": model.frame.n_missing,
        "family": model.family.name,
        "link": model.link.name,
        "method": fit.method,
        "converged": fit.converged,
    }


@action
def _fit(names: Names, formula: str, table: Table, priors: GivenPriors, options: Keywords) -> dict[str, object]:
    data = unpack(table)
    return described(
        names, propreg(formula, data, priors=python_priors(names, priors, formula, data, options), **options)
    )


@action
def _restore(_: Names, saved: bytearray) -> Fit:
    return Fit(*storage.read(io.BytesIO(saved), "This fit"))


@action
def _family(_: Names, name: str) -> dict[str, object]:
    family = find_family(name)
    return {"parameters": list(family.names), "counts": family.support.counts}


@action
def _unknown(_: Names, kind: str, name: str, valid: Sequence[str]) -> None:
    raise unknown(kind, name, valid)
