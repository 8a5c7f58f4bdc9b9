"""The search of the marginal likelihood: which integral is used, and the way from a start to an optimum."""

import functools
import itertools
from dataclasses import replace

import numpy as np

from propreg.inference.ml.laplace.approximation import Approximation, Integral
from propreg.inference.ml.laplace.effects import Effects
from propreg.inference.ml.laplace.marginal import Curvature, Marginal
from propreg.inference.ml.laplace.modal import Laplace
from propreg.inference.ml.laplace.quadrature import Quadrature, rules
from propreg.inference.ml.laplace.rows import ShiftedRows
from propreg.inference.ml.laplace.starts import Start, start_from
from propreg.inference.ml.laplace.variational import Variational
from propreg.inference.ml.optima import CONVERGED
from propreg.inference.ml.smoothing import maximise_smoothly
from propreg.inference.optimise import Box, Objective, Optimum, maximise
from propreg.model.model import Model

#: Laplace's approximation underrates the sd of levels that average fewer trials than this, by up to a third.
FEW_TRIALS = 10
# Squared distances from the optimum, in standard errors: where the first, loose search stops, and where any does.
_ROUGH, _FINEST = 1e-3, 1e-7
# Among kinks the gradient is never 0, and a search has arrived once it is this near.
_AMONG_KINKS = 1e-2
# Two rough optima are one if they are this near in log-likelihood, and in squared standard errors.
_SAME_HEIGHT, _SAME_PLACE = 3e-3, 1e-2
# With a good Hessian a search takes under ten steps, and along a mixture's ridge some twenty.
_MOST_STEPS, _STEPS_A_RUN = 60, 5
# A run that is getting somewhere divides its squared distance from the optimum by at least this.
_PROGRESS = 3.0
# A run that goes well tries under this many points along its steps.
_MOST_TRIALS = 25
# A rule is fine enough if it is this near the finest in log-likelihood, times the root of the number of levels.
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
        self._rules = rules(first.rank) if poor and not others else ()
        #: The objective by the x at which a search on it ended; each search by its arguments; and rough optima with
        #: the fine ones that they led to.
        self._marginals: dict[bytes, Marginal] = {}
        self._searches: dict[tuple[bytes, float], Optimum] = {}
        self._finished: list[tuple[Optimum, Optimum]] = []
        #: The last optimum on each objective, from whose smoothness the next search goes on.
        self._latest: dict[Marginal, Optimum] = {}

    @property
    def has_few_trials(self) -> bool:
        trials = self.model.response.trials
        return trials is not None and self.model.row_weights @ trials < FEW_TRIALS * self.effects.factors[0].n_levels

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

    def maximise(self, start: np.ndarray, box: Box, tolerance: float) -> Optimum:
        """A rough search under `method`, and then a fine one, unless an earlier one has been to the same place."""
        start = np.clip(start[: self.effects.n_fixed], box.low, box.high)
        key = np.array([start, *np.broadcast_arrays(box.low, box.high, start)]).tobytes(), tolerance
        if key not in self._searches:
            self._searches[key] = self._search(start_from(self.effects, start), self.widened(box), tolerance)
        return self._searches[key]

    def _search(self, start: Start, box: Box, tolerance: float) -> Optimum:
        # The choice of smoothness differentiates the Hessian, which secant updates would make rough.
        curvature = Curvature.APPROXIMATE if self.model.penalty.smooths else Curvature.SECANT
        marginal = Marginal(self.method, start.expansion, curvature)
        rough = self._maximise(marginal, start.x, box, max(tolerance, _ROUGH))
        if tolerance >= _ROUGH or not np.isfinite(rough.value):
            return rough
        for earlier, fine in self._finished:
            if abs(rough.value - earlier.value) < _SAME_HEIGHT and self._apart(rough, earlier) < _SAME_PLACE:
                return fine
        marginal.tighten()
        if self._rules and (around := marginal.at(rough.x)):
            marginal.approximate_maximum = around.value + rough.gain / 2
            marginal.use(Quadrature(self._rows, around, self._rules[0]))
        self._finished.append((rough, fine := self._maximise(marginal, rough.x, box, _FINEST)))
        return fine

    def _apart(self, one: Optimum, other: Optimum) -> float:
        """The squared distance between the mean's coefficients, in standard errors."""
        mean = self.model.predictors[0].span
        gap = (one.x - other.x)[mean]
        return float(abs(gap @ one.hessian[mean, mean] @ gap))

    def _maximise(self, marginal: Marginal, x: np.ndarray, box: Box, tolerance: float) -> Optimum:
        newton = functools.partial(_in_short_runs, marginal)
        optimum = maximise_smoothly(self.model, marginal, x, box, tolerance, newton, self._latest.get(marginal))
        self._marginals[optimum.x.tobytes()], self._latest[marginal] = marginal, optimum
        return optimum

    def marginal(self, optimum: Optimum) -> Marginal:
        """The objective on which an optimum was found."""
        return self._marginals[optimum.x.tobytes()]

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
        optimum, held = self._exactly(marginal, optimum, box)
        # The exact Hessian may carry the search on to a 0 that it had not reached.
        if np.isfinite(optimum.value) and marginal.free[self._zeros(optimum)].any():
            return self._exactly(marginal, optimum, held)
        return optimum, held

    def _exactly(self, marginal: Marginal, optimum: Optimum, box: Box) -> tuple[Optimum, Box]:
        """Hold each 0 of L, and search on with the exact Hessian."""
        x, zeros = optimum.x.copy(), self._zeros(optimum)
        if zeros.size:
            x, held = self.effects.with_zeros(x, zeros)
            box = replace(box, low=np.where(held, 0.0, box.low), high=np.where(held, 0.0, box.high))
        marginal.curvature, marginal.free = Curvature.EXACT, np.asarray(box.low) < box.high
        optimum = self._maximise(marginal, x, replace(box, steep=True), CONVERGED / 2)
        hessian = optimum.hessian[np.ix_(marginal.free, marginal.free)]
        unseen_kinks = self.model.family.outliers_move_mean and not marginal.kinked
        if unseen_kinks and np.isfinite(hessian).all() and (np.linalg.eigvalsh(hessian) > 0).any():
            # At the top of a climb, a curvature that is upwards comes from a short difference across a kink.
            marginal.expect_kinks()
            optimum = self._maximise(marginal, optimum.x, replace(box, steep=True), CONVERGED / 2)
        return optimum, box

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
        """The optimum under the first rule that agrees with the finest."""
        if not self._rules or (around := marginal.normal_at(optimum.x)) is None:
            return optimum
        finest, coarse = Quadrature(self._rows, around, self._rules[-1]), marginal.at(optimum.x)
        tolerance = _RULE_TOLERANCE * np.sqrt(self.effects.factors[0].n_levels)
        if coarse is None or not abs(coarse.value - finest.placed_value) > tolerance:
            return optimum
        finer = (Quadrature(self._rows, around, rule) for rule in self._rules[1:-1])
        marginal.steer_exactly(coarse, np.asarray(box.low) < box.high)
        marginal.use(next((each for each in finer if abs(each.placed_value - finest.placed_value) < tolerance), finest))
        return self._maximise(marginal, optimum.x, box, _FINEST)


