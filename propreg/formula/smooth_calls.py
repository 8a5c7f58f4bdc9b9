"""s() and te() as they are written: their variables, and their arguments, checked."""

import math
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from propreg.errors import PropregError, unknown
from propreg.formula import limits
from propreg.formula.calls import Call, Scope, bind, function
from propreg.formula.splines import SPACES, Space
from propreg.formula.syntax import Node
from propreg.formula.values import Value

T = TypeVar("T")
#: The default k and basis of each kind of smooth, which are mgcv's.
_DEFAULTS = {"s": (10, "tp"), "te": (5, "cr")}
_ESTIMATED = "The smoothness is always estimated; for a spline without a penalty, write ns(x, df)."
#: mgcv's other arguments, each with what to do instead.
_LACKING = {
    "fx": _ESTIMATED,
    "sp": _ESTIMATED,
    "m": "The penalty is always on the second derivative.",
    "id": "Each smooth has a smoothness of its own.",
    "pc": "A smooth is always centred on its average over the rows.",
    "xt": "The bases have no further settings.",
    "d": "Each margin of te() has one variable.",
    "np": "The margins of te() are always measured by their values.",
    "knots": "The knots follow the data. For the ends of a cycle, write period = c(0, 12).",
}


@function("s te", "... k bs by period", lacking=_LACKING)
def _misplaced(call: Call) -> Value:
    raise call.error("a smooth must be a term of its own on the right side. Transform its variable instead: s(log(x)).")


class Margin(NamedTuple):
    """What is asked for along one variable."""

    space: Space
    k: int
    period: tuple[float, float] | None


@dataclass(frozen=True)
class Smooth:
    """One s() or te() of a formula."""

    node: Node
    covariates: tuple[Node, ...]
    by: Node | None

    @property
    def variables(self) -> tuple[Node, ...]:
        return self.covariates if self.by is None else (*self.covariates, self.by)

    def call(self, scope: Scope) -> Call:
        return Call(self.node, scope, *bind(self.node))

    def margins(self, scope: Scope) -> list[Margin]:
        """The basis that the arguments ask for along each covariate."""
        call, count = self.call(scope), len(self.covariates)
        default_k, default_basis = _DEFAULTS[self.node.value]
        spaces = [_space(call, name) for name in _for_each(call, "bs", _bases(call) or [default_basis], count)]
        sizes = _for_each(call, "k", call.numbers("k").tolist() if "k" in call.given else [default_k], count)
        sizes = [default_k if k == -1 else k for k in sizes]  # mgcv's way to ask for the default
        for space, k in zip(spaces, sizes, strict=True):
            if k < space.least_k or k % 1:
                raise call.error(f"k must be a whole number of at least {space.least_k}, not {k:g}.")
        limits.check("basis functions in one smooth", math.prod(sizes), self.node.text[:200], "Lower k.")
        period = _period(call, sum(space.cyclic for space in spaces))
        return [Margin(each, int(k), period if each.cyclic else None) for each, k in zip(spaces, sizes, strict=True)]


def is_smooth(node: Node) -> bool:
    return node.kind == "call" and node.value in _DEFAULTS


def read_smooth(node: Node) -> Smooth:
    given, covariates = bind(node)
    shown = node.text[:200]
    if not covariates:
        raise PropregError(f"{shown} needs a variable, as in s(x) or te(x, z).")
    if any(each.kind in ("number", "string", "logical", "null") for each in covariates):
        raise PropregError(f"{shown} has a constant among its variables. Name the other arguments: s(x, k = 5).")
    if node.value == "s" and len(covariates) > 1:
        raise PropregError(f"{shown} has several variables, and s() takes one. For a surface, write te(x, z).")
    if len({each.text for each in covariates}) < len(covariates):
        raise PropregError(f"{shown} has the same variable twice. Give each once.")
    by = given.get("by")
    return Smooth(node, covariates, None if by is None or by.text in ("NA", "None") else by)


def _for_each(call: Call, name: str, given: list[T], count: int) -> list[T]:
    if len(given) not in (1, count):
        each = f", or one for each of the {count} variables" if count > 1 else ""
        raise call.error(f"{name} has {len(given)} values. Give one{each}.")
    return given * (count // len(given))


def _bases(call: Call) -> list[str]:
    if "bs" not in call.given:
        return []
    if call.given["bs"].kind == "name" or (value := call.constants("bs")).kind != "text" or value.missing().any():
        raise call.error('bs must be the name of a basis in quotes, such as bs = "cr".')
    return [value.levels[code] for code in value.data]


def _space(call: Call, name: str) -> Space:
    if name not in SPACES:
        hint = " For a group effect, write (1 | g)." if name == "re" else ""
        raise call.error(f"{unknown('basis', name, SPACES)}{hint}")
    return SPACES[name]


def _period(call: Call, n_cyclic: int) -> tuple[float, float] | None:
    if "period" not in call.given:
        return None
    if n_cyclic != 1:
        raise call.error('period is for a smooth with one cyclic variable, which bs = "cc" makes.')
    ends = call.numbers("period")
    if len(ends) != 2 or not -math.inf < ends[0] < ends[1] < math.inf:
        raise call.error("period must be the start and the end of one cycle, such as c(0, 24).")
    return float(ends[0]), float(ends[1])
