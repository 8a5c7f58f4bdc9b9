"""Sampling a model's posterior: where the chains start, running them side by side, and a second try."""

import math
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from propreg.importing import first_use
from propreg.inference.estimates import Samples
from propreg.inference.mcmc.convergence import MOST_RHAT, find_problems, measure
from propreg.inference.mcmc.modes import Mode, find_modes
from propreg.inference.mcmc.nutpie_adapter import Chain
from propreg.inference.options import Options
from propreg.model.guards import guard_notes
from propreg.model.model import Model
from propreg.model.posterior import Posterior
from propreg.model.prior import JointPrior
from propreg.parallel import shows_progress


@dataclass(frozen=True)
class Plan:
    """For each chain, its coordinates and its first x."""

    frames: list[Mode]
    starts: list[np.ndarray]
    tune: int
    target_accept: float
    thin: int = 1


def sample(model: Model, options: Options) -> Samples:
    """Draw from the posterior."""
    posterior, rng = Posterior(model), np.random.default_rng(options.seed)
    modes = find_modes(posterior)
    frames = [modes[chain % len(modes)] for chain in range(options.chains)]
    # A parameter that the data hardly pin down bends the posterior, and small steps are cheaper than a second run.
    loose = bool(model.groupings) or (np.linalg.norm(modes[0].scale, axis=1) > 0.4 * posterior.units).any()
    plan = Plan(
        frames,
        [dispersed_start(posterior, mode, rng) for mode in frames],
        options.tune or (300 if model.groupings else 150),
        options.target_accept or (0.92 if loose else 0.8),
    )
    return carry_out(partial(_run, posterior), plan, posterior, modes, options, rng, second_tune=300)


def carry_out(
    run: Callable[[Plan, Options, np.random.Generator], tuple[Samples, np.ndarray]],
    plan: Plan,
    posterior: Posterior,
    modes: list[Mode],
    options: Options,
    rng: np.random.Generator,
    second_tune: int,
) -> Samples:
    """Run a plan with any backend. At default settings, one that has not converged is followed by a careful one."""
    samples, points = run(plan, options, rng)
    if samples.problems and options.tune is None and options.target_accept is None:
        samples, points = run(_careful_plan(posterior, plan, samples, points, rng, second_tune), options, rng)
    return _with_missed_modes(samples, points, modes)


def _with_missed_modes(samples: Samples, points: np.ndarray, modes: list[Mode]) -> Samples:
    """R-hat cannot show a mode that no chain started in, so the draws must have come near each such mode."""
    chains, _, size = points.shape
    missed = sum(mode.distances(points.reshape(-1, size)).min() > 3 + math.sqrt(size) for mode in modes[chains:])
    problem = f"the posterior has {len(modes)} modes, and the chains missed {missed}; use chains={len(modes)} or more"
    return replace(samples, problems=(*samples.problems, problem)) if missed else samples


def dispersed_start(posterior: Posterior, mode: Mode, rng: np.random.Generator) -> np.ndarray:
    """A start twice as far out as a draw would be, pulled in if the density there is hopeless."""
    size, x = posterior.reported, rng.standard_normal(posterior.size)
    spreads = np.r_[2 * 0.5 ** np.arange(8), 0]
    points = np.tile(x, (len(spreads), 1))
    points[:, :size] = mode.centre + spreads[:, None] * (mode.scale @ x[:size])
    values, gradients = posterior.evaluate(points)
    usable = (values > values[-1] - 10 * size - 20) & np.isfinite(gradients).all(axis=1)
    x[:size] *= spreads[np.argmax(usable)]
    return x


def _careful_plan(
    posterior: Posterior, plan: Plan, samples: Samples, points: np.ndarray, rng: np.random.Generator, tune: int
) -> Plan:
    """Smaller steps and more of them, in coordinates learnt from the first run.

    Each chain goes on from where it ended, so chains that had found different modes still disagree.
    """
    chains, _, size = points.shape
    frames = []
    for frame, own in zip(plan.frames, points, strict=True):
        pooled = own if samples.rhat.max() > 1.1 else points.reshape(-1, size)
        whitened = np.linalg.solve(frame.scale, (pooled - pooled.mean(axis=0)).T)
        covariance = (whitened @ whitened.T + 5 * size * np.eye(size)) / (len(pooled) + 5 * size)
        frames.append(Mode(pooled.mean(axis=0), frame.scale @ np.linalg.cholesky(covariance)))
    starts = [
        np.r_[np.linalg.solve(frame.scale, own[-1] - frame.centre), rng.standard_normal(posterior.size - size)]
        for frame, own in zip(frames, points, strict=True)
    ]
    diverged = samples.statistics["diverging"].mean()
    target_accept = 0.99 if diverged > 0.005 else 1 - (1 - plan.target_accept) / (8 if diverged else 1.5)
    # R-hat is reliably under its limit from 400 effective draws a chain. If divergences alone were the trouble, the
    # smaller steps will about double the mixing, and more iterations would only be more chances to diverge.
    wanted, least = (200, 1) if samples.rhat.max() < MOST_RHAT else (400, 2)
    thin = math.ceil(np.clip(wanted * chains / np.nan_to_num(samples.ess.min(), nan=1.0), least, 4))
    return Plan(frames, starts, tune, target_accept, thin)


def _run(posterior: Posterior, plan: Plan, options: Options, rng: np.random.Generator) -> tuple[Samples, np.ndarray]:
    shape = (options.chains, options.draws)
    thetas, points = np.empty((*shape, posterior.size)), np.empty((*shape, posterior.reported))
    chains = [
        Chain(posterior, frame.centre, frame.scale, thetas[i], points[i], plan.tune, plan.thin)
        for i, frame in enumerate(plan.frames)
    ]
    with ThreadPoolExecutor(options.threads) as pool:
        try:
            runs = [
                pool.submit(chain.run, start, int(rng.integers(2**63)), plan.target_accept)
                for chain, start in zip(chains, plan.starts, strict=True)
            ]
            _watch(runs, chains, options.progress)
            by_chain = [run.result() for run in runs]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for chain in chains:
                chain.stop()
    statistics = {name: np.array([each[name] for each in by_chain]) for name in by_chain[0]}
    posterior.finish(thetas)
    return summarise(posterior.model, posterior.prior, thetas, statistics, plan.tune, plan.target_accept), points


def _watch(runs: list, chains: list[Chain], progress: bool | None) -> None:
    """Wait for the chains, with a bar once they have taken a second."""
    if not wait(runs, timeout=0 if progress else 1, return_when=FIRST_EXCEPTION).not_done and not progress:
        return
    with first_use:
        from tqdm import tqdm

    total = sum(chain.iterations for chain in chains)
    with tqdm(total=total, desc="Sampling", unit=" draws", leave=False, disable=not shows_progress(progress)) as bar:
        while wait(runs, timeout=0.1).not_done and not any(run.done() and run.exception() for run in runs):
            bar.update(sum(chain.done for chain in chains) - bar.n)


def summarise(
    model: Model,
    prior: JointPrior,
    thetas: np.ndarray,
    statistics: dict[str, np.ndarray],
    tune: int,
    target_accept: float,
) -> Samples:
    """Draws shaped (chain, draw, model.size), with their diagnostics."""
    rhat, ess = measure(model.report(thetas))
    problems = find_problems(model.names, rhat, ess, statistics["diverging"])
    notes = guard_notes(model, thetas.reshape(-1, model.size), prior.guards, prior.spans, closeness=0.1)
    return Samples(thetas, statistics, rhat, ess, tune, target_accept, tuple(prior.statements), problems, notes)
