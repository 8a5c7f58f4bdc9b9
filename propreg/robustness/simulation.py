"""Running, or resuming, the simulation study."""

import os
import time
from collections.abc import Sequence

import pandas as pd

from propreg.errors import DataWarning, PropregError, ResourceError, warn, within_memory
from propreg.robustness import store
from propreg.robustness.replicate import lost_unit, run_unit
from propreg.robustness.report import Study
from propreg.robustness.scenarios import SCENARIOS
from propreg.robustness.settings import Settings
from propreg.workers import checked_jobs, in_parallel


@within_memory
def study(
    folder: str | os.PathLike[str] | None = None,
    *,
    replicates: int = 500,
    n: int = 100,
    phi: float = 30.0,
    coefficients: Sequence[float] = (0.5, 3.0),
    deltas: Sequence[float] = (0.65, 0.75, 0.85, 0.95),
    scenarios: Sequence[str] = SCENARIOS,
    families: Sequence[str] = ("vib", "fb", "br", "beta"),
    outliers: int = 4,
    priors: str = "published",
    draws: int = 1000,
    chains: int = 4,
    seed: int = 0,
    n_jobs: int | None = -1,
    progress: bool | None = None,
) -> Study:
    """Contaminate simulated beta regressions, fit them under several families, and measure what moves.

    The defaults are the design of section 4 of Di Brisco, Migliorati and Ongaro (2020), which is 26,000 fits.

    Parameters
    ----------
    folder
        Where results are written as they come. The same call resumes a run that was stopped, or reads a finished
        one; other settings are refused. With None nothing is kept on disk.
    replicates, n, phi, coefficients
        The number of clean data sets; and their rows, precision, and intercept and slope on the logit scale.
    deltas, scenarios, outliers
        Each data set is fitted clean, and with this many rows perturbed by each delta in each scenario.
    families
        Any of "vib", "fb", "br" and "beta". The table compares each with the first.
    priors
        "published" for the paper's, or "default" for those of `propreg`.
    draws, chains
        Of each fit.
    seed
        It settles the data and the draws. No result depends on `n_jobs`, or on whether the run was resumed.
    n_jobs, progress
        As in `fit_many`.

    Examples
    --------
    >>> small = study(replicates=2, deltas=[0.95], scenarios=["III"], families=["vib", "beta"], n_jobs=1)
    >>> len(small.fits)
    8
    """
    settings = Settings(
        replicates, n, phi, coefficients, deltas, scenarios, families, outliers, priors, draws, chains, seed
    )
    n_jobs, last = checked_jobs(n_jobs), time.monotonic()
    with store.opened(folder, settings) as results:
        finished, unfinished = results.finished(), []
        units = [(replicate, family) for replicate in range(settings.replicates) for family in settings.families]
        tasks = [(settings, *unit) for unit in units if unit not in finished]
        for unit in in_parallel(run_unit, tasks, len(tasks), n_jobs, progress, lost_unit):
            seconds, last = time.monotonic() - last, time.monotonic()
            if unit.finished:
                results.add(unit.replicate, unit.family, seconds, unit.records)
            else:
                unfinished += unit.records
        result = Study(settings, pd.DataFrame([*results.records(), *unfinished]), results.elapsed())
    if len(errors := result.fits["error"][result.fits["error"] != ""]):
        message = f"{len(errors):,} of the study's {len(result.fits):,} fits failed. The first: {errors.iloc[0]}"
        if unfinished and folder is not None:
            message += " Those that the machine failed are not stored, so the same call will try them again."
        if len(errors) == len(result.fits):
            if unfinished:
                raise ResourceError(message)
            raise PropregError(f"{message} Check the settings, such as `phi` and `coefficients`.")
        warn(f"{message} The table leaves them out; see the column `error` of `fits`.", DataWarning)
    return result
