"""The registry of families. A new family is one file here and one line below."""

from propreg.errors import PropregError, unknown
from propreg.families.base import Family
from propreg.families.beta import BETA
from propreg.families.betabinomial import BETABINOMIAL
from propreg.families.binomial import BINOMIAL
from propreg.families.br import BR
from propreg.families.fb import FB
from propreg.families.fbb import FBB
from propreg.families.fractional import FRACTIONAL
from propreg.families.masses import ENDS, with_masses
from propreg.families.normal import NORMAL
from propreg.families.ordered import ordered
from propreg.families.stable import STABLE
from propreg.families.supports import Proportion
from propreg.families.vib import VIB
from propreg.families.vibb import VIBB

FAMILIES = {
    family.name: family
    for family in (
        VIB,
        FB,
        BR,
        BETA,
        ordered(VIB, "ordvib", "Ordered variance-inflated beta"),
        ordered(BETA, "ordbeta", "Ordered beta"),
        VIBB,
        BINOMIAL,
        BETABINOMIAL,
        FBB,
        STABLE,
        NORMAL,
    )
}
#: What `family=` can name: the distributions above, and the quasi-likelihoods, which have no density.
FITTABLE = FAMILIES | {FRACTIONAL.name: FRACTIONAL}
#: The families to which `zero_formula` and `one_formula` add masses.
INFLATABLE = tuple(name for name, family in FAMILIES.items() if family.support == Proportion())


def find_family(name: object, masses: tuple[str, ...] = ()) -> Family:
    """The family of that name, with masses at the named ends ("zero", "one"). An ordered family has both by default."""
    if not isinstance(name, str) or name not in FITTABLE:
        raise unknown("family", name, FITTABLE)
    family, masses = FITTABLE[name], tuple(end for end in ENDS if end in masses)
    if family.interior is not None:
        return family if masses in ((), ENDS) else ordered(family.interior, family.name, family.title, masses)
    if masses and name not in INFLATABLE:
        raise PropregError(
            f"{masses[0]}_formula adds a mass to the families {', '.join(INFLATABLE)}, not to {name!r}, "
            f"whose parameters are {', '.join(family.names)}."
        )
    return with_masses(family, masses) if masses else family
