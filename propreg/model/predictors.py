"""Each parameter's linear predictor: its terms, its names, and its place in theta."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from propreg.errors import PropregError
from propreg.families.base import Family, Parameter
from propreg.formula import Design
from propreg.formula.large_factor import LargeFactor
from propreg.model.basis import CONSTANT, Basis, orthonormal_basis, with_penalised
from propreg.model.group_laws import NORMAL, GroupLaw
from propreg.model.layout import Layout
from propreg.model.terms import EVERY_ROW, ConstantTerm, DenseTerm, FactorTerm, Grouping, RowIndex, Term
from propreg.numerics.links import Link

#: A constant's value on its link's scale that stands for the end of its range.
EDGE = 40.0
IDENTITY = Link("identity")
Designs = Mapping[str, Design]


@dataclass(frozen=True)
class Predictor:
    """A parameter of the family, whose link is the sum of an offset and some terms.

    Attributes
    ----------
    design
        The fitted rows of its formula; or, if it has none, a column of ones.
    span, basis
        Its fixed coefficients are `theta[span]`, in this basis of the design's columns.
    names
        The names of the coefficients that are reported, which are the first ones. The others belong to smooths.
    terms
        The fixed terms, which share out `span` in order, and then the group terms or a large factor.
    """

    parameter: Parameter
    link: Link
    design: Design
    basis: Basis
    span: slice
    names: tuple[str, ...]
    terms: tuple[Term, ...]

    @property
    def name(self) -> str:
        return self.parameter.name

    @property
    def width(self) -> int:
        """The number of fixed coefficients."""
        return self.span.stop - self.span.start

    @property
    def n_unpenalised(self) -> int:
        """How many of the fixed coefficients come before the penalised ones of smooths."""
        return self.width - self.design.n_penalised

    @property
    def fixed_terms(self) -> tuple[Term, ...]:
        return tuple(term for term in self.terms if not isinstance(term, Grouping | FactorTerm))

    @property
    def groupings(self) -> tuple[Grouping, ...]:
        return tuple(term for term in self.terms if isinstance(term, Grouping))

    @property
    def factor(self) -> FactorTerm | None:
        """Its large factor, if it has one."""
        return self.terms[-1] if isinstance(self.terms[-1], FactorTerm) else None

    @property
    def constant(self) -> bool:
        """Whether it has no formula. Its one value is then reported, and takes its prior, on its natural scale."""
        return isinstance(self.terms[0], ConstantTerm)

    @property
    def scale(self) -> Link:
        """The link whose inverse takes a coefficient to the value that is reported."""
        return self.link if self.constant else IDENTITY

    @property
    def tested(self) -> bool:
        """Whether its coefficients have tests. A parameter on its natural scale has none, as its 0 is no hypothesis."""
        return self.scale == IDENTITY

    @property
    def offset(self) -> np.ndarray | None:
        """The summed offsets of the fitted rows, if it has any."""
        return self.design.offset

    @property
    def uniform(self) -> bool:
        """Whether it has the same value in every row."""
        design = self.design
        return design.r_names == ("(Intercept)",) and design.offset is None and len(self.terms) == 1

    def design_in(self, designs: Designs | None) -> Design:
        """Its design among those of new rows, or given None, of the fitted rows."""
        if designs is None:
            return self.design
        return _ones_like(next(iter(designs.values()))) if self.constant else designs[self.name]

    def matrix(self, designs: Designs | None = None, rows: RowIndex = EVERY_ROW) -> np.ndarray:
        """The derivative of these rows' linear predictor in `theta[span]`."""
        parts = [term.matrix(self.design_in(designs), rows) for term in self.fixed_terms]
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def eta(
        self, thetas: np.ndarray, designs: Designs | None = None, rows: RowIndex = EVERY_ROW, latent: bool = True
    ) -> np.ndarray:
        """The linear predictor, shaped (draw, row), or (draw, 1) for a constant. `latent` adds the group effects."""
        design = self.design_in(designs)
        first, *others = (term for term in self.terms if latent or not isinstance(term, Grouping))
        eta = first.eta(design, thetas, rows)
        if design.offset is not None:
            eta += design.offset[rows]
        for term in others:
            eta += term.eta(design, thetas, rows)
        return eta

    def within_range(self, *limits: tuple[float, float]) -> tuple[float, float]:
        """The part of the parameter's range that lies inside all the limits."""
        lows, highs = zip((self.parameter.low, self.parameter.high), *limits, strict=True)
        return max(lows), min(highs)

    def linked(self, *limits: tuple[float, float]) -> np.ndarray:
        """`within_range`, on the link's scale."""
        return self.link(self.within_range(*limits))

    def coefficients(self, thetas: np.ndarray) -> np.ndarray:
        """On the design's own columns, and on the link's scale."""
        return thetas[..., self.span] @ self.basis.inverse.T

    def reported(self, thetas: np.ndarray) -> np.ndarray:
        """The values of `names`: the coefficients, or a constant's natural value."""
        values = self.coefficients(thetas)[..., : len(self.names)]
        if self.constant:
            values = np.where(np.abs(values) == EDGE, np.copysign(np.inf, values), values)
        return self.scale.inverse(values)


def find_bases(family: Family, designs: Designs, weights: np.ndarray | None) -> dict[str, Basis]:
    """The basis of each parameter's design, or an error if the rows cannot determine its coefficients."""
    bases = {}
    for slot, name in enumerate(family.names):
        if (design := designs.get(name)) is not None:
            owner = f"The formula for {name}" if slot else "The formula"
            # The mean must leave a row over, if there is a spread to estimate.
            _check_size(design, owner, int(slot == 0 and len(family.parameters) > 1), weights)
            unpenalised = design.matrix[:, : design.matrix.shape[1] - design.n_penalised]
            basis = orthonormal_basis(unpenalised, weights, design.names, owner)
            bases[name] = with_penalised(basis, design.matrix, weights)
    return bases


