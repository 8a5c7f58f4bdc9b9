"""Rows that sum up the others, such as totals and means, which must not be fitted in silence."""

import re
from itertools import takewhile

import numpy as np
import pandas as pd

from propreg.errors import DataWarning, listed, warn

_TOTAL = r"(?:grand |sub-? ?)?totals?|totale|totaal|gesamt|summe"
#: Labels that seldom name anything else.
_CLEAR = re.compile(
    rf"(?:{_TOTAL}|sum|overall|(?:grand |overall )?(?:mean|average)|avg|mittelwert|moyenne|promedio"
    r"|st(?:andar)?d?\.? ?(?:dev(?:iation)?|err(?:or)?))\W*(?:\(.*\))?",
    re.IGNORECASE,
)
#: Labels that may be data too: SD is South Dakota, and Max is a name.
_DOUBTFUL = re.compile(
    r"(?:s\.?[de]|std|sem|cv|iqr|n|count|all|m(?:in|ax)(?:imum)?|range|median|var(?:iance)?|(?:25|50|75)%)\W*",
    re.IGNORECASE,
)
#: As in the "North Total" of a pivot table.
_PARTIAL = re.compile(rf"(?:{_TOTAL}|mean|average|sum)\b.*|.*\b(?:{_TOTAL}|mean|average)\W*", re.IGNORECASE)


def without_summaries(table: pd.DataFrame, unit: str, path: str) -> pd.DataFrame:
    """Leave out the rows that clearly are summaries, and warn of those and of any that may be.

    A clear one has a label that its column has nowhere else, and is either a total or in a block at the table's top
    or bottom with a `_CLEAR` label. The index holds each row's number, which counts `unit`s.
    """
    single: dict[int, str] = {}
    suspect: dict[int, str] = {}
    for _, column in table.select_dtypes(["string", "object", "category"]).items():
        labels = column.dropna().astype(str).str.strip()
        # pandas' describe() names its quartiles "25%" and so on, below a row called "std".
        labels = labels[labels.str.contains("[A-Za-z%]" if (labels == "std").any() else "[A-Za-z]")]
        for label, count in labels.value_counts().items():
            is_clear = _CLEAR.fullmatch(label)
            if count == 1 and (is_clear or _DOUBTFUL.fullmatch(label)):
                single[labels.index[labels == label][0]] = label
            if is_clear or _PARTIAL.fullmatch(label):
                suspect.update(dict.fromkeys(labels.index[labels == label], label))
    clear = {row: label for row, label in single.items() if re.match(_TOTAL, label, re.IGNORECASE)}
    for rows in (table.index, table.index[::-1]):
        block = {row: single[row] for row in takewhile(single.__contains__, rows)}
        (clear if any(map(_CLEAR.fullmatch, block.values())) else suspect).update(block)
    if clear:
        remedy = "If such a row is data, give it another label."
        warn(f"Left out as summaries of the other rows of {path}: {_named(clear, unit)}. {remedy}", DataWarning)
    if suspect := {row: label for row, label in suspect.items() if row not in clear}:
        remedy = "If they do, remove them."
        warn(f"These rows of {path} are used, but may sum up others: {_named(suspect, unit)}. {remedy}", DataWarning)
    return table.drop(index=list(clear))


def check_last_row(table: pd.DataFrame, unit: str, path: str) -> None:
    """Warn of a summary with no label, whose numbers are all the sums, or all the means, of those above it."""
    numbers = table.select_dtypes("number").astype(float)
    last, others = numbers.iloc[-1:].to_numpy().ravel(), numbers.iloc[:-1]
    # One number alone, or the mean of a constant, could agree by chance.
    if len(others) < 5 or (compared := np.isfinite(last) & (others.nunique() > 2).to_numpy()).sum() < 2:
        return
    with np.errstate(all="ignore"):
        for name, summary in (("sums", others.sum()), ("means", others.mean())):
            if (np.abs(last - summary) <= 0.005 * others.std())[compared].all():
                found = f"The numbers in {unit} {table.index[-1]} of {path} are the {name} of those above them"
                warn(f"{found}, and are used. If that row is not data, remove it.", DataWarning)


def _named(labels: dict[int, str], unit: str) -> str:
    return listed(f"{unit} {row} ({labels[row][:40]!r})" for row in sorted(labels))
