"""What the formulas ask for, before any data are read: the response, and each parameter's terms in R's order."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from propreg.errors import PropregError
from propreg.formula import algebra, limits
from propreg.formula.algebra import Terms
from propreg.formula.evaluate import names_in
from propreg.formula.responses import check_intervals, standard_response
from propreg.formula.smooth_calls import Smooth, is_smooth, read_smooth
from propreg.formula.syntax import Node, name_node, parse

_PRODUCTS = (":", "*", "/", "%in%")


@dataclass(frozen=True)
class Side:
    """One right side."""

    intercept: bool
    terms: tuple[tuple[Node, ...], ...]
    offsets: tuple[Node, ...]
    groups: tuple["Bar", ...]
    removed: tuple[Node, ...]  # named, but in no term: R still drops the rows where these are missing
    smooths: tuple[Smooth, ...] = ()

    @cached_property
    def variables(self) -> tuple[Node, ...]:
        """The variables of the fixed terms, the smooths and the group slopes."""
        nodes = [node for term in self.terms for node in term]
        nodes += [node for smooth in self.smooths for node in smooth.variables]
        return _distinct(nodes + [node for bar in self.groups for node in bar.slopes.variables])


@dataclass(frozen=True)
class Bar:
    """One group effect: (slopes | by)."""

    slopes: Side
    by: tuple[Node, ...]
    correlated: bool

    @property
    def name(self) -> str:
        return ":".join(map(label, self.by))


@dataclass(frozen=True)
class Plan:
    """The formulas of one model."""

    response: Node
    sides: dict[str, Side]

    @cached_property
    def variables(self) -> tuple[Node, ...]:
        return _distinct([node for side in self.sides.values() for node in side.variables])

    @cached_property
    def offsets(self) -> tuple[Node, ...]:
        return _distinct([node for side in self.sides.values() for node in side.offsets])

    @cached_property
    def groupings(self) -> tuple[Node, ...]:
        return _distinct([node for side in self.sides.values() for bar in side.groups for node in bar.by])

    @cached_property
    def removed(self) -> tuple[Node, ...]:
        return _distinct([node for side in self.sides.values() for node in side.removed])

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names that the model looks up."""
        return names_of((self.response, *self.variables, *self.offsets, *self.groupings))

    @cached_property
    def names_on_right(self) -> tuple[str, ...]:
        return names_of(self.variables + self.offsets + self.groupings)

    @cached_property
    def names_as_factors(self) -> set[str]:
        """The names that the terms use only through factor() and its like."""
        return set(names_of(self.variables)) - set(names_of(self.variables + self.offsets, skip_factors=True))


def _distinct(nodes: list[Node]) -> tuple[Node, ...]:
    return tuple({node.text: node for node in nodes}.values())


def names_of(nodes: tuple[Node, ...], skip_factors: bool = False) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for node in nodes for name in names_in(node, skip_factors)))


def label(node: Node) -> str:
    """A variable in our names. A column needs no backticks there, unless it could pass for something else."""
    if node.kind != "name":
        return node.text
    return f"`{node.value}`" if node.value == "Intercept" or ":" in node.value else node.value


@lru_cache(maxsize=256)
def _read(formula: str, others: tuple[tuple[str, str], ...]) -> tuple[Node, dict[str, Node], bool]:
    """The response, each parameter's right side, and whether any of them has a dot."""
    whole = parse(formula)
    if whole.kind != "chain" or whole.tags != ("~",):
        raise PropregError(f"The formula {formula[:200]!r} needs a response, one ~ and its terms, as in 'y ~ x + g'.")
    response, right = whole.children
    sides = {"mu": right}
    if _is_bar(right):
        if right.tags != ("|",):
            raise PropregError(
                "A formula has at most two parts, y ~ x | z, for the mean and phi. Give other parameters their own "
                "formulas, and put a group effect in brackets: (1 | g)."
            )
        sides["mu"], sides["phi"] = right.children
    for parameter, text in others:
        if parameter in sides:
            raise PropregError(
                f"{parameter} has two formulas, one in formula and one in {parameter}_formula. Drop one."
            )
        side = parse(text)
        sides[parameter] = side = side.children[0] if side.kind == "unary" and side.value == "~" else side
        if _is_bar(side) or (side.kind == "chain" and "~" in side.tags):
            raise PropregError(
                f"{parameter}_formula must be one right side, such as '~ z' or '~ z + (1 | g)', not {text[:200]!r}."
            )
    check_intervals(response, list(sides.values()))
    return standard_response(response), sides, "." in names_of(tuple(sides.values()))