def build_predictors(
    family: Family,
    link: Link,
    designs: Designs,
    bases: Mapping[str, Basis],
    law: GroupLaw = NORMAL,
    factor: LargeFactor | None = None,
) -> tuple[Predictor, ...]:
    """A predictor for each of the family's parameters, with its terms placed in theta. `link` is the mean's."""
    predictors, start = [], 0
    for slot, parameter in enumerate(family.parameters):
        if parameter.name in designs:
            predictor = _regressed(parameter, designs[parameter.name], bases[parameter.name], start, is_mean=slot == 0)
        else:
            span, ones = slice(start, start + 1), _ones_like(designs["mu"])
            predictor = Predictor(
                parameter, parameter.link, ones, CONSTANT, span, (parameter.name,), (ConstantTerm(span),)
            )
        predictors.append(predictor if slot else replace(predictor, link=link))
        start = predictor.span.stop
    if start == 0:
        raise PropregError("The formula leaves nothing to estimate. Add an intercept or a term.")
    if factor is not None and designs["mu"].levels is not None:
        levels = len(factor["names"]) + (factor["base"] is not None)
        terms = (*predictors[0].terms, FactorTerm(slice(start, start + levels), factor))
        predictors[0] = replace(predictors[0], terms=terms)
    predictors = _without_collisions(predictors)
    grouped = any(design.groups for design in designs.values())
    return _place_effects(_place_variances(predictors, law)) if grouped else tuple(predictors)


def layout_of(predictors: Sequence[Predictor]) -> Layout:
    """The parts of the theta in which these predictors lie."""
    groupings = [grouping for predictor in predictors for grouping in predictor.groupings]
    fixed = slice(0, predictors[-1].span.stop)
    variance = slice(fixed.stop, max((each.hyper.stop for each in groupings), default=fixed.stop))
    latent = slice(variance.stop, variance.stop + sum(each.width for each in groupings))
    named = [each.span.start + np.arange(len(each.names)) for each in predictors]
    reported = np.concatenate([*named, np.arange(variance.start, variance.stop)])
    if (factor := predictors[0].factor) is None:
        return Layout(fixed, variance, latent, reported)
    effects, base = np.arange(factor.span.start, factor.span.stop), factor.coding["base"]
    reported = factor.interleaved(reported, effects if base is None else np.delete(effects, base))
    return Layout(fixed, variance, factor.span, reported, factor.width - 1)


def _ones_like(design: Design) -> Design:
    """A constant's design on the same rows."""
    ones = np.broadcast_to(1.0, (len(design.matrix), 1))
    return Design(ones, ("Intercept",), ("(Intercept)",), {"Intercept": slice(0, 1)})


def _regressed(parameter: Parameter, design: Design, basis: Basis, start: int, is_mean: bool) -> Predictor:
    """A predictor with its fixed terms, from `theta[start]` on."""
    width = design.matrix.shape[1]
    span = slice(start, start + width)
    names = _prefixed("" if is_mean else parameter.name, design.names[: width - design.n_smooth_columns])
    return Predictor(parameter, parameter.link, design, basis, span, names, (DenseTerm(span, basis),))


def _prefixed(prefix: str, names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{prefix}_{name}" for name in names) if prefix else names


def _check_size(design: Design, owner: str, spare: int, weights: np.ndarray | None) -> None:
    rows, width = len(design.matrix), design.matrix.shape[1] - design.n_penalised
    if rows < width + spare:
        counted = " (a weighted row counts once here)" if weights is not None else ""
        raise PropregError(
            f"{owner} has {width} coefficients, but there are only {rows} complete rows{counted}. "
            f"It needs at least {width + spare} rows: use fewer terms or more data."
        )


def _without_collisions(predictors: list[Predictor]) -> list[Predictor]:
    """A covariate called `phi`, say, is reported as `mu_phi`."""
    taken = {name for predictor in predictors[1:] for name in predictor.names}
    own, names = set(predictors[0].names), []
    for name in predictors[0].names:
        renamed = name
        while renamed in taken or (renamed != name and renamed in own):
            renamed = f"mu_{renamed}"
        taken.add(renamed)
        names.append(renamed)
    return [replace(predictors[0], names=tuple(names)), *predictors[1:]]


def _place_variances(predictors: list[Predictor], law: GroupLaw) -> list[Predictor]:
    """Add the group terms, with their sds and correlations after all the fixed coefficients."""
    placed, start, unplaced = [], predictors[-1].span.stop, slice(0, 0)
    for slot, predictor in enumerate(predictors):
        terms = list(predictor.terms)
        for position, term in enumerate(predictor.design.groups):
            columns = _prefixed(predictor.name if slot else "", term.columns)
            grouping = Grouping(unplaced, term, position, columns, unplaced, law)
            terms.append(replace(grouping, hyper=slice(start, start + len(grouping.names))))
            start += len(grouping.names)
        placed.append(replace(predictor, terms=tuple(terms)))
    return placed


def _place_effects(predictors: list[Predictor]) -> tuple[Predictor, ...]:
    """Put the group effects last, from coarse groupings to fine ones: the sampler places each given those before."""
    groupings = [grouping for predictor in predictors for grouping in predictor.groupings]
    start, placed = layout_of(predictors).latent.start, {}
    for grouping in sorted(groupings, key=lambda each: len(each.term.levels)):
        span = slice(start, start + grouping.rank * len(grouping.term.levels))
        placed[id(grouping)], start = replace(grouping, span=span), span.stop
    return tuple(replace(each, terms=tuple(placed.get(id(term), term) for term in each.terms)) for each in predictors)
