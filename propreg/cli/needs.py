"""What a command needs of a data file. Knowing the model's columns settles most of what a file leaves open."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from propreg.formula import Encoder
from propreg.formula.plan import has_dot, make_plan, names_of

# A formula may mean R's constants by these, so they never claim a column in another letter case.
_CONSTANTS = ("pi", "T", "F")
# Stands in for the columns of a dot, which are not known until the file is read.
_ANY_COLUMN = "\0"


@dataclass(frozen=True)
class Needs:
    """The columns that a command uses, and how."""

    #: All that the command names.
    names: Collection[str]
    #: Those whose text is to be read as numbers or truth values if it can be.
    typed: Collection[str]
    #: Those that serve only to tell groups apart.
    labels: Collection[str] = ()
    #: Those that the model computes with, so that codes are not replaced by their value labels.
    numbers: Collection[str] = ()
    #: Those in which 69.1% stands for 69.1, and not for 0.691.
    in_points: Collection[str] = ()
    #: Whether a dot brings in every other column.
    every: bool = False
    #: Whether the rows will be fitted, so that a total among them would do harm.
    fitting: bool = False

    @classmethod
    def of_formulas(
        cls,
        formula: str,
        others: Mapping[str, str],
        weights: str | None = None,
        clusters: Collection[str] = (),
        bounds: Sequence[float] | None = None,
    ) -> "Needs":
        """For a fit. `others` are the formulas of the other parameters, by name."""
        pairs = tuple(others.items())
        plan = make_plan(formula, pairs, (_ANY_COLUMN,) if (every := has_dot(formula, pairs)) else ())
        weighing = [] if weights is None else [weights]
        names = {*plan.names, *names_of(plan.removed), *weighing, *clusters} - {_ANY_COLUMN}
        calls = [node for node in (*plan.variables, *plan.groupings) if node.kind != "name"]
        as_values = names_of((plan.response, *plan.variables, *plan.offsets, *calls), skip_factors=True)
        arithmetic = [node for node in calls if not re.search("[\"']", node.text)]
        numbers = names_of((plan.response, *plan.offsets, *arithmetic), skip_factors=True)
        in_points = _divided_by_100(names, [formula, *others.values()])
        if bounds is not None and bounds[1] > 1 and not re.search("[*/]", plan.response.text):
            in_points |= set(names_of((plan.response,)))
        labels = set() if every else names - {*as_values, *weighing}
        return cls(names, names, labels, {*numbers, *weighing}, in_points, every, fitting=True)

    @classmethod
    def of_fit(cls, encoder: Encoder, formulas: Collection[str], kept: Collection[str]) -> "Needs":
        """For new rows. A column that held labels in the fit holds labels here, even if these look like numbers."""
        numeric = {name for name, kind in encoder.kinds.items() if kind in ("number", "logical")}
        return cls({*encoder.kinds, *kept}, numeric, (), numeric, _divided_by_100(numeric, formulas))

    def is_typed(self, name: str) -> bool:
        return self.every or name in self.typed

    def spelled(self, header: Sequence[str]) -> list[str]:
        """The header, in which a name takes the command's letter case where only one column can be meant."""
        spelled, keys = list(header), [_key(name) for name in header]
        for name in set(self.names) - {*header, *_CONSTANTS}:
            if keys.count(_key(name)) == 1 and header[place := keys.index(_key(name))] not in self.names:
                spelled[place] = name
        return spelled

    def count_in(self, cells: Sequence[str]) -> int:
        """How many of the names stand among these cells."""
        return len({_key(name) for name in self.names} & {_key(cell) for cell in cells})


def _key(name: str) -> str:
    """NumPy writes its header as a comment, and macOS writes accents as characters of their own."""
    return unicodedata.normalize("NFC", name).replace("\xa0", " ").strip().removeprefix("#").strip().casefold()


def _divided_by_100(names: Collection[str], formulas: Collection[str]) -> set[str]:
    text = " ".join(formulas)
    return {name for name in names if re.search(rf"(?<![\w.]){re.escape(name)}`?\s*/\s*100(?![\d.]*[1-9]|0)", text)}
