"""The content of a file of format version 1, as version 2 would hold it.

This works on records alone and names no class, so it stays right however the code changes. Where version 1 had no
choice, the record says what the first release did.
"""

import math
from typing import Any

import numpy as np
from scipy import linalg

from propreg.io.archive import Record

_PRIORS = {
    "Normal": "normal prior",
    "StudentT": "student prior",
    "LogNormal": "lognormal prior",
    "Gamma": "gamma prior",
    "Beta": "beta prior",
    "Uniform": "uniform prior",
    "Published": "published priors",
}
#: Each family's parameters, in the order of the roots. Those of any masses follow.
_PARAMETERS = {
    "vib": "mu phi p k",
    "fb": "mu phi p w",
    "br": "mu phi alpha",
    "beta": "mu phi",
    "ordbeta": "mu phi cut0 cut1",
    "binomial": "mu",
    "betabinomial": "mu phi",
    "fbb": "mu phi p w",
    "stable": "mu sigma alpha beta",
    "normal": "mu sigma",
}


def upgraded(old: dict[str, Any]) -> dict[str, Any]:
    frame, priors, (names, effects) = old["frame"], old["priors"], old["layout"]
    return {
        "formulas": old["formulas"],
        "family": old["family"],
        "masses": old["masses"],
        "link": old["link"],
        "bounds": old["bounds"],
        "priors": _prior(priors) if isinstance(priors, Record) else {name: _prior(priors[name]) for name in priors},
        "allowance": Record("allowance", {"strays": None, "held": ""}),
        "group_law": "normal",
        "encoding": frame["encoder"],
        "designs": {name: _design(each.values) for name, each in frame["designs"].items()},
        "response": frame["response"],
        "response_name": frame["response_name"],
        "rows_given": frame["n_given"],
        "rows_missing": frame["n_missing"],
        "remarks": (),
        "rows": {
            "labels": frame["index"],
            "positions": frame["rows"],
            "columns": frame["data"],
            "weights": frame["weights"],
            "clusters": frame["clusters"],
        },
        "findings": Record("findings", {"bases": _bases(old), "remoteness": None, "pilot": None, "defaults": None}),
        "names": names,
        "effects": effects,
        "options": _options(old["options"].values, weighted=frame["weights"] is not None),
        "estimate": _estimate(old["estimate"]),
    }


def _renamed(values: dict[str, Any], **new_keys: str) -> dict[str, Any]:
    return {new_keys.get(key, key): each for key, each in values.items()}


def _prior(old: Record) -> Record:
    return Record(_PRIORS[old.kind], old.values)


def _design(old: dict[str, Any]) -> Record:
    groups = tuple(Record("group term", _renamed(each.values, index="level_of_row")) for each in old["groups"])
    return Record("design", old | {"groups": groups, "smooths": ()})


def _bases(old: dict[str, Any]) -> dict[str, Record]:
    """Version 1 holds each parameter's root R alone. As X = Q R, the means of Q's columns are X's times R^-1."""
    designs, weights, bases = old["frame"]["designs"], old["frame"]["weights"], {}
    for name, root in zip([*_PARAMETERS[old["family"]].split(), *old["masses"]], old["roots"], strict=True):
        if name in designs:
            inverse = linalg.lapack.dtrtri(root)[0] if len(root) else root
            means = np.average(designs[name].values["matrix"].T, axis=1, weights=weights) if len(root) else np.zeros(0)
            bases[name] = Record("basis", {"root": root, "inverse": inverse, "level": means @ inverse})
    return bases


def _cov_type(old: str | None) -> str | None:
    return "CR1" if old == "cluster" else old


def _options(old: dict[str, Any], weighted: bool) -> Record:
    chosen = {"cov_type": _cov_type(old["cov_type"]), "weight_type": "frequency" if weighted else None, "bias": None}
    return Record("options", old | chosen)


def _estimate(old: Record) -> Record:
    if old.kind == "Samples":
        return Record("posterior", _renamed(old.values, thetas="draws"))
    chosen = {"cov_type": _cov_type(old.values["cov_type"]), "df": math.inf}
    return Record("maximum", _renamed(old.values, theta="estimate", llf="log_likelihood") | chosen)