def has_dot(formula: str, others: tuple[tuple[str, str], ...]) -> bool:
    return _read(formula, others)[2]


@lru_cache(maxsize=256)
def make_plan(formula: str, others: tuple[tuple[str, str], ...], columns: tuple[str, ...]) -> Plan:
    """Expand the formulas. A dot stands for those of `columns` that the response does not use."""
    response, sides, _ = _read(formula, others)
    in_response = set(names_in(response))
    dot = [name for name in columns if name not in in_response]
    plan = Plan(response, {name: _Expansion(dot, algebra.Algebra()).side(node) for name, node in sides.items()})
    if any(node.text == _unbracketed(response).text for node in plan.variables):
        raise PropregError(
            f"The response {response.text[:200]} is also among the terms. Remove it from the right side."
        )
    return plan


def _is_bar(node: Node) -> bool:
    return node.kind == "chain" and node.tags[0] in ("|", "||")


def _is_offset(node: Node) -> bool:
    return node.kind == "call" and node.value == "offset"


def _unbracketed(node: Node) -> Node:
    return _unbracketed(node.children[0]) if node.kind == "bracket" else node


class _Expansion:
    """Walks one right side, reading its operators as those of the algebra of terms."""

    def __init__(self, dot: list[str], products: algebra.Algebra) -> None:
        self.dot, self.products = dot, products
        self.intercept = True
        self.numbers: dict[str, int] = {}
        self.nodes: list[Node] = []
        self.offsets: list[Node] = []
        self.groups: list[Bar] = []
        self.smooths: dict[str, Smooth] = {}
        self.dot_terms: Terms | None = None

    def side(self, node: Node) -> Side:
        terms = sorted(self.expand(node, adding=True, alone=True), key=len)
        used = {number for term in terms for number in term}
        removed = [each for number, each in enumerate(self.nodes) if number not in used]
        return Side(
            self.intercept,
            tuple(tuple(self.nodes[number] for number in term) for term in terms),
            _distinct(self.offsets),
            tuple(self.groups),
            tuple(removed + [each for bar in self.groups for each in bar.slopes.removed]),
            tuple(self.smooths.values()),
        )

    def expand(self, node: Node, adding: bool, alone: bool) -> Terms:
        """The terms of `node`. It is `alone` if it is simply added to the model, not crossed or subtracted."""
        if node.kind == "bracket":
            return self.expand(node.children[0], adding, alone)
        if node.kind in ("number", "logical", "string", "null"):
            if node.value not in (0, 1):
                raise PropregError(
                    f"The constant {node.text[:200]} cannot be a term. Put arithmetic inside I(), as in I(x / 2), "
                    "and a column's name in `backticks`, not in quotes."
                )
            self.intercept = bool(node.value) == adding
            return {}
        if node.kind == "unary" and node.value in "+-":
            plus = node.value == "+"
            terms = self.expand(node.children[0], adding == plus, alone and plus)
            return terms if plus else {}
        if _is_bar(node) or _is_offset(node):
            if not alone:
                raise PropregError(f"{node.text[:200]} can only be added to the other terms, with +.")
            self.set_aside(node)
            return {}
        if is_smooth(node):
            if not alone:
                raise PropregError(
                    f"{node.text[:200]} can only be added to the other terms, with +. For a curve in each level of a "
                    "factor, write g + s(x, by = g); for a surface, te(x, z)."
                )
            self.smooths[node.text] = read_smooth(node)
            return {}
        if node.kind == "chain" and node.tags[0] in "+-":
            return self.sum(node, adding, alone)
        if node.kind == "chain" and node.tags[0] == "^":
            return self.power(node, adding)
        if node.kind == "chain" and node.tags[-1] in _PRODUCTS:
            return self.product(node, adding)
        if node.kind == "name" and node.value == ".":
            return self.everything()
        return self.variable(node)

    def variable(self, node: Node) -> Terms:
        if node.text not in self.numbers:
            self.numbers[node.text] = len(self.nodes)
            self.nodes.append(node)
        return {(self.numbers[node.text],): None}

    def everything(self) -> Terms:
        if self.dot_terms is None:
            limits.check("terms", len(self.dot), "With . for all the columns, the formula")
            self.dot_terms = {term: None for name in self.dot for term in self.variable(name_node(name))}
        self.products.count(len(self.dot))
        return dict(self.dot_terms)

    def sum(self, node: Node, adding: bool, alone: bool) -> Terms:
        terms: Terms = {}
        for sign, child in zip(("+", *node.tags), node.children, strict=True):
            if sign == "+":
                terms |= self.expand(child, adding, alone)
                limits.check("terms", len(terms), "The formula")
            else:
                for term in self.expand(child, not adding, False):
                    terms.pop(term, None)
        return terms

    def factor_of(self, whole: Node, node: Node, adding: bool) -> Terms:
        terms = self.expand(node, adding, False)
        if not terms:
            raise PropregError(
                f"In {whole.text[:200]}: {node.text[:200]} holds no variable to cross. For arithmetic, write I(...)."
            )
        return terms

    def product(self, node: Node, adding: bool) -> Terms:
        if not set(node.tags) <= set(_PRODUCTS):
            raise PropregError(f"In {node.text[:200]}: put the arithmetic inside I().")
        terms = self.factor_of(node, node.children[0], adding)
        for sign, child in zip(node.tags, node.children[1:], strict=True):
            terms = self.products.product(sign, terms, self.factor_of(node, child, adding))
        return terms

    def power(self, node: Node, adding: bool) -> Terms:
        base, exponent = node.children
        if exponent.kind != "number" or not (exponent.value >= 1 and exponent.value.is_integer()):
            raise PropregError(
                f"In {node.text[:200]}: the order of interactions must be a whole number from 1. "
                "For a power of a column, write I(...)."
            )
        return self.products.power(self.factor_of(node, base, adding), int(exponent.value))

    def set_aside(self, node: Node) -> None:
        if _is_bar(node):
            self.groups += self.bars(node)
            limits.check("group effects", len(self.groups), "The formula")
        elif node.text.startswith("offset("):
            self.offsets.append(node)
        else:
            raise PropregError(f"R would fit a slope for {node.text[:200]}. For an offset, write offset() alone.")

    def bars(self, node: Node) -> Iterator[Bar]:
        shown = f"({node.text[:200]})"
        if len(node.tags) > 1 or "." in names_in(node):
            raise PropregError(f"The group effect {shown} must have one bar and no dot, as in (1 + x | g).")
        slopes, by = (_Expansion([], self.products).side(child) for child in node.children)
        if slopes.offsets or slopes.groups or slopes.smooths or not (slopes.intercept or slopes.terms):
            raise PropregError(
                f"The group effect {shown} needs an intercept or slopes, and only those, before its bar."
            )
        if by.offsets or by.groups or by.smooths or not by.terms:
            raise PropregError(f"The group effect {shown} needs a grouping after its bar, such as g, a:b or a/b.")
        for term in by.terms:
            self.products.count(1 + len(slopes.terms))
            yield Bar(slopes, term, node.tags[0] == "|")
