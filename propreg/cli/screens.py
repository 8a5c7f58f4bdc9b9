"""The command `many`: one model for each response of a second file."""

from argparse import Namespace

import pandas as pd

import propreg as pr
from propreg.cli.commands import model_options, other_formulas, source_of
from propreg.cli.needs import Needs
from propreg.cli.writing import check_targets, chosen_format, emit, rendered
from propreg.errors import PropregError, listed
from propreg.many.responses import check_one_sided


def many(arguments: Namespace) -> None:
    check_targets([arguments.output], [arguments.data, arguments.responses, arguments.trials])
    check_one_sided(arguments.formula)
    form, options = chosen_format(arguments), model_options(arguments)
    labels = [*(arguments.groups or []), *filter(None, [arguments.id])]
    # The response is in no column of this file, so a name that none has stands in for it.
    needs = Needs.of_formulas(f"each_response {arguments.formula}", other_formulas(options), arguments.weights, labels)
    data = source_of(arguments).read(needs)
    if arguments.id is not None:
        data = data.set_index(_labels(data, arguments.id, arguments.data)).drop(columns=arguments.id)
    responses = _matrix(arguments, arguments.responses, data.index)
    trials = None if arguments.trials is None else _matrix(arguments, arguments.trials, data.index)
    n_jobs = -1 if arguments.n_jobs is None else arguments.n_jobs
    options |= {"responses": responses, "trials": trials, "keep_fits": False, "n_jobs": n_jobs}
    emit(rendered(pr.fit_many(arguments.formula, data, arguments.family, **options).table, form), arguments.output)


def _labels(table: pd.DataFrame, column: str, path: str) -> pd.Index:
    if column not in table.columns:
        raise PropregError(
            f"{path} has no column {column!r}, which --id names. Its columns are {listed(table.columns)}."
        )
    return pd.Index(table[column].astype(str).to_numpy())


def _matrix(arguments: Namespace, path: str, samples: pd.Index) -> pd.DataFrame:
    """A file's numbers, with a column for each response and a row for each of the samples."""
    names = [] if arguments.id is None or arguments.transposed else [arguments.id]
    table = source_of(arguments, path).read(Needs(names, names, every=True))
    if arguments.transposed:
        table = table.set_index(table.columns[0]).T
    elif arguments.id is not None:
        table = table.set_index(_labels(table, arguments.id, path)).drop(columns=arguments.id)
    if arguments.id is None:
        return table.set_axis(samples) if len(table) == len(samples) else table
    if table.index.has_duplicates:
        raise PropregError(f"{path} has several rows or columns for {listed(table.index[table.index.duplicated()])}.")
    if len(absent := samples.difference(table.index)):
        raise PropregError(
            f"{path} lacks the samples {listed(absent)}. It has {listed(table.index)}. Spell them alike in both files."
        )
    return table.loc[samples]
