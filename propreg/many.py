"""Many fits in one call: of data sets, groups of one frame, formulas or families."""

import inspect
import itertools
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from propreg.api import propreg
from propreg.errors import (
    ConvergenceWarning,
    DataWarning,
    PropregError,
    ResourceError,
    listed,
    unknown,
    warn,
    within_memory,
)
from propreg.families import Family, find_family
from propreg.fit import Fit
from propreg.formula.frame import clusterings
from propreg.formula.plan import has_dot, make_plan, names_of
from propreg.formula.table import Table
from propreg.formula.values import as_factor
from propreg.inference.options import Options, chosen_method
from propreg.workers import checked_jobs, in_parallel, isolated, portable, seed_for

MOST_FITS = 10_000_000
_COLUMNS = ("term", "estimate", "se", "lower", "upper", "pvalue", "probability", "nobs", "converged")
#: The key's columns in the table, and each choice by its part of the key.
_Axis = tuple[list[str], dict[tuple, Any]]


@dataclass(frozen=True, eq=False, repr=False)
class ManyFits:
    """What `fit_many` gives.

    Attributes
    ----------
    fits, errors, warnings
        By key: each fit; the exception of each that failed; and the warnings of each that raised any.
    table
        A row for each fit and parameter: the key's columns, `term`, `estimate`, `se`, the 95% `lower` and `upper`,
        `pvalue` or `probability` as in `Fit.tidy`, `nobs` and `converged`; and `family` if the responses chose
        different ones.
    """

    fits: dict[Hashable, Fit]
    errors: dict[Hashable, Exception]
    warnings: dict[Hashable, list[Warning]]
    table: pd.DataFrame

    def __repr__(self) -> str:
        return f"{self.table}\n{len(self.errors):,} fits failed, and {len(self.warnings):,} raised warnings."


