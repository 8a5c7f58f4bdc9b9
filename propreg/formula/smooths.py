"""The columns of smooth terms, which follow the other columns of a design.

A smooth's basis is the product of one spline basis for each of its variables, so every penalty is diagonal. The
columns that no penalty touches (its straight lines) come first, and the penalised ones of all smooths last.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from propreg.errors import PropregError
from propreg.formula import limits
from propreg.formula.calls import Scope
from propreg.formula.design import Coding, Design, SmoothTerm
from propreg.formula.plan import label
from propreg.formula.smooth_calls import Margin, Smooth
from propreg.formula.splines import Spline, make_spline
from propreg.formula.syntax import Node
from propreg.formula.values import Value

#: Rows evaluated at once: their basis stays in the processor's cache while it is transposed into the design.
_CHUNK = 4096
#: A column repeats earlier ones if less than this share of its sum of squares is its own.
_REPEATED = 1e-10
#: Values nearer than this share of the average gap count as one: as knots they would cost the penalty all its digits.
_LEAST_GAP = 1e-9


@dataclass(frozen=True)
class SmoothBasis:
    """What the fit learnt about one s() or te().

    Attributes
    ----------
    splines
        One basis for each variable.
    centres : ndarray
        What is subtracted from each product of their functions, to make it average 0 over the fitted rows.
    unit : float
        What a numeric `by` is divided by, so that the penalty does not depend on its units.
    first_level : int
        The first level of a factor `by` that has a curve.
    """

    splines: tuple[Spline, ...]
    centres: np.ndarray
    unit: float = 1.0
    first_level: int = 0

    def __call__(self, covariates: np.ndarray) -> np.ndarray:
        """The functions at each row of `covariates`, with the last variable's varying fastest."""
        product = self.splines[0](covariates[:, 0])
        for spline, x in zip(self.splines[1:], covariates.T[1:], strict=True):
            product = (product[:, :, None] * spline(x)[:, None, :]).reshape(len(x), -1)
        return product - self.centres

    @property
    def penalties(self) -> np.ndarray:
        """The diagonal of each variable's penalty, shaped (variable, function): S x I and I x S for two variables."""
        grids = np.meshgrid(*(spline.roughness for spline in self.splines), indexing="ij")
        return np.array([grid.ravel() for grid in grids])

    def to_state(self) -> dict[str, Any]:
        splines = [
            {"low": each.low, "high": each.high, "cyclic": each.cyclic}
            | {"knots": each.knots.tolist(), "values": each.values.tolist(), "roughness": each.roughness.tolist()}
            for each in self.splines
        ]
        return {
            "splines": splines,
            "centres": self.centres.tolist(),
            "unit": self.unit,
            "first_level": self.first_level,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "SmoothBasis":
        splines = tuple(
            Spline(
                low=each["low"],
                high=each["high"],
                knots=np.array(each["knots"], dtype=np.float64),
                values=np.array(each["values"], dtype=np.float64),
                roughness=np.array(each["roughness"], dtype=np.float64),
                cyclic=each["cyclic"],
            )
            for each in state["splines"]
        )
        return cls(splines, np.array(state["centres"], dtype=np.float64), state["unit"], state["first_level"])


@dataclass(frozen=True)
class _Curve:
    """One smooth, or its part for one level of `by`, on the rows at hand."""

    name: str
    smooth: Smooth
    basis: SmoothBasis
    covariates: np.ndarray
    multiplier: np.ndarray | None = None

    def write(self, matrix: np.ndarray, columns: np.ndarray, functions: np.ndarray) -> None:
        """Put these functions of the basis in these columns, which hold zeros."""
        if self.multiplier is None:
            for start in range(0, len(matrix), _CHUNK):
                run = slice(start, start + _CHUNK)
                matrix[run, columns] = self.basis(self.covariates[run])[:, functions]
            return
        active = np.flatnonzero(self.multiplier)
        for start in range(0, len(active), _CHUNK):
            rows = active[start : start + _CHUNK]
            block = self.basis(self.covariates[rows])[:, functions]
            matrix[np.ix_(rows, columns)] = block * (self.multiplier[rows, None] / self.basis.unit)


@dataclass(frozen=True)
class Smoother:
    """Adds smooths to the designs of one frame. While the scope is fitting, it learns their bases from the rows."""

    scope: Scope
    values: Mapping[str, Value]
    codings: Mapping[str, Coding]
    codes: Mapping[str, np.ndarray]
    rows: np.ndarray | None
    weights: np.ndarray | None = None

    def extended(self, parameter: str, design: Design, smooths: Sequence[Smooth]) -> Design:
        """The design, with the columns of these smooths after its own."""
        if not smooths:
            return design
        n, first = design.matrix.shape
        curves = self._curves(smooths, n, first)
        key = f"straight parts of the smooths of {parameter}"
        if self.scope.fitting:
            self.scope.state[key] = _new_straight_parts(design.matrix, curves)
        straight = [np.array(each, dtype=np.int64) for each in self.scope.state[key]]
        wiggly = [np.flatnonzero(curve.basis.penalties.any(axis=0)) for curve in curves]

        ends = first + np.cumsum([0, *map(len, straight), *map(len, wiggly)])
        matrix = np.zeros((n, ends[-1]), order="F")
        matrix[:, :first] = design.matrix
        names, terms = np.empty(ends[-1], dtype=object), []
        for i, curve in enumerate(curves):
            free, penalised = (slice(int(ends[j]), int(ends[j + 1])) for j in (i, len(curves) + i))
            term = _term(curve, free, penalised, np.r_[straight[i], wiggly[i]])
            curve.write(matrix, term.columns, term.functions)
            names[term.columns] = [f"{curve.name}.{j + 1}" for j in range(len(term.functions))]
            terms.append(term)
        added = tuple(names[first:])
        return replace(
            design, matrix=matrix, names=design.names + added, r_names=design.r_names + added, smooths=tuple(terms)
        )

    def _curves(self, smooths: Sequence[Smooth], n: int, width: int) -> list[_Curve]:
        curves: dict[str, _Curve] = {}
        columns = 0
        for smooth in smooths:
            margins = smooth.margins(self.scope) if self.scope.fitting else []
            covariates = np.array([self._numbers(smooth, node) for node in smooth.covariates]).T
            coding = None if smooth.by is None else self.codings.get(smooth.by.text)
            by = None if smooth.by is None or coding else self._numbers(smooth, smooth.by)
            if self.scope.fitting:
                columns += math.prod(margin.k for margin in margins) * (len(coding.levels) if coding else 1)
                where, remedy = (
                    f"With {smooth.node.text[:200]}, the formula",
                    "Lower k, or use fewer smooths or levels.",
                )
                limits.check("basis functions in all its smooths", columns, where, remedy)
                limits.check_matrix(n, width + columns, where, remedy)
                basis = self._learn(smooth, margins, covariates, by)
                # As in mgcv, an ordered factor's first level has no curve, so that the others are differences from it.
                basis = replace(basis, first_level=int(coding is not None and coding.contrast.name == "poly"))
                self.scope.state[smooth.node.text] = basis.to_state()
            else:
                basis = SmoothBasis.from_state(self.scope.state[smooth.node.text])
            for suffix, multiplier in self._parts(smooth, coding, by, basis.first_level):
                name = f"{smooth.node.value}({','.join(map(label, smooth.covariates))}){suffix}"
                if name in curves:
                    raise PropregError(f"The formula has two smooths called {name[:200]}. Keep one.")
                curves[name] = _Curve(name, smooth, basis, covariates, multiplier)
        return list(curves.values())

    def _parts(
        self, smooth: Smooth, coding: Coding | None, by: np.ndarray | None, first_level: int
    ) -> Iterator[tuple[str, np.ndarray | None]]:
        """What each curve of a smooth adds to its name, and what it is multiplied by in each row."""
        if smooth.by is None or coding is None:
            yield "" if smooth.by is None else f":{label(smooth.by)}", by
            return
        for code in range(first_level, len(coding.levels)):
            yield f":{label(smooth.by)}{coding.levels[code]}", (self.codes[smooth.by.text] == code).astype(np.float64)

    def _numbers(self, smooth: Smooth, node: Node) -> np.ndarray:
        value, name = self.values[node.text], label(node)[:200]
        if value.columns:
            raise smooth.call(self.scope).error(f"{name} has {len(value.columns)} columns, where one is needed.")
        if value.kind != "number":
            kind = {"factor": "a factor", "logical": "a logical"}.get(value.kind, "text")
            raise smooth.call(self.scope).error(
                f"{name} is {kind}, and a smooth needs numbers. Add it as an ordinary term, or give each of its "
                f"levels a curve with s(x, by = {name})."
            )
        return value.take(self.rows).floats

    def _learn(
        self, smooth: Smooth, margins: list[Margin], covariates: np.ndarray, by: np.ndarray | None
    ) -> SmoothBasis:
        splines = tuple(
            make_spline(margin.space, self._distinct(smooth, node, x, margin), margin.k, len(margins) > 1)
            for node, x, margin in zip(smooth.covariates, covariates.T, margins, strict=True)
        )
        basis = SmoothBasis(splines, np.zeros(math.prod(len(spline.roughness) for spline in splines)))
        if by is not None:
            if not (largest := np.abs(by).max()):
                raise smooth.call(self.scope).error("by is 0 in every row used. Drop the term.")
            # A varying coefficient is not centred: its level is the slope of `by`.
            return replace(basis, unit=float(largest * np.sqrt(np.average((by / largest) ** 2, weights=self.weights))))
        weights = np.ones(len(covariates)) if self.weights is None else self.weights
        chunks = (slice(start, start + _CHUNK) for start in range(0, len(covariates), _CHUNK))
        centres = np.sum([weights[rows] @ basis(covariates[rows]) for rows in chunks], axis=0) / weights.sum()
        centres[0] = 1.0
        return replace(basis, centres=centres)

    def _distinct(self, smooth: Smooth, node: Node, x: np.ndarray, margin: Margin) -> np.ndarray:
        """The sorted values among which the knots are placed, with the ends of a stated period."""
        call, name = smooth.call(self.scope), label(node)[:200]
        distinct = np.unique(x)
        if margin.period is not None:
            low, high = margin.period
            outside = (distinct < low) | (distinct > high)
            distinct = np.unique(np.r_[np.where(outside, low + (distinct - low) % (high - low), distinct), low, high])
        if not math.isfinite(extent := distinct[-1] - distinct[0]):
            raise call.error(f"the range of {name} is too wide to compute. Change its units.")
        # Values that differ by rounding error alone, such as 0.3 and 0.1 + 0.2, count once.
        apart = distinct[np.r_[True, np.diff(distinct) > _LEAST_GAP * extent / len(distinct)]]
        apart[-1] = distinct[-1]
        if len(apart) < margin.k:
            enough = len(apart) >= margin.space.least_k
            remedy = f"Set k = {len(apart)} or less" if enough else "Use it as an ordinary term"
            raise call.error(
                f"{name} has only {len(apart)} distinct value{'s' * (len(apart) > 1)} in the rows used, fewer than "
                f"k = {margin.k}. {remedy}."
            )
        return apart


def _term(curve: _Curve, free: slice, penalised: slice, functions: np.ndarray) -> SmoothTerm:
    smooth = curve.smooth
    return SmoothTerm(
        name=curve.name,
        call=smooth.node.text,
        variables=tuple(map(label, smooth.covariates)),
        sizes=tuple(len(spline.roughness) + spline.cyclic for spline in curve.basis.splines),
        free=free,
        penalised=penalised,
        functions=functions,
        penalties=curve.basis.penalties[:, functions[free.stop - free.start :]],
        covariates=curve.covariates,
        multiplier=curve.multiplier,
    )


def _new_straight_parts(matrix: np.ndarray, curves: Sequence[_Curve]) -> list[list[int]]:
    """For each curve, those of its unpenalised functions that the columns before them do not already hold.

    So x + s(x), s(x) + te(x, z) and z + s(x, by = z) are all identified. The penalty identifies the other functions.
    """
    # The centred constant is 0.
    candidates = [np.flatnonzero(~each.basis.penalties.any(axis=0))[int(each.basis.centres[0]) :] for each in curves]
    ends = np.cumsum([0, *map(len, candidates)])
    columns = np.zeros((len(matrix), ends[-1]), order="F")
    for curve, functions, start in zip(curves, candidates, ends, strict=False):
        curve.write(columns, start + np.arange(len(functions)), functions)
    sizes = np.einsum("ij,ij->j", columns, columns)
    if matrix.shape[1]:
        scaled = matrix / np.maximum(np.abs(matrix).max(axis=0), np.finfo(float).tiny)
        columns -= scaled @ np.linalg.lstsq(scaled, columns)[0]
    gram, is_new = columns.T @ columns, np.zeros(len(sizes), dtype=bool)
    for j, size in enumerate(sizes):
        if gram[j, j] > _REPEATED * size:
            is_new[j] = True
            gram -= np.outer(gram[j], gram[j] / gram[j, j])
    return [functions[new].tolist() for functions, new in zip(candidates, np.split(is_new, ends[1:-1]), strict=True)]
