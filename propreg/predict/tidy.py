"""The coefficients as a table of estimates."""

import numpy as np
import pandas as pd

from propreg.checks import probability
from propreg.errors import PropregError
from propreg.inference.estimated import Estimated
from propreg.inference.uncertain import Drawn
from propreg.predict.tabulation import COLUMNS, exponentiated


def tidy(fit: Estimated, exponentiate: bool, level: float) -> pd.DataFrame:
    """See `Fit.tidy`."""
    if not isinstance(exponentiate, bool | np.bool_):
        raise PropregError(f"`exponentiate` must be True or False, not {exponentiate!r}. Give `level` by name.")
    params = fit.params
    numbers = np.vstack(
        [params.to_numpy(), fit.bse.to_numpy(), fit.conf_int(1 - probability("level", level)).to_numpy().T]
    )
    if exponentiate:
        coefficients = params.index.isin([n for each in fit.model.predictors if not each.constant for n in each.names])
        numbers[:, coefficients] = exponentiated(numbers[:, coefficients])
    if not fit.bayesian:
        return pd.DataFrame(np.vstack([numbers, fit.pvalues.to_numpy()]).T, params.index, [*COLUMNS, "pvalue"])
    table = pd.DataFrame(numbers.T, params.index, COLUMNS)
    # The sign of an sd, or of a parameter on its natural scale, is no hypothesis.
    signed = fit.tvalues.notna() & ~params.index.str.startswith("sd(")
    return table.assign(probability=np.where(signed, Drawn(fit.draws[params.index].to_numpy()).evidence(), np.nan))
