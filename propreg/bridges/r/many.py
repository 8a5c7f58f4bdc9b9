"""Many fits in one call."""

import atexit
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from joblib.externals.loky import get_reusable_executor

from propreg.bridges.r.actions import action
from propreg.bridges.r.columns import Table, pack, unpack
from propreg.bridges.r.fits import GivenPriors, Keywords, described, python_priors
from propreg.bridges.r.names import Names
from propreg.bridges.r.wording import in_r_syntax
from propreg.many import ManyFits, fit_many


@action
def _stop_workers(_: Names) -> None:
    """R ends without finalising Python, so the workers must be stopped, and their locks and folders freed, here."""
    get_reusable_executor(reuse=True).shutdown()
    atexit._run_exitfuncs()


@action
def _many(
    names: Names, formula: str, tables: Mapping[str, Table], priors: GivenPriors, options: Keywords, keep_fits: bool
) -> dict[str, object]:
    """One formula and family on several frames. The table has the frames' names in its column `data`."""
    sets = {name: unpack(table) for name, table in tables.items()}
    in_python = python_priors(names, priors, formula, next(iter(sets.values())), options)
    found = fit_many(formula, sets, priors=in_python, **options)
    fits = {key: described(names, fit) for key, fit in found.fits.items() if keep_fits}
    return _for_r(names, found, "data") | {"fits": fits}


@action
def _many_responses(
    names: Names,
    formula: str,
    table: Table,
    responses: np.ndarray,
    labels: Sequence[str],
    trials: np.ndarray | None,
    priors: GivenPriors,
    options: Keywords,
) -> dict[str, object]:
    """Each column of `responses` on one frame. `formula` has no left side."""
    data = unpack(table)
    matrix, left = pd.DataFrame(responses, data.index, labels), "`(response)`"
    first = {"(response)": responses[:, 0]} | ({} if trials is None else {"(trials)": trials[:, 0]})
    left = left if trials is None else f"prop({left}, `(trials)`)"
    in_python = python_priors(names, priors, f"{left} {formula}", data.assign(**first), options)
    found = fit_many(formula, data, responses=matrix, trials=trials, priors=in_python, **options)
    return _for_r(names, found, "response")


def _for_r(names: Names, found: ManyFits, key: str) -> dict[str, object]:
    """The table under R's names, and the problems in its syntax. `key` is the column that tells the fits apart."""
    in_r: dict[str, str] = {}
    for fit, term in found.table[[key, "term"]].drop_duplicates("term").itertuples(index=False):
        if term not in in_r:
            in_r |= {ours: named.name for ours, named in names.parameters(found.fits[fit].model).items()}

    def worded(problems: Sequence[Exception]) -> list[str]:
        return [in_r_syntax(names.label(str(each))) for each in problems]

    return {
        "table": pack(found.table.assign(term=found.table["term"].map(in_r))),
        "errors": {fit: worded([error]) for fit, error in found.errors.items()},
        "warnings": {fit: worded(caught) for fit, caught in found.warnings.items()},
    }
