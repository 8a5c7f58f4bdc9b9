"""Sampling a model's posterior: where the chains start, running them side by side, and a second try."""

import math
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from propreg.importing import first_use
from propreg.inference.estimates import Samples, SmoothSummary
from propreg.inference.mcmc.convergence import find_problems, measure
from propreg.inference.mcmc.modes import Mode, find_modes
from propreg.inference.mcmc.nutpie_adapter import Chain
from propreg.inference.mcmc.pace import Pace, careful_pace, first_pace, is_worth_repeating
from propreg.inference.mcmc.smooths import posterior_of, summarise_draws
from propreg.inference.mcmc.warp.search import Warped, warped
from propreg.inference.options import Options
from propreg.model.guards import guard_notes
from propreg.model.model import Model
from propreg.model.smoothed_posterior import AnyPosterior, SmoothedPosterior
from propreg.model.warped_posterior import Target
from propreg.parallel import shows_progress

if TYPE_CHECKING:
    from tqdm import tqdm

# With so few rows the best coefficients can jump between the nodes of a warp. If it fails, the chains do without it.
_FEW_ROWS = 60
# A start lies this many times as far out as a draw would, or the first of the next numbers at which it is not hopeless.
_START_SPREADS = np.r_[2 * 0.5 ** np.arange(8), 0]
# It is hopeless if its log-density is this far below the mode's, and this much more for each parameter.
_HOPELESS, _HOPELESS_EACH = 20, 10
# A draw near a mode is within this many sds of it, beyond the root of the dimension at which draws typically lie.
_NEAR_MODE = 3
#: Chains with an R-hat above this are in different modes.
APART_RHAT = 1.1
# A chain's mode is negligible if it seems to hold less than this share of the mass of the best chain's.
_NEGLIGIBLE_SHARE = 1e-3
# In a second run's scaling, the first one's counts as this many draws for each parameter.
_PRIOR_DRAWS = 5
# An estimate within this share of a guard's value is said to be at it.
_NEAR_GUARD = 0.1
_SECONDS_BEFORE_BAR, _SECONDS_BETWEEN_UPDATES = 1.0, 0.1


@dataclass(frozen=True)
class _Schedule:
    """A run's coordinates and pace, and for each chain the approximation that whitens them and its first x."""

    target: Target
    whitenings: list[Mode]
    starts: list[np.ndarray]
    pace: Pace


class _Run(NamedTuple):
    """The draws, and the parameters' coordinates at each, shaped (chain, draw, parameter)."""

    samples: Samples
    points: np.ndarray


def sample(model: Model, options: Options) -> Samples:
    """Draw from the posterior. At default settings, a run that has not converged is followed by a careful one."""
    posterior, rng = posterior_of(model, options.threads), np.random.default_rng(options.seed)
    modes, may_repeat = find_modes(posterior), options.tune is None and options.target_accept is None
    with ThreadPoolExecutor(options.threads) as pool:
        warp = warped(posterior, modes, pool)
    schedule = _first_schedule(posterior, modes, warp, options, rng)
    run = _run(posterior, schedule, options, rng)
    if may_repeat and run.samples.problems and warp and model.nobs <= _FEW_ROWS:
        warp, schedule = None, _first_schedule(posterior, modes, None, options, rng)
        run = _run(posterior, schedule, options, rng)
    if may_repeat and is_worth_repeating(run.samples):
        target = warp.posterior if warp else posterior
        run = _run(posterior, _careful_schedule(model, target, schedule, run, rng), options, rng)
    return run.samples if warp else _with_missed_modes(run, modes)


