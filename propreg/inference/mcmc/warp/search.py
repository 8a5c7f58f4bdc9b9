"""Choosing a warp's axes, and improving it from the normal approximation at a mode."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from propreg.inference.mcmc.modes import Mode
from propreg.inference.mcmc.warp.grids import REACH, grid_of
from propreg.inference.mcmc.warp.profile import Profile
from propreg.inference.mcmc.warp.table import Survey, Table
from propreg.model.model import Model
from propreg.model.smoothed_posterior import AnyPosterior
from propreg.model.warped_posterior import WarpedPosterior

# The nodes of each axis at first, and the most rounds that they are given.
_NODES, _MOST_ROUNDS = (13, 13, 9), 6
# The first axis then has these nodes in turn, until a finer grid shows nothing new.
_FINER_NODES = (25, 49)
# By `Survey.misplacement`, in sds: a normal approximation that needs no warp, and a table that needs no more rounds.
_NORMAL_ENOUGH, _SETTLED = 1.0, 0.3
# A precision that may be infinite is a third axis if its log's best value passes its middle one by this much.
_FUNNEL_RISE = 0.6


class Warped(NamedTuple):
    """A posterior in new coordinates z, and its normal approximation there."""

    posterior: WarpedPosterior
    whitening: Mode


def warped(posterior: AnyPosterior, modes: list[Mode], pool: ThreadPoolExecutor) -> Warped | None:
    """The posterior in coordinates that spread out from its first mode, if it needs them and they take in every mode.

    A mode that they miss lies beyond a deep valley, and must have chains of its own.
    """
    if not (axes := _tails(posterior.model)):
        return None
    survey = _at_mode(posterior, modes[0], axes, pool)
    if survey.misplacement < _NORMAL_ENOUGH:
        return None
    survey = _settled(survey)
    if funnel := _funnel(posterior.model, survey.table):
        survey = _settled(_at_mode(posterior, modes[0], axes + funnel, pool))
    for grid in map(grid_of, _FINER_NODES):
        survey = Survey(survey.profile, survey.moved(grid))
        if survey.misplacement < _SETTLED:
            break

    table, profile, size = survey.moved(), survey.profile, posterior.n_parameters
    whitening = Mode(np.zeros(size), np.eye(size))
    whitening.scale[:, np.delete(np.arange(size), table.axes)] = profile.others
    if whitening.distances(np.array([table.z_of(each.centre) for each in modes])).max() >= REACH:
        return None
    return Warped(WarpedPosterior(posterior, table.warp(profile)), whitening)


def _tails(model: Model) -> tuple[int, ...]:
    """The places of the last two constants that take a mixture away from the plain family inside it, if it has any.

    A mixture's weight comes first, and given it the other has a single mode. If there is only one such constant, the
    first coefficient stands before it.
    """
    own = [each for each in model.predictors[1:] if each.constant and each.parameter.reduced is not None]
    places = sorted({0, *(each.span.start for each in own)})
    return tuple(places[-2:]) if model.family.mixture and len(places) > 1 else ()


def _funnel(model: Model, table: Table) -> tuple[int, ...]:
    """The place of a precision that may run off to infinity, because clusters can explain all of counts' spread."""
    if not model.family.outliers_move_mean:
        return ()
    near = table.points[np.linalg.norm(table.nodes, axis=-1) < REACH]
    rises = near.max(axis=0) - np.median(near, axis=0)
    free = [each.span.start for each in model.predictors if each.constant and each.parameter.may_be_infinite]
    return tuple(place for place in free if rises[place] > _FUNNEL_RISE and place not in table.axes)[:1]


def _at_mode(posterior: AnyPosterior, mode: Mode, axes: tuple[int, ...], pool: ThreadPoolExecutor) -> Survey:
    """The survey of the normal approximation."""
    profile = Profile(posterior, mode, axes, pool)
    table = Table(axes, tuple(map(grid_of, _NODES[: len(axes)])), mode.centre)
    return Survey(profile, table._replace(points=mode.centre + table.nodes @ profile.root[:, : len(axes)].T))


def _settled(survey: Survey) -> Survey:
    for _ in range(_MOST_ROUNDS):
        if survey.misplacement < _SETTLED:
            break
        survey = Survey(survey.profile, survey.moved())
    return survey
