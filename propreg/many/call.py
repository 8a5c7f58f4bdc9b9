"""Many fits in one call: of data sets, groups of one frame, formulas, families or responses."""

import inspect
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from propreg.api import propreg
from propreg.errors import DataWarning, PropregError, listed, unknown, warn, within_memory
from propreg.families import Family, find_family
from propreg.formula.frame import clusterings
from propreg.formula.table import Table
from propreg.formula.values import as_factor
from propreg.inference.options import Options, chosen_method
from propreg.many.responses import Screen, as_frame, check_one_sided, read_responses
from propreg.many.results import COLUMNS, MOST_FITS, ManyFits, announce, gathered, qvalues
from propreg.many.screening import Refits, check_design, screened
from propreg.many.single import Job, fit_one, lost
from propreg.workers import checked_jobs, in_parallel, progress_bar, seed_for

#: The key's columns in the table, and each choice by its part of the key.
_Axis = tuple[list[str], dict[tuple, Any]]


@within_memory
def fit_many(
    formula: Any,
    data: Any,
    family: Any = None,
    *,
    responses: Any = None,
    trials: Any = None,
    by: Any = None,
    n_jobs: int | None = -1,
    keep_fits: bool = True,
    seed: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> ManyFits:
    """Fit every combination of data sets, groups, formulas, families and responses, in parallel.

    A fit's key is made of what varies, in that order: a tuple, or the bare value if only one thing does. A fit that
    fails is recorded in `errors` and the rest go on. Under `joblib.parallel_config(backend="dask")` the fits run on
    the Dask cluster.

    Parameters
    ----------
    formula, data, family
        As in `propreg`, or a list of such, or a dict of them by name.
    responses
        A frame or a matrix with the rows of `data`, or a list of its columns' names. Each column is fitted to the
        formula, which then has no left side: "~ case + age". A missing cell is left out of that fit alone. The method
        is "ml" unless given, and the table has a `qvalue` within each term.
    trials
        With it, `responses` are counts of successes. It is a second such matrix, or one number for each row.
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
    if responses is not None:
        options["method"] = chosen_method(options.get("method"), True)
    elif trials is not None:
        raise PropregError("`trials` goes with `responses`. For one response of counts, write prop(successes, trials).")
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
    matrix, own_columns = None, COLUMNS
    if responses is not None:
        if _holds_frames(data):
            raise PropregError("`responses` has the rows of one data set. Give one frame, and `by` to fit its parts.")
        for text in formulas[1].values():
            check_one_sided(text)
        matrix, data = read_responses(responses, trials, as_frame(data))
        own_columns += ("response", "qvalue")
    data_names, sets = _axis("data", data) if _holds_frames(data) else ([], {(): data})
    parts = {(*name, *group): part for name, each in sets.items() for group, part in _split(each, by, options)}
    names = [*data_names, *formulas[0], *families[0]]
    names[len(data_names) : len(data_names)] = [f"by_{each}" if each in (*names, *own_columns) else each for each in by]
    if not names and family is not None and matrix is None:
        names, families = ["family"], _axis("family", [family])
    axes = (parts, formulas[1], families[1])
    total = len(parts) * len(formulas[1]) * len(families[1]) * (1 if matrix is None else len(matrix.names))
    if not 0 < total <= MOST_FITS:
        raise PropregError(f"This call asks for {total:,} fits. Ask for 1 to {MOST_FITS:,}: check `data` and `by`.")

    def jobs() -> Iterator[tuple[tuple, Job, np.ndarray | None]]:
        for part, text, name in itertools.product(*axes):
            frame, own, rows = parts[part]()
            yield (*part, *text, *name), Job(formulas[1][text], frame, families[1][name], by, options | own), rows

    if matrix is None:
        keys = [sum(key, ()) for key in itertools.product(*axes)]
        result = _separate(jobs(), names, keys, seed, keep_fits, n_jobs, progress)
    else:
        screens = [
            Screen(job, matrix if rows is None else matrix.on_rows(rows), key, seed) for key, job, rows in jobs()
        ]
        result = _screens(screens, names, keep_fits, n_jobs, progress)
    announce(result, total)
    return result


def _separate(
    jobs: Iterator[tuple[tuple, Job, np.ndarray | None]],
    names: list[str],
    keys: list[tuple],
    seed: int | None,
    keep: bool,
    n_jobs: int | None,
    progress: bool | None,
) -> ManyFits:
    """Fits that each have a call of their own."""
    tasks = (
        (place, job._replace(options=job.options | {"seed": None if seed is None else seed_for(seed, *key)}), keep)
        for place, (key, job, _) in enumerate(jobs)
    )
    outcomes = list(in_parallel(fit_one, tasks, len(keys), n_jobs, progress, lost))
    if not names:
        # A lone fit is keyed by its family, which here its response chose.
        names, keys = ["family"], [(each.estimates and each.estimates.family,) for each in outcomes]
    result = gathered(outcomes, pd.DataFrame(keys, columns=names), keys.__getitem__)
    return replace(result, table=result.table.reset_index(drop=True))


def _screens(
    screens: list[Screen], names: list[str], keep: bool, n_jobs: int | None, progress: bool | None
) -> ManyFits:
    """Fits of the same responses under each of some models."""
    responses, by_ml = screens[0].responses.names, screens[0].job.options["method"] == "ml"
    count = len(responses)
    if len(screens) == 1:
        check_design(screens[0])
    keys = pd.DataFrame([screen.key for screen in screens], columns=names).take(np.repeat(range(len(screens)), count))
    keys = keys.reset_index(drop=True).assign(response=responses.take(np.tile(np.arange(count), len(screens))))
    with progress_bar(len(keys), progress) as bar:
        parts = (screened(each, i * count, keep and not by_ml, n_jobs, bar) for i, each in enumerate(screens))
        result = gathered(
            itertools.chain.from_iterable(parts),
            keys,
            lambda place: (*screens[place // count].key, *responses[place % count :][:1].tolist()),
        )
    table = result.table
    table.insert(table.columns.get_loc("nobs"), "qvalue", qvalues(table, table.index.to_numpy() // count))
    fits = Refits(screens, result.errors) if keep and by_ml else result.fits
    return replace(result, fits=fits, table=table.reset_index(drop=True))


def _check_options(options: dict[str, Any]) -> Options:
    """A mistake that every fit would meet is raised at once."""
    known = [name for name in inspect.signature(propreg).parameters if name != "formulas"]
    for name in options:
        if name not in known and not name.endswith("_formula"):
            raise unknown("argument", name, [*known, "responses", "trials", "by", "n_jobs", "keep_fits"])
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
    """Each group's key, and a function that gives its data, its share of the options given by row, and its rows."""
    if not by:
        yield (), lambda: (data, {}, None)
        return
    table = Table(data)
    labels = pd.DataFrame({name: table.array(name) for name in by})
    data, by_row = as_frame(data), {}
    if options.get("weights") is not None and not isinstance(options["weights"], str):
        table.beside(options["weights"], "weights")
        by_row["weights"] = np.asarray(options["weights"])
    if options.get("groups") is not None and not isinstance(options["groups"], str):
        codes = np.array([as_factor(table.beside(each, "groups")).data for each in clusterings(options["groups"])])
        by_row["groups"] = np.where(codes < 0, np.nan, codes).T
    if missing := labels.isna().any(axis=1).sum():
        warn(f"{missing:,} rows have no value of {listed(by)}, and so are in none of the fits.", DataWarning)

    def cut(rows: np.ndarray) -> tuple[pd.DataFrame, dict[str, np.ndarray], np.ndarray]:
        return data.iloc[rows], {name: each[rows] for name, each in by_row.items()}, rows

    for key, group in labels.groupby(by, observed=True):
        plain = tuple(part.item() if isinstance(part, np.number | np.bool_) else part for part in key)
        yield plain, partial(cut, group.index.to_numpy())
