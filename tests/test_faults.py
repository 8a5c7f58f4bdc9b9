"""When the machine fails, the error is ours and nothing that was finished is lost."""

import os
import signal
import sys
from pathlib import Path

import joblib
import pytest
from simulated import line

import propreg as pr
from propreg.errors import ResourceError
from propreg.robustness import replicate, simulation
from propreg.workers import in_parallel

STUDY = {"replicates": 3, "deltas": [0.9], "scenarios": ["III"], "families": ["beta"], "draws": 50, "n_jobs": 1}


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_killed_worker_costs_only_a_task_that_kills_it_again(tmp_path):
    # A local function travels by value, so the workers import little and start quickly.
    def work(task, marker):
        if task == 3 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return os.kill(os.getpid(), signal.SIGKILL) if task == 20 else (task, task**2)

    tasks = ((task, tmp_path / "killed once") for task in range(30))
    results = list(in_parallel(work, tasks, 30, 2, False, lambda task, error: (task[0], error)))
    assert sorted(task for task, _ in results) == list(range(30))
    results = dict(results)
    assert isinstance(results.pop(20), ResourceError)
    assert results == {task: task**2 for task in results}


def test_a_lost_fit_is_among_the_errors_and_the_rest_are_kept(monkeypatch):
    def first_is_lost(function, tasks, total, n_jobs, progress, if_lost):
        first, *others = tasks
        return [if_lost(first, ResourceError("killed")), *(function(*task) for task in others)]

    monkeypatch.setattr("propreg.many.call.in_parallel", first_is_lost)
    with pytest.warns(pr.DataWarning, match="1 of 2 fits failed"):
        result = pr.fit_many(["y ~ x", "y ~ 1"], line(30), "beta", method="ml")
    assert (list(result.errors), list(result.fits)) == (["y ~ x"], ["y ~ 1"])


def test_the_published_g_is_not_ignored_where_no_parameter_takes_it():
    with pytest.warns(pr.ArgumentWarning, match="`g` has no effect"):
        pr.propreg("y ~ x | x", line(30), "beta", priors=pr.priors.published(g=0.1), seed=1)


def test_a_backend_that_cannot_serve_is_named():
    with joblib.parallel_config(backend="multiprocessing"), pytest.raises(pr.PropregError, match="'loky'"):
        pr.fit_many(["y ~ x", "y ~ 1"], line(30), "beta", method="ml")


@pytest.mark.parametrize(
    "error", [MemoryError(), OSError(28, "No space"), RuntimeError("can't start new thread"), None]
)
def test_the_study_does_not_store_a_failure_of_the_machine(tmp_path, monkeypatch, error):
    def fail(*_, **__):
        raise error

    def second_fails(function, tasks, total, n_jobs, progress, if_lost):
        with monkeypatch.context() as patch:
            patch.setattr(replicate, "propreg", fail)
            failed = function(*tasks[1]) if error else if_lost(tasks[1], ResourceError("killed"))
        return [function(*tasks[0]), failed, function(*tasks[2])]

    with monkeypatch.context() as patch, pytest.warns(pr.DataWarning, match="2 of .* 6 fits failed.*try them again"):
        patch.setattr(simulation, "in_parallel", second_fails)
        assert pr.robustness.study(tmp_path, **STUDY).convergence.loc["beta", "failed"] == 2
    assert pr.robustness.study(tmp_path, **STUDY).fits["error"].tolist() == [""] * 6


def test_percent_bounds_on_proportions_draw_a_warning():
    with pytest.warns(pr.DataWarning, match="0 to 100, but the response y never passes 1"):
        pr.propreg("y ~ x", line(30), "beta", method="ml", bounds=(0, 100))


@pytest.mark.parametrize("name", ["draws", "tune", "chains", "target_accept"])
def test_the_samplers_arguments_are_not_ignored_under_ml(name):
    with pytest.warns(pr.ArgumentWarning, match=f"`{name}` has no effect"):
        pr.propreg("y ~ x", line(30), "beta", method="ml", **{name: 0.9 if name == "target_accept" else 20})


@pytest.mark.parametrize("family", ["binomial", "betabinomial"])
def test_weights_at_their_limit_are_refused_by_the_sampler_and_fitted_by_ml(family):
    rows = line(30).assign(w=1e15, k=lambda rows: (20 * rows["y"]).round())
    with pytest.raises(pr.PropregError, match="too coarse to sample"):
        pr.propreg("cbind(k, 20 - k) ~ x", rows, family, weights="w")
    heavy, plain = (pr.propreg("cbind(k, 20 - k) ~ x", rows, family, method="ml", weights=w) for w in ("w", None))
    assert heavy.params["x"] == pytest.approx(plain.params["x"], rel=1e-4)


@pytest.mark.skipif(sys.platform != "linux", reason="The cap on memory is Linux's.")
def test_a_legal_size_that_does_not_fit_in_memory():
    import resource

    rows = line(50)
    fit, before = pr.propreg("y ~ x", rows, "beta", seed=1), resource.getrlimit(resource.RLIMIT_AS)
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**28, before[1]))
    try:
        for call in (lambda: pr.propreg("y ~ x", rows, "beta", draws=2_000_000), lambda: fit.simulate(1_000_000)):
            with pytest.raises(pr.PropregError, match="not enough memory"):
                call()
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def test_an_argument_of_a_result_is_not_ignored():
    fit = pr.propreg("y ~ x", line(30), "beta", method="ml")
    for method, options in [
        (fit.predict, {"level": 0.5}),
        (fit.predict, {"unseen": "nan"}),
        *((method, {"population": True}) for method in (fit.predict, fit.predictive, fit.marginal_effects)),
        (fit.means, {"population": True, "variables": "x"}),
        (fit.residuals, {"seed": 1, "type": "pearson"}),
        (fit.wald_test_terms, {"scalar": False}),
    ]:
        with pytest.warns(pr.ArgumentWarning, match=f"`{next(iter(options))}` has no effect"):
            method(**options)
