"""A model as a `pymc.Model`, with the priors of `JointPrior` as its free variables."""

import math
from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from propreg.model.covariance import cholesky_rows, rotated, sds_and_correlations
from propreg.model.kernels.rows import GUARD_STIFFNESS
from propreg.model.model import Model
from propreg.model.penalties import Smooth
from propreg.model.predictors import Predictor
from propreg.model.prior import JointPrior, LinearPrior
from propreg.model.strays import stray_terms
from propreg.model.terms import FactorTerm, Grouping
from propreg.priors import Published
from propreg.symbolic.ops import Tensor
from propreg.symbolic.parts import inverse_link, linked, prior_variable, standard_effects
from propreg.symbolic.variable import family_variable


@dataclass(frozen=True)
class Free:
    """A free variable, which is `weights @ coordinates[span]`: a scalar, or a vector if `weights` is a matrix."""

    variable: Tensor
    span: slice
    weights: np.ndarray


@dataclass(frozen=True)
class Effects:
    """A free variable, shaped (level, column), which the Cholesky factor takes to a group term's coordinates."""

    grouping: Grouping
    standard: Tensor


class Wiggles(NamedTuple):
    """A free variable, which is a smooth's penalised coefficients, each over a power of its prior sd."""

    smooth: Smooth
    scaled: Tensor
    powers: np.ndarray


