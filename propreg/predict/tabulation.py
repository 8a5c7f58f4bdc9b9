"""The form that every table of estimates has."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from propreg.errors import DataWarning, listed, warn
from propreg.inference.uncertain import Uncertain

COLUMNS = ("estimate", "se", "lower", "upper")


def labels_index(labels: Sequence[tuple], names: Sequence[Hashable]) -> pd.Index:
    """An index with a level for each name. Each level keeps the order in which its values first come."""
    columns = list(zip(*labels, strict=True)) or [()] * len(names)
    if len(names) == 1:
        return pd.Index(list(columns[0]), name=names[0])
    places = [{value: i for i, value in enumerate(dict.fromkeys(column))} for column in columns]
    codes = [
        [-1 if pd.isna(value) else own[value] for value in column] for own, column in zip(places, columns, strict=True)
    ]
    return pd.MultiIndex([list(own) for own in places], codes, names=names, verify_integrity=False)


def exponentiated(numbers: np.ndarray) -> np.ndarray:
    """Lines of `COLUMNS` for the exponential of each quantity. Its se is the delta method's: exp(b) se(b)."""
    with np.errstate(over="ignore", invalid="ignore"):
        result = np.exp(numbers)
        result[1] = result[0] * numbers[1]
    return result


def tabulated(
    quantities: Uncertain, index: pd.Index, level: float, logs: bool = False, evidence: np.ndarray | None = None
) -> pd.DataFrame:
    """A table of the quantities or, if they are `logs`, of their exponentials. It says why any is NaN."""
    numbers = np.vstack([quantities.estimate, quantities.se, quantities.interval(level)])
    evidence = quantities.evidence() if evidence is None else evidence
    lines = np.vstack([exponentiated(numbers) if logs else numbers, evidence])
    table = pd.DataFrame(lines.T, index, [*COLUMNS, quantities.evidence_name])
    if (lacking := np.isnan(numbers[0])).any():
        table.attrs["reason"] = (
            f"The design cannot estimate {listed(index[lacking])}, so the table has NaN there: the average takes in a "
            "combination of values that the fitted rows leave undetermined, such as an empty cell. Choose levels "
            "that occur together with `at`, drop the interaction, or for nested factors use average='rows'."
        )
        warn(table.attrs["reason"], DataWarning)
    return table
