"""Estimates without the first-order bias of maximum likelihood (Cox and Snell 1968; Firth 1993).

With the expected information F, that bias is -F^-1 A, where

    A_t = 1/2 sum_rs (F^-1)_rs [E(l_r l_s l_t) + E(l_rs l_t)].

The corrected estimate takes it off the maximum. The reduced estimate solves score + A = 0, and so needs no maximum:
it is finite under separation. A parameter is made unbiased as it is reported, so a constant on its natural scale.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from propreg.errors import PropregError
from propreg.inference.ml.information import linear_predictors, natural_information, summed_information
from propreg.inference.optimise import Objective, inverse_root
from propreg.model.model import Model

# In the squared distance from the root, in standard errors.
_TOLERANCE = 1e-14
_MOST_STEPS = 500
# No step moves a row's eta further than this.
_LONGEST_MOVE = 2.0
# The range of a step's length, as a multiple of Fisher's.
_LENGTHS = (0.05, 10.0)
# Of the central difference that gives a link's second derivative.
_BEND_STEP = 1e-3


class Adjustment(NamedTuple):
    """The vector A, and the inverse of F."""

    vector: np.ndarray
    covariance: np.ndarray


def adjustment(model: Model, theta: np.ndarray) -> Adjustment:
    """A by rows: in row i, A_t gains x_t / 2 sum_rs C_rs T_rst, where C is the covariance of the row's etas.

    With each link's rate d and second derivative d', the natural scale's information I and skew K give
    T_rst = d_r d_s d_t K_rst, and for r = s also d'_r d_t I_rt.
    """
    predictors, etas = model.predictors, linear_predictors(model, theta)
    information, rates = natural_information(model, etas)
    root = inverse_root(summed_information(model, information.expected * rates * rates[:, None]))
    bends = np.array(
        [
            np.zeros_like(eta) if each.constant else _bend(each.link.rate, eta)
            for each, eta in zip(predictors, etas, strict=True)
        ]
    )
    vector, skew = np.zeros(len(theta)), information.skew()
    for rows in model.likelihood.chunks(len(predictors) * len(theta)):
        matrices, rate = [predictor.matrix(rows=rows) for predictor in predictors], rates[:, rows]
        halves = np.array([matrix @ root[each.span] for each, matrix in zip(predictors, matrices, strict=True)])
        covariance = np.einsum("rik,sik->rsi", halves, halves)
        by_row = np.einsum("rsi,rsti->ti", covariance * rate * rate[:, None], skew[..., rows])
        by_row += np.einsum("rri,ri,rti->ti", covariance, bends[:, rows], information.expected[..., rows])
        for predictor, matrix, own in zip(
            predictors, matrices, by_row * rate * model.row_weights[rows] / 2, strict=True
        ):
            vector[predictor.span] += own @ matrix
    return Adjustment(vector, root @ root.T)


def _bend(rate: Callable[[np.ndarray], np.ndarray], eta: np.ndarray) -> np.ndarray:
    return (rate(eta + _BEND_STEP) - rate(eta - _BEND_STEP)) / (2 * _BEND_STEP)


def corrected(model: Model, maximum: np.ndarray) -> np.ndarray:
    """The maximum less its estimated bias."""
    vector, covariance = adjustment(model, maximum)
    shift = covariance @ vector
    theta = maximum + shift
    for predictor in (each for each in model.predictors if each.constant):
        j, link, parameter = predictor.span.start, predictor.link, predictor.parameter
        value = link.inverse(maximum[j]) + link.rate(maximum[j]) * shift[j]
        if not parameter.low < value < parameter.high:
            raise PropregError(
                f"With so few rows for each coefficient, the correction takes {parameter.name} out of its range, to "
                f"{value:.3g}. Use bias='reduced', or fewer terms."
            )
        theta[j] = link(value)
    return theta


def reduced(model: Model, objective: Objective, start: np.ndarray) -> tuple[np.ndarray, float]:
    """The root of the adjusted score by Fisher scoring, and its squared distance from there in standard errors."""
    theta, length, gain = start, 1.0, np.inf
    last_score = last_step = np.zeros(len(start))
    for _ in range(_MOST_STEPS):
        vector, covariance = adjustment(model, theta)
        score = objective(theta, False)[1] + vector
        step = covariance @ score
        if not (gain := float(score @ step)) > _TOLERANCE:
            break
        # F leaves out the slope of A, which at a high leverage is as large as F and makes plain steps swing for ever.
        # So the length is that at which the last step would have taken the score along it to 0.
        if (fall := (last_score - score) @ last_step) > 0:
            length = float(np.clip(length * (last_score @ last_step) / fall, *_LENGTHS))
        move = max(np.abs(each.matrix() @ step[each.span]).max() for each in model.predictors)
        length = min(length, _LONGEST_MOVE / move)
        theta, last_score, last_step = theta + length * step, score, step
    return theta, gain
