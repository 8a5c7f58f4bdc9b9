"""The marginal log-likelihood as an objective for Newton's method."""

import enum
from typing import NamedTuple

import numpy as np

from propreg.inference.ml.laplace.approximation import Approximation, Effort, Expansion, Integral, NormalIntegral
from propreg.inference.ml.laplace.information import approximate_information
from propreg.inference.ml.laplace.quadrature import Quadrature
from propreg.inference.optimise import inverse_root
from propreg.model.likelihood import Evaluation

#: How near the effects must come to their optimum, in squared conditional sds: at the end, and at first.
_TIGHT, _LOOSE = 1e-10, 1e-2
# On kinks they can come no nearer than about this. It is also enough to steer by.
_ON_KINKS = 1e-4
# On the way, this share of what the last step gained will do.
_SHARE_OF_GAIN = 1e-4
# A point is near the highest if its log-likelihood is within this.
_NEAR = 0.1
# The approximate information is computed anew after a move of this many units in any entry of x.
_STALE_AFTER = 0.3
# A secant update needs this share of the expected curvature along the step. With less the surface is not concave.
_LEAST_CURVATURE = 0.05
# Differences of the gradient are taken anew after a move of this many standard errors, squared.
_DIFFERENCES_HOLD = 1e-4
# Over kinks they span this many standard errors, which evens the jumps out.
_OVER_KINKS = 0.6


class Curvature(enum.Enum):
    """Where a Hessian comes from."""

    #: `approximate_information` at every x, so that it is a smooth function of x.
    APPROXIMATE = enum.auto()
    #: That now and then, corrected by the change in the gradient over each step (BFGS).
    SECANT = enum.auto()
    #: Differences of the gradient.
    EXACT = enum.auto()


class Differences(NamedTuple):
    """The derivatives in x, at x, of the gradient and of the effects' estimates."""

    x: np.ndarray
    hessian: np.ndarray
    slopes: np.ndarray


