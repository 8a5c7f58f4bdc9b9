"""Many fits in one call."""

import atexit
from collections.abc import Mapping, Sequence

from joblib.externals.loky import get_reusable_executor

from propreg.bridges.r.actions import action
from propreg.bridges.r.columns import Table, pack, unpack
from propreg.bridges.r.fits import GivenPriors, Keywords, described, python_priors
from propreg.bridges.r.names import Names
from propreg.bridges.r.wording import in_r_syntax
from propreg.many import fit_many


@action
def _stop_workers(_: Names) -> None:
    """R ends without finalising Python, so the workers must be stopped, and their locks and folders freed, here."""
    get_reusable_executor(reuse=True).shutdown()
    atexit._run_exitfuncs()


@action
def _many(
    names: Names,
    formula: str,
    tables: Mapping[str, Table],
    priors: GivenPriors,
    options: Keywords,
    keep_fits: bool,
) -> dict[str, object]:
    """One formula and family on several frames. `table` has the frames' names in its column `data`."""
    sets = {name: unpack(table) for name, table in tables.items()}
    in_python = python_priors(names, priors, formula, next(iter(sets.values())), options)
    found = fit_many(formula, sets, priors=in_python, **options)
    in_r = {key: names.parameters(fit.model) for key, fit in found.fits.items()}
    terms = [in_r[key][term].name for key, term in zip(found.table["data"], found.table["term"], strict=True)]

    def worded(problems: Sequence[Exception]) -> list[str]:
        return [in_r_syntax(names.label(str(each))) for each in problems]

    return {
        "table": pack(found.table.assign(term=terms)),
        "fits": {key: described(names, fit) for key, fit in found.fits.items() if keep_fits},
        "errors": {key: worded([error]) for key, error in found.errors.items()},
        "warnings": {key: worded(caught) for key, caught in found.warnings.items()},
    }
