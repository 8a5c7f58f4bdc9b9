"""The model of a fit that was saved without its rows.

Its designs have no rows, and whatever asks for the fitted rows gets an error. So each result either needs none of them
and is what it was, or is refused; none has to check for itself.
"""

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from propreg.errors import PropregError
from propreg.families.supports import Response
from propreg.formula import ModelFrame
from propreg.model.findings import Tally
from propreg.model.model import Model


def _refuse(_: object) -> NoReturn:
    raise PropregError(
        "This needs the fitted rows, and the fit was saved without them, by data=False. It can predict and simulate "
        "for `newdata`, and give its summary and coefficients. For anything else, use a fit saved with its data."
    )


#: In place of a member that holds the fitted rows. What is assigned to it is dropped.
_ABSENT: Any = property(_refuse, lambda _owner, _value: None)


@dataclass(frozen=True, eq=False, repr=False)
class FrameWithoutRows(ModelFrame):
    """A frame whose `response` and designs are empty, and whose `tally` counts the rows that it had.

    Its `remarks` are all the summary's notes, since some of those are worked out from the rows.
    """

    tally: Tally | None = None
    weights = clusters = rows = index = data = _ABSENT

    def __repr__(self) -> str:
        return f"<frame of {self.encoder.formula}, without its rows>"


class ModelWithoutRows(Model):
    frame: FrameWithoutRows
    weights = endog = exog = offset = remoteness = empty_masses = log_jacobian = _ABSENT
    likelihood = regular_likelihood = design_table = starts = defaults = _ABSENT

    def _read_rows(self) -> None:
        """Only the response's scale and the counts are known."""
        assert self.frame.tally is not None
        (low, high), empty = self.bounds or (0.0, 1.0), np.empty(0)
        self.response = Response(empty, low, high - low, trials=empty if self.family.support.counts else None)
        self.tally, self.endog_names = self.frame.tally, self.frame.response_name
