"""How far a robust family may discount rows. `inference.robust` chooses this from the data, before the fit."""

from dataclasses import dataclass

from propreg.families.base import Default, Family, Parameter
from propreg.model.strays import Strays

#: The default of `max_outliers`.
MAX_OUTLIERS = 0.15
# A held parameter stays within this share of its range from its value in the plain family.
_HELD_WITHIN = 1e-4
# The prior sd, on the link's scale, of a held parameter's coefficients and group effects.
_HELD_SD = 0.01


@dataclass(frozen=True)
class Allowance:
    """What a fit may do about rows that disagree with it.

    Attributes
    ----------
    strays
        The stray rows' part in the likelihood, if they have one.
    held
        Why the family is held at the plain family inside it, as a clause for the summary; empty if it is free.
    max_outliers
        The share of the rows that may be set aside, whatever they are.
    """

    strays: Strays | None = None
    held: str = ""
    max_outliers: float = MAX_OUTLIERS

    def narrowed(self, family: Family, defaults: dict[str, Default]) -> dict[str, Default]:
        """The family's default priors, with those of its tails made tight if it is held."""
        if not self.held:
            return defaults
        return defaults | {each.name: _held(each) for each in family.parameters if each.reduced is not None}


#: That of a plain family, and of any family under the published priors.
NO_ALLOWANCE = Allowance()


def _held(parameter: Parameter) -> Default:
    assert parameter.reduced is not None
    margin = _HELD_WITHIN * (parameter.high - parameter.low)
    low, high = max(parameter.reduced - margin, parameter.low), min(parameter.reduced + margin, parameter.high)
    return Default(float(parameter.link((low + high) / 2)), _HELD_SD, group_sd=_HELD_SD, span=(low, high))