@within_memory
def fit_many(
    formula: Any,
    data: Any,
    family: Any = None,
    *,
    by: Any = None,
    n_jobs: int | None = -1,
    keep_fits: bool = True,
    seed: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> ManyFits:
    """Fit every combination of data sets, groups, formulas and families, in parallel.

    A fit's key is made of what varies, in that order: a tuple, or the bare value if only one thing does. A fit that
    fails is recorded in `errors` and the rest go on. Under `joblib.parallel_config(backend="dask")` the fits run on
    the Dask cluster.

    Parameters
    ----------
    formula, data, family
        As in `propreg`, or a list of such, or a dict of them by name.
    by
        A column, or a list of columns, whose groups are fitted apart.
    n_jobs
        The number of workers: -1 for one on each core, or None for that of `joblib.parallel_config`.
    keep_fits
        False leaves `fits` empty, so that only the table takes memory.
    seed
        Each fit's own seed comes from this and its key, so no result depends on the workers or on the other fits.
    progress
        Whether to show a bar; by default on a terminal or in a notebook, after a second.
    **options
        For `propreg`. `cores` is 1 unless given.

    Examples
    --------
    >>> import propreg as pr
    >>> ais = pr.load_dataset("ais")
    >>> many = pr.fit_many("I(Bfat / 100) ~ LBM", ais, "beta", by="sex", method="ml", n_jobs=1)
    >>> list(many.fits)
    ['female', 'male']
    """
    options = {"cores": 1, **options, "progress": False}
    seed, n_jobs = _check_options(options | {"seed": seed}).seed, checked_jobs(n_jobs)
    if pd.api.types.is_list_like(by) and not isinstance(by, list | tuple):
        raise PropregError(
            f"`by` takes a column's name or a list of names, not a {type(by).__name__}. Put it in `data`."
        )
    by = [] if by is None else list(dict.fromkeys(map(str, by))) if isinstance(by, list | tuple) else [str(by)]
    formulas, families = _axis("formula", formula), _axis("family", family)
    for name in families[1].values():
        if name is not None:
            find_family(name)
    data_names, sets = _axis("data", data) if _holds_frames(data) else ([], {(): data})
    parts = {(*name, *group): part for name, each in sets.items() for group, part in _split(each, by, options)}
    names = [*data_names, *formulas[0], *families[0]]
    names[len(data_names) : len(data_names)] = [f"by_{each}" if each in (*names, *_COLUMNS) else each for each in by]
    if not names and family is not None:
        names, families = ["family"], _axis("family", [family])
    axes = (parts, formulas[1], families[1])
    if not 0 < (total := len(parts) * len(formulas[1]) * len(families[1])) <= MOST_FITS:
        raise PropregError(f"This call asks for {total:,} fits. Ask for 1 to {MOST_FITS:,}: check `data` and `by`.")

    def tasks() -> Iterator[tuple]:
        for place, (part, text, name) in enumerate(itertools.product(*axes)):
            frame, own = parts[part]()
            own["seed"] = None if seed is None else seed_for(seed, *part, *text, *name)
            yield place, formulas[1][text], frame, families[1][name], by, keep_fits, options | own

    outcomes = sorted(in_parallel(_fit_one, tasks(), total, n_jobs, progress, _lost), key=lambda outcome: outcome[0])
    keys = [sum(key, ()) for key in itertools.product(*axes)]
    if not names:
        # A lone fit is keyed by its family, which here its response chose.
        names, keys = ["family"], [(estimates and estimates[-1],) for _, _, estimates, _ in outcomes]
    result = _gathered(names, keys, outcomes)
    _announce(result, total)
    return result


def _check_options(options: dict[str, Any]) -> Options:
    """A mistake that every fit would meet is raised at once."""
    known = [name for name in inspect.signature(propreg).parameters if name != "formulas"]
    for name in options:
        if name not in known and not name.endswith("_formula"):
            raise unknown("argument", name, [*known, "by", "n_jobs", "keep_fits"])
    given = {each.name: options[each.name] for each in fields(Options) if each.name in options}
    sampling = given.get("weight_type") == "sampling"
    given["method"] = chosen_method(given.get("method"), given.get("cov_type"), given.get("bias"), sampling)
    return Options(**given)


def _holds_frames(data: Any) -> bool:
    """Whether this is several data sets, as against a dict of columns."""
    if isinstance(data, Mapping):
        return bool(data) and all(isinstance(each, Mapping) or hasattr(each, "columns") for each in data.values())
    return isinstance(data, list | tuple)


def _axis(argument: str, given: Any) -> _Axis:
    if isinstance(given, str) or (argument == "family" and isinstance(given, Family | None)):
        return [], {(): given}
    if not isinstance(given, Mapping | list | tuple) or not given:
        raise PropregError(f"`{argument}` must be one {argument}, or a list or dict of at least one; not {given!r}.")
    if isinstance(given, Mapping):
        return [argument], {(name,): each for name, each in given.items()}
    if argument == "data":
        return [argument], {(place,): each for place, each in enumerate(given)}
    keys = [each.name if isinstance(each, Family) else each for each in given]
    if not all(isinstance(each, str) for each in keys) or len(set(keys)) < len(keys):
        raise PropregError(f"`{argument}` must list different texts, but holds {listed(map(repr, given))}.")
    return [argument], {(key,): each for key, each in zip(keys, given, strict=True)}


def _split(data: Any, by: list[str], options: dict[str, Any]) -> Iterator[tuple[tuple, Any]]:
    """Each group's key, and a function that cuts out its rows and its share of the options given by row."""
    if not by:
        yield (), lambda: (data, {})
        return
    table = Table(data)
    labels = pd.DataFrame({name: table.array(name) for name in by})
    if not isinstance(data, pd.DataFrame):
        data = pd.DataFrame({name: table.array(name) for name in table.keys})
    by_row = {}
    if options.get("weights") is not None and not isinstance(options["weights"], str):
        table.beside(options["weights"], "weights")
        by_row["weights"] = np.asarray(options["weights"])
    if options.get("groups") is not None and not isinstance(options["groups"], str):
        codes = np.array([as_factor(table.beside(each, "groups")).data for each in clusterings(options["groups"])])
        by_row["groups"] = np.where(codes < 0, np.nan, codes).T
    if missing := labels.isna().any(axis=1).sum():
        warn(f"{missing:,} rows have no value of {listed(by)}, and so are in none of the fits.", DataWarning)

    def cut(rows: np.ndarray) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
        return data.iloc[rows], {name: each[rows] for name, each in by_row.items()}

    for key, group in labels.groupby(by, observed=True):
        plain = tuple(part.item() if isinstance(part, np.number | np.bool_) else part for part in key)
        yield plain, partial(cut, group.index.to_numpy())


def _fit_one(
    place: int, formula: str, data: Any, family: str | Family | None, by: list[str], keep: bool, options: dict
) -> tuple:
    """The place, the fit or its error, its rows of the table, and its warnings."""
    with isolated() as caught:
        try:
            fit = propreg(formula, _for_dot(data, by, formula, options), family, **options)
            family = fit.model.family.name
            numbers = fit.tidy().reindex(columns=_COLUMNS[1:-2]).to_numpy()
            return (
                place,
                fit if keep else None,
                (list(fit.params.index), numbers, fit.nobs, fit.converged, family),
                caught,
            )
        except Exception as error:
            return place, portable(error), None, caught


def _lost(task: tuple, error: ResourceError) -> tuple:
    """What stands for the result of `_fit_one` when its worker has died."""
    return task[0], error, None, []


def _for_dot(data: Any, by: list[str], formula: Any, options: dict[str, Any]) -> Any:
    """A dot stands for the other columns. Those of `by` are constant here, and go unless a formula names them."""
    texts = {name: text for name, text in options.items() if name.endswith("_formula") and text is not None}
    others = tuple((name.removesuffix("_formula"), text) for name, text in texts.items())
    if not by or not all(isinstance(text, str) for text in (formula, *texts.values())) or not has_dot(formula, others):
        return data
    plan = make_plan(formula, others, tuple(name for name in map(str, data.columns) if name not in by))
    named = (*plan.names, *names_of(plan.removed))
    return data.loc[:, [name not in by or name in named for name in map(str, data.columns)]]


def _gathered(names: list[str], keys: list[tuple], outcomes: list[tuple]) -> ManyFits:
    fits, errors, warned, lines, families = {}, {}, {}, [], []
    for parts, (_, result, estimates, caught) in zip(keys, outcomes, strict=True):
        key = parts[0] if len(parts) == 1 else parts
        if caught:
            warned[key] = caught
        if estimates is None:
            errors[key] = result
            continue
        if result is not None:
            fits[key] = result
        terms, numbers, *about, family = estimates
        families += [family] * len(terms)
        lines += [(*parts, term, *line, *about) for term, line in zip(terms, numbers.tolist(), strict=True)]
    table = pd.DataFrame(lines, columns=[*names, *_COLUMNS])
    # Each method has only one of the two.
    unused = [name for name in ("probability", "pvalue") if table[name].isna().all()]
    table = table.drop(columns=unused[:1])
    if "family" not in names and len(set(families)) > 1:
        table["family"] = families
    return ManyFits(fits, errors, warned, table)


def _announce(result: ManyFits, total: int) -> None:
    """One warning of each class for the whole call."""
    if len(result.errors) == total > 1 and len(messages := set(map(str, result.errors.values()))) == 1:
        raise PropregError(f"All {total:,} fits failed for one reason. {messages.pop()}")
    found: dict[tuple[type[Warning], str], dict[Hashable, Exception]] = {}
    if result.errors:
        found[DataWarning, "failed and are not in the table (see `errors`)"] = result.errors
    for key, caught in result.warnings.items():
        for each in caught:
            what = "have not converged" if isinstance(each, ConvergenceWarning) else "raised a warning"
            found.setdefault((type(each), f"{what} (see `warnings`)"), {}).setdefault(key, each)
    for (category, what), by_key in found.items():
        first = next(iter(by_key.values()))
        warn(f"{len(by_key):,} of {total:,} fits {what}: {listed(map(repr, by_key))}. The first: {first}", category)