def _first_schedule(
    posterior: AnyPosterior, modes: list[Mode], warp: Warped | None, options: Options, rng: np.random.Generator
) -> _Schedule:
    """The chains share a warp if there is one, and are otherwise dealt out among the modes."""
    target, modes = (warp.posterior, [warp.whitening]) if warp else (posterior, modes)
    whitenings = [modes[chain % len(modes)] for chain in range(options.chains)]
    starts = [dispersed_start(target, mode, rng) for mode in whitenings]
    pace = first_pace(posterior, modes[0], warp.posterior.axes if warp else ())
    if options.tune or options.target_accept:
        pace = Pace(options.tune or pace.tune, options.target_accept or pace.target_accept)
    return _Schedule(warp.posterior.steadied() if warp and pace.steadied else target, whitenings, starts, pace)


def _with_missed_modes(run: _Run, modes: list[Mode]) -> Samples:
    """R-hat cannot show a mode that no chain started in, so the draws must have come near each such mode."""
    chains, _, size = run.points.shape
    near = _NEAR_MODE + math.sqrt(size)
    missed = sum(mode.distances(run.points.reshape(-1, size)).min() > near for mode in modes[chains:])
    problem = f"the posterior has {len(modes)} modes, and the chains missed {missed}; use chains={len(modes)} or more"
    return replace(run.samples, problems=(*run.samples.problems, problem)) if missed else run.samples


def dispersed_start(posterior: Target, mode: Mode, rng: np.random.Generator) -> np.ndarray:
    """A first x, twice as far out as a draw would be, but pulled in if the density there is hopeless."""
    size, x = posterior.n_parameters, rng.standard_normal(posterior.size)
    points = np.tile(x, (len(_START_SPREADS), 1))
    points[:, :size] = mode.centre + _START_SPREADS[:, None] * (mode.scale @ x[:size])
    values, gradients = posterior.evaluate(points)
    usable = (values > values[-1] - _HOPELESS - _HOPELESS_EACH * size) & np.isfinite(gradients).all(axis=1)
    x[:size] *= _START_SPREADS[np.argmax(usable)]
    return x


def _careful_schedule(model: Model, target: Target, first: _Schedule, run: _Run, rng: np.random.Generator) -> _Schedule:
    """Smaller steps and more of them, in coordinates learnt from the first run.

    Each chain goes on from where it ended, so chains that had found different modes still disagree. Only one that
    has slipped into a negligible mode goes on from a draw of the best chain instead.
    """
    samples, (chains, _, size) = run.samples, run.points.shape
    whitenings, starts = [], []
    apart = samples.worst_rhat > APART_RHAT
    for chain, source in enumerate(_chains_to_follow(model, run) if apart else range(chains)):
        own = run.points[source]
        learnt = _learnt(first.whitenings[source], own if apart else run.points.reshape(-1, size))
        point = own[-1] if source == chain else rng.choice(own)
        last = np.linalg.solve(learnt.scale, point - learnt.centre)
        whitenings.append(learnt)
        starts.append(np.r_[last, rng.standard_normal(target.size - size)])

    return _Schedule(target, whitenings, starts, careful_pace(samples))


@np.errstate(divide="ignore", invalid="ignore")
def _chains_to_follow(model: Model, run: _Run) -> list[int]:
    """For each chain: itself, or the best chain if its own mode is negligible beside that one's.

    A long step of the warm-up can land where a gross outlier is a stray. That row then has no gradient, so nothing
    leads back. The log of a mode's mass is the mean log-density plus the entropy, which for a normal law is
    log det(covariance) / 2 and a constant. That is rough, so the mode must fall short by its density alone, with the
    parameters' entropy, and with that of the effects too.
    """
    centred = run.points - run.points.mean(axis=1, keepdims=True)
    density = run.samples.statistics["lp"].mean(axis=1)
    of_parameters = np.linalg.slogdet(centred.swapaxes(1, 2) @ centred)[1] / 2
    of_effects = np.array([np.log(own[:, model.layout.latent].std(axis=0)).sum() for own in run.samples.thetas])
    log_masses = np.cumsum([density, of_parameters, of_effects], axis=0)
    best = int(log_masses[-1].argmax())
    negligible = (log_masses < log_masses[:, [best]] + math.log(_NEGLIGIBLE_SHARE)).all(axis=0)
    return np.where(negligible, best, np.arange(len(density))).tolist()


