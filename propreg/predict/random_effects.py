"""The estimates of each level of each grouping."""

import numpy as np
import pandas as pd

from propreg.inference.estimated import Estimated
from propreg.inference.uncertain import tail_quantiles


def random_effects(fit: Estimated) -> dict[str, pd.DataFrame]:
    """See `Fit.random_effects`."""
    tables: dict[str, list[pd.DataFrame]] = {}
    for grouping in fit.model.groupings:
        draws, levels = grouping.by_level(fit.theta.draws), pd.Index(grouping.term.levels, name=grouping.term.name)
        for k, column in enumerate(grouping.columns):
            own = np.asfortranarray(draws[:, :, k])
            lower, upper = tail_quantiles(own, 0.025)
            table = {"term": column, "estimate": own.mean(axis=0), "sd": own.std(axis=0, ddof=1)}
            tables.setdefault(grouping.term.name, []).append(
                pd.DataFrame(table | {"lower": lower, "upper": upper}, levels)
            )
    return {name: pd.concat(parts) for name, parts in tables.items()}