def _in_short_runs(marginal: Marginal, objective: Objective, x: np.ndarray, box: Box, tolerance: float) -> Optimum:
    """Newton's method on the marginal, perhaps penalised. Between runs it is seen whether the search has stalled."""
    height, gain = objective(x, True)[0], np.inf
    for _ in range(_MOST_STEPS // _STEPS_A_RUN):
        aim = max(tolerance, _ROUGH) if marginal.kinked else tolerance
        optimum = maximise(_rationed(objective) if marginal.provisional else objective, x, box, aim, _STEPS_A_RUN)
        # Only a search with the exact Hessian has the last word. Another may leave off once it merely creeps.
        creeping = marginal.curvature is not Curvature.EXACT and optimum.gain > gain / _PROGRESS
        if optimum.gain < aim or not optimum.value > height + (_AMONG_KINKS if marginal.kinked or creeping else 0):
            break
        x, height, gain = optimum.x, optimum.value, optimum.gain
    return replace(optimum, gain=0.0) if marginal.kinked and optimum.gain < _AMONG_KINKS else optimum


def _rationed(objective: Objective) -> Objective:
    """The objective, which turns down all trial points after the first few.

    Where the effects have not arrived, the gradient may point downhill, and each step would be shortened 15 times.
    """
    trials = itertools.count()

    def evaluate(x: np.ndarray, hessian: bool) -> tuple:
        if hessian or next(trials) < _MOST_TRIALS:
            return objective(x, hessian)
        return -np.inf, np.full(len(x), np.nan), None

    return evaluate
