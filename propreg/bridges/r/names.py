"""R's names for variables and coefficients."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from propreg.formula.plan import label
from propreg.formula.syntax import parse
from propreg.model.predictors import Predictor


class Named(NamedTuple):
    """A parameter's name in R, and its block of the summary."""

    name: str
    block: str


class Names:
    """`aliases` pairs what R has put into the formulas for a variable with the variable as the user wrote it."""

    def __init__(self, aliases: Sequence[Sequence[str]]) -> None:
        self._aliases = aliases

    @cached_property
    def _written(self) -> dict[str, str]:
        nodes = [(parse(ours), written) for ours, written in self._aliases]
        return {text: written for node, written in nodes for text in (node.text, label(node))}

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, sorted(self._written, key=len, reverse=True))))

    def variables(self, text: str) -> str:
        """The text with each variable as the user wrote it."""
        return self._pattern.sub(lambda found: self._written[found[0]], text) if self._aliases else text

    def label(self, text: str) -> str:
        """The same, and with sex[T.male] as sexmale."""
        return re.sub(r"\[T\.([^\]]*)\]", r"\1", self.variables(text))

    def parameters(self, predictors: Sequence[Predictor]) -> dict[str, Named]:
        """By Python's name. As in betareg, a constant is (phi), and a coefficient of its formula (phi)_z."""
        found = {}
        for predictor in predictors:
            own = predictor.name
            names = [f"({own})"] if predictor.constant else _prefixed(own, predictor.design_in(None).r_names)
            found |= {
                ours: Named(self.variables(name), own) for ours, name in zip(predictor.names, names, strict=False)
            }
            for grouping in predictor.groupings:
                names = replace(grouping, columns=tuple(_prefixed(own, grouping.term.r_columns))).names
                pairs = zip(grouping.names, names, strict=True)
                found |= {ours: Named(self.variables(name), "groups") for ours, name in pairs}
        return found


def _prefixed(parameter: str, names: Sequence[str]) -> list[str]:
    return [name if parameter == "mu" else f"({parameter})_{name}" for name in names]
