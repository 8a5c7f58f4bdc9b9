"""What we assume of nutpie's undocumented extension, and the running and judging of chains."""

import _thread
import signal
import sys
import threading
import warnings
from concurrent.futures import CancelledError

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import special, stats
from simulated import line

import propreg as pr
from propreg.inference.mcmc import nuts
from propreg.inference.mcmc.convergence import measure
from propreg.inference.mcmc.modes import find_modes
from propreg.inference.mcmc.nutpie_adapter import Chain
from propreg.model.posterior import Posterior


@pytest.fixture(scope="module")
def posterior():
    return Posterior(pr.propreg("y ~ x", line(50), "beta", method="ml").model)


def chain_of(posterior, draws, thin=1):
    mode, thetas, points = find_modes(posterior)[0], np.full((draws, 3), np.nan), np.full((draws, 3), np.nan)
    return Chain(posterior, mode.centre, mode.scale, thetas, points, 100, thin), thetas, points


def test_nutpie_reports_each_iteration_once_and_in_order(posterior):
    chain, thetas, points = chain_of(posterior, 50, thin=3)
    statistics = chain.run(np.zeros(3), seed=1, target_accept=0.8)
    assert chain.done == 250
    np.testing.assert_allclose(statistics["lp"], posterior.evaluate(points)[0], rtol=1e-12)
    np.testing.assert_array_equal(thetas, posterior.thetas(points))


def test_nutpie_takes_the_target_acceptance(posterior):
    bold, careful = (
        chain_of(posterior, 50)[0].run(np.zeros(3), 1, target)["step_size"].mean() for target in (0.6, 0.99)
    )
    assert careful < bold / 2


def test_ctrl_c_stops_every_chain_quietly(monkeypatch, capfd):
    chains, run = [], Chain.run

    def interrupting(self, *arguments):
        chains.append(self)
        if len(chains) == 1:
            threading.Timer(0.1, _thread.interrupt_main).start()
        return run(self, *arguments)

    monkeypatch.setattr(Chain, "run", interrupting)
    # A process started in the background ignores the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            pr.propreg("y ~ x", line(5000), draws=100_000)
    finally:
        signal.signal(signal.SIGINT, before)
    assert chains
    assert "panic" not in capfd.readouterr().err
    assert all(chain.done < chain.iterations / 2 for chain in chains)


def test_a_chain_stopped_at_its_very_start_ends_quietly(posterior, capfd):
    for delay in np.linspace(0, 0.001, 30):
        chain = chain_of(posterior, 100_000)[0]
        threading.Timer(delay, chain.stop).start() if delay else chain.stop()
        with pytest.raises(CancelledError):
            chain.run(np.full(3, 0.1), 1, 0.8)
    assert "panic" not in capfd.readouterr().err


def test_the_bar_shows_only_where_wanted(capsys, monkeypatch):
    pr.propreg("y ~ x", line(50), "beta", progress=True)
    assert "Sampling" in capsys.readouterr().err
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    pr.propreg("y ~ x", line(50), "beta")
    assert "Sampling" not in capsys.readouterr().err


def test_diagnostics_are_arvizs_defaults():
    draws = np.random.default_rng(0).normal(size=(3, 301, 4)).cumsum(axis=1).round(1)
    rhat, ess = measure(draws)
    np.testing.assert_allclose(rhat, array_stats.rhat(draws, chain_axis=0, draw_axis=1))
    np.testing.assert_allclose(ess, array_stats.ess(draws, chain_axis=0, draw_axis=1))


@pytest.mark.filterwarnings("ignore::propreg.ConvergenceWarning")
def test_a_fit_from_one_of_several_modes_is_not_called_converged(rowers):
    """A long run gives phi a mean of 1,230, with 7% of its mass in a second mode below 400."""
    kept, converged = rowers.drop(rowers.index[[12, 15, 29]]), 0
    for seed in range(20):
        fit = pr.propreg("I(Bfat / 100) ~ LBM * female", kept, "fb", priors="published", seed=seed)
        if fit.converged:
            converged += 1
            assert fit.params["phi"] == pytest.approx(1230, abs=120)
            assert 0.02 < (fit.draws["phi"] < 400).mean() < 0.15
    assert converged >= 10


@pytest.mark.parametrize(("chains", "words"), [(4, "several modes"), (1, "chains missed 1")])
def test_two_distant_modes_are_reported(chains, words):
    """Rows far above and as many far below: the flexible beta's second component can take either, but not both."""
    half = np.r_[np.random.default_rng(0).beta(1000, 1000, 40), 0.79, 0.8, 0.81]
    with pytest.warns(pr.ConvergenceWarning, match=words):
        pr.propreg("y ~ 1", {"y": np.r_[half, 1 - half]}, "fb", chains=chains, seed=1)


@pytest.mark.parametrize("length", [6, 8, 9, 11, 14, 41, 300])
@pytest.mark.parametrize("chains", [1, 4])
def test_diagnostics_are_arvizs_on_short_stuck_and_antithetic_chains(chains, length):
    draws = np.random.default_rng(length).normal(size=(chains, length, 70))
    for t in range(1, length):
        draws[:, t] += np.linspace(-0.95, 1.0, 70) * draws[:, t - 1]
    draws[..., 5] = 1.0
    rhat, ess = measure(draws)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        halves = np.concatenate([draws[:, : length // 2], draws[:, -(length // 2) :]])
        scores = special.ndtri((stats.rankdata(halves.reshape(-1, 70), axis=0) - 3 / 8) / (halves[..., 0].size + 1 / 4))
        expected = array_stats.ess(scores.reshape(halves.shape), chain_axis=0, draw_axis=1, method="identity")
        np.testing.assert_allclose(ess, expected)
        if chains > 1 and length > 6 and length % 2 == 0:
            np.testing.assert_allclose(rhat, array_stats.rhat(draws, chain_axis=0, draw_axis=1))


def test_a_chain_that_slips_into_a_negligible_mode_is_started_again(monkeypatch):
    """The first chain starts where k is so large that the gross outlier is a stray, and nothing leads it back."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=150)
    mu = special.expit(0.5 * x - 1)
    data = {"x": x, "y": np.r_[0.9999, rng.beta(2000 * mu, 2000 * (1 - mu))[1:]]}
    usual, runs, run = pr.propreg("y ~ x", data, seed=1), [], nuts._run
    # Without a warp the start can be given in p and k themselves.
    monkeypatch.setattr(nuts, "warped", lambda *_: None)

    def with_a_slip(posterior, schedule, *others):
        if not runs:
            mode = schedule.whitenings[0]
            schedule.starts[0] = np.linalg.solve(mode.scale, np.r_[mode.centre[:-2], 0, 0] - mode.centre)
        runs.append(run(posterior, schedule, *others))
        return runs[-1]

    monkeypatch.setattr(nuts, "_run", with_a_slip)
    fit = pr.propreg("y ~ x", data, seed=1)
    assert runs[0].samples.worst_rhat > 1.3 and fit.converged
    assert ((fit.params - usual.params).abs() < 0.2 * usual.bse).all()
