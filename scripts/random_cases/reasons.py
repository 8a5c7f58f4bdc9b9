"""Whether a result that is not finite has a reason which the user is given."""

import numpy as np
import pandas as pd

#: The columns that state an uncertainty, and so need a standard error.
UNCERTAINTIES = {"se", "lower", "upper", "pvalue", "statistic", "df", "cooks_distance"}
TESTS = {"pvalue", "probability"}
#: What a summary says of a coefficient that has no finite estimate, and of one that has no error.
NO_ESTIMATE = ("Separation", "say nothing about")
NO_ERROR = ("no standard error", *NO_ESTIMATE)


def _says(fit, phrases):
    text = " ".join(str(fit).split())
    return any(phrase in text for phrase in phrases)


def _irregular(fit):
    """The coefficients that have no standard error, if the summary says so."""
    if fit.bayesian or not (_says(fit, NO_ERROR) or not fit.converged):
        return []
    return list(np.array(fit.model.names)[~fit.theta.maximum().regular])


def _excused_by_name(fit, table):
    """For a table whose rows are parameters."""
    excused = pd.DataFrame(False, table.index, table.columns)
    excused[~table.index.isin(fit.model.names) & _says(fit, ["aliased"])] = True
    irregular = table.index.isin(_irregular(fit))
    excused.loc[irregular, excused.columns.isin(UNCERTAINTIES)] = True
    # An estimate on a boundary may be infinite, but only one that the data do not determine may be NaN.
    excused[irregular] |= np.isinf(table[irregular]) | _says(fit, NO_ESTIMATE)
    for test in TESTS & set(table):
        # A parameter on its natural scale has no test.
        excused[test] |= fit.tvalues.isna() & np.isfinite(fit.bse)
    return excused


def _excused_by_column(fit, table):
    """For any other table. An uncertainty may be lacking if a coefficient that it can rest on has no error."""
    model, lacking = fit.model, set(_irregular(fit))
    # These are held at their boundaries, as the summary says, and the other errors are computed all the same.
    lacking -= {name for each in model.groupings for name in each.names}
    lacking -= {
        name for each in model.predictors if each.name not in model.family.mean_parameters for name in each.names
    }
    excused = pd.DataFrame({name: bool(lacking) and name in UNCERTAINTIES for name in table}, table.index)
    for test in TESTS & set(table) if "se" in table else ():
        # What does not vary has no test.
        excused[test] |= table["se"] == 0
    if "edf" in table:
        # Nor has a smooth that is held at 0 with its parameter.
        excused[table["edf"] == 0] |= bool(_irregular(fit))
    return excused


def gaps(fit, result):
    """What is wrong with a result: the columns that are not finite without a reason, and an inverted interval."""
    table = result.to_frame("estimate") if isinstance(result, pd.Series) else result
    table = table if isinstance(table, pd.DataFrame) else pd.DataFrame({"estimate": np.atleast_1d(result)})
    table = table.select_dtypes("number")
    by_name = table.index.equals(fit.params.index)
    bad = ~np.isfinite(table)
    if bad.any(axis=None):
        bad &= ~(_excused_by_name if by_name else _excused_by_column)(fit, table)
    found = [f"{name} is {table[name][bad[name]].iloc[0]}" for name in table if bad[name].any()]
    return found + ["lower is above upper"] * bool("lower" in table and (table["lower"] > table["upper"]).any())
