"""The search of the marginal likelihood: which integral is used, and the climb from a start to an optimum."""

from dataclasses import replace

import numpy as np

from propreg.inference.ml.laplace.approximation import Approximation, Integral
from propreg.inference.ml.laplace.effects import Effects
from propreg.inference.ml.laplace.marginal import Curvature, Marginal
from propreg.inference.ml.laplace.modal import Laplace
from propreg.inference.ml.laplace.quadrature import RULES, Quadrature
from propreg.inference.ml.laplace.rows import ShiftedRows
from propreg.inference.ml.laplace.starts import start_from
from propreg.inference.ml.laplace.variational import Variational
from propreg.inference.ml.optima import CONVERGED
from propreg.inference.ml.smoothing import maximise_smoothly
from propreg.inference.optimise import Box, Optimum
from propreg.model.model import Model

#: Laplace's approximation underrates the sd of levels that average fewer trials than this, by up to a third.
FEW_TRIALS = 10
# Squared distances from the optimum, in standard errors: where the first, loose search stops, and where any does.
_ROUGH, _FINEST = 1e-3, 1e-7
# With a good Hessian a search takes under ten steps, and along a mixture's ridge some twenty.
_MOST_STEPS = 60
# A rule is fine enough once the next changes the log-likelihood by less than this, times the root of the levels' count.
_RULE_TOLERANCE = 5e-4
# A diagonal entry of L is 0 if that costs less than this in twice the log-likelihood.
_ON_BOUNDARY = 1e-4
# Whether the likelihood rises from such a 0 is seen this many standard errors away from it.
_BESIDE_BOUNDARY = 0.1


class MarginalSurface:
    """The `Surface` of a model with group effects."""

    def __init__(self, model: Model) -> None:
        self.model, self.effects = model, Effects(model)
        guards = {name: default.guard for name, default in model.defaults.items()}
        self._rows = ShiftedRows(model, guards, self.effects.slots, self.effects.factors[0].index)
        log_concave = self.effects.normal and not model.family.robust
        self.method: Approximation = (Laplace if log_concave else Variational)(self.effects, self._rows)
        first, *others = self.effects.factors
        poor = not log_concave or self.has_few_trials
        #: The quadrature's ever finer rules, or none if `method` has the last word.
        self._rules = RULES.get(first.rank, ()) if poor and not others else ()
        self._searches: dict[bytes, Marginal] = {}

    @property
    def has_few_trials(self) -> bool:
        trials = self.model.response.trials
        return trials is not None and self.model.copies @ trials < FEW_TRIALS * self.effects.factors[0].n_levels

    def widened(self, box: Box) -> Box:
        """A box of the fixed coefficients, for all of x. A predictor that is pinned whole has no group effects."""
        effects, fixed = self.effects, self.effects.n_fixed
        low, high = np.full(len(effects.units), -np.inf), np.full(len(effects.units), np.inf)
        low[:fixed], high[:fixed] = box.low, box.high
        for place, slot in enumerate(effects.slots[effects.owner[effects.entries[0]]], fixed):
            predictor = self.model.predictors[slot]
            if predictor.parameter.reduced is not None and (low == high)[predictor.span].all():
                low[place] = high[place] = 0.0
        return Box(effects.units, low, high, np.r_[np.broadcast_to(box.steep, fixed), np.ones(len(low) - fixed, bool)])

    def climb(self, start: np.ndarray, box: Box, tolerance: float) -> Optimum:
        box, (x, expansion) = self.widened(box), start_from(self.effects, start[: self.effects.n_fixed])
        # The choice of smoothness differentiates the Hessian, which secant updates would make rough.
        curvature = Curvature.APPROXIMATE if self.model.penalty.smooths else Curvature.SECANT
        marginal = Marginal(self.method, expansion, curvature)
        optimum = self._maximise(marginal, x, box, max(tolerance, _ROUGH))
        if tolerance < _ROUGH and np.isfinite(optimum.value):
            marginal.tighten()
            if self._rules and (around := marginal.at(optimum.x)):
                marginal.approximate_maximum = around.value + optimum.gain / 2
                marginal.use(Quadrature(self._rows, around, self._rules[0]))
            optimum = self._maximise(marginal, optimum.x, box, _FINEST)
        return optimum

    def _maximise(self, marginal: Marginal, x: np.ndarray, box: Box, tolerance: float) -> Optimum:
        optimum = maximise_smoothly(self.model, marginal, x, box, tolerance, _MOST_STEPS)
        self._searches[optimum.x.tobytes()] = marginal
        return optimum

    def marginal(self, optimum: Optimum) -> Marginal:
        """The objective on which an optimum was found."""
        return self._searches[optimum.x.tobytes()]

    def integral(self, optimum: Optimum) -> Integral | None:
        return self.marginal(optimum).at(optimum.x)

    def theta(self, optimum: Optimum) -> np.ndarray:
        integral = self.integral(optimum)
        return integral.theta if integral else np.pad(optimum.x, (0, self.effects.size))

    def polished(self, optimum: Optimum, box: Box) -> tuple[Optimum, Box]:
        """The optimum with its exact Hessian, under a rule that is fine enough; and its box, with each 0 of L held."""
        marginal, box = self.marginal(optimum), self.widened(box)
        if not np.isfinite(optimum.value):
            return optimum, box
        optimum = self._refined(marginal, self._off_saddles(marginal, optimum, box), box)
        x, zeros = optimum.x.copy(), self._zeros(optimum)
        if zeros.size:
            x, held = self.effects.with_zeros(x, zeros)
            box = replace(box, low=np.where(held, 0.0, box.low), high=np.where(held, 0.0, box.high))
        marginal.curvature, marginal.free = Curvature.EXACT, np.asarray(box.low) < box.high
        return self._maximise(marginal, x, replace(box, steep=True), CONVERGED / 2), box

    def _zeros(self, optimum: Optimum) -> np.ndarray:
        """The places in x of the diagonal entries of L that are as good as 0."""
        places = self.effects.diagonal
        curvatures = np.maximum(np.abs(optimum.hessian[places, places]), self.effects.units[places] ** -2.0)
        return places[optimum.x[places] ** 2 * curvatures < _ON_BOUNDARY]

    def _off_saddles(self, marginal: Marginal, optimum: Optimum, box: Box) -> Optimum:
        """The likelihood is even in a diagonal entry of L, so a search can rest at its 0 though that is a minimum."""
        for place in self._zeros(optimum):
            x, unit = optimum.x.copy(), self.effects.units[place]
            x[place] = _BESIDE_BOUNDARY / max(np.sqrt(abs(optimum.hessian[place, place])), 1 / unit)
            if np.asarray(box.high)[place] > 0 and marginal(x, False).gradient[place] > 0:
                optimum = max(optimum, self._maximise(marginal, x, box, _FINEST), key=lambda each: each.value)
        return optimum

    def _refined(self, marginal: Marginal, optimum: Optimum, box: Box) -> Optimum:
        """The optimum under the first rule that agrees with the next one."""
        for points in self._rules[1:]:
            around, coarse = marginal.normal_at(optimum.x), marginal.at(optimum.x)
            if around is None or coarse is None:
                break
            finer = Quadrature(self._rows, around, points)
            if abs(finer.placed_value - coarse.value) < _RULE_TOLERANCE * np.sqrt(self.effects.factors[0].n_levels):
                break
            marginal.use(finer)
            optimum = self._maximise(marginal, optimum.x, box, _FINEST)
        return optimum
