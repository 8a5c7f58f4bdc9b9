"""Reading the arguments that several results take: one value or many, numbers, and a value for each row."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from propreg.errors import PropregError
from propreg.formula import ModelFrame


class ArrowStream(Protocol):
    """A polars frame, an Arrow table, or any other table that speaks Arrow."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


Data = pd.DataFrame | Mapping[str, ArrayLike] | ArrowStream
#: One column's name, or several.
Names = str | Sequence[str]
#: For each variable, a value or several.
At = Mapping[str, ArrayLike]
#: Linear hypotheses as statsmodels takes them: text, a matrix R, or (R, q).
Hypotheses = str | Sequence[str] | ArrayLike | tuple[ArrayLike, ArrayLike]


def several(given: Any) -> list[Any]:
    """A list of the values, where one alone may be given bare."""
    return list(given) if pd.api.types.is_list_like(given) else [given]


def as_numbers(name: str, given: Any) -> np.ndarray:
    try:
        return np.asarray(given, dtype=float)
    except (TypeError, ValueError) as error:
        raise PropregError(f"`{name}` must hold numbers: {error}.") from None


def by_label(given: Any, labels: pd.Index) -> Any:
    """A Series that has each of the labels once, in their order; anything else as it is."""
    matches = isinstance(given, pd.Series) and given.index.is_unique and labels.isin(given.index).all()
    return given.loc[labels] if matches else given


def on_rows_used(frame: ModelFrame, name: str, given: Any, unit: str) -> np.ndarray:
    """Numbers for the fitted rows: from a Series by label, or else by position in the data or in the rows used."""
    values, used = np.ravel(as_numbers(name, by_label(given, frame.index))), len(frame.index)
    if len(values) == used:
        return values
    if len(values) != frame.n_given:
        raise PropregError(
            f"`{name}` has {len(values):,} {unit}, and the fit has used {used:,} rows. Give one for each of those or "
            "for each row of the data, or a pandas Series on the data's index."
        )
    return values[frame.rows]
