"""The registry of families, and what it takes to make one. A new family is one file here and one line below."""

import copyreg
from collections.abc import Callable, Collection
from dataclasses import fields

from propreg.errors import PropregError, unknown
from propreg.families.base import Default, Family, Parameter, Pilot
from propreg.families.beta import BETA
from propreg.families.betabinomial import BETABINOMIAL
from propreg.families.binomial import BINOMIAL
from propreg.families.br import BR
from propreg.families.fb import FB
from propreg.families.fbb import FBB
from propreg.families.fractional import FRACTIONAL
from propreg.families.making import make_family
from propreg.families.masses import ENDS, with_masses
from propreg.families.normal import NORMAL
from propreg.families.ordered import is_ordered, ordered
from propreg.families.stable import STABLE
from propreg.families.supports import Counts, Proportion, Real
from propreg.families.vib import VIB
from propreg.families.vibb import VIBB
from propreg.families.xbetax import XBETAX

__all__ = [
    "FAMILIES",
    "FITTABLE",
    "INFLATABLE",
    "Counts",
    "Default",
    "Family",
    "Parameter",
    "Pilot",
    "Proportion",
    "Real",
    "find_family",
    "is_own",
    "make_family",
    "ordered",
]

FAMILIES = {
    family.name: family
    for family in (
        VIB,
        FB,
        BR,
        BETA,
        ordered(VIB, "ordvib", "Ordered variance-inflated beta"),
        ordered(BETA, "ordbeta", "Ordered beta"),
        XBETAX,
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
INFLATABLE = tuple(name for name, family in FAMILIES.items() if family.takes_masses)


def find_family(given: object, masses: Collection[str] = ()) -> Family:
    """The family of that name, or that family itself, with masses at the named ends ("zero", "one").

    For an ordered family those are the ends that have a cutpoint. With none named, a family is left as it is.
    """
    family = FITTABLE.get(given) if isinstance(given, str) else given
    if not isinstance(family, Family):
        raise unknown("family", given, FITTABLE)
    ends = tuple(end for end in ENDS if end in masses)
    if ends in ((), family.added_masses):
        return family
    if family.interior is not None and is_ordered(family):
        return ordered(family.interior, family.name, family.title, ends)
    if not (family.interior or family).takes_masses:
        raise PropregError(
            f"{ends[0]}_formula adds a mass to the families {', '.join(INFLATABLE)}, not to {family.name!r}, "
            f"whose parameters are {', '.join(family.names)}."
        )
    return with_masses(family.interior or family, ends)


def is_own(family: Family) -> bool:
    """Whether it is a user's own family, which its name alone does not find."""
    known = FITTABLE.get(family.name)
    return known is None or (known.interior or known) is not (family.interior or family)


def _pickled(family: Family) -> tuple[Callable[..., Family], tuple]:
    """Compiled code is reached by address, which means nothing in another process, so a family is made again."""
    if not is_own(family):
        return find_family, (family.name, family.added_masses)
    if family.interior is None:
        return Family, tuple(getattr(family, each.name) for each in fields(family))
    if is_ordered(family):
        return ordered, (family.interior, family.name, family.title, family.masses)
    return with_masses, (family.interior, family.masses)


copyreg.pickle(Family, _pickled)
