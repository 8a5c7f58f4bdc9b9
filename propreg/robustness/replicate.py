"""One unit of a study's work: every contamination of one replicate, fitted under one family and measured."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from propreg.api import propreg
from propreg.errors import ResourceError
from propreg.fit import Fit
from propreg.predict.prediction import tail_quantiles
from propreg.robustness.measures import criteria, replicated
from propreg.robustness.scenarios import contaminate, scenario_rows
from propreg.robustness.settings import CLEAN, GRID, TERMS, Settings
from propreg.sensitivity.distances import at_centre, curve_distance
from propreg.sensitivity.divergence import coefficient_draws, divergence_from
from propreg.workers import isolated, portable, seed_for

# The averages over replicates need less precision from each fit than a single comparison would.
_KL_POINTS, _PREDICTIVE_DRAWS = 400, 1000


class Unit(NamedTuple):
    """A record for each fit. It is not `finished` if the machine failed a fit, which another run might complete."""

    replicate: int
    family: str
    records: list[dict[str, Any]]
    finished: bool


def lost_unit(task: tuple[Settings, int, str], error: ResourceError) -> Unit:
    """What stands for the result of `run_unit` when its worker has died."""
    settings, replicate, family = task
    shared = {"replicate": replicate, "family": family, "converged": False, "error": str(error), "warnings": ""}
    records = [shared | {"scenario": scenario, "delta": delta} for scenario, delta in settings.contaminations]
    return Unit(replicate, family, records, finished=False)


def run_unit(settings: Settings, replicate: int, family: str) -> Unit:
    """A failure is recorded like a result."""
    (x, clean), records = settings.baseline(replicate), []
    priors = None if settings.priors == "default" else settings.priors
    options: dict[str, Any] = {"draws": settings.draws, "chains": settings.chains, "cores": 1, "progress": False}
    against_clean, finished = None, True
    for scenario, delta in settings.contaminations:
        key = {"replicate": replicate, "family": family, "scenario": scenario, "delta": delta}
        record, start = key | {"converged": False, "error": ""}, time.process_time()
        seed = seed_for(settings.seed, *key.values())
        with isolated() as caught:
            try:
                y = clean if scenario == CLEAN else contaminate(x, clean, scenario, delta, settings.outliers)
                fit = propreg("y ~ x", {"x": x, "y": y}, family, priors=priors, seed=seed, **options)
                measures = {"fit_seconds": time.process_time() - start} | _of_fit(fit, settings)
                if scenario == CLEAN:
                    against_clean = _comparison_with(fit)
                    rows = np.empty(0, int)
                else:
                    rows = np.concatenate(scenario_rows(x, scenario, settings.outliers))
                record |= measures | _of_rows(fit, rows, seed) | (against_clean(fit) if against_clean else {})
            except Exception as error:
                record["error"] = str(portable(error))
                # Only the data and the arithmetic fail in the same way every time.
                finished &= isinstance(error, ValueError | ArithmeticError) and not isinstance(error, ResourceError)
        warned = "\n".join(f"{type(each).__name__}: {each}" for each in caught)
        records.append(record | {"warnings": warned, "seconds": time.process_time() - start})
    return Unit(replicate, family, records, finished)


def _of_fit(fit: Fit, settings: Settings) -> dict[str, Any]:
    samples, draws = fit.theta.samples("A study"), coefficient_draws(fit)
    record = {
        "converged": fit.converged,
        "rhat": float(samples.rhat.max()),
        "ess": float(samples.ess.min()),
        "divergences": int(samples.statistics["diverging"].sum()),
    }
    summaries = np.vstack([draws.mean(axis=0), tail_quantiles(draws, 0.025)]).T.tolist()
    for term, truth, (mean, lower, upper) in zip(TERMS, settings.coefficients, summaries, strict=True):
        record |= {term: mean, f"{term}_lower": lower, f"{term}_upper": upper}
        record[f"{term}_covered"] = float(lower <= truth <= upper)
    variances = at_centre(fit, "variance", {"x": GRID}).tolist()
    return record | criteria(fit) | {f"variance_x{x:.1f}": each for x, each in zip(GRID, variances, strict=True)}


def _comparison_with(clean: Fit) -> Callable[[Fit], dict[str, float]]:
    before = coefficient_draws(clean)
    divergence = divergence_from(before, _KL_POINTS)

    def compare(fit: Fit) -> dict[str, float]:
        after = coefficient_draws(fit)
        record = {"kl": divergence(after), "curve_distance": curve_distance(clean, fit, "x")}
        for term, shift in zip(TERMS, (after.mean(axis=0) - before.mean(axis=0)).tolist(), strict=True):
            record |= {f"{term}_shift": shift, f"{term}_abs_shift": abs(shift)}
        return record

    return compare


def _of_rows(fit: Fit, rows: np.ndarray, seed: int) -> dict[str, float]:
    """Residuals, and the 90% predictive intervals of the perturbed rows."""
    sizes, y = np.abs(fit.residuals("pearson").to_numpy()), fit.model.endog[rows]
    record = {"others_beyond_2": np.delete(sizes, rows) > 2}
    if len(rows):
        record |= {"residual": sizes[rows], "beyond_2": sizes[rows] > 2, "beyond_3": sizes[rows] > 3}
        thetas, rng = (
            fit.theta.draws[:: max(1, len(fit.theta.draws) // _PREDICTIVE_DRAWS)],
            np.random.default_rng([seed, 1]),
        )
        for name, own_component in (("own", True), ("new", False)):
            mean, lower, upper = replicated(fit, thetas, rows, 0.05, own_component, rng)
            record[f"{name}_width"], record[f"{name}_error"] = upper - lower, np.abs(mean - y)
            record[f"{name}_covered"] = (lower <= y) & (y <= upper)
    return {name: float(values.mean()) for name, values in record.items()}
