"""R's names for variables and coefficients."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from propreg.formula.aliases import stored_aliases
from propreg.formula.plan import label
from propreg.formula.syntax import parse
from propreg.model.aliased import predictor_names
from propreg.model.model import Model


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
        # R labels a matrix's column that has an empty name as (unnamed 2), since Python's names must differ.
        texts = "|".join(map(re.escape, sorted(self._written, key=len, reverse=True)))
        return re.compile(rf"({texts})(?:\(unnamed \d+\))?")

    def variables(self, text: str) -> str:
        """The text with each variable as the user wrote it."""
        return self._pattern.sub(lambda found: self._written[found[1]], text) if self._aliases else text

    def label(self, text: str) -> str:
        """The same, and with sex[T.male] as sexmale."""
        return re.sub(r"\[T\.([^\]]*)\]", r"\1", self.variables(text))

    def parameters(self, model: Model) -> dict[str, Named]:
        """By Python's name. As in betareg, a constant is (phi), and a coefficient of its formula (phi)_z."""
        found = {}
        for predictor in model.predictors:
            own, columns = predictor.name, list(predictor.design.r_names)
            for alias in stored_aliases(model.frame.encoder.state, own):
                columns.insert(alias["position"], alias["r_name"])
            if predictor.factor is not None:
                columns = predictor.factor.names_among(columns, in_r=True)
            names = [f"({own})"] if predictor.constant else [prefixed(own, name) for name in columns]
            # A smooth's columns end the design, and are not reported.
            for ours, name in zip(predictor_names(model, predictor), names, strict=False):
                found[ours] = Named(self.variables(name), own)
            for grouping in predictor.groupings:
                in_r = replace(grouping, columns=tuple(prefixed(own, name) for name in grouping.term.r_columns))
                for ours, name in zip(grouping.names, in_r.names, strict=True):
                    found[ours] = Named(self.variables(name), "groups")
        return found


def prefixed(parameter: str, name: str) -> str:
    """A name within a parameter's formula, among those of all formulas."""
    return name if parameter == "mu" else f"({parameter})_{name}"