class Marginal:
    """An `Objective` over x. It remembers where it has been, since the effects are found from a nearby solution.

    Attributes
    ----------
    quadrature
        The rule that gives the integral, or None if `method` does.
    approximate_maximum
        With quadrature, the highest value under `method` itself.
    kinked
        Whether effects have come to rest on kinks near the highest point, so that the gradient has small jumps.
    free
        Marks the entries of x in which differences are taken. The others keep their approximate curvature.
    """

    def __init__(self, method: Approximation, start: Expansion, curvature: Curvature) -> None:
        self.method, self.curvature, self._units = method, curvature, method.effects.units
        self.quadrature: Quadrature | None = None
        self.approximate_maximum, self.kinked = np.nan, False
        self.free = np.ones(len(self._units), dtype=bool)
        self.tolerance, self._patient = _LOOSE, False
        self._start = start
        #: The normal approximations at the highest point so far, at the latest, and where the search's step began.
        self._normals: list[NormalIntegral] = []
        self._latest: tuple[Integral, float] | None = None
        #: The information, the x at which it was computed, and the integral at its last correction.
        self._information: tuple[np.ndarray, np.ndarray, Integral] | None = None
        self._differences: Differences | None = None

    @property
    def name(self) -> str:
        return (self.quadrature or self.method).name

    @property
    def provisional(self) -> bool:
        """Whether its values are only a guide to where a finer search should start."""
        return not (self.quadrature or self._patient)

    def use(self, quadrature: Quadrature) -> None:
        """Integrate by this rule from now on. What is known of the curvature is kept."""
        self.quadrature, self._latest, self._differences = quadrature, None, None
        # `method` now only steers the search and places the nodes.
        self.tolerance, self._patient = _ON_KINKS, False

    def steer_exactly(self, integral: Integral, free: np.ndarray) -> None:
        """Take the curvature from differences here. That saves many steps under a finer rule, where each is dear."""
        self.free = free
        if np.isfinite(hessian := self.differences(integral).hessian).all():
            self._information = -hessian, integral.x, integral

    def tighten(self) -> None:
        """From now on `method` gives the results, and does not just lead the way."""
        self.tolerance, self._patient, self._latest = _TIGHT, True, None

    def expect_kinks(self) -> None:
        """From now on, measure the curvature over steps that are long beside the gradient's jumps."""
        self.kinked, self._differences = True, None

    def _attainable(self, tolerance: float) -> float:
        return max(tolerance, _ON_KINKS) if self.kinked else tolerance

    def _distance(self, one: np.ndarray, other: np.ndarray) -> float:
        return float(np.abs((one - other) / self._units).max())

    def normal_at(self, x: np.ndarray) -> NormalIntegral | None:
        """The normal approximation, found from the nearest of those that are kept."""
        if not self._normals:
            found = self.method.integrate(x, self._start, Effort(self.tolerance, patient=self._patient))
            self._normals = [found] * 3 if found else []
            return found
        near = min(reversed(self._normals), key=lambda each: self._distance(each.x, x))
        effort = Effort(self._attainable(self.tolerance), None if self._patient else near.value, self._patient)
        if found := self.method.integrate(x, near.expansion, effort):
            highest = self._normals[0]
            if found.value > highest.value and not np.array_equal(x, highest.x):
                self.tolerance = float(np.clip(_SHARE_OF_GAIN * (found.value - highest.value), _TIGHT, self.tolerance))
            # A kink is forgotten once the search has climbed well above it.
            if abs(found.value - highest.value) < _NEAR:
                self.kinked |= found.kinked
            elif found.value > highest.value:
                self.kinked = found.kinked
            self._normals = [found if found.value > highest.value else highest, found, self._normals[2]]
        return found

    def at(self, x: np.ndarray) -> Integral | None:
        """The integral, or None where it is not finite."""
        if self._latest and self._latest[1] == self.tolerance and np.array_equal(self._latest[0].x, x):
            return self._latest[0]
        tolerance = self.tolerance
        found = self.quadrature.integrate(x) if self.quadrature else self.normal_at(x)
        self._latest = (found, tolerance) if found else None
        return found

    def __call__(self, x: np.ndarray, hessian: bool) -> Evaluation:
        integral = self.at(x)
        if integral is None or not np.isfinite(integral.gradient).all():
            return Evaluation(-np.inf, np.full(len(x), np.nan), np.full((len(x), len(x)), np.nan))
        if not hessian:
            return Evaluation(integral.value, integral.gradient, None)
        if isinstance(integral, NormalIntegral):
            self._normals[2] = integral
        exact = self.curvature is Curvature.EXACT
        matrix = self.differences(integral).hessian if exact else -self._steering(integral)
        return Evaluation(integral.value, integral.gradient, matrix)

    def _approximate(self, integral: Integral) -> np.ndarray:
        normal = integral if isinstance(integral, NormalIntegral) else self.normal_at(integral.x)
        return approximate_information(self.method, normal) if normal else np.diag(self._units**-2.0)

    def _steering(self, integral: Integral) -> np.ndarray:
        """The information that is good enough to choose a step by."""
        if self._information is None or self.curvature is Curvature.APPROXIMATE:
            self._information = self._approximate(integral), integral.x, integral
            return self._information[0]
        information, origin, before = self._information
        if self._distance(integral.x, origin) > _STALE_AFTER:
            information, origin = self._approximate(integral), integral.x
        if self._distance(integral.x, before.x) < _STALE_AFTER:
            step, fall = integral.x - before.x, before.gradient - integral.gradient
            expected = information @ step
            if fall @ step > _LEAST_CURVATURE * (expected @ step) > 0:
                information = information + np.outer(fall, fall / (fall @ step))
                information -= np.outer(expected, expected / (expected @ step))
        self._information = information, origin, integral
        return information

    def _beside(self, integral: Integral, step: np.ndarray) -> Integral | None:
        """The integral after a step in the free entries, which is not remembered."""
        x = integral.x.copy()
        x[self.free] += step
        return (
            self.quadrature.integrate(x)
            if self.quadrature
            else self.method.integrate(x, integral.expansion, Effort(self._attainable(_TIGHT)))
        )

    def differences(self, integral: Integral) -> Differences:
        """Forward differences along directions in which the estimates are roughly uncorrelated and equally precise."""
        x, free, known = integral.x, self.free, self._differences
        reach = (_OVER_KINKS / 2) ** 2 if self.kinked else _DIFFERENCES_HOLD
        if known and abs((x - known.x) @ known.hessian @ (x - known.x)) + self._distance(x, known.x) ** 2 < reach:
            return known
        hessian = -self._steering(integral)
        root = inverse_root(np.diag(self._units[free] ** -2.0) - hessian[free][:, free])
        steps = root * (_OVER_KINKS if self.kinked else (self.quadrature or self.method).step)
        rises, moves, theta = np.zeros((len(x), len(root))), [], integral.theta
        for j, step in enumerate(steps.T):
            # So long a step needs a central difference.
            there = self._beside(integral, step / 2 if self.kinked else step)
            here = self._beside(integral, -step / 2) if self.kinked else integral
            rises[:, j] = there.gradient - here.gradient if there and here else np.nan
            moves.append((there or integral).theta - (here or integral).theta)
        per_step, slopes = np.linalg.inv(steps), np.zeros((len(theta), len(x)))
        hessian[:, free], slopes[:, free] = rises @ per_step, np.reshape(moves, (len(root), len(theta))).T @ per_step
        hessian[np.ix_(free, ~free)] = hessian[np.ix_(~free, free)].T
        self._differences = Differences(x, (hessian + hessian.T) / 2, slopes[self.method.effects.model.layout.latent])
        return self._differences
