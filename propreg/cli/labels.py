"""Labels that are spelt alike, or nearly so."""

import unicodedata

import numpy as np
import pandas as pd

from propreg.errors import DataWarning, warn


def unified(name: str, cells: pd.Series) -> pd.Series:
    """Labels that print alike take their commonest spelling. Those that nearly do stay apart, with a warning."""
    spellings: dict[str, str] = {}
    chosen = {
        label: spellings.setdefault(unicodedata.normalize("NFC", label).replace("\xa0", " "), label)
        for label in cells.value_counts().index
    }
    near: dict[str, str] = {}
    for label in spellings.values():
        other = near.setdefault(" ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip("."), label)
        if other != label:
            _announce_twins(name, other, label)
            break
    return cells if len(spellings) == len(chosen) else cells.map(chosen)


def has_twins(name: str, cells: pd.Series, numbers: np.ndarray) -> bool:
    """Whether one number is spelt in two ways, which draws a warning."""
    spellings = pd.Series(numbers, cells)[~cells.duplicated().to_numpy()]
    if len(twins := spellings[spellings.duplicated(keep=False)].sort_values(kind="stable")):
        _announce_twins(name, *twins.index[:2])
    return bool(len(twins))


def _announce_twins(name: str, first: str, second: str) -> None:
    found = f"Column {name!r} has both {first!r} and {second!r}"
    warn(f"{found}, which count as two levels. If they are one, spell them alike.", DataWarning)