def _learnt(before: Mode, points: np.ndarray) -> Mode:
    """The points' mean and covariance, which is shrunk towards the one that they were drawn with."""
    centre, size = points.mean(axis=0), points.shape[1]
    whitened, prior_draws = np.linalg.solve(before.scale, (points - centre).T), _PRIOR_DRAWS * size
    covariance = (whitened @ whitened.T + prior_draws * np.eye(size)) / (len(points) + prior_draws)
    return Mode(centre, before.scale @ np.linalg.cholesky(covariance))


def _run(posterior: AnyPosterior, schedule: _Schedule, options: Options, rng: np.random.Generator) -> _Run:
    shape, pace = (options.chains, options.draws), schedule.pace
    thetas, points = np.empty((*shape, posterior.size)), np.empty((*shape, posterior.n_parameters))
    chains = [
        Chain(schedule.target, whitening.centre, whitening.scale, thetas[i], points[i], pace.tune, pace.thin)
        for i, whitening in enumerate(schedule.whitenings)
    ]
    with ThreadPoolExecutor(options.threads) as pool:
        try:
            futures = [
                pool.submit(chain.run, start, int(rng.integers(2**63)), pace.target_accept, pace.depth)
                for chain, start in zip(chains, schedule.starts, strict=True)
            ]
            _watch(futures, chains, options.progress)
            by_chain = [future.result() for future in futures]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for chain in chains:
                chain.stop()
    statistics = {name: np.array([each[name] for each in by_chain]) for name in by_chain[0]}
    posterior.finish(thetas)
    samples = summarise(posterior, thetas, statistics, pace.tune, pace.target_accept)
    return _Run(samples, points)


def _watch(futures: list[Future], chains: list[Chain], progress: bool | None) -> None:
    """Wait for the chains, or for one to fail, with a bar once they have taken a while."""
    if not progress and not wait(futures, _SECONDS_BEFORE_BAR, FIRST_EXCEPTION).not_done:
        return
    with progress_bar(sum(chain.iterations for chain in chains), progress) as bar:
        while wait(futures, _SECONDS_BETWEEN_UPDATES).not_done:
            if any(future.done() and future.exception() for future in futures):
                return
            bar.update(sum(chain.done for chain in chains) - bar.n)


def progress_bar(iterations: int, progress: bool | None) -> "tqdm":
    with first_use:
        from tqdm import tqdm

    return tqdm(total=iterations, desc="Sampling", unit=" draws", leave=False, disable=not shows_progress(progress))


def summarise(
    posterior: AnyPosterior, draws: np.ndarray, statistics: dict[str, np.ndarray], tune: int, target_accept: float
) -> Samples:
    """The posterior's thetas, shaped (chain, draw, posterior.size), with their diagnostics."""
    model, prior = posterior.model, posterior.prior
    smooths: tuple[SmoothSummary, ...] = ()
    thetas, sds = draws, None
    if isinstance(posterior, SmoothedPosterior):
        thetas, sds = map(np.ascontiguousarray, np.split(draws, [model.size], axis=-1))
        smooths = summarise_draws(posterior, thetas, sds)
    rhat, ess = measure(model.report(thetas)) if model.names else np.zeros((2, 0))
    problems = find_problems(
        (*model.names, *(each.name for each in smooths)),
        np.r_[rhat, [each.rhat for each in smooths]],
        np.r_[ess, [each.ess for each in smooths]],
        statistics["diverging"],
    )
    notes = guard_notes(model, thetas.reshape(-1, model.size), prior.guards, prior.spans, closeness=_NEAR_GUARD)
    statements = tuple(prior.statements)
    return Samples(thetas, statistics, rhat, ess, tune, target_accept, statements, problems, notes, smooths, sds)
