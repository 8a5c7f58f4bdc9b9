"""The data sets that ship with the package."""

from pathlib import Path

import pandas as pd

from propreg.errors import unknown


def load_dataset(name: str) -> pd.DataFrame:
    """A fresh copy of a bundled data set.

    "ais" holds 202 athletes of the Australian Institute of Sport, measured by Richard Telford and Ross Cunningham
    and published with Cook and Weisberg (1994); this copy is from the R package sn. The rowers have sport "Row".
    """
    package = Path(__file__).parent
    # The wheel holds the folder inside the package; a checkout holds it beside the package.
    folder = package / "data" if (package / "data").is_dir() else package.parent / "data"
    files = {path.stem: path for path in folder.glob("*.csv")}
    if not isinstance(name, str) or name not in files:
        raise unknown("data set", name, sorted(files))
    return pd.read_csv(files[name])