class Graph:
    """A `pymc.Model`, and how its variables stand to the model's coordinates.

    Parameters
    ----------
    centring
        For each of `model.penalty.positions`, a number from 0, to sample that coefficient in units of its prior sd,
        to 1, to sample it as it is. By default 0. It has no effect on the posterior.

    Attributes
    ----------
    pymc
        See `FittedModel.to_pymc`.
    free, effects, wiggles
        Between them, all its free variables.
    theta
        The model's theta and then the sds of any smooths, as a function of those.
    """

    def __init__(self, model: Model, prior: JointPrior, centring: np.ndarray | None = None) -> None:
        self._model, self._prior = model, prior
        self._centring = np.zeros(model.layout.fixed.stop)
        self._centring[model.penalty.positions] = 0.0 if centring is None else centring
        self.wiggles: list[Wiggles] = []
        self.free: list[Free] = []
        self.effects: list[Effects] = []
        self._taken: set[str] = set()
        self._reported = {name: self.fresh_name(name) for name in model.names}
        self._response, self._row = self.fresh_name(model.endog_names), self.fresh_name("row")
        self._levels: dict[str, str] = {}
        self._theta: dict[int, Tensor] = {}
        index = model.frame.index
        self.pymc = pm.Model(coords={self._row: index if index.nlevels == 1 else [*map(str, index)]}, model=None)
        with self.pymc:
            self._observe()
        self.theta = pt.concatenate([self._theta[start] for start in sorted(self._theta)])

    def fresh_name(self, name: str) -> str:
        """A name that PyMC accepts and that nothing else has."""
        name = name.replace("/", "÷")
        while name in self._taken or name in ("chain", "draw") or name.endswith(("__", ":")):
            name += "'"
        self._taken.add(name)
        return name

    def values_at(self, coordinates: np.ndarray) -> dict[str, np.ndarray]:
        """The free variables, by name, at these coordinates of the prior."""
        values = {each.variable.name: np.asarray(each.weights @ coordinates[each.span]) for each in self.free}
        for each in self.effects:
            grouping = each.grouping
            root: np.ndarray = np.array(cholesky_rows(grouping, coordinates[grouping.hyper]))
            values[each.standard.name] = np.linalg.solve(root, grouping.by_level(coordinates[None])[0].T).T
        if (factor := self._model.factor) is not None:
            values[self._level_effects.name] = coordinates[factor.span]
        precision = np.ones(len(coordinates))
        precision[self._model.penalty.positions] = self._model.penalty.precision(coordinates[self._model.size :])
        for smooth, scaled, powers in self.wiggles:
            values[scaled.name] = coordinates[smooth.penalised] * precision[smooth.penalised] ** (powers / 2)
        return values

    def _observe(self) -> None:
        model, given, penalties = self._model, {}, []
        for predictor in model.predictors:
            if predictor.constant:
                value = self._single(self._reported[predictor.names[0]], predictor.span.start)
                self._theta[predictor.span.start] = linked(predictor.link, value)[None]
                given[predictor.name] = value
                continue
            eta = self._eta(predictor)
            given[predictor.name] = pm.Deterministic(
                self.fresh_name(predictor.name), inverse_link(predictor.link, eta), dims=self._row
            )
            if predictor is model.predictors[0]:
                given["eta"] = eta
            limits = predictor.linked(self._prior.guards.get(predictor.name, (-math.inf, math.inf)))
            if np.isfinite(limits).any():
                penalties.append(0.5 * GUARD_STIFFNESS * (eta - pt.clip(eta, *limits)) ** 2)
        response, (low, high) = model.response, np.array(model.bounds) if model.bounds else (None, None)
        extras = {"trials": response.trials, "low": low, "high": high, "weight": model.weights}
        given |= {name: each for name, each in extras.items() if each is not None}
        if response.intervals is not None:
            given["interval_low"], given["interval_high"] = response.intervals.T
        if (strays := model.allowance.strays) is not None:
            given["log_regular"], given["log_stray"] = stray_terms(strays, model.family.support, response)
        # In the observed variable, since PyMC warns of any Potential when it draws from the predictive distribution.
        given |= {"penalty": sum(penalties)} if penalties else {}
        variable = family_variable(model.family, given, size=(model.nobs,))
        observed = np.array(model.endog if model.bounds else response.y, dtype=variable.dtype)
        self.pymc.register_rv(variable, self._response, observed=observed, dims=(self._row,))

    def _single(self, name: str, index: int) -> Tensor:
        part = next(each for each in self._prior.parts if each.start == index)
        return self._variable(name, part)

    def _variable(self, name: str, part: LinearPrior) -> Tensor:
        alone = len(part.weights) == 1
        low, high = self._prior.ranges[part.start] if alone else part.prior.support
        variable = prior_variable(name, part.prior, (float(low), float(high)))
        self.free.append(Free(variable, slice(part.start, part.start + len(part.weights)), part.weights))
        return variable

    def _eta(self, predictor: Predictor) -> Tensor:
        offset = predictor.offset
        eta = pt.as_tensor(np.zeros(self._model.nobs) if offset is None else offset)
        if predictor.width:
            variables, to_theta = self._coefficients(predictor)
            self._theta[predictor.span.start] = _times(to_theta, variables)
            rows = _times(predictor.matrix() @ to_theta, variables)
            eta = rows if offset is None else rows + eta
        for grouping in predictor.groupings:
            for effects, column in zip(self._group(grouping), grouping.term.values.T, strict=True):
                own = effects[grouping.term.index]
                eta = eta + (own if (column == 1).all() else own * column)
        if (factor := predictor.factor) is not None:
            eta = eta + self._levels_of(predictor, factor)[factor.levels(predictor.design)]
        return eta

    def _levels_of(self, predictor: Predictor, factor: FactorTerm) -> Tensor:
        """A large factor's effects. Its coefficients are reported as one vector, and its intercept as usual."""
        term, base = factor.coding["term"], factor.coding["base"]
        effects = pm.Normal(
            self.fresh_name(f"{term}_effects"), 0.0, np.float64(self._prior.level_sd), shape=factor.width
        )
        self._theta[factor.span.start], self._level_effects = effects, effects
        intercept = pt.dot(predictor.basis.inverse[0], self._theta[predictor.span.start])
        if base is None:
            coefficients = intercept + effects
        else:
            coefficients = effects[np.delete(np.arange(factor.width), base)] - effects[base]
            self._report(predictor.names[0], intercept + effects[base])
        self.pymc.add_coord(dimension := self.fresh_name(f"{term}_coefficient"), factor.coding["names"])
        pm.Deterministic(self.fresh_name(term), coefficients, dims=dimension)
        return effects

    def _coefficients(self, predictor: Predictor) -> tuple[Tensor, np.ndarray]:
        """A vector with an entry for each of the predictor's priors, and the matrix from it to theta."""
        span, to_theta = predictor.span, self._prior.maps.get(predictor.name, np.eye(predictor.width))
        own = [each for each in self._prior.parts if span.start <= each.start < span.stop]
        # The penalised coefficients are the last variables, and the last coordinates.
        matrix = np.eye(predictor.width)
        matrix[: len(own)] = 0.0
        for row, part in zip(matrix, own, strict=False):
            row[part.start - span.start :][: len(part.weights)] = part.weights
        to_theta = to_theta @ np.linalg.inv(matrix)
        reports = predictor.basis.inverse @ to_theta

        # A coefficient with a prior of its own is that prior's variable, so its row of `reports` is 1 there, else 0.
        priors = self._model.priors
        stated = {
            int(np.abs(row - 1).argmin()): name
            for row, name in zip(reports, predictor.names, strict=False)
            if isinstance(priors, Published) or name in priors
        }
        parts = [self._variable(self._reported[name], own[i])[None] for i, name in stated.items()]
        if rest := [i for i in range(len(own)) if i not in stated]:
            means, sds = np.array([astuple(own[i].prior) for i in rest]).T
            variable = pm.Normal(self.fresh_name(f"{predictor.name}_orthonormal"), means, sds)
            self.free.append(Free(variable, span, matrix[rest]))
            parts.append(variable)
        parts += [self._wiggles(each) for each in self._model.penalty.smooths if each.predictor is predictor]
        variables, order = pt.concatenate(parts), [*stated, *rest, *range(len(own), predictor.width)]
        coefficients = _times(reports[:, order], variables)
        for j in range(int(predictor.factor is not None), len(predictor.names)):
            self._report(predictor.names[j], coefficients[j])
        return variables, to_theta[:, order]

    def _wiggles(self, smooth: Smooth) -> Tensor:
        """A smooth's penalised coefficients. With prior sds t and centring w, the free ones are b / t^(1 - w)."""
        sds = []
        for name in smooth.sd_names:
            m = self._model.penalty.sd_names.index(name)
            low, high = self._prior.smooth_ranges[m]
            sds.append(prior_variable(self.fresh_name(name), self._prior.smooth_priors[m], (float(low), float(high))))
            self.free.append(Free(sds[-1], slice(self._model.size + m, self._model.size + m + 1), np.ones(1)))
            self._theta[self._model.size + m] = sds[-1][None]
        prior_sds = sum(row / sd**2 for row, sd in zip(smooth.term.penalties, sds, strict=True)) ** -0.5
        powers = 1 - self._centring[smooth.penalised]
        scaled = pm.Normal(self.fresh_name(f"{smooth.name}_standard"), 0.0, prior_sds ** (1 - powers))
        self.wiggles.append(Wiggles(smooth, scaled, powers))
        return scaled * prior_sds**powers

    def _report(self, name: str, value: Tensor) -> None:
        if self._reported[name] not in self.pymc.named_vars:
            pm.Deterministic(self._reported[name], value)

    def _group(self, grouping: Grouping) -> list[Tensor]:
        """Each column's effects, by level."""
        term, rank = grouping.term, grouping.rank
        basis = self._prior.group_bases[[each.hyper for each in self._model.groupings].index(grouping.hyper)]
        # In a basis of its own, the prior's sds and partial correlations are not the reported ones.
        plain = np.allclose(basis, np.eye(rank), rtol=0, atol=1e-12)
        is_reported = [plain] * rank + [plain and j == 0 for _, j in grouping.pairs]
        hyper = [
            self._single(self._reported[name] if own else self.fresh_name(f"{name}_basis"), grouping.hyper.start + i)
            for i, (name, own) in enumerate(zip(grouping.names, is_reported, strict=True))
        ]
        root = rotated(basis, cholesky_rows(grouping, hyper))
        reported = sds_and_correlations(grouping, root)
        for name, value in zip(grouping.names, reported, strict=True):
            self._report(name, value)

        if term.name not in self._levels:
            self._levels[term.name] = self.fresh_name(term.name)
            self.pymc.add_coord(self._levels[term.name], [str(level) for level in term.levels])
        label = f"({' + '.join(grouping.columns)}|{term.name})_standard"
        standard = standard_effects(self.fresh_name(label), grouping.law, rank, len(term.levels))
        self.effects.append(Effects(grouping, standard))
        effects = [
            pm.Deterministic(
                self.fresh_name(f"{column}|{term.name}"),
                sum(each * standard[:, j] for j, each in enumerate(row)),
                dims=self._levels[term.name],
            )
            for column, row in zip(grouping.columns, root, strict=True)
        ]
        self._theta[grouping.hyper.start] = pt.stack(reported)
        self._theta[grouping.span.start] = pt.stack(effects, axis=1).ravel()
        return effects


def _times(matrix: np.ndarray, vector: Tensor) -> Tensor:
    return pt.dot(np.ascontiguousarray(matrix), vector)
