"""The records of format version 2, as docs/saving.md describes them.

The kinds and keys on the left belong to the format, and never change. The classes and attributes on the right are
today's code, and may be renamed freely. A new attribute needs a key here and in the docs, and a default that is right
for the files that lack it.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from propreg import priors
from propreg.families.base import Default, Pilot
from propreg.formula import Design, GroupTerm, SmoothTerm
from propreg.inference.conditional import Compressed, Conditional
from propreg.inference.estimates import LevelErrors, Maximum, Samples, SmoothSummary
from propreg.inference.options import Options
from propreg.io.archive import Record
from propreg.model.allowance import Allowance
from propreg.model.basis import Basis
from propreg.model.findings import Findings, Tally
from propreg.model.strays import StrayLaw, Strays


class Kind(NamedTuple):
    """A kind of record: its class, the attribute for each key, and the keys that `data=False` empties."""

    make: type
    attributes: Mapping[str, str]
    by_row: tuple[str, ...]


def _kind(make: type, keys: str, by_row: str = "") -> Kind:
    """Each word is a key, followed by "=attribute" where the attribute has another name."""
    attributes = {word.partition("=")[0]: word.rpartition("=")[2] for word in f"{keys} {by_row}".split()}
    return Kind(make, attributes, tuple(word.partition("=")[0] for word in by_row.split()))


KINDS = {
    "design": _kind(Design, "names r_names terms groups smooths", by_row="matrix offset level_of_row=levels"),
    "group term": _kind(GroupTerm, "name columns r_columns levels correlated", by_row="values level_of_row=index"),
    "smooth term": _kind(
        SmoothTerm, "name call variables sizes free penalised functions penalties", by_row="covariates multiplier"
    ),
    "tally": _kind(Tally, "rows total_weight effective_rows clusters"),
    "findings": _kind(Findings, "bases pilot defaults", by_row="remoteness"),
    "basis": _kind(Basis, "root inverse level"),
    "pilot": _kind(Pilot, "centre extent scale rms worst ends mean"),
    "default prior": _kind(Default, "centre sd slope_sd group_sd span guard"),
    "allowance": _kind(Allowance, "strays held max_outliers"),
    "strays": _kind(Strays, "law share remote_share", by_row="remote"),
    "stray law": _kind(StrayLaw, "centre scale zero one"),
    "options": _kind(
        Options, "method backend cov_type draws tune chains cores target_accept seed progress weight_type bias"
    ),
    "posterior": _kind(
        Samples, "draws=thetas statistics rhat ess tune target_accept priors problems notes smooths smooth_sds"
    ),
    "maximum": _kind(
        Maximum,
        "estimate=theta covariance regular log_likelihood=llf cov_type problems notes df bread limits undetermined "
        "infinite smooths penalty conditional levels",
    ),
    "smooth summary": _kind(SmoothSummary, "name edf max_edf statistic df pvalue too_small rhat ess"),
    "conditional": _kind(Conditional, "method variances slopes root loadings correction"),
    "level errors": _kind(LevelErrors, "estimated slopes cross root_values root_places"),
    "sparse matrix": _kind(Compressed, "values rows starts"),
    "normal prior": _kind(priors.Normal, "mean sd"),
    "student prior": _kind(priors.StudentT, "df mean sd"),
    "lognormal prior": _kind(priors.LogNormal, "mean sd"),
    "gamma prior": _kind(priors.Gamma, "shape rate"),
    "beta prior": _kind(priors.Beta, "a b"),
    "uniform prior": _kind(priors.Uniform, "low high"),
    "published priors": _kind(priors.Published, "g"),
}
_NAMES = {kind.make: name for name, kind in KINDS.items()}


def to_records(value: Any, with_rows: bool) -> Any:
    """The value, with a record in place of each instance of the classes above."""
    if not dataclasses.is_dataclass(value):
        return _mapped(value, lambda each: to_records(each, with_rows))
    kind = KINDS[name := _NAMES[type(value)]]
    if lacking := {field.name for field in dataclasses.fields(value)} - set(kind.attributes.values()):
        raise NotImplementedError(f"{__name__} has no key for {sorted(lacking)} of {type(value).__name__}.")
    values = {key: getattr(value, attribute) for key, attribute in kind.attributes.items()}
    if not with_rows:
        values |= {key: values[key][:0] for key in kind.by_row if values[key] is not None}
    return Record(name, to_records(values, with_rows))


def from_records(value: Any) -> Any:
    """The inverse of `to_records`. An unknown kind or key raises a KeyError."""
    if not isinstance(value, Record):
        return _mapped(value, from_records)
    kind = KINDS[value.kind]
    return kind.make(**{kind.attributes[key]: from_records(each) for key, each in value.values.items()})


def _mapped(value: Any, function: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: function(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(function, value))
    return value
